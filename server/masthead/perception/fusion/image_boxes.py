"""Each object's box in the image, from its outline and height."""

import math

import numpy as np

from masthead.geometry import Floats, Ints
from masthead.jit import kernel_no_alloc
from masthead.messages import ImageBox
from masthead.perception.camera.view import View
from masthead.perception.fusion.objects import FusedObject, stacked_outlines

ASSUMED_HEIGHT_M = 2.0
"""Of a thing that only a radar sees."""
MIN_HALF_WIDTH_M, RADAR_HALF_WIDTH_M = 0.1, 0.5
"""A box is widened by this much to each side."""
EDGE_SHARE = 0.1
"""Of the image's width. A point further outside also projects far above or below it, and would stretch the box."""

_WATER_MARGIN_M = 0.15  # returns this low were taken for water, so the object extends below its lowest return
_STEP_M = 1.0
_MAX_STEPS = 64
_MIN_HEIGHT_SHARE = 0.7


def image_boxes(objects: list[FusedObject], views: list[View]) -> list[ImageBox | None]:
    """Each object's image box: the network's, or else its projected outline in the camera that shows it largest."""
    boxes: list[ImageBox | None] = [None] * len(objects)
    if not objects or not views:
        return boxes
    points_m, starts = _outline_points(objects)
    pads_m = np.array([MIN_HALF_WIDTH_M if fused.z_range_m else RADAR_HALF_WIDTH_M for fused in objects])
    largest_px = [0.0] * len(objects)
    for view in views:
        lens, corners_px = view.lens, np.empty((len(objects), 4))
        offsets_m = points_m - view.world_from_camera.translation_m[:, None]
        pixels = view.project_directions(offsets_m.T)
        _bound(pixels, offsets_m, starts, lens.fx_px * pads_m, float(lens.width_px), float(lens.height_px), corners_px)
        for index, (x_min, y_min, x_max, y_max) in enumerate(corners_px.tolist()):
            if x_min < x_max and (area_px := (x_max - x_min) * (y_max - y_min)) > largest_px[index]:
                boxes[index], largest_px[index] = ImageBox(x_min, y_min, x_max, y_max, view.sensor), area_px
    return list(map(_choose, objects, boxes))


def _choose(fused: FusedObject, projected: ImageBox | None) -> ImageBox | None:
    """Prefers the network's box, which is tighter, unless a LiDAR shows that it covers only part of the object."""
    if fused.recognition is None:
        return projected
    detected = fused.recognition.image_box
    if projected is None or fused.z_range_m is None or projected.sensor != detected.sensor:
        return detected
    is_whole = detected.y_max - detected.y_min > _MIN_HEIGHT_SHARE * (projected.y_max - projected.y_min)
    return detected if is_whole else projected


def _outline_points(objects: list[FusedObject]) -> tuple[Floats, Ints]:
    """Points (3, n) along the bottom and top of every outline, and where each object's points begin.

    They lie between the vertices too, so that a quay whose corners are out of view still gets its box.
    """
    vertices_m, starts = stacked_outlines(objects)
    heights_m = np.array([fused.z_range_m or (_WATER_MARGIN_M, ASSUMED_HEIGHT_M) for fused in objects], np.float64)
    point_starts = np.zeros_like(starts)
    _trace(vertices_m, starts, heights_m, np.empty((3, 0)), point_starts)
    points_m = np.empty((3, point_starts[-1]))
    _trace(vertices_m, starts, heights_m, points_m, point_starts)
    return points_m, point_starts


@kernel_no_alloc
def _trace(vertices: Floats, starts: Ints, heights: Floats, points: Floats, point_starts: Ints) -> None:
    """Counts the points, and writes those for which there is room."""
    count = 0
    for k in range(len(heights)):
        bottom = heights[k, 0] - min(max(heights[k, 0], 0.0), _WATER_MARGIN_M)
        for at in range(starts[k], starts[k + 1]):
            following = at + 1 if at + 1 < starts[k + 1] else starts[k]
            dx, dy = vertices[following, 0] - vertices[at, 0], vertices[following, 1] - vertices[at, 1]
            steps = min(max(math.ceil(math.sqrt(dx * dx + dy * dy) / _STEP_M), 1), _MAX_STEPS)
            for point in range(count, min(count + 2 * steps, points.shape[1])):
                along = (point - count) // 2 / steps
                points[0, point], points[1, point] = vertices[at, 0] + along * dx, vertices[at, 1] + along * dy
                points[2, point] = heights[k, 1] if point % 2 else bottom
            count += 2 * steps
        point_starts[k + 1] = count


@kernel_no_alloc
def _bound(
    pixels: Floats, offsets: Floats, starts: Ints, pads: Floats, width: float, height: float, corners: Floats
) -> None:
    """Writes x_min, y_min, x_max, y_max for each object, clipped to the image. `pads` are in pixels at one metre."""
    for k in range(len(corners)):
        x_min, y_min, x_max, y_max = math.inf, math.inf, -math.inf, -math.inf
        for bottom in range(starts[k], starts[k + 1], 2):
            x, y = offsets[0, bottom], offsets[1, bottom]
            pad = pads[k] / max(math.sqrt(x * x + y * y), 1.0)
            left = np.fmin(pixels[bottom, 0], pixels[bottom + 1, 0]) - pad
            right = np.fmax(pixels[bottom, 0], pixels[bottom + 1, 0]) + pad
            if (right >= -EDGE_SHARE * width) & (left <= (1 + EDGE_SHARE) * width):
                x_min, y_min = min(x_min, left), min(y_min, np.fmin(pixels[bottom, 1], pixels[bottom + 1, 1]))
                x_max, y_max = max(x_max, right), max(y_max, np.fmax(pixels[bottom, 1], pixels[bottom + 1, 1]))
        corners[k, 0], corners[k, 1] = max(x_min, 0.0), max(y_min, 0.0)
        corners[k, 2], corners[k, 3] = min(x_max, width), min(y_max, height)
