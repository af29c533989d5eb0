"""Cuts a shore into convex parts that keep to its returns, so that no outline covers open water or the own boat."""

import math

import numpy as np

from masthead.geometry import Floats, Floats32, Ints
from masthead.jit import inlined, kernel, kernel_no_alloc
from masthead.perception.kernels import at_least_0, u32
from masthead.perception.lidar.levelling import MAX_RANGE_M
from masthead.perception.lidar.table import Table
from masthead.perception.proximity import ProximityGrid

_CELL_M, _CELL_GROWTH_M = 0.3, 0.002
_STRIP_M, _MAX_STRIPS = 0.4, 512
_BAY_SHARE = 0.6  # of the water allowed; the rest may lie behind the returns
# A vessel shows only its near sides, so its outline may be empty. It is known by its proportions.
_BEAM_M, _BEAM_PER_LENGTH = 3.0, 1 / 6
_FREEBOARD_M, _FREEBOARD_PER_LENGTH = 0.3, 0.03
_MAX_STEP_M = 2.0  # Returns further apart than this do not trace a side.
_FLARE_SHARE = 0.15  # of its outline: a hull leans out over its lower returns
_WALKWAY_M = 1.5  # Anything that people stand on reaches this far behind its face.
_LEVEL_M = 0.05

_X, _Y, _TOP, _AREA, _DECK = range(5)


class ConvexParts:
    def __init__(self, max_water_m2: float) -> None:
        self._max_water_m2 = max_water_m2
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
    points: Floats32, decks: Floats32, labels: Ints, count: int, cells: Ints, sample_of_cell: Ints, plane: Floats, max_water: float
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

    work, whole_lengths = np.empty((6, _MAX_STRIPS, 3)), np.zeros(count + size)
    pending = [(starts[label], starts[label + 1]) for label in range(count) if starts[label + 1] - starts[label] > 2]
    while pending:
        start, stop = pending.pop()
        middle = start + _split(samples, order[start:stop], max_water, work)
        if start < middle < stop:
            label = owners[order[start]]
            if not whole_lengths[label]:
                xs, ys = samples[order[start:stop], _X], samples[order[start:stop], _Y]
                whole_lengths[label] = math.hypot(xs.max() - xs.min(), ys.max() - ys.min())
            owners[order[middle:stop]], whole_lengths[count] = count, whole_lengths[label]
            count += 1
            pending.append((start, middle))
            pending.append((middle, stop))
    for i in range(len(labels)):
        if labels[i] >= 0:
            labels[i] = owners[u32(sample_of_point[i])]
    return whole_lengths[:count]


@kernel_no_alloc
def _split(samples: Floats, members: Ints, max_water: float, work: Floats) -> int:
    """Reorders the members so that one part comes first, and returns its size. 0 if they should stay together.

    The cut is along or across the long axis, where it leaves the smallest outlines.
    """
    yaw, height, support = _summary(samples, members)
    best_cost, best_cos, best_sin, best_at = np.inf, 0.0, 0.0, 0.0
    lows, highs, before, after = work[0], work[1], work[2, :, 0], work[3, :, 0]
    for turn in range(2):
        cos, sin = math.cos(yaw + turn * math.pi / 2), math.sin(yaw + turn * math.pi / 2)
        size, length, width = _rims(samples, members, cos, sin, lows, highs)
        low_count, high_count = _growing_hull(lows[:size], highs[:size], 1, work[4], work[5], before)
        if turn == 0:
            low_bay, low_face = _bay(lows, work[4, :low_count], 1)
            high_bay, high_face = _bay(highs, work[5, :high_count], -1)
            area = before[size - 1] - _STRIP_M * (length + width)
            surrounds = not (low_face or high_face) and lows[0, 0] < 0 < lows[size - 1, 0]
            face = max(low_face, high_face)
            untraced = area * max(1 - (face + _STRIP_M) / (length + _STRIP_M / 2), 0.0)
            is_vessel = width < _BEAM_M + _BEAM_PER_LENGTH * length
            is_vessel &= height > _FREEBOARD_M + _FREEBOARD_PER_LENGTH * length
            is_filled = area - max(support, _WALKWAY_M * face) < max_water
            max_bay = max(_BAY_SHARE * max_water, _FLARE_SHARE * area * is_vessel)
            is_solid = low_bay + high_bay + untraced < max_bay and (is_vessel or is_filled)
            if not surrounds and (area < max_water or is_solid):
                return 0
        _growing_hull(lows[:size], highs[:size], -1, work[4], work[5], after)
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
def _summary(samples: Floats, members: Ints) -> tuple[float, float, float]:
    """The direction of the long axis, the mean height, and the area that returns show to be solid."""
    x = y = xx = xy = yy = height = area = 0.0
    for k in members:
        px, py = samples[u32(k), _X], samples[u32(k), _Y]
        x, y, xx, xy, yy = x + px, y + py, xx + px * px, xy + px * py, yy + py * py
        height, area = height + samples[u32(k), _TOP], area + max(samples[u32(k), _AREA], samples[u32(k), _DECK])
    n = len(members)
    return math.atan2(2 * (xy - x * y / n), xx - x * x / n - yy + y * y / n) / 2, height / n, area


