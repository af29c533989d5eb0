"""Fuses IMU samples, navigation fixes and odometry into the boat's motion, and decides what `world` is."""

import math

import numpy as np

from masthead.geometry import planar_rotation
from masthead.messages import Finding, FindingKind, Frame, LatLon, NavigationFix, Rig, SensorKind
from masthead.perception.ownship.attitude import Attitude
from masthead.perception.ownship.compass import Compass
from masthead.perception.ownship.geodesy import east_north_up_m
from masthead.perception.ownship.motion import Motion, Odometry
from masthead.perception.ownship.receiver import FIX_HOLD_S, Receiver
from masthead.perception.ownship.series import Interpolator

_UNSEEN_TURN_S = 0.3  # An IMU's samples cannot bridge a longer gap.
_MAX_KEPT_ORIGIN_M = 100_000.0  # Beyond this, the boat was moved elsewhere and needs a new origin.
_UNKNOWN_ATTITUDE_SIGMA_RAD = math.radians(5)


class Navigator:
    """Estimates the boat's motion for each frame.

    Where several sensors give a quantity, it uses the first in the rig that is current. To continue in the same world
    as an earlier navigator, pass that one's `origin` and its `last` motion.
    """

    def __init__(self, rig: Rig, origin: LatLon | None = None, last: Motion | None = None) -> None:
        self._imus = {name: Attitude(sensor) for name, sensor in rig.of_kind(SensorKind.IMU).items()}
        self._receivers = {name: Receiver(name, s) for name, s in rig.of_kind(SensorKind.NAVIGATION).items()}
        self._compasses = {name: Compass() for name in self._receivers}
        self._needs_heading = rig.needs_heading
        self._origin = origin
        self._near: dict[str, LatLon] = {}  # each receiver's last place that followed from the one before
        self._far: dict[str, LatLon] = {}  # its last place, if that did not
        self._in_use: Receiver | None = None
        self._start_ns = last.start_ns if last else None
        self._last_s = -math.inf

    def update(self, frame: Frame, odometry: Odometry | None = None) -> Motion:
        """`odometry` is from the last frame."""
        self._start_ns = start_ns = frame.stamp_ns if self._start_ns is None else self._start_ns
        time_s = (frame.stamp_ns - start_ns) * 1e-9
        if frame.after_gap and time_s - self._last_s > _UNSEEN_TURN_S:  # The boat may have turned since the last fix.
            for name, receiver in self._receivers.items():
                receiver.forget()
                self._compasses[name].forget()
        elif odometry and self._in_use:
            self._in_use.add_odometry(odometry.time_s, complex(*odometry.antenna_m), is_sure=odometry.is_sure)
        self._last_s = time_s
        for sample in frame.imu_samples:
            self._imus[sample.sensor].add((sample.stamp_ns - start_ns) * 1e-9, sample)
        placed = (fix for fix in frame.fixes if fix.geodetic is not None or fix.local_m is not None)
        for name, stamp_ns in {fix.sensor: fix.stamp_ns for fix in placed}.items():
            self._receivers[name].note_arrival(time_s, (stamp_ns - start_ns) * 1e-9)
        for fix in frame.fixes:
            self._add_fix((fix.stamp_ns - start_ns) * 1e-9, fix)
        return self._motion(start_ns, time_s)

    def _add_fix(self, time_s: float, fix: NavigationFix) -> None:
        receiver = self._receivers[fix.sensor]
        if fix.velocity_mps is not None:
            receiver.velocity.add(time_s, *map(float, fix.velocity_mps))
        if fix.geodetic is not None:
            if place_m := self._place_m(time_s, fix.sensor, fix.geodetic):
                receiver.add_position(time_s, complex(*place_m), self._turn_radps(time_s))
        elif fix.local_m is not None:
            receiver.add_position(time_s, complex(*fix.local_m), self._turn_radps(time_s))
        if fix.heading_rad is not None:
            self._compasses[fix.sensor].add(time_s, fix.heading_rad)

    def _turn_radps(self, time_s: float) -> float:
        yaws = [imu.rpy for imu in self._imus.values()] + [compass.yaw for compass in self._compasses.values()]
        yaw = next((each for each in yaws if each.covers(time_s)), None)
        return abs(yaw.at(time_s)[-1] - yaw.at(time_s - 1.0)[-1]) if yaw else 0.0

    def _place_m(self, time_s: float, name: str, place: LatLon) -> tuple[float, float] | None:
        """A place in world. None if it is on another part of the Earth, and only one fix says so.

        A receiver may start with the place where it was last used. When it finds itself, the origin moves.
        """
        receiver, is_first = self._receivers[name], not self._near
        if self._origin is None or (is_first and _distance_m(place, self._origin) > _MAX_KEPT_ORIGIN_M):
            self._origin = place
        place_m = east_north_up_m(place, self._origin)
        last = self._near.get(name, self._origin)
        if math.hypot(*place_m) > _MAX_KEPT_ORIGIN_M and _distance_m(place, last) > _MAX_KEPT_ORIGIN_M:
            far, self._far[name] = self._far.get(name), place
            in_use = self._in_use or receiver
            if far is None or _distance_m(place, far) > _MAX_KEPT_ORIGIN_M or in_use is not receiver:
                return None
            self._origin, place_m, self._near = place, (0.0, 0.0, 0.0), {}
            for each in self._receivers.values():
                if isinstance(each.datum, LatLon):
                    each.forget()
            receiver.note_jump(time_s, _distance_m(place, last))
        self._far.pop(name, None)
        self._near[name], receiver.datum = place, self._origin
        return place_m[:2]

    def _motion(self, start_ns: int, time_s: float) -> Motion:
        imu = next((imu for imu in self._imus.values() if imu.rpy.covers(time_s)), None)
        compass = next((each for each in self._compasses.values() if each.covers(time_s)), None)
        offset_rad = self._yaw_offset_rad(imu, compass, time_s) if imu else None
        heading_valid = compass is not None or offset_rad is not None
        north_up = heading_valid or not self._needs_heading
        # With no heading, what the sensors see cannot be placed on a chart, so a position is of no use.
        current = [each for each in self._receivers.values() if north_up and each.position.covers(time_s)]
        receiver = min(current, key=lambda each: (each.is_adrift(time_s), each.is_dead_reckoning), default=None)
        self._in_use = receiver
        velocity_mps = receiver.velocity_at(time_s) if receiver else None
        onward_mps = velocity_mps
        if receiver and imu and velocity_mps is not None and receiver.needs_odometry(time_s):
            # A boat's course turns with its bow.
            times_s = receiver.velocity_s, receiver.position.last_s, time_s
            measured_rad, last_rad, now_rad = (imu.rpy.at(each_s)[2] for each_s in times_s)
            onward_mps = (planar_rotation((last_rad + now_rad) / 2 - measured_rad) @ velocity_mps).tolist()
            velocity_mps = (planar_rotation(now_rad - measured_rad) @ velocity_mps).tolist()
        yaw = imu.rpy if imu else compass.yaw if compass else None
        return Motion(
            start_ns=start_ns,
            time_s=time_s,
            rpy_at=_rpy_source(imu, compass, offset_rad, time_s),
            antenna_at=receiver.position.snapshot(onward_mps) if receiver else None,
            antenna_velocity_mps=None if velocity_mps is None else np.array(velocity_mps),
            antenna_in_body_m=receiver.antenna_in_body_m if receiver and heading_valid else np.zeros(3),
            attitude_valid=imu is not None,
            attitude_sigma_rad=imu.sigma_rad if imu else _UNKNOWN_ATTITUDE_SIGMA_RAD,
            attitude_until_s=imu.rpy.last_s if imu else math.inf,
            peak_tilt_rate_radps=imu.peak_rate_radps if imu else 0.0,
            heading_valid=heading_valid,
            north_up=north_up,
            datum=receiver.datum if receiver else None,
            origin=self._origin,
            yaw_known_since_s=yaw.first_s if yaw else -math.inf,
            jump_count=receiver.jump_count if receiver else 0,
            needs_odometry=bool(receiver and receiver.needs_odometry(time_s)),
            is_dead_reckoning=bool(receiver and receiver.is_dead_reckoning),
            is_adrift=bool(receiver and receiver.is_adrift(time_s)),
            findings=self._findings(time_s),
        )

    def _yaw_offset_rad(self, imu: Attitude, compass: Compass | None, time_s: float) -> float | None:
        """What turns the IMU's yaw into one from east, if that is known."""
        if compass is not None:
            return compass.offset_rad(imu)
        if imu.north_referenced:
            return 0.0
        if not (self._in_use and self._in_use.is_dead_reckoning and self._in_use.position.covers(time_s)):
            return None
        offsets_rad = (each.last_offset_rad(imu, time_s) for each in self._compasses.values())
        return next((offset_rad for offset_rad in offsets_rad if offset_rad is not None), None)

    def _findings(self, time_s: float) -> dict[str, list[Finding]]:
        found = {
            name: receiver.findings(time_s) + self._compasses[name].findings(time_s)
            for name, receiver in self._receivers.items()
        }
        for name, receiver in self._receivers.items():  # Its heading goes on, so ingest does not find it silent.
            yaw, unplaced_s = self._compasses[name].yaw, receiver.unplaced_s(time_s)
            if yaw.covers(time_s) and receiver.unplaced_s(yaw.last_s) > FIX_HOLD_S:
                found[name].append(Finding(FindingKind.LOST_DATA, f"it has given no position for {unplaced_s:.0f} s"))
        for name, imu in self._imus.items():
            text = f"it has repeated one orientation for {imu.frozen_s:.1f} s, though the boat was rocking"
            found[name] = [Finding(FindingKind.FROZEN, text)] * (imu.frozen_s > 0)
        return found


def _rpy_source(imu: Attitude | None, compass: Compass | None, offset_rad: float | None, time_s: float) -> Interpolator:
    if imu is not None:
        offsets_rad = 0.0, 0.0, -imu.rpy.at(time_s)[2] if offset_rad is None else offset_rad
        return imu.rpy.snapshot()._replace(offset=offsets_rad)
    if compass is None:
        return Interpolator([time_s], [(0.0, 0.0, 0.0)], (0.0, 0.0, 0.0))
    yaw = compass.yaw.snapshot()
    return yaw._replace(rows=[(0.0, 0.0, *row) for row in yaw.rows], rate=(0.0, 0.0, *yaw.rate))


def _distance_m(place: LatLon, other: LatLon) -> float:
    return math.hypot(*east_north_up_m(place, other))
