"""Polygons of any number of vertices, end to end in one array."""

import math
from typing import NamedTuple

import numpy as np

from masthead.geometry import Ints
from masthead.perception.tracking.measuring import POINT
from masthead.perception.vectors import Vectors


class Outline:
    """A record of one target's outline. Its vertices are relative to the target's position."""

    first_vertex = vertex_count = 0
    is_from_returns, placed_m = False, 0j
    """Whether it is made of returns and is not the box, and where the target was when it was taken from them."""
    shape, whole_length_m = POINT, 0.0
    """Those of the observation that last set it."""
    last_traced_s = -math.inf
    """When a LiDAR last gave one."""
    longest_m = 0.0
    """The most that was seen of the target while it stood."""


class Polygons(NamedTuple):
    vertices_m: Vectors
    starts: Ints
    """Where each one begins, and then where the last one ends."""

    @staticmethod
    def of(polygons_m: list[Vectors]) -> "Polygons":
        return Polygons(np.concatenate(polygons_m), np.cumsum([0, *map(len, polygons_m)]))

    @staticmethod
    def gathered(vertices_m: Vectors, firsts: Ints, counts: Ints) -> "Polygons":
        """From runs of vertices that lie anywhere in an array."""
        starts = np.zeros(len(counts) + 1, np.int64)
        counts.cumsum(out=starts[1:])
        return Polygons(vertices_m[(firsts - starts[:-1]).repeat(counts) + np.arange(starts[-1])], starts)

    def moved(self, offsets_m: Vectors) -> "Polygons":
        return Polygons(self.vertices_m + offsets_m.repeat(self.starts[1:] - self.starts[:-1]), self.starts)
