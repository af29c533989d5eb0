"""A simulated imaging radar: a few noisy points per object, sea clutter, multipath and quantized Doppler."""

import math
from dataclasses import dataclass

import numpy as np

from masthead.geometry import Floats, Pose
from masthead.messages import RadarScan, Sensor, SensorKind
from masthead.sim.instrument import Instrument
from masthead.sim.world import World, seconds

_THRESHOLD_DB = 3.0
_SMALL_BOAT_AT_100_M_DB = 12.0
_MULTIPATH_LOSS_DB = 14.0
_MULTIPATH_RANGE_M = 35.0


@dataclass(frozen=True, kw_only=True)
class Radar(Instrument):
    name: str = "radar"
    position_m: tuple[float, float, float] = (2.0, 0.0, 0.9)
    rate_hz: float = 15.0
    delay_s: float = 0.03
    fov_deg: float = 110.0
    range_m: float = 200.0
    range_sigma_m: float = 0.15
    bearing_sigma_deg: float = 0.5
    doppler_step_mps: float = 0.27

    def describe(self) -> Sensor:
        return self._sensor(SensorKind.RADAR, fov_deg=self.fov_deg, range_m=self.range_m)

    def sample(self, world: World, stamp_ns: int, rng: np.random.Generator) -> RadarScan:
        time_s = seconds(stamp_ns)
        pose = world.own_pose_at(time_s) @ self.body_from_housing
        own_mps = self._velocity_mps(world, time_s)
        echoes = np.vstack([self._echoes(world, time_s, pose, own_mps, rng), self._clutter(world, pose, own_mps, rng)])
        multipath = echoes[(echoes[:, 3] < _MULTIPATH_RANGE_M) & (rng.random(len(echoes)) < 0.15)]
        echoes = np.vstack([echoes, multipath * (1, 1, 1, 2, 2, 1) - (0, 0, 0, 0, 0, _MULTIPATH_LOSS_DB)])

        count = len(echoes)
        x, y, z = (echoes[:, :3] @ pose.rotation).T
        azimuth_rad = np.arctan2(y, x) + math.radians(self.bearing_sigma_deg) * rng.normal(size=count)
        elevation_rad = np.arcsin(np.clip(z, -1, 1)) + math.radians(1.5) * rng.normal(size=count)
        range_m = echoes[:, 3] + rng.normal(0, self.range_sigma_m, count)
        doppler_mps = (
            np.round((echoes[:, 4] + rng.normal(0, 0.04, count)) / self.doppler_step_mps) * self.doppler_step_mps
        )
        level_m = range_m * np.cos(elevation_rad)
        xyz_m = np.column_stack(
            [level_m * np.cos(azimuth_rad), level_m * np.sin(azimuth_rad), range_m * np.sin(elevation_rad)]
        )
        kept = (
            (np.abs(azimuth_rad) < math.radians(self.fov_deg / 2))
            & (range_m < self.range_m)
            & (echoes[:, 5] > _THRESHOLD_DB)
        )
        return RadarScan(self.name, stamp_ns, *(a[kept].astype(np.float32) for a in (xyz_m, doppler_mps, echoes[:, 5])))

    def _echoes(self, world: World, time_s: float, pose: Pose, own_mps: Floats, rng: np.random.Generator) -> Floats:
        """Rows of direction in world (3), range, Doppler and power. Rays are aimed at each body, and can be blocked."""
        aims_m, aimed_at = [np.empty((0, 3))], []
        for index, body in enumerate(world.bodies):
            placed = body.pose_at(world.sea, time_s)
            range_m = max(float(np.linalg.norm(placed.translation_m - pose.translation_m)), 10.0)
            count = rng.poisson(min((1.5 + body.shape.length_m) * math.sqrt(50 / range_m), 150))
            for choice in rng.integers(len(body.shape.solids), size=count) * (
                rng.random(count) < 0.5 + (len(body.shape.solids) > 5)
            ):
                vertices_m = body.shape.solids[choice].vertices_m
                aim_m = rng.dirichlet(np.full(len(vertices_m), 0.15)) @ vertices_m
                aims_m.append(placed.apply([[aim_m[0], aim_m[1], abs(aim_m[2])]]))
                aimed_at.append(index)
        offsets_m = np.vstack(aims_m) - pose.translation_m
        directions = offsets_m / np.linalg.norm(offsets_m, axis=1, keepdims=True)
        scenery = world.scenery_at(time_s)
        hits = scenery.cast(pose.translation_m, pose.translation_m, directions)
        reached = scenery.owners[hits.solid] == aimed_at
        bodies = [world.bodies[index] for index in np.array(aimed_at, int)[reached]]
        velocities_mps = {body: body.velocity_at(time_s) for body in set(bodies)}
        relative_mps = np.array([velocities_mps[body] for body in bodies]).reshape(-1, 3) - own_mps
        power_db = _SMALL_BOAT_AT_100_M_DB - 20 * np.log10(hits.range_m[reached] / 100) + rng.normal(0, 4, len(bodies))
        doppler_mps = np.sum(relative_mps * directions[reached], axis=1)
        return np.column_stack(
            [directions[reached], hits.range_m[reached], doppler_mps, power_db + [b.shape.radar_db for b in bodies]]
        )

    def _clutter(self, world: World, pose: Pose, own_mps: Floats, rng: np.random.Generator) -> Floats:
        """Weak, short-lived echoes from nearby waves, and a few false alarms at any range."""
        waves = rng.poisson(20 * world.sea.wave_height_m)
        range_m = np.append(4 + rng.exponential(10, waves), rng.uniform(5, self.range_m, rng.poisson(1)))
        azimuth_rad = pose.yaw_rad + math.radians(self.fov_deg) * rng.uniform(-0.5, 0.5, len(range_m))
        directions = np.column_stack([np.cos(azimuth_rad), np.sin(azimuth_rad), -pose.translation_m[2] / range_m])
        directions /= np.linalg.norm(directions, axis=1, keepdims=True)
        doppler_mps = rng.normal(0, 0.5, len(range_m)) - directions @ own_mps
        return np.column_stack([directions, range_m, doppler_mps, _THRESHOLD_DB + rng.exponential(3, len(range_m))])
