"""Remembers the things that a LiDAR has lately seen, and finds which of them a new scan should have hit but did not.

A witness is one square metre of such a thing.
"""

import math
from typing import NamedTuple

import numpy as np

from masthead.geometry import Floats, Floats32
from masthead.jit import kernel
from masthead.perception.coverage import (
    SECTORS,
    SKYLINE_STEP_M,
    SKYLINE_STEPS,
    STACK_HALF_SIDE,
    Beams,
    Shadows,
    Stacks,
)
from masthead.perception.kernels import f32
from masthead.perception.ownship import WorldChange
from masthead.perception.world.beams import Optics, aim, beams_between, is_open

X, Y, TOP, SPAN, COUNT, HITS, FIRST_S, SEEN_S, MISSES, LOST_AT, HOW, AZIMUTH, RANGE, IS_DUE = range(14)
"""The columns of the table. LOST_AT and AZIMUTH are in the housing, in degrees from -180."""
AT_ONCE, AT_AN_EDGE = 1, 2
"""How a witness was lost: with all round it, or while the rest of its thing still returned."""
_MIN_RETURNS, _MIN_SCATTERED_RETURNS, _MIN_HITS = 3, 8, 2
_PLAIN_M, _RIPPLE_M = 0.35, 0.1  # Waves can hide a lower thing.
_NEIGHBOUR_CELLS, _BESIDE_M, _GAIN_CELLS, _NEW_S = 2, 2.5, 10, 1.0
_KEPT_S, _OWED_S = 6.0, 60.0
_MAX_WEIGHT, _MIN_FLICKER_RETURNS, _MAX_FLICKER_MISSES = 20.0, 6, 4


class Roll(NamedTuple):
    """What one scan showed."""

    missing: Floats
    """The table's rows for the witnesses that it should have hit, where it has no return from as far."""
    furthest_m: Floats32
    """For each degree of azimuth in the housing."""
    present_weight: float
    flickered_weight: float
    """Of the witnesses that are back after a miss."""


class Witnesses:
    def __init__(self) -> None:
        self._table = np.empty((0, IS_DUE + 1))

    def carry(self, change: WorldChange) -> None:
        self._table[:, :2] = self._table[:, :2] @ change.rotation.T + change.translation_m

    def call_roll(self, scanner_m: Floats, time_s: float, beams: Beams, *, is_anchored: bool) -> Roll:
        """If the boat's position is not known, a missed witness is soon somewhere else, so it is not kept for long."""
        self._table, furthest_m, present, flickered = _call_roll(
            self._table, beams.stacks, Optics.of(beams), beams.shadows, scanner_m[0], scanner_m[1], time_s,
            float(beams.range_m), _OWED_S if is_anchored else _NEW_S,
        )  # fmt: skip
        return Roll(self._table[self._table[:, IS_DUE] > 0], furthest_m, present, flickered)


@kernel
def _degree(azimuth: float) -> int:
    return min(max(int(math.degrees(azimuth) + 180), 0), 359)


@kernel
def _any_near(flags: np.ndarray, row: int, column: int, cells: int) -> bool:
    for j in range(max(row - cells, 0), min(row + cells + 1, len(flags))):
        for k in range(max(column - cells, 0), min(column + cells + 1, len(flags))):
            if flags[j, k]:
                return True
    return False


@kernel
def _is_due(optics: Optics, shadows: Shadows, x: np.float32, y: np.float32, top: float, span: float) -> bool:
    """Whether beams surely pass through a witness, whatever the error of attitude, and over what is in front."""
    distance, water = math.hypot(x, y), optics.plane[0] * x + optics.plane[1] * y + optics.plane[2]
    error, bottom = optics.tilt_error * distance, min(top - span, _RIPPLE_M)
    step, middle = min(int(distance / SKYLINE_STEP_M), SKYLINE_STEPS - 1), math.atan2(y, x) + 3 * math.pi
    half = 1 / distance
    for turned in range(int((middle - half) * SECTORS / math.tau), int((middle + half) * SECTORS / math.tau) + 1):
        if shadows.blocked_m[turned % SECTORS] < distance:
            # What hides it may reach up to the next row, which is at most its own height further.
            over = shadows.skyline[turned % SECTORS, step] * distance - water
            bottom = max(bottom, over + error + (top - span if span else top) / 2 + _RIPPLE_M, top - span + _RIPPLE_M)
    azimuth, slope, gradient = aim(optics.rotation, x, y, f32(water + (bottom + top) / 2))
    is_due = is_open(optics.open_directions, azimuth, slope, f32(half))
    for shift in (-1.0, -0.5, 0.0, 0.5, 1.0):
        low, high = f32(shift * error - (top - bottom) / 2), f32(shift * error + (top - bottom) / 2)
        is_due &= beams_between(optics.beams_below, slope, gradient, low, high) > 0
    return bool(is_due)


