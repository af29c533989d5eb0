"""Checks each sample against the rig and against physics, so that perception can trust what it gets."""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from masthead.messages import (
    CameraImage,
    ContactScan,
    ImuSample,
    InputError,
    LidarScan,
    NavigationFix,
    Rig,
    Sample,
    limits,
)
from masthead.messages.errors import suggest
from masthead.server.images import decode_image


class Admission:
    def __init__(self, rig: Rig) -> None:
        self._rig = rig
        self._last_ns: dict[str, int] = {}

    def admit(self, frame_stamp_ns: int, sample: Sample) -> Sample:
        """The sample on the common clock, with its image decoded. Raises InputError."""
        sensor = self._rig.sensors.get(sample.sensor)
        if sensor is None:
            name = sample.sensor[: limits.MAX_NAME_LENGTH]
            raise InputError("sensor", f"the rig has no sensor {name!r}; {suggest(name, self._rig.sensors)}")
        if sensor.kind is not sample.kind:
            raise InputError("sensor", f"the rig's is of kind {sensor.kind.value}, not {sample.kind.value}")
        if sensor.clock_offset_s:
            sample = replace(sample, stamp_ns=sample.stamp_ns + round(sensor.clock_offset_s * 1e9))
        self._check_time(sample, frame_stamp_ns)
        match sample:
            case CameraImage():
                sample = decode_image(sample, sensor)
            case LidarScan():
                _within("time_offset_s", sample.time_offset_s, 1.0, "s from the scan's stamp")
            case ImuSample():
                sample = _check_imu(sample)
            case NavigationFix():
                _check_fix(sample)
            case ContactScan():
                _within("positions_m", sample.positions_m, 2e5, "m")
                _within("bearings_rad", sample.bearings_rad, 2 * math.tau, "rad")
        self._last_ns[sample.sensor] = sample.stamp_ns
        return sample

    def _check_time(self, sample: Sample, frame_stamp_ns: int) -> None:
        skew_s = (sample.stamp_ns - frame_stamp_ns) * 1e-9
        if abs(skew_s) > limits.MAX_SAMPLE_SKEW_S:
            cause = f"its clock is {skew_s:+.2f} s from the frame's, and the limit is {limits.MAX_SAMPLE_SKEW_S} s"
            raise InputError("stamp_ns", f"{cause}; correct it with clock_offset_s in the rig")
        if sample.sensor in self._last_ns and sample.stamp_ns <= self._last_ns[sample.sensor]:
            raise InputError("stamp_ns", "it is no later than this sensor's last sample, so it is a repeat")


def _within(field: str, values: ArrayLike | None, limit: float, unit: str) -> None:
    if values is not None and not (largest := np.abs(values).max(initial=0)) <= limit:
        raise InputError(field, f"values must be finite and within {limit:g} {unit}, and one is {largest:g}")


def _check_imu(sample: ImuSample) -> ImuSample:
    _within("orientation", sample.orientation_xyzw, 1.1, "for a unit quaternion")
    _within("angular_velocity_radps", sample.angular_velocity_radps, 40, "rad/s")
    _within("acceleration_mps2", sample.acceleration_mps2, 2000, "m/s^2")
    norm = 0.0 if sample.orientation_xyzw is None else math.hypot(*sample.orientation_xyzw)
    if norm == 0:  # drivers send zeros for "no orientation"
        if sample.angular_velocity_radps is None or sample.acceleration_mps2 is None:
            raise InputError("orientation", "give it, or both angular_velocity_radps and acceleration_mps2")
        if not sample.acceleration_mps2.any():
            raise InputError("acceleration_mps2", "it is zero, so there is no gravity to level by")
        return replace(sample, orientation_xyzw=None)
    if abs(norm - 1) > 0.05:
        raise InputError("orientation", f"a unit quaternion has length 1, not {norm:.3f}")
    return sample


def _check_fix(fix: NavigationFix) -> None:
    if fix.geodetic is not None:
        _within("geodetic.latitude_deg", fix.geodetic.latitude_deg, 90, "degrees")
        _within("geodetic.longitude_deg", fix.geodetic.longitude_deg, 360, "degrees")
        if fix.geodetic.latitude_deg == fix.geodetic.longitude_deg == 0:
            raise InputError("geodetic", "(0, 0) is what a receiver sends while it has no fix")
    _within("local_m", fix.local_m, 1e8, "m")
    _within("heading_rad", fix.heading_rad, math.tau + 0.01, "rad")
    _within("velocity_mps", fix.velocity_mps, 200, "m/s")
