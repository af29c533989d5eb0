"""One LiDAR's last scans, and what they say of an object: whether it has entered empty space, or left it."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from masthead.geometry import Bytes, Floats, Ints
from masthead.jit import inlined, kernel, kernel_no_alloc
from masthead.perception.coverage import Beams
from masthead.perception.measurements import SHORE_LENGTH_M, Measurements
from masthead.perception.motion.footprints import (
    CELL_M,
    HIGH,
    LOW,
    SCANS,
    SIDE,
    Footprints,
    X,
    Y,
    find_columns,
    replace_scan,
    scans_near,
)
from masthead.perception.motion.free_space import Views, missed_hits
from masthead.perception.motion.registration import SPAN_S, match, register

DECK_M, OVERHEAD_M = 0.75, 2.2
"""A pontoon's deck is lower than the first, and a bridge's underside is higher than the second."""

_MEMORY_S = 3.5
_OLD_S = 1.45  # A footprint this old shows that something was there before.
_TOLERANCE_M, _TOLERANCE_PER_M = 0.08, 0.003  # how far a still thing's returns wander, by range noise and by heading
_MAX_RADIUS_CELLS = 8
_SURE_HITS = 5.0
_MAX_TESTS = 24  # of one object's columns against the beams
_SAMPLES = 16
_SPECK_COLUMNS, _ENOUGH_COLUMNS = 5, 4  # One in this many columns must have changed, up to this many.
_HALF_SWEEP_S = 0.05
_END_M, _SAME_SPEED_SHARE = 2.0, 0.4
_FADING_FROM_M, _FADING_SHARE = 25.0, 0.6  # of its range. A side that the beams graze fades early.
_LINE_M = 0.1  # The returns of one scan line on a deck differ in height by less.
_END_SHARE = 0.1  # of its length: the part that gives an end's height
_FAR_END_SHARE = 0.85  # of the range of its furthest return
_MIN_GAIN, _MIN_WHOLE_GAIN = 1.25, 1.04  # over rest. Only the ends of a long hull show that it moves.
_MIN_SPEED_MPS = 0.2

# What is known of a column. It is new if no older scan had a return there, and vacated if no later one has.
_SAME, _UNPROVEN, _LEVEL, _PROVEN = range(4)


class Columns(NamedTuple):
    """An object's returns in one scan."""

    rows: Floats
    scan: int
    """The scan's number."""
    time_s: float


class Change(NamedTuple):
    """What became of an object between an earlier scan and the newest."""

    is_seen_to_move: bool
    """It is where beams passed before, or beams now pass where it was."""
    stands: bool
    """Nearly all of it is where returns have come from for a while."""
    states: Bytes
    """Of the newest columns, and then of the earlier ones."""


