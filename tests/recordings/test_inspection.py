"""Each fault that `inspect` names, put into a sound recording, and the rig that comes out."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from masthead import sim
from masthead.client import load_rig
from masthead.messages import ImuSample, InputError, LidarScan, NavigationFix, RadarScan
from masthead.recordings import draft_rig, open_recording, rig_text, survey_recording
from tests.recordings import writing
from tests.recordings.writing import OPTICAL, START_NS, camera_info, cloud, picture, rpy, tf, write_ros2

SENSORS = [sim.Lidar(lines=16, columns=360, rate_hz=2), sim.Radar(), sim.Imu(), sim.Gnss()]
WALL = [(10, y, 0) for y in range(-5, 6)]


@pytest.fixture(scope="module")
def run():
    return list(sim.Simulator(sim.scenarios.harbour(), SENSORS).samples(6))


@pytest.fixture
def inspect(tmp_path):
    """Gives the rig as read back from its file, the findings as text, and the draft."""

    def inspected(records, **heights_m):
        bag = records if not isinstance(records, list) else write_ros2(tmp_path / "bag", records)
        draft = draft_rig(survey_recording(bag), heights_m)
        (tmp_path / "rig.yaml").write_text(rig_text(draft), encoding="utf-8")
        rig = load_rig(tmp_path / "rig.yaml")
        assert rig == draft.rig()
        return rig, "\n".join(map(str, draft.findings)), draft

    return inspected


def changed(run, kind, sensors=SENSORS, **changes):
    def change(sample):
        return replace(sample, **{key: how(getattr(sample, key)) for key, how in changes.items()})

    return writing.simulated_records(sensors, [change(s) if isinstance(s, kind) else s for s in run])


def without(records, *topics):
    return [record for record in records if record[0] not in topics]


def restamped(records, topic, how):
    for name, _, message in records:
        if name == topic:
            message.header = writing.header(
                how(message.header.stamp.sec * 10**9 + message.header.stamp.nanosec), message.header.frame_id
            )
    return records


def samples_of(bag, rig, kind):
    return [s for take in open_recording(bag, rig).takes for s in take.frame.samples() if isinstance(s, kind)]


def test_a_sound_recording_has_no_findings(inspect, run):
    rig, findings, _ = inspect(writing.simulated_records(SENSORS, run), lidar=2.0)
    assert findings == ""
    assert [sensor.position_m for sensor in rig.sensors.values()] == [sensor.position_m for sensor in SENSORS]
    assert not rig.sensors["radar"].invert_doppler and not rig.hull


def test_with_no_height_the_rig_keeps_the_offsets_and_claims_no_height(inspect, run, tmp_path):
    rig, findings, draft = inspect(writing.simulated_records(SENSORS, run))
    assert all(sensor.position_m is None for sensor in rig.sensors.values())
    assert rig.sensors["radar"].body_from_sensor.translation_m.tolist() == [2, 0, 0]
    assert draft.unmeasured == ["lidar"] and "--height lidar=METRES" in findings
    assert "# position_m: [0.0, 0.0, HEIGHT]    # MISSING" in (tmp_path / "rig.yaml").read_text()
    assert next(open_recording(tmp_path / "bag").takes).rig == rig


@pytest.mark.parametrize(
    ("heights_m", "cause"),
    [({"lidar": 0.5}, "puts radar at -0.60 m"), ({"lidr": 2}, "did you mean 'lidar'"), ({"lidar": 180}, "not 180")],
)
def test_a_height_that_cannot_be(inspect, run, heights_m, cause):
    with pytest.raises(InputError, match=cause):
        inspect(writing.simulated_records(SENSORS, run[:100]), **heights_m)


def test_millimetres(inspect, run, tmp_path):
    rig, findings, _ = inspect(changed(run, LidarScan, xyz_m=lambda xyz_m: xyz_m * 1000))
    assert "in millimetres" in findings
    truth = next(sample for sample in run if isinstance(sample, LidarScan))
    np.testing.assert_allclose(samples_of(tmp_path / "bag", rig, LidarScan)[0].xyz_m, truth.xyz_m, atol=1e-4)


@pytest.mark.parametrize("oriented", [True, False])
@pytest.mark.parametrize("calm", [1, 0.1])
def test_acceleration_in_g_and_a_gyro_in_degrees(inspect, tmp_path, oriented, calm):
    world, sensors = sim.scenarios.harbour(), [sim.Radar(rate_hz=2), sim.Imu(oriented=oriented)]
    own = replace(world.own, roll_deg=5 * calm, pitch_deg=2 * calm, swing_deg=2 * calm)
    run = list(sim.Simulator(replace(world, own=own), sensors).samples(5))
    sound = draft_rig(survey_recording(write_ros2(tmp_path / "sound", writing.simulated_records(sensors, run))))
    assert sound.rig().sensors["imu"].topic_units == ()

    faults = {"acceleration_mps2": lambda values: values / 9.80665, "angular_velocity_radps": np.degrees}
    rig, findings, _ = inspect(changed(run, ImuSample, sensors, **faults))
    assert "acceleration is in g" in findings and "gyro is in deg/s" in findings
    read = samples_of(tmp_path / "bag", rig, ImuSample)[0]
    truth = next(sample for sample in run if isinstance(sample, ImuSample))
    assert (read.orientation_xyzw is not None) == oriented
    np.testing.assert_allclose(read.acceleration_mps2, truth.acceleration_mps2)
    np.testing.assert_allclose(read.angular_velocity_radps, truth.angular_velocity_radps)


@pytest.mark.parametrize("rpy_deg", [(90, 0, 0), (-90, 0, 0), (180, 0, 0), (0, 90, 0), (0, -90, 0)])
def test_an_imu_on_its_side(inspect, tmp_path, rpy_deg):
    sensors = [sim.Radar(rate_hz=2), sim.Imu(rpy_deg=rpy_deg)]
    records = writing.simulated_records(sensors, list(sim.Simulator(sim.scenarios.harbour(), sensors).samples(2)))
    told = draft_rig(survey_recording(write_ros2(tmp_path / "told", records))).rig().sensors["imu"]
    rig, findings, _ = inspect(without(records, "/tf_static"))
    assert "upside down" in findings if rpy_deg[0] == 180 else "on its side" in findings
    for sensor in (told, rig.sensors["imu"]):
        np.testing.assert_allclose(sensor.body_from_sensor.rotation, rpy(*rpy_deg).as_matrix(), atol=1e-6)
    assert (told.angle_sigma_deg, rig.sensors["imu"].angle_sigma_deg) == (None, 5)


def test_an_orientation_in_north_east_down_is_not_believed(inspect, run):
    rig, findings, _ = inspect(
        changed(run, ImuSample, orientation_xyzw=lambda q: (rpy(180, 0, 90) * Rotation.from_quat(q)).as_quat())
    )
    assert "north-east-down" in findings and "imu" not in rig.sensors


def test_an_orientation_that_is_a_placeholder_is_not_trusted(inspect, run):
    rig, findings, _ = inspect(changed(run, ImuSample, orientation_xyzw=lambda _: (0, 0, 0.6, 0.8)))
    assert "never changes" in findings and (rig.sensors["imu"].angle_sigma_deg, rig.sensors["imu"].topic_units) == (
        5,
        (),
    )


@pytest.mark.parametrize("lacking", [(), ("/odometry", "/imu/data")])
@pytest.mark.parametrize("sign", [1, -1])
def test_the_doppler_sign(inspect, run, lacking, sign):
    rig, findings, draft = inspect(without(changed(run, RadarScan, doppler_mps=lambda mps: sign * mps), *lacking))
    assert rig.sensors["radar"].invert_doppler == (sign < 0) == ("Doppler sign is the opposite" in findings)
    assert "invert_doppler" in draft.entries[1].keys


def test_own_motion_alone_gives_the_sign_of_fleeting_returns(inspect):
    rng, records = np.random.default_rng(1), []
    for tick in range(60):
        stamp_ns, xyz_m = START_NS + tick * 10**8, rng.uniform([10, -60, 0], [150, 60, 1], (20, 3))
        closing_mps = np.float32(2 * xyz_m[:, 0] / np.linalg.norm(xyz_m, axis=1))
        records.append(("/front", stamp_ns, cloud(stamp_ns, xyz_m, doppler=closing_mps)))
        records.append(("/fix", stamp_ns, writing.nav_sat_fix(stamp_ns, 60 + tick * 0.2 / 111_400, 5.0)))
    rig, findings, _ = inspect(records)
    assert rig.sensors["radar"].invert_doppler and "by the boat's own motion" in findings
    assert "positions but no heading" in findings


def test_a_radar_that_faces_astern_keeps_its_sign(inspect):
    sensors = [sim.Radar(rpy_deg=(0, 0, 180)), sim.Gnss()]
    world = sim.scenarios.harbour()
    world = replace(world, own=replace(world.own, course=sim.Course(0, 0, heading_deg=180, speed_mps=2)))
    records = writing.simulated_records(sensors, list(sim.Simulator(world, sensors).samples(6)))
    rig, findings, _ = inspect(without(records, "/tf_static"))
    assert not rig.sensors["radar"].invert_doppler and "may face another way" in findings


def test_nothing_is_concluded_from_noise(inspect, run):
    rng = np.random.default_rng(0)
    rig, findings, _ = inspect(changed(run, RadarScan, doppler_mps=lambda mps: np.float32(rng.normal(0, 2, len(mps)))))
    assert not rig.sensors["radar"].invert_doppler and "to check its Doppler sign" in findings


def test_a_radar_that_looks_along_y(inspect, run):
    records = changed(run, RadarScan, xyz_m=lambda xyz_m: xyz_m[:, [1, 0, 2]] * (-1, 1, 1))
    rig, findings, _ = inspect(without(records, "/tf_static"))
    assert rig.sensors["radar"].axes == "RFU" and "may face another way" not in findings


@pytest.mark.parametrize(
    ("topic", "how", "named", "note"),
    [
        ("/mast/points", lambda ns: ns + 37 * 10**9, "on TAI", None),
        ("/mast/points", lambda ns: 0, "stamps are all 0", "stamps of 0"),
        ("/mast/points", lambda ns: ns % 10**11 + 10**12, "counts from boot", "another clock"),
        ("/imu/data", lambda ns: ns % 10**11 + 10**12, "counts from boot", "another clock"),
    ],
)
def test_clocks(inspect, run, tmp_path, topic, how, named, note):
    rig, findings, _ = inspect(restamped(writing.simulated_records(SENSORS, run), topic, how))
    assert named in findings
    assert [sensor.clock_offset_s for sensor in rig.sensors.values()] == [0 if note else -37, 0, 0, 0]
    for given in (rig, None):
        recording = open_recording(tmp_path / "bag", given)
        read = [sample for take in recording.takes for sample in take.frame.samples()]
        for name in ("lidar", "imu"):
            first_s = next(s.stamp_ns for s in read if s.sensor == name) * 1e-9 + rig.sensors[name].clock_offset_s
            assert first_s == pytest.approx(run[0].stamp_ns * 1e-9, abs=0.02 if note else 1e-6)
        assert sum((note or "another clock") in text for text in recording.notes) == bool(note)


def test_a_clock_that_steps_and_one_that_sticks(inspect, run):
    middle_ns, records = run[len(run) // 2].stamp_ns, writing.simulated_records(SENSORS, run)
    restamped(records, "/imu/data", lambda ns: ns + 40 * 10**9 * (ns > middle_ns))
    _, findings, _ = inspect(restamped(records, "/radar/points", lambda ns: min(ns, middle_ns)))
    assert "/imu/data: Its clock steps or drifts by 40.0 s" in findings and "stamps repeat" in findings


def test_an_imu_that_follows_the_course_is_proposed_as_a_compass(inspect):
    records = []
    for tick in range(60):
        stamp_ns = START_NS + tick * 10**8
        records.append(("/imu", stamp_ns, writing.imu(stamp_ns, rpy(tick / 60, 0, 92).as_quat())))
        records.append(("/fix", stamp_ns, writing.nav_sat_fix(stamp_ns, 60 + tick * 0.2 / 111_400, 5.0)))
    rig, findings, _ = inspect(records)
    assert "uncomment imu's north_referenced" in findings and not rig.sensors["imu"].north_referenced


def camera_records(*links, topic="/bow/image_raw/compressed", info=None):
    info = info or camera_info(frame="bow")
    return [
        ("/tf_static", START_NS, tf(*links)),
        ("/bow/camera_info", START_NS, info),
        (topic, START_NS, picture(START_NS, frame="bow")),
    ]


@pytest.mark.parametrize("optical", [True, False])
def test_a_camera_s_pose_in_optical_or_body_axes(inspect, optical):
    housing = rpy(2, 10, 45)
    links = (
        ("base_link", "mast", (1, 0, 1), rpy(0, 0, 90)),
        ("mast", "bow", (0.5, 0, 0), rpy(0, 0, -90) * housing * (OPTICAL if optical else rpy())),
    )
    rig, findings, _ = inspect(camera_records(*links), camera=1.4)
    assert (rig.sensors["camera"].position_m, rig.sensors["camera"].rpy_deg) == ((1, 0.5, 1.4), (2, 10, 45))
    assert ("in body axes" in findings) != optical


@pytest.mark.parametrize(
    ("turn", "info", "named"),
    [
        ((0, 0, 0, 0), None, "a unit quaternion has length 1, not 0.000"),
        (OPTICAL * OPTICAL, None, "made optical twice"),
        (OPTICAL, camera_info(model="omni"), "unknown lens model 'omni'"),
        (OPTICAL, camera_info(k=(0, 0, 0, 0)), "never calibrated"),
        (OPTICAL, camera_info((64, 36)), "the image is 64x48 but the lens was calibrated at 64x36"),
    ],
    ids=range(5),
)
def test_a_camera_s_faults_are_named(inspect, turn, info, named):
    rig, findings, _ = inspect(camera_records(("base_link", "bow", (0, 0, 0), turn), info=info))
    assert named in findings and rig.sensors["camera"].rpy_deg == (0, 0, 0)


def test_one_view_is_used_once_and_a_rectified_one_has_no_distortion(inspect, tmp_path):
    info = camera_info((128, 96), (100, 100, 64, 48), (-0.2, 0, 0, 0, 0), p=(80, 80, 60, 48))
    rectified = camera_records(("base_link", "bow", (0, 0, 0), OPTICAL), topic="/bow/image_rect/compressed", info=info)
    alone = draft_rig(survey_recording(write_ros2(tmp_path / "alone", rectified))).rig().sensors["camera"]
    assert (alone.lens.fx_px, alone.lens.distortion, alone.lens_for(64, 48).fx_px) == (80, (), 40)
    (camera,) = inspect([*rectified, ("/bow/image_raw/compressed", START_NS, picture(START_NS, frame="bow"))])[
        0
    ].sensors.values()
    assert (camera.topic, camera.lens.fx_px, camera.lens.distortion[0]) == ("/bow/image_raw/compressed", 100, -0.2)


def test_tf_that_is_fixed_counts_and_tf_that_moves_does_not(inspect):
    records = []
    for tick in range(10):
        stamp_ns = START_NS + tick * 10**8
        links = [("odom", "base_link", (5, 5, 0), rpy(0, 0, 30)), ("base_link", "/fore", (3, 0, 1), rpy(0, 0, 180))]
        records.append(("/tf", stamp_ns, tf(*links, ("base_link", "gimbal", (1, 0, 1), rpy(0, 0, tick)))))
        records += [(f"/{frame}", stamp_ns, cloud(stamp_ns, WALL, frame)) for frame in ("fore", "gimbal", "map")]
    rig, findings, draft = inspect(records)
    assert {name: (s.position_xy_m, abs(s.rpy_deg[2])) for name, s in rig.sensors.items()} == {
        "fore": ((3, 0), 180), "gimbal": (None, 0),
    }  # fmt: skip
    assert "/gimbal: No fixed transform" in findings and draft.unmeasured == ["fore", "gimbal"]


def test_a_tree_rooted_in_the_camera_s_optical_axes(inspect):
    records = camera_records(("bow", "mast", OPTICAL.inv().apply([-2, 0, 0.5]), OPTICAL.inv()))
    rig, findings, _ = inspect([*records, ("/points", START_NS, cloud(START_NS, WALL, "mast"))], lidar=2)
    assert [(s.position_m, s.rpy_deg) for s in rig.sensors.values()] == [
        ((0, 0, 2), (0, 0, 0)),
        ((2, 0, 1.5), (0, 0, 0)),
    ]
    assert findings == ""


def test_names_from_the_recording_stay_text(inspect):
    topic, frame = "/a: {b}\nair_draught_m: 1 #\x1b[2J\u2028é", "x\nhull: [{min_m: [-9, -9, -9], max_m: [9, 9, 9]}]"
    records = [("/tf_static", START_NS, tf(("base_link", frame, (0, 0, 0), rpy(0, 0, 5))))]
    records += [
        (topic, START_NS, cloud(START_NS, WALL, frame)),
        (f"{topic}2", START_NS, picture(START_NS, frame=frame)),
    ]
    rig, _, draft = inspect(records)
    assert (rig.sensors["lidar"].topic, rig.hull, rig.air_draught_m, len(rig.sensors)) == (topic, (), None, 1)
    assert all(line.isprintable() for line in rig_text(draft).split("\n"))


def catamaran(speed_mps):
    """A LiDAR that sees its own hulls, and passes a buoy half a metre off the side."""
    sensors = [
        sim.Lidar(position_m=(0, 0, 1.2), lines=32, vertical_fov_deg=(-40, 10), columns=720, rate_hz=2),
        sim.Gnss(),
    ]
    world = sim.World(
        (sim.Body(sim.fleet.buoy(0.3), sim.Course(2.1, 2)),),
        sim.OwnBoat(sim.Course(0, 0, heading_deg=0, speed_mps=speed_mps), roll_deg=3),
        sim.Sea(wave_height_m=0.1, return_share=0.3),
        own_shape=sim.fleet.own_catamaran(),
    )
    run = list(sim.Simulator(world, sensors).samples(6))
    assert any(isinstance(sample, NavigationFix) for sample in run)
    return writing.simulated_records(sensors, run), [sample for sample in run if isinstance(sample, LidarScan)]


def test_the_proposed_hull_covers_the_boat_and_nothing_else_and_is_off_until_uncommented(inspect, tmp_path):
    records, scans = catamaran(2.0)
    rig, findings, draft = inspect(records, lidar=1.2)
    assert rig.hull == () and "Uncomment those boxes" in findings
    text = rig_text(draft).replace("# hull:", "hull:").replace("#   - {", "  - {")
    (tmp_path / "rig.yaml").write_text(text)
    points_m = np.vstack([[[1, 0, 0.3]], *(scan.xyz_m + np.array([0, 0, 1.2]) for scan in scans)])
    sources = np.concatenate([[0], *(scan.sources for scan in scans)])  # the first stands between the hulls
    hull = load_rig(tmp_path / "rig.yaml").hull
    masked = np.any([np.all((points_m >= box.min_m) & (points_m <= box.max_m), axis=1) for box in hull], axis=0)
    assert masked[sources == sim.lidar.OWN_HULL].mean() > 0.99
    assert (sources == 0).sum() > 100 and not masked[sources == 0].any()


def test_no_hull_is_proposed_at_the_berth(inspect):
    _, findings, draft = inspect(catamaran(0.0)[0], lidar=1.2)
    assert draft.hull == [] and "the boat lay still" in findings


def test_the_real_radar_s_sign_is_found_either_way(data):
    survey = survey_recording(data / "ros1-bags/ti_mmwave_imu.bag")
    assert draft_rig(survey).entries[0].keys["invert_doppler"] is False
    survey.streams[0].samples = [replace(scan, doppler_mps=-scan.doppler_mps) for scan in survey.streams[0].samples]
    rig = draft_rig(survey).rig()
    assert rig.sensors["radar"].invert_doppler and rig.sensors["imu"].topic_units == ()


def test_the_real_imu_on_its_side(inspect, data):
    rig, findings, _ = inspect(data / "ros1-bags/husky_imu_navsatfix.bag")
    assert "on its side: +y points up" in findings and rig.sensors["imu"].topic_units == ()
    assert rig.sensors["imu"].body_from_sensor.apply([0.5428, 9.6082, 0.2059])[2] == pytest.approx(9.6082)


def test_the_real_ouster_s_mounting_clock_and_beams(inspect, data):
    rig, findings, draft = inspect(data / "ros2-mcap/ouster_os1_ros1profile.mcap", lidar=1.5)
    assert list(rig.sensors) == ["lidar", "imu"] and abs(rig.sensors["lidar"].rpy_deg[2]) == 180
    assert "counts from boot" in findings and rig.sensors["lidar"].resolution_deg is None
    assert draft.entries[0].proposals["resolution_deg"] == pytest.approx([360 / 2048, 33.2 / 63], rel=0.03)
