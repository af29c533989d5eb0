"""A scene's age holds wherever a delay arises, between capture and the planner's hands.

Each test bounds the age from below, so a slow machine cannot fail it.
"""

import asyncio
import itertools
import queue
import signal
import threading
import time
from dataclasses import replace

import grpc
import numpy as np
import pytest

from masthead.client import AsyncClient, Client, Synchronizer
from masthead.messages import (
    CameraImage,
    ContactScan,
    Frame,
    ImuSample,
    LidarScan,
    RadarScan,
    SensorState,
    Source,
    Status,
    codec,
)
from masthead.messages.clock import steady_s
from masthead.server.ingest import Arrival, Ingest
from masthead.v1 import perception_pb2 as pb
from masthead.v1.perception_pb2_grpc import PerceptionStub
from tests.relay import Relay
from tests.support import DECLARED, TICK_NS, afresh, boat_rig, eventually, level_frame, post, rig_of, scan_boxes

BUOY = scan_boxes([post(20, 0)])
ECHOES = np.random.default_rng(0).normal([-40, 0, 0], 0.2, (12, 3)).astype(np.float32)
RIG = rig_of(lidar=DECLARED)
SECOND_NS = 10**9
_counts = itertools.count()


def scan(stamp_ns, **fields):
    return LidarScan("lidar", stamp_ns, afresh(BUOY, next(_counts)), **fields)


def radar(stamp_ns):
    return RadarScan("radar", stamp_ns, afresh(ECHOES, next(_counts)))


def frame_now(clock_ns=time.time_ns):
    return Frame.of(stamp_ns := clock_ns(), [scan(stamp_ns)])


def true_age_s(scene, clock_ns=time.time_ns):
    """At the moment for which the client gave `age_s`, less a little for reading two clocks."""
    return (clock_ns() - scene.stamp_ns) * 1e-9 - (steady_s() - scene.aged_at_s) - 0.02


def feed(client, rig=RIG, **options):
    feeder = client.feed(rig, **options)
    feeder.set_rig(rig)  # so that it does not resume the last test's feed
    return feeder


@pytest.mark.parametrize("read", ["watch", "scene"])
def test_an_asyncio_planner_whose_loop_is_held_for_3_s_gets_a_fresh_or_a_blind_scene(daemon, client, read):
    async def hold_the_loop():
        await asyncio.sleep(0.01)
        feeder.post(frame_now())
        time.sleep(3)

    async def plan():
        async with AsyncClient(daemon.address) as planner:
            scenes = planner.watch()
            feeder.send(frame_now())
            await anext(scenes)
            holding = asyncio.create_task(hold_the_loop())
            scene = await (anext(scenes) if read == "watch" else planner.scene(wait_for_next=True))
            returned_ns = time.time_ns()
            await holding
            return scene, (returned_ns - scene.stamp_ns) * 1e-9

    with feed(client) as feeder:
        scene, age_s = asyncio.run(plan())
    assert (scene.status, scene.grid.free.any()) == (Status.BLIND, False)
    assert scene.age_s > 2.9 or age_s < 2.9


def test_a_scene_that_the_planner_holds_can_be_brought_up_to_date(client):
    with feed(client) as feeder:
        held = feeder.send(frame_now()).scene
    time.sleep(1)
    later = client.as_of_now(held)
    assert (held.status, later.status, later.age_s >= held.age_s + 1) == (Status.OK, Status.BLIND, True)


@pytest.mark.parametrize("clock_ns", [time.time_ns, time.monotonic_ns], ids=["host clock", "uptime"])
@pytest.mark.parametrize("from_start", [True, False], ids=["from the start", "later"])
def test_a_link_from_the_feeder_that_delays_everything_by_2_s_makes_the_planner_blind(
    daemon, client, clock_ns, from_start
):
    with Relay(daemon.address) as link, Client(link.address) as sensors:
        sensors.status()
        link.extra_to_target_s = 2.0 * from_start
        with sensors.feed(rig_of(lidar={**DECLARED, "range_m": 50 + next(_counts) / 100})) as feeder:
            if not from_start:
                feeder.send(frame_now(clock_ns))
                link.extra_to_target_s = 2.0
            for _ in range(2):
                sent = feeder.send(frame_now(clock_ns)).scene
                seen = client.scene()
                assert (seen.status, seen.stamp_ns, sent.expired) == (Status.BLIND, sent.stamp_ns, True)
                assert seen.age_s >= max(true_age_s(seen, clock_ns), 2.0)
            link.extra_to_target_s = 0.0
            eventually(lambda: feeder.send(frame_now(clock_ns)) and client.scene().status is Status.OK)


