"""Joins stage two's pieces into objects, so that no hull, mast or quay stays split.

Two pieces that each stand on the water stay apart, however close. A gap is bridged only where something
explains it: the spacing of the beams, a nearer object, or a piece that could not float by itself.
The figures come from a search on simulated water and real road scans: see docs/methods.md.
"""

import math

import numpy as np

from masthead.geometry import Floats, Ints
from masthead.jit import kernel, kernel_no_alloc
from masthead.perception.kernels import find, u32, unite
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
from masthead.perception.lidar.pattern import Spacing
from masthead.perception.lidar.piece_stats import (
    BOTTOM,
    FEET,
    LENGTH,
    POINTS,
    SPARSE_POINTS,
    TOP,
    X,
    Y,
    across_ray_m,
    bounds_gap_m,
    merge_stats,
    off_axis_m,
)

_RAISED_M = 0.6
_ALOFT_M = 0.7
_AWASH_M = 0.45
_LARGE_M = 6.0  # beyond this, size explains no more
_MAX_CARRIERS = 500


@kernel
def join_pieces(borders: Floats, piece_facts: Floats, spacing: Spacing, tilt_rad: float) -> Ints:
    """The parents of a union-find over the pieces. `tilt_rad` is how far the water's plane may be off.

    `borders` is overwritten.
    """
    facts = piece_facts.copy()
    parent = np.arange(len(facts), dtype=np.int32)
    for _ in range(2):  # what has grown can bridge a gap that its parts could not
        borders = borders[: _join_at_borders(borders, piece_facts, facts, parent, spacing, tilt_rad)]
    roots = np.flatnonzero(parent == np.arange(len(parent)))
    carriers = roots[np.argsort(-facts[roots, LENGTH])[:_MAX_CARRIERS]]
    _set_down(roots, carriers, facts, parent, tilt_rad)
    return parent


@kernel_no_alloc
def _join_at_borders(
    borders: Floats, piece_facts: Floats, facts: Floats, parent: Ints, spacing: Spacing, tilt_rad: float
) -> int:
    """Moves the borders that were still open at their turn to the front, and returns how many they are."""
    count = 0
    for row in range(len(borders)):
        first, second = u32(borders[row, FIRST]), u32(borders[row, SECOND])
        a, b = find(parent, first), find(parent, second)
        if a == b:
            continue
        border, count = borders[count], count + 1
        for column in range(8):
            border[column] = borders[row, column]
        step_m = border[RANGE] * spacing.vertical_rad
        lower, upper = (facts[a], facts[b]) if facts[a, BOTTOM] <= facts[b, BOTTOM] else (facts[b], facts[a])
        if upper[BOTTOM] - lower[TOP] > 0.35 + 1.4 * lower[LENGTH] + 2 * step_m:  # a branch over a buoy
            continue
        gap_m, top_step_m = border[GAP], abs(piece_facts[first, TOP] - piece_facts[second, TOP])
        first_share, second_share = (
            border[FIRST_ABOVE] / max(piece_facts[first, FEET], 1),
            border[SECOND_ABOVE] / max(piece_facts[second, FEET], 1),
        )
        if (
            gap_m < _by_sampling(border, facts[a], facts[b], spacing, top_step_m)
            or gap_m < _by_height(border, lower, upper, step_m, tilt_rad)
            or gap_m < _by_standing_on(facts[a], facts[b], first_share, step_m)
            or gap_m < _by_standing_on(facts[b], facts[a], second_share, step_m)
            or gap_m < _by_hiding(border, facts[a], facts[b], spacing)
        ):
            unite(parent, a, b)
            merge_stats(facts[min(a, b)], facts[max(a, b)])
            count -= 1
    return count


@kernel_no_alloc
def _beams_between(border: Floats) -> tuple[float, float]:
    """Those that went through, and those that something nearer stopped. None, where one is on top of the other."""
    if border[FIRST_ABOVE] + border[SECOND_ABOVE] > 0:
        return 0.0, 0.0
    return border[OPEN_BEAMS], border[HIDDEN_BEAMS]


