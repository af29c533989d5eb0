"""Remembers the things that a LiDAR has lately seen, and finds which of them a new scan should have hit but did not.

A witness is one square metre of such a thing.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from masthead.geometry import Bytes, Flags, Floats, Floats32, Ints
from masthead.jit import kernel_no_alloc, subroutine
from masthead.perception.coverage import STACK_HALF_SIDE, Beams
from masthead.perception.kernels import f32, u32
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
_NEIGHBOUR_CELLS, _GAIN_CELLS = np.int64(2), np.int64(10)  # Numba would compile a helper again for each plain int.
_BESIDE_M, _NEW_S, _OLD_S = 2.5, 1.0, 2.0
_LIKELY, _PERHAPS = 0.4, 0.15
_TOP_SPEED_MPS, _KEPT_COUNT, _FADED_SHARE = 8.0, 0.985, 0.1
_KEPT_SCATTERED_COUNT = 0.85  # A rosette is far denser in its middle, so a count can fall quickly in clear air.
_KEPT_S, _OWED_S = 6.0, 60.0
_MAX_WEIGHT, _MIN_FLICKER_RETURNS, _MAX_FLICKER_S, _SURE_MISSES = 20.0, 6, 0.45, 3
_LONE_RAIN_M = 10.0  # A lone return from nearer may be rain.
_NEAREST_M, _SIDE = 2.0, 2 * STACK_HALF_SIDE
_OLD, _STANDS, _NEW = 1, 2, 4  # A square has long held a witness, has a stack, or has lately gained a witness.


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
        old, stacks, optics = self._table, beams.stacks, Optics.of(beams)
        (x0, y0), size = scanner_m.tolist(), len(stacks.counts)
        table, marks = np.zeros((size + len(old), DUE + 1)), np.zeros((_SIDE, _SIDE), np.uint8)
        successors, is_faded = np.empty(len(old), np.int32), np.zeros(size, np.bool_)
        furthest_m, rises = np.zeros(360, f32), np.full(360, -1.0, f32)
        water, owed_for_s = (optics.plane, optics.tilt_error), _OWED_S if is_anchored else _NEW_S

        _match(old, stacks.numbers, stacks.counts, x0, y0, time_s, successors, is_faded, marks)
        _observe(*stacks[1:], is_faded, optics.rotation, *water, x0, y0, time_s, table, furthest_m, rises)
        weights = _inherit(table, old, successors, optics.tilt_error, optics.scattered)
        present = _keep_plain(table, *stacks[1:4], is_faded, optics, x0, y0, time_s, marks)
        count = present + _keep_missing(
            old, successors, marks, furthest_m, rises, optics, x0, y0, time_s, float(beams.range_m), owed_for_s,
            table[present:],
        )  # fmt: skip
        self._table = table[:count]
        return Roll(table[present:count], table[:present], furthest_m, *weights)


@subroutine
def _aim(rotation: Floats32, x: np.float32, y: np.float32, z: np.float32) -> tuple[int, float, float, float]:
    """The point's degree of azimuth in the housing, and what `aim` gives."""
    azimuth, slope, gradient = aim(rotation, x, y, z)
    return min(max(int(math.degrees(azimuth) + 180), 0), 359), azimuth, slope, gradient


@subroutine
def _has_beams(beams_below: Floats32, slope: Any, gradient: Any, low: Any, high: Any) -> bool:
    return bool(beams_between(beams_below, slope, gradient, f32(low), f32(high)) != 0)


@subroutine
def _square(witnesses: Floats, k: int, x0: float, y0: float) -> tuple[int, int]:
    """Its row and column in `Stacks.numbers`."""
    row, column = math.floor(witnesses[k, Y]) - math.floor(y0), math.floor(witnesses[k, X]) - math.floor(x0)
    return row + STACK_HALF_SIDE, column + STACK_HALF_SIDE


@subroutine
def _marks_near(marks: Bytes, row: int, column: int, cells: Any) -> int:
    """All the marks of the squares round one."""
    found = 0
    for j in range(max(row - cells, 0), min(row + cells + 1, _SIDE)):
        for k in range(max(column - cells, 0), min(column + cells + 1, _SIDE)):
            found |= marks[u32(j), u32(k)]
    return found


@subroutine
def _raise_round(by_degree: Floats32, degree: int, half: int, value: Any) -> None:
    for turned in range(degree - half + 360, degree + half + 361):
        at = u32(turned) % u32(360)
        by_degree[at] = max(by_degree[at], value)


