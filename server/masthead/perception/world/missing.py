"""Kernels that hold a sample against the map: which things it missed, and which lie in its way."""

import math
from typing import Any

import numpy as np

from masthead.geometry import Bytes, Floats32
from masthead.jit import kernel_no_alloc
from masthead.perception.coverage import FAN_FREE, FAN_LIKELY, SECTORS, SKYLINE_STEP_M, SKYLINE_STEPS
from masthead.perception.kernels import f32, u32
from masthead.perception.world.beams import (
    MIN_RANGE_M,
    Optics,
    aim,
    beams_between,
    bearing_of,
    is_open,
    sectors_within,
    sureness,
)
from masthead.perception.world.obstacle_layers import MIN_MISSES, REMEMBERED_SCORE, ZERO_CM, ObstacleLayers
from masthead.perception.world.raster import HALF_DIAGONAL, intp
from masthead.perception.world.sight import CERTAIN

_FAR_MISSES = 30
_STANDING_M = 0.6  # A thing with a return this low stands in the water.
_EXACT_M = 0.15  # With a larger error in height, a beam cannot be shown to pass below a low thing's top.
_LEAST_BAND_M = 0.1
_PASSAGE_M = 1.5  # A beam that skims a deck, or a bridge's underside, hits it within this distance.
_PLAIN_M = 0.3  # A working LiDAR does not miss a thing this high.


@kernel_no_alloc
def _miss(cell: Any, evidence: int) -> None:
    cell.misses += evidence
    if cell.misses >= CERTAIN:
        cell.score = cell.misses = cell.low = cell.high = 0


@kernel_no_alloc
def _offset(number: Any, side: int, x0: float, y0: float) -> tuple[float, float]:
    """From a point to the centre of the cell with this number, in cells."""
    row = u32(number // u32(side))
    return number - row * side + 0.5 - x0, row + 0.5 - y0


@kernel_no_alloc
def miss_by_water(layers: ObstacleLayers, fan: Bytes) -> None:
    """Counts against what has no heights, where the flat, splatted fan has water."""
    for k in range(layers.live_count[0]):
        number = u32(layers.live[k])
        cell, is_water = layers.cells[number], (fan[number] == FAN_LIKELY) | (fan[number] == FAN_FREE)
        if is_water & (layers.hits[number] == 0) & (cell.high == 0):
            _miss(cell, intp(CERTAIN // MIN_MISSES))


@kernel_no_alloc
def fade(
    layers: ObstacleLayers,
    sensor: int,
    x0: float,
    y0: float,
    middle: complex,
    edge_cos: float,
    beyond: float,
    evidence: int,
) -> None:
    """Counts against what a sensor found with no heights, within a sector about the unit vector `middle`."""
    for k in range(layers.live_count[0]):
        number = u32(layers.live[k])
        cell = layers.cells[number]
        if (cell.sensor == sensor) & (layers.hits[number] == 0) & (cell.high == 0):
            x, y = _offset(number, layers.side, x0, y0)
            distance = math.sqrt(x * x + y * y)
            if (distance > beyond) & (x * middle.real + y * middle.imag > distance * edge_cos):
                _miss(cell, evidence)


@kernel_no_alloc
def miss_by_beams(
    layers: ObstacleLayers,
    x0: float,
    y0: float,
    resolution: np.float32,
    optics: Optics,
    blocked: Floats32,
    skyline: Floats32,
    obstacle: np.float32,
    reach: np.float32,
    sees: Floats32,
    empties: bool,
) -> int:
    """Counts the beams that passed where returns were. Returns in how many cells a plain thing was missed."""
    plane, margin, band = optics.plane, optics.margin, f32(_LEAST_BAND_M)
    half_diagonal, plain_count = f32(HALF_DIAGONAL) * resolution, 0
    for k in range(layers.live_count[0]):
        number = u32(layers.live[k])
        cell = layers.cells[number]
        if (layers.hits[number] > 0) | (cell.score == 0):
            continue
        dx, dy = _offset(number, layers.side, x0, y0)
        x, y = f32(dx) * resolution, f32(dy) * resolution
        distance, water = np.sqrt(x * x + y * y), plane[0] * x + plane[1] * y + plane[2]
        bearing, span = bearing_of(x, y), half_diagonal / distance
        is_unseen = empties & (distance > sees[u32(sectors_within(bearing, f32(0))[0]) % u32(SECTORS)])
        if is_unseen | (distance < max(f32(MIN_RANGE_M), f32(2) * half_diagonal)):
            continue

        # The heights at which a beam would hit the thing. One that passes over it, or under it, says nothing.
        low, high = f32(cell.low - ZERO_CM) / f32(100), f32(cell.high - ZERO_CM) / f32(100)
        error, passage = optics.tilt_error * distance, distance + half_diagonal
        if not cell.high:
            bottom, top = f32(0), obstacle
        elif low > _STANDING_M:
            half = max((high - low) / f32(2) + error, max(error, band))
            bottom, top = (low + high) / f32(2) - half, (low + high) / f32(2) + half
            passage += f32(_PASSAGE_M) * f32(high - low < obstacle)
        elif error < _EXACT_M:
            bottom, top = f32(0), max(high - error, margin + band)
        else:
            bottom, top = margin - error, high + error + band

        # Only the beams that clear what stands in front count.
        step = u32(min(intp(passage / SKYLINE_STEP_M), SKYLINE_STEPS - 1))
        turned, last = sectors_within(bearing, span)
        while turned <= last:
            sector, turned = u32(turned) % u32(SECTORS), turned + 1
            if blocked[sector] < passage:
                bottom = max(bottom, skyline[sector, step] * distance - water + band + error)
        if bottom >= top:
            continue
        middle = (bottom + top) / f32(2)
        azimuth, slope, gradient = aim(optics.rotation, x, y, water + middle)
        count = beams_between(optics.beams_below, slope, gradient, bottom - middle, top - middle)
        if count > 0 and is_open(optics.open_directions, azimuth, slope, span):
            plain_count += (cell.score >= REMEMBERED_SCORE) & (high > _PLAIN_M) & (distance < reach)
            scattered_evidence = sureness(count * obstacle / distance, f32(MIN_MISSES))
            evidence = intp(scattered_evidence if optics.scattered else CERTAIN // MIN_MISSES)
            if empties:
                _miss(cell, max(evidence, CERTAIN // _FAR_MISSES * (distance > reach)))
    return plain_count


@kernel_no_alloc
def cast_shadows(
    layers: ObstacleLayers, x0: float, y0: float, resolution: np.float32, blocked: Floats32, hidden: Floats32
) -> None:
    """What stands in the water blocks beams. What hangs over it also puts the headroom behind it in doubt."""
    for k in range(layers.live_count[0]):
        number = u32(layers.live[k])
        cell = layers.cells[number]
        if (cell.score >= REMEMBERED_SCORE) & (cell.low != 0):
            dx, dy = _offset(number, layers.side, x0, y0)
            x, y = f32(dx), f32(dy)
            distance, hangs = np.sqrt(x * x + y * y), cell.low > ZERO_CM + 100 * _STANDING_M
            turned, last = sectors_within(bearing_of(x, y), min(f32(0.5) / distance, f32(1)))
            while turned <= last:
                sector, turned = u32(turned) % u32(SECTORS), turned + 1
                blocked[sector] = min(blocked[sector], distance * resolution)
                if hangs:
                    hidden[sector] = min(hidden[sector], distance * resolution)
