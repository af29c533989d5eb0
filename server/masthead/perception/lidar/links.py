"""Stage two's core: a ring-by-azimuth table, and the tests that link neighbours in it into pieces."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from masthead.geometry import Floats, Floats32, Ints
from masthead.perception.kernels import f32, inlined, kernel, number_sets, unite
from masthead.perception.lidar.returns import Returns

BORDER = 3
"""Empty rows above and below the table, and repeated columns on each side, so the mask needs no checks."""

_MIN_STEP_RAD = math.radians(0.08)  # bounds the table's size
_MASK_SEMI_AXES = (3.0, 3.5)  # rows, columns
_BESIDE = ((0, 1), (0, 2), (1, 1), (-1, 1), (0, 3))  # (row, column) steps within the mask, warmest first
_ABOVE = ((1, 0), (1, 1), (1, -1), (2, 0), (3, 0))
_LAMBDA_RAD = (math.radians(10), math.radians(20))  # beside, above
_MIN_ANGLE_TO_RAY_RAD = (math.radians(6), math.radians(12))
_RADIUS_CAP_M, _RADIUS_CAP_PER_M = 0.4, 0.02
_MAX_CONTINUATION_M = 8.0


@dataclass(frozen=True, eq=False)
class Table:
    cells: Ints
    """Flat. The index of one return in each cell, or -1."""
    cell_of_return: Ints
    width: int


def build_table(returns: Returns, spacing_rad: Floats) -> Table:
    columns = max(round(math.tau / max(spacing_rad[0], _MIN_STEP_RAD)), 8)
    cells, cell_of_return = _fill(returns.polar, columns, f32(1 / max(spacing_rad[1], _MIN_STEP_RAD)))
    return Table(cells, cell_of_return, columns + 2 * BORDER)


def link(returns: Returns, table: Table, clusters: Ints, spacing_rad: Floats, noise_m: float) -> tuple[Ints, int]:
    """Labels for pieces of surface. Links stay within stage one's clusters, but for a surface that carries on."""
    steps, reaches = np.empty((2, 5), np.int32), np.empty((2, 5), np.float32)
    radius_per_m = [
        math.sin(step_rad) / math.sin(max(lambda_rad - step_rad, step_rad))  # the paper's Eq. 7
        for step_rad, lambda_rad in zip(spacing_rad, _LAMBDA_RAD, strict=True)
    ]
    for direction, offsets in enumerate((_BESIDE, _ABOVE)):
        for k, (row, column) in enumerate(offsets):
            heat = math.exp(-((row / _MASK_SEMI_AXES[0]) ** 2 + (column / _MASK_SEMI_AXES[1]) ** 2))  # Eq. 9
            steps[direction, k] = row * table.width + column
            reaches[direction, k] = heat * math.hypot(column * radius_per_m[0], row * radius_per_m[1])  # Eq. 10
    tangents2 = (np.tan(_MIN_ANGLE_TO_RAY_RAD) ** 2).astype(f32)
    return _link(
        returns.points_m, returns.polar, clusters, table.cells, table.cell_of_return,
        steps, reaches, tangents2, f32(noise_m),
    )  # fmt: skip


@kernel
def _fill(polar: Floats32, columns: int, rows_per_rad: np.float32) -> tuple[Ints, Ints]:
    azimuths, elevations = polar[0], polar[1]
    lowest, highest = f32(2), f32(-2)
    for elevation in elevations:
        lowest = elevation if elevation < lowest else lowest
        highest = elevation if elevation > highest else highest
    width = columns + 2 * BORDER
    rows = int(max(highest - lowest, 0) * rows_per_rad) + 3 + 2 * BORDER
    cell_of_return = np.empty(len(azimuths), np.int32)
    for i in range(len(azimuths)):
        row = np.int32((elevations[i] - lowest) * rows_per_rad + f32(BORDER + 0.5))
        # A quarter step, since drivers put beams on both the edges and the centres of even steps.
        column = np.int32(min((azimuths[i] + f32(math.pi)) * f32(columns / math.tau) + f32(0.25), f32(columns - 1)))
        cell_of_return[i] = row * np.int32(width) + column + BORDER
    cells = np.full((rows, width), -1, np.int32)
    flat = cells.reshape(-1)
    for i in range(len(azimuths)):
        flat[cell_of_return[i]] = i
    for row in range(rows):
        for k in range(BORDER):
            cells[row, k] = cells[row, columns + k]
            cells[row, BORDER + columns + k] = cells[row, BORDER + k]
    return flat, cell_of_return


@inlined
def _distance2(points: Floats32, i: Any, j: Any) -> Any:
    dx, dy, dz = points[0, i] - points[0, j], points[1, i] - points[1, j], points[2, i] - points[2, j]
    return dx * dx + dy * dy + dz * dz


@inlined
def _continues(points: Floats32, a: Any, b: Any, c: Any, noise: np.float32) -> Any:
    """Whether the step from b to c repeats the one from a to b, as along a hull seen at a grazing angle."""
    ax, ay = points[0, b] - points[0, a], points[1, b] - points[1, a]
    bx, by = points[0, c] - points[0, b], points[1, c] - points[1, b]
    before, after = np.sqrt(ax * ax + ay * ay), np.sqrt(bx * bx + by * by)
    if ax * bx + ay * by <= 0 or after > _MAX_CONTINUATION_M:
        return False
    # Steps lengthen with range, but stay on one line.
    similar = max(before, after) < f32(1.5) * min(before, after) + noise
    return similar and abs(ax * by - ay * bx) < (noise + f32(0.02) * after) * before


@kernel
def _link(
    points: Floats32,
    polar: Floats32,
    clusters: Ints,
    table: Ints,
    cell_of_return: Ints,
    steps: Ints,
    reaches: Floats32,
    tangents2: Floats32,
    noise: np.float32,
) -> tuple[Ints, int]:
    ranges = polar[2]
    parent = np.arange(len(ranges), dtype=np.int32)
    for i in range(len(ranges)):
        cell = cell_of_return[i]
        cap = max(f32(_RADIUS_CAP_M), f32(_RADIUS_CAP_PER_M) * ranges[i])
        twin = table[cell]
        if twin != i and _distance2(points, i, twin) < (min(reaches[0, 0] * ranges[i], cap) + noise) ** 2:
            unite(parent, i, twin)
            continue
        for direction in range(2):
            for k in range(5):
                j = table[cell + steps[direction, k]]
                if j < 0:
                    continue
                distance2 = _distance2(points, i, j)
                along = abs(ranges[i] - ranges[j])
                across2 = distance2 - along * along
                radius = min(reaches[direction, k] * ranges[i], cap) + noise
                # A jump along the ray is an edge between two things, however short it is.
                steep = along <= noise or (along - noise) ** 2 * tangents2[direction] <= across2
                if distance2 <= radius * radius and steep and clusters[i] == clusters[j]:
                    unite(parent, i, j)
                    break
                if direction == 0 and k == 0:
                    before = table[cell - 1]
                    if before >= 0 and _continues(points, before, i, j, noise):
                        unite(parent, i, j)
                        unite(parent, i, before)
                        break
    return number_sets(parent)
