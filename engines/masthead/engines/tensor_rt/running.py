"""Runs a plan through PyCUDA, with buffers that are allocated once."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from masthead.engines.errors import EngineError, GpuError
from masthead.engines.runner import INPUT_NAME, Tensors
from masthead.geometry import Bytes


@contextmanager
def cuda_errors(cuda: Any) -> Iterator[None]:
    try:
        yield
    except cuda.Error as error:
        raise GpuError(f"CUDA failed: {error}") from None


class TensorRtRunner:
    """A Runner for the one thread that created it. Each run overwrites the last run's outputs."""

    def __init__(self, trt: Any, cuda: Any, logger: Any, device: Any, plan: bytes, precision: str) -> None:
        """`trt` is the tensorrt module, and `cuda` is pycuda.driver."""
        self.description = f"TensorRT {trt.__version__} on {device.name()} in {precision}"
        self._cuda = cuda
        self._layouts: dict[str, tuple[tuple[int, ...], type]] = {}  # each tensor's shape and type
        self._hosts: list[dict[str, np.ndarray]] = []  # pinned buffers, for each image of the largest batch so far
        self._device: dict[str, Any] = {}
        with cuda_errors(cuda), ExitStack() as undo:
            # TensorRT works in the primary context. PyCUDA aborts at exit if a context is still pushed.
            context = device.retain_primary_context()
            context.push()
            undo.callback(context.pop)
            undo.callback(self._release)
            self._load(trt, logger, plan)
            self._undo = undo.pop_all()

    def _load(self, trt: Any, logger: Any, plan: bytes) -> None:
        self._runtime = trt.Runtime(logger)
        self._engine = self._runtime.deserialize_cuda_engine(plan)
        if self._engine is None:
            raise EngineError(f"{self.description} refuses the plan")
        self._execution = self._engine.create_execution_context()
        if self._execution is None:
            raise GpuError(f"{self.description} cannot make an execution context; is its memory full?")
        self._stream = self._cuda.Stream()
        for name in map(self._engine.get_tensor_name, range(self._engine.num_io_tensors)):
            shape = tuple(self._engine.get_tensor_shape(name))
            wanted, dtype = (trt.uint8, np.uint8) if name == INPUT_NAME else (trt.float32, np.float32)
            if self._engine.get_tensor_dtype(name) != wanted or min(shape) < 1:
                raise EngineError(f"the graph's {name} must be {np.dtype(dtype)}, of a fixed shape")
            self._layouts[name] = shape, dtype
        self._add_host_buffers()
        for name, host in self._hosts[0].items():
            self._device[name] = self._cuda.mem_alloc(host.nbytes)
            if not self._execution.set_tensor_address(name, int(self._device[name])):
                raise EngineError(f"{self.description} refuses the buffer for {name}")

    def run(self, pixels: Bytes) -> Tensors:
        return self.run_batch([pixels])[0]

    def run_batch(self, images: Sequence[Bytes]) -> list[Tensors]:
        """Queues every image on the stream, and waits once.

        The plan is for one image, so an image's outputs do not depend on its batch, and a new rig needs no new plan.
        """
        with cuda_errors(self._cuda):
            while len(self._hosts) < len(images):
                self._add_host_buffers()
            batch = [self._enqueue(pixels, host) for pixels, host in zip(images, self._hosts, strict=False)]
            self._stream.synchronize()
        return batch

    def close(self) -> None:
        with cuda_errors(self._cuda):
            self._undo.close()

    def _add_host_buffers(self) -> None:
        self._hosts.append({name: self._cuda.pagelocked_empty(*layout) for name, layout in self._layouts.items()})

    def _enqueue(self, pixels: Bytes, host: dict[str, np.ndarray]) -> Tensors:
        """Returns the buffers that will hold the outputs. A stream works in order, so images share the GPU's own."""
        if INPUT_NAME not in host or host[INPUT_NAME].shape != (1, *pixels.shape):
            raise EngineError(f"the graph has no input {INPUT_NAME} of shape {(1, *pixels.shape)}")
        host[INPUT_NAME][0] = pixels
        self._cuda.memcpy_htod_async(self._device[INPUT_NAME], host[INPUT_NAME], self._stream)
        if not self._execution.execute_async_v3(self._stream.handle):
            raise GpuError(f"{self.description} failed to run; its own log says why")
        outputs = {name: buffer for name, buffer in host.items() if name != INPUT_NAME}
        for name, buffer in outputs.items():
            self._cuda.memcpy_dtoh_async(buffer, self._device[name], self._stream)
        return outputs

    def _release(self) -> None:
        """Frees each object before those that it depends on. The context must be current."""
        self._execution = self._engine = self._runtime = self._stream = None
        self._hosts = []
        while self._device:
            self._device.popitem()[1].free()