def test_the_link_counts_for_a_feeder_on_this_machine_that_only_states_its_frames_age(daemon):
    requests = queue.SimpleQueue()
    with Relay(daemon.address) as link, grpc.insecure_channel(link.address) as channel:
        responses = PerceptionStub(channel).Feed(iter(requests.get, None))
        start = pb.FeedStart(rig=codec.encode_rig(RIG), source=Source.LIVE.value, clear_state=True)
        requests.put(pb.FeedRequest(start=start))
        next(responses)
        link.extra_to_target_s, request = 2.0, pb.FeedRequest()
        codec.encode_frame(frame_now(), request.frame)
        request.frame.age_s = 0.001
        requests.put(request)
        age_s = next(responses).scene.age_s
        link.extra_to_target_s = 0.0
        requests.put(None)
        assert (age_s >= 2.0, list(responses)) == (True, [])


def test_a_daemon_that_was_stopped_for_a_while_does_not_take_waiting_frames_for_fresh(daemon, client):
    with feed(client, host_clock=False) as feeder:
        daemon.process.send_signal(signal.SIGSTOP)
        threading.Timer(1.5, daemon.process.send_signal, [signal.SIGCONT]).start()
        scene = feeder.send(frame_now(time.monotonic_ns)).scene
    assert scene.age_s >= true_age_s(scene, time.monotonic_ns) > 1


def test_a_reply_that_is_read_late_or_comes_back_slowly_is_that_much_older(daemon):
    with Relay(daemon.address) as link, Client(link.address) as sensors, feed(sensors) as feeder:
        link.extra_from_target_s = 1.0
        reply = feeder.send(frame_now())
        link.extra_from_target_s = 0.0
        time.sleep(0.5)
        assert reply.scene.age_s >= max(true_age_s(reply.scene), 1.5)


def test_a_frame_that_is_stamped_later_than_its_scans_is_as_old_as_they_are(client):
    with feed(client, rig_of(lidar={**DECLARED, "rate_hz": 1})) as feeder:
        late = feeder.send(Frame.of(now_ns := time.time_ns(), [scan(now_ns - 900_000_000)])).scene
        stamped_at_its_end = scan(now_ns := time.time_ns(), time_offset_s=np.linspace(-0.5, 0, len(BUOY), dtype="f4"))
        swept = feeder.send(Frame.of(now_ns, [stamped_at_its_end])).scene
    assert (late.status, late.age_s >= 0.9, swept.age_s >= 0.5) == (Status.OK, True, True)


def test_a_majority_of_late_sensors_is_not_made_fresh_by_one_that_is_on_time(client):
    rig = rig_of(radar={"kind": "radar"}, lidar=DECLARED, imu={"kind": "imu"})
    with feed(client, rig) as feeder:
        late_ns = (now_ns := time.time_ns()) - 1_500_000_000
        samples = [radar(now_ns), scan(late_ns), ImuSample("imu", late_ns, np.array([0, 0, 0, 1.0]))]
        scene = feeder.send(Frame.of(now_ns, samples)).scene
    assert (scene.stamp_ns, scene.age_s >= 1.5) == (late_ns, True)


def test_a_backlog_is_not_forgotten_when_another_sensor_takes_the_lead_or_a_stamp_slips_back():
    ingest = Ingest(rig_of(lidar=DECLARED, radar={"kind": "radar"}), Source.LIVE)

    def age_s(stamp_s, at_s, *samples):
        return ingest.admit(Frame.of(round(stamp_s * 1e9), samples), (), Arrival(at_s)).age_s

    assert age_s(1, 101, scan(SECOND_NS)) == 0
    assert age_s(2, 105, scan(2 * SECOND_NS)) == pytest.approx(3, abs=0.01)
    assert age_s(3, 106, radar(3 * SECOND_NS)) == pytest.approx(3, abs=0.01)
    assert age_s(3.1, 106.1, scan(3_100_000_000), radar(2_900_000_000)) == pytest.approx(3, abs=0.01)
    assert age_s(3.2, 106.2, radar(3_200_000_000)) == pytest.approx(3, abs=0.01)


@pytest.mark.parametrize("others", [["imu", "gnss"], []], ids=["outvoted", "alone, and restarted"])
def test_a_clock_that_is_mended_during_a_silence_leaves_no_backlog(others):
    ingest = Ingest(rig_of(**{name: boat_rig().sensors[name] for name in ("lidar", *others)}), Source.LIVE)
    for tick, ahead_s in [(0, 3), (1, 3), (41, 0), (42, 0)]:
        if tick == 41 and not others:
            ingest.note_reconnection()
        lidar = scan(tick * TICK_NS + ahead_s * SECOND_NS)
        samples = [lidar, *(sample for sample in level_frame(tick, None).samples() if sample.sensor in others)]
        admitted = ingest.admit(Frame.of(lidar.stamp_ns, samples), (), Arrival(100 + tick / 10, 0.01 - ahead_s))
    assert admitted.age_s == pytest.approx(0.01)


