"""TensorRT: plans are built on the device, kept, and checked each time that they are loaded."""

import importlib
import logging
from functools import cache
from pathlib import Path
from typing import Any

from masthead.engines.bundle import Bundle
from masthead.engines.errors import EngineError
from masthead.engines.tensor_rt.building import build_plan
from masthead.engines.tensor_rt.plans import plan_path, read_plan, write_plan
from masthead.engines.tensor_rt.running import TensorRtRunner, cuda_errors

_log = logging.getLogger(__name__)


def open_tensorrt(bundle: Bundle, folder: Path, *, rebuild: bool = False) -> TensorRtRunner:
    """A runner that has given the bundle's reference output. Raises EngineError."""
    trt, cuda = _import("tensorrt", "JetPack's python3-libnvinfer"), _import("pycuda.driver", "masthead[jetson]")
    with cuda_errors(cuda):
        cuda.init()
        device = cuda.Device(0)
        major, minor = device.compute_capability()
    graph = bundle.graph(half=True)
    path = plan_path(folder, graph, trt.__version__, f"{device.name()}-sm{major}{minor}")

    def checked(plan: bytes) -> TensorRtRunner:
        runner = TensorRtRunner(trt, cuda, _logger(trt), device, plan)
        try:
            bundle.check(runner)
        except EngineError:
            runner.close()
            raise
        return runner

    reason = "it was asked for" if rebuild else "there is none for this model, TensorRT version and GPU"
    if path.exists() and not rebuild:
        try:
            return checked(read_plan(path))
        except (EngineError, OSError) as error:
            reason = f"the last is unusable: {error}"
    _log.warning("Building %s, which takes minutes, because %s", path, reason)
    plan = build_plan(trt, _logger(trt), graph)
    runner = checked(plan)
    try:
        write_plan(path, plan)
    except OSError as error:  # a full disk must not keep the lookout from starting
        _log.error("Cannot keep %s, so the next start builds it again: %s", path, error.strerror)
    return runner


def _import(module: str, package: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise EngineError(
            f"cannot import {module} ({error}). It comes with {package}; a container also needs --runtime=nvidia"
        ) from None


@cache
def _logger(trt: Any) -> Any:
    """TensorRT keeps the first logger that it is given for the life of the process."""
    return trt.Logger(trt.Logger.WARNING)
