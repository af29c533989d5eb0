"""Geometric augmentation: shift, zoom, roll, mirror and the distortion of a wide lens."""

import math
from dataclasses import replace

import cv2
import numpy as np

from masthead.geometry import Floats, planar_rotation
from masthead.training.data.example import OTHER, UNKNOWN, Example, LabelledObject, window

_PAD = (114, 114, 114)
_MIN_SIDE_PX = 1.5
_MIN_SHARE_IN_VIEW, _ENOUGH_IN_VIEW_PX = 0.3, 24


def reframe(
    example: Example, size_px: tuple[int, int], zoom: float, aim_px: Floats, rng: np.random.Generator
) -> Example:
    """Return a view of that size, centred as near `aim_px` as possible. It shares no array with the example."""
    stretch = math.exp(rng.uniform(-0.08, 0.12) if rng.random() < 0.8 else rng.uniform(-0.2, 0.3))
    scales = zoom * np.array([stretch**-0.5, stretch**0.5])
    roll_rad = math.radians(rng.normal(0, 1.5) if rng.random() < 0.8 else rng.uniform(-14, 14))
    bend = rng.uniform(-0.5, 0.5) / 1000 if rng.random() < 0.2 else 0.0
    view_from_image = planar_rotation(roll_rad) * scales * (rng.choice([-1, 1]), 1)
    middle_px, image_px = np.array(size_px) / 2, np.array(example.size_px)
    slack_px = np.abs(image_px / 2 - middle_px / scales)
    center_px = np.clip(aim_px, image_px / 2 - slack_px, image_px / 2 + slack_px)

    def moved(points_px: Floats) -> Floats:
        offsets_px: Floats = (points_px - center_px) @ view_from_image.T
        offsets_px[:, 1] += bend * offsets_px[:, 0] ** 2
        offsets_px += middle_px
        return offsets_px

    x = np.arange(size_px[0], dtype=np.float32) + np.float32(0.5 - middle_px[0])
    y = np.arange(size_px[1], dtype=np.float32)[:, None] + np.float32(0.5 - middle_px[1]) - np.float32(bend) * x * x
    inverse, origin = np.linalg.inv(view_from_image).astype(np.float32), (center_px - 0.5).astype(np.float32)
    maps = [inverse[axis, 0] * x + origin[axis] + inverse[axis, 1] * y for axis in (0, 1)]

    def sampled(pixels: np.ndarray, method: int, outside: tuple[float, ...]) -> np.ndarray:
        return cv2.remap(pixels, maps[0], maps[1], method, borderMode=cv2.BORDER_CONSTANT, borderValue=outside)

    objects = [replace(obj, outline_px=moved(obj.outline_px), mask=None) for obj in example.objects]
    returns = np.column_stack([moved(example.returns[:, :2]), example.returns[:, 2:] * (1, scales[1])])
    drop_px = example.drop_px
    return Example(
        sampled(example.rgb, cv2.INTER_LINEAR, _PAD),
        sampled(example.surface, cv2.INTER_NEAREST, (UNKNOWN,)),
        in_view(objects, size_px),
        returns[((returns[:, :2] >= 0) & (returns[:, :2] < size_px)).all(axis=1)],
        None if drop_px is None else sampled(drop_px, cv2.INTER_NEAREST, (math.nan,)) * np.float32(scales[1]),
    )


def add_lens_rim(view: Example, rng: np.random.Generator) -> None:
    """Darken what lies outside a fisheye's image circle. Does nothing if that would hide a labelled object."""
    size_px = np.array(view.size_px)
    middle_px = size_px * rng.uniform(0.2, 0.8, 2)
    radius_px = np.hypot(*np.maximum(middle_px, size_px - middle_px)) * rng.uniform(0.7, 0.95)
    inside = np.zeros(view.surface.shape, np.uint8)
    cv2.circle(inside, middle_px.astype(int).tolist(), int(radius_px), (255,), cv2.FILLED)
    if not all(inside[window(obj.box_px)].all() for obj in view.objects):
        return
    weight = cv2.blur(inside, (int(rng.integers(2, 16)),) * 2).astype(np.float32) / 255
    rim = np.full_like(view.rgb, rng.integers(40))
    view.rgb = np.asarray(cv2.blendLinear(view.rgb, rim, weight, 1 - weight), np.uint8)
    view.surface[inside == 0] = OTHER
    if view.drop_px is not None:
        view.drop_px[inside == 0] = math.nan


def in_view(objects: list[LabelledObject], size_px: tuple[int, int]) -> list[LabelledObject]:
    """Clip objects to the view, and drop those with too little left to recognize."""
    kept = []
    for obj in objects:
        outline_px = obj.outline_px.clip(0, size_px)
        whole_px, left_px = np.ptp(obj.outline_px, axis=0), np.ptp(outline_px, axis=0)
        if (left_px >= np.clip(_MIN_SHARE_IN_VIEW * whole_px, _MIN_SIDE_PX, _ENOUGH_IN_VIEW_PX)).all():
            kept.append(replace(obj, outline_px=outline_px))
    return kept
