"""Remembers the things that a LiDAR has lately seen, and finds which of them a new scan should have hit but did not.

A witness is one square metre of such a thing.
"""

import math
from typing import NamedTuple

import numpy as np

from masthead.geometry import Flags, Floats, Floats32, Ints
from masthead.jit import kernel
from masthead.perception.coverage import STACK_HALF_SIDE, Beams, Stacks
from masthead.perception.kernels import f32
from masthead.perception.ownship import WorldChange
from masthead.perception.world.beams import Optics, aim, beams_between, is_open

X, Y, TOP, FOOT, SPAN, COUNT, HITS, FIRST_S, SEEN_S, MISSES, LOST_AT, HOW, AZIMUTH, RANGE, FLICKER, FOUND, DUE = range(
    17
)
"""The columns of the table. FOOT is 0 unless beams pass beneath the witness. LOST_AT and AZIMUTH are in the
housing, in degrees from -180.
"""
AT_ONCE, AT_AN_EDGE = 1, 2
"""How a witness was lost: with all round it, or while the rest of its thing still returned."""
_MIN_RETURNS, _SURE_SCATTERED_RETURNS, _MIN_HITS, _MIN_SCATTERED_HITS = 3, 10, 2, 4
_SHADOW_M = 1.5  # to each side of a stack, for its own width and that of a witness
_PLAIN_M, _RIPPLE_M = 0.35, 0.1  # Waves can hide a lower thing.
_HANGING_M = 0.7
_SINKING_M = 0.15  # for each scan that hits only its foot, since a wake is what stays where a boat was
_NEIGHBOUR_CELLS, _BESIDE_M, _GAIN_CELLS, _NEW_S, _OLD_S = 2, 2.5, 10, 1.0, 2.0
_LIKELY, _PERHAPS = 0.4, 0.15
_TOP_SPEED_MPS, _KEPT_COUNT, _FADED_SHARE = 8.0, 0.985, 0.1
_KEPT_SCATTERED_COUNT = 0.85  # A rosette is far denser in its middle, so a count can fall quickly in clear air.
_KEPT_S, _OWED_S = 6.0, 60.0
_MAX_WEIGHT, _MIN_FLICKER_RETURNS, _MAX_FLICKER_S, _SURE_MISSES = 20.0, 6, 0.45, 3


class Roll(NamedTuple):
    """What one scan showed."""

    missing: Floats
    """The table's rows for the witnesses that it did not hit, and behind which it has no return."""
    present: Floats
    """The rows for those that it hit."""
    furthest_m: Floats32
    """For each degree of azimuth in the housing."""
    present_weight: float
    flickered_weight: float
    """Of the witnesses that are back after a miss."""


class Witnesses:
    def __init__(self) -> None:
        self._table = np.empty((0, DUE + 1))

    def carry(self, change: WorldChange | None) -> None:
        if change is None:
            self._table = self._table[:0]
        else:
            self._table[:, :2] = self._table[:, :2] @ change.rotation.T + change.translation_m

    def call_roll(self, scanner_m: Floats, time_s: float, beams: Beams, *, is_anchored: bool) -> Roll:
        """If the boat's position is not known, a missed witness is soon somewhere else, so it is not kept for long."""
        self._table, furthest_m, present, flickered = _call_roll(
            self._table, beams.stacks, Optics.of(beams), scanner_m[0], scanner_m[1], time_s,
            float(beams.range_m), _OWED_S if is_anchored else _NEW_S,
        )  # fmt: skip
        is_missing = self._table[:, HOW] > 0
        return Roll(self._table[is_missing], self._table[~is_missing], furthest_m, present, flickered)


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
def _due(optics: Optics, x: np.float32, y: np.float32, top: float, foot: float, span: float, rise: float) -> float:
    """1 if beams pass through a witness whatever the error of attitude, and over what is in front. Less if likely."""
    distance, water = math.hypot(x, y), optics.plane[0] * x + optics.plane[1] * y + optics.plane[2]
    error, bottom, half = optics.tilt_error * distance, max(min(top - span, _RIPPLE_M), foot or -np.inf), 1 / distance
    if rise * distance - water > _PLAIN_M:  # What is in front may reach up to the next row.
        bottom = max(rise * distance - water + error + (top - span) / 2, top - span, foot) + _RIPPLE_M
    azimuth, slope, gradient = aim(optics.rotation, x, y, f32(water + (bottom + top) / 2))
    due = 1.0 * is_open(optics.open_directions, azimuth, slope, f32(half))
    for shift in (-1.0, -0.5, 0.0, 0.5, 1.0):
        low, high = f32(shift * error - (top - bottom) / 2), f32(shift * error + (top - bottom) / 2)
        if beams_between(optics.beams_below, slope, gradient, low, high) == 0:
            due = min(due, _LIKELY if abs(shift) == 1 else _PERHAPS * (shift != 0))
    return float(due)


