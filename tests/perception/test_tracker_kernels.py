"""The tracker's batch kernels, against slow and obvious versions."""

import math

import numpy as np
import pymap3d
import pytest
from scipy.optimize import linear_sum_assignment

from masthead.geometry import planar_rotation
from masthead.messages import LatLon
from masthead.perception.fusion import FusedObject
from masthead.perception.measurements import Measurements, Observation, Shape, Viewpoint
from masthead.perception.motion.changes import SAME, UNPROVEN, HeldScans, find_changes
from masthead.perception.motion.footprints import CELL_M, SCANS, SIDE, cell_at, find_columns, replace_scan, scans_near
from masthead.perception.motion.free_space import View
from masthead.perception.motion.history import _find_end
from masthead.perception.motion.registration import SPAN_S, match, register
from masthead.perception.records import new_rows
from masthead.perception.tracking.association import UNMATCHED_COST, Pairs, assign, assign_in_turn, gate
from masthead.perception.tracking.geodetic import latitudes_and_longitudes_deg
from masthead.perception.tracking.measuring import Objects, SensorNumbers
from masthead.perception.tracking.neighbours import nearest_points
from masthead.perception.tracking.shadows import are_hidden, find_shadows
from masthead.perception.tracking.targets import Details, Targets

VIEW = Viewpoint("lidar", 0.0, np.array([3.0, -2.0]), 2.0, 0.3, 0.01)


def vectors(rng, sigma, count):
    return rng.normal(0, sigma, (count, 2)) @ (1, 1j)


def spread(along_m, across_m, yaw_rad):
    return planar_rotation(yaw_rad) @ np.diag([along_m**2, across_m**2]) @ planar_rotation(yaw_rad).T


@pytest.mark.parametrize("seed", range(6))
def test_the_nearest_points_are_those_of_a_full_search(seed):
    rng = np.random.default_rng(seed)
    points_m, places_m, count = vectors(rng, 9, 1 + 8 * seed), vectors(rng, 12, 30), seed + 1
    expected = np.abs(places_m[:, None] - points_m).argsort(axis=1)[:, :count]
    np.testing.assert_array_equal(nearest_points(points_m, places_m, count), expected)


@pytest.mark.parametrize("seed", range(40))
def test_the_assignment_costs_what_scipys_does(seed):
    rng = np.random.default_rng(seed)
    shape = rng.integers(1, 25, 2)
    costs = rng.uniform(-10, 60, shape) if seed % 2 else rng.integers(0, 4, shape) / 10  # the second has many ties
    costs[rng.random(shape) < 0.1] = math.inf
    is_candidate = rng.random(shape) < rng.uniform(0.1, 0.8)
    rows, indices = assign(Pairs(*map(np.copy, is_candidate.nonzero())), costs[is_candidate])
    table = np.hstack([np.where(is_candidate, costs, math.inf), np.full((shape[0], shape[0]), UNMATCHED_COST)])
    assert len(set(indices)) == len(rows)
    total = table[rows, indices].sum() + UNMATCHED_COST * (shape[0] - len(rows))
    assert total == pytest.approx(table[linear_sum_assignment(table)].sum())


def test_a_pair_that_waits_gets_only_what_is_left():
    candidates, costs = Pairs(np.array([0, 0, 1]), np.array([0, 1, 0])), np.array([1.0, 30.0, 20.0])
    found = assign_in_turn(candidates, costs, waits=np.array([True, True, False]))
    assert (found.rows.tolist(), found.indices.tolist()) == ([0, 1], [1, 0])


