"""Handles split and merged detections: one object detected as several, and several detected as one."""

import numpy as np

from masthead.geometry import Flags, Floats, Ints
from masthead.perception.fusion import FusedObject, joined
from masthead.perception.shapes import nearest_boxes
from masthead.perception.tracking.association import Pairs
from masthead.perception.tracking.costs import doppler_disagrees
from masthead.perception.tracking.measuring import OUTLINE, Objects, centers_of
from masthead.perception.tracking.targets import Targets

ON_M = 0.3
"""A point this near to a box lies on it."""
_LARGER_M, _LARGER_M2 = 1.0, 1.0  # how much a part may add to its whole


def find_under(boxes: Floats, reach_m: Floats | float, others: Floats, among: Ints) -> Ints:
    """For each box, the nearest of `others` within its reach, or -1. Only the rows `among` them are looked at."""
    if not len(boxes) or not len(among):
        return np.full(len(boxes), -1)
    nearest = nearest_boxes(boxes, np.zeros(len(boxes)) + reach_m, others.take(among, axis=0))
    found: Ints = among.take(nearest)
    found[nearest < 0] = -1
    return found


def owners_of_parts(targets: Targets, objects: Objects, unmatched: Ints, pairs: Pairs) -> dict[int, int]:
    """Maps unmatched objects' indices to the rows of the confirmed targets that they are parts of.

    An object is a part of a target if it lies on that target, within its own error, and is no larger.
    """
    rows, summaries = pairs.rows[targets.lifecycles["is_confirmed"][pairs.rows]], targets.summaries
    measured, boxes = objects.rows.take(unmatched), objects.boxes.take(unmatched, axis=0)
    reach_m = ON_M + 2 * (measured["xx_m2"] * measured["yy_m2"] - measured["xy_m2"] ** 2) ** 0.25
    # A shore's box includes its bays and whatever floats in them. So an object that a LiDAR separates is never treated
    # as part of a shore.
    is_exact, owners = measured["shape"] == OUTLINE, np.empty(len(unmatched), np.int64)
    for some, may_own in (
        (is_exact, summaries["is_hull"] & summaries["may_move"]),
        (~is_exact, summaries["is_slender"]),
    ):
        owners[some] = find_under(boxes[some], reach_m[some], targets.boxes, rows[may_own[rows]])
    found = ((owners >= 0) & (boxes[:, 2] <= summaries["length_m"][owners] + _LARGER_M)).nonzero()[0]
    found = found[~doppler_disagrees(targets, owners[found], measured.take(found))]
    return dict(zip(unmatched[found].tolist(), owners[found].tolist(), strict=True))


def owners_at_rest(
    targets: Targets, objects: Objects, unmatched: Ints, pairs: Pairs, max_water_m2: float
) -> dict[int, int]:
    """The same for unmatched outlines that lie on still targets, which a shadow or a lost beam has split.

    A hull may regain the box that it had. A shore must stay a thin line, since its box may hold water.
    """
    is_outline, owners = objects.rows["shape"] == OUTLINE, {}
    is_still: Flags = targets.lifecycles["is_confirmed"] & ~targets.summaries["may_move"]
    pieces, still = unmatched[is_outline[unmatched]], pairs.where(is_outline[pairs.indices] & is_still[pairs.rows])
    nearest = find_under(centers_of(objects.boxes.take(pieces, axis=0)), ON_M, targets.boxes, still.rows)
    on_targets = [(index, row) for index, row in zip(pieces.tolist(), nearest.tolist(), strict=True) if row >= 0]
    matched = dict(zip(still.rows.tolist(), still.indices.tolist(), strict=True))
    grown: dict[int, FusedObject] = {}
    for (index, row), pair in zip(
        on_targets, objects.wholes_of([(matched[row], k) for k, row in on_targets]), strict=True
    ):
        whole = joined([[grown[row], objects.fused[index]]])[0] if row in grown else pair
        had_m2 = targets.boxes[row, 2] * targets.boxes[row, 3] * (not targets.summaries["is_shore"][row])
        if whole.box[2] * whole.box[3] < max(max_water_m2, had_m2 + _LARGER_M2):
            owners[index], grown[row] = row, whole
    return owners


def find_merged(targets: Targets, objects: Objects, missed: Ints, pairs: Pairs) -> Ints:
    """For each missed target, the index of another's matched object that its centre lies in, or -1."""
    found = find_under(centers_of(targets.boxes.take(missed, axis=0)), ON_M, objects.boxes, pairs.indices)
    return np.where(targets.lifecycles["is_confirmed"][missed], found, -1)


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
