"""Splits a shore that curves around the water, so that no convex outline covers open water or the boat itself."""

import math

import numpy as np

from masthead.geometry import Floats, Floats32, Ints
from masthead.jit import kernel, kernel_no_alloc
from masthead.perception.coverage import SECTORS
from masthead.perception.kernels import fast_max, fast_min, u32
from masthead.perception.lidar.returns import Returns

_BAY_DEPTH_M = 2.5
_MIN_SECTORS = 20
_MIN_SHORE_M = 12.0
_FOOT_M = 2.0


def cut_bays(returns: Returns, labels: Ints, count: int) -> int:
    """Split concave shores. Changes `labels` in place, and returns the new count."""
    return _cut(returns.points_m, returns.sectors, labels, count)


@kernel
def _cut(points: Floats32, sectors: Ints, labels: Ints, count: int) -> int:
    nearest, lowest = np.full(SECTORS, -1, np.int32), np.full(count, np.inf, np.float32)
    least, ranges2 = np.full(SECTORS, np.inf, np.float32), points[0] ** 2 + points[1] ** 2
    corners = np.empty((count, 4), np.float32)
    corners[:, :2], corners[:, 2:] = np.inf, -np.inf
    for i in range(len(labels)):
        if labels[i] >= 0:
            own, sector, x, y = u32(labels[i]), u32(sectors[i]), points[0, i], points[1, i]
            least[sector], lowest[own] = fast_min(ranges2[i], least[sector]), fast_min(points[2, i], lowest[own])
            corners[own, 0], corners[own, 1] = fast_min(x, corners[own, 0]), fast_min(y, corners[own, 1])
            corners[own, 2], corners[own, 3] = fast_max(x, corners[own, 2]), fast_max(y, corners[own, 3])

    sizes = np.hypot(corners[:, 2] - corners[:, 0], corners[:, 3] - corners[:, 1])
    for label in np.flatnonzero(sizes > _MIN_SHORE_M / 2):
        # Its near side is known where it is the nearest, or where its foot shows over what is in front. Elsewhere a
        # boat may hide all but the trees behind it.
        nearest[:] = -1
        for i in range(len(labels)):
            if labels[i] == label and (ranges2[i] == least[sectors[i]] or points[2, i] < lowest[label] + _FOOT_M):
                best = nearest[sectors[i]]
                nearest[sectors[i]] = i if best < 0 or ranges2[i] < ranges2[best] else best
        seen = np.flatnonzero(nearest >= 0)
        if len(seen) < _MIN_SECTORS:
            continue
        seen = _in_sweep_order(seen)
        front = np.empty((len(seen), 2))
        front[:, 0], front[:, 1] = points[0][nearest[seen]], points[1][nearest[seen]]
        starts = seen[_find_cuts(front, seen) > 0]
        if len(starts) == 0:
            continue
        new_labels, new_label = np.empty(SECTORS, np.int32), int(label)
        first = seen[0] - (seen[0] - seen[-1] - 1) % SECTORS // 2  # the middle of the widest gap
        for step in range(SECTORS):
            if (first + step) % SECTORS in starts:
                new_label, count = count, count + 1
            new_labels[(first + step) % SECTORS] = new_label
        for i in range(len(labels)):
            if labels[i] == label:
                labels[i] = new_labels[sectors[i]]
    return count


@kernel
def _in_sweep_order(seen: Ints) -> Ints:
    """Reorder ascending sectors to start after their widest gap."""
    start, widest = 0, seen[0] + SECTORS - seen[-1]
    for k in range(1, len(seen)):
        if seen[k] - seen[k - 1] > widest:
            start, widest = k, seen[k] - seen[k - 1]
    return np.concatenate((seen[start:], seen[:start]))


@kernel
def _find_cuts(front: Floats, sectors: Ints) -> Ints:
    """Flags where a new part starts. `front` is an object's near side, anticlockwise round the scanner."""
    cuts = np.zeros(len(front), np.int32)
    parts = [(0, len(front))]
    while parts:
        start, stop = parts.pop()
        if (sectors[stop - 1] - sectors[start]) % SECTORS >= SECTORS // 2:
            third = (stop - start) // 3  # it surrounds the scanner: cut at a corner, which is furthest
            middle = front[start + max(third, 1) : stop - third]
            cut = start + max(third, 1) + int(np.argmax(middle[:, 0] ** 2 + middle[:, 1] ** 2))
        else:
            cut = start + _deepest_bay(front[start:stop])
        if cut > start:
            cuts[cut] = 1
            parts.append((start, cut))
            parts.append((cut, stop))
    return cuts


@kernel
def _deepest_bay(front: Floats) -> int:
    """The point furthest behind the near side of the convex hull, or 0 if none is far behind."""
    hull = np.empty(len(front), np.int64)
    size = 0
    for k in range(len(front)):
        while size >= 2 and _depth(front, hull[size - 2], k, hull[size - 1]) >= 0:
            size -= 1
        hull[size] = k
        size += 1
    deepest, greatest = 0, 0.0
    for edge in range(size - 1):
        first, last = hull[edge], hull[edge + 1]
        depths = np.array([_depth(front, first, last, k) for k in range(first, last + 1)])
        mouth = math.hypot(front[last, 0] - front[first, 0], front[last, 1] - front[first, 1])
        # The median, as a few far returns are only trees that show over a low or hidden bank.
        if mouth > _MIN_SHORE_M and np.median(depths) > max(_BAY_DEPTH_M, 0.04 * mouth) and depths.max() > greatest:
            deepest, greatest = first + int(depths.argmax()), depths.max()
    return deepest


@kernel_no_alloc
def _depth(front: Floats, a: int, b: int, k: int) -> float:
    """How far point k lies beyond the chord from a to b, as seen from the scanner."""
    dx, dy = front[b, 0] - front[a, 0], front[b, 1] - front[a, 1]
    beyond: float = (front[k, 0] - front[a, 0]) * dy - (front[k, 1] - front[a, 1]) * dx
    return beyond / math.sqrt(dx * dx + dy * dy + 1e-12)
