"""Follows the low things that lie by themselves, since they go on drifting in the blind ring.

A slow drift takes many seconds to show. So a survey is made only twice a second, of all the returns since the last.
"""

import statistics
from collections import deque
from collections.abc import Sequence

import cv2
import numpy as np

from masthead.geometry import Bytes, Flags, Floats
from masthead.perception.measurements import Measurements
from masthead.perception.ownship import WorldChange
from masthead.perception.world.drift import MIN_SAMPLES, OCTAGON, OWN, Drift, fit_drift
from masthead.perception.world.obstacle_layers import FOAM_M, IN_SIGHT
from masthead.perception.world.octagons import bound_groups, centers_of, lengths_of, octagon_round, vertices_of
from masthead.perception.world.painting import Stroke, paint
from masthead.perception.world.raster import Raster, grow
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
_LEAD_S = 1.5  # until the next survey, and while that frame's scene is valid
_UNSEEN_S = 5.0  # Outside the ring, some beam hits a thing within this time.


class _Thing:
    def __init__(self) -> None:
        self._samples: deque[list[float]] = deque(maxlen=_SAMPLES)
        self._lengths_m: deque[float] = deque(maxlen=_SAMPLES)
        self._part_m: list[float] | None = None  # the last octagon, if that was not whole
        self._drift: Drift | None = None
        self._top_m = 0.0
        self.center_m, self.length_m, self.seen_s = 0j, 0.0, 0.0

    def add(self, sample: list[float], center_m: complex, length_m: float, top_m: float, ring: "_Ring") -> None:
        """In the ring, a thing that has shrunk is only the part that the lowest beam still reaches."""
        self.center_m, self.seen_s, self._top_m, self._drift = center_m, sample[0], max(self._top_m, top_m), None
        has_shrunk = len(self._samples) >= MIN_SAMPLES and length_m < _WHOLE_SHARE * self.length_m
        self._part_m = sample[OCTAGON] if has_shrunk and ring.is_within(center_m, length_m / 2) else None
        if not self._part_m:
            self._samples.append(sample)
            self._lengths_m.append(length_m)
            self.length_m = statistics.median_high(self._lengths_m)

    @property
    def drift(self) -> Drift | None:
        """None for what may be a crest or foam."""
        if self._drift is None and len(self._samples) >= MIN_SAMPLES and self._top_m > FOAM_M:
            drift = fit_drift(np.array(self._samples))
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

        def carried_octagon(octagon_m: list[float]) -> list[float]:
            return [*octagon_round(carried(vertices_of(np.array(octagon_m)))).tolist()]

        for sample in self._samples:
            sample[OWN], sample[OCTAGON] = carried(np.array(sample[OWN])).tolist(), carried_octagon(sample[OCTAGON])
        self._part_m, self._drift = self._part_m and carried_octagon(self._part_m), None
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
        self._scans += [each for each in measurements if each.dense]
        if self._surveyed_s is None:
            self._surveyed_s = now_s
        if not self._scans or now_s - self._surveyed_s < _SURVEY_S:
            return
        scans, self._scans, self._surveyed_s = self._scans, [], now_s
        octagons_m, tops_m = _low_groups(raster, states, scans)
        if len(tops_m) or self._things:
            ring = _Ring(raster, water)
            self._follow(octagons_m, tops_m, scans, ring)
            self._threaten(water, ring, now_s)

    def _follow(self, octagons_m: Floats, tops_m: Floats, scans: Sequence[Measurements], ring: "_Ring") -> None:
        """Gives each group of returns to the thing that it belongs to, or to a new one."""
        time_s, own_m = statistics.fmean(each.viewpoint.time_s for each in scans), scans[-1].viewpoint.position_m
        centers_m = centers_of(octagons_m) @ np.array([1, 1j])
        owners, start = self._owners(centers_m, time_s), [time_s, *own_m.tolist()]
        groups = octagons_m.tolist(), centers_m.tolist(), lengths_of(octagons_m).tolist(), tops_m.tolist()
        for index, (octagon_m, center_m, length_m, top_m) in enumerate(zip(*groups, strict=True)):
            if not (thing := owners.get(index)):
                self._things.append(thing := _Thing())
            thing.add(start + octagon_m, center_m, length_m, top_m, ring)

    def _owners(self, centers_m: np.ndarray, time_s: float) -> dict[int, _Thing]:
        """Pairs centres with the things that can have come there, nearest first."""
        if not (self._things and len(centers_m)):
            return {}
        places_m, gates_m = zip(*(thing.expected_at(time_s) for thing in self._things), strict=True)
        gaps_m = abs(centers_m[:, None] - places_m)
        groups, things = np.nonzero(gaps_m < gates_m)
        # With its gate as a handicap, a lost thing does not take the returns of one that lies in its way.
        order = (gaps_m + gates_m)[groups, things].argsort(kind="stable")
        owners, unpaired = {}, dict(enumerate(self._things))
        for group, thing in zip(groups[order].tolist(), things[order].tolist(), strict=True):
            if thing in unpaired and group not in owners:
                owners[group] = unpaired.pop(thing)
        return owners

    def _threaten(self, water: WatchedWater, ring: "_Ring", now_s: float) -> None:
        """A thing that is not found again may lie still wherever it could have gone."""
        kept, followed, given_up = [], [], []
        for thing in self._things:
            unseen_s = now_s - thing.seen_s
            is_overdue, reach_m = unseen_s > _UNSEEN_S, thing.length_m + _MAX_DRIFT_MPS * (unseen_s + _LEAD_S)
            drift = thing.drift if ring.is_within(thing.center_m, reach_m) else None
            if drift and drift.speed_mps < _MAX_DRIFT_MPS and (drift.is_proven or thing.length_m < _MAX_DOUBTED_M):
                if is_overdue and now_s - drift.time_s < drift.lasts_s:
                    is_overdue = not ring.is_within(complex(*centers_of(drift.expected_at(now_s))), thing.length_m)
                (given_up if is_overdue else followed).append(Stroke(drift.reach_at(now_s + _LEAD_S)))
            if not is_overdue:
                kept.append(thing)
        self._things = kept
        if followed:
            water.threaten(ring.under(followed))
        if given_up:
            water.unclear(ring.under(given_up))


