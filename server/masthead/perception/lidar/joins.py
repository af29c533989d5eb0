"""Joins stage two's pieces into objects, by four rules that each explain a gap within one object.

Two pieces that beams passed between stay apart. In doubt they also stay apart, since a split object loses nothing, and
the tracker joins the pieces that move together.
"""

import math

import numpy as np

from masthead.geometry import Floats, Ints
from masthead.jit import kernel_no_alloc, subroutine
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
    TOP,
    X,
    Y,
    across_ray_m,
    bounds_gap_m,
    length_m,
    merge_stats,
    off_axis_m,
)
from masthead.perception.lidar.pieces import HEADROOM_M

_LOST_BEAMS = 1  # A dark or wet spot loses this many beams in a row. More have passed through a gap.
_HOLE_BEAMS = 3.0  # A pattern that does not repeat leaves holes this wide between its traces.
_COLUMN_BEAMS = 2.2  # A piece of one or two columns is narrower than this.
_SLANTING_RAD = math.radians(14)  # Neighbouring beams land further apart on a side that slants by this much.
_GRAZING_RAD = math.radians(4)  # At a flatter angle than this, a side gives no returns.
_SIDE_DECK_M = 0.9  # from a hull's side to its cabin
_END_DECK_PER_BEAM = 1.5  # from a hull's end to its cabin
_BEAM_PER_LENGTH = 0.3
_LOW_M = 0.5  # A thing with a return this low may be afloat by itself.
_FREEBOARD_M = 0.6  # the least, of a hull that has a cabin
_CABIN_SHARES = 0.25, 0.9  # of a hull's width
_LEVEL_M = 0.1  # Two scan lines on one deck differ in height by less.
_RAISED_M, _ALOFT_M = 0.8, 1.5  # A piece is in the air if it begins this far above its neighbour, and above the water.
_MIN_HULL_M, _ALOFT_SHARE = 3.0, 0.6  # What is in the air is at most this share of the length of what carries it.
_SCRAP_POINTS = 10
_MAX_GAP_M, _MAX_HULLS = 6.0, 500
_MERGED = -1.0  # the length of an object that has become part of another


def join_pieces(borders: Floats, pieces: Floats, spacing: Spacing, scanner_height_m: float, touching_m: float) -> Ints:
    """The parents of a union-find over the pieces. `borders` come nearest first."""
    objects, parent = pieces.copy(), np.arange(len(pieces), dtype=np.int32)
    for _ in range(2):  # what has grown can bridge a gap that its parts could not
        _join(borders, pieces, objects, parent, spacing, scanner_height_m, float(touching_m))
    _set_down(objects, (-objects[:, LENGTH]).argsort(kind="stable")[:_MAX_HULLS], parent)
    return parent


@kernel_no_alloc
def _set_down(objects: Floats, longest: Ints, parent: Ints) -> None:
    """Gives each mast, boom or deckhouse that is still in the air to the nearest hull that could be under it.

    This comes last. By then a tree's crown has grown too wide to be given to a boat beneath it.
    """
    for root in range(len(objects)):
        aloft, least_m, best = objects[root], np.inf, root
        if aloft[LENGTH] == _MERGED or aloft[BOTTOM] <= _LOW_M:
            continue
        for other in longest:
            hull = objects[other]
            if hull[LENGTH] < max(_MIN_HULL_M, aloft[LENGTH] / _ALOFT_SHARE):
                break
            gap_m, reach_m = bounds_gap_m(hull, aloft), min(_reach_m(aloft, hull), least_m)
            if gap_m < reach_m:
                gap_m = max(gap_m, off_axis_m(hull, aloft))
            if gap_m < reach_m:
                least_m, best = gap_m, other
        unite(parent, root, best)


@subroutine
def _reach_m(aloft: Floats, hull: Floats) -> float:
    """How far from a hull's returns a raised piece may be, and still be on that hull."""
    is_line, is_scrap = aloft[TOP] - aloft[BOTTOM] < _LEVEL_M, aloft[POINTS] < _SCRAP_POINTS
    if aloft[BOTTOM] > max(hull[BOTTOM] + _RAISED_M, _ALOFT_M) or (
        is_line and max(hull[BOTTOM], _FREEBOARD_M) < aloft[BOTTOM] < hull[TOP]
    ):
        reach_m: float = min(_SIDE_DECK_M + hull[LENGTH] * _BEAM_PER_LENGTH / 2, 2 * _SIDE_DECK_M + aloft[BOTTOM])
        return reach_m
    return _SIDE_DECK_M if (is_scrap or aloft[BOTTOM] > _RAISED_M) and aloft[BOTTOM] < hull[TOP] else 0.0


