"""Bad input gets an error that names the field and the cause, and the stream and the tracks carry on."""

import io
import queue
import zlib

import grpc
import numpy as np
import pytest
from PIL import Image

from masthead.client import Client, DaemonError
from masthead.messages import CameraImage, ContactScan, DropReason, Frame, LidarScan, SensorState, Source, Status, codec
from masthead.v1 import perception_pb2 as pb
from masthead.v1 import perception_pb2_grpc
from tests.support import LIDAR, TICK_NS, boat_rig, firm, level_frame, post, rig_of, scan_boxes

BUOY = scan_boxes([post(20, 0)])
LENS = {"width_px": 64, "height_px": 48, "fx_px": 50, "fy_px": 50, "cx_px": 32, "cy_px": 24}
RIG = boat_rig(bow={"kind": "camera", "lens": LENS}, radar={"kind": "radar"}, plots={"kind": "contacts"})
NAN = np.float32("nan").tobytes()


def picture(size=(64, 48), kind="JPEG"):
    file = io.BytesIO()
    Image.fromarray(np.random.default_rng(0).integers(256, size=(*size[::-1], 3), dtype=np.uint8)).save(file, kind)
    return file.getvalue()


def claiming(width, height):
    png = picture(kind="PNG")
    header = b"IHDR" + width.to_bytes(4, "big") + height.to_bytes(4, "big") + png[24:29]
    return png[:12] + header + zlib.crc32(header).to_bytes(4, "big") + png[33:]


@pytest.fixture
def exchange(daemon):
    """One request and its response, with none of the client library's checks."""
    requests = queue.SimpleQueue()
    with grpc.insecure_channel(daemon.address) as channel:
        responses = perception_pb2_grpc.PerceptionStub(channel).Feed(iter(requests.get, None))
        yield lambda request: requests.put(request) or next(responses)
        requests.put(None)
        assert not list(responses)


def start(rig=RIG):
    return pb.FeedRequest(start=pb.FeedStart(rig=codec.encode_rig(rig), source=Source.REPLAY.value))


def request(tick):
    message = pb.FeedRequest()
    codec.encode_frame(level_frame(tick, BUOY), message.frame)
    return message


BAD_SAMPLES = [
    ("lidar_scans", {"sensor": "lidar", "xyz_m": bytes(13)}, "xyz_m", "13 bytes"),
    ("lidar_scans", {"sensor": "lidar", "xyz_m": bytes(24), "ring": bytes(2)}, "ring", "2 points of uint16 need 4"),
    ("lidar_scans", {"sensor": "lidar", "xyz_m": bytes(12), "time_offset_s": NAN}, "time_offset_s", "finite"),
    ("lidar_scans", {"sensor": "lidra"}, "sensor", "did you mean 'lidar'"),
    ("lidar_scans", {"sensor": "radar"}, "sensor", "of kind radar"),
    ("lidar_scans", {"sensor": "lidar", "stamp_ns": 37_500_000_000}, "stamp_ns", "+37.00 s"),
    ("lidar_scans", {"sensor": "lidar", "stamp_ns": 4 * TICK_NS}, "stamp_ns", "repeat"),
    ("radar_scans", {"sensor": "radar", "xyz_m": bytes(12), "doppler_mps": bytes(8)}, "doppler_mps", "8 bytes"),
    ("radar_scans", {"sensor": "radar", "xyz_m": bytes(12 * 50_001)}, "xyz_m", "limit of 50000"),
    ("images", {"sensor": "bow", "encoding": 1, "data": b"not a picture"}, "data", "not a JPEG or PNG"),
    ("images", {"sensor": "bow", "encoding": 1, "data": picture()[:-900]}, "data", "corrupt"),
    ("images", {"sensor": "bow", "encoding": 1, "data": picture()[:900] + picture()[-900:]}, "data", "corrupt"),
    (
        "images",
        {"sensor": "bow", "encoding": 1, "data": picture((64, 64))},
        "data",
        "64x64 but the lens was calibrated at 64x48",
    ),
    ("images", {"sensor": "bow", "encoding": 1, "data": claiming(40_000, 30_000)}, "data", "limit"),
    ("images", {"sensor": "bow", "encoding": 2, "data": bytes(9), "width_px": 64, "height_px": 48}, "data", "has 9216"),
    ("images", {"sensor": "bow", "data": picture()}, "encoding", "expected"),
    ("imu_samples", {"sensor": "imu", "orientation": {"w": 0.5}}, "orientation", "length 1"),
    ("imu_samples", {"sensor": "imu", "orientation": {"w": np.nan}}, "orientation", "finite"),
    ("imu_samples", {"sensor": "imu"}, "orientation", "give it"),
    ("fixes", {"sensor": "gnss", "heading_rad": 270}, "heading_rad", "270"),
    ("fixes", {"sensor": "gnss", "geodetic": {"latitude_deg": 91}}, "geodetic.latitude_deg", "91"),
    ("contact_scans", {"sensor": "plots", "bearings_rad": NAN}, "bearings_rad", "finite"),
]


