"""Finds the water's surface and takes its returns out of a scan.

Calm water returns next to nothing, so the lowest points of a scan are often a kayak or a pontoon. The
surface therefore starts from attitude and mounting height. RANSAC may move it only within bounds, and
only on returns that are spread widely.
"""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from masthead.geometry import Bytes, Floats, Floats32, Ints
from masthead.jit import kernel
from masthead.perception.kernels import f32, fast_max, fast_min, u32
from masthead.perception.lidar.levelling import RETURN, LevelledScan
from masthead.perception.lidar.swell import CELL_M, HALF_SIDE, follow_surface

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
_TRIALS = 64


@dataclass(frozen=True, eq=False)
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
    swell_m: Floats32 = field(default_factory=lambda: np.empty((0, 0), np.float32))
    """What `follow_surface` found, where returns confirmed the plane."""

    def height_at(self, x_m: Floats, y_m: Floats) -> Floats:
        """The surface's z from the scanner."""
        z_m: Floats = self.plane[0] * x_m + self.plane[1] * y_m + self.plane[2]
        return z_m

    def height_error_m(self, range_m: Floats) -> Floats:
        """Return the bound on the error of the plane's height at a range."""
        return 2 * self.sigma_rad * np.maximum(range_m - self.measured_to_m, 0.0)


def find_water(scan: LevelledScan, height_known: bool, attitude_sigma_rad: float) -> Water:
    height_m = float(scan.scanner_m[2])
    if height_known:
        lowest_m, highest_m = -height_m - _MAX_DROP_M, -height_m + _MAX_RISE_M
    else:
        lowest_m, highest_m = -_UNKNOWN_HEIGHTS_M[1], -_UNKNOWN_HEIGHTS_M[0]
    max_slope = math.tan(max(_MIN_TILT_BOUND_RAD, min(3 * attitude_sigma_rad, 0.3)))
    candidates = _candidates(scan.points_m, scan.states, lowest_m, highest_m, max_slope)
    if len(candidates) >= _MIN_INLIERS:
        fitted = _fit(candidates, lowest_m, highest_m, max_slope, attitude_sigma_rad)
        # Some plane always cuts a few decks and shores, so require a large share of the flat, low candidates.
        if fitted and fitted[1] > len(candidates) * (_MIN_INLIER_SHARE if height_known else 0.5):
            return replace(fitted[0], swell_m=follow_surface(scan.points_m, scan.states, fitted[0].plane))
    if not height_known:
        return Water(np.array([0.0, 0.0, -2000.0]), 0.0, attitude_sigma_rad)  # erases nothing
    return Water(np.array([0.0, 0.0, -height_m]), MIN_MARGIN_M, attitude_sigma_rad)


def above_water(scan: LevelledScan, water: Water) -> tuple[Ints, Ints]:
    """Return the indices of the returns above the water, and of those that only the swell model removed.

    The first kind are all that are not surely water or a mirror image. The second kind could be a beach, so nothing
    behind them is marked free.
    """
    slope_x, slope_y, z_m = water.plane.astype(f32)
    lowest_m, tilt_error = f32(z_m + water.margin_m), f32(2 * water.sigma_rad)
    return _above(
        scan.points_m, scan.states, slope_x, slope_y, lowest_m, tilt_error, f32(water.measured_to_m), water.swell_m
    )


def _fit(
    candidates: Floats, lowest_m: float, highest_m: float, max_slope: float, attitude_sigma_rad: float
) -> tuple[Water, int] | None:
    """The best plane and its number of inliers, if they are many and wide."""
    plane = _ransac(candidates, lowest_m, highest_m, max_slope)
    count, spread_m2, mean_height_m, roughness_m = _refine(candidates, plane)
    if count < _MIN_INLIERS or spread_m2 < _MIN_SPREAD_M**2:
        return None
    if max(plane[2], mean_height_m) > highest_m or math.hypot(plane[0], plane[1]) > max_slope:
        return None
    # A few inliers are on far things that cut the plane, so the furthest does not show how far it is right.
    x_m, y_m, z_m = candidates.T
    ranges_m = np.hypot(x_m, y_m)[np.abs(z_m - plane[0] * x_m - plane[1] * y_m - plane[2]) < _INLIER_M]
    reach_m = float(min(ranges_m.max(), _REACH_IN_MEDIANS * np.median(ranges_m)))
    # A long wave tilts all the water that returns, and more returns do not average that out.
    sigma_rad = max(_FITTED_SIGMA_RAD, min(roughness_m / reach_m, attitude_sigma_rad))
    margin_m = min(max(2.5 * roughness_m, MIN_MARGIN_M), _MAX_MARGIN_M)
    return Water(plane, margin_m, sigma_rad, reach_m, float(ranges_m.max())), count


@kernel
def _refine(points: Floats, plane: Floats) -> tuple[int, float, float, float]:
    """Fits `plane` to its inliers. Gives their count, least variance, mean height and roughness."""
    x, y, z = points[:, 0], points[:, 1], points[:, 2]
    inliers = np.abs(z - plane[0] * x - plane[1] * y - plane[2]) < _INLIER_M
    if inliers.sum() < _MIN_INLIERS:
        return 0, 0.0, 0.0, 0.0
    mean_x, mean_y, mean_z = x[inliers].mean(), y[inliers].mean(), z[inliers].mean()
    dx, dy, dz = x[inliers] - mean_x, y[inliers] - mean_y, z[inliers] - mean_z
    xx, xy, yy, xz, yz = (dx * dx).mean(), (dx * dy).mean(), (dy * dy).mean(), (dx * dz).mean(), (dy * dz).mean()
    plane[0], plane[1] = (yy * xz - xy * yz) / (xx * yy - xy * xy), (xx * yz - xy * xz) / (xx * yy - xy * xy)
    plane[2] = mean_z - plane[0] * mean_x - plane[1] * mean_y
    residuals = z - plane[0] * x - plane[1] * y - plane[2]
    near = np.abs(residuals) < _MAX_MARGIN_M
    roughness = math.sqrt((near * residuals**2).sum() / max(near.sum(), 1))
    return len(dx), (xx + yy) / 2 - math.hypot((xx - yy) / 2, xy), mean_z, roughness


