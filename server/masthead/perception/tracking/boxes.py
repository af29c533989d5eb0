"""Finds the box that a point or another box lies on. A box is its centre's x and y, its length, width and yaw."""

from masthead.geometry import Flags, Floats
from masthead.jit import kernel_no_alloc
from masthead.perception.shapes import box_gap_m
from masthead.perception.vectors import cross, dot, unit

ON_M = 0.3
"""A point this near to a box lies on it."""
_CORNER_SHARE = 0.71  # of a box's length: no corner is further than this from the centre


@kernel_no_alloc
def under_box(boxes: Floats, index: int, reach_m: float, others: Floats, is_candidate: Flags) -> int:
    """The nearest candidate within reach of one box, or -1. All the boxes must be `with_axes`."""
    nearest, least = -1, reach_m
    for j in range(len(others)):
        bound = reach_m + _CORNER_SHARE * (boxes[index, 2] + others[j, 2])
        if is_candidate[j] and max(abs(boxes[index, 0] - others[j, 0]), abs(boxes[index, 1] - others[j, 1])) <= bound:
            gap = box_gap_m(boxes, index, others, j)
            if gap <= least:
                nearest, least = j, gap
    return nearest


@kernel_no_alloc
def under_point(point_m: complex, reach_m: float, boxes: Floats, is_candidate: Flags) -> int:
    """The nearest candidate within reach of a point, or -1. The gap is measured along the box's axes and world's."""
    nearest, least = -1, reach_m
    for j in range(len(boxes)):
        offset, length, width = complex(boxes[j, 0], boxes[j, 1]) - point_m, boxes[j, 2], boxes[j, 3]
        if is_candidate[j] and max(abs(offset.real), abs(offset.imag)) <= reach_m + _CORNER_SHARE * length:
            along = unit(boxes[j, 4])
            cos, sin = abs(along.real), abs(along.imag)
            gap = max(abs(dot(along, offset)) - length / 2, abs(cross(along, offset)) - width / 2)
            gap = max(gap, abs(offset.real) - (length * cos + width * sin) / 2)
            gap = max(gap, abs(offset.imag) - (length * sin + width * cos) / 2)
            if gap <= least:
                nearest, least = j, gap
    return nearest
