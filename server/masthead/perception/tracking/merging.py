"""Handles split and merged detections: one object detected as several, and several detected as one."""

import math

import numpy as np

from masthead.geometry import Flags, Floats, Ints
from masthead.jit import kernel_no_alloc
from masthead.perception.fusion import FusedObject, joined
from masthead.perception.records import Rows
from masthead.perception.shapes import with_axes
from masthead.perception.tracking.association import Pairs
from masthead.perception.tracking.boxes import ON_M, under_box, under_point
from masthead.perception.tracking.costs import doppler_disagrees
from masthead.perception.tracking.measuring import OUTLINE, Measurement, Objects
from masthead.perception.tracking.targets import Summary, Targets

_LARGER_M, _LARGER_M2 = 1.0, 1.0  # how much a part may add to its whole


def owners_of_parts(targets: Targets, objects: Objects, unmatched: Ints, pairs: Pairs) -> dict[int, int]:
    """Maps unmatched objects' indices to the rows of the confirmed targets that they are parts of.

    An object is a part of a target if it lies on that target, within its own error, and is no larger.
    """
    may_own, owners = np.zeros((2, len(targets)), np.bool_), np.empty(len(unmatched), np.int64)
    _find_wholes(
        targets.filters, targets.lifecycles, targets.summaries, with_axes(targets.boxes), objects.rows,
        with_axes(objects.boxes), pairs.rows, unmatched, may_own, owners,
    )  # fmt: skip
    return {index: row for index, row in zip(unmatched.tolist(), owners.tolist(), strict=True) if row >= 0}


def owners_at_rest(
    targets: Targets, objects: Objects, unmatched: Ints, pairs: Pairs, max_water_m2: float
) -> dict[int, int]:
    """The same for unmatched outlines that lie on still targets, which a shadow or a lost beam has split.

    A hull may regain the box that it had. A shore must stay a thin line, since its box may hold water.
    """
    is_still, nearest = np.zeros(len(targets), np.bool_), np.empty(len(unmatched), np.int64)
    _find_still(
        targets.lifecycles, targets.summaries, targets.boxes, objects.rows, *pairs, unmatched, is_still, nearest
    )
    on_targets = [(index, row) for index, row in zip(unmatched.tolist(), nearest.tolist(), strict=True) if row >= 0]
    if not on_targets:
        return {}
    matched, owners = dict(zip(pairs.rows.tolist(), pairs.indices.tolist(), strict=True)), {}
    grown: dict[int, FusedObject] = {}
    for (index, row), pair in zip(
        on_targets, objects.wholes_of([(matched[row], k) for k, row in on_targets]), strict=True
    ):
        whole = joined([[grown[row], objects.fused[index]]])[0] if row in grown else pair
        had_m2 = targets.boxes.item(row, 2) * targets.boxes.item(row, 3) * (not targets.summaries["is_shore"].item(row))
        if whole.box.item(2) * whole.box.item(3) < max(max_water_m2, had_m2 + _LARGER_M2):
            owners[index], grown[row] = row, whole
    return owners


def find_missed(targets: Targets, objects: Objects, pairs: Pairs, time_s: float) -> tuple[Ints, Flags]:
    """The rows of the targets that nothing detected, and whether each object is shared.

    A confirmed target whose centre lies in another's matched object shares that object, and is not missed.
    """
    is_missed, flags = targets.lifecycles["last_hit_s"] < time_s, np.zeros((2, len(objects.rows)), np.bool_)
    _find_shared(targets.lifecycles, targets.boxes, objects.boxes, *pairs, is_missed, flags[0], flags[1])
    return is_missed.nonzero()[0], flags[1]


def join_parts(targets: Targets, objects: Objects, pairs: Pairs, parts: dict[int, int]) -> Pairs:
    """Joins each target's object with those of its `parts` that are of the same kind of shape."""
    if not parts:
        return pairs
    pieces: dict[int, list[int]] = {}
    places = pairs.rows.searchsorted(list(parts.values())).tolist()
    for index, k in zip(parts, places, strict=True):
        if objects.fused[index].shape is objects.fused[pairs.indices[k]].shape:
            pieces.setdefault(k, [pairs.indices.item(k)]).append(index)
    may_move, indices = targets.summaries["may_move"][pairs.rows], pairs.indices.copy()
    wholes = zip(pieces.items(), objects.wholes_of(list(pieces.values())), strict=True)
    pieces = {k: found for (k, found), whole in wholes if may_move[k] or not whole.may_span_water}
    indices[list(pieces)] = objects.join(list(pieces.values()))
    return Pairs(pairs.rows, indices)


@kernel_no_alloc
def _find_wholes(
    filters: Rows,
    lifecycles: Rows,
    summaries: Rows,
    target_boxes: Floats,
    measured: Rows,
    object_boxes: Floats,
    rows: Ints,
    unmatched: Ints,
    may_own: Flags,
    owners: Ints,
) -> None:
    # A shore's box includes its bays and whatever floats in them. So an object that a LiDAR separates is never treated
    # as part of a shore.
    for k in range(len(rows)):
        target: Summary = summaries[rows[k]]
        may_own[0, rows[k]] = lifecycles[rows[k]].is_confirmed & target.is_hull & target.may_move
        may_own[1, rows[k]] = lifecycles[rows[k]].is_confirmed & target.is_slender
    for k in range(len(unmatched)):
        seen: Measurement = measured[unmatched[k]]
        reach = ON_M + 2 * math.sqrt(math.sqrt(seen.xx_m2 * seen.yy_m2 - seen.xy_m2 * seen.xy_m2))
        row = under_box(object_boxes, unmatched[k], reach, target_boxes, may_own[int(seen.shape != OUTLINE)])
        is_part = row >= 0 and seen.length_m <= summaries[row].length_m + _LARGER_M
        owners[k] = row if is_part and not doppler_disagrees(filters[row], seen) else -1


@kernel_no_alloc
def _find_still(
    lifecycles: Rows,
    summaries: Rows,
    boxes: Floats,
    measured: Rows,
    rows: Ints,
    indices: Ints,
    unmatched: Ints,
    is_still: Flags,
    nearest: Ints,
) -> None:
    """For each unmatched outline, the still target under its centre, of those that are matched with an outline."""
    for k in range(len(rows)):
        is_traced = measured[indices[k]].shape == OUTLINE
        is_still[rows[k]] = is_traced & lifecycles[rows[k]].is_confirmed & (not summaries[rows[k]].may_move)
    for k in range(len(unmatched)):
        seen: Measurement = measured[unmatched[k]]
        nearest[k] = under_point(seen.center_m, ON_M, boxes, is_still) if seen.shape == OUTLINE else -1


@kernel_no_alloc
def _find_shared(
    lifecycles: Rows,
    target_boxes: Floats,
    object_boxes: Floats,
    rows: Ints,
    indices: Ints,
    is_missed: Flags,
    is_matched: Flags,
    is_shared: Flags,
) -> None:
    for k in range(len(rows)):
        is_missed[rows[k]], is_matched[indices[k]] = False, True
    for row in range(len(is_missed)):
        if is_missed[row] & lifecycles[row].is_confirmed:
            index = under_point(complex(target_boxes[row, 0], target_boxes[row, 1]), ON_M, object_boxes, is_matched)
            if index >= 0:
                is_missed[row], is_shared[index] = False, True
