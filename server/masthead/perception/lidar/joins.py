"""Joins stage two's pieces into objects, so that it shreds no hull, mast or quay.

Two pieces that each stand on the water stay apart, however close. A gap is bridged only where something
explains it: the spacing of the beams, a nearer object, or a piece that could not float by itself.
The figures come from a search on simulated water and real road scans: see docs/methods.md.
"""

import numpy as np

from masthead.geometry import Floats, Ints
from masthead.perception.kernels import bare, find, kernel, unite
from masthead.perception.lidar.borders import (
    FIRST,
    FIRST_ABOVE,
    GAP,
    HIDDEN_BEAMS,
    OPEN_BEAMS,
    RANGE,
    SECOND,
    SECOND_ABOVE,
)
from masthead.perception.lidar.facts import BOTTOM, FEET, LENGTH, POINTS, SPARSE_POINTS, TOP, off_axis_m, pool
from masthead.perception.lidar.pattern import Spacing

_ADJOINING_BEAMS = 1
_RAISED_M = 0.35
_ALOFT_M = 1.1
_AWASH_M = 0.6
_LARGE_M = 10.0  # beyond this, size explains no more


@kernel
def join_pieces(borders: Floats, piece_facts: Floats, spacing: Spacing) -> Ints:
    """The parents of a union-find over the pieces. Borders are taken nearest first."""
    facts = piece_facts.copy()
    parent = np.arange(len(facts), dtype=np.int32)
    for _ in range(2):  # what has grown can bridge a gap that its parts could not
        for border in borders:
            first, second = int(border[FIRST]), int(border[SECOND])
            a, b = find(parent, first), find(parent, second)
            if a == b:
                continue
            step_m = border[RANGE] * spacing.vertical_rad
            explained_m = max(
                _by_sampling(border, facts[a], facts[b], spacing),
                _by_height(border, facts[a], facts[b], step_m),
                _by_standing_on(facts[a], facts[b], border[FIRST_ABOVE] / max(piece_facts[first, FEET], 1), step_m),
                _by_standing_on(facts[b], facts[a], border[SECOND_ABOVE] / max(piece_facts[second, FEET], 1), step_m),
                _by_hiding(border, facts[a], facts[b], spacing),
            )
            if border[GAP] < explained_m:
                unite(parent, a, b)
                pool(facts[min(a, b)], facts[max(a, b)])
    return parent


@bare
def _adjoin(border: Floats) -> bool:
    return bool(border[OPEN_BEAMS] <= _ADJOINING_BEAMS or border[FIRST_ABOVE] + border[SECOND_ABOVE] > 0)


@bare
def _by_sampling(border: Floats, a: Floats, b: Floats, spacing: Spacing) -> float:
    """The widest gap that the beams' spacing, dropouts or waves could leave within one object."""
    main, minor = (a, b) if a[POINTS] >= b[POINTS] else (b, a)
    range_m, size_m, height_m = border[RANGE], min(main[LENGTH], _LARGE_M), minor[TOP] - minor[BOTTOM]
    beam_m = range_m * spacing.horizontal_rad
    gap_m: float = 1.5 + 3 * beam_m if spacing.wanders else 0.0
    if minor[POINTS] < SPARSE_POINTS:
        gap_m = max(gap_m, 0.3 + 0.047 * range_m + 0.05 * size_m)
    if minor[TOP] < _AWASH_M and height_m < _AWASH_M:
        gap_m = max(gap_m, min(3.4, main[LENGTH] + 0.5))
    if not _adjoin(border):
        return gap_m
    dropped = border[OPEN_BEAMS] if border[FIRST_ABOVE] + border[SECOND_ABOVE] == 0 else 0
    gap_m = max(gap_m, 0.03 + 3 * beam_m * (dropped + 1) + 0.03 * min(a[LENGTH], b[LENGTH], 2 * _LARGE_M))
    slight = minor[POINTS] < SPARSE_POINTS or minor[FEET] <= 2 or height_m < 1.3 * range_m * spacing.vertical_rad + 0.05
    if slight and border[HIDDEN_BEAMS] <= 2:  # a scan line or a column: too little to be a thing of its own
        upright = height_m > 0.3 and minor[BOTTOM] - main[BOTTOM] < _RAISED_M
        gap_m = max(gap_m, (min(1.4 + 0.2 * size_m, 2 * main[LENGTH]) + 0.11 * range_m) * (0.37 if upright else 1.0))
    return gap_m


@bare
def _by_height(border: Floats, a: Floats, b: Floats, step_m: float) -> float:
    """Nothing floats in the air, so a raised piece belongs to something beneath it."""
    lower, upper = (a, b) if a[BOTTOM] <= b[BOTTOM] else (b, a)
    if upper[BOTTOM] - lower[TOP] > 1.5 + 1.5 * lower[LENGTH] + 2 * step_m:
        return 0.0
    rise_m = upper[BOTTOM] - lower[BOTTOM] - 0.04 * min(lower[LENGTH], 30.0)  # a long one's foot need not be level
    size_m = min(lower[LENGTH], _LARGE_M)
    gap_m: float = 0.0
    if rise_m > _RAISED_M and upper[LENGTH] <= 1.5 * lower[LENGTH] + 0.5 and _adjoin(border):
        gap_m = 0.3 + 0.014 * border[RANGE] + 0.1 * size_m
    if rise_m > _ALOFT_M and upper[LENGTH] <= 3.5 * lower[LENGTH] + 0.5:
        gap_m = max(gap_m, 0.25 + 0.034 * border[RANGE] + 0.04 * size_m)
    return gap_m


@bare
def _by_standing_on(top: Floats, base: Floats, share_of_foot: float, step_m: float) -> float:
    """A cabin stands on its hull in the table, and a deck's scan line on the line before."""
    gap_m: float = 0.0
    if share_of_foot >= 0.6 and top[LENGTH] <= 1.6 * base[LENGTH] + 0.3:
        gap_m = min(2.4 + 0.5 * base[LENGTH], 4.0)
    if (
        share_of_foot >= 0.5
        and top[TOP] - top[BOTTOM] < 1.3 * step_m + 0.05
        and abs(top[TOP] - base[TOP]) < step_m + 0.1
    ):
        gap_m = max(gap_m, min(base[LENGTH], 8.0))
    return gap_m


@bare
def _by_hiding(border: Floats, a: Floats, b: Floats, spacing: Spacing) -> float:
    """Something nearer fills the gap, and the two carry on one line behind it."""
    hidden = border[HIDDEN_BEAMS] if border[FIRST_ABOVE] + border[SECOND_ABOVE] == 0 else 0.0
    if not (_adjoin(border) or border[OPEN_BEAMS] <= _ADJOINING_BEAMS + 0.8 + 0.3 * hidden):
        return 0.0
    longer, shorter = (a, b) if a[LENGTH] > b[LENGTH] else (b, a)
    gap_m: float = 0.3 + 0.023 * border[RANGE] if hidden else 0.0
    if hidden and shorter[LENGTH] > 0.5 and off_axis_m(longer, shorter) < 0.3 + 0.03 * border[GAP]:
        gap_m = max(gap_m, longer[LENGTH] / 2)
    if longer[LENGTH] > 2 * _LARGE_M and shorter[LENGTH] > 1.4 * _LARGE_M:  # a ragged shore hides parts of itself
        gap_m = max(gap_m, 4 + min(2 * hidden * border[RANGE] * spacing.horizontal_rad, 4.0))
    return gap_m
