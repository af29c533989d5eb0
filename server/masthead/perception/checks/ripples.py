"""Finds a sector in which rippled water has stopped returning at once.

Wind dies down over seconds, so such a sector is blind, even if no thing was ever seen in it.
"""

from collections import deque
from typing import NamedTuple

import numpy as np

from masthead.geometry import Flags, Floats, Floats32
from masthead.perception.arcs import number_arcs
from masthead.perception.coverage import Beams

_MIN_SQUARES = 20  # Chance, or a wave's trough, silences fewer in one arc.
_SURE_SCANS = 4  # A lost packet silences an arc too, but not the same one each time.
_LASTING_SHARE = 0.5
_INSIDE_SLOPE = 0.05  # Water returns only to steep beams, and a roll lifts the lowest of them off it.


class Silenced(NamedTuple):
    """Both are for each degree of azimuth in the housing."""

    now: Flags
    """The arcs that this scan shows nothing of."""
    lost_at_m: Floats
    """Where that has lasted: the range of the nearest water that returned. Elsewhere infinite."""


class Ripples:
    def __init__(self) -> None:
        self._squares_m: deque[Floats] = deque(maxlen=_SURE_SCANS)  # (3, n), from the scanner
        self._silent_scans = np.zeros(360, np.int64)

    def update(self, beams: Beams, furthest_m: Floats32) -> Silenced:
        """`furthest_m` is the scan's furthest return for each degree, or 0."""
        self._silent_scans = (self._silent_scans + 1) * (furthest_m == 0)
        now, lost_at_m, present_m = np.zeros(360, np.bool_), np.full(360, np.inf), _water_squares_m(beams)
        for scans, squares_m in enumerate(reversed(self._squares_m), start=1):
            if squares_m.shape[1] >= _MIN_SQUARES:
                arcs, lost_m, elsewhere = _silenced(squares_m, beams, self._silent_scans >= scans)
                now |= arcs
                # If the ripples have faded elsewhere too, the boat has come into calm water.
                if scans == _SURE_SCANS and present_m.shape[1] >= _LASTING_SHARE * elsewhere:
                    lost_at_m = lost_m
        self._squares_m.append(present_m)
        return Silenced(now, lost_at_m)


def _water_squares_m(beams: Beams) -> Floats:
    """The squares with several returns from the water. A lone one may be rain."""
    (_, x_m, y_m, low_m, high_m, counts), (slope_x, slope_y, depth_m) = beams.stacks, beams.surface.plane
    water_m, margin_m = slope_x * x_m + slope_y * y_m + depth_m, beams.surface.margin_m
    is_water = (high_m < water_m + margin_m) & (low_m > water_m - 2 * margin_m) & (counts > 1)
    return np.array([x_m[is_water], y_m[is_water], low_m[is_water]], np.float64)


def _silenced(squares_m: Floats, beams: Beams, is_silent: Flags) -> tuple[Flags, Floats, int]:
    """The silent arcs in which beams reach many of these squares, and for each degree the range of the nearest.

    Last comes the number of squares outside those arcs.
    """
    x_m, y_m, z_m = beams.housing_from_world @ squares_m
    range_m, layout = np.hypot(x_m, y_m), beams.layout
    degrees = np.degrees(np.arctan2(y_m, x_m) + np.pi).astype(int) % 360
    rows = np.minimum(np.degrees(np.arctan2(z_m, range_m)) + 90, 179).astype(int)
    slopes = z_m / range_m
    is_inside = (slopes > layout.lowest_slope + _INSIDE_SLOPE) & (slopes < layout.highest_slope - _INSIDE_SLOPE)
    is_lost = is_inside & layout.open_directions[rows, degrees] & is_silent[degrees]
    lost_at_m = np.full(360, np.inf)
    if is_lost.sum() < _MIN_SQUARES:
        return np.zeros(360, np.bool_), lost_at_m, 0
    numbers = number_arcs(is_silent)
    arcs = is_silent & (np.bincount(numbers[degrees[is_lost]], minlength=numbers.max() + 1) >= _MIN_SQUARES)[numbers]
    is_lost &= arcs[degrees]
    np.minimum.at(lost_at_m, degrees[is_lost], range_m[is_lost])
    return arcs, lost_at_m, int((~arcs[degrees]).sum())
