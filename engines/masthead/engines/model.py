"""A model at work: an image and radar returns in, a sighting out."""

import logging
import os
import platform
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Literal, NamedTuple

from masthead.engines.bundle import Bundle
from masthead.engines.errors import EngineError
from masthead.engines.outputs import Sighting, Tensors
from masthead.engines.runner import Runner
from masthead.engines.seeing import Pending, see
from masthead.geometry import Bytes, Floats

Runtime = Literal["auto", "tensorrt", "onnxruntime"]

_GPU_PATIENCE_S, _CPU_PATIENCE_S = 2.0, 10.0
_log = logging.getLogger(__name__)


class _Call(NamedTuple):
    result: Callable[[], Sighting]


def default_plan_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "masthead" / "engines"


def on_jetson() -> bool:
    """By its kernel, which a container shares."""
    return "tegra" in platform.release()


class Model:
    """Its own thread opens the runner, runs it and closes it. So one thread owns the GPU, and callers work on."""

    def __init__(
        self, bundle: Bundle, runtime: Runtime = "auto", plan_folder: Path | None = None, *, rebuild: bool = False
    ) -> None:
        """Raises EngineError unless the runner gives the bundle's reference output."""
        self.bundle, self.classes = bundle, bundle.manifest.classes
        if runtime == "auto":
            runtime = "tensorrt" if on_jetson() else "onnxruntime"
        self._thread = ThreadPoolExecutor(1, "model")
        try:
            self._runner = self._thread.submit(_open, bundle, runtime, plan_folder, rebuild).result()
        except BaseException:
            self._thread.shutdown()
            raise
        self._patience_s = _GPU_PATIENCE_S if runtime == "tensorrt" else _CPU_PATIENCE_S
        self._hung: Future[Sighting] | None = None
        self._failing = False
        self.description = f"{bundle.manifest.name} {bundle.manifest.version}, {self._runner.description}"

    def start(
        self, rgb: Bytes, returns: Floats, timed: Callable[[str], AbstractContextManager[object]] = nullcontext
    ) -> Pending:
        """`returns` are rows of x and y in `rgb`'s pixels, and range."""

        def run(pixels: Bytes) -> Tensors:
            with timed("network"):
                return self._runner.run(pixels)

        if self._hung is not None and not self._hung.done():  # nothing queues behind it, and nobody waits twice
            return _Call(lambda: self._wait(None))
        future = self._thread.submit(see, run, self.bundle.manifest.input_px, rgb, returns)
        return _Call(lambda: self._wait(future))

    def _wait(self, future: Future[Sighting] | None) -> Sighting:
        try:
            if (
                future is None
                or not wait([future], 0 if self._hung and not self._hung.done() else self._patience_s).done
            ):
                if future is not None and not future.cancel():
                    self._hung = future
                raise EngineError(f"{self._runner.description} has not answered for over {self._patience_s:g} s")
            sighting, self._failing = future.result(), False
        except EngineError as error:
            if not self._failing:
                _log.error("The model fails, so the cameras are blind: %s", error)
            self._failing = True
            raise
        return sighting

    def check(self) -> dict[str, float]:
        """Each output's error on the reference input, as a share of its size."""
        return self._thread.submit(self.bundle.check, self._runner).result()

    def close(self) -> None:
        """A runner that hangs is left as it is."""
        wait([self._thread.submit(self._runner.close)], _GPU_PATIENCE_S)
        self._thread.shutdown(wait=False)


def _open(bundle: Bundle, runtime: Runtime, plan_folder: Path | None, rebuild: bool) -> Runner:
    """Each runtime is imported only when it is chosen: some builds of ONNX Runtime abort on an Orin."""
    if runtime == "tensorrt":
        from masthead.engines.tensor_rt import open_tensorrt

        return open_tensorrt(bundle, plan_folder or default_plan_folder(), rebuild=rebuild)
    from masthead.engines.onnx_runtime import OnnxRunner

    runner = OnnxRunner(bundle.graph(half=False))
    bundle.check(runner)
    return runner
