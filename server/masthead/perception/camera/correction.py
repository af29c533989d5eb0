"""Joins vision's depth with its anchors, and spreads what they teach along the water.

Vision's errors are not independent. An error of attitude tilts the whole surface, and a misplaced waterline is
misplaced all along one shore. So the errors are a Gaussian process, and the anchors are its observations.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.linalg import cholesky, solve_triangular

from masthead.geometry import Floats
from masthead.perception.camera.anchors import Anchors
from masthead.perception.measurements import InverseRange

# The shares of a mark's variance that it has in common with every mark, and with its neighbours on one shore.
_TILT_SHARE, _SHORE_SHARE = 0.4, 0.5
_SHORE_RAD, _SHORE_LOG_DISTANCE = math.radians(8), 0.35


@dataclass(frozen=True, eq=False)
class Correction:
    inverse_range: InverseRange
    tilt: Floats
    """(2,): the error that all marks share, in their own sigmas, along world's x and y."""

    def tilted(self, azimuth_rad: Floats, seen: InverseRange) -> Floats:
        """The corrected inverse range of other marks, far from any anchor."""
        shift: Floats = np.cos(azimuth_rad) * self.tilt[0] + np.sin(azimuth_rad) * self.tilt[1]
        return seen.per_m + seen.sigma_per_m * shift


def correct(azimuth_rad: Floats, seen: InverseRange, anchors: Anchors) -> Correction:
    at = anchors.mark
    if not len(at):
        return Correction(seen, np.zeros(2))
    heading = np.column_stack([np.cos(azimuth_rad), np.sin(azimuth_rad)])
    # Places in which marks of one shore lie within 1 of each other.
    places = np.column_stack([heading / _SHORE_RAD, np.log(seen.distance_m(1.0)) / _SHORE_LOG_DISTANCE])
    squares = np.sum(places**2, axis=1) / 2
    alike = np.exp(np.maximum(places[at] @ places.T - squares[at, None] - squares, -20).astype(np.float32))
    shared = _TILT_SHARE * heading[at] @ heading.T + _SHORE_SHARE * alike
    shared[np.arange(len(at)), at] = 1.0

    noise = np.diag((anchors.inverse_range.sigma_per_m / seen.sigma_per_m[at]) ** 2)
    root = cholesky(shared[:, at] + noise, lower=True, check_finite=False)
    surprises = (anchors.inverse_range.per_m - seen.per_m[at]) / seen.sigma_per_m[at]
    columns = np.column_stack([surprises, _TILT_SHARE * heading[at], shared])
    whitened = solve_triangular(root, columns, lower=True, check_finite=False)
    shifts = whitened[:, 0] @ whitened[:, 1:]
    left = np.sqrt(np.maximum(1 - np.sum(whitened[:, 3:] ** 2, axis=0), 1e-4))
    return Correction(InverseRange(seen.per_m + seen.sigma_per_m * shifts[2:], seen.sigma_per_m * left), shifts[:2])
