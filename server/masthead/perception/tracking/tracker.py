"""Predict, associate, update, delete, initiate."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from masthead.engines.ran import Rans
from masthead.geometry import Floats
from masthead.messages import SensorKind, TrackState
from masthead.perception.config import Association
from masthead.perception.fusion import FusedObject, joined
from masthead.perception.look import Look
from masthead.perception.ownship import WorldChange
from masthead.perception.tracking import parts
from masthead.perception.tracking.association import Candidates, assign, gate
from masthead.perception.tracking.bearings import apply_bearings
from masthead.perception.tracking.chains import find_chains
from masthead.perception.tracking.filter import Measurement
from masthead.perception.tracking.life import Life
from masthead.perception.tracking.measuring import ellipse, measure
from masthead.perception.tracking.recall import Recall
from masthead.perception.tracking.shadows import Shadows
from masthead.perception.tracking.target import SHORE_LENGTH_M, Target

MAX_TRACKS = 2000
_TENTATIVE_COST, _YOUNG_COST, _YOUNG_S = 10.0, 4.0, 20.0
_SPREAD_SHARE, _SPREAD_M = 0.2, 0.25  # how far from its centre a view of only part of a thing may lie


@dataclass(frozen=True, eq=False)
class Round:
    """All that one frame tells the tracker."""

    time_s: float
    objects: list[FusedObject]
    looks: list[Look]
    change: WorldChange | None = None
    own_mps: Floats | None = None


class Tracker:
    def __init__(
        self, period_s: Callable[[str], float], rans: Rans | None = None, association: Association = "both"
    ) -> None:
        """`period_s` gives a sensor's time between looks. With no `rans`, the Kalman filter alone associates."""
        self.targets: dict[Target, TrackState] = {}
        self.period_s = period_s
        self._recall = Recall(rans, association)
        self._ids = itertools.count(1)
        self.last_round = Round(0.0, [], [])

    @property
    def _time_s(self) -> float:
        return self.last_round.time_s

    def step(self, news: Round) -> dict[FusedObject, int]:
        """Returns the ID of the track that each object fed."""
        for target in self.targets:
            target.predict(news.time_s - self._time_s, news.change)
        self.last_round = news
        things = find_chains(
            [fused for fused in news.objects if fused.tracked], partial(parts.known_apart, self.targets)
        )
        measured = {fused: measure(fused, news.time_s) for fused in things}
        pairs = self._associate(measured)
        owners = {fused: target for target, fused in pairs.items()}
        spare = {fused: measurement for fused, measurement in measured.items() if fused not in owners}
        owners |= parts.owners_of_parts(spare, pairs)
        self._update(pairs, owners, measured, news.looks)
        heirs = self._delete()
        owners |= self._initiate({fused: measurement for fused, measurement in spare.items() if fused not in owners})
        return {piece: heirs.get(target, target).id for fused, target in owners.items() for piece in things[fused]}

    def forget(self) -> None:
        """Ends every track. Their IDs are not used again."""
        self.targets = {}

    def _associate(self, measured: dict[FusedObject, Measurement]) -> dict[Target, FusedObject]:
        targets, objects = list(self.targets), list(measured.items())
        if not targets or not objects:
            return {}
        lead_s = float(np.median([measurement.lead_s for _, measurement in objects]))
        spreads_m2 = [
            ellipse(_SPREAD_M + _SPREAD_SHARE * length_m, _SPREAD_M + _SPREAD_SHARE * width_m, yaw_rad)
            for _, _, length_m, width_m, yaw_rad in (fused.box.tolist() for fused in measured)
        ]
        candidates = gate(
            np.array([target.filter.position_at(lead_s) for target in targets]),
            np.array([t.filter.covariance[:2, :2] + t.extent.spread_m2(_SPREAD_SHARE) for t in targets]),
            np.array([measurement.position_m for _, measurement in objects]),
            np.array([measurement.covariance_m2 for _, measurement in objects]) + spreads_m2,
        )
        cost = self._recall.weigh(candidates, targets, objects, self._time_s)
        cost += _size_costs(candidates, targets, objects)
        cost += np.array([_youth_cost(target.life) for target in targets])[candidates.target]
        return {
            targets[row]: objects[column][0] for row, column in assign(candidates, cost, len(targets), len(objects))
        }

    def _update(
        self,
        pairs: dict[Target, FusedObject],
        owners: dict[FusedObject, Target],
        measured: dict[FusedObject, Measurement],
        looks: list[Look],
    ) -> None:
        own_mps = np.zeros(2) if self.last_round.own_mps is None else self.last_round.own_mps.copy()
        lidars = [look for look in looks if look.viewpoint.kind is SensorKind.LIDAR]
        shadows = {look.viewpoint.sensor: Shadows.of(look, own_mps) for look in lidars}
        missed = [target for target in self.targets if target not in pairs]
        covered = parts.covered([target for target in missed if target.life.confirmed], pairs)
        sharing, pieces = set(covered.values()), {target: [fused] for target, fused in pairs.items()}
        for fused, target in owners.items():
            if fused is not pairs[target] and fused.kind is pairs[target].kind:
                pieces[target].append(fused)
        for target, found in pieces.items():
            whole = joined(found)
            measurement = measured.get(whole) or measure(whole, self._time_s)
            target.hit(whole, measurement, self._time_s, shadows, target in sharing)
        self._recall.learn([(target, fused, measured[fused]) for target, fused in pairs.items()], self._time_s)
        for target in missed:
            if target not in covered:
                target.life.miss([look.viewpoint.sensor for look in looks if _could_see(look, target, shadows)])
        for target in parts.echoes(list(self.targets), self._time_s) + parts.riders(list(self.targets)):
            target.life.doubt()
        for look in looks:
            if len(look.bearings_rad):
                apply_bearings([target for target in self.targets if target.life.confirmed], look, self._time_s)

    def _delete(self) -> dict[Target, Target]:
        """Returns the target that each double lives on in."""
        self.targets = {t: state for t in self.targets if (state := t.life.state(self._time_s, self.period_s))}
        heirs: dict[Target, Target] = {}
        targets = list(self.targets)
        for grow, found in ((False, parts.doubles(targets, self._time_s)), (True, parts.in_company(targets))):
            for kept, other in found:
                if kept in self.targets and other in self.targets and other not in heirs.values():
                    kept.absorb(other, grow=grow)
                    heirs[other] = kept
                    del self.targets[other]
        return heirs

    def _initiate(self, unmatched: dict[FusedObject, Measurement]) -> dict[FusedObject, Target]:
        born = {}
        for fused, measured in itertools.islice(unmatched.items(), MAX_TRACKS - len(self.targets)):
            born[fused] = target = Target(next(self._ids), fused, measured, self._time_s)
            self.targets[target] = TrackState.TENTATIVE
        self._recall.learn([(target, fused, unmatched[fused]) for fused, target in born.items()], self._time_s)
        return born


