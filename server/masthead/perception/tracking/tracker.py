"""Predict, associate, update, delete, initiate."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from masthead.engines.ran import Rans
from masthead.geometry import Floats
from masthead.messages import Track, TrackState
from masthead.perception.config import Association
from masthead.perception.coverage import Coverage
from masthead.perception.fusion import FusedObject, joined
from masthead.perception.measurements import Identity, Measurements, Shape
from masthead.perception.ownship import Motion, WorldChange
from masthead.perception.tracking import parts
from masthead.perception.tracking.association import Candidates, assign, gate
from masthead.perception.tracking.bearings import apply_bearings
from masthead.perception.tracking.chains import find_chains
from masthead.perception.tracking.filter import Measurement
from masthead.perception.tracking.learned import LearnedAssociation
from masthead.perception.tracking.life import Life
from masthead.perception.tracking.measuring import ellipse, measure
from masthead.perception.tracking.report import report_tracks
from masthead.perception.tracking.shadows import Shadows
from masthead.perception.tracking.target import SHORE_LENGTH_M, Target

MAX_TRACKS = 2000
_TENTATIVE_COST, _YOUNG_COST, _YOUNG_S = 10.0, 4.0, 20.0
_SAME_IDENTITY_COST = -20.0  # It outweighs any difference in position within the gate.
_SPREAD_SHARE, _SPREAD_M = 0.2, 0.25  # how far from its centre a view of only part of a thing may lie


@dataclass(frozen=True, eq=False)
class TrackerInput:
    """All that one frame tells the tracker."""

    motion: Motion
    change: WorldChange | None
    objects: list[FusedObject]
    measurements: Sequence[Measurements]
    coverage: Sequence[Coverage]
    periods_s: Mapping[str, float]
    """Each sensor's time between samples."""


@dataclass(frozen=True, eq=False)
class TrackerOutput:
    tracks: tuple[Track, ...] = ()
    track_ids: Mapping[FusedObject, int] = field(default_factory=dict)
    """The track that each object fed."""


