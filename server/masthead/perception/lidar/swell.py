"""Follows a water surface that gives many returns but is not planar, such as a swell, outwards from the scanner."""

import numpy as np

from masthead.geometry import Bytes, Floats, Floats32, Ints
from masthead.jit import kernel_no_alloc
from masthead.perception.kernels import f32, u32
from masthead.perception.lidar.levelling import RETURN

CELL_M = 2.0
HALF_SIDE = 40
SIDE = 2 * HALF_SIDE + 1
_FLAT_M = 0.2
_MAX_STEP_UP_M = 0.15  # well short of a pontoon's deck
_MAX_STEP_DOWN_M = 0.5
_RISE_SHARE = 0.7  # of a step up, so that the surface lags behind a beach
_MAX_SLOPE = 0.02  # from the scanner
_TROUGH_M = 0.2  # a dip this deep lies between waves, and the next crest is water too
_STRIDE = 5


def _outward_steps() -> tuple[Ints, Ints, Floats]:
    """The cells ring by ring, the cell in the last ring on the way to each, and the highest that each may be."""
    offsets = np.indices((SIDE, SIDE)).reshape(2, -1) - HALF_SIDE
    cells = np.abs(offsets).max(axis=0).argsort(kind="stable")[1:]
    offsets = offsets[:, cells]
    rings = np.abs(offsets).max(axis=0)
    rows, columns = (SIDE * rings + 2 * offsets * (rings - 1)) // (2 * rings)
    return cells.astype(u32), (rows * SIDE + columns).astype(u32), _MAX_SLOPE * CELL_M * np.hypot(*offsets)


_OUTWARD_STEPS = _outward_steps()


def follow_surface(points_m: Floats32, states: Bytes, plane: Floats) -> Floats32:
    """The surface's height over the plane, in a square of cells centred on the scanner and indexed [y, x], flat."""
    levels_m = np.empty(SIDE**2, f32)
    _follow(points_m, states, plane, *_OUTWARD_STEPS, np.empty((SIDE**2, 2), f32), levels_m)
    return levels_m


@kernel_no_alloc
def _follow(
    points: Floats32,
    states: Bytes,
    plane: Floats,
    cells: Ints,
    inner_cells: Ints,
    ceilings: Floats,
    spans: Floats32,
    levels: Floats32,
) -> None:
    for k in range(len(spans)):
        spans[k, 0], spans[k, 1] = np.inf, -np.inf
    slope_x, slope_y, depth = plane[0], plane[1], plane[2]
    for index in range(0, len(states), _STRIDE):
        i = u32(index)
        x, y = np.float64(points[0, i]), np.float64(points[1, i])
        if (states[i] == RETURN) & (max(abs(x), abs(y)) < HALF_SIDE * CELL_M):
            cell = u32(np.int32(y / CELL_M + (HALF_SIDE + 0.5)) * SIDE + np.int32(x / CELL_M + (HALF_SIDE + 0.5)))
            height = f32(points[2, i] - slope_x * x - slope_y * y - depth)
            spans[cell, 0], spans[cell, 1] = min(spans[cell, 0], height), max(spans[cell, 1], height)

    levels[len(levels) // 2] = 0
    for k in range(len(cells)):
        level, low, high = levels[inner_cells[k]], spans[cells[k], 0], spans[cells[k], 1]
        if (low < high) & (high - low < _FLAT_M):
            step = (low + high) / 2 - level
            if -_MAX_STEP_DOWN_M < step < _MAX_STEP_UP_M:
                level = f32(min(level + min(step, _RISE_SHARE * step), ceilings[k]))
        levels[cells[k]] = level
    for k in range(len(levels)):
        levels[k] = max(levels[k], min(levels[k] + f32(_TROUGH_M), f32(0)))