def _youth_cost(life: Life) -> float:
    """A new track must not steal from one that has long been known."""
    return _YOUNG_COST * math.exp((life.born_s - life.seen_s) / _YOUNG_S) if life.confirmed else _TENTATIVE_COST


def _size_costs(
    candidates: Candidates, targets: list[Target], objects: Sequence[tuple[FusedObject, Measurement]]
) -> Floats:
    """A long target's gate holds all that floats near it. It prefers its own size, and refuses what moves apart."""
    costs, long_m = np.zeros(len(candidates.cost)), np.array([target.extent.length_m for target in targets])
    for index in np.flatnonzero(long_m[candidates.target] > SHORE_LENGTH_M).tolist():
        target, (fused, measured) = targets[candidates.target[index]], objects[candidates.object[index]]
        shorter = max(math.log(target.extent.length_m / (fused.box[2] + 2)), 0.0)
        shorter *= fused.kind is not SensorKind.CONTACTS  # a plot has no size
        costs[index] = math.inf if shorter > 1 and target.moves_apart_from(measured) else 2 * shorter
    return costs


def _could_see(look: Look, target: Target, shadows: Mapping[str, Shadows]) -> bool:
    """Only a sensor that has seen a target can miss it. One that is not yet confirmed gets no benefit of the doubt."""
    view, position_m = look.viewpoint, target.filter.state[:2]
    if view.sensor not in target.life.seen_by or not target.life.confirmed:
        return view.sensor in target.life.seen_by
    if look.sweep and look.sweep.half_width_rad:
        x_m, y_m = position_m - view.position_m
        if abs(math.remainder(math.atan2(y_m, x_m) - look.sweep.middle_rad, math.tau)) > look.sweep.half_width_rad:
            return False
        if view.kind is SensorKind.CONTACTS and math.hypot(x_m, y_m) > look.sweep.range_m:
            return False
    return not any(shade.hides(position_m, target.extent.length_m / 2) for shade in shadows.values())
