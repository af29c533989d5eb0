"""What survives a reconnection, a gap in the frames, and overload."""

import itertools
from dataclasses import replace

import numpy as np
import pytest

from masthead.client import Client
from masthead.messages import (
    CameraImage,
    DropReason,
    Frame,
    ImuSample,
    LatLon,
    LidarScan,
    NavigationFix,
    Source,
    Status,
    limits,
)
from masthead.messages.codec import inherit
from masthead.recordings.recording import synchronized
from masthead.v1 import frame_pb2
from tests.relay import Relay
from tests.support import DECLARED, TICK_NS, afresh, boat_rig, eventually, firm, level_frame, post, rig_of, scan_boxes

BUOY = scan_boxes([post(20, 0)])
RIG = boat_rig()
HOME = LatLon(60.0, 10.0)


def afloat(tick, place=None):
    """The boat lies still. Its receiver wanders by millimetres, so that each fix would make another origin."""
    place = place or LatLon(HOME.latitude_deg + 1e-9 * tick, HOME.longitude_deg)
    fix = NavigationFix("gnss", tick * TICK_NS, place, heading_rad=np.pi / 2)
    return replace(level_frame(tick, BUOY), fixes=(fix,))


def first_feed(client, source=Source.LIVE, frames=None):
    with client.feed(RIG, source) as feeder:
        feeder.set_rig(RIG)  # so that it does not resume the last test's feed
        scene = [feeder.send(frame) for frame in frames or map(afloat, range(10))][-1].scene
    assert [track.id for track in firm(scene)] == [1]
    return scene


def test_a_feeder_that_starts_again_with_the_same_rig_keeps_the_tracks(daemon, client):
    before = first_feed(client)
    with Client(daemon.address) as other, other.feed(RIG) as feeder:
        after = feeder.send(afloat(40)).scene
    assert (after.status, after.epoch, after.own_ship.origin) == (Status.OK, before.epoch, HOME)
    assert [track.id for track in after.tracks] == [track.id for track in firm(after)] == [1]


def test_a_feeder_whose_link_is_cut_reconnects_by_itself_and_keeps_the_tracks(daemon):
    with Relay(daemon.address) as link, Client(link.address) as sensors, sensors.feed(RIG) as feeder:
        feeder.set_rig(RIG)
        before, ticks = [feeder.send(afloat(tick)) for tick in range(10)][-1].scene, itertools.count(10)
        link.cut()
        eventually(lambda: feeder.post(afloat(next(ticks))).exception())
        after = eventually(lambda: not (reply := feeder.post(afloat(next(ticks)))).exception() and reply.result().scene)
    assert (after.epoch, [track.id for track in firm(after)]) == (before.epoch, [1])


@pytest.mark.parametrize(("first_fix_tick", "imu_comes_first"), [(0, True), (0, False), (1, True), (9, True)])
@pytest.mark.parametrize("gap_ticks", [10, 20, 30])
def test_a_turn_during_the_gap_does_not_turn_the_tracks(client, gap_ticks, first_fix_tick, imu_comes_first):
    def facing(tick, yaw_rad):
        stamp_ns, (cos, sin) = tick * TICK_NS, (np.cos(yaw_rad), np.sin(yaw_rad))
        samples = [
            LidarScan(
                "lidar", stamp_ns, afresh(BUOY, tick) @ np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]], "f4")
            ),
            ImuSample("imu", stamp_ns, np.array([0, 0, np.sin(yaw_rad / 2), np.cos(yaw_rad / 2)])),
            NavigationFix("gnss", stamp_ns, local_m=np.zeros(2), heading_rad=np.pi / 2 - yaw_rad),
        ]
        return Frame.of(stamp_ns, samples)

    first_feed(client, frames=[facing(tick, 0.0) for tick in range(10)])
    with client.feed(RIG) as feeder:
        for k in range(12):
            frame = facing(10 + gap_ticks + k, 0.7)
            frame = frame if k or imu_comes_first else replace(frame, imu_samples=())
            scene = feeder.send(frame if k >= first_fix_tick else replace(frame, fixes=())).scene
            if k < first_fix_tick:
                assert (scene.status, scene.tracks, scene.own_ship.heading_valid) == (Status.DEGRADED, (), False)
                assert len(scene.detections) == 1 and scene.grid.is_occupied(*scene.detections[0].outline_m[0])
            else:
                (track,) = scene.tracks
                assert (track.id, track.position_m) == (1, pytest.approx([19.7, 0], abs=0.4))
                assert scene.status is (Status.OK if frame.imu_samples else Status.DEGRADED)
                assert scene.grid.occupied.sum() < 10  # The grid has no marks from before the heading came.


