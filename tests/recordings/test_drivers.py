"""What real drivers send in the place of ROS's conventions. Each gives the true value, or a finding with the cause."""

import math

import numpy as np
import pymap3d
import pytest
from scipy.spatial.transform import Rotation

from masthead.messages import CameraImage, InputError, LidarScan, NavigationFix, RadarScan, SensorKind
from masthead.recordings import draft_rig, open_recording, ros, survey_recording
from tests.recordings import writing
from tests.recordings.writing import START_NS, camera_info, cloud, make, quaternion, vector, write_ros2

WALL = [(10, y, 0) for y in range(-5, 6)]
STAMPS_NS = [START_NS + tick * 10**8 for tick in range(60)]
HEADING_RAD = math.radians(30)
VELOCITY_MPS = 2 * np.array([math.sin(HEADING_RAD), math.cos(HEADING_RAD)])
ENU_FROM_BODY = Rotation.from_euler("z", math.pi / 2 - HEADING_RAD)


@pytest.fixture
def read(tmp_path):
    """Writes a message of each topic for each stamp. Gives the rig, the findings, and each kind's last sample."""

    def written(**makers):
        makers = {"points": lambda ns: cloud(ns, WALL, "lidar")} | makers
        records = [(f"/{t.replace('__', '/')}", ns, how(ns)) for ns in STAMPS_NS for t, how in makers.items() if how]
        draft = draft_rig(survey_recording(bag := write_ros2(tmp_path / "bag", records)))
        samples = {type(s): s for take in open_recording(bag, draft.rig()).takes for s in take.frame.samples()}
        return draft.rig(), "\n".join(map(str, draft.findings)), samples

    return written


def place_m(stamp_ns):
    return VELOCITY_MPS * (stamp_ns - START_NS) * 1e-9


def sound_odometry(stamp_ns):
    return writing.odometry(stamp_ns, place_m(stamp_ns), math.pi / 2 - HEADING_RAD, VELOCITY_MPS, "base_link")


def twist_in_east_and_north(stamp_ns, flag=-1):
    message = sound_odometry(stamp_ns)
    message.twist.twist.linear, message.twist.covariance[0] = vector([*VELOCITY_MPS, 0]), flag
    return message


def assert_true_motion(fix):
    assert fix.heading_rad == pytest.approx(HEADING_RAD, abs=1e-4)
    assert fix.velocity_mps == pytest.approx(VELOCITY_MPS, abs=1e-3)


@pytest.mark.parametrize("flag", [-1, 0])
def test_of_mavros_two_odometries_the_one_whose_twist_is_right_is_chosen(read, flag):
    rig, findings, samples = read(
        global_position__local=lambda ns: twist_in_east_and_north(ns, flag), local_position__odom=sound_odometry
    )
    assert rig.sensors["navigation"].topic == "/local_position/odom" and "twist" not in findings
    assert_true_motion(samples[NavigationFix])


def test_a_flagged_twist_is_left_out_so_that_the_positions_give_the_velocity():
    fix = ros.fix_from_odometry(twist_in_east_and_north(START_NS), "gnss", 1)
    assert fix.velocity_mps is None and fix.heading_rad == pytest.approx(HEADING_RAD)


def test_a_lone_twist_in_east_and_north_is_named(read):
    assert "twist does not agree" in read(odom=lambda ns: twist_in_east_and_north(ns, 0))[1]


@pytest.mark.parametrize("frame", ["earth", "gnss_world"])
@pytest.mark.parametrize("origin", [(44.4, -73.1), (-33.9, 151.2)])
def test_an_earth_centred_odometry_gives_a_geodetic_fix(read, origin, frame):
    def earth(stamp_ns):
        message = sound_odometry(stamp_ns)
        ecef_from_enu = Rotation.from_euler("xz", [90 - origin[0], 90 + origin[1]], degrees=True)
        message.pose.pose.position = make("geometry_msgs/Point", *pymap3d.enu2ecef(*place_m(stamp_ns), 0, *origin, 0))
        message.pose.pose.orientation = quaternion((ecef_from_enu * ENU_FROM_BODY).as_quat())
        message.header.frame_id = frame
        return message

    fix = read(ekf__odometry_earth=earth, ekf__odometry_map=sound_odometry)[2][NavigationFix]
    assert_true_motion(fix)
    found_m = pymap3d.geodetic2enu(fix.geodetic.latitude_deg, fix.geodetic.longitude_deg, 0, *origin, 0)[:2]
    assert found_m == pytest.approx(place_m(fix.stamp_ns), abs=0.01)


