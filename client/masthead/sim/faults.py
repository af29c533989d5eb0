"""Faults that sensors have on boats. Give them to a `Simulator`; its rig does not declare them."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from masthead.geometry import Flags, Floats
from masthead.messages import ImuSample, LatLon, NavigationFix, Sample
from masthead.sim.camera import Camera
from masthead.sim.instrument import Instrument
from masthead.sim.lidar import WEATHER, Lidar, SimulatedScan
from masthead.sim.navigation import Gnss, Imu

Sampler = Callable[[Instrument, int], Any]
"""Gives a sensor's sample by its number, or None if that is not delivered."""

_PACKETS_PER_SCAN = 64
_METRES_PER_DEG = 111_320.0


@dataclass(frozen=True, kw_only=True)
class Fault:
    """It affects every sensor of one type, from `start_s` to `stop_s`."""

    sensor_type: ClassVar[type[Instrument]]
    start_s: float = 0.0
    stop_s: float = math.inf

    def sample(self, sampler: Sampler, sensor: Instrument, count: int) -> Sample | None:
        is_active = isinstance(sensor, self.sensor_type) and self.start_s <= count / sensor.rate_hz < self.stop_s
        sample: Sample | None = self._faulty_sample(sampler, sensor, count) if is_active else sampler(sensor, count)
        return sample

    def _faulty_sample(self, sampler: Sampler, sensor: Any, count: int) -> Sample | None:
        sample = sampler(sensor, count)
        return sample and self._corrupt(sample, sensor, count, sampler)

    def _corrupt(self, sample: Any, sensor: Any, count: int, sampler: Sampler) -> Sample | None:
        """What is delivered in place of a sample. By default, nothing."""
        return None

    def _at_start(self, sampler: Sampler, sensor: Instrument) -> Any:
        return sampler(sensor, math.ceil(self.start_s * sensor.rate_hz))


def _without(scan: SimulatedScan, lidar: Lidar, gone: Flags) -> SimulatedScan:
    return replace(scan, xyz_m=scan.xyz_m * ~gone[:, None]) if lidar.organized else scan.only(~gone)


def _azimuths_rad(scan: SimulatedScan) -> Floats:
    return np.arctan2(scan.xyz_m[:, 1], scan.xyz_m[:, 0])


@dataclass(frozen=True, kw_only=True)
class Fog(Fault):
    sensor_type = Lidar
    range_m: float = 15.0
    soft: bool = False
    """If so, returns thin out with range, and 37% are left at `range_m`."""
    closing_s: float = 0.0
    """How long it takes to close in from 60 m."""

    def _corrupt(self, sample: SimulatedScan, sensor: Lidar, count: int, sampler: Sampler) -> Sample:
        times_s = self.start_s - 1e-6, self.start_s + self.closing_s
        reach_m = np.interp(count / sensor.rate_hz, times_s, (60.0, self.range_m))
        depths = np.random.default_rng([count, 4]).exponential(size=len(sample.xyz_m)) if self.soft else 1.0
        return _without(sample, sensor, (np.linalg.norm(sample.xyz_m, axis=1) / reach_m) ** 3 > depths)


@dataclass(frozen=True, kw_only=True)
class BlindSector(Fault):
    """Something on the window. If it `returns`, the beams that it stops come back from 0.2 m."""

    sensor_type = Lidar
    middle_deg: float = 0.0
    """Anticlockwise from the bow."""
    width_deg: float = 90.0
    returns: bool = False

    def _corrupt(self, sample: SimulatedScan, sensor: Lidar, count: int, sampler: Sampler) -> Sample:
        def is_inside(scan: SimulatedScan) -> Flags:
            off_rad = np.abs((_azimuths_rad(scan) - math.radians(self.middle_deg) + math.pi) % math.tau - math.pi)
            return (off_rad < math.radians(self.width_deg / 2)) & scan.xyz_m.any(axis=1)

        scan = _without(sample, sensor, is_inside(sample))
        if not self.returns:
            return scan
        beams = sensor.beams(count / sensor.rate_hz).reshape(-1, 3)[::3]
        rings, offsets_s = np.zeros(len(beams), np.uint16), np.full(len(beams), 0.5 / sensor.rate_hz, np.float32)
        film = SimulatedScan("", 0, (0.2 * beams).astype(np.float32), None, rings, offsets_s)
        film = replace(film, sources=np.full(len(beams), WEATHER))
        return scan.joined(film.only(is_inside(film)))


