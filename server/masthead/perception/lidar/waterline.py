"""Finds the water's plane from the things that stand in it, since calm water itself returns nothing.

The water lies just under a thing's lowest return. If the water is a mirror, it lies halfway between the lowest and the
highest. Or the thing hangs over the water, and says little. Upright faces are not used: a quay's wall and a hull can
lean by more than the error that is sought.

A plane is (slope in x, slope in y, height beneath the scanner), over the one that was expected.
"""

import math
from typing import NamedTuple

import numpy as np

from masthead.geometry import Floats, Floats32, Ints
from masthead.jit import kernel
from masthead.perception.coverage import Stacks

_SECTORS = 36  # Each gives one foot, so that a near wall does not outvote far things.
_MIN_RETURNS, _MIN_AREA_M2, _MIN_WIDTH_M = 3, 0.03, 0.05  # Rain and spray are thinner.
_STANDING_M, _GRAZING_SLOPE = 0.25, 0.09  # A flat stack under steeper beams is a deck, or the water.
_UPRIGHT_M = 0.45
_MIN_RANGE_M = 8.0  # Nearer, the flare of a hull outweighs any likely tilt.
_RIPPLE_M, _BEAM_SIGMA_RAD = 0.05, math.radians(0.08)
# The chance of each explanation. The last two are for each metre of height.
_PLAIN, _MIRRORED, _PARTLY_MIRRORED, _HANGING, _SUNKEN = 0.35, 0.35, 0.2, 0.03, 0.015
_HEAVE_SIGMA_M, _WIDE_SIGMA_RAD = 0.3, math.radians(5)
_SHARED_ERROR = 0.6  # of a foot's sigma
_MIN_FEET, _CLEAR_SHARE = 3, 0.25
_SAME_THING, _MOST_IN_A_ROW = 0.35, 9  # The first is a distance over the range.
_PLAINLY_OFF_M, _AGREEING_SHARE, _MIN_LOWERED, _MIN_RAISING_THINGS = 0.15, 0.1, 2, 5
_MAX_RAISING_RAD, _ONE_SIDED_RAD = math.radians(4), math.radians(0.4)
_BETTER = 3.0
_STRAIGHT, _MIN_WALL_M = 0.08, 2.0
_UNMIRRORED = 0.04  # of the height, since a mast may be missing from its mirror image
_TRIALS, _ROUNDS = 60, 6
_DOUBTFUL, _DECISIVE, _MIN_DECISIVE_FEET = 7.0, 10.0, 5  # in log likelihood; any three feet lie on some plane


class RowGeometry(NamedTuple):
    """What is needed of the beam pattern."""

    up_in_housing: Floats  # the housing's z axis, in world
    lowest_sine: float  # A return below the first or above the second is at the edge of the view.
    highest_sine: float
    gap_rad: float  # between rows, or 0 for a pattern that does not repeat
    beam_sr: float


class Waterline(NamedTuple):
    plane: Floats
    information: Floats
    """(3, 3), from the feet alone."""
    evidence: Floats
    """`information` times the plane that the feet alone would give."""
    height_sigma_m: float
    height_bias_m: float
    """The part of that which does not average out, since one row of beams ends at one height all along a wall."""
    tilt_bias_rad: float
    """The same for the tilt. It is large if all feet lie to one side."""
    is_clear: bool
    """Many feet lie on the plane."""
    is_unexpected: bool
    """A plane far from the expected one is decisively better."""
    doubt_rad: float
    """The tilt of another plane that is much better, if there is one. It may rest on few things."""


def fit_waterline(stacks: Stacks, height_m: float, rows: RowGeometry, tilt_sigma_rad: float) -> Waterline | None:
    feet = _find_feet(*stacks, height_m, *rows)
    if len(feet) < _MIN_FEET:
        return None
    narrow, wide = (
        1 / np.square([s, s, _HEAVE_SIGMA_M]) for s in (tilt_sigma_rad, max(tilt_sigma_rad, _WIDE_SIGMA_RAD))
    )
    expected, free = _refine(feet, np.zeros(3), narrow), _refine(feet, _search(feet, wide), wide)
    things, doubt_rad, is_unexpected = _number_things(feet), 0.0, False
    gain = _score(feet, free[0], wide, np.ones(len(feet))) - _score(feet, expected[0], narrow, np.ones(len(feet)))
    if gain > _DOUBTFUL and len(feet) >= _MIN_DECISIVE_FEET and _is_credible(feet, things, free[0]):
        votes = np.minimum(np.bincount(things)[things], _MOST_IN_A_ROW) ** -0.5  # Feet on one thing are wrong together.
        is_unexpected = _score(feet, free[0], wide, votes) - _score(feet, expected[0], narrow, votes) > _DECISIVE
        doubt_rad = math.hypot(*free[0][:2])
    elif not _is_credible(feet, things, _solve(expected[1], expected[2], wide)):
        return None
    plane, information, evidence = free if is_unexpected else expected

    x_m, y_m, *_, sigma_m = feet.T
    weight = float(np.sum(sigma_m**-2))
    bias_m, places_m = _SHARED_ERROR * math.sqrt(len(feet) / weight), x_m + 1j * y_m
    one_sidedness = abs(np.mean(places_m / np.abs(places_m))) ** 2
    bias_rad = float(abs(np.mean(sigma_m / places_m)) + _ONE_SIDED_RAD * one_sidedness)
    variance_m2 = np.linalg.inv(information + np.diag(wide if is_unexpected else narrow))[2, 2]
    height_sigma_m, is_clear = math.sqrt(variance_m2 + bias_m**2), bool(information[2, 2] > _CLEAR_SHARE * weight)
    return Waterline(plane, information, evidence, height_sigma_m, bias_m, bias_rad, is_clear, is_unexpected, doubt_rad)


