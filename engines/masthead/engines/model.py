"""A model at work: an image and radar returns in, a output out."""

import logging
import os
import platform
from concurrent.futures import Future, ThreadPoolExecutor, wait
from pathlib import Path
from typing import Literal

from masthead.engines.bundle import Bundle
from masthead.engines.detector import run_network
from masthead.engines.outputs import NetworkOutput
from masthead.engines.runner import Runner
from masthead.geometry import Bytes, Floats

Runtime = Literal["auto", "tensorrt", "onnxruntime"]

_GPU_PATIENCE_S, _CPU_PATIENCE_S = 2.0, 10.0
_log = logging.getLogger(__name__)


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
        self._hung: Future[NetworkOutput] | None = None
        self._failing = False
        self.description = f"{bundle.manifest.name} {bundle.manifest.version}, {self._runner.description}"

    def detect(self, rgb: Bytes, returns: Floats) -> NetworkOutput:
        """`returns` are rows of x and y in `rgb`'s pixels, and range. Raises EngineError."""
        return self._thread.submit(run_network, self._runner.run, self.bundle.manifest.input_px, rgb, returns).result()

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
