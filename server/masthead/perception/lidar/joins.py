"""Joins stage two's pieces into objects, so that it shreds no hull, mast or quay."""

import numpy as np

from masthead.geometry import Flags, Floats32, Ints
from masthead.perception.kernels import kernel, number_sets, unite
from masthead.perception.lidar.links import Table
from masthead.perception.lidar.returns import Returns
from masthead.perception.proximity import ProximityGrid

MIN_SOLID_POINTS = 3
"""Rain and spray seldom give this many neighbours in a row."""

_MIN_CARRIED_SHARE = 0.8
_MAX_SETBACK_M = 5.0


def join_pieces(
    returns: Returns, table: Table, pieces: Ints, count: int, footprints: ProximityGrid, upside_down: bool
) -> tuple[Ints, int]:
    """Labels for objects, and their count. Returns in pieces too small to trust get -1."""
    solid = np.bincount(pieces, minlength=count) >= MIN_SOLID_POINTS
    parent = np.arange(count, dtype=np.int32)
    _join_touching(pieces, solid, footprints.cells(returns.points_m), footprints.scratch, footprints.side, parent)
    objects, count = _relabel(pieces, solid, parent)
    down = table.width if upside_down else -table.width
    parent = _join_carried(returns.polar[2], objects, count, table.cells, table.cell_of_return, down)
    return _relabel(objects, np.ones(count, np.bool_), parent)


@kernel
def _relabel(labels: Ints, kept: Flags, parent: Ints) -> tuple[Ints, int]:
    """Numbers the joined sets of kept labels from 0. All else becomes -1."""
    sets, count = number_sets(parent)
    new_of_set = np.full(count, -1, np.int32)
    new_of_old = np.full(len(parent) + 1, -1, np.int32)  # the last serves label -1
    count = 0
    for old in range(len(parent)):
        if kept[old]:
            if new_of_set[sets[old]] < 0:
                new_of_set[sets[old]] = count
                count += 1
            new_of_old[old] = new_of_set[sets[old]]
    relabelled = np.empty(len(labels), np.int32)
    for i in range(len(labels)):
        relabelled[i] = new_of_old[labels[i]]
    return relabelled, count


@kernel
def _join_touching(pieces: Ints, solid: Flags, cells: Ints, piece_of_cell: Ints, side: int, parent: Ints) -> None:
    """Pieces whose footprints touch are one: a mast over its deck, or a wall seen by far-apart beams."""
    occupied = np.empty(len(cells), np.int32)
    count = 0
    for i in range(len(cells)):
        if solid[pieces[i]]:
            other = piece_of_cell[cells[i]] - 1
            if other < 0:
                piece_of_cell[cells[i]] = pieces[i] + 1
                occupied[count] = cells[i]
                count += 1
            elif other != pieces[i]:
                unite(parent, other, pieces[i])
    for cell in occupied[:count]:
        for step in (1, side - 1, side, side + 1):
            if piece_of_cell[cell + step] and piece_of_cell[cell + step] != piece_of_cell[cell]:
                unite(parent, piece_of_cell[cell] - 1, piece_of_cell[cell + step] - 1)
    for cell in occupied[:count]:
        piece_of_cell[cell] = 0


@kernel
def _join_carried(ranges: Floats32, objects: Ints, count: int, table: Ints, cells: Ints, down: int) -> Ints:
    """A piece that stands on another along its whole foot belongs to it: a cabin, or a deck's next scan line."""
    feet, votes = np.zeros(count, np.int32), np.zeros(count, np.int32)
    carriers, leads = np.full(count, -1, np.int32), np.zeros(count, np.int32)
    for i in range(len(objects)):
        own = objects[i]
        if own < 0:
            continue
        beneath = table[cells[i] + down]
        if beneath < 0:
            beneath = table[cells[i] + 2 * down]
        other = objects[beneath] if beneath >= 0 else -1
        if other == own:
            continue
        feet[own] += 1
        if other >= 0 and 0 < ranges[i] - ranges[beneath] < _MAX_SETBACK_M:
            votes[own] += 1
            # Boyer and Moore's majority vote picks the carrier.
            if leads[own] == 0:
                carriers[own] = other
            leads[own] += 1 if carriers[own] == other else -1
    parent = np.arange(count, dtype=np.int32)
    for own in range(count):
        if carriers[own] >= 0 and votes[own] >= _MIN_CARRIED_SHARE * feet[own]:
            unite(parent, own, carriers[own])
    return parent
