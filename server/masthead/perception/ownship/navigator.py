"""Fuses IMU samples and navigation fixes into the boat's motion, and decides what `world` is."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from masthead.geometry import Floats, wrap_rad, yaw_from_heading
from masthead.messages import LOOKOUT_KINDS, Frame, LatLon, NavigationFix, Rig, Sensor, SensorKind
from masthead.perception.ownship.attitude import Attitude
from masthead.perception.ownship.geodesy import east_north_up_m
from masthead.perception.ownship.motion import Motion
from masthead.perception.ownship.series import Series

_FIX_HOLD_S = 2.5  # a 1 Hz receiver may miss one fix
_HEADING_SMOOTHING_S = 0.5
_UNSEEN_TURN_S = 0.3  # An IMU's samples cannot bridge a longer gap.
_MAX_KEPT_ORIGIN_M = 100_000.0  # Beyond this, the boat was moved elsewhere and needs a new origin.
_UNKNOWN_ATTITUDE_SIGMA_RAD = math.radians(5)


class _Receiver:
    """One navigation sensor's recent readings."""

    def __init__(self, name: str, sensor: Sensor) -> None:
        self.datum: LatLon | str = name
        self.antenna_in_body_m = sensor.body_from_housing.translation_m
        self.forget()

    def forget(self) -> None:
        self.position = Series(_FIX_HOLD_S, rate_window_s=1.0)
        self.velocity = Series(_FIX_HOLD_S, rate_window_s=1.0)
        self.yaw = Series(_FIX_HOLD_S, rate_window_s=0.2)

    def velocity_at(self, time_s: float) -> Floats | None:
        if self.velocity.covers(time_s):
            return self.velocity.at(time_s, rate=np.zeros(2))[:, 0]
        return self.position.rate() if len(self.position) > 1 else None


