"""The choice of runtime, and ONNX Runtime on its callers' threads."""

import platform
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import onnxruntime
import pytest

from masthead.engines import model as model_module
from masthead.engines import onnx_runtime
from masthead.engines.errors import EngineError
from masthead.engines.jetson import on_jetson
from masthead.engines.model import Model
from tests.engines.models import BUNDLE, NO_RADAR, RGB


@pytest.mark.parametrize(
    ("kernel", "files", "expected"),
    [
        ("5.15.148-tegra", {}, True),
        ("5.15.148-l4t-r36.4.4", {}, True),
        ("6.8.12-custom", {"sys/devices/soc0/family": "Tegra\n"}, True),
        ("6.8.12-custom", {"proc/device-tree/compatible": "nvidia,p3767-0000\0nvidia,tegra234\0"}, True),
        ("6.8.12-custom", {"etc/nv_tegra_release": "# R36 (release)"}, True),
        ("6.6.31+rpt-rpi-2712", {"proc/device-tree/compatible": "raspberrypi,5-model-b\0brcm,bcm2712\0"}, False),
        ("6.8.0-45-generic", {}, False),
    ],
)
def test_a_jetson_is_recognised_by_any_one_sign(monkeypatch, tmp_path, kernel, files, expected):
    monkeypatch.setattr(platform, "release", lambda: kernel)
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(content)
    assert on_jetson(tmp_path) is expected


@pytest.mark.parametrize(
    ("machine", "runtime", "warns"),
    [("aarch64", "auto", True), ("aarch64", "onnxruntime", False), ("x86_64", "auto", False)],
)
def test_an_arm_computer_does_not_fall_to_the_cpu_silently(monkeypatch, caplog, machine, runtime, warns):
    monkeypatch.setattr(model_module, "on_jetson", lambda: False)
    monkeypatch.setattr(platform, "machine", lambda: machine)
    Model(BUNDLE, runtime).close()
    assert ("runs on the CPU" in caplog.text) is warns


def test_a_call_that_hangs_on_the_cpu_blocks_neither_later_calls_nor_close(monkeypatch):
    model, run = Model(BUNDLE, "onnxruntime"), onnxruntime.InferenceSession.run
    reached, released = threading.Event(), threading.Event()

    def run_or_hang(*arguments):
        if threading.current_thread().name.startswith("hung"):
            reached.set()
            released.wait(120)
        return run(*arguments)

    monkeypatch.setattr(onnxruntime.InferenceSession, "run", run_or_hang)
    with ThreadPoolExecutor(1, "hung") as pool:
        hung = pool.submit(model.detect, RGB, NO_RADAR)
        assert reached.wait(120)
        output = model.detect(RGB, NO_RADAR)
        model.close()
        assert not hung.done()
        released.set()
    assert (hung.result().water == output.water).all()
    with pytest.raises(EngineError, match="closed"):
        model.detect(RGB, NO_RADAR)


def test_a_call_waits_for_another_but_not_for_ever(monkeypatch):
    monkeypatch.setattr(onnx_runtime, "MAX_QUEUE_S", 0.01)
    model, everyone, had_turn = Model(BUNDLE, "onnxruntime"), threading.Barrier(3), []
    turn, run = model._runner._turn, onnxruntime.InferenceSession.run

    def acquire(timeout):
        had_turn.append(found := turn.acquire(timeout=timeout))
        return found

    def run_once_all_have_begun(*arguments):
        everyone.wait(120)
        return run(*arguments)

    monkeypatch.setattr(model._runner, "_turn", SimpleNamespace(acquire=acquire, release=turn.release))
    monkeypatch.setattr(onnxruntime.InferenceSession, "run", run_once_all_have_begun)
    with ThreadPoolExecutor(3) as pool:
        for _ in range(2):
            list(pool.map(model.detect, [RGB] * 3, [NO_RADAR] * 3))
    assert sorted(had_turn) == [False] * 4 + [True] * 2
