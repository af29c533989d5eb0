"""Simulated frames to score on: one from each of many worlds, through five kinds of LiDAR."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from masthead.evaluation.case import IGNORED, UNLABELLED, Case
from masthead.evaluation.outlines import OpenWater
from masthead.geometry import Floats
from masthead.messages import Frame
from masthead.sim import (
    Camera,
    Gnss,
    Imu,
    Lidar,
    SimulatedImage,
    SimulatedScan,
    Simulator,
    World,
    fleet,
    harbours,
    scenarios,
)
from masthead.sim.lidar import MIRROR
from masthead.sim.solids import gap_m
from masthead.sim.world import seconds

FIRST_UNSEEN_SEED = 200_000
"""The first held-out seed. The detector was tuned and debugged on lower seeds."""

_LIDARS = ("16", "64", "128", "paper", "rosette", "64")
_HEIGHTS_M = (1.6, 2.0, 2.6, 2.0, 1.8, 2.2, 3.0)
_ADJACENT_EVERY, _MARINA_EVERY = 5, 11
_SMALL_KINDS = ("swimmer", "kayak", "buoy", "debris", "pole")
_CLEAR_M = 1.5


@dataclass(frozen=True, eq=False)
class SimulatedCase(Case):
    world: World
    time_s: float
    """The time of the middle of the sweep."""
    image: SimulatedImage

    def water_under_m2(self, outline_m: Floats) -> float:
        return self._open_water.under_m2(outline_m)

    @cached_property
    def _open_water(self) -> OpenWater:
        return OpenWater(self.world, self.time_s)


def simulated_case(seed: int) -> SimulatedCase:
    model, adjacent = _LIDARS[seed % len(_LIDARS)], seed % _ADJACENT_EVERY == 0
    in_marina = seed % _MARINA_EVERY == 0 and not adjacent
    lidar = Lidar.preset(model, position_m=(0, 0, _HEIGHTS_M[seed % len(_HEIGHTS_M)]))
    world = harbours.marina(seed) if in_marina else scenarios.assorted(seed, adjacent=adjacent, fov_deg=lidar.fov_deg)
    simulator = Simulator(world, [lidar, Camera(), Imu(), Gnss()], seed)
    samples = list(simulator.samples(0.3, most={lidar.name: 1, "camera": 1}))
    scan = next(sample for sample in samples if isinstance(sample, SimulatedScan))
    time_s = seconds(scan.stamp_ns) + 0.5 / lidar.rate_hz
    conditions = {
        "reflection": world.sea.wave_height_m <= 0.05,
        "waves": world.sea.wave_height_m > 0.2,
        "rain": world.weather.rain_returns > 0,
        "underexposure": world.weather.exposure < 0.5,
        "overexposure": world.weather.exposure > 1.5,
        "adjacent objects": adjacent,
        "marina": in_marina,
        f"LiDAR {model}": True,
    }
    centers_m = [
        np.full(2, np.nan) if body.shape.kind in fleet.SHORES else body.truth_at(world.sea, time_s).position_m
        for body in world.bodies
    ]
    return SimulatedCase(
        rig=simulator.rig,
        frame=Frame.of(scan.stamp_ns, samples),
        sources=np.where(scan.sources == MIRROR, IGNORED, np.maximum(scan.sources, UNLABELLED)),
        centers_m=np.reshape(centers_m, (-1, 2)),
        conditions=frozenset(name for name, holds in conditions.items() if holds),
        complete=True,
        small=_small_and_clear(world, time_s),
        world=world,
        time_s=time_s,
        image=next(sample for sample in samples if isinstance(sample, SimulatedImage)),
    )


def _small_and_clear(world: World, time_s: float) -> frozenset[int]:
    large_m = [body.outline_at(time_s) for body in world.bodies if body.shape.kind not in _SMALL_KINDS]
    return frozenset(
        index
        for index, body in enumerate(world.bodies)
        if body.shape.kind in _SMALL_KINDS and all(gap_m(body.outline_at(time_s), m) >= _CLEAR_M for m in large_m)
    )