class Navigator:
    """Estimates the boat's motion for each frame.

    Where several sensors give a quantity, it uses the first in the rig that is current. To continue in the same world
    as an earlier navigator, pass that one's `origin` and its `last` motion.
    """

    def __init__(self, rig: Rig, origin: LatLon | None = None, last: Motion | None = None) -> None:
        self._imus = {name: Attitude(sensor) for name, sensor in rig.of_kind(SensorKind.IMU).items()}
        self._receivers = {name: _Receiver(name, s) for name, s in rig.of_kind(SensorKind.NAVIGATION).items()}
        lookouts = rig.of_kind(*LOOKOUT_KINDS)
        self._needs_heading = not all(
            sensor.kind is SensorKind.CONTACTS and sensor.north_referenced for sensor in lookouts.values()
        )
        self._origin, self._has_had_fix = origin, False
        self._compass_corrections: dict[Attitude, tuple[float, float]] = {}  # time, and true yaw minus the IMU's
        self._start_ns = last.start_ns if last else None
        self._last_s = -math.inf

    def update(self, frame: Frame) -> Motion:
        self._start_ns = start_ns = frame.stamp_ns if self._start_ns is None else self._start_ns
        time_s = (frame.stamp_ns - start_ns) * 1e-9
        if frame.after_gap and time_s - self._last_s > _UNSEEN_TURN_S:  # The boat may have turned since the last fix.
            for receiver in self._receivers.values():
                receiver.forget()
        self._last_s = time_s
        for sample in frame.imu_samples:
            self._imus[sample.sensor].add((sample.stamp_ns - start_ns) * 1e-9, sample)
        for fix in frame.fixes:
            self._add_fix((fix.stamp_ns - start_ns) * 1e-9, fix)
        return self._motion(start_ns, time_s)

    def _add_fix(self, time_s: float, fix: NavigationFix) -> None:
        receiver = self._receivers[fix.sensor]
        if fix.geodetic is not None:
            if self._origin is None or (not self._has_had_fix and _is_far(fix.geodetic, self._origin)):
                self._origin = fix.geodetic
            receiver.datum, self._has_had_fix = self._origin, True
            receiver.position.add(time_s, *east_north_up_m(fix.geodetic, self._origin)[:2])
        elif fix.local_m is not None:
            receiver.position.add(time_s, *fix.local_m)
        if fix.velocity_mps is not None:
            receiver.velocity.add(time_s, *fix.velocity_mps)
        if fix.heading_rad is not None:
            last_rad = receiver.yaw.latest[1] if receiver.yaw else 0.0
            receiver.yaw.add(time_s, last_rad + wrap_rad(yaw_from_heading(fix.heading_rad) - last_rad))

    def _motion(self, start_ns: int, time_s: float) -> Motion:
        imu = next((imu for imu in self._imus.values() if imu.rpy.covers(time_s)), None)
        compass = next((r.yaw for r in self._receivers.values() if r.yaw.covers(time_s)), None)
        heading_valid = compass is not None or (imu is not None and imu.north_referenced)
        north_up = heading_valid or not self._needs_heading
        # With no heading, what the sensors see cannot be placed on a chart, so a position is of no use.
        receiver = next((r for r in self._receivers.values() if north_up and r.position.covers(time_s)), None)
        velocity_mps = receiver.velocity_at(time_s) if receiver else None
        yaw = imu.rpy if imu else compass
        return Motion(
            start_ns=start_ns,
            time_s=time_s,
            rpy_at=self._rpy_source(imu, compass, time_s),
            antenna_at=partial(receiver.position.snapshot().at, rate=velocity_mps) if receiver else None,
            antenna_velocity_mps=velocity_mps,
            antenna_in_body_m=receiver.antenna_in_body_m if receiver and heading_valid else np.zeros(3),
            attitude_valid=imu is not None,
            attitude_sigma_rad=imu.sigma_rad if imu else _UNKNOWN_ATTITUDE_SIGMA_RAD,
            heading_valid=heading_valid,
            north_up=north_up,
            datum=receiver.datum if receiver else None,
            origin=self._origin,
            yaw_known_since_s=yaw.first_s if yaw else -math.inf,
        )

    def _rpy_source(self, imu: Attitude | None, compass: Series | None, time_s: float) -> Callable[[Floats], Floats]:
        if imu is None:
            if compass is None:
                return lambda times_s: np.zeros((3, len(times_s)))
            yaw = compass.snapshot()
            return lambda times_s: np.vstack([np.zeros((2, len(times_s))), yaw.at(times_s)])
        if compass is not None:
            correction_rad = self._compass_correction(imu, compass)
        else:
            correction_rad = 0.0 if imu.north_referenced else -imu.rpy.at(time_s)[2, 0]
        rpy, correction = imu.rpy.snapshot(), np.array([[0.0], [0.0], [correction_rad]])
        return lambda times_s: rpy.at(times_s) + correction

    def _compass_correction(self, imu: Attitude, compass: Series) -> float:
        """The smoothed offset from the IMU's yaw to the compass's.

        The IMU follows fast turns and the compass gives north, so only their difference is smoothed.
        """
        fix_s, true_yaw_rad = compass.latest
        measured_rad = true_yaw_rad - float(imu.rpy.at(fix_s)[2, 0])
        last_s, last_rad = self._compass_corrections.get(imu, (-math.inf, 0.0))
        innovation_rad = wrap_rad(measured_rad - last_rad)
        restarted = abs(innovation_rad) > math.radians(5)
        weight = 1.0 if restarted else 1 - math.exp(-max(fix_s - last_s, 0.0) / _HEADING_SMOOTHING_S)
        self._compass_corrections[imu] = fix_s, last_rad + weight * innovation_rad
        return last_rad + weight * innovation_rad


def _is_far(place: LatLon, origin: LatLon) -> bool:
    return math.hypot(*east_north_up_m(place, origin)) > _MAX_KEPT_ORIGIN_M
