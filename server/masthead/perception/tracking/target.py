"""One followed object: its motion, its size, its class, and the evidence that it is real."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from masthead.engines.ran import Memory
from masthead.geometry import Floats
from masthead.perception.fusion import FusedObject
from masthead.perception.measurements import ANONYMOUS, Shape
from masthead.perception.ownship import WorldChange
from masthead.perception.tracking.extent import Extent
from masthead.perception.tracking.filter import Measurement, MotionFilter
from masthead.perception.tracking.life import Life
from masthead.perception.tracking.measuring import ellipse
from masthead.perception.tracking.shadows import Shadows

_NAMING_SCORE = 0.6
_VESSELS = ("ship", "boat", "vessel")
_MAX_DOPPLER_SURPRISE = 4.0
SHORE_LENGTH_M = 20.0
_SHAPE_MEMORY_S = 2.0
_DRIFT_M2PS, _DRIFT_PER_S = 0.002, 2e-4  # the second is times the square of the length
_RESET_SHARE = 0.7
_COARSE_SHARE = 0.25  # of its size: how far from the centre a radar's few returns may lie


class Target:
    def __init__(self, track_id: int, fused: FusedObject, measured: Measurement, time_s: float) -> None:
        self.id = track_id
        self.extent = Extent(fused.box)
        self.filter = MotionFilter(replace(measured, covariance_m2=measured.covariance_m2 + self.extent.spread_m2(0.1)))
        self.life = Life(time_s)
        self.memories: dict[str, tuple[float, Memory]] = {}
        """For each association network, when it last learnt and what it then knew."""
        self.last_seen: tuple[float, Floats] | None = None
        """When and where, for the network that learns its motion."""
        self.bearing_s = -math.inf
        """When a bearing alone last updated it."""
        self.outline_m = fused.outline_m - fused.box[:2]
        """From its position."""
        self.outlined_s = time_s if fused.shape is Shape.OUTLINE else -math.inf
        self.observation = fused.parts[0]
        """The one that last set its outline."""
        self.identity = ANONYMOUS
        self._votes: dict[str, float] = defaultdict(float)
        self._count(fused, time_s)

    @property
    def box(self) -> tuple[float, ...]:
        return self.extent.box_at(*self.filter.state.tolist()[:2])

    @property
    def label(self) -> str:
        """The class with the most confidence behind it, once that is more than a glimpse."""
        best = max(self._votes, key=self._votes.__getitem__, default="")
        return best if best and self._votes[best] >= _NAMING_SCORE else ""

    @property
    def is_shore(self) -> bool:
        """Long, at rest, and not known for a vessel."""
        return self.extent.length_m > SHORE_LENGTH_M and self.filter.resting > 0.5 and self.label not in _VESSELS

    def moves_apart_from(self, measured: Measurement) -> bool:
        return self.filter.doppler_surprise(measured) > _MAX_DOPPLER_SURPRISE

    def predict(self, step_s: float, change: WorldChange | None) -> None:
        if change is not None:
            self.filter.carry(change)
            self.outline_m = self.outline_m @ change.rotation.T
            self.extent.yaw_rad += math.atan2(change.rotation[1, 0], change.rotation[0, 0])
            self.last_seen = None  # the network's history is in the old world
        self.filter.predict(step_s, _DRIFT_M2PS + _DRIFT_PER_S * min(self.extent.length_m, SHORE_LENGTH_M) ** 2)

    def hit(
        self, fused: FusedObject, measured: Measurement, time_s: float, shadows: Mapping[str, Shadows], shared: bool
    ) -> None:
        """A `shared` object holds another target too."""
        if self.moves_apart_from(measured):  # clutter beside it, or a flag
            measured = replace(measured, doppler=None)
        self._align(fused, shared)
        if fused.shape is Shape.OUTLINE:
            place_m, covariance_m2 = self._fit_outline(fused, measured, time_s, shadows, shared)
        elif fused.shape is Shape.BOX:  # Its centre is reported, so the size adds no error.
            place_m, covariance_m2 = measured.position_m, np.zeros((2, 2))
        else:
            place_m, covariance_m2 = measured.position_m, self.extent.spread_m2(_COARSE_SHARE)
        self.filter.update(
            Measurement(
                place_m,
                measured.covariance_m2 + covariance_m2,
                measured.lead_s,
                measured.doppler,
                measured.velocity_mps,
            )
        )

        center_m = self.filter.position_at(measured.lead_s)
        if fused.shape is Shape.OUTLINE and not shared:
            self.outline_m, self.observation = fused.outline_m - center_m, fused.parts[0]
        elif time_s - self.outlined_s > _SHAPE_MEMORY_S:
            if fused.shape is Shape.BOX:
                self.extent = Extent(fused.box)
            else:
                sigma_m = math.sqrt(measured.covariance_m2[0, 0] + measured.covariance_m2[1, 1])
                self.extent.span(fused.outline_m - center_m, sigma_m)
            self.outline_m, self.observation = self.extent.corners_m(), fused.parts[0]
        self._count(fused, time_s)

    def absorb(self, other: "Target", *, grow: bool) -> None:
        """The ID that the planner has known the longer lives on."""
        if other.life.confirmed and (not self.life.confirmed or other.life.born_s < self.life.born_s):
            self.id, self.life.born_s, self.life.confirmed = other.id, other.life.born_s, True
        self.identity = other.identity.updated_by(self.identity)
        for label, votes in other._votes.items():
            self._votes[label] += votes
        if grow:
            center_m = self.filter.state[:2]
            self.filter.shift(self.extent.cover(other.extent.corners_m() + other.filter.state[:2], center_m))
            self.outline_m = self.extent.corners_m()

    def _align(self, fused: FusedObject, shared: bool) -> None:
        """By its outline where that shows most of it, else along its course.

        The course must not turn a long box that is in plain view: its ends would swing, and be taken for a turn.
        """
        vx, vy = self.filter.state[2:4].tolist()
        under_way = vx * vx + vy * vy > 0.5 + 25 * (self.filter.covariance[2, 2] + self.filter.covariance[3, 3])
        length_m, plain = fused.box[2], not shared and fused.box[2] > 0.7 * self.extent.length_m
        if under_way and not (plain and length_m > SHORE_LENGTH_M):
            self.extent.turn_towards(math.atan2(vy, vx), 0.3 / (1 + self.extent.length_m / SHORE_LENGTH_M) ** 2)
        elif plain and length_m > 1.0:
            self.extent.turn_towards(fused.box[4], 0.3 if under_way else 0.1)

    def _fit_outline(
        self, fused: FusedObject, measured: Measurement, time_s: float, shadows: Mapping[str, Shadows], shared: bool
    ) -> tuple[Floats, Floats]:
        first, self.outlined_s = self.outlined_s == -math.inf, time_s
        center_m = self.filter.position_at(measured.lead_s)
        if first:  # what a radar made of its size and centre is worth nothing beside this
            self.extent = Extent(fused.box)
            self.filter.shift(fused.box[:2] - center_m)
            return fused.box[:2], ellipse(0.1, 0.1, 0.0)
        doubt_m2 = self.filter.covariance[:2, :2] + measured.covariance_m2
        sensor = fused.viewpoint.sensor
        place_m, covariance_m2, shift_m = self.extent.fit(fused.outline_m, center_m, doubt_m2, shadows[sensor], shared)
        self.filter.shift(shift_m)
        if (
            self.extent.length_m > SHORE_LENGTH_M
            and fused.box[2] < _RESET_SHARE * self.extent.length_m
            and self.filter.resting > 0.2
        ):
            # A shore has no size to remember: it is whatever stretch is in view.
            self.extent = Extent(fused.box)
            self.filter.shift(fused.box[:2] - place_m)
            return fused.box[:2], covariance_m2
        return place_m, covariance_m2

    def _count(self, fused: FusedObject, time_s: float) -> None:
        for seen in fused.recognitions:
            self._votes[seen.label] += seen.score
        if (identity := fused.identity) is not ANONYMOUS:
            self.identity = self.identity.updated_by(identity)
        self.life.hit(time_s, fused.newest_s, fused.sensors, fused.existence)
