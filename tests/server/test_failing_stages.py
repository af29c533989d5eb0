"""A stage that throws or hangs degrades the scene, and shows in gRPC health."""

import itertools
import os
import signal
import subprocess
import sys
from contextlib import contextmanager

import numpy as np
import pytest

from masthead.cli.probe import is_serving
from masthead.client import Client, DaemonUnavailableError
from masthead.messages import CameraImage, ContactScan, SensorState, Source, Status
from tests.support import TICK_NS, boat_rig, eventually, level_frame, post, running_daemon, scan_boxes, scrape

BUOY = scan_boxes([post(20, 0)])
RIG = boat_rig(plots={"kind": "contacts", "rate_hz": 10})


def frames():
    for tick in itertools.count():
        yield level_frame(tick, BUOY, ContactScan("plots", tick * TICK_NS, np.array([[60, 60]], np.float32)))


@contextmanager
def faulty_daemon(folder, timeout_s):
    settings = {**os.environ, "FAULTS": str(folder), "MASTHEAD_STAGE_TIMEOUT_S": str(timeout_s)}
    program = [sys.executable, "-m", "tests.server.faulty"]
    with running_daemon("--model", "none", program=program, env=settings, stderr=subprocess.DEVNULL) as daemon:
        daemon.orders = folder
        yield daemon


@pytest.fixture(scope="module")
def faulty(tmp_path_factory):
    with faulty_daemon(tmp_path_factory.mktemp("faults"), timeout_s=1) as daemon:
        yield daemon


@pytest.fixture
def send(faulty):
    with Client(faulty.address, allow_replay=True) as client, client.feed(RIG, Source.REPLAY) as feeder:
        replies = map(feeder.send, frames())
        assert [next(replies) for _ in range(5)][-1].scene.grid.is_free(10, 5)
        yield replies.__next__
        for order in faulty.orders.iterdir():
            order.unlink()
        eventually(lambda: (scene := next(replies).scene) and scene.status is Status.OK and is_serving(faulty.address))


@pytest.mark.parametrize("stage", ["lidar", "tracking", "grid"])
def test_a_stage_that_throws_costs_only_its_own_part(faulty, send, stage):
    (faulty.orders / stage).write_text("throw")
    scene = [send() for _ in range(4)][-1].scene
    assert (scene.status, [(f.stage, f.cause) for f in scene.failures]) == (
        Status.DEGRADED,
        [(stage, "ZeroDivisionError: as ordered")],
    )
    assert len(scene.detections) == (1 if stage == "lidar" else 2)
    assert (bool(scene.tracks), scene.grid.is_free(10, 5)) == (stage != "tracking", stage == "tracking")
    assert scene.sensors[0].state is (SensorState.INVALID if stage == "lidar" else SensorState.OK)
    assert not is_serving(faulty.address)
    assert scrape(faulty, "masthead_stage_failures_total", stage=stage) >= 4


def test_track_ids_are_not_used_again_after_the_tracker_fails(faulty, send):
    before = send().scene
    (faulty.orders / "tracking").write_text("throw")
    send()
    (faulty.orders / "tracking").unlink()
    after = send().scene
    assert after.epoch == before.epoch
    assert min(track.id for track in after.tracks) > max(track.id for track in before.tracks)


def test_a_stage_that_all_depends_on_makes_it_blind_at_once(faulty, send):
    (faulty.orders / "own_ship").write_text("throw")
    assert "the own_ship stage failed" in send().faults[0].cause
    with Client(faulty.address, allow_replay=True, allow_expired=True) as client:
        scene = client.scene()
    assert (scene.status, scene.tracks, is_serving(faulty.address)) == (Status.BLIND, (), False)


def test_a_stage_that_hangs_is_left_behind_and_the_others_carry_on(faulty, send):
    (faulty.orders / "lidar").write_text("hang")
    for _ in range(2):
        assert "lidar stage failed, so state was cleared: it hung" in send().faults[0].cause
    scene = send().scene
    assert (scene.status, len(scene.detections), scene.epoch_cause) == (Status.DEGRADED, 1, "the lidar stage hung")
    assert "hung twice" in scene.failures[0].cause
    assert not is_serving(faulty.address)


def test_a_decoder_that_hangs_costs_only_the_cameras(tmp_path):
    with faulty_daemon(tmp_path, 1) as daemon, Client(daemon.address) as client:
        (tmp_path / "images").write_text("hang")
        with client.feed(boat_rig(bow={"kind": "camera", "fov_deg": 90}), Source.REPLAY) as feeder:
            for tick in range(3):
                scene = feeder.send(level_frame(tick, BUOY, CameraImage("bow", tick * TICK_NS, b"any"))).scene
        assert (scene.status, scene.failures[0].stage, len(scene.detections)) == (Status.DEGRADED, "images", 1)
        assert not is_serving(daemon.address)


def test_sigterm_finishes_the_frames_in_hand_and_tells_the_planner(tmp_path):
    with faulty_daemon(tmp_path, 60) as daemon, Client(daemon.address, allow_replay=True, allow_expired=True) as client:
        feeder, source, scenes = client.feed(RIG, Source.REPLAY), frames(), client.watch()
        feeder.send(next(source))
        next(scenes)
        (tmp_path / "lidar").write_text("hang")
        reply = feeder.post(next(source))
        eventually((tmp_path / "lidar.reached").exists)
        daemon.process.send_signal(signal.SIGTERM)
        eventually(lambda: not is_serving(daemon.address))
        (tmp_path / "lidar").unlink()
        last = next(scene for scene in itertools.islice(scenes, 20) if "stopping" in scene.sensors[0].detail)
        assert (reply.result().scene.status, last.status, daemon.process.wait(60)) == (Status.OK, Status.BLIND, 0)
        with pytest.raises(DaemonUnavailableError):
            feeder.send(next(source))


def test_sigterm_ends_a_daemon_that_hangs(tmp_path):
    with faulty_daemon(tmp_path, 600) as daemon, Client(daemon.address) as client:
        (tmp_path / "lidar").write_text("hang")
        client.feed(RIG).post(next(frames()))
        eventually((tmp_path / "lidar.reached").exists)
        daemon.process.send_signal(signal.SIGTERM)
        assert daemon.process.wait(60) == 0
