"""The multi-target tracker: predict, associate, update, delete, initiate.

Targets and a frame's objects are both tables. Throughout, a `row` is a target's and an `index` is an object's.
"""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from masthead.engines.ran import Rans
from masthead.geometry import Floats, Ints
from masthead.messages import Rig, Track, TrackState
from masthead.perception.config import PerceptionConfig
from masthead.perception.coverage import Coverage
from masthead.perception.fusion import FusedObject
from masthead.perception.measurements import Measurements
from masthead.perception.motion import RecentScans
from masthead.perception.ownship import Motion, WorldChange
from masthead.perception.records import Rows
from masthead.perception.tracking import doubts, duplicates, merging
from masthead.perception.tracking.ais import AisVessels
from masthead.perception.tracking.association import NO_PAIRS, Pairs, assign_in_turn, gate
from masthead.perception.tracking.bearings import apply_bearings
from masthead.perception.tracking.chains import find_chains
from masthead.perception.tracking.costs import extra_costs
from masthead.perception.tracking.ends import EndWatcher, MovingHull
from masthead.perception.tracking.evidence import accept_travel
from masthead.perception.tracking.hulls import find_hull_targets, owners_of_hull_parts
from masthead.perception.tracking.learned import LearnedAssociation
from masthead.perception.tracking.lifecycle import LOST, update_states
from masthead.perception.tracking.measuring import OUTLINE, Objects, SensorNumbers
from masthead.perception.tracking.output import report_targets, report_vessels
from masthead.perception.tracking.reports import is_of_same_scan, match_reports
from masthead.perception.tracking.risk import OwnHull, RiskAssessor
from masthead.perception.tracking.shadows import find_shadows
from masthead.perception.tracking.targets import Targets
from masthead.perception.tracking.updating import Updater, absorb, follow_end
from masthead.perception.tracking.visibility import record_misses
from masthead.perception.vectors import as_pairs

MAX_TRACKS = 2000
_MAX_DRAWN_SIGMA_M = 30.0


@dataclass(frozen=True, eq=False)
class TrackerInput:
    """The tracker's input for one frame."""

    motion: Motion
    change: WorldChange | None
    objects: list[FusedObject]
    measurements: Sequence[Measurements]
    coverage: Sequence[Coverage]
    periods_s: Mapping[str, float]
    """Each sensor's time between samples."""


@dataclass(frozen=True, eq=False)
class TrackerOutput:
    seen: list[Track]
    heard: list[Track]
    """The AIS vessels that no sensor sees."""
    track_ids: Mapping[FusedObject, int]
    """The ID of the track that each object was assigned to."""
    suspected_mps: Mapping[int, Floats]
    """By ID, the filter's velocity for each small track that reads 0 but may move, since it is at a new place."""

    @property
    def tracks(self) -> tuple[Track, ...]:
        return *self.seen, *self.heard

    @property
    def wary_tracks(self) -> list[Track]:
        """The tracks that close water, with their suspected velocities. The grid must not wait for proof."""
        return [
            replace(track, velocity_mps=self.suspected_mps[track.id]) if track.id in self.suspected_mps else track
            for track in self.seen
        ] + [replace(track, unseen_s=math.inf) for track in self.heard if _is_surely_under_way(track)]

    @property
    def doubtful_hulls_m(self) -> list[Floats]:
        """The outlines of the other AIS vessels. A sensor that sees their water empty is believed before them."""
        return [
            t.outline_m
            for t in self.heard
            if not _is_surely_under_way(t) and t.covariance[0, 0] < _MAX_DRAWN_SIGMA_M**2
        ]


def _is_surely_under_way(heard: Track) -> bool:
    return heard.state is TrackState.CONFIRMED and bool(heard.velocity_mps.any())


@dataclass(frozen=True, eq=False)
class _Matches:
    """Which of a frame's objects go to which targets."""

    pairs: Pairs
    parts: dict[int, int]
    """By index, the row of the target that each other object is a part of."""
    hulls: dict[int, MovingHull]
    """By row, the long hulls whose ends travel."""
    on_hulls: list[tuple[int, int]]
    """The rows of a hull, and of a target that was matched with one of its parts."""


