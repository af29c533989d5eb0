"""A thing that drifts under the lowest beam is on no free cell, and one that is moored leaves the water free."""

from dataclasses import replace

import numpy as np
import pytest

from masthead.bridges.ros2.checked_water import CheckedWater
from masthead.perception.measurements import Measurements, Viewpoint
from masthead.perception.world.drift import fit_drift
from masthead.perception.world.octagons import NORMALS, bound_groups, octagon_round, vertices_of
from masthead.sim import Body, Course, OwnBoat, World, fleet
from tests.world.voyages import EAST, NORTH, SOUTH, basin, free_cells_on, last, lidar, reason, steered, voyage

BOX = fleet.crate(0.6, 0.6, 0.55)
SQUARE_M = np.array([[0, 0], [0.6, 0], [0.6, 0.6], [0, 0.6]])
seeds = pytest.mark.parametrize("seed", range(3))


def test_things_that_drift_while_the_boat_passes_are_on_no_free_cell():
    things = Body(BOX, Course(-2, 9, SOUTH, 0.3)), Body(fleet.crate(3, 1.4, 0.6), Course(2, -9, NORTH + 20, 0.2))
    own = OwnBoat(Course(-30, 0, EAST, 2), roll_deg=1)
    for time_s, scene in voyage([*things, *basin(45, 30)], own, [lidar("Mid-360", 1.8, named=True)], 20):
        assert not any(free_cells_on(thing, scene, time_s) for thing in things), time_s
        assert time_s < 10 or scene.grid.is_free(*scene.own_ship.position_m, radius_m=1), time_s


def test_a_log_that_drifts_into_the_ring_of_a_boat_at_rest_is_on_no_free_cell():
    log, own = Body(fleet.crate(3, 0.55, 0.5), Course(2, 7, SOUTH - 10, 0.1)), steered(-24, (4, 0, 6.7), (0, 0, 99))
    for time_s, scene in voyage([log, *basin(45, 30)], own, [lidar("VLP-16", 1.8)], 45):
        assert not free_cells_on(log, scene, time_s), time_s
    assert scene.grid.is_free(-2, 0, radius_m=1)


def test_the_water_round_moored_things_stays_free_while_the_boat_lies_among_them():
    moored = Body(BOX, Course(1, 4)), Body(fleet.pontoon(5, 2, 0.5), Course(0, -5, EAST + 20))
    own = steered(-28, (4, 0, 7.7), (0, 0, 99))
    scene = last(voyage([*moored, *basin(45, 30)], own, [lidar("Mid-360", 1.8, named=True)], 35))
    assert all(scene.grid.is_free(x_m, 0, radius_m=1) for x_m in range(0, 12, 2))


def test_a_person_s_check_at_launch_does_not_hold_where_a_thing_can_have_drifted():
    box, pile, water = Body(BOX, Course(2, 5.8, SOUTH, 0.12)), Body(fleet.pole(), Course(-3, 0)), CheckedWater()
    for time_s, scene in voyage([box, pile, *basin(45, 30)], OwnBoat(), [lidar("VLP-16", 1.8)], 22):
        checked_m = scene.grid.centers_m(water.free_cells(scene, time_s))
        if 3 < time_s < 3.1:
            water.confirm(np.empty((0, 2)), time_s)
        assert (np.linalg.norm(checked_m - (2, 5.8 - 0.12 * time_s), axis=1) > 0.5).all(), time_s
    assert reason(scene, 2, 3.2)[0] == "REACHABLE"
    assert all(np.linalg.norm(checked_m - (x_m, 0), axis=1).min() < 0.5 for x_m in (-1, 0, 2))


@pytest.mark.parametrize(
    ("start_m", "speed_mps", "jump_s", "duration_s"), [(6.2, 0.15, 18, 25), (22, 1.5, 11.4, 14)], ids=["slow", "fast"]
)
def test_a_thing_that_enters_the_ring_is_on_no_free_cell_after_a_jump(start_m, speed_mps, jump_s, duration_s):
    def jumped(frame, time_s):
        fixes = [
            replace(f, local_m=f.local_m + np.array([0, 30]), heading_rad=f.heading_rad + 0.7) for f in frame.fixes
        ]
        return frame if time_s < jump_s else replace(frame, fixes=tuple(fixes))

    box, own = Body(BOX, Course(2, start_m, SOUTH, speed_mps)), steered(-24, (4, 0, 6.7), (0, 0, 99))
    for time_s, scene in voyage([box, *basin(45, 30)], own, [lidar("VLP-16", 1.8)], duration_s, change=jumped):
        box_m = np.array([[2, start_m - speed_mps * time_s, 0]])
        world_from_truth = scene.own_ship.world_from_body @ World((), own).own_pose_at(time_s).inverse()
        assert not scene.grid.is_free(*world_from_truth.apply(box_m)[0, :2]), time_s
    assert scene.grid.is_free(*scene.own_ship.position_m) == (
        speed_mps < 1
    )  # A fast one could be anywhere in the ring.


