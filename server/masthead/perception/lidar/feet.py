"""Finds the feet of the things that stand in the water. They show its level, since calm water itself returns nothing.

The water lies just under a thing's lowest return. If the water is a mirror, it lies halfway between the lowest and the
highest. Or the thing hangs over the water, and says little. Upright faces are not used: a quay's wall and a hull can
lean by more than the error that is sought.
"""

import math
from typing import NamedTuple

import numpy as np

from masthead.geometry import Floats, Floats32, Ints
from masthead.jit import kernel
from masthead.perception.coverage import Stacks

X, Y, LOW, HIGH, GAP, SIGMA = range(6)
"""A foot's columns: its place from the scanner, its lowest and highest return over the expected water, the gap to the
next beam down, and its error.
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
_STRAIGHT, _MIN_WALL_M = 0.08, 2.0
_UNMIRRORED = 0.04  # of the height, since a mast may be missing from its mirror image


class RowGeometry(NamedTuple):
    """What is needed of the beam pattern."""

    up_in_housing: Floats  # the housing's z axis, in world
    lowest_sine: float  # A return below the first or above the second is at the edge of the view.
    highest_sine: float
    gap_rad: float  # between rows, or 0 for a pattern that does not repeat
    beam_sr: float


def find_feet(stacks: Stacks, height_m: float, rows: RowGeometry) -> Floats:
    """In order of azimuth."""
    return _find_feet(*stacks, height_m, *rows)


@kernel
def explain(feet: Floats, k: int, water: float) -> tuple[float, float, float]:
    """A foot's likelihood if the water is at this height, its weight as a mark of the water, and where it puts that."""
    low, high, gap, sigma = feet[k, LOW], feet[k, HIGH], feet[k, GAP], feet[k, SIGMA]
    under, middle = low - gap / 2, (low + high) / 2
    wide, peak = math.hypot(sigma, _UNMIRRORED * (high - low)), 1 / math.sqrt(math.tau)
    plain = _PLAIN * peak / sigma * math.exp(-min(((water - under) / sigma) ** 2 / 2, 30))
    mirrored = _MIRRORED * peak / wide * math.exp(-min(((water - middle) / wide) ** 2 / 2, 30))
    other = _HANGING if water < low else _PARTLY_MIRRORED / (high - low + 2 * sigma) if water < high else _SUNKEN
    total, plain, mirrored = plain + mirrored + other, plain / sigma**2, mirrored / wide**2
    return total, (plain + mirrored) / total, (plain * under + mirrored * middle) / (plain + mirrored)


@kernel
def number_things(feet: Floats) -> Ints:
    """Feet in a row are on one thing, and get one number."""
    things = np.zeros(len(feet), np.int64)
    for k in range(1, len(feet)):
        here, last = complex(feet[k, 0], feet[k, 1]), complex(feet[k - 1, 0], feet[k - 1, 1])
        is_joined = abs(here - last) < _SAME_THING * abs(here)
        for other in (k - 2, (k + 1) % len(feet)):  # Far along a wall, its feet are far apart.
            turn = (complex(feet[other, 0], feet[other, 1]) - last) / (here - last)
            is_joined |= abs(turn.imag) < _STRAIGHT * abs(turn.real) and abs(turn) * abs(here - last) > _MIN_WALL_M
        things[k] = things[k - 1] + (not is_joined)
    return things


