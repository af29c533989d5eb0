"""Follows the things that lie by themselves, since they go on drifting under the lowest beam.

A slow drift takes many seconds to show. So a survey is made only twice a second, of all the returns since the last.
The things take their turns to threaten the water in the frames between, so that no frame has all the work.
"""

import math
import statistics
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from masthead.geometry import Bytes, Floats
from masthead.perception.measurements import Measurements
from masthead.perception.ownship import WorldChange
from masthead.perception.world.drift import MIN_SAMPLES, OCTAGON, OWN, Drift, fit_drift
from masthead.perception.world.obstacle_layers import FOAM_M, IN_SIGHT, REMEMBERED
from masthead.perception.world.octagons import bound_groups, centers_of, lengths_of, octagon_round, vertices_of
from masthead.perception.world.painting import Stroke, paint
from masthead.perception.world.raster import Layer, Raster, grow
from masthead.perception.world.water import WatchedWater

_SURVEY_S = 0.45  # under the time for which a return is in sight
_SAMPLES = 60
_RANGE_M = 40.0  # At 2 m/s, a thing is then followed for over 10 s before it is in the widest ring.
_JOINED_M = 0.5  # Returns are widened by this before they are grouped.
_MAX_LENGTH_M = 12.0  # A longer thing is taken for a structure,
_MAX_DOUBTED_M = 6.0  # and so is one longer than this, unless it is proven to drift.
_MAX_DRIFT_MPS = 1.0  # What is faster enters open water, so it is a visitor.
_GATE_M = 1.0
_WHOLE_SHARE = 0.8
_MERGED_FACTOR = 2.0  # A group that is this much longer than a thing has another thing in it.
_LEAD_S = 1.5  # until a thing's next turn, and while that frame's scene is valid
_UNSEEN_S = 5.0  # Outside the ring, some beam hits a thing within this time.
_TURN_FRAMES = 4  # At 10 Hz, there are this many between two surveys.
_NEAR_MOORED, _ADRIFT = 1, 2  # what a stroke paints


class _Group(NamedTuple):
    """The returns of one survey in cells that the map joins."""

    octagon_m: list[float]
    center_m: complex
    length_m: float
    top_m: float
    is_alone: bool
    """Those cells are too few for a structure."""


class _Thing:
    def __init__(self, now_s: float) -> None:
        self._samples: deque[list[float]] = deque(maxlen=_SAMPLES)
        self._lengths_m: deque[float] = deque(maxlen=_SAMPLES)
        self._part_m: list[float] | None = None  # the last octagon, if that was not whole
        self._drift: Drift | None = None
        self._is_alone = True
        self.center_m, self.length_m, self.top_m, self.seen_s = 0j, 0.0, 0.0, 0.0
        self.turn_s, self.has_news = now_s, False
        """When it last had its turn, and whether it was seen since."""

    def add(self, group: _Group, time_s: float, own_m: list[float], ring: "_Ring") -> None:
        """In the ring, a thing that has shrunk is only the part that the lowest beam still reaches."""
        self.center_m, self.seen_s, self._is_alone = group.center_m, time_s, group.is_alone
        self.top_m, self._part_m, self._drift, self.has_news = max(self.top_m, group.top_m), None, None, True
        has_shrunk = len(self._samples) >= MIN_SAMPLES and group.length_m < _WHOLE_SHARE * self.length_m
        if has_shrunk and ring.is_within(group.center_m, group.length_m / 2):
            self._part_m = group.octagon_m
        else:
            self._samples.append([time_s, *own_m, *group.octagon_m])
            self._lengths_m.append(group.length_m)
            self.length_m = statistics.median_high(self._lengths_m)

    def could_be(self, group: _Group) -> bool:
        return len(self._samples) < MIN_SAMPLES or group.length_m < _MERGED_FACTOR * self.length_m + _GATE_M

    @property
    def may_drift(self) -> bool:
        if not (drift := self.drift) or drift.speed_mps > _MAX_DRIFT_MPS:
            return False
        return drift.is_proven or (self._is_alone and self.length_m < _MAX_DOUBTED_M)

    @property
    def drift(self) -> Drift | None:
        """None for what may be a crest or foam."""
        if self._drift is None and len(self._samples) >= MIN_SAMPLES and self.top_m > FOAM_M:
            drift = fit_drift(np.array(self._samples), is_alone=self._is_alone)
            self._drift = drift.with_part(self.seen_s, np.array(self._part_m)) if self._part_m else drift
        return self._drift

    def expected_at(self, time_s: float) -> tuple[complex, float]:
        """Where its centre should be, and how far from there it can be."""
        unseen_s, gate_m = time_s - self.seen_s, _GATE_M + self.length_m / 2
        if unseen_s < _LEAD_S or not (drift := self.drift):
            return self.center_m, gate_m + _MAX_DRIFT_MPS * min(unseen_s, _LEAD_S)
        return complex(*centers_of(drift.expected_at(time_s))), gate_m + drift.margin_at(time_s)

    def carry(self, change: WorldChange) -> None:
        def carried(points_m: Floats) -> Floats:
            return points_m @ change.rotation.T + change.translation_m

        samples = np.array(self._samples)
        samples[:, OWN] = carried(samples[:, OWN])
        samples[:, OCTAGON] = octagon_round(carried(vertices_of(samples[:, OCTAGON])))
        self._samples, self._drift = deque(samples.tolist(), _SAMPLES), None
        if self._part_m:
            self._part_m = octagon_round(carried(vertices_of(np.array(self._part_m)))).tolist()
        self.center_m = complex(*carried(np.array([self.center_m.real, self.center_m.imag])))


