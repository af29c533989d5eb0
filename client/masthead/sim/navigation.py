"""A simulated IMU and satellite compass."""

import math
from dataclasses import dataclass

import numpy as np
import pymap3d

from masthead.geometry import quaternion_from_rotation, rotation_from_rpy
from masthead.messages import ImuSample, LatLon, NavigationFix, Sensor, SensorKind
from masthead.sim.instrument import Instrument
from masthead.sim.motion import GRAVITY_MPS2
from masthead.sim.world import World, seconds

_STEP_S = 0.01


@dataclass(frozen=True, kw_only=True)
class Imu(Instrument):
    name: str = "imu"
    position_m: tuple[float, float, float] = (0.0, 0.0, 0.3)
    rate_hz: float = 50.0
    delay_s: float = 0.002
    oriented: bool = True
    """Whether it reports an orientation. The yaw has an arbitrary offset, and drifts."""
    tilt_error_deg: float = 0.15

    def describe(self) -> Sensor:
        return self._sensor(SensorKind.IMU)

    def sample(self, world: World, stamp_ns: int, rng: np.random.Generator) -> ImuSample:
        time_s = seconds(stamp_ns)
        rotations, translations_m = world.own.poses_at(world.sea, time_s + _STEP_S * np.array([-1.0, 0.0, 1.0]))
        positions_m = rotations @ np.array(self.position_m) + translations_m
        before, now, after = rotations @ self.body_from_housing.rotation
        spin = now.T @ (after - before) / (2 * _STEP_S)
        rate_radps = np.array([spin[2, 1], spin[0, 2], spin[1, 0]]) + 0.0005 + rng.normal(0, 0.002, 3)
        acceleration = (positions_m[0] - 2 * positions_m[1] + positions_m[2]) / _STEP_S**2 + (0, 0, GRAVITY_MPS2)
        # An attitude filter's error wanders slowly, so averaging cannot remove it.
        wander_rad = (
            math.radians(self.tilt_error_deg) * math.sqrt(2) * np.sin(time_s / np.array([1.7, 2.3]) + world.sea.seed)
        )
        reported = rotation_from_rpy(wander_rad[0], wander_rad[1], 1.0 + 0.0005 * time_s) @ now
        orientation = quaternion_from_rotation(reported) if self.oriented else None
        return ImuSample(self.name, stamp_ns, orientation, rate_radps, now.T @ acceleration + rng.normal(0, 0.03, 3))


@dataclass(frozen=True, kw_only=True)
class Gnss(Instrument):
    """A GNSS receiver with RTK corrections and two antennas."""

    name: str = "gnss"
    position_m: tuple[float, float, float] = (-1.0, 0.0, 1.5)
    rate_hz: float = 10.0
    delay_s: float = 0.04
    origin: LatLon | None = None
    """The geodetic position of the world frame's (0, 0). If None, positions are local."""
    heading: bool = True

    def describe(self) -> Sensor:
        return self._sensor(SensorKind.NAVIGATION)

    def sample(self, world: World, stamp_ns: int, rng: np.random.Generator) -> NavigationFix:
        time_s = seconds(stamp_ns)
        pose = world.own_pose_at(time_s)
        position_m = pose.apply(self.position_m)[:2] + rng.normal(0, 0.02, 2)
        bow_east, bow_north, _ = pose.rotation[:, 0]
        heading_rad = (math.atan2(bow_east, bow_north) + math.radians(rng.normal(0, 0.15))) % math.tau
        geodetic = None
        if self.origin is not None:
            latitude, longitude, _ = pymap3d.enu2geodetic(
                *position_m, 0, self.origin.latitude_deg, self.origin.longitude_deg, 0
            )
            geodetic = LatLon(float(latitude), float(longitude))
        velocity_mps = self._velocity_mps(world, time_s)[:2] + rng.normal(0, 0.03, 2)
        local_m = None if geodetic else position_m
        return NavigationFix(
            self.name, stamp_ns, geodetic, local_m, heading_rad if self.heading else None, velocity_mps
        )
