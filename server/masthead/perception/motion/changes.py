"""Compares objects' newest returns with their earlier ones: has each entered empty space, left it, or stood?"""

import itertools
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


def find_changes(
    views: Rows,
    footprints: Footprints,
    ages_s: Floats,
    newest: int,
    groups: Sequence[Floats],
    lags: Ints,
    tolerances_m: Floats,
) -> Changes:
    """`groups` has each object's newest columns and then its earlier ones, which are `lags` scans older.

    `views`, `ages_s` and the bits of `footprints` are by slot, and `newest` is the slot of the newest scan.
    """
    slots = (newest - np.arange(SCANS)) % SCANS  # by age
    scan_bits, held = 1 << slots, np.count_nonzero(ages_s < MEMORY_S)
    younger = np.concatenate([[0], scan_bits[:held].cumsum()])  # the bits of the scans under each age
    old_bits = int(younger[held] - younger[np.count_nonzero(ages_s <= _OLD_S)])

    columns, starts = np.concatenate(groups), np.array([0, *itertools.accumulate(map(len, groups))])
    clear_scans, old_counts = np.zeros(len(columns), np.int64), np.zeros(len(groups), np.int64)
    tests = np.empty((2, len(columns)), np.int64)
    radii = np.minimum(np.ceil(tolerances_m / CELL_M), _MAX_RADIUS_CELLS).astype(np.int64)
    count = _choose_tests(footprints, younger, old_bits, columns, starts, radii, clear_scans, old_counts, tests)

    tested, group = tests[:, :count]
    owner, sizes = group // 2, np.diff(starts).reshape(-1, 2)
    size, some, scans = sizes.max(axis=1), columns.take(tested, axis=0), clear_scans[tested]
    is_proven = missed_hits(views, some, scans, tolerances_m[owner], level=False) >= SURE_HITS
    may_skim = (size[owner] >= SPECK_COLUMNS) & ((some[:, HIGH] <= DECK_M) | (some[:, HIGH] >= OVERHEAD_M))
    other_scan = scan_bits[np.where(group % 2, 0, lags[owner])] * ~(is_proven | may_skim)
    is_level = missed_hits(views, some, scans & other_scan, tolerances_m[owner], level=True) > 1
    states = np.full(len(columns), SAME, np.uint8)
    states[tested] = np.where(is_proven, PROVEN, np.where(is_level, LEVEL, UNPROVEN))

    # As a scan line slides over a deck, it seems to enter or to leave, but seldom both.
    entered, left = np.bincount(group[is_proven | is_level], minlength=len(groups)).reshape(-1, 2).T
    enough = np.minimum(1 + size // SPECK_COLUMNS, _ENOUGH_COLUMNS)
    moves = np.bincount(owner[is_proven], minlength=len(size)) >= enough
    moves |= (entered * left > 0) & (entered + left > enough)
    moves |= (size < SPECK_COLUMNS) & (entered + left > 0)
    return Changes(moves, old_counts[::2] > _STANDING_SHARE * sizes[:, 0], states, starts)


@kernel_no_alloc
def _choose_tests(
    footprints: Footprints,
    younger: Ints,
    old_bits: int,
    columns: Floats,
    starts: Ints,
    radii: Ints,
    clear_scans: Ints,
    old_counts: Ints,
    tests: Ints,
) -> int:
    """Picks some of each group's new or vacated columns. Writes each one's index and group, and returns how many.

    A new column's `clear_scans` are those before the first return near it. A vacated one's are those after the last.
    """
    held, count = len(younger) - 1, 0
    for group in range(len(starts) - 1):
        is_earlier, first = group % 2 == 1, count
        same_bit = younger[1] if is_earlier else younger[held] - younger[held - 1]
        for k in range(starts[group], starts[group + 1]):
            bits = int(footprints[cell_of(columns[k, X], columns[k, Y])])
            if not bits & same_bit:  # For most columns, their own cell settles it.
                bits = scans_near(footprints, columns[k, X], columns[k, Y], radii[group // 2])
            old_counts[group] += bits & old_bits != 0
            if bits & same_bit:
                continue
            for span in range(held, 0 if is_earlier else held // 4, -1):
                clear_scans[k] = younger[span] if is_earlier else younger[held] - younger[held - span]
                if not bits & clear_scans[k]:
                    tests[0, count], count = k, count + 1
                    break
        end, count = count, first
        for index in range(first, end, (end - first) // _MAX_TESTS + 1):
            tests[0, count], tests[1, count], count = tests[0, index], group, count + 1
    return count
