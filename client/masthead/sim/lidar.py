"""A ray-cast LiDAR with the effects of water: dropouts, returns from crests, wakes and spray, and mirror images."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from masthead.geometry import Flags, Floats, Ints, Pose
from masthead.messages import LidarScan, Sensor, SensorKind
from masthead.messages.lidar_models import LIDAR_MODELS, model_name
from masthead.sim.instrument import Instrument
from masthead.sim.raycast import Scenery
from masthead.sim.world import World, seconds

WATER, MIRROR, WEATHER, OWN_HULL = -1, -2, -3, -4
_DROPOUT_SHARE = 0.04
_MIRROR_SHARE = 0.6  # on calm water
_WAKE_RETURN_SHARE = 0.25
_PRESETS: dict[str, dict[str, Any]] = {
    "16": {"lines": 16, "vertical_fov_deg": (-15, 15), "columns": 1800, "range_m": 100},
    "64": {},
    "128": {"lines": 128, "vertical_fov_deg": (-22.5, 22.5), "columns": 1024},
    "paper": {"vertical_fov_deg": (-10.5, 10.5), "fov_deg": 120, "columns": 1333, "range_m": 130, "rate_hz": 5},
    "rosette": {"lines": 6, "vertical_fov_deg": (-35, 35), "fov_deg": 70, "columns": 4000, "repeating": False},
}


@dataclass(frozen=True, eq=False)
class SimulatedScan(LidarScan):
    sources: Ints = field(default_factory=lambda: np.empty(0, np.int32))
    """The truth for each return: an index into the world's bodies, or WATER, MIRROR, WEATHER or OWN_HULL."""

    def only(self, kept: Flags) -> "SimulatedScan":
        return replace(self, **{name: getattr(self, name)[kept] for name in self._per_point})

    def joined(self, other: "SimulatedScan") -> "SimulatedScan":
        both: dict[str, Any] = {n: np.concatenate([getattr(self, n), getattr(other, n)]) for n in self._per_point}
        return replace(self, **both)

    @property
    def _per_point(self) -> list[str]:
        return [name for name in ("xyz_m", "ring", "time_offset_s", "sources") if getattr(self, name) is not None]


