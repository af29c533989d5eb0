"""A stage that throws or hangs costs only itself. If it cannot be recovered, the daemon exits to be restarted."""

import contextlib
import itertools
import os
import signal
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest

from masthead.cli.probe import is_serving
from masthead.client import Client, DaemonUnavailableError
from masthead.geometry import Lens
from masthead.messages import (
    CameraImage,
    ContactScan,
    LatLon,
    LidarScan,
    NavigationFix,
    SensorState,
    Source,
    StageFailure,
    Status,
)
from masthead.sim import Camera, World
from masthead.sim.world import START_NS
from tests.support import (
    DECLARED,
    TICK_NS,
    afresh,
    boat_rig,
    eventually,
    firm,
    level_frame,
    post,
    running_daemon,
    scan_boxes,
    scrape,
    take_stage_failures,
)

BUOY = scan_boxes([post(20, 0)])
RIG = boat_rig(plots={"kind": "contacts", "rate_hz": 10})
CAMERA = {"kind": "camera", "position_m": [0, 0, 2], "fov_deg": 90}


def frames():
    for tick in itertools.count():
        yield level_frame(tick, BUOY, ContactScan("plots", tick * TICK_NS, np.array([[60, 60]], np.float32)))


def image(name, tick):
    return CameraImage(name, tick * TICK_NS, np.random.default_rng(tick).integers(256, size=(48, 64, 3), dtype="u1"))


def open_water(name, tick):
    """For the real network, which would find waterlines in noise."""
    camera = Camera(name=name, position_m=(0, 0, 2), lens=Lens.from_fov(90, 320, 180))
    return CameraImage(name, tick * TICK_NS, camera.sample(World(), START_NS, np.random.default_rng(tick)).data)


@contextmanager
def faulty_daemon(folder, timeout_s, model="none", stderr=subprocess.DEVNULL, **variables):
    settings = {**os.environ, "FAULTS": str(folder), "MASTHEAD_STAGE_TIMEOUT_S": str(timeout_s), **variables}
    program, options = [sys.executable, "-m", "tests.server.faulty"], ["--model", model] if model else []
    with running_daemon(*options, program=program, env=settings, stderr=stderr) as daemon:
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


@pytest.mark.parametrize("stage", ["lidar", "tracking", "map", "grid"])
def test_a_stage_that_throws_costs_only_its_own_part(faulty, send, stage):
    (faulty.orders / stage).write_text("throw")
    scene = [send() for _ in range(4)][-1].scene
    failure = StageFailure(stage, "ValueError: as ordered", "lidar" if stage == "lidar" else "")
    assert (scene.status, scene.failures) == (Status.DEGRADED, (failure,))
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


def test_without_own_ship_it_is_blind_at_once_and_then_carries_on_in_the_same_world(faulty):
    def frame(tick):
        fix = NavigationFix("gnss", tick * TICK_NS, LatLon(60 + 1e-7 * tick, 10), heading_rad=np.pi / 2)
        return replace(level_frame(tick, BUOY), fixes=(fix,))

    with Client(faulty.address, allow_replay=True) as client, client.feed(boat_rig(), Source.REPLAY) as feeder:
        before = [feeder.send(frame(tick)).scene for tick in range(5)][-1]
        (faulty.orders / "own_ship").write_text("throw")
        blind = feeder.send(frame(5)).scene
        assert (blind.status, blind.tracks, blind.failures[0].stage) == (Status.BLIND, (), "own_ship")
        assert not blind.grid.free.any() and not is_serving(faulty.address)
        (faulty.orders / "own_ship").unlink()
        after = feeder.send(frame(6)).scene
    assert (after.status, after.epoch, after.own_ship.origin) == (Status.OK, before.epoch, LatLon(60, 10))
    assert [track.id for track in firm(after)] == [track.id for track in firm(before)] == [1]