class Drifters:
    """Keeps the ring's water from being free wherever such a thing can have drifted."""

    def __init__(self) -> None:
        self._things: list[_Thing] = []
        self._scans: list[Measurements] = []  # since the last survey
        self._surveyed_s: float | None = None

    def carry(self, change: WorldChange) -> None:
        """Moves all into a changed world."""
        self._scans = []
        for thing in self._things:
            thing.carry(change)

    def update(
        self, raster: Raster, water: WatchedWater, states: Bytes, measurements: Sequence[Measurements], now_s: float
    ) -> None:
        """`states` are those of the whole map of obstacles."""
        self._surveyed_s = now_s if self._surveyed_s is None else self._surveyed_s
        since_s = now_s - self._surveyed_s
        if since_s > 2 * _SURVEY_S:  # Returns from both sides of a gap would smear a thing.
            self._scans = []
        self._scans += [each for each in measurements if each.dense]
        surveys = since_s >= _SURVEY_S and bool(self._scans)
        if surveys:
            self._survey(raster, water, states, now_s)
        if due := self._due(now_s, 0 if surveys else math.ceil(len(self._things) / _TURN_FRAMES)):
            self._threaten(due, water, _Ring(raster, water), now_s)

    def _survey(self, raster: Raster, water: WatchedWater, states: Bytes, now_s: float) -> None:
        scans, self._scans, self._surveyed_s = self._scans, [], now_s
        if groups := _short_groups(raster, states, scans):
            self._follow(groups, scans, _Ring(raster, water), now_s)
        # What reaches above the scanner cannot go wholly under the beams. If it is gone, it is joined or hidden.
        scanner_m = max(scan.viewpoint.height_m for scan in scans)
        self._things = [each for each in self._things if each.top_m < scanner_m or now_s - each.seen_s < _LEAD_S]

    def _due(self, now_s: float, count: int) -> list[_Thing]:
        """All things whose turn cannot wait. If they are fewer than `count`, some that have news are added."""
        due = [each for each in self._things if now_s - each.turn_s >= _SURVEY_S]
        waiting = [each for each in self._things if each.has_news and now_s - each.turn_s < _SURVEY_S]
        return due + waiting[: max(count - len(due), 0)]

    def _follow(self, groups: Sequence[_Group], scans: Sequence[Measurements], ring: "_Ring", now_s: float) -> None:
        """Gives each group to the thing that it belongs to, or to a new one."""
        time_s = statistics.fmean(each.viewpoint.time_s for each in scans)
        owners, own_m = self._owners(groups, time_s), scans[-1].viewpoint.position_m.tolist()
        for index, group in enumerate(groups):
            if not (thing := owners.get(index)):
                self._things.append(thing := _Thing(now_s))
            thing.add(group, time_s, own_m, ring)

    def _owners(self, groups: Sequence[_Group], time_s: float) -> dict[int, _Thing]:
        """Pairs the groups' indices with the things that can have come there, nearest first."""
        if not (self._things and groups):
            return {}
        places_m, gates_m = zip(*(thing.expected_at(time_s) for thing in self._things), strict=True)
        gaps_m = abs(np.subtract.outer([group.center_m for group in groups], places_m))
        rows, columns = np.nonzero(gaps_m < gates_m)
        # With its gate as a handicap, a lost thing does not take the returns of one that lies in its way.
        order = (gaps_m + gates_m)[rows, columns].argsort(kind="stable")
        owners, unpaired = {}, dict(enumerate(self._things))
        for row, column in zip(rows[order].tolist(), columns[order].tolist(), strict=True):
            if column in unpaired and row not in owners and unpaired[column].could_be(groups[row]):
                owners[row] = unpaired.pop(column)
        return owners

    def _threaten(self, things: Sequence[_Thing], water: WatchedWater, ring: "_Ring", now_s: float) -> None:
        """A thing that is not found again may lie still wherever it could have gone."""
        followed: list[Stroke] = []
        given_up: list[Stroke] = []
        for thing in things:
            unseen_s, thing.turn_s, thing.has_news = now_s - thing.seen_s, now_s, False
            is_overdue, reach_m = unseen_s > _UNSEEN_S, thing.length_m + _MAX_DRIFT_MPS * (unseen_s + _LEAD_S)
            if ring.is_within(thing.center_m, reach_m) and thing.may_drift and (drift := thing.drift):
                if is_overdue and now_s - drift.time_s < drift.lasts_s:
                    is_overdue = not ring.is_within(complex(*centers_of(drift.expected_at(now_s))), thing.length_m)
                kind = _ADRIFT if drift.is_proven or unseen_s > _LEAD_S else _NEAR_MOORED
                (given_up if is_overdue else followed).append(Stroke(drift.reach_at(now_s + _LEAD_S), kind))
            if is_overdue:
                self._things.remove(thing)
        if followed:
            kinds = ring.under(followed)
            water.threaten(kinds > 0)
            if any(stroke.value == _ADRIFT for stroke in followed):
                water.overrule_check(kinds == _ADRIFT)
        if given_up:
            water.unclear(ring.under(given_up) > 0)


