"""A loaded model bundle, on the GPU or the CPU."""

import logging
import os
import platform
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from masthead.engines.bundle import Bundle
from masthead.engines.cpu_graph import rewrite_for_cpu
from masthead.engines.detector import run_network
from masthead.engines.errors import EngineError
from masthead.engines.jetson import on_jetson
from masthead.engines.outputs import NetworkOutput
from masthead.engines.runner import Runner
from masthead.geometry import Bytes, Floats

if TYPE_CHECKING:
    from masthead.engines.tensor_rt.supervisor import Supervisor

Runtime = Literal["auto", "tensorrt", "onnxruntime"]

_log = logging.getLogger(__name__)


def default_plan_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "masthead" / "engines"


class Model:
    """Detects with one bundle. Several threads may call it at once.

    ONNX Runtime runs each image on its caller's thread, since a batch is no faster on a CPU. TensorRT runs in a child
    process, which is replaced after any fault. Images that arrive together go to it in one call.
    """

    def __init__(
        self,
        bundle: Bundle,
        runtime: Runtime = "auto",
        plan_folder: Path | None = None,
        *,
        rebuild: bool = False,
        tolerate_gpu_fault: bool = False,
    ) -> None:
        """Loads the model, and raises EngineError unless it gives the bundle's reference output.

        With `tolerate_gpu_fault` this also returns if the GPU fails, or if a kept engine must be built again.
        `detect` then raises until the engine is ready. A missing library or a bad graph still raises here.
        """
        self.bundle, self.classes = bundle, bundle.manifest.classes
        self._runner: Runner
        self._expecting: Callable[[], AbstractContextManager[None]]
        if (_default_runtime() if runtime == "auto" else runtime) == "tensorrt":
            supervisor = _open_tensorrt(bundle, plan_folder or default_plan_folder(), rebuild, tolerate_gpu_fault)
            self._runner, self._expecting = supervisor, supervisor.batcher.expecting
        else:
            self._runner, self._expecting = _open_onnx_runtime(bundle), nullcontext

    @property
    def description(self) -> str:
        """Names the model, its licence and what runs it. It changes when the GPU fails or recovers."""
        manifest = self.bundle.manifest
        licence = manifest.licence or "no licence stated"
        return f"{manifest.name} {manifest.version} ({licence}), {self._runner.description}"

    def detect(self, rgb: Bytes, returns: Floats) -> NetworkOutput:
        """Runs the network on an image. `returns` are rows of x and y in its pixels, and range. Raises EngineError."""
        with self._expecting():
            return run_network(self._runner.run, self.bundle.manifest.input_px, rgb, returns)

    def check(self) -> dict[str, float]:
        """Returns each output's relative error on the reference input. Raises EngineError if one is too large."""
        return self.bundle.check(self._runner)

    def close(self) -> None:
        """Releases the runner, even if a call to `detect` has hung."""
        self._runner.close()


def _default_runtime() -> Runtime:
    if on_jetson():
        return "tensorrt"
    if platform.machine() == "aarch64":
        _log.warning(
            "This Arm computer was not recognised as a Jetson, so the network runs on the CPU. "
            "Set `runtime` to tensorrt to use the GPU, or to onnxruntime to silence this warning"
        )
    return "onnxruntime"


def _open_tensorrt(bundle: Bundle, plan_folder: Path, rebuild: bool, tolerate_gpu_fault: bool) -> "Supervisor":
    if sys.platform != "linux":
        raise EngineError("Masthead runs TensorRT only on Linux; set `runtime` to onnxruntime")
    from masthead.engines.tensor_rt.protocol import LoadRequest
    from masthead.engines.tensor_rt.supervisor import Supervisor

    return Supervisor(LoadRequest(bundle, plan_folder, rebuild), tolerate_gpu_fault=tolerate_gpu_fault)


def _open_onnx_runtime(bundle: Bundle) -> Runner:
    from masthead.engines.onnx_runtime import OnnxRunner  # Some builds of ONNX Runtime abort on import on an Orin.

    def checked(graph: bytes) -> Runner:
        bundle.check(runner := OnnxRunner(graph))
        return runner

    try:
        return checked(rewrite_for_cpu(bundle.graph(half=False)))
    except EngineError as error:
        runner = checked(bundle.graph(half=False))  # This raises if the bundle itself is at fault.
        _log.warning("The graph runs as it is stored, which is slower, because its rewritten form failed: %s", error)
        return runner