@kernel
def _candidates(points: Floats32, states: Bytes, lowest: float, highest: float, max_slope: float) -> Floats:
    """One return from each flat square metre where the surface could be, so that near ones do not outvote far.

    Walls and their mirror images cross every plane, and would support any.
    """
    side = 2 * _FIT_RANGE_M
    slots = np.full((side, side), -1, np.int32)
    found = np.empty((side * side, 5))  # x, y, z, and the cell's least and greatest z
    count = 0
    for i in range(0, len(states), 1 + 2 * (len(states) // 16_000)):
        x, y, z = points[0, i], points[1, i], points[2, i]
        if states[i] != RETURN or max(abs(x), abs(y)) >= _FIT_RANGE_M - 1:
            continue
        row, column = int(y + _FIT_RANGE_M), int(x + _FIT_RANGE_M)
        slot = slots[row, column]
        if slot < 0:
            slots[row, column] = count
            found[count, 0], found[count, 1], found[count, 2:] = x, y, z
            count += 1
        else:
            found[slot, 3], found[slot, 4] = (
                fast_min(found[slot, 3], np.float64(z)),
                fast_max(found[slot, 4], np.float64(z)),
            )
    heights = found[:count, 2]
    slack = _INLIER_M + max_slope * np.sqrt(found[:count, 0] ** 2 + found[:count, 1] ** 2)
    flat = found[:count, 4] - found[:count, 3] < _FLAT_M
    chosen = np.flatnonzero(flat & (heights > lowest - slack) & (heights < highest + slack))
    return np.ascontiguousarray(found[chosen][:: 1 + len(chosen) // _MAX_CANDIDATES, :3])


@kernel
def _ransac(points: Floats, lowest: float, highest: float, max_slope: float) -> Floats:
    best, best_count = np.array([0.0, 0.0, 1e9]), 0
    picks = np.empty(3, np.int64)
    seed = 1  # the same scan gives the same plane
    for _ in range(_TRIALS):
        for k in range(3):
            seed = seed * 48271 % 2147483647
            picks[k] = seed % len(points)
        p, q, r = points[picks[0]], points[picks[1]], points[picks[2]]
        area = (q[0] - p[0]) * (r[1] - p[1]) - (q[1] - p[1]) * (r[0] - p[0])
        if abs(area) < 1.0:
            continue
        a = ((q[2] - p[2]) * (r[1] - p[1]) - (r[2] - p[2]) * (q[1] - p[1])) / area
        b = ((r[2] - p[2]) * (q[0] - p[0]) - (q[2] - p[2]) * (r[0] - p[0])) / area
        c = p[2] - a * p[0] - b * p[1]
        if a * a + b * b > max_slope**2 or not lowest <= c <= highest:
            continue
        count = 0
        for i in range(len(points)):
            count += abs(points[i, 2] - a * points[i, 0] - b * points[i, 1] - c) < _INLIER_M
        if count > best_count:
            best[0], best[1], best[2], best_count = a, b, c, count
    return best


@kernel
def _above(
    points: Floats32,
    states: Bytes,
    slope_x: np.float32,
    slope_y: np.float32,
    lowest: np.float32,
    tilt_error: np.float32,
    measured_to: np.float32,
    swell: Floats32,
) -> tuple[Ints, Ints]:
    x, y, z = points[0], points[1], points[2]
    clearances, cells = np.empty(len(states), f32), np.empty(len(states), u32)
    edge, side = f32(HALF_SIDE), np.int32(2 * HALF_SIDE + 1)
    for i in range(len(states)):
        # At long range a small tilt error puts a whole object under the plane, so the threshold is lowered there.
        slack = tilt_error * fast_max(np.sqrt(x[i] * x[i] + y[i] * y[i]) - measured_to, f32(0))
        clearance = z[i] + slack - slope_x * x[i] - slope_y * y[i] - lowest
        clearances[i] = clearance if states[i] == RETURN else f32(-np.inf)
        row = np.int32(fast_min(fast_max(y[i] * f32(1 / CELL_M), -edge), edge) + edge + f32(0.5))
        column = np.int32(fast_min(fast_max(x[i] * f32(1 / CELL_M), -edge), edge) + edge + f32(0.5))
        cells[i] = row * side + column if (states[i] == RETURN) & (swell.size > 0) else 0
    levels = swell.ravel() if swell.size else np.zeros(1, f32)
    above, shoal = np.empty(len(states) + 1, np.int32), np.empty(len(states) + 1, np.int32)
    above_count, shoal_count = 0, 0
    for i in range(len(states)):
        above[u32(above_count)], shoal[u32(shoal_count)] = i, i
        stands = clearances[i] > levels[cells[i]]
        above_count += stands
        shoal_count += (clearances[i] > 0) & (not stands)
    return above[:above_count], shoal[:shoal_count]
