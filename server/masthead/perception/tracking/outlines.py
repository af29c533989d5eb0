"""Polygons of any number of vertices, end to end in one array."""

import math
from typing import NamedTuple

import numpy as np

from masthead.geometry import Ints
from masthead.jit import kernel_no_alloc
from masthead.perception.records import Rows
from masthead.perception.tracking.measuring import POINT
from masthead.perception.vectors import Vectors


class Outline:
    """A record of one target's outline. Its vertices are relative to the target's position."""

    first_vertex = vertex_count = 0
    is_from_returns, placed_m = False, 0j
    """Whether it is made of returns and is not the box, and where the target was when it was taken from them."""
    shape, whole_length_m, sensor_m, range_sigma_m = POINT, 0.0, 0j, 0.0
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

    def moved(self, offsets_m: Vectors) -> "Polygons":
        return Polygons(self.vertices_m + offsets_m.repeat(self.starts[1:] - self.starts[:-1]), self.starts)


def pack(outlines: Rows, vertices_m: Vectors) -> Polygons:
    """Copies the outlines' vertices end to end, from anywhere in an array. The outlines then refer to the copy."""
    packed_m, starts = np.empty(len(vertices_m), np.complex128), np.zeros(len(outlines) + 1, np.int64)
    _pack(outlines, vertices_m, packed_m, starts)
    return Polygons(packed_m[: starts.item(-1)], starts)


@kernel_no_alloc
def _pack(outlines: Rows, vertices: Vectors, packed: Vectors, starts: Ints) -> None:
    for row in range(len(outlines)):
        outline: Outline = outlines[row]
        for vertex in range(outline.vertex_count):
            packed[starts[row] + vertex] = vertices[outline.first_vertex + vertex]
        outline.first_vertex, starts[row + 1] = starts[row], starts[row] + outline.vertex_count