def test_tracks_wait_only_so_long_for_a_receiver_that_does_not_come_back(client):
    first_feed(client)
    with client.feed(RIG) as feeder:
        scenes = [feeder.send(replace(afloat(tick), fixes=())).scene for tick in range(20, 50)]
    assert [len(scene.tracks) for scene in scenes] == [0] * 25 + [1] * 5


@pytest.mark.parametrize(
    ("rig", "source", "tick", "keeps_origin"),
    [
        (boat_rig({**DECLARED, "range_m": 50}), Source.LIVE, 12, False),
        (rig_of(**dict(reversed(RIG.sensors.items()))), Source.LIVE, 12, False),
        (RIG, Source.REPLAY, 12, False),
        (RIG, Source.LIVE, 9, False),
        (RIG, Source.LIVE, 300, True),
    ],
    ids=["another rig", "another order", "a replay", "stamps that go back", "half a minute later"],
)
def test_any_other_feed_begins_an_epoch_with_its_first_frame(client, rig, source, tick, keeps_origin):
    before = first_feed(client, source)
    with client.feed(rig, source) as feeder:
        after = feeder.send(afloat(tick)).scene
    assert (after.epoch != before.epoch, firm(after), after.own_ship.origin == HOME) == (True, [], keeps_origin)


def test_set_rig_clears_state_even_with_the_same_rig(client):
    before = first_feed(client)
    with client.feed(RIG) as feeder:
        feeder.set_rig(RIG)
        after = feeder.send(afloat(12)).scene
    assert (after.epoch != before.epoch, firm(after)) == (True, [])


@pytest.mark.parametrize("source", [Source.LIVE, Source.REPLAY])
def test_the_origin_stays_over_a_gap_of_12_s(client, source):
    with client.feed(RIG, source) as feeder:
        feeder.set_rig(RIG)
        before = feeder.send(afloat(0)).scene
        sailed = LatLon(HOME.latitude_deg + 0.0005, HOME.longitude_deg)
        stray, after = (feeder.send(afloat(tick, sailed)) for tick in (120, 121))
    assert (stray.dropped, after.scene.epoch_cause) == (DropReason.FUTURE, "time stepped forward by 12.1 s")
    assert after.scene.own_ship.origin == before.own_ship.origin == HOME
    assert after.scene.own_ship.position_m == pytest.approx([0, 55.7], abs=0.1)


def test_the_origin_stays_over_a_pause_in_a_recording_and_no_frame_is_lost(client):
    samples = [(sample, 0.0) for tick in (0, 1, 130, 131) for sample in reversed(list(afloat(tick).samples()))]
    with client.feed(RIG, Source.REPLAY) as feeder:
        scenes = [feeder.send(each.frame).scene for each in synchronized(RIG, samples)]
    scenes = [scene for scene in scenes if scene.detections]
    assert [(scene.own_ship.origin, scene.epoch - scenes[0].epoch) for scene in scenes] == [
        (HOME, k) for k in (0, 0, 1, 1)
    ]


def test_a_boat_that_was_carried_to_other_waters_gets_a_new_origin(client):
    first_feed(client)
    with client.feed(RIG) as feeder:
        assert feeder.send(afloat(10**6, LatLon(50, 10))).scene.own_ship.origin == LatLon(50, 10)


def test_under_overload_a_slow_second_camera_s_image_is_kept(client):
    def image(name, tick):
        return CameraImage(
            name, tick * TICK_NS, np.random.default_rng(tick).integers(256, size=(48, 64, 3), dtype="u1")
        )

    camera, cloud = {"kind": "camera", "fov_deg": 90}, np.tile(scan_boxes([post(20, 0)], water=True), (4, 1))
    frames = [level_frame(tick, cloud, image("bow", tick), *[image("stern", tick)] * (tick == 5)) for tick in range(9)]
    with client.feed(boat_rig(bow=camera, stern=camera)) as feeder:
        replies = [future.result() for future in [feeder.post(frame) for frame in frames]]
    assert replies[5].dropped is DropReason.SUPERSEDED
    assert [h.sensor for reply in replies if reply.scene for h in reply.scene.horizons].count("stern") == 1


def test_a_frame_inherits_nothing_that_would_take_it_past_the_limit():
    older, newer = frame_pb2.Frame(stamp_ns=0), frame_pb2.Frame(stamp_ns=TICK_NS)
    older.images.add(sensor="stern", data=bytes(limits.MAX_MESSAGE_BYTES // 2))
    newer.images.add(sensor="bow", data=bytes(limits.MAX_MESSAGE_BYTES // 2))
    inherit(newer, older)
    assert [image.sensor for image in newer.images] == ["bow"]