@kernel_no_alloc
def _by_sampling(border: Floats, a: Floats, b: Floats, spacing: Spacing, top_step_m: float) -> float:
    """The widest gap that the beams' spacing, dropouts or waves could leave within one object."""
    main, minor = (a, b) if a[POINTS] >= b[POINTS] else (b, a)
    range_m, size_m, height_m = border[RANGE], min(main[LENGTH], _LARGE_M), minor[TOP] - minor[BOTTOM]
    beam_m, (open_beams, hidden_beams) = range_m * spacing.horizontal_rad, _beams_between(border)
    gap_m: float = 1.0 + 5.6 * beam_m if spacing.non_repeating else 0.0
    if minor[POINTS] < SPARSE_POINTS:
        gap_m = max(gap_m, 0.7 + 0.053 * range_m + 0.05 * size_m)
    if minor[TOP] < _AWASH_M and height_m < _AWASH_M:
        gap_m = max(gap_m, min(4.8, main[LENGTH] + 0.5))
    if open_beams > 1:
        return gap_m
    touching_m = 0.04 + 4.8 * beam_m * (open_beams + 1) + 0.03 * min(a[LENGTH], b[LENGTH], 20.0)
    # At 20 m, two boats moored 0.6 m apart must stay two, while a scrap of one may lie that far from it.
    scrap = minor[LENGTH] < 2.5 and minor[POINTS] < main[POINTS] / 4
    gap_m = max(gap_m, min(touching_m, (0.033 if scrap else 0.026) * range_m))
    grazed = across_ray_m(minor) < min(0.55 * minor[LENGTH], 4.2 * beam_m)  # a side that lies along the ray
    if grazed and hidden_beams <= 2:
        gap_m = max(gap_m, 0.6 + 0.12 * range_m)
    slight = minor[POINTS] < SPARSE_POINTS or minor[FEET] <= 3 or height_m < 1.8 * range_m * spacing.vertical_rad + 0.04
    if slight and hidden_beams <= 2:  # a scan line or a column: too little to be a thing of its own
        same_side = minor[FEET] <= 1 and top_step_m < 0.75 * range_m * spacing.vertical_rad  # at a grazing angle
        upright = height_m > 0.1 and minor[BOTTOM] - main[BOTTOM] < _RAISED_M and not same_side
        gap_m = max(gap_m, (min(1.5 + 0.2 * size_m, 2 * main[LENGTH]) + 0.11 * range_m) * (0.22 if upright else 1.0))
    return gap_m


@kernel_no_alloc
def _by_height(border: Floats, lower: Floats, upper: Floats, step_m: float, tilt_rad: float) -> float:
    """Nothing floats in the air, so a raised piece belongs to something beneath it."""
    rise_m = upper[BOTTOM] - lower[BOTTOM] - min(tilt_rad, 0.05) * min(lower[LENGTH], 80.0)
    gap_m: float = 0.0
    if rise_m > _RAISED_M and upper[LENGTH] <= 2.1 * lower[LENGTH] + 0.5 and _beams_between(border)[0] <= 1:
        gap_m = 0.7 + 0.04 * border[RANGE] + 0.09 * min(lower[LENGTH], _LARGE_M)
    if rise_m > _ALOFT_M + 0.2 * step_m and upper[LENGTH] <= 2.7 * lower[LENGTH] + 0.5:
        gap_m = max(gap_m, 0.3 + 0.034 * border[RANGE])
    return gap_m


@kernel_no_alloc
def _by_standing_on(top: Floats, base: Floats, share_of_foot: float, step_m: float) -> float:
    """A cabin stands on its hull in the table, and a deck's scan line on the line before."""
    gap_m: float = 0.0
    lesser = top[BOTTOM] > base[BOTTOM] + 0.03 or top[POINTS] < base[POINTS] / 2
    if share_of_foot >= 0.66 and lesser and top[LENGTH] <= 1.5 * base[LENGTH] + 0.3:
        gap_m = 2.7
    flat = top[TOP] - top[BOTTOM] < 2 * step_m + 0.06
    if share_of_foot >= 0.5 and flat and abs(top[TOP] - base[TOP]) < step_m + 0.1:
        gap_m = max(gap_m, min(base[LENGTH], 5.0))
    return gap_m


@kernel_no_alloc
def _by_hiding(border: Floats, a: Floats, b: Floats, spacing: Spacing) -> float:
    """Something nearer fills the gap, and the two are close or carry on one line behind it."""
    open_beams, hidden_beams = _beams_between(border)
    if not hidden_beams or open_beams > 1.1 + 0.11 * hidden_beams:
        return 0.0
    longer, shorter = (a, b) if a[LENGTH] > b[LENGTH] else (b, a)
    in_line = shorter[LENGTH] > 1.0 and off_axis_m(longer, shorter) < 0.2 + 0.04 * border[GAP]
    shadow_m = min(hidden_beams * border[RANGE] * spacing.horizontal_rad, 1.0)
    gap_m: float = max(0.35 + 0.024 * border[RANGE], 0.4 + shadow_m, 0.85 * longer[LENGTH] if in_line else 0.0)
    return gap_m


@kernel_no_alloc
def _set_down(roots: Ints, carriers: Ints, facts: Floats, parent: Ints, tilt_rad: float) -> None:
    """What is still surely in the air goes to the nearest thing that could carry it: a ship, or a bank."""
    for root in roots:
        aloft = facts[root]
        if aloft[BOTTOM] < _ALOFT_M + 0.8 * tilt_rad * math.hypot(aloft[X], aloft[Y]) / aloft[POINTS]:
            continue
        least, best = 1.0, root
        for carrier in carriers:
            base = facts[carrier]
            if base[LENGTH] < max(2.7, 1.15 * aloft[LENGTH] - 0.6):
                break
            reach_m = 0.2 + 0.8 * min(max(base[TOP], 0.0), 3.8)
            gap_m = bounds_gap_m(base, aloft)
            distance = gap_m / (reach_m + 0.4 * base[LENGTH])
            if distance < least and base[BOTTOM] < aloft[BOTTOM] - 0.15:
                distance = max(
                    distance, (off_axis_m(base, aloft) - min(0.045 * base[LENGTH], 3.0) - 0.3 * gap_m) / reach_m
                )
                if distance < least:
                    least, best = distance, carrier
        unite(parent, root, best)
