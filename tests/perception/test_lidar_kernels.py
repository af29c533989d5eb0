"""The LiDAR stage's kernels against slow, obvious versions."""

import math
from itertools import pairwise

import numba
import numpy as np
import pytest
from scipy.ndimage import minimum_filter1d
from scipy.sparse.csgraph import connected_components
from scipy.spatial import ConvexHull

from masthead.geometry import Pose
from masthead.messages import Frame, ImuSample, LidarScan
from masthead.perception.arcs import least_around
from masthead.perception.checks import witnesses
from masthead.perception.checks.dimming import Dimming
from masthead.perception.coverage import SECTORS, SKYLINE_STEP_M, SKYLINE_STEPS, STACK_HALF_SIDE
from masthead.perception.extremes import extreme_keys
from masthead.perception.lanes import MAX_RUN, find_runs, flagged, run_extremes
from masthead.perception.lidar import links, piece_stats, rims, swell
from masthead.perception.lidar.leveller import Smear
from masthead.perception.lidar.levelling import HULL, MISSING, RETURN, Correction, LevelledScan, level
from masthead.perception.lidar.pattern import Spacing
from masthead.perception.lidar.pieces import relabel
from masthead.perception.lidar.returns import select
from masthead.perception.lidar.shadows import PendingShadows, cast_shadows
from masthead.perception.lidar.stacks import find_doubtful, stack
from masthead.perception.lidar.table import BORDER, build_table
from masthead.perception.lidar.water import Water, above_water, find_water, split_overhead
from masthead.perception.lidar.waterline import fit_waterline
from masthead.perception.ownship import Navigator
from tests.support import boat_rig

pytestmark = pytest.mark.parametrize("seed", range(3))
PLANE = np.array([0.004, -0.003, -2.0])
NONE = np.empty(0, np.int32)


def in_runs(rng, values):
    """Scanners give runs of neighbouring points, and the kernels have a path for them."""
    return np.repeat(values, rng.geometric(0.3, len(values)), axis=0)


def levelled(points_m, states=None):
    states = np.full(points_m.shape[1], RETURN, np.uint8) if states is None else states
    points_m = np.ascontiguousarray(points_m, np.float32)
    return LevelledScan(0.0, Pose(), np.array([3.25, -7.5, 2.0]), points_m.T, points_m, states, NONE)


def random_scan(rng):
    centres_m = in_runs(rng, rng.uniform([-70, -70, -3], [70, 70, 0], (1500, 3)))
    points_m = (centres_m + rng.normal(0, 0.15, centres_m.shape)).T
    states = rng.choice(np.array([MISSING, HULL, RETURN], np.uint8), len(centres_m), p=[0.05, 0.05, 0.9])
    return levelled(np.where(states == MISSING, np.nan, points_m), states)


def test_the_least_key_names_the_first_extreme_value(seed):
    values = np.random.default_rng(seed).choice([-1e6, -2.5, -1e-6, 0, 1e-6, 2.5, 1e6], 12).astype(np.float32)
    keys_of = numba.njit(lambda value, index: extreme_keys(value, index))
    least, greatest = np.min([keys_of(value, index) for index, value in enumerate(values)], axis=0) % 2**32
    assert (least, greatest) == (values.argmin(), values.argmax())


def test_flags_are_listed_at_every_length_and_density(seed):
    rng = np.random.default_rng(seed)
    for size in range(70):
        for share in (0, 0.1, 0.9, 1):
            flags = rng.random(size) < share
            assert flagged(flags).tolist() == np.flatnonzero(flags).tolist()


def test_runs_and_their_extremes(seed):
    rng = np.random.default_rng(seed)
    extremes_of = numba.njit(lambda values, start, stop: run_extremes(values, start, stop))
    for size in (0, 1, MAX_RUN - 1, MAX_RUN, MAX_RUN + 1, 500):
        keys = np.repeat(np.arange(size, dtype=np.int32), rng.geometric(0.1, size))[:size]
        starts, values = find_runs(keys).tolist(), rng.normal(size=size).astype(np.float32)
        assert starts == sorted({*range(0, size, MAX_RUN), *np.flatnonzero(np.diff(keys)) + 1, size})
        for start, stop in pairwise(starts):
            alone = np.full(size, np.nan, np.float32)  # What lies beside a run must not count.
            alone[start:stop] = run = values[start:stop]
            assert extremes_of(alone, start, stop) == (run.min(), run.max())


def test_least_around(seed):
    values = np.random.default_rng(seed).random(50, np.float32)
    for steps in range(12):
        np.testing.assert_array_equal(least_around(values, steps), minimum_filter1d(values, 2 * steps + 1, mode="wrap"))


