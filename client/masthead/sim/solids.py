"""Convex solids, from which every simulated object is built. x is forward, y to port, and z = 0 the waterline."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import ConvexHull

from masthead.geometry import Floats

Colour = tuple[float, float, float]
_DRAUGHT_M = -0.5  # every hull extends below the water, so that no wave exposes its bottom


@dataclass(frozen=True, eq=False)
class Solid:
    vertices_m: Floats  # (n, 3)
    colour: Colour

    @cached_property
    def planes(self) -> Floats:
        """(k, 4): inside is where normal . point + offset <= 0 for every row."""
        equations: Floats = ConvexHull(self.vertices_m).equations
        return equations[np.unique(equations.round(6), axis=0, return_index=True)[1]]

    @cached_property
    def sphere_m(self) -> Floats:
        center_m = (self.vertices_m.min(axis=0) + self.vertices_m.max(axis=0)) / 2
        return np.append(center_m, np.linalg.norm(self.vertices_m - center_m, axis=1).max())

    @property
    def reflectivity(self) -> float:
        return 0.05 + 0.75 * sum(self.colour) / 3


@dataclass(frozen=True, eq=False)
class Shape:
    kind: str
    solids: tuple[Solid, ...]
    radar_db: float
    """The strength of its radar echo, relative to a small boat's."""
    afloat: bool = True

    @cached_property
    def footprint_m(self) -> Floats:
        """Its convex outline from above, anticlockwise."""
        points_m = np.vstack([solid.vertices_m[:, :2] for solid in self.solids])
        outline_m: Floats = points_m[ConvexHull(points_m).vertices]
        return outline_m

    @cached_property
    def length_m(self) -> float:
        return float(np.ptp(self.footprint_m[:, 0]))


def block(
    x_m: tuple[float, float], y_m: tuple[float, float], top_m: float, colour: Colour, bottom_m: float = _DRAUGHT_M
) -> Solid:
    return Solid(np.array([(x, y, z) for x in x_m for y in y_m for z in (bottom_m, top_m)], np.float64), colour)


def column(
    radius_m: float,
    top_m: float,
    colour: Colour,
    *,
    at_m: tuple[float, float] = (0.0, 0.0),
    bottom_m: float = _DRAUGHT_M,
    taper: float = 1.0,
) -> Solid:
    angles = np.linspace(0, 2 * np.pi, 10, endpoint=False)
    ring_m = radius_m * np.column_stack([np.cos(angles), np.sin(angles)])
    levels = [np.column_stack([ring_m * scale + at_m, np.full(10, z)]) for scale, z in ((1, bottom_m), (taper, top_m))]
    return Solid(np.vstack(levels), colour)


def hull(length_m: float, beam_m: float, freeboard_m: float, colour: Colour, stern: float = 0.85) -> Solid:
    """A hull, pointed at the bow and flared towards the deck. `stern` is the transom's share of the beam."""
    stations = [(-0.5, stern), (-0.25, 1.0), (0.15, 1.0), (0.35, 0.65), (0.5, 0.02)]
    deck_m = np.array([(x * length_m, side * y * beam_m / 2) for x, y in stations for side in (-1, 1)])
    keel_m = deck_m * (0.94, 0.8) - (0.02 * length_m, 0)
    levels = [np.column_stack([plan, np.full(10, z)]) for plan, z in ((keel_m, _DRAUGHT_M), (deck_m, freeboard_m))]
    return Solid(np.vstack(levels), colour)


def gap_m(a_m: Floats, b_m: Floats) -> float:
    """The widest gap between two sets of points along any of 72 directions."""
    angles_rad = np.radians(np.arange(0, 360, 5))
    directions = np.array([np.cos(angles_rad), np.sin(angles_rad)])
    return float(((a_m @ directions).min(axis=0) - (b_m @ directions).max(axis=0)).max())
