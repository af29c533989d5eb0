"""Boats of many builds, with people aboard. The bow points along x."""

from dataclasses import dataclass

import numpy as np

from masthead.geometry import Floats
from masthead.training.scenery.mesh import SQUARE, Mesh, Paint, box, ellipsoid, join, loft, stack, triangles, tube
from masthead.training.scenery.people import person
from masthead.training.scenery.textures import Pattern, any_colour, earthy, grey, vivid

_STATIONS = np.array([-0.5, -0.35, -0.1, 0.1, 0.22, 0.32, 0.4, 0.46, 0.5])
_ROUNDED = np.array([(-5, -4), (-4.6, -5), (3.5, -5), (5, -3), (5, 3), (3.5, 5), (-4.6, 5), (-5, 4)]) / 10


@dataclass(frozen=True)
class _Hull:
    length_m: float
    beam_m: float
    deck_m: float
    sheer: float = 0.3
    """How much higher the bow is than the stern, as a share of the stern's height."""
    stern: float = 0.85
    """The transom's share of the beam."""
    fullness: float = 2.2

    def edge_m(self, height: float = 1.0, width: float = 1.0) -> Floats:
        """Return a ring round the hull, at these shares of the deck's height and width."""
        forward, aft = (2 * _STATIONS).clip(0), (-2 * _STATIONS).clip(0)
        half_m = self.beam_m / 2 * (1 - forward**self.fullness) * (1 - (1 - self.stern) * aft**2) * width
        x = self.length_m * _STATIONS - (1 - height) * min(self.deck_m, 0.1 * self.length_m) * forward
        z = self.deck_m * height * (1 + self.sheer * (_STATIONS + 0.5) ** 2)
        port_m = np.column_stack([x, half_m * (0.8 + 0.2 * height), z])
        return np.vstack([port_m, port_m[::-1] * (1, -1, 1)])

    def mesh(self, colour: Floats, rng: np.random.Generator, wear: float = 0.08) -> Mesh:
        stripe = rng.uniform(0.55, 0.85)
        heights = -0.3, rng.uniform(0.05, 0.3), stripe, stripe + rng.uniform(0.04, 0.14), 1.0
        bottom, line, top = (any_colour(0.1, rng) if rng.random() < share else colour for share in (0.65, 0.55, 0.3))
        colours = np.array([bottom, colour, line, top, any_colour(0.6, rng)])
        rings_m = np.array([*map(self.edge_m, heights), self.edge_m(1.03, 0)])
        return loft(rings_m, Paint(colours, contrast=wear, tile_m=self.length_m))

    def rail(self, rng: np.random.Generator) -> list[Mesh]:
        paint, edge_m = Paint(grey(0.3, 1, rng)), self.edge_m(1, 0.95)[rng.integers(4) :][:14]
        top_m, radius_m = edge_m + np.array([0, 0, rng.uniform(0.35, 0.8)]), 0.012 + 0.001 * self.length_m
        return [
            tube(top_m, radius_m, paint),
            *(tube(ends, radius_m, paint) for ends in np.stack([edge_m, top_m], 1)[::2]),
        ]

    def fenders(self, rng: np.random.Generator) -> list[Mesh]:
        paint, edge_m = Paint(any_colour(0.35, rng)), self.edge_m(0.6, 1.1)
        radii_m = (0.12, 0.12, 0.3) if self.length_m < 12 else (0.4, 0.15, 0.4)
        return [ellipsoid(at_m, radii_m, paint) for at_m in edge_m[[1, 2, 3, 4, 13, 14, 15, 16]] if rng.random() < 0.7]

    def clutter(self, count: int, size_m: float, rng: np.random.Generator) -> list[Mesh]:
        places_m = rng.uniform((-0.45, -0.3, 0.9), (0.3, 0.3, 1.1), (count, 3)) * (
            self.length_m,
            self.beam_m,
            self.deck_m,
        )
        return [box(at_m, size_m * rng.uniform(0.3, 1, 3), Paint(any_colour(0.3, rng))) for at_m in places_m]

    def crew(self, count: int, rng: np.random.Generator, span: tuple[float, float] = (-0.42, 0.25)) -> list[Mesh]:
        people = []
        for x in np.linspace(*span, 5)[rng.permutation(5)[:count]]:
            standing = rng.random() < 0.35
            at_m = x * self.length_m, rng.uniform(-0.2, 0.2) * self.beam_m, self.deck_m - (0.35 if standing else 0.08)
            people.append(person(rng, standing=standing).placed(at_m, rng.normal(0, 1.2)))
        return people


