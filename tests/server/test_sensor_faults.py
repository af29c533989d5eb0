"""Sensors that stop, stick, slow down or keep another time, through the synchronizer and a real daemon."""

import itertools
import time
from dataclasses import replace

import numpy as np
import pytest

from masthead.client import Client, Synchronizer
from masthead.messages import (
    CameraImage,
    DropReason,
    Frame,
    ImuSample,
    LidarScan,
    NavigationFix,
    RadarScan,
    SensorState,
    Source,
    Status,
)
from masthead.messages.codec import inherit
from masthead.server.ingest.sensor_timing import RateMonitor
from masthead.v1 import frame_pb2
from tests.support import DECLARED, TICK_NS, afresh, boat_rig, level_frame, post, rig_of, running_daemon, scan_boxes

BUOY = scan_boxes([post(20, 0)])
ECHOES = np.random.default_rng(0).normal([-40, 0, 0], 0.2, (12, 3)).astype(np.float32)
RIG = boat_rig(radar={"kind": "radar"})
UNIX_NS = 1_798_000_000 * 10**9


def samples(tick):
    stamp_ns = UNIX_NS + tick * TICK_NS
    return [
        LidarScan("lidar", stamp_ns, afresh(BUOY, tick)),
        ImuSample("imu", stamp_ns + 10**6 * 20, np.array([0, 0, 0, 1.0]), np.full(3, 1e-4 * (tick + 1)), np.eye(3)[2]),
        RadarScan("radar", stamp_ns + 10**6 * 40, afresh(ECHOES, tick)),
        NavigationFix("gnss", stamp_ns + 10**6 * 60, local_m=np.zeros(2), heading_rad=np.pi / 2),
    ]


def run(client, spoil, rig=RIG, ticks=30):
    """Scenes by tick. `spoil(tick, sample)` gives what is sent in a sample's place."""
    synchronizer, scenes = Synchronizer(rig), {}
    with client.feed(rig, Source.REPLAY) as feeder:
        for tick in range(ticks):
            for sample in samples(tick):
                sent = sample.sensor in rig.sensors and spoil(tick, sample)
                if sent and (frame := synchronizer.add(sent)) and (scene := feeder.send(frame).scene):
                    scenes[tick] = scene
    return scenes


def unwell(scene):
    return {health.name: health.state for health in scene.sensors if health.state is not SensorState.OK}


def last_good(name):
    return next(sample for sample in samples(9) if sample.sensor == name)


FAULTS = {
    "stops": (lambda sample: None, SensorState.LATE),
    "repeats": (lambda sample: last_good(sample.sensor), SensorState.FROZEN),
    "restamps": (lambda sample: replace(last_good(sample.sensor), stamp_ns=sample.stamp_ns), SensorState.FROZEN),
}


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("name", ["lidar", "radar", "imu"])
def test_a_sensor_that_stops_or_repeats_is_named_within_three_periods(client, name, fault):
    instead, state = FAULTS[fault]
    scenes = run(client, lambda tick, sample: instead(sample) if sample.sensor == name and 10 <= tick < 22 else sample)
    assert (scenes[9].status, scenes[9].grid.is_free(10, 5), scenes[9].grid.is_occupied(19.8, 0)) == (Status.OK, 1, 1)
    third = 12 if name == "lidar" else 13  # the others' samples go in the next tick's frame
    assert (scenes[third].status, unwell(scenes[third])) == (Status.DEGRADED, {name: state})
    if name == "lidar":
        assert not scenes[12].grid.free.any()
        water, remembered_buoy, by_radar = (
            scenes[20].grid.value_at(*place) for place in [(10, 5), (19.8, 0), (-40, 0)]
        )
        assert (water, remembered_buoy, by_radar) == (255, 100, 100)
    assert (scenes[29].status, len({scene.epoch for scene in scenes.values()})) == (Status.OK, 1)


def test_a_lone_sensor_that_freezes_leaves_the_scene_blind(client):
    scenes = run(client, lambda tick, sample: replace(sample, xyz_m=BUOY), rig_of(lidar=DECLARED))
    assert (scenes[8].status, unwell(scenes[8]), scenes[8].detections) == (
        Status.BLIND,
        {"lidar": SensorState.FROZEN},
        (),
    )


def test_a_frozen_camera_is_named_and_one_doubled_picture_is_not(client):
    rig, noise = boat_rig(bow={"kind": "camera", "fov_deg": 90}), np.random.default_rng(0)
    pictures = [noise.integers(256, size=(48, 64, 3), dtype=np.uint8) for _ in range(6)]
    with client.feed(rig, Source.REPLAY) as feeder:
        states = [
            unwell(feeder.send(level_frame(tick, BUOY, CameraImage("bow", tick * TICK_NS, pictures[k]))).scene)
            for tick, k in enumerate([0, 1, 2, 3, 3, 4, 5, 5, 5, 5])
        ]
    assert states == [{}] * 9 + [{"bow": SensorState.FROZEN}]


