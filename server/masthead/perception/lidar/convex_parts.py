"""Cuts a shore into convex parts that keep to its returns, so that no outline covers open water or the own boat."""

import math

import numpy as np

from masthead.geometry import Floats, Floats32, Ints
from masthead.jit import kernel, kernel_no_alloc
from masthead.perception.kernels import at_least_0, u32
from masthead.perception.lidar.levelling import MAX_RANGE_M
from masthead.perception.lidar.rims import MAX_STRIPS, STRIP_M, find_rims, grow_hull, measure_bay
from masthead.perception.lidar.table import Table
from masthead.perception.proximity import ProximityGrid

_CELL_M, _CELL_GROWTH_M = 0.3, 0.002
_SAFE_SHARE = 0.9  # of the water allowed, since the areas are estimates
_BAY_SHARE = 0.6  # of the water allowed; the rest may lie behind the returns
# A vessel shows only its near sides, so its outline may be empty. It is known by its proportions.
_BEAM_M, _BEAM_PER_LENGTH = 5.0, 1 / 6
_FREEBOARD_M, _FREEBOARD_PER_LENGTH, _FREEBOARD_PER_BEAM = 0.3, 0.03, 0.18
_WALL_M, _NOISE_M = 0.6, 0.07  # Its other returns lie this far behind its samples.
_TALL_SHARE = 2.0  # No return counts as higher than this many freeboards, or a pile would make a hull of a pontoon.
_FLARE_SHARE = 0.15  # of its outline: a hull leans out over its lower returns
_WALKWAY_M = 1.5  # Anything that people stand on reaches this far behind its face.
_LEVEL_M, _DECK_EDGES = 0.05, 1.1  # A deck is this much larger than the area between its scan lines.

_X, _Y, _TOP, _AREA, _DECK = range(5)


class ConvexParts:
    def __init__(self, max_water_m2: float) -> None:
        self._max_water_m2 = _SAFE_SHARE * max_water_m2
        self._grid = ProximityGrid(_CELL_M, _CELL_GROWTH_M, MAX_RANGE_M)

    def cut(self, table: Table, labels: Ints, count: int, water_plane: Floats, down: int) -> Floats:
        """Changes `labels` in place. Returns, for each label, the length of the object that it was cut from, or 0.

        `down` is the way to the next row below.
        """
        points_m, cells = table.returns.points_m, self._grid.cells(table.returns.points_m)
        beneath = table.cells.take(table.cell_of_return + down * table.width)
        decks_m2 = _decks(points_m, table.returns.polar[2], labels, beneath, table.spacing.horizontal_rad)
        return _cut(points_m, decks_m2, labels, count, cells, self._grid.scratch, water_plane, self._max_water_m2)


@kernel
def _decks(points: Floats32, ranges: Floats32, labels: Ints, beneath: Ints, beam_rad: float) -> Floats32:
    """For each return, the area of level deck between it and the return of the beam below."""
    areas = np.zeros(len(labels), np.float32)
    for i in range(len(labels)):
        j = u32(at_least_0(beneath[i]))
        is_deck = (beneath[i] >= 0) & (labels[j] == labels[i]) & (abs(points[2, i] - points[2, j]) < _LEVEL_M)
        areas[i] = is_deck * abs(ranges[i] - ranges[j]) * ranges[i] * beam_rad
    return areas