@pytest.mark.parametrize("seed", range(4))
def test_the_gate_is_the_mahalanobis_distance(seed):
    rng = np.random.default_rng(seed)
    boxes, extents = rng.uniform([20, 0, 2, 0, -1], [32, 12, 6, 2, 1], (2, 6, 5))
    seen = [Observation(VIEW, Shape.OUTLINE, box, box[None, :2], 0.9) for box in boxes]
    objects, targets = Objects([FusedObject([o], o.box, o.outline_m) for o in seen], 0.0, SensorNumbers()), Targets()
    targets.add([Details(each) for each in seen])
    targets.filters["position_m"], targets.filters["covariance"] = extents[:, :2] @ (1, 1j), np.eye(5) / 4
    targets.extents["halves_m"], targets.extents["yaw_rad"] = extents[:, 2:4] / 2, extents[:, 4]
    expected = {}
    for row, index in np.ndindex(6, 6):
        box, error_m = boxes[index], boxes[index, :2] - extents[row, :2]
        offset_m = (box[:2] - VIEW.position_m) @ (1, 1j)
        covariance = spread(0.3, math.hypot(0.01, math.radians(0.1)) * abs(offset_m), np.angle(offset_m))
        covariance += spread(*(0.25 + 0.2 * box[2:4]), box[4]) + spread(*0.2 * extents[row, 2:4], extents[row, 4])
        covariance += np.eye(2) / 4
        if (squared := error_m @ np.linalg.solve(covariance, error_m)) < 13.8:
            expected[row, index] = (squared + math.log(np.linalg.det(covariance))) / 2
    pairs, costs = gate(targets, objects, np.arange(6))
    assert dict(zip(zip(*pairs, strict=True), costs, strict=True)) == pytest.approx(expected)


@pytest.mark.parametrize("origin", [LatLon(60.0, 10.0), LatLon(-17.0, 179.99), LatLon(0.0, 0.0), LatLon(89.95, -40.0)])
def test_latitudes_and_longitudes_are_pymap3ds(origin):
    places_m = vectors(np.random.default_rng(0), 15_000, 50)
    found = latitudes_and_longitudes_deg(places_m, origin)
    east_m, north_m, _ = pymap3d.geodetic2enu(*found, 0, origin.latitude_deg, origin.longitude_deg, 0)
    np.testing.assert_allclose(east_m + 1j * north_m, places_m, rtol=0, atol=1e-3)
    assert np.abs(found[1]).max() <= 180


def test_a_place_is_hidden_behind_returns_that_are_not_clutter():
    rng = np.random.default_rng(0)
    returns_m, places_m, is_clutter = vectors(rng, 20, 300), vectors(rng, 30, 200), rng.random(300) < 0.3
    points_m = np.array([returns_m.real, returns_m.imag, np.zeros(300)], np.float32)
    shadows = find_shadows([Measurements(VIEW, [], points_m, is_clutter, dense=True)], SensorNumbers())
    turns_deg = np.degrees(np.abs(np.angle(places_m[:, None] / returns_m)))
    is_before = ~is_clutter & (np.abs(returns_m) < np.abs(places_m)[:, None] - 2)
    found = are_hidden(shadows, places_m + complex(*VIEW.position_m), np.ones(200))
    assert found[(is_before & (turns_deg < 0.39)).any(axis=1)].all() and found.any()
    assert not found[~(is_before & (turns_deg < 0.81)).any(axis=1)].any()


def test_columns_hold_the_heights_of_each_objects_returns_by_cell():
    rng, scratch = np.random.default_rng(0), np.zeros(SIDE**2, np.int32)
    labels = rng.integers(-1, 4, 2000).astype(np.int32)
    points_m = (rng.uniform(0, [1, 1, 2], (2000, 3)) + np.outer(labels, [2, -3, 0])).T.astype(np.float32, order="C")
    columns, starts = find_columns(points_m, labels, VIEW.position_m, np.array([0.0, 0.0, -0.5]), scratch)
    cells = np.floor((points_m[:2].T + VIEW.position_m) / CELL_M)
    for label in range(4):
        own = columns[starts[label] : starts[label + 1]]
        assert len(own) == len(np.unique(cells[labels == label], axis=0))
        for column in own:
            heights_m = points_m[2, (cells == np.floor(column[:2] / CELL_M)).all(axis=1)] + 0.5
            assert column[2:] == pytest.approx([heights_m.min(), heights_m.max()])
    assert not scratch.any()


@pytest.mark.parametrize("radius", [0, 1, 3, 4])
def test_the_scans_near_a_place_are_those_of_the_cells_round_it(radius):
    rng, footprints = np.random.default_rng(radius), np.zeros(SIDE**2, np.uint32)
    returns_m = rng.uniform(-6, 6, (SCANS, 60, 4))
    for slot, columns in enumerate(returns_m):
        replace_scan(footprints, np.empty((0, 4)), columns, slot)
    for place_m in rng.uniform(-6, 6, (200, 2)):
        steps = np.abs(np.floor(returns_m[..., :2] / CELL_M) - np.floor(place_m / CELL_M)).max(axis=2).min(axis=1)
        assert scans_near(footprints, *place_m, radius) == (1 << np.flatnonzero(steps <= radius)).sum()


