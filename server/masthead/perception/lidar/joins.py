"""Joins stage two's pieces into objects, so that it shreds no hull, mast or quay.

Two pieces that each stand on the water stay apart, however close. A gap is bridged only where something
explains it: the spacing of the beams, a nearer object, or a piece that could not float by itself.
The figures come from a search on simulated water and real road scans: see docs/methods.md.
"""

import math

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
from masthead.perception.lidar.facts import (
    BOTTOM,
    FEET,
    LENGTH,
    POINTS,
    SPARSE_POINTS,
    TOP,
    X,
    Y,
    bounds_gap_m,
    off_axis_m,
    pool,
)
from masthead.perception.lidar.pattern import Spacing

_RAISED_M = 0.42
_ALOFT_M = 0.7
_AWASH_M = 0.7
_LARGE_M = 8.0  # beyond this, size explains no more
_MAX_CARRIERS = 500


@kernel
def join_pieces(borders: Floats, piece_facts: Floats, spacing: Spacing, tilt_rad: float) -> Ints:
    """The parents of a union-find over the pieces. `tilt_rad` is how far the water's plane may be off."""
    facts = piece_facts.copy()
    parent = np.arange(len(facts), dtype=np.int32)
    for _ in range(2):  # what has grown can bridge a gap that its parts could not
        _join_at_borders(borders, piece_facts, facts, parent, spacing, tilt_rad)
    roots = np.flatnonzero(parent == np.arange(len(parent)))
    carriers = roots[np.argsort(-facts[roots, LENGTH])[:_MAX_CARRIERS]]
    _set_down(roots, carriers, facts, parent, tilt_rad)
    return parent


@bare
def _join_at_borders(
    borders: Floats, piece_facts: Floats, facts: Floats, parent: Ints, spacing: Spacing, tilt_rad: float
) -> None:
    for row in range(len(borders)):
        border = borders[row]
        first, second = int(border[FIRST]), int(border[SECOND])
        a, b = find(parent, first), find(parent, second)
        if a == b:
            continue
        step_m = border[RANGE] * spacing.vertical_rad
        lower, upper = (facts[a], facts[b]) if facts[a, BOTTOM] <= facts[b, BOTTOM] else (facts[b], facts[a])
        if upper[BOTTOM] - lower[TOP] > 1.6 + 1.2 * lower[LENGTH] + 2 * step_m:  # a branch over a buoy
            continue
        explained_m = max(
            _by_sampling(border, facts[a], facts[b], spacing),
            _by_height(border, lower, upper, step_m, tilt_rad),
            _by_standing_on(facts[a], facts[b], border[FIRST_ABOVE] / max(piece_facts[first, FEET], 1), step_m),
            _by_standing_on(facts[b], facts[a], border[SECOND_ABOVE] / max(piece_facts[second, FEET], 1), step_m),
            _by_hiding(border, facts[a], facts[b]),
        )
        if border[GAP] < explained_m:
            unite(parent, a, b)
            pool(facts[min(a, b)], facts[max(a, b)])


@bare
def _beams_between(border: Floats) -> tuple[float, float]:
    """Those that went through, and those that something nearer stopped. None, where one is on top of the other."""
    if border[FIRST_ABOVE] + border[SECOND_ABOVE] > 0:
        return 0.0, 0.0
    return border[OPEN_BEAMS], border[HIDDEN_BEAMS]


@bare
def _by_sampling(border: Floats, a: Floats, b: Floats, spacing: Spacing) -> float:
    """The widest gap that the beams' spacing, dropouts or waves could leave within one object."""
    main, minor = (a, b) if a[POINTS] >= b[POINTS] else (b, a)
    range_m, size_m, height_m = border[RANGE], min(main[LENGTH], _LARGE_M), minor[TOP] - minor[BOTTOM]
    beam_m, (open_beams, hidden_beams) = range_m * spacing.horizontal_rad, _beams_between(border)
    gap_m: float = 0.6 + 5.5 * beam_m if spacing.wanders else 0.0
    if minor[POINTS] < SPARSE_POINTS:
        gap_m = max(gap_m, 0.5 + 0.045 * range_m + 0.05 * size_m)
    if minor[TOP] < _AWASH_M and height_m < _AWASH_M:
        gap_m = max(gap_m, min(3.4, main[LENGTH] + 0.5))
    if open_beams > 1:
        return gap_m
    touching_m = 0.04 + 4.5 * beam_m * (open_beams + 1) + 0.027 * min(a[LENGTH], b[LENGTH], 20.0)
    gap_m = max(gap_m, min(touching_m, 0.025 * range_m + max(0.02 * (range_m - 25), 0.0)))
    slight = (
        minor[POINTS] < SPARSE_POINTS or minor[FEET] <= 3 or height_m < 1.35 * range_m * spacing.vertical_rad + 0.05
    )
    if slight and hidden_beams <= 2:  # a scan line or a column: too little to be a thing of its own
        upright = height_m > 0.3 and minor[BOTTOM] - main[BOTTOM] < _RAISED_M
        gap_m = max(gap_m, (min(2.4 + 0.1 * size_m, 2 * main[LENGTH]) + 0.11 * range_m) * (0.2 if upright else 1.0))
    return gap_m


