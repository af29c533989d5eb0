"""After a GPU fault the worker process is replaced, and the daemon carries on with its other sensors."""

import itertools
import logging
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import pytest

from masthead.client import Client
from masthead.engines.errors import EngineError
from masthead.engines.tensor_rt import supervisor, worker_process
from masthead.messages import CameraImage, Frame, SensorState, Source, Status
from tests.engines.models import NO_RADAR, RGB, opened
from tests.support import (
    TICK_NS,
    boat_rig,
    eventually,
    firm,
    level_frame,
    post,
    rig_of,
    running_daemon,
    scan_boxes,
    scrape,
)

CAMERA = {"kind": "camera", "position_m": [0, 0, 1.4], "fov_deg": 80}
OPEN_MODEL = (
    "import sys, pathlib; from tests.engines.models import BUNDLE, Model; "
    "model = Model(BUNDLE, 'tensorrt', pathlib.Path(sys.argv[1]))"
)


def attempt(model):
    """The model's output, or None while it has no engine."""
    with suppress(EngineError):
        return model.detect(RGB, NO_RADAR)


def is_dead(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def resources():
    """Names this process's sockets, pipes, shared memory, supervising threads and children."""
    links = []
    for path in Path("/proc/self/fd").iterdir():
        with suppress(OSError):
            links.append(f"{path.readlink()} at {path.name}")
    return {
        *(link for link in links if link.startswith(("socket:", "pipe:", "/memfd:"))),
        *(line for line in Path("/proc/self/maps").read_text().splitlines() if "memfd:masthead" in line),
        *(repr(thread) for thread in threading.enumerate() if thread.name.startswith("tensorrt")),
        *(f"child {child.pid}" for child in psutil.Process().children()),
    }


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("cuda", "illegal memory"),
        ("execute", "failed to run"),
        ("nan", "not finite"),
        ("hang", "not answered"),
        ("crash", "process died: Killed"),
    ],
)
def test_a_fault_is_named_and_a_new_process_takes_over(gpu, tmp_path, monkeypatch, caplog, fault, cause):
    with opened(tmp_path) as model:
        before = model.detect(RGB, NO_RADAR)
        gpu.set(fault=fault)
        with monkeypatch.context() as patch, pytest.raises(EngineError, match=cause):
            patch.setattr(worker_process, "RUN_TIMEOUT_S", 0.5 if fault == "hang" else 60)
            model.detect(RGB[::-1].copy(), NO_RADAR)
        with pytest.raises(EngineError, match="TensorRT is not running"):
            model.detect(RGB, NO_RADAR)
        assert "not running" in model.description
        gpu.set(fault=None)
        if (hung := gpu.pids("hang")[1:]) and not is_dead(hung[0]):  # Save the wait for LOAD_TIMEOUT_S.
            os.kill(hung[0], signal.SIGKILL)
        after = eventually(lambda: attempt(model), 120)
        assert model.description.endswith("on Orin in float16")
    assert (after.water == before.water).all()
    assert gpu.count("build") == 1 and len(gpu.pids()) >= 2
    assert cause in caplog.text and "running on the GPU" in caplog.text


def test_a_process_that_dies_while_idle_is_replaced_without_a_call(gpu, tmp_path):
    with opened(tmp_path) as model:
        os.kill(gpu.pids()[0], signal.SIGKILL)
        eventually(lambda: len(gpu.pids()) == 2 and "on Orin" in model.description)
        model.check()


def test_a_new_process_serves_only_after_the_reference_check_and_does_not_rebuild(gpu, tmp_path):
    with opened(tmp_path) as model:
        gpu.set(fault="wrong answer")
        os.kill(gpu.pids()[0], signal.SIGKILL)

        def refused_twice():
            assert attempt(model) is None
            return len(gpu.pids()) >= 4

        eventually(refused_twice)
        assert "off the bundle's reference" in model.description
    assert gpu.count("build") == 1


