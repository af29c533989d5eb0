"""Convex outlines and oriented boxes for labelled points, in time linear in the points."""

import math
from dataclasses import dataclass

import numpy as np

from masthead.geometry import Floats, Floats32, Ints
from masthead.jit import inlined, kernel, kernel_no_alloc
from masthead.perception.kernels import fast_max, fast_min, u32

# An outline is the hull of each strip's outermost points, so it misses a point by at most a strip's width.
_STRIP_M = 0.05
_MAX_STRIPS = 256
_SIDE_NOISE_M = 0.05


@dataclass(frozen=True, eq=False)
class Shapes:
    """The outlines and boxes of objects, one row for each."""

    point_count: Ints
    z_range_m: Floats  # (k, 2)
    boxes: Floats  # (k, 5): centre x and y, length, width, yaw
    vertices_m: Floats  # every outline, anticlockwise, end to end
    starts: Ints  # (k + 1,): where each outline begins

    def __len__(self) -> int:
        return len(self.point_count)


def fit_shapes(points_m: Floats32, labels: Ints, count: int) -> Shapes:
    """Fit shapes to points (3, n). Each label below `count` needs a point; negative labels are ignored."""
    point_count, bounds = _bounds(points_m, labels, count)
    rims, rim_starts = _rims(points_m, labels, point_count, bounds)
    vertices_m, starts, boxes = _hulls_and_boxes(rims, rim_starts, bounds)
    return Shapes(point_count, bounds[:, 4:].astype(np.float64), boxes, vertices_m, starts)


@kernel
def _bounds(points: Floats32, labels: Ints, count: int) -> tuple[Ints, Floats32]:
    """Each object's size, and its lowest and highest x, y and z."""
    sizes = np.zeros(count, np.int32)
    bounds = np.empty((count, 6), np.float32)
    bounds[:, 0::2], bounds[:, 1::2] = np.inf, -np.inf
    x, y, z, stop = points[0], points[1], points[2], u32(0)
    while stop < len(labels):  # a run of one label at a time, so that its bounds stay in registers
        start, label = stop, labels[stop]
        west, east, south, north, bottom, top = x[start], x[start], y[start], y[start], z[start], z[start]
        while stop < len(labels) and labels[stop] == label:
            west, south, bottom = fast_min(x[stop], west), fast_min(y[stop], south), fast_min(z[stop], bottom)
            east, north, top = fast_max(x[stop], east), fast_max(y[stop], north), fast_max(z[stop], top)
            stop = u32(stop + u32(1))
        if label >= 0:
            sizes[label] += stop - start
            for axis, (low, high) in enumerate(((west, east), (south, north), (bottom, top))):
                bounds[label, 2 * axis] = fast_min(low, bounds[label, 2 * axis])
                bounds[label, 2 * axis + 1] = fast_max(high, bounds[label, 2 * axis + 1])
    return sizes, bounds


@inlined
def _long_axis(bounds: Floats32, k: int) -> int:
    return 0 if bounds[k, 1] - bounds[k, 0] >= bounds[k, 3] - bounds[k, 2] else 1