class ScanHistory:
    def __init__(self) -> None:
        self._footprints, self._scratch = np.zeros(SIDE**2, np.uint32), np.zeros(SIDE**2, np.int32)
        self._views = Views.empty()
        self._columns = [np.empty((0, 4))] * SCANS
        self._times_s = np.full(SCANS, -np.inf)
        self._ages_s = np.full(SCANS, np.inf)
        self._starts: list[int] = []
        self._scanner_m, self._own_mps, self._scatter_m = np.zeros(2), 0j, 0.0
        self._count = self._first = 0
        self.time_s, self.has_rows, self.sure_range_m = -math.inf, True, 0.0

    def forget(self) -> None:
        self._times_s.fill(-np.inf)
        self._first, self.time_s = self._count + 1, -math.inf

    def add(self, scan: Measurements, beams: Beams, own_mps: complex, scatter_m: float) -> None:
        """`scatter_m` is how far the boat's position hops about."""
        self._count, self.has_rows, self.sure_range_m = self._count + 1, not beams.layout.scattered, beams.range_m
        view, slot, labels = scan.viewpoint, self._count % SCANS, scan.labels
        count = int(labels.max(initial=-1)) + 1
        columns, starts = find_columns(
            scan.returns_m, labels, count, view.position_m, beams.surface.plane, self._scratch
        )
        replace_scan(self._footprints, self._columns[slot], columns, slot)
        self._views.put(slot, view.position_m, abs(own_mps) * _HALF_SWEEP_S, beams, scan.returns_m)
        self._columns[slot], self._starts, self._own_mps = columns, starts.tolist(), own_mps
        self._times_s[slot] = self.time_s = view.time_s
        self._ages_s, self._scanner_m, self._scatter_m = view.time_s - self._times_s, view.position_m, scatter_m

    def columns(self, labels: list[int]) -> Columns:
        """The newest scan's returns with these labels."""
        rows = [self._columns[self._count % SCANS][self._starts[k] : self._starts[k + 1]] for k in labels]
        return Columns(rows[0] if len(rows) == 1 else np.vstack(rows), self._count, self.time_s)

    def holds(self, columns: Columns) -> bool:
        return columns.scan >= max(self._first, self._count - SCANS + 1) and self.time_s - columns.time_s < _MEMORY_S

    def range_m(self, columns: Columns) -> float:
        return math.dist(columns.rows[0, :2].tolist(), self._scanner_m.tolist()) if len(columns.rows) else 0.0

    def compare(self, newest: Columns, earlier: Columns) -> Change:
        """`earlier` is the same object in a scan that is still held. It may be the newest."""
        tolerance_m = self._tolerance_m(self.range_m(newest))
        states = np.empty(len(newest.rows) + len(earlier.rows), np.uint8)
        is_seen_to_move, stands = _compare(
            self._views, self._footprints, self._ages_s, self._count % SCANS, newest.rows, earlier.rows,
            newest.scan - earlier.scan, tolerance_m, states,
        )  # fmt: skip
        return Change(is_seen_to_move, stands, states)

    def velocity(self, recent: Sequence[Columns], change: Change, guess_mps: Floats) -> Floats | None:
        """The velocity that explains a change, or None if none does much better than rest."""
        (changed, samples), known = self._samples(recent, change), (self._footprints, self._ages_s)
        velocity_mps = register(samples, *known, *guess_mps.tolist())
        is_better = all(
            match(some, *known, *velocity_mps) > gain * match(some, *known, 0.0, 0.0)
            for some, gain in ((changed, _MIN_GAIN), (samples, _MIN_WHOLE_GAIN))
        )
        if not is_better or math.hypot(*velocity_mps) < _MIN_SPEED_MPS:
            return None
        return None if self._may_be_shore(recent, change, complex(*velocity_mps)) else np.array(velocity_mps)

    def _may_be_shore(self, recent: Sequence[Columns], change: Change, velocity_mps: complex) -> bool:
        """A long shore seems to slide along itself where a boat passes close to it, and where its returns fade out."""
        places_m = (np.vstack([recent[-1].rows, recent[0].rows])[:, :2] - self._scanner_m) @ (1, 1j)
        along_m, is_changed = (places_m * abs(velocity_mps) / velocity_mps).real, change.states >= _LEVEL
        if np.ptp(along_m) < SHORE_LENGTH_M or not is_changed.any():
            return False
        from_end_m = np.minimum(along_m - along_m.min(), along_m.max() - along_m)[is_changed]
        is_far = np.abs(places_m[is_changed]).min() > _FADING_FROM_M
        is_fading = is_far and may_be_fading(places_m, velocity_mps, self._own_mps, self.sure_range_m)
        return bool(from_end_m.min() > _END_M or is_fading)

    def has_entered(self, newest: Columns, velocity_mps: complex) -> bool:
        """Whether beams passed where a thing's front end is now, before that velocity brought it there."""
        return bool(len(newest.rows)) and self._is_empty_at_end(newest, velocity_mps, is_front=True)

    def has_end_moved(self, newest: Columns, end: complex, velocity_mps: complex) -> bool:
        """Whether the beams bear out that a long thing's end, which lies in that direction, has this velocity.

        A shore's far end may be only where its returns fade out.
        """
        if not len(newest.rows):
            return False
        places_m = (newest.rows[:, :2] - self._scanner_m) @ (1, 1j)
        range_m, furthest_m = abs(places_m[(places_m / end).real.argmax()]), np.abs(places_m).max()
        may_fade = range_m > max(_FADING_FROM_M, _FADING_SHARE * self.sure_range_m, _FAR_END_SHARE * furthest_m)
        return not may_fade and self._is_empty_at_end(newest, velocity_mps, is_front=(end / velocity_mps).real > 0)

    def _is_empty_at_end(self, newest: Columns, velocity_mps: complex, *, is_front: bool) -> bool:
        """Holds the front end against the scans before it came, or the back end's last place against those since."""
        places_m, speed_mps = newest.rows[:, :2] @ (1, 1j), abs(velocity_mps)
        along_m = (places_m * speed_mps / velocity_mps).real * (1 if is_front else -1)
        end_m = places_m[along_m.argmax()]
        near = newest.rows[along_m >= along_m.max() - min(_END_M, CELL_M + _END_SHARE * np.ptp(along_m))]
        tolerance_m = self._tolerance_m(abs(end_m - complex(*self._scanner_m)))
        clear_s = (2 * tolerance_m + CELL_M) / speed_mps
        place_m = end_m if is_front else end_m - velocity_mps * (clear_s + SPAN_S)
        column = np.array([place_m.real, place_m.imag, near[:, LOW].min(), near[:, HIGH].max()])
        is_clear = (self._ages_s > clear_s) & (self._ages_s < _MEMORY_S) if is_front else self._ages_s < SPAN_S
        is_side = column[HIGH] > DECK_M and column[LOW] < OVERHEAD_M and np.ptp(newest.rows[:, LOW:]) > _LINE_M
        is_no_deck = bool(is_side or len(newest.rows) < _SPECK_COLUMNS)
        slots = np.flatnonzero(is_clear)
        return _is_empty(self._views, self._footprints, slots, column, tolerance_m, is_no_deck, not is_front)

    def _tolerance_m(self, range_m: float) -> float:
        return _TOLERANCE_M + _TOLERANCE_PER_M * range_m + 2 * self._scatter_m

    def fits_rest(self, recent: Sequence[Columns], change: Change, velocity_mps: Floats) -> bool:
        """Whether rest explains an object's returns much better than a velocity does."""
        (_, samples), known = self._samples(recent, change), (self._footprints, self._ages_s)
        return match(samples, *known, 0.0, 0.0) > _MIN_GAIN * match(samples, *known, *velocity_mps.tolist())

    def _samples(self, recent: Sequence[Columns], change: Change) -> tuple[Floats, Floats]:
        """Rows of x, y and age: some of the columns that changed, and those with some of the whole object.

        `recent` are the object's scans, from the one it was compared with to the newest.
        """

        def with_ages(scans: Sequence[Columns]) -> Floats:
            ages_s = np.repeat([self.time_s - each.time_s for each in scans], [len(each.rows) for each in scans])
            return np.column_stack([np.vstack([each.rows[:, :2] for each in scans]), ages_s])

        compared = with_ages([recent[-1], recent[0]])
        changed = compared[(change.states >= _LEVEL) | ((change.states == _UNPROVEN) & (compared[:, 2] == 0))]
        is_sparse = len(recent[-1].rows) < _SAMPLES / 2
        whole = with_ages([each for each in recent if self.time_s - each.time_s <= SPAN_S * is_sparse])
        changed, whole = (np.ascontiguousarray(some[:: len(some) // _SAMPLES + 1]) for some in (changed, whole))
        return changed, np.vstack([changed, whole])


def may_be_fading(places_m: np.ndarray, velocity_mps: complex, own_mps: complex, sure_range_m: float) -> bool:
    """A long shore ends where its returns fade out, and that place goes along it at the boat's own speed.

    `places_m` are x + iy from the sensor.
    """
    course = velocity_mps / abs(velocity_mps)
    along_m, own_along_mps = (places_m / course).real, (own_mps / course).real
    return bool(
        np.ptp(along_m) > SHORE_LENGTH_M
        and np.abs(places_m).max() > max(_FADING_FROM_M, _FADING_SHARE * sure_range_m)
        and abs(abs(velocity_mps) - own_along_mps) < _SAME_SPEED_SHARE * own_along_mps
    )


@kernel_no_alloc
def _is_empty(
    views: Views, footprints: Footprints, slots: Ints, column: Floats, tolerance: float, level: bool, was_left: bool
) -> bool:
    """Whether enough beams of those scans went through the column, and none returned from it.

    If it `was_left`, another scan must have had a return there.
    """
    bits, hits = scans_near(footprints, column[X], column[Y], 1), 0.0
    for slot in slots:
        if bits >> slot & 1:
            return False
        hits += missed_hits(views, slot, column, tolerance, level)
    return hits >= _SURE_HITS and (bits != 0 or not was_left)


@inlined
def _by_age(bits: int, newest: int, held: int) -> tuple[int, int]:
    """How many scans ago the last and the first of these scans were. `held` and -1 if there are none."""
    last, first = held, -1
    for age in range(held):
        if bits >> (newest - age) % SCANS & 1:
            last, first = min(last, age), age
    return last, first


@kernel_no_alloc
def _state(views: Views, column: Floats, newest: int, ages: tuple[int, int], other: int, tolerance: float) -> int:
    """Holds a column against the scans of a span of ages, in which nothing returned from near it.

    `other` is the age of the scan that the object is compared with, or -1 if beams at the same height are not to count.
    """
    hits = 0.0
    for age in range(*ages):
        hits += missed_hits(views, (newest - age) % SCANS, column, tolerance, False)
        if hits >= _SURE_HITS:
            return _PROVEN
    is_level = ages[0] <= other < ages[1] and missed_hits(views, (newest - other) % SCANS, column, tolerance, True) > 1
    return _LEVEL if is_level else _UNPROVEN


@kernel
def _compare(
    views: Views,
    footprints: Footprints,
    ages: Floats,
    newest: int,
    now: Floats,
    then: Floats,
    lag: int,
    tolerance: float,
    states: Bytes,
) -> tuple[bool, bool]:
    held = old_bits = 0
    while held < SCANS and ages[(newest - held) % SCANS] < _MEMORY_S:
        old_bits |= (ages[(newest - held) % SCANS] > _OLD_S) << (newest - held) % SCANS
        held += 1
    radius, old_count = min(math.ceil(tolerance / CELL_M), _MAX_RADIUS_CELLS), 0
    oldest_bit = 1 << (newest - held + 1) % SCANS
    spans, open_ones, open_count = np.empty((len(states), 2), np.int64), np.empty(len(states), np.int64), 0
    counts, size = np.zeros((2, 4), np.int64), max(len(now), len(then))
    for side, (columns, start) in enumerate(((now, 0), (then, len(now)))):
        open_count = 0
        for k in range(len(columns)):
            bits = scans_near(footprints, columns[k, X], columns[k, Y], radius)
            states[start + k] = _SAME
            old_count += side == 0 and bits & old_bits != 0
            if not bits & (1 << newest if side else oldest_bit):
                last, first = _by_age(bits, newest, held)
                spans[k, 0], spans[k, 1] = (0, last) if side else (first + 1, held)
                if 2 * (spans[k, 1] - spans[k, 0]) > (1 if side else held // 2):
                    open_ones[open_count], open_count = k, open_count + 1
        for k in open_ones[: open_count : open_count // _MAX_TESTS + 1]:
            span = spans[k, 0], spans[k, 1]
            may_skim = size >= _SPECK_COLUMNS and not DECK_M < columns[k, HIGH] < OVERHEAD_M
            other = -1 if may_skim else 0 if side else lag
            states[start + k] = _state(views, columns[k], newest, span, other, tolerance)
            counts[side, states[start + k]] += 1
    # As a scan line slides over a deck, it seems to enter or to leave, but seldom both.
    entered, left = counts[0, _LEVEL:].sum(), counts[1, _LEVEL:].sum()
    enough = min(1 + size // _SPECK_COLUMNS, _ENOUGH_COLUMNS)
    is_proven = counts[:, _PROVEN].sum() >= enough or (min(entered, left) > 0 and entered + left > enough)
    is_proven |= size < _SPECK_COLUMNS and entered + left > 0  # It is too narrow to be a line on a deck.
    return is_proven, old_count > 0.7 * len(now)
