"""Thousands of seeded bad frames and rigs. `make test-bounds` runs them with Numba's bounds check on."""

import itertools
import queue

import grpc
import numpy as np
import pytest

from masthead.messages import CameraImage, ContactScan, RadarScan, Source, Status, codec, limits
from masthead.v1 import perception_pb2 as pb
from tests.server.test_feed import claiming, picture
from tests.support import DECLARED, LIDAR, TICK_NS, afresh, boat_rig, firm, level_frame, post, scan_boxes

CLOUD = scan_boxes([post(20, 0), (-9, -8, -6, 6, 0, 3)], water=True)[::3].copy()
ECHOES = np.random.default_rng(0).normal([20, 0, 0], 0.3, (20, 3)).astype(np.float32)
JPEG, PNG = picture(), picture(kind="PNG")
RIG = boat_rig(
    bow={"kind": "camera", "fov_deg": 90, "position_m": [0, 0, 2]},
    radar={"kind": "radar", "position_m": [0, 0, 1]},
    plots={"kind": "contacts"},
    hull=[{"min_m": [-1, -1, 0], "max_m": [1, 1, 1]}],
    air_draught_m=2.2,
)
NOT_FINITE = [np.nan, np.inf, -np.inf]
WILD = [*NOT_FINITE, 0.0, -0.0, 1e-38, 1e-6, 0.05, 999.9, -999.9, 19_999.0, 1e9, -1e9, 3e38, -3e38]


@pytest.fixture
def exchange(daemon):
    """Bytes out, and the response, with none of the client library's checks."""
    requests = queue.SimpleQueue()
    with grpc.insecure_channel(daemon.address) as channel:
        feed = channel.stream_stream("/masthead.v1.Perception/Feed", None, pb.FeedResponse.FromString)
        responses = feed(iter(requests.get, None))

        def send(request):
            requests.put(request if isinstance(request, bytes) else request.SerializeToString())
            response = next(responses)
            assert not response.scene.failures
            assert all(f.field and f.cause and "stage failed" not in f.cause for f in response.faults), response.faults
            return response

        yield send
        requests.put(None)
        assert not list(responses)


def start(rig=RIG):
    return pb.FeedRequest(start=pb.FeedStart(rig=codec.encode_rig(rig), source=Source.SIMULATION.value))


def good(tick, camera=False):
    stamp_ns, request = tick * TICK_NS, pb.FeedRequest()
    more = [
        RadarScan("radar", stamp_ns, afresh(ECHOES, tick), np.zeros(20), np.ones(20)),
        ContactScan("plots", stamp_ns, np.array([[70.0, 70]]), np.array([1.0])),
        *[CameraImage("bow", stamp_ns, JPEG)] * camera,
    ]
    codec.encode_frame(level_frame(tick, CLOUD, *more), request.frame)
    return request


def assert_works(exchange, tick):
    response = exchange(good(tick, camera=True))
    assert (list(response.faults), response.scene.status) == ([], Status.OK.value), [
        h.detail for h in response.scene.sensors
    ]
    assert any(abs(d.position.x - 20) < 1 and abs(d.position.y) < 1 for d in response.scene.detections)