def test_after_own_ship_fails_it_is_degraded_until_a_slow_receiver_s_next_fix(faulty):
    def frame(tick):
        whole = level_frame(tick, BUOY, at_m=(500, 0))
        return replace(whole, fixes=whole.fixes * (tick % 10 == 0))

    with Client(faulty.address, allow_replay=True) as client, client.feed(boat_rig(), Source.REPLAY) as feeder:
        scenes = (feeder.send(frame(tick)).scene for tick in itertools.count())
        assert [next(scenes) for _ in range(12)][-1].status is Status.OK
        (faulty.orders / "own_ship").write_text("throw")
        next(scenes)
        (faulty.orders / "own_ship").unlink()
        *waiting, after = (next(scenes) for _ in range(13, 21))
    assert {(scene.status, scene.tracks) for scene in waiting} == {(Status.DEGRADED, ())}
    assert (after.status, [(track.id, round(track.position_m[0])) for track in after.tracks]) == (Status.OK, [(1, 520)])


@pytest.mark.parametrize(("stage", "place_m"), [("tracking", (20, 0)), ("map", (10, 15)), ("grid", (10, 15))])
def test_what_a_failed_stage_has_forgotten_does_not_turn_free(faulty, stage, place_m):
    """A buoy goes dark at tick 30, just as a slow sensor gives its only report of something else."""

    def frame(tick):
        plot = ContactScan("plots", tick * TICK_NS, np.array([[10, 15]] * (tick == 30), np.float32).reshape(-1, 2))
        cloud = scan_boxes([(40, 41, -30, 30, 0, 3), *[post(20, 0)] * (tick < 30)])
        return level_frame(tick, cloud, *[plot] * (tick % 30 == 0))

    rig = boat_rig(plots={"kind": "contacts", "rate_hz": 1 / 3})
    with Client(faulty.address, allow_replay=True) as client, client.feed(rig, Source.REPLAY) as feeder:
        grids = (feeder.send(frame(tick)).scene.grid for tick in itertools.count())
        assert [next(grids) for _ in range(32)][-1].is_free(10, -5)
        (faulty.orders / stage).write_text("throw")
        during = next(grids)
        (faulty.orders / stage).unlink()
        assert not any(grid.is_free(*place_m, radius_m=0.4) for grid in [during, *itertools.islice(grids, 25)])
        assert [next(grids) for _ in range(90)][-1].is_free(*place_m, radius_m=0.4)


def test_a_lone_sensor_that_is_slow_is_waited_for_and_one_of_two_is_not(tmp_path):
    with faulty_daemon(tmp_path, 60) as daemon, Client(daemon.address) as client:
        (tmp_path / "lidar").write_text("slow")
        with client.feed(RIG) as feeder:
            assert {feeder.send(frame).scene.status for frame in itertools.islice(frames(), 5)} == {Status.DEGRADED}
        with client.feed(boat_rig()) as feeder:
            scenes = (feeder.send(level_frame(tick, BUOY)).scene for tick in itertools.count())
            eventually(lambda: next(scenes).status is Status.OK)
            assert [next(scenes).status for _ in range(3)] == [Status.OK] * 3


def test_while_fusion_fails_the_tracks_coast_and_the_grid_still_shows_obstacles(faulty, send):
    before = send().scene
    (faulty.orders / "fusion").write_text("throw")
    scene = [send() for _ in range(20)][-1].scene
    assert (scene.status, scene.detections, scene.grid.value_at(19.8, 0)) == (Status.DEGRADED, (), 100)
    assert {track.id for track in scene.tracks} == {track.id for track in firm(before)} != set()


def test_an_error_outside_the_stages_costs_the_frame_and_begins_an_epoch(faulty, send):
    before = send().scene
    (faulty.orders / "encode").write_text("throw")
    assert "state was cleared: ValueError: as ordered" in send().faults[0].cause
    with Client(faulty.address, allow_replay=True, allow_expired=True) as client:
        assert (client.scene().status, client.scene().tracks) == (Status.BLIND, ())
    (faulty.orders / "encode").unlink()
    assert send().scene.epoch == before.epoch + 1


