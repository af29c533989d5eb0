"""Unknown is never clear."""

from dataclasses import replace

import numpy as np
import pytest

from masthead.messages import Fault, Frame, LidarScan, RadarScan, SensorState, Status
from masthead.perception import InlineRunner
from tests.perception.offline import Perception
from tests.support import DECLARED, LIDAR, TICK_NS, boat_rig, level_frame, post, rig_of, scan_boxes

WALL = (15, 16, -5, 5, 0, 3)
FAR_MARK = post(44, 38, 1.5, 2)  # It shows that the LiDAR sees that far.
UNKNOWN = 255


def grid_of(boxes, lidar=DECLARED):
    return Perception(boat_rig(lidar)).step(level_frame(0, scan_boxes(boxes))).grid


def test_free_occupied_and_unknown():
    grid = grid_of([WALL, FAR_MARK])
    assert (grid.cells.shape, grid.resolution_m, *grid.origin_m) == ((400, 400), 0.5, -100, -100)
    assert grid.is_free(10, 0) and grid.is_free(-30, 20)
    assert grid.is_occupied(15.1, 0) or grid.is_occupied(14.9, 0)
    for behind_too_far_or_beneath in [(20, 0), (30, 9), (0, 70), (2, 0)]:
        assert grid.value_at(*behind_too_far_or_beneath) == UNKNOWN


def test_water_beyond_the_furthest_return_is_only_likely():
    grid = grid_of([WALL])
    assert grid.is_free(-12, 0) and 25 <= grid.value_at(-30, 20) <= 49


def test_out_of_the_declared_view_is_unknown():
    grid = grid_of([WALL, FAR_MARK], {**DECLARED, "fov_deg": 120})
    assert grid.is_free(15, 15)
    assert grid.value_at(0, 20) == grid.value_at(-20, 0) == UNKNOWN


def test_with_nothing_declared_only_directions_that_have_returned_count():
    grid = grid_of([(25, 26, -8, 8, 0, 3), post(-15, 0)], LIDAR)
    assert grid.is_free(22, 0)
    assert grid.value_at(0, 22) == grid.value_at(8, 0) == UNKNOWN


def test_a_lidar_that_returns_nothing_may_be_blinded():
    assert not grid_of([]).free.any()


def test_a_lidar_of_unknown_height_clears_nothing():
    assert not grid_of([WALL], {**DECLARED, "position_m": None}).free.any()


def test_sparse_beams_clear_only_where_one_would_hit_the_smallest_obstacle():
    grid = grid_of([WALL, FAR_MARK], {**DECLARED, "vertical_fov_deg": [-15, 15], "resolution_deg": [0.2, 2]})
    assert grid.value_at(-24, 0) == UNKNOWN  # one beam is 0.74 m up there, and the next under water
    assert grid.free.sum() < grid_of([WALL, FAR_MARK]).free.sum() / 10


def test_the_range_cleared_shrinks_with_the_attitude_s_certainty():
    def furthest_m(imu):
        rig = rig_of(lidar=DECLARED, imu={"kind": "imu", **imu}, gnss={"kind": "navigation"})
        grid = Perception(rig).step(level_frame(0, scan_boxes([WALL, FAR_MARK]))).grid
        return 0.5 * np.hypot(*(np.argwhere(grid.free).T - 199.5)).max(initial=0)

    assert furthest_m({}) > 40 > 15 > furthest_m({"angle_sigma_deg": 1}) > 5


def test_a_boat_that_leaves_frees_its_cells():
    perception = Perception(boat_rig())
    for tick in range(60):
        boat = post(-20, min(tick * 0.4, 20), 2.0)
        grid = perception.step(level_frame(tick, scan_boxes([WALL, boat]))).grid
        assert not grid.is_free(-19.2, boat[2] + 1)
    assert grid.is_free(-20, 0, radius_m=3)


def test_a_tracked_target_that_one_scan_misses_is_not_free():
    perception = Perception(boat_rig())
    for tick in range(20):
        grid = perception.step(level_frame(tick, scan_boxes([WALL, post(-10.4, 0.2)] if tick < 10 else [WALL]))).grid
    assert not grid.is_free(-10.2, 0.2)