@kernel
def _cut(
    points: Floats32,
    decks: Floats32,
    labels: Ints,
    count: int,
    cells: Ints,
    sample_of_cell: Ints,
    plane: Floats,
    max_water: float,
) -> Floats:
    # The nearest of an object's returns in a cell stands for them all.
    samples, owners = np.empty((len(labels), 5)), np.empty(len(labels) + 1, np.int32)
    sample_of_point, starts, size = np.empty(len(labels), np.int32), np.zeros(count + 1, np.int32), 0
    for i in range(len(labels)):
        if labels[i] >= 0:
            x, y, k = points[0, i], points[1, i], sample_of_cell[u32(cells[i])] - 1
            height = points[2, i] - plane[0] * x - plane[1] * y - plane[2]
            if k < 0 or owners[k] != labels[i]:
                k, size = size, size + 1
                samples[k, _X], samples[k, _Y], samples[k, _TOP], samples[k, _DECK] = x, y, height, 0.0
                samples[k, _AREA] = _CELL_M**2 + _CELL_GROWTH_M * math.sqrt(x * x + y * y)
                owners[k], sample_of_cell[u32(cells[i])] = labels[i], size
                starts[labels[i] + 1] += 1
            elif x * x + y * y < samples[u32(k), _X] ** 2 + samples[u32(k), _Y] ** 2:
                samples[u32(k), _X], samples[u32(k), _Y] = x, y
            sample_of_point[i], samples[u32(k), _TOP] = k, max(samples[u32(k), _TOP], height)
            samples[u32(k), _DECK] += decks[i]
    for cell in cells:
        sample_of_cell[u32(cell)] = 0
    starts = np.cumsum(starts)
    order, filled = np.empty(size, np.int32), starts.copy()
    for k in range(size):
        order[filled[owners[k]]] = k
        filled[owners[k]] += 1

    work, whole_lengths = np.empty((6, MAX_STRIPS, 3)), np.zeros(count + size)
    for label in range(count):
        members = order[starts[label] : starts[label + 1]]
        if len(members) > 2 and not _is_tight(samples, members, max_water, work):
            west, south, east, north = _bounds(samples, members)
            whole_lengths[label] = math.hypot(east - west, north - south)
            for part in _parts(samples, members, max_water, work)[1:]:
                owners[part], whole_lengths[count], count = count, whole_lengths[label], count + 1
    for i in range(len(labels)):
        if labels[i] >= 0:
            labels[i] = owners[u32(sample_of_point[i])]
    return whole_lengths[:count]


@kernel
def _parts(samples: Floats, members: Ints, max_water: float, work: Floats) -> list[Ints]:
    """Cuts until each part is tight. An early cut may go through a straight wall, so neighbours are joined again."""
    pending, parts, bounds = [members], [members][:0], np.empty((len(members), 4))
    while pending:
        part = pending.pop()
        size = 0 if len(part) < 3 or _is_tight(samples, part, max_water, work) else _split(samples, part, work)
        if 0 < size < len(part):
            pending.append(part[:size])
            pending.append(part[size:])
            continue
        (west, south, east, north), index = _bounds(samples, part), len(parts)
        for k in range(len(parts)):
            gap = max(west - bounds[k, 2], bounds[k, 0] - east, south - bounds[k, 3], bounds[k, 1] - north)
            if gap < 2 * STRIP_M and _is_tight(samples, np.concatenate((parts[k], part)), max_water / 2, work):
                parts[k], index = np.concatenate((parts[k], part)), k
                break
        if index == len(parts):
            parts.append(part)
        bounds[index] = _bounds(samples, parts[index])
    return parts


