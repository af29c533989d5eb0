"""Occlusion: the areas that a LiDAR could not see because something nearer was in the way."""

import math
from collections.abc import Sequence

import numpy as np

from masthead.geometry import Flags, Floats, Floats32, Ints
from masthead.jit import kernel_no_alloc
from masthead.perception.kernels import f32, fast_atan2, u32
from masthead.perception.measurements import Measurements
from masthead.perception.records import Rows, new_rows
from masthead.perception.tracking.measuring import SensorNumbers
from masthead.perception.vectors import Vectors, norm

_SECTORS = 900
_MARGIN_M = 1.0


class Shadow:
    """A record of what stood in one scan's way."""

    sensor = 0
    sensor_m = 0j
    nearest_m = np.zeros(_SECTORS, f32)
    """The range of the nearest return in each sector of azimuth or its two neighbours."""
    furthest_m = 0.0


def find_shadows(scans: Sequence[Measurements], sensors: SensorNumbers) -> Rows:
    """A `Shadow` for each sensor's last dense scan."""
    last = {scan.viewpoint.sensor: scan for scan in scans if scan.dense}
    shadows = new_rows(Shadow, len(last))
    for shadow, (name, scan) in zip(shadows, last.items(), strict=True):
        squares, sectors = np.full(_SECTORS + 2, np.inf, f32), np.empty(len(scan.is_clutter), u32)
        shadow.furthest_m = _find_nearest(scan.returns_m, scan.is_clutter, sectors, squares)
        squares[0], squares[-1] = squares[-2], squares[1]
        np.sqrt(np.minimum(squares[1:-1], np.minimum(squares[:-2], squares[2:])), out=shadow.nearest_m)
        shadow.sensor, shadow.sensor_m = sensors.number(name), complex(*scan.viewpoint.position_m.tolist())
    return shadows


def are_hidden(shadows: Rows, places_m: Vectors, radii_m: Floats) -> Flags:
    """Whether any scan's shadow covers the near edge of each circle."""
    is_hidden = np.zeros(len(places_m), np.bool_)
    _mark_hidden(shadows, places_m, radii_m, is_hidden)
    return is_hidden


@kernel_no_alloc
def _sector(x: np.float32, y: np.float32) -> int:
    step = np.int32((fast_atan2(y, x) / math.tau + 1) * _SECTORS)
    return u32(step - _SECTORS * (step >= _SECTORS))  # type: ignore[no-any-return]


@kernel_no_alloc
def in_shadow(shadow: Shadow, offset_m: complex) -> bool:
    """`offset_m` is from the sensor."""
    return bool(shadow.nearest_m[_sector(f32(offset_m.real), f32(offset_m.imag))] < norm(offset_m) - _MARGIN_M)


@kernel_no_alloc
def _mark_hidden(shadows: Rows, places: Vectors, radii: Floats, is_hidden: Flags) -> None:
    for scan in range(len(shadows)):
        for k in range(len(places)):
            offset = places[k] - shadows[scan].sensor_m
            is_hidden[k] |= in_shadow(shadows[scan], max(1 - radii[k] / max(norm(offset), 0.1), 1e-3) * offset)


@kernel_no_alloc
def _find_nearest(points: Floats32, is_clutter: Flags, sectors: Ints, squares: Floats32) -> float:
    """Lowers each sector's square of range, leaving a spare one at each end. Returns the greatest range."""
    for i in range(len(sectors)):  # separate from the filling, so that it vectorizes
        sectors[i] = _sector(points[0, i], points[1, i]) + 1
    furthest = f32(0)
    for i in range(len(sectors)):
        if not is_clutter[i]:
            square, least = points[0, i] * points[0, i] + points[1, i] * points[1, i], squares[sectors[i]]
            squares[sectors[i]], furthest = square if square < least else least, max(furthest, square)
    return math.sqrt(np.float64(furthest))