def test_empty_scans_of_calm_water_and_a_simulator_s_equal_ones_are_not_frozen(client):
    for source, cloud in ((Source.REPLAY, np.zeros((500, 3), np.float32)), (Source.SIMULATION, BUOY)):
        with client.feed(rig_of(lidar=DECLARED), source) as feeder:
            replies = [feeder.send(Frame.of(k * TICK_NS, [LidarScan("lidar", k * TICK_NS, cloud)])) for k in range(9)]
        assert (replies[-1].scene.status, replies[-1].faults) == (Status.OK, ())


def test_a_sensor_at_under_half_its_rate_is_slow_and_still_used(client):
    def thinned(tick, sample):
        return sample if not 35 <= tick < 75 or tick % 3 == 0 else None

    scenes = run(client, thinned, rig_of(lidar=DECLARED), ticks=90)
    assert [unwell(scenes[tick]) for tick in (34, 72, 89)] == [{}, {"lidar": SensorState.SLOW}, {}]
    assert (scenes[72].status, len(scenes[72].detections)) == (Status.DEGRADED, 1)


def test_overload_does_not_make_a_sensor_slow(client):
    with client.feed(boat_rig({**DECLARED, "rate_hz": 10}), Source.REPLAY) as feeder:
        replies = [feeder.send(replace(level_frame(3 * k, BUOY), superseded_count=2)) for k in range(15)]
    assert replies[-1].scene.status is Status.OK


