"""Slow, stalled and vanishing readers."""

import itertools
import os
import queue
import time

import cv2
import grpc
import numpy as np
import pytest

from masthead.client import Client, DaemonError, DaemonUnavailableError, pace_for
from masthead.messages import Layer, Role, Source, Status, TrackState
from masthead.messages.codec import encode_scene
from masthead.server.publish import encodings
from masthead.server.publish.downsampling import Encoding
from masthead.sim import Camera, Gnss, Imu, Lidar, Radar, Simulator, scenarios
from masthead.v1 import perception_pb2 as pb
from masthead.v1.perception_pb2_grpc import PerceptionStub
from tests.relay import Relay
from tests.support import DECLARED, boat_rig, eventually, firm, level_frame, post, running_daemon, scan_boxes, scrape

BUOY = scan_boxes([post(20, 0)])
SLOW_RIG = boat_rig({**DECLARED, "rate_hz": 0.05})


@pytest.fixture(scope="module")
def patient():
    with running_daemon(env={**os.environ, "MASTHEAD_SCENE_VALID_S": "60", "MASTHEAD_MAX_WATCHERS": "20"}) as daemon:
        yield daemon


@pytest.fixture(scope="module")
def harbour_frames():
    simulator = Simulator(scenarios.harbour(), [Lidar(columns=1024), Radar(), Camera(), Imu(), Gnss()])
    return simulator.rig, list(simulator.frames(0.8))


@pytest.fixture
def harbour(patient, harbour_frames):
    """A watcher, and the whole of the daemon's latest scene."""
    rig, frames = harbour_frames
    with Client(patient.address, role=Role.WATCHER, allow_replay=True) as client:
        with client.feed(rig, Source.SIMULATION) as feeder:
            scene = [feeder.send(frame) for frame in frames][-1].scene
        yield client, scene


def test_compression_loses_nothing(harbour):
    client, whole = harbour
    packed, plain = encode_scene(next(client.watch(compress=True))), encode_scene(whole)
    assert packed.age_s > plain.age_s
    packed.age_s = plain.age_s
    assert packed == plain


def test_a_coarser_grid_frees_nothing_more_and_loses_no_obstacle(harbour):
    client, whole = harbour
    coarse = next(client.watch([Layer.GRID], grid_resolution_m=1.4)).grid
    assert (coarse.resolution_m, coarse.cells.shape) == (1.5, (134, 134))
    free, occupied = (np.kron(cells, np.ones((3, 3), bool))[:400, :400] for cells in (coarse.free, coarse.occupied))
    assert free.any() and not (free & ~whole.grid.free).any() and not (whole.grid.occupied & ~occupied).any()


def test_a_thumbnail_comes_only_when_named(harbour):
    client, _ = harbour
    (thumbnail,) = client.scene([Layer.THUMBNAIL]).thumbnails
    height_px, width_px, _ = cv2.imdecode(np.frombuffer(thumbnail.jpeg, np.uint8), cv2.IMREAD_COLOR).shape
    assert width_px <= 640 and width_px / height_px == pytest.approx(thumbnail.width_px / thumbnail.height_px, 0.01)
    assert client.scene().thumbnails == ()


@pytest.mark.parametrize("budget", [2800, 6000, 200_000])
def test_a_budget_is_kept_and_what_it_cost_is_said(patient, harbour, budget):
    client, whole = harbour
    before = scrape(patient, "masthead_sent_bytes_total", role="watcher")
    scene = next(client.watch(list(Layer), max_rate_hz=1, max_bytes_per_s=budget))
    assert scrape(patient, "masthead_sent_bytes_total", role="watcher") - before <= budget
    assert bool(scene.omitted) == (budget < 200_000)
    assert ("thumbnails" in scene.omitted, "detections" in scene.omitted) == (
        not scene.thumbnails,
        not scene.detections,
    )
    kept = {track.id: track for track in scene.tracks}
    for track in whole.tracks:
        if track.state is not TrackState.TENTATIVE:
            assert kept[track.id].position_m == pytest.approx(track.position_m, abs=0.01)
    assert scene.grid.occupied.any() and [health.state for health in scene.sensors] == [h.state for h in whole.sensors]


def test_like_readers_share_one_encoding(harbour, monkeypatch):
    published, calls, downsample = encodings.Published(encode_scene(harbour[1]), 0.0), [], encodings.downsample
    monkeypatch.setattr(encodings, "downsample", lambda *arguments: calls.append(1) or downsample(*arguments))
    alike = [Encoding(frozenset([Layer.GRID.value]), compress=True) for _ in range(5)]
    assert (len({id(published.encode(encoding)) for encoding in alike}), len(calls)) == (1, 1)