@pytest.mark.parametrize(("name", "fields", "field", "cause"), BAD_SAMPLES, ids=[f"{c[0]}-{c[3]}" for c in BAD_SAMPLES])
def test_a_bad_sample_costs_only_itself(exchange, name, fields, field, cause):
    exchange(start())
    for tick in range(5):
        before = exchange(request(tick))
    bad = request(5)
    bad.frame.ClearField(name)
    getattr(bad.frame, name).add(**{"stamp_ns": 5 * TICK_NS, **fields})
    response = exchange(bad)
    (fault,) = response.faults
    assert (fault.field, fault.sensor) == (f"{name}[0].{field}", fields["sensor"])
    assert cause in fault.cause
    states = {health.name: health.state for health in codec.decode_scene(response.scene).sensors}
    expected = {"+37.00 s": SensorState.CLOCK_OFFSET, "repeat": SensorState.OK}.get(cause, SensorState.INVALID)
    assert states.get(fields["sensor"], expected) is expected

    after = exchange(request(6))
    assert not after.faults
    assert (after.scene.epoch, [track.id for track in after.scene.tracks]) == (before.scene.epoch, [1])


def test_a_bad_rig_or_an_empty_request_leaves_the_tracks_alone(exchange):
    assert "no rig yet" in exchange(request(0)).faults[0].cause
    exchange(start())
    before = exchange(request(0))
    twisted, unmarked = start(), start()
    twisted.start.rig.sensors[0].axes = "FRU"
    unmarked.start.ClearField("source")
    assert [exchange(bad).faults[0].field for bad in (twisted, unmarked, pb.FeedRequest())] == [
        "sensors.lidar.axes",
        "source",
        "content",
    ]
    after = exchange(request(1))
    assert (after.request_index, after.scene.epoch) == (6, before.scene.epoch)


def test_a_frame_with_nothing_usable_gives_a_blind_scene_that_says_why(client):
    with client.feed(RIG, Source.REPLAY) as feeder:
        reply = feeder.send(Frame.of(0, [CameraImage("bow", 0, b"junk")]))
    (bow,) = (health for health in reply.scene.sensors if health.name == "bow")
    assert (reply.scene.status, len(reply.faults), bow.state) == (Status.BLIND, 1, SensorState.INVALID)


def test_a_webcam_s_padded_jpeg_is_taken(client):
    with client.feed(RIG, Source.REPLAY) as feeder:
        reply = feeder.send(
            Frame.of(0, [CameraImage("bow", 0, picture()[:-2] + b"\1\2" * 40 + picture()[-2:] + bytes(99))])
        )
    assert (reply.faults, len(reply.scene.water_masks)) == ((), 1)


def test_a_new_rig_or_a_fresh_start_clears_all_state(client):
    with client.feed(boat_rig(), Source.REPLAY) as feeder:
        before = [feeder.send(level_frame(tick, BUOY)).scene for tick in range(5)][-1]
        fresh = feeder.send(Frame.of(0, level_frame(0, BUOY[:0]).samples(), fresh_start=True)).scene
        feeder.set_rig(boat_rig())
        again = feeder.send(level_frame(0, BUOY)).scene
    assert (before.status, len(firm(before))) == (Status.OK, 1)
    assert (fresh.epoch, fresh.tracks, again.epoch) == (before.epoch + 1, (), before.epoch + 2)


