"""Tests whether past scans' beams went through the place where a column of returns is, or was."""

import math

import numpy as np
from numpy.typing import NDArray

from masthead.geometry import Floats, Floats32, Ints
from masthead.jit import kernel_no_alloc
from masthead.perception.coverage import BINS_PER_SLOPE, MAX_SLOPE, SECTORS, Beams
from masthead.perception.kernels import f32, fast_atan2, u32
from masthead.perception.motion.footprints import HIGH, LOW, X, Y
from masthead.perception.records import Rows
from masthead.perception.world.beams import MIN_RANGE_M, aim, beams_between, is_open

SURE_HITS = 5.0
"""A place is empty if this many beams that would have hit a thing there went on."""

_SLOPES, _SLOPE_STEP = 128, 0.006
_DEPTH_STEP_M, _NO_RETURN = 0.02, 2**16 - 1
_STANDING_M = 1.0  # A thing with a return this low is solid down to the water.
_WIDTH_M = 0.3  # of a column, for the chance that a scattered beam hits it
_HITS_PER_ROW, _MAX_HITS = 2.0, 3.0  # No one scan is proof, since its attitude may be wrong.
_MAX_PARALLAX_RAD = math.radians(4)
_LEVEL_M = 0.03


class View:
    """A record of where one scan's beams went."""

    scanner_x_m = scanner_y_m = 0.0
    slope_x = slope_y = depth_m = 0.0
    """The water's plane."""
    margin_m = tilt_sigma_rad = 0.0
    travel_m = 0.0
    """How far the boat goes in half a sweep."""
    is_scattered = False
    housing_from_world = np.zeros(9, f32)
    beams_below = np.zeros(2 * MAX_SLOPE * BINS_PER_SLOPE + 1, f32)
    open_directions = np.zeros((180, 360), np.uint8)  # Numba takes no flags in a record's array.
    depths = np.zeros(SECTORS * _SLOPES, np.uint16)
    """The range of the nearest return, by azimuth and then by slope in world."""


def record_view(view: View, scanner_m: Floats, travel_m: float, beams: Beams, points_m: Floats32) -> None:
    surface, layout = beams.surface, beams.layout
    view.scanner_x_m, view.scanner_y_m = scanner_m.tolist()
    view.slope_x, view.slope_y, view.depth_m = surface.plane.tolist()
    view.margin_m, view.tilt_sigma_rad, view.travel_m = surface.margin_m, surface.tilt_error_rad / 2, travel_m
    view.is_scattered, view.housing_from_world[:] = layout.scattered, beams.housing_from_world.ravel()
    view.beams_below[:], view.open_directions[:] = layout.beams_below, layout.open_directions
    view.depths.fill(_NO_RETURN)
    _fill_depths(view.depths, points_m, np.empty(points_m.shape[1], u32), np.empty(points_m.shape[1], np.uint16))


@kernel_no_alloc
def _fill_depths(depths: NDArray[np.uint16], points: Floats32, pixels: Ints, steps: NDArray[np.uint16]) -> None:
    for i in range(len(pixels)):  # separate from the filling, so that it vectorizes
        x, y, z = points[0, i], points[1, i], points[2, i]
        distance = np.sqrt(x * x + y * y) + f32(1e-6)
        sector = min((fast_atan2(y, x) + f32(math.pi)) * f32(SECTORS / math.tau), f32(SECTORS - 1))
        row = min(max(z / distance * f32(1 / _SLOPE_STEP) + f32(_SLOPES / 2), f32(0)), f32(_SLOPES - 1))
        pixels[i] = np.int32(max(sector, f32(0))) * np.int32(_SLOPES) + np.int32(row)
        steps[i] = np.int32(min(distance * f32(1 / _DEPTH_STEP_M), f32(_NO_RETURN)))
    for i in range(len(pixels)):
        depth = depths[pixels[i]]
        depths[pixels[i]] = steps[i] if steps[i] < depth else depth


