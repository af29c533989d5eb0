"""The base class of all simulated sensors."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from masthead.geometry import Floats, Pose, rotation_from_rpy
from masthead.messages import Sample, Sensor, SensorKind
from masthead.sim.world import World

_RATE_STEP_S = 0.002


@dataclass(frozen=True, kw_only=True)
class Instrument(ABC):
    name: str
    position_m: tuple[float, float, float] = (0.0, 0.0, 0.0)
    rpy_deg: tuple[float, float, float] = (0.0, 0.0, 0.0)
    rate_hz: float
    delay_s: float = 0.0
    """The time from a sample's stamp to its delivery."""

    @abstractmethod
    def describe(self) -> Sensor:
        """Return this sensor's entry in the rig."""

    @abstractmethod
    def sample(self, world: World, stamp_ns: int, rng: np.random.Generator) -> Sample: ...

    @property
    def body_from_housing(self) -> Pose:
        return Pose(rotation_from_rpy(*np.radians(self.rpy_deg)), np.array(self.position_m, np.float64))

    def _sensor(self, kind: SensorKind, **keys: Any) -> Sensor:
        return Sensor(kind=kind, position_m=self.position_m, rpy_deg=self.rpy_deg, rate_hz=self.rate_hz, **keys)

    def _velocity_mps(self, world: World, time_s: float) -> Floats:
        before, after = (world.own_pose_at(time_s + side * _RATE_STEP_S).apply(self.position_m) for side in (-1, 1))
        return (after - before) / (2 * _RATE_STEP_S)