def test_a_utm_position_as_far_out_as_the_earths_radius_stays_local():
    fix = ros.fix_from_odometry(writing.odometry(START_NS, (500_000, 6_350_000), 1.0, frame="base_link"), "gnss", 1)
    assert fix.geodetic is None and fix.local_m.tolist() == [500_000, 6_350_000]


@pytest.mark.parametrize(
    ("frame", "has_tf"), [("odom_ned", False), ("odom_ned", True), ("NED", False), ("odom", False)]
)
def test_an_odometry_in_north_east_down(read, frame, has_tf):
    def ned(stamp_ns):
        message = writing.odometry(stamp_ns, place_m(stamp_ns)[::-1], HEADING_RAD, VELOCITY_MPS[::-1], "base_link_frd")
        message.header.frame_id = frame
        return message

    links = [("base_link", "base_link_frd", (0, 0, 0), writing.rpy(180, 0, 0))] * has_tf
    _, findings, samples = read(odom=ned, tf_static=lambda _: writing.tf(*links))
    assert_true_motion(samples[NavigationFix])
    assert (
        samples[NavigationFix].local_m == pytest.approx(place_m(samples[NavigationFix].stamp_ns))
        and "heading" not in findings
    )


@pytest.mark.parametrize(("child", "cause"), [("", "no heading"), ("base_link", "heading is over 45 degrees off")])
def test_a_filler_quaternion_is_no_heading(read, child, cause):
    _, findings, samples = read(odometry__gps=lambda ns: writing.odometry(ns, place_m(ns), 0, frame=child))
    assert cause in findings and (child or samples[NavigationFix].heading_rad is None)


def test_a_true_heading_is_kept_while_the_boat_goes_astern(read):
    rig, _, _ = read(
        gps=lambda ns: writing.odometry(ns, -place_m(ns), 0),
        odom=lambda ns: writing.odometry(ns, -place_m(ns), math.pi / 2 - HEADING_RAD, -VELOCITY_MPS, "base_link"),
    )
    assert rig.sensors["navigation"].topic == "/odom"


def test_an_imu_with_the_wrong_sign_of_gravity_does_not_turn_a_lidar_over(read):
    rig, _, _ = read(imu=lambda ns: writing.imu(ns, writing.rpy(1, 0, 0).as_quat(), (0, 0, 0), (0, 0, -9.81), "lidar"))
    assert rig.sensors["lidar"].axes is None


def test_a_real_imu_is_preferred_to_one_with_a_filler_orientation(read):
    tilted = writing.rpy(3, 0, 0)
    rig, _, _ = read(
        livox__imu=lambda ns: writing.imu(ns, (0, 0, 0, 1), acceleration=(0, 0.05, 1)),
        xsens__imu=lambda ns: writing.imu(ns, tilted.as_quat(), acceleration=tilted.inv().apply((0, 0, 9.81))),
    )
    assert rig.sensors["imu"].topic == "/xsens/imu"
    assert ros.sample_from_imu(writing.imu(START_NS, (0, 0, 0, 1)), "imu", 1).orientation_xyzw is None


@pytest.mark.parametrize("other_imu", [None, lambda ns: writing.imu(ns, writing.rpy(1, 0, 0).as_quat())])
def test_a_livox_that_hangs_upside_down_has_port_and_starboard_right(read, other_imu):
    rig, findings, samples = read(
        points=lambda ns: cloud(ns, [(10, 4, 1)] * 20, "livox_frame"),
        livox__imu=lambda ns: writing.imu(ns, (0, 0, 0, 1), acceleration=(0, 0, -1), frame="livox_frame"),
        other=other_imu,
    )
    assert rig.sensors["lidar"].body_from_sensor.apply(samples[LidarScan].xyz_m)[0] == pytest.approx((10, -4, -1))
    assert "/points: It is mounted upside down" in findings


def test_an_ars548_is_one_radar(read):
    ones = np.ones(len(WALL), np.float32)
    rig, _, samples = read(
        points=None,
        PointCloudDetection=lambda ns: cloud(ns, WALL, "ARS_548", v=-2 * ones, r=10 * ones, RCS=5 * ones),
        PointCloudObject=lambda ns: cloud(ns, WALL, "ARS_548", vx=ones, vy=ones),
    )
    assert [(each.kind, each.topic) for each in rig.sensors.values()] == [(SensorKind.RADAR, "/PointCloudDetection")]
    assert set(samples[RadarScan].doppler_mps) == {-2} and set(samples[RadarScan].power_db) == {5}