class Tracker:
    def __init__(
        self, rans: Rans | None, config: PerceptionConfig, ids: Iterator[int] | None = None, rig: Rig | None = None
    ) -> None:
        """With no `rans`, the Kalman filter alone associates. `ids` lets a new tracker continue an old one's IDs."""
        self._targets, self._sensors, self._scans = Targets(), SensorNumbers(), RecentScans()
        self._updater = Updater(self._targets, self._scans, self._sensors, float(config.confirming_detections))
        self._learned = LearnedAssociation(rans, config.association)
        self._ends, self._risks = EndWatcher(), RiskAssessor(config, OwnHull.of(rig))
        self._ids = ids or itertools.count(1)
        self._vessels = AisVessels(self._ids, rig.mmsi if rig else None)
        self._time_s, self._config = 0.0, config

    def step(self, inputs: TrackerInput) -> TrackerOutput:
        targets, motion = self._targets, inputs.motion
        self._predict(inputs)
        shadows = find_shadows(inputs.measurements, self._sensors)
        objects = Objects([o for o in inputs.objects if o.tracked or o.is_report], self._time_s, self._sensors)
        reports, detections = objects.rows["is_report"].nonzero()[0], (~objects.rows["is_report"]).nonzero()[0]

        reported = match_reports(targets, objects, reports)
        if len(reported.rows):
            self._updater.hit(reported, objects, shadows, np.zeros(len(reported.rows), np.bool_), self._time_s)
        detections, chains = find_chains(objects, detections, targets)
        matches = self._match(objects, detections, self._associate(objects, detections, reported))
        self._update(objects, matches, shadows, inputs)
        merged_into = self._delete(inputs.periods_s, matches.on_hulls)

        owners = np.full(len(objects.fused), -1)
        owners[reported.indices], owners[matches.pairs.indices] = reported.rows, matches.pairs.rows
        for index, row in matches.parts.items():
            owners[index] = row
        created = self._initiate(objects, np.concatenate([detections, reports]), owners)
        hits = Pairs(*map(np.concatenate, zip(matches.pairs, created, strict=True)))
        self._learned.learn(objects, hits, len(targets))
        heard = [report for scan in inputs.measurements for report in scan.vessels]
        vessels = self._vessels.update(heard, targets, merged_into, motion, inputs.change)
        track_ids = self._track_ids(objects, owners, chains, merged_into)

        if len(alive := (targets.lifecycles["state"] != LOST).nonzero()[0]) < len(targets):
            targets.keep(alive)
            self._learned.keep(alive)
        self._risks.follow(motion.own_ship, self._time_s)
        seen = report_targets(targets, vessels, motion, self._risks)
        return TrackerOutput(seen, report_vessels(vessels, motion, self._risks), track_ids, self._suspected_mps())

    def _predict(self, inputs: TrackerInput) -> None:
        step_s, self._time_s = inputs.motion.time_s - self._time_s, inputs.motion.time_s
        self._targets.predict(step_s, inputs.change)
        if inputs.change:
            self._ends.forget()
            self._learned.change_world()
        self._scans.add(inputs.motion, inputs.measurements, inputs.coverage, same_world=inputs.change is None)

    def _associate(self, objects: Objects, detections: Ints, reported: Pairs) -> Pairs:
        targets = self._targets
        if not len(targets) or not len(detections):
            return NO_PAIRS
        candidates, costs = gate(targets, objects, detections)
        costs = self._learned.costs(objects, candidates, costs) + extra_costs(targets, objects, candidates)
        if len(reported.rows):
            costs[is_of_same_scan(targets, objects, candidates, reported)] = math.inf
        # A new track must not take a boat's outline, and leave that boat's track a scrap.
        waits = ~targets.lifecycles["is_confirmed"][candidates.rows] & (
            objects.rows["shape"][candidates.indices] == OUTLINE
        )
        return assign_in_turn(candidates, costs, waits)

    def _match(self, objects: Objects, detections: Ints, pairs: Pairs) -> _Matches:
        """Adds the objects that are further parts of the paired targets."""
        targets, on_hulls = self._targets, []
        hulls = find_hull_targets(targets, self._ends.find_moving(objects, detections, self._scans), pairs)
        if parts := owners_of_hull_parts(targets, objects, detections, pairs, hulls, self._time_s):
            is_part = np.array([index in parts for index in pairs.indices.tolist()])
            on_hulls = [(parts[index], int(row)) for row, index in zip(*pairs.where(is_part), strict=True)]
            pairs = pairs.where(~is_part)
        if len(pairs.rows) and len(pairs.rows) + len(parts) < len(detections):
            is_free = np.ones(len(objects.fused), np.bool_)
            is_free[pairs.indices] = is_free[list(parts)] = False
            parts |= merging.owners_of_parts(targets, objects, detections[is_free[detections]], pairs)
            is_free[list(parts)], water_m2 = False, self._config.outline_water_m2
            parts |= merging.owners_at_rest(targets, objects, detections[is_free[detections]], pairs, water_m2)
        return _Matches(pairs, parts, hulls, on_hulls)

    def _update(self, objects: Objects, matches: _Matches, shadows: Rows, inputs: TrackerInput) -> None:
        targets, pairs, time_s = self._targets, matches.pairs, self._time_s
        missed, is_shared = merging.find_missed(targets, objects, pairs, time_s)
        if len(pairs.rows):
            wholes = merging.join_parts(targets, objects, pairs, matches.parts)
            self._updater.hit(wholes, objects, shadows, is_shared[pairs.indices], time_s)
        if lone := doubts.lone_travellers(targets, pairs.rows, inputs.coverage, shadows, self._scans, time_s):
            for row in lone:
                accept_travel(targets.evidence[row], targets.filters[row], time_s)
            targets.summarize()
        if len(missed) and inputs.coverage:
            record_misses(targets, missed, inputs.coverage, self._sensors, shadows)
        doubts.hold_back_echoes(targets, time_s, self._config.confirming_detections)
        for scan in inputs.measurements:
            if len(scan.bearings_rad):
                apply_bearings(targets, scan, time_s)
        for row, hull in matches.hulls.items():
            follow_end(targets, row, hull, objects, time_s)
            targets.summarize()

    def _delete(self, periods_s: Mapping[str, float], on_hulls: list[tuple[int, int]]) -> dict[int, int]:
        """Marks lost targets, and merges duplicates. Maps each merged target to the target that absorbed it."""
        targets, states = self._targets, self._targets.lifecycles["state"]
        update_states(
            targets.lifecycles,
            self._time_s,
            np.array([periods_s.get(name, 0.0) for name in self._sensors.names], float),
        )
        merged_into: dict[int, int] = {}
        for grow, found in (
            (False, on_hulls),
            (False, duplicates.duplicates(targets, self._time_s)),
            (False, duplicates.left_behind(targets, self._time_s)),
            (True, duplicates.same_hull_pairs(targets)),
        ):
            for kept, other in found:
                if LOST not in (states[kept], states[other]) and other not in (kept, *merged_into.values()):
                    absorb(targets, kept, other, grow=grow)
                    merged_into[other] = kept
        if merged_into:
            targets.summarize()
        return merged_into

    def _initiate(self, objects: Objects, indices: Ints, owners: Ints) -> Pairs:
        """Starts a target for each of those objects that has no owner, and makes it the owner."""
        indices = indices[owners[indices] < 0][
            : MAX_TRACKS - np.count_nonzero(self._targets.lifecycles["state"] != LOST)
        ]
        if not len(indices):
            return NO_PAIRS
        owners[indices] = rows = self._updater.start(objects, indices, self._ids, self._time_s)
        return Pairs(rows, indices)

    def _track_ids(
        self, objects: Objects, owners: Ints, chains: dict[int, list[int]], merged_into: dict[int, int]
    ) -> dict[FusedObject, int]:
        for whole, pieces in chains.items():
            owners[pieces], owners[whole] = owners[whole], -1
        ids = self._targets.lifecycles["id"].tolist()
        for other, kept in merged_into.items():
            ids[other] = ids[kept]
        return {fused: ids[row] for fused, row in zip(objects.fused, owners.tolist(), strict=True) if row >= 0}

    def _suspected_mps(self) -> dict[int, Floats]:
        targets = self._targets
        rows = (targets.summaries["is_suspect"] & targets.lifecycles["is_confirmed"]).nonzero()[0]
        velocities_mps = as_pairs(targets.filters["velocity_mps"][rows])
        return dict(zip(targets.lifecycles["id"][rows].tolist(), velocities_mps, strict=True))