class _Ring:
    """The blind ring's cells in one frame."""

    def __init__(self, raster: Raster, water: WatchedWater) -> None:
        self._raster, self._cells, self._window = raster, water.ring(), water.window
        self._corner_m = complex(*raster.corner_m) + water.inset * raster.resolution_m * (1 + 1j)

    def is_within(self, place_m: complex, distance_m: float) -> bool:
        """Whether any of it lies in the square that reaches this far from a place."""
        place, radius = (place_m - self._corner_m) / self._raster.resolution_m, distance_m / self._raster.resolution_m
        rows, columns = (
            slice(max(int(at - radius), 0), max(int(at + radius + 1), 0)) for at in (place.imag, place.real)
        )
        return bool(self._cells[rows, columns].any())

    def under(self, strokes: Sequence[Stroke]) -> Layer:
        """The strokes' values in its cells, and 0 in the others."""
        values: Layer = paint(self._raster, strokes)[self._window] * self._cells
        return values


def _short_groups(raster: Raster, states: Bytes, scans: list[Measurements]) -> list[_Group]:
    """The groups that are no longer than _MAX_LENGTH_M."""
    rows, columns = raster.window(scans[-1].viewpoint.position_m, _RANGE_M)
    if not states[rows, columns].size:  # A wild position can leave the scan's place off the map.
        return []
    mapped = grow(states[rows, columns] & (IN_SIGHT | REMEMBERED), round(_JOINED_M / raster.resolution_m))
    count, numbers, boxes, _ = cv2.connectedComponentsWithStats(mapped)
    corner_m = np.array(raster.corner_m) + np.array([columns.start, rows.start]) * raster.resolution_m
    groups = np.asarray(numbers, np.int32)
    octagons_m, tops_m = bound_groups(groups, count, corner_m, raster.resolution_m, scans, _MAX_LENGTH_M)
    lengths_m = lengths_of(octagons_m)
    is_kept = (tops_m > -np.inf) & (lengths_m < _MAX_LENGTH_M)
    is_kept[0] = False  # That is the background.
    octagons_m, is_alone = octagons_m[is_kept], np.hypot(*boxes[is_kept, 2:4].T) * raster.resolution_m < _MAX_LENGTH_M
    fields = octagons_m, centers_of(octagons_m) @ np.array([1, 1j]), lengths_m[is_kept], tops_m[is_kept], is_alone
    return list(map(_Group, *(each.tolist() for each in fields)))
