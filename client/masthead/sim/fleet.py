"""Shapes of the vessels, marks and structures found on the water."""

import itertools

import numpy as np

from masthead.sim.solids import Colour, Shape, Solid, block, column, hull

WHITE: Colour = (0.88, 0.88, 0.86)
RED: Colour = (0.75, 0.12, 0.1)
GREEN: Colour = (0.1, 0.55, 0.25)
YELLOW: Colour = (0.9, 0.75, 0.1)
NAVY: Colour = (0.1, 0.15, 0.3)
_CONCRETE: Colour = (0.5, 0.49, 0.46)
_TIMBER: Colour = (0.42, 0.32, 0.22)
_SKIN: Colour = (0.7, 0.5, 0.4)
_LEAVES: Colour = (0.12, 0.3, 0.1)

SHORES = ("bank", "quay", "walkway", "slipway", "steps", "tree")
"""The kinds of shape that have no natural ends, so that cutting one into parts is no error."""


def motorboat(length_m: float = 7.0, colour: Colour = WHITE) -> Shape:
    beam_m, deck_m = 0.9 + 0.22 * length_m, 0.45 + 0.06 * length_m
    cabin = block((-0.15 * length_m, 0.15 * length_m), (-0.33 * beam_m, 0.33 * beam_m), deck_m + 1.2, WHITE, deck_m)
    mast = column(0.03, deck_m + 2.2, _CONCRETE, bottom_m=deck_m + 1.2)
    return Shape("motorboat", (hull(length_m, beam_m, deck_m, colour), cabin, mast), radar_db=0)


def sailboat(length_m: float = 10.0, colour: Colour = WHITE) -> Shape:
    beam_m, deck_m = 0.3 * length_m, 0.4 + 0.06 * length_m
    solids = (
        hull(length_m, beam_m, deck_m, colour, stern=0.7),
        block((-0.2 * length_m, 0.15 * length_m), (-0.28 * beam_m, 0.28 * beam_m), deck_m + 0.45, WHITE, deck_m),
        column(0.08, 1.3 * length_m, WHITE, at_m=(0.1 * length_m, 0), bottom_m=deck_m),
        block((-0.3 * length_m, 0.1 * length_m), (-0.1, 0.1), deck_m + 1.6, NAVY, deck_m + 1.35),
    )
    return Shape("sailboat", solids, radar_db=0)


def ship(length_m: float = 60.0, colour: Colour = NAVY) -> Shape:
    beam_m, deck_m = 3 + 0.12 * length_m, 1.5 + 0.035 * length_m
    house = block((-0.45 * length_m, -0.28 * length_m), (-0.4 * beam_m, 0.4 * beam_m), 2.6 * deck_m, WHITE, deck_m)
    mast = column(0.2, 2.8 * deck_m, WHITE, at_m=(0.38 * length_m, 0), bottom_m=deck_m)
    return Shape("ship", (hull(length_m, beam_m, deck_m, colour), house, mast), radar_db=15)


def kayak(colour: Colour = YELLOW) -> Shape:
    paddler = block((-0.15, 0.15), (-0.22, 0.22), 0.75, RED, 0.25), column(0.1, 0.98, _SKIN, bottom_m=0.75)
    return Shape("kayak", (hull(4.2, 0.65, 0.28, colour, stern=0.1), *paddler), radar_db=-12)


def buoy(radius_m: float = 0.45, colour: Colour = RED) -> Shape:
    top = column(0.6 * radius_m, 3.2 * radius_m, colour, bottom_m=radius_m, taper=0.3)
    return Shape("buoy", (column(radius_m, radius_m, colour), top), radar_db=-5)


def swimmer() -> Shape:
    return Shape("swimmer", (block((-0.15, 0.15), (-0.25, 0.25), 0.1, NAVY), column(0.11, 0.35, _SKIN)), radar_db=-22)


def debris(length_m: float = 1.5) -> Shape:
    return Shape("debris", (block((-length_m / 2, length_m / 2), (-0.25, 0.25), 0.3, _TIMBER),), radar_db=-18)


def pontoon(length_m: float = 12.0, width_m: float = 2.5, height_m: float = 0.4) -> Shape:
    deck = block((-length_m / 2, length_m / 2), (-width_m / 2, width_m / 2), height_m, _TIMBER)
    return Shape("pontoon", (deck,), radar_db=-3, afloat=False)


def walkway(length_m: float, width_m: float, height_m: float, *, pile: bool = False) -> Shape:
    """A marina's walkway or finger. It may end in a pile."""
    piles = [column(0.2, 2.8, _TIMBER, at_m=(length_m / 2 - 0.2, 0))] * pile
    return Shape("walkway", (*pontoon(length_m, width_m, height_m).solids, *piles), radar_db=-3, afloat=False)