@kernel
def _foot(optics: Optics, x: np.float32, y: np.float32, low: np.float32, water: float) -> float:
    error = optics.tilt_error * math.hypot(x, y)
    if low - water < _HANGING_M + error:
        return 0.0
    _, slope, gradient = aim(optics.rotation, x, y, low)
    beneath = beams_between(optics.beams_below, slope, gradient, f32(water + _PLAIN_M + error - low), f32(-_RIPPLE_M))
    return float(low - water) if beneath > 0 else 0.0


@kernel
def _square(witness: Floats, x0: float, y0: float) -> tuple[int, int]:
    """Its row and column in `Stacks.numbers`."""
    row, column = math.floor(witness[Y]) - math.floor(y0), math.floor(witness[X]) - math.floor(x0)
    return row + STACK_HALF_SIDE, column + STACK_HALF_SIDE


@kernel
def _match(old: Floats, stacks: Stacks, x0: float, y0: float, now: float) -> tuple[Ints, Ints, Flags]:
    """Each witness's stack or -1, the stacks that count, and the squares that have long held a witness.

    A few stray returns from a thing that gave many do not show that it is seen.
    """
    numbers, counts = stacks.numbers, stacks.counts
    successors, is_faded = np.full(len(old), -1), np.zeros(len(counts), np.bool_)
    is_old = np.zeros(numbers.shape, np.bool_)
    for i in range(len(old)):
        row, column = _square(old[i], x0, y0)
        if min(row, column) >= 0 and max(row, column) < len(numbers):
            is_old[row, column] |= now - old[i, FIRST_S] > _OLD_S
            k = numbers[row, column]
            if k >= 0:
                is_faded[k] = old[i, LOST_AT] >= 0 and counts[k] < _FADED_SHARE * old[i, COUNT]
                successors[i] = -1 if is_faded[k] else k
    return successors, np.flatnonzero(~is_faded), is_old


@kernel
def _observe(
    table: Floats, stacks: Stacks, counted: Ints, optics: Optics, x0: float, y0: float, now: float
) -> tuple[Floats32, Floats]:
    """Fills a row for each stack. Returns the furthest range and the steepest rise for each degree of azimuth."""
    _, xs, ys, lows, highs, counts = stacks
    furthest, rises = np.zeros(360, f32), np.full(360, -1.0)
    for k in counted:
        distance, water = math.hypot(xs[k], ys[k]), optics.plane[0] * xs[k] + optics.plane[1] * ys[k] + optics.plane[2]
        top = highs[k] - water
        table[k, X], table[k, Y], table[k, COUNT] = x0 + xs[k], y0 + ys[k], counts[k]
        table[k, TOP], table[k, SPAN] = top - optics.tilt_error * distance / 2, min(highs[k] - lows[k], top)
        table[k, RANGE], table[k, FOUND] = distance, counts[k]
        table[k, FOOT] = _foot(optics, xs[k], ys[k], lows[k], water)
        table[k, HITS], table[k, FIRST_S], table[k, SEEN_S] = 1, now, now
        if counts[k] > 1 or distance > 10:  # A lone return from near by may be rain.
            degree = _degree(aim(optics.rotation, xs[k], ys[k], lows[k])[0])
            # A thing fills its square. Ripples do not, and near ones would reach far into a blind sector.
            half = int(math.degrees(0.5 / distance)) if counts[k] >= 2 * _MIN_RETURNS and top > _PLAIN_M else 0
            for turned in range(degree - half, degree + half + 1):
                furthest[turned % 360] = max(furthest[turned % 360], distance)
            half = int(math.degrees(_SHADOW_M / distance)) + 1
            for turned in range(degree - half, degree + half + 1):
                rises[turned % 360] = max(rises[turned % 360], highs[k] / distance)
    return furthest, rises


