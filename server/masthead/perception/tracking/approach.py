"""The closest point of approach, assuming that the own boat and the target both keep their velocity."""

import math

import numpy as np

from masthead.geometry import Floats, Ints
from masthead.jit import kernel_no_alloc
from masthead.perception.tracking.outlines import Polygons
from masthead.perception.vectors import Vectors, cross, dot, norm, square_to_segment

_SIGNIFICANT_SIGMAS = 2.0
_OUTLINE_SIGMA_M = 0.5
_MIN_OWN_SPEED_MPS = 0.2
_NEARER_SHARE = 0.7


def closest_approaches(offsets_m: Vectors, relative_mps: Vectors, covariances: Floats) -> Floats:
    """Rows of the fields of `ClosestApproach`, centre to centre.

    A row is NaN unless the target closes by more than its velocity's error.
    """
    found = np.full((len(offsets_m), 4), math.nan)
    _closest(offsets_m, relative_mps, covariances, found)
    return found


def approaches_to_shore(outlines: Polygons, rows: Ints, own_m: complex, own_mps: complex) -> Floats:
    """The same for the outlines in those rows, since a shore's centre has no meaning.

    A row is NaN if the boat's course brings it no nearer.
    """
    found = np.full((len(rows), 4), math.nan)
    if (speed_mps := abs(own_mps)) >= _MIN_OWN_SPEED_MPS:
        _to_shore((outlines.vertices_m - own_m) * (speed_mps / own_mps), outlines.starts, rows, speed_mps, found)
    return found


@kernel_no_alloc
def _closest(offsets: Vectors, velocities: Vectors, covariances: Floats, found: Floats) -> None:
    for k in range(len(offsets)):
        offset, speed, closing = offsets[k], norm(velocities[k]), -dot(offsets[k], velocities[k])
        if closing > _SIGNIFICANT_SIGMAS * _sigma(covariances[k], 0j, offset):
            time, along = closing / (speed * speed), 1 / speed * velocities[k]
            miss, across = cross(along, offset), 1j * along
            found[k, 0], found[k, 1], found[k, 2] = abs(miss), time, _sigma(covariances[k], across, time * across)
            found[k, 3] = _sigma(covariances[k], along, time * along + miss / speed * across) / speed


@kernel_no_alloc
def _sigma(covariance: Floats, by_position: complex, by_velocity: complex) -> float:
    """The standard deviation of a scalar that has those gradients."""
    gradient, variance = (by_position.real, by_position.imag, by_velocity.real, by_velocity.imag), 0.0
    for i in range(4):
        for j in range(4):
            variance += gradient[i] * covariance[i, j] * gradient[j]
    return math.sqrt(max(variance, 0.0))


@kernel_no_alloc
def _to_shore(vertices: Vectors, starts: Ints, rows: Ints, speed: float, found: Floats) -> None:
    """The vertices are from the boat: real is ahead, and imaginary is to port."""
    for k in range(len(rows)):
        first_crossing, last_crossing, least_square = math.inf, -math.inf, math.inf
        passing, last = complex(0.0, math.inf), vertices[starts[rows[k] + 1] - 1]
        for vertex in range(starts[rows[k]], starts[rows[k] + 1]):
            corner = vertices[vertex]
            if (corner.imag > 0) != (last.imag > 0):
                crossing = cross(corner, last) / (last.imag - corner.imag)
                first_crossing, last_crossing = min(first_crossing, crossing), max(last_crossing, crossing)
            if corner.real > 0 and abs(corner.imag) < abs(passing.imag):
                passing = corner
            least_square, last = min(least_square, square_to_segment(0j, corner, last)), corner
        passing = complex(max(first_crossing, 0.0), 0.0) if last_crossing > 0 else passing
        if abs(passing.imag) <= _NEARER_SHARE * math.sqrt(least_square):
            found[k, 0], found[k, 1] = abs(passing.imag), passing.real / speed
            found[k, 2], found[k, 3] = _OUTLINE_SIGMA_M, _OUTLINE_SIGMA_M / speed
