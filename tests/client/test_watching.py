"""Old data never looks new."""

import asyncio
import itertools
import signal
import socket

import pytest

from masthead.client import AsyncClient, Client, DaemonUnavailableError, NotLiveError
from masthead.client.scene_age import SceneGuard
from masthead.messages import Layer, Scene, SensorState, Source, Status
from masthead.messages.clock import steady_s
from tests.support import DECLARED, boat_rig, level_frame, post, running_daemon, scan_boxes

BUOY = scan_boxes([post(20, 0)])
SLOW_RIG = boat_rig({**DECLARED, "rate_hz": 0.05})  # so that no stall of the machine counts as silence


@pytest.fixture(scope="module")
def patient(tmp_path_factory):
    """A daemon whose scenes outlast any stall of the machine that runs the tests."""
    config = tmp_path_factory.mktemp("config") / "masthead.yaml"
    config.write_text("scene_valid_s: 60\n")
    with running_daemon("--config", config) as daemon:
        yield daemon


def until(scenes, wanted):
    return next(scene for scene in itertools.islice(scenes, 50) if wanted(scene))


def test_a_slow_reader_gets_the_newest_scene_and_no_backlog(patient):
    with Client(patient.address) as client, client.feed(SLOW_RIG) as feeder:
        scenes = client.watch()
        for tick in range(30):
            sent = feeder.send(level_frame(tick, BUOY)).scene
            if tick % 10 == 0:
                assert next(scenes).sequence == sent.sequence


def test_layers(patient):
    with Client(patient.address) as client, client.feed(SLOW_RIG) as feeder:
        feeder.send(level_frame(0, BUOY))
        assert client.scene().grid.is_free(10, 5)
        for scene in (client.scene([Layer.TRACKS]), next(client.watch([Layer.TRACKS]))):
            assert (len(scene.tracks), scene.detections, scene.grid.is_free(10, 5)) == (1, (), False)


@pytest.mark.parametrize("source", [Source.REPLAY, Source.SIMULATION])
def test_a_planner_refuses_what_is_not_live(patient, source):
    with Client(patient.address) as client, client.feed(SLOW_RIG, source) as feeder:
        feeder.send(level_frame(0, BUOY))
        for read in (client.scene, client.watch().__next__):
            with pytest.raises(NotLiveError, match=source.name.lower()):
                read()


def test_when_input_stops_the_daemon_says_so_unasked(daemon):
    with Client(daemon.address, allow_expired=True) as client, client.feed(boat_rig()) as feeder:
        sent = feeder.send(level_frame(7, BUOY)).scene
        blind = until(client.watch(), lambda scene: scene.sequence > sent.sequence)
    assert (blind.status, blind.tracks, blind.stamp_ns) == (Status.BLIND, (), sent.stamp_ns)
    assert {health.state for health in blind.sensors} == {SensorState.LATE}
    assert not blind.grid.is_free(10, 5)


def test_an_expired_scene_is_withheld_from_a_planner_and_marked_for_a_viewer():
    fresh, stale = (Scene(status=Status.OK, age_s=40, valid_for_s=100, aged_at_s=steady_s() - s) for s in (30, 70))
    assert SceneGuard(False, False).as_of_now(fresh).status is Status.OK
    assert SceneGuard(False, False).as_of_now(stale).status is Status.BLIND
    shown = SceneGuard(False, True).as_of_now(stale)
    assert (shown.status, shown.expired) == (Status.OK, True)


def test_a_planner_goes_blind_with_a_hung_daemon_and_recovers_with_a_new_one():
    with running_daemon() as first, Client(first.address) as client, client.feed(boat_rig()) as feeder:
        scenes, ticks = client.watch(), itertools.count()

        def feed_and_read():
            try:
                feeder.send(level_frame(next(ticks), BUOY))
            except DaemonUnavailableError:
                return Scene() if next(scenes) else None
            return next(scenes)

        before = until(iter(feed_and_read, None), lambda scene: scene.status is Status.OK)
        first.process.send_signal(signal.SIGSTOP)
        assert until(scenes, lambda scene: scene.status is Status.BLIND).tracks == ()
        first.process.kill()
        first.process.wait()
        with running_daemon(listen=first.address):
            assert until(iter(feed_and_read, None), lambda scene: scene.status is Status.OK).epoch != before.epoch


def test_no_daemon_is_a_clear_error():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        with Client(f"127.0.0.1:{reserved.getsockname()[1]}") as client:
            for call in (client.scene, client.status, client.watch().__next__, lambda: client.feed(boat_rig())):
                with pytest.raises(DaemonUnavailableError, match="no answer from a daemon at"):
                    call()


def test_asyncio(patient):
    async def main():
        async with AsyncClient(patient.address) as client, client.feed(SLOW_RIG) as feeder:
            await feeder.set_rig(SLOW_RIG)
            sent = (await feeder.send(level_frame(0, BUOY))).scene
            assert (await client.scene()).sequence == sent.sequence
            assert (await client.status()).feeder_connected
            async for scene in client.watch():
                assert scene.sequence == sent.sequence
                if scene.stamp_ns:
                    return scene
                sent = (await feeder.send(level_frame(1, BUOY))).scene
        return None

    assert len(asyncio.run(main()).tracks) == 1


def test_a_blind_replay_gives_a_planner_nothing(patient):
    with Client(patient.address) as client, client.feed(boat_rig(), Source.REPLAY) as feeder:
        feeder.send(level_frame(0, BUOY))
        assert feeder.send(level_frame(7, None)).scene.tracks
        assert (client.scene().status, client.scene().tracks) == (Status.BLIND, ())
