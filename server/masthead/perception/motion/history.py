"""One LiDAR's last scans, and what they say of an object: whether it has entered empty space, or left it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from masthead.geometry import Bytes, Floats, Ints
from masthead.jit import kernel_no_alloc
from masthead.perception.coverage import Beams
from masthead.perception.measurements import SHORE_LENGTH_M, Measurements
from masthead.perception.motion.changes import (
    DECK_M,
    LEVEL,
    MEMORY_S,
    OVERHEAD_M,
    SPECK_COLUMNS,
    UNPROVEN,
    Changes,
    HeldScans,
    find_changes,
)
from masthead.perception.motion.footprints import (
    CELL_M,
    HIGH,
    LOW,
    SCANS,
    SIDE,
    X,
    Y,
    find_columns,
    replace_scan,
    scans_near,
)
from masthead.perception.motion.free_space import SURE_HITS, View, missed_hits, record_view
from masthead.perception.motion.registration import SPAN_S, match, register
from masthead.perception.records import new_rows
from masthead.perception.vectors import Vectors, as_vectors

WIDE_M = 10.0
"""A craft that is wider than this, across its course, is also longer than it is wide."""

_TOLERANCE_M, _TOLERANCE_PER_M = 0.08, 0.003  # how far a still thing's returns wander, by range noise and by heading
_SAMPLES = 16
_HALF_SWEEP_S = 0.05
_END_M, _SAME_SPEED_SHARE = 2.0, 0.4
_FADING_FROM_M, _FADING_SHARE = 25.0, 0.6  # of its range. A side that the beams graze fades early.
_LINE_M = 0.1  # The returns of one scan line on a deck differ in height by less.
_END_SHARE = 0.1  # of its length: the part that gives an end's height
_FAR_END_SHARE = 0.85  # of the range of its furthest return
_MIN_GAIN, _MIN_WHOLE_GAIN = 1.25, 1.04  # over rest. Only the ends of a long hull show that it moves.
_MIN_SPEED_MPS = 0.2


@dataclass(slots=True, eq=False)
class Columns:
    """An object's returns in one scan."""

    rows: Floats
    scan: int
    """The scan's number."""
    time_s: float


