"""How the sea, other vessels and the own boat move. Every function takes arrays of times."""

import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from masthead.geometry import Floats, Pose, rotation_from_rpy

GRAVITY_MPS2 = 9.81
_SURGE_RADPS = math.tau / 30
_KNOT_S = 0.01


@dataclass(frozen=True)
class Sea:
    wave_height_m: float = 0.0
    """The significant wave height: four standard deviations of the surface."""
    return_share: float = 0.0
    """The share of the LiDAR's steepest beams that return from the water. Calm, clear water gives 0."""
    whitecaps: int = 0
    """How many there are at a time within 25 m. Each lives 0.5 s."""
    seed: int = 0

    @cached_property
    def _waves(self) -> tuple[Floats, Floats, Floats]:
        rng = np.random.default_rng([self.seed, 1])
        wavenumbers = math.tau / np.array([2.5, 4.0, 6.0, 9.0, 13.0])
        directions_rad = rng.uniform(0, math.tau) + rng.normal(0, 0.5, 5)
        vectors = wavenumbers * np.array([np.cos(directions_rad), np.sin(directions_rad)])
        return vectors, np.sqrt(GRAVITY_MPS2 * wavenumbers), rng.uniform(0, math.tau, 5)

    def height_m(self, positions_m: Floats, times_s: Floats | float) -> Floats:
        """Return the surface's height at positions (n, 2)."""
        if not self.wave_height_m:
            return np.zeros(len(positions_m))
        vectors, rates_radps, phases_rad = self._waves
        angles_rad = positions_m @ vectors - np.outer(times_s, rates_radps) + phases_rad
        shares = np.array([0.25, 0.35, 0.45, 0.5, 0.6])  # their squares sum to 1
        heights_m: Floats = np.sin(angles_rad.astype(np.float32)) @ shares * (self.wave_height_m / 4 * math.sqrt(2))
        return heights_m


@dataclass(frozen=True)
class Course:
    """A path in the world frame: a start position, a compass heading and a speed."""

    x_m: float = 0.0
    y_m: float = 0.0
    heading_deg: float = 90.0
    speed_mps: float = 0.0
    legs: tuple[tuple[float, float], ...] = ()
    """Pairs of a duration in seconds and a turn rate to starboard in deg/s. After the last, the path is straight."""
    surge_share: float = 0.0
    """The speed varies by this share, with a period of 30 s."""
    start_s: float | None = None
    """It lies still until then."""

    def speed_at(self, time_s: float) -> float:
        if self.start_s is not None:
            time_s -= self.start_s
            if time_s < 0:
                return 0.0
        return self.speed_mps * (1 + self.surge_share * math.sin(_SURGE_RADPS * time_s))

    def at(self, times_s: Floats) -> tuple[Floats, Floats]:
        """Return positions (n, 2) and yaws (n,)."""
        if self.start_s is not None:
            times_s = np.maximum(times_s - self.start_s, 0)
        if self.surge_share:
            times_s = times_s + self.surge_share * (1 - np.cos(_SURGE_RADPS * times_s)) / _SURGE_RADPS
        positions_m = np.tile([float(self.x_m), float(self.y_m)], (len(times_s), 1))
        yaws_rad = np.full(len(times_s), math.radians(90 - self.heading_deg))
        start_s = 0.0
        for index, (duration_s, turn_degps) in enumerate((*self.legs, (math.inf, 0.0))):
            spent_s = np.clip(times_s - start_s, 0 if index else -math.inf, duration_s)
            turn_rad = -math.radians(turn_degps) * spent_s
            chord_m = self.speed_mps * spent_s * np.sinc(turn_rad / math.tau)
            midway_rad = yaws_rad + turn_rad / 2
            positions_m += np.column_stack([chord_m * np.cos(midway_rad), chord_m * np.sin(midway_rad)])
            yaws_rad, start_s = yaws_rad + turn_rad, start_s + duration_s
        return positions_m, yaws_rad


@dataclass(frozen=True)
class Handling:
    """How quickly a boat answers its helm. It has two thrusters, so it can turn on the spot."""

    acceleration_mps2: float = 1.0
    braking_mps2: float = 1.5
    turn_rate_degps: float = 35.0
    turn_acceleration_degps2: float = 90.0

    def stopping_distance_m(self, speed_mps: float) -> float:
        return speed_mps**2 / (2 * self.braking_mps2)