def test_one_lidar_that_hangs_costs_no_frame_and_no_other_lidar(faulty):
    def frame(tick):
        return level_frame(tick, BUOY, LidarScan("aft", tick * TICK_NS, afresh(scan_boxes([post(-20, 0)]), tick)))

    with (
        Client(faulty.address, allow_replay=True) as client,
        client.feed(boat_rig(aft=DECLARED), Source.REPLAY) as feeder,
    ):
        replies = map(feeder.send, map(frame, itertools.count()))
        before = [next(replies) for _ in range(5)][-1].scene
        (faulty.orders / "lidar").write_text("hang")
        scenes = [next(replies).scene for _ in range(6)]
        assert not is_serving(faulty.address)
        (faulty.orders / "lidar").unlink()
        after = eventually(lambda: (scene := next(replies).scene).status is Status.OK and scene)
    for scene in scenes:
        assert (scene.status, scene.epoch, scene.grid.is_free(-10, 5)) == (Status.DEGRADED, before.epoch, True)
        assert [(failure.stage, failure.sensor) for failure in scene.failures] == [("lidar", "lidar")]
        assert [found.sensors for found in scene.detections] == [("aft",)]
        assert {track.id for track in firm(scene)} == {1, 2}
    assert ["hung twice" in scene.failures[0].cause for scene in scenes] == [False] * 2 + [True] * 4
    assert after.epoch == before.epoch


@pytest.mark.parametrize("stage", ["lidar", "tracking", "map", "grid", "own_ship"])
def test_a_stage_that_hangs_for_good_starts_again_on_another_thread(tmp_path, stage):
    with (
        faulty_daemon(tmp_path, 1) as daemon,
        Client(daemon.address) as client,
        client.feed(RIG, Source.REPLAY) as feeder,
    ):
        replies = map(feeder.send, frames())
        before = next(replies).scene
        (tmp_path / stage).write_text("hang once")
        hung, *_, after = (next(replies).scene for _ in range(7))
    assert [(failure.stage, failure.cause) for failure in hung.failures] == [(stage, "it hung for over 1 s")]
    assert (after.status, after.epoch, after.grid.is_free(10, 5), len(after.tracks)) == (
        Status.OK,
        before.epoch,
        True,
        2,
    )


@pytest.mark.parametrize(("source", "timeout_s"), [(Source.REPLAY, 1), (Source.LIVE, 60)])
def test_a_decoder_that_hangs_costs_only_its_camera_on_every_frame(tmp_path, source, timeout_s):
    """A live frame does not wait for the stage's timeout, or this test would take minutes."""
    rig = boat_rig(bow=CAMERA, stern=CAMERA)
    with (
        faulty_daemon(tmp_path, timeout_s) as daemon,
        Client(daemon.address) as client,
        client.feed(rig, source) as feeder,
    ):
        (tmp_path / "images").write_text("hang")
        scenes = [feeder.send(level_frame(k, BUOY, image("bow", k), image("stern", k))).scene for k in range(8)]
        assert not is_serving(daemon.address)
    for scene in scenes:
        assert (scene.status, scene.epoch, [track.id for track in scene.tracks]) == (
            Status.DEGRADED,
            scenes[0].epoch,
            [1],
        )
        assert [(failure.stage, failure.sensor) for failure in scene.failures] == [("images", "bow")]
        assert [health.name for health in scene.sensors if health.state is not SensorState.OK] == ["bow"]
        assert ([horizon.sensor for horizon in scene.horizons], len(scene.detections)) == (["stern"], 1)
        assert scene.grid.is_free(10, 5)


