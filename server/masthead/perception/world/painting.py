"""Draws outlines and sectors on the raster."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from masthead.geometry import Bytes, Floats, Ints
from masthead.jit import kernel_no_alloc
from masthead.perception.coverage import Sector
from masthead.perception.kernels import f32
from masthead.perception.world.beams import bearing_of
from masthead.perception.world.raster import HALF_DIAGONAL, Layer, Raster, Window, intp, shape_of

_LEVEL_CELLS = 1e-9  # An edge that rises less than this has no slope that can be divided by.


class Stroke(NamedTuple):
    """A convex outline in world, moved along a line and widened on every side. Vectors are x + iy."""

    outline_m: Floats
    value: int = 1
    start_m: complex = 0j
    """Where the line begins, from the outline's own place."""
    sweep_m: complex = 0j
    margin_m: float = 0.0


def paint(raster: Raster, strokes: Sequence[Stroke]) -> Layer:
    """A new layer in which each cell has the greatest value of the strokes that touch it."""
    layer = np.zeros((raster.side, raster.side), np.int16)
    if strokes:
        outlines_m, values, starts_m, sweeps_m, margins_m = zip(*strokes, strict=True)
        vertices_m = np.concatenate(outlines_m, dtype=np.float64).ravel().view(np.complex128)
        counts_and_values = np.array([[*map(len, outlines_m)], values], np.intp)
        moves_m = np.array([starts_m, sweeps_m, margins_m], np.complex128)
        spans = np.empty((2, raster.side))
        _paint(layer, vertices_m, counts_and_values, moves_m, complex(*raster.corner_m), raster.resolution_m, spans)
    return layer


def wedge(raster: Raster, window: Window, apex_m: Floats, sector: Sector, far_m: Floats) -> Bytes:
    """1 for the window's cells that lie wholly in a sector. `far_m` is by equal steps of azimuth, from -pi."""
    (x, y), inside = raster.locate(apex_m), np.zeros(shape_of(window), np.uint8)
    middle_rad, half_rad = math.remainder(sector.middle_rad, math.tau), float(sector.half_width_rad)
    far = far_m / raster.resolution_m
    _wedge(inside, x - window[1].start, y - window[0].start, middle_rad, half_rad, far, max(far.tolist()))
    return inside


@kernel_no_alloc
def _wedge(inside: Bytes, x0: float, y0: float, middle: float, half_width: float, far: Floats, furthest: float) -> None:
    cos, sin, edge_cos = math.cos(middle), math.sin(middle), math.cos(min(half_width, math.pi))
    for row in range(inside.shape[0]):
        y = f32(row + 0.5 - y0)
        for column in range(inside.shape[1]):
            x = f32(column + 0.5 - x0)
            distance = np.sqrt(x * x + y * y)
            if distance < furthest and x * cos + y * sin >= distance * edge_cos:  # This spares most cells the angle.
                azimuth = bearing_of(x, y)
                off_axis = math.pi - abs(math.pi - abs(azimuth - middle))
                step = min(max(intp((azimuth / math.tau + 0.5) * len(far)), 0), len(far) - 1)
                is_between = (half_width - off_axis) * distance > HALF_DIAGONAL
                inside[row, column] = is_between & (distance < far[step] - HALF_DIAGONAL)


@kernel_no_alloc
def _trace(spans: Floats, x0: float, y0: float, x1: float, y1: float, margin: float) -> None:
    """Widens each row's span, from west to east, to hold the part of a widened edge that lies in it."""
    low, high, side = min(y0, y1), max(y0, y1), spans.shape[1]
    if high + margin >= 0 and low - margin < side:
        is_level = high - low <= _LEVEL_CELLS
        slope = 0.0 if is_level else (x1 - x0) / (y1 - y0)
        row = intp(max(low - margin, 0.0))
        while 0 <= row < side and row <= high + margin:
            a = x0 + slope * (max(low, row - margin) - y0)
            b = x1 if is_level else x0 + slope * (min(high, row + 1 + margin) - y0)
            spans[0, row] = min(spans[0, row], min(a, b) - margin)
            spans[1, row] = max(spans[1, row], max(a, b) + margin)
            row += 1


@kernel_no_alloc
def _paint(
    layer: Layer,
    vertices: NDArray[Any],
    counts_and_values: Ints,
    moves: NDArray[Any],
    corner: complex,
    resolution: float,
    spans: Floats,
) -> None:
    side, first = len(layer), 0
    for row in range(side):
        spans[0, row], spans[1, row] = np.inf, -np.inf
    for stroke in range(moves.shape[1]):
        count, value, start = counts_and_values[0, stroke], counts_and_values[1, stroke], moves[0, stroke]
        dx, dy = moves[1, stroke].real / resolution, moves[1, stroke].imag / resolution
        margin, south, north, x0, y0 = moves[2, stroke].real / resolution, np.inf, -np.inf, 0.0, 0.0
        for vertex in range(count + (count > 0)):  # The first vertex comes again at the end.
            place = vertices[first + (vertex if vertex < count else 0)] + start - corner
            x1, y1 = place.real / resolution, place.imag / resolution
            if vertex:
                _trace(spans, x0, y0, x1, y1, margin)
                if dx or dy:
                    _trace(spans, x0 + dx, y0 + dy, x1 + dx, y1 + dy, margin)
                    _trace(spans, x0, y0, x0 + dx, y0 + dy, margin)
            x0, y0, south, north = x1, y1, min(south, y1), max(north, y1)
        first += count
        row = intp(min(max(south + min(dy, 0.0) - margin, 0.0), np.float64(side)))
        while 0 <= row < side and row <= north + max(dy, 0.0) + margin:
            column, east = intp(min(max(spans[0, row], 0.0), np.float64(side))), spans[1, row]
            while 0 <= column < side and column <= east:
                layer[row, column] = max(layer[row, column], value)
                column += 1
            spans[0, row], spans[1, row] = np.inf, -np.inf
            row += 1
