"""Checks that need a whole scene: cells wrongly marked free, and contours in the image."""

from collections import Counter
from dataclasses import dataclass

import cv2
import numpy as np

from masthead.evaluation.simulated import SimulatedCase
from masthead.geometry import Flags, Floats, Pose, rotation_from_rpy
from masthead.messages import Detection, Grid, Scene
from masthead.perception import PerceptionConfig
from masthead.sim import World
from masthead.sim.world import seconds

_MIN_MASK_PX = 64


@dataclass(frozen=True)
class ImageMatch:
    """The IoU of an object's true mask with its box, and with its contour (or the box again if it has none)."""

    box_iou: float
    contour_iou: float
    conditions: frozenset[str]


def as_seen_from_boat(scene: Scene, world: World) -> Pose:
    """The transform from the true world to the scene's, which lays the true boat on the scene's boat."""
    truth, own = world.own_pose_at(seconds(scene.stamp_ns)), scene.own_ship.world_from_body
    rotation = rotation_from_rpy(0.0, 0.0, own.yaw_rad - truth.yaw_rad)
    return Pose(rotation, (own.translation_m - rotation @ truth.translation_m) * (1, 1, 0))


def count_cells(
    grid: Grid, world: World, time_s: float, air_draught_m: float = 0.0, scene_from_truth: Pose | None = None
) -> Counter[str]:
    """Count the free cells, and those whose centre is on a solid that reaches the water or the air draught.

    Only solids at least as large as the smallest obstacle are guaranteed to be found, so smaller ones are counted
    separately.
    """
    obstacle_m, free = PerceptionConfig().smallest_obstacle_m, grid.free
    wrong: dict[str, set[tuple[int, int]]] = {"false_clear": set(), "free_over_smaller": set()}
    for body in world.bodies:
        pose = (scene_from_truth or Pose()) @ body.pose_at(world.sea, time_s)
        for solid in body.shape.solids:
            (*_, bottom_m), (*_, top_m) = solid.vertices_m.min(axis=0), solid.vertices_m.max(axis=0)
            if bottom_m < air_draught_m:
                size_m = min(top_m - max(bottom_m, 0), *np.ptp(solid.vertices_m[:, :2], axis=0))
                corners = (pose.apply(solid.vertices_m)[:, :2] - grid.origin_m) / grid.resolution_m - 0.5
                wrong["false_clear" if size_m >= obstacle_m else "free_over_smaller"] |= _under(corners, free)
    return Counter({"free": int(free.sum()), **{name: len(cells) for name, cells in wrong.items()}})


def match_images(case: SimulatedCase, scene: Scene) -> list[ImageMatch]:
    """Score each object that has a large enough mask, and a detection whose box overlaps it."""
    boxed = [(detection, _box_px(detection)) for detection in scene.detections if detection.image_box]
    boxes = [fill(corners_px, case.image.sources.shape) for _, corners_px in boxed]
    matches = []
    for index in np.flatnonzero(np.isfinite(case.centers_m[:, 0])):
        mask = case.image.sources == index
        overlaps = [iou(mask, box) for box in boxes] if mask.sum() >= _MIN_MASK_PX else []
        if max(overlaps, default=0) > 0.05:
            detection, corners_px = boxed[int(np.argmax(overlaps))]
            contour_px = detection.image_contour_px if len(detection.image_contour_px) else corners_px
            matches.append(ImageMatch(max(overlaps), iou(mask, fill(contour_px, mask.shape)), case.conditions))
    return matches


def fill(polygon_px: Floats, shape: tuple[int, ...]) -> Flags:
    return np.asarray(cv2.fillPoly(np.zeros(shape, np.uint8), [np.rint(polygon_px).astype(np.int32)], (1,)), np.bool_)


def iou(a: Flags, b: Flags) -> float:
    return int((a & b).sum()) / max(int((a | b).sum()), 1)


def _box_px(detection: Detection) -> Floats:
    box = detection.image_box
    assert box is not None
    return np.array([[box.x_min, box.y_min], [box.x_max, box.y_min], [box.x_max, box.y_max], [box.x_min, box.y_max]])


def _under(corners: Floats, flags: Flags) -> set[tuple[int, int]]:
    """The flagged cells, as x and y, that lie within the convex hull of some points."""
    (west, south), (east, north) = np.ceil([corners.min(axis=0), corners.max(axis=0)]).clip(0).astype(int)
    cells = (np.argwhere(flags[south:north, west:east])[:, ::-1] + (west, south)).tolist()
    outline = cv2.convexHull(corners.astype(np.float32))
    return {(x, y) for x, y in cells if cv2.pointPolygonTest(outline, (x, y), measureDist=False) > 0}
