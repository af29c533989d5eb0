"""Follows a LiDAR's beams over the cells, to find what they would have hit there."""

import math
from typing import Any

import numpy as np

from masthead.geometry import Bytes, Flags, Floats, Floats32
from masthead.jit import kernel_no_alloc
from masthead.perception.config import PerceptionConfig
from masthead.perception.coverage import SECTORS, Beams, Shadows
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
from masthead.perception.world.painting import Stroke, paint
from masthead.perception.world.raster import HALF_DIAGONAL, Raster, intp, least_round, shape_of
from masthead.perception.world.sight import (
    ALL_TILTS,
    BESIDE,
    BETWEEN_BEAMS,
    BLIND_RING,
    CERTAIN,
    CRAFT_WIDTH_M,
    HEADROOM,
    HIDDEN,
    IN_RING,
    SEEN,
    SHADED,
    SURE,
    UNDER_CONE,
    UNSHOWN,
    Sight,
)

_MAX_RING_M = 15.0  # that of a Mid-360 on a 2 m mast
_SHORE_MARGIN_M = 0.5  # a sloping shore begins before its first return that stands clear of the water
_OVERHANG_MARGIN_M = 1.0
_BROAD_DEG = 3  # Most cells span less than this to each side, and have nothing in that span. One look-up settles them.
_THIN_M = 0.15  # The lowest scattered beams are too few to clear a cell where they cross only this much of an obstacle.
_SPAN_SHARE = 1.05  # A near cell spans a little more than its half diagonal over its distance.

# The rows of the table that describes one row of cells. Slopes are those of the water's surface in the cell.
_DISTANCE, _BEARING, _AZIMUTH, _SLOPE, _GRADIENT, _BOTTOM, _TOP, _SPAN = _COLUMNS = range(8)
# The layers of a Sight.
_VIEW, _EVIDENCE, _TILTS, _CRAFT, _FLAGS = _LAYERS = range(5)


