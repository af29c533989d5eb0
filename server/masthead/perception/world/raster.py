"""A square of cells that rolls with the boat, and shapes drawn on it."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from masthead.geometry import Bytes, Floats, Ints
from masthead.jit import inlined, kernel
from masthead.perception.coverage import Sector
from masthead.perception.kernels import f32, fast_atan2

Layer = NDArray[np.int16]
Window = tuple[slice, slice]

TICKS_PER_S = 100
"""Timers in a layer count down in these."""
_MAX_TICKS = 30_000


def ticks(duration_s: float) -> int:
    return min(max(round(duration_s * TICKS_PER_S), 0), _MAX_TICKS)


class Raster:
    """Cells are indexed [y, x]. It moves by whole cells, so that what they hold keeps its place in world."""

    def __init__(self, side: int, resolution_m: float) -> None:
        self.side, self.resolution_m = side, resolution_m
        self._zero_m = np.zeros(2)  # The cells are counted from here. It follows a jump of the receiver.
        self._corner = np.zeros(2, np.int64)

    @property
    def origin_m(self) -> Floats:
        return self._zero_m + self._corner * self.resolution_m

    def layers(self, count: int) -> Layer:
        return np.zeros((count, self.side, self.side), np.int16)

    def flags(self) -> Bytes:
        return np.zeros((self.side, self.side), np.uint8)

    def cells(self, points_m: Floats) -> Floats:
        """Points in world, as x and y in cells from the corner."""
        return (points_m - self.origin_m) / self.resolution_m

    def window(self, center_m: Floats, radius_m: float) -> Window:
        center, radius = self.cells(center_m), radius_m / self.resolution_m
        (west, south), (east, north) = (
            np.clip([center - radius, center + radius + 1], 0, self.side).astype(int).tolist()
        )
        return slice(south, north), slice(west, east)

    def follow(self, position_m: Floats) -> tuple[int, int]:
        """Centres the raster on a position. Returns by how many cells it moved."""
        corner = np.rint((position_m - self._zero_m) / self.resolution_m - self.side / 2).astype(np.int64)
        dx, dy = np.clip(corner - self._corner, -self.side, self.side).tolist()
        self._corner = corner
        return dx, dy

    def carry(self, rotation: Floats, translation_m: Floats) -> None:
        """Moves the raster's centre to its place in a changed world. Use `turn` on its layers."""
        center_m = self.origin_m + self.side * self.resolution_m / 2
        self._zero_m = self._zero_m + rotation @ center_m + translation_m - center_m

    def wedge(self, window: Window, apex_m: Floats, sector: Sector, far_m: Floats) -> Bytes:
        """The window's cells that lie wholly in a sector. `far_m` is by equal steps of azimuth, from -pi."""
        x, y = self.cells(apex_m) - (window[1].start, window[0].start)
        shape = window[0].stop - window[0].start, window[1].stop - window[1].start
        angles_rad = float(sector.middle_rad), float(sector.half_width_rad)
        return _wedge(shape, x, y, angles_rad, far_m / self.resolution_m)

    def paint(self, strokes: Sequence["Stroke"]) -> Layer:
        """A new layer in which each cell has the greatest value of the strokes that touch it."""
        layer: Layer = self.layers(1)[0]
        if strokes:
            outlines_m, values, sweeps_m, margins_m = zip(*strokes, strict=True)
            starts, vertices = np.cumsum([0, *map(len, outlines_m)]), self.cells(np.vstack(outlines_m))
            sweeps, margins = (np.array(each, np.float64) / self.resolution_m for each in (sweeps_m, margins_m))
            _paint(layer, vertices, starts, sweeps, margins, np.array(values, np.int16))
        return layer


class Stroke(NamedTuple):
    """A convex outline in world, moved along a line and widened on every side."""

    outline_m: Floats
    value: int = 1
    sweep_m: Floats = np.zeros(2)
    margin_m: float = 0.0


def marked_cells(values: NDArray[Any]) -> Ints:
    """The flat indices of the cells that are not 0. NumPy skips runs of False quickly, but only in flags."""
    return np.flatnonzero(values != 0)


def grow(values: NDArray[Any], radius: int) -> NDArray[Any]:
    """The greatest value within a square round each cell."""
    return cv2.dilate(values, np.ones((2 * radius + 1,) * 2, np.uint8))