def test_retries_slow_down_and_leak_nothing(gpu, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(supervisor, "MIN_BACKOFF_S", 0.01)
    monkeypatch.setattr(supervisor, "MAX_BACKOFF_S", 0.04)
    waits_s, errors, at_first = [], [], resources()
    with opened(tmp_path) as model:
        closing, serving = model._runner._closing, resources() - at_first
        monkeypatch.setattr(closing, "wait", lambda s, wait=closing.wait: waits_s.append(s) or wait(s))
        gpu.set(fault="cuda")
        with pytest.raises(EngineError) as caught:
            model.detect(RGB, NO_RADAR)
        errors.append(caught.value)  # A caller that keeps the error must not keep the shared memory.
        eventually(lambda: len(gpu.pids()) >= 6)
        gpu.set(fault=None)
        eventually(lambda: attempt(model))
        assert len(resources() - at_first) == len(serving)
    eventually(lambda: resources() <= at_first)
    assert waits_s[:5] == [0.01, 0.02, 0.04, 0.04, 0.04]
    assert caplog.text.count("illegal memory") == 1, "the same fault fills the log"
    with pytest.raises(EngineError, match="closed"):
        model.detect(RGB, NO_RADAR)


@pytest.mark.parametrize(("fault", "cause"), [("no device", "CUDA cannot start"), ("cuda", "illegal memory")])
def test_a_gpu_that_is_faulty_from_the_start_can_be_tolerated(gpu, tmp_path, fault, cause):
    gpu.set(fault=fault)
    with opened(tmp_path, tolerate_gpu_fault=True) as model:
        with pytest.raises(EngineError, match=cause):
            model.detect(RGB, NO_RADAR)
        gpu.set(fault=None)
        eventually(lambda: attempt(model))
        assert model.description.endswith("in float16") and gpu.count("build") == 1


def test_a_gpu_that_hangs_at_the_start_can_be_tolerated(gpu, tmp_path, monkeypatch):
    monkeypatch.setattr(worker_process, "LOAD_TIMEOUT_S", 3)
    gpu.set(fault="hang")
    with opened(tmp_path, tolerate_gpu_fault=True) as model, pytest.raises(EngineError, match="not answered"):
        model.detect(RGB, NO_RADAR)


def test_a_damaged_plan_is_rebuilt_in_the_background_and_close_ends_the_build(gpu, tmp_path):
    with opened(tmp_path):
        next(tmp_path.iterdir()).write_bytes(b"")
    gpu.set(fault="hang in build")
    with opened(tmp_path, tolerate_gpu_fault=True) as model:
        eventually(lambda: gpu.count("hang"))
        with pytest.raises(EngineError, match="being built"):
            model.detect(RGB, NO_RADAR)
    assert len(gpu.pids()) == 2


def test_threads_get_the_outputs_of_their_own_images(gpu, tmp_path):
    images = [RGB, RGB[:, ::-1].copy(), RGB[::-1].copy()]
    with ThreadPoolExecutor(1) as opener:  # The worker must outlive the thread that opened the model.
        opening = opener.submit(opened, tmp_path)
    with opening.result() as model, ThreadPoolExecutor(3) as pool:
        expected = [model.detect(rgb, NO_RADAR).water for rgb in images]
        waters = list(pool.map(lambda rgb: model.detect(rgb, NO_RADAR).water, images * 3))
    assert np.array_equal(waters, expected * 3) and len(gpu.pids()) == 1


def test_a_blocked_log_stops_neither_the_worker_nor_its_restart(gpu, tmp_path, monkeypatch):
    released, blocked = threading.Event(), logging.Handler()
    blocked.emit = lambda record: released.wait(300)
    monkeypatch.setattr(logging.getLogger("masthead.engines"), "handlers", [blocked])
    gpu.set(fault="noisy")
    at_first = resources()
    try:
        with opened(tmp_path) as model:
            model.check()
            os.kill(gpu.pids()[0], signal.SIGKILL)
            eventually(lambda: len(gpu.pids()) == 2 and attempt(model))
    finally:
        released.set()
    eventually(lambda: resources() <= at_first)


def test_closed_standard_streams_do_not_stop_it(gpu, tmp_path):
    gpu.set(fault="noisy")
    program = f"import os; os.closerange(0, 3); {OPEN_MODEL}; model.check(); model.close()"
    assert subprocess.run([sys.executable, "-c", program, tmp_path], timeout=120).returncode == 0


def test_signals_that_stop_the_daemon_leave_the_worker_running(gpu, tmp_path):
    with opened(tmp_path) as model:
        (pid,) = gpu.pids()
        assert os.getpgid(pid) != os.getpgid(0)
        for number in (signal.SIGINT, signal.SIGTERM):
            os.kill(pid, number)
        model.check()
        assert gpu.pids() == [pid]


def test_a_hung_worker_dies_with_a_parent_that_is_killed(gpu, tmp_path):
    gpu.set(fault="hang in build")
    with subprocess.Popen([sys.executable, "-c", OPEN_MODEL, tmp_path]) as parent:
        try:
            (pid,) = eventually(lambda: gpu.pids("hang"))
        finally:
            parent.kill()
    eventually(lambda: is_dead(pid))


@pytest.fixture
def gpu_daemon(gpu, tmp_path):
    settings = {**os.environ, "MASTHEAD_RUNTIME": "tensorrt", "MASTHEAD_ENGINES_FOLDER": str(tmp_path)}
    with running_daemon(env=settings, stderr=subprocess.DEVNULL) as daemon:
        yield daemon
    eventually(lambda: all(map(is_dead, gpu.pids())))


def image(tick):
    """The reference image with one pixel changed, so that the camera does not look frozen."""
    rgb = RGB.copy()
    rgb[0, 0, :2] = divmod(tick, 256)
    return CameraImage("camera", tick * TICK_NS, rgb)


def camera_of(scene):
    return next(sensor for sensor in scene.sensors if sensor.name == "camera")


def first_fault(gpu, fault, scenes):
    """The scene in which the GPU fails. The fault is lifted at once, so only a new process is needed to recover."""
    gpu.set(fault=fault)
    scene = next(scenes)
    gpu.set(fault=None)
    return scene


def test_a_daemon_keeps_its_lidar_tracks_and_gets_its_camera_back(gpu, gpu_daemon):
    buoy = scan_boxes([post(-20, 0)])  # astern, where the camera adds nothing

    def ids_astern(scene):
        return [track.id for track in firm(scene) if track.position_m[0] < -15]

    with Client(gpu_daemon.address) as client, client.feed(boat_rig(camera=CAMERA), Source.REPLAY) as feeder:
        scenes = (feeder.send(level_frame(tick, buoy, image(tick))).scene for tick in itertools.count())
        first = eventually(lambda: (scene := next(scenes)).status is Status.OK and ids_astern(scene) and scene)

        def recovered():
            scene = next(scenes)
            assert (ids_astern(scene), scene.epoch) == (ids_astern(first), first.epoch)
            assert scene.status is not Status.BLIND
            return scene.status is Status.OK and camera_of(scene).state is SensorState.OK

        for fault, cause in (("cuda", "illegal memory"), ("hang", "not answered in 2 s")):
            workers = len(gpu.pids())
            scene = first_fault(gpu, fault, scenes)
            assert (scene.status, camera_of(scene).state) == (Status.DEGRADED, SensorState.INVALID)
            assert cause in camera_of(scene).detail
            assert ids_astern(scene) == ids_astern(first)
            eventually(recovered, 120)
            assert len(gpu.pids()) > workers
    assert gpu_daemon.process.poll() is None
    assert psutil.Process(gpu.pids()[-1]).ppid() == gpu_daemon.process.pid


def test_a_daemon_that_starts_without_a_gpu_serves_its_lidar_and_gets_its_camera_later(gpu, request):
    gpu.set(fault="no device")
    daemon, buoy = request.getfixturevalue("gpu_daemon"), scan_boxes([post(-20, 0)])
    with Client(daemon.address) as client, client.feed(boat_rig(camera=CAMERA), Source.REPLAY) as feeder:
        scenes = (feeder.send(level_frame(tick, buoy, image(tick))).scene for tick in itertools.count())
        scene = next(scenes)
        assert (scene.status, camera_of(scene).state, len(scene.tracks)) == (Status.DEGRADED, SensorState.INVALID, 1)
        gpu.set(fault=None)
        eventually(lambda: next(scenes).status is Status.OK, 120)
        assert scrape(daemon, "masthead_engine_info", engine=client.status().engine) == 1


def test_a_daemon_with_only_a_camera_is_blind_while_the_gpu_is_out(gpu, gpu_daemon):
    with Client(gpu_daemon.address) as client, client.feed(rig_of(camera=CAMERA), Source.REPLAY) as feeder:
        scenes = (feeder.send(Frame.of(tick * TICK_NS, [image(tick)])).scene for tick in itertools.count(1))
        for fault, cause in (("cuda", "illegal memory"), ("nan", "not finite"), ("hang", "not answered")):
            eventually(lambda: next(scenes).status is Status.OK, 120)
            scene = first_fault(gpu, fault, scenes)
            assert (scene.status, camera_of(scene).state) == (Status.BLIND, SensorState.INVALID)
            assert cause in camera_of(scene).detail
            assert (scene.grid.cells >= 50).all()
