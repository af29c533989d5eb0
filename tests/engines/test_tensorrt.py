"""Building, keeping and loading TensorRT engines."""

import importlib.util
import platform
import shutil
from contextlib import closing

import numpy as np
import pytest

from masthead.engines.bundle import BUNDLED, COMMERCIAL, HALF_GRAPH, Bundle
from masthead.engines.errors import EngineError
from masthead.engines.model import Model
from masthead.engines.tensor_rt import worker_process
from masthead.engines.tensor_rt.building import build_plan
from tests.engines.models import BUNDLE, NO_RADAR, RGB, opened
from tests.support import masthead


@pytest.fixture
def gpu(gpu):
    """No worker fails here after it has loaded, so each must release all that it took."""
    yield gpu
    assert gpu.pids("push") == gpu.pids("pop"), "a context was left pushed"
    assert gpu.pids("allocate") == gpu.pids("free")


def open_and_close(folder):
    Model(BUNDLE, "tensorrt", folder).close()


def test_sees_what_onnx_runtime_sees_with_buffers_allocated_once(gpu, tmp_path):
    with opened(tmp_path) as model, closing(Model(BUNDLE, "onnxruntime")) as peer:
        allocations = gpu.count("allocate"), gpu.count("pin")
        first, second = (model.detect(rgb, NO_RADAR) for rgb in (RGB, RGB[:, ::-1].copy()))
        expected = peer.detect(RGB, NO_RADAR)
        assert (gpu.count("allocate"), gpu.count("pin")) == allocations == (8, 8)
        assert model.description.endswith("on Orin in float16")
    assert np.abs(first.water - expected.water).max() < 0.05
    assert np.abs(first.water - second.water).max() > 0.5, "the second run wrote over the first's result"
    assert np.allclose(first.existence[:3], expected.existence[:3], atol=0.02)


def test_a_plan_is_built_once_for_each_version_and_gpu(gpu, tmp_path):
    for change, builds in (({}, 1), ({}, 1), ({"name": "Thor"}, 2), ({"version": "99.0"}, 3), ({}, 3)):
        gpu.set(**change)
        with opened(tmp_path):
            assert gpu.count("build") == builds
    assert [path.suffix for path in tmp_path.iterdir()] == [".plan"] * 3
    with opened(tmp_path, rebuild=True):
        assert gpu.count("build") == 4


def test_a_plan_cut_short_or_from_another_version_is_rebuilt_with_the_reason(gpu, tmp_path, caplog):
    gpu.set(version="98.0")
    open_and_close(tmp_path)
    assert "because there is none for this model" in caplog.text
    (path,) = tmp_path.iterdir()
    whole = path.read_bytes()
    path.write_bytes(whole[: len(whole) // 2])
    open_and_close(tmp_path)
    assert "cut short" in caplog.text
    assert path.read_bytes() == whole

    gpu.set(version="99.0")
    path.rename(path.with_name(path.name.replace("98.0", "99.0")))
    open_and_close(tmp_path)
    assert "refuses the plan" in caplog.text
    assert gpu.count("build") == 3


def test_an_engine_that_cannot_be_kept_still_serves(gpu, tmp_path, caplog):
    (tmp_path / "file").touch()
    with opened(tmp_path / "file/plans") as model:
        model.check()
    assert [record.levelname for record in caplog.records if "Cannot keep" in record.message] == ["ERROR"]


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("parse", "unsupported operator"),
        ("build", "cannot build"),
        ("wrong answer", "off the bundle's reference"),
        ("execute", "failed to run"),
        ("cuda", "illegal memory access"),
        ("no device", "no CUDA-capable device.*video and render groups"),
    ],
)
def test_a_bad_engine_never_serves_and_is_not_kept(gpu, tmp_path, fault, message):
    gpu.set(fault=fault)
    with pytest.raises(EngineError, match=message):
        opened(tmp_path)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("fault", ["build", "wrong answer"])
def test_a_bad_graph_is_not_tolerated_as_a_gpu_fault(gpu, tmp_path, fault):
    gpu.set(fault=fault)
    with pytest.raises(EngineError, match=r"cannot build|off the bundle's reference"):
        opened(tmp_path, tolerate_gpu_fault=True)


