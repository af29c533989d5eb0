"""Chooses the objects that get a contour, and the image region in which to search for each."""

import math

import numpy as np

from masthead.geometry import Floats
from masthead.messages import ImageBox
from masthead.perception.camera.saliency import salient_contours
from masthead.perception.camera.view import View
from masthead.perception.fusion.objects import FusedObject

_MAX_CONTOURS = 16  # the nearest, which bounds the cost
_MAX_SHARE = 0.25  # of the image; a larger object is itself the background, and is not salient
_LOOSEN = 0.15  # of the box, to each side: for the error in calibration, and for what lay between the beams
_MAX_WATERLINE_SIGMA_RAD = math.radians(0.25)
_UPRIGHT_COS = 0.7  # In a camera that leans further, a waterline is not a row.


def image_contours(objects: list[FusedObject], boxes: list[ImageBox | None], views: list[View]) -> list[Floats]:
    """Each object's contour, as a polygon (n, 2) in the original image's pixels.

    It is empty where saliency fails, which leaves only the box. Only objects that a LiDAR measured have a box that is
    accurate enough to start from.
    """
    contours_px = [np.empty((0, 2))] * len(objects)
    boxed = [(index, box) for index, box in enumerate(boxes) if box and objects[index].z_range_m][:_MAX_CONTOURS]
    for sensor, view in {view.sensor: view for view in views}.items():
        max_area_px = _MAX_SHARE * view.lens.width_px * view.lens.height_px
        chosen = {index: box for index, box in boxed if box.sensor == sensor and box.area_px <= max_area_px}
        for index, contour_px in zip(chosen, _search(view, list(chosen.values())) if chosen else (), strict=True):
            if contour_px is not None:
                contours_px[index] = view.from_rgb(contour_px)
    return contours_px


def _search(view: View, boxes: list[ImageBox]) -> list[Floats | None]:
    corners_px = np.array([(box.x_min, box.y_min, box.x_max, box.y_max) for box in boxes]).reshape(-1, 2, 2)
    loose_px = view.in_rgb(corners_px + _LOOSEN * (corners_px - corners_px[:, ::-1]))
    loose_px = np.minimum(np.maximum(loose_px, 0), (view.rgb.shape[1] - 1, view.rgb.shape[0] - 1))
    waterlines_px = None
    if -view.world_from_camera.rotation[2, 1] > _UPRIGHT_COS:
        margin_px = view.lens.fy_px * min(view.attitude_sigma_rad, _MAX_WATERLINE_SIGMA_RAD)
        waterlines_px = view.in_rgb(corners_px[:, 1] + margin_px)[:, 1]
    return salient_contours(view.rgb, loose_px.reshape(-1, 4), waterlines_px)
