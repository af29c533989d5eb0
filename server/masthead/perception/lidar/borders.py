"""Finds which pieces are adjacent in the table, and what the beams showed of the space between them."""

import math
from typing import Any

import numpy as np

from masthead.geometry import Floats, Floats32, Ints
from masthead.jit import inlined, kernel, kernel_no_alloc
from masthead.perception.kernels import at_least_0, f32, u32
from masthead.perception.lidar.table import BORDER, OWN_HULL, Table
from masthead.perception.proximity import ProximityGrid

# The columns of a border: the two pieces; their smallest horizontal distance, and the nearer range there; the number
# of beams that passed between them, and that something nearer blocked; how often each is directly above the other.
FIRST, SECOND, GAP, RANGE, OPEN_BEAMS, HIDDEN_BEAMS, FIRST_ABOVE, SECOND_ABOVE = range(8)

_REACH_M = 8.0
_MAX_HIDDEN_M = 30.0
_MAX_HIDDEN_BEAMS = 400
_MAX_OPEN_BEAMS = 3
_NEARER_M = 0.5
_APART_COST = 3  # a loose piece joins what it touches in the table before what is only nearby
_SORTING_BINS = 2000
_PLAN_CELLS = 2
_BORDERS_PER_PIECE = 24


def find_borders(
    table: Table, pieces: Ints, count: int, down: int, grid: ProximityGrid, cells: Ints
) -> tuple[Floats, Ints]:
    """Return a row for each pair of adjacent pieces, nearest first, and each piece's bottom edge length in beams.

    `down` is -1, or 1 for a scanner mounted upside down. `grid` and `cells` are stage one's.
    """
    returns = table.returns
    borders = np.empty((_BORDERS_PER_PIECE * count, 8), np.float32)
    slots = np.zeros(2 ** math.ceil(math.log2(2 * len(borders))) + 1, np.int32)  # a hash table, then its count
    feet = np.zeros(count, np.int32)
    piece_table = _piece_table(table.cells, pieces)
    edges = _edges(piece_table, table.width, down)
    _walk(returns.points_m, returns.polar[2], table.cells, piece_table, edges, table.width, down, borders, slots, feet)
    firsts = np.empty(len(cells) + (2 * _PLAN_CELLS + 1) ** 2, np.int32)
    _from_above(returns.points_m, returns.polar[2], pieces, cells, grid.scratch, grid.side, firsts, borders, slots)
    return _nearest_first(borders[: slots[-1]]), feet


@kernel
def _nearest_first(borders: Floats) -> Floats:
    """A counting sort, to the centimetre."""
    bins = np.empty(len(borders), u32)
    starts = np.zeros(_SORTING_BINS + 1, np.int32)
    for row in range(len(borders)):
        adjoining = (borders[row, OPEN_BEAMS] <= 1) | (borders[row, FIRST_ABOVE] + borders[row, SECOND_ABOVE] > 0)
        bins[row] = min(100 * borders[row, GAP] * (_APART_COST - (_APART_COST - 1) * adjoining), _SORTING_BINS - 1)
        starts[bins[row] + 1] += 1
    starts = np.cumsum(starts)
    ordered = np.empty_like(borders)
    for row in range(len(borders)):
        at = u32(starts[bins[row]])
        starts[bins[row]] += 1
        for column in range(8):
            ordered[at, column] = borders[row, column]
    return ordered


@kernel
def _piece_table(table: Ints, pieces: Ints) -> Ints:
    labelled = np.empty(len(table), np.int32)
    for cell in range(len(table)):
        labelled[cell] = pieces[u32(max(table[cell], 0))] | table[cell] >> 31  # -1 where there is no return
    return labelled


