"""Stages and frames overlap in the daemon. That changes no scene, and the planner waits only for what it steers by."""

import itertools
import threading
from dataclasses import replace

import pytest
from threadpoolctl import threadpool_limits

from masthead.client import Client
from masthead.messages import LatLon, NavigationFix, Source, Status
from masthead.messages.codec import decode_frame, encode_frame, encode_scene
from masthead.perception.stages import Stage, StageName
from masthead.recordings.black_box import BlackBox
from masthead.server import DaemonConfig
from masthead.server.runtime import stage_threads
from masthead.server.runtime.runner import ThreadRunner
from masthead.server.runtime.worker import Turn
from masthead.server.session import Session
from masthead.sim import Camera, Gnss, Imu, Lidar, Radar, Simulator, scenarios
from masthead.v1 import frame_pb2
from tests.server.test_failing_stages import BUOY, CAMERA, faulty_daemon, image
from tests.support import TICK_NS, boat_rig, eventually, level_frame, running_daemon


@pytest.fixture(scope="module")
def faulty(tmp_path_factory):
    with faulty_daemon(tmp_path_factory.mktemp("faults"), timeout_s=120) as daemon:
        yield daemon


@pytest.fixture
def client(faulty):
    with Client(faulty.address, allow_replay=True, allow_expired=True) as client:
        yield client
        for order in faulty.orders.iterdir():
            order.unlink()


def content(scene):
    """All that perception decides. A feeder is not sent the grid's reasons."""
    message = encode_scene(replace(scene, grid=replace(scene.grid, reasons=None, sensors=None)))
    parts = "status", "sensors", "detections", "tracks", "grid", "horizons", "water_masks", "depth_maps", "failures"
    return [getattr(message, part) for part in parts]


def as_sent(frame):
    encode_frame(frame, message := frame_pb2.Frame())
    return decode_frame(message).frame


@pytest.mark.parametrize("model", ["none", "compact"])
def test_frames_sent_back_to_back_give_the_scenes_of_one_thread(model):
    simulator = Simulator(scenarios.harbour(), [Lidar(lines=32, columns=900), Radar(), Camera(), Imu(), Gnss()])
    frames, options = list(simulator.frames(2.0)), {"model": None} if model == "none" else {}
    with (
        running_daemon(*["--model", "none"] * (model == "none")) as daemon,
        Client(daemon.address) as client,
        client.feed(simulator.rig, Source.SIMULATION) as feeder,
    ):
        replies = [reply.result() for reply in [feeder.post(frame) for frame in frames]]
    session = Session(simulator.rig, DaemonConfig(**options).open_toolkit())
    assert any(len(found.image_contour_px) for reply in replies for found in reply.scene.detections)
    with threadpool_limits(1, "blas"):  # As in the daemon. The number of threads can change a sum's last bit.
        for frame, reply in zip(frames, replies, strict=True):
            assert content(reply.scene) == content(session.step(as_sent(frame)).scene)


def test_the_next_frame_s_lidar_starts_while_this_one_s_grid_is_made_and_answers_keep_their_order(faulty, client):
    with client.feed(boat_rig(), Source.REPLAY) as feeder:
        (faulty.orders / "grid").write_text("hang")
        first = feeder.post(level_frame(0, BUOY))
        eventually((faulty.orders / "grid.reached").exists)
        (faulty.orders / "lidar").write_text("hang")
        later = [feeder.post(level_frame(tick, BUOY)) for tick in (1, 1, 2)]
        eventually((faulty.orders / "lidar.reached").exists)
        (faulty.orders / "lidar").unlink()
        assert not any(reply.done() for reply in (first, *later))
        (faulty.orders / "grid").unlink()
        scenes = [reply.result().scene for reply in (first, *later)]
    assert [scene and scene.sequence - scenes[0].sequence for scene in scenes] == [0, 1, None, 2]