@kernel
def _call_roll(
    old: Floats,
    stacks: Stacks,
    optics: Optics,
    shadows: Shadows,
    x0: float,
    y0: float,
    now: float,
    max_range: float,
    owed_for: float,
) -> tuple[Floats, Floats32, float, float]:
    numbers, xs, ys, lows, highs, counts = stacks
    table, furthest = np.zeros((len(xs) + len(old), IS_DUE + 1)), np.zeros(360, f32)
    first_row, first_column = math.floor(y0) - STACK_HALF_SIDE, math.floor(x0) - STACK_HALF_SIDE
    stands, is_new = np.zeros(numbers.shape, np.bool_), np.zeros(numbers.shape, np.bool_)
    for k in range(len(xs)):
        distance, water = math.hypot(xs[k], ys[k]), optics.plane[0] * xs[k] + optics.plane[1] * ys[k] + optics.plane[2]
        top = highs[k] - water
        table[k, X], table[k, Y], table[k, COUNT] = x0 + xs[k], y0 + ys[k], counts[k]
        table[k, TOP], table[k, SPAN] = top - optics.tilt_error * distance / 2, min(highs[k] - lows[k], top)
        table[k, HITS], table[k, FIRST_S], table[k, SEEN_S] = 1, now, now
        if counts[k] > 1 or distance > 10:  # A lone return from near by may be rain.
            degree = _degree(aim(optics.rotation, xs[k], ys[k], lows[k])[0])
            half = int(math.degrees(0.5 / distance)) if counts[k] >= 2 * _MIN_RETURNS else 0
            for turned in range(degree - half, degree + half + 1):
                furthest[turned % 360] = max(furthest[turned % 360], distance)

    # A witness whose square has a return again lives on in that.
    present = flickered = 0.0
    is_matched = np.zeros(len(old), np.bool_)
    for i in range(len(old)):
        row, column = math.floor(old[i, Y]) - first_row, math.floor(old[i, X]) - first_column
        if min(row, column) >= 0 and max(row, column) < len(numbers) and numbers[row, column] >= 0:
            k, is_matched[i] = numbers[row, column], True
            table[k, HITS], table[k, FIRST_S] = old[i, HITS] + 1, old[i, FIRST_S]
            weight = min(old[i, COUNT], table[k, COUNT], _MAX_WEIGHT)
            if weight >= _MIN_FLICKER_RETURNS:
                present, flickered = present + weight, flickered + weight * (0 < old[i, MISSES] <= _MAX_FLICKER_MISSES)
    count, least = 0, _MIN_SCATTERED_RETURNS if optics.scattered else _MIN_RETURNS
    for k in range(len(xs)):
        row, column = math.floor(table[k, Y]) - first_row, math.floor(table[k, X]) - first_column
        row, column = min(max(row, 0), len(numbers) - 1), min(max(column, 0), len(numbers) - 1)
        stands[row, column] = True
        if table[k, COUNT] >= least and max(table[k, TOP], table[k, SPAN]) > _PLAIN_M:
            is_new[row, column] = now - table[k, FIRST_S] < _NEW_S
            table[count] = table[k]
            count += 1

    for i in range(len(old)):
        witness, x, y = old[i], f32(old[i, X] - x0), f32(old[i, Y] - y0)
        distance, age = math.hypot(x, y), now - witness[SEEN_S]
        is_stale = age > (owed_for if witness[HOW] == AT_ONCE else min(owed_for, _KEPT_S))
        if is_matched[i] or is_stale or witness[HITS] < _MIN_HITS or not 2 < distance < STACK_HALF_SIDE - 2:
            continue
        degree = _degree(aim(optics.rotation, x, y, optics.plane[2])[0])
        row, column = math.floor(witness[Y]) - first_row, math.floor(witness[X]) - first_column
        has_neighbour = _any_near(stands, row, column, _NEIGHBOUR_CELLS)
        if not witness[HOW]:
            # A thing that leaves one square and enters another is under way.
            witness[HOW], witness[LOST_AT] = AT_AN_EDGE if has_neighbour else AT_ONCE, degree
            if has_neighbour and _any_near(is_new, row, column, _GAIN_CELLS):
                witness[LOST_AT] = -1
        elif has_neighbour and witness[HOW] == AT_ONCE:  # It is back, but not in quite the same place.
            continue
        if furthest[degree] > distance + _BESIDE_M:
            continue
        is_due = furthest[degree] < distance - _BESIDE_M and distance < max_range
        is_due = is_due and _is_due(optics, shadows, x, y, max(witness[TOP], witness[SPAN]), witness[SPAN])
        if witness[HOW] == AT_ONCE and not (is_due or witness[MISSES]):  # It may leave while no beam could tell.
            witness[HOW], witness[LOST_AT] = AT_AN_EDGE, -1
        witness[MISSES] += is_due
        witness[AZIMUTH], witness[RANGE], witness[IS_DUE] = degree, distance, is_due
        table[count] = witness
        count += 1
    return table[:count], furthest, present, flickered
