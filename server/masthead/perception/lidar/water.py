"""Finds the water's surface and takes its returns out of a scan.

Calm water returns next to nothing, so the lowest points of a scan are often a kayak or a pontoon. The
surface therefore starts from attitude and mounting height. RANSAC may move it only within bounds, and
only on returns that are spread widely.
"""

import math
from dataclasses import dataclass, field

import numpy as np

from masthead.geometry import Bytes, Flags, Floats, Floats32, Ints
from masthead.jit import kernel_no_alloc
from masthead.perception.kernels import f32, u32
from masthead.perception.lanes import flagged
from masthead.perception.lidar.levelling import RETURN, LevelledScan
from masthead.perception.lidar.swell import CELL_M, HALF_SIDE, SIDE, follow_surface

MIN_MARGIN_M = 0.15
_MAX_MARGIN_M = 0.3  # in any sea, a pontoon 0.4 m high stays
_MAX_RISE_M = 0.2  # likewise, so that its deck is never taken for the surface
_MAX_DROP_M = 0.6  # heave and trim; a surface put too low erases nothing
_UNKNOWN_HEIGHTS_M = (0.2, 10.0)
_MIN_TILT_BOUND_RAD = math.radians(2)  # allows for a scanner mounted a little off
_FITTED_SIGMA_RAD = math.radians(0.15)
_FIT_RANGE_M = 40
_FLAT_M = 0.3
_INLIER_M = 0.1
_MIN_INLIERS = 60  # square metres, as there is one candidate in each
_MIN_INLIER_SHARE = 0.3
_MIN_SPREAD_M = 2.0
_REACH_IN_MEDIANS = math.sqrt(2)  # as for a disc that is evenly covered
_MAX_CANDIDATES = 600
_SAMPLED_POINTS = 8000
_TRIALS = 64
_BLOCK = 256  # points, whose intermediate values stay in the fastest cache


@dataclass(eq=False)
class Water:
    plane: Floats
    """z from the scanner is plane[0] * x + plane[1] * y + plane[2]."""
    margin_m: float
    sigma_rad: float
    """How far the plane may be tilted from the truth."""
    measured_to_m: float = 0.0
    """Returns confirmed the plane out to this range."""
    returns_to_m: float = 0.0
    """The water may still return out to this range."""
    swell_m: Floats32 = field(default_factory=lambda: np.zeros(SIDE**2, f32))
    """What `follow_surface` found, where returns confirmed the plane."""


def find_water(scan: LevelledScan, height_known: bool, attitude_sigma_rad: float) -> Water:
    height_m = float(scan.scanner_m[2])
    if height_known:
        lowest_m, highest_m = -height_m - _MAX_DROP_M, -height_m + _MAX_RISE_M
    else:
        lowest_m, highest_m = -_UNKNOWN_HEIGHTS_M[1], -_UNKNOWN_HEIGHTS_M[0]
    max_slope = math.tan(max(_MIN_TILT_BOUND_RAD, min(3 * attitude_sigma_rad, 0.3)))
    candidates = _candidates(scan, lowest_m, highest_m, max_slope)
    # Some plane always cuts a few decks and shores, so require a large share of the flat, low candidates.
    least_count = max(_MIN_INLIERS, int(candidates.shape[1] * (_MIN_INLIER_SHARE if height_known else 0.5)) + 1)
    if water := _fit(candidates, least_count, lowest_m, highest_m, max_slope, attitude_sigma_rad):
        water.swell_m = follow_surface(scan.points_m, scan.states, water.plane)
        return water
    if not height_known:
        return Water(np.array([0.0, 0.0, -2000.0]), 0.0, attitude_sigma_rad)  # erases nothing
    return Water(np.array([0.0, 0.0, -height_m]), MIN_MARGIN_M, attitude_sigma_rad)


def above_water(scan: LevelledScan, water: Water, ripples: Ints) -> tuple[Ints, Ints]:
    """Return the indices of the returns above the water, and of those that only the swell or `ripples` removed.

    The first kind are all that are not surely water or a mirror image. The second kind could be a beach, so nothing
    behind them is marked free.
    """
    is_above, is_shoal = np.empty((2, len(scan.states)), np.bool_)
    _above(
        scan.points_m, scan.states, ripples, water.plane, water.margin_m, 2 * water.sigma_rad, water.measured_to_m,
        water.swell_m, np.empty((2, _BLOCK), f32), np.empty(_BLOCK, u32), is_above, is_shoal,
    )  # fmt: skip
    return flagged(is_above), flagged(is_shoal)


def split_overhead(scan: LevelledScan, water: Water, indices: Ints, height_m: float) -> tuple[Ints, Ints]:
    """Splits the returns' indices into the others, and those that are surely more than `height_m` over the water."""
    low, high = np.empty((2, len(indices) + 1), np.int32)
    count = _split(scan.points_m, indices, water.plane, height_m, 2 * water.sigma_rad, water.measured_to_m, low, high)
    return low[: len(indices) - count], high[:count]


