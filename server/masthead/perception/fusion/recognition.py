"""Joins an image's objects with those that other sensors ranged. Neither is dropped for lacking the other."""

import math

import numpy as np

from masthead.perception.camera.boxes import LIKELY_EXISTENCE
from masthead.perception.fusion.matching import match_boxes
from masthead.perception.fusion.objects import BearingOnly, FusedObject, joined
from masthead.perception.measurements import ImageObjects, Observation, Shape, Viewpoint

_MIN_RANGE_SIGMA = 0.05  # as a share of the range
_MAX_HALF_WIDTH_RAD = 1.3


def add_image_objects(
    objects: list[FusedObject], camera: Viewpoint, found: ImageObjects
) -> tuple[list[FusedObject], list[BearingOnly]]:
    """All the objects, with those that only this camera sees; and the boxes that have a bearing but no range."""
    matches = match_boxes(objects, camera.position_m, found)
    wholes = dict(zip(matches, joined(list(matches.values())), strict=True))
    whole_of = {part: wholes[row] for row, parts in matches.items() for part in parts}
    objects, unranged = list(dict.fromkeys([whole_of.get(fused, fused) for fused in objects])), []

    afloat, is_ranged = found.afloat.tolist(), found.inverse_range.is_ranged.tolist()
    # A mast behind a vessel that has its own track would be tracked at that vessel's range.
    hidden = set(found.is_behind[:, list(matches)].nonzero()[0].tolist())
    alone = _observations(camera, found, [row for row, ranged in enumerate(is_ranged) if ranged and row not in matches])
    for row, recognition in enumerate(found.recognitions):
        tracked = afloat[row] and recognition.existence >= LIKELY_EXISTENCE
        if row in matches:
            wholes[row].tracked |= tracked
            wholes[row].add_recognition(recognition)
        elif part := alone.get(row):
            objects.append(FusedObject([part], part.box, part.outline_m, [recognition], tracked and row not in hidden))
        else:
            unranged.append(BearingOnly(camera, found.azimuth_rad.item(row), recognition.existence, recognition))
    return objects, unranged


def _observations(camera: Viewpoint, found: ImageObjects, rows: list[int]) -> dict[int, Observation]:
    """A camera sees how wide an object is, but not how deep. So its outline is a line across the bearing."""
    picks = np.array(rows, np.intp)
    feet, azimuth_rad = found.inverse_range[picks], found.azimuth_rad[picks]
    distance_m, heading = feet.distance_m(), np.exp(1j * azimuth_rad)
    sigmas_m = np.maximum(feet.sigma_per_m * distance_m, _MIN_RANGE_SIGMA) * distance_m
    half_m = distance_m * np.tan(np.minimum(found.half_width_rad[picks], _MAX_HALF_WIDTH_RAD))
    centers_m = complex(*camera.position_m) + distance_m * heading
    ends_m = centers_m[:, None] + (half_m * heading)[:, None] * (-1j, 1j)
    yaw_rad = azimuth_rad % math.pi - math.pi / 2
    boxes = np.array([centers_m.real, centers_m.imag, 2 * half_m, np.zeros(len(rows)), yaw_rad]).T.copy()
    outlines_m = ends_m.view(np.float64).reshape(-1, 2, 2)
    return {
        row: Observation(
            camera.with_range_sigma(sigma_m), Shape.WIDTH, box, outline_m, found.recognitions[row].existence
        )
        for row, sigma_m, box, outline_m in zip(rows, sigmas_m.tolist(), boxes, outlines_m, strict=True)
    }