@kernel_no_alloc
def _rims(
    samples: Floats, members: Ints, cos: float, sin: float, lows: Floats, highs: Floats
) -> tuple[int, float, float]:
    """Fills in the outermost samples of each strip across an axis. Returns their number, and the length and width.

    A row is the distance along the axis, the distance across it, and where its strip begins.
    """
    first, last, right, left = np.inf, -np.inf, np.inf, -np.inf
    for k in members:
        along = samples[u32(k), _X] * cos + samples[u32(k), _Y] * sin
        first, last = min(first, along), max(last, along)
    step = max(_STRIP_M, (last - first) / (_MAX_STRIPS - 1.5))
    count = int((last - first) / step) + 1
    for strip in range(count):
        lows[strip, 1], highs[strip, 1] = np.inf, -np.inf
    for k in members:
        x, y = samples[u32(k), _X], samples[u32(k), _Y]
        along, across = x * cos + y * sin, y * cos - x * sin
        strip = u32(min(int((along - first) / step), count - 1))
        if across < lows[strip, 1]:
            lows[strip, 0], lows[strip, 1] = along, across
        if across > highs[strip, 1]:
            highs[strip, 0], highs[strip, 1] = along, across
    size = 0
    for strip in range(count):
        if lows[strip, 1] < np.inf:
            for rim in (lows, highs):
                rim[size, 0], rim[size, 1], rim[size, 2] = rim[strip, 0], rim[strip, 1], first + strip * step
            right, left, size = min(right, lows[size, 1]), max(left, highs[size, 1]), size + 1
    return size, last - first, left - right


@inlined
def _cross(rim: Floats, a: int, b: int) -> float:
    product: float = rim[a, 0] * rim[b, 1] - rim[a, 1] * rim[b, 0]
    return product


@inlined
def _extend(chain: Floats, size: int, rim: Floats, k: int, turn: int) -> int:
    """Adds a rim's point to a convex chain. Its rows are an index into the rim, and the shoelace sum so far."""
    while size >= 2:
        a, b = int(chain[size - 2, 0]), int(chain[size - 1, 0])
        if turn * (_cross(rim, a, b) + _cross(rim, b, k) + _cross(rim, k, a)) > 0:
            break
        size -= 1
    chain[size, 1] = chain[size - 1, 1] + _cross(rim, int(chain[size - 1, 0]), k) if size else 0.0
    chain[size, 0] = k
    return size + 1


@kernel_no_alloc
def _growing_hull(
    lows: Floats, highs: Floats, direction: int, low_chain: Floats, high_chain: Floats, areas: Floats
) -> tuple[int, int]:
    """Fills in the convex hull's area as each strip is added, from one end. Returns the sizes of its two chains.

    The area includes a margin all round, so that slicing a wall lengthwise gains nothing.
    """
    low_count, high_count, right, left = 0, 0, np.inf, -np.inf
    first = 0 if direction > 0 else len(lows) - 1
    for step in range(len(lows)):
        k = first + direction * step
        low_count = _extend(low_chain, low_count, lows, k, direction)
        high_count = _extend(high_chain, high_count, highs, k, -direction)
        ends = lows[k, 0] * highs[k, 1] - lows[k, 1] * highs[k, 0]
        ends += highs[first, 0] * lows[first, 1] - highs[first, 1] * lows[first, 0]
        areas[k] = abs(low_chain[low_count - 1, 1] - high_chain[high_count - 1, 1] + ends) / 2
        right, left = min(right, lows[k, 1]), max(left, highs[k, 1])
        areas[k] += _STRIP_M * (abs(lows[k, 0] - lows[first, 0]) + left - right)
    return low_count, high_count


@kernel_no_alloc
def _bay(rim: Floats, chain: Floats, turn: int) -> tuple[float, float]:
    """The area between a rim and those edges of its chain that face the scanner, and how far returns trace them."""
    area = face = 0.0
    for edge in range(len(chain) - 1):
        a, b = int(chain[edge, 0]), int(chain[edge + 1, 0])
        if turn * _cross(rim, a, b) < 0:
            twice = -_cross(rim, a, b)
            for k in range(a, b):
                twice += _cross(rim, k, k + 1)
                face += min(rim[k + 1, 0] - rim[k, 0], _MAX_STEP_M)
            area += abs(twice) / 2
    return area, face
