"""Sorts the table's linked returns into solid pieces and unassigned returns."""

import numpy as np

from masthead.geometry import Flags, Floats32, Ints
from masthead.jit import kernel_no_alloc
from masthead.perception.kernels import at_least_0, f32, u32, unite
from masthead.perception.lidar.table import Table
from masthead.perception.proximity import ProximityGrid

# Rain and spray seldom give this many neighbours in a row: more near the scanner, where beams crowd.
_SOLID_POINTS = (3, 12)
_SOLID_AREA_M2 = 0.03
HEADROOM_M = 1.0
"""What is this far above a thing hangs over it, and is not part of it."""


def solid_pieces(table: Table, linked: Ints, count: int, footprints: ProximityGrid) -> tuple[Ints, int]:
    """Labels from 0 and their count. Returns in pieces too small to trust get -1."""
    beam_sr = table.spacing.horizontal_rad * table.spacing.vertical_rad
    solid, parent = np.empty(count, np.bool_), np.arange(count, dtype=np.int32)
    _find_solid(linked, table.ranges_m, beam_sr, np.zeros(count, np.int32), np.empty(count, f32), solid)
    cells, pairs = footprints.cells(table.points_m), np.empty((2, len(linked) + 1), np.int32)
    _stack(linked, solid, table.points_m[2], cells, footprints.scratch, pairs, parent)
    return relabel(linked, solid, parent)


def relabel(labels: Ints, kept: Flags, parent: Ints) -> tuple[Ints, int]:
    """Numbers the joined sets of kept labels from 0. All else becomes -1. Only kept labels may have been joined."""
    relabelled = np.empty_like(labels)
    return relabelled, _relabel(labels, kept, parent, np.empty(len(parent) + 1, np.int32), relabelled)


@kernel_no_alloc
def _relabel(labels: Ints, kept: Flags, parent: Ints, new_of_old: Ints, relabelled: Ints) -> int:
    new_of_old[0], count = -1, 0  # It begins at label -1.
    for old in range(len(parent)):
        new_of_old[old + 1] = (count + 1) * kept[old] - 1
        new_of_old[old + 1] = new_of_old[u32(parent[old] + 1)]
        count += kept[old] & (parent[old] == old)
    for i in range(len(labels)):
        relabelled[i] = new_of_old[u32(labels[i] + 1)]
    return count


@kernel_no_alloc
def _find_solid(
    pieces: Ints, ranges: Floats32, beam_sr: float, sizes: Ints, last_ranges: Floats32, solid: Flags
) -> None:
    for i in range(len(pieces)):
        k = u32(pieces[i])
        sizes[k] += 1
        last_ranges[k] = ranges[i]
    for k in range(len(solid)):
        area = sizes[k] * last_ranges[k] * last_ranges[k] * beam_sr
        solid[k] = ((sizes[k] >= _SOLID_POINTS[0]) & (area >= _SOLID_AREA_M2)) | (sizes[k] >= _SOLID_POINTS[1])


@kernel_no_alloc
def _stack(
    pieces: Ints, solid: Flags, heights: Floats32, cells: Ints, point_of_cell: Ints, pairs: Ints, parent: Ints
) -> None:
    """Merge pieces at the same x and y, such as a mast over its deck, but not a branch over a swimmer."""
    members, others, count = pairs[0], pairs[1], 0
    for i in range(len(cells)):
        members[u32(count)] = i
        count += solid[u32(pieces[i])]
    for k in range(count):  # a separate loop from the merging, so that these scattered reads overlap
        cell = u32(cells[u32(members[k])])
        others[k], point_of_cell[cell] = point_of_cell[cell] - 1, members[k] + 1
    for k in range(count):
        i, j = u32(members[k]), u32(at_least_0(others[k]))
        point_of_cell[u32(cells[i])] = 0
        if (others[k] >= 0) & (pieces[j] != pieces[i]) & (abs(heights[j] - heights[i]) < HEADROOM_M):
            unite(parent, pieces[j], pieces[i])
