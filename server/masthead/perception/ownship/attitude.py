"""Roll, pitch and a continuous yaw from one IMU."""

import math

import numpy as np

from masthead.geometry import Floats, rotation_from_quaternion, rotation_from_rpy, rpy_from_rotation, wrap_rad
from masthead.messages import ImuSample, Sensor
from masthead.perception.ownship.series import Series

_HOLD_S = 0.3  # a boat's roll cannot be extrapolated for longer
_ORIENTATION_SIGMA_DEG = 0.25
_FILTERED_SIGMA_DEG = 1.0
_STARTING_SIGMA_DEG = 5.0  # the first reading of gravity includes a wave's acceleration
_LEVELLING_S = 8.0  # longer than a wave, so that its accelerations average out
_BIAS_S = 30.0
_TURNING_RADPS = 0.05


class Attitude:
    """Uses the IMU's own orientation where it gives one, and else a complementary filter (Mahony's)."""

    def __init__(self, sensor: Sensor) -> None:
        self.rpy = Series(_HOLD_S, rate_window_s=0.05)
        """The body's roll, pitch and yaw. The yaw is unwrapped, and is from east only if `north_referenced`."""
        self.north_referenced = False
        self.sigma_rad = 0.0
        self._sensor = sensor
        self._body_from_sensor = sensor.body_from_sensor.rotation
        self._gyro_bias_radps = np.zeros(3)
        self._last_rate_radps = np.zeros(3)
        self._levelled_s = 0.0

    def add(self, time_s: float, sample: ImuSample) -> None:
        if sample.orientation_xyzw is not None:
            level_from_body = rotation_from_quaternion(sample.orientation_xyzw) @ self._body_from_sensor.T
            sigma_deg = self._sensor.angle_sigma_deg or _ORIENTATION_SIGMA_DEG
        elif sample.angular_velocity_radps is not None and sample.acceleration_mps2 is not None:
            level_from_body = self._filter(
                time_s,
                self._body_from_sensor @ sample.angular_velocity_radps,
                self._body_from_sensor @ sample.acceleration_mps2,
            )
            settling_deg = _STARTING_SIGMA_DEG * math.exp(-self._levelled_s / 2)
            sigma_deg = (self._sensor.angle_sigma_deg or _FILTERED_SIGMA_DEG) + settling_deg
        else:
            return
        self.north_referenced = self._sensor.north_referenced and sample.orientation_xyzw is not None
        self.sigma_rad = math.radians(sigma_deg)
        roll_rad, pitch_rad, yaw_rad = rpy_from_rotation(level_from_body)
        last_yaw_rad = self.rpy.latest[3] if self.rpy else 0.0
        self.rpy.add(time_s, roll_rad, pitch_rad, last_yaw_rad + wrap_rad(yaw_rad - last_yaw_rad))

    def _filter(self, time_s: float, rate_radps: Floats, acceleration: Floats) -> Floats:
        # Only gravity's direction is used, so an IMU that reports in g works too.
        up = acceleration / max(float(np.linalg.norm(acceleration)), 1e-9)
        mean_rate_radps, self._last_rate_radps = (rate_radps + self._last_rate_radps) / 2, rate_radps
        if not self.rpy.covers(time_s):
            self._levelled_s = 0.0
            return rotation_from_rpy(math.atan2(up[1], up[2]), math.atan2(-up[0], math.hypot(up[1], up[2])), 0.0)

        last_s, *rpy = self.rpy.latest
        level_from_body, step_s = rotation_from_rpy(*rpy), time_s - last_s
        self._levelled_s += step_s
        # In a turn, centripetal acceleration tilts the measured gravity, so the accelerometer gets less weight.
        accelerometer_weight = 1 / (1 + (level_from_body[2] @ mean_rate_radps / _TURNING_RADPS) ** 2)
        error_rad = np.cross(up, level_from_body[2])
        gain_per_s = accelerometer_weight / _LEVELLING_S
        if self._levelled_s < _LEVELLING_S:
            gain_per_s = 1 / (self._levelled_s + step_s)  # a running mean
        else:
            self._gyro_bias_radps -= error_rad * gain_per_s * step_s / _BIAS_S
        turn_rad = (mean_rate_radps - self._gyro_bias_radps + gain_per_s * error_rad) * step_s
        return level_from_body @ rotation_from_quaternion([*(turn_rad / 2), 1.0])
