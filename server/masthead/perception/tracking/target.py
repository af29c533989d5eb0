"""One followed object: its motion, its shape, and the evidence that it is real."""

import math
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from masthead.geometry import Floats
from masthead.messages import SensorKind, TrackState
from masthead.perception.fusion import FusedObject
from masthead.perception.ownship import WorldChange
from masthead.perception.tracking.filter import Measurement, MotionFilter
from masthead.perception.tracking.measuring import spread_m2

_CONFIRMING_SCORE = 2.5
_NAMING_SCORE = 0.6
_MISS_PENALTY = 0.3
_WAVE_LIFE_S = 1.5  # weak evidence must outlast a wave's crest
_STRONG_EXISTENCE = 0.5
_MAX_COAST_S = 5.0
_MAX_DOPPLER_SURPRISE = 4.0
_SHORE_LENGTH_M = 40.0
_SHAPE_MEMORY_S = 2.0
_LENGTH_MEMORY_S = 10.0


class Target:
    outline_m: Floats
    """From its position."""
    _size: Floats  # length, width, yaw

    def __init__(self, track_id: int, fused: FusedObject, measured: Measurement, time_s: float) -> None:
        self.id = track_id
        self.filter = MotionFilter(measured)
        self.confirmed = False
        self.born_s = self.seen_s = time_s
        self.seen_by: dict[str, float] = {}
        self._votes: Counter[str] = Counter()
        self._score = 0.0
        self._hits = 0
        self._evidence = 0.0
        self._reach_m, self._shaped_s = 0.0, time_s
        self._take_shape(fused, time_s)
        self._count_hit(fused, time_s)

    @property
    def box(self) -> Floats:
        """As long as it has lately been seen to be."""
        return np.array([*self.filter.state[:2], self._reach_m, *self._size[1:]])

    @property
    def label(self) -> str:
        """The class with the most confidence behind it, once that is more than a glimpse."""
        return next((label for label, votes in self._votes.most_common(1) if votes >= _NAMING_SCORE), "")

    @property
    def spread_m2(self) -> Floats:
        return spread_m2(self._size) + np.eye(2) * (max(self._reach_m - self._size[0], 0) / 4) ** 2

    def hit(self, fused: FusedObject, measured: Measurement, time_s: float) -> None:
        if self.filter.doppler_surprise(measured) > _MAX_DOPPLER_SURPRISE:  # clutter beside it, or a flag
            measured = replace(measured, doppler=None)
        exact = fused.parts[0].viewpoint.kind is SensorKind.LIDAR
        if exact and self._exact:
            self._discount_change_of_shape(fused, measured)
        else:
            measured = replace(measured, covariance_m2=measured.covariance_m2 + self.spread_m2)
        self.filter.update(measured)
        if exact or time_s - self._shaped_s > _SHAPE_MEMORY_S or (not self._exact and fused.box[2] > self._size[0]):
            self._take_shape(fused, time_s)
        self._count_hit(fused, time_s)

    def miss(self, looking: Iterable[str]) -> None:
        """Only a sensor that has seen this target can miss it: the others may not cover it."""
        if any(sensor in self.seen_by for sensor in looking):
            self._score -= _MISS_PENALTY

    def moves_like(self, other: "Target") -> bool:
        difference_mps = self.filter.state[2:] - other.filter.state[2:]
        variance = np.trace(self.filter.covariance[2:, 2:] + other.filter.covariance[2:, 2:])
        return bool(difference_mps @ difference_mps < 1 + 4 * variance)

    def absorb(self, other: "Target") -> None:
        """The ID that the planner has known the longer lives on."""
        if other.confirmed and (not self.confirmed or other.born_s < self.born_s):
            self.id, self.born_s, self.confirmed = other.id, other.born_s, True
        self._reach_m = max(self._reach_m, other._reach_m)

    def carry(self, change: WorldChange) -> None:
        self.filter.carry(change)
        self.outline_m = self.outline_m @ change.rotation.T
        self._size[2] += math.atan2(change.rotation[1, 0], change.rotation[0, 0])

    def state(self, time_s: float, period_s: Callable[[str], float]) -> TrackState | None:
        """None once it is lost."""
        unseen_s = time_s - self.seen_s
        slowest_s = max(map(period_s, self.seen_by))
        if not self.confirmed:
            return TrackState.TENTATIVE if self._score > 0 and unseen_s < max(1.0, 2.5 * slowest_s) else None
        if unseen_s > max(min(2 + self.seen_s - self.born_s, _MAX_COAST_S), 4 * slowest_s):
            return None
        return TrackState.COASTING if unseen_s > max(0.25, 1.5 * slowest_s) else TrackState.CONFIRMED

    def _count_hit(self, fused: FusedObject, time_s: float) -> None:
        existence = fused.existence
        self._votes.update({seen.label: seen.score for seen in fused.recognitions})
        self._hits += 1
        self._evidence += existence
        self._score += existence
        self.seen_s = time_s
        self.seen_by = {name: when_s for name, when_s in self.seen_by.items() if time_s - when_s < _MAX_COAST_S}
        self.seen_by.update(dict.fromkeys(fused.sensors, time_s))
        strong = self._evidence / self._hits >= _STRONG_EXISTENCE
        if self._score >= _CONFIRMING_SCORE and (strong or time_s - self.born_s >= _WAVE_LIFE_S):
            self.confirmed = True

    def _take_shape(self, fused: FusedObject, time_s: float) -> None:
        self.outline_m = fused.outline_m - fused.box[:2]
        self._size = fused.box[2:].copy()
        self._reach_m = max(self._size[0], self._reach_m * math.exp((self._shaped_s - time_s) / _LENGTH_MEMORY_S))
        self._exact = fused.parts[0].viewpoint.kind is SensorKind.LIDAR
        self._shaped_s = time_s

    def _discount_change_of_shape(self, fused: FusedObject, measured: Measurement) -> None:
        """When more or less of an object comes into view its centre jumps, and that is not motion.

        Along each axis, the side that moved least is taken for the one that was seen both times.
        """
        yaw_rad = fused.box[4]
        axes = np.array([[math.cos(yaw_rad), math.sin(yaw_rad)], [-math.sin(yaw_rad), math.cos(yaw_rad)]])
        before_m = self.outline_m @ axes.T
        slack_m = np.abs(fused.box[2:4] - (before_m.max(axis=0) - before_m.min(axis=0))) / 2
        if fused.box[2] > _SHORE_LENGTH_M:  # both ends may be only where the view ends
            slack_m[0] = math.inf
        state = self.filter.state
        jump_m = axes @ (measured.position_m - state[:2] - measured.lead_s * state[2:])
        self.filter.shift(np.clip(jump_m, -slack_m, slack_m) @ axes)
