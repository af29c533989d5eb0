"""A model at work: an image and radar returns in, a sighting out."""

import os
import platform
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Literal

from masthead.engines.bundle import Bundle
from masthead.engines.outputs import Sighting, Tensors
from masthead.engines.runner import Runner
from masthead.engines.seeing import see
from masthead.geometry import Bytes, Floats

Runtime = Literal["auto", "tensorrt", "onnxruntime"]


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
        self._thread = ThreadPoolExecutor(1, "model")
        try:
            self._runner = self._thread.submit(_open, bundle, runtime, plan_folder, rebuild).result()
        except BaseException:
            self._thread.shutdown()
            raise
        self.description = f"{bundle.manifest.name} {bundle.manifest.version}, {self._runner.description}"

    def start(
        self, rgb: Bytes, returns: Floats, timed: Callable[[str], AbstractContextManager[object]] = nullcontext
    ) -> Future[Sighting]:
        """`returns` are rows of x and y in `rgb`'s pixels, and range. The result may raise EngineError."""

        def run(pixels: Bytes) -> Tensors:
            with timed("network"):
                return self._runner.run(pixels)

        return self._thread.submit(see, run, self.bundle.manifest.input_px, rgb, returns)

    def check(self) -> dict[str, float]:
        """Each output's error on the reference input, as a share of its size."""
        return self._thread.submit(self.bundle.check, self._runner).result()

    def close(self) -> None:
        with self._thread:
            self._thread.submit(self._runner.close).result()


def _open(bundle: Bundle, runtime: Runtime, plan_folder: Path | None, rebuild: bool) -> Runner:
    """Each runtime is imported only when it is chosen: some builds of ONNX Runtime abort on an Orin."""
    if runtime == "tensorrt" or (runtime == "auto" and on_jetson()):
        from masthead.engines.tensor_rt import open_tensorrt

        return open_tensorrt(bundle, plan_folder or default_plan_folder(), rebuild=rebuild)
    from masthead.engines.onnx_runtime import OnnxRunner

    runner = OnnxRunner(bundle.graph(half=False))
    bundle.check(runner)
    return runner
