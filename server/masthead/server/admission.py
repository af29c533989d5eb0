"""Checks each sample against the rig and against physics, so that perception can trust what it gets."""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from masthead.messages import (
    CameraImage,
    ContactScan,
    Frame,
    ImuSample,
    InputError,
    LidarScan,
    NavigationFix,
    Rig,
    Sample,
    Sensor,
    limits,
)
from masthead.messages.errors import suggest
from masthead.server.images import decode_image
from masthead.server.repeats import is_repeat


class Admission:
    def __init__(self, rig: Rig, *, noisy: bool = False) -> None:
        """`noisy` says that the sensors are real, so that two equal samples mean a stuck one."""
        self._rig = rig
        self._noisy = noisy
        self._last: dict[str, Sample] = {}
        self._frame_stamp_ns, self._pixel_count = 0, 0

    def admit_all(self, frame: Frame) -> Frame:
        """Raises InputError."""
        return Frame.of(frame.stamp_ns, [self.admit(frame.stamp_ns, sample) for sample in frame.samples()])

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
        self._check_news(as_sent := sample, frame_stamp_ns)
        match sample:
            case CameraImage():
                sample = self._decode(sample, sensor, frame_stamp_ns)
            case LidarScan():
                _within("time_offset_s", sample.time_offset_s, 1.0, "s from the scan's stamp")
            case ImuSample():
                sample = _check_imu(sample)
            case NavigationFix():
                _check_fix(sample)
            case ContactScan():
                _within("positions_m", sample.positions_m, 2e5, "m")
                _within("bearings_rad", sample.bearings_rad, 2 * math.tau, "rad")
        self._last[sample.sensor] = as_sent
        return sample

    def _decode(self, image: CameraImage, sensor: Sensor, frame_stamp_ns: int) -> CameraImage:
        if frame_stamp_ns != self._frame_stamp_ns:
            self._frame_stamp_ns, self._pixel_count = frame_stamp_ns, 0
        return decode_image(image, sensor, self._count_pixels)

    def _count_pixels(self, count: int) -> None:
        self._pixel_count += count
        if self._pixel_count > limits.MAX_FRAME_PIXELS:
            raise InputError("data", f"the frame's images are over the limit of {limits.MAX_FRAME_PIXELS} pixels")

    def _check_news(self, sample: Sample, frame_stamp_ns: int) -> None:
        last = self._last.get(sample.sensor)
        if last and sample.stamp_ns == last.stamp_ns:
            raise InputError("stamp_ns", "it is that of this sensor's last sample, so it is a repeat", repeat=True)
        skew_s = (sample.stamp_ns - frame_stamp_ns) * 1e-9
        if abs(skew_s) > limits.MAX_SAMPLE_SKEW_S:
            cause = f"its clock is {skew_s:+.2f} s from the frame's, and the limit is {limits.MAX_SAMPLE_SKEW_S} s"
            raise InputError("stamp_ns", f"{cause}; correct it with clock_offset_s in the rig", clock_offset_s=skew_s)
        if last and sample.stamp_ns < last.stamp_ns:
            raise InputError("stamp_ns", "it is earlier than this sensor's last sample; send them oldest first")
        if last and self._noisy and is_repeat(sample, last):
            raise InputError("stamp_ns", "it is new, but the data is a repeat of the last sample's", repeat=True)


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
