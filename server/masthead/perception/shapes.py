"""Convex outlines and oriented boxes for labelled points, in time linear in the points."""

import math
from dataclasses import dataclass

import numpy as np

from masthead.geometry import Floats, Floats32, Ints
from masthead.jit import kernel, kernel_no_alloc, subroutine
from masthead.perception.extremes import NO_KEY, extreme_keys, index_of
from masthead.perception.kernels import f32, u32
from masthead.perception.lanes import find_runs, run_extremes

# An outline is the hull of each strip's outermost points, so it misses a point by at most a strip's width.
_STRIP_M = 0.05
_MAX_STRIPS = 256
_SIDE_NOISE_M = 0.05
_LOW, _HIGH, _STRIPS_PER_M = range(3)  # an object's span along its long axis
_AXIS, _FIRST, _LAST = range(3)  # that axis, and the numbers of the strips at its ends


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
    points_m = np.ascontiguousarray(points_m)
    point_count, bounds = np.zeros(count, np.int32), np.empty((count, 6), f32)
    runs = find_runs(labels)
    _bound(points_m, labels, runs, point_count, bounds)
    spans, strips = np.empty((count, 3), f32), np.empty((count, 3), u32)
    rims = np.empty((_lay_strips(point_count, bounds, spans, strips), 2), np.int64)
    _find_rims(points_m, labels, runs, spans, strips, rims)
    vertices_m, starts, boxes = np.empty((2 * len(rims), 2)), np.zeros(count + 1, np.int32), np.empty((count, 5))
    _hulls_and_boxes(points_m, strips, rims, np.empty((2 * _MAX_STRIPS + 5, 2)), vertices_m, starts, boxes)
    return Shapes(point_count, bounds[:, 4:].astype(np.float64), boxes, vertices_m[: starts[-1]].copy(), starts)


@kernel_no_alloc
def _bound(points: Floats32, labels: Ints, runs: Ints, sizes: Ints, bounds: Floats32) -> None:
    """Fills in each object's size, and its lowest and highest x, y and z."""
    for k in range(len(bounds)):
        for axis in range(3):
            bounds[k, 2 * axis], bounds[k, 2 * axis + 1] = np.inf, -np.inf
    x, y, z = points[0], points[1], points[2]
    for run in range(len(runs) - 1):
        start, stop, label = runs[run], runs[run + 1], labels[u32(runs[run])]
        if label >= 0:
            (west, east), (south, north) = run_extremes(x, start, stop), run_extremes(y, start, stop)
            bottom, top = run_extremes(z, start, stop)
            sizes[u32(label)] += stop - start
            box = bounds[u32(label)]
            box[0], box[2], box[4] = min(box[0], west), min(box[2], south), min(box[4], bottom)
            box[1], box[3], box[5] = max(box[1], east), max(box[3], north), max(box[5], top)


@kernel_no_alloc
def _lay_strips(sizes: Ints, bounds: Floats32, spans: Floats32, strips: Ints) -> int:
    """Cuts each object into strips across its long axis, and returns how many there are in all.

    The two end points get strips of their own, so that an outline is never short.
    """
    total = 0
    for k in range(len(sizes)):
        axis = int(bounds[k, 1] - bounds[k, 0] < bounds[k, 3] - bounds[k, 2])
        low, high = bounds[k, 2 * axis], bounds[k, 2 * axis + 1]
        extent = max(high - low, 1e-6)
        count = min(int(extent / _STRIP_M) + 1, min(_MAX_STRIPS, 16 * sizes[k]))
        spans[k, _LOW], spans[k, _HIGH], spans[k, _STRIPS_PER_M] = low, high, count / extent * 0.9999
        strips[k, _AXIS], strips[k, _FIRST], strips[k, _LAST] = axis, total, total + count + 1
        total += count + 2
    return total


@kernel_no_alloc
def _find_rims(points: Floats32, labels: Ints, runs: Ints, spans: Floats32, strips: Ints, rims: Ints) -> None:
    """Fills in the keys of each strip's lowest and highest point, across the long axis."""
    for strip in range(len(rims)):
        rims[strip, 0] = rims[strip, 1] = NO_KEY
    for run in range(len(runs) - 1):
        start, stop, label = runs[run], runs[run + 1], labels[u32(runs[run])]
        if label < 0:
            continue
        k = u32(label)
        axis, first, last = strips[k, _AXIS], strips[k, _FIRST], strips[k, _LAST]
        low, high, strips_per_m = spans[k, _LOW], spans[k, _HIGH], spans[k, _STRIPS_PER_M]
        while start < stop:
            along, across = points[axis, u32(start)], points[axis ^ u32(1), u32(start)]
            at = u32(first + 1 + np.int32((along - low) * strips_per_m))
            if along <= low or along >= high:
                at = first if along <= low else last
            lowest, highest = extreme_keys(across, start)
            rims[at, 0], rims[at, 1], start = min(rims[at, 0], lowest), min(rims[at, 1], highest), start + 1