@subroutine
def _due(optics: Optics, x: np.float32, y: np.float32, top: float, foot: float, span: float, rise: float) -> float:
    """1 if beams pass through a witness whatever the error of attitude, and over what is in front. Less if likely."""
    distance, water = math.sqrt(x * x + y * y), optics.plane[0] * x + optics.plane[1] * y + optics.plane[2]
    error, bottom, half = optics.tilt_error * distance, max(min(top - span, _RIPPLE_M), foot or -np.inf), 1 / distance
    if rise * distance - water > _PLAIN_M:  # What is in front may reach up to the next row.
        bottom = max(rise * distance - water + error + (top - span) / 2, max(top - span, foot)) + _RIPPLE_M
    _, azimuth, slope, gradient = _aim(optics.rotation, x, y, f32(water + (bottom + top) / 2))
    due, half_height = 1.0 * is_open(optics.open_directions, azimuth, slope, f32(half)), (top - bottom) / 2
    for step in range(5):
        shift = step / 2 - 1
        if not _has_beams(
            optics.beams_below, slope, gradient, shift * error - half_height, shift * error + half_height
        ):
            due = min(due, _LIKELY if abs(shift) == 1 else _PERHAPS * (shift != 0))
    return float(due)


@kernel_no_alloc
def _match(
    old: Floats,
    numbers: Ints,
    counts: Floats32,
    x0: float,
    y0: float,
    now: float,
    successors: Ints,
    is_faded: Flags,
    marks: Bytes,
) -> None:
    """Finds each witness's stack or -1. A few stray returns from a thing that gave many do not show that it is seen."""
    for i in range(len(old)):
        (row, column), successors[i] = _square(old, i, x0, y0), -1
        if (min(row, column) >= 0) & (max(row, column) < _SIDE):
            marks[row, column] |= _OLD * (now - old[i, FIRST_S] > _OLD_S)
            k = numbers[row, column]
            if k >= 0:
                is_faded[k] = (old[i, LOST_AT] >= 0) & (counts[k] < _FADED_SHARE * old[i, COUNT])
                successors[i] = -1 if is_faded[k] else k


@kernel_no_alloc
def _observe(
    xs: Floats32,
    ys: Floats32,
    lows: Floats32,
    highs: Floats32,
    counts: Floats32,
    is_faded: Flags,
    rotation: Floats32,
    plane: Floats32,
    tilt_error: np.float32,
    x0: float,
    y0: float,
    now: float,
    table: Floats,
    furthest: Floats32,
    rises: Floats32,
) -> None:
    """Fills a row for each stack, and the furthest range and the steepest rise for each degree of azimuth."""
    for k in range(len(counts)):
        if is_faded[k]:
            continue
        x, y, count, row = xs[k], ys[k], counts[k], table[k]
        distance, top = math.sqrt(x * x + y * y), highs[k] - (plane[0] * x + plane[1] * y + plane[2])
        row[X], row[Y], row[COUNT], row[RANGE], row[FOUND] = x0 + x, y0 + y, count, distance, count
        row[TOP], row[SPAN] = top - tilt_error * distance / 2, min(highs[k] - lows[k], top)
        row[HITS], row[FIRST_S], row[SEEN_S] = 1.0, now, now
        if (count > 1) | (distance > _LONE_RAIN_M):
            degree = _aim(rotation, x, y, lows[k])[0]
            # A thing fills its square. Ripples do not, and near ones would reach far into a blind sector.
            fills = (count >= 2 * _MIN_RETURNS) & (top > _PLAIN_M)
            _raise_round(furthest, degree, fills * int(math.degrees(0.5 / distance)), distance)
            _raise_round(rises, degree, int(math.degrees(_SHADOW_M / distance)) + 1, highs[k] / distance)


@kernel_no_alloc
def _inherit(
    table: Floats, old: Floats, successors: Ints, tilt_error: np.float32, scattered: bool
) -> tuple[float, float]:
    """A witness whose square has a return again lives on in that. Returns the weights of a `Roll`."""
    present = flickered = 0.0
    kept_count = _KEPT_SCATTERED_COUNT if scattered else _KEPT_COUNT
    for i in range(len(old)):
        if successors[i] < 0:
            continue
        was, now = old[i], table[u32(successors[i])]
        now[HITS], now[FIRST_S] = was[HITS] + 1, was[FIRST_S]
        weight = min(min(was[COUNT], now[COUNT]), _MAX_WEIGHT)
        if weight >= _MIN_FLICKER_RETURNS:
            present, flickered = present + weight, flickered + weight * was[FLICKER]
        if was[LOST_AT] >= 0:  # Otherwise its thing went on, and this is another, or the wake.
            is_low, receded = now[TOP] + tilt_error * now[RANGE] < _PLAIN_M, min(was[RANGE] / now[RANGE], 1.0)
            now[TOP] = max(now[TOP], was[TOP] - _SINKING_M * is_low)
            now[COUNT] = max(now[COUNT], kept_count * receded * receded * was[COUNT])
    return present, flickered