@dataclass(frozen=True, kw_only=True)
class Lidar(Instrument):
    name: str = "lidar"
    position_m: tuple[float, float, float] = (0.0, 0.0, 2.0)
    rate_hz: float = 10.0
    lines: int = 64
    vertical_fov_deg: tuple[float, float] = (-16.6, 16.6)
    columns: int = 1800
    fov_deg: float = 360.0
    range_m: float = 120.0
    dim_range_m: float | None = None
    """Where half of the beams return from a surface of 10% reflectivity, if that is short of `range_m`."""
    range_sigma_m: float = 0.02
    repeating: bool = True
    organized: bool = False
    """Its cloud has a point for every beam, as an Ouster's has. Those with no return are at (0, 0, 0)."""
    model: str | None = None
    """The real LiDAR that it stands for."""
    named: bool = False
    """The rig gives its model, in place of its figures."""

    @staticmethod
    def preset(model: str, **changes: Any) -> "Lidar":
        """Build a real LiDAR by its model's name, or a made-up one.

        Those are a spinning "16", "64" or "128", the two-stage "paper"'s, and a non-repeating "rosette".
        """
        return Lidar(**{**(_PRESETS[model] if model in _PRESETS else _published(model_name(model))), **changes})

    def __post_init__(self) -> None:
        # A scan is stamped at its start.
        object.__setattr__(self, "delay_s", max(self.delay_s, 1 / self.rate_hz + 0.005))

    def describe(self) -> Sensor:
        if self.named:
            return self._sensor(SensorKind.LIDAR, model=self.model)
        if not self.repeating:
            return self._sensor(SensorKind.LIDAR, fov_deg=self.fov_deg if self.model else None)
        low_deg, high_deg = self.vertical_fov_deg
        return self._sensor(
            SensorKind.LIDAR,
            fov_deg=self.fov_deg,
            vertical_fov_deg=self.vertical_fov_deg,
            resolution_deg=(self.fov_deg / self.columns, (high_deg - low_deg) / (self.lines - 1)),
            range_m=self.range_m / 2,
        )

    def sample(self, world: World, stamp_ns: int, rng: np.random.Generator) -> SimulatedScan:
        time_s = seconds(stamp_ns)
        column_times_s = np.arange(self.columns) / self.columns / self.rate_hz
        beams = self.beams(time_s)
        rotations, translations_m = world.own.poses_at(world.sea, time_s + column_times_s)
        in_body = beams @ self.body_from_housing.rotation.T
        directions = (in_body @ rotations.transpose(0, 2, 1)).reshape(-1, 3)
        origins_m = np.repeat(rotations @ np.array(self.position_m) + translations_m, self.lines, axis=0)
        delays_s = np.repeat(column_times_s, self.lines)

        range_m, sources = self._echoes(world, time_s, origins_m, directions, delays_s, rng)
        if world.own_shape is not None:
            sensor_m = self.body_from_housing.translation_m
            own_m = (
                Scenery([(world.own_shape, Pose(), np.zeros(3))])
                .cast(sensor_m, sensor_m, in_body.reshape(-1, 3))
                .range_m
            )
            blocked = np.isfinite(own_m)
            range_m[blocked], sources[blocked] = own_m[blocked], OWN_HULL
        _add_weather(world, origins_m, directions, range_m, sources, rng)

        kept = np.flatnonzero(range_m <= self.range_m)
        xyz_m = beams.reshape(-1, 3)[kept] * (range_m[kept] + rng.normal(0, self.range_sigma_m, len(kept)))[:, None]
        if self.organized:
            returns_m, xyz_m = xyz_m, np.zeros((len(range_m), 3))
            xyz_m[kept], kept = returns_m, np.arange(len(range_m))
        ring = (kept % self.lines).astype(np.uint16)
        offsets_s = delays_s[kept].astype(np.float32)
        return SimulatedScan(
            self.name, stamp_ns, xyz_m.astype(np.float32), None, ring, offsets_s, sources=sources[kept]
        )

    def beams(self, time_s: float) -> Floats:
        """The directions (columns, lines, 3) in the housing, of the scan that begins at this time."""
        if self.repeating:
            return self._spinning_beams
        return self._scattered_beams(time_s + np.arange(self.columns) / self.columns / self.rate_hz)

    @cached_property
    def _spinning_beams(self) -> Floats:
        """Beam directions (columns, lines, 3), sweeping clockwise."""
        azimuths_deg = self.fov_deg * (0.5 - (np.arange(self.columns) + 0.5) / self.columns)
        return _unit_vectors(azimuths_deg[:, None], np.linspace(*self.vertical_fov_deg, self.lines)[None, :])

    def _scattered_beams(self, times_s: Floats) -> Floats:
        """Beam directions from two motions whose rates have no common period. The makers publish neither rate."""
        (low_deg, high_deg), lines = self.vertical_fov_deg, np.arange(self.lines)
        if self.fov_deg == 360:  # The head spins fast while each laser nods.
            nod = _zigzag(17.31 * times_s[:, None] + lines / self.lines)
            return _unit_vectors(360 * 181.7 * times_s[:, None], low_deg + (high_deg - low_deg) * nod)
        fan_deg = 0.28 * (lines - (self.lines - 1) / 2)
        if self.fov_deg > 90:  # A fan of lasers sweeps from side to side while it nods.
            middle_deg = low_deg + fan_deg[-1] + (high_deg - low_deg - 2 * fan_deg[-1]) * _zigzag(10.37 * times_s)
            return _unit_vectors(self.fov_deg * (_zigzag(83.3 * times_s)[:, None] - 0.5), middle_deg[:, None] + fan_deg)
        # Two prisms turn in opposite directions.
        traced = (np.exp(1j * math.tau * 121.6 * times_s) + np.exp(-1j * math.tau * 77.73 * times_s))[:, None] / 4
        return _unit_vectors(self.fov_deg * traced.real, (high_deg - low_deg) * traced.imag + fan_deg)

    def _echoes(
        self,
        world: World,
        time_s: float,
        origins_m: Floats,
        directions: Floats,
        delays_s: Floats,
        rng: np.random.Generator,
    ) -> tuple[Floats, Ints]:
        """Each beam's range, infinite where nothing comes back, and its source."""
        scenery = world.scenery_at(time_s)
        hits = scenery.cast(origins_m[0], origins_m, directions, delays_s)
        water_m = world.range_to_water_m(origins_m, directions, time_s)
        range_m = np.full(len(directions), np.inf)
        sources = scenery.owners[hits.solid]
        sources[sources >= len(world.bodies)] = WATER

        solid = np.flatnonzero(hits.range_m < water_m)
        facing = np.abs(np.sum(hits.normals[solid] * directions[solid], axis=1))
        solid = solid[
            self._detected(scenery.reflectivities[hits.solid[solid]] * np.sqrt(facing), hits.range_m[solid], rng)
        ]
        range_m[solid] = hits.range_m[solid]

        hits_water = np.flatnonzero((water_m <= hits.range_m) & (water_m < self.range_m))
        water_hits_m = origins_m[hits_water] + directions[hits_water] * water_m[hits_water, None]
        foam = _in_wake(world, time_s, water_hits_m[:, :2])
        crest = 1 + np.tanh(4 * water_hits_m[:, 2] / max(world.sea.wave_height_m, 1e-6))
        share = world.sea.return_share * crest * np.minimum((directions[hits_water, 2] / 0.25) ** 2, 1)
        returned = rng.random(len(hits_water)) < np.where(
            foam, _WAKE_RETURN_SHARE * np.exp(-water_m[hits_water] / 40), share
        )
        foam_m = (
            np.minimum(rng.exponential(0.04, len(hits_water)), 0.25) * foam
        )  # churned water stands above the surface
        range_m[hits_water[returned]] = (water_m[hits_water] + foam_m / directions[hits_water, 2])[returned]
        sources[hits_water] = WATER

        mirrored = ~returned & (rng.random(len(hits_water)) < _MIRROR_SHARE * math.exp(-world.sea.wave_height_m / 0.1))
        rays = hits_water[mirrored]
        beyond = scenery.cast(origins_m[0], water_hits_m[mirrored], directions[rays] * (1, 1, -1), delays_s[rays])
        path_m = water_m[rays] + beyond.range_m
        seen = self._detected(0.3 * scenery.reflectivities[beyond.solid], path_m, rng)
        range_m[rays[seen]], sources[rays[seen]] = path_m[seen], MIRROR
        return range_m, sources

    def _detected(self, brightness: Floats, range_m: Floats, rng: np.random.Generator) -> Flags:
        """Draw which beams return."""
        signal = brightness / 0.1 * ((self.dim_range_m or self.range_m) / range_m) ** 2
        share: Floats = (1 - _DROPOUT_SHARE) * signal**3 / (1 + signal**3)
        return rng.random(len(range_m)) < share


