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
_ROCKING_RADPS = math.radians(1.0)  # A boat that rocks this fast does not come to a dead stop.
_RATE_STEP_S, _PEAK_S = 0.2, 4.0
_FROZEN_S = 0.25
_MAX_QUANTUM_RAD, _DWELL_S = math.radians(0.3), 12.0  # The second is 8 over the slowest roll in rad/s.


class Attitude:
    """Uses the IMU's own orientation where it gives one, and else a complementary filter (Mahony's)."""

    def __init__(self, sensor: Sensor) -> None:
        self.rpy = Series(_HOLD_S, rate_window_s=0.05)
        """The body's roll, pitch and yaw. The yaw is unwrapped, and is from east only if `north_referenced`."""
        self.north_referenced = False
        self.sigma_rad = 0.0
        self.peak_rate_radps = 0.0
        """About the fastest that the boat has lately rolled or pitched."""
        self.frozen_s = 0.0
        """For how long it has repeated one orientation on a rocking boat, once that is too long to be chance."""
        self._sensor = sensor
        self._body_from_sensor = sensor.body_from_sensor.rotation
        self._gyro_bias_radps = np.zeros(3)
        self._last_rate_radps = np.zeros(3)
        self._levelled_s = 0.0
        self._pull_rad = np.zeros(3)
        self._orientation: tuple[float, list[float]] = (0.0, [0.0] * 4)  # with the time when it first came
        self._has_repeated, self._quantum_rad = False, 0.0
        self._rate_from = (-math.inf, 0.0, 0.0)  # time, roll and pitch

    def add(self, time_s: float, sample: ImuSample) -> None:
        if sample.orientation_xyzw is not None:
            if self._is_repeat(time_s, sample.orientation_xyzw):
                return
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
            # Lasting acceleration looks like tilt. So the estimate may be wrong by all that it has lately been pulled.
            sigma_deg = max(sigma_deg, math.degrees(math.hypot(*self._pull_rad.tolist())))
        else:
            return
        self.north_referenced = self._sensor.north_referenced and sample.orientation_xyzw is not None
        self.sigma_rad = math.radians(sigma_deg)
        roll_rad, pitch_rad, yaw_rad = rpy_from_rotation(level_from_body)
        last_yaw_rad = self.rpy.latest[2] if self.rpy else 0.0
        self.rpy.add(time_s, roll_rad, pitch_rad, last_yaw_rad + wrap_rad(yaw_rad - last_yaw_rad))
        if (step_s := time_s - self._rate_from[0]) >= _RATE_STEP_S:
            rate_radps = math.dist((roll_rad, pitch_rad), self._rate_from[1:]) / step_s
            self.peak_rate_radps = max(rate_radps, self.peak_rate_radps * math.exp(-step_s / _PEAK_S))
            self._rate_from = time_s, roll_rad, pitch_rad

    def _is_repeat(self, time_s: float, orientation_xyzw: Floats) -> bool:
        (first_s, last), orientation = self._orientation, orientation_xyzw.tolist()
        if orientation != last:
            if self._has_repeated and (step_rad := 2 * math.dist(orientation, last)) < _MAX_QUANTUM_RAD:
                self._quantum_rad = max(step_rad, 0.9 * self._quantum_rad)
            self._orientation, self.frozen_s, self._has_repeated = (time_s, orientation), 0.0, False
            return False
        # A value that comes in coarse steps stays for a while at each end of a roll.
        self._has_repeated, repeated_s, rate_radps = True, time_s - first_s, self.peak_rate_radps
        is_repeat = rate_radps > _ROCKING_RADPS and rate_radps * repeated_s**2 > _DWELL_S * self._quantum_rad
        self.frozen_s = repeated_s * (is_repeat and repeated_s > _FROZEN_S)
        return is_repeat

    def _filter(self, time_s: float, rate_radps: Floats, acceleration: Floats) -> Floats:
        # Only gravity's direction is used, so an IMU that reports in g works too.
        up = acceleration / max(math.hypot(*acceleration.tolist()), 1e-9)
        mean_rate_radps, self._last_rate_radps = (rate_radps + self._last_rate_radps) / 2, rate_radps
        if not self.rpy.covers(time_s):
            self._levelled_s = 0.0
            return rotation_from_rpy(math.atan2(up[1], up[2]), math.atan2(-up[0], math.hypot(up[1], up[2])), 0.0)

        level_from_body, step_s = rotation_from_rpy(*self.rpy.latest), time_s - self.rpy.last_s
        self._levelled_s += step_s
        # In a turn, centripetal acceleration tilts the measured gravity, so the accelerometer gets less weight.
        accelerometer_weight = 1 / (1 + (level_from_body[2] @ mean_rate_radps / _TURNING_RADPS) ** 2)
        error_rad = _cross(up, level_from_body[2])
        gain_per_s = accelerometer_weight / _LEVELLING_S
        if self._levelled_s < _LEVELLING_S:
            gain_per_s = 1 / (self._levelled_s + step_s)  # a running mean
        else:
            self._gyro_bias_radps -= error_rad * gain_per_s * step_s / _BIAS_S
            self._pull_rad += (gain_per_s * error_rad - self._pull_rad / _LEVELLING_S) * step_s
        turn_rad = (mean_rate_radps - self._gyro_bias_radps + gain_per_s * error_rad) * step_s
        return level_from_body @ rotation_from_quaternion([*(turn_rad / 2).tolist(), 1.0])


def _cross(a: Floats, b: Floats) -> Floats:
    """`np.cross` of two vectors, which by itself takes longer than the rest of the filter."""
    (ax, ay, az), (bx, by, bz) = a.tolist(), b.tolist()
    return np.array([ay * bz - az * by, az * bx - ax * bz, ax * by - ay * bx])
