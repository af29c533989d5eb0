"""Follows a LiDAR's beams over the cells, to find what they would have hit there."""

import math
from typing import Any, NamedTuple

import numpy as np

from masthead.geometry import Bytes, Flags, Floats, Floats32, Ints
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
    slope_bin,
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
_TILT_SHARES = np.linspace(-1, 1, 8, dtype=f32)  # of the error of tilt, one for each bit of ALL_TILTS

# Two tables describe one row of cells. Slopes are those of the water's surface in the cell.
_DISTANCE, _BEARING, _AZIMUTH, _SLOPE, _GRADIENT, _SPAN, _LOWEST_KEPT = _REALS = range(7)
# The bins are of the slopes between which a beam surely hits a craft or an obstacle, whatever the error of tilt.
_FACTS, _SECTOR, _DEGREE, _FOOT_BIN, _CRAFT_BIN, _OBSTACLE_BIN = _INTEGERS = range(6)
# A cell's facts are the flags of a Sight, as geometry alone gives them, and these.
_IN_VIEW, _TOO_NEAR, _NARROW, _OVER_CRAFT = 0x100, 0x200, 0x400, 0x800
# The layers of a Sight.
_VIEW, _EVIDENCE, _TILTS, _CRAFT, _FLAGS = _LAYERS = range(5)


class _Lengths(NamedTuple):
    """In metres."""

    cell: np.float32
    obstacle: np.float32
    craft: np.float32
    air_draught: np.float32
    reach: np.float32
    headroom_reach: np.float32
    shown: np.float32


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
        layers, x - window[1].start, y - window[0].start, _Lengths(*lengths_m), optics, overhung, broadly_open,
        np.array([own.blocked_m, own.hidden_m, shadows.blocked_m, shadows.hidden_m, broadly_blocked_m]),
        np.empty((len(_REALS), layers.shape[2]), f32), np.empty((len(_INTEGERS), layers.shape[2]), np.int32),
        np.empty((2, len(_TILT_SHARES)), np.int32),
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
def _tilts(below: Any, slope: Any, gradient: Any, lowest_kept: Any, height: Any, error: Any, bins: Ints) -> Any:
    """A bit for each of eight errors in the beams' height: whether one would then hit a thing of this height."""
    for bit in range(bins.shape[1]):  # separate from the look-ups, so that it vectorizes
        offset = error * _TILT_SHARES[bit]
        foot = max(offset, lowest_kept)
        bins[0, bit] = slope_bin(slope + gradient * foot)
        bins[1, bit] = slope_bin(slope + gradient * max(height + offset, foot))
    tilts = 0
    for bit in range(len(_TILT_SHARES)):
        tilts |= (below[u32(bins[0, bit])] != below[u32(bins[1, bit])]) << bit
    return tilts


@kernel_no_alloc
def _aim_at_row(
    reals: Floats32, integers: Ints, first: int, count: int, x0: float, y: Any, lengths: _Lengths, optics: Optics
) -> None:
    """Fills the tables for `count` cells from the column `first`. It looks nothing up, so that it vectorizes."""
    r, first_x, obstacle, craft = optics.rotation, f32(0.5 - x0), lengths.obstacle, lengths.craft
    rotation = r[0], r[1], r[2], r[3], r[4], r[5], r[6], r[7], r[8]
    slope_x, slope_y, depth = optics.plane[0], optics.plane[1], optics.plane[2]
    half_diagonal, thin = f32(HALF_DIAGONAL) * lengths.cell, f32(_THIN_M) * f32(optics.scattered)
    for k in range(count):
        x = (first_x + f32(np.int32(first + k))) * lengths.cell
        azimuth, slope, gradient = aim(rotation, x, y, slope_x * x + slope_y * y + depth + obstacle / f32(2))
        distance, bearing, slope = np.sqrt(x * x + y * y), bearing_of(x, y), slope - gradient * obstacle / f32(2)
        reals[_DISTANCE, k], reals[_BEARING, k], reals[_AZIMUTH, k] = distance, bearing, azimuth
        reals[_SLOPE, k], reals[_GRADIENT, k] = slope, gradient
    for k in range(count):  # In one long loop, the processor could not work ahead.
        distance, slope, gradient = reals[_DISTANCE, k], reals[_SLOPE, k], reals[_GRADIENT, k]
        bearing, azimuth = reals[_BEARING, k], reals[_AZIMUTH, k]
        span, error = f32(_SPAN_SHARE) * half_diagonal / distance, optics.tilt_error * distance
        lowest_kept = optics.margin - optics.tilt_error * max(distance - optics.measured_to, f32(0))
        reals[_SPAN, k], reals[_LOWEST_KEPT, k] = span, lowest_kept

        # The heights between which the field of view passes over the cell.
        a, b = (optics.lowest_slope - slope) / gradient, (optics.highest_slope - slope) / gradient
        bottom, top, foot = min(a, b), max(a, b), max(error, lowest_kept)
        is_too_near = distance < max(f32(MIN_RANGE_M), f32(2) * half_diagonal)
        integers[_FACTS, k] = (
            _IN_VIEW * ((distance + half_diagonal <= lengths.reach) & ((top > f32(0)) | is_too_near))
            | _TOO_NEAR * is_too_near
            | _NARROW * (span < f32(math.radians(_BROAD_DEG)))
            | _OVER_CRAFT * (bottom > craft)
            | IN_RING * ((bottom > obstacle - error - thin) & (distance < f32(_MAX_RING_M)))
            | UNSHOWN * (distance > lengths.shown)
            | UNDER_CONE * (top < lengths.air_draught)
            | HEADROOM * ((lengths.air_draught == f32(0)) | (distance < lengths.headroom_reach))
        )
        integers[_SECTOR, k] = np.int32(min((bearing + f32(math.pi)) * f32(SECTORS / math.tau), f32(SECTORS - 1)))
        integers[_DEGREE, k] = np.int32(min(math.degrees(azimuth) + f32(180), f32(359)))
        integers[_FOOT_BIN, k] = slope_bin(slope + gradient * foot)
        integers[_CRAFT_BIN, k] = slope_bin(slope + gradient * max(craft - error, foot))
        integers[_OBSTACLE_BIN, k] = slope_bin(slope + gradient * max(obstacle - error, foot))