def sight_of_beams(
    raster: Raster,
    scanner_m: Floats,
    beams: Beams,
    optics: Optics,
    shadows: Shadows,
    config: PerceptionConfig,
    air_draught_m: float,
) -> Sight:
    """`shadows` include those of remembered things. `air_draught_m` is 0 if the rig has none."""
    window, (x, y) = raster.window(scanner_m, beams.reach_m), raster.locate(scanner_m)
    layers = np.zeros((len(_LAYERS), *shape_of(window)), np.uint8)
    if beams.overhang_m is not None and len(beams.overhang_m):
        overhung = paint(raster, [Stroke(beams.overhang_m + scanner_m, margin_m=_OVERHANG_MARGIN_M)])[window] > 0
    else:
        overhung = np.full(layers.shape[1:], beams.overhang_m is None)
    heights_m = config.smallest_obstacle_m, max(config.lowest_craft_m, config.smallest_obstacle_m), air_draught_m
    lengths_m = np.array([raster.resolution_m, *heights_m, beams.reach_m, beams.headroom_reach_m, beams.shown_m], f32)
    broadly_open = least_round(beams.layout.open_directions.view(np.uint8).min(axis=0), _BROAD_DEG + 1)
    broadly_blocked_m = least_round(shadows.blocked_m, _BROAD_DEG * SECTORS // 360 + 1)
    own = beams.shadows
    _follow(
        layers, x - window[1].start, y - window[0].start, lengths_m, optics, overhung, broadly_open,
        np.array([own.blocked_m, own.hidden_m, shadows.blocked_m, shadows.hidden_m, broadly_blocked_m]),
        np.empty((len(_COLUMNS), layers.shape[2]), f32),
    )  # fmt: skip
    return Sight(window, *layers)


@kernel_no_alloc
def _is_nearer(ranges: Floats32, bearing: Any, span: Any, limit: Any) -> Any:
    """Whether any sector within `span` of a bearing has a range under the limit."""
    sector, last = sectors_within(bearing, span)
    while sector <= last and not ranges[u32(sector) % u32(SECTORS)] < limit:
        sector += 1
    return sector <= last


@kernel_no_alloc
def _tilts(beams_below: Any, slope: Any, gradient: Any, height: Any, error: Any, lowest_kept: Any) -> Any:
    """A bit for each of eight errors in the beams' height: whether one would then hit a thing of this height."""
    tilts = 0
    for bit in range(8):
        offset = error * f32(2 * bit / 7 - 1)
        tilts |= (beams_between(beams_below, slope, gradient, max(offset, lowest_kept), height + offset) > 0) << bit
    return tilts


@kernel_no_alloc
def _aim_at_row(
    table: Floats32, first: int, count: int, x0: float, y: Any, resolution: Any, obstacle: Any, optics: Optics
) -> None:
    """Fills the table for `count` cells from the column `first`. It looks nothing up, so that it vectorizes."""
    r, first_x, half = optics.rotation, f32(0.5 - x0), obstacle / f32(2)
    rotation = r[0], r[1], r[2], r[3], r[4], r[5], r[6], r[7], r[8]
    slope_x, slope_y, depth = optics.plane[0], optics.plane[1], optics.plane[2]
    for k in range(count):
        x = (first_x + f32(np.int32(first + k))) * resolution
        azimuth, slope, gradient = aim(rotation, x, y, slope_x * x + slope_y * y + depth + half)
        distance, slope = np.sqrt(x * x + y * y), slope - gradient * half
        table[_DISTANCE, k], table[_BEARING, k], table[_AZIMUTH, k] = distance, bearing_of(x, y), azimuth
        table[_SLOPE, k], table[_GRADIENT, k] = slope, gradient
        # The heights between which the field of view passes over the cell.
        a, b = (optics.lowest_slope - slope) / gradient, (optics.highest_slope - slope) / gradient
        table[_BOTTOM, k], table[_TOP, k] = a if a < b else b, a if a > b else b
        table[_SPAN, k] = f32(_SPAN_SHARE) * (f32(HALF_DIAGONAL) * resolution) / distance


@kernel_no_alloc
def _follow(
    layers: Bytes,
    x0: float,
    y0: float,
    lengths: Floats32,
    optics: Optics,
    overhung: Flags,
    broadly_open: Bytes,
    ranges: Floats32,
    table: Floats32,
) -> None:
    """Fills the layers of a Sight.

    The first two of `ranges` leave out the remembered things. One that gave no return hides no craft.
    """
    own_blocked, own_hidden = ranges[0], ranges[1]
    blocked, hidden, broadly_blocked = ranges[2], ranges[3], ranges[4]
    resolution, obstacle, craft, air_draught = lengths[0], lengths[1], lengths[2], lengths[3]
    reach, headroom_reach, shown = lengths[4], lengths[5], lengths[6]
    below, directions, scattered = optics.beams_below, optics.open_directions, optics.scattered
    half_diagonal, thin = f32(HALF_DIAGONAL) * resolution, f32(_THIN_M) * f32(scattered)
    nearest = max(f32(MIN_RANGE_M), f32(2) * half_diagonal)
    for row in range(layers.shape[1]):
        y = f32(row + 0.5 - y0) * resolution
        half_chord = np.sqrt(max(reach * reach - y * y, f32(0))) / resolution
        first = intp(max(x0 - half_chord, 0.0))
        count = intp(min(x0 + half_chord + 1, np.float64(layers.shape[2]))) - first
        _aim_at_row(table, first, count, x0, y, resolution, obstacle, optics)
        for k in range(count):
            column, distance = u32(first + k), table[_DISTANCE, k]
            if distance + half_diagonal > reach:
                continue
            if distance < nearest:
                layers[_VIEW, row, column] = BLIND_RING
                layers[_FLAGS, row, column] = IN_RING | HEADROOM * ((air_draught == 0) | ~overhung[row, column])
                continue

            azimuth, slope, gradient, span = table[_AZIMUTH, k], table[_SLOPE, k], table[_GRADIENT, k], table[_SPAN, k]
            is_narrow, error = span < f32(math.radians(_BROAD_DEG)), optics.tilt_error * distance
            low_is_open = is_narrow & (broadly_open[u32(min(intp(math.degrees(azimuth) + f32(180)), 359))] > 0)
            if not low_is_open:
                low_is_open = is_open(directions, azimuth, slope + gradient * obstacle / f32(2), span)
                if not (low_is_open or is_open(directions, azimuth, slope - gradient * optics.plane[2], span)):
                    continue
            bottom, top = table[_BOTTOM, k], table[_TOP, k]
            in_ring = ((bottom > obstacle - error - thin) | ~low_is_open) & (distance < f32(_MAX_RING_M))
            if not ((top > 0) & (in_ring | (low_is_open & ~(bottom > craft)))):
                continue
            flags = IN_RING if in_ring else UNSHOWN * (distance > shown)
            layers[_FLAGS, row, column] = flags

            bearing = table[_BEARING, k]
            sector = u32(min(intp((bearing + f32(math.pi)) * f32(SECTORS / math.tau)), SECTORS - 1))
            if own_hidden[sector] < distance:
                layers[_VIEW, row, column] = HIDDEN
                continue
            lowest_kept = optics.margin - optics.tilt_error * max(distance - optics.measured_to, f32(0))
            surely_kept = max(error, lowest_kept)
            if own_blocked[sector] > distance and (
                low_is_open or is_open(directions, azimuth, slope + gradient * craft, f32(0))
            ):
                beams = beams_between(below, slope, gradient, surely_kept, craft - error)
                layers[_CRAFT, row, column] = CERTAIN * (beams > 0)
                if scattered:
                    layers[_CRAFT, row, column] = sureness(beams * f32(CRAFT_WIDTH_M) / distance, optics.filling_scans)

            # The whole cell must be in sight, and near the scanner it spans many degrees.
            far_side = distance + half_diagonal + f32(_SHORE_MARGIN_M)
            if not (is_narrow & (broadly_blocked[sector] > far_side)) and _is_nearer(blocked, bearing, span, far_side):
                is_beside = _is_nearer(hidden, bearing, span, far_side)
                layers[_VIEW, row, column] = BESIDE if is_beside else BLIND_RING if in_ring else SHADED
                continue

            evidence = 0
            if low_is_open & scattered:
                if_low = beams_between(below, slope, gradient, max(-error, lowest_kept), obstacle - error)
                if_high = beams_between(below, slope, gradient, surely_kept, obstacle + error)
                evidence = intp(sureness(min(if_low, if_high) * obstacle / distance, optics.filling_scans))
            elif low_is_open:
                is_sure = beams_between(below, slope, gradient, surely_kept, obstacle - error) > 0
                tilts = ALL_TILTS if is_sure else _tilts(below, slope, gradient, obstacle, error, lowest_kept)
                layers[_TILTS, row, column], evidence = tilts, CERTAIN * (tilts == ALL_TILTS)
            has_headroom = (air_draught == 0) | (distance < headroom_reach)
            above = UNDER_CONE if (top < air_draught) & overhung[row, column] else HEADROOM * has_headroom
            layers[_EVIDENCE, row, column] = evidence
            layers[_FLAGS, row, column] = flags | above | SURE * (evidence == CERTAIN)
            layers[_VIEW, row, column] = BLIND_RING if in_ring else SEEN if evidence else BETWEEN_BEAMS
