"""Stage two's core: a ring-by-azimuth table, and the tests that link neighbours in it into pieces."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from masthead.geometry import Floats32, Ints
from masthead.perception.kernels import bare, f32, inlined, kernel, number_sets, u32, unite
from masthead.perception.lidar.pattern import Spacing
from masthead.perception.lidar.returns import Returns

BORDER = 3
"""Empty rows above and below the table, and repeated columns on each side, so the mask needs no checks."""

OWN_HULL = -2

_MIN_STEP_RAD = math.radians(0.08)  # bounds the table's size
_MASK_SEMI_AXES = (3.0, 3.5)  # rows, columns
_BESIDE = ((0, 1), (0, 2), (1, 1), (-1, 1), (0, 3))  # (row, column) steps within the mask, warmest first
_ABOVE = ((1, 0), (1, 1), (1, -1), (2, 0), (3, 0))
_LAMBDA_RAD = (math.radians(10), math.radians(20))  # beside, above
_MIN_ANGLE_TO_RAY_RAD = (math.radians(6), math.radians(12))
_RADIUS_CAP_M, _RADIUS_CAP_PER_M = 0.4, 0.02
_MAX_CONTINUATION_M = 8.0
_STITCH_CELLS = 8


@dataclass(frozen=True, eq=False)
class Table:
    cells: Ints
    """Flat. The index of one return in each cell, or -1 for none, or OWN_HULL."""
    cell_of_return: Ints
    width: int


def build_table(returns: Returns, spacing: Spacing) -> Table:
    columns = max(round(math.tau / max(spacing.horizontal_rad, _MIN_STEP_RAD)), 8)
    bounds_rad = returns.polar[1].min(initial=f32(0)), returns.polar[1].max(initial=f32(0))
    cells, cell_of_return = _fill(
        returns.polar, returns.hull_polar, columns, f32(1 / max(spacing.vertical_rad, _MIN_STEP_RAD)), *bounds_rad
    )
    return Table(cells, cell_of_return, columns + 2 * BORDER)


def link(returns: Returns, table: Table, clusters: Ints, spacing: Spacing, noise_m: float) -> tuple[Ints, int]:
    """Labels for pieces of surface. Links stay within stage one's clusters, but for a surface that carries on."""
    steps, reaches = np.empty((2, 5), np.int32), np.empty((2, 5), np.float32)
    radius_per_m = [
        math.sin(step_rad) / math.sin(max(lambda_rad - step_rad, step_rad))  # the paper's Eq. 7
        for step_rad, lambda_rad in zip(spacing[:2], _LAMBDA_RAD, strict=True)
    ]
    for direction, offsets in enumerate((_BESIDE, _ABOVE)):
        for k, (row, column) in enumerate(offsets):
            heat = math.exp(-((row / _MASK_SEMI_AXES[0]) ** 2 + (column / _MASK_SEMI_AXES[1]) ** 2))  # Eq. 9
            steps[direction, k] = row * table.width + column
            reaches[direction, k] = heat * math.hypot(column * radius_per_m[0], row * radius_per_m[1])  # Eq. 10
    tangents2 = (np.tan(_MIN_ANGLE_TO_RAY_RAD) ** 2).astype(f32)
    parent = np.arange(len(returns), dtype=np.int32)
    _link(
        returns.points_m, returns.polar, clusters, table.cells, table.cell_of_return,
        steps, reaches, tangents2, f32(noise_m), parent,
    )  # fmt: skip
    return number_sets(parent)


@kernel
def _fill(
    polar: Floats32,
    hull_polar: Floats32,
    columns: int,
    rows_per_rad: np.float32,
    lowest: np.float32,
    highest: np.float32,
) -> tuple[Ints, Ints]:
    width = columns + 2 * BORDER
    rows = int((highest - lowest) * rows_per_rad) + 3 + 2 * BORDER
    cell_of_return = _cells(polar, lowest, rows_per_rad, columns)
    cells = np.full((rows, width), -1, np.int32)
    flat = cells.reshape(-1)
    for cell in _cells(hull_polar, lowest, rows_per_rad, columns):
        if 0 <= cell < len(flat):
            flat[cell] = OWN_HULL
    for i in range(len(cell_of_return)):
        flat[u32(cell_of_return[i])] = i
    for row in range(rows):
        for k in range(BORDER):
            cells[row, k] = cells[row, columns + k]
            cells[row, BORDER + columns + k] = cells[row, BORDER + k]
    return flat, cell_of_return


@kernel
def _cells(polar: Floats32, lowest: np.float32, rows_per_rad: np.float32, columns: int) -> Ints:
    azimuths, elevations = polar[0], polar[1]
    cells = np.empty(len(azimuths), np.int32)
    for i in range(len(azimuths)):
        row = np.int32((elevations[i] - lowest) * rows_per_rad + f32(BORDER + 0.5))
        # A quarter step, since drivers put beams on both the edges and the centres of even steps.
        column = np.int32(min((azimuths[i] + f32(math.pi)) * f32(columns / math.tau) + f32(0.25), f32(columns - 1)))
        cells[i] = row * np.int32(columns + 2 * BORDER) + column + BORDER
    return cells


@inlined
def _distance2(points: Floats32, i: Any, j: Any) -> Any:
    dx, dy, dz = points[0, i] - points[0, u32(j)], points[1, i] - points[1, u32(j)], points[2, i] - points[2, u32(j)]
    return dx * dx + dy * dy + dz * dz


@inlined
def _continues(ranges: Floats32, a: Any, b: Any, c: Any, noise: np.float32) -> Any:
    """Whether three returns side by side lie on one plane, along which 1 / range changes evenly."""
    if a < 0 or c < 0:
        return False
    step = abs(ranges[c] - ranges[b])
    midway = f32(2) * ranges[a] * ranges[c] / (ranges[a] + ranges[c])
    return step < _MAX_CONTINUATION_M and abs(ranges[b] - midway) < min(noise, f32(0.15) * step) + f32(0.01) * step


@bare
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
    parent: Ints,
) -> None:
    ranges = polar[2]
    for i in range(len(ranges)):
        cell, own_range = np.int64(u32(cell_of_return[i])), ranges[i]
        cap = max(f32(_RADIUS_CAP_M), f32(_RADIUS_CAP_PER_M) * own_range)
        twin = table[u32(cell)]
        if twin != i and _distance2(points, i, twin) < (min(reaches[0, 0] * own_range, cap) + noise) ** 2:
            unite(parent, i, twin)
            continue
        for direction in range(2):
            k = 0
            while k < steps.shape[1] - 1 and table[u32(cell + steps[direction, k])] < 0:
                k += 1
            j = table[u32(cell + steps[direction, k])]
            if j < 0:
                continue
            distance2, along = _distance2(points, i, j), abs(own_range - ranges[u32(j)])
            radius = min(reaches[direction, k] * own_range, cap) + noise
            # A jump along the ray is an edge between two things, however short it is.
            steep = max(along - noise, f32(0)) ** 2 * tangents2[direction] <= abs(distance2 - along * along)
            if (distance2 <= radius * radius) & steep & (clusters[i] == clusters[u32(j)]):
                unite(parent, i, j)
                if k == 0 and cell % _STITCH_CELLS:  # a row holds together, so a few stitches tie it to the next
                    break
            elif direction == 0 and k == 0:  # a hull at a grazing angle: far-apart returns that carry on
                before, after = table[u32(cell - 1)], table[u32(cell + 2)]
                if _continues(ranges, before, i, j, noise) and _continues(ranges, i, j, after, noise):
                    for other in (before, j, after):
                        unite(parent, i, other)
