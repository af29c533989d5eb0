"""Calibrates a LiDAR against the IMU under way, from where each scan finds the water.

A steady tilt is the mounting's, and one that follows the rate of roll is the clock's. The rig is believed until the
water decisively says otherwise: a sparse scan fits many planes, and an estimate that is followed early confirms itself.
"""

import math

import numpy as np

from masthead.geometry import Floats, rotation_from_quaternion, rpy_from_rotation
from masthead.messages import Finding, FindingKind, Sensor
from masthead.perception.lidar.levelling import Correction
from masthead.perception.lidar.waterline import Waterline

# The state: turns about body's x and y, height, and what to add to the LiDAR's stamps.
_TILT, _HEIGHT, _CLOCK = slice(0, 2), slice(2, 3), slice(3, 4)
_PRIOR_SIGMAS = np.array([math.radians(2), math.radians(2), 0.35, 0.15])
_DRIFT_SIGMAS = np.array([math.radians(0.02), math.radians(0.02), 0.005, 0.001])  # in one second
_LIMITS = np.array([math.radians(20), math.radians(20), 1.0, 0.45])
_LEAST_ERRORS = ((_TILT, math.radians(0.45)), (_HEIGHT, 0.2), (_CLOCK, 0.03))  # The usual margins cover less.
_SIGNIFICANT_SIGMAS, _KEPT_SHARE = 4.0, 0.6
_CORRELATED_S = 0.4  # Scans that are closer in time have much the same errors.
_FOOT_TILT_SIGMA_RAD, _FOOT_HEIGHT_SIGMA_M = math.radians(0.15), 0.1
_USUAL_CLOCK_SIGMA_S, _UNMEASURED_LAG_S = 0.05, 0.2
_DOUBT_S, _SETTLED_S, _RELEARN_S, _HEIGHT_SETTLED_S = 1.5, 2.0, 5.0, 15.0
_NAMED_SURPRISE_S, _LEAK = 1.0, 0.15  # Mirror images in rough water can fit another plane for a few scans.
_SERIOUS_RAD = math.radians(1)