def missed_hits(views: Rows, columns: Floats, scans: Ints, tolerances_m: Floats, *, level: bool) -> Floats:
    """For each column, how many beams of its `scans` would have hit it. The count stops once it is sure.

    `scans` have a bit for each view. A scan counts for nothing if anything stopped a beam at the column or before it.
    A beam counts only if it passed below the column's top by more than the error of tilt. If `level`, one at the same
    height counts too, though it may have skimmed a deck.
    """
    hits = np.zeros(len(columns))
    _count_hits(views, columns, scans, tolerances_m, level, hits)
    return hits


@kernel_no_alloc
def _count_hits(views: Rows, columns: Floats, scans: Ints, tolerances: Floats, level: bool, hits: Floats) -> None:
    for slot in range(len(views)):
        view: View = views[slot]
        for k in range(len(columns)):
            if not scans[k] >> slot & 1 or hits[k] >= SURE_HITS:
                continue
            x, y, low = columns[k, X] - view.scanner_x_m, columns[k, Y] - view.scanner_y_m, columns[k, LOW]
            distance = math.sqrt(x * x + y * y)
            water, error = view.slope_x * x + view.slope_y * y + view.depth_m, view.tilt_sigma_rad * distance
            inset = -error - _LEVEL_M if level else error
            lowest = view.margin_m + error * (not level)  # A return from lower down would have been taken for water.
            bottom, top = lowest if low < _STANDING_M else max(low + inset, lowest), columns[k, HIGH] - inset
            if distance < MIN_RANGE_M + tolerances[k] or top <= bottom:
                continue
            if _is_stopped(view, x, y, water + bottom - error, water + top + error, tolerances[k]):
                continue
            azimuth, slope, gradient = aim(view.housing_from_world, f32(x), f32(y), f32(water + bottom))
            count = beams_between(view.beams_below, slope, gradient, f32(0), f32(top - bottom))
            if count > 0 and is_open(view.open_directions, azimuth, slope, f32(tolerances[k] / distance)):
                hits[k] += min(count * (_WIDTH_M / distance if view.is_scattered else _HITS_PER_ROW), _MAX_HITS)


@kernel_no_alloc
def _is_stopped(view: View, x: float, y: float, bottom: float, top: float, tolerance: float) -> bool:
    """Whether a beam towards that place, between those heights from the scanner, returned from it or before it."""
    distance, per_rad = math.sqrt(x * x + y * y), SECTORS / math.tau
    per_slope, span = 1 / (distance * _SLOPE_STEP), tolerance / distance
    first = int(min(max(bottom * per_slope + _SLOPES / 2, 0.0), _SLOPES - 1.0))
    last = int(min(max(top * per_slope + _SLOPES / 2, 0.0), _SLOPES - 1.0))
    around, beyond = fast_atan2(f32(y), f32(x)) + 3 * math.pi, (distance + tolerance) / _DEPTH_STEP_M
    middle = int(around * per_rad)
    start = u32(middle) % u32(SECTORS) * _SLOPES
    for pixel in range(start + first, start + last + 1):  # The middle sector most often settles it.
        if view.depths[u32(pixel)] < beyond:
            return True
    # The boat moves during a sweep, so a nearer thing's shadow may truly lie to one side.
    reach = span + min(view.travel_m / MIN_RANGE_M, _MAX_PARALLAX_RAD)
    for sector in range(int((around - reach) * per_rad), int((around + reach) * per_rad) + 1):
        nearest, start = _NO_RETURN, u32(sector) % u32(SECTORS) * _SLOPES
        for pixel in range(start + first, start + last + 1):
            nearest = min(nearest, int(view.depths[u32(pixel)]))
        if nearest < beyond:
            parallax = view.travel_m * (1 / (nearest * _DEPTH_STEP_M + 0.1) - 1 / distance)
            if (abs(sector + 0.5 - around * per_rad) - 0.5) / per_rad < span + max(parallax, 0.0):
                return True
    return False