def test_each_point_is_levelled_by_the_pose_at_its_own_time(seed):
    rng = np.random.default_rng(seed)
    offsets_s = in_runs(rng, rng.uniform(0, 0.1, 200)).astype(np.float32)
    xyz_m = rng.uniform(-20, 20, (len(offsets_s), 3)).astype(np.float32)
    xyz_m[::50] = np.nan
    scan = LidarScan("lidar", 0, xyz_m, time_offset_s=offsets_s)
    imu = [ImuSample("imu", k * 10**8, np.array([np.sin(0.02 * k), 0, 0, np.cos(0.02 * k)])) for k in range(2)]
    motion, mounting = Navigator(boat_rig()).update(Frame.of(0, [scan, *imu])), Pose(np.eye(3), np.array([1.0, 0, 2]))
    found = level(scan, mounting, np.array([[0, 0, 0, 15, 15, 15]], np.float32), motion, Correction())

    in_body_m, (rotations, translations_m) = mounting.apply(xyz_m), motion.poses_at(offsets_s.astype(float))
    expected_m = np.einsum("nij,nj->ni", rotations, in_body_m) + translations_m - found.scanner_m
    np.testing.assert_allclose(found.points_m.T, expected_m, atol=0.005)
    is_hull = ((in_body_m >= 0) & (in_body_m <= 15)).all(axis=1)
    np.testing.assert_array_equal(found.states, np.select([np.isnan(xyz_m[:, 0]), is_hull], [MISSING, HULL], RETURN))


def test_stacks_sum_up_their_squares(seed):
    scan = random_scan(np.random.default_rng(seed))
    stacked = stack(scan)
    (x_m, y_m, z_m), (numbers, *found) = scan.points_m, stacked.stacks
    columns, rows = np.floor(scan.points_m[:2] + (scan.scanner_m[:2, None] % 1 + STACK_HALF_SIDE).astype(np.float32))
    is_inside = (np.minimum(rows, columns) >= 0) & (np.maximum(rows, columns) < len(numbers))
    inside = np.flatnonzero(is_inside & (scan.states == RETURN) & (np.hypot(x_m, y_m) > 1))
    stack_of = numbers[rows[inside].astype(int), columns[inside].astype(int)]
    assert stack_of.min() == 0 and len(set(stack_of)) == len(found[0]) == (numbers >= 0).sum()
    for k, row in enumerate(np.transpose(found)):
        members = inside[stack_of == k]
        lowest = members[z_m[members].argmin()]
        assert row.tolist() == [x_m[lowest], y_m[lowest], z_m[lowest], z_m[members].max(), len(members)]

    # With a plane far overhead, every stack is either a ripple or sunken.
    doubtful = find_doubtful(scan, stacked, Water(np.array([0, 0, 9.0]), 0.15, 0.0, 20.0, 20.0), np.inf)
    is_sparse = stacked.stacks.counts[stack_of] < 3
    assert (doubtful.ripples.tolist(), doubtful.sunken.tolist()) == (
        inside[is_sparse].tolist(),
        inside[~is_sparse].tolist(),
    )


def test_the_water_is_fitted_by_least_squares(seed):
    rng = np.random.default_rng(seed)
    x_m, y_m = np.mgrid[-10:10, -10:10].reshape(2, -1) + 0.5
    z_m = PLANE @ [x_m, y_m, np.ones(400)] + rng.uniform(-0.01, 0.01, 400)
    water = find_water(levelled(np.array([x_m, y_m, z_m])), True, 0.01)
    np.testing.assert_allclose(
        water.plane, np.linalg.lstsq(np.column_stack([x_m, y_m, np.ones(400)]), z_m)[0], atol=1e-6
    )
    ranges_m = np.hypot(x_m, y_m)
    assert (water.measured_to_m, water.returns_to_m) == pytest.approx((2**0.5 * np.median(ranges_m), ranges_m.max()))


def test_returns_are_sorted_by_their_height_over_the_swell(seed):
    rng = np.random.default_rng(seed)
    scan, swell_m = random_scan(rng), rng.uniform(-0.3, 0.3, (swell.SIDE, swell.SIDE)).astype(np.float32)
    water, returns = Water(PLANE, 0.2, 0.002, 30.0, swell_m=swell_m.ravel()), np.flatnonzero(scan.states == RETURN)
    is_ripple = rng.random(len(returns)) < 0.1
    above, shoal = above_water(scan, water, returns[is_ripple])

    x_m, y_m, z_m = scan.points_m[:, returns]
    height_m, error_m = z_m - PLANE @ [x_m, y_m, np.ones(len(x_m))], 0.004 * np.maximum(np.hypot(x_m, y_m) - 30, 0)
    columns, rows = np.round(np.array([x_m, y_m]) / swell.CELL_M).astype(int) + swell.HALF_SIDE
    stands = height_m + error_m - 0.2 > swell_m[rows, columns]
    np.testing.assert_array_equal(above, returns[stands & ~is_ripple])
    np.testing.assert_array_equal(shoal, returns[np.where(stands, is_ripple, height_m + error_m > 0.2)])
    low, high = split_overhead(scan, water, returns.astype(np.int32), 1.0)
    assert (low.tolist(), high.tolist()) == (
        returns[height_m <= 1 + error_m].tolist(),
        returns[height_m > 1 + error_m].tolist(),
    )


