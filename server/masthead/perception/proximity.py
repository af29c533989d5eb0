"""Range-adaptive Euclidean clustering on the water plane, by union-find over a grid.

Cells grow with range: across the line of sight a cell is sqrt(near_m^2 + growth_m * range) wide,
and along it up to twice that. So it follows a sensor's spreading beams with no trigonometry and no seam.
Points less than a cell apart are always linked; points more than two cells apart, never directly.
"""

import math
import mmap

import numpy as np

from masthead.geometry import Flags, Floats32, Ints
from masthead.jit import kernel
from masthead.perception.kernels import f32, number_sets, u32, unite

_BORDER = 3  # spare cells, so that neighbours need no bounds check


class ProximityGrid:
    """A grid whose cells grow with range. It has a scratch table, so only one thread may use it at a time."""

    def __init__(self, near_m: float, growth_m: float, max_range_m: float) -> None:
        self.near_m = near_m
        self.growth_m = growth_m
        self._half = math.ceil(max_range_m / self.cell_width_m(max_range_m))
        self.side = 2 * (self._half + _BORDER)
        # All zeros between calls. Only the pages that points touch ever take memory.
        self.scratch = np.frombuffer(mmap.mmap(-1, 4 * self.side**2), np.int32)

    def cell_width_m(self, range_m: float) -> float:
        return math.sqrt(self.near_m**2 + self.growth_m * range_m)

    def cells(self, points_m: Floats32) -> Ints:
        """The cell of each of (3, n) finite points, which are measured from the sensor."""
        return _cells(points_m[0], points_m[1], f32(self.near_m**2), f32(self.growth_m), self._half, self.side)

    def label(self, cells: Ints, wide: Flags | None = None) -> tuple[Ints, int]:
        """Cluster labels from 0 and their count. Points flagged `wide` reach twice as far."""
        return _label(cells, np.empty(0, np.bool_) if wide is None else wide, self.scratch, self.side)


@kernel
def _cells(x: Floats32, y: Floats32, near2: np.float32, growth: np.float32, half: int, side: int) -> Ints:
    cells = np.empty(len(x), np.int32)
    limit, center = f32(half), f32(side // 2)
    for i in range(len(x)):
        scale = f32(1) / np.sqrt(near2 + growth * np.sqrt(x[i] * x[i] + y[i] * y[i]))
        column = np.int32(min(max(x[i] * scale, -limit), limit) + center)
        row = np.int32(min(max(y[i] * scale, -limit), limit) + center)
        cells[i] = row * np.int32(side) + column
    return cells


@kernel
def _label(cells: Ints, wide: Flags, slot_of_cell: Ints, side: int) -> tuple[Ints, int]:
    occupied = np.empty(len(cells), np.int32)
    labels = np.empty(len(cells), np.int32)
    count = 0
    for i in range(len(cells)):
        if slot_of_cell[u32(cells[i])] == 0:
            occupied[count] = cells[i]
            count += 1
            slot_of_cell[u32(cells[i])] = count
        labels[i] = slot_of_cell[u32(cells[i])] - 1
    is_wide = np.zeros(count, np.bool_)
    for i in range(len(wide)):
        is_wide[labels[i]] |= wide[i]

    parent = np.arange(count, dtype=np.int32)
    for slot in range(count):
        cell = occupied[slot]
        for step in (1, side - 1, side, side + 1):
            if slot_of_cell[cell + step]:
                unite(parent, slot, slot_of_cell[cell + step] - 1)
        if is_wide[slot]:
            for row in range(-2, 3):
                for column in range(-2, 3):
                    if slot_of_cell[cell + row * side + column]:
                        unite(parent, slot, slot_of_cell[cell + row * side + column] - 1)
    for slot in range(count):
        slot_of_cell[occupied[slot]] = 0

    label_of_slot, cluster_count = number_sets(parent)
    for i in range(len(cells)):
        labels[i] = label_of_slot[labels[i]]
    return labels, cluster_count
