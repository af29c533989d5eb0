"""Matches each of the network's boxes to the radar or LiDAR object that it shows, by position, size and motion."""

import math

import numpy as np
from scipy.optimize import linear_sum_assignment

from masthead.geometry import Floats, Ints
from masthead.jit import kernel_no_alloc
from masthead.perception.camera.boxes import LIKELY_EXISTENCE
from masthead.perception.fusion.objects import FusedObject, stacked_boxes, stacked_outlines
from masthead.perception.measurements import ImageObjects, Shape

_MAX_CANDIDATES = 400  # the nearest
_MIN_PAD_RAD = math.radians(0.5)
_MIN_DISTANCE_M = 0.5
_MAX_COST = 6.0
_RANGE_SHARE, _RANGE_SIGMA_M = 0.08, 0.5  # an object's returns lie behind its waterline, and an anchor may be wrong
# The weights on the share of an object that a box covers, and on the share of the box that the object fills. An object
# far wider than the box is the shore behind it. A radar often sees only part of an object.
_OBJECT_WEIGHT, _BOX_WEIGHT, _COARSE_BOX_WEIGHT = 4.0, 1.5, 0.7
_INSIDE_SHARE = 0.9
_SAME_SPEED_MPS = 0.6


def match_boxes(objects: list[FusedObject], camera_m: Floats, found: ImageObjects) -> dict[int, list[FusedObject]]:
    """Maps each matched box's index to its object, then any other radar clusters that are parts of that object."""
    objects = [fused for fused in objects if not fused.overhead]
    if not objects or not found.recognitions:
        return {}
    boxes = stacked_boxes(objects)
    centers_m = boxes[:, :2] - camera_m
    order = (np.hypot(centers_m[:, 0], centers_m[:, 1]) - boxes[:, 2] / 2).argsort(kind="stable")[:_MAX_CANDIDATES]
    objects = [objects[index] for index in order.tolist()]
    vertices_m, starts = stacked_outlines(objects)
    extents = np.empty((len(objects), 3))
    _measure_extents(vertices_m - camera_m, starts, centers_m.take(order, axis=0), extents)

    traits = np.array([(o.existence, o.viewpoint.bearing_sigma_rad, o.shape is not Shape.OUTLINE) for o in objects])
    existence, feet = [each.existence for each in found.recognitions] * found.afloat, found.inverse_range
    seen = np.array([found.azimuth_rad, found.half_width_rad, feet.per_m, feet.sigma_per_m, existence])
    benefit, covered = np.zeros((2, len(existence), len(objects)))
    _score_pairs(seen, extents, traits, benefit, covered)
    rows, columns = linear_sum_assignment(benefit, maximize=True)
    is_match = benefit[rows, columns] > 0
    pairs = dict(zip(rows[is_match].tolist(), columns[is_match].tolist(), strict=True))

    matches, taken, nearest_m = {}, set(pairs.values()), extents[:, 2].tolist()
    for row, column in pairs.items():
        matches[row] = [whole := objects[column]]
        if whole.shape is Shape.OUTLINE:
            continue
        half_width_m = found.half_width_rad[row] * nearest_m[column]
        for other in (covered[row] > _INSIDE_SHARE).nonzero()[0].tolist():
            is_near = abs(nearest_m[other] - nearest_m[column]) < half_width_m
            if other not in taken and is_near and _moves_with(objects[other], whole):
                taken.add(other)
                matches[row].append(objects[other])
    return matches


def _moves_with(part: FusedObject, whole: FusedObject) -> bool:
    """Whether an object has no exact outline, and has the radial speed of another."""
    own_mps, other_mps = (each.radial_speed_mps if each else None for each in (part.doppler_part, whole.doppler_part))
    if part.shape is Shape.OUTLINE or own_mps is None or other_mps is None:
        return False
    return abs(own_mps - other_mps) < _SAME_SPEED_MPS


@kernel_no_alloc
def _measure_extents(vertices: Floats, starts: Ints, centers: Floats, extents: Floats) -> None:
    """Writes each object's middle azimuth, half its width in azimuth, and the distance of its nearest vertex."""
    for k in range(len(centers)):
        x0, y0, low, high, nearest = centers[k, 0], centers[k, 1], math.inf, -math.inf, math.inf
        for at in range(starts[k], starts[k + 1]):
            x, y = vertices[at, 0], vertices[at, 1]
            turn = math.atan2(y * x0 - x * y0, x * x0 + y * y0)
            low, high, nearest = min(low, turn), max(high, turn), min(nearest, math.sqrt(x * x + y * y))
        extents[k, 0], extents[k, 1] = math.atan2(y0, x0) + (low + high) / 2, (high - low) / 2
        extents[k, 2] = max(nearest, _MIN_DISTANCE_M)


@kernel_no_alloc
def _score_pairs(seen: Floats, extents: Floats, traits: Floats, benefit: Floats, covered: Floats) -> None:
    """For each box and object that overlap, writes the benefit of their match, and the object's share in the box.

    The rows of `seen` are the boxes' azimuth, half width, inverse range, its sigma, and existence. The columns of
    `traits` are the objects' existence, the sigma of their bearing, and whether their shape is coarse.
    """
    for k in range(len(extents)):
        pad, nearest, is_coarse = _MIN_PAD_RAD + traits[k, 1], extents[k, 2], traits[k, 2] > 0
        object_half, own_sigma = extents[k, 1] + pad, (_RANGE_SHARE + _RANGE_SIGMA_M / nearest) / nearest
        for box in range(seen.shape[1]):
            offset, box_half, existence = extents[k, 0] - seen[0, box], seen[1, box] + pad, seen[4, box]
            offset -= math.tau * np.floor(offset / math.tau + 0.5)
            overlap = min(offset + object_half, box_half) - max(offset - object_half, -box_half)
            if not overlap > 0:
                continue
            covered[box, k] = overlap / (2 * object_half)
            miss, variance = 1 / nearest - seen[2, box], seen[3, box] * seen[3, box] + own_sigma * own_sigma
            cost = miss * miss / variance / 2 + 1 - traits[k, 0] - _OBJECT_WEIGHT * math.log(covered[box, k])
            cost -= (_COARSE_BOX_WEIGHT if is_coarse else _BOX_WEIGHT) * math.log(overlap / (2 * box_half))
            # A low-confidence box must not replace a LiDAR's box, nor confirm a weak radar echo.
            may_match = (existence >= LIKELY_EXISTENCE) | (is_coarse & (traits[k, 0] >= LIKELY_EXISTENCE))
            if may_match & (cost < _MAX_COST):
                benefit[box, k] = (_MAX_COST - cost) * existence * existence  # Confident boxes take priority.
