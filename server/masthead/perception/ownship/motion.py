"""The boat's motion around one frame's time, in that frame's world."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from masthead.geometry import Floats, Pose, rotation_from_rpy
from masthead.messages import Finding, LatLon, OwnShip
from masthead.perception.ownship.series import Interpolator

_RATE_STEP_S = 0.05
# This span is long enough to hide an IMU's noise, and needs few samples from the future.
_RATE_BEFORE_S, _RATE_AFTER_S = 0.15, 0.05
_ROCKING_RADPS = 2.5  # A small boat rolls with a period of 2.5 s.


@dataclass(frozen=True, eq=False)
class Odometry:
    """Where the things round the boat put its antenna, in world."""

    time_s: float
    antenna_m: Floats
    is_sure: bool
    """If not, all those things may be one passing vessel."""


@dataclass(frozen=True, eq=False)
class WorldChange:
    """The transform from the last frame's world to this frame's, where the two differ."""

    rotation: Floats  # (2, 2)
    translation_m: Floats
    velocity_mps: Floats

    @cached_property
    def state_transform(self) -> tuple[Floats, Floats]:
        """The matrix and the offset that transform a state of position, velocity and rate of turn."""
        matrix = np.eye(5)
        matrix[:2, :2] = matrix[2:4, 2:4] = self.rotation
        return matrix, np.array([*self.translation_m, *self.velocity_mps, 0.0])


@dataclass(frozen=True, eq=False)
class Motion:
    start_ns: int
    """Times in seconds count from this stamp."""
    time_s: float
    rpy_at: Interpolator
    """Maps times (n,) to roll, pitch and yaw (3, n)."""
    antenna_at: Interpolator | None
    """Maps times (n,) to the antenna's positions (2, n). None where world is centred on the boat."""
    antenna_velocity_mps: Floats | None
    antenna_in_body_m: Floats
    attitude_valid: bool
    attitude_sigma_rad: float
    attitude_until_s: float
    """After this, the attitude is extrapolated."""
    peak_tilt_rate_radps: float
    heading_valid: bool
    north_up: bool
    datum: LatLon | str | None
    """What positions are measured from: a geodetic point, or the local zero of the sensor with this name."""
    origin: LatLon | None
    """The geodetic origin. It is kept while the position is not valid."""
    yaw_known_since_s: float
    """Before this there was a gap in the samples, during which the boat may have turned."""
    jump_count: int
    """It rises whenever the receiver's position jumps."""
    needs_odometry: bool
    is_dead_reckoning: bool
    is_adrift: bool
    """The position is still valid, but only the last velocity carries it on."""
    findings: Mapping[str, Sequence[Finding]]
    """For each IMU and receiver."""

    @property
    def position_is_measured(self) -> bool:
        """Whether the boat's motion is measured, so that what was seen earlier keeps its place in world."""
        return self.antenna_at is not None and not self.is_adrift

    def seconds(self, stamp_ns: int) -> float:
        return (stamp_ns - self.start_ns) * 1e-9

    def stamp_ns(self, time_s: float) -> int:
        return self.start_ns + round(time_s * 1e9)

    def attitude_sigma_at(self, time_s: float) -> float:
        beyond_s = max(time_s - self.attitude_until_s, 0.0)
        return math.hypot(self.attitude_sigma_rad, self.peak_tilt_rate_radps * _ROCKING_RADPS * beyond_s**2 / 2)

    def rates_at(self, time_s: float) -> Floats:
        """The angular velocity (3,) in world, in rad/s."""
        turn = self._rotation_at(time_s + _RATE_AFTER_S) @ self._rotation_at(time_s - _RATE_BEFORE_S).T
        (_, xy, xz), (yx, _, yz), (zx, zy, _) = turn.tolist()
        rates_radps: Floats = np.array([zy - yz, xz - zx, yx - xy]) / (2 * (_RATE_BEFORE_S + _RATE_AFTER_S))
        return rates_radps

    def poses_at(self, times_s: Floats, tilt_later_s: float = 0.0) -> tuple[Floats, Floats]:
        """`world_from_body` as rotations (n, 3, 3) and translations (n, 3). Roll and pitch may be from a later time."""
        rpy = self.rpy_at(times_s)
        if tilt_later_s:
            rpy[:2] = self.rpy_at(times_s + tilt_later_s)[:2]
        rotations = rotation_from_rpy(*rpy)
        translations_m = np.zeros((len(times_s), 3))
        if self.antenna_at is not None:
            translations_m[:, :2] = self.antenna_at(times_s).T - rotations[:, :2] @ self.antenna_in_body_m
        return rotations, translations_m

    def pose_at(self, time_s: float) -> Pose:
        rotation, translation_m = self._rotation_at(time_s), np.zeros(3)
        if self.antenna_at is not None:
            translation_m[:2] = self.antenna_at.single(time_s) - rotation[:2] @ self.antenna_in_body_m
        return Pose(rotation, translation_m)

    def velocity_at(self, time_s: float, point_in_body_m: Floats) -> Floats | None:
        """The velocity (3,) in world of a point of the boat. None if there is a position but no velocity yet."""
        if self.antenna_at is not None and self.antenna_velocity_mps is None:
            return None
        before, after = self._rotation_at(time_s - _RATE_STEP_S / 2), self._rotation_at(time_s + _RATE_STEP_S / 2)
        velocity_mps: Floats = (after - before) / _RATE_STEP_S @ (point_in_body_m - self.antenna_in_body_m)
        if self.antenna_velocity_mps is not None:
            velocity_mps[:2] += self.antenna_velocity_mps
        return velocity_mps

    @cached_property
    def own_ship(self) -> OwnShip:
        has_position = self.antenna_at is not None
        velocity_mps = self.velocity_at(self.time_s, np.zeros(3)) if has_position else None
        return OwnShip(
            world_from_body=self.pose_at(self.time_s),
            attitude_valid=self.attitude_valid,
            heading_valid=self.heading_valid,
            position_valid=has_position,
            velocity_mps=None if velocity_mps is None else velocity_mps[:2],
            origin=self.datum if isinstance(self.datum, LatLon) else None,
        )

    def _rotation_at(self, time_s: float) -> Floats:
        return rotation_from_rpy(*self.rpy_at.single(time_s))