@kernel
def _number_things(feet: Floats) -> Ints:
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
def _is_credible(feet: Floats, things: Ints, plane: Floats) -> bool:
    """Whether a plane is more than a beach or an overhang, whose feet are also higher than expected.

    Nothing but a wrong plane puts feet too low, so some must be, or else many things must agree. And a plane must not
    drown a thing that stood clear.
    """
    raised = lowered = 0
    agrees = np.zeros(len(feet), np.bool_)
    for k in range(len(feet)):
        water, sigma = plane[0] * feet[k, 0] + plane[1] * feet[k, 1] + plane[2], feet[k, 5]
        if _STANDING_M < feet[k, 3] < water + _RIPPLE_M - sigma:
            return False
        likelihood, weight, _ = _explain(feet, k, plane)
        if weight * sigma**2 > _AGREEING_SHARE:
            agrees[things[k]] = True
            raised += water > _PLAINLY_OFF_M + sigma
            lowered += water < -_PLAINLY_OFF_M - sigma and likelihood > _BETTER * _explain(feet, k, np.zeros(3))[0]
    is_shared = agrees.sum() >= _MIN_RAISING_THINGS and math.hypot(plane[0], plane[1]) < _MAX_RAISING_RAD
    return raised == 0 or lowered >= _MIN_LOWERED or bool(is_shared)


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
    """For each sector, the stack that reaches lowest in the view, since nothing hides its foot.

    Rows of x, y, lowest and highest return over the expected water, the gap to the next beam down, and sigma.
    """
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


@kernel
def _explain(feet: Floats, k: int, plane: Floats) -> tuple[float, float, float]:
    """A foot's likelihood, its weight as a mark of the water, and where it puts the water."""
    x, y, low, high, gap, sigma = feet[k, 0], feet[k, 1], feet[k, 2], feet[k, 3], feet[k, 4], feet[k, 5]
    water, under, middle = plane[0] * x + plane[1] * y + plane[2], low - gap / 2, (low + high) / 2
    wide, peak = math.hypot(sigma, _UNMIRRORED * (high - low)), 1 / math.sqrt(math.tau)
    plain = _PLAIN * peak / sigma * math.exp(-min(((water - under) / sigma) ** 2 / 2, 30))
    mirrored = _MIRRORED * peak / wide * math.exp(-min(((water - middle) / wide) ** 2 / 2, 30))
    other = _HANGING if water < low else _PARTLY_MIRRORED / (high - low + 2 * sigma) if water < high else _SUNKEN
    total, plain, mirrored = plain + mirrored + other, plain / sigma**2, mirrored / wide**2
    return total, (plain + mirrored) / total, (plain * under + mirrored * middle) / (plain + mirrored)


@kernel
def _score(feet: Floats, plane: Floats, prior: Floats, votes: Floats) -> float:
    score = -(prior[0] * plane[0] ** 2 + prior[1] * plane[1] ** 2 + prior[2] * plane[2] ** 2) / 2
    for k in range(len(feet)):
        score += votes[k] * math.log(_explain(feet, k, plane)[0])
    return float(score)


@kernel
def _add_foot(information: Floats, evidence: Floats, x: float, y: float, water: float, weight: float) -> None:
    lever = (x, y, 1.0)
    for i in range(3):
        evidence[i] += weight * lever[i] * water
        for j in range(3):
            information[i, j] += weight * lever[i] * lever[j]


@kernel
def _solve(information: Floats, evidence: Floats, prior: Floats) -> Floats:
    """Cramer's rule, since Numba's `solve` is slow to compile."""
    a, d, f = information[0, 0] + prior[0], information[1, 1] + prior[1], information[2, 2] + prior[2]
    b, c, e, (u, v, w) = information[0, 1], information[0, 2], information[1, 2], evidence
    xx, xy, xz, yy, yz, zz = d * f - e * e, c * e - b * f, b * e - c * d, a * f - c * c, b * c - a * e, a * d - b * b
    plane: Floats = np.array([xx * u + xy * v + xz * w, xy * u + yy * v + yz * w, xz * u + yz * v + zz * w])
    return plane / float(a * xx + b * xy + c * xz)


@kernel
def _search(feet: Floats, prior: Floats) -> Floats:
    """RANSAC. Every other trial takes the water for a mirror."""
    best, best_score, seed = np.zeros(3), -np.inf, 1  # The same scan gives the same plane.
    information, evidence, votes = np.zeros((3, 3)), np.zeros(3), np.ones(len(feet))
    for trial in range(_TRIALS):
        information[:], evidence[:] = 0, 0
        for _ in range(3):
            seed = seed * 48271 % 2147483647
            x, y, low, high, gap, sigma = feet[seed % len(feet)]
            water = (low + high) / 2 if trial % 2 else low - gap / 2
            _add_foot(information, evidence, x, y, water, 1 / sigma**2)
        plane = _solve(information, evidence, prior)
        score = _score(feet, plane, prior, votes)
        if score > best_score:
            best, best_score = plane, score
    return best


@kernel
def _refine(feet: Floats, plane: Floats, prior: Floats) -> tuple[Floats, Floats, Floats]:
    """Expectation-maximization. Returns the plane, and the feet's information and evidence."""
    information, evidence = np.zeros((3, 3)), np.zeros(3)
    for _ in range(_ROUNDS):
        information[:], evidence[:] = 0, 0
        for k in range(len(feet)):
            _, weight, water = _explain(feet, k, plane)
            _add_foot(information, evidence, feet[k, 0], feet[k, 1], water, weight)
        plane = _solve(information, evidence, prior)
    return plane, information, evidence
