"""Runs sensors in a world, each at its own rate and delay."""

import heapq
import zlib
from collections.abc import Iterable, Iterator, Mapping
from functools import partial

import numpy as np

from masthead.client import Synchronizer
from masthead.messages import Frame, HullBox, Rig, Sample
from masthead.sim.camera import Camera
from masthead.sim.faults import Fault
from masthead.sim.instrument import Instrument
from masthead.sim.lidar import Lidar
from masthead.sim.navigation import Gnss, Imu
from masthead.sim.radar import Radar
from masthead.sim.world import START_NS, World

_HULL_MARGIN_M = 0.1


def standard_sensors() -> list[Instrument]:
    return [Lidar(), Radar(), Camera(), Imu(), Gnss()]


class Simulator:
    """Generates samples. The same world, sensors and seed give the same ones, and sensors do not affect each other."""

    def __init__(
        self,
        world: World,
        sensors: Iterable[Instrument] | None = None,
        seed: int = 0,
        air_draught_m: float | None = None,
        faults: Iterable[Fault] = (),
    ) -> None:
        self.world = world
        self._sensors = list(standard_sensors() if sensors is None else sensors)
        self._seed, self._faults = seed, list(faults)
        hull = tuple(
            HullBox(
                min_m=tuple(solid.vertices_m.min(axis=0) - _HULL_MARGIN_M),
                max_m=tuple(solid.vertices_m.max(axis=0) + _HULL_MARGIN_M),
            )
            for solid in (world.own_shape.solids if world.own_shape else ())
        )
        described = {sensor.name: sensor.describe() for sensor in self._sensors}
        self.rig = Rig(sensors=described, hull=hull, air_draught_m=air_draught_m)

    def samples(self, duration_s: float, most: Mapping[str, int] | None = None) -> Iterator[Sample]:
        """Yield samples in the order of delivery. A sensor named in `most` stops after that many samples."""

        def schedule(index: int, sensor: Instrument) -> Iterator[tuple[float, int, int]]:
            due = round(duration_s * sensor.rate_hz)
            for count in range(min(due, (most or {}).get(sensor.name, due))):
                yield count / sensor.rate_hz + sensor.delay_s, index, count

        for _, index, count in heapq.merge(*(schedule(*pair) for pair in enumerate(self._sensors))):
            sensor, sampler = self._sensors[index], self._sample
            for fault in self._faults:
                sampler = partial(fault.sample, sampler)
            if sample := sampler(sensor, count):
                yield sample

    def _sample(self, sensor: Instrument, count: int) -> Sample | None:
        rng = np.random.default_rng([self._seed, zlib.crc32(sensor.name.encode()), count])
        return sensor.sample(self.world, START_NS + round(count / sensor.rate_hz * 1e9), rng)

    def frames(self, duration_s: float) -> Iterator[Frame]:
        return Synchronizer(self.rig).frames(self.samples(duration_s))
