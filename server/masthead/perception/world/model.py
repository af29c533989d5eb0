"""Keeps the memory of the world through changes of position. It needs no tracks, so it runs beside the tracker."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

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
        self._last_placed: Motion | None = None  # the last that had a position
        self._was_placed = False
        self._scatter = PositionScatter()

    def update(self, inputs: MapInput) -> UpdatedMap:
        motion, own = inputs.motion, inputs.motion.own_ship
        scatter_m = self._scatter.update(motion, continues=self._was_placed and not inputs.change)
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
        """While the boat's own motion is not measured, each frame starts afresh. The map is set aside."""
        was_placed, self._was_placed = self._was_placed, motion.own_ship.position_valid
        if motion.own_ship.position_valid:
            last, self._last_placed = self._last_placed or motion, motion
            if was_placed and change and not _ends_drift(last, motion, change):
                self._anchored.carry(change)
            elif last.datum != motion.datum:
                self._anchored.forget()
        if motion.position_is_measured:
            return self._anchored
        self._adrift.forget()
        return self._adrift


def _ends_drift(last: Motion, motion: Motion, change: WorldChange) -> bool:
    """Whether a change only takes back the error of a position that was adrift. The map never had that error."""
    is_same_world = (last.datum, last.jump_count) == (motion.datum, motion.jump_count)
    return last.is_adrift and is_same_world and np.array_equal(change.rotation, np.eye(2))


def relearning_s(periods_s: Iterable[float]) -> float:
    """How long a new map needs until sensors with these periods have shown it all the obstacles in their view."""
    return in_sight_s(max(periods_s, default=0.0))