def samples_of(outline_at, own_mps=(0, 0), count=20, seed=0):
    """The samples of an outline that is a function of time, with 3 cm of noise."""
    rng = np.random.default_rng(seed)
    return np.array(
        [
            [time_s, *np.multiply(own_mps, time_s), *octagon_round(outline_at(time_s) + rng.normal(0, 0.03, 2))]
            for time_s in 0.5 * np.arange(count)
        ]
    )


@seeds
def test_a_drift_is_the_least_squares_one_and_its_reach_holds_the_thing(seed):
    velocity_mps = np.random.default_rng(seed).uniform(0.1, 0.4, 2) * (1, -1)
    samples = samples_of(lambda time_s: SQUARE_M + velocity_mps * time_s, seed=seed)
    drift = fit_drift(samples, is_alone=True)
    assert drift.is_proven
    np.testing.assert_allclose(drift.velocity_mps, np.polyfit(samples[:, 0], samples[:, 3:5], 1)[0])
    for time_s in (12, 30, 300):
        assert (octagon_round(drift.reach_at(time_s)) > octagon_round(SQUARE_M + velocity_mps * time_s)).all()


def test_the_margin_round_a_still_thing_stops_growing():
    drift = fit_drift(samples_of(lambda _: SQUARE_M), is_alone=True)
    assert not drift.is_proven and drift.margin_at(15) < 0.2 < drift.margin_at(3600) == drift.margin_at(7200) < 1.5


def test_a_change_of_view_proves_no_drift():
    growing = samples_of(lambda time_s: SQUARE_M * (1 + time_s, 1))
    sliding = samples_of(lambda time_s: SQUARE_M + np.array([0.5 * time_s, 0]), own_mps=(0.6, 0))
    assert not fit_drift(growing, is_alone=True).is_proven and not fit_drift(sliding, is_alone=False).is_proven
    assert fit_drift(sliding, is_alone=True).is_proven


def test_a_part_that_stays_in_view_holds_the_thing_back():
    drift = fit_drift(samples_of(lambda time_s: SQUARE_M * (5, 1) + (0.2 * time_s, 0)), is_alone=True)
    part_m = octagon_round(SQUARE_M + np.array([3, 0]))
    assert drift.with_part(100, part_m).octagon_m[0] == pytest.approx(6, abs=0.2)


@seeds
def test_each_group_gets_the_octagon_round_its_returns(seed):
    rng, corner_m, scanner_m = np.random.default_rng(seed), np.array([100.0, -40.0]), np.array([105.0, -36.0])
    groups, returns_m = rng.integers(0, 4, (16, 20), np.int32), rng.uniform(-7, 7, (3, 300)).astype(np.float32)
    is_clutter = rng.random(300) < 0.2
    scan = Measurements(Viewpoint("lidar", 0, scanner_m, 1.8, 0, 0), returns_m=returns_m, is_clutter=is_clutter)
    octagons_m, tops_m = bound_groups(groups, 5, corner_m, 0.5, [scan], max_length_m=20)

    places_m = returns_m[:2].T + scanner_m
    cells = np.floor((places_m - corner_m) / 0.5).astype(int)
    counts = ((cells >= 0) & (cells < (20, 16))).all(axis=1) & ~is_clutter
    for group in range(4):
        its = np.flatnonzero(counts)[groups[cells[counts, 1], cells[counts, 0]] == group]
        np.testing.assert_allclose(octagons_m[group], (places_m[its] @ NORMALS.T).max(axis=0))
        np.testing.assert_allclose(octagon_round(vertices_of(octagons_m[group])), octagons_m[group])
        assert tops_m[group] == pytest.approx(returns_m[2, its].max() + 1.8)
    assert tops_m[4] == -np.inf