@pytest.mark.parametrize("bad", [{"max_rate_hz": float("nan")}, {"max_bytes_per_s": 5}, {"grid_resolution_m": -1.0}])
def test_a_bad_request_is_named(harbour, bad):
    with pytest.raises(DaemonError, match=next(iter(bad))):
        next(harbour[0].watch(**bad))


def test_stalled_readers_fill_their_own_places_and_hold_up_no_planner(patient):
    with Client(patient.address) as client, client.feed(SLOW_RIG) as feeder:
        feeder.send(level_frame(0, BUOY))
        eventually(lambda: client.status().watcher_count == 0)
        with grpc.insecure_channel(patient.address) as channel:
            credit = queue.SimpleQueue()
            calls = [  # each gives credit for many scenes and reads none
                PerceptionStub(channel).Watch(itertools.chain([pb.WatchRequest()] * 500, iter(credit.get, None)))
                for _ in range(20)
            ]
            eventually(lambda: client.status().watcher_count == len(calls))
            with Client(patient.address, role=Role.WATCHER) as late, pytest.raises(DaemonError, match="20 watchers"):
                next(late.watch())
            scenes = client.watch()
            for tick in range(1, 60):
                assert feeder.send(level_frame(tick, BUOY)).scene.sequence == next(scenes).sequence
            for _ in calls:
                credit.put(None)


def test_tracks_and_a_grid_cross_a_radio_link_before_and_after_an_outage(patient, harbour):
    """benchmarks/radio_link.py times it."""
    local, whole = harbour
    with (
        Relay(patient.address, bits_per_s=64_000, round_trip_s=0.6) as link,
        Client(link.address, role=Role.WATCHER, allow_replay=True) as shore,
    ):
        scenes = shore.watch([Layer.TRACKS, Layer.GRID], **pace_for(64))
        before = next(scenes)
        assert link.bytes_from_target < 3200  # which cross in the 0.4 s that the round trip leaves of a second
        link.up = False
        time.sleep(10)
        link.up = True
        assert local.status().watcher_count == 0
        with local.feed(SLOW_RIG, Source.SIMULATION) as feeder:
            sent = feeder.send(level_frame(0, BUOY)).scene
        after = next(scene for scene in scenes if scene.epoch == sent.epoch)
    assert {track.id for track in before.tracks} >= {track.id for track in firm(whole)} != set()
    assert before.grid.free.any() and after.grid.free.any() and len(after.tracks) == 1


def test_a_slow_watcher_gets_each_scene_once(daemon):
    with Client(daemon.address, role=Role.WATCHER, allow_replay=True, allow_expired=True) as client:
        sequences = [scene.sequence for scene in itertools.islice(client.watch(max_rate_hz=0.5), 2)]
    assert sequences[0] < sequences[1]


def test_a_link_that_dies_silently_frees_its_places_and_both_ends_recover(patient):
    with (
        Relay(patient.address, bits_per_s=2e6, round_trip_s=0.05) as link,
        Client(patient.address) as local,
        Client(link.address, role=Role.WATCHER) as shore,
        Client(link.address) as sensors,
    ):
        feeder, ticks, scenes = sensors.feed(SLOW_RIG), itertools.count(), shore.watch(**pace_for(64, 2))
        before = feeder.send(level_frame(next(ticks), BUOY)).scene
        assert next(scenes).sequence == before.sequence

        link.up = False
        lost = [feeder.post(level_frame(next(ticks), BUOY)) for _ in range(50)]
        eventually(lambda: (status := local.status()).watcher_count == 0 and not status.feeder_connected)
        assert all(isinstance(reply.exception(60), DaemonUnavailableError) or reply.result().dropped for reply in lost)
        assert feeder.drops["superseded"] >= 46 and feeder.drops.total() == 50
        link.up = True

        eventually(lambda: not feeder.post(level_frame(next(ticks), BUOY)).exception())
        sent = feeder.send(level_frame(next(ticks), BUOY)).scene
        after = next(scene for scene in scenes if scene.sequence >= sent.sequence)
        assert (after.status, local.status().rig) == (Status.OK, SLOW_RIG)
        assert scrape(patient, "masthead_frames_total", result="unsent") > 0
