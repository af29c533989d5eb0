"""Thins each object's returns to one sample for each small cell. The nearest of them stands for them all."""

import math
from typing import NamedTuple

import numpy as np

from masthead.geometry import Floats, Floats32, Ints
from masthead.jit import kernel_no_alloc
from masthead.perception.extremes import NO_KEY, extreme_keys, index_of
from masthead.perception.kernels import at_least_0, u32
from masthead.perception.lidar.levelling import MAX_RANGE_M
from masthead.perception.lidar.table import Table
from masthead.perception.proximity import ProximityGrid

X, Y, TOP, AREA, DECK = range(5)
"""A sample's columns: its place from the scanner, its highest return over the water, and its cell's and deck's area."""
CELL_M, _CELL_GROWTH_M = 0.3, 0.002
_LEVEL_M = 0.05  # Two returns on one deck differ in height by less.


class Samples(NamedTuple):
    rows: Floats
    owners: Ints
    """The label of each."""
    order: Ints
    starts: Ints
    """Label k's samples are `order[starts[k] : starts[k + 1]]`."""
    of_return: Ints
    """The sample of each return that has a label."""

    def hand_out(self, labels: Ints) -> None:
        """Gives each return that has a label its sample's."""
        _hand_out(self.owners, self.of_return, labels)


class Sampler:
    def __init__(self) -> None:
        self._grid = ProximityGrid(CELL_M, _CELL_GROWTH_M, MAX_RANGE_M)

    def sample(self, table: Table, labels: Ints, count: int, water_plane: Floats, down: int) -> Samples:
        """`down` is the way to the next row below."""
        points_m, cells = table.points_m, self._grid.cells(table.points_m)
        rows, nearest = np.empty((len(labels), 5)), np.empty(len(labels), np.int64)
        owners, of_return = np.empty((2, len(labels)), np.int32)
        size = _sample(
            points_m, table.ranges_m, labels, cells, self._grid.scratch, water_plane, table.cells, table.cell_of_return,
            down * table.width, table.spacing.horizontal_rad, nearest, rows, owners, of_return,
        )  # fmt: skip
        starts, order = np.zeros(count + 2, np.int32), np.empty(size, np.int32)
        _group(owners[:size], starts, order)
        return Samples(rows[:size], owners[:size], order, starts[:-1], of_return)


@kernel_no_alloc
def _sample(
    points: Floats32,
    ranges: Floats32,
    labels: Ints,
    cells: Ints,
    sample_of_cell: Ints,
    plane: Floats,
    table: Ints,
    table_cells: Ints,
    step_down: int,
    beam_rad: float,
    nearest: Ints,
    samples: Floats,
    owners: Ints,
    sample_of_point: Ints,
) -> int:
    """Fills in the samples and their labels, and returns their number."""
    slope_x, slope_y, depth, size = plane[0], plane[1], plane[2], 0
    for i in range(len(labels)):
        if labels[i] < 0:
            continue
        # A deck is the level area between a return and that of the beam below.
        beneath = table[u32(table_cells[i] + step_down)]
        j = u32(at_least_0(beneath))
        is_deck = (beneath >= 0) & (labels[j] == labels[i]) & (abs(points[2, i] - points[2, j]) < _LEVEL_M)
        deck = is_deck * abs(ranges[i] - ranges[j]) * ranges[i] * beam_rad
        x, y, found = points[0, i], points[1, i], sample_of_cell[u32(cells[i])]
        k, range2 = u32(found - 1), x * x + y * y
        if not found or owners[k] != labels[i]:
            k, size = u32(size), size + 1
            samples[k, TOP], samples[k, DECK], nearest[k] = -np.inf, 0.0, NO_KEY
            samples[k, AREA] = CELL_M**2 + _CELL_GROWTH_M * math.sqrt(range2)
            owners[k], sample_of_cell[u32(cells[i])] = labels[i], size
        sample_of_point[i], nearest[k] = k, min(nearest[k], extreme_keys(range2, i)[0])
        samples[k, TOP] = max(samples[k, TOP], points[2, i] - slope_x * x - slope_y * y - depth)
        samples[k, DECK] += deck
    for number in range(size):
        j = index_of(nearest[number])
        samples[number, X], samples[number, Y], sample_of_cell[u32(cells[j])] = points[0, j], points[1, j], 0
    return size


@kernel_no_alloc
def _group(owners: Ints, starts: Ints, order: Ints) -> None:
    """A counting sort. `starts` begins as zeros, and has one place to spare."""
    for owner in owners:
        starts[u32(owner + 2)] += 1
    for k in range(2, len(starts)):
        starts[k] += starts[k - 1]
    for k in range(len(owners)):
        order[u32(starts[u32(owners[k] + 1)])] = k
        starts[u32(owners[k] + 1)] += 1


@kernel_no_alloc
def _hand_out(owners: Ints, sample_of_point: Ints, labels: Ints) -> None:
    for i in range(len(labels)):
        if labels[i] >= 0:
            labels[i] = owners[u32(sample_of_point[i])]