def mirrored_up(points_m: Floats32, water: Water) -> Floats32:
    """Mirrors those of the points (3, n) that are under the water, in place. A bridge's image must not stand in it."""
    _mirror_up(points_m, water.plane)
    return points_m


def _candidates(scan: LevelledScan, lowest_m: float, highest_m: float, max_slope: float) -> Floats:
    """One return (3, n) from each flat square metre where the surface could be, so that near ones do not outvote far.

    Walls and their mirror images cross every plane, and would support any.
    """
    squares, stride = (2 * _FIT_RANGE_M) ** 2, 1 + 2 * (len(scan.states) // (2 * _SAMPLED_POINTS))
    slots, found = np.full(squares, -1, np.int32), np.empty((squares, 5), f32)
    count = _find_flat(scan.points_m, scan.states, stride, lowest_m, highest_m, max_slope, slots, found)
    return np.ascontiguousarray(found[: count : 1 + count // _MAX_CANDIDATES, :3].T, np.float64)


def _fit(
    candidates: Floats, least_count: int, lowest_m: float, highest_m: float, max_slope: float, attitude_sigma_rad: float
) -> Water | None:
    """The best plane, if its inliers are many and wide."""
    if candidates.shape[1] < least_count:
        return None
    plane, ranges_m = np.array([0.0, 0.0, 1e9]), np.empty(candidates.shape[1])
    _ransac(candidates, lowest_m, highest_m, max_slope, plane)
    count, spread_m2, mean_height_m = _refine(candidates, plane)
    if count < least_count or not spread_m2 >= _MIN_SPREAD_M**2:
        return None
    if max(plane[2], mean_height_m) > highest_m or math.hypot(plane[0], plane[1]) > max_slope:
        return None
    count, roughness_m = _measure_inliers(candidates, plane, ranges_m)
    ranges_m[:count].sort()
    # A few inliers are on far things that cut the plane, so the furthest does not show how far it is right.
    median_m, furthest_m = (ranges_m.item((count - 1) // 2) + ranges_m.item(count // 2)) / 2, ranges_m.item(count - 1)
    reach_m = min(furthest_m, _REACH_IN_MEDIANS * median_m)
    # A long wave tilts all the water that returns, and more returns do not average that out.
    sigma_rad = max(_FITTED_SIGMA_RAD, min(roughness_m / reach_m, attitude_sigma_rad))
    margin_m = min(max(2.5 * roughness_m, MIN_MARGIN_M), _MAX_MARGIN_M)
    return Water(plane, margin_m, sigma_rad, reach_m, furthest_m)


@kernel_no_alloc
def _find_flat(
    points: Floats32,
    states: Bytes,
    stride: int,
    lowest: float,
    highest: float,
    max_slope: float,
    slots: Ints,
    found: Floats32,
) -> int:
    """A row of `found` is x, y, z, and its square's least and greatest z. Returns the number of rows."""
    count = 0
    for index in range(0, len(states), stride):
        i = u32(index)
        x, y, z = points[0, i], points[1, i], points[2, i]
        if (states[i] == RETURN) & (max(abs(x), abs(y)) < _FIT_RANGE_M - 1):
            square = u32(int(y + _FIT_RANGE_M) * 2 * _FIT_RANGE_M + int(x + _FIT_RANGE_M))
            if slots[square] < 0:
                found[count, 0], found[count, 1], found[count, 2], found[count, 3], found[count, 4] = x, y, z, z, z
                slots[square], count = count, count + 1
            slot = u32(slots[square])
            found[slot, 3], found[slot, 4] = min(found[slot, 3], z), max(found[slot, 4], z)
    kept = 0
    for k in range(count):
        x, y, z, is_flat = found[k, 0], found[k, 1], found[k, 2], found[k, 4] - found[k, 3] < _FLAT_M
        slack = _INLIER_M + max_slope * math.sqrt(x * x + y * y)
        found[u32(kept), 0], found[u32(kept), 1], found[u32(kept), 2] = x, y, z
        kept += is_flat & (z > lowest - slack) & (z < highest + slack)
    return kept


@kernel_no_alloc
def _ransac(points: Floats, lowest: float, highest: float, max_slope: float, plane: Floats) -> None:
    x, y, z, best_count, seed = points[0], points[1], points[2], 0, 1  # the same scan gives the same plane
    for _ in range(_TRIALS):
        p = q = r = u32(0)
        for _ in range(3):
            seed = seed * 48271 % 2147483647
            p, q, r = q, r, u32(seed % len(x))
        qx, qy, qz, rx, ry, rz = x[q] - x[p], y[q] - y[p], z[q] - z[p], x[r] - x[p], y[r] - y[p], z[r] - z[p]
        area = qx * ry - qy * rx
        a, b = (qz * ry - rz * qy) / area, (rz * qx - qz * rx) / area
        c = z[p] - a * x[p] - b * y[p]
        if (abs(area) >= 1.0) & (a * a + b * b <= max_slope * max_slope) & (lowest <= c) & (c <= highest):
            count = 0
            for i in range(len(x)):
                count += abs(z[i] - a * x[i] - b * y[i] - c) < _INLIER_M
            if count > best_count:
                plane[0], plane[1], plane[2], best_count = a, b, c, count


@kernel_no_alloc
def _refine(points: Floats, plane: Floats) -> tuple[int, float, float]:
    """Fits `plane` to its inliers. Gives their count, least variance and mean height."""
    count = 0
    sx = sy = sz = xx = xy = yy = xz = yz = 0.0
    for i in range(points.shape[1]):
        x, y, z = points[0, i], points[1, i], points[2, i]
        if abs(z - plane[0] * x - plane[1] * y - plane[2]) < _INLIER_M:
            count, sx, sy, sz = count + 1, sx + x, sy + y, sz + z
            xx, xy, yy, xz, yz = xx + x * x, xy + x * y, yy + y * y, xz + x * z, yz + y * z
    x, y, z = sx / count, sy / count, sz / count
    xx, xy, yy, xz, yz = (
        xx / count - x * x,
        xy / count - x * y,
        yy / count - y * y,
        xz / count - x * z,
        yz / count - y * z,
    )
    plane[0], plane[1] = (yy * xz - xy * yz) / (xx * yy - xy * xy), (xx * yz - xy * xz) / (xx * yy - xy * xy)
    plane[2] = z - plane[0] * x - plane[1] * y
    return count, (xx + yy) / 2 - math.hypot((xx - yy) / 2, xy), z


@kernel_no_alloc
def _measure_inliers(points: Floats, plane: Floats, ranges: Floats) -> tuple[int, float]:
    """Lists the inliers' ranges. Gives their count, and the roughness of all that is near the plane."""
    count, near_count, squares = 0, 0, 0.0
    for i in range(len(ranges)):
        x, y = points[0, i], points[1, i]
        residual = abs(points[2, i] - plane[0] * x - plane[1] * y - plane[2])
        ranges[u32(count)], is_near = math.sqrt(x * x + y * y), residual < _MAX_MARGIN_M
        count, near_count, squares = (
            count + (residual < _INLIER_M),
            near_count + is_near,
            squares + is_near * residual * residual,
        )
    return count, math.sqrt(squares / max(near_count, 1))


@kernel_no_alloc
def _above(
    points: Floats32,
    states: Bytes,
    ripples: Ints,
    plane: Floats,
    margin: float,
    tilt_error: float,
    measured_to: float,
    swell: Floats32,
    heights: Floats32,
    cells: Ints,
    is_above: Flags,
    is_shoal: Flags,
) -> None:
    slope_x, slope_y, lowest, edge = f32(plane[0]), f32(plane[1]), f32(plane[2]) + f32(margin), f32(HALF_SIDE)
    clearances, levels = heights[0], heights[1]
    for start in range(0, len(states), _BLOCK):
        x, y, z, block = points[0, start:], points[1, start:], points[2, start:], states[start : start + _BLOCK]
        for i in range(len(block)):  # Arithmetic is kept apart from look-ups, so that it vectorizes.
            # At long range a small tilt error puts a whole object under the plane, so the threshold is lowered there.
            slack = f32(tilt_error) * max(np.sqrt(x[i] * x[i] + y[i] * y[i]) - f32(measured_to), f32(0))
            clearance = z[i] + slack - slope_x * x[i] - slope_y * y[i] - lowest
            # In this order, NaN is -edge.
            row = np.int32(min(edge, max(-edge, y[i] * f32(1 / CELL_M))) + edge + f32(0.5))
            column = np.int32(min(edge, max(-edge, x[i] * f32(1 / CELL_M))) + edge + f32(0.5))
            clearances[i], cells[i] = clearance if block[i] == RETURN else f32(-np.inf), row * np.int32(SIDE) + column
        for i in range(len(block)):
            levels[i] = swell[cells[i]]
        above, shoal = is_above[start:], is_shoal[start:]
        for i in range(len(block)):
            stands = clearances[i] > levels[i]
            above[i], shoal[i] = stands, (clearances[i] > f32(0)) & (not stands)
    for ripple in ripples:
        is_above[ripple], is_shoal[ripple] = False, is_shoal[ripple] | is_above[ripple]


@kernel_no_alloc
def _mirror_up(points: Floats32, plane: Floats) -> None:
    for i in range(points.shape[1]):
        surface = plane[0] * points[0, i] + plane[1] * points[1, i] + plane[2]
        points[2, i] = surface + abs(points[2, i] - surface)


@kernel_no_alloc
def _split(
    points: Floats32,
    indices: Ints,
    plane: Floats,
    height: float,
    tilt_error: float,
    measured_to: float,
    low: Ints,
    high: Ints,
) -> int:
    count = 0
    for k in range(len(indices)):
        i = low[u32(k - count)] = high[u32(count)] = u32(indices[k])
        x, y = points[0, i], points[1, i]
        error = tilt_error * max(math.sqrt(x * x + y * y) - measured_to, 0.0)
        count += points[2, i] - (plane[0] * x + plane[1] * y + plane[2]) > height + error
    return count