@dataclass(frozen=True, kw_only=True)
class LostPackets(Fault):
    """A share of each scan is lost, at random or in one run. An organized cloud keeps their points, with time 0."""

    sensor_type = Lidar
    share: float = 1 / 3
    in_one_run: bool = False

    def _corrupt(self, sample: SimulatedScan, sensor: Lidar, count: int, sampler: Sampler) -> Sample:
        rng = np.random.default_rng([count, 5])
        is_lost = rng.random(_PACKETS_PER_SCAN) < self.share
        if self.in_one_run:
            is_lost = np.roll(np.arange(_PACKETS_PER_SCAN) < self.share * _PACKETS_PER_SCAN, rng.integers(1000))
        if sample.time_offset_s is None:
            turns = (0.5 - _azimuths_rad(sample) / math.tau) % 1
        else:
            turns = sample.time_offset_s.astype(np.float64) * sensor.rate_hz
        gone = is_lost[np.minimum((turns * _PACKETS_PER_SCAN).astype(int), _PACKETS_PER_SCAN - 1)]
        scan = _without(sample, sensor, gone)
        if sensor.organized and scan.time_offset_s is not None:
            return replace(scan, time_offset_s=scan.time_offset_s * ~gone)
        return scan


@dataclass(frozen=True, kw_only=True)
class NoPointTimes(Fault):
    sensor_type = Lidar

    def _corrupt(self, sample: SimulatedScan, sensor: Lidar, count: int, sampler: Sampler) -> Sample:
        return replace(sample, time_offset_s=None)


@dataclass(frozen=True, kw_only=True)
class Knocked(Fault):
    """The LiDAR does not sit where the rig says."""

    sensor_type: ClassVar[type[Instrument]] = Lidar
    roll_deg: float = 0.0
    pitch_deg: float = 0.0
    up_m: float = 0.0

    def _faulty_sample(self, sampler: Sampler, sensor: Instrument, count: int) -> Any:
        (roll_deg, pitch_deg, yaw_deg), (x_m, y_m, z_m) = sensor.rpy_deg, sensor.position_m
        rpy_deg = roll_deg + self.roll_deg, pitch_deg + self.pitch_deg, yaw_deg
        return sampler(replace(sensor, rpy_deg=rpy_deg, position_m=(x_m, y_m, z_m + self.up_m)), count)


@dataclass(frozen=True, kw_only=True)
class KnockedCamera(Knocked):
    sensor_type = Camera


@dataclass(frozen=True, kw_only=True)
class ImuClock(Fault):
    """The IMU's stamps are `ahead_s` later than the truth. At `start_s` its clock drifts there within a second."""

    sensor_type = Imu
    ahead_s: float = 0.1

    def _corrupt(self, sample: ImuSample, sensor: Imu, count: int, sampler: Sampler) -> Sample:
        share = min(count / sensor.rate_hz - self.start_s, 1.0) if self.start_s else 1.0
        return replace(sample, stamp_ns=sample.stamp_ns + round(share * self.ahead_s * 1e9))


@dataclass(frozen=True, kw_only=True)
class FrozenImu(Fault):
    """It repeats one orientation under new stamps, and gives no rates."""

    sensor_type = Imu

    def _corrupt(self, sample: ImuSample, sensor: Imu, count: int, sampler: Sampler) -> Sample | None:
        first = self._at_start(sampler, sensor)
        if first is None or first.orientation_xyzw is None:
            return None
        return ImuSample(sample.sensor, sample.stamp_ns, first.orientation_xyzw)


@dataclass(frozen=True, kw_only=True)
class DeadImu(Fault):
    sensor_type = Imu


@dataclass(frozen=True, kw_only=True)
class LostFix(Fault):
    """The receiver gives nothing, as under a bridge."""

    sensor_type = Gnss


@dataclass(frozen=True, kw_only=True)
class PositionJumps(Fault):
    """The position jumps to and fro."""

    sensor_type = Gnss
    jump_m: tuple[float, float] = (2.5, 0.0)
    every_s: float = 1.0

    def _corrupt(self, sample: NavigationFix, sensor: Gnss, count: int, sampler: Sampler) -> Sample:
        is_off = (count / sensor.rate_hz - self.start_s) // self.every_s % 2 == 0
        return _moved(sample, np.array(self.jump_m) * is_off)


@dataclass(frozen=True, kw_only=True)
class NoisyPosition(Fault):
    sensor_type = Gnss
    sigma_m: float = 0.5

    def _corrupt(self, sample: NavigationFix, sensor: Gnss, count: int, sampler: Sampler) -> Sample:
        return _moved(sample, np.random.default_rng([count, 6]).normal(0, self.sigma_m, 2))


