"""Follows a LiDAR's beams over the cells, to find what they would have hit there."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.ndimage import minimum_filter1d

from masthead.geometry import Bytes, Flags, Floats, Floats32
from masthead.jit import inlined, kernel_no_alloc
from masthead.perception.config import PerceptionConfig
from masthead.perception.coverage import BINS_PER_SLOPE, MAX_SLOPE, SECTORS, Beams, Shadows
from masthead.perception.kernels import f32, fast_atan2, fast_max, fast_min, u32
from masthead.perception.world.raster import Raster, Stroke
from masthead.perception.world.sight import (
    ALL_TILTS,
    BESIDE,
    BETWEEN_BEAMS,
    BLIND_RING,
    CERTAIN,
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

CRAFT_WIDTH_M = 1.5
MIN_RANGE_M = 1.0  # Many LiDARs give no return from nearer.
_MAX_RING_M = 15.0  # that of a Mid-360 on a 2 m mast
_SHORE_MARGIN_M = 0.5  # a sloping shore begins before its first return that stands clear of the water
_OVERHANG_MARGIN_M = 1.0
_BROAD_DEG = 3  # Most cells span less than this to each side, and have nothing in that span. One look-up settles them.
_SURE_HITS = 9.0  # expected of scattered beams. Even if a fifth give no return, all miss under once in 1,000 times.
_THIN_M = 0.15  # The lowest scattered beams are too few to clear a cell where they cross only this much of an obstacle.


class Optics(NamedTuple):
    """A scan's geometry, as the kernels take it. Lengths are in metres from the scanner."""

    rotation: Floats32  # housing from world, flat
    plane: Floats32
    beams_below: Floats32
    open_directions: Flags
    scattered: bool
    filling_scans: np.float32
    lowest_slope: np.float32
    highest_slope: np.float32
    margin: np.float32
    tilt_error: np.float32
    measured_to: np.float32

    @staticmethod
    def of(beams: Beams) -> "Optics":
        layout, (plane, *errors) = beams.layout, beams.surface
        arrays = beams.housing_from_world.astype(f32).ravel(), plane.astype(f32), layout.beams_below
        numbers = map(f32, (layout.filling_scans, layout.lowest_slope, layout.highest_slope, *errors))
        return Optics(*arrays, layout.open_directions, layout.scattered, *numbers)


