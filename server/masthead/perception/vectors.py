"""Places and velocities in the plane as complex numbers, east + north j. Multiplying by a unit vector turns them."""

import math

import numpy as np
from numpy.typing import NDArray

from masthead.geometry import Floats
from masthead.jit import kernel_no_alloc

Vectors = NDArray[np.complex128]


def as_vectors(pairs: Floats) -> Vectors:
    """(n,) from the first two columns of (n, 2 or more). It may be a view."""
    return np.ascontiguousarray(pairs[:, :2], np.float64).view(np.complex128)[:, 0]


def as_pairs(vectors: Vectors) -> Floats:
    """(n, 2) from (n,). It may be a view."""
    return np.ascontiguousarray(vectors).view(np.float64).reshape(-1, 2)


@kernel_no_alloc
def dot(a: complex, b: complex) -> float:
    return a.real * b.real + a.imag * b.imag


@kernel_no_alloc
def cross(a: complex, b: complex) -> float:
    """Positive if `b` points to the left of `a`."""
    return a.real * b.imag - a.imag * b.real


@kernel_no_alloc
def norm(a: complex) -> float:
    return math.sqrt(a.real * a.real + a.imag * a.imag)


@kernel_no_alloc
def unit(yaw_rad: float) -> complex:
    return complex(math.cos(yaw_rad), math.sin(yaw_rad))


@kernel_no_alloc
def ellipse(along_m: float, across_m: float, yaw_rad: float) -> tuple[float, float, float]:
    """xx, xy and yy of the covariance with those standard deviations, along and across a direction."""
    cos, sin, a, b = math.cos(yaw_rad), math.sin(yaw_rad), along_m * along_m, across_m * across_m
    return a * cos * cos + b * sin * sin, (a - b) * cos * sin, a * sin * sin + b * cos * cos


@kernel_no_alloc
def square_to_segment(point: complex, start: complex, end: complex) -> float:
    """The square of the distance from a point to a line segment."""
    x, y, dx, dy = point.real - start.real, point.imag - start.imag, end.real - start.real, end.imag - start.imag
    along = min(max((x * dx + y * dy) / (dx * dx + dy * dy + 1e-12), 0.0), 1.0)
    x, y = x - along * dx, y - along * dy
    return x * x + y * y
