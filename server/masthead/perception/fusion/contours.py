"""Chooses the objects that get a contour, and the image region in which to search for each."""

import math

import numpy as np

from masthead.geometry import Floats
from masthead.messages import ImageBox
from masthead.perception.camera.saliency import salient_contour
from masthead.perception.camera.view import View
from masthead.perception.fusion.objects import FusedObject

_MAX_CONTOURS = 16  # the nearest, which bounds the cost
_MAX_SHARE = 0.25  # of the image; a larger object is itself the background, and is not salient
_LOOSEN = 0.15  # of the box, to each side: for the error in calibration, and for what lay between the beams
_MAX_WATERLINE_SIGMA_RAD = math.radians(0.25)


def image_contours(objects: list[FusedObject], boxes: list[ImageBox | None], views: list[View]) -> list[Floats]:
    """Each object's contour, as a polygon (n, 2) in the original image's pixels.

    It is empty where saliency fails, which leaves only the box. Only objects that a LiDAR measured have a box that is
    accurate enough to start from.
    """
    contours = [np.empty((0, 2))] * len(objects)
    by_sensor = {view.sensor: view for view in views}
    boxed = [(index, box) for index, box in enumerate(boxes) if box and objects[index].z_range_m]
    for index, box in boxed[:_MAX_CONTOURS]:
        view = by_sensor[box.sensor]
        if box.area_px > _MAX_SHARE * view.lens.width_px * view.lens.height_px:
            continue
        corners_px = np.array([[box.x_min, box.y_min], [box.x_max, box.y_max]])
        loose_px = view.in_rgb(corners_px + _LOOSEN * (corners_px - corners_px[::-1]))
        loose_px = np.minimum(np.maximum(loose_px, 0), (view.rgb.shape[1] - 1, view.rgb.shape[0] - 1))
        waterline_px = box.y_max + view.lens.fy_px * min(view.attitude_sigma_rad, _MAX_WATERLINE_SIGMA_RAD)
        upright = view.world_from_camera.rotation[2, 1] < -0.7
        waterline = float(view.in_rgb(np.array([0, waterline_px]))[1]) if upright else None
        if (contour_px := salient_contour(view.rgb, loose_px.ravel(), waterline)) is not None:
            contours[index] = view.from_rgb(contour_px)
    return contours