class _Ring:
    """The blind ring's cells in one frame."""

    def __init__(self, raster: Raster, water: WatchedWater) -> None:
        self._raster, self._cells, self._window = raster, water.ring(), water.window
        self._corner_m = complex(*raster.corner_m) + water.inset * raster.resolution_m * (1 + 1j)

    def is_within(self, place_m: complex, distance_m: float) -> bool:
        """Whether any of it lies in the square that reaches this far from a place."""
        place, radius = (place_m - self._corner_m) / self._raster.resolution_m, distance_m / self._raster.resolution_m
        rows, columns = (slice(max(int(at - radius), 0), max(int(at + radius + 1), 0)) for at in (place.imag, place.real))
        return bool(self._cells[rows, columns].any())

    def under(self, strokes: Sequence[Stroke]) -> Flags:
        return (paint(self._raster, strokes)[self._window] > 0) & (self._cells > 0)


def _low_groups(raster: Raster, states: Bytes, scans: list[Measurements]) -> tuple[Floats, Floats]:
    """The octagon and the top of each short group of returns that can go under the beams."""
    rows, columns = raster.window(scans[-1].viewpoint.position_m, _RANGE_M)
    in_sight = grow(states[rows, columns] & IN_SIGHT, round(_JOINED_M / raster.resolution_m))
    count, groups = cv2.connectedComponents(in_sight)
    corner_m = np.array(raster.corner_m) + np.array([columns.start, rows.start]) * raster.resolution_m
    octagons_m, tops_m = bound_groups(groups, count, corner_m, raster.resolution_m, scans)
    is_kept = (tops_m > -np.inf) & (tops_m < min(scan.viewpoint.height_m for scan in scans))
    is_kept &= lengths_of(octagons_m) < _MAX_LENGTH_M
    is_kept[0] = False  # That is the background.
    return octagons_m[is_kept], tops_m[is_kept]