def sight_of_beams(
    raster: Raster, scanner_m: Floats, beams: Beams, shadows: Shadows, config: PerceptionConfig, air_draught_m: float
) -> Sight:
    """`shadows` include those of remembered things. `air_draught_m` is 0 if the rig has none."""
    window = raster.window(scanner_m, beams.reach_m)
    x, y = raster.cells(scanner_m) - (window[1].start, window[0].start)
    layers = np.zeros((5, window[0].stop - window[0].start, window[1].stop - window[1].start), np.uint8)
    overhung = np.full(layers.shape[1:], beams.overhang_m is None, np.uint8)
    if beams.overhang_m is not None and len(beams.overhang_m) and overhung.size:
        under = raster.paint([Stroke(beams.overhang_m + scanner_m, margin_m=_OVERHANG_MARGIN_M)])
        overhung = under[window].astype(np.uint8)
    heights_m = config.smallest_obstacle_m, max(config.lowest_craft_m, config.smallest_obstacle_m), air_draught_m
    _follow(
        layers, x, y, f32(raster.resolution_m), Optics.of(beams), shadows.blocked_m, shadows.hidden_m,
        beams.shadows, overhung,
        np.array([*heights_m, beams.reach_m, beams.headroom_reach_m, beams.shown_m], f32),
        minimum_filter1d(beams.layout.open_directions.all(axis=0), 2 * _BROAD_DEG + 3, mode="wrap"),
        minimum_filter1d(shadows.blocked_m, 2 * _BROAD_DEG * SECTORS // 360 + 3, mode="wrap"),
        np.empty((5, layers.shape[2]), f32),
    )  # fmt: skip
    return Sight(window, *layers)


@inlined
def aim(rotation: Any, x: Any, y: Any, z: Any) -> Any:
    """A point's azimuth and slope in the housing, and how the slope changes for each metre that the point rises."""
    hx = rotation[0] * x + rotation[1] * y + rotation[2] * z
    hy = rotation[3] * x + rotation[4] * y + rotation[5] * z
    per_level = f32(1) / np.sqrt(hx * hx + hy * hy + f32(1e-6))
    slope = (rotation[6] * x + rotation[7] * y + rotation[8] * z) * per_level
    return (
        fast_atan2(hy, hx),
        slope,
        (rotation[8] - slope * (hx * rotation[2] + hy * rotation[5]) * per_level) * per_level,
    )


@inlined
def beams_between(beams_below: Any, slope: Any, gradient: Any, low: Any, high: Any) -> Any:
    """How many beams pass between two heights over the point that has this slope and gradient."""
    a, b, last = slope + gradient * low, slope + gradient * high, f32(2 * MAX_SLOPE * BINS_PER_SLOPE)
    first = fast_min(fast_max((fast_min(a, b) + f32(MAX_SLOPE)) * f32(BINS_PER_SLOPE) + f32(0.5), f32(0)), last)
    final = fast_min(fast_max((fast_max(a, b) + f32(MAX_SLOPE)) * f32(BINS_PER_SLOPE) + f32(0.5), f32(0)), last)
    return (beams_below[u32(np.int32(final))] - beams_below[u32(np.int32(first))]) * f32(high > low)


@inlined
def is_open(open_directions: Any, azimuth: Any, slope: Any, span: Any) -> Any:
    """Whether all directions within `span` of an azimuth are swept, and not behind own hull."""
    degrees = f32(180 / math.pi)
    row = u32(min(np.int32(fast_atan2(slope, f32(1)) * degrees + f32(90)), 179))
    around, swept = azimuth + f32(3 * math.pi), True
    for degree in range(np.int32((around - span) * degrees), np.int32((around + span) * degrees) + 1):
        swept &= open_directions[row, u32(degree) % u32(360)]
    return swept


@inlined
def nearest_in(ranges: Any, azimuth: Any, span: Any) -> Any:
    """The least of the sectors' ranges within `span` of an azimuth in world."""
    around, per_rad, nearest = azimuth + f32(3 * math.pi), f32(SECTORS / math.tau), f32(np.inf)
    for sector in range(np.int32((around - span) * per_rad), np.int32((around + span) * per_rad) + 1):
        nearest = fast_min(nearest, ranges[u32(sector) % u32(SECTORS)])
    return nearest


@inlined
def sureness(hits: Any, min_scans: Any) -> Any:
    """The evidence of one scan of a pattern that does not repeat, where a thing would have had this many hits."""
    return np.uint8(fast_min(hits * f32(CERTAIN / _SURE_HITS), f32(CERTAIN / min_scans)))


@inlined
def _tilts(beams_below: Any, slope: Any, gradient: Any, height: Any, error: Any, lowest_kept: Any) -> Any:
    """A bit for each of eight errors in the beams' height: whether one would then hit a thing of this height."""
    tilts = 0
    for bit in range(8):
        offset = error * f32(2 * bit / 7 - 1)
        tilts |= (
            beams_between(beams_below, slope, gradient, fast_max(offset, lowest_kept), height + offset) > 0
        ) << bit
    return tilts


@kernel_no_alloc
def _follow(
    layers: Bytes,
    x0: float,
    y0: float,
    resolution: np.float32,
    optics: Optics,
    blocked: Floats32,
    hidden: Floats32,
    own_shadows: Shadows,
    overhung: Bytes,
    lengths: Floats32,
    broadly_open: Flags,
    broadly_blocked: Floats32,
    scratch: Floats32,
) -> None:
    """Fills the layers of a Sight. All slopes are taken about the water's surface in the cell.

    `own_shadows` leave out the remembered things. One that gave no return hides no craft.
    """
    views, evidence, tilts, craft_evidence, flags = layers[0], layers[1], layers[2], layers[3], layers[4]
    obstacle, craft, air_draught, reach, headroom_reach, shown = lengths
    rotation, plane, beams_below, open_directions, scattered = optics[:5]
    filling_scans, lowest, highest, margin, tilt_error, measured_to = optics[5:]
    matrix = (
        rotation[0], rotation[1], rotation[2], rotation[3], rotation[4],
        rotation[5], rotation[6], rotation[7], rotation[8]
    )  # fmt: skip
    slope_x, slope_y, depth = plane
    half_diagonal = f32(0.71) * resolution
    ranges, bearings, azimuths, slopes, gradients = scratch[0], scratch[1], scratch[2], scratch[3], scratch[4]
    for row in range(len(views)):
        y, first_x = f32(row + 0.5 - y0) * resolution, f32(0.5 - x0)
        for k in range(len(ranges)):  # separate from the table look-ups, so that it vectorizes
            x = (first_x + f32(k)) * resolution
            azimuth, slope, gradient = aim(matrix, x, y, slope_x * x + slope_y * y + depth + obstacle / f32(2))
            ranges[k], bearings[k] = np.sqrt(x * x + y * y), fast_atan2(y, x)
            azimuths[k], slopes[k], gradients[k] = azimuth, slope - gradient * obstacle / f32(2), gradient
        for k in range(len(ranges)):
            distance, azimuth, slope, gradient = ranges[k], azimuths[k], slopes[k], gradients[k]
            if distance + half_diagonal > reach:
                continue
            if distance < fast_max(f32(MIN_RANGE_M), f32(2) * half_diagonal):
                views[row, k], flags[row, k] = (
                    BLIND_RING,
                    IN_RING | HEADROOM * (air_draught == 0 or not overhung[row, k]),
                )
                continue

            # The heights between which the field of view passes over the cell.
            a, b = (lowest - slope) / gradient, (highest - slope) / gradient
            bottom, top, error = fast_min(a, b), fast_max(a, b), tilt_error * distance
            span = f32(1.05) * half_diagonal / distance
            is_narrow = span < f32(math.radians(_BROAD_DEG))
            low_is_open = is_narrow and broadly_open[u32(min(np.int32(math.degrees(azimuth) + f32(180)), 359))]
            low_is_open = low_is_open or is_open(open_directions, azimuth, slope + gradient * obstacle / f32(2), span)
            if not (top > 0 and (low_is_open or is_open(open_directions, azimuth, slope - gradient * depth, span))):
                continue
            too_high = bottom > obstacle - error - f32(_THIN_M) * f32(scattered)
            in_ring = (too_high or not low_is_open) and distance < f32(_MAX_RING_M)
            if not in_ring and (bottom > craft or not low_is_open):
                continue
            flags[row, k] = IN_RING if in_ring else UNSHOWN * (distance > shown)

            # The whole cell must be in sight, and near the scanner it spans many degrees.
            bearing, far_side = bearings[k], distance + half_diagonal + f32(_SHORE_MARGIN_M)
            sector = u32(min(np.int32((bearing + f32(math.pi)) * f32(SECTORS / math.tau)), SECTORS - 1))
            if own_shadows.hidden_m[sector] < distance:
                views[row, k] = HIDDEN
                continue
            lowest_kept = margin - tilt_error * fast_max(distance - measured_to, f32(0))
            if own_shadows.blocked_m[sector] > distance and (
                low_is_open or is_open(open_directions, azimuth, slope + gradient * craft, f32(0))
            ):
                count = beams_between(beams_below, slope, gradient, fast_max(error, lowest_kept), craft - error)
                hits = count * f32(CRAFT_WIDTH_M) / distance
                craft_evidence[row, k] = sureness(hits, filling_scans) if scattered else CERTAIN * (count > 0)
            if not (is_narrow and broadly_blocked[sector] > far_side) and nearest_in(blocked, bearing, span) < far_side:
                is_beside = nearest_in(hidden, bearing, span) < far_side
                views[row, k] = BESIDE if is_beside else BLIND_RING if in_ring else SHADED
                continue

            if top < air_draught and overhung[row, k]:
                flags[row, k] |= UNDER_CONE
            elif air_draught == 0 or distance < headroom_reach:
                flags[row, k] |= HEADROOM
            if low_is_open and scattered:
                count = fast_min(
                    beams_between(beams_below, slope, gradient, fast_max(-error, lowest_kept), obstacle - error),
                    beams_between(beams_below, slope, gradient, fast_max(error, lowest_kept), obstacle + error),
                )
                evidence[row, k] = sureness(count * obstacle / distance, filling_scans)
            elif low_is_open:
                is_sure = (
                    beams_between(beams_below, slope, gradient, fast_max(error, lowest_kept), obstacle - error) > 0
                )
                found = ALL_TILTS if is_sure else _tilts(beams_below, slope, gradient, obstacle, error, lowest_kept)
                tilts[row, k], evidence[row, k] = found, CERTAIN * (found == ALL_TILTS)
            flags[row, k] |= SURE * (evidence[row, k] == CERTAIN)
            views[row, k] = BLIND_RING if in_ring else SEEN if evidence[row, k] else BETWEEN_BEAMS
