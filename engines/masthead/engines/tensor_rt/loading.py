"""Loads a kept plan or builds a new one, and checks it against the bundle's reference."""

import importlib
import logging
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from masthead.engines.bundle import Bundle
from masthead.engines.errors import EngineError, GpuError
from masthead.engines.tensor_rt.building import build_plan
from masthead.engines.tensor_rt.plans import plan_path, read_plan, write_plan
from masthead.engines.tensor_rt.protocol import Building, LoadRequest
from masthead.engines.tensor_rt.running import TensorRtRunner, cuda_errors

_log = logging.getLogger(__name__)


class _Variant(NamedTuple):
    """One of a bundle's graphs, and the path of its plan."""

    half: bool
    graph: bytes
    path: Path


def load_engine(request: LoadRequest, on_build: Callable[[Building], None]) -> TensorRtRunner:
    """Returns a runner that has given the bundle's reference output. Raises EngineError.

    At most one of a bundle's plans is kept. A kept float32 plan therefore records that the float16 graph has failed.
    """
    trt, cuda = _import("tensorrt", "JetPack's python3-libnvinfer"), _import("pycuda.driver", "masthead[jetson]")
    device, gpu = _open_device(cuda)
    variants = _variants(request.bundle, request.plan_folder, trt.__version__, gpu)
    allowed = variants[-1:] if request.skip_half else variants
    kept = None if request.rebuild else next((variant for variant in allowed if variant.path.exists()), None)
    variant = kept or allowed[0]

    def checked(plan: bytes) -> TensorRtRunner:
        runner = TensorRtRunner(trt, cuda, _logger(trt), device, plan, "float16" if variant.half else "float32")
        try:
            request.bundle.check(runner)
        except EngineError:
            runner.close()
            raise
        return runner

    reason = "it was asked for" if request.rebuild else "there is none for this model, TensorRT version and GPU"
    if kept:
        if kept is not variants[0]:
            _log.warning("Using float32, because float16 failed before. `masthead engines build` tries it again")
        plan = None
        try:
            return checked(plan := read_plan(kept.path))
        except (EngineError, OSError) as error:
            if isinstance(error, GpuError) or (plan is not None and request.plan_verified):
                raise
            reason = f"the last is unusable: {error}"
    _log.warning("Building %s, which takes minutes, because %s", variant.path, reason)
    on_build(Building(variant.half, replaces_plan=kept is not None))
    plan = build_plan(trt, _logger(trt), variant.graph)
    runner = checked(plan)
    _keep(plan, variant.path, others=[other.path for other in variants if other is not variant])
    return runner


def _import(module: str, package: str) -> Any:
    try:
        return importlib.import_module(module)
    except (ImportError, OSError) as error:
        if "libnvdla_compiler" in str(error):
            advice = "Install nvidia-l4t-dla-compiler on the host, not in a container"
        else:
            advice = f"It comes with {package}"
        raise EngineError(
            f"cannot import {module} ({error}). {advice}; a container also needs --runtime=nvidia"
        ) from None


def _open_device(cuda: Any) -> tuple[Any, str]:
    """Returns the GPU and its name, after a trial of CUDA, so that a faulty GPU is not mistaken for a bad graph."""
    try:
        cuda.init()
        device = cuda.Device(0)
    except cuda.Error as error:
        raise GpuError(
            f"CUDA cannot start: {error}. A user other than root must be in the host's video and render groups"
        ) from None
    with cuda_errors(cuda):
        context = device.retain_primary_context()
        context.push()
        try:
            cuda.Stream().synchronize()
        finally:
            context.pop()
        major, minor = device.compute_capability()
        return device, f"{device.name()}-sm{major}{minor}"


def _variants(bundle: Bundle, folder: Path, version: str, gpu: str) -> list[_Variant]:
    """Lists float16 first, if the bundle has it, and float32 last."""
    try:
        half, full = bundle.graph(half=True), bundle.graph(half=False)
    except OSError as error:
        raise EngineError(f"cannot read the graph: {error}") from None
    if half == full:
        return [_Variant(False, full, plan_path(folder, full, version, gpu))]
    return [
        _Variant(True, half, plan_path(folder, half, version, gpu)),
        # The fallback is named after both graphs, so that a new float16 graph is tried.
        _Variant(False, full, plan_path(folder, half + full, version, gpu)),
    ]


def _keep(plan: bytes, path: Path, others: list[Path]) -> None:
    try:
        write_plan(path, plan)
        for other in others:
            other.unlink(missing_ok=True)
    except OSError as error:  # A full disk must not stop the daemon.
        _log.error("Cannot keep %s, so the next start builds it again: %s", path, error.strerror)


@cache
def _logger(trt: Any) -> Any:
    """Returns the process's one logger. TensorRT keeps the first that it is given until the process ends."""
    return trt.Logger(trt.Logger.WARNING)