class SteeredCourse:
    """A path that grows as it is steered, from rest. Before its start and after its end, the boat lies still."""

    def __init__(self, start: Course, handling: Handling | None = None) -> None:
        self.handling = handling or Handling()
        self.speed_mps = self._turn_radps = 0.0
        self._knots = np.array([[0.0], [start.x_m], [start.y_m], [math.radians(90 - start.heading_deg)]])

    def steer(self, speed_mps: float, turn_radps: float, until_s: float) -> None:
        """Extends the path to `until_s` under an order. The turn is anticlockwise."""
        handling, (time_s, x_m, y_m, yaw_rad), knots = self.handling, self._knots[:, -1].tolist(), []
        top_radps, turn_step_radps = np.radians([handling.turn_rate_degps, handling.turn_acceleration_degps2 * _KNOT_S])
        turn_radps = min(max(turn_radps, -top_radps), top_radps)
        while time_s < until_s:
            slowest_mps = max(self.speed_mps - handling.braking_mps2 * _KNOT_S, 0.0)
            self.speed_mps = min(max(speed_mps, slowest_mps), self.speed_mps + handling.acceleration_mps2 * _KNOT_S)
            self._turn_radps += min(max(turn_radps - self._turn_radps, -turn_step_radps), turn_step_radps)
            time_s, yaw_rad, step_m = time_s + _KNOT_S, yaw_rad + self._turn_radps * _KNOT_S, self.speed_mps * _KNOT_S
            x_m, y_m = x_m + step_m * math.cos(yaw_rad), y_m + step_m * math.sin(yaw_rad)
            knots.append((time_s, x_m, y_m, yaw_rad))
        self._knots = np.hstack([self._knots, np.reshape(knots, (-1, 4)).T])

    def at(self, times_s: Floats) -> tuple[Floats, Floats]:
        """Return positions (n, 2) and yaws (n,)."""
        x_m, y_m, yaws_rad = (np.interp(times_s, self._knots[0], values) for values in self._knots[1:])
        return np.column_stack([x_m, y_m]), yaws_rad


@dataclass(frozen=True)
class OwnBoat:
    """The boat that carries the sensors. It follows its course, and the waves move it in six degrees of freedom."""

    course: Course | SteeredCourse = field(default_factory=Course)
    roll_deg: float = 0.0
    pitch_deg: float = 0.0
    swing_deg: float = 0.0
    """How far the bow swings to each side of the course."""
    heave_m: float = 0.0
    """How far a swell lifts and drops the boat, but not the things round it."""

    def poses_at(self, sea: Sea, times_s: Floats) -> tuple[Floats, Floats]:
        """`world_from_body` as rotations (n, 3, 3) and translations (n, 3)."""

        def rocking(period_s: float, phase_rad: float) -> Floats:
            angle_rad = math.tau * times_s / period_s + phase_rad + sea.seed
            return 0.8 * np.sin(angle_rad) + 0.2 * np.sin(1.7 * angle_rad)

        positions_m, yaws_rad = self.course.at(times_s)
        # A hull spans the short waves, so it follows the surface only in part.
        heave_m = 0.6 * sea.wave_height_m / 2 * rocking(2.9, 0.7) + self.heave_m * rocking(5.0, 0.0)
        drift_m = 0.3 * sea.wave_height_m / 2 * np.column_stack([rocking(2.9, 2.3), rocking(3.4, 4.0)])
        rotations = rotation_from_rpy(
            math.radians(self.roll_deg) * rocking(3.3, 0.0),
            math.radians(self.pitch_deg) * rocking(2.6, 1.9),
            yaws_rad + math.radians(self.swing_deg) * rocking(7.0, 3.1),
        )
        return rotations, np.column_stack([positions_m + drift_m, heave_m])

    def pose_at(self, sea: Sea, time_s: float) -> Pose:
        rotations, translations_m = self.poses_at(sea, np.array([time_s]))
        return Pose(rotations[0], translations_m[0])
