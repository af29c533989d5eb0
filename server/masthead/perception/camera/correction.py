"""Corrects vision's depth with its anchors, and spreads the corrections to the other image points.

Vision's errors are not independent. An error of attitude tilts the whole surface, and a misplaced waterline is
misplaced all along one shore. So the errors are a Gaussian process, and the anchors are its observations.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.linalg.lapack import dtrtri

from masthead.geometry import Floats, Floats32, Ints
from masthead.perception.camera.anchors import Anchors
from masthead.perception.camera.image_points import ImagePoints
from masthead.perception.measurements import InverseRange

# The shares of a point's variance that it has in common with all points, and with its neighbours on one shore.
_TILT_SHARE, _SHORE_SHARE = 0.4, 0.5
_SHORE_RAD, _SHORE_LOG_DISTANCE = math.radians(8), 0.35
_MIN_EXPONENT = -20.0  # Far smaller numbers are slow to compute with.
_MIN_VARIANCE_SHARE = 1e-4


@dataclass(frozen=True, eq=False)
class Correction:
    inverse_range: InverseRange
    tilt: Floats
    """(2,): the error that all points share, in their own sigmas, along world's x and y."""

    def tilted(self, points: ImagePoints, vision: InverseRange) -> InverseRange:
        """The inverse range of other points, far from any anchor, corrected for the tilt alone."""
        shift = points.directions[:, :2] @ self.tilt / points.horizontal_share
        return InverseRange(vision.per_m + vision.sigma_per_m * shift, vision.sigma_per_m)


def correct(azimuth_rad: Floats, vision: InverseRange, anchors: Anchors) -> Correction:
    at, anchored = anchors.point, vision[anchors.point]
    if not len(at):
        return Correction(vision, np.zeros(2))
    heading = np.array([np.cos(azimuth_rad), np.sin(azimuth_rad)])
    with_tilt = _TILT_SHARE * heading.T[at]
    correlation = with_tilt @ heading
    correlation += _shore_correlation(heading, vision.distance_m(1.0), at)
    correlation[np.arange(len(at)), at] = 1.0

    covariance = correlation.take(at, axis=1)
    covariance.flat[:: len(at) + 1] += (anchors.inverse_range.sigma_per_m / anchored.sigma_per_m) ** 2
    # A product with the root's inverse is quicker than a triangular solve for this many columns.
    whitening = dtrtri(np.linalg.cholesky(covariance).T)[0].T
    whitened = whitening @ correlation
    residuals = whitening @ ((anchors.inverse_range.per_m - anchored.per_m) / anchored.sigma_per_m)
    sigma_ratio = np.sqrt(np.maximum(1 - np.einsum("ij,ij->j", whitened, whitened), _MIN_VARIANCE_SHARE))
    corrected = InverseRange(
        vision.per_m + vision.sigma_per_m * (residuals @ whitened), vision.sigma_per_m * sigma_ratio
    )
    return Correction(corrected, residuals @ whitening @ with_tilt)


def _shore_correlation(heading: Floats, distance_m: Floats, at: Ints) -> Floats32:
    """What the points `at` (rows) have in common with all points (columns), for lying near them on one shore."""
    terms = np.ones((5, len(distance_m)))
    terms[:2], terms[2] = heading / _SHORE_RAD, np.log(distance_m) / _SHORE_LOG_DISTANCE  # Neighbours lie within 1.
    terms[3] = -np.einsum("ij,ij->j", terms[:3], terms[:3]) / 2
    # One product gives a.b - a.a / 2 - b.b / 2, which is minus half the squared distance from a to b.
    shore: Floats32 = (terms.take(at, axis=1)[[0, 1, 2, 4, 3]].T @ terms).astype(np.float32)
    np.exp(np.maximum(shore, _MIN_EXPONENT, out=shore), out=shore)
    shore *= _SHORE_SHARE
    return shore
