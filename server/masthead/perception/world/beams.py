"""The geometry of a LiDAR's beams, for the kernels that ask what a scan would have hit."""

import math
from typing import Any, NamedTuple

import numpy as np

from masthead.geometry import Flags, Floats32
from masthead.jit import inlined, kernel_no_alloc
from masthead.perception.coverage import BINS_PER_SLOPE, MAX_SLOPE, SECTORS, Beams
from masthead.perception.kernels import f32, fast_atan2, u32
from masthead.perception.world.sight import CERTAIN

MIN_RANGE_M = 1.0  # Many LiDARs give no return from nearer.
_SURE_HITS = 9.0  # expected of scattered beams. Even if a fifth give no return, all miss under once in 1,000 times.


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


@kernel_no_alloc
def bearing_of(x: np.float32, y: np.float32) -> Any:
    """The angle of a point, anticlockwise from x."""
    return fast_atan2(y, x)


@inlined
def aim(rotation: Any, x: Any, y: Any, z: Any) -> Any:
    """A point's azimuth and slope in the housing, and how the slope changes for each metre that the point rises."""
    hx = rotation[0] * x + rotation[1] * y + rotation[2] * z
    hy = rotation[3] * x + rotation[4] * y + rotation[5] * z
    per_level = f32(1) / np.sqrt(hx * hx + hy * hy + f32(1e-6))
    slope = (rotation[6] * x + rotation[7] * y + rotation[8] * z) * per_level
    gradient = (rotation[8] - slope * (hx * rotation[2] + hy * rotation[5]) * per_level) * per_level
    return bearing_of(hx, hy), slope, gradient


@kernel_no_alloc
def slope_bin(slope: Any) -> Any:
    """A slope's index in `beams_below`."""
    place, last = (slope + f32(MAX_SLOPE)) * f32(BINS_PER_SLOPE) + f32(0.5), f32(2 * MAX_SLOPE * BINS_PER_SLOPE)
    place = place if place > f32(0) else f32(0)
    return u32(np.int32(place if place < last else last))


@kernel_no_alloc
def beams_between(beams_below: Any, slope: Any, gradient: Any, low: Any, high: Any) -> Any:
    """How many beams pass between two heights over the point that has this slope and gradient."""
    count = beams_below[slope_bin(slope + gradient * high)] - beams_below[slope_bin(slope + gradient * low)]
    return abs(count) if high > low else f32(0)


@kernel_no_alloc
def is_open(open_directions: Any, azimuth: Any, slope: Any, span: Any) -> Any:
    """Whether all directions within `span` of an azimuth are swept, and not behind own hull."""
    degrees, around = f32(180 / math.pi), azimuth + f32(3 * math.pi)
    row = u32(min(np.intp(bearing_of(f32(1), f32(slope)) * degrees + f32(90)), 179))
    degree, last = np.intp((around - span) * degrees), np.intp((around + span) * degrees)
    while degree <= last and open_directions[row, u32(degree) % u32(360)]:
        degree += 1
    return degree > last


@kernel_no_alloc
def sectors_within(bearing: Any, span: Any) -> tuple[Any, Any]:
    """The first and last sector within `span` of a bearing in world. Take each modulo SECTORS."""
    around, per_rad = bearing + f32(3 * math.pi), f32(SECTORS / math.tau)
    return np.intp((around - span) * per_rad), np.intp((around + span) * per_rad)


@kernel_no_alloc
def sureness(hits: Any, min_scans: Any) -> Any:
    """The evidence of one scan of a pattern that does not repeat, where a thing would have had this many hits."""
    return np.uint8(min(hits * f32(CERTAIN / _SURE_HITS), f32(CERTAIN / min_scans)))