def test_a_late_lidar_s_lag_is_not_hidden_by_a_camera_and_slow_contacts_add_none():
    rig = rig_of(lidar={**DECLARED, "rate_hz": 2}, bow={"kind": "camera", "fov_deg": 90}, plots={"kind": "contacts"})
    ingest, image = Ingest(rig, Source.LIVE), CameraImage("bow", 3 * SECOND_NS, np.zeros((4, 4), np.uint8))
    assert ingest.admit(Frame.of(2 * SECOND_NS, [ContactScan("plots", 750_000_000)]), (), Arrival(102)).age_s == 0
    late = Ingest(rig, Source.LIVE).admit(Frame.of(3 * SECOND_NS, [scan(1_600_000_000), image]), (), Arrival(103))
    assert late.age_s == pytest.approx(1.4)


def test_images_from_superseded_frames_do_not_outvote_the_lidar_s_clock():
    camera, pixels = {"kind": "camera", "fov_deg": 90}, np.zeros((4, 4), np.uint8)
    images = [CameraImage(name, 150_000_000, pixels) for name in "ab"]
    frame = replace(Frame.of(SECOND_NS, [scan(SECOND_NS), *images]), superseded_count=8)
    admitted = Ingest(rig_of(lidar=DECLARED, a=camera, b=camera), Source.LIVE).admit(frame)
    assert (admitted.frame.stamp_ns, admitted.refused) == (SECOND_NS, {})


def test_a_slow_link_and_a_driver_s_backlog_add_up():
    ingest = Ingest(RIG, Source.LIVE)
    for stamp_s, posted_s in ((1, 101.0), (2, 102.5)):
        frame = Frame.of(stamp_s * SECOND_NS, [scan(stamp_s * SECOND_NS)])
        admitted = ingest.admit(frame, (), Arrival(posted_s + 0.4, posted_s=posted_s))
    assert admitted.age_s == pytest.approx(0.9, abs=0.01)


def late_lidar_samples(first_ns, ticks, late_from_tick):
    """A radar on time, and a LiDAR whose truly stamped scans come 1.5 s late from some tick on."""
    for tick in range(ticks):
        yield radar(first_ns + tick * TICK_NS + 40_000_000)
        if tick < late_from_tick or tick >= late_from_tick + 15:
            yield scan(first_ns + (tick if tick < late_from_tick else tick - 15) * TICK_NS)


@pytest.mark.parametrize("late_from_tick", [0, 10])
def test_scans_that_come_late_beside_a_radar_on_time_say_when_they_were_seen(client, late_from_tick):
    rig = rig_of(lidar=DECLARED, radar={"kind": "radar"})
    with client.feed(rig, Source.REPLAY) as feeder:
        frames = Synchronizer(rig).frames(late_lidar_samples(1_798_000_000 * SECOND_NS, 45, late_from_tick))
        scene = [feeder.send(frame) for frame in frames][-1].scene
    tracks, detections = ({thing.sensors: thing for thing in things} for things in (scene.tracks, scene.detections))
    assert [health.state for health in scene.sensors] == [SensorState.LATE, SensorState.OK]
    assert (tracks["lidar",].unseen_s, tracks["radar",].unseen_s) == pytest.approx((1.54, 0))
    assert [scene.stamp_ns - detections[name,].stamp_ns for name in ("lidar", "radar")] == [1_540_000_000, 0]
    assert (scene.status, scene.grid.free.any(), scene.grid.is_occupied(19.8, 0)) == (Status.DEGRADED, False, True)


def test_between_two_sensors_the_one_that_agrees_with_the_host_s_clock_gives_the_time(client):
    with feed(client, rig_of(lidar=DECLARED, radar={"kind": "radar"})) as feeder:
        late_ns = (now_ns := time.time_ns()) - 1_500_000_000
        scene = feeder.send(Frame.of(late_ns, [scan(late_ns), radar(now_ns)])).scene
    assert (scene.stamp_ns, [health.state for health in scene.sensors]) == (now_ns, [SensorState.LATE, SensorState.OK])


def test_a_feeder_s_absurd_clock_readings_never_give_an_age_that_is_negative_or_not_a_number():
    ingest, wild = Ingest(boat_rig(), Source.LIVE), [np.nan, np.inf, -np.inf, 1e300, -1e300, 0.0, -5.0, None]
    for tick, (age_s, posted_s) in enumerate(itertools.product(wild[:-1], wild)):
        arrival = replace(Arrival(100 + tick / 10, age_s, posted_s), received_wall_ns=time.time_ns())
        assert 0 <= ingest.admit(level_frame(tick, BUOY), (), arrival).age_s < np.inf