def _cabin(
    x_m: float, foot_m: float, size_m: Floats, colour: Floats, rake: float, rng: np.random.Generator
) -> list[Mesh]:
    """A deckhouse with a band of windows. Its front leans back by `rake` metres for each metre of height."""
    length_m, width_m, height_m = size_m
    shares = np.array([0, rng.uniform(0.3, 0.55), rng.uniform(0.78, 0.9), 1, 1.06])
    cut_m = np.minimum(rake * height_m, 0.6 * length_m) * shares
    levels = np.column_stack([foot_m + height_m * shares, 1 - cut_m / length_m, 1 - 0.12 * shares, x_m - cut_m / 2])
    levels[-1, 1:3] = 0.01
    glass = grey(0.03, 0.3, rng) * (0.9, 1, 1.15)
    colours = np.array([colour, glass, colour, colour if rng.random() < 0.7 else any_colour(0.2, rng)])
    parts = [stack((_ROUNDED if rake > 0.3 else SQUARE) * (length_m, width_m), levels, Paint(colours, contrast=0.07))]
    for along in np.linspace(-0.47, 0.3, min(int(length_m / rng.uniform(0.8, 2)) + 1, 12)):
        at_m = levels[2, 3] + along * length_m * levels[2, 1], 0, levels[1, 0]
        parts.append(box(at_m, (0.15, width_m * levels[1, 2] + 0.02, levels[2, 0] - levels[1, 0]), Paint(colour)))
    return parts


def _canopy(x_m: float, foot_m: float, size_m: Floats, rng: np.random.Generator) -> list[Mesh]:
    posts_m = [(x_m + x, y) for x, y in SQUARE * size_m[:2] * 0.9]
    steel, top_m = Paint(grey(0.2, 0.9, rng)), foot_m + size_m[2]
    roof = box((x_m, 0, top_m), (*size_m[:2], rng.uniform(0.05, 0.25)), Paint(any_colour(0.35, rng)))
    return [roof, *(tube([(x, y, foot_m), (x, y, top_m)], 0.025, steel) for x, y in posts_m)]


def open_boat(rng: np.random.Generator) -> Mesh:
    """A dinghy, skiff or inflatable."""
    length_m = rng.uniform(2.5, 6.5)
    hull = _Hull(length_m, 0.7 + 0.23 * length_m, rng.uniform(0.3, 0.7), rng.uniform(0.1, 0.7), rng.uniform(0.5, 1))
    parts = [hull.mesh(any_colour(0.4, rng), rng), *hull.clutter(int(rng.integers(4)), 0.6, rng)]
    if rng.random() < 0.3:
        parts.append(tube(hull.edge_m(0.8), rng.uniform(0.18, 0.27), Paint(any_colour(0.15, rng))))
    if rng.random() < 0.7:
        parts.append(ellipsoid((-0.53 * length_m, 0, hull.deck_m + 0.2), (0.3, 0.2, 0.35), Paint(grey(0.03, 0.4, rng))))
    top = rng.random()
    if top < 0.35:
        size_m = np.array([rng.uniform(0.6, 1.8), hull.beam_m * rng.uniform(0.4, 0.8), rng.uniform(0.4, 0.9)])
        parts += _cabin(0.08 * length_m, hull.deck_m, size_m, any_colour(0.7, rng), rng.uniform(0.3, 1.5), rng)
    elif top < 0.5:
        cover = Paint(any_colour(0.2, rng), contrast=0.2)
        ridge_m = hull.edge_m(rng.uniform(1.4, 2.2), 0) * (0.6, 1, 1)
        return join([*parts, loft(np.array([hull.edge_m(0.95, 1.05), ridge_m]), cover)]).labelled("boat")
    if rng.random() < 0.2:
        parts += _canopy(-0.1 * length_m, hull.deck_m, np.array([0.4 * length_m, 0.8 * hull.beam_m, 1.5]), rng)
    return join(parts + hull.crew(rng.choice([0, 0, 1, 1, 2, 2, 3]), rng)).labelled("boat")


