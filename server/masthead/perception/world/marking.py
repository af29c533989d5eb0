"""Kernels that put a sample's returns on the map."""

import math
from typing import Any

import numpy as np

from masthead.geometry import Flags, Floats32, Ints
from masthead.jit import kernel_no_alloc
from masthead.perception.kernels import f32, u32
from masthead.perception.world.obstacle_layers import (
    AWASH,
    CLUTTER,
    FAINT,
    FOAM_M,
    PASSING,
    SOLID,
    ZERO_CM,
    ObstacleLayers,
)
from masthead.perception.world.raster import intp, ticks

Stamp = tuple[int, int, int]
"""What a sample leaves in a cell: the ticks for which a return is in sight, those for clutter, and the sensor."""

_SCORE_LIFE_TICKS = ticks(5.0)  # A cell that is not remembered loses its score after this long with no hit.
_MAX_RADIUS_CELLS = 40.0
_MAX_HEIGHT_M, _MAX_ERROR_M = 100.0, 20.0  # so that centimetres fit in 16 bits


@kernel_no_alloc
def _strike(layers: ObstacleLayers, number: Any, hit: int, stamp: Stamp) -> None:
    cell = layers.cells[number]
    if not cell.life:
        layers.live[layers.live_count[0]] = number
        layers.live_count[0] += 1
        cell.life = 1
    if hit > layers.hits[number]:
        layers.hits[number] = hit
    if hit == CLUTTER:
        cell.clutter = stamp[1]
    else:
        cell.in_sight, cell.life = max(intp(cell.in_sight), stamp[0]), _SCORE_LIFE_TICKS
    if hit != CLUTTER or not (cell.in_sight or cell.score):
        cell.sensor = stamp[2]


@kernel_no_alloc
def mark_dense(
    layers: ObstacleLayers,
    points: Floats32,
    is_clutter: Flags,
    is_solid: Flags,
    numbers: Floats32,
    lasts: bool,
    stamp: Stamp,
    scratch: Ints,
) -> None:
    """Marks each return's cell with its height. `scratch` is like `points`.

    `numbers` are the scanner's x and y in cells, the cells in a metre, the water's plane and its tilt error.
    """
    x0, y0, cells_per_m, side = numbers[0], numbers[1], numbers[2], np.int32(layers.side)
    slope_x, slope_y, depth, tilt_error = numbers[3], numbers[4], numbers[5], numbers[6]
    for i in range(points.shape[1]):  # separate from the marking, so that it vectorizes
        x_m, y_m, z_m = points[0, i], points[1, i], points[2, i]
        x, y = x0 + x_m * cells_per_m, y0 + y_m * cells_per_m
        inside = (x >= f32(0)) & (x < f32(side)) & (y >= f32(0)) & (y < f32(side))
        height = min(max(z_m - slope_x * x_m - slope_y * y_m - depth, f32(-_MAX_HEIGHT_M)), f32(_MAX_HEIGHT_M))
        error = min(tilt_error * np.sqrt(x_m * x_m + y_m * y_m), f32(_MAX_ERROR_M))
        scratch[0, i] = np.int32(y) * side + np.int32(x) if inside else -1
        scratch[1, i] = np.int32((height + error) * f32(100) + f32(ZERO_CM))
        scratch[2, i] = np.int32((height - error) * f32(100) + f32(ZERO_CM))
    for i in range(points.shape[1]):
        if scratch[0, i] < 0:
            continue
        number, bottom, top = u32(scratch[0, i]), scratch[1, i], scratch[2, i]
        faint = AWASH if bottom + top < 2 * (ZERO_CM + 100 * FOAM_M) else FAINT
        cell, hit = layers.cells[number], CLUTTER if is_clutter[i] else SOLID if is_solid[i] else faint
        if not lasts:
            hit = min(hit, PASSING)
        if hit > layers.hits[number] or (hit > CLUTTER and cell.sensor != stamp[2]):
            _strike(layers, number, intp(hit), stamp)
        if hit >= AWASH:
            cell.low = bottom if (bottom < cell.low) | (cell.low == 0) else cell.low
            cell.high = top if top > cell.high else cell.high


@kernel_no_alloc
def mark_coarse(
    layers: ObstacleLayers,
    points: Floats32,
    is_clutter: Flags,
    x0: float,
    y0: float,
    cells_per_m: float,
    sigmas: tuple[float, float],
    hit: int,
    stamp: Stamp,
) -> None:
    """Marks each return's cell, and every cell within its error. `sigmas` are of range and of bearing."""
    side = layers.side
    for i in range(points.shape[1]):
        x, y = x0 + points[0, i] * cells_per_m, y0 + points[1, i] * cells_per_m
        radius_m = 0.0 if is_clutter[i] else max(sigmas[0], sigmas[1] * math.hypot(points[0, i], points[1, i]))
        radius, own_hit = min(radius_m * cells_per_m, _MAX_RADIUS_CELLS), intp(CLUTTER if is_clutter[i] else hit)
        for row in range(max(intp(y - radius), 0), min(intp(y + radius) + 1, side)):
            for column in range(max(intp(x - radius), 0), min(intp(x + radius) + 1, side)):
                dx, dy = column + 0.5 - x, row + 0.5 - y
                is_own = (row <= y) & (y < row + 1) & (column <= x) & (x < column + 1)
                if is_own | (dx * dx + dy * dy <= radius * radius):
                    _strike(layers, u32(row * side + column), own_hit, stamp)


@kernel_no_alloc
def mark_cells(layers: ObstacleLayers, is_hit: Flags, first: int, hit: int, stamp: Stamp) -> None:
    """`is_hit` covers a window, whose first cell has the number `first`."""
    for row in range(is_hit.shape[0]):
        for column in range(is_hit.shape[1]):
            if is_hit[row, column]:
                _strike(layers, u32(first + row * layers.side + column), hit, stamp)
