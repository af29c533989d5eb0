"""Finds the feet of the things that stand in the water. They show its level, since calm water itself returns nothing.

The water lies just under a thing's lowest return. If the water is a mirror, it lies halfway between the lowest and the
highest. Or the thing hangs over the water, and says little. Upright faces are not used: a quay's wall and a hull can
lean by more than the error that is sought.
"""

import math
from typing import NamedTuple

import numpy as np

from masthead.geometry import Floats, Floats32, Ints
from masthead.jit import kernel_no_alloc, subroutine
from masthead.perception.lidar.stacks import StackedScan

X, Y, LOW, HIGH, GAP, SIGMA, THING = range(7)
"""A foot's columns: its place from the scanner, its lowest and highest return over the expected water, the gap to the
next beam down, its error, and a number that it shares with the other feet of its thing.
"""
MIN_FEET = 3
NOT_CREDIBLE, CREDIBLE, SHARED = range(3)
"""The last is for a plane on which many different things stand."""
_SECTORS = 36  # Each gives one foot, so that a near wall does not outvote far things.
_MIN_RETURNS, _MIN_AREA_M2, _MIN_WIDTH_M = 3, 0.03, 0.05  # Rain and spray are thinner.
_STANDING_M, _GRAZING_SLOPE = 0.25, 0.09  # A flat stack under steeper beams is a deck, or the water.
_UPRIGHT_M = 0.45
_MIN_RANGE_M = 8.0  # Nearer, the flare of a hull outweighs any likely tilt.
_RIPPLE_M, _BEAM_SIGMA_RAD = 0.05, math.radians(0.08)
# The chance of each explanation. The last two are for each metre of height.
_PLAIN, _MIRRORED, _PARTLY_MIRRORED, _HANGING, _SUNKEN = 0.35, 0.35, 0.2, 0.03, 0.015
_SAME_THING = 0.35  # a distance over the range
_PLAINLY_OFF_M, _AGREEING_SHARE, _MIN_LOWERED, _MIN_RAISING_THINGS = 0.15, 0.1, 2, 5
_MAX_RAISING_RAD = math.radians(4)
_BETTER = 3.0
_MAX_EXPONENT = 30.0  # so that a weight is never 0
_STRAIGHT, _MIN_WALL_M = 0.08, 2.0
_UNMIRRORED = 0.04  # of the height, since a mast may be missing from its mirror image


class RowGeometry(NamedTuple):
    """What is needed of the beam pattern."""

    up_in_housing: Floats  # the housing's z axis, in world
    lowest_sine: float  # A return below the first or above the second is at the edge of the view.
    highest_sine: float
    gap_rad: float  # between rows, or 0 for a pattern that does not repeat
    beam_sr: float


def find_feet(stacked: StackedScan, height_m: float, rows: RowGeometry) -> Floats:
    """In order of azimuth."""
    chosen, feet = np.full(_SECTORS, -1), np.empty((_SECTORS, THING + 1))
    _choose(*stacked.stacks[1:], height_m, rows.beam_sr, np.full((2, _SECTORS), np.inf), chosen)
    feet = feet[: _describe(*stacked.stacks, stacked.squares, chosen, height_m, *rows[:-1], feet)]
    _number_things(feet)
    return feet


@subroutine
def explain(feet: Floats, k: int, water: float) -> tuple[float, float, float]:
    """A foot's likelihood if the water is at this height, its weight as a mark of the water, and where it puts that."""
    low, high, gap, sigma = feet[k, LOW], feet[k, HIGH], feet[k, GAP], feet[k, SIGMA]
    under, middle = low - gap / 2, (low + high) / 2
    unmirrored, peak = _UNMIRRORED * (high - low), 1 / math.sqrt(math.tau)
    per_sigma, per_wide = 1 / sigma, 1 / math.sqrt(sigma * sigma + unmirrored * unmirrored)
    off_under, off_middle = (water - under) * per_sigma, (water - middle) * per_wide
    plain = _PLAIN * peak * per_sigma * math.exp(-min(off_under * off_under / 2, _MAX_EXPONENT))
    mirrored = _MIRRORED * peak * per_wide * math.exp(-min(off_middle * off_middle / 2, _MAX_EXPONENT))
    other = _HANGING if water < low else _PARTLY_MIRRORED / (high - low + 2 * sigma) if water < high else _SUNKEN
    total, plain, mirrored = plain + mirrored + other, plain * per_sigma * per_sigma, mirrored * per_wide * per_wide
    return total, (plain + mirrored) / total, (plain * under + mirrored * middle) / (plain + mirrored)