@pytest.mark.parametrize("fault", ["build", "wrong answer", "cuda", "crash in build", "hang in build"])
def test_float32_takes_the_place_of_float16_and_the_failed_build_is_not_repeated(
    gpu, tmp_path, caplog, monkeypatch, fault
):
    load = worker_process.WorkerProcess.load

    def load_with_a_short_wait_for_float16(worker, on_build):
        monkeypatch.setattr(worker_process, "BUILD_TIMEOUT_S", 600 if worker.request.skip_half else 3)
        load(worker, on_build)

    if fault == "hang in build":
        monkeypatch.setattr(worker_process.WorkerProcess, "load", load_with_a_short_wait_for_float16)
    gpu.set(half_fault=fault)
    for _ in ("built", "loaded"):
        with opened(tmp_path) as model:
            assert model.description.endswith("in float32") and max(model.check().values()) < 0.001
        assert gpu.count("build") == 2
    assert "because the float16 one failed" in caplog.text and "because float16 failed before" in caplog.text


def test_float16_is_tried_again_on_request_and_then_replaces_float32(gpu, tmp_path):
    gpu.set(half_fault="build")
    open_and_close(tmp_path)
    gpu.set(half_fault=None)
    for rebuild in (True, False):
        with opened(tmp_path, rebuild=rebuild) as model:
            assert model.description.endswith("in float16")
    assert (gpu.count("build"), len(list(tmp_path.iterdir()))) == (3, 1)


def test_a_bundle_with_no_float16_graph_is_built_once(gpu, tmp_path):
    bundle = Bundle.open(shutil.copytree(BUNDLED, tmp_path / "model", ignore=shutil.ignore_patterns(HALF_GRAPH)))
    gpu.set(fault="build")
    with pytest.raises(EngineError, match="cannot build"):
        Model(bundle, "tensorrt", tmp_path)
    assert gpu.count("build") == 1


@pytest.mark.parametrize(
    ("module", "missing", "advice"),
    [
        ("tensorrt", "No module named 'tensorrt'", "python3-libnvinfer.*--runtime=nvidia"),
        ("tensorrt", "libnvdla_compiler.so: cannot open shared object file", "nvidia-l4t-dla-compiler on the host"),
        ("pycuda.driver", "No module named 'pycuda'", r"masthead\[jetson\]"),
    ],
)
def test_a_jetson_without_its_libraries_does_not_fall_back_to_the_cpu(
    gpu, monkeypatch, tmp_path, module, missing, advice
):
    monkeypatch.setattr(platform, "release", lambda: "5.15.148-tegra")
    (gpu.folder / f"{module.replace('.', '/')}.py").write_text(f"raise ImportError({missing!r})")
    with pytest.raises(EngineError, match=f"cannot import {module}.*{advice}"):
        Model(BUNDLE, "auto", tmp_path, tolerate_gpu_fault=True)


def test_the_commands_fill_the_cache_and_fail_on_any_fault(gpu, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("MASTHEAD_RUNTIME", "tensorrt")
    result = masthead("engines", "build")
    assert result.returncode == 0 and "because it was asked for" in result.stderr
    assert len(list(tmp_path.glob("masthead/engines/*.plan"))) == 1
    gpu.set(fault="no device")
    for command in ("build", "check"):
        result = masthead("engines", command)
        assert result.returncode == 1 and "CUDA cannot start" in result.stderr


@pytest.mark.parametrize("folder", [BUNDLED, COMMERCIAL], ids=lambda folder: folder.name)
def test_nvidias_own_parser_and_builder_accept_the_half_precision_graph(folder):
    pytest.importorskip("tensorrt_rtx_libs", reason="`make test-tensorrt` installs NVIDIA's builder")
    trt = pytest.importorskip("tensorrt_rtx_bindings")
    logger, graph = trt.Logger(trt.Logger.ERROR), Bundle.open(folder).graph(half=True)
    assert len(build_plan(trt, logger, graph)) > len(graph) / 2
    with pytest.raises(EngineError, match="cannot parse"):
        build_plan(trt, logger, graph.replace(b"HardSwish", b"HardSwash"))


@pytest.mark.gpu
@pytest.mark.skipif(not all(map(importlib.util.find_spec, ("tensorrt", "pycuda"))), reason="needs TensorRT and PyCUDA")
def test_the_real_thing(tmp_path):
    for _ in ("built", "loaded"):
        with opened(tmp_path) as model:
            assert model.detect(RGB, NO_RADAR).water[-1].mean() > 0.5
            assert max(model.check().values()) < 0.1
