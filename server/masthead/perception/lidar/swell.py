"""Follows a water surface that gives many returns but is not planar, such as a swell, outwards from the scanner."""

import math

import numpy as np

from masthead.geometry import Bytes, Floats, Floats32
from masthead.jit import kernel
from masthead.perception.kernels import f32, fast_max, fast_min, u32
from masthead.perception.lidar.levelling import RETURN

CELL_M = 2.0
HALF_SIDE = 40
_FLAT_M = 0.2
_MAX_STEP_UP_M = 0.15  # well short of a pontoon's deck
_MAX_STEP_DOWN_M = 0.5
_MAX_SLOPE = 0.02  # from the scanner
_TROUGH_M = 0.2  # a dip this deep lies between waves, and the next crest is water too
_STRIDE = 5


@kernel
def follow_surface(points: Floats32, states: Bytes, plane: Floats) -> Floats32:
    """The surface's height over the plane, in a square of cells centred on the scanner and indexed [y, x]."""
    side = 2 * HALF_SIDE + 1
    lows, highs = np.full((side, side), np.inf, f32), np.full((side, side), -np.inf, f32)
    for i in range(0, len(states), _STRIDE):
        x, y = points[0, i], points[1, i]
        if states[i] == RETURN and fast_max(abs(x), abs(y)) < HALF_SIDE * CELL_M:
            row, column = u32(np.int32(y / CELL_M + HALF_SIDE + 0.5)), u32(np.int32(x / CELL_M + HALF_SIDE + 0.5))
            height = f32(points[2, i] - plane[0] * x - plane[1] * y - plane[2])
            lows[row, column], highs[row, column] = (
                fast_min(lows[row, column], height),
                fast_max(highs[row, column], height),
            )

    levels = np.zeros((side, side), f32)
    for ring in range(1, HALF_SIDE + 1):
        inward = (ring - 1) / ring
        for dy in range(-ring, ring + 1):
            for dx in range(-ring, ring + 1, 1 if abs(dy) == ring else 2 * ring):
                row, column = HALF_SIDE + dy, HALF_SIDE + dx
                level = levels[int(HALF_SIDE + 0.5 + dy * inward), int(HALF_SIDE + 0.5 + dx * inward)]
                step = (lows[row, column] + highs[row, column]) / 2 - level
                if 0 < highs[row, column] - lows[row, column] < _FLAT_M and -_MAX_STEP_DOWN_M < step < _MAX_STEP_UP_M:
                    level = min(
                        level + (step if step < 0 else 0.7 * step), _MAX_SLOPE * CELL_M * math.sqrt(dx * dx + dy * dy)
                    )
                levels[row, column] = level
    return np.where(levels > 0, levels, np.minimum(levels + f32(_TROUGH_M), f32(0)))
