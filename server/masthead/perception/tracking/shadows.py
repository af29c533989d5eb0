"""Occlusion: the areas that a LiDAR could not see because something nearer was in the way."""

import math
from collections.abc import Sequence

import numpy as np

from masthead.geometry import Flags, Floats, Floats32, Ints
from masthead.jit import kernel_no_alloc
from masthead.perception.kernels import f32, fast_atan2, fast_max, fast_min, u32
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
    for row, (name, scan) in enumerate(last.items()):
        sectors, squares = np.empty(len(scan.is_clutter), u32), np.empty(len(scan.is_clutter), f32)
        least = np.empty(_SECTORS + 1, f32)
        _find_nearest(scan.returns_m, scan.is_clutter, sectors, squares, squares.view(u32), least, least.view(u32))
        _cast(shadows, row, sensors.number(name), complex(*scan.viewpoint.position_m.tolist()), least)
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
def _find_nearest(
    points: Floats32, is_clutter: Flags, sectors: Ints, squares: Floats32, bits: Ints, least: Floats32, least_bits: Ints
) -> None:
    """Fills in each sector's least square of range, and then the greatest of all.

    Positive numbers are in the same order as their bits, which are quicker to compare.
    """
    for i in range(len(sectors)):  # separate from the filling, so that it vectorizes
        x, y = points[0, i], points[1, i]
        sectors[i], squares[i] = _sector(x, y), f32(np.inf) if is_clutter[i] else x * x + y * y
    for sector in range(_SECTORS):
        least[sector] = np.inf
    no_return, greatest = least_bits[0], u32(0)
    for i in range(len(sectors)):
        greatest = fast_max(greatest, u32(bits[i] * (bits[i] < no_return)))
    for i in range(len(sectors)):
        least_bits[sectors[i]] = fast_min(least_bits[sectors[i]], bits[i])
    least_bits[_SECTORS] = greatest


@kernel_no_alloc
def _cast(shadows: Rows, row: int, sensor: int, sensor_m: complex, least: Floats32) -> None:
    shadow: Shadow = shadows[row]
    shadow.sensor, shadow.sensor_m, shadow.furthest_m = sensor, sensor_m, math.sqrt(np.float64(least[_SECTORS]))
    for sector in range(_SECTORS):
        before, after = least[sector - 1 if sector else _SECTORS - 1], least[sector + 1 if sector < _SECTORS - 1 else 0]
        shadow.nearest_m[sector] = np.sqrt(fast_min(least[sector], fast_min(before, after)))
