"""Compares objects' newest returns with their earlier ones: has each entered empty space, left it, or stood?"""

import bisect
import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from masthead.geometry import Bytes, Flags, Floats, Ints
from masthead.jit import kernel_no_alloc
from masthead.perception.motion.footprints import CELL_M, HIGH, SCANS, Footprints, X, Y, cell_of, scans_near
from masthead.perception.motion.free_space import SURE_HITS, missed_hits
from masthead.perception.records import Rows

DECK_M, OVERHEAD_M = 0.75, 2.2
"""A pontoon's deck is lower than the first, and a bridge's underside is higher than the second."""
MEMORY_S = 3.5
SPECK_COLUMNS = 5
"""A thing with fewer columns is too narrow to be a scan line on a deck."""

# What is known of a column. It is new if no older scan had a return there, and vacated if no later one has.
SAME, UNPROVEN, LEVEL, PROVEN = range(4)

_OLD_S = 1.45  # A footprint this old shows that something was there before.
_STANDING_SHARE = 0.7  # of its columns, which must be on old footprints
_MAX_RADIUS_CELLS = 8
_MAX_TESTS = 24  # of one object's columns in one scan, against the beams
_ENOUGH_COLUMNS = 4  # One in SPECK_COLUMNS must have changed, up to this many.
# For each slot that the newest scan may be in, `HeldScans.younger` of a full history.
_YOUNGER = np.array([[0, *(1 << (newest - np.arange(SCANS)) % SCANS).cumsum()] for newest in range(SCANS)])


class Changes(NamedTuple):
    """What became of each object between an earlier scan and the newest."""

    is_seen_to_move: Flags
    """It is where beams passed before, or beams now pass where it was."""
    stands: Flags
    """Nearly all of it is where returns have come from for a while."""
    states: Bytes
    starts: Ints

    def states_of(self, index: int) -> Bytes:
        """The states of one object's newest columns, and then of its earlier ones."""
        return self.states[self.starts[2 * index] : self.starts[2 * index + 2]]


class HeldScans(NamedTuple):
    """The scans that are recent enough to use, as sets of the footprints' bits."""

    younger: Ints
    """For each count of scans from 0, the bits of that many of the newest."""
    old: int

    @staticmethod
    def of(ages_s: Floats, newest_slot: int) -> "HeldScans":
        ages = sorted(ages_s.tolist())
        younger, held = _YOUNGER[newest_slot], bisect.bisect_left(ages, MEMORY_S)
        return HeldScans(younger[: held + 1], younger.item(held) - younger.item(bisect.bisect_right(ages, _OLD_S)))


def find_changes(
    views: Rows, footprints: Footprints, held: HeldScans, groups: Sequence[Floats], lags: Ints, tolerances_m: Floats
) -> Changes:
    """`groups` has each object's newest columns and then its earlier ones, which are `lags` scans older."""
    columns, starts = np.concatenate(groups), np.array([0, *itertools.accumulate(map(len, groups))])
    states = np.full(len(columns), SAME, np.uint8)
    changes = Changes(np.empty(len(lags), np.bool_), np.empty(len(lags), np.bool_), states, starts)
    tests = np.empty((4, len(columns)), np.int64)
    count = _choose_tests(
        footprints, held.younger, held.old, columns, starts, lags, tolerances_m, changes.stands, tests
    )
    tested, group, clear_scans, level_scans = tests[:, :count]
    some, tolerances_m = columns.take(tested, axis=0), tolerances_m[group >> 1]
    is_proven = missed_hits(views, some, clear_scans, tolerances_m, level=False) >= SURE_HITS
    is_level = missed_hits(views, some, level_scans * ~is_proven, tolerances_m, level=True) > 1
    _judge(starts, tested, is_proven, is_level, changes.states, changes.is_seen_to_move)
    return changes


@kernel_no_alloc
def _choose_tests(
    footprints: Footprints,
    younger: Ints,
    old_bits: int,
    columns: Floats,
    starts: Ints,
    lags: Ints,
    tolerances: Floats,
    stands: Flags,
    tests: Ints,
) -> int:
    """Picks some of each group's new or vacated columns to hold against the beams, and returns how many.

    A test is the column's index, its group, the scans that had no return near it, and the one of those in which a
    beam at the same height counts. A new column's scans are those before the first return, and a vacated one's are
    those after the last.
    """
    held, count = len(younger) - 1, 0
    for group in range(len(starts) - 1):
        owner, is_earlier, first, old_count = group // 2, group % 2 == 1, count, 0
        radius = min(math.ceil(tolerances[owner] / CELL_M), _MAX_RADIUS_CELLS)
        # A return in one of these scans shows that a column is neither vacated nor new.
        fewest_scans = younger[1] if is_earlier else younger[held] - younger[held - held // 4 - 1]
        old_enough = fewest_scans if is_earlier or not old_bits else old_bits
        for k in range(starts[group], starts[group + 1]):
            bits = np.int64(footprints[cell_of(columns[k, X], columns[k, Y])])
            if not (bits & fewest_scans and bits & old_enough):  # For most columns, their own cell settles it.
                bits = np.int64(scans_near(footprints, columns[k, X], columns[k, Y], radius))
            old_count += bits & old_bits != 0
            if bits & fewest_scans:
                continue
            for span in range(held, 0 if is_earlier else held // 4, -1):
                clear_scans = younger[span] if is_earlier else younger[held] - younger[held - span]
                if not bits & clear_scans:
                    tests[0, count], tests[2, count], count = k, clear_scans, count + 1
                    break
        if not is_earlier:
            stands[owner] = old_count > _STANDING_SHARE * (starts[group + 1] - starts[group])
        other_age, is_speck = 0 if is_earlier else min(lags[owner], held - 1), _size(starts, owner) < SPECK_COLUMNS
        end, count = count, first
        for index in range(first, end, (end - first) // _MAX_TESTS + 1):
            k, clear_scans = tests[0, index], tests[2, index]
            may_skim = not is_speck and not DECK_M < columns[k, HIGH] < OVERHEAD_M
            tests[0, count], tests[1, count], tests[2, count] = k, group, clear_scans
            tests[3, count] = 0 if may_skim else clear_scans & younger[other_age + 1] - younger[other_age]
            count += 1
    return count


@kernel_no_alloc
def _size(starts: Ints, owner: int) -> int:
    """The most columns that an object has in either of its two scans."""
    return int(max(starts[2 * owner + 1] - starts[2 * owner], starts[2 * owner + 2] - starts[2 * owner + 1]))


@kernel_no_alloc
def _judge(starts: Ints, tested: Ints, is_proven: Flags, is_level: Flags, states: Bytes, moves: Flags) -> None:
    test = 0
    for owner in range(len(moves)):
        entered = left = proven = 0
        while test < len(tested) and tested[test] < starts[2 * owner + 2]:
            states[tested[test]] = PROVEN if is_proven[test] else LEVEL if is_level[test] else UNPROVEN
            is_changed, is_new = is_proven[test] | is_level[test], tested[test] < starts[2 * owner + 1]
            entered, left = entered + (is_changed & is_new), left + (is_changed & (not is_new))
            proven, test = proven + is_proven[test], test + 1
        size = _size(starts, owner)
        enough = min(1 + size // SPECK_COLUMNS, _ENOUGH_COLUMNS)
        # As a scan line slides over a deck, it seems to enter or to leave, but seldom both.
        has_both = (entered * left > 0) & (entered + left > enough)
        moves[owner] = (proven >= enough) | has_both | ((size < SPECK_COLUMNS) & (entered + left > 0))