@kernel_no_alloc
def _is_tight(samples: Floats, members: Ints, max_water: float, work: Floats) -> bool:
    """Whether one convex outline round the members keeps off the water, and off the scanner."""
    yaw, cells, deck = _summary(samples, members)
    lows, highs, areas = work[0], work[1], work[2, :, 0]
    size, length, width = find_rims(samples, members, math.cos(yaw), math.sin(yaw), lows, highs)
    low_count, high_count = grow_hull(lows[:size], highs[:size], 1, work[4], work[5], areas)
    low_bay, low_face = measure_bay(lows, work[4, :low_count], 1)
    high_bay, high_face = measure_bay(highs, work[5, :high_count], -1)
    area, face = areas[size - 1] - STRIP_M * (length + width), max(low_face, high_face)
    if not face and lows[0, 0] < 0 < lows[size - 1, 0]:
        return False
    off_deck = max(area - _DECK_EDGES * deck, 0.0)
    # Water may lie in a bay in front of the returns, where they leave a gap, or behind them.
    gaps = max(length - face - STRIP_M, 0.0)
    in_front = low_bay + high_bay + off_deck * gaps / (length + STRIP_M)
    behind = min(off_deck, area - max(cells, _WALKWAY_M * face))
    if width < _WALL_M:  # All of a wall's thickness is error, and may be on the water's side.
        return bool(area + _NOISE_M * length + _CELL_M * gaps < max_water)
    if area + _CELL_M * gaps < max_water or (off_deck == 0 and in_front < max_water):
        return True
    if in_front + _CELL_M * gaps + _NOISE_M * length / 2 < _BAY_SHARE * max_water and behind < max_water:
        return True
    freeboard = max(_FREEBOARD_M + _FREEBOARD_PER_LENGTH * length, _FREEBOARD_PER_BEAM * width)
    height = _mean_height(samples, members, _TALL_SHARE * freeboard)
    is_vessel = width < _BEAM_M + _BEAM_PER_LENGTH * length and height > freeboard
    return bool(is_vessel and in_front < max(_BAY_SHARE * max_water, _FLARE_SHARE * off_deck))


@kernel_no_alloc
def _mean_height(samples: Floats, members: Ints, most: float) -> float:
    total = 0.0
    for k in members:
        total += min(samples[u32(k), _TOP], most)
    return total / len(members)


@kernel_no_alloc
def _split(samples: Floats, members: Ints, work: Floats) -> int:
    """Reorders the members so that one part comes first, and returns its size.

    The cut is along or across the long axis, where it leaves the smallest outlines.
    """
    yaw = _summary(samples, members)[0]
    best_cost, best_cos, best_sin, best_at = np.inf, 0.0, 0.0, 0.0
    lows, highs, before, after = work[0], work[1], work[2, :, 0], work[3, :, 0]
    for turn in range(2):
        cos, sin = math.cos(yaw + turn * math.pi / 2), math.sin(yaw + turn * math.pi / 2)
        size = find_rims(samples, members, cos, sin, lows, highs)[0]
        grow_hull(lows[:size], highs[:size], 1, work[4], work[5], before)
        grow_hull(lows[:size], highs[:size], -1, work[4], work[5], after)
        for k in range(size - 1):
            cost = before[k] ** 2 + after[k + 1] ** 2
            if cost < best_cost:
                best_cost, best_cos, best_sin, best_at = cost, cos, sin, lows[k + 1, 2]
    size = 0
    for k in range(len(members)):
        if samples[members[k], _X] * best_cos + samples[members[k], _Y] * best_sin < best_at:
            members[size], members[k] = members[k], members[size]
            size += 1
    return size


@kernel_no_alloc
def _bounds(samples: Floats, members: Ints) -> tuple[float, float, float, float]:
    west, south, east, north = np.inf, np.inf, -np.inf, -np.inf
    for k in members:
        x, y = samples[u32(k), _X], samples[u32(k), _Y]
        west, south, east, north = min(west, x), min(south, y), max(east, x), max(north, y)
    return west, south, east, north


@kernel_no_alloc
def _summary(samples: Floats, members: Ints) -> tuple[float, float, float]:
    """The direction of the long axis, the area of the cells with returns, and that of the deck."""
    x = y = xx = xy = yy = cells = deck = 0.0
    for k in members:
        px, py = samples[u32(k), _X], samples[u32(k), _Y]
        x, y, xx, xy, yy = x + px, y + py, xx + px * px, xy + px * py, yy + py * py
        cells, deck = cells + samples[u32(k), _AREA], deck + samples[u32(k), _DECK]
    n = len(members)
    return math.atan2(2 * (xy - x * y / n), xx - x * x / n - yy + y * y / n) / 2, cells, deck