@kernel_no_alloc
def _hulls_and_boxes(
    points: Floats32, strips: Ints, rims: Ints, ring: Floats, vertices: Floats, starts: Ints, boxes: Floats
) -> None:
    for k in range(len(boxes)):
        size = _order_rim(points, rims[strips[k, _FIRST] : strips[k, _LAST] + 1], strips[k, _AXIS], ring)
        starts[k + 1] = starts[k] + _hull(ring[:size], vertices[starts[k] :])
        _fit_box(ring[:size], vertices[starts[k] : starts[k + 1]], boxes[k])


@subroutine
def _order_rim(points: Floats32, rim: Ints, axis: int, ring: Floats) -> int:
    """Write the rim's points as (x, y), anticlockwise from one end. Returns how many."""
    filled = 0
    for strip in range(len(rim)):
        rim[u32(filled), 0], rim[u32(filled), 1] = rim[strip, 0], rim[strip, 1]
        filled += rim[strip, 0] != NO_KEY
    size, last_x, last_y = 0, f32(np.nan), f32(np.nan)
    for step in range(2 * filled):
        i = index_of(rim[u32(min(step, 2 * filled - 1 - step)), u32(axis ^ (step >= filled))])
        x, y = points[0, i], points[1, i]
        ring[u32(size), 0], ring[u32(size), 1] = x, y
        size += (x != last_x) | (y != last_y)
        last_x, last_y = x, y
    return size - int((size > 1) & (ring[0, 0] == last_x) & (ring[0, 1] == last_y))


@subroutine
def _hull(ring: Floats, hull: Floats) -> int:
    """Graham's scan of a ring that starts on its hull. Returns the number of vertices."""
    size = 0
    for step in range(len(ring) + 1):
        at = u32(step * (step < len(ring)))
        x, y = ring[at, 0], ring[at, 1]
        while size >= 2:
            last, before = u32(size - 1), u32(size - 2)
            ax, ay = hull[last, 0] - hull[before, 0], hull[last, 1] - hull[before, 1]
            bx, by = x - hull[last, 0], y - hull[last, 1]
            turn = ax * by - ay * bx
            if turn > 1e-9 or (turn > -1e-9 and ax * bx + ay * by < 0):  # a flat outline turns straight back
                break
            size -= 1
        if step < len(ring):
            hull[u32(size), 0], hull[u32(size), 1] = x, y
            size += 1
    return size


@subroutine
def _fit_box(ring: Floats, hull: Floats, box: Floats) -> None:
    """Fit a box: of those aligned with an edge of the convex hull, the one whose sides are closest to the points.

    Minimum area is not used, because a box along the diagonal of an L has the same area, and a vessel seen from one
    corner is an L.
    """
    least_cost, best = np.inf, (1.0, 0.0, 0.0, 0.0, 0.0, 0.0)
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
            x, y = ring[u32(i), 0], ring[u32(i), 1]
            u, v = x * cos + y * sin, y * cos - x * sin
            closeness += 1 / max(min(min(u - u0, u1 - u), min(v - v0, v1 - v)), _SIDE_NOISE_M)
        cost = math.sqrt(math.sqrt((u1 - u0) * (v1 - v0) + 1e-6)) / closeness  # the area breaks ties
        if cost < least_cost:
            least_cost, best = cost, (cos, sin, (u0 + u1) / 2, (v0 + v1) / 2, u1 - u0, v1 - v0)
    cos, sin, u, v, along, across = best
    yaw = math.atan2(sin, cos) + (across > along) * (math.pi / 2)
    box[0], box[1] = u * cos - v * sin, u * sin + v * cos
    box[2], box[3] = max(along, across), min(along, across)
    box[4] = (yaw + math.pi / 2) % math.pi - math.pi / 2


@kernel
def with_axes(boxes: Floats) -> Floats:
    """Boxes with the cosine and sine of their yaw as two more columns."""
    wider = np.empty((len(boxes), 7))
    for k in range(len(boxes)):
        for column in range(5):
            wider[k, column] = boxes[k, column]
        wider[k, 5], wider[k, 6] = math.cos(boxes[k, 4]), math.sin(boxes[k, 4])
    return wider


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
    nearest = np.empty(len(boxes), np.int32)
    for i in range(len(boxes)):
        best, nearest[i] = reach_m[i], -1
        for j in range(len(others)):
            bound = reach_m[i] + 0.71 * (boxes[i, 2] + others[j, 2])
            if abs(boxes[i, 0] - others[j, 0]) <= bound and abs(boxes[i, 1] - others[j, 1]) <= bound:
                gap = box_gap_m(boxes, i, others, j)
                if gap <= best:
                    best, nearest[i] = gap, j
    return nearest
