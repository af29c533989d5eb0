"""Joins a row of objects into one chain. A long hull or wall is detected as a row if its returns have gaps."""

import math
from collections.abc import Callable

import numpy as np

from masthead.geometry import Floats, Ints
from masthead.jit import kernel
from masthead.perception.fusion import FusedObject, joined
from masthead.perception.kernels import number_sets, unite
from masthead.perception.measurements import Shape
from masthead.perception.shapes import box_gap_m, nearest_boxes, with_axes

_MAX_GAP_M = 4.0
_MIN_PIECES, _MIN_LENGTH_M = 3, 25.0
_MIN_HEIGHT_RATIO, _MAX_SPEED_DIFFERENCE_MPS = 0.7, 1.0  # the ratio is of the lower top to the higher
_SHIP_SIDE_M = 3.5
_MAX_OVERLAP = 1.15  # the sum of the pieces' lengths over the chain's; above this they lie side by side


def find_chains(objects: list[FusedObject], known_boxes: Callable[[], Floats]) -> dict[FusedObject, list[FusedObject]]:
    """Maps each object to track to the input objects that it is made of. Most are made of only themselves."""
    if len(objects) < _MIN_PIECES:
        return {fused: [fused] for fused in objects}
    rows = [
        (*fused.box.tolist(), (fused.z_range_m or (0, math.nan))[1], part.radial_speed_mps if part else math.nan)
        for fused in objects
        for part in [fused.doppler_part]
    ]
    table = np.array(rows, np.float64)
    boxes, features = with_axes(table[:, :5].copy()), table[:, 5:].copy()
    labels = _link(boxes, features)
    if np.bincount(labels).max() >= _MIN_PIECES:
        boxes[nearest_boxes(table[:, :5] * (1, 1, 0, 0, 0), np.full(len(table), 0.5), known_boxes()) >= 0, :2] = np.nan
        labels = _link(boxes, features)
    groups: dict[int, list[FusedObject]] = {}
    for label, fused in zip(labels.tolist(), objects, strict=True):
        groups.setdefault(label, []).append(fused)
    chains: dict[FusedObject, list[FusedObject]] = {}
    for pieces in groups.values():
        whole = joined(pieces) if len(pieces) >= _MIN_PIECES else None
        chains |= {whole: pieces} if whole and _is_chain(whole, pieces) else {piece: [piece] for piece in pieces}
    return chains


def _is_chain(whole: FusedObject, pieces: list[FusedObject]) -> bool:
    _, _, length_m, width_m, yaw_rad = whole.box.tolist()
    if length_m < _MIN_LENGTH_M or width_m > 2 + length_m / 5 or whole.may_span_water:
        return False
    outlines = [piece for piece in pieces if piece.shape is Shape.OUTLINE]
    # A row of boats, or the parts of a quay, have water between them. Only a ship's side may have such gaps.
    is_ship = all(_SHIP_SIDE_M < (piece.z_range_m or (0, 0))[1] < piece.box[2] for piece in outlines)
    if any(piece.parts[0].whole_length_m > _MIN_LENGTH_M for piece in pieces) or (outlines and not is_ship):
        return False
    along = math.cos(yaw_rad), math.sin(yaw_rad)
    return bool(sum(np.ptp(piece.outline_m @ along) for piece in pieces) < _MAX_OVERLAP * length_m)


@kernel
def _link(boxes: Floats, features: Floats) -> Ints:
    """Labels the groups of boxes that are close together and have similar features.

    `features` holds each box's top height and radial speed, NaN where unknown. A box at NaN links to nothing.
    """
    parent = np.arange(len(boxes), dtype=np.int32)
    for i in range(len(boxes)):
        for j in range(i):
            bound = _MAX_GAP_M + 0.71 * (boxes[i, 2] + boxes[j, 2])
            if not (abs(boxes[i, 0] - boxes[j, 0]) <= bound and abs(boxes[i, 1] - boxes[j, 1]) <= bound):
                continue
            different = (
                math.isnan(features[i, 0]) != math.isnan(features[j, 0])
                or abs(features[i, 1] - features[j, 1]) > _MAX_SPEED_DIFFERENCE_MPS
            )
            different |= (
                features[i, 0] < _MIN_HEIGHT_RATIO * features[j, 0]
                or features[j, 0] < _MIN_HEIGHT_RATIO * features[i, 0]
            )
            if not different and box_gap_m(boxes, i, boxes, j) <= _MAX_GAP_M:
                unite(parent, i, j)
    return number_sets(parent)[0]
