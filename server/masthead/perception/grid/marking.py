"""Kernels that mark cells as occupied, and that turn the marks into a grid."""

import math

import numpy as np

from masthead.geometry import Bytes, Flags, Floats, Floats32
from masthead.jit import kernel
from masthead.messages.grid import MAX_OCCUPIED, UNKNOWN

_MAX_RADIUS_CELLS = 40.0
_LIKELY_WATER = 35


@kernel
def mark_returns(
    occupied_until: Floats,
    free_until: Floats,
    until: float,
    points_m: Floats32,
    is_clutter: Flags,
    sensor_cells: Floats,
    cells_per_m: float,
    sigmas: tuple[float, float],
) -> None:
    """Marks each return's cell, and every cell within its error. Clutter only stops its cell being free.

    `sigmas` are of range in metres and of bearing in radians; zeros for a sensor much finer than the grid.
    """
    side = len(occupied_until)
    for i in range(points_m.shape[1]):
        x = sensor_cells[0] + points_m[0, i] * cells_per_m
        y = sensor_cells[1] + points_m[1, i] * cells_per_m
        if 0 <= x < side and 0 <= y < side:
            free_until[int(y), int(x)] = -np.inf
            if not is_clutter[i]:
                occupied_until[int(y), int(x)] = max(occupied_until[int(y), int(x)], until)
        if sigmas[0] > 0 and not is_clutter[i]:
            radius_m = max(sigmas[0], sigmas[1] * math.hypot(points_m[0, i], points_m[1, i]))
            radius = min(radius_m * cells_per_m, _MAX_RADIUS_CELLS)
            for row in range(max(int(y - radius), 0), min(int(y + radius) + 1, side)):
                for column in range(max(int(x - radius), 0), min(int(x + radius) + 1, side)):
                    if (row + 0.5 - y) ** 2 + (column + 0.5 - x) ** 2 <= radius**2:
                        occupied_until[row, column] = max(occupied_until[row, column], until)


@kernel
def render(occupied_until: Floats, free_until: Floats, likely_until: Floats, now: float) -> Bytes:
    cells = np.empty(occupied_until.shape, np.uint8)
    for row in range(occupied_until.shape[0]):
        for column in range(occupied_until.shape[1]):
            not_free = _LIKELY_WATER if likely_until[row, column] > now else UNKNOWN
            unoccupied = 0 if free_until[row, column] > now else not_free
            cells[row, column] = MAX_OCCUPIED if occupied_until[row, column] > now else unoccupied
    return cells
