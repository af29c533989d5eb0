"""Stage two's core: the tests that link neighbours in the table into pieces."""

import math
from functools import lru_cache
from typing import Any

import numpy as np

from masthead.geometry import Floats32, Ints
from masthead.jit import kernel_no_alloc, subroutine
from masthead.perception.kernels import f32, number_sets, u32, unite
from masthead.perception.lidar.pattern import Spacing
from masthead.perception.lidar.table import Table

_MASK_SEMI_AXES = (3.0, 3.5)  # rows, columns
_BESIDE = ((0, 1), (0, 2), (1, 1), (-1, 1), (0, 3))  # (row, column) steps in the mask, highest weight first
_ABOVE = ((1, 0), (1, 1), (1, -1), (2, 0), (3, 0))
_STEPS = len(_BESIDE)
_LAMBDA_RAD = (math.radians(25), math.radians(25))  # beside, above
_MIN_ANGLE_TO_RAY_RAD = (math.radians(6), math.radians(12))
_RADIUS_CAP_M, _RADIUS_CAP_PER_M = 0.4, 0.02
_MAX_CONTINUATION_M = 8.0
_STITCH_CELLS = 8


def link(table: Table, clusters: Ints, noise_m: float) -> tuple[Ints, int]:
    """Label pieces of surface. Links stay within stage one's clusters, except along a surface that continues."""
    steps, reaches, tangents2 = _mask(table.spacing, table.width)
    parent = np.arange(len(clusters), dtype=np.int32)
    _link(
        table.points_m, table.ranges_m, clusters, table.cells, table.cell_of_return,
        steps, reaches, tangents2, f32(noise_m), parent,
    )  # fmt: skip
    return number_sets(parent)


@lru_cache(maxsize=64)
def _mask(spacing: Spacing, width: int) -> tuple[Ints, Floats32, Floats32]:
    """Return, for beside and above: the steps in the table, their reach per metre of range, and the least tan^2."""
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


@subroutine
def _continues(ranges: Floats32, a: Any, b: Any, c: Any, noise: np.float32) -> Any:
    """Whether three returns side by side lie on one plane, along which 1 / range changes evenly."""
    if (a | c) < 0:
        return False
    first, middle, last = ranges[u32(a)], ranges[u32(b)], ranges[u32(c)]
    step, midway = abs(last - middle), f32(2) * first * last / (first + last)
    return (step < _MAX_CONTINUATION_M) & (abs(middle - midway) < min(noise, f32(0.15) * step) + f32(0.01) * step)


@subroutine
def _unite(parent: Ints, a: Any, b: Any) -> None:
    unite(parent, a, b)


@kernel_no_alloc
def _link(
    points: Floats32,
    ranges: Floats32,
    clusters: Ints,
    table: Ints,
    cell_of_return: Ints,
    steps: Ints,
    reaches: Floats32,
    tangents2: Floats32,
    noise: np.float32,
    parent: Ints,
) -> None:
    xs, ys, zs = points[0], points[1], points[2]
    for index in range(len(ranges)):
        i, cell, own_range = np.int32(index), np.int64(u32(cell_of_return[index])), ranges[index]
        x, y, z, cluster = xs[index], ys[index], zs[index], clusters[index]
        cap = max(f32(_RADIUS_CAP_M), f32(_RADIUS_CAP_PER_M) * own_range)
        for direction in range(2):
            k, j = 0, table[u32(cell + steps[direction, 0])]
            while j < 0 and k < _STEPS - 1:
                k += 1
                j = table[u32(cell + steps[direction, u32(k)])]
            if j < 0:
                continue
            dx, dy, dz, along = x - xs[u32(j)], y - ys[u32(j)], z - zs[u32(j)], abs(own_range - ranges[u32(j)])
            distance2, jump = dx * dx + dy * dy + dz * dz, max(along - noise, f32(0))
            radius = min(reaches[direction, u32(k)] * own_range, cap) + noise
            # A jump along the ray is an edge between two things, however short it is.
            steep = jump * jump * tangents2[direction] <= abs(distance2 - along * along)
            if (distance2 <= radius * radius) & steep & (cluster == clusters[u32(j)]):
                _unite(parent, i, j)
                # A row is already linked, so a few links to the next row are enough.
                if k == 0 and cell % _STITCH_CELLS:
                    break
            elif direction == 0 and k == 0:  # a hull at a grazing angle: far-apart returns on one plane
                before, after = table[u32(cell - 1)], table[u32(cell + 2)]
                if _continues(ranges, before, i, j, noise) and _continues(ranges, i, j, after, noise):
                    for other in (before, j, after):
                        _unite(parent, i, other)