@bare
def _by_height(border: Floats, lower: Floats, upper: Floats, step_m: float, tilt_rad: float) -> float:
    """Nothing floats in the air, so a raised piece belongs to something beneath it."""
    rise_m = upper[BOTTOM] - lower[BOTTOM] - min(tilt_rad, 0.05) * min(lower[LENGTH], 30.0)
    gap_m: float = 0.0
    if rise_m > _RAISED_M and upper[LENGTH] <= 1.5 * lower[LENGTH] + 0.5 and _beams_between(border)[0] <= 1:
        gap_m = 0.3 + 0.017 * border[RANGE] + 0.1 * min(lower[LENGTH], _LARGE_M)
    if rise_m > _ALOFT_M + 0.5 * step_m and upper[LENGTH] <= 3.5 * lower[LENGTH] + 0.5:
        gap_m = max(gap_m, 0.25 + 0.034 * border[RANGE])
    return gap_m


@bare
def _by_standing_on(top: Floats, base: Floats, share_of_foot: float, step_m: float) -> float:
    """A cabin stands on its hull in the table, and a deck's scan line on the line before."""
    gap_m: float = 0.0
    if share_of_foot >= 0.64 and top[LENGTH] <= 1.5 * base[LENGTH] + 0.3:
        gap_m = min(2.1 + 0.6 * base[LENGTH], 3.8)
    if (
        share_of_foot >= 0.5
        and top[TOP] - top[BOTTOM] < 1.35 * step_m + 0.05
        and abs(top[TOP] - base[TOP]) < step_m + 0.1
    ):
        gap_m = max(gap_m, min(base[LENGTH], 8.0))
    return gap_m


@bare
def _by_hiding(border: Floats, a: Floats, b: Floats) -> float:
    """Something nearer fills the gap, and the two are close or carry on one line behind it."""
    open_beams, hidden_beams = _beams_between(border)
    if not hidden_beams or open_beams > 1.9 + 0.3 * hidden_beams:
        return 0.0
    longer, shorter = (a, b) if a[LENGTH] > b[LENGTH] else (b, a)
    in_line = shorter[LENGTH] > 1.5 and off_axis_m(longer, shorter) < 0.3 + 0.03 * border[GAP]
    gap_m: float = max(0.6 + 0.022 * border[RANGE], 0.85 * longer[LENGTH] if in_line else 0.0)
    return gap_m


@bare
def _set_down(roots: Ints, carriers: Ints, facts: Floats, parent: Ints, tilt_rad: float) -> None:
    """What is still surely in the air goes to the nearest thing that could carry it: a ship, or a bank."""
    for root in roots:
        aloft = facts[root]
        if aloft[BOTTOM] < _ALOFT_M + 0.6 * tilt_rad * math.hypot(aloft[X], aloft[Y]) / aloft[POINTS]:
            continue
        least, best = 1.0, root
        for carrier in carriers:
            base = facts[carrier]
            if base[LENGTH] < max(2.7, (aloft[LENGTH] - 0.5) / 1.5):
                break
            reach_m = 0.9 + 0.8 * min(max(base[TOP], 0.0), 6.0)
            distance = bounds_gap_m(base, aloft) / (reach_m + 0.65 * base[LENGTH])
            if distance < least and base[BOTTOM] < aloft[BOTTOM] - 0.3:
                distance = max(distance, (off_axis_m(base, aloft) - min(0.04 * base[LENGTH], 4.0)) / reach_m)
                if distance < least:
                    least, best = distance, carrier
        unite(parent, root, best)