def cruiser(rng: np.random.Generator) -> Mesh:
    """A motor yacht or a fishing boat."""
    length_m = rng.uniform(5.5, 14)
    hull = _Hull(
        length_m, 1 + 0.23 * length_m, (0.35 + 0.06 * length_m) * rng.uniform(0.8, 1.3), rng.uniform(0.15, 0.7)
    )
    colour, rake = any_colour(0.85, rng), rng.uniform(0, 2.2)
    size_m = np.array([length_m * rng.uniform(0.25, 0.6), 0.78 * hull.beam_m, rng.uniform(0.7, 1.8)])
    x_m, top_m = length_m * rng.uniform(-0.12, 0.08), hull.deck_m + size_m[2]
    parts = [hull.mesh(any_colour(0.65, rng), rng), *_cabin(x_m, hull.deck_m, size_m, colour, rake, rng)]
    if rng.random() < 0.45:
        parts += _cabin(x_m - 0.15 * size_m[0], top_m, size_m * (0.5, 0.8, 0.7), colour, rake, rng)
    if rng.random() < 0.4:
        parts += _canopy(-0.28 * length_m, hull.deck_m, np.array([0.3 * length_m, size_m[1], 1.9]), rng)
    if rng.random() < 0.6:
        parts.append(tube([(x_m, 0, top_m), (x_m - 0.3, 0, top_m + rng.uniform(0.6, 2.5))], 0.04, Paint(colour)))
    parts += hull.rail(rng) if rng.random() < 0.7 else []
    parts += hull.fenders(rng) if rng.random() < 0.4 else []
    parts += hull.clutter(int(rng.integers(6)), 0.8, rng) + hull.crew(rng.choice([0, 0, 0, 1, 2]), rng, (-0.46, -0.3))
    return join(parts).labelled("boat")


def sailboat(rng: np.random.Generator) -> Mesh:
    length_m = rng.uniform(4.5, 13)
    hull = _Hull(length_m, 0.31 * length_m, 0.3 + 0.06 * length_m, 0.25, rng.uniform(0.4, 0.85), 1.8)
    spar, size_m = Paint(grey(0.25, 1, rng)), np.array([0.42 * length_m, 0.6 * hull.beam_m, rng.uniform(0.3, 0.6)])
    head_m, tack_m = (0.1 * length_m, 0, length_m * rng.uniform(1.0, 1.4)), (0.1 * length_m, 0, hull.deck_m + 1.1)
    clew_m, bow_m = (-0.35 * length_m, rng.normal(0, 0.4), tack_m[2]), (0.49 * length_m, 0, 1.25 * hull.deck_m)
    parts = [
        hull.mesh(any_colour(0.7, rng), rng),
        *_cabin(0, hull.deck_m, size_m, any_colour(0.85, rng), 2.5, rng),
        tube([(head_m[0], 0, hull.deck_m), head_m], rng.uniform(0.05, 0.1), spar),
        tube([tack_m, clew_m], rng.uniform(0.06, 0.2), Paint(any_colour(0.3, rng))),
        tube([bow_m, head_m], rng.uniform(0.01, 0.06), spar),
        tube([(-0.5 * length_m, 0, hull.deck_m), head_m], 0.01, spar),
        *(hull.rail(rng) if rng.random() < 0.5 else []),
    ]
    sailing = rng.random() < 0.3
    if sailing:
        sails_m = np.array([[head_m, tack_m, clew_m], [head_m, bow_m, (0.08 * length_m, 0.8, tack_m[2] - 0.4)]])
        parts.append(triangles(sails_m, Paint(any_colour(0.85, rng), contrast=0.05)))
    parts += hull.crew(int(rng.integers(3)) * sailing, rng, (-0.45, -0.25))
    return join(parts).placed(roll_rad=rng.normal(0, 0.15) * sailing).labelled("boat")


def kayak(rng: np.random.Generator) -> Mesh:
    """A kayak, canoe or paddleboard."""
    board = rng.random() < 0.2
    hull = _Hull(rng.uniform(3, 5.2), rng.uniform(0.6, 0.9), 0.1 if board else rng.uniform(0.2, 0.35), 0.2, 0.05)
    parts = [hull.mesh(vivid(rng) if rng.random() < 0.75 else any_colour(0.5, rng), rng)]
    for x_m in (0.0,) if board or rng.random() < 0.7 else (-0.8, 0.7):
        hands_m, shaft_m = np.array([x_m + 0.35, 0, 0.55 + 0.5 * board]), rng.normal((0, 0.9, 0), (0.4, 0.1, 0.5))
        parts.append(person(rng, standing=board).placed((x_m, 0, 0.1)))
        parts.append(tube([hands_m - shaft_m, hands_m + shaft_m], 0.025, Paint(any_colour(0.2, rng))))
    return join(parts).labelled("kayak")