def test_shadows(seed):
    rng = np.random.default_rng(seed)
    sectors, ranges_m, rises = rng.integers(0, SECTORS, 3000), rng.uniform(1, 150, 3000), rng.uniform(-1, 1, 3000)
    azimuths_rad = (sectors + rng.uniform(0.1, 0.9, 3000)) * 2 * np.pi / SECTORS - np.pi
    points_m = (ranges_m * np.array([np.cos(azimuths_rad), np.sin(azimuths_rad), rises])).astype(np.float32)
    is_clutter, is_solid, is_shoal = rng.integers(0, 4, 3000) == np.arange(3)[:, None]
    own_m, shoal_m = (np.ascontiguousarray(points_m[:, which]) for which in (~is_shoal, is_shoal))
    shadows = cast_shadows(own_m, is_clutter[~is_shoal], is_solid[~is_shoal], shoal_m, Smear(0.0, 0.0))

    for found_m, which in ((shadows.blocked_m, ~is_clutter), (shadows.hidden_m, is_solid)):
        expected_m = [ranges_m[which & (sectors == sector)].min(initial=np.inf) for sector in range(SECTORS)]
        np.testing.assert_allclose(found_m, expected_m, atol=1e-4)
    skyline, which = np.full((SECTORS, SKYLINE_STEPS), -np.inf), ~is_clutter & ~is_shoal
    steps = np.minimum(ranges_m // SKYLINE_STEP_M, SKYLINE_STEPS - 1).astype(int)
    np.maximum.at(skyline, (sectors[which], steps[which]), rises[which])
    np.testing.assert_allclose(shadows.skyline, np.maximum.accumulate(skyline, axis=1), atol=1e-5)


def test_pending_shadows_are_cast_once_and_only_when_asked_for(seed):
    points_m, flags, calls = np.full((3, 1), 5.0 + seed, np.float32), np.zeros(1, bool), []

    def cast():
        calls.append(cast_shadows(points_m, flags, flags, points_m[:, :0], Smear(0.0, 0.0)))
        return calls[-1]

    pending = PendingShadows(cast)
    assert not calls
    assert pending() is pending() is calls[0] and len(calls) == 1


def plain_links(table, clusters, noise_m):
    """Yields each pair of linked returns."""
    ranges_m, masks = table.ranges_m.astype(float), links._masks(table.spacing, table.width)

    def continues(*three):
        first, middle, last = ranges_m[list(three)]
        step_m, off_m = abs(last - middle), abs(middle - 2 / (1 / first + 1 / last))
        return min(three) >= 0 and step_m < 8 and off_m < min(noise_m, 0.15 * step_m) + 0.01 * step_m

    for i, cell in enumerate(table.cell_of_return):
        for mask in masks:
            found = table.cells[cell + mask.steps]
            if (j := found[k := (found >= 0).argmax()]) < 0:
                continue
            apart_m, along_m = math.dist(*table.points_m.T[[i, j]]), abs(ranges_m[i] - ranges_m[j])
            radius_m = min(mask.reaches[k] * ranges_m[i], max(0.4, 0.02 * ranges_m[i])) + noise_m
            is_steep = max(along_m - noise_m, 0) ** 2 * mask.least_tangent2 <= abs(apart_m**2 - along_m**2)
            if apart_m <= radius_m and is_steep and clusters[i] == clusters[j]:
                yield i, j
                if k == 0 and cell % 8:
                    break
            elif mask is masks[0] and k == 0:
                before, after = table.cells[[cell - 1, cell + 2]]
                if continues(before, i, j) and continues(i, j, after):
                    yield from ((i, before), (i, j), (i, after))


def test_pieces_are_the_connected_sets_of_the_links(seed):
    rng, step_rad = np.random.default_rng(seed), np.radians(0.5)
    rows, columns = np.mgrid[:8, 300:420].reshape(2, -1)  # across the seam astern
    # Patches of surface, some of them at a grazing angle, with holes and stray returns
    slopes = np.repeat(rng.choice([0, 0.0002, 0.002], 96), 10)
    ranges_m = 1 / (np.repeat(rng.choice([0.05, 0.052], 96), 10) + slopes * (columns % 10))
    ranges_m += rng.normal(0, 0.01, 960) + (rng.random(960) < 0.1)
    places_m = ranges_m * np.cos(rows * step_rad) * np.exp(1j * columns * step_rad)
    points_m = np.array([places_m.real, places_m.imag, ranges_m * np.sin(rows * step_rad)])
    chosen = rng.integers(0, 960, 1500).astype(np.int32)
    table = build_table(select(levelled(points_m), chosen, np.eye(3)), Spacing(step_rad, step_rad))
    cells = table.cells.reshape(-1, table.width)
    np.testing.assert_array_equal(cells, np.pad(cells[:, BORDER:-BORDER], ((0, 0), (BORDER, BORDER)), "wrap"))

    clusters = (table.points_m[1] > 4).astype(np.int32)
    is_linked = np.zeros((len(clusters), len(clusters)), bool)
    is_linked[tuple(np.transpose(list(plain_links(table, clusters, 0.09))))] = True
    pieces, count = links.link(table, clusters, 0.09)
    expected_count, expected = connected_components(is_linked, directed=False)
    assert count == expected_count and pieces.tolist() == expected.tolist()


def test_pieces_are_relabelled_and_measured(seed):
    rng = np.random.default_rng(seed)
    labels = in_runs(rng, rng.integers(-1, 6, 200)).astype(np.int32)
    pieces, count = relabel(labels, np.array([1, 0, 1, 1, 1, 1], bool), np.array([0, 1, 2, 0, 3, 5], np.int32))
    assert count == 3 and (pieces == np.array([0, -1, 1, 0, 0, 2, -1])[labels]).all()

    points_m = rng.normal(0, 10, (3, len(pieces))).astype(np.float32)
    for k, row in enumerate(piece_stats.measure_pieces(points_m, pieces, np.arange(3, dtype=np.int32), PLANE)):
        x, y, z = points_m[:, pieces == k].astype(float)
        spans = np.array([z - PLANE @ [x, y, np.ones(len(x))], x, y])
        sums = [len(x), k, x.sum(), y.sum(), x @ x, x @ y, y @ y, np.hypot(np.ptp(x), np.ptp(y))]
        np.testing.assert_allclose(row, [*spans.min(axis=1), *spans.max(axis=1), *sums])


def test_a_hull_grows_strip_by_strip_from_either_end(seed):
    rng = np.random.default_rng(seed)
    along_m = np.repeat(np.arange(30) * (rims.STRIP_M + 0.01), 4)
    samples = np.column_stack([along_m, rng.normal(0, 2, 120), np.zeros((120, 3))])
    keys, found = np.empty((rims.MAX_STRIPS, 2), np.int64), np.empty((2, rims.MAX_STRIPS, 3))
    size, *extent_m = rims.find_rims(samples, rng.permutation(120).astype(np.int32), 1.0, 0.0, keys, found)
    assert size == 30 and extent_m == pytest.approx(np.ptp(samples[:, :2], axis=0))
    for direction in (1.0, -1.0):
        areas_m2 = np.empty(size)
        rims.grow_hull(found, size, direction, np.empty((2, rims.MAX_STRIPS, 4)), areas_m2)
        for k in range(1, size - 1):
            xy_m = samples[direction * (along_m - along_m[4 * k]) <= 0, :2]
            assert areas_m2[k] == pytest.approx(ConvexHull(xy_m).volume + rims.STRIP_M * np.ptp(xy_m, axis=0).sum())


def test_a_waterline_far_from_the_expected_one_is_found(seed):
    rng = np.random.default_rng(seed)
    places_m = rng.uniform(15, 40, 30) * np.exp(1j * np.linspace(0, 6, 30))
    water_m = 0.03 * places_m.real - 0.02 * places_m.imag + 0.1
    lows_m, errors = water_m + 0.05 + rng.normal(0, 0.01, 30), np.tile([0.1, 0.06], (30, 1))
    feet = np.column_stack([places_m.real, places_m.imag, lows_m, lows_m + 2, errors, np.arange(30)])
    line = fit_waterline(feet, 0.002)
    assert line.is_unexpected and line.is_clear
    np.testing.assert_allclose(line.plane, [0.03, -0.02, 0.1], rtol=0.1)


def test_dimming_begins_where_returns_fall_short(seed):
    rng = np.random.default_rng(seed)
    edge_m, table = 4.0 * rng.integers(3, 12), np.zeros((400, witnesses.DUE + 1))
    table[:, [witnesses.COUNT, witnesses.HITS]], table[:, witnesses.RANGE] = 20, rng.uniform(2, 60, 400)
    table[:, witnesses.FOUND] = np.where(table[:, witnesses.RANGE] < edge_m, 18, 3)
    dimming = Dimming()
    dimming.update(0.0, table, table[:0])
    assert dimming.edge_m == edge_m
