"""Draws plain, unclassified structures in the water. Without them, a near, featureless dock is mistaken for water."""

import math

import cv2
import numpy as np

from masthead.training.augment.bow import built_surface
from masthead.training.data.example import OBSTACLE, WATER, Example, window


def add_pontoon(view: Example, other: Example, rng: np.random.Generator) -> None:
    """Draw a row of blocks in perspective, with its reflection. Does nothing if it would hide a labelled object."""
    width_px, height_px = view.size_px
    shore_px = float(np.median(view.waterline_px()))
    if height_px - shore_px < 30:
        return
    # The base of each end, and a block's height there. Both grow with the distance below the shoreline.
    drops_px = (height_px - shore_px) * np.clip(rng.uniform(0.1, 0.9) * np.exp(rng.normal(0, 0.35, 2)), 0.05, 1.2)
    ends_px = width_px * (rng.uniform(0, 1) + np.array([-0.5, 0.5]) * rng.uniform(0.1, 1.0))
    feet_px = np.column_stack([ends_px, shore_px + drops_px])
    rise_px = np.outer(drops_px, [0, -rng.uniform(0.2, 0.9)])
    back_px = np.outer(drops_px, [rng.uniform(-0.6, 0.6), -rng.uniform(0.02, 0.25)])
    side, top, reflection = (
        np.vstack([start_px, (start_px + step_px)[::-1]]).astype(np.int32)
        for start_px, step_px in ((feet_px, rise_px), (feet_px + rise_px, back_px), (feet_px, -rise_px))
    )
    drawn = np.zeros((height_px, width_px), np.uint8)
    for face, number in ((reflection, 1), (side, 2), (top, 3)):
        cv2.fillConvexPoly(drawn, face, (number,))
    if any((drawn[window(obj.box_px)] > 1).mean() > 0.2 for obj in view.objects):
        return

    light = rng.uniform(0.35, 1.0)
    shades = np.array([0, light * rng.uniform(0.3, 0.7), light, rng.uniform(0.8, 1.2)], np.float32)[drawn]
    for along in np.linspace(0, 1, rng.integers(0, 9)) ** rng.uniform(0.7, 1.4):
        foot_px, up_px = (points[0] + along * (points[1] - points[0]) for points in (feet_px, rise_px))
        gap = np.array([foot_px, foot_px + up_px], np.int32)
        cv2.polylines(shades, [gap], False, (light * rng.uniform(0.1, 0.6),), int(rng.integers(1, 7)))
    blocks = cv2.blur(np.clip(built_surface(view.size_px, other, rng) * shades[..., None], 0, 255), (3, 3))
    mirrored = cv2.blur(((drawn == 1) & (view.surface == WATER)) * np.float32(rng.uniform(0, 0.7)), (9, 5))
    weight = np.maximum(cv2.blur((drawn > 1).astype(np.float32), (3, 3)), mirrored)
    view.rgb = np.asarray(cv2.blendLinear(blocks.astype(np.uint8), view.rgb, weight, 1 - weight), np.uint8)
    view.surface[drawn > 1] = OBSTACLE
    if view.drop_px is not None:
        view.drop_px[drawn > 1] = math.nan
