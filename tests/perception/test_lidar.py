"""On scans made by hand, so that no error shared with the simulator can cancel."""

import numpy as np
import pytest
from scipy.spatial import Delaunay
from scipy.spatial.transform import Rotation

from masthead.messages import Frame, ImuSample, LidarScan, NavigationFix
from tests.perception.offline import Perception
from tests.support import DECLARED, LIDAR, boat_rig, firm, level_frame, places, post, rig_of, scan_boxes


def scene_of(xyz_m, rig=None, **scan_fields):
    return Perception(rig or boat_rig()).step(level_frame(0, xyz_m, **scan_fields))


@pytest.mark.parametrize("water", [False, True])
@pytest.mark.parametrize("imu", [False, True])
@pytest.mark.parametrize("pontoon", [(5, 9, -10, 10, 0, 0.4), (5, 27, -12, 12, 0, 0.4)])
def test_a_low_pontoon_is_never_taken_for_the_water(pontoon, water, imu):
    xyz_m = scan_boxes([pontoon], water)
    scene = (
        scene_of(xyz_m) if imu else Perception(rig_of(lidar=LIDAR)).step(Frame.of(0, [LidarScan("lidar", 0, xyz_m)]))
    )
    (detection,) = scene.detections
    assert detection.box.length_m == pytest.approx(pontoon[3] - pontoon[2], abs=0.5)
    assert scene.grid.is_occupied(pontoon[0] + 0.2, 0)
    assert not scene.grid.is_free(pontoon[1] - 0.3, 0)


def test_water_and_mirror_images_are_removed():
    buoy = scan_boxes([post(12, 3)])
    scene = scene_of(np.vstack([scan_boxes([post(12, 3)], water=True), buoy * [1, 1, -1] - [0, 0, 4]]))
    (detection,) = scene.detections
    assert 0 < detection.bottom_m < 0.3
    assert detection.top_m == pytest.approx(1.2, abs=0.1)


def test_a_rolled_scan_is_levelled():
    rolled = Rotation.from_euler("x", 8, degrees=True)
    from_origin_m = scan_boxes([post(0, 15), post(0, -15)], water=True) + np.array([0, 0, 2])
    xyz_m = (rolled.inv().apply(from_origin_m) - [0, 0, 2]).astype(np.float32)
    scene = Perception(boat_rig()).step(
        Frame.of(0, [LidarScan("lidar", 0, xyz_m), ImuSample("imu", 0, rolled.as_quat())])
    )
    np.testing.assert_allclose(places(scene.detections), [[0, -14.8], [0, 14.8]], atol=0.25)


def test_axes_and_mounting_are_applied():
    xyz_m = scan_boxes([post(10, 0)])
    rig = boat_rig({**LIDAR, "position_m": [1, 0, 2], "rpy_deg": [0, 0, 90], "axes": "RFU"})
    np.testing.assert_allclose(
        places(scene_of(xyz_m[:, [1, 0, 2]] * [-1, 1, 1], rig).detections), [[1, 9.8]], atol=0.25
    )


@pytest.mark.parametrize("missing", [0.0, np.nan, np.inf, -np.inf, 1e30])
def test_missing_returns_change_nothing(missing):
    clean = scan_boxes([post(10, 2), post(20, -5)])
    holed = np.insert(clean, np.arange(0, len(clean), 3), missing, axis=0)
    np.testing.assert_array_equal(places(scene_of(holed).detections), places(scene_of(clean).detections))


def test_the_ring_field_and_the_order_of_points_change_nothing():
    xyz_m = scan_boxes([post(10, 2), post(20, -5), (30, 33, -4, 4, 0, 2)])
    expected = places(scene_of(xyz_m).detections)
    ring = np.round((np.degrees(np.arcsin(xyz_m[:, 2] / np.linalg.norm(xyz_m, axis=1))) + 20) / 0.4)
    assert len(expected) == 3
    for dtype in (np.uint8, np.uint16):
        np.testing.assert_array_equal(places(scene_of(xyz_m, ring=ring.astype(dtype)).detections), expected)
    shuffled = np.random.default_rng(0).permutation(xyz_m)
    np.testing.assert_allclose(places(scene_of(shuffled, boat_rig(LIDAR)).detections), expected, atol=0.05)


def test_a_pole_stays_put_in_a_fast_turn():
    """The bow swings to port at 30 deg/s, and the pole, 30 m east, is swept 0.09 s after the stamp."""
    seen_at = Rotation.from_euler("z", -2.7, degrees=True).apply(scan_boxes([post(30, 0, 0.5, 3)]))
    xyz_m = np.vstack([seen_at, scan_boxes([post(-20, 0)])]).astype(np.float32)
    offsets_s = np.where(np.arange(len(xyz_m)) < len(seen_at), 0.09, 0).astype(np.float32)
    fixes = [
        NavigationFix("gnss", tick * 10**8, local_m=np.zeros(2), heading_rad=np.radians(90 - 3 * tick))
        for tick in (0, 1)
    ]
    scene = Perception(boat_rig()).step(Frame.of(0, [LidarScan("lidar", 0, xyz_m, time_offset_s=offsets_s), *fixes]))
    np.testing.assert_allclose(places(scene.detections)[:, 1], 0, atol=0.05)


