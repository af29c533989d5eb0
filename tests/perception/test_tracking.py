import math

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from masthead.geometry import planar_rotation
from masthead.messages import ContactScan, Frame, ImuSample, LatLon, LidarScan, NavigationFix, RadarScan, TrackState
from tests.perception.offline import Perception
from tests.support import TICK_NS, boat_rig, firm, level_frame, post, rig_of, scan_boxes


def test_doppler_gives_the_closing_speed_at_first_sight():
    scan = RadarScan("radar", 0, np.array([[30, 40, 0]], np.float32), np.array([-5], np.float32))
    (track,) = Perception(rig_of(radar={"kind": "radar"})).step(Frame.of(0, [scan])).tracks
    np.testing.assert_allclose(track.velocity_mps, [-3, -4], atol=0.05)
    assert track.state is TrackState.TENTATIVE
    assert track.speed_over_ground_mps is None  # with no position, the velocity is only relative


def test_speed_course_and_closest_approach():
    """We lie still. It starts 30 m east and 10 m north, and goes west at 3 m/s."""
    perception = Perception(boat_rig())
    for tick in range(31):
        scene = perception.step(level_frame(tick, scan_boxes([post(30 - 0.3 * tick, 10, 1.0)])))
    (track,) = scene.tracks
    assert (track.id, track.state, track.sensors) == (1, TrackState.CONFIRMED, ("lidar",))
    assert track.speed_over_ground_mps == pytest.approx(3, abs=0.15)
    assert math.degrees(track.course_over_ground_rad) == pytest.approx(270, abs=3)
    assert (track.closest_approach.distance_m, track.closest_approach.time_s) == pytest.approx((10, 7), abs=1)


def test_a_target_keeping_pace_has_no_closest_approach():
    perception, xyz_m = Perception(boat_rig()), scan_boxes([post(10, 10)])
    for tick in range(40):
        scene = perception.step(level_frame(tick, xyz_m, at_m=(0.3 * tick, 0)))
    (track,) = scene.tracks
    assert track.speed_over_ground_mps == pytest.approx(3, abs=0.05)
    assert track.closest_approach is None


def test_a_flickering_target_keeps_its_id_coasts_and_ends():
    perception, xyz_m, scenes = Perception(boat_rig()), scan_boxes([post(20, 0)]), []
    for tick in range(140):
        seen = (tick < 40 and tick % 2 == 0) or 60 <= tick < 65
        scenes.append(perception.step(level_frame(tick, xyz_m if seen else xyz_m[:0])))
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
    perception, xyz_m = Perception(boat_rig()), scan_boxes([post(25, 0)])
    for tick in range(80):
        yaw_rad, stamp_ns = math.radians(20) * math.sin(tick / 8), tick * TICK_NS
        turned = Rotation.from_euler("z", yaw_rad)
        samples = [
            LidarScan("lidar", stamp_ns, turned.inv().apply(xyz_m)),
            ImuSample("imu", stamp_ns, turned.as_quat()),
        ]
        heading_rad = math.pi / 2 - yaw_rad if tick < compass_until else None
        scene = perception.step(
            Frame.of(stamp_ns, [*samples, NavigationFix("gnss", stamp_ns, None, np.full(2, 50.0), heading_rad)])
        )
        assert [track.id for track in scene.tracks] == [1]
        assert np.linalg.norm(scene.tracks[0].velocity_mps) < 0.3
    assert (scene.tracks[0].speed_over_ground_mps is None) == (compass_until < 80)


@pytest.mark.parametrize("heading_deg", [0, 30, 90, 225])
def test_a_buoy_to_starboard_gets_its_place_on_the_chart(heading_deg):
    fix = NavigationFix("gnss", 0, LatLon(60, 10), heading_rad=math.radians(heading_deg))
    (track,) = (
        Perception(boat_rig()).step(Frame.of(0, [LidarScan("lidar", 0, scan_boxes([post(0, -20.3)])), fix])).tracks
    )
    abeam_rad = math.radians(heading_deg + 90)
    assert (track.range_m, track.bearing_rad) == pytest.approx((20, math.pi / 2), abs=0.02)
    assert track.geodetic.latitude_deg == pytest.approx(60 + 20 * math.cos(abeam_rad) / 111_412, abs=1e-6)
    assert track.geodetic.longitude_deg == pytest.approx(10 + 20 * math.sin(abeam_rad) / 55_800, abs=2e-6)