class ScanHistory:
    """Where a method takes `recent`, those are an object's scans, from the one it was compared with to the newest."""

    def __init__(self) -> None:
        self._footprints, self._scratch = np.zeros(SIDE**2, np.uint32), np.zeros(SIDE**2, np.int32)
        self._views = new_rows(View, SCANS)
        self._columns = [np.empty((0, 4))] * SCANS
        self._times_s = np.full(SCANS, -np.inf)
        self._ages_s = np.full(SCANS, np.inf)
        self._held = HeldScans.of(self._ages_s, 0)
        self._starts: list[int] = []
        self._scanner_m, self._own_mps, self._scatter_m = 0j, 0j, 0.0
        self._count = self._first = 0
        self.time_s, self.has_rows, self.sure_range_m = -math.inf, True, 0.0

    def forget(self) -> None:
        self._times_s.fill(-np.inf)
        self._first, self.time_s = self._count + 1, -math.inf

    def add(self, scan: Measurements, beams: Beams, own_mps: complex, scatter_m: float) -> None:
        """`scatter_m` is how far the boat's position hops about."""
        self._count, self.has_rows, self.sure_range_m = self._count + 1, not beams.layout.scattered, beams.range_m
        scanner_m, slot = scan.viewpoint.position_m, self._count % SCANS
        columns, starts = find_columns(scan.returns_m, scan.labels, scanner_m, beams.surface.plane, self._scratch)
        replace_scan(self._footprints, self._columns[slot], columns, slot)
        record_view(self._views[slot], scanner_m, abs(own_mps) * _HALF_SWEEP_S, beams, scan.returns_m)
        self._columns[slot], self._starts, self._own_mps = columns, starts.tolist(), own_mps
        self._times_s[slot] = self.time_s = scan.viewpoint.time_s
        self._ages_s, self._scanner_m, self._scatter_m = self.time_s - self._times_s, complex(*scanner_m), scatter_m
        self._first, self._held = max(self._first, self._count - SCANS + 1), HeldScans.of(self._ages_s, slot)

    def columns(self, labels: list[int]) -> Columns:
        """The newest scan's returns with these labels."""
        columns, starts = self._columns[self._count % SCANS], self._starts
        if len(labels) == 1:
            return Columns(columns[starts[labels[0]] : starts[labels[0] + 1]], self._count, self.time_s)
        return Columns(np.concatenate([columns[starts[k] : starts[k + 1]] for k in labels]), self._count, self.time_s)

    def holds(self, columns: Columns) -> bool:
        return columns.scan >= self._first and self.time_s - columns.time_s < MEMORY_S

    def range_m(self, columns: Columns) -> float:
        rows = columns.rows
        return abs(complex(rows.item(0), rows.item(1)) - self._scanner_m) if len(rows) else 0.0

    def compare(self, objects: Sequence[Sequence[Columns]]) -> Changes:
        """Compares each object's last columns, which are of the newest scan, with its first."""
        groups = [columns.rows for recent in objects for columns in (recent[-1], recent[0])]
        lags = np.array([self._count - recent[0].scan for recent in objects])
        tolerances_m = np.array([self._tolerance_m(self.range_m(recent[-1])) for recent in objects])
        return find_changes(self._views, self._footprints, self._held, groups, lags, tolerances_m)

    def velocity(self, recent: Sequence[Columns], states: Bytes, guess_mps: complex) -> complex | None:
        """The velocity that explains a change, or None if none does much better than rest."""
        changed, samples = self._samples(recent, states)
        velocity_mps = register(samples, self._footprints, self._ages_s, guess_mps)
        is_found = (
            abs(velocity_mps) >= _MIN_SPEED_MPS
            and self._fits_better(changed, velocity_mps, 0j, _MIN_GAIN)
            and self._fits_better(samples, velocity_mps, 0j, _MIN_WHOLE_GAIN)
        )
        return velocity_mps if is_found and not self._may_be_shore(recent, states, velocity_mps) else None

    def fits_rest(self, recent: Sequence[Columns], states: Bytes, velocity_mps: complex) -> bool:
        """Whether rest explains an object's returns much better than a velocity does."""
        return self._fits_better(self._samples(recent, states)[1], 0j, velocity_mps, _MIN_GAIN)

    def has_entered(self, newest: Columns, velocity_mps: complex) -> bool:
        """Whether beams passed where a thing's front end is now, before that velocity brought it there."""
        return bool(len(newest.rows)) and self._is_empty_at_end(newest, velocity_mps, is_front=True)

    def has_end_moved(self, newest: Columns, end: complex, velocity_mps: complex) -> bool:
        """Whether the beams bear out that a long thing's end, which lies in that direction, has this velocity.

        A shore's far end may be only where its returns fade out.
        """
        if not len(newest.rows):
            return False
        places_m = as_vectors(newest.rows) - self._scanner_m
        range_m, furthest_m = abs(places_m[(places_m / end).real.argmax()]), np.abs(places_m).max()
        may_fade = range_m > max(_FADING_FROM_M, _FADING_SHARE * self.sure_range_m, _FAR_END_SHARE * furthest_m)
        return not may_fade and self._is_empty_at_end(newest, velocity_mps, is_front=(end / velocity_mps).real > 0)

    def _fits_better(self, samples: Floats, velocity_mps: complex, other_mps: complex, gain: float) -> bool:
        score, other_score = match(samples, self._footprints, self._ages_s, np.array([velocity_mps, other_mps]))
        return bool(score > gain * other_score)

    def _may_be_shore(self, recent: Sequence[Columns], states: Bytes, velocity_mps: complex) -> bool:
        """A long shore seems to slide along itself where a boat passes close to it, and where its returns fade out.

        A bridge seems to move sideways where a boat passes under it. What truly does so changes along all its width.
        """
        places_m = as_vectors(np.concatenate([recent[-1].rows, recent[0].rows])) - self._scanner_m
        turned_m, is_changed = places_m * abs(velocity_mps) / velocity_mps, states >= LEVEL
        if not is_changed.any():
            return False
        along_m, width_m = turned_m.real, np.ptp(turned_m.imag)
        if width_m > max(WIDE_M, np.ptp(along_m)) and np.ptp(turned_m.imag[is_changed]) < width_m / 2:
            return True
        if np.ptp(along_m) < SHORE_LENGTH_M:
            return False
        from_end_m = np.minimum(along_m - along_m.min(), along_m.max() - along_m)[is_changed]
        is_far = np.abs(places_m[is_changed]).min() > _FADING_FROM_M
        is_fading = is_far and may_be_fading(places_m, velocity_mps, self._own_mps, self.sure_range_m)
        return bool(from_end_m.min() > _END_M or is_fading)

    def _is_empty_at_end(self, newest: Columns, velocity_mps: complex, *, is_front: bool) -> bool:
        """Holds the front end against the scans before it came, or the back end's last place against those since.

        Enough of their beams must have gone through that place, and none may have returned from it.
        """
        speed_mps = abs(velocity_mps)
        end_m, low_m, high_m, spread_m = _find_end(newest.rows, velocity_mps / speed_mps * (1 if is_front else -1))
        tolerance_m = self._tolerance_m(abs(end_m - self._scanner_m))
        clear_s = (2 * tolerance_m + CELL_M) / speed_mps
        place_m = end_m if is_front else end_m - velocity_mps * (clear_s + SPAN_S)
        newest_s, oldest_s = (clear_s, MEMORY_S) if is_front else (-math.inf, SPAN_S)
        scans = sum([1 << slot for slot, age_s in enumerate(self._ages_s.tolist()) if newest_s < age_s < oldest_s])
        returned = scans_near(self._footprints, place_m.real, place_m.imag, 1)
        if returned & scans or not (is_front or returned):  # A back end must have been there in some other scan.
            return False
        is_side = high_m > DECK_M and low_m < OVERHEAD_M and spread_m > _LINE_M
        is_no_deck = bool(is_side or len(newest.rows) < SPECK_COLUMNS)
        column = np.array([[place_m.real, place_m.imag, low_m, high_m]])
        hits = missed_hits(self._views, column, np.array([scans]), np.array([tolerance_m]), level=is_no_deck)
        return hits.item() >= SURE_HITS

    def _tolerance_m(self, range_m: float) -> float:
        return _TOLERANCE_M + _TOLERANCE_PER_M * range_m + 2 * self._scatter_m

    def _samples(self, recent: Sequence[Columns], states: Bytes) -> tuple[Floats, Floats]:
        """Rows of x, y and age: some of the columns that changed, and those with some of the whole object."""

        def some_of(scans: Sequence[Columns], indices: Ints) -> Floats:
            indices, ends = (
                indices[:: len(indices) // _SAMPLES + 1],
                np.array([len(each.rows) for each in scans]).cumsum(),
            )
            samples = np.concatenate([each.rows for each in scans]).take(indices, axis=0)[:, :3].copy()
            samples[:, 2] = np.array([self.time_s - each.time_s for each in scans])[ends.searchsorted(indices, "right")]
            return samples

        is_changed, newest_count = states >= LEVEL, len(states) if len(recent) == 1 else len(recent[-1].rows)
        is_changed[:newest_count] |= states[:newest_count] == UNPROVEN
        changed = some_of([recent[-1], recent[0]], is_changed.nonzero()[0])
        is_sparse = len(recent[-1].rows) < _SAMPLES / 2
        latest = [each for each in recent if self.time_s - each.time_s <= SPAN_S * is_sparse]
        return changed, np.concatenate([changed, some_of(latest, np.arange(sum(len(each.rows) for each in latest)))])


def may_be_fading(places_m: Vectors, velocity_mps: complex, own_mps: complex, sure_range_m: float) -> bool:
    """A long shore ends where its returns fade out, and that place goes along it at the boat's own speed.

    `places_m` are x + iy from the sensor.
    """
    course = velocity_mps / abs(velocity_mps)
    own_along_mps = (own_mps / course).real
    return bool(
        abs(abs(velocity_mps) - own_along_mps) < _SAME_SPEED_SHARE * own_along_mps
        and np.ptp((places_m / course).real) > SHORE_LENGTH_M
        and np.abs(places_m).max() > max(_FADING_FROM_M, _FADING_SHARE * sure_range_m)
    )


@kernel_no_alloc
def _find_end(columns: Floats, outward: complex) -> tuple[complex, float, float, float]:
    """The furthest column in a direction, the lowest and highest return near it, and the spread of all heights."""
    end, furthest, nearest, bottom, top = 0, -math.inf, math.inf, math.inf, -math.inf
    for k in range(len(columns)):
        along = columns[k, X] * outward.real + columns[k, Y] * outward.imag
        if along > furthest:
            end, furthest = k, along
        nearest, bottom, top = min(nearest, along), min(bottom, columns[k, LOW]), max(top, columns[k, HIGH])
    near, low, high = furthest - min(_END_M, CELL_M + _END_SHARE * (furthest - nearest)), math.inf, -math.inf
    for k in range(len(columns)):
        if columns[k, X] * outward.real + columns[k, Y] * outward.imag >= near:
            low, high = min(low, columns[k, LOW]), max(high, columns[k, HIGH])
    return complex(columns[end, X], columns[end, Y]), low, high, top - bottom
