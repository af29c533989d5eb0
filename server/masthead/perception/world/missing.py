"""Kernels that hold a sample against the map: which things it missed, and which lie in its way."""

import math

import numpy as np

from masthead.geometry import Bytes, Floats32, Ints
from masthead.jit import inlined, kernel_no_alloc
from masthead.perception.coverage import SECTORS, SKYLINE_STEP_M, SKYLINE_STEPS, Shadows
from masthead.perception.kernels import f32, fast_atan2, fast_max, fast_min, u32
from masthead.perception.world.beams import MIN_RANGE_M, Optics, aim, beams_between, is_open, nearest_in, sureness
from masthead.perception.world.obstacle_layers import (
    MIN_MISSES,
    REMEMBERED_SCORE,
    ZERO_CM,
    ObstacleLayers,
)
from masthead.perception.world.sight import CERTAIN

_FAR_MISSES = 30
_STANDING_M = 0.6  # A thing with a return this low stands in the water.
_EXACT_M = 0.15  # With a larger error in height, a beam cannot be shown to pass below a low thing's top.
_LEAST_BAND_M = 0.1
_PASSAGE_M = 1.5  # A beam that skims a deck, or a bridge's underside, hits it within this distance.
_PLAIN_M = 0.3  # A working LiDAR does not miss a thing this high.


@inlined
def _miss(layers: ObstacleLayers, cell: int, evidence: int) -> None:
    layers.misses[cell] += evidence
    if layers.misses[cell] >= CERTAIN:
        layers.score[cell] = layers.misses[cell] = layers.low[cell] = layers.high[cell] = 0


@kernel_no_alloc
def miss_heightless(layers: ObstacleLayers, hits: Bytes, cells: Ints, evidence: int) -> None:
    for cell in cells:
        if not hits[cell] and not layers.high[cell]:
            _miss(layers, cell, evidence)


@kernel_no_alloc
def miss_by_beams(
    layers: ObstacleLayers,
    hits: Bytes,
    cells: Ints,
    side: int,
    x0: float,
    y0: float,
    resolution: np.float32,
    optics: Optics,
    shadows: Shadows,
    obstacle: np.float32,
    reach: np.float32,
    sees: Floats32,
    empties: bool,
) -> int:
    rotation, plane, beams_below, open_directions, scattered, _, _, _, margin, tilt_error, _ = optics
    score, lows, highs, blocked, skyline = layers.score, layers.low, layers.high, shadows.blocked_m, shadows.skyline
    half_diagonal, plain_count = f32(0.71) * resolution, 0
    for cell in cells:
        if hits[cell] or not score[cell]:
            continue
        x, y = f32(cell % side + 0.5 - x0) * resolution, f32(cell // side + 0.5 - y0) * resolution
        distance, water = np.sqrt(x * x + y * y), plane[0] * x + plane[1] * y + plane[2]
        if distance < fast_max(f32(MIN_RANGE_M), f32(2) * half_diagonal):
            continue

        # The heights at which a beam would hit the thing. One that passes over it, or under it, says nothing.
        low, high = f32(lows[cell] - ZERO_CM) / f32(100), f32(highs[cell] - ZERO_CM) / f32(100)
        error, passage = tilt_error * distance, distance + half_diagonal
        if not highs[cell]:
            bottom, top = f32(0), obstacle
        elif low > _STANDING_M:
            half = fast_max((high - low) / f32(2) + error, fast_max(error, f32(_LEAST_BAND_M)))
            bottom, top = (low + high) / f32(2) - half, (low + high) / f32(2) + half
            passage += f32(_PASSAGE_M) * f32(high - low < obstacle)
        elif error < _EXACT_M:
            bottom, top = f32(0), fast_max(high - error, margin + f32(_LEAST_BAND_M))
        else:
            bottom, top = margin - error, high + error + f32(_LEAST_BAND_M)

        bearing, span = fast_atan2(y, x), half_diagonal / distance
        if empties and distance > nearest_in(sees, bearing, f32(0)):
            continue
        if nearest_in(blocked, bearing, span) < passage:
            step, around = min(int(passage / SKYLINE_STEP_M), SKYLINE_STEPS - 1), bearing + 3 * math.pi
            for sector in range(
                int((around - span) * SECTORS / math.tau), int((around + span) * SECTORS / math.tau) + 1
            ):
                if blocked[sector % SECTORS] < passage:
                    over = skyline[sector % SECTORS, step] * distance - water + f32(_LEAST_BAND_M) + error
                    bottom = fast_max(bottom, over)
        middle = (bottom + top) / f32(2)
        azimuth, slope, gradient = aim(rotation, x, y, water + middle)
        count = beams_between(beams_below, slope, gradient, bottom - middle, top - middle)
        if count > 0 and is_open(open_directions, azimuth, slope, span):
            evidence = sureness(count * obstacle / distance, MIN_MISSES) if scattered else CERTAIN // MIN_MISSES
            plain_count += int(score[cell] >= REMEMBERED_SCORE and high > _PLAIN_M and distance < reach)
            if empties:
                _miss(layers, cell, max(evidence, CERTAIN // _FAR_MISSES * (distance > reach)))
    return plain_count


@kernel_no_alloc
def cast_shadows(
    layers: ObstacleLayers,
    cells: Ints,
    side: int,
    x0: float,
    y0: float,
    resolution: np.float32,
    blocked: Floats32,
    hidden: Floats32,
) -> None:
    """What stands in the water blocks beams. What hangs over it also puts the headroom behind it in doubt."""
    score, low, per_rad = layers.score, layers.low, f32(SECTORS / math.tau)
    for cell in cells:
        if score[cell] >= REMEMBERED_SCORE and low[cell]:
            x, y = f32(cell % side + 0.5 - x0), f32(cell // side + 0.5 - y0)
            distance, around = np.sqrt(x * x + y * y), fast_atan2(y, x) + f32(3 * math.pi)
            span, hangs = fast_min(f32(0.5) / distance, f32(1)), low[cell] > ZERO_CM + 100 * _STANDING_M
            for turned in range(np.int32((around - span) * per_rad), np.int32((around + span) * per_rad) + 1):
                sector = u32(turned) % u32(SECTORS)
                blocked[sector] = fast_min(blocked[sector], distance * resolution)
                if hangs:
                    hidden[sector] = fast_min(hidden[sector], distance * resolution)
