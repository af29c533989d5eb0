"""Corrects vision's depth with its anchors, and spreads the corrections to the other image points.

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

# The shares of a point's variance that it has in common with all points, and with its neighbours on one shore.
_TILT_SHARE, _SHORE_SHARE = 0.4, 0.5
_SHORE_RAD, _SHORE_LOG_DISTANCE = math.radians(8), 0.35


@dataclass(frozen=True, eq=False)
class Correction:
    inverse_range: InverseRange
    tilt: Floats
    """(2,): the error that all points share, in their own sigmas, along world's x and y."""

    def tilted(self, azimuth_rad: Floats, vision: InverseRange) -> Floats:
        """The inverse range of other points, far from any anchor, corrected for the tilt alone."""
        shift: Floats = np.cos(azimuth_rad) * self.tilt[0] + np.sin(azimuth_rad) * self.tilt[1]
        return vision.per_m + vision.sigma_per_m * shift


def correct(azimuth_rad: Floats, vision: InverseRange, anchors: Anchors) -> Correction:
    at = anchors.point
    if not len(at):
        return Correction(vision, np.zeros(2))
    heading = np.column_stack([np.cos(azimuth_rad), np.sin(azimuth_rad)])
    # Scaled so that points on the same shore lie within 1 of each other.
    coordinates = np.column_stack([heading / _SHORE_RAD, np.log(vision.distance_m(1.0)) / _SHORE_LOG_DISTANCE])
    squares = np.sum(coordinates**2, axis=1) / 2
    shore_correlation = np.exp(
        np.maximum(coordinates[at] @ coordinates.T - squares[at, None] - squares, -20).astype(np.float32)
    )
    correlation = _TILT_SHARE * heading[at] @ heading.T + _SHORE_SHARE * shore_correlation
    correlation[np.arange(len(at)), at] = 1.0

    noise = np.diag((anchors.inverse_range.sigma_per_m / vision.sigma_per_m[at]) ** 2)
    root = cholesky(correlation[:, at] + noise, lower=True, check_finite=False)
    residuals = (anchors.inverse_range.per_m - vision.per_m[at]) / vision.sigma_per_m[at]
    columns = np.column_stack([residuals, _TILT_SHARE * heading[at], correlation])
    whitened = solve_triangular(root, columns, lower=True, check_finite=False)
    shifts = whitened[:, 0] @ whitened[:, 1:]
    sigma_ratio = np.sqrt(np.maximum(1 - np.sum(whitened[:, 3:] ** 2, axis=0), 1e-4))
    return Correction(
        InverseRange(vision.per_m + vision.sigma_per_m * shifts[2:], vision.sigma_per_m * sigma_ratio), shifts[:2]
    )