@pytest.mark.parametrize(
    ("ticks", "dropped", "epochs"),
    [
        ([500, 501, 495, 502], [None, None, DropReason.LATE, None], 1),
        ([500, 9000, 501, 502], [None, DropReason.FUTURE, None, None], 1),
        ([500, 491, 492, 493], [None, DropReason.LATE, None, None], 2),
        ([500, 100, 101, 102], [None, DropReason.LATE, None, None], 2),
    ],
)
def test_a_stray_frame_is_dropped_and_a_stepped_clock_starts_an_epoch(client, ticks, dropped, epochs):
    with client.feed(boat_rig(), Source.REPLAY) as feeder:
        replies = [feeder.send(level_frame(tick, BUOY)) for tick in ticks]
    assert [reply.dropped for reply in replies] == dropped
    assert len({reply.scene.epoch for reply in replies if reply.scene}) == epochs


def test_a_clock_offset_in_the_rig_is_applied(client):
    with client.feed(rig_of(lidar={**LIDAR, "clock_offset_s": -37}), Source.REPLAY) as feeder:
        reply = feeder.send(Frame.of(0, [LidarScan("lidar", 37 * 10**9, BUOY)]))
    assert not reply.faults and len(reply.scene.detections) == 1


@pytest.mark.parametrize("source", [Source.LIVE, Source.REPLAY])
def test_under_overload_a_live_feed_keeps_the_newest_and_a_replay_keeps_all(client, source):
    frames = [level_frame(tick, np.tile(scan_boxes([post(20, 0)], water=True), (4, 1))) for tick in range(2)]
    frames += [level_frame(tick, frames[0].lidar_scans[0].xyz_m) for tick in range(2, 60)]
    with client.feed(boat_rig(), source) as feeder:
        replies = [future.result() for future in [feeder.post(frame) for frame in frames]]
    assert replies[-1].scene.stamp_ns == 59 * TICK_NS
    assert {reply.dropped for reply in replies} == ({None, DropReason.SUPERSEDED} if source is Source.LIVE else {None})
    assert not any(reply.faults for reply in replies)


def test_raw_1080p_with_a_full_cloud_is_taken_and_a_frame_past_the_limit_is_refused(client):
    rig = rig_of(lidar=LIDAR, bow={"kind": "camera", "fov_deg": 90})
    samples = [
        CameraImage("bow", 0, np.indices((1080, 1920, 3), np.uint8)[0]),
        LidarScan("lidar", 0, np.resize(BUOY, (262_144, 3))),
    ]
    with client.feed(rig, Source.REPLAY) as feeder:
        assert "limit of 67108864" in feeder.send(Frame.of(0, samples * 8)).faults[0].cause
        assert feeder.send(Frame.of(0, samples)).scene.status is Status.OK


def test_one_feeder_at_a_time(client, daemon):
    with (
        client.feed(RIG, Source.REPLAY),
        Client(daemon.address) as other,
        pytest.raises(DaemonError, match="another feeder"),
    ):
        other.feed(RIG)


def test_a_superseded_frame_s_fresh_start_and_only_look_are_kept(client):
    cloud = np.tile(scan_boxes([post(20, 0)], water=True), (4, 1))
    plot = ContactScan("plots", 3 * TICK_NS, np.array([[90, 0]], np.float32))
    frames = [level_frame(tick, cloud, *[plot] * (tick == 3)) for tick in range(8)]
    frames[3] = Frame.of(3 * TICK_NS, frames[3].samples(), fresh_start=True)
    with client.feed(boat_rig(plots={"kind": "contacts"})) as feeder:
        before = feeder.send(frames[0]).scene
        after = [feeder.post(frame) for frame in frames[1:]][-1].result().scene
    assert (after.epoch != before.epoch, after.status) == (True, Status.OK)


def test_a_closed_feeder_stays_closed(client):
    with client.feed(boat_rig()) as feeder:
        pass
    with pytest.raises(DaemonError, match="closed"):
        feeder.send(level_frame(0, BUOY))
    assert not client.status().feeder_connected
