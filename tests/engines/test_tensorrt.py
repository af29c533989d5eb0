import importlib.util
import logging
import platform
import sys
import threading
from contextlib import closing

import numpy as np
import pytest

from masthead.engines.bundle import BUNDLED, Bundle
from masthead.engines.errors import EngineError
from masthead.engines.model import Model
from masthead.engines.tensor_rt.building import build_plan
from masthead.messages import CameraImage, Frame, SensorState, Status
from masthead.perception import Pipeline
from tests.engines.double import Gpu
from tests.support import rig_of

BUNDLE = Bundle.open(BUNDLED)
RGB = BUNDLE.reference_input[..., :3].copy()
NO_RADAR = np.empty((0, 3))


@pytest.fixture
def gpu(monkeypatch):
    double = Gpu()
    monkeypatch.setitem(sys.modules, "tensorrt", double.trt)
    monkeypatch.setitem(sys.modules, "pycuda.driver", double.cuda)
    yield double
    assert double.owner is None, "a context was left pushed"
    assert not double.memory


def opened(folder, **options):
    return closing(Model(BUNDLE, "tensorrt", folder, **options))


def test_sees_what_onnx_runtime_sees_with_buffers_allocated_once(gpu, tmp_path):
    with opened(tmp_path) as model, closing(Model(BUNDLE, "onnxruntime")) as peer:
        allocations = gpu.allocations, len(gpu.pinned)
        first, second = (model.detect(rgb, NO_RADAR) for rgb in (RGB, RGB[:, ::-1].copy()))
        expected = peer.detect(RGB, NO_RADAR)
        assert (gpu.allocations, len(gpu.pinned)) == allocations
    assert np.abs(first.water - expected.water).max() < 0.05
    assert np.abs(first.water - second.water).max() > 0.5, "the second run wrote over the first's result"
    assert np.allclose(first.existence[:3], expected.existence[:3], atol=0.02)


def test_a_plan_is_built_once_for_each_version_and_gpu(gpu, tmp_path):
    for change, builds in ((None, 1), (None, 1), ("gpu", 2), ("version", 3), (None, 3)):
        if change == "gpu":
            gpu.name = "Thor"
        if change == "version":
            type(gpu.trt).__version__ = "99.0"
        with opened(tmp_path):
            assert gpu.builds == builds
    assert [path.suffix for path in tmp_path.iterdir()] == [".plan"] * 3
    with opened(tmp_path, rebuild=True):
        assert gpu.builds == 4


def test_a_plan_cut_short_or_from_another_version_is_rebuilt_with_the_reason(gpu, tmp_path, caplog):
    caplog.set_level(logging.WARNING)
    with opened(tmp_path):
        (path,) = tmp_path.iterdir()
    whole, version = path.read_bytes(), gpu.trt.__version__
    path.write_bytes(whole[: len(whole) // 2])
    with opened(tmp_path):
        assert "cut short" in caplog.text
    assert path.read_bytes() == whole

    type(gpu.trt).__version__ = "99.0"
    path.rename(path.with_name(path.name.replace(version, "99.0")))
    with opened(tmp_path):
        assert "refuses the plan" in caplog.text
    assert gpu.builds == 3


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("parse", "unsupported operator"),
        ("build", "cannot build"),
        ("wrong answer", "off the bundle's reference"),
        ("execute", "failed to run"),
        ("cuda", "illegal memory access"),
    ],
)
def test_a_bad_engine_never_serves_and_is_not_kept(gpu, tmp_path, fault, message):
    gpu.fault = fault
    with pytest.raises(EngineError, match=message):
        opened(tmp_path)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("fault", "cause"), [("cuda", "illegal memory"), ("nan", "not finite"), ("hang", "not answered")]
)
def test_a_gpu_that_fails_at_sea_blinds_the_camera(gpu, tmp_path, fault, cause):
    with opened(tmp_path) as model:
        pipeline = Pipeline(rig_of(camera={"kind": "camera", "position_m": [0, 0, 1.4], "fov_deg": 80}), model=model)
        assert pipeline.step(Frame.of(1, [CameraImage("camera", 1, RGB)])).status is Status.OK
        released = threading.Event()
        gpu.fault = released if fault == "hang" else fault
        for stamp_ns in (10**8, 2 * 10**8):
            scene = pipeline.step(Frame.of(stamp_ns, [CameraImage("camera", stamp_ns, RGB)]))
        released.set()
    assert (scene.status, scene.sensors[0].state) == (Status.BLIND, SensorState.INVALID)
    assert cause in scene.sensors[0].detail
    assert (scene.grid.cells >= 50).all()


def test_a_jetson_without_tensorrt_does_not_fall_back_to_the_cpu(monkeypatch, tmp_path):
    monkeypatch.setattr(platform, "release", lambda: "5.15.148-tegra")
    monkeypatch.setitem(sys.modules, "tensorrt", None)
    with pytest.raises(EngineError, match=r"cannot import tensorrt.*--runtime=nvidia"):
        Model(BUNDLE, "auto", tmp_path)


def test_nvidias_own_parser_and_builder_accept_the_half_precision_graph():
    pytest.importorskip("tensorrt_rtx_libs", reason="`make test-tensorrt` installs NVIDIA's builder")
    trt = pytest.importorskip("tensorrt_rtx_bindings")
    logger, graph = trt.Logger(trt.Logger.ERROR), BUNDLE.graph(half=True)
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
