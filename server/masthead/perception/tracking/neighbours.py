"""Finds the few points that are nearest to each of some places."""

import math

import numpy as np

from masthead.geometry import Floats, Ints
from masthead.jit import kernel_no_alloc
from masthead.perception.vectors import Vectors, dot


def nearest_points(points_m: Vectors, places_m: Vectors, count: int) -> Ints:
    """For each place, the indices of its `count` nearest points, nearest first. There must be that many points."""
    order, shape = points_m.real.argsort(kind="stable"), (len(places_m), count)
    sorted_m, nearest = points_m[order], np.zeros(shape, np.int64)
    _sweep(sorted_m, places_m.copy(), sorted_m.real.searchsorted(places_m.real), nearest, np.empty(shape))
    return order[nearest]


@kernel_no_alloc
def _sweep(points: Vectors, places: Vectors, starts: Ints, nearest: Ints, squares: Floats) -> None:
    """Goes east and west from each place through points that are sorted by x, until x alone is too far."""
    last = nearest.shape[1] - 1
    for k in range(len(places)):
        for rank in range(last + 1):
            squares[k, rank] = math.inf
        for step in range(-1, 2, 2):
            point = starts[k] - (step < 0)
            while 0 <= point < len(points):
                offset, rank = points[point] - places[k], last
                if offset.real * offset.real >= squares[k, last]:
                    break
                square = dot(offset, offset)
                if square < squares[k, last]:
                    while rank > 0 and square < squares[k, rank - 1]:
                        squares[k, rank], nearest[k, rank], rank = squares[k, rank - 1], nearest[k, rank - 1], rank - 1
                    squares[k, rank], nearest[k, rank] = square, point
                point += step