class Tracker:
    def __init__(self, rans: Rans | None, association: Association, ids: Iterator[int] | None = None) -> None:
        """With no `rans`, the Kalman filter alone associates. `ids` lets a new tracker continue an old one's IDs."""
        self.targets: dict[Target, TrackState] = {}
        self._learned = LearnedAssociation(rans, association)
        self._ids = ids or itertools.count(1)
        self._time_s = 0.0

    def step(self, given: TrackerInput) -> TrackerOutput:
        motion = given.motion
        for target in self.targets:
            target.predict(motion.time_s - self._time_s, given.change)
        self._time_s = motion.time_s
        chains = find_chains([o for o in given.objects if o.tracked], partial(parts.known_apart, self.targets))
        measured = {fused: measure(fused, motion.time_s) for fused in chains}
        pairs = self._associate(measured)
        owners = {fused: target for target, fused in pairs.items()}
        spare = {fused: measurement for fused, measurement in measured.items() if fused not in owners}
        owners |= parts.owners_of_parts(spare, pairs)
        self._update(pairs, owners, measured, given)
        heirs = self._delete(given.periods_s)
        owners |= self._initiate({fused: measurement for fused, measurement in spare.items() if fused not in owners})
        owners = {fused: heirs.get(target, target) for fused, target in owners.items()}
        self._keep_identities_unique(owners)
        return TrackerOutput(
            report_tracks(self.targets, motion.time_s, motion.own_ship, motion.north_up),
            {piece: target.id for fused, target in owners.items() for piece in chains[fused]},
        )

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
        cost = self._learned.weigh(candidates, targets, objects, self._time_s)
        cost += _size_costs(candidates, targets, objects)
        cost += _identity_costs(candidates, targets, objects)
        cost += np.array([_youth_cost(target.life) for target in targets])[candidates.target]
        return {
            targets[row]: objects[column][0] for row, column in assign(candidates, cost, len(targets), len(objects))
        }

    def _update(
        self,
        pairs: dict[Target, FusedObject],
        owners: dict[FusedObject, Target],
        measured: dict[FusedObject, Measurement],
        given: TrackerInput,
    ) -> None:
        own_mps = np.zeros(2) if (velocity_mps := given.motion.own_ship.velocity_mps) is None else velocity_mps.copy()
        shadows = {scan.viewpoint.sensor: Shadows.of(scan, own_mps) for scan in given.measurements if scan.dense}
        missed = [target for target in self.targets if target not in pairs]
        covered = parts.covered([target for target in missed if target.life.confirmed], pairs)
        sharing, pieces = set(covered.values()), {target: [fused] for target, fused in pairs.items()}
        for fused, target in owners.items():
            if fused is not pairs[target] and fused.shape is pairs[target].shape:
                pieces[target].append(fused)
        for target, found in pieces.items():
            whole = joined(found)
            measurement = measured.get(whole) or measure(whole, self._time_s)
            target.hit(whole, measurement, self._time_s, shadows, target in sharing)
        self._learned.learn([(target, fused, measured[fused]) for target, fused in pairs.items()], self._time_s)
        for target in missed:
            if target not in covered:
                target.life.miss([each.sensor for each in given.coverage if _could_see(each, target, shadows)])
        for target in parts.echoes(list(self.targets), self._time_s) + parts.riders(list(self.targets)):
            target.life.doubt()
        for scan in given.measurements:
            if len(scan.bearings_rad):
                apply_bearings([target for target in self.targets if target.life.confirmed], scan, self._time_s)

    def _delete(self, periods_s: Mapping[str, float]) -> dict[Target, Target]:
        """Returns the target that each double lives on in."""
        self.targets = {t: state for t in self.targets if (state := t.life.state(self._time_s, periods_s))}
        heirs: dict[Target, Target] = {}
        targets = list(self.targets)
        for grow, found in ((False, parts.doubles(targets, self._time_s)), (True, parts.in_company(targets))):
            for kept, other in found:
                alive = kept in self.targets and other in self.targets and other not in heirs.values()
                if alive and not kept.identity.conflicts_with(other.identity):
                    kept.absorb(other, grow=grow)
                    heirs[other] = kept
                    del self.targets[other]
        return heirs

    def _initiate(self, unmatched: dict[FusedObject, Measurement]) -> dict[FusedObject, Target]:
        born = {}
        for fused, measured in itertools.islice(unmatched.items(), MAX_TRACKS - len(self.targets)):
            born[fused] = target = Target(next(self._ids), fused, measured, self._time_s)
            self.targets[target] = TrackState.TENTATIVE
        self._learned.learn([(target, fused, unmatched[fused]) for fused, target in born.items()], self._time_s)
        return born

    def _keep_identities_unique(self, owners: Mapping[FusedObject, Target]) -> None:
        """An MMSI belongs to the track that its newest report fed."""
        holders = {mmsi: target for fused, target in owners.items() if (mmsi := fused.identity.mmsi) is not None}
        for target in self.targets if holders else ():
            if target.identity.mmsi is not None and holders.get(target.identity.mmsi, target) is not target:
                target.identity = Identity()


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
        shorter *= fused.shape is not Shape.POINT
        costs[index] = math.inf if shorter > 1 and target.moves_apart_from(measured) else 2 * shorter
    return costs


def _identity_costs(
    candidates: Candidates, targets: list[Target], objects: Sequence[tuple[FusedObject, Measurement]]
) -> Floats:
    """An object with an MMSI prefers the track with the same one, and never feeds a track with another."""
    of_targets = np.array([target.identity.mmsi or 0 for target in targets])[candidates.target]
    of_objects = np.array([fused.identity.mmsi or 0 for fused, _ in objects])[candidates.object]
    costs = np.where(of_targets == of_objects, _SAME_IDENTITY_COST, math.inf)
    return np.where((of_targets > 0) & (of_objects > 0), costs, 0.0)


def _could_see(coverage: Coverage, target: Target, shadows: Mapping[str, Shadows]) -> bool:
    """Only a sensor that has seen a target can miss it. A tentative target counts as missed even when it is hidden."""
    sector, position_m = coverage.sector, target.filter.state[:2]
    if coverage.sensor not in target.life.seen_by or not target.life.confirmed:
        return coverage.sensor in target.life.seen_by
    if sector.half_width_rad:
        x_m, y_m = position_m - coverage.position_m
        if abs(math.remainder(math.atan2(y_m, x_m) - sector.middle_rad, math.tau)) > sector.half_width_rad:
            return False
        if math.hypot(x_m, y_m) > sector.max_range_m:
            return False
    return not any(shadow.hides(position_m, target.extent.length_m / 2) for shadow in shadows.values())
