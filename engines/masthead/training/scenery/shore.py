"""Shores and structures, none of which is a boat. A shore runs along x, with the land towards +y."""

import numpy as np

from masthead.geometry import Floats
from masthead.training.scenery.mesh import (
    SQUARE,
    Mesh,
    Paint,
    box,
    ellipsoid,
    join,
    lathe,
    loft,
    stack,
    triangles,
    tube,
)
from masthead.training.scenery.textures import Pattern, any_colour, earthy, fractal, grey, leafy

_WALLS = Pattern.STAINS, Pattern.ROUGH, Pattern.BRICKS, Pattern.PLANKS, Pattern.PATCHES


def _masonry(rng: np.random.Generator) -> Paint:
    colour = earthy(rng) if rng.random() < 0.5 else grey(0.2, 0.85, rng)
    return Paint(colour, _WALLS[rng.integers(len(_WALLS))], rng.uniform(0.08, 0.35), rng.uniform(5, 25))


def shore(length_m: float, range_m: float, rng: np.random.Generator) -> Mesh:
    """A quay or a bank, with trees, buildings and clutter. `range_m` is roughly how far off the camera is."""
    top_m, built = rng.uniform(0.3, 3), rng.random() < 0.55
    parts = [_quay(length_m, top_m, rng) if built else _bank(length_m, top_m, rng)]
    rise = rng.choice([0, 0, rng.uniform(0.1, 0.5)])
    if rise:
        slope_m = [[(x * length_m, y, top_m + rise * (y - 4)) for x in (-0.5, 0.5)] for y in (4, 90)]
        parts.append(loft(np.array(slope_m), Paint(leafy(rng), Pattern.PATCHES, 0.35, 90.0)))

    def places_m(count: int, near_m: float, far_m: float) -> Floats:
        x = rng.uniform(-0.5, 0.5, count) * length_m * rng.uniform(0.2, 1, count)
        y = near_m + (far_m - near_m) * rng.random(count) ** 2
        return np.column_stack([x, y, top_m + rise * (y - 4).clip(0)])

    crowd = 1 + min(range_m / 120, 2)
    if trees := int(rng.choice([0, 12, 50, 110]) * crowd):
        parts.append(_trees(places_m(trees, 2.5, 70), rng))
    city = rng.random() < 0.35
    for at_m in places_m(int(rng.choice([0, 4, 12, 22]) * crowd), 9 + 8 * city, 80):
        parts.append(_building(city, rng).placed(at_m, rng.normal(0, 0.3)))
    parts += [
        _clutter(rng).placed(at_m, rng.normal(0, 0.4)) for at_m in places_m(int(rng.integers(18)) * built, 1.5, 8)
    ]
    return join(parts)


def _quay(length_m: float, top_m: float, rng: np.random.Generator) -> Mesh:
    edges_m = np.sort([-0.5, *rng.uniform(-0.3, 0.3, rng.integers(3)), 0.5]) * length_m
    parts = []
    for middle_m, span_m in zip((edges_m[1:] + edges_m[:-1]) / 2, np.diff(edges_m), strict=True):
        parts.append(box((middle_m, 50, -0.5), (span_m, 100, top_m + 0.5), _masonry(rng)))
        parts.append(box((middle_m, 0.2, top_m), (span_m, 0.7, rng.uniform(0.1, 0.5)), _masonry(rng)))
        parts.append(box((middle_m, 0, -0.5), (span_m, 0.1, rng.uniform(0.5, 1)), Paint(earthy(rng) * 0.3)))
    if rng.random() < 0.5:
        parts.append(_railing(min(length_m, 160), rng).placed((0, 0.2, top_m)))
    return join(parts)


def _railing(length_m: float, rng: np.random.Generator) -> Mesh:
    paint, thickness_m = Paint(any_colour(0.4, rng)), rng.uniform(0.04, 0.2)
    post = box((0, 0, 0), (thickness_m, thickness_m, 1.2), paint)
    posts = [post.placed((x, 0, 0)) for x in np.arange(-length_m / 2, length_m / 2, rng.uniform(2, 4))]
    return join([*posts, *(box((0, 0, z), (length_m, 0.05, thickness_m), paint) for z in (0.55, 1.05))])


