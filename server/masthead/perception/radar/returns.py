"""Turns a radar's usable returns into world's axes, and removes own motion from their Doppler."""

import math
from typing import NamedTuple

import numpy as np

from masthead.geometry import Floats, Floats32, Ints
from masthead.jit import kernel_no_alloc
from masthead.messages import RadarScan, Rig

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
        sensor = rig.sensors[name]
        self._body_from_sensor = sensor.body_from_sensor
        self._hull_m = np.array([(box.min_m, box.max_m) for box in rig.hull], np.float64).reshape(-1, 2, 3)
        self._doppler_sign = -1.0 if sensor.invert_doppler else 1.0

    def read(self, scan: RadarScan, world_from_sensor: Floats, own_mps: Floats | None) -> RadarReturns:
        """Leaves out returns that are out of range or on the own boat. `own_mps` is the radar's velocity in world."""
        usable = self._usable(scan.xyz_m)
        xyz_m, values = scan.xyz_m.take(usable, axis=0), np.empty((3, len(usable)))
        values[DOPPLER] = math.nan if scan.doppler_mps is None else self._doppler_sign * scan.doppler_mps[usable]
        values[POWER] = 0.0 if scan.power_db is None else scan.power_db[usable]
        offsets_m = world_from_sensor @ xyz_m.T
        _clean_values(offsets_m, np.full(3, math.nan) if own_mps is None else own_mps, values)
        return RadarReturns(xyz_m, offsets_m.astype(np.float32), values)

    def _usable(self, xyz_m: Floats32) -> Ints:
        x_m, y_m, z_m = np.abs(xyz_m.T)
        largest_m = np.maximum(np.maximum(x_m, y_m), z_m)
        usable: Ints = ((largest_m > _MIN_RANGE_M) & (largest_m < MAX_RANGE_M)).nonzero()[0]  # NaN fails both.
        if len(self._hull_m):
            in_body_m = self._body_from_sensor.apply(xyz_m.take(usable, axis=0))[:, None]
            is_inside = (self._hull_m[:, 0] <= in_body_m) & (in_body_m <= self._hull_m[:, 1])
            usable = usable[~np.any(is_inside.all(axis=2), axis=1)]
        return usable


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