@kernel_no_alloc
def _follow(
    layers: Bytes,
    x0: float,
    y0: float,
    lengths: _Lengths,
    optics: Optics,
    overhung: Flags,
    broadly_open: Bytes,
    ranges: Floats32,
    reals: Floats32,
    integers: Ints,
    bins: Ints,
) -> None:
    """Fills the layers of a Sight.

    The first two of `ranges` leave out the remembered things. One that gave no return hides no craft.
    """
    own_blocked, own_hidden = ranges[0], ranges[1]
    blocked, hidden, broadly_blocked = ranges[2], ranges[3], ranges[4]
    below, directions, obstacle = optics.beams_below, optics.open_directions, lengths.obstacle
    for row in range(layers.shape[1]):
        y = f32(row + 0.5 - y0) * lengths.cell
        half_chord = np.sqrt(max(lengths.reach * lengths.reach - y * y, f32(0))) / lengths.cell
        first = intp(max(x0 - half_chord, 0.0))
        count = intp(min(x0 + half_chord + 1, np.float64(layers.shape[2]))) - first
        _aim_at_row(reals, integers, first, count, x0, y, lengths, optics)
        for k in range(count):
            column, facts, distance = u32(first + k), intp(integers[_FACTS, k]), reals[_DISTANCE, k]
            if not facts & _IN_VIEW:
                continue
            if facts & _TOO_NEAR:
                layers[_VIEW, row, column] = BLIND_RING
                layers[_FLAGS, row, column] = IN_RING | HEADROOM * ((lengths.air_draught == 0) | ~overhung[row, column])
                continue

            # Where own hull hides the smallest obstacle, but not what is higher, the cell is in the ring.
            low_is_open = craft_is_open = True
            if not (facts & _NARROW and broadly_open[u32(integers[_DEGREE, k])]):
                azimuth, slope, gradient = reals[_AZIMUTH, k], reals[_SLOPE, k], reals[_GRADIENT, k]
                if not is_open(directions, azimuth, slope + gradient * obstacle / f32(2), reals[_SPAN, k]):
                    level = slope - gradient * optics.plane[2]
                    if not (distance < _MAX_RING_M and is_open(directions, azimuth, level, reals[_SPAN, k])):
                        continue
                    low_is_open, facts = False, facts | IN_RING
                    craft_is_open = is_open(directions, azimuth, slope + gradient * lengths.craft, f32(0))
            if facts & (IN_RING | _OVER_CRAFT) == _OVER_CRAFT:
                continue
            flags, sector = IN_RING if facts & IN_RING else facts & UNSHOWN, u32(integers[_SECTOR, k])
            layers[_FLAGS, row, column] = flags
            if own_hidden[sector] < distance:
                layers[_VIEW, row, column] = HIDDEN
                continue

            below_foot = below[u32(integers[_FOOT_BIN, k])]
            if craft_is_open and own_blocked[sector] > distance:
                beams = abs(below[u32(integers[_CRAFT_BIN, k])] - below_foot)
                layers[_CRAFT, row, column] = CERTAIN * (beams > 0)
                if optics.scattered:
                    layers[_CRAFT, row, column] = sureness(beams * f32(CRAFT_WIDTH_M) / distance, optics.filling_scans)

            # The whole cell must be in sight, and near the scanner it spans many degrees.
            far_side = distance + f32(HALF_DIAGONAL) * lengths.cell + f32(_SHORE_MARGIN_M)
            if not (facts & _NARROW and broadly_blocked[sector] > far_side):
                bearing, span = reals[_BEARING, k], reals[_SPAN, k]
                if _is_nearer(blocked, bearing, span, far_side):
                    is_beside = _is_nearer(hidden, bearing, span, far_side)
                    layers[_VIEW, row, column] = BESIDE if is_beside else BLIND_RING if facts & IN_RING else SHADED
                    continue

            evidence = 0
            if low_is_open and not optics.scattered and below[u32(integers[_OBSTACLE_BIN, k])] != below_foot:
                layers[_TILTS, row, column], evidence = ALL_TILTS, CERTAIN
            elif low_is_open:
                slope, gradient, lowest_kept = reals[_SLOPE, k], reals[_GRADIENT, k], reals[_LOWEST_KEPT, k]
                error = optics.tilt_error * distance
                if optics.scattered:
                    if_low = beams_between(below, slope, gradient, max(-error, lowest_kept), obstacle - error)
                    if_high = beams_between(below, slope, gradient, max(error, lowest_kept), obstacle + error)
                    evidence = intp(sureness(min(if_low, if_high) * obstacle / distance, optics.filling_scans))
                else:
                    tilts = _tilts(below, slope, gradient, lowest_kept, obstacle, error, bins)
                    layers[_TILTS, row, column], evidence = tilts, CERTAIN * (tilts == ALL_TILTS)
            above = UNDER_CONE if facts & UNDER_CONE and overhung[row, column] else facts & HEADROOM
            layers[_EVIDENCE, row, column] = evidence
            layers[_FLAGS, row, column] = flags | above | SURE * (evidence == CERTAIN)
            layers[_VIEW, row, column] = BLIND_RING if facts & IN_RING else SEEN if evidence else BETWEEN_BEAMS
