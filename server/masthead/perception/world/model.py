"""Keeps the memory of the world through changes of position. It needs no tracks, so it runs beside the tracker."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from masthead.messages import Rig
from masthead.perception.config import PerceptionConfig
from masthead.perception.coverage import Coverage
from masthead.perception.measurements import Measurements
from masthead.perception.ownship import Motion, WorldChange
from masthead.perception.ownship.scatter import PositionScatter
from masthead.perception.world.memory import Memory, in_sight_s


@dataclass(frozen=True, eq=False)
class MapInput:
    motion: Motion
    change: WorldChange | None
    measurements: Sequence[Measurements]
    coverage: Sequence[Coverage]
    periods_s: Mapping[str, float]


@dataclass(frozen=True, eq=False)
class UpdatedMap:
    """The map with one frame's samples in it.

    `memory` is the map's own, and `GridMaker` adds the frame's tracks to it. So if either fails, reset both.
    """

    inputs: MapInput
    memory: Memory


class WorldMap:
    def __init__(self, rig: Rig, config: PerceptionConfig) -> None:
        self._rig, self._config = rig, config
        self._anchored = Memory(rig, config)
        self._last_anchored: Motion | None = None
        self._was_anchored = False
        self._scatter = PositionScatter()

    def update(self, inputs: MapInput) -> UpdatedMap:
        motion, own = inputs.motion, inputs.motion.own_ship
        scatter_m = self._scatter.update(motion, continues=self._was_anchored and not inputs.change)
        memory = self._memory_for(motion, inputs.change)
        memory.update(
            own.position_m,
            scatter_m * own.position_valid,
            motion.time_s,
            inputs.measurements,
            inputs.coverage,
            inputs.periods_s,
        )
        return UpdatedMap(inputs, memory)

    @cached_property
    def _adrift(self) -> Memory:
        return Memory(self._rig, self._config)

    def _memory_for(self, motion: Motion, change: WorldChange | None) -> Memory:
        """With no position, the boat's own motion is unknown, so each frame starts afresh. The map is set aside."""
        was_anchored, self._was_anchored = self._was_anchored, motion.own_ship.position_valid
        if not motion.own_ship.position_valid:
            self._adrift.forget()
            return self._adrift
        if was_anchored and change:
            self._anchored.carry(change)
        elif self._last_anchored and self._last_anchored.datum != motion.datum:
            self._anchored.forget()
        self._last_anchored = motion
        return self._anchored


def relearning_s(periods_s: Iterable[float]) -> float:
    """How long a new map needs until sensors with these periods have shown it all the obstacles in their view."""
    return in_sight_s(max(periods_s, default=0.0))