@pytest.mark.parametrize("others", [("imu", "radar", "gnss"), ("radar",)])
@pytest.mark.parametrize("from_tick", [0, 10])
@pytest.mark.parametrize("offset_s", [37, 500 - UNIX_NS // 10**9])
@pytest.mark.parametrize("name", ["lidar", "radar"])
def test_a_sensor_on_tai_or_on_uptime_is_named_and_the_others_carry_on(client, name, offset_s, from_tick, others):
    def shifted(tick, sample):
        wrong = sample.sensor == name and tick >= from_tick
        return replace(sample, stamp_ns=sample.stamp_ns + offset_s * 10**9 * wrong)

    scenes = run(client, shifted, rig_of(**{key: RIG.sensors[key] for key in ("lidar", *others)}))
    (health,) = (health for health in scenes[29].sensors if health.name == name)
    assert (scenes[29].status, unwell(scenes[29])) == (Status.DEGRADED, {name: SensorState.CLOCK_OFFSET})
    assert health.clock_offset_s == pytest.approx(offset_s, abs=0.15)
    assert "clock_offset_s" in health.detail
    assert [detection.sensors for detection in scenes[29].detections] == [("radar" if name == "lidar" else "lidar",)]
    assert len({scenes[tick].epoch for tick in range(3, 30)}) == 1
    assert scenes[29].stamp_ns == pytest.approx(UNIX_NS + 29 * TICK_NS, abs=2 * TICK_NS)


@pytest.mark.parametrize("offset_s", [-1.2, -0.7, 1.5])
def test_a_leader_that_is_a_second_off_is_outvoted(client, offset_s):
    def shifted(tick, sample):
        return replace(sample, stamp_ns=sample.stamp_ns + round(offset_s * 1e9) * (sample.sensor == "lidar"))

    scene = run(client, shifted)[29]
    assert (scene.status, list(unwell(scene)), scene.grid.free.any()) == (Status.DEGRADED, ["lidar"], False)
    assert scene.sensors[0].clock_offset_s == pytest.approx(offset_s, abs=0.15)


def test_an_imu_a_second_ahead_levels_nothing(client):
    scene = run(client, lambda tick, s: replace(s, stamp_ns=s.stamp_ns + 10**9 * (s.sensor == "imu")))[29]
    assert (unwell(scene), scene.own_ship.attitude_valid) == ({"imu": SensorState.CLOCK_OFFSET}, False)
    assert not scene.grid.is_free(10, 5)


def test_what_a_late_radar_sees_is_still_occupied(client):
    scene = run(client, lambda tick, s: replace(s, stamp_ns=s.stamp_ns - 10**9 * (s.sensor == "radar")))[29]
    assert (unwell(scene), scene.grid.is_occupied(-40, 0)) == ({"radar": SensorState.LATE}, True)


def test_a_burst_after_a_hiccup_does_not_make_the_usual_rate_seem_slow():
    rate = RateMonitor(None)
    for interval_s in [0.005] * 900 + [5.0] + [1e-5] * 1000 + [0.005] * 900:
        rate.add(interval_s)
    assert (rate.is_slow(0, was_slow=False), rate.usual_s) == (False, pytest.approx(0.005, rel=0.05))


@pytest.mark.parametrize(
    "cloud_of", [lambda tick: afresh(BUOY, tick % 2), lambda tick: BUOY[:3]], ids=["two buffers", "three returns"]
)
def test_a_live_sensor_stuck_on_a_ring_of_buffers_or_on_a_few_returns_is_frozen(client, cloud_of):
    with client.feed(rig_of(lidar=DECLARED)) as feeder:
        replies = [
            feeder.send(Frame.of(k * TICK_NS, [LidarScan("lidar", k * TICK_NS, cloud_of(k))])) for k in range(30)
        ]
    assert [unwell(replies[tick].scene) for tick in (1, 29)] == [{}, {"lidar": SensorState.FROZEN}]


def test_a_position_and_a_heading_of_one_moment_are_both_taken(client):
    synchronizer = Synchronizer(rig := rig_of(lidar=DECLARED, gnss={"kind": "navigation"}))
    synchronizer.add(NavigationFix("gnss", 0, local_m=np.array([5.0, 6.0])))
    synchronizer.add(NavigationFix("gnss", 0, heading_rad=0.0))
    with client.feed(rig, Source.REPLAY) as feeder:
        reply = feeder.send(synchronizer.add(LidarScan("lidar", 0, BUOY)))
    assert (reply.faults, reply.scene.own_ship.position_m.tolist()) == ((), [5, 6])


def test_a_superseded_frame_hands_on_the_motion_of_a_sensor_with_a_clock_of_its_own():
    older, newer = frame_pb2.Frame(stamp_ns=UNIX_NS), frame_pb2.Frame(stamp_ns=UNIX_NS + TICK_NS)
    older.imu_samples.add(sensor="imu", stamp_ns=UNIX_NS - 5 * 10**9)
    inherit(newer, older)
    assert (len(newer.imu_samples), newer.superseded_count) == (1, 1)


def test_a_driver_that_has_fallen_far_behind_is_not_fresh_after_the_rig_is_sent_again(client, monkeypatch):
    tick, now_ns = time.time_ns() // TICK_NS, time.time_ns
    with client.feed(boat_rig()) as feeder:
        feeder.send(level_frame(tick, BUOY))
        monkeypatch.setattr("masthead.client.frame_age.time.time_ns", lambda: now_ns() + 15 * 10**9)
        feeder.set_rig(boat_rig())
        assert feeder.send(level_frame(tick + 1, BUOY)).scene.age_s > 14


def test_time_that_steps_back_40_s_is_an_announced_reset(client):
    scenes = run(client, lambda tick, sample: replace(sample, stamp_ns=sample.stamp_ns - 40 * 10**9 * (tick >= 10)))
    assert (scenes[12].epoch, scenes[29].epoch) == (scenes[9].epoch + 1,) * 2
    assert scenes[12].epoch_cause.startswith("time stepped back by 39.")
    assert (scenes[29].status, len(scenes[29].tracks)) == (Status.OK, 2)


def test_a_live_sensor_s_silence_is_told_before_its_scene_expires(tmp_path):
    (config := tmp_path / "masthead.yaml").write_text("scene_valid_s: 60\nmodel: none\n")
    with (
        running_daemon("--config", config) as daemon,
        Client(daemon.address) as client,
        client.feed(boat_rig({**DECLARED, "rate_hz": 10})) as feeder,
    ):
        feeder.send(level_frame(0, BUOY))
        blind = next(scene for scene in client.watch() if scene.status is Status.BLIND)
        assert (blind.expired, blind.sensors[0].detail) == (False, "input has stopped")

        feeder.send(stuck := level_frame(1, BUOY))
        assert feeder.send(stuck).dropped is DropReason.LATE
        assert any(scene.sensors[0].state is SensorState.FROZEN for scene in itertools.islice(client.watch(), 3))


@pytest.mark.parametrize(
    ("behind_s", "host_clock", "expired"), [(3, True, True), (3, False, False), (3600, True, False)]
)
def test_a_driver_s_delay_counts_as_age_and_another_machine_s_clock_does_not(client, behind_s, host_clock, expired):
    with client.feed(boat_rig(), host_clock=host_clock) as feeder:
        scene = feeder.send(level_frame((time.time_ns() - behind_s * 10**9) // TICK_NS, BUOY)).scene
    assert (scene.age_s - scene.stage_seconds["total"] >= 3) == expired
