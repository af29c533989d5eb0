"""Predict, associate, update, delete, initiate."""

import itertools
import math
from collections.abc import Callable

import numpy as np

from masthead.messages import TrackState
from masthead.perception.fusion import FusedObject
from masthead.perception.look import Look
from masthead.perception.ownship import WorldChange
from masthead.perception.shapes import nearest_boxes
from masthead.perception.tracking.association import associate
from masthead.perception.tracking.filter import Measurement, motion_model
from masthead.perception.tracking.measuring import measure, spread_m2
from masthead.perception.tracking.target import Target

MAX_TRACKS = 2000
_ACCELERATION_M2PS3 = 0.15
_DOUBLE_AFTER_S = 0.15


class Tracker:
    def __init__(self, period_s: Callable[[str], float]) -> None:
        """`period_s` gives a sensor's time between looks."""
        self.targets: dict[Target, TrackState] = {}
        self._period_s = period_s
        self._ids = itertools.count(1)
        self._time_s = 0.0

    def step(
        self, time_s: float, objects: list[FusedObject], looks: list[Look], change: WorldChange | None
    ) -> dict[FusedObject, int]:
        """Returns the ID of the track that each object fed."""
        self._predict(time_s, change)
        measured = {fused: measure(fused, time_s) for fused in objects if fused.tracked}
        pairs = self._associate(measured)
        looking = {look.viewpoint.sensor for look in looks}
        for target in self.targets:
            if target in pairs:
                target.hit(pairs[target], measured[pairs[target]], time_s)
            else:
                target.miss(looking)
        self.targets = {t: state for t in self.targets if (state := t.state(time_s, self._period_s))}
        self._drop_doubles(time_s)
        ids = {fused: target.id for target, fused in pairs.items() if target in self.targets}
        return ids | self._initiate({fused: m for fused, m in measured.items() if fused not in ids}, time_s)

    def _predict(self, time_s: float, change: WorldChange | None) -> None:
        model = motion_model(time_s - self._time_s, _ACCELERATION_M2PS3)
        self._time_s = time_s
        for target in self.targets:
            if change is not None:
                target.carry(change)
            target.filter.predict(*model)

    def _associate(self, measured: dict[FusedObject, Measurement]) -> dict[Target, FusedObject]:
        targets, objects = list(self.targets), list(measured)
        if not targets or not objects:
            return {}
        lead_s = float(np.median([m.lead_s for m in measured.values()]))
        states = np.array([target.filter.state for target in targets])
        pairs = associate(
            states[:, :2] + lead_s * states[:, 2:],
            np.array([target.filter.covariance[:2, :2] + target.spread_m2 for target in targets]),
            [target.confirmed for target in targets],
            np.array([m.position_m for m in measured.values()]),
            np.array([m.covariance_m2 + spread_m2(fused.box[2:]) for fused, m in measured.items()]),
        )
        return {targets[row]: objects[column] for row, column in pairs}

    def _drop_doubles(self, time_s: float) -> None:
        """A target that was missed, and lies on one that was seen and moves alike, is the same object."""
        seen = [target for target in self.targets if target.seen_s == time_s]
        missed = [target for target in self.targets if time_s - target.seen_s > _DOUBLE_AFTER_S]
        if not seen or not missed:
            return
        reach_m = np.array([math.sqrt(np.trace(target.filter.covariance[:2, :2])) for target in missed])
        owners = nearest_boxes(np.array([t.box for t in missed]), reach_m, np.array([t.box for t in seen]))
        for target, owner in zip(missed, owners.tolist(), strict=True):
            if owner >= 0 and target.moves_like(seen[owner]):
                seen[owner].absorb(target)
                del self.targets[target]

    def _initiate(self, unmatched: dict[FusedObject, Measurement], time_s: float) -> dict[FusedObject, int]:
        """An object that lies on a confirmed target, within its own error, is one more part of that."""
        if not unmatched:
            return {}
        confirmed = [target for target, state in self.targets.items() if state is TrackState.CONFIRMED]
        owners = nearest_boxes(
            np.array([fused.box for fused in unmatched]),
            np.array([2 * np.linalg.det(m.covariance_m2) ** 0.25 for m in unmatched.values()]),
            np.array([target.box for target in confirmed]).reshape(-1, 5),
        )
        ids = {}
        for (fused, measured), owner in zip(unmatched.items(), owners.tolist(), strict=True):
            if owner >= 0 and fused.box[2] <= confirmed[owner].box[2] + 1:
                ids[fused] = confirmed[owner].id
            elif len(self.targets) < MAX_TRACKS:
                target = Target(next(self._ids), fused, measured, time_s)
                self.targets[target] = TrackState.TENTATIVE
                ids[fused] = target.id
        return ids