def _bank(length_m: float, top_m: float, rng: np.random.Generator) -> Mesh:
    x = np.sinh(np.linspace(-2.5, 2.5, 160)) / np.sinh(2.5) * length_m / 2
    noise = fractal(1.2, rng)[:100:20, : len(x)] * rng.uniform(0.1, 0.6)
    y, z = np.array([[0], [0.8], [2], [4], [100]]), top_m * np.array([[-0.2], [0.35], [0.8], [1], [1]])
    rings_m = np.stack(np.broadcast_arrays(x, y + 2 * noise, z * (1 + 0.5 * noise)), -1)
    colours = np.array([earthy(rng), *[leafy(rng) if rng.random() < 0.7 else earthy(rng)] * 3])
    pattern = (Pattern.ROUGH, Pattern.PATCHES)[rng.integers(2)]
    return _sheet(rings_m, Paint(colours, pattern, rng.uniform(0.15, 0.5), rng.uniform(8, 30)))


def _sheet(rows_m: Floats, paint: Paint) -> Mesh:
    """A loft whose rings go out and back, so that it is an open surface."""
    return loft(np.concatenate([rows_m, rows_m[:, -2:0:-1]], axis=1), paint)


def _trees(feet_m: Floats, rng: np.random.Generator) -> Mesh:
    """Each crown is a cloud of small triangles, darker towards its foot."""
    count, leaves = len(feet_m), int(np.clip(40_000 // len(feet_m), 100, 900))
    radii_m = rng.uniform(1, 4.5, (count, 1, 1)) * rng.uniform((0.7, 0.7, 0.8), (1.2, 1.2, 1.8), (count, 1, 3))
    offsets = rng.normal(0, 1, (count, leaves, 3))
    offsets *= rng.uniform(0.3, 1, (count, leaves, 1)) ** 0.5 / np.linalg.norm(offsets, axis=-1, keepdims=True)
    offsets[..., :2] *= 1 - rng.choice([0, 0.3, 0.8]) * offsets[..., 2:]  # conifers narrow towards the top
    middles_m = feet_m[:, None] + radii_m * (offsets + np.array([0, 0, 0.8]))
    corners_m = middles_m[:, :, None] + rng.normal(0, 2.2 / leaves**0.5, (count, leaves, 3, 3)) * radii_m[..., :1, None]
    colours = leafy(rng) * np.exp(rng.normal(0, 0.2, (count, 1, 1)) + rng.normal(0, 0.1, (count, 1, 3)))
    colours = colours * (1 + 0.4 * offsets[..., 2:]) * rng.uniform(0.7, 1.3, (count, leaves, 1))
    return triangles(corners_m.reshape(-1, 3, 3), Paint(colours, Pattern.ROUGH, 0.35, 25.0))


def _building(city: bool, rng: np.random.Generator) -> Mesh:
    size_m = rng.uniform((10, 10, 6), (35, 20, 35)) if city else rng.uniform((4, 4, 2.5), (15, 9, 7))
    colour = earthy(rng) if rng.random() < 0.4 else any_colour(0.55, rng)
    walls = Paint(colour, Pattern.WINDOWS, rng.uniform(0.15, 0.55), rng.uniform(18, 34))
    ridge_m = size_m[2] + (0.5 if city and rng.random() < 0.7 else rng.uniform(1, 4))
    ridge = ((1, 0), (0, 1), (0.5, 0))[rng.integers(3)]
    roof = Paint(earthy(rng) * 0.7 if rng.random() < 0.6 else any_colour(0.1, rng), Pattern.PLANKS, 0.1, 12.0)
    return join(
        [
            box((0, 0, -3), size_m + np.array([0, 0, 3]), walls),
            stack(SQUARE * size_m[:2], [(size_m[2], 1.1, 1.1, 0), (ridge_m, *ridge, 0)], roof),
        ]
    )


def _clutter(rng: np.random.Generator) -> Mesh:
    """A car, a lamp post with a sign, a tent, a crane or a container."""
    paint, dark, kind = Paint(any_colour(0.35, rng)), Paint(grey(0.03, 0.2, rng)), rng.random()
    if kind < 0.35:
        levels = [(0.25, 1, 1, 0), (0.9, 1, 1, 0), (1.4, 0.5, 0.85, -0.3), (1.5, 0, 0, -0.3)]
        body = stack(SQUARE * (4.3, 1.7), levels, Paint(np.array([paint.colour, dark.colour, paint.colour])))
        return join([body, *(ellipsoid((x, 0, 0.3), (0.33, 1.0, 0.33), dark) for x in (-1.3, 1.3))])
    if kind < 0.7:
        top_m = rng.uniform(2, 9)
        sign = box((0, 0, top_m), rng.uniform(0.2, 1.2, 3), paint)
        return join([tube([(0, 0, 0), (0, 0, top_m)], rng.uniform(0.04, 0.12), Paint(grey(0.1, 0.9, rng))), sign])
    if kind < 0.8:
        return lathe([(0, 2), (2, 2), (3.3, 0)], paint)
    if kind < 0.86:
        top_m = rng.uniform(8, 25)
        return tube([(0, 0, 0), (0, 0, top_m), (rng.normal(0, 10), 0, top_m * rng.uniform(1, 1.5))], 0.4, paint)
    return box((0, 1, 0), rng.uniform((0.5, 0.5, 0.5), (7, 2.5, 2.8)), Paint(paint.colour, Pattern.PLANKS, 0.15))


def hills(range_m: float, rng: np.random.Generator) -> Mesh:
    """Hills or mountains, across part of the view or all of it. Their foot is `range_m` along y."""
    x, y = np.linspace(-2.5, 2.5, 200), np.linspace(0, 1, 14)[:, None]
    relief = fractal(rng.uniform(1.7, 2.2), rng, 2)[:56:4, : len(x)]
    envelope = np.clip(rng.uniform(0.3, 2) + np.sin(x * rng.uniform(0.5, 2.5) + rng.uniform(0, 7)), 0, 1.5)
    z = rng.uniform(0.15, 0.75) ** 2 * y**0.7 * envelope * (1 + 0.25 * relief) - 0.001
    low, high = leafy(rng), (leafy(rng), earthy(rng), grey(0.3, 1, rng))[rng.integers(3)]
    colours = low + (high - low) * y[1:] ** 3
    pattern = (Pattern.ROUGH, Pattern.PATCHES, Pattern.STAINS)[rng.integers(3)]
    paint = Paint(colours, pattern, rng.uniform(0.15, 0.5), range_m * rng.uniform(0.4, 1))
    return _sheet(range_m * np.stack(np.broadcast_arrays(x, 1 + 0.7 * y, z), -1), paint)


def bridge(length_m: float, rng: np.random.Generator) -> Mesh:
    """A deck along x. Its piers are labelled."""
    clearance_m, width_m, paint = rng.uniform(2.5, 8), rng.uniform(4, 16), _masonry(rng)
    deck_m, thickness_m, span_m = rng.uniform(0.6, 2.2), rng.uniform(0.6, 1.8), rng.uniform(9, 28)
    parts = [box((0, 0, clearance_m), (length_m, width_m, deck_m), _masonry(rng))]
    parts.append(_railing(length_m, rng).placed((0, -width_m / 2, clearance_m + deck_m)))
    if rng.random() < 0.65:
        column = lathe([(-0.3, thickness_m / 2), (clearance_m, thickness_m / 2)], paint).labelled("pier")
        row = join([column.placed((0, y * width_m, 0)) for y in np.linspace(-0.4, 0.4, rng.integers(2, 4))])
    else:
        row = box((0, 0, -0.3), (thickness_m, 0.8 * width_m, clearance_m + 0.3), paint).labelled("pier")
    return join(parts + [row.placed((x + span_m / 2, 0, 0)) for x in np.arange(-2, 2) * span_m])


def dock(rng: np.random.Generator) -> Mesh:
    """A floating dock along x: plain, planked, or made of plastic blocks."""
    size_m = rng.uniform((3, 1.2, 0.2), (25, 4, 0.7))
    paint = _masonry(rng) if rng.random() < 0.5 else Paint(any_colour(0.4, rng), contrast=rng.uniform(0.02, 0.12))
    if rng.random() < 0.4:
        side_m = rng.uniform(0.5, 1.2)
        levels = [(-0.2, 1, 1, 0), (0.75 * size_m[2], 1, 1, 0), (size_m[2], 0.85, 0.85, 0), (1.05 * size_m[2], 0, 0, 0)]
        block = stack(SQUARE * 0.95 * side_m, levels, paint)
        x, y = (np.arange(-extent_m / 2, extent_m / 2, side_m) for extent_m in np.minimum(size_m[:2], (10, 3)))
        parts = [block.placed((a, b, 0)) for a in x for b in y]
    else:
        deck = box(
            (0, 0, size_m[2]), (size_m[0] + 0.1, size_m[1] + 0.1, 0.1), paint if rng.random() < 0.5 else _masonry(rng)
        )
        parts = [box((0, 0, -0.2), size_m + np.array([0, 0, 0.2]), paint), deck]
    return join(parts)
