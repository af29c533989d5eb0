import math

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.spatial.transform import Rotation

from masthead.geometry import planar_rotation
from masthead.messages import Frame, ImuSample, LatLon, LidarScan, NavigationFix, RadarScan, TrackState
from masthead.perception import Pipeline
from masthead.perception.tracking import filter as ekf
from tests.support import TICK_NS, boat_rig, firm, level_frame, post, rig_of, scan_boxes


def test_the_jacobian_is_the_measurement_s_derivative():
    measured = ekf.Measurement(np.zeros(2), np.eye(2), -0.3, ekf.Doppler(0.0, 0.1, np.array([2.0, -1.0])))
    for state in np.random.default_rng(0).normal(0, [20, 20, 3, 3], (20, 4)):
        np.testing.assert_allclose(
            ekf._jacobian(state, measured), approx_fprime(state, ekf._expected, 1e-6, measured), atol=1e-4
        )


def test_doppler_gives_the_closing_speed_at_first_sight():
    scan = RadarScan("radar", 0, np.array([[30, 40, 0]], np.float32), np.array([-5], np.float32))
    (track,) = Pipeline(rig_of(radar={"kind": "radar"})).step(Frame.of(0, [scan])).tracks
    np.testing.assert_allclose(track.velocity_mps, [-3, -4], atol=0.05)
    assert track.state is TrackState.TENTATIVE
    assert track.speed_over_ground_mps is None  # with no position, the velocity is only relative


def test_speed_course_and_closest_approach():
    """We lie still. It starts 30 m east and 10 m north, and goes west at 3 m/s."""
    pipeline = Pipeline(boat_rig())
    for tick in range(31):
        scene = pipeline.step(level_frame(tick, scan_boxes([post(30 - 0.3 * tick, 10, 1.0)])))
    (track,) = scene.tracks
    assert (track.id, track.state, track.sensors) == (1, TrackState.CONFIRMED, ("lidar",))
    assert track.speed_over_ground_mps == pytest.approx(3, abs=0.15)
    assert math.degrees(track.course_over_ground_rad) == pytest.approx(270, abs=3)
    assert (track.closest_approach.distance_m, track.closest_approach.time_s) == pytest.approx((10, 7), abs=1)


def test_a_target_keeping_pace_has_no_closest_approach():
    pipeline, xyz_m = Pipeline(boat_rig()), scan_boxes([post(10, 10)])
    for tick in range(40):
        scene = pipeline.step(level_frame(tick, xyz_m, at_m=(0.3 * tick, 0)))
    (track,) = scene.tracks
    assert track.speed_over_ground_mps == pytest.approx(3, abs=0.05)
    assert track.closest_approach is None


def test_a_flickering_target_keeps_its_id_coasts_and_ends():
    pipeline, xyz_m, scenes = Pipeline(boat_rig()), scan_boxes([post(20, 0)]), []
    for tick in range(140):
        seen = (tick < 40 and tick % 2 == 0) or 60 <= tick < 65
        scenes.append(pipeline.step(level_frame(tick, xyz_m if seen else xyz_m[:0])))
    assert {track.id for scene in scenes for track in scene.tracks} == {1}
    assert [scenes[tick].tracks[0].state for tick in (38, 59, 60)] == [
        TrackState.CONFIRMED,
        TrackState.COASTING,
        TrackState.CONFIRMED,
    ]
    assert (np.diff([scene.tracks[0].covariance[0, 0] for scene in scenes[39:60]]) > 0).all()
    assert not scenes[-1].tracks


@pytest.mark.parametrize("compass_until", [0, 20, 80])
def test_a_buoy_has_no_speed_while_the_bow_swings(compass_until):
    pipeline, xyz_m = Pipeline(boat_rig()), scan_boxes([post(25, 0)])
    for tick in range(80):
        yaw_rad, stamp_ns = math.radians(20) * math.sin(tick / 8), tick * TICK_NS
        turned = Rotation.from_euler("z", yaw_rad)
        samples = [
            LidarScan("lidar", stamp_ns, turned.inv().apply(xyz_m)),
            ImuSample("imu", stamp_ns, turned.as_quat()),
        ]
        heading_rad = math.pi / 2 - yaw_rad if tick < compass_until else None
        scene = pipeline.step(
            Frame.of(stamp_ns, [*samples, NavigationFix("gnss", stamp_ns, None, np.full(2, 50.0), heading_rad)])
        )
        assert [track.id for track in scene.tracks] == [1]
        assert np.linalg.norm(scene.tracks[0].velocity_mps) < 0.3
    assert (scene.tracks[0].speed_over_ground_mps is None) == (compass_until < 80)


@pytest.mark.parametrize("heading_deg", [0, 30, 90, 225])
def test_a_buoy_to_starboard_gets_its_place_on_the_chart(heading_deg):
    fix = NavigationFix("gnss", 0, LatLon(60, 10), heading_rad=math.radians(heading_deg))
    (track,) = Pipeline(boat_rig()).step(Frame.of(0, [LidarScan("lidar", 0, scan_boxes([post(0, -20.3)])), fix])).tracks
    abeam_rad = math.radians(heading_deg + 90)
    assert (track.range_m, track.bearing_rad) == pytest.approx((20, math.pi / 2), abs=0.02)
    assert track.geodetic.latitude_deg == pytest.approx(60 + 20 * math.cos(abeam_rad) / 111_412, abs=1e-6)
    assert track.geodetic.longitude_deg == pytest.approx(10 + 20 * math.sin(abeam_rad) / 55_800, abs=2e-6)


def test_passing_a_long_bank_makes_no_moving_track():
    pipeline = Pipeline(boat_rig())
    for tick in range(60):
        xyz_m = scan_boxes([(-100 - 0.3 * tick, 100 - 0.3 * tick, 12, 15, 0, 2)])
        scene = pipeline.step(level_frame(tick, xyz_m[np.linalg.norm(xyz_m, axis=1) < 50], at_m=(0.3 * tick, 0)))
    (track,) = firm(scene)
    assert track.speed_over_ground_mps < 0.3
    assert track.closest_approach is None


def test_a_late_sample_is_placed_at_its_own_time():
    pipeline = Pipeline(rig_of(radar={"kind": "radar"}))
    for tick in range(40):
        place_m = planar_rotation(0.5) @ [50 - 0.5 * (tick - 4), 0]
        scan = RadarScan(
            "radar", (tick - 4) * TICK_NS, np.array([[*place_m, 0]], np.float32), np.array([-5], np.float32)
        )
        scene = pipeline.step(Frame.of(tick * TICK_NS, [scan]))
    assert scene.tracks[0].range_m == pytest.approx(50 - 0.5 * 39, abs=0.1)
