"""Draws the own boat's bow or floats at the bottom of the view. They are labelled as neither water nor an object."""

import math

import cv2
import numpy as np

from masthead.geometry import Bytes, Floats
from masthead.training.augment.waters import smooth_noise, tinted
from masthead.training.data.example import OTHER, Example


def add_bow(view: Example, other: Example, rng: np.random.Generator) -> None:
    """Draw a bow on `view`. The deck's texture is taken from `other`."""
    width_px, height_px = view.size_px
    free_px = height_px - max([np.median(view.waterline_px()), *(obj.box_px[3] for obj in view.objects)])
    if free_px < 25:
        return
    deck, drawn = built_surface(view.size_px, other, rng), np.zeros((height_px, width_px), np.uint8)
    rise_px = free_px * rng.uniform(0.25, 0.95)
    if rng.random() < 0.8:
        hulls = [(rng.normal(0.5, 0.15), rng.uniform(0.15, 0.8))]
    else:
        hulls = [(0.5 + side * rng.uniform(0.3, 0.5), rng.uniform(0.08, 0.2)) for side in (-1, 1)]
    for middle, half_beam in hulls:
        across = np.linspace(-1, 1, 25)
        shape = 1 - np.abs(across) ** rng.uniform(1, 4)
        edge_px = np.column_stack([(middle + half_beam * across) * width_px, height_px - rise_px * shape])
        cv2.fillPoly(drawn, [edge_px.astype(np.int32)], (255,))
        _draw_details(deck, drawn, edge_px, free_px - rise_px, rng)

    weight = cv2.blur(drawn, (3, 3)).astype(np.float32) / 255
    view.rgb = np.asarray(cv2.blendLinear(cv2.blur(deck, (3, 3)), view.rgb, weight, 1 - weight), np.uint8)
    view.surface[drawn > 0] = OTHER
    if view.drop_px is not None:
        view.drop_px[drawn > 0] = math.nan


def _paint_colour(rng: np.random.Generator) -> list[float]:
    """Return a random paint colour. Most boats are white, aluminium or black."""
    colour = rng.uniform(15, 245) * rng.uniform(0.92, 1.08, 3) if rng.random() < 0.75 else rng.uniform(0, 255, 3)
    return [float(level) for level in colour]


def built_surface(size_px: tuple[int, int], other: Example, rng: np.random.Generator) -> Bytes:
    rows, columns = other.surface.shape
    foot = int(np.clip(np.percentile(other.waterline_px(), 10), 24, rows))
    height, width = rng.integers(12, min(foot, 100) + 1), rng.integers(columns // 16, columns // 3)
    left = rng.integers(columns - width)
    patch = np.asarray(cv2.resize(other.rgb[foot - height : foot, left : left + width], size_px), np.uint8)
    texture = rng.uniform(0, 1) ** 2
    deck = tinted(patch, texture, rng.uniform(0, 1), (1 - texture) * np.array(_paint_colour(rng)))
    shading = 1 + np.float32(rng.uniform(0, 0.25)) * smooth_noise(size_px, (5, 5), rng)
    return np.clip(deck * shading[..., None], 0, 255).astype(np.uint8)


def _draw_details(deck: Bytes, drawn: Bytes, edge_px: Floats, headroom_px: float, rng: np.random.Generator) -> None:
    """Draw the deck's details: a gunwale, seams and hatches, and sometimes a rail on posts."""

    def line(points_px: Floats, colour: list[float], thickness: np.integer, *, solid: bool) -> None:
        cv2.polylines(deck, [points_px.astype(np.int32)], False, colour, int(thickness))
        if solid:
            cv2.polylines(drawn, [points_px.astype(np.int32)], False, (255,), int(thickness))

    foot_px = (edge_px[0] + edge_px[-1]) / 2
    for _ in range(rng.integers(4)):
        line(
            foot_px + (edge_px - foot_px) * rng.uniform(0.4, 0.97), _paint_colour(rng), rng.integers(1, 9), solid=False
        )
    for _ in range(rng.integers(7)):
        start_px = foot_px + (edge_px[rng.integers(len(edge_px))] - foot_px) * rng.uniform(0.2, 0.9)
        line(start_px + rng.normal(0, 25, (2, 2)), _paint_colour(rng), rng.integers(1, 16), solid=False)
    if rng.random() < 0.6:
        line(edge_px, _paint_colour(rng), rng.integers(2, 10), solid=True)
    if rng.random() < 0.35:
        steel, thickness = _paint_colour(rng), rng.integers(3, 9)
        rail_px = edge_px - (0, min(rng.uniform(12, 50), headroom_px))
        line(rail_px, steel, thickness, solid=True)
        for index in range(rng.integers(4), len(edge_px), rng.integers(4, 9)):
            line(np.array([edge_px[index], rail_px[index]]), steel, thickness, solid=True)
