"""Sorts the table's linked returns into solid pieces and unassigned returns."""

import numpy as np

from masthead.geometry import Flags, Floats32, Ints
from masthead.jit import kernel
from masthead.perception.kernels import at_least_0, number_sets, u32, unite
from masthead.perception.lidar.table import Table
from masthead.perception.proximity import ProximityGrid

# Rain and spray seldom give this many neighbours in a row: more near the scanner, where beams crowd.
_SOLID_POINTS = (3, 12)
_SOLID_AREA_M2 = 0.03
HEADROOM_M = 1.0
"""What is this far above a thing hangs over it, and is not part of it."""


def solid_pieces(table: Table, linked: Ints, count: int, footprints: ProximityGrid) -> tuple[Ints, int]:
    """Labels from 0 and their count. Returns in pieces too small to trust get -1."""
    returns = table.returns
    beam_sr = table.spacing.horizontal_rad * table.spacing.vertical_rad
    solid = _solid(linked, count, returns.polar[2], beam_sr)
    parent = _stack(linked, solid, returns.points_m[2], footprints.cells(returns.points_m), footprints.scratch)
    return relabel(linked, solid, parent)


@kernel
def relabel(labels: Ints, kept: Flags, parent: Ints) -> tuple[Ints, int]:
    """Numbers the joined sets of kept labels from 0. All else becomes -1."""
    sets, count = number_sets(parent)
    new_of_set = np.full(count, -1, np.int32)
    new_of_old = np.full(len(parent) + 1, -1, np.int32)  # from label -1
    count = 0
    for old in range(len(parent)):
        if kept[old]:
            if new_of_set[sets[old]] < 0:
                new_of_set[sets[old]] = count
                count += 1
            new_of_old[old + 1] = new_of_set[sets[old]]
    relabelled = np.empty(len(labels), np.int32)
    for i in range(len(labels)):
        relabelled[i] = new_of_old[u32(labels[i] + 1)]
    return relabelled, count


@kernel
def _solid(pieces: Ints, count: int, ranges: Floats32, beam_sr: float) -> Flags:
    sizes, some_range = np.zeros(count, np.int32), np.empty(count, np.float32)
    for i in range(len(pieces)):
        sizes[u32(pieces[i])] += 1
        some_range[u32(pieces[i])] = ranges[i]
    large = (sizes >= _SOLID_POINTS[0]) & (sizes * some_range**2 * beam_sr >= _SOLID_AREA_M2)
    return large | (sizes >= _SOLID_POINTS[1])


@kernel
def _stack(pieces: Ints, solid: Flags, heights: Floats32, cells: Ints, point_of_cell: Ints) -> Ints:
    """Merge pieces at the same x and y, such as a mast over its deck, but not a branch over a swimmer."""
    parent = np.arange(len(solid), dtype=np.int32)
    members, count = np.empty(len(cells) + 1, u32), 0
    for i in range(len(cells)):
        members[u32(count)] = i
        count += solid[u32(pieces[i])]
    others = np.empty(count, np.int32)
    for k in range(count):  # a separate loop from the merging, so that these scattered reads overlap
        cell = u32(cells[members[k]])
        others[k], point_of_cell[cell] = point_of_cell[cell] - 1, members[k] + 1
    for k in range(count):
        i, j = members[k], u32(at_least_0(others[k]))
        point_of_cell[u32(cells[i])] = 0
        if (others[k] >= 0) & (pieces[j] != pieces[i]) & (abs(heights[j] - heights[i]) < HEADROOM_M):
            unite(parent, pieces[j], pieces[i])
    return parent
