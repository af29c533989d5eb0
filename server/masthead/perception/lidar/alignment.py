"""Calibrates a LiDAR against the IMU under way, from where each scan finds the water.

A steady tilt is the mounting's, and one that follows the rate of roll is the clock's. The rig is believed until the
water decisively says otherwise.
"""

import math
from functools import lru_cache

import numpy as np

from masthead.geometry import Floats, rotation_from_quaternion
from masthead.messages import Finding, FindingKind, Sensor
from masthead.perception.lidar.foot_history import CLOCK, CORRELATED_S, HEIGHT, PRIOR_SIGMAS, TILT, FootHistory, Sway
from masthead.perception.lidar.levelling import Correction
from masthead.perception.lidar.waterline import Waterline
from masthead.perception.mounting import mounting_finding

_LIMITS = np.array([math.radians(20), math.radians(20), 1.0, 0.45])
_LEAST_ERRORS = ((TILT, math.radians(0.45)), (HEIGHT, 0.2), (CLOCK, 0.03))  # The usual margins cover less.
_KEPT_SHARE, _FOLLOWED_SHARE = 0.6, 0.4  # of those
_SIGNIFICANT_SIGMAS = 3.0
_EARLY_SIGMAS, _EARLY_S = 5.0, 10  # At first a few things are seen from one place, so their errors do not average out.
_MAX_QUIET_TILT_RAD = math.radians(4)  # A larger error would show in single scans.
_USUAL_CLOCK_SIGMA_S, _UNMEASURED_LAG_S = 0.05, 0.2
_DOUBT_S, _SETTLED_S, _RELEARN_S, _HEIGHT_SETTLED_S = 1.5, 2.0, 5.0, 15.0
_NAMED_SURPRISE_S, _LEAK = 1.0, 0.15  # Mirror images in rough water can fit another plane for a few scans.


