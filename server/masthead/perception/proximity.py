"""Range-adaptive Euclidean clustering on the water plane, by union-find over a grid.

Cells grow with range: across the line of sight a cell is sqrt(near_m^2 + growth_m * range) wide,
and along it up to twice that. So it follows a sensor's spreading beams with no trigonometry and no seam.
Points less than a cell apart are always linked; points more than two cells apart, never directly.
"""

import math
import mmap

import numpy as np

from masthead.geometry import Flags, Floats32, Ints
from masthead.jit import kernel_no_alloc
from masthead.perception.kernels import f32, u32, unite

_BORDER = 3  # spare cells, so that neighbours need no bounds check
_NEXT = ((0, 1), (1, -1), (1, 0), (1, 1))  # (row, column) steps. The other four neighbours link to this cell.
_WIDE = tuple((row, column) for row in range(-2, 3) for column in range(-2, 3) if (row, column) not in _NEXT)
_NONE_WIDE = np.empty(0, np.bool_)


class ProximityGrid:
    """A grid whose cells grow with range. It has a scratch table, so only one thread may use it at a time."""

    def __init__(self, near_m: float, growth_m: float, max_range_m: float) -> None:
        self.near_m, self.growth_m = float(near_m), float(growth_m)
        self._half = math.ceil(max_range_m / self.cell_width_m(max_range_m))
        self.side = 2 * (self._half + _BORDER)
        self._steps = np.array([row * self.side + column for row, column in _NEXT + _WIDE], np.int32)
        # All zeros between calls. Only the pages that points touch ever take memory.
        self.scratch = np.frombuffer(mmap.mmap(-1, 4 * self.side**2), np.int32)

    def cell_width_m(self, range_m: float) -> float:
        return math.sqrt(self.near_m**2 + self.growth_m * range_m)

    def cells(self, points_m: Floats32) -> Ints:
        """The cell of each of (3, n) finite points, which are measured from the sensor."""
        cells = np.empty(points_m.shape[1], np.int32)
        _cells(points_m[0], points_m[1], self.near_m**2, self.growth_m, self._half, self.side, cells)
        return cells

    def label(self, cells: Ints, wide: Flags | None = None) -> tuple[Ints, int]:
        """Cluster labels from 0 and their count. Points flagged `wide` reach twice as far."""
        labels, slots = np.empty(len(cells), np.int32), np.empty((3, len(cells)), np.int32)
        return labels, _label(cells, _NONE_WIDE if wide is None else wide, self.scratch, self._steps, slots, labels)


@kernel_no_alloc
def _cells(x: Floats32, y: Floats32, near2: float, growth: float, half: int, side: int, cells: Ints) -> None:
    limit, center = f32(half), f32(side // 2)
    for i in range(len(x)):
        scale = f32(1) / np.sqrt(f32(near2) + f32(growth) * np.sqrt(x[i] * x[i] + y[i] * y[i]))
        column = np.int32(min(max(x[i] * scale, -limit), limit) + center)
        row = np.int32(min(max(y[i] * scale, -limit), limit) + center)
        cells[i] = row * np.int32(side) + column


@kernel_no_alloc
def _label(cells: Ints, wide: Flags, slot_of_cell: Ints, steps: Ints, slots: Ints, labels: Ints) -> int:
    occupied, parent, step_counts, count = slots[0], slots[1], slots[2], 0
    for i in range(len(cells)):
        if slot_of_cell[u32(cells[i])] == 0:
            occupied[count], parent[count], step_counts[count] = cells[i], count, len(_NEXT)
            count += 1
            slot_of_cell[u32(cells[i])] = count
        labels[i] = slot_of_cell[u32(cells[i])] - 1
    for i in range(len(wide)):
        if wide[i]:
            step_counts[u32(labels[i])] = len(steps)

    for slot in range(count):
        for k in range(step_counts[slot]):
            other = slot_of_cell[u32(occupied[slot] + steps[k])]
            if other:
                unite(parent, slot, other - 1)

    cluster_count = 0
    for slot in range(count):  # A parent comes before its child, so it already holds its cluster's label.
        slot_of_cell[u32(occupied[slot])] = 0
        root, parent[slot] = parent[slot], cluster_count
        parent[slot] = parent[u32(root)]
        cluster_count += root == slot
    for i in range(len(cells)):
        labels[i] = parent[u32(labels[i])]
    return cluster_count
