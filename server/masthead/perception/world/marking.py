"""Kernels that put a sample's returns on the map."""

import math

import numpy as np

from masthead.geometry import Bytes, Flags, Floats32, Ints
from masthead.jit import inlined, kernel, kernel_no_alloc
from masthead.perception.kernels import f32, fast_max, fast_min, u32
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
from masthead.perception.world.raster import Layer, ticks

_SCORE_LIFE_TICKS = ticks(5.0)  # A cell that is not remembered loses its score after this long with no hit.
_MAX_RADIUS_CELLS = 40.0


@inlined
def _strike(layers: ObstacleLayers, hits: Bytes, cell: int, hit: int, stamp: tuple[int, int, int]) -> None:
    hits[cell] = max(hits[cell], hit)
    if hit == CLUTTER:
        layers.clutter[cell], layers.life[cell] = stamp[1], max(layers.life[cell], 1)
    else:
        layers.in_sight[cell], layers.life[cell] = max(layers.in_sight[cell], stamp[0]), _SCORE_LIFE_TICKS
    if hit != CLUTTER or not (layers.in_sight[cell] or layers.score[cell]):
        layers.sensor[cell] = stamp[2]


@kernel
def mark_dense(
    layers: ObstacleLayers,
    hits: Bytes,
    side: int,
    points: Floats32,
    is_clutter: Flags,
    is_solid: Flags,
    x0: np.float32,
    y0: np.float32,
    cells_per_m: np.float32,
    surface: Floats32,
    lasts: bool,
    stamp: tuple[int, int, int],
) -> None:
    """`surface` is the water's plane and its tilt error."""
    xs, ys, zs, edge = points[0], points[1], points[2], f32(side)
    slope_x, slope_y, depth, tilt_error = surface
    cells, bottoms, tops = np.empty(len(xs), np.int32), np.empty(len(xs), np.int16), np.empty(len(xs), np.int16)
    for i in range(len(xs)):  # separate from the marking, so that it vectorizes
        x, y = x0 + xs[i] * cells_per_m, y0 + ys[i] * cells_per_m
        inside = (x >= 0) & (x < edge) & (y >= 0) & (y < edge)
        cells[i] = np.int32(y) * np.int32(side) + np.int32(x) if inside else -1
        height = fast_min(fast_max(zs[i] - slope_x * xs[i] - slope_y * ys[i] - depth, f32(-100)), f32(100))
        error = fast_min(tilt_error * np.sqrt(xs[i] * xs[i] + ys[i] * ys[i]), f32(20))
        bottoms[i] = np.int32((height + error) * f32(100) + f32(ZERO_CM))
        tops[i] = np.int32((height - error) * f32(100) + f32(ZERO_CM))
    _strike_returns(layers, hits, cells, bottoms, tops, is_clutter, is_solid, lasts, stamp)


@kernel_no_alloc
def _strike_returns(
    layers: ObstacleLayers,
    hits: Bytes,
    cells: Ints,
    bottoms: Layer,
    tops: Layer,
    is_clutter: Flags,
    is_solid: Flags,
    lasts: bool,
    stamp: tuple[int, int, int],
) -> None:
    low, high, sensor = layers.low, layers.high, layers.sensor
    for i in range(len(cells)):
        if cells[i] >= 0:
            cell = u32(cells[i])
            hit = CLUTTER if is_clutter[i] else PASSING if not lasts else SOLID if is_solid[i] else FAINT
            hit = AWASH if hit == FAINT and bottoms[i] + tops[i] < 2 * (ZERO_CM + 100 * FOAM_M) else hit
            if hit > hits[cell] or (hit > CLUTTER and sensor[cell] != stamp[2]):
                _strike(layers, hits, cell, hit, stamp)
            if hit >= AWASH:
                low[cell], high[cell] = min(low[cell] or bottoms[i], bottoms[i]), max(high[cell], tops[i])


@kernel_no_alloc
def mark_coarse(
    layers: ObstacleLayers,
    hits: Bytes,
    side: int,
    points: Floats32,
    is_clutter: Flags,
    x0: float,
    y0: float,
    cells_per_m: float,
    sigmas: tuple[float, float],
    hit: int,
    stamp: tuple[int, int, int],
) -> None:
    """Marks each return's cell, and every cell within its error. `sigmas` are of range and of bearing."""
    for i in range(points.shape[1]):
        x, y = x0 + points[0, i] * cells_per_m, y0 + points[1, i] * cells_per_m
        if 0 <= x < side and 0 <= y < side:
            _strike(layers, hits, int(y) * side + int(x), CLUTTER if is_clutter[i] else hit, stamp)
        if not is_clutter[i]:
            radius_m = max(sigmas[0], sigmas[1] * math.hypot(points[0, i], points[1, i]))
            radius = min(radius_m * cells_per_m, _MAX_RADIUS_CELLS)
            for row in range(max(int(y - radius), 0), min(int(y + radius) + 1, side)):
                for column in range(max(int(x - radius), 0), min(int(x + radius) + 1, side)):
                    if (row + 0.5 - y) ** 2 + (column + 0.5 - x) ** 2 <= radius**2:
                        _strike(layers, hits, row * side + column, hit, stamp)


@kernel_no_alloc
def mark_cells(layers: ObstacleLayers, hits: Bytes, cells: Ints, hit: int, stamp: tuple[int, int, int]) -> None:
    for cell in cells:
        _strike(layers, hits, cell, hit, stamp)
