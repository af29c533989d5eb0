"""Joins a row of objects into one chain. A long hull or wall is detected as a row if its returns have gaps."""

import itertools
import math

import numpy as np

from masthead.geometry import Flags, Floats, Ints
from masthead.jit import kernel_no_alloc
from masthead.perception.kernels import number_sets, unite
from masthead.perception.measurements import SHORE_LENGTH_M, Shape
from masthead.perception.shapes import box_gap_m, with_axes
from masthead.perception.tracking.boxes import under_point
from masthead.perception.tracking.measuring import Objects
from masthead.perception.tracking.targets import Targets
from masthead.perception.tracking.vessel_limits import max_row_width_m

_MAX_GAP_M, _ON_M = 4.0, 0.5
_MIN_PIECES, _MIN_LENGTH_M = 3, 25.0
_MIN_HEIGHT_RATIO, _MAX_SPEED_DIFFERENCE_MPS = 0.7, 1.0  # the ratio is of the lower top to the higher
_SHIP_SIDE_M = 3.5
_MAX_OVERLAP = 1.15  # the sum of the pieces' lengths over the chain's; above this they lie side by side


def find_chains(objects: Objects, indices: Ints, targets: Targets) -> tuple[Ints, dict[int, list[int]]]:
    """The objects to track in place of those at `indices`, and the pieces of each one that is a chain."""
    if len(indices) < _MIN_PIECES:
        return indices, {}
    boxes = with_axes(objects.boxes.take(indices, axis=0))
    tops_m, speeds_mps = objects.rows["top_m"][indices], objects.rows["radial_speed_mps"][indices]
    labels = _link(boxes, tops_m, speeds_mps)
    if max(sizes := np.bincount(labels).tolist()) >= _MIN_PIECES:
        # A vessel that has its own track must not be joined into a chain.
        lifecycles, is_short = targets.lifecycles, targets.summaries["length_m"] < SHORE_LENGTH_M
        _set_aside(boxes, targets.boxes, lifecycles["is_confirmed"] & ~lifecycles["is_weak"] & is_short)
        labels = _link(boxes, tops_m, speeds_mps)
        sizes = np.bincount(labels).tolist()
    ordered, ends = indices[labels.argsort(kind="stable")], itertools.accumulate(sizes, initial=0)
    groups = [ordered[start:stop].tolist() for start, stop in itertools.pairwise(ends) if stop - start >= _MIN_PIECES]
    chains = [each for each in groups if _is_chain(objects, each)]
    if not chains:
        return ordered, {}
    pieces = dict(zip(objects.join(chains).tolist(), chains, strict=True))
    wholes = {piece: whole for whole, chain in pieces.items() for piece in chain}
    return np.array(list(dict.fromkeys(wholes.get(index, index) for index in ordered.tolist()))), pieces


def _is_chain(objects: Objects, indices: list[int]) -> bool:
    pieces = [objects.fused[index] for index in indices]
    # A row of boats, or the parts of a quay, have water between them. Only a ship's side may have such gaps.
    if any(
        piece.parts[0].whole_length_m > _MIN_LENGTH_M
        or (piece.shape is Shape.OUTLINE and not _SHIP_SIDE_M < (piece.z_range_m or (0, 0))[1] < piece.box[2])
        for piece in pieces
    ):
        return False
    whole = objects.wholes_of([indices])[0]
    _, _, length_m, width_m, yaw_rad = whole.box.tolist()
    if length_m < _MIN_LENGTH_M or width_m > max_row_width_m(length_m) or whole.may_span_water:
        return False
    along = math.cos(yaw_rad), math.sin(yaw_rad)
    return bool(sum(np.ptp(piece.outline_m @ along) for piece in pieces) < _MAX_OVERLAP * length_m)


def _link(boxes: Floats, tops_m: Floats, speeds_mps: Floats) -> Ints:
    """Labels the groups of boxes that are close together, and alike in their tops' heights and their radial speeds.

    Those are NaN where unknown. The boxes are `with_axes`, and one at NaN links to nothing.
    """
    parent = np.arange(len(boxes), dtype=np.int32)
    _unite_alike(boxes, tops_m, speeds_mps, parent)
    return number_sets(parent)[0]


@kernel_no_alloc
def _set_aside(boxes: Floats, target_boxes: Floats, is_known: Flags) -> None:
    for k in range(len(boxes)):
        if under_point(complex(boxes[k, 0], boxes[k, 1]), _ON_M, target_boxes, is_known) >= 0:
            boxes[k, 0] = boxes[k, 1] = math.nan


@kernel_no_alloc
def _unite_alike(boxes: Floats, tops: Floats, speeds: Floats, parent: Ints) -> None:
    for i in range(len(boxes)):
        for j in range(i):
            bound = _MAX_GAP_M + 0.71 * (boxes[i, 2] + boxes[j, 2])
            if not (abs(boxes[i, 0] - boxes[j, 0]) <= bound) & (abs(boxes[i, 1] - boxes[j, 1]) <= bound):
                continue
            differ = (math.isnan(tops[i]) != math.isnan(tops[j])) | (
                abs(speeds[i] - speeds[j]) > _MAX_SPEED_DIFFERENCE_MPS
            )
            differ |= (tops[i] < _MIN_HEIGHT_RATIO * tops[j]) | (tops[j] < _MIN_HEIGHT_RATIO * tops[i])
            if not differ and box_gap_m(boxes, i, boxes, j) <= _MAX_GAP_M:
                unite(parent, i, j)
