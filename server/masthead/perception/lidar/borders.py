"""Where pieces meet in the table, and what the beams showed of the space between them."""

import math
from typing import Any

import numpy as np

from masthead.geometry import Floats, Floats32, Ints
from masthead.perception.kernels import bare, inlined, kernel, u32
from masthead.perception.lidar.table import BORDER, OWN_HULL, Table
from masthead.perception.proximity import ProximityGrid

# The columns of a border: the two pieces; their least distance from above, and the range there; the beams
# that went through between them, and that something nearer stopped; how often one is right above the other.
FIRST, SECOND, GAP, RANGE, OPEN_BEAMS, HIDDEN_BEAMS, FIRST_ABOVE, SECOND_ABOVE = range(8)

_REACH_M = 8.0
_MAX_HIDDEN_M = 30.0
_MAX_HIDDEN_BEAMS = 400
_MAX_OPEN_BEAMS = 3
_NEARER_M = 0.5
_APART_COST = 3  # a loose piece goes to what it touches in the table, before what is merely near
_SORTING_BINS = 2000
_PLAN_CELLS = 2
_BORDERS_A_PIECE = 24


def find_borders(
    table: Table, pieces: Ints, count: int, down: int, grid: ProximityGrid, cells: Ints
) -> tuple[Floats, Ints]:
    """One row for each pair of pieces that meet, nearest first, and the length of each piece's foot in beams.

    `down` is -1, or 1 for a scanner that hangs upside down. `grid` and `cells` are stage one's.
    """
    returns = table.returns
    borders = np.empty((_BORDERS_A_PIECE * count, 8), np.float32)
    slots = np.zeros(2 ** math.ceil(math.log2(2 * len(borders))) + 1, np.int32)  # a hash table, then its count
    feet = np.zeros(count, np.int32)
    piece_table = _piece_table(table.cells, pieces)
    _walk(returns.points_m, returns.polar[2], table.cells, piece_table, table.width, down, borders, slots, feet)
    _from_above(
        returns.points_m, returns.polar[2], pieces, cells, grid.scratch, grid.side, np.empty_like(cells), borders, slots
    )
    return _nearest_first(borders[: slots[-1]]), feet


@kernel
def _nearest_first(borders: Floats) -> Floats:
    """A counting sort, to the centimetre."""
    bins = np.empty(len(borders), u32)
    starts = np.zeros(_SORTING_BINS + 1, np.int32)
    for row in range(len(borders)):
        adjoining = borders[row, OPEN_BEAMS] <= 1 or borders[row, FIRST_ABOVE] + borders[row, SECOND_ABOVE] > 0
        bins[row] = min(100 * borders[row, GAP] * (1 if adjoining else _APART_COST), _SORTING_BINS - 1)
        starts[bins[row] + 1] += 1
    starts = np.cumsum(starts)
    ordered = np.empty_like(borders)
    for row in range(len(borders)):
        for column in range(8):
            ordered[starts[bins[row]], column] = borders[row, column]
        starts[bins[row]] += 1
    return ordered


@kernel
def _piece_table(table: Ints, pieces: Ints) -> Ints:
    labelled = np.empty(len(table), np.int32)
    for cell in range(len(table)):
        labelled[cell] = pieces[u32(max(table[cell], 0))] | table[cell] >> 31  # -1 where there is no return
    return labelled


@bare
def _walk(
    points: Floats32,
    ranges: Floats32,
    table: Ints,
    pieces: Ints,
    width: int,
    down: int,
    borders: Floats,
    slots: Ints,
    feet: Ints,
) -> None:
    """From each piece's edge, looks along the row and down the column for what comes next."""
    for row_start in range(BORDER * width, len(table) - BORDER * width, width):
        for column in range(BORDER, width - BORDER):
            cell = u32(row_start + column)
            own = pieces[cell]
            if own < 0:
                continue
            if pieces[cell + u32(1)] != own and pieces[cell + u32(2)] != own:
                _along_row(points, ranges, table, pieces, row_start, column, width, borders, slots)
            beneath = u32(row_start + column + down * width)
            for _ in range(BORDER - 1):
                if table[beneath] >= 0:
                    break
                beneath = u32(np.int64(beneath) + down * width)
            if pieces[beneath] != own:
                feet[own] += 1
                if pieces[beneath] >= 0 and _apart(points, table[cell], table[beneath]) < _REACH_M:
                    at = _meet(points, ranges, table[cell], table[beneath], own, pieces[beneath], borders, slots)
                    if at >= 0:
                        borders[at, FIRST_ABOVE if own < pieces[beneath] else SECOND_ABOVE] += 1


