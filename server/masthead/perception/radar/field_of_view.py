"""A radar's field of view, from the rig or else from its returns so far."""

import math

import numpy as np

from masthead.geometry import Floats32, Pose
from masthead.messages import Sensor
from masthead.perception.coverage import Sector

_SMALL_OBSTACLE_RANGE_M = 40.0  # unless the rig gives a range; a radar sees a ship much further than a buoy
_MAX_SILENCE_S = 2.0
_MARGIN_RAD = math.radians(5)  # the beam is weak at its edges


class FieldOfView:
    def __init__(self, sensor: Sensor) -> None:
        self._sensor = sensor
        self._housing_from_sensor = sensor.housing_from_sensor.rotation
        self._body_from_housing = sensor.body_from_housing.rotation
        self._last_return_s = -math.inf
        self._right_rad, self._left_rad, self._range_m = math.inf, -math.inf, 0.0  # the bounds of all returns so far

    def update(self, xyz_m: Floats32, time_s: float, world_from_body: Pose) -> Sector:
        """Takes a scan's usable returns (n, 3), and gives the sector that it covered."""
        if len(xyz_m):
            self._last_return_s = time_s
            if not (self._sensor.fov_deg and self._sensor.range_m):
                self._widen(xyz_m)
        right_rad, left_rad = (self._right_rad, self._left_rad) if self._range_m else (0.0, 0.0)
        if self._sensor.fov_deg:
            right_rad, left_rad = math.radians(-self._sensor.fov_deg / 2), math.radians(self._sensor.fov_deg / 2)
        (xx, _, _), (yx, _, _), (_, _, zz) = (world_from_body.rotation @ self._body_from_housing).tolist()
        return Sector(
            math.atan2(yx, xx) + math.copysign(1, zz) * (left_rad + right_rad) / 2,  # It may be upside down.
            max((left_rad - right_rad) / 2 - _MARGIN_RAD, 0.0),
            small_obstacle_range_m=self._sensor.range_m or min(self._range_m, _SMALL_OBSTACLE_RANGE_M),
            silent=time_s - self._last_return_s >= _MAX_SILENCE_S,
        )

    def _widen(self, xyz_m: Floats32) -> None:
        x_m, y_m, _ = self._housing_from_sensor @ xyz_m.T
        azimuths_rad = np.arctan2(y_m, x_m)
        self._right_rad = min(self._right_rad, float(azimuths_rad.min()))
        self._left_rad = max(self._left_rad, float(azimuths_rad.max()))
        self._range_m = max(self._range_m, float(np.hypot(x_m, y_m).max()))
