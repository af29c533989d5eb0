"""Levels each scan by the IMU, holds that against the waterlines, and says how far to trust the result."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from masthead.geometry import Floats32
from masthead.messages import Finding, FindingKind, LidarScan, Sensor
from masthead.perception.lidar.alignment import Alignment, levelled_by
from masthead.perception.lidar.feet import MIN_FEET, RowGeometry, find_feet
from masthead.perception.lidar.foot_history import Sway
from masthead.perception.lidar.levelling import LevelledScan, level
from masthead.perception.lidar.pattern import Pattern
from masthead.perception.lidar.stacks import StackedScan, stack
from masthead.perception.lidar.waterline import fit_waterline
from masthead.perception.ownship import Motion

_USUAL_SWEEP_S, _MAX_SWEEP_S = 0.1, 0.25
_LEAST_HEAVE_M, _HEAVE_SIGMAS = 0.1, 2.5
_NAMED_SMEAR_RAD, _NAMED_S = math.radians(1), 3.0
_EDGE_ROWS = 1.5
_UNKNOWN_TURN_RADPS = math.radians(30)  # With no gyro and no compass, the boat may turn this fast during a sweep.


class Smear(NamedTuple):
    """How far a return may lie from its true place, since its time is not known well."""

    azimuth_rad: float
    range_m: float


class Levelled(NamedTuple):
    scan: LevelledScan
    stacked: StackedScan
    tilt_sigma_rad: float
    smear: Smear
    findings: list[Finding]


class Leveller:
    def __init__(self, sensor: Sensor, hull_boxes_m: Floats32, pattern: Pattern) -> None:
        self._sensor, self._hull_boxes_m, self._pattern = sensor, hull_boxes_m, pattern
        self._body_from_sensor, self._up_in_body = sensor.body_from_sensor, sensor.body_from_housing.rotation[:, 2]
        self._sweep_s = min(1 / sensor.rate_hz, _MAX_SWEEP_S) if sensor.rate_hz else _USUAL_SWEEP_S
        self._alignment = Alignment(sensor)
        self._smeared = (-math.inf, 0.0)  # time and angle

    def level(self, raw: LidarScan, motion: Motion) -> Levelled:
        alignment, correction = self._alignment, self._alignment.correction
        scan = level(raw, self._body_from_sensor, self._hull_boxes_m, motion, correction)
        self._pattern.learn(scan)
        stacked, imu_s = stack(scan), scan.time_s + correction.clock_offset_s

        # With no times, a return may be from a whole sweep before or after the stamp.
        untimed_s = self._sweep_s * (raw.time_offset_s is None and len(raw.xyz_m) > 0)
        rates_radps = motion.rates_at(imu_s)
        *tilts_radps, turn_radps = np.abs(rates_radps).tolist()
        tilt_radps = math.hypot(*tilts_radps)
        imu_sigma_rad = math.hypot(motion.attitude_sigma_at(imu_s), tilt_radps * untimed_s / 2)
        sigma_rad = math.hypot(imu_sigma_rad, tilt_radps * alignment.clock_sigma_s)

        is_checked = motion.attitude_valid and self._sensor.position_m is not None
        rotation, height_m = scan.world_from_body.rotation, float(scan.scanner_m[2])
        feet = find_feet(stacked, height_m, self._rows(scan)) if is_checked else np.empty(0)
        velocity_mps = np.zeros(2) if motion.antenna_velocity_mps is None else motion.antenna_velocity_mps[:2]
        sway = Sway(rotation, rates_radps, velocity_mps, imu_sigma_rad)
        if len(feet) >= MIN_FEET:
            alignment.learn(scan.time_s, feet, sway)
        if line := fit_waterline(feet, sigma_rad):
            if alignment.check(scan.time_s, line, sway):
                correction = levelled_by(correction, line, rotation)
                scan = level(raw, self._body_from_sensor, self._hull_boxes_m, motion, correction)
                stacked = stack(scan)
            if abs(heave_m := -line.plane[2]) > max(_LEAST_HEAVE_M, _HEAVE_SIGMAS * line.height_sigma_m):
                scan = replace(scan, scanner_m=scan.scanner_m + np.array([0, 0, max(heave_m, -0.9 * height_m)]))
        else:
            alignment.drop_unproven(scan.time_s)

        late_s = untimed_s + alignment.lag_s
        unmeasured_rad = _UNKNOWN_TURN_RADPS * self._sweep_s * (not motion.attitude_valid and not motion.heading_valid)
        smear = Smear(
            turn_radps * late_s + unmeasured_rad,
            math.hypot(*velocity_mps.tolist()) * (untimed_s + abs(correction.clock_offset_s)),
        )
        findings = alignment.findings(scan.time_s) + self._untimed(scan.time_s, max(turn_radps, tilt_radps) * untimed_s)
        return Levelled(scan, stacked, math.hypot(sigma_rad, alignment.doubt_rad(scan.time_s) / 2), smear, findings)

    def _rows(self, scan: LevelledScan) -> RowGeometry:
        pattern = self._pattern
        horizontal_rad, vertical_rad, non_repeating = pattern.spacing
        low_rad, high_rad = pattern.field_rad
        return RowGeometry(
            scan.world_from_body.rotation @ self._up_in_body,
            math.sin(low_rad + _EDGE_ROWS * vertical_rad),
            math.sin(high_rad - _EDGE_ROWS * vertical_rad),
            0.0 if non_repeating else vertical_rad,
            horizontal_rad * vertical_rad / max(pattern.beams_per_deg2, 1.0),
        )

    def _untimed(self, time_s: float, smear_rad: float) -> list[Finding]:
        if smear_rad > _NAMED_SMEAR_RAD:
            self._smeared = time_s, smear_rad
        if time_s - self._smeared[0] > _NAMED_S:
            return []
        text = f"its points have no times, and the boat turns {math.degrees(self._smeared[1]):.1f} degrees in one scan"
        return [Finding(FindingKind.NO_POINT_TIMES, f"{text}; send time_offset_s")]