def _published(name: str) -> dict[str, Any]:
    model = LIDAR_MODELS[name]
    lines = model.rows or (4 if model.fov_deg == 360 else 6)
    return {
        "model": name,
        "lines": lines,
        "columns": round(model.beams_per_s / Lidar.rate_hz / lines),
        "fov_deg": model.fov_deg,
        "vertical_fov_deg": model.vertical_fov_deg,
        "range_m": model.range_m * (1 if model.rows else 1.75),  # A Livox sees a bright surface this much further.
        "dim_range_m": model.range_m,
        "repeating": bool(model.rows),
    }


def _zigzag(turns: Floats) -> Floats:
    """From 0 up to 1 and back, once in each turn."""
    return 1 - np.abs(2 * (turns % 1) - 1)


def _unit_vectors(azimuths_deg: Floats, elevations_deg: Floats) -> Floats:
    azimuths, elevations = np.broadcast_arrays(np.radians(azimuths_deg), np.radians(elevations_deg))
    return np.stack(
        [np.cos(elevations) * np.cos(azimuths), np.cos(elevations) * np.sin(azimuths), np.sin(elevations)], -1
    )


def _in_wake(world: World, time_s: float, positions_m: Floats) -> Flags:
    """Flag the positions that are in foam, which lasts for three seconds behind a moving vessel."""
    foam = np.zeros(len(positions_m), np.bool_)
    for body in world.bodies:
        if body.course.speed_mps > 2:
            pose, footprint_m = body.pose_at(world.sea, time_s), body.shape.footprint_m
            x_m, y_m = ((positions_m - pose.translation_m[:2]) @ pose.rotation[:2, :2]).T
            astern_m = footprint_m[:, 0].min() - x_m
            width_m = footprint_m[:, 1].max() + 0.1 * astern_m
            foam |= (astern_m > 0) & (astern_m < 3 * body.course.speed_mps) & (np.abs(y_m) < width_m)
    return foam


def _add_weather(
    world: World, origins_m: Floats, directions: Floats, range_m: Floats, sources: Ints, rng: np.random.Generator
) -> None:
    """Replace some returns with water drops: rain is spread evenly, and spray comes in one cluster."""
    rays = rng.integers(len(range_m), size=world.weather.rain_returns)
    drops_m = 8 * np.sqrt(rng.uniform(0.015, 1, len(rays)))
    if world.weather.spray and rng.random() < 0.4:
        aim = directions[rng.integers(len(directions))]
        spray = np.flatnonzero(directions @ aim > math.cos(math.radians(8)))
        spray = rng.choice(spray, min(len(spray), 40), replace=False)
        rays, drops_m = np.append(rays, spray), np.append(drops_m, rng.uniform(2.5, 5) + rng.normal(0, 0.4, len(spray)))
    in_air = (drops_m < range_m[rays]) & (origins_m[rays, 2] + drops_m * directions[rays, 2] > 0)
    range_m[rays[in_air]], sources[rays[in_air]] = drops_m[in_air], WEATHER
