"""Tests whether a past scan's beams went through the place where a column of returns is, or was."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from masthead.geometry import Flags, Floats, Floats32
from masthead.jit import kernel, kernel_no_alloc
from masthead.perception.coverage import BINS_PER_SLOPE, MAX_SLOPE, SECTORS, Beams
from masthead.perception.kernels import f32, fast_atan2, u32
from masthead.perception.motion.footprints import HIGH, LOW, SCANS, X, Y
from masthead.perception.world.beams import MIN_RANGE_M, aim, beams_between, is_open

_SLOPES, _SLOPE_STEP = 128, 0.006
_DEPTH_STEP_M, _NO_RETURN = 0.02, 2**16 - 1
_STANDING_M = 1.0  # A thing with a return this low is solid down to the water.
_WIDTH_M = 0.3  # of a column, for the chance that a scattered beam hits it
_HITS_PER_ROW, _MAX_HITS = 2.0, 3.0  # No one scan is proof, since its attitude may be wrong.
_MAX_PARALLAX_RAD = math.radians(4)
_LEVEL_M = 0.03

# The scanner's position, the water's plane and margin, one sigma of tilt, and the boat's travel in half a sweep.
_SCANNER_X, _SCANNER_Y, _SLOPE_X, _SLOPE_Y, _DEPTH, _MARGIN, _TILT, _TRAVEL, _SCATTERED = range(9)


class Views(NamedTuple):
    """Where the beams of each remembered scan went."""

    numbers: Floats
    housing_from_world: Floats32
    beams_below: Floats32
    open_directions: Flags
    depths: NDArray[np.uint16]
    """The range of the nearest return, by azimuth and slope in world."""

    @staticmethod
    def empty() -> "Views":
        return Views(
            np.zeros((SCANS, 9)),
            np.zeros((SCANS, 9), f32),
            np.zeros((SCANS, 2 * MAX_SLOPE * BINS_PER_SLOPE + 1), f32),
            np.zeros((SCANS, 180, 360), np.bool_),
            np.zeros((SCANS, SECTORS, _SLOPES), np.uint16),
        )

    def put(self, slot: int, scanner_m: Floats, travel_m: float, beams: Beams, points_m: Floats32) -> None:
        surface, layout = beams.surface, beams.layout
        errors = surface.margin_m, surface.tilt_error_rad / 2, travel_m
        self.numbers[slot] = *scanner_m.tolist(), *surface.plane.tolist(), *errors, layout.scattered
        self.housing_from_world[slot] = beams.housing_from_world.ravel()
        self.beams_below[slot], self.open_directions[slot] = layout.beams_below, layout.open_directions
        _fill_depths(self.depths[slot], points_m)


@kernel
def _fill_depths(depths: NDArray[np.uint16], points: Floats32) -> None:
    xs, ys, zs = points[0], points[1], points[2]
    pixels, steps = np.empty(len(xs), np.int32), np.empty(len(xs), np.uint16)
    for i in range(len(xs)):  # separate from the filling, so that it vectorizes
        distance = np.sqrt(xs[i] * xs[i] + ys[i] * ys[i]) + f32(1e-6)
        sector = min((fast_atan2(ys[i], xs[i]) + f32(math.pi)) * f32(SECTORS / math.tau), f32(SECTORS - 1))
        row = min(max(zs[i] / distance * f32(1 / _SLOPE_STEP) + f32(_SLOPES / 2), f32(0)), f32(_SLOPES - 1))
        pixels[i] = max(np.int32(sector), np.int32(0)) * np.int32(_SLOPES) + np.int32(row)
        steps[i] = np.int32(min(distance * f32(1 / _DEPTH_STEP_M), f32(_NO_RETURN)))
    flat = depths.reshape(-1)
    flat[:] = _NO_RETURN
    for i in range(len(xs)):
        flat[u32(pixels[i])] = min(flat[u32(pixels[i])], steps[i])


@kernel_no_alloc
def missed_hits(views: Views, slot: int, column: Floats, tolerance: float, level: bool) -> float:
    """How many of that scan's beams would have hit the column. 0 if anything stopped a beam at it or before it.

    A beam counts only if it passed below the column's top by more than the error of tilt. If `level`, one at the same
    height counts too, though it may have skimmed a deck.
    """
    numbers = views.numbers[slot]
    x, y = column[X] - numbers[_SCANNER_X], column[Y] - numbers[_SCANNER_Y]
    distance = math.sqrt(x * x + y * y)
    if distance < MIN_RANGE_M + tolerance:
        return 0.0
    water, error = numbers[_SLOPE_X] * x + numbers[_SLOPE_Y] * y + numbers[_DEPTH], numbers[_TILT] * distance
    inset = -error - _LEVEL_M if level else error
    lowest = numbers[_MARGIN] + error * (not level)  # A return from lower down would have been taken for water.
    bottom, top = lowest if column[LOW] < _STANDING_M else max(column[LOW] + inset, lowest), column[HIGH] - inset
    if top <= bottom:
        return 0.0

    azimuth, slope, gradient = aim(views.housing_from_world[slot], f32(x), f32(y), f32(water + bottom))
    count = beams_between(views.beams_below[slot], slope, gradient, f32(0), f32(top - bottom))
    span = tolerance / distance
    if count <= 0 or not is_open(views.open_directions[slot], azimuth, slope, f32(span)):
        return 0.0

    depths, per_rad, per_slope = views.depths[slot], SECTORS / math.tau, 1 / (distance * _SLOPE_STEP)
    first = int(min(max((water + bottom - error) * per_slope + _SLOPES / 2, 0), _SLOPES - 1))
    last = int(min(max((water + top + error) * per_slope + _SLOPES / 2, 0), _SLOPES - 1))
    around, beyond = fast_atan2(f32(y), f32(x)) + 3 * math.pi, (distance + tolerance) / _DEPTH_STEP_M
    # The boat moves during a sweep, so a nearer thing's shadow may truly lie to one side.
    reach = span + min(numbers[_TRAVEL] / MIN_RANGE_M, _MAX_PARALLAX_RAD)
    for sector in range(int((around - reach) * per_rad), int((around + reach) * per_rad) + 1):
        nearest = _NO_RETURN
        for row in range(first, last + 1):
            nearest = min(nearest, depths[u32(sector) % u32(SECTORS), u32(row)])
        if nearest < beyond:
            parallax = numbers[_TRAVEL] * (1 / (nearest * _DEPTH_STEP_M + 0.1) - 1 / distance)
            if (abs(sector + 0.5 - around * per_rad) - 0.5) / per_rad < span + max(parallax, 0.0):
                return 0.0
    hits: float = count * _WIDTH_M / distance if numbers[_SCATTERED] else count * _HITS_PER_ROW
    return min(hits, _MAX_HITS)