def test_cells_turn_unknown_within_three_periods_of_the_lidar_stopping():
    perception = Perception(boat_rig())
    for tick in range(8):
        scene = perception.step(level_frame(tick, scan_boxes([WALL]) if tick <= 4 else None))
    assert (scene.status, scene.sensors[0].state) == (Status.BLIND, SensorState.LATE)
    assert not scene.grid.free.any()


def test_the_grid_follows_the_boat_and_marks_keep_their_place():
    perception = Perception(boat_rig())
    perception.step(level_frame(0, scan_boxes([post(20.4, 10.2, 0.4)]), at_m=(500_000, 7_000_000)))
    grid = perception.step(level_frame(1, None, at_m=(500_001.5, 6_999_999))).grid
    np.testing.assert_array_equal(grid.origin_m, [499_901.5, 6_999_899])
    assert grid.is_occupied(500_020.3, 7_000_010.2)


def test_with_no_position_the_grid_keeps_no_memory():
    perception = Perception(rig_of(lidar=DECLARED))
    assert perception.step(Frame.of(0, [LidarScan("lidar", 0, scan_boxes([WALL]))])).grid.occupied.any()
    assert (perception.step(Frame.of(TICK_NS, [])).grid.cells == UNKNOWN).all()


@pytest.mark.parametrize("lidar_later", [False, True])
def test_what_only_the_radar_sees_stays_occupied(lidar_later):
    perception = Perception(boat_rig(radar={"kind": "radar", "position_m": [0, 0, 1]}))
    echo = RadarScan("radar", 0, np.array([[10, 10, 0]], np.float32))
    scene = perception.step(level_frame(0, scan_boxes([WALL]), echo))
    scene = perception.step(level_frame(1, scan_boxes([WALL]))) if lidar_later else scene
    assert scene.grid.is_occupied(10, 10)


def test_a_covered_lidar_clears_nothing():
    window_m = np.random.default_rng(0).normal(0, 0.06, (500, 3)).astype(np.float32)
    assert not Perception(boat_rig()).step(level_frame(0, window_m)).grid.free.any()


def test_a_clock_that_runs_ahead_does_not_keep_a_dead_lidar_s_water_free():
    perception = Perception(boat_rig())
    for tick in range(9):
        scans = [LidarScan("lidar", (tick + 4) * TICK_NS, scan_boxes([WALL]))] if tick < 6 else []
        scene = perception.step(level_frame(tick, None, *scans))
        assert scene.grid.free.any() == (tick < 8)
    assert scene.sensors[0].state is SensorState.LATE


def test_a_blind_scene_has_no_free_water():
    perception = Perception(boat_rig())
    perception.step(level_frame(0, scan_boxes([WALL])))
    admitted = perception.session.ingest.admit(level_frame(1, None), [Fault("xyz_m", "short", "lidar")])
    scene = perception.session.perceive(admitted, InlineRunner()).scene
    assert (scene.status, scene.grid.free.any()) == (Status.BLIND, False)


@pytest.mark.parametrize("imu", [False, True])
@pytest.mark.parametrize(("leap", "behind_m"), [({"heading_deg": 0}, (0, 20)), ({"at_m": (-30, 10)}, (-10, 10))])
def test_a_leap_of_the_compass_or_the_fix_uncovers_no_hidden_water(leap, behind_m, imu):
    perception = Perception(boat_rig())
    for tick in range(7):
        frame = level_frame(tick, scan_boxes([WALL], water=True), **(leap if tick >= 5 else {}))
        scene = perception.step(frame if imu else replace(frame, imu_samples=()))
        assert tick >= 5 or scene.grid.is_free(*behind_m)
        assert not scene.grid.is_free(*scene.own_ship.world_from_body.apply((20, 0, 0))[:2])
    assert scene.grid.value_at(*behind_m) == UNKNOWN
    assert [track.id for track in scene.tracks] == [1]
