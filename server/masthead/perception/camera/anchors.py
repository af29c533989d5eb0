"""Finds anchors: the radar or LiDAR return, if any, from what the camera sees at a waterline (Geo-RVF's Eq. 2)."""

import math
from dataclasses import dataclass

import numpy as np

from masthead.geometry import Flags, Floats, Floats32, Ints
from masthead.jit import kernel
from masthead.perception.camera.panorama import COLUMNS, Sectors
from masthead.perception.kernels import fast_atan2
from masthead.perception.measurements import InverseRange, Measurements

_BINS, _NEAREST_M, _FURTHEST_M = 96, 1.0, 400.0  # of distance, each 6% beyond the last
_MAX_LIDAR_RISE_M = 1.5  # above the scanner; a higher return may be a bridge or a branch over open water
_SET_BACK_M = 0.4  # hulls and banks slope, so no return is exactly at the waterline
_NO_RETURN_WEIGHT = 0.02  # that no return matches; a return exactly where vision expects it has weight 1
_HORIZON_WEIGHT = 0.15
_DOF = 4.0  # the degrees of freedom of Student's t
_OCCLUDED_WEIGHT = 0.1  # the factor on a return's weight for each plausible return in front of it


@dataclass(frozen=True, eq=False)
class Returns:
    """The nearest return in each sector and bin of distance, as the camera would see it."""

    distance_m: Floats32
    """(COLUMNS, bins); infinite where there is none."""
    sigma_m: Floats32

    @staticmethod
    def of(scans: list[Measurements], camera_m: Floats, sectors: Sectors) -> "Returns":
        distance_m, sigma_m = np.full((2, COLUMNS, _BINS), np.inf, np.float32)
        for scan in scans:
            view = scan.viewpoint
            top_m = _MAX_LIDAR_RISE_M if scan.dense else math.inf
            _bin(
                distance_m, sigma_m, scan.returns_m, scan.is_clutter, view.position_m - camera_m, top_m,
                (sectors.first_rad % math.tau, sectors.width_rad), (view.range_sigma_m, view.bearing_sigma_rad),
            )  # fmt: skip
        return Returns(distance_m, sigma_m)


@dataclass(frozen=True, eq=False)
class Anchors:
    point: Ints
    """The index of each image point that has an anchor."""
    inverse_range: InverseRange
    """The return's inverse range. Its sigma grows with the chance that it is the wrong return."""


def find_anchors(returns: Returns, columns: Ints, vision: InverseRange) -> Anchors:
    """Matches image points with returns.

    `columns` (n, 2) holds the first and last sector to search for each point. A point is skipped if its first sector is
    after its last.
    """
    found = _choose(returns.distance_m, returns.sigma_m, columns, vision.per_m, vision.sigma_per_m)
    point = np.flatnonzero(np.isfinite(found[:, 1]))
    return Anchors(point, InverseRange(found[point, 0], found[point, 1]))


@kernel
def _bin(
    distances: Floats32,
    sigmas: Floats32,
    points: Floats32,
    is_clutter: Flags,
    offset: Floats,
    top: float,
    sectors: tuple[float, float],
    errors: tuple[float, float],
) -> None:
    spread = min(errors[1] / sectors[1], 4.0)
    for index in range(points.shape[1]):
        if is_clutter[index] or points[2, index] > top:
            continue
        x, y = np.float32(points[0, index] + offset[0]), np.float32(points[1, index] + offset[1])
        turns = (fast_atan2(y, x) - sectors[0] + spread * sectors[1]) / math.tau
        place = (turns - np.floor(turns)) * math.tau / sectors[1] - spread
        distance = max(math.sqrt(x * x + y * y), _NEAREST_M)
        if place < COLUMNS + spread and distance < _FURTHEST_M:
            step = min(int(_BINS * math.log(distance / _NEAREST_M) / math.log(_FURTHEST_M / _NEAREST_M)), _BINS - 1)
            for column in range(max(math.floor(place - spread), 0), min(math.floor(place + spread) + 1, COLUMNS)):
                if distance < distances[column, step]:
                    distances[column, step], sigmas[column, step] = distance, errors[0]


@kernel
def _choose(distances: Floats32, sigmas: Floats32, columns: Ints, vision_per_m: Floats, vision_sigma: Floats) -> Floats:
    """For each point, the best return's inverse range and sigma. Returns in adjacent bins count as one surface."""
    found = np.full((len(columns), 2), np.inf)
    for point in range(len(columns)):
        # A point that may be just the horizon is more likely to have no return.
        total = (
            _NO_RETURN_WEIGHT
            + _HORIZON_WEIGHT * (vision_sigma[point] / max(vision_per_m[point], vision_sigma[point])) ** 4
        )
        best, prior, last_step = 0.0, 1.0, -3
        for step in range(_BINS):
            distance, sigma = np.inf, 0.0
            for column in range(max(columns[point, 0], 0), min(columns[point, 1] + 1, COLUMNS)):
                if distances[column, step] < distance:
                    distance, sigma = distances[column, step], sigmas[column, step]
            if distance == np.inf:
                continue
            variance = (sigma**2 + _SET_BACK_M**2) / distance**4
            # Student's t, because on real water vision's error is sometimes far larger than its sigma.
            likelihood = (
                1 + (1 / distance - vision_per_m[point]) ** 2 / (vision_sigma[point] ** 2 + variance) / _DOF
            ) ** (-(_DOF + 1) / 2)
            if likelihood < _NO_RETURN_WEIGHT / 3:
                continue
            if step > last_step + 1:
                total += prior * likelihood
                if prior * likelihood > best:
                    best, found[point, 0], found[point, 1] = prior * likelihood, 1 / distance, variance
                prior *= 1 - (1 - _OCCLUDED_WEIGHT) * min(4 * likelihood, 1.0)
            last_step = step
        if best:
            found[point, 1] = math.sqrt(found[point, 1] + (vision_sigma[point] * (total - best) / best) ** 2)
    return found