@pytest.mark.parametrize("first_s", [0.0, 0.04])
@pytest.mark.parametrize(
    ("name", "written"),
    [
        ("t", lambda s: np.uint32(s * 1e9)),
        ("timestamp", lambda s: START_NS + s * 1e9),
        ("time", np.float32),
        ("time_offset", lambda s: np.uint32(s * 1e6)),
    ],
)
def test_the_times_of_one_buoys_returns_keep_their_unit(first_s, name, written):
    turns_rad = np.radians(np.linspace(0, 1.5, 9))
    times_s = first_s + 0.1 * turns_rad / math.tau
    xyz_m = 20 * np.column_stack([-np.cos(turns_rad - 0.01), np.sin(turns_rad - 0.01), 0 * turns_rad])
    scan = ros.scan_from_point_cloud2(cloud(START_NS, xyz_m, **{name: written(times_s)}), "lidar", START_NS)
    assert scan.time_offset_s == pytest.approx(times_s, abs=2e-6)


def test_a_calibration_for_a_smaller_image_is_named_and_not_used(read):
    rig, findings, _ = read(
        points=None,
        bow__image_raw__compressed=lambda ns: writing.picture(ns, size_px=(1280, 720)),
        bow__camera_info=lambda _: camera_info((1280, 720), (277, 277, 160, 120)),
    )
    assert rig.sensors["camera"].lens is None and "centre is at (160, 120) on an image of 1280 x 720" in findings


def test_misses_at_the_greatest_range_are_no_returns():
    azimuths, elevations = np.meshgrid(np.radians(np.arange(0, 360, 0.4)), np.radians(np.arange(-15, 16, 2)))
    flat = np.cos(elevations)
    rays = np.column_stack([a.ravel() for a in (flat * np.cos(azimuths), flat * np.sin(azimuths), np.sin(elevations))])
    is_buoy = np.arange(len(rays)) % 900 < 3
    scan = ros.scan_from_point_cloud2(cloud(START_NS, rays * np.where(is_buoy, 20, 100)[:, None]), "lidar", 1)
    assert np.array_equal(np.isfinite(scan.xyz_m[:, 0]), is_buoy)

    ground_m = rays[rays[:, 2] < 0] * (-1.8 / rays[rays[:, 2] < 0, 2:])
    assert np.isfinite(ros.scan_from_point_cloud2(cloud(START_NS, ground_m), "lidar", 1).xyz_m).all()


@pytest.mark.parametrize("count", [40, 301, 2000])
def test_a_radars_bin_file_is_not_read_as_a_lidars(tmp_path, count):
    rng = np.random.default_rng(count)
    columns = rng.uniform(2, 80, count), *rng.normal(0, [[15], [1], [10], [2], [0.5]], (5, count)), np.zeros(count)
    np.column_stack(columns).astype("<f4").tofile(tmp_path / "00001.bin")
    with pytest.raises(InputError, match="7 values a point"):
        open_recording(tmp_path / "00001.bin")


def test_a_cloud_in_map_coordinates_is_not_taken_for_millimetres(read):
    points_m = np.random.default_rng(0).normal((551_000, 249_000, 5), (40, 40, 2), (200, 3))
    rig, findings, _ = read(points=lambda ns: cloud(ns, points_m, "site"))
    assert not rig.sensors["lidar"].topic_units and "in a map's coordinates" in findings


def test_a_covariance_of_minus_one_is_named(read):
    def flagged(stamp_ns):
        message = writing.imu(stamp_ns, writing.rpy(2, 0, stamp_ns % 7).as_quat())
        message.orientation_covariance[0] = -1  # The three covariances are one array.
        return message

    rig, findings, _ = read(imu=flagged)
    assert "imu" not in rig.sensors and "orientation_covariance and" in findings and "start with -1" in findings


def test_a_bayer_cameras_colour_is_preferred_to_its_grey_compressed_topic(read):
    def raw(stamp_ns):
        pixels = np.full(64 * 48, 120, np.uint8)
        return make("sensor_msgs/Image", writing.header(stamp_ns), 48, 64, "bayer_rggb8", 0, 64, pixels)

    def compressed(stamp_ns):
        message = writing.picture(stamp_ns, np.full((48, 64), 120, np.uint8))
        message.format = "bayer_rggb8; png compressed mono8"
        return message

    rig, _, samples = read(
        bow__image_raw=raw, bow__image_raw__compressed=compressed, bow__camera_info=lambda _: camera_info()
    )
    assert rig.sensors["camera"].topic == "/bow/image_raw" and samples[CameraImage].data.shape == (48, 64, 3)
