"""Finds a sector in which rippled water has stopped returning at once.

Wind dies down over seconds, so such a sector is blind, even if no thing was ever seen in it.
"""

import math
from collections import deque
from typing import NamedTuple

import numpy as np

from masthead.geometry import Flags, Floats, Floats32, Ints
from masthead.jit import kernel_no_alloc
from masthead.perception.arcs import number_arcs
from masthead.perception.coverage import Beams
from masthead.perception.kernels import u32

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
        self._squares_m: deque[Floats] = deque(maxlen=_SURE_SCANS)  # (n, 3), from the scanner
        self._silent_scans = np.zeros(360, np.int64)

    def update(self, beams: Beams, furthest_m: Floats32) -> Silenced:
        """`furthest_m` is the scan's furthest return for each degree, or 0."""
        self._silent_scans = (self._silent_scans + 1) * (furthest_m == 0)
        now, lost_at_m, present_m = np.zeros(360, np.bool_), np.full(360, np.inf), _water_squares_m(beams)
        for scans, squares_m in enumerate(reversed(self._squares_m), start=1):
            if len(squares_m) >= _MIN_SQUARES and (found := _silenced(squares_m, beams, self._silent_scans >= scans)):
                arcs, lost_m, elsewhere = found
                now |= arcs
                # If the ripples have faded elsewhere too, the boat has come into calm water.
                if scans == _SURE_SCANS and len(present_m) >= _LASTING_SHARE * elsewhere:
                    lost_at_m = lost_m
        self._squares_m.append(present_m)
        return Silenced(now, lost_at_m)


def _water_squares_m(beams: Beams) -> Floats:
    """The squares with several returns from the water. A lone one may be rain."""
    squares_m = np.empty((len(beams.stacks.counts) + 1, 3))
    return squares_m[: _find_water(*beams.stacks[1:], beams.surface.plane, beams.surface.margin_m, squares_m)]


def _silenced(squares_m: Floats, beams: Beams, is_silent: Flags) -> tuple[Flags, Floats, int] | None:
    """The silent arcs in which beams reach many of these squares, and for each degree the range of the nearest.

    Last comes the number of squares outside those arcs.
    """
    if not np.count_nonzero(is_silent):
        return None
    layout, degrees, lost_m = beams.layout, np.empty(len(squares_m), np.int64), np.empty(len(squares_m))
    lost_count = _find_lost(
        squares_m.dot(beams.housing_from_world.T), layout.lowest_slope, layout.highest_slope, layout.open_directions,
        is_silent, degrees, lost_m,
    )  # fmt: skip
    if lost_count < _MIN_SQUARES:
        return None
    numbers, is_lost, lost_at_m = number_arcs(is_silent), np.isfinite(lost_m), np.full(360, np.inf)
    arcs = is_silent & (np.bincount(numbers[degrees[is_lost]], minlength=numbers.max() + 1) >= _MIN_SQUARES)[numbers]
    is_lost &= arcs[degrees]
    np.minimum.at(lost_at_m, degrees[is_lost], lost_m[is_lost])
    return arcs, lost_at_m, int((~arcs[degrees]).sum())


@kernel_no_alloc
def _find_water(
    xs: Floats32,
    ys: Floats32,
    lows: Floats32,
    highs: Floats32,
    counts: Floats32,
    plane: Floats,
    margin: float,
    squares: Floats,
) -> int:
    count = 0
    for k in range(len(xs)):
        water = plane[0] * xs[k] + plane[1] * ys[k] + plane[2]
        squares[u32(count), 0], squares[u32(count), 1], squares[u32(count), 2] = xs[k], ys[k], lows[k]
        count += (highs[k] < water + margin) & (lows[k] > water - 2 * margin) & (counts[k] > 1)
    return count


@kernel_no_alloc
def _find_lost(
    in_housing: Floats,
    lowest_slope: float,
    highest_slope: float,
    open_directions: Flags,
    is_silent: Flags,
    degrees: Ints,
    lost: Floats,
) -> int:
    """Fills in each square's degree, and its range if beams reach it but are silent. Returns how many are so lost."""
    count = 0
    for k in range(len(in_housing)):
        x, y, z = in_housing[k, 0], in_housing[k, 1], in_housing[k, 2]
        degree, distance = int(math.degrees(math.atan2(y, x) + math.pi)) % 360, math.sqrt(x * x + y * y)
        degrees[k], lost[k] = degree, np.inf
        is_inside = (z / distance > lowest_slope + _INSIDE_SLOPE) & (z / distance < highest_slope - _INSIDE_SLOPE)
        if (
            is_inside & is_silent[degree]
            and open_directions[min(int(math.degrees(math.atan2(z, distance)) + 90), 179), degree]
        ):
            lost[k], count = distance, count + 1
    return count
