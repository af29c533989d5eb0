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
    SensorKind,
    Source,
    limits,
)
from masthead.messages.errors import suggest
from masthead.server.images import decode_image
from masthead.server.repeats import Repeats

_USUAL_PERIOD_S = 0.1
_LOOSELY_TIMED = (SensorKind.CONTACTS, SensorKind.NAVIGATION)  # an error of a second in these frees no water


class Admission:
    """For one frame at a time. Its images may be admitted on another thread, beside its other samples."""

    def __init__(self, rig: Rig, source: Source = Source.SIMULATION) -> None:
        self._rig = rig
        self._repeats = {name: Repeats(source) for name in rig.sensors}
        self._last: dict[str, Sample] = {}
        self._stamp_ns: int | None = None
        self._lead_s, self._pixel_count = 0.0, 0

    def admit_all(self, frame: Frame) -> Frame:
        """Raises InputError."""
        self.begin(frame.stamp_ns)
        return Frame.of(frame.stamp_ns, [self.admit(sample) for sample in frame.samples()])

    def begin(self, frame_stamp_ns: int) -> None:
        # A frame often bears the stamp of a sweep's start, so what came during the sweep is later.
        period_s = _USUAL_PERIOD_S if self._stamp_ns is None else (frame_stamp_ns - self._stamp_ns) * 1e-9
        self._lead_s = min(limits.MAX_SAMPLE_LEAD_S + max(period_s, _USUAL_PERIOD_S), limits.MAX_SAMPLE_SKEW_S)
        self._stamp_ns, self._pixel_count = frame_stamp_ns, 0

    def admit(self, sample: Sample) -> Sample:
        """The sample on the common clock, with its image decoded. Raises InputError."""
        sensor = self._rig.sensors.get(sample.sensor)
        if sensor is None:
            name = sample.sensor[: limits.MAX_NAME_LENGTH]
            raise InputError("sensor", f"the rig has no sensor {name!r}; {suggest(name, self._rig.sensors)}")
        if sensor.kind is not sample.kind:
            raise InputError("sensor", f"the rig's is of kind {sensor.kind.value}, not {sample.kind.value}")
        if sensor.clock_offset_s:
            sample = replace(sample, stamp_ns=sample.stamp_ns + sensor.clock_offset_ns)
        self._check_time(sample)
        admitted = self._checked(sample, sensor)
        if self._repeats[sample.sensor].is_repeat(sample):
            raise InputError("stamp_ns", "it is new, but the data is a repeat of an earlier sample's", repeat=True)
        self._last[sample.sensor] = sample
        return admitted

    def _checked(self, sample: Sample, sensor: Sensor) -> Sample:
        match sample:
            case CameraImage():
                return decode_image(sample, sensor, self._count_pixels)
            case LidarScan():
                _within("time_offset_s", sample.time_offset_s, 1.0, "s from the scan's stamp")
            case ImuSample():
                return _check_imu(sample)
            case NavigationFix():
                _check_fix(sample)
            case ContactScan():
                _within("positions_m", sample.positions_m, 2e5, "m")
                _within("bearings_rad", sample.bearings_rad, 2 * math.tau, "rad")
        return sample

    def _count_pixels(self, count: int) -> None:
        self._pixel_count += count
        if self._pixel_count > limits.MAX_FRAME_PIXELS:
            raise InputError("data", f"the frame's images are over the limit of {limits.MAX_FRAME_PIXELS} pixels")

    def _check_time(self, sample: Sample) -> None:
        assert self._stamp_ns is not None
        last = self._last.get(sample.sensor)
        if (
            last
            and sample.stamp_ns == last.stamp_ns
            and not (isinstance(sample, NavigationFix) and sample.adds_to(last))
        ):
            raise InputError("stamp_ns", "it is that of this sensor's last sample, so it is a repeat", repeat=True)
        skew_s = (sample.stamp_ns - self._stamp_ns) * 1e-9
        limit_s = self._lead_s if skew_s > 0 and sample.kind not in _LOOSELY_TIMED else limits.MAX_SAMPLE_SKEW_S
        if abs(skew_s) > limit_s:
            cause = f"its clock is {skew_s:+.2f} s from the frame's, and the limit is {limit_s:.1f} s"
            raise InputError("stamp_ns", f"{cause}; correct it with clock_offset_s in the rig", clock_offset_s=skew_s)
        if last and sample.stamp_ns < last.stamp_ns:
            raise InputError("stamp_ns", "it is earlier than this sensor's last sample; send them oldest first")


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
