"""Finds which pieces are adjacent in the table, and what the beams showed of the space between them."""

import math
from typing import Any

import numpy as np

from masthead.geometry import Flags, Floats, Floats32, Ints
from masthead.jit import kernel_no_alloc, subroutine
from masthead.perception.kernels import at_least_0, f32, u32
from masthead.perception.lanes import flagged
from masthead.perception.lidar.table import BORDER, OWN_HULL, Table, clear_cells, wrap_columns
from masthead.perception.proximity import ProximityGrid

# The columns of a border: the two pieces; their smallest horizontal distance, and the nearer range there; the number
# of beams that passed between them, and that something nearer blocked; how often each is directly above the other.
FIRST, SECOND, GAP, RANGE, OPEN_BEAMS, HIDDEN_BEAMS, FIRST_ABOVE, SECOND_ABOVE = range(8)

_REACH_M = 8.0
_MAX_HIDDEN_M = 30.0
_MAX_HIDDEN_BEAMS = 400.0
_MAX_OPEN_BEAMS = 3
_NEARER_M = 0.5
_APART_COST = 3  # a loose piece joins what it touches in the table before what is only nearby
_MAX_RANK_CM = 1999.0
_PLAN_CELLS = 2
_BORDERS_PER_PIECE = 24


def find_borders(
    table: Table, pieces: Ints, count: int, down: int, grid: ProximityGrid, cells: Ints
) -> tuple[Floats, Ints]:
    """Return a row for each pair of adjacent pieces, nearest first, and each piece's bottom edge length in beams.

    `down` is -1, or 1 for a scanner mounted upside down. `grid` and `cells` are stage one's.
    """
    points_m, ranges_m, width = table.points_m, table.ranges_m, table.width
    borders = np.empty((_BORDERS_PER_PIECE * count, 8), f32)
    slots = np.zeros(2 ** math.ceil(math.log2(2 * len(borders))) + 1, np.int32)  # a hash table, then its count
    feet, piece_table = np.zeros(count, np.int32), np.empty_like(table.cells)
    clear_cells(piece_table)
    _scatter(pieces, table.cell_of_return, piece_table)
    wrap_columns(piece_table.reshape(-1, width))
    edges = _edges(piece_table, width, down)
    _walk(points_m, ranges_m, table.cells, piece_table, edges, width, down, borders, slots, feet)
    firsts = np.empty(len(cells) + (2 * _PLAN_CELLS + 1) ** 2, np.int32)
    entries = _entries(pieces, cells)
    _from_above(points_m, ranges_m, pieces, entries, cells, grid.scratch, grid.side, firsts, borders, slots)
    found = borders[: slots[-1]]
    centimetres = np.empty(len(found), np.int16)  # NumPy sorts this type by counting.
    _rank(found, centimetres)
    return found.take(centimetres.argsort(kind="stable"), axis=0), feet


def _edges(piece_table: Ints, width: int, down: int) -> Ints:
    """The cells in which a piece may end, along its row or beneath."""
    first, is_edge = BORDER * width, np.zeros(len(piece_table) - BORDER * width, np.bool_)
    _flag_edges(piece_table[first:], piece_table[first + down * width :], width, is_edge[first:])
    return flagged(is_edge)


def _entries(pieces: Ints, cells: Ints) -> Ints:
    """The returns with a piece that differ from the one before, in their piece or in their cell."""
    is_entry = np.empty(len(pieces), np.bool_)
    _flag_entries(pieces, cells, is_entry)
    return flagged(is_entry)


@kernel_no_alloc
def _flag_entries(pieces: Ints, cells: Ints, is_entry: Flags) -> None:
    is_entry[0] = pieces[0] >= 0
    for i in range(len(pieces) - 1):
        is_entry[i + 1] = (pieces[i + 1] >= 0) & ((pieces[i + 1] != pieces[i]) | (cells[i + 1] != cells[i]))


@kernel_no_alloc
def _rank(borders: Floats, centimetres: Ints) -> None:
    for row in range(len(borders)):
        adjoining = (borders[row, OPEN_BEAMS] <= 1) | (borders[row, FIRST_ABOVE] + borders[row, SECOND_ABOVE] > 0)
        centimetres[row] = min(100 * borders[row, GAP] * (_APART_COST - (_APART_COST - 1) * adjoining), _MAX_RANK_CM)


@kernel_no_alloc
def _scatter(pieces: Ints, cells: Ints, piece_table: Ints) -> None:
    """Of the returns that share a cell, the last is the one that the table holds."""
    for i in range(len(pieces)):
        piece_table[u32(cells[i])] = pieces[i]


@kernel_no_alloc
def _flag_edges(own: Ints, beneath: Ints, width: int, flags: Flags) -> None:
    beside, beyond = own[1:], own[2:]
    for k in range(len(flags)):
        flags[k] = (own[k] >= 0) & (((beside[k] != own[k]) & (beyond[k] != own[k])) | (beneath[k] != own[k]))
    for row in range(0, len(flags), width):
        for k in range(BORDER):
            flags[row + k] = flags[row + width - 1 - k] = False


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