@kernel
def _rims(points: Floats32, labels: Ints, sizes: Ints, bounds: Floats32) -> tuple[Floats32, Ints]:
    """For each strip across an object's long axis: (along, across) of its lowest point, then of its highest.

    The two end points get strips of their own, so that an outline is never short.
    """
    count = len(sizes)
    starts = np.zeros(count + 1, np.int32)
    axes = np.empty(count, u32)
    lows, highs, scales = np.empty(count, np.float32), np.empty(count, np.float32), np.empty(count, np.float32)
    for k in range(count):
        axes[k] = _long_axis(bounds, k)
        lows[k], highs[k] = bounds[k, 2 * axes[k]], bounds[k, 2 * axes[k] + 1]
        extent = max(highs[k] - lows[k], 1e-6)
        strips = min(int(extent / _STRIP_M) + 1, _MAX_STRIPS, 16 * sizes[k])
        scales[k] = strips / extent * 0.9999
        starts[k + 1] = starts[k] + strips + 2
    rims = np.zeros((starts[count], 4), np.float32)
    rims[:, 1], rims[:, 3] = np.inf, -np.inf
    for i in range(len(labels)):
        if labels[i] < 0:
            continue
        k = u32(labels[i])
        along, across = points[axes[k], i], points[axes[k] ^ u32(1), i]
        strip = u32(starts[k] + 1 + np.int32((along - lows[k]) * scales[k]))
        if along == lows[k]:
            strip = u32(starts[k])
        elif along == highs[k]:
            strip = u32(starts[k + 1] - 1)
        if across < rims[strip, 1]:
            rims[strip, 0], rims[strip, 1] = along, across
        if across > rims[strip, 3]:
            rims[strip, 2], rims[strip, 3] = along, across
    return rims, starts


@kernel
def _hulls_and_boxes(rims: Floats32, rim_starts: Ints, bounds: Floats32) -> tuple[Floats, Ints, Floats]:
    count = len(bounds)
    vertices = np.empty((2 * len(rims), 2))
    starts = np.zeros(count + 1, np.int32)
    boxes = np.empty((count, 5))
    ring = np.empty((2 * _MAX_STRIPS + 5, 2))
    for k in range(count):
        size = _order_rim(rims[rim_starts[k] : rim_starts[k + 1]], _long_axis(bounds, k), ring)
        starts[k + 1] = starts[k] + _hull(ring[:size], vertices[starts[k] :])
        _fit_box(ring[:size], vertices[starts[k] : starts[k + 1]], boxes[k])
    return vertices[: starts[count]].copy(), starts, boxes


@kernel_no_alloc
def _order_rim(rim: Floats32, axis: int, ring: Floats) -> int:
    """Write the rim's points as (x, y), anticlockwise from one end. Returns how many."""
    size = 0
    for step in range(2 * len(rim)):
        outward = step < len(rim)
        strip = step if outward else 2 * len(rim) - 1 - step
        side = 0 if outward == (axis == 0) else 2
        if np.isfinite(rim[strip, 1]):
            ring[size, axis], ring[size, 1 - axis] = rim[strip, side], rim[strip, side + 1]
            if size == 0 or ring[size, 0] != ring[size - 1, 0] or ring[size, 1] != ring[size - 1, 1]:
                size += 1
    closed = size > 1 and ring[0, 0] == ring[size - 1, 0] and ring[0, 1] == ring[size - 1, 1]
    return size - 1 if closed else size


@kernel_no_alloc
def _hull(ring: Floats, hull: Floats) -> int:
    """Graham's scan of a ring that starts on its hull. Returns the number of vertices."""
    size = 0
    for step in range(len(ring) + 1):
        at = step if step < len(ring) else 0
        x, y = ring[at, 0], ring[at, 1]
        while size >= 2:
            ax, ay = hull[size - 1, 0] - hull[size - 2, 0], hull[size - 1, 1] - hull[size - 2, 1]
            bx, by = x - hull[size - 1, 0], y - hull[size - 1, 1]
            turn = ax * by - ay * bx
            if turn > 1e-9 or (turn > -1e-9 and ax * bx + ay * by < 0):  # a flat outline turns straight back
                break
            size -= 1
        if step < len(ring):
            hull[size, 0], hull[size, 1] = x, y
            size += 1
    return size