@kernel
def credibility(feet: Floats, things: Ints, waters: Floats, tilt: float) -> int:
    """Whether a plane is more than a beach or an overhang, whose feet are also higher than expected.

    Nothing but a wrong plane puts feet too low, so some must be, or else many things must agree. And a plane must not
    drown a thing that stood clear. `waters` are the plane's heights at the feet.
    """
    raised = lowered = 0
    agrees = np.zeros(len(feet), np.bool_)
    for k in range(len(feet)):
        water, sigma = waters[k], feet[k, SIGMA]
        if _STANDING_M < feet[k, HIGH] < water + _RIPPLE_M - sigma:
            return NOT_CREDIBLE
        likelihood, weight, _ = explain(feet, k, water)
        if weight * sigma**2 > _AGREEING_SHARE:
            agrees[things[k]] = True
            raised += water > _PLAINLY_OFF_M + sigma
            lowered += water < -_PLAINLY_OFF_M - sigma and likelihood > _BETTER * explain(feet, k, 0.0)[0]
    if agrees.sum() >= _MIN_RAISING_THINGS and tilt < _MAX_RAISING_RAD:
        return SHARED
    return CREDIBLE if raised == 0 or lowered >= _MIN_LOWERED else NOT_CREDIBLE


@kernel
def _find_feet(
    numbers: Ints,
    xs: Floats32,
    ys: Floats32,
    lows: Floats32,
    highs: Floats32,
    counts: Floats32,
    height: float,
    up: Floats,
    lowest_sine: float,
    highest_sine: float,
    gap_rad: float,
    beam_sr: float,
) -> Floats:
    """For each sector, the stack that reaches lowest in the view, since nothing hides its foot."""
    chosen, slopes = np.full(_SECTORS, -1), np.full(_SECTORS, np.inf)
    ground_slopes = np.full(_SECTORS, np.inf)
    for k in range(len(xs)):
        distance, span = math.hypot(xs[k], ys[k]), highs[k] - lows[k]
        is_solid = counts[k] >= _MIN_RETURNS and counts[k] * distance**2 * beam_sr > _MIN_AREA_M2 + _MIN_WIDTH_M * span
        sector = int((math.atan2(ys[k], xs[k]) / math.tau + 1) * _SECTORS) % _SECTORS if is_solid else 0
        if is_solid and (span > _STANDING_M or height < _GRAZING_SLOPE * distance):
            if lows[k] / distance < slopes[sector]:
                chosen[sector], slopes[sector] = k, lows[k] / distance
        elif is_solid:
            ground_slopes[sector] = min(ground_slopes[sector], lows[k] / distance)
    for sector in range(_SECTORS):  # What is flat, with flat ground in front of it, is further up a beach.
        if (
            ground_slopes[sector] < slopes[sector] < np.inf
            and highs[chosen[sector]] - lows[chosen[sector]] < _UPRIGHT_M
        ):
            chosen[sector] = -1
    # A mirror image can lie a little beside its thing, so a foot's top is the highest of the stacks round it.
    tops, is_chosen = highs.copy(), np.zeros(len(xs) + 1, np.bool_)
    is_chosen[chosen], is_chosen[-1] = True, False
    for row in range(1, len(numbers) - 1):
        for column in range(1, len(numbers) - 1):
            if is_chosen[numbers[row, column]]:
                for other in numbers[row - 1 : row + 2, column - 1 : column + 2].flatten():
                    tops[numbers[row, column]] = max(
                        tops[numbers[row, column]], highs[other] if other >= 0 else -np.inf
                    )
    feet, count = np.empty((_SECTORS, 6)), 0
    for k in chosen[chosen >= 0]:
        x, y, low, high = np.float64(xs[k]), np.float64(ys[k]), np.float64(lows[k]), np.float64(highs[k])
        distance = math.hypot(x, y)
        sine = (up[0] * x + up[1] * y + up[2] * low) / math.hypot(distance, low)
        if lowest_sine < sine < highest_sine and distance > _MIN_RANGE_M:
            gap = gap_rad * distance if gap_rad else 2 * max(high - low, _STANDING_M) / (counts[k] - 1)
            sigma = math.sqrt(gap**2 / (12 if gap_rad else 4) + _RIPPLE_M**2 + (_BEAM_SIGMA_RAD * distance) ** 2)
            feet[count] = x, y, low + height, tops[k] + height, gap, sigma
            count += 1
    return feet[:count]