@kernel
def _edges(pieces: Ints, width: int, down: int) -> Ints:
    """The cells in which a piece may end, along its row or beneath."""
    first, count = BORDER * width, len(pieces) - 2 * BORDER * width
    own, beside, beyond, beneath = (
        pieces[first:],
        pieces[first + 1 :],
        pieces[first + 2 :],
        pieces[first + down * width :],
    )
    flags = np.zeros((count + 7) // 8 * 8, np.uint8)
    for k in range(count):
        flags[k] = (own[k] >= 0) & (((beside[k] != own[k]) & (beyond[k] != own[k])) | (beneath[k] != own[k]))
    for row in range(0, count, width):
        flags[row : row + BORDER] = flags[row + width - BORDER : row + width] = 0
    edges, found, words = np.empty(count + 1, np.int32), 0, flags.view(np.uint64)
    for word in range(len(words)):
        for k in range(8 * word, 8 * word + 8 if words[word] else 0):
            edges[u32(found)] = first + k
            found += flags[u32(k)]
    return edges[:found]


@kernel_no_alloc
def _walk(
    points: Floats32,
    ranges: Floats32,
    table: Ints,
    pieces: Ints,
    edges: Ints,
    width: int,
    down: int,
    borders: Floats,
    slots: Ints,
    feet: Ints,
) -> None:
    """From each piece's edge, looks along the row and down the column for what comes next."""
    row_start = 0
    for edge in edges:
        while edge >= row_start + width:
            row_start += width
        cell = u32(edge)
        own = pieces[cell]
        if (pieces[cell + u32(1)] != own) & (pieces[cell + u32(2)] != own):
            _along_row(points, ranges, table, pieces, row_start, edge - row_start, width, borders, slots)
        beneath = u32(edge + down * width)
        for _ in range(BORDER - 1):
            beneath = u32(np.int64(beneath) + (down * width & table[beneath] >> 31))
        if pieces[beneath] != own:
            feet[u32(own)] += 1
            if pieces[beneath] >= 0 and _horizontal_distance(points, table[cell], table[beneath]) < _REACH_M:
                at = _record_border(points, ranges, table[cell], table[beneath], own, pieces[beneath], borders, slots)
                if at >= 0:
                    borders[u32(at), FIRST_ABOVE + (own > pieces[beneath])] += 1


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
    max_hidden = min(_MAX_HIDDEN_M / beam_m, _MAX_HIDDEN_BEAMS)
    open_beams, hidden_beams, last = 0, 0, own
    while open_beams <= _MAX_OPEN_BEAMS + 0.3 * hidden_beams and hidden_beams <= max_hidden:
        column = column + 1 if column + 1 < width - BORDER else BORDER
        j, other = table[u32(row_start + column)], pieces[u32(row_start + column)]
        if other == own:
            return
        nearer = j == OWN_HULL or (j >= 0 and ranges[u32(j)] < ranges[i] - _NEARER_M)
        if other >= 0 and other != last:
            last = other
            if _horizontal_distance(points, i, j) < min(_REACH_M + 2 * hidden_beams * beam_m, _MAX_HIDDEN_M):
                at = _record_border(points, ranges, i, j, own, other, borders, slots)
                if at >= 0 and open_beams < borders[at, OPEN_BEAMS]:
                    borders[at, OPEN_BEAMS], borders[at, HIDDEN_BEAMS] = open_beams, hidden_beams
                if not nearer:
                    return
        hidden_beams += nearer
        open_beams += not nearer


@kernel_no_alloc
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
    """Add borders between pieces in nearby cells of stage one's grid, even if they are not adjacent in the table."""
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
            _record_border(points, ranges, i, j, last_piece, pieces[j], borders, slots)
    for i in firsts[:count]:
        found, own = 0, pieces[u32(i)]
        for row in range(_PLAN_CELLS + 1):
            for column in range(-_PLAN_CELLS if row else 1, _PLAN_CELLS + 1):
                j = point_of_cell[u32(cells[u32(i)] + row * side + column)] - 1
                firsts[u32(count + found)] = j
                found += (j >= 0) & (pieces[u32(at_least_0(j))] != own)
        for j in firsts[count : count + found]:
            _record_border(points, ranges, i, j, own, pieces[u32(j)], borders, slots)
    for i in firsts[:count]:
        point_of_cell[cells[i]] = 0


@inlined
def _horizontal_distance(points: Floats32, i: Any, j: Any) -> float:
    dx, dy = points[0, u32(i)] - points[0, u32(j)], points[1, u32(i)] - points[1, u32(j)]
    return math.sqrt(dx * dx + dy * dy)


@inlined
def _record_border(
    points: Floats32, ranges: Floats32, i: Any, j: Any, a: Any, b: Any, borders: Floats, slots: Ints
) -> int:
    """Records that returns i and j of pieces a and b meet. Gives their border's row, or -1 if there is no room."""
    first, second, mask = min(a, b), max(a, b), len(slots) - 2
    slot = u32((first * 7919 + second * 104_729) & mask)
    at = u32(slots[slot] - 1)
    while slots[slot] and ((borders[at, FIRST] != f32(first)) | (borders[at, SECOND] != f32(second))):
        slot = u32((slot + 1) & mask)
        at = u32(slots[slot] - 1)
    gap, nearer = _horizontal_distance(points, i, j), min(ranges[u32(i)], ranges[u32(j)])
    if not slots[slot]:
        at = u32(slots[-1])
        if at == len(borders):
            return -1
        borders[at, FIRST], borders[at, SECOND], borders[at, GAP], borders[at, RANGE] = first, second, gap, nearer
        borders[at, OPEN_BEAMS] = math.inf
        borders[at, HIDDEN_BEAMS] = borders[at, FIRST_ABOVE] = borders[at, SECOND_ABOVE] = 0
        slots[slot] = slots[-1] = at + 1
    elif gap < borders[at, GAP]:
        borders[at, GAP], borders[at, RANGE] = gap, nearer
    return np.int64(at)  # type: ignore[return-value]
