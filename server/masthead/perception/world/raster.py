"""A square of cells that rolls with the boat, and the layers that lie on it."""

import cmath
import math
from collections.abc import Iterable
from functools import cache
from typing import Any

import cv2
import numpy as np
from numpy.typing import DTypeLike, NDArray

from masthead.geometry import Bytes, Floats
from masthead.jit import kernel_no_alloc
from masthead.perception.coverage import Sector

Layer = NDArray[np.int16]
Window = tuple[slice, slice]
intp: Any = np.intp  # `int` for kernels, which Numba would compile once for each type that it is given.

HALF_DIAGONAL = 0.71
"""From a cell's centre to its corner, in cells."""
TICKS_PER_S = 100
"""Timers in a layer count down in these."""
_MAX_TICKS = 30_000


def ticks(duration_s: float) -> int:
    return min(max(round(duration_s * TICKS_PER_S), 0), _MAX_TICKS)


class Raster:
    """Cells are indexed [y, x]. It moves by whole cells, so that what they hold keeps its place in world."""

    def __init__(self, side: int, resolution_m: float) -> None:
        self.side, self.resolution_m = side, resolution_m
        self._zero_m = [0.0, 0.0]  # The cells are counted from here. It follows a jump of the receiver.
        self._corner = [0, 0]

    @property
    def corner_m(self) -> tuple[float, float]:
        """The south-west corner in world."""
        (x_m, y_m), (column, row) = self._zero_m, self._corner
        return x_m + column * self.resolution_m, y_m + row * self.resolution_m

    @property
    def whole(self) -> Window:
        return slice(0, self.side), slice(0, self.side)

    def flags(self) -> Bytes:
        return np.zeros((self.side, self.side), np.uint8)

    def locate(self, point_m: Floats) -> tuple[float, float]:
        """A point in world, as x and y in cells from the corner."""
        (x_m, y_m), (west_m, south_m) = point_m.tolist(), self.corner_m
        return (x_m - west_m) / self.resolution_m, (y_m - south_m) / self.resolution_m

    def window(self, center_m: Floats, radius_m: float) -> Window:
        """The cells of the square round a circle."""
        (x, y), radius = self.locate(center_m), float(radius_m) / self.resolution_m
        return self._span(y - radius, y + radius), self._span(x - radius, x + radius)

    def sector_window(self, apex_m: Floats, sector: Sector, radius_m: float) -> Window:
        """The cells of the rectangle round a sector of a circle."""
        (x, y), radius = self.locate(apex_m), radius_m / self.resolution_m
        middle_rad, half_rad = float(sector.middle_rad), float(sector.half_width_rad)
        axes_rad = (quarter * math.pi / 2 for quarter in range(4))
        inside_rad = (each for each in axes_rad if abs(math.remainder(each - middle_rad, math.tau)) < half_rad)
        tips = [0j, *(cmath.rect(radius, each) for each in (middle_rad - half_rad, middle_rad + half_rad, *inside_rad))]
        xs, ys = [x + tip.real for tip in tips], [y + tip.imag for tip in tips]
        return self._span(min(ys), max(ys)), self._span(min(xs), max(xs))

    def follow(self, position_m: Floats) -> tuple[int, int]:
        """Centres the raster on a position. Returns by how many cells it moved."""
        (old_column, old_row), places_m = self._corner, zip(position_m.tolist(), self._zero_m, strict=True)
        self._corner = [round((place_m - zero_m) / self.resolution_m - self.side / 2) for place_m, zero_m in places_m]
        dx, dy = self._corner[0] - old_column, self._corner[1] - old_row
        return min(max(dx, -self.side), self.side), min(max(dy, -self.side), self.side)

    def carry(self, rotation: Floats, translation_m: Floats) -> None:
        """Moves the raster's centre to its place in a changed world. Use `turn` on its layers."""
        center_m = np.array(self.corner_m) + self.side * self.resolution_m / 2
        self._zero_m = (self._zero_m + rotation @ center_m + translation_m - center_m).tolist()

    def _span(self, low: float, high: float) -> slice:
        return slice(int(min(max(low, 0), self.side)), int(min(max(high + 1, 0), self.side)))


class RollingLayers:
    """Square layers that follow the raster without being copied.

    They are a view of a longer buffer, whose other cells are 0. A shift slides the view along the buffer.
    """

    def __init__(self, count: int, side: int, dtype: DTypeLike) -> None:
        self._shape, self._size, self._slack = (count, side, side), count * side**2, side**2 // 4
        self._buffer: NDArray[Any] = np.zeros(self._size + 2 * self._slack, dtype)
        self._start = self._slack

    @property
    def flat(self) -> NDArray[Any]:
        """All cells in one row. Like `squares`, it holds until the next shift."""
        return self._buffer[self._start : self._start + self._size]

    @property
    def squares(self) -> NDArray[Any]:
        return self.flat.reshape(self._shape)

    def shift(self, dx: int, dy: int) -> None:
        """Follows the raster, which has moved by this many cells. New cells are 0."""
        squares, step = self.squares, dy * self._shape[2] + dx
        # The cells that leave at one edge come back in at the other.
        squares[:, :, slice(dx) if dx >= 0 else slice(dx, None)] = 0
        squares[:, slice(dy) if dy >= 0 else slice(dy, None)] = 0
        if 0 <= self._start + step <= 2 * self._slack:
            self._start += step
            return
        kept = (self.flat[step:] if step > 0 else self.flat[:step]).copy()
        self.clear()
        self._start = self._slack
        self.flat[max(-step, 0) :][: len(kept)] = kept

    def clear(self) -> None:
        self.flat.view(np.uint8).fill(0)


def shape_of(window: Window) -> tuple[int, int]:
    return window[0].stop - window[0].start, window[1].stop - window[1].start


def grow(values: NDArray[Any], radius: int) -> NDArray[Any]:
    """The greatest value within a square round each cell."""
    return cv2.dilate(values, _square(radius))


def shrink(values: NDArray[Any], radius: int) -> NDArray[Any]:
    """The least value within a square round each cell."""
    return cv2.erode(values, _square(radius))


def least_round(values: NDArray[Any], radius: int) -> NDArray[Any]:
    """The least value within `radius` steps of each, where the values go round a circle."""
    wrapped = np.concatenate([values[-radius:], values, values[:radius]])
    return cv2.erode(wrapped[None], _square(radius)[:1])[0, radius:-radius]


@cache
def _square(radius: int) -> Bytes:
    return np.ones((2 * radius + 1,) * 2, np.uint8)


def turn(layers: Iterable[NDArray[Any]], rotation: Floats) -> None:
    """Rotates square layers about their centre."""
    for layer in layers:
        center = np.full(2, (len(layer) - 1) / 2)
        matrix = np.column_stack([rotation, center - rotation @ center])
        # OpenCV has separate code for some types, which need not pick the same cell at a tie.
        layer[:] = cv2.warpAffine(layer.astype(np.int16), matrix, layer.shape, flags=cv2.INTER_NEAREST)


@kernel_no_alloc
def count_down(timers: Layer, elapsed_ticks: int) -> None:
    """Runs a flat array of timers down, but not below 0."""
    step = np.int16(elapsed_ticks)
    for k in range(len(timers)):
        timers[k] = (timers[k] if timers[k] > step else step) - step