class Alignment:
    def __init__(self, sensor: Sensor) -> None:
        self._sensor = sensor
        self._history, self._state, self._sigmas = FootHistory(), np.zeros(4), PRIOR_SIGMAS
        self._applied, self._applied_sigmas, self._proven = np.zeros((3, 4))
        self._time_s = self._fitted_s = self._doubted_s = self._unsettled_s = self._relearnt_s = -math.inf
        self._agreed_for_s = self._doubt_rad = self._mean_m = self._heave_m2 = 0.0
        self._surprised_for_s = 0.0  # It leaks, so that only a run of surprises counts.

    @property
    def correction(self) -> Correction:
        return _correction(*self._applied.tolist())

    @property
    def clock_sigma_s(self) -> float:
        """Of the correction. Few boats have a large error, so an unmeasured clock is taken for a usual one."""
        return min(self._clock_error_s, _USUAL_CLOCK_SIGMA_S)

    @property
    def lag_s(self) -> float:
        """The most by which the clock may differ from the heading's, which is not corrected for."""
        return abs(float(self._applied[3])) + min(2 * self._clock_error_s, _UNMEASURED_LAG_S)

    @property
    def _clock_error_s(self) -> float:
        return math.hypot(self._sigmas[3], (self._state[3] - self._applied[3]) / 2)

    def doubt_rad(self, time_s: float) -> float:
        """How far off the water has lately been, of what the correction does not explain."""
        return self._doubt_rad * math.exp(min(self._doubted_s - time_s, 0.0) / _DOUBT_S)

    def check(self, time_s: float, line: Waterline, sway: Sway) -> bool:
        """`line` is from a scan that had the correction. Returns whether to level that scan by it."""
        step_s, self._time_s = min(max(time_s - self._time_s, 0.0), CORRELATED_S), time_s
        if is_doubted := line.doubt_rad > 2 * sway.attitude_sigma_rad:
            self._doubt_rad, self._doubted_s = max(self.doubt_rad(time_s), line.doubt_rad), time_s
        if is_doubted and line.is_unexpected:
            # A clock's error shows only while the boat rolls fast, so such a scan counts twice.
            follows = _follows(line.plane, sway.design[:, 3])
            self._note_surprise(time_s, min(step_s, CORRELATED_S / 2) * (1 + follows))
            self._agreed_for_s = 0.0
            return True
        self._surprised_for_s = max(self._surprised_for_s - _LEAK * step_s, 0.0)
        self._mean_m += (line.plane[2] - self._mean_m) * step_s / _SETTLED_S
        self._heave_m2 += ((line.plane[2] - self._mean_m) ** 2 - self._heave_m2) * step_s / _RELEARN_S
        self._agreed_for_s += step_s * line.is_clear
        if self._agreed_for_s > _SETTLED_S / 2:
            self._proven = self._applied.copy()
        return False

    def learn(self, time_s: float, feet: Floats, sway: Sway) -> None:
        """`feet` are from a scan that had the correction."""
        self._history.add(time_s, feet, sway, self._applied, math.sqrt(self._heave_m2))
        if time_s // CORRELATED_S != self._fitted_s // CORRELATED_S:
            state, covariance = self._history.fit(self._state, self._applied)
            self._state, self._sigmas = np.clip(state, -_LIMITS, _LIMITS), np.sqrt(covariance.diagonal())
            self._fitted_s = time_s
            is_plausible = math.hypot(*(self._state - self._applied)[TILT]) < _MAX_QUIET_TILT_RAD
            if is_plausible or time_s - self._unsettled_s < _SETTLED_S:
                for part, least in _LEAST_ERRORS:
                    self._adopt(part, least)

    def drop_unproven(self, time_s: float) -> None:
        """For a scan with no waterlines. A correction that never settled may have come from a passing fault."""
        is_doubtful = self._unsettled_s > self._time_s - _SETTLED_S and not np.array_equal(self._applied, self._proven)
        if is_doubtful and time_s - self._time_s > _SETTLED_S:
            self._state, self._applied = self._proven.copy(), self._proven.copy()
            self._history.forget(time_s)

    def findings(self, time_s: float) -> list[Finding]:
        if time_s - self._unsettled_s < _SETTLED_S:
            text = f"the waterlines lie up to {math.degrees(self._doubt_rad):.1f} degrees off the IMU's level"
            return [Finding(FindingKind.ATTITUDE, f"{text}; check the IMU, both clocks and the mounting")]
        parts = (TILT, self._tilt_finding), (HEIGHT, self._height_finding), (CLOCK, self._clock_finding)
        return [describe() for part, describe in parts if any(self._applied[part].tolist())]

    def _note_surprise(self, time_s: float, step_s: float) -> None:
        self._surprised_for_s = min(self._surprised_for_s + step_s, 1.1 * _NAMED_SURPRISE_S)
        if self._surprised_for_s >= _NAMED_SURPRISE_S:
            self._unsettled_s = time_s
        if self._unsettled_s > self._relearnt_s + _RELEARN_S:
            # Something has changed, or the last fit rested on feet from before a change.
            is_new = time_s - self._relearnt_s > 2 * _RELEARN_S
            self._history.forget(time_s - (_NAMED_SURPRISE_S if is_new else _RELEARN_S))
            self._relearnt_s = time_s

    def _adopt(self, part: slice, least: float) -> None:
        error, sigma, history = self._state[part], self._sigmas[part].max(), self._history
        size, step = np.linalg.norm(error), np.linalg.norm(error - self._applied[part])
        if self._applied[part].any():
            is_as_sure = sigma < max(self._applied_sigmas[part].max(), _FOLLOWED_SHARE * least)
            if is_as_sure if step < least else history.decides(self._state, self._applied, part):
                self._applied[part], self._applied_sigmas[part] = error * (size > _KEPT_SHARE * least), sigma
        elif size > least and (part is not HEIGHT or history.seconds > _HEIGHT_SETTLED_S):
            bias = history.tilt_bias_rad if part is TILT else 2 * history.height_bias_m if part is HEIGHT else 0.0
            is_early = part is TILT and history.seconds <= _EARLY_S
            is_large = size > max(least + bias, (_EARLY_SIGMAS if is_early else _SIGNIFICANT_SIGMAS) * sigma)
            if is_large and history.decides(self._state, self._applied, part):
                self._applied[part], self._applied_sigmas[part] = error, sigma

    def _tilt_finding(self) -> Finding:
        tilt_rad = math.hypot(*self._applied[TILT])
        text = f"it sits {math.degrees(tilt_rad):.1f} degrees off the IMU's level"
        return mounting_finding(self._sensor, self.correction.rotation, tilt_rad, text)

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


def _follows(plane: Floats, per_s: Floats) -> bool:
    """Whether a clock's error could give this tilt."""
    offset_s = complex(*plane[:2]) / (complex(*per_s[:2]) or 1e-9)
    return bool(abs(offset_s) < _LIMITS[3] and abs(offset_s.imag) < abs(offset_s.real) / 3)


@lru_cache(maxsize=16)  # A LiDAR's correction seldom changes.
def _correction(about_x_rad: float, about_y_rad: float, up_m: float, clock_offset_s: float) -> Correction:
    return Correction(_turn(about_x_rad, about_y_rad), up_m, clock_offset_s)


def _turn(about_x_rad: float, about_y_rad: float) -> Floats:
    return rotation_from_quaternion([about_x_rad / 2, about_y_rad / 2, 0.0, 1.0])