@dataclass(frozen=True, kw_only=True)
class StoredFix(Fault):
    """Until `stop_s` the receiver gives the place where it was last switched off."""

    sensor_type = Gnss
    stop_s: float = 0.05
    off_m: tuple[float, float] = (0.0, -1_800_000.0)

    def _corrupt(self, sample: NavigationFix, sensor: Gnss, count: int, sampler: Sampler) -> Sample:
        return _moved(sample, np.array(self.off_m))


@dataclass(frozen=True, kw_only=True)
class FrozenFix(Fault):
    """It repeats one position under new stamps, and gives no velocity."""

    sensor_type = Gnss

    def _corrupt(self, sample: NavigationFix, sensor: Gnss, count: int, sampler: Sampler) -> Sample | None:
        first = self._at_start(sampler, sensor)
        return first and replace(sample, geodetic=first.geodetic, local_m=first.local_m, velocity_mps=None)


@dataclass(frozen=True, kw_only=True)
class FrozenHeading(Fault):
    sensor_type = Gnss

    def _corrupt(self, sample: NavigationFix, sensor: Gnss, count: int, sampler: Sampler) -> Sample | None:
        first = self._at_start(sampler, sensor)
        return first and replace(sample, heading_rad=first.heading_rad)


def _moved(fix: NavigationFix, by_m: Floats) -> NavigationFix:
    if fix.geodetic is None:
        return replace(fix, local_m=None if fix.local_m is None else fix.local_m + by_m)
    latitude_deg, longitude_deg = fix.geodetic.latitude_deg, fix.geodetic.longitude_deg
    east_deg, north_deg = (by_m / _METRES_PER_DEG / (math.cos(math.radians(latitude_deg)), 1)).tolist()
    return replace(fix, geodetic=LatLon(latitude_deg + north_deg, longitude_deg + east_deg))


def _either_way(rng: np.random.Generator, least: float, most: float) -> float:
    return float(rng.choice([-1, 1]) * rng.uniform(least, most))


def _any_way(rng: np.random.Generator, least: float, most: float) -> tuple[float, float]:
    size, angle_rad = rng.uniform(least, most), rng.uniform(0, math.tau)
    return size * math.cos(angle_rad), size * math.sin(angle_rad)


def _knocked(rng: np.random.Generator) -> Fault:
    roll_deg, pitch_deg = _any_way(rng, 1, 3)
    return Knocked(roll_deg=roll_deg, pitch_deg=pitch_deg)


RANDOM_FAULTS: dict[str, Callable[[np.random.Generator], Fault]] = {
    "fog": lambda rng: Fog(range_m=rng.uniform(8, 25), soft=rng.random() < 0.5, closing_s=rng.choice([0, 0, 3])),
    "blind-sector": lambda rng: BlindSector(middle_deg=rng.uniform(-60, 60), width_deg=rng.uniform(60, 140)),
    "fouled-window": lambda rng: BlindSector(
        middle_deg=rng.uniform(-60, 60), width_deg=rng.uniform(30, 140), returns=True
    ),
    "lost-packets": lambda rng: LostPackets(share=rng.uniform(0.15, 0.5), in_one_run=rng.random() < 0.5),
    "no-point-times": lambda _: NoPointTimes(),
    "mounting": _knocked,
    "imu-clock": lambda rng: ImuClock(ahead_s=_either_way(rng, 0.08, 0.3)),
    "frozen-imu": lambda _: FrozenImu(),
    "dead-imu": lambda _: DeadImu(),
    "position-jumps": lambda rng: PositionJumps(jump_m=_any_way(rng, 1, 6), every_s=rng.uniform(0.5, 2)),
    "noisy-position": lambda rng: NoisyPosition(sigma_m=rng.uniform(0.2, 0.7)),
    "frozen-fix": lambda _: FrozenFix(),
    "lost-fix": lambda _: LostFix(),
}
"""For each name, what draws that fault at a random strength."""


def random_faults(seed: int, names: Sequence[str], start_s: tuple[float, float]) -> dict[str, Fault]:
    """One or two of the named faults. Each begins at a random time within `start_s`, and lasts."""
    rng = np.random.default_rng([seed, 13])
    chosen = rng.choice(names, min(int(rng.integers(1, 3)), len(names)), replace=False).tolist()
    return {name: replace(RANDOM_FAULTS[name](rng), start_s=rng.uniform(*start_s)) for name in chosen}
