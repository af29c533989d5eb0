"""Generated scenes for training: many kinds of boats, people, buoys, shores, skies and water, with exact labels.

The simulator's camera shows a few plain shapes that match its other sensors. These scenes aim for variety instead.
"""

import math
from functools import partial

import cv2
import numpy as np

from masthead.geometry import Floats, Floats32, Ints
from masthead.training.data.example import OBSTACLE, OTHER, WATER, Entry, Example, LabelledObject, Source
from masthead.training.data.waterscenes import CLASSES
from masthead.training.scenery.layout import FLOATING, OWN_BOAT, random_layout
from masthead.training.scenery.mesh import Mesh
from masthead.training.scenery.raster import Viewpoint, rasterize, shade
from masthead.training.scenery.sky import Sky
from masthead.training.scenery.water import water_colours

_SIZE_PX = 768, 432
_MIN_PIXELS, _MIN_SIDE_PX = 7, 2
_MIN_FILL = 0.06  # of its box. With less, only a mast or a rail is in view.
_MAX_RANGE_M, _RADAR_RANGE_M = 400.0, 160.0
_NOTHING = -1


def open_generated(count: int) -> Source:
    return Source(
        "generated scenes", CLASSES, [Entry((), partial(generate, seed)) for seed in range(count)], kind="generated"
    )


def generate(seed: int) -> Example:
    rng = np.random.default_rng([seed, 1])
    height_m = math.exp(rng.uniform(math.log(0.25), math.log(3.5)))
    focal_px = _SIZE_PX[0] / 2 / math.tan(math.radians(rng.uniform(50, 110)) / 2)
    view = Viewpoint(_SIZE_PX, focal_px, _SIZE_PX[1] * rng.uniform(0.3, 0.62), height_m)
    mesh, sky = random_layout(view, rng), Sky.random(rng)

    # Edges are smoothed by drawing at twice the size.
    fine = view.scaled(2)
    triangle, depth_m = rasterize(mesh, fine)
    cover = _shrunk((triangle >= 0).astype(np.float32))[..., None]
    solid = _shrunk(shade(mesh, fine, sky, triangle, depth_m))
    rays = view.rays()
    backdrop = sky.colours(rays)
    mirrored = rasterize(mesh, view, mirrored=True)
    mirror = np.where(mirrored[0][..., None] >= 0, shade(mesh, view, sky, *mirrored, mirrored=True), backdrop)
    first_row = math.ceil(view.horizon_px)
    backdrop[first_row:] = water_colours(mirror, view, sky, first_row, rng)
    rgb = np.clip(255 * (solid + (1 - cover) * backdrop), 0, 255).astype(np.uint8)
    rgb = np.asarray(cv2.GaussianBlur(rgb, (5, 5), rng.uniform(0.3, 0.9)), np.uint8)
    return _labelled(rgb, mesh, view, triangle[::2, ::2], depth_m[::2, ::2], seed, rng)


def _shrunk(values: Floats32) -> Floats32:
    return np.asarray(cv2.resize(values, _SIZE_PX, interpolation=cv2.INTER_AREA), np.float32)


def _labelled(
    rgb: np.ndarray, mesh: Mesh, view: Viewpoint, triangle: Ints, depth_m: Floats32, seed: int, rng: np.random.Generator
) -> Example:
    part = np.append(mesh.parts, _NOTHING)[triangle]
    surfaces = [OBSTACLE if label in (*CLASSES, FLOATING) else OTHER for label in mesh.labels]
    surface = np.array([*surfaces, OTHER], np.uint8)[part]
    below_px = np.broadcast_to(np.arange(_SIZE_PX[1])[:, None] + 0.5 - view.horizon_px, part.shape)
    surface[(part == _NOTHING) & (below_px > 0)] = WATER

    objects = []
    counts = np.bincount(part[part >= 0], minlength=len(mesh.labels))
    for number, label in enumerate(mesh.labels):
        if label in CLASSES and counts[number] >= _MIN_PIXELS:
            pixels = part == number
            left, top, width, height = cv2.boundingRect(pixels.view(np.uint8))
            if min(width, height) >= _MIN_SIDE_PX and counts[number] >= _MIN_FILL * width * height:
                box_px = np.array([left, top, left + width, top + height], np.float64)
                objects.append(LabelledObject.of(label, f"generated {seed} {number}", box_px, pixels))

    outside = np.array([*(label != OWN_BOAT for label in mesh.labels), False])[part]
    drop_times_depth = view.height_m * view.focal_px
    drop_px = np.select([outside, surface == WATER], [drop_times_depth / depth_m, below_px], np.nan)
    drop_px = np.maximum(drop_px, drop_times_depth / _MAX_RANGE_M).astype(np.float32)
    return Example(rgb, surface, objects, _radar(view, surface, drop_px, below_px, rng), drop_px)


def _radar(
    view: Viewpoint, surface: np.ndarray, drop_px: Floats32, below_px: Floats, rng: np.random.Generator
) -> Floats:
    """Return echoes from whatever stands low on the water, most often from objects, and a few from waves."""
    depth_m = view.height_m * view.focal_px / drop_px
    up_m = view.height_m - below_px * depth_m / view.focal_px
    strength = np.array([1, 0.002, 4])[surface] * (depth_m < _RADAR_RANGE_M) * (up_m < 4)
    cumulative = np.cumsum(np.nan_to_num(strength * np.minimum(depth_m, 60)))
    picked = np.searchsorted(cumulative, rng.random(rng.integers(30, 400)) * cumulative[-1])
    row, column = np.unravel_index(picked, surface.shape)
    pixels = np.column_stack([column, row]) + 0.5
    range_m = depth_m[row, column] * np.hypot(1, (pixels[:, 0] - _SIZE_PX[0] / 2) / view.focal_px)
    label_px = np.where(surface[row, column] == WATER, np.nan, drop_px[row, column])
    pixels = np.clip(pixels + rng.normal(0, (1.5, 3), pixels.shape), 0, np.subtract(_SIZE_PX, 0.5))
    returns: Floats = np.column_stack([pixels, range_m, label_px])[np.isfinite(range_m)]
    return returns
