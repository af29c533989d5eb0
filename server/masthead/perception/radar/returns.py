"""Turns a radar's usable returns into world's axes, and removes own motion from their Doppler."""

import math
from typing import NamedTuple

import numpy as np

from masthead.geometry import Floats, Floats32, Ints
from masthead.jit import kernel_no_alloc
from masthead.messages import RadarScan, Rig
from masthead.perception.kernels import read_only

MAX_RANGE_M = 20_000.0
_MIN_RANGE_M = 0.05
_MAX_DOPPLER_MPS = 200.0
_MAX_POWER_DB = float(np.finfo(np.float32).max)

DOPPLER, SPEED, POWER = range(3)
"""The rows of `RadarReturns.values`."""


class RadarReturns(NamedTuple):
    xyz_m: Floats32
    """(n, 3), as the radar gave them."""
    points_m: Floats32
    """(3, n), measured from the radar along world's axes."""
    values: Floats
    """(3, n): the Doppler, the radial speed without own motion, and the power in dB. An unknown speed is NaN."""


class ReturnReader:
    """Reads one radar's scans."""

    def __init__(self, name: str, rig: Rig) -> None:
        sensor, mounting = rig.sensors[name], rig.sensors[name].body_from_sensor
        self._mounting = np.ascontiguousarray(np.column_stack([mounting.rotation, mounting.translation_m]))
        self._hull_m = np.array([(box.min_m, box.max_m) for box in rig.hull], np.float64).reshape(-1, 2, 3)
        self._doppler_sign = -1.0 if sensor.invert_doppler else 1.0

    def read(self, scan: RadarScan, world_from_sensor: Floats, own_mps: Floats | None) -> RadarReturns:
        """Leaves out returns that are out of range or on the own boat. `own_mps` is the radar's velocity in world."""
        xyz_m, usable = read_only(scan.xyz_m, np.float32), np.empty(len(scan.xyz_m), np.int64)
        usable = usable[: _find_usable(xyz_m, self._mounting, self._hull_m, usable)]
        xyz_m, values = xyz_m.take(usable, axis=0), np.empty((3, len(usable)))
        values[DOPPLER] = math.nan if scan.doppler_mps is None else self._doppler_sign * scan.doppler_mps[usable]
        values[POWER] = 0.0 if scan.power_db is None else scan.power_db[usable]
        offsets_m = world_from_sensor @ xyz_m.T
        _clean_values(offsets_m, np.full(3, math.nan) if own_mps is None else own_mps, values)
        return RadarReturns(xyz_m, offsets_m.astype(np.float32), values)


@kernel_no_alloc
def _find_usable(xyz: Floats32, body_from_sensor: Floats, hull: Floats, usable: Ints) -> int:
    """Writes the indices of the usable returns, and returns how many there are."""
    count = 0
    for k in range(len(xyz)):
        x, y, z = xyz[k, 0], xyz[k, 1], xyz[k, 2]
        is_usable = (abs(x) < MAX_RANGE_M) & (abs(y) < MAX_RANGE_M) & (abs(z) < MAX_RANGE_M)  # NaN fails these.
        is_usable &= (abs(x) > _MIN_RANGE_M) | (abs(y) > _MIN_RANGE_M) | (abs(z) > _MIN_RANGE_M)
        for box in range(len(hull)):
            is_inside = True
            for axis in range(3):
                row = body_from_sensor[axis]
                place = row[0] * x + row[1] * y + row[2] * z + row[3]
                is_inside &= (hull[box, 0, axis] <= place) & (place <= hull[box, 1, axis])
            is_usable &= not is_inside
        usable[count] = k
        count += is_usable
    return count


@kernel_no_alloc
def _clean_values(offsets: Floats, own_velocity: Floats, values: Floats) -> None:
    """Replaces impossible Dopplers and powers, and writes the radial speeds."""
    for k in range(values.shape[1]):
        x, y, z, power = offsets[0, k], offsets[1, k], offsets[2, k], values[POWER, k]
        if not abs(values[DOPPLER, k]) < _MAX_DOPPLER_MPS:
            values[DOPPLER, k] = math.nan
        if not abs(power) <= _MAX_POWER_DB:
            values[POWER, k] = 0.0 if math.isnan(power) else math.copysign(_MAX_POWER_DB, power)
        closing = (own_velocity[0] * x + own_velocity[1] * y + own_velocity[2] * z) / math.sqrt(x * x + y * y + z * z)
        values[SPEED, k] = values[DOPPLER, k] + closing
