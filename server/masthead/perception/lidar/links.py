"""Stage two's core: the tests that link neighbours in the table into pieces."""

import math
from functools import lru_cache
from typing import Any

import numpy as np

from masthead.geometry import Flags, Floats32, Ints
from masthead.perception.kernels import (
    at_least_0,
    chosen,
    f32,
    greater,
    inlined,
    kernel,
    lesser,
    number_sets,
    u32,
    unite,
)
from masthead.perception.lidar.pattern import Spacing
from masthead.perception.lidar.table import Table

_MASK_SEMI_AXES = (3.0, 3.5)  # rows, columns
_BESIDE = ((0, 1), (0, 2), (1, 1), (-1, 1), (0, 3))  # (row, column) steps within the mask, warmest first
_ABOVE = ((1, 0), (1, 1), (1, -1), (2, 0), (3, 0))
_STEPS = len(_BESIDE)
_LAMBDA_RAD = (math.radians(25), math.radians(25))  # beside, above
_MIN_ANGLE_TO_RAY_RAD = (math.radians(6), math.radians(12))
_RADIUS_CAP_M, _RADIUS_CAP_PER_M = 0.4, 0.02
_MAX_CONTINUATION_M = 8.0
_STITCH_CELLS = 8


def link(table: Table, clusters: Ints, noise_m: float) -> tuple[Ints, int]:
    """Labels for pieces of surface. Links stay within stage one's clusters, but for a surface that carries on."""
    returns = table.returns
    steps, reaches, tangents2 = _mask(table.spacing, table.width)
    points_m, ranges_m = returns.points_m, returns.polar[2]
    return _link(
        points_m, ranges_m, clusters, table.cells, table.cell_of_return, steps, reaches, tangents2, f32(noise_m)
    )


@lru_cache(maxsize=64)
def _mask(spacing: Spacing, width: int) -> tuple[Ints, Floats32, Floats32]:
    """Beside and above: the steps through the table, each one's reach a metre of range, and the least tan^2."""
    steps, reaches = np.empty((2, _STEPS), np.int32), np.empty((2, _STEPS), np.float32)
    radius_per_m = [
        math.sin(step_rad) / math.sin(max(lambda_rad - step_rad, step_rad))  # the paper's Eq. 7
        for step_rad, lambda_rad in zip(spacing[:2], _LAMBDA_RAD, strict=True)
    ]
    for direction, offsets in enumerate((_BESIDE, _ABOVE)):
        for k, (row, column) in enumerate(offsets):
            heat = math.exp(-((row / _MASK_SEMI_AXES[0]) ** 2 + (column / _MASK_SEMI_AXES[1]) ** 2))  # Eq. 9
            steps[direction, k] = row * width + column
            reaches[direction, k] = heat * math.hypot(column * radius_per_m[0], row * radius_per_m[1])  # Eq. 10
    return steps, reaches, (np.tan(_MIN_ANGLE_TO_RAY_RAD) ** 2).astype(f32)


@kernel
def _link(
    points: Floats32,
    ranges: Floats32,
    clusters: Ints,
    table: Ints,
    cells: Ints,
    steps: Ints,
    reaches: Floats32,
    tangents2: Floats32,
    noise: np.float32,
) -> tuple[Ints, int]:
    """Each test is a pass of its own with no branch, since in foliage the outcomes cannot be guessed."""
    everyone, parent = np.arange(len(ranges), dtype=np.int32), np.arange(len(ranges), dtype=np.int32)
    beside, rank, linked = _test(
        everyone, points, ranges, clusters, table, cells, steps[0], reaches[0], tangents2[0], noise
    )
    _unite_linked(parent, everyone, beside, linked)

    # A row holds together, so a few stitches tie it to the next.
    unstitched = chosen(~linked | (rank > 0) | (cells % _STITCH_CELLS == 0))
    above, _, stands = _test(
        unstitched, points, ranges, clusters, table, cells, steps[1], reaches[1], tangents2[1], noise
    )
    _unite_linked(parent, unstitched, above, stands)

    for i in chosen(~linked & (rank == 0)):  # a hull at a grazing angle: far-apart returns that carry on
        before, j, after = table[u32(cells[i] - 1)], beside[i], table[u32(cells[i] + 2)]
        if _continues(ranges, before, i, j, noise) & _continues(ranges, i, j, after, noise):
            for other in (before, j, after):
                unite(parent, i, other)
    return number_sets(parent)


@kernel
def _test(
    returns: Ints,
    points: Floats32,
    ranges: Floats32,
    clusters: Ints,
    table: Ints,
    cells: Ints,
    steps: Ints,
    reaches: Floats32,
    tangent2: np.float32,
    noise: np.float32,
) -> tuple[Ints, Ints, Flags]:
    """Each return's warmest neighbour, that neighbour's place among `steps`, and whether the two are linked."""
    neighbours, ranks = np.empty(len(returns), np.int32), np.empty(len(returns), np.int32)
    for at in range(len(returns)):
        cell, j, rank = cells[u32(returns[at])], np.int32(-1), np.int32(0)
        for k in range(_STEPS):
            empty = j >> 31
            j, rank = np.int32(j & (table[u32(cell + steps[k])] | ~empty)), np.int32(rank - empty)
        neighbours[at], ranks[at] = j, rank - 1
    x, y, z, linked = points[0], points[1], points[2], np.empty(len(returns), np.bool_)
    for at in range(len(returns)):
        i, j = u32(returns[at]), u32(at_least_0(neighbours[at]))
        dx, dy, dz, along = x[i] - x[j], y[i] - y[j], z[i] - z[j], abs(ranges[i] - ranges[j])
        distance2 = dx * dx + dy * dy + dz * dz
        cap = greater(f32(_RADIUS_CAP_M), f32(_RADIUS_CAP_PER_M) * ranges[i])
        radius = lesser(reaches[u32(ranks[at])] * ranges[i], cap) + noise
        # A jump along the ray is an edge between two things, however short it is.
        steep = greater(along - noise, f32(0)) ** 2 * tangent2 <= abs(distance2 - along * along)
        linked[at] = (neighbours[at] >= 0) & (distance2 <= radius * radius) & steep & (clusters[i] == clusters[j])
    return neighbours, ranks, linked


@kernel
def _unite_linked(parent: Ints, returns: Ints, neighbours: Ints, linked: Flags) -> None:
    for at in chosen(linked):
        unite(parent, returns[u32(at)], neighbours[u32(at)])


@inlined
def _continues(ranges: Floats32, a: Any, b: Any, c: Any, noise: np.float32) -> Any:
    """Whether three returns side by side lie on one plane, along which 1 / range changes evenly."""
    first, middle, last = ranges[u32(at_least_0(a))], ranges[u32(at_least_0(b))], ranges[u32(at_least_0(c))]
    step, midway = abs(last - middle), f32(2) * first * last / (first + last)
    even = abs(middle - midway) < lesser(noise, f32(0.15) * step) + f32(0.01) * step
    return ((a | c) >= 0) & (step < _MAX_CONTINUATION_M) & even