def shrink(values: NDArray[Any], radius: int) -> NDArray[Any]:
    """The least value within a square round each cell."""
    return cv2.erode(values, np.ones((2 * radius + 1,) * 2, np.uint8))


def turn(layers: Layer, rotation: Floats) -> None:
    """Rotates layers about their centre."""
    center = np.full(2, (layers.shape[1] - 1) / 2)
    matrix = np.column_stack([rotation, center - rotation @ center])
    for layer in layers:
        layer[:] = cv2.warpAffine(layer, matrix, layer.shape, flags=cv2.INTER_NEAREST)


@kernel
def shift(layers: Layer, first: int, last: int, dx: int, dy: int) -> None:
    """Shifts the square of cells from `first` to `last` after the raster has moved. New cells are 0."""
    kept = last - first - abs(dx)
    line = np.zeros(last - first, np.int16)
    for layer in layers:
        for step in range(last - first):
            row = first + step if dy >= 0 else last - 1 - step
            target = layer[row, first:last]
            if kept > 0 and first <= row + dy < last:
                source, middle = layer[row + dy, first + max(dx, 0) :], line[max(-dx, 0) :]
                for k in range(kept):
                    middle[k] = source[k]
                for k in range(len(line)):
                    target[k] = line[k]
            else:
                target[:] = 0


@kernel
def _wedge(shape: tuple[int, int], x0: float, y0: float, angles: tuple[float, float], far: Floats) -> Bytes:
    inside = np.zeros(shape, np.uint8)
    for row in range(shape[0]):
        for column in range(shape[1]):
            x, y = f32(column + 0.5 - x0), f32(row + 0.5 - y0)
            distance, azimuth = np.sqrt(x * x + y * y), fast_atan2(y, x)
            off_axis = abs((azimuth - angles[0] + math.pi) % math.tau - math.pi)
            step = min(max(int((azimuth / math.tau + 0.5) * len(far)), 0), len(far) - 1)
            inside[row, column] = distance < far[step] - 0.71 and off_axis + 0.71 / distance < angles[1]
    return inside


@inlined
def _trace(wests: Floats, easts: Floats, x0: float, y0: float, x1: float, y1: float, margin: float) -> None:
    """Widens each row's span to hold the part of a widened segment that lies in it."""
    low, high = min(y0, y1), max(y0, y1)
    if high + margin >= 0 and low - margin < len(wests):
        slope = (x1 - x0) / (y1 - y0) if high - low > 1e-9 else 0.0
        for row in range(int(max(low - margin, 0.0)), int(min(high + margin, len(wests) - 1.0)) + 1):
            a, b = x0 + slope * (max(low, row - margin) - y0), x0 + slope * (min(high, row + 1 + margin) - y0)
            b = b if high - low > 1e-9 else x1
            wests[row], easts[row] = min(wests[row], min(a, b) - margin), max(easts[row], max(a, b) + margin)


@kernel
def _paint(layer: Layer, vertices: Floats, starts: Ints, sweeps: Floats, margins: Floats, values: Layer) -> None:
    side = len(layer)
    wests, easts = np.empty(side), np.empty(side)
    for outline in range(len(values)):
        points = vertices[starts[outline] : starts[outline + 1]]
        dx, dy, margin = sweeps[outline, 0], sweeps[outline, 1], margins[outline]
        south, north = points[:, 1].min() + min(dy, 0.0) - margin, points[:, 1].max() + max(dy, 0.0) + margin
        if not (north >= 0 and south < side):
            continue
        first, last = int(max(south, 0.0)), int(min(north, side - 1.0)) + 1
        wests[first:last], easts[first:last] = np.inf, -np.inf
        for vertex in range(len(points)):
            (x0, y0), (x1, y1) = points[vertex - 1], points[vertex]
            _trace(wests, easts, x0, y0, x1, y1, margin)
            if dx or dy:
                _trace(wests, easts, x0 + dx, y0 + dy, x1 + dx, y1 + dy, margin)
                _trace(wests, easts, x0, y0, x0 + dx, y0 + dy, margin)
        for row in range(first, last):
            if easts[row] >= 0 and wests[row] < side:
                for column in range(int(max(wests[row], 0.0)), int(min(easts[row], side - 1.0)) + 1):
                    layer[row, column] = max(layer[row, column], values[outline])
