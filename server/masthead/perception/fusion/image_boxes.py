"""Each object's box in the image, from its outline and height."""

import numpy as np

from masthead.geometry import Floats, Ints
from masthead.messages import ImageBox
from masthead.perception.camera.view import View
from masthead.perception.fusion.objects import FusedObject

_ASSUMED_HEIGHT_M = 2.0  # where only a radar sees it
_MIN_HALF_WIDTH_M = 0.1
_RADAR_HALF_WIDTH_M = 0.5
_WATER_MARGIN_M = 0.15  # returns this low were taken for water, so the object extends below its lowest return
_STEP_M = 1.0
_MAX_STEPS = 64
_EDGE_SHARE = 0.1
_MIN_HEIGHT_SHARE = 0.7


def image_boxes(objects: list[FusedObject], views: list[View]) -> list[ImageBox | None]:
    """Each object's image box: the network's, or else its projected outline in the camera that shows it largest."""
    best: list[ImageBox | None] = [None] * len(objects)
    if not objects or not views:
        return best
    points_m, owners = _outline_points(objects)
    heights_m = np.array([_heights_m(fused) for fused in objects])[owners]
    pads_m = np.array([_MIN_HALF_WIDTH_M if fused.z_range_m else _RADAR_HALF_WIDTH_M for fused in objects])
    starts = np.searchsorted(owners, np.arange(len(objects)))
    for view in views:
        for index, corners in enumerate(_project(view, points_m, heights_m, pads_m[owners], starts).tolist()):
            box, other = ImageBox(*corners, sensor=view.sensor), best[index]  # type: ignore[misc]
            if box.x_min < box.x_max and box.y_min < box.y_max and (other is None or box.area_px > other.area_px):
                best[index] = box
    return [_choose(fused, box) for fused, box in zip(objects, best, strict=True)]


def _choose(fused: FusedObject, projected: ImageBox | None) -> ImageBox | None:
    """Prefers the network's box, which is tighter, unless a LiDAR shows that it covers only part of the object."""
    if fused.recognition is None:
        return projected
    detected = fused.recognition.image_box
    if projected is None or fused.z_range_m is None or projected.sensor != detected.sensor:
        return detected
    return (
        detected
        if detected.y_max - detected.y_min > _MIN_HEIGHT_SHARE * (projected.y_max - projected.y_min)
        else projected
    )


def _heights_m(fused: FusedObject) -> tuple[float, float]:
    bottom_m, top_m = fused.z_range_m or (_WATER_MARGIN_M, _ASSUMED_HEIGHT_M)
    return bottom_m - min(max(bottom_m, 0.0), _WATER_MARGIN_M), top_m


def _outline_points(objects: list[FusedObject]) -> tuple[Floats, Ints]:
    """Points along every outline, so that a quay whose corners are out of view still gets its box."""
    sizes = np.array([len(fused.outline_m) for fused in objects])
    vertices_m = np.concatenate([fused.outline_m for fused in objects])
    following = np.arange(1, len(vertices_m) + 1)
    following[np.cumsum(sizes) - 1] -= sizes
    edges_m = vertices_m[following] - vertices_m
    steps = np.clip(np.ceil(np.hypot(*edges_m.T) / _STEP_M), 1, _MAX_STEPS).astype(int)
    edge = np.repeat(np.arange(len(steps)), steps)
    along = (np.arange(len(edge)) - (np.cumsum(steps) - steps)[edge]) / steps[edge]
    return vertices_m[edge] + along[:, None] * edges_m[edge], np.repeat(np.arange(len(objects)), sizes)[edge]


def _project(view: View, points_m: Floats, heights_m: Floats, pads_m: Floats, starts: Ints) -> Floats:
    """x_min, y_min, x_max, y_max for each object, clipped to the image. NaN or empty if out of view."""
    bottoms, tops = (view.project(np.column_stack([points_m, z_m])) for z_m in heights_m.T)
    range_m = np.linalg.norm(points_m - view.world_from_camera.translation_m[:2], axis=1)
    pads_px = np.outer(view.lens.fx_px * pads_m / np.maximum(range_m, 1.0), [1, 0])
    low, high = np.fmin(bottoms, tops) - pads_px, np.fmax(bottoms, tops) + pads_px
    # A point far to the side also projects far above or below the image, and would stretch the box.
    width_px, height_px = view.lens.width_px, view.lens.height_px
    aside = (high[:, 0] < -_EDGE_SHARE * width_px) | (low[:, 0] > (1 + _EDGE_SHARE) * width_px)
    low[aside] = high[aside] = np.nan
    corners = np.hstack([np.fmin.reduceat(low, starts), np.fmax.reduceat(high, starts)])
    clipped: Floats = np.clip(corners, 0, [width_px, height_px] * 2)
    return clipped