@kernel_no_alloc
def credibility(feet: Floats, waters: Floats, tilt: float) -> int:
    """Whether a plane is more than a beach or an overhang, whose feet are also higher than expected.

    Nothing but a wrong plane puts feet too low, so some must be, or else many things must agree. And a plane must not
    drown a thing that stood clear. `waters` are the plane's heights at the feet.
    """
    raised, lowered, agreeing_things, last_thing = 0, 0, 0, -1.0
    for k in range(len(feet)):
        water, sigma = waters[k], feet[k, SIGMA]
        if _STANDING_M < feet[k, HIGH] < water + _RIPPLE_M - sigma:
            return NOT_CREDIBLE
        likelihood, weight, _ = explain(feet, k, water)
        if weight * sigma * sigma > _AGREEING_SHARE:
            agreeing_things, last_thing = agreeing_things + (feet[k, THING] != last_thing), feet[k, THING]
            raised += water > _PLAINLY_OFF_M + sigma
            lowered += water < -_PLAINLY_OFF_M - sigma and likelihood > _BETTER * explain(feet, k, 0.0)[0]
    if agreeing_things >= _MIN_RAISING_THINGS and tilt < _MAX_RAISING_RAD:
        return SHARED
    return CREDIBLE if raised == 0 or lowered >= _MIN_LOWERED else NOT_CREDIBLE


@kernel_no_alloc
def _choose(
    xs: Floats32,
    ys: Floats32,
    lows: Floats32,
    highs: Floats32,
    counts: Floats32,
    height: float,
    beam_sr: float,
    slopes: Floats,
    chosen: Ints,
) -> None:
    """For each sector, the stack that reaches lowest in the view, since nothing hides its foot."""
    standing, ground = slopes[0], slopes[1]
    for k in range(len(xs)):
        distance, span = math.sqrt(xs[k] * xs[k] + ys[k] * ys[k]), highs[k] - lows[k]
        area, slope = counts[k] * distance * distance * beam_sr, np.float64(lows[k] / distance)
        if (counts[k] >= _MIN_RETURNS) & (area > _MIN_AREA_M2 + _MIN_WIDTH_M * span):
            sector = int((math.atan2(ys[k], xs[k]) / math.tau + 1) * _SECTORS) % _SECTORS
            if (span <= _STANDING_M) & (height >= _GRAZING_SLOPE * distance):
                ground[sector] = min(ground[sector], slope)
            elif slope < standing[sector]:
                chosen[sector], standing[sector] = k, slope
    for sector in range(_SECTORS):  # What is flat, with flat ground in front of it, is further up a beach.
        k = chosen[sector]
        if k >= 0 and ground[sector] < standing[sector] and highs[k] - lows[k] < _UPRIGHT_M:
            chosen[sector] = -1


@kernel_no_alloc
def _describe(
    numbers: Ints,
    xs: Floats32,
    ys: Floats32,
    lows: Floats32,
    highs: Floats32,
    counts: Floats32,
    squares: Ints,
    chosen: Ints,
    height: float,
    up: Floats,
    lowest_sine: float,
    highest_sine: float,
    gap_rad: float,
    feet: Floats,
) -> int:
    """Fills in a foot for each chosen stack that is well inside the view. Returns their number."""
    count = 0
    for k in chosen:
        if k < 0:
            continue
        x, y, low, high = np.float64(xs[k]), np.float64(ys[k]), np.float64(lows[k]), np.float64(highs[k])
        distance = math.hypot(x, y)
        sine = (up[0] * x + up[1] * y + up[2] * low) / math.hypot(distance, low)
        if (sine <= lowest_sine) | (sine >= highest_sine) | (distance <= _MIN_RANGE_M):
            continue
        # A mirror image can lie a little beside its thing, so a foot's top is the highest of the stacks round it.
        row, column, top = squares[k] // len(numbers), squares[k] % len(numbers), highs[k]
        if min(row, column) > 0 and max(row, column) < len(numbers) - 1:
            for step in range(9):
                other = numbers[row + step // 3 - 1, column + step % 3 - 1]
                if other >= 0:
                    top = max(top, highs[other])
        gap = gap_rad * distance if gap_rad else 2 * max(high - low, _STANDING_M) / (counts[k] - 1)
        beam, foot = _BEAM_SIGMA_RAD * distance, feet[count]
        foot[X], foot[Y], foot[LOW], foot[HIGH], foot[GAP] = x, y, low + height, top + height, gap
        foot[SIGMA] = math.sqrt(gap * gap / (12 if gap_rad else 4) + _RIPPLE_M**2 + beam * beam)
        count += 1
    return count


@kernel_no_alloc
def _number_things(feet: Floats) -> None:
    """Feet in a row are on one thing."""
    thing = 0
    for k in range(len(feet)):
        last_x, last_y = feet[k - 1, X], feet[k - 1, Y]
        dx, dy = feet[k, X] - last_x, feet[k, Y] - last_y
        is_joined = (k == 0) | (math.hypot(dx, dy) < _SAME_THING * math.hypot(feet[k, X], feet[k, Y]))
        for other in (max(k - 2, -1), (k + 1) % len(feet)):  # Far along a wall, its feet are far apart.
            x, y = feet[other, X] - last_x, feet[other, Y] - last_y
            is_joined |= (abs(y * dx - x * dy) < _STRAIGHT * abs(x * dx + y * dy)) & (math.hypot(x, y) > _MIN_WALL_M)
        feet[k, THING] = thing = thing + (not is_joined)
