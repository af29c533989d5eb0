"""The water of a generated scene: a reflection broken by waves, over the water's own colour."""

import colorsys
import math

import cv2
import numpy as np

from masthead.geometry import Floats32
from masthead.training.scenery.raster import Viewpoint
from masthead.training.scenery.sky import Sky
from masthead.training.scenery.textures import fractal, sample

_RIPPLE_OFFSETS = (-0.8, 0.2, 1.3)  # ripples smaller than a pixel, as multiples of their slope


def water_colours(mirror: Floats32, view: Viewpoint, sky: Sky, first_row: int, rng: np.random.Generator) -> Floats32:
    """Return the rows from `first_row` down. `mirror` is the whole image of what flat water would reflect."""
    right, up = view.rays()
    down = np.maximum(-up[first_row:], np.float32(0.3 / view.focal_px))
    ahead_m = np.asarray(view.height_m / down, np.float32)
    roughness = math.exp(rng.uniform(math.log(0.004), math.log(0.16)))
    along, across = _slopes(right * ahead_m, ahead_m, view, roughness, rng)
    ripples = roughness * rng.uniform(0.1, 0.8)

    rows, columns = np.mgrid[first_row : view.size_px[1], : view.size_px[0]].astype(np.float32)
    x = columns + 2 * view.focal_px * across * (down + 0.03)
    reflected, share = np.zeros((*rows.shape, 3), np.float32), np.zeros_like(rows)
    for offset in _RIPPLE_OFFSETS:
        # The faces that lean away from the camera are hidden, so far water mirrors the sky and not the shore.
        tilt = np.abs(along + offset * ripples + down / 2) - down / 2
        y = rows + 2 * view.focal_px * tilt
        fresnel = 0.04 + 0.96 * np.exp(-3.2 * (down + tilt))
        reflected += fresnel[..., None] * cv2.remap(mirror, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        share += fresnel
    gain = rng.uniform(0.6, 1) / len(_RIPPLE_OFFSETS)
    body = np.array(_body_colour(rng), np.float32) * np.float32(sky.ambient + 0.5 * sky.sunlight[1])
    colours = gain * reflected + (1 - gain * share)[..., None] * body

    if sky.sunlight[0] > 0.3 and sky.sun[1] > 0.3:
        off_bearing = (right - sky.sun[0] / sky.sun[1]) / (0.03 + 2 * roughness)
        chance = np.exp(-(off_bearing**2)) * (along > 0.7 * roughness) * rng.uniform(0, 0.5)
        colours += cv2.GaussianBlur((rng.random(rows.shape) < chance).astype(np.float32), (5, 3), 0)[..., None] * 1.5
    if roughness > 0.05 and rng.random() < 0.25:
        foam = np.clip(-along / roughness - rng.uniform(1.6, 2.6), 0, 0.5) * 2 * rng.random(rows.shape, np.float32)
        colours += foam[..., None] * (0.95 - colours)
    haze = 1 - np.exp(-3 * np.minimum(ahead_m, 1500) / sky.visibility_m)
    return np.asarray(colours + haze[..., None] * (sky.horizon.astype(np.float32) - colours), np.float32)


def _slopes(
    right_m: Floats32, ahead_m: Floats32, view: Viewpoint, roughness: float, rng: np.random.Generator
) -> tuple[Floats32, Floats32]:
    """Return the surface's slope towards the camera and across, from waves of three sizes."""
    tile = fractal(rng.uniform(1.3, 2.6), rng, rng.uniform(8, 20), rng.uniform(1, 2))
    along, across = np.zeros_like(right_m), np.zeros_like(right_m)
    smallest_m, skew = rng.uniform(2.5, 10), rng.normal(0, 0.25)
    for tile_m, weight in ((smallest_m, 0.8), (4.3 * smallest_m, 0.6), (23 * smallest_m, 0.35)):
        # Waves stand up from the plane, so in the distance their rows shrink more slowly than a flat pattern's.
        knee_m = view.height_m * 8
        x, y = (
            right_m / tile_m,
            (knee_m * np.log1p(ahead_m / knee_m) + skew * right_m / (1 + ahead_m / knee_m)) / tile_m,
        )
        resolved = weight * roughness / (1 + 60 * ahead_m / view.focal_px / tile_m)
        along += resolved * sample(tile, x, y)
        across += resolved * sample(tile, x + 0.37, y + 0.61)
    return along, across


def _body_colour(rng: np.random.Generator) -> tuple[float, float, float]:
    """Return the colour of muddy, green or deep water."""
    kind = rng.random()
    if kind < 0.35:
        return colorsys.hsv_to_rgb(rng.uniform(0.08, 0.4), rng.uniform(0.08, 0.35), rng.uniform(0.3, 0.75))
    if kind < 0.6:
        return colorsys.hsv_to_rgb(rng.uniform(0.25, 0.53), rng.uniform(0.2, 0.7), rng.uniform(0.1, 0.5))
    return colorsys.hsv_to_rgb(rng.uniform(0.5, 0.64), rng.uniform(0.1, 0.85), rng.uniform(0.03, 0.35))