def ferry(rng: np.random.Generator) -> Mesh:
    """A passenger boat."""
    length_m = rng.uniform(11, 32)
    hull = _Hull(length_m, 2 + 0.15 * length_m, 0.4 + 0.04 * length_m, rng.uniform(0.1, 0.6), 0.95, 3)
    colour, rake = any_colour(0.6, rng), rng.uniform(0, 1.2)
    parts = [hull.mesh(any_colour(0.4, rng), rng), *hull.rail(rng), *hull.fenders(rng), *hull.clutter(4, 1.0, rng)]
    size_m, foot_m = (
        np.array([length_m * rng.uniform(0.55, 0.8), 0.85 * hull.beam_m, rng.uniform(1.7, 2.3)]),
        hull.deck_m,
    )
    for _ in range(rng.integers(1, 3 + (length_m > 20))):
        parts += _cabin(-0.07 * length_m, foot_m, size_m, colour, rake, rng)
        roof_m = (1.03 * size_m[0], size_m[1], rng.uniform(0.08, 0.35))
        foot_m += size_m[2]
        parts.append(box((-0.08 * length_m, 0, foot_m), roof_m, Paint(any_colour(0.4, rng))))
        size_m = size_m * (rng.uniform(0.3, 0.8), 0.85, 1)
    return join(parts).labelled("vessel")


def ship(rng: np.random.Generator) -> Mesh:
    """A barge or a coaster."""
    length_m = rng.uniform(30, 90)
    hull = _Hull(length_m, 3 + 0.12 * length_m, length_m * rng.uniform(0.015, 0.06), rng.uniform(0.2, 1), 0.85, 5)
    colour = (grey(0.06, 0.35, rng), earthy(rng) * 0.5, any_colour(0.2, rng))[rng.integers(3)]
    parts = [hull.mesh(colour, rng, wear=0.25), *hull.fenders(rng), *hull.clutter(10, 2.2, rng)]
    size_m, foot_m, colour = np.array([0.15 * length_m, 0.8 * hull.beam_m, 2.3]), hull.deck_m, any_colour(0.6, rng)
    for _ in range(rng.integers(1, 3 + int(length_m) // 35)):
        parts += _cabin(-0.38 * length_m, foot_m, size_m, colour, 0.1, rng)
        size_m, foot_m = size_m * (0.8, 0.88, 1), foot_m + size_m[2]
    cargo, holds = Paint(any_colour(0.05, rng), Pattern.PLANKS, 0.2, 20.0), rng.integers(1, 6)
    for hold in range(holds):
        size_m = np.array([0.58 * length_m / holds, 0.75 * hull.beam_m, rng.uniform(0.3, 2.5)])
        parts.append(box((length_m * (0.6 * (hold + 0.5) / holds - 0.27), 0, hull.deck_m), size_m, cargo))
    for x, top_m in ((0.42, 2 * hull.deck_m + 3), (-0.38, foot_m + 2.5)):
        parts.append(tube([(x * length_m, 0, hull.deck_m), (x * length_m, 0, top_m)], 0.1, Paint(colour)))
    return join(parts).labelled("ship")


def own_boat(camera_height_m: float, rng: np.random.Generator) -> Mesh:
    """The parts of a small boat that a camera over the origin sees: one or two bows, with what is on deck."""
    deck_m = camera_height_m * rng.uniform(0.25, 0.7)
    above_m = camera_height_m - deck_m
    twin, colour = rng.random() < 0.45, any_colour(0.4, rng)
    hull = _Hull(above_m * rng.uniform(5, 13), above_m * rng.uniform(*(0.5, 1.2) if twin else (1.5, 4)), deck_m, 0.15)
    parts = [
        hull.mesh(colour, rng),
        ellipsoid((0, 0, deck_m), (0.47 * hull.length_m, 0.4 * hull.beam_m, 0.1 * above_m), Paint(colour)),
    ]
    if rng.random() < 0.4:
        parts.append(tube(hull.edge_m(), above_m * rng.uniform(0.03, 0.22), Paint(any_colour(0.2, rng))))
    for _ in range(rng.integers(7)):
        at_m = np.array([rng.uniform(0.1, 0.42) * hull.length_m, rng.uniform(-0.2, 0.2) * hull.beam_m, deck_m])
        paint, size_m = Paint(any_colour(0.25, rng)), above_m * rng.uniform(0.08, 0.45, 3)
        post = tube([at_m, at_m + np.array([0, 0, 2 * size_m[2]])], 0.12 * size_m[0], paint)
        parts.append((box(at_m, size_m, paint), ellipsoid(at_m, 0.7 * size_m, paint), post)[rng.integers(3)])
    half_m = above_m * rng.uniform(0.9, 2.2)
    return join(
        [join(parts).placed((0, y_m, 0)) for y_m in ((-half_m, half_m) if twin else (rng.normal(0, 0.3 * above_m),))]
    )