def test_passing_a_long_bank_makes_no_moving_track():
    perception = Perception(boat_rig())
    for tick in range(60):
        xyz_m = scan_boxes([(-100 - 0.3 * tick, 100 - 0.3 * tick, 12, 15, 0, 2)])
        scene = perception.step(level_frame(tick, xyz_m[np.linalg.norm(xyz_m, axis=1) < 50], at_m=(0.3 * tick, 0)))
    (track,) = firm(scene)
    assert track.speed_over_ground_mps < 0.3
    assert track.shore and track.closest_approach is None
    assert scene.grid.is_occupied(30, 12.1)


def test_a_late_sample_is_placed_at_its_own_time():
    perception = Perception(rig_of(radar={"kind": "radar"}))
    for tick in range(40):
        place_m = planar_rotation(0.5) @ [50 - 0.5 * (tick - 4), 0]
        scan = RadarScan(
            "radar", (tick - 4) * TICK_NS, np.array([[*place_m, 0]], np.float32), np.array([-5], np.float32)
        )
        scene = perception.step(Frame.of(tick * TICK_NS, [scan]))
    assert scene.tracks[0].range_m == pytest.approx(50 - 0.5 * 39, abs=0.1)


@pytest.mark.parametrize("speed_mps", [0, 3])
def test_a_60_m_ship_with_3_m_gaps_is_one_track(speed_mps):
    perception = Perception(boat_rig())
    for tick in range(50):
        stern_m = -37 + speed_mps * tick / 10
        pieces = [(stern_m + 15.75 * k, stern_m + 15.75 * k + 12.75, 25, 33, 0, 4) for k in range(4)]
        scene = perception.step(level_frame(tick, scan_boxes(pieces)))
    (ship,) = firm(scene)
    assert np.ptp(ship.outline_m[:, 0]) == pytest.approx(60, abs=2)
    assert ship.speed_over_ground_mps == pytest.approx(speed_mps, abs=0.2)


@pytest.mark.parametrize("speed_mps", [0, 3])
def test_a_60_m_ship_with_a_radar_return_every_3_m_is_one_track(speed_mps):
    perception = Perception(rig_of(radar={"kind": "radar"}))
    for tick in range(50):
        xyz_m = np.array([(40, y_m - 37 + speed_mps * tick / 10, 0) for y_m in range(0, 61, 3)], np.float32)
        doppler_mps = speed_mps * xyz_m[:, 1] / np.linalg.norm(xyz_m, axis=1)
        scene = perception.step(Frame.of(tick * TICK_NS, [RadarScan("radar", tick * TICK_NS, xyz_m, doppler_mps)]))
    (ship,) = scene.tracks
    assert ship.state is TrackState.CONFIRMED and np.ptp(ship.outline_m[:, 1]) == pytest.approx(60, abs=3)
    np.testing.assert_allclose(ship.velocity_mps, (0, speed_mps), atol=0.5)


def test_a_boat_that_comes_out_from_behind_a_wall_has_its_own_speed():
    """Half of it shows at first, so the middle of what is seen moves at half its speed."""
    perception, wall = Perception(boat_rig()), (-20, 0, 15, 16, 0, 5)
    for tick in range(25):
        scene = perception.step(level_frame(tick, scan_boxes([wall, (-8 + 0.2 * tick, 4 + 0.2 * tick, 30, 33, 0, 2)])))
    (boat,) = [track for track in firm(scene) if track.position_m[1] > 20]
    assert boat.speed_over_ground_mps == pytest.approx(2, abs=0.3)


