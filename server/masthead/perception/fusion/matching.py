"""Gives each box to the radar or LiDAR object that it shows, by position, size and motion."""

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


def match_boxes(objects: list[FusedObject], eye_m: Floats, found: ImageObjects) -> dict[int, list[FusedObject]]:
    """For each box that has one: its object, then any other radar clusters that are parts of the same object."""
    azimuth_rad, half_rad, feet = found.azimuth_rad, found.half_width_rad, found.inverse_range
    existence = np.array([recognition.existence for recognition in found.recognitions]) * found.afloat
    objects = sorted((o for o in objects if not o.overhead), key=lambda o: math.dist(o.box[:2], eye_m) - o.box[2] / 2)
    objects = objects[:_MAX_CANDIDATES]
    if not objects or not len(existence):
        return {}
    middle_rad, own_half_rad, nearest_m = _extents(objects, eye_m)
    coarse = np.array([o.shape is not Shape.OUTLINE for o in objects])
    pad_rad = _MIN_PAD_RAD + np.array([o.viewpoint.bearing_sigma_rad for o in objects])

    apart_rad = (middle_rad - azimuth_rad[:, None] + math.pi) % math.tau - math.pi
    box_rad, object_rad = half_rad[:, None] + pad_rad, own_half_rad + pad_rad
    shared_rad = np.minimum(apart_rad + object_rad, box_rad) - np.maximum(apart_rad - object_rad, -box_rad)
    of_object, of_box = (shared_rad / (2 * whole_rad) for whole_rad in (object_rad, box_rad))
    sigma_per_m = np.hypot(feet.sigma_per_m[:, None], _RANGE_SHARE / nearest_m + 0.5 / nearest_m**2)
    sigmas = (1 / nearest_m - feet.per_m[:, None]) / sigma_per_m
    # A radar often sees only part of a thing. A thing far wider than the box is the shore behind it.
    size_cost = -4 * np.log(of_object.clip(1e-6)) - np.where(coarse, 0.7, 1.5) * np.log(of_box.clip(1e-6))
    own_existence = np.array([o.existence for o in objects])
    cost = sigmas**2 / 2 + size_cost + 1 - own_existence

    worth = np.maximum(_MAX_COST - cost, 0) * existence[:, None] ** 2  # a sure box chooses before a faint one
    # A faint box must not replace a LiDAR's own, nor vouch for a faint echo.
    worth *= (coarse & (own_existence >= LIKELY_EXISTENCE)) | (existence[:, None] >= LIKELY_EXISTENCE)
    rows, columns = linear_sum_assignment(worth, maximize=True)
    pairs = {int(row): int(column) for row, column in zip(rows, columns, strict=True) if worth[row, column] > 0}
    spare = coarse & ~np.isin(np.arange(len(objects)), list(pairs.values()))
    speeds_mps = np.array([math.nan if (p := o.doppler_part) is None else p.radial_speed_mps for o in objects], float)
    matches = {}
    for row, column in pairs.items():
        width_m = 2 * half_rad[row] * nearest_m[column]
        parts = spare & coarse[column] & (of_object[row] > 0.9) & (np.abs(nearest_m - nearest_m[column]) < width_m / 2)
        parts &= np.abs(speeds_mps - speeds_mps[column]) < _SAME_SPEED_MPS
        spare &= ~parts
        matches[row] = [objects[index] for index in (column, *np.flatnonzero(parts))]
    return matches


def _extents(objects: list[FusedObject], eye_m: Floats) -> tuple[Floats, Floats, Floats]:
    """Each one's middle azimuth, half its width in azimuth, and the distance of its nearest vertex."""
    sizes = [len(fused.outline_m) for fused in objects]
    starts: Ints = np.cumsum(sizes) - sizes
    vertices = (np.concatenate([fused.outline_m for fused in objects]) - eye_m) @ (1, 1j)
    centers = (np.array([fused.box[:2] for fused in objects]) - eye_m) @ (1, 1j)
    turns_rad = np.angle(vertices * np.repeat(centers.conj(), sizes))
    low_rad, high_rad = np.minimum.reduceat(turns_rad, starts), np.maximum.reduceat(turns_rad, starts)
    nearest_m = np.maximum(np.minimum.reduceat(np.abs(vertices), starts), 0.5)
    return np.angle(centers) + (low_rad + high_rad) / 2, (high_rad - low_rad) / 2, nearest_m