@pytest.mark.parametrize("seed", range(4))
def test_an_end_is_the_furthest_column_with_the_heights_near_it(seed):
    rng, outward = np.random.default_rng(seed), np.exp(1j * seed)
    columns = rng.uniform([0, 0, 0, 1], [10 * seed + 1, 3, 1, 2], (200, 4))
    places_m = columns[:, :2] @ (1, 1j)
    along_m = (places_m / outward).real
    near = columns[along_m >= along_m.max() - min(2.0, CELL_M + 0.1 * np.ptp(along_m))]
    expected = places_m[along_m.argmax()], near[:, 2].min(), near[:, 3].max(), np.ptp(columns[:, 2:])
    assert _find_end(columns, outward) == pytest.approx(expected)


def test_registration_finds_the_velocity_that_laid_the_footprints():
    rng, footprints, ages_s = np.random.default_rng(0), np.zeros(SIDE**2, np.uint32), np.arange(SCANS) / 10
    places_m, velocity_mps = rng.uniform(-3, 3, (16, 2)), np.array([1.3, -0.8])
    for slot, age_s in enumerate(ages_s):
        replace_scan(footprints, np.empty((0, 4)), np.tile(places_m - velocity_mps * age_s, 2), slot)
    samples, tried_mps = np.column_stack([places_m, np.zeros(16)]), vectors(rng, 1, 5)
    assert abs(register(samples, footprints, ages_s, 0j) - complex(*velocity_mps)) < 0.1

    expected, slots = np.zeros(5), np.flatnonzero(ages_s < SPAN_S)
    for tried, k, slot in np.ndindex(5, 16, len(slots)):
        place_m = (places_m[k] @ (1, 1j) - tried_mps[tried] * ages_s[slot]) / CELL_M
        rows, columns = np.add([[0, 1, -1, 0, 0], [0, 0, 0, 1, -1]], np.floor([[place_m.imag], [place_m.real]])).astype(
            int
        )
        hits = footprints[list(map(cell_at, rows, columns))] >> slot & 1
        expected[tried] += (slot > 0) * (hits[0] + hits.max()) / (2 * 16 * len(slots))
    np.testing.assert_allclose(match(samples, footprints, ages_s, tried_mps), expected)


@pytest.mark.parametrize("seed", range(6))
def test_columns_are_new_or_vacated_by_the_scans_that_had_returns_near_them(seed):
    """No beam is known here, so such a column stays unproven."""
    rng, footprints, newest_slot = np.random.default_rng(seed), np.zeros(SIDE**2, np.uint32), 5 * seed
    ages_s = (newest_slot - np.arange(SCANS)) % SCANS / 5
    by_age = [rng.uniform(-2, 2, (4 + 4 * seed, 4)) for _ in range(18)]  # The others are too old.
    for age, columns in enumerate(by_age):
        replace_scan(footprints, np.empty((0, 4)), columns, (newest_slot - age) % SCANS)
    held, groups = HeldScans.of(ages_s, newest_slot), [by_age[0], by_age[4]]
    changes = find_changes(new_rows(View, SCANS), footprints, held, groups, np.array([4]), np.array([0.1]))

    def ages_near(column):
        steps = [np.abs(np.floor(each[:, :2] / CELL_M) - np.floor(column[:2] / CELL_M)).max(axis=1) for each in by_age]
        return [age for age, each in enumerate(steps) if each.min() <= 1]

    is_new = [17 - max(ages_near(column)) > 18 // 4 for column in by_age[0]]
    is_vacated = [min(ages_near(column)) > 0 for column in by_age[4]]
    np.testing.assert_array_equal(changes.states_of(0), np.where(is_new + is_vacated, UNPROVEN, SAME))
    assert changes.stands[0] == (np.mean([max(ages_near(column)) / 5 > 1.45 for column in by_age[0]]) > 0.7)
    assert not changes.is_seen_to_move[0]