def slipway(height_m: float) -> Shape:
    """A ramp that falls along x from this height, and meets the water 5 m out."""
    corners_m = [(x, y, z) for y in (-2, 2) for x, z in ((0, height_m), (0, -0.2 * height_m), (6, -0.2 * height_m))]
    return Shape("slipway", (Solid(np.array(corners_m), _CONCRETE),), radar_db=-5, afloat=False)


def steps(height_m: float) -> Shape:
    """Steps that go down along x from this height to the water."""
    tops_m = np.arange(height_m, 0.05, -0.2)
    treads = tuple(block((0.3 * k, 0.3 * k + 0.3), (-1.5, 1.5), top_m, _CONCRETE) for k, top_m in enumerate(tops_m))
    return Shape("steps", treads, radar_db=0, afloat=False)


def tree(ground_m: float, clearance_m: float) -> Shape:
    """A trunk on a bank's edge. Its crown hangs 4 m out along x, from `clearance_m` above the water."""
    trunk = column(0.25, clearance_m + 3, _TIMBER, at_m=(-0.5, 0), bottom_m=ground_m)
    crown = column(3.0, clearance_m + 5, _LEAVES, at_m=(1, 0), bottom_m=clearance_m, taper=0.5)
    return Shape("tree", (trunk, crown), radar_db=-5, afloat=False)


def pole(radius_m: float = 0.15, height_m: float = 4.0) -> Shape:
    return Shape("pole", (column(radius_m, height_m, _TIMBER),), radar_db=-5, afloat=False)


def quay(length_m: float = 80.0, width_m: float = 6.0, height_m: float = 2.2) -> Shape:
    wall = block((-length_m / 2, length_m / 2), (-width_m / 2, width_m / 2), height_m, _CONCRETE)
    return Shape("quay", (wall,), radar_db=10, afloat=False)


def bridge(span_m: float, clearance_m: float, deck_m: float = 0.6, width_m: float = 3.0) -> Shape:
    """A deck along x, on a pier at each end. `clearance_m` is the height of its underside."""
    across_m, top_m = (-width_m / 2, width_m / 2), clearance_m + deck_m
    piers = [block((x, x + 2), across_m, clearance_m, _CONCRETE) for x in (-span_m / 2 - 2, span_m / 2)]
    deck = block((-span_m / 2 - 2, span_m / 2 + 2), across_m, top_m, _CONCRETE, clearance_m)
    return Shape("bridge", (deck, *piers), radar_db=10, afloat=False)


def crate(length_m: float, width_m: float, height_m: float, colour: Colour = NAVY) -> Shape:
    """A plain box, for a thing of an exact size."""
    box = block((-length_m / 2, length_m / 2), (-width_m / 2, width_m / 2), height_m, colour)
    return Shape("crate", (box,), radar_db=-8)


def bank(length_m: float = 200.0, seed: int = 0) -> Shape:
    """A ragged shore of earth and bushes along x, with the water to starboard of y = 0."""
    rng = np.random.default_rng(seed)
    edges_m = np.linspace(-length_m / 2, length_m / 2, max(round(length_m / 5), 1) + 1)
    solids = []
    for start_m, stop_m in itertools.pairwise(edges_m):
        toe_m, top_m = rng.uniform(0, 1.2, 2), rng.uniform(1.0, 2.0)
        corners_m = [
            (x, y, z)
            for x, toe in zip((start_m - 0.3, stop_m + 0.3), toe_m, strict=True)
            for y, z in ((toe, -0.3), (toe + 1.5, top_m), (8, top_m), (8, -0.3))
        ]
        solids.append(Solid(np.array(corners_m), (0.3, 0.28 + rng.uniform(0, 0.1), 0.18)))
        if rng.random() < 0.6:
            at_m, green = (rng.uniform(start_m, stop_m), rng.uniform(3, 5)), (0.12, rng.uniform(0.22, 0.38), 0.1)
            solids.append(column(rng.uniform(1, 2), rng.uniform(3, 7), green, at_m=at_m, bottom_m=1, taper=0.5))
    return Shape("bank", tuple(solids), radar_db=5, afloat=False)


def whitecap(length_m: float) -> Shape:
    """A breaking crest, 0.2 m high. It gives LiDAR returns, but is not an obstacle."""
    ridge_m = [(x, y, z) for x in (-length_m / 2, length_m / 2) for y, z in ((-0.5, -0.1), (0, 0.2), (0.5, -0.1))]
    return Shape("whitecap", (Solid(np.array(ridge_m), (0.75, 0.8, 0.82)),), radar_db=-25, afloat=False)


def own_catamaran() -> Shape:
    """Two pontoons, and a mast astern of the sensors."""
    pontoons = [block((-2.2, 2.2), (y - 0.25, y + 0.25), 0.45, WHITE) for y in (-1.0, 1.0)]
    return Shape("own", (*pontoons, column(0.06, 3.0, _CONCRETE, at_m=(-1.0, 0), bottom_m=0.4)), radar_db=0)