@inlined
def _along_row(
    points: Floats32,
    ranges: Floats32,
    table: Ints,
    pieces: Ints,
    row_start: int,
    column: int,
    width: int,
    borders: Floats,
    slots: Ints,
) -> None:
    i, own = table[row_start + column], pieces[row_start + column]
    beam_m = ranges[i] * math.tau / (width - 2 * BORDER)
    most_hidden = min(_MAX_HIDDEN_M / beam_m, _MAX_HIDDEN_BEAMS)
    open_beams, hidden_beams, last = 0, 0, own
    while open_beams <= _MAX_OPEN_BEAMS + 0.3 * hidden_beams and hidden_beams <= most_hidden:
        column = column + 1 if column + 1 < width - BORDER else BORDER
        j, other = table[u32(row_start + column)], pieces[u32(row_start + column)]
        if other == own:
            return
        nearer = j == OWN_HULL or (j >= 0 and ranges[u32(j)] < ranges[i] - _NEARER_M)
        if other >= 0 and other != last:
            last = other
            if _apart(points, i, j) < min(_REACH_M + 2 * hidden_beams * beam_m, _MAX_HIDDEN_M):
                at = _meet(points, ranges, i, j, own, other, borders, slots)
                if at >= 0 and open_beams < borders[at, OPEN_BEAMS]:
                    borders[at, OPEN_BEAMS], borders[at, HIDDEN_BEAMS] = open_beams, hidden_beams
                if not nearer:
                    return
        hidden_beams += nearer
        open_beams += not nearer


@bare
def _from_above(
    points: Floats32,
    ranges: Floats32,
    pieces: Ints,
    cells: Ints,
    point_of_cell: Ints,
    side: int,
    firsts: Ints,
    borders: Floats,
    slots: Ints,
) -> None:
    """Pieces in nearby cells of stage one's grid meet too, though the table may hold nothing between them."""
    count, last_cell, last_piece = 0, -1, -1
    for i in range(len(cells)):
        if pieces[i] < 0 or (cells[i] == last_cell and pieces[i] == last_piece):
            continue
        last_cell, last_piece = cells[i], pieces[i]
        j = point_of_cell[u32(last_cell)] - 1
        if j < 0:
            point_of_cell[u32(last_cell)], firsts[count] = i + 1, i
            count += 1
        elif pieces[u32(j)] != last_piece:
            _meet(points, ranges, i, j, last_piece, pieces[j], borders, slots)
    for i in firsts[:count]:
        for row in range(_PLAN_CELLS + 1):
            for column in range(-_PLAN_CELLS if row else 1, _PLAN_CELLS + 1):
                j = point_of_cell[u32(cells[i] + row * side + column)] - 1
                if j >= 0 and pieces[u32(j)] != pieces[i]:
                    _meet(points, ranges, i, j, pieces[i], pieces[j], borders, slots)
    for i in firsts[:count]:
        point_of_cell[cells[i]] = 0


@inlined
def _apart(points: Floats32, i: Any, j: Any) -> float:
    dx, dy = points[0, u32(i)] - points[0, u32(j)], points[1, u32(i)] - points[1, u32(j)]
    return math.sqrt(dx * dx + dy * dy)


@inlined
def _meet(points: Floats32, ranges: Floats32, i: Any, j: Any, a: Any, b: Any, borders: Floats, slots: Ints) -> int:
    """Records that returns i and j of pieces a and b meet. Gives their border's row, or -1 if there is no room."""
    first, second, mask = min(a, b), max(a, b), len(slots) - 2
    slot = (first * 7919 + second * 104_729) & mask
    while slots[slot] and (borders[slots[slot] - 1, FIRST] != first or borders[slots[slot] - 1, SECOND] != second):
        slot = (slot + 1) & mask
    if not slots[slot]:
        if slots[-1] == len(borders):
            return -1
        borders[slots[-1], HIDDEN_BEAMS] = borders[slots[-1], FIRST_ABOVE] = borders[slots[-1], SECOND_ABOVE] = 0
        borders[slots[-1], GAP] = borders[slots[-1], OPEN_BEAMS] = math.inf
        borders[slots[-1], FIRST], borders[slots[-1], SECOND] = first, second
        slots[-1] += 1
        slots[slot] = slots[-1]
    at: int = slots[slot] - 1
    gap = _apart(points, i, j)
    if gap < borders[at, GAP]:
        borders[at, GAP], borders[at, RANGE] = gap, ranges[i]
    return at