def malformed(rng):
    """A list's name, and the fields of a sample that must be refused."""
    count, odd = int(rng.integers(1, 300)), float(rng.choice(NOT_FINITE))
    xyz, side = rng.normal(0, 20, (count, 3)).astype("f4").tobytes(), int(rng.integers(20_000, 2**31))
    lidar, radar, image = {"sensor": "lidar", "xyz_m": xyz}, {"sensor": "radar", "xyz_m": xyz}, {"sensor": "bow"}
    axis, file = rng.choice(list("xyz")), [JPEG, PNG][rng.integers(2)]
    cases = [
        ("lidar_scans", lidar | {"xyz_m": xyz[: -int(rng.integers(1, 12))]}),
        ("lidar_scans", lidar | {rng.choice(["ring", "intensity", "time_offset_s"]): rng.bytes(count)}),
        ("lidar_scans", lidar | {"time_offset_s": np.full(count, rng.choice([odd, 1e9]), "f4").tobytes()}),
        ("lidar_scans", lidar | {"sensor": rng.choice(["", "radar", "x" * 5000, "\0\n"])}),
        ("lidar_scans", lidar | {"stamp_ns": int(rng.choice([2**63 - 1, -(2**63), 10**18]))}),
        ("radar_scans", radar | {rng.choice(["doppler_mps", "power_db"]): rng.bytes(4 * count + 4)}),
        ("radar_scans", radar | {"xyz_m": bytes(12 * (limits.MAX_RADAR_POINTS + count))}),
        ("images", image | {"encoding": 1, "data": claiming(side, int(rng.integers(20_000, 2**31)))}),
        ("images", image | {"encoding": 1, "data": file[: int(rng.integers(len(file) // 2))]}),
        ("images", image | {"encoding": 1, "data": rng.bytes(count)}),
        ("images", image | {"encoding": int(rng.integers(2, 5)), "data": xyz, "width_px": side, "height_px": side}),
        ("images", image | {"encoding": int(rng.integers(5, 99)), "data": JPEG}),
        ("imu_samples", {"sensor": "imu", "orientation": {"w": 1, axis: rng.choice([odd, 0.9, 1e300])}}),
        ("imu_samples", {"sensor": "imu", "orientation": {"w": 1}, "angular_velocity_radps": {axis: odd}}),
        ("imu_samples", {"sensor": "imu", "orientation": {"w": 1}, "acceleration_mps2": {axis: odd}}),
        ("fixes", {"sensor": "gnss", rng.choice(["local_m", "velocity_mps"]): {"x": rng.choice([odd, 1e300])}}),
        ("fixes", {"sensor": "gnss", "geodetic": {"latitude_deg": rng.choice([odd, 91]), "longitude_deg": 1}}),
        ("fixes", {"sensor": "gnss", "heading_rad": rng.choice([odd, 359])}),
        ("contact_scans", {"sensor": "plots", "positions_m": np.full(2, rng.choice([odd, 1e30]), "f4").tobytes()}),
        ("contact_scans", {"sensor": "plots", "bearings_rad": rng.bytes(4 * count + 1)}),
    ]
    return cases[rng.integers(len(cases))]


def test_each_malformed_sample_gets_a_named_refusal_and_the_next_good_frame_works(exchange):
    rng, ticks = np.random.default_rng(1), itertools.count()
    exchange(start())
    for number in range(2000):
        (name, fields), request = malformed(rng), pb.FeedRequest()
        request.frame.stamp_ns = next(ticks) * TICK_NS
        getattr(request.frame, name).add(**{"stamp_ns": request.frame.stamp_ns, **fields})
        (fault,) = exchange(request).faults
        assert fault.field.startswith(f"{name}[0].") and len(fault.cause) < 300
        if number % 100 == 99:
            assert_works(exchange, next(ticks))


def wild_cloud(rng, most):
    count = int(rng.choice([0, 1, 2, 3, 10, 200, most]))
    cloud = rng.normal(0, rng.choice([0.01, 1, 30, 500, 1e4]), (count, 3)) * rng.choice([0, 1, 1, 1], 3)
    cloud += rng.choice([0, 0, 5, -99.9, 100, 990], 3) * rng.choice([0, 1], 3)
    spoilt = rng.random(cloud.shape) < rng.choice([0, 0.02, 0.9])
    return np.where(spoilt, rng.choice(WILD, cloud.shape), cloud).astype("f4")


@pytest.mark.parametrize("lidar", [DECLARED, LIDAR], ids=["declared", "learnt"])
def test_wild_but_well_formed_numbers_break_no_stage(exchange, lidar):
    rng = np.random.default_rng(len(lidar))
    exchange(
        start(
            boat_rig(lidar, hull=RIG.hull, air_draught_m=2.2, **{n: RIG.sensors[n] for n in ("bow", "radar", "plots")})
        )
    )
    for tick in range(250):
        request = good(tick, camera=tick % 10 == 0)
        frame, cloud, echoes = request.frame, wild_cloud(rng, 3000), wild_cloud(rng, 300)
        frame.lidar_scans[0].xyz_m = cloud.tobytes()
        frame.lidar_scans[0].ring = rng.integers(2**16, size=len(cloud), dtype="u2").tobytes()
        frame.lidar_scans[0].intensity = rng.choice(WILD, len(cloud)).astype("f4").tobytes()
        frame.lidar_scans[0].time_offset_s = rng.uniform(-1, 1, len(cloud) * (tick % 2)).astype("f4").tobytes()
        frame.radar_scans[0].xyz_m = echoes.tobytes()
        frame.radar_scans[0].doppler_mps, frame.radar_scans[0].power_db = map(
            np.ndarray.tobytes, rng.choice(WILD, (2, len(echoes))).astype("f4")
        )
        frame.contact_scans[0].positions_m = rng.choice([0, 1e-30, 50, 2e5, -2e5], (3, 2)).astype("f4").tobytes()
        if tick % 3 == 0:
            turn, q = rng.normal(size=4), frame.imu_samples[0].orientation
            q.x, q.y, q.z, q.w = turn / np.linalg.norm(turn)
            frame.fixes[0].local_m.x, frame.fixes[0].velocity_mps.y = rng.choice([0, 1e8, -3]), rng.choice([0, 200])
        frame.age_s, frame.superseded_count = rng.choice(WILD), int(rng.choice([0, 2**32 - 1]))
        response = exchange(request)
        assert not response.faults and "nan" not in str(response.scene.tracks) + str(response.scene.detections)
    for tick in range(250, 320):  # After such motion, sensors that repeat themselves would be frozen.
        request = good(tick)
        (imu,), (fix,) = request.frame.imu_samples, request.frame.fixes
        imu.orientation.x = fix.local_m.x = 1e-9 * tick
        fix.heading_rad += 1e-9 * tick
        exchange(request)
    assert_works(exchange, 320)


def test_damaged_bytes_end_no_stream(exchange):
    rng = np.random.default_rng(2)
    exchange(start())
    for tick in range(500):
        request = good(tick)
        request.frame.lidar_scans[0].xyz_m = CLOUD[:8].tobytes()
        data = np.frombuffer(request.SerializeToString(), np.uint8).copy()
        data[rng.integers(len(data), size=3)] = rng.integers(256, size=3)
        response = exchange(data[: rng.choice([len(data), rng.integers(len(data))])].tobytes())
        assert response.faults or response.dropped or response.HasField("scene")
    exchange(start())
    assert_works(exchange, 0)


def spoil(rig, rng):
    """In a way that must be refused."""
    sensor, odd = rig.sensors[rng.integers(len(rig.sensors))], float(rng.choice([*NOT_FINITE, 1e300, -1e300]))
    number = rng.choice(["rate_hz", "clock_offset_s", "fov_deg", "range_m", "range_sigma_m", "angle_sigma_deg"])
    numbers = rng.choice(["position_m", "rpy_deg", "vertical_fov_deg", "resolution_deg", "bow_mask"])
    lens = {"model": "pinhole", "width_px": 64, "height_px": 48, "fx_px": 50, "fy_px": 50}
    spoilers = [
        lambda: setattr(sensor, number, odd),
        lambda: sensor.ClearField(numbers) or getattr(sensor, numbers).extend([odd] * rng.integers(1, 8)),
        lambda: getattr(sensor, numbers).extend([0.5] * int(rng.choice([601, 5000]))),
        lambda: setattr(sensor, "name", rng.choice(["", "n" * 65, "n" * 300_000])),
        lambda: setattr(sensor, "kind", int(rng.choice([0, 7, -1]))),
        lambda: setattr(sensor, "axes", rng.choice(["", "FFF", "FRU", "xyz", "FLUFLU"])),
        lambda: sensor.lens.MergeFrom(type(sensor.lens)(**lens | {rng.choice(["fx_px", "cx_px", "skew_px"]): odd})),
        lambda: sensor.lens.MergeFrom(type(sensor.lens)(**lens | {"distortion": [odd] * 5})),
        lambda: sensor.lens.MergeFrom(type(sensor.lens)(**lens | {"width_px": int(rng.choice([0, 2**32 - 1]))})),
        lambda: rig.sensors.append(sensor),
        lambda: [rig.sensors.add(name=str(k), kind=4) for k in range(int(rng.choice([33, 2000])))],
        lambda: rig.hull.add(min_m=[0, 0, 0], max_m=[1, 1, odd]),
        lambda: [rig.hull.append(rig.hull[0]) for _ in range(40)],
        lambda: setattr(rig, "air_draught_m", odd),
        lambda: rig.ClearField("sensors"),
    ]
    spoilers[rng.integers(len(spoilers))]()


def test_each_malformed_rig_is_refused_and_the_tracks_live_on(exchange):
    rng, valid = np.random.default_rng(3), start().SerializeToString()
    exchange(valid)
    for tick in range(20):
        for _ in range(50):
            spoil((request := pb.FeedRequest.FromString(valid)).start.rig, rng)
            faults = exchange(request).faults
            assert len(faults) == 1 and len(faults[0].cause) < 300, str(request)[:3000]
        scene = codec.decode_scene(exchange(good(tick)).scene)
    assert min(track.id for track in firm(scene)) == 1


def test_a_frame_of_many_huge_images_is_refused_past_its_limit(exchange):
    exchange(start())
    request = good(0)
    for k in range(5):
        request.frame.images.add(sensor="bow", stamp_ns=k, encoding=1, data=claiming(5800, 5800))
    causes = [fault.cause for fault in exchange(request).faults]
    assert ["the frame's images are over the limit" in cause for cause in causes] == [False] * 2 + [True] * 3
