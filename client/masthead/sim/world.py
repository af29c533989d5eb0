"""The simulated world and its ground truth."""

import math
from dataclasses import dataclass, field

import numpy as np

from masthead.geometry import Floats, Pose, rotation_from_rpy
from masthead.messages import OrientedBox
from masthead.sim import fleet
from masthead.sim.motion import Course, OwnBoat, Sea
from masthead.sim.raycast import Scenery
from masthead.sim.solids import Shape

START_NS = 1_800_000_000 * 10**9
"""The stamp of time 0."""

_WHITECAP_LIFE_S = 0.5
_WHITECAPS = [fleet.whitecap(length_m) for length_m in (1.0, 2.0, 3.5)]


def seconds(stamp_ns: int) -> float:
    return (stamp_ns - START_NS) * 1e-9


@dataclass(frozen=True)
class Weather:
    rain_returns: int = 0
    """The number of rain returns in each LiDAR scan, all within 8 m."""
    spray: bool = False
    visibility_m: float = 10_000.0
    exposure: float = 1.0
    """Under 0.1 is night; 3 is heavily overexposed."""
    sun_bearing_deg: float = 200.0
    sun_elevation_deg: float = 45.0
    """A low sun ahead glares off the water."""


@dataclass(frozen=True, eq=False)
class Truth:
    """The true state of one body at one time, in the world frame. Its index in `World.bodies` is its track identity."""

    kind: str
    box: OrientedBox
    outline_m: Floats
    velocity_mps: Floats

    @property
    def position_m(self) -> Floats:
        return self.box.center_m


@dataclass(frozen=True, eq=False)
class Body:
    shape: Shape
    course: Course

    def pose_at(self, sea: Sea, time_s: float) -> Pose:
        positions_m, yaws_rad = self.course.at(np.array([time_s]))
        # Small objects follow the waves; large ones span several, and move less.
        riding = self.shape.afloat * min(1.0, 3 / self.shape.length_m)
        heave_m = riding * float(sea.height_m(positions_m, time_s)[0])
        roll_rad = riding * 0.2 * sea.wave_height_m * math.sin(2 * time_s + self.course.x_m)
        return Pose(rotation_from_rpy(roll_rad, 0.0, yaws_rad[0]), np.append(positions_m[0], heave_m))

    def velocity_at(self, time_s: float) -> Floats:
        """Return the velocity (3,), without the motion due to waves."""
        yaw_rad = self.course.at(np.array([time_s]))[1][0]
        speed_mps = self.course.speed_at(time_s)
        return np.array([speed_mps * math.cos(yaw_rad), speed_mps * math.sin(yaw_rad), 0.0])

    def truth_at(self, sea: Sea, time_s: float) -> Truth:
        pose, footprint_m = self.pose_at(sea, time_s), self.shape.footprint_m
        center_m = pose.apply([*(footprint_m.min(axis=0) + footprint_m.max(axis=0)) / 2, 0])[:2]
        box = OrientedBox(center_m, self.shape.length_m, float(np.ptp(footprint_m[:, 1])), pose.yaw_rad)
        return Truth(self.shape.kind, box, self.outline_at(time_s), self.velocity_at(time_s)[:2])

    def outline_at(self, time_s: float) -> Floats:
        """Return the footprint in the world frame, (n, 2)."""
        footprint_m = self.shape.footprint_m
        in_world_m: Floats = self.pose_at(Sea(), time_s).apply(np.pad(footprint_m, ((0, 0), (0, 1))))[:, :2]
        return in_world_m


@dataclass(frozen=True, eq=False)
class World:
    bodies: tuple[Body, ...] = ()
    own: OwnBoat = field(default_factory=OwnBoat)
    sea: Sea = field(default_factory=Sea)
    weather: Weather = field(default_factory=Weather)
    own_shape: Shape | None = None
    """The parts of the own boat that the LiDAR can see."""

    def own_pose_at(self, time_s: float) -> Pose:
        return self.own.pose_at(self.sea, time_s)

    def scenery_at(self, time_s: float) -> Scenery:
        """Return all shapes at that time. In `owners`, the bodies come first and the whitecaps after them."""
        placed = [(body.shape, body.pose_at(self.sea, time_s), body.velocity_at(time_s)) for body in self.bodies]
        for index in range(self.sea.whitecaps):
            born = math.floor(time_s / _WHITECAP_LIFE_S + index / self.sea.whitecaps)
            rng = np.random.default_rng([self.sea.seed, index, born + 1000])
            range_m, bearing_rad = 25 * math.sqrt(rng.uniform(0.03, 1)), rng.uniform(0, math.tau)
            own_m = self.own.course.at(np.array([born * _WHITECAP_LIFE_S]))[0][0]
            position_m = own_m + range_m * np.array([math.cos(bearing_rad), math.sin(bearing_rad)])
            pose = Pose(rotation_from_rpy(0.0, 0.0, self.sea.seed + rng.normal(0, 0.3)), np.append(position_m, 0.0))
            placed.append((_WHITECAPS[index % len(_WHITECAPS)], pose, np.zeros(3)))
        return Scenery(placed)

    def range_to_water_m(self, origins_m: Floats, directions: Floats, time_s: float) -> Floats:
        """Return the range to the water along each ray (n, 3), using the wave height where it would meet calm water."""
        range_m = np.full(len(directions), np.inf)
        down = directions[:, 2] < -1e-6
        origins_m, directions = np.broadcast_to(origins_m, directions.shape)[down], directions[down]
        calm_m = origins_m[:, :2] - directions[:, :2] * (origins_m[:, 2:] / directions[:, 2:])
        range_m[down] = (self.sea.height_m(calm_m, time_s) - origins_m[:, 2]) / directions[:, 2]
        return range_m