def test_a_frame_that_fails_takes_with_it_the_one_that_had_begun_on_its_state(faulty, client):
    with client.feed(boat_rig(), Source.REPLAY) as feeder:
        before = feeder.send(level_frame(0, BUOY)).scene
        (faulty.orders / "grid").write_text("hang")
        (faulty.orders / "encode").write_text("throw once")
        first = feeder.post(level_frame(1, BUOY))
        eventually((faulty.orders / "grid.reached").exists)
        (faulty.orders / "lidar").write_text("hang")
        second, third = (feeder.post(level_frame(tick, BUOY)) for tick in (2, 3))
        eventually((faulty.orders / "lidar.reached").exists)
        for part in ("grid", "lidar"):
            (faulty.orders / part).unlink()
        assert "as ordered" in first.result().faults[0].cause
        assert "the frame before it failed" in second.result().faults[0].cause
        assert (third.result().scene.status, third.result().scene.epoch) == (Status.OK, before.epoch + 1)


def test_the_black_box_has_each_frame_s_own_origin_though_the_next_frame_has_moved_it(tmp_path):
    def frame_at(tick, place):
        fix = NavigationFix("gnss", tick * TICK_NS, place, heading_rad=0.0)
        return replace(level_frame(tick, BUOY), fixes=(fix,), fresh_start=True)

    places = LatLon(60.0, 10.0), LatLon(-30.0, 20.0)
    with (
        faulty_daemon(tmp_path, timeout_s=120, MASTHEAD_RECORD=str(tmp_path / "box")) as daemon,
        Client(daemon.address, allow_replay=True) as client,
        client.feed(boat_rig(), Source.REPLAY) as feeder,
    ):
        (daemon.orders / "grid").write_text("hang")
        first = feeder.post(frame_at(0, places[0]))
        eventually((daemon.orders / "grid.reached").exists)
        (daemon.orders / "lidar").write_text("hang")
        second = feeder.post(frame_at(1, places[1]))
        eventually((daemon.orders / "lidar.reached").exists)
        for part in ("grid", "lidar"):
            (daemon.orders / part).unlink()
        assert (first.result().scene.own_ship.origin, second.result().scene.own_ship.origin) == places
    records = [entry.message for entry in BlackBox(tmp_path / "box").entries(["/frames"])]
    assert [record.origin.latitude_deg for record in records] == [60, -30]


def test_a_frame_that_begins_after_a_suspension_does_not_reset_the_map_under_the_one_before(monkeypatch):
    threads, resumed = stage_threads.StageThreads(timeout_s=120, slow_s=1), threading.Event()
    stage, earlier = (
        Stage(StageName.MAP, lambda: resumed.wait, essential=True),
        ThreadRunner(threads, Turn(), live=True),
    )
    built = stage.function
    task, later_s = earlier.start(stage), stage_threads.steady_s() + 1000
    monkeypatch.setattr(stage_threads, "steady_s", lambda: later_s)
    ThreadRunner(threads, Turn(), live=True)
    resumed.set()
    assert (task.result(), earlier.failures) == (True, [])
    assert stage.function is built
    threads.close()


def test_with_no_model_the_tracker_does_not_wait_for_an_image(faulty, client):
    with client.feed(boat_rig(bow=CAMERA), Source.REPLAY) as feeder:
        for part in ("images", "tracking"):
            (faulty.orders / part).write_text("hang")
        reply = feeder.post(level_frame(0, BUOY, image("bow", 0)))
        eventually((faulty.orders / "tracking.reached").exists)
        for part in ("images", "tracking"):
            (faulty.orders / part).unlink()
        assert not reply.result().scene.failures


def test_a_live_scene_does_not_wait_for_contours_and_is_no_worse_without_them(faulty, client):
    (faulty.orders / "contours").write_text("hang")
    with client.feed(boat_rig(bow=CAMERA)) as feeder:
        scenes = (feeder.send(level_frame(tick, BUOY, image("bow", tick))).scene for tick in itertools.count())
        for scene in itertools.islice(scenes, 5):
            assert (scene.status, scene.failures) == (Status.OK, ())
            assert [(bool(found.image_box), len(found.image_contour_px)) for found in scene.detections] == [(True, 0)]
    assert (faulty.orders / "contours.reached").exists()
