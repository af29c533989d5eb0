"""A caller that keeps the daemon waiting loses its place."""

import itertools
import os
import queue
import time
from contextlib import ExitStack

import grpc
import pytest

from masthead.client import Client, DaemonError
from masthead.messages import Role, Source, Status
from masthead.v1 import perception_pb2 as pb
from masthead.v1.perception_pb2_grpc import PerceptionStub
from tests.support import DECLARED, boat_rig, eventually, level_frame, post, running_daemon, scan_boxes

BUOY = scan_boxes([post(20, 0)])
RIG = boat_rig({**DECLARED, "rate_hz": 0.05})


@pytest.fixture(scope="module")
def small():
    """A daemon with one place for a watcher."""
    settings = {**os.environ, "MASTHEAD_MAX_WATCHERS": "1", "MASTHEAD_SCENE_VALID_S": "60"}
    with running_daemon("--model", "none", env=settings) as daemon:
        yield daemon


@pytest.fixture
def call(small):
    """Opens a bare call that sends the given requests, then nothing more, and reads nothing."""
    with ExitStack() as stack:

        def opened(method, requests=()):
            stub, silence = (
                PerceptionStub(stack.enter_context(grpc.insecure_channel(small.address))),
                queue.SimpleQueue(),
            )
            stack.callback(silence.put, None)
            return getattr(stub, method)(itertools.chain(requests, iter(silence.get, None)))

        yield opened


@pytest.fixture
def planner(small):
    with Client(small.address, allow_replay=True) as client:
        eventually(lambda: not (status := client.status()).feeder_connected and not status.watcher_count)
        yield client


def succeeds(attempt):
    try:
        return attempt()
    except DaemonError:
        return None


def test_calls_that_send_nothing_lose_their_places(call, planner):
    silent = [call("Feed"), call("Watch")]
    assert [each.code() for each in silent] == [grpc.StatusCode.DEADLINE_EXCEEDED] * 2
    assert (planner.status().watcher_count, planner.status().feeder_connected) == (0, False)
    with planner.feed(RIG, Source.REPLAY) as feeder:
        assert feeder.send(level_frame(0, BUOY)).scene.status is Status.OK


def test_an_idle_feeder_and_an_idle_watcher_give_way_to_new_ones_and_the_watcher_comes_back(small, planner):
    with Client(small.address, role=Role.WATCHER, allow_replay=True) as watcher:
        idle, scenes = watcher.feed(RIG, Source.REPLAY), watcher.watch()
        idle.send(level_frame(0, BUOY))
        next(scenes)
        assert not succeeds(lambda: planner.feed(RIG, Source.REPLAY))
        with eventually(lambda: succeeds(lambda: planner.feed(RIG, Source.REPLAY))) as feeder:
            sent = feeder.send(level_frame(0, BUOY)).scene
            assert planner.status().feeder_connected
        with Client(small.address, role=Role.WATCHER, allow_replay=True) as other:
            assert eventually(lambda: succeeds(other.scene)).sequence == sent.sequence
        assert next(scene for scene in scenes if scene.sequence == sent.sequence).status is Status.OK
        with pytest.raises(DaemonError, match="lost its place"):
            idle.send(level_frame(1, BUOY))


def test_a_watcher_that_asks_and_never_reads_loses_its_place_unasked(call, planner):
    with planner.feed(RIG, Source.REPLAY) as feeder:
        stalled, ticks = call("Watch", itertools.repeat(pb.WatchRequest(), 5000)), itertools.count()
        eventually(lambda: planner.status().watcher_count == 1)
        eventually(lambda: feeder.send(level_frame(next(ticks), BUOY)) and not planner.status().watcher_count, 180)
    with pytest.raises(grpc.RpcError, match="lost its place"):
        list(stalled)


def test_a_watcher_that_never_reads_its_few_small_scenes_gives_way_to_a_new_one(small, call, planner):
    stalled = call("Watch", itertools.repeat(pb.WatchRequest(max_rate_hz=1, compress=True), 5000))
    eventually(lambda: planner.status().watcher_count == 1)
    with (
        Client(small.address, role=Role.WATCHER, allow_replay=True) as other,
        planner.feed(RIG, Source.REPLAY) as feeder,
    ):
        ticks = itertools.count()
        eventually(lambda: feeder.send(level_frame(next(ticks), BUOY)) and succeeds(other.scene))
    with pytest.raises(grpc.RpcError, match="lost its place"):
        list(stalled)


def test_a_watcher_that_waits_for_the_daemon_is_not_idle(small, call, planner):
    requests = queue.SimpleQueue()
    held = call("Watch", iter(requests.get, None))
    requests.put(pb.WatchRequest())
    next(held)
    requests.put(pb.WatchRequest(max_rate_hz=0.01))
    requests.put(None)
    time.sleep(11)
    with Client(small.address, role=Role.WATCHER) as other, pytest.raises(DaemonError, match="1 watchers"):
        other.scene()