@pytest.mark.parametrize("fault", ["throw", "hang once"])
def test_a_model_that_raises_or_hangs_degrades_the_scene_and_names_the_camera(tmp_path, fault):
    rig = boat_rig(bow=CAMERA)
    with (
        faulty_daemon(tmp_path, 3, model=None) as daemon,
        Client(daemon.address) as client,
        client.feed(rig, Source.REPLAY) as feeder,
    ):
        scenes = (feeder.send(level_frame(tick, BUOY, open_water("bow", tick))).scene for tick in itertools.count())
        before = [next(scenes) for _ in range(5)][-1]
        (tmp_path / "network").write_text(fault)
        scene = next(scenes)
        (tmp_path / "network").unlink(missing_ok=True)
        after = next(scenes)
    (bow,) = (health for health in scene.sensors if health.state is not SensorState.OK)
    assert (scene.status, bow.name, bow.state) == (Status.DEGRADED, "bow", SensorState.INVALID)
    assert bow.detail.startswith("the network stage failed") and [f.stage for f in scene.failures] == ["network"]
    assert (scene.epoch, scene.grid.is_free(10, 5), 1 in {track.id for track in firm(scene)}) == (
        before.epoch,
        True,
        True,
    )
    assert (after.status, len(after.water_masks)) == (Status.OK, 1)


def feed_until_it_exits(daemon, rig=RIG, source=None):
    """The exit code, and the scenes that came before."""
    scenes, source = [], source or frames()
    with Client(daemon.address) as client, contextlib.suppress(DaemonUnavailableError):
        feeder = client.feed(rig, Source.REPLAY)
        eventually(lambda: scenes.append(feeder.send(next(source)).scene), timeout_s=120)
    return daemon.process.wait(60), scenes


@pytest.mark.parametrize(
    ("part", "fault", "code"), [("tracking", "hang", 70), ("encode", "hang", 70), ("grid", "freeze", 1)]
)
def test_a_hang_that_leaves_the_boat_nothing_to_steer_by_ends_the_process(tmp_path, part, fault, code):
    with faulty_daemon(tmp_path, 1, MASTHEAD_RESTART_AFTER_S="3600") as daemon:
        (tmp_path / part).write_text(fault)
        assert feed_until_it_exits(daemon)[0] == code


def test_an_essential_stage_that_throws_on_every_frame_ends_the_process(tmp_path):
    with faulty_daemon(tmp_path, 60, MASTHEAD_RESTART_AFTER_S="1") as daemon:
        (tmp_path / "own_ship").write_text("throw")
        assert feed_until_it_exits(daemon)[0] == 70


def test_a_lone_lidar_that_keeps_hanging_ends_the_process_without_delay(tmp_path):
    with faulty_daemon(tmp_path, 1, MASTHEAD_RESTART_AFTER_S="3600") as daemon:
        (tmp_path / "lidar").write_text("hang")
        assert feed_until_it_exits(daemon, boat_rig(), (level_frame(k, BUOY) for k in itertools.count()))[0] == 70


def test_the_other_sensors_carry_on_until_the_restart_and_systemd_is_told(tmp_path):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(path := str(tmp_path / "notify"))
        systemd.settimeout(60)
        messages = []
        listener = threading.Thread(target=lambda: messages.extend(iter(lambda: systemd.recv(100), b"end")))
        listener.start()
        with faulty_daemon(tmp_path, 1, MASTHEAD_RESTART_AFTER_S="3", NOTIFY_SOCKET=path) as daemon:
            (tmp_path / "lidar").write_text("hang")
            code, scenes = feed_until_it_exits(daemon)
        systemd.sendto(b"end", path)
        listener.join()
    assert (code, {scene.status for scene in scenes}) == (70, {Status.DEGRADED})
    assert "hung twice" in scenes[3].failures[0].cause
    assert messages.count(b"READY=1") == 1 and b"WATCHDOG=1" in messages[messages.index(b"READY=1") :]


def test_the_suite_s_own_check_sees_a_stage_fail_in_a_daemon_subprocess(tmp_path):
    with faulty_daemon(tmp_path, 1, stderr=None) as daemon, Client(daemon.address) as client:
        (tmp_path / "grid").write_text("throw")
        client.feed(RIG, Source.REPLAY).send(next(frames()))
        (logged,) = eventually(take_stage_failures)
    assert "The grid stage failed" in logged and "as ordered" in logged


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