@pytest.mark.parametrize("lidar", [DECLARED, LIDAR])
def test_buoys_close_together_and_a_dock_are_three_objects(lidar):
    scene = scene_of(scan_boxes([post(15, 5, 0.5), post(15, 6.5, 0.5), (20, 23, -22, -2, 0, 1)]), boat_rig(lidar))
    assert len(scene.detections) == 3
    assert max(detection.box.length_m for detection in scene.detections) == pytest.approx(20, abs=0.5)


def test_a_long_hull_close_by_is_reported_and_occupied():
    scene = scene_of(scan_boxes([(-50, 50, 15, 28, 0, 6)]))
    (detection,) = scene.detections
    assert detection.box.length_m == pytest.approx(100, abs=2)
    assert all(scene.grid.is_occupied(x, 15.1) or scene.grid.is_occupied(x, 14.9) for x in range(-25, 25))


def test_no_outline_of_a_basin_covers_its_water():
    walls = [(-30, 30, 20, 21, 0, 2), (-30, 30, -21, -20, 0, 2), (30, 31, -21, 21, 0, 2), (-31, -30, -21, 21, 0, 2)]
    scene = scene_of(scan_boxes(walls))
    water_m = np.mgrid[-24:25:4, -14:15:4].reshape(2, -1).T
    assert 4 <= len(scene.detections) <= 6
    for detection in scene.detections:
        thickened = np.vstack([detection.outline_m + nudge for nudge in ([0, 0], [0.01, 0], [0, 0.01])])
        assert (Delaunay(thickened).find_simplex(water_m) < 0).all()


def test_rain_makes_no_track_and_is_reported():
    rng, perception, buoy = np.random.default_rng(0), Perception(boat_rig()), scan_boxes([post(20, 0)])
    for tick in range(40):
        range_m, around = 8 * np.sqrt(rng.uniform(0.02, 1, 200)), rng.uniform(0, 2 * np.pi, 200)
        rain = np.column_stack([range_m * np.cos(around), range_m * np.sin(around), rng.uniform(-1.7, 1, 200)])
        scene = perception.step(level_frame(tick, np.vstack([buoy, rain]).astype(np.float32)))
        assert len(firm(scene)) <= 1
        assert scene.sensors[0].clutter_count > 180
    np.testing.assert_allclose(places(firm(scene)), [[19.8, 0]], atol=0.3)


def test_the_hull_is_masked_a_buoy_beside_it_is_kept_and_the_mast_casts_a_shadow():
    own = [(-5, 5, 2.5, 3, 0, 0.9), (-5, 5, -3, -2.5, 0, 0.9), (-1.1, -1, -0.08, 0.08, 0, 3)]
    hull = [{"min_m": [b - 0.05 for b in box[::2]], "max_m": [b + 0.05 for b in box[1::2]]} for box in own]
    scene = scene_of(scan_boxes([*own, post(2, 3.8, top_m=1.5), post(25, -5)]), boat_rig(hull=hull))
    np.testing.assert_allclose(places(scene.detections), [[2, 3.8], [24.8, -5]], atol=0.3)
    assert scene.grid.is_free(20, 0) and scene.grid.is_free(-20, 4)
    assert scene.grid.value_at(-20, 0) == 255


@pytest.mark.parametrize(("air_draught_m", "passable"), [(None, False), (3.8, False), (2.5, True)])
def test_a_bridge_blocks_unless_the_boat_fits_under_it(air_draught_m, passable):
    bridge = [(30, 36, -12, 12, 3.6, 5), (30, 36, 10, 12, 0, 4), (30, 36, -12, -10, 0, 4)]
    scene = scene_of(scan_boxes(bridge), boat_rig(air_draught_m=air_draught_m))
    assert scene.grid.is_free(30.2, 0, radius_m=2) == passable
    assert any(detection.overhead for detection in scene.detections) == passable
    assert scene.grid.is_occupied(30.2, 11) or scene.grid.is_occupied(29.9, 11)


@pytest.mark.parametrize("xyz_m", [np.empty((0, 3)), np.full((1, 3), 5), np.full((5000, 3), 5), np.zeros((100, 3))])
def test_degenerate_scans_clear_nothing_and_break_nothing(xyz_m):
    scene = scene_of(xyz_m.astype(np.float32), boat_rig(LIDAR), time_offset_s=np.zeros(len(xyz_m), np.float32))
    assert not scene.grid.free.any()