class Alignment:
    def __init__(self, sensor: Sensor) -> None:
        self._sensor = sensor
        self._state, self._covariance = np.zeros(4), np.diag(_PRIOR_SIGMAS**2)
        self._applied, self._proven = np.zeros(4), np.zeros(4)
        self._agreed_for_s = self._tilt_bias_rad = 0.0
        self._time_s = self._doubted_s = self._unsettled_s = self._relearnt_s = -math.inf
        self._measured_for_s = self._doubt_rad = self._heave_m2 = 0.0
        self._surprised_for_s = 0.0  # It leaks, so that only a run of surprises counts.

    @property
    def correction(self) -> Correction:
        return Correction(_turn(*self._applied[_TILT]), *self._applied[2:].tolist())

    @property
    def clock_sigma_s(self) -> float:
        """Of the correction. Few boats have a large error, so an unmeasured clock is taken for a usual one."""
        return min(math.sqrt(self._covariance[3, 3]), _USUAL_CLOCK_SIGMA_S)

    @property
    def lag_s(self) -> float:
        """The most by which the clock may differ from the heading's, which is not corrected for."""
        return abs(float(self._applied[3])) + min(2 * math.sqrt(self._covariance[3, 3]), _UNMEASURED_LAG_S)

    def doubt_rad(self, time_s: float) -> float:
        """How far off the water has lately been, of what the correction does not explain."""
        return self._doubt_rad * math.exp(min(self._doubted_s - time_s, 0.0) / _DOUBT_S)

    def update(
        self, time_s: float, line: Waterline, world_from_body: Floats, rates_radps: Floats, attitude_sigma_rad: float
    ) -> bool:
        """`line` is from a scan that had the correction. Returns whether its tilt is a surprise."""
        step_s, self._time_s = min(max(time_s - self._time_s, 0.0), _CORRELATED_S), time_s
        self._measured_for_s += step_s
        design = _design(world_from_body, rates_radps)
        if is_doubted := line.doubt_rad > 2 * attitude_sigma_rad:
            self._doubt_rad, self._doubted_s = max(self.doubt_rad(time_s), line.doubt_rad), time_s
        if is_surprise := is_doubted and line.is_unexpected:
            # A clock's error shows only while the boat rolls fast, so such a scan counts twice.
            self._note_surprise(time_s, min(step_s, _CORRELATED_S / 2) * (1 + _follows(line.plane, design[:, 3])))
            if self._unsettled_s < time_s - _SETTLED_S:
                return True
        else:
            self._surprised_for_s = max(self._surprised_for_s - _LEAK * step_s, 0.0)
        self._covariance += np.diag(_DRIFT_SIGMAS**2) * step_s
        self._heave_m2 += (line.plane[2] ** 2 - self._heave_m2) * step_s / _RELEARN_S

        # The IMU's own error and the heave are in every foot alike, and last for some scans.
        tilt_variance = attitude_sigma_rad**2 + _FOOT_TILT_SIGMA_RAD**2
        shared = np.diag([tilt_variance, tilt_variance, _FOOT_HEIGHT_SIGMA_M**2 + self._heave_m2])
        weight = np.linalg.inv(np.eye(3) + line.information @ shared) * step_s / _CORRELATED_S
        innovation = weight @ (line.evidence - line.information @ design @ (self._state - self._applied))
        information = design.T @ weight @ line.information @ design
        self._covariance = np.linalg.inv(np.linalg.inv(self._covariance) + (information + information.T) / 2)
        self._state = np.clip(self._state + self._covariance @ design.T @ innovation, -_LIMITS, _LIMITS)
        self._tilt_bias_rad = max(line.tilt_bias_rad, self._tilt_bias_rad * (1 - step_s / _RELEARN_S))
        self._adopt(line.height_bias_m)
        self._agreed_for_s = 0.0 if is_surprise else self._agreed_for_s + step_s * line.is_clear
        if self._agreed_for_s > _SETTLED_S / 2:
            self._proven = self._applied.copy()
        return is_surprise

    def drop_unproven(self, time_s: float) -> None:
        """For a scan with no waterlines. A correction that never settled may have come from a passing fault."""
        if time_s - self._time_s > _SETTLED_S and not np.array_equal(self._applied, self._proven):
            self._state, self._applied = self._proven.copy(), self._proven.copy()

    def findings(self, time_s: float) -> list[Finding]:
        if time_s - self._unsettled_s < _SETTLED_S:
            text = f"the waterlines lie up to {math.degrees(self._doubt_rad):.1f} degrees off the IMU's level"
            return [Finding(FindingKind.ATTITUDE, f"{text}; check the IMU, both clocks and the mounting")]
        if self._measured_for_s < _SETTLED_S and self._unsettled_s == -math.inf:
            return []
        parts = (_TILT, self._tilt_finding), (_HEIGHT, self._height_finding), (_CLOCK, self._clock_finding)
        return [describe() for part, describe in parts if self._applied[part].any()]

    def _note_surprise(self, time_s: float, step_s: float) -> None:
        self._surprised_for_s = min(self._surprised_for_s + step_s, 1.1 * _NAMED_SURPRISE_S)
        if self._surprised_for_s >= _NAMED_SURPRISE_S:
            self._unsettled_s = time_s
        if self._unsettled_s > self._relearnt_s + _RELEARN_S:
            self._covariance += np.diag(np.square(_PRIOR_SIGMAS * (1, 1, 0, 1)))  # Something has changed.
            self._relearnt_s = time_s

    def _adopt(self, height_bias_m: float) -> None:
        for part, least in _LEAST_ERRORS:
            error = self._state[part]
            is_sure = error @ np.linalg.solve(self._covariance[part, part], error) > _SIGNIFICANT_SIGMAS**2
            size = np.linalg.norm(error)
            if part is _TILT:
                is_sure &= size > least + self._tilt_bias_rad
            elif part is _HEIGHT:
                is_sure &= self._measured_for_s > _HEIGHT_SETTLED_S and size > least + 2 * height_bias_m
            is_used = size > _KEPT_SHARE * least if self._applied[part].any() else is_sure and size > least
            self._applied[part] = error * is_used

    def _tilt_finding(self) -> Finding:
        rotation = self.correction.rotation @ self._sensor.body_from_housing.rotation
        rpy_deg = tuple(round(math.degrees(angle_rad), 2) + 0.0 for angle_rad in rpy_from_rotation(rotation))
        tilt_rad = math.hypot(*self._applied[_TILT])
        text = f"it sits {math.degrees(tilt_rad):.1f} degrees off the IMU's level; write rpy_deg: {list(rpy_deg)}"
        return Finding(FindingKind.MOUNTING, text, tilt_rad > _SERIOUS_RAD, rpy_deg=rpy_deg)

    def _height_finding(self) -> Finding:
        (x_m, y_m, z_m), up_m = self._sensor.body_from_housing.translation_m.tolist(), float(self._applied[2])
        position_m = x_m, y_m, round(z_m + up_m, 2)
        text = f"it is {abs(up_m):.2f} m {'higher' if up_m > 0 else 'lower'} than the rig says"
        return Finding(FindingKind.MOUNTING, f"{text}; write position_m: {list(position_m)}", False, (), position_m)

    def _clock_finding(self) -> Finding:
        behind_s = float(self._applied[3])
        offset_s = round(self._sensor.clock_offset_s + behind_s, 3)
        text = f"its clock is {1000 * abs(behind_s):.0f} ms {'behind' if behind_s > 0 else 'ahead of'} the IMU's"
        advice = f"write clock_offset_s: {offset_s}, or move the IMU's the other way"
        return Finding(FindingKind.CLOCK, f"{text}; {advice}", clock_offset_s=offset_s)


def levelled_by(correction: Correction, line: Waterline, world_from_body: Floats) -> Correction:
    """The correction with which a scan's waterlines would be level. `world_from_body` includes the given one."""
    in_body = world_from_body.T @ _turn(-line.plane[1], line.plane[0]) @ world_from_body
    return correction._replace(rotation=correction.rotation @ in_body)


def _design(world_from_body: Floats, rates_radps: Floats) -> Floats:
    """(3, 4): how the plane looks for each part of the state that a scan lacked."""
    turns = np.column_stack([world_from_body[:2, :2], np.zeros(2), rates_radps[:2]])
    return np.array([turns[1], -turns[0], [0, 0, -1, 0]])


def _follows(plane: Floats, per_s: Floats) -> bool:
    """Whether a clock's error could give this tilt."""
    offset_s = complex(*plane[:2]) / (complex(*per_s[:2]) or 1e-9)
    return bool(abs(offset_s) < _LIMITS[3] and abs(offset_s.imag) < abs(offset_s.real) / 3)


def _turn(about_x_rad: float, about_y_rad: float) -> Floats:
    return rotation_from_quaternion([about_x_rad / 2, about_y_rad / 2, 0.0, 1.0])