def test_what_is_hidden_is_kept_longer_than_what_is_missed():
    def lifetime_s(after):
        perception = Perception(boat_rig())
        for tick in range(200):
            scene = perception.step(level_frame(tick, scan_boxes([post(30, 0)] if tick < 70 else after)))
            if tick > 0 and 1 not in [track.id for track in scene.tracks]:
                return (tick - 70) / 10
        return math.inf

    assert lifetime_s([]) == pytest.approx(3, abs=0.3)
    assert lifetime_s([(10, 12, -4, 4, 0, 5)]) == pytest.approx(8, abs=0.3)


def test_a_quay_is_shore_and_what_floats_beside_it_is_not():
    perception = Perception(boat_rig())
    for tick in range(30):
        boxes = [(40 - 0.2 * tick, 44 - 0.2 * tick, -30, 30, 0, 2), post(36 - 0.2 * tick, 10)]
        scene = perception.step(level_frame(tick, scan_boxes(boxes), at_m=(0.2 * tick, 0)))
    buoy, quay = sorted(firm(scene), key=lambda track: track.position_m[0])
    assert (buoy.shore, quay.shore) == (False, True)
    assert (quay.closest_approach.distance_m, quay.closest_approach.time_s) == pytest.approx((0, 17.1), abs=0.3)


def plots_scenes(plots_at, seconds, more=lambda stamp_ns, time_s: ()):
    rig = rig_of(
        radar={"kind": "contacts", "rate_hz": 0.6, "range_sigma_m": 3},
        camera={"kind": "contacts", "angle_sigma_deg": 0.5},
    )
    perception, rng, scenes = Perception(rig), np.random.default_rng(0), []
    for tick in range(seconds * 3):
        time_s, stamp_ns = tick / 3, tick * 10**9 // 3
        places_m = np.reshape(plots_at(time_s), (-1, 2))
        scan = ContactScan("radar", stamp_ns, (places_m + rng.normal(0, 2, places_m.shape)).astype(np.float32))
        scenes.append(
            perception.step(Frame.of(stamp_ns, [*([scan] if tick % 5 == 0 else []), *more(stamp_ns, time_s)]))
        )
    return scenes


def test_a_marine_radars_two_plots_of_one_ship_feed_one_track_and_its_echo_none():
    def plots_at(time_s):
        x_m = -100 + 4 * time_s
        return [(x_m - 9, 100), (x_m + 9, 100), *([(2 * x_m, 200)] if time_s > 48 else [])]

    scenes = plots_scenes(plots_at, 60)
    (ship,) = firm(scenes[-1])
    assert np.linalg.norm(ship.velocity_mps - (4, 0)) < 0.6
    assert {track.id for scene in scenes[-60:] for track in firm(scene)} == {ship.id}


def test_bearings_steer_a_track_that_the_radar_has_lost():
    """It stops dead at 30 s, just as the radar loses it."""

    def bearings(stamp_ns, time_s):
        return [
            ContactScan("camera", stamp_ns, None, np.array([-math.atan2(2 * min(time_s, 30) - 60, 100)], np.float32))
        ]

    def plots_at(time_s):
        return [(100, 2 * time_s - 60)] if time_s < 30 else []

    (steered,), (alone,) = (
        firm(scenes[-1]) for scenes in (plots_scenes(plots_at, 35, bearings), plots_scenes(plots_at, 35))
    )
    assert abs(steered.position_m[1]) < 4 < 7 < alone.position_m[1]
    assert steered.state is TrackState.COASTING and steered.sensors == ("radar",)