@kernel
def _inherit(table: Floats, old: Floats, successors: Ints, optics: Optics) -> tuple[float, float]:
    """A witness whose square has a return again lives on in that. Returns the weights of a `Roll`."""
    present = flickered = 0.0
    kept_count = _KEPT_SCATTERED_COUNT if optics.scattered else _KEPT_COUNT
    for i, k in enumerate(successors):
        if k >= 0:
            table[k, HITS], table[k, FIRST_S] = old[i, HITS] + 1, old[i, FIRST_S]
            weight = min(old[i, COUNT], table[k, COUNT], _MAX_WEIGHT)
            if weight >= _MIN_FLICKER_RETURNS:
                present, flickered = present + weight, flickered + weight * old[i, FLICKER]
            if old[i, LOST_AT] < 0:  # Its thing went on. This is another, or the wake.
                continue
            is_low = table[k, TOP] + optics.tilt_error * table[k, RANGE] < _PLAIN_M
            table[k, TOP] = max(table[k, TOP], old[i, TOP] - _SINKING_M * is_low)
            receded = min(old[i, RANGE] / table[k, RANGE], 1.0) ** 2
            table[k, COUNT] = max(table[k, COUNT], kept_count * receded * old[i, COUNT])
    return present, flickered


@kernel
def _call_roll(
    old: Floats,
    stacks: Stacks,
    optics: Optics,
    x0: float,
    y0: float,
    now: float,
    max_range: float,
    owed_for: float,
) -> tuple[Floats, Floats32, float, float]:
    table = np.zeros((len(stacks.counts) + len(old), DUE + 1))
    successors, counted, is_old = _match(old, stacks, x0, y0, now)
    furthest, rises = _observe(table, stacks, counted, optics, x0, y0, now)
    present, flickered = _inherit(table, old, successors, optics)

    # Keep the stacks that are plain enough to be witnesses.
    stands, is_new = np.zeros_like(is_old), np.zeros_like(is_old)
    count, least = 0, _MIN_RETURNS - optics.scattered
    for k in counted:
        row, column = _square(table[k], x0, y0)
        row, column = min(max(row, 0), len(stands) - 1), min(max(column, 0), len(stands) - 1)
        stands[row, column] = True
        if table[k, COUNT] >= least and max(table[k, TOP], table[k, SPAN]) > _PLAIN_M:
            # Squares come and go on a deck that beams only graze, so one beside an old square is not new.
            is_young = now - table[k, FIRST_S] < _NEW_S
            is_new[row, column] = is_young and not _any_near(is_old, row, column, _NEIGHBOUR_CELLS)
            table[count] = table[k]
            count += 1

    # Keep the missing witnesses, unless their loss is explained.
    least_hits = _MIN_SCATTERED_HITS if optics.scattered else _MIN_HITS
    for i in range(len(old)):
        witness, x, y = old[i], f32(old[i, X] - x0), f32(old[i, Y] - y0)
        distance, age = math.hypot(x, y), now - witness[SEEN_S]
        is_owed = witness[HOW] == AT_ONCE and witness[MISSES] >= _SURE_MISSES
        is_stale = age > (owed_for if is_owed else min(owed_for, _KEPT_S))
        if successors[i] >= 0 or is_stale or witness[HITS] < least_hits or not 2 < distance < STACK_HALF_SIDE - 2:
            continue
        degree = _degree(aim(optics.rotation, x, y, optics.plane[2])[0])
        row, column = _square(witness, x0, y0)
        has_neighbour = _any_near(stands, row, column, _NEIGHBOUR_CELLS)
        if not witness[HOW]:
            # A thing that leaves one square and enters another is under way.
            witness[HOW], witness[LOST_AT] = AT_AN_EDGE if has_neighbour else AT_ONCE, degree
            if has_neighbour and _any_near(is_new, row, column, _GAIN_CELLS):
                witness[LOST_AT] = -1
        elif witness[HOW] == AT_ONCE:  # It may be back beside its place, or have gone on between the beams.
            gone_cells = min(int(_NEIGHBOUR_CELLS + _TOP_SPEED_MPS * age), _GAIN_CELLS)
            if has_neighbour or (witness[MISSES] < _SURE_MISSES and _any_near(is_new, row, column, gone_cells)):
                continue
        if furthest[degree] > distance + _BESIDE_M:
            continue
        due = 0.0
        if furthest[degree] < distance - _BESIDE_M and distance < max_range:
            due = _due(optics, x, y, max(witness[TOP], witness[SPAN]), witness[FOOT], witness[SPAN], rises[degree])
            due *= min(witness[COUNT] / _SURE_SCATTERED_RETURNS, 1.0) if optics.scattered else 1.0
        witness[MISSES] += due
        witness[FLICKER] = (due == 1 or witness[FLICKER] > 0) and age < _MAX_FLICKER_S
        witness[AZIMUTH], witness[RANGE], witness[FOUND], witness[DUE] = degree, distance, 0, due
        table[count] = witness
        count += 1
    return table[:count], furthest, present, flickered
