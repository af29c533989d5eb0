"""Lays a camera's fan on the grid. Each cell looks itself up in the fan, so no frustum is built."""

import math

import numpy as np

from masthead.geometry import Bytes, Floats
from masthead.perception.kernels import f32, fast_atan2, kernel
from masthead.perception.look import FAN_FREE, FAN_LIKELY, FAN_OCCUPIED, Fan


def splat(marks_until_s: Floats, until_s: tuple[float, float, float], camera_cells: Floats, fan: Fan) -> None:
    """`marks_until_s` and `until_s` are for occupied, free and likely water. The fan's steps are a cell long."""
    _splat(marks_until_s, until_s, camera_cells, fan.first_rad % math.tau, fan.width_rad, fan.cells)


@kernel
def _splat(
    marks: Floats, until: tuple[float, float, float], eye: Floats, first: float, width: float, fan: Bytes
) -> None:
    """A cell is occupied if any of the fan across it is, and is free only if all of the fan under it is."""
    sectors, steps = fan.shape
    middle, side = first + width * sectors / 2, marks.shape[1]
    cos, sin = f32(math.cos(middle)), f32(math.sin(middle))
    polar = np.empty((2, side), np.float32)
    for row in range(max(int(eye[1]) - steps, 0), min(int(eye[1]) + steps + 1, side)):
        y, first_x = f32(row + 0.5 - eye[1]), f32(0.5 - eye[0])
        for column in range(side):  # apart from the look-ups, so that it vectorizes
            x = first_x + f32(column)
            polar[0, column] = np.sqrt(x * x + y * y)
            polar[1, column] = fast_atan2(y * cos - x * sin, x * cos + y * sin) / f32(width) + f32(sectors / 2)
        for column in range(side):
            distance, place = polar[0, column], polar[1, column]
            if not (1 < distance < steps - 1 and 0 <= place < sectors):
                continue
            half = 0.71 / (distance * width)
            free, occupied = half <= place < sectors - half, False
            for sector in range(max(int(place - half), 0), min(int(place + half) + 1, sectors)):
                for step in range(int(distance - 0.71), int(distance + 0.71) + 1):
                    free &= fan[sector, step] == FAN_FREE
                occupied |= fan[sector, int(distance)] == FAN_OCCUPIED and abs(sector + 0.5 - place) < (1 + half) / 2
            if occupied or free or fan[int(place), int(distance)] >= FAN_LIKELY:
                layer = 0 if occupied else 1 if free else 2
                marks[layer, row, column] = max(marks[layer, row, column], until[layer])
