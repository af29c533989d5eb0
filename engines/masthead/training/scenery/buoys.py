"""Buoys: floats and fenders, cans, cones, spars and lattice towers."""

import numpy as np

from masthead.training.scenery.mesh import Mesh, Paint, box, ellipsoid, join, lathe, tube
from masthead.training.scenery.textures import grey, vivid


def buoy(rng: np.random.Generator) -> Mesh:
    colour = vivid(rng)
    if rng.random() < 0.22:
        colour = grey(0.75, 1, rng) if rng.random() < 0.6 else grey(0.03, 0.15, rng)
    paint, kind = Paint(colour, contrast=rng.uniform(0.03, 0.2)), rng.random()
    if kind < 0.42:
        parts = _float(paint, rng)
    elif kind < 0.82:
        parts = _column(paint, rng)
    else:
        parts = _tower(paint, rng)
    return join(parts).placed(roll_rad=rng.normal(0, 0.09)).labelled("buoy")


def _float(paint: Paint, rng: np.random.Generator) -> list[Mesh]:
    radius_m = rng.uniform(0.13, 0.4)
    radii_m = radius_m * np.array([1 if rng.random() < 0.8 else rng.uniform(1, 2.2), 1, rng.uniform(0.8, 1.25)])
    middle_m = radii_m[2] * rng.uniform(0.1, 0.8)
    parts = [ellipsoid((0, 0, middle_m), radii_m, paint)]
    if rng.random() < 0.35:
        top_m = middle_m + radii_m[2] * rng.uniform(1.2, 1.5 if rng.random() < 0.6 else 4)
        parts.append(
            tube([(0, 0, 0), (0, 0, top_m)], 0.13 * radius_m, (paint, Paint(grey(0, 0.4, rng)))[rng.integers(2)])
        )
    return parts


def _column(paint: Paint, rng: np.random.Generator) -> list[Mesh]:
    radius_m = rng.uniform(0.08, 0.5)
    height_m = min(radius_m * rng.uniform(1.8, 12), rng.uniform(1.2, 3))
    collar_m, taper = radius_m * rng.choice([1, rng.uniform(1.2, 2.2)]), rng.choice([1, rng.uniform(0.1, 0.9)])
    shares = np.linspace(0, 1, 5)
    body_m = np.column_stack([height_m * (0.12 + 0.88 * shares), radius_m * (1 + (taper - 1) * shares)])
    colours = np.tile(paint.colour, (7, 1))
    if rng.random() < 0.3:
        colours[rng.random(7) < 0.35] = grey(0.8, 1, rng) if rng.random() < 0.5 else grey(0.03, 0.1, rng)
    profile_m = [(-0.2, collar_m), (0.1 * height_m, collar_m), *body_m, (1.02 * height_m, 0)]
    return [lathe(profile_m, Paint(colours, contrast=paint.contrast))]


def _tower(paint: Paint, rng: np.random.Generator) -> list[Mesh]:
    radius_m = rng.uniform(0.5, 1.2)
    deck_m, top_m = radius_m * rng.uniform(0.4, 0.9), radius_m * rng.uniform(2.2, 4)
    parts = [lathe([(-0.3, radius_m), (deck_m, radius_m), (1.1 * deck_m, 0)], paint)]
    corners = np.array([(1, 0), (0, 1), (-1, 0), (0, -1), (1, 0)]) * radius_m
    rings_m = [np.column_stack([corners * (0.75 - 0.5 * t), [deck_m + t * (top_m - deck_m)] * 5]) for t in (0, 0.5, 1)]
    parts += [tube(leg_m, 0.05 * radius_m, paint) for leg_m in (*np.stack(rings_m, 1)[:4], *rings_m[1:])]
    parts.append(box((0, 0, top_m * rng.uniform(0.6, 1)), radius_m * rng.uniform(0.3, 0.8, 3), paint))
    return parts
