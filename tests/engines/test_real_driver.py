"""The runner and its recovery with the real PyCUDA, on any NVIDIA GPU. Only TensorRT is a double."""

import importlib.util
import os
import signal
from contextlib import closing, suppress

import numpy as np
import pytest

from masthead.engines.errors import EngineError
from masthead.engines.model import Model
from masthead.engines.tensor_rt import worker_process
from tests.engines.models import BUNDLE, NO_RADAR, RGB, opened
from tests.engines.real_driver import STALL_S, RealGpu
from tests.support import eventually

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not importlib.util.find_spec("pycuda"), reason="needs PyCUDA and a GPU"),
]


@pytest.fixture
def gpu_type():
    return RealGpu


def attempt(model):
    with suppress(EngineError):
        return model.detect(RGB, NO_RADAR)


def test_each_image_gets_its_own_outputs_and_closing_is_clean(gpu, tmp_path, caplog):
    images = RGB, RGB[::-1].copy(), RGB[:, ::-1].copy()
    with closing(Model(BUNDLE, "onnxruntime")) as peer:
        expected = [peer.detect(rgb, NO_RADAR).water for rgb in images]
    for _ in ("built", "loaded"):
        with opened(tmp_path) as model:
            assert model.description.endswith("in float16")
            for rgb, water in zip(images, expected, strict=True):
                assert np.abs(model.detect(rgb, NO_RADAR).water - water).mean() < 0.005
    assert gpu.count("build") == 1
    assert "PyCUDA" not in caplog.text


@pytest.mark.parametrize(("fault", "cause"), [("cuda", "CUDA failed"), ("hang", "not answered")])
def test_a_new_process_takes_over_after_a_kernel_fails_or_stalls(gpu, tmp_path, monkeypatch, fault, cause):
    with opened(tmp_path) as model:
        before = model.detect(RGB, NO_RADAR)
        gpu.set(fault=fault)
        with monkeypatch.context() as patch, pytest.raises(EngineError, match=cause):
            patch.setattr(worker_process, "RUN_TIMEOUT_S", STALL_S / 2 if fault == "hang" else 60)
            model.detect(RGB, NO_RADAR)
        gpu.set(fault=None)
        assert (eventually(lambda: attempt(model), 60).water == before.water).all()
    assert gpu.count("build") == 1 and len(gpu.pids()) >= 2


def test_a_killed_process_is_replaced(gpu, tmp_path):
    with opened(tmp_path) as model:
        os.kill(gpu.pids()[0], signal.SIGKILL)
        eventually(lambda: len(gpu.pids()) == 2 and attempt(model), 60)


def test_a_kernel_that_fails_in_the_reference_check_is_named_and_its_plan_is_not_kept(gpu, tmp_path):
    gpu.set(fault="cuda")
    with pytest.raises(EngineError, match=r"CUDA failed: cu(StreamSynchronize|MemcpyDtoHAsync)"):
        opened(tmp_path)
    assert not list(tmp_path.iterdir())


def test_a_hidden_gpu_is_named(gpu, tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    with pytest.raises(EngineError, match="CUDA cannot start: cuInit failed"):
        opened(tmp_path)
