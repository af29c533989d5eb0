"""Matches each of the network's boxes to the radar or LiDAR object that it shows, by position, size and motion."""

import math

import numpy as np
from scipy.optimize import linear_sum_assignment

from masthead.geometry import Floats, Ints
from masthead.perception.camera.boxes import LIKELY_EXISTENCE
from masthead.perception.fusion.objects import FusedObject
from masthead.perception.measurements import ImageObjects, Shape

_MAX_CANDIDATES = 400  # the nearest
_MIN_PAD_RAD = math.radians(0.5)
_MAX_COST = 6.0
_RANGE_SHARE = 0.08  # an object's returns lie behind its waterline, and an anchor may be the wrong one
_SAME_SPEED_MPS = 0.6


def match_boxes(objects: list[FusedObject], camera_m: Floats, found: ImageObjects) -> dict[int, list[FusedObject]]:
    """Maps each matched box's index to its object, then any other radar clusters that are parts of that object."""
    azimuth_rad, half_rad, feet = found.azimuth_rad, found.half_width_rad, found.inverse_range
    existence = np.array([recognition.existence for recognition in found.recognitions]) * found.afloat
    objects = sorted(
        (o for o in objects if not o.overhead), key=lambda o: math.dist(o.box[:2], camera_m) - o.box[2] / 2
    )
    objects = objects[:_MAX_CANDIDATES]
    if not objects or not len(existence):
        return {}
    middle_rad, object_half_rad, nearest_m = _extents(objects, camera_m)
    coarse = np.array([o.shape is not Shape.OUTLINE for o in objects])
    pad_rad = _MIN_PAD_RAD + np.array([o.viewpoint.bearing_sigma_rad for o in objects])

    offset_rad = (middle_rad - azimuth_rad[:, None] + math.pi) % math.tau - math.pi
    box_rad, object_rad = half_rad[:, None] + pad_rad, object_half_rad + pad_rad
    overlap_rad = np.minimum(offset_rad + object_rad, box_rad) - np.maximum(offset_rad - object_rad, -box_rad)
    object_overlap, box_overlap = (overlap_rad / (2 * whole_rad) for whole_rad in (object_rad, box_rad))
    sigma_per_m = np.hypot(feet.sigma_per_m[:, None], _RANGE_SHARE / nearest_m + 0.5 / nearest_m**2)
    sigmas = (1 / nearest_m - feet.per_m[:, None]) / sigma_per_m
    # A radar often sees only part of an object. An object far wider than the box is the shore behind it.
    size_cost = -4 * np.log(object_overlap.clip(1e-6)) - np.where(coarse, 0.7, 1.5) * np.log(box_overlap.clip(1e-6))
    object_existence = np.array([o.existence for o in objects])
    cost = sigmas**2 / 2 + size_cost + 1 - object_existence

    benefit = np.maximum(_MAX_COST - cost, 0) * existence[:, None] ** 2  # confident boxes take priority
    # A low-confidence box must not replace a LiDAR's box, nor confirm a weak radar echo.
    benefit *= (coarse & (object_existence >= LIKELY_EXISTENCE)) | (existence[:, None] >= LIKELY_EXISTENCE)
    rows, columns = linear_sum_assignment(benefit, maximize=True)
    pairs = {int(row): int(column) for row, column in zip(rows, columns, strict=True) if benefit[row, column] > 0}
    unmatched = coarse & ~np.isin(np.arange(len(objects)), list(pairs.values()))
    speeds_mps = np.array([math.nan if (p := o.doppler_part) is None else p.radial_speed_mps for o in objects], float)
    matches = {}
    for row, column in pairs.items():
        width_m = 2 * half_rad[row] * nearest_m[column]
        parts = (
            unmatched
            & coarse[column]
            & (object_overlap[row] > 0.9)
            & (np.abs(nearest_m - nearest_m[column]) < width_m / 2)
        )
        parts &= np.abs(speeds_mps - speeds_mps[column]) < _SAME_SPEED_MPS
        unmatched &= ~parts
        matches[row] = [objects[index] for index in (column, *np.flatnonzero(parts))]
    return matches


def _extents(objects: list[FusedObject], camera_m: Floats) -> tuple[Floats, Floats, Floats]:
    """Each object's middle azimuth, half its width in azimuth, and the distance of its nearest vertex."""
    sizes = [len(fused.outline_m) for fused in objects]
    starts: Ints = np.cumsum(sizes) - sizes
    vertices = (np.concatenate([fused.outline_m for fused in objects]) - camera_m) @ (1, 1j)
    centers = (np.array([fused.box[:2] for fused in objects]) - camera_m) @ (1, 1j)
    turns_rad = np.angle(vertices * np.repeat(centers.conj(), sizes))
    low_rad, high_rad = np.minimum.reduceat(turns_rad, starts), np.maximum.reduceat(turns_rad, starts)
    nearest_m = np.maximum(np.minimum.reduceat(np.abs(vertices), starts), 0.5)
    return np.angle(centers) + (low_rad + high_rad) / 2, (high_rad - low_rad) / 2, nearest_m
