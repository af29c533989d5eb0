"""A fine grid in world that knows which of the last scans had a return in each cell. It wraps round at its edges."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from masthead.geometry import Floats, Floats32, Ints
from masthead.jit import inlined, kernel, kernel_no_alloc
from masthead.perception.kernels import fast_max, fast_min, u32

Footprints = NDArray[np.uint32]

SCANS = 32
"""A cell has one bit for each."""
CELL_M, SIDE = 0.15, 1024
X, Y, LOW, HIGH = range(4)
"""A column is one object's returns in one cell: where they are in world, and their heights above the water."""

_MAX_HEIGHT_M, _MAX_HEIGHT_PER_M = 3.0, 0.03  # Higher things sway, and say nothing of what floats beneath them.


@inlined
def cell_of(x: float, y: float) -> Any:
    return u32((math.floor(y / CELL_M) & SIDE - 1) * SIDE + (math.floor(x / CELL_M) & SIDE - 1))


@inlined
def scans_near(footprints: Footprints, x: float, y: float, radius: int) -> int:
    """The bits of the scans that had a return within `radius` cells."""
    row, column, bits = math.floor(y / CELL_M), math.floor(x / CELL_M), 0
    for near_row in range(row - radius, row + radius + 1):
        for near_column in range(column - radius, column + radius + 1):
            bits |= footprints[u32((near_row & SIDE - 1) * SIDE + (near_column & SIDE - 1))]
    return bits


@kernel
def find_columns(
    points: Floats32, labels: Ints, count: int, scanner: Floats, plane: Floats, column_of_cell: Ints
) -> tuple[Floats, Ints]:
    """The columns, sorted by label, and where each label's begin. `column_of_cell` is all zeros, and is left so."""
    columns, owners = np.empty((len(labels), 4)), np.empty(len(labels), np.int32)
    starts, size = np.zeros(count + 1, np.int32), 0
    for i in range(len(labels)):
        x, y = points[0, i], points[1, i]
        height = points[2, i] - plane[0] * x - plane[1] * y - plane[2]
        if labels[i] < 0 or height > _MAX_HEIGHT_M + _MAX_HEIGHT_PER_M * (abs(x) + abs(y)):
            continue
        cell = cell_of(scanner[0] + x, scanner[1] + y)
        k = column_of_cell[cell] - 1
        if k < 0 or owners[k] != labels[i]:
            k, size = size, size + 1
            columns[k, X], columns[k, Y], columns[k, LOW], columns[k, HIGH] = (
                scanner[0] + x,
                scanner[1] + y,
                height,
                height,
            )
            owners[k], column_of_cell[cell] = labels[i], size
            starts[labels[i] + 1] += 1
        columns[k, LOW], columns[k, HIGH] = fast_min(height, columns[k, LOW]), fast_max(height, columns[k, HIGH])
    starts = np.cumsum(starts).astype(np.int32)
    ordered, filled = np.empty((size, 4)), starts.copy()
    for k in range(size):
        column_of_cell[cell_of(columns[k, X], columns[k, Y])] = 0
        for field in range(4):
            ordered[filled[owners[k]], field] = columns[k, field]
        filled[owners[k]] += 1
    return ordered, starts


@kernel_no_alloc
def replace_scan(footprints: Footprints, old: Floats, new: Floats, slot: int) -> None:
    for k in range(len(old)):
        footprints[cell_of(old[k, X], old[k, Y])] &= ~(1 << slot)
    for k in range(len(new)):
        footprints[cell_of(new[k, X], new[k, Y])] |= 1 << slot