def test_a_pier_has_no_speed_from_a_radar_ahead_of_the_pivot_in_a_turn():
    """2 m/s round a turn of 0.3 rad/s, with the radar 2 m ahead."""
    perception = Perception(rig_of(radar={"kind": "radar", "position_m": [2, 0, 1]}, gnss={"kind": "navigation"}))
    for tick in range(40):
        ahead = np.exp(0.03j * tick)
        own, own_mps, stamp_ns = 2 / 0.3j * (ahead - 1), 2 * ahead, tick * TICK_NS
        offsets = np.array([30 + 20j, 30.5 + 20j, 30 + 20.5j]) - own - 2 * ahead
        doppler_mps = -((own_mps + 0.6j * ahead) * offsets.conj()).real / np.abs(offsets)
        xyz_m = np.column_stack([(offsets / ahead).real, (offsets / ahead).imag, np.zeros(3)])
        place_m, velocity_mps = (np.array([z.real, z.imag]) for z in (own, own_mps))
        fix = NavigationFix("gnss", stamp_ns, None, place_m, math.pi / 2 - 0.03 * tick, velocity_mps)
        scene = perception.step(Frame.of(stamp_ns, [fix, RadarScan("radar", stamp_ns, xyz_m, doppler_mps)]))
    (pier,) = firm(scene)
    assert pier.speed_over_ground_mps < 0.05


@pytest.mark.parametrize("length_m", [14, 25, 60])
def test_a_lone_vessel_crossing_open_water_is_no_shore(length_m):
    """It goes east at 1.5 m/s, and we go north at 4 m/s to meet it in 17.5 s."""
    perception = Perception(boat_rig())
    for tick in range(40):
        x_m, y_m = -26.25 + 0.15 * tick, 70 - 0.4 * tick
        hull = (x_m - length_m / 2, x_m + length_m / 2, y_m - 2, y_m + 2, 0, 2.5)
        scene = perception.step(level_frame(tick, scan_boxes([hull]), at_m=(0, 0.4 * tick)))
    (vessel,) = firm(scene)
    assert not vessel.shore and vessel.speed_over_ground_mps == pytest.approx(1.5, abs=0.25)
    assert vessel.closest_approach.distance_m < 4


@pytest.mark.parametrize("y_m", [0, -12, 20])
def test_a_boat_in_a_basin_has_a_track_of_its_own(y_m):
    walls = [(x, side * 30) for x in np.arange(20, 70, 0.7) for side in (-1, 1)] + [(70, y) for y in range(-30, 31)]
    perception = Perception(rig_of(radar={"kind": "radar"}))
    for tick in range(50):
        boat = [(58 - 0.4 * tick + dx, y_m) for dx in (0, 0.5, 1)] * (tick >= 15)
        xyz_m = np.pad(np.array(walls + boat, np.float32), ((0, 0), (0, 1)))
        doppler_mps = -4 * xyz_m[:, 0] / np.linalg.norm(xyz_m, axis=1) * (np.arange(len(xyz_m)) >= len(walls))
        scene = perception.step(Frame.of(tick * TICK_NS, [RadarScan("radar", tick * TICK_NS, xyz_m, doppler_mps)]))
    (boat,) = (track for track in firm(scene) if track.velocity_mps.any())
    assert np.ptp(boat.outline_m, axis=0).max() < 3 and np.linalg.norm(boat.velocity_mps - (-4, 0)) < 0.3
    assert len(firm(scene)) < 12


def test_a_boat_that_passes_a_row_of_moorings_keeps_its_track():
    perception, moored = Perception(boat_rig()), [(-13, -1, 25, 28, 0, 1.5), (1, 13, 25, 28, 0, 1.5)]
    for tick in range(70):
        scene = perception.step(
            level_frame(tick, scan_boxes([*moored, (16, 18, 16 + tick / 5, 20 + tick / 5, 0, 1.5)]))
        )
        assert tick < 5 or [track.state for track in firm(scene)] == [TrackState.CONFIRMED] * 3


def test_what_lasts_at_twice_anothers_range_is_confirmed_at_last():
    assert len(firm(plots_scenes(lambda time_s: [(200, 0), *[(402, 2)] * (time_s > 10)], 40)[-1])) == 2


def test_a_close_group_of_plots_is_soon_tracked():
    assert firm(plots_scenes(lambda t: [(150 - 3 * t + x, y) for x in (0, 13) for y in (0, 13)], 15)[-1])