@kernel_no_alloc
def _fit_box(ring: Floats, hull: Floats, box: Floats) -> None:
    """Fit a box: of those aligned with an edge of the convex hull, the one whose sides are closest to the points.

    Minimum area is not used, because a box along the diagonal of an L has the same area, and a vessel seen from one
    corner is an L.
    """
    best = np.inf
    stride = 1 + len(ring) // 24
    for edge in range(len(hull)):
        dx, dy = hull[edge, 0] - hull[edge - 1, 0], hull[edge, 1] - hull[edge - 1, 1]
        norm = math.sqrt(dx * dx + dy * dy)
        cos, sin = (dx / norm, dy / norm) if norm > 0 else (1.0, 0.0)
        u0, u1, v0, v1 = np.inf, -np.inf, np.inf, -np.inf
        for i in range(len(hull)):
            u, v = hull[i, 0] * cos + hull[i, 1] * sin, hull[i, 1] * cos - hull[i, 0] * sin
            u0, u1, v0, v1 = min(u0, u), max(u1, u), min(v0, v), max(v1, v)
        closeness = 0.0
        for i in range(0, len(ring), stride):
            u, v = ring[i, 0] * cos + ring[i, 1] * sin, ring[i, 1] * cos - ring[i, 0] * sin
            closeness += 1 / max(min(u - u0, u1 - u, v - v0, v1 - v), _SIDE_NOISE_M)
        cost = math.sqrt(math.sqrt((u1 - u0) * (v1 - v0) + 1e-6)) / closeness  # the area breaks ties
        if cost < best:
            best = cost
            u, v = (u0 + u1) / 2, (v0 + v1) / 2
            yaw = math.atan2(sin, cos) + (math.pi / 2 if v1 - v0 > u1 - u0 else 0.0)
            box[0], box[1] = u * cos - v * sin, u * sin + v * cos
            box[2], box[3] = max(u1 - u0, v1 - v0), min(u1 - u0, v1 - v0)
            box[4] = (yaw + math.pi / 2) % math.pi - math.pi / 2


@kernel
def with_axes(boxes: Floats) -> Floats:
    """Boxes with the cosine and sine of their yaw as two more columns."""
    return np.column_stack((boxes, np.cos(boxes[:, 4]), np.sin(boxes[:, 4])))


@kernel_no_alloc
def box_gap_m(a: Floats, i: int, b: Floats, j: int) -> float:
    """The widest gap between boxes a[i] and b[j], `with_axes`, along any side. Negative where they overlap."""
    dx, dy = b[j, 0] - a[i, 0], b[j, 1] - a[i, 1]
    cos_a, sin_a, cos_b, sin_b = a[i, 5], a[i, 6], b[j, 5], b[j, 6]
    cos, sin = abs(cos_a * cos_b + sin_a * sin_b), abs(cos_a * sin_b - sin_a * cos_b)
    gap: float = max(
        abs(dx * cos_a + dy * sin_a) - (a[i, 2] + b[j, 2] * cos + b[j, 3] * sin) / 2,
        abs(dy * cos_a - dx * sin_a) - (a[i, 3] + b[j, 2] * sin + b[j, 3] * cos) / 2,
        abs(dx * cos_b + dy * sin_b) - (b[j, 2] + a[i, 2] * cos + a[i, 3] * sin) / 2,
        abs(dy * cos_b - dx * sin_b) - (b[j, 3] + a[i, 2] * sin + a[i, 3] * cos) / 2,
    )
    return gap


@kernel
def nearest_boxes(boxes: Floats, reach_m: Floats, others: Floats) -> Ints:
    """For each box, the index of the nearest of `others` within its reach, or -1."""
    boxes, others = with_axes(boxes), with_axes(others)
    nearest = np.full(len(boxes), -1, np.int32)
    for i in range(len(boxes)):
        best = reach_m[i]
        for j in range(len(others)):
            bound = reach_m[i] + 0.71 * (boxes[i, 2] + others[j, 2])
            if abs(boxes[i, 0] - others[j, 0]) <= bound and abs(boxes[i, 1] - others[j, 1]) <= bound:
                gap = box_gap_m(boxes, i, others, j)
                if gap <= best:
                    best, nearest[i] = gap, j
    return nearest
