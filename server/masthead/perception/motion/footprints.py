"""A fine grid in world that knows which of the last scans had a return in each cell. It wraps round at its edges."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from masthead.geometry import Floats, Floats32, Ints
from masthead.jit import kernel_no_alloc
from masthead.perception.kernels import u32

Footprints = NDArray[np.uint32]

SCANS = 32
"""A cell has one bit for each."""
CELL_M, SIDE = 0.15, 1024
X, Y, LOW, HIGH = range(4)
"""A column is one object's returns in one cell: where they are in world, and their heights above the water."""

_TILE, _WINDOW = 32, 8  # in cells: a tile's side, and the width of most searches
_MAX_HEIGHT_M, _MAX_HEIGHT_PER_M = 3.0, 0.03  # Higher things sway, and say nothing of what floats beneath them.


@kernel_no_alloc
def cell_at(row: int, column: int) -> Any:
    """Cells are stored in square tiles, so that those of one object share a few pages of memory."""
    tile = (row & SIDE - _TILE) * SIDE + (column & SIDE - _TILE) * _TILE
    return u32(tile + (row & _TILE - 1) * _TILE + (column & _TILE - 1))


@kernel_no_alloc
def cell_of(x: float, y: float) -> Any:
    return cell_at(math.floor(y / CELL_M), math.floor(x / CELL_M))


@kernel_no_alloc
def scans_near(footprints: Footprints, x: float, y: float, radius: int) -> int:
    """The bits of the scans that had a return within `radius` cells."""
    row, first, width = math.floor(y / CELL_M), math.floor(x / CELL_M) - radius, 2 * radius + 1
    is_in_one_tile, bits = (first & _TILE - 1) + _WINDOW <= _TILE and width <= _WINDOW, u32(0)
    for near_row in range(row - radius, row + radius + 1):
        if is_in_one_tile:  # A loop of fixed length over cells that lie side by side needs no branch.
            start = np.uint64(cell_at(near_row, first))
            for step in range(_WINDOW):
                bits = u32(bits | footprints[start + np.uint64(step)] * (step < width))
        else:
            for near_column in range(first, first + width):
                bits = u32(bits | footprints[cell_at(near_row, near_column)])
    return np.int64(bits)  # type: ignore[return-value]


def find_columns(
    points_m: Floats32, labels: Ints, scanner_m: Floats, plane: Floats, column_of_cell: Ints
) -> tuple[Floats, Ints]:
    """The columns, sorted by label, and where each label's begin. `column_of_cell` is all zeros, and is left so."""
    found, owners = np.empty((len(labels), 4)), np.empty(len(labels), np.int32)
    (x_m, y_m), (slope_x, slope_y, depth_m) = scanner_m.tolist(), plane.tolist()
    count = _gather(points_m, labels, x_m, y_m, slope_x, slope_y, depth_m, column_of_cell, found, owners)
    starts = np.bincount(owners[:count] + 1, minlength=labels.max(initial=-1) + 2).cumsum()
    columns = np.empty((count, 4))
    _sort_by_label(found, owners, starts.copy(), column_of_cell, columns)
    return columns, starts


@kernel_no_alloc
def _gather(
    points: Floats32,
    labels: Ints,
    scanner_x: float,
    scanner_y: float,
    slope_x: float,
    slope_y: float,
    depth: float,
    column_of_cell: Ints,
    columns: Floats,
    owners: Ints,
) -> int:
    count = 0
    for i in range(len(labels)):
        x, y = points[0, i], points[1, i]
        height = points[2, i] - slope_x * x - slope_y * y - depth
        if labels[i] < 0 or height > _MAX_HEIGHT_M + _MAX_HEIGHT_PER_M * (abs(x) + abs(y)):
            continue
        cell = cell_of(scanner_x + x, scanner_y + y)
        k = u32(column_of_cell[cell] - 1)
        if column_of_cell[cell] == 0 or owners[k] != labels[i]:
            k, count = u32(count), count + 1
            columns[k, X] = scanner_x + x
            columns[k, Y] = scanner_y + y
            columns[k, LOW] = height
            columns[k, HIGH] = height
            owners[k], column_of_cell[cell] = labels[i], count
        low, high = columns[k, LOW], columns[k, HIGH]
        columns[k, LOW], columns[k, HIGH] = height if height < low else low, height if height > high else high
    return count


@kernel_no_alloc
def _sort_by_label(found: Floats, owners: Ints, filled: Ints, column_of_cell: Ints, columns: Floats) -> None:
    for k in range(len(columns)):
        column_of_cell[cell_of(found[k, X], found[k, Y])], place = 0, u32(filled[owners[k]])
        for field in range(4):
            columns[place, field] = found[k, field]
        filled[owners[k]] += 1


@kernel_no_alloc
def replace_scan(footprints: Footprints, old: Floats, new: Floats, slot: int) -> None:
    for k in range(len(old)):
        footprints[cell_of(old[k, X], old[k, Y])] &= ~(1 << slot)
    for k in range(len(new)):
        footprints[cell_of(new[k, X], new[k, Y])] |= 1 << slot