@kernel_no_alloc
def _keep_plain(
    table: Floats,
    xs: Floats32,
    ys: Floats32,
    lows: Floats32,
    is_faded: Flags,
    optics: Optics,
    x0: float,
    y0: float,
    now: float,
    marks: Bytes,
) -> int:
    """Moves the stacks that are plain enough to be witnesses to the front, and returns their number."""
    count = 0
    for k in range(len(is_faded)):
        if is_faded[k]:
            continue
        row, column = _square(table, k, x0, y0)
        row, column = min(max(row, 0), _SIDE - 1), min(max(column, 0), _SIDE - 1)
        marks[row, column] |= _STANDS
        if (table[k, COUNT] < _MIN_RETURNS - optics.scattered) | (max(table[k, TOP], table[k, SPAN]) <= _PLAIN_M):
            continue
        # Squares come and go on a deck that beams only graze, so one beside an old square is not new.
        if now - table[k, FIRST_S] < _NEW_S and not _marks_near(marks, row, column, _NEIGHBOUR_CELLS) & _OLD:
            marks[row, column] |= _NEW
        height = lows[k] - (optics.plane[0] * xs[k] + optics.plane[1] * ys[k] + optics.plane[2])
        error = optics.tilt_error * table[k, RANGE]
        if height >= _HANGING_M + error:
            _, _, slope, gradient = _aim(optics.rotation, xs[k], ys[k], lows[k])
            table[k, FOOT] = height * _has_beams(
                optics.beams_below, slope, gradient, _PLAIN_M + error - height, -_RIPPLE_M
            )
        for each in range(DUE + 1):
            table[u32(count), each] = table[k, each]
        count += 1
    return count


@kernel_no_alloc
def _keep_missing(
    old: Floats,
    successors: Ints,
    marks: Bytes,
    furthest: Floats32,
    rises: Floats32,
    optics: Optics,
    x0: float,
    y0: float,
    now: float,
    max_range: float,
    owed_for: float,
    kept: Floats,
) -> int:
    """Keeps the missing witnesses whose loss is not explained, and returns their number."""
    count, least_hits = 0, _MIN_SCATTERED_HITS if optics.scattered else _MIN_HITS
    for i in range(len(old)):
        witness, x, y = old[i], f32(old[i, X] - x0), f32(old[i, Y] - y0)
        distance, age, is_sure = math.sqrt(x * x + y * y), now - witness[SEEN_S], witness[MISSES] >= _SURE_MISSES
        is_stale = age > (owed_for if is_sure & (witness[HOW] == AT_ONCE) else min(owed_for, _KEPT_S))
        is_inside = (distance > _NEAREST_M) & (distance < STACK_HALF_SIDE - _NEIGHBOUR_CELLS)
        if (successors[i] >= 0) | is_stale | (witness[HITS] < least_hits) | (not is_inside):
            continue
        degree = _aim(optics.rotation, x, y, optics.plane[2])[0]
        if furthest[degree] > distance + _BESIDE_M:
            continue
        row, column = _square(old, i, x0, y0)
        has_neighbour = _marks_near(marks, row, column, _NEIGHBOUR_CELLS) & _STANDS
        if not witness[HOW]:
            # A thing that leaves one square and enters another is under way.
            witness[HOW], witness[LOST_AT] = AT_AN_EDGE if has_neighbour else AT_ONCE, degree
            if has_neighbour and _marks_near(marks, row, column, _GAIN_CELLS) & _NEW:
                witness[LOST_AT] = -1.0
        elif witness[HOW] == AT_ONCE:  # It may be back beside its place, or have gone on between the beams.
            gone_cells = min(_NEIGHBOUR_CELLS + int(_TOP_SPEED_MPS * age), _GAIN_CELLS)
            if has_neighbour or (not is_sure and _marks_near(marks, row, column, gone_cells) & _NEW):
                continue
        due = 0.0
        if (furthest[degree] < distance - _BESIDE_M) & (distance < max_range):
            due = _due(
                optics, x, y, max(witness[TOP], witness[SPAN]), witness[FOOT], witness[SPAN], np.float64(rises[degree])
            )
            due *= min(witness[COUNT] / _SURE_SCATTERED_RETURNS, 1.0) if optics.scattered else 1.0
        witness[MISSES] += due
        witness[FLICKER] = ((due == 1) | (witness[FLICKER] > 0)) & (age < _MAX_FLICKER_S)
        witness[AZIMUTH], witness[RANGE], witness[FOUND], witness[DUE] = degree, distance, 0.0, due
        for each in range(DUE + 1):
            kept[count, each] = witness[each]
        count += 1
    return count