@subroutine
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
    i, own = table[u32(row_start + column)], pieces[u32(row_start + column)]
    own_range = ranges[u32(i)]
    nearer_than = f32(own_range - _NEARER_M)
    beam_m = own_range * math.tau / (width - 2 * BORDER)
    max_hidden = min(_MAX_HIDDEN_M / beam_m, _MAX_HIDDEN_BEAMS)
    open_beams, hidden_beams, last = 0, 0, own
    while open_beams <= _MAX_OPEN_BEAMS + 0.3 * hidden_beams and hidden_beams <= max_hidden:
        column = column + 1 if column + 1 < width - BORDER else BORDER
        j, other = table[u32(row_start + column)], pieces[u32(row_start + column)]
        if other == own:
            return
        nearer = j == OWN_HULL or (j >= 0 and ranges[u32(j)] < nearer_than)
        if other >= 0 and other != last:
            last = other
            if _horizontal_distance(points, i, j) < min(_REACH_M + 2 * hidden_beams * beam_m, _MAX_HIDDEN_M):
                at = _record_border(points, ranges, i, j, own, other, borders, slots)
                if at >= 0:
                    _keep_least(borders, u32(at), OPEN_BEAMS, f32(open_beams), f32(hidden_beams))
                if not nearer:
                    return
        hidden_beams += nearer
        open_beams += not nearer
        if nearer and other == last:  # The rest of a piece in front is passed over quickly.
            cell, row_stop = u32(row_start + column + 1), u32(row_start + width - BORDER)
            while cell < row_stop and pieces[cell] == last and ranges[u32(table[cell])] < nearer_than:
                cell = u32(cell + u32(1))
            passed = int(cell) - (row_start + column + 1)
            column, hidden_beams = column + passed, hidden_beams + passed


@kernel_no_alloc
def _from_above(
    points: Floats32,
    ranges: Floats32,
    pieces: Ints,
    entries: Ints,
    cells: Ints,
    point_of_cell: Ints,
    side: int,
    firsts: Ints,
    borders: Floats,
    slots: Ints,
) -> None:
    """Add borders between pieces in nearby cells of stage one's grid, even if they are not adjacent in the table."""
    count, last_cell, last_piece = 0, np.int32(-1), np.int32(-1)
    for i in entries:
        if (cells[u32(i)] == last_cell) & (pieces[u32(i)] == last_piece):
            continue
        last_cell, last_piece = cells[u32(i)], pieces[u32(i)]
        j = np.int32(point_of_cell[u32(last_cell)] - 1)
        if j < 0:
            point_of_cell[u32(last_cell)], firsts[count] = i + 1, i
            count += 1
        elif pieces[u32(j)] != last_piece:
            _record_border(points, ranges, i, j, last_piece, pieces[u32(j)], borders, slots)
    for i in firsts[:count]:
        found, own = 0, pieces[u32(i)]
        for row in range(_PLAN_CELLS + 1):
            for column in range(-_PLAN_CELLS if row else 1, _PLAN_CELLS + 1):
                j = np.int32(point_of_cell[u32(cells[u32(i)] + row * side + column)] - 1)
                firsts[u32(count + found)] = j
                found += (j >= 0) & (pieces[u32(at_least_0(j))] != own)
        for j in firsts[count : count + found]:
            _record_border(points, ranges, i, j, own, pieces[u32(j)], borders, slots)
    for i in firsts[:count]:
        point_of_cell[u32(cells[u32(i)])] = 0


@subroutine
def _horizontal_distance(points: Floats32, i: Any, j: Any) -> float:
    dx, dy = points[0, u32(i)] - points[0, u32(j)], points[1, u32(i)] - points[1, u32(j)]
    return math.sqrt(dx * dx + dy * dy)


@subroutine
def _keep_least(borders: Floats, at: Any, column: int, value: Any, beside: Any) -> None:
    """If the value is less than the column's, it replaces that, and `beside` the next column's. It has no branch."""
    least, other = borders[at, column], borders[at, column + 1]
    borders[at, column], borders[at, column + 1] = min(least, value), beside if value < least else other


@subroutine
def _record_border(
    points: Floats32, ranges: Floats32, i: Any, j: Any, a: Any, b: Any, borders: Floats, slots: Ints
) -> int:
    """Records that returns i and j of pieces a and b meet. Gives their border's row, or -1 if there is no room."""
    first, second, mask = min(a, b), max(a, b), len(slots) - 2
    slot = u32((first * 7919 + second * 104_729) & mask)
    at = u32(at_least_0(slots[slot] - 1))
    while (slots[slot] > 0) & ((borders[at, FIRST] != f32(first)) | (borders[at, SECOND] != f32(second))):
        slot = u32((slot + 1) & mask)
        at = u32(at_least_0(slots[slot] - 1))
    gap, nearer = _horizontal_distance(points, i, j), min(ranges[u32(i)], ranges[u32(j)])
    if not slots[slot]:
        at = u32(slots[-1])
        if at == len(borders):
            return -1
        borders[at, FIRST], borders[at, SECOND], borders[at, GAP], borders[at, RANGE] = first, second, gap, nearer
        borders[at, OPEN_BEAMS] = math.inf
        borders[at, HIDDEN_BEAMS] = borders[at, FIRST_ABOVE] = borders[at, SECOND_ABOVE] = 0
        slots[slot] = slots[-1] = at + 1
    _keep_least(borders, at, GAP, gap, nearer)
    return np.int64(at)  # type: ignore[return-value]