@kernel_no_alloc
def _join(
    borders: Floats, pieces: Floats, objects: Floats, parent: Ints, spacing: Spacing, height: float, touching: float
) -> None:
    for border in borders:
        first, second = u32(border[FIRST]), u32(border[SECOND])
        a, b = find(parent, first), find(parent, second)
        if a == b:
            continue
        gap = border[GAP]
        is_joined = gap < _touching_m(border, pieces[first], pieces[second], spacing, touching)
        is_joined = is_joined or gap < _hidden_m(border, objects[a], objects[b], touching)
        for piece, whole, other, above in ((first, a, b, border[FIRST_ABOVE]), (second, b, a, border[SECOND_ABOVE])):
            if is_joined:
                break
            is_joined = gap < _grazing_m(border, pieces[piece], objects[whole], spacing)
            if 2 * above >= max(pieces[piece, FEET], 1.0):
                is_joined |= gap < _carried_m(border, objects[whole], objects[other], spacing, height)
        if is_joined:
            kept, merged = min(a, b), max(a, b)
            merge_stats(objects[kept], objects[merged])
            parent[merged], objects[merged, LENGTH] = kept, _MERGED


@subroutine
def _touching_m(border: Floats, a: Floats, b: Floats, spacing: Spacing, touching_m: float) -> float:
    """The pieces are too close for the beams to show water between them, and one does not hang over the other."""
    beam_m, row_m = border[RANGE] * spacing.horizontal_rad, border[RANGE] * spacing.vertical_rad
    holes = _HOLE_BEAMS if spacing.non_repeating else _LOST_BEAMS + 1.5
    if max(a[BOTTOM] - b[TOP], b[BOTTOM] - a[TOP]) > max(HEADROOM_M, holes * row_m):
        return 0.0
    is_next = border[OPEN_BEAMS] == 0 or border[FIRST_ABOVE] + border[SECOND_ABOVE] > 0
    gap_m: float = max(max(touching_m, holes * beam_m), is_next * beam_m / math.tan(_SLANTING_RAD))
    return gap_m


@subroutine
def _grazing_m(border: Floats, piece: Floats, whole: Floats, spacing: Spacing) -> float:
    """The piece is a single column, next to the other and beyond it. Beams that graze a side land far apart.

    A column that is the nearer of the two is a thing in front, such as a pole. One that is already part of something
    wide does not join that to its neighbour.
    """
    beam_m = border[RANGE] * spacing.horizontal_rad
    is_beside = border[OPEN_BEAMS] <= _LOST_BEAMS and border[HIDDEN_BEAMS] == 0
    is_stacked = border[FIRST_ABOVE] + border[SECOND_ABOVE] > 0 and whole[POINTS] == 1  # on a top or an underside
    if not (is_beside or is_stacked) or across_ray_m(piece) > _COLUMN_BEAMS * beam_m:
        return 0.0
    if across_ray_m(whole) > max(_SIDE_DECK_M, math.sin(_SLANTING_RAD) * whole[LENGTH]):
        return 0.0
    is_beyond = length_m(piece[X], piece[Y]) / piece[POINTS] > border[RANGE] + border[GAP] / 2
    gap_m: float = is_beyond * min(beam_m / math.tan(_GRAZING_RAD), _MAX_GAP_M)
    return gap_m


@subroutine
def _carried_m(border: Floats, upper: Floats, base: Floats, spacing: Spacing, height: float) -> float:
    """One piece shows just above the other, which hides its foot. It stands on that one's deck, or is that deck."""
    row_m = border[RANGE] * spacing.vertical_rad
    if upper[LENGTH] > 2 * base[LENGTH] + row_m:
        return 0.0
    gap_m: float = max(_SIDE_DECK_M, min(upper[BOTTOM], base[TOP]) - _FREEBOARD_M)  # A higher hull has wider decks.
    if upper[TOP] - upper[BOTTOM] < _LEVEL_M + row_m / 2 and upper[TOP] < base[TOP] + _LEVEL_M + row_m:
        gap_m = max(gap_m, 2 * row_m * border[RANGE] / max(height - upper[TOP], row_m))  # the next line on a deck
    base_m = across_ray_m(base)
    if upper[BOTTOM] > _FREEBOARD_M and _CABIN_SHARES[0] < across_ray_m(upper) / base_m < _CABIN_SHARES[1]:
        gap_m = max(gap_m, _END_DECK_PER_BEAM * base_m)  # a cabin, seen over the bow or the stern
    return min(gap_m, _MAX_GAP_M)


@subroutine
def _hidden_m(border: Floats, a: Floats, b: Floats, touching_m: float) -> float:
    """Something nearer hides the gap, and the pieces carry on one line behind it, or the gap is narrow."""
    if not border[HIDDEN_BEAMS] or border[OPEN_BEAMS] > _LOST_BEAMS:
        return 0.0
    longer, shorter = (a, b) if a[LENGTH] > b[LENGTH] else (b, a)
    is_alike = abs(a[TOP] - b[TOP]) < longer[TOP] / 2
    is_in_line = off_axis_m(longer, shorter) < touching_m
    gap_m: float = is_alike * (longer[LENGTH] if is_in_line else min(shorter[LENGTH] / 3, 2 * _SIDE_DECK_M))
    return gap_m
