"""Finds anchors: the radar or LiDAR return, if any, from what the camera sees at a waterline (Geo-RVF's Eq. 2)."""

import math
from dataclasses import dataclass

import numpy as np

from masthead.geometry import Flags, Floats, Floats32, Ints
from masthead.jit import kernel_no_alloc
from masthead.perception.camera.panorama import COLUMNS, Sectors
from masthead.perception.kernels import fast_atan2, u32
from masthead.perception.measurements import InverseRange, Measurements

_BINS, _NEAREST_M, _FURTHEST_M = 96, 1.0, 400.0  # of distance, each 6% beyond the last
_BINS_PER_LOG = _BINS / math.log(_FURTHEST_M / _NEAREST_M)
_MAX_SPREAD_COLUMNS = 4.0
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
    nearest_m: Floats32
    """(COLUMNS,): the least distance in each sector."""

    @staticmethod
    def of(scans: list[Measurements], camera_m: Floats, sectors: Sectors) -> "Returns":
        distance_m, sigma_m = np.full((2, COLUMNS, _BINS), np.inf, np.float32)
        for scan in scans:
            view = scan.viewpoint
            top_m = _MAX_LIDAR_RISE_M if scan.dense else math.inf
            spread = min(view.bearing_sigma_rad / sectors.width_rad, _MAX_SPREAD_COLUMNS)
            _bin(
                distance_m, sigma_m, scan.returns_m, scan.is_clutter, view.position_m - camera_m, top_m,
                sectors.first_rad % math.tau, sectors.width_rad, spread, float(view.range_sigma_m),
            )  # fmt: skip
        return Returns(distance_m, sigma_m, distance_m.min(axis=1))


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
    found = np.full((len(columns), 2), np.inf)
    _choose(returns.distance_m, returns.sigma_m, columns, vision.per_m, vision.sigma_per_m, found)
    point = np.isfinite(found[:, 1]).nonzero()[0]
    return Anchors(point, InverseRange(found[point, 0], found[point, 1]))


@kernel_no_alloc
def _bin(
    distances: Floats32, sigmas: Floats32, points: Floats32, is_clutter: Flags, offset: Floats, top: float,
    first_rad: float, width_rad: float, spread: float, sigma: float,
) -> None:  # fmt: skip
    """Each return goes into the sectors within `spread` columns of its bearing."""
    middle_rad, widest_rad = first_rad + COLUMNS / 2 * width_rad, (COLUMNS / 2 + spread + 1) * width_rad
    cos, sin, least_cos = math.cos(middle_rad), math.sin(middle_rad), math.cos(min(widest_rad, math.pi))
    for index in range(points.shape[1]):
        x, y = np.float32(points[0, index] + offset[0]), np.float32(points[1, index] + offset[1])
        distance = math.sqrt(x * x + y * y) * 1.0
        if is_clutter[index] | (points[2, index] > top) | (x * cos + y * sin < least_cos * distance):
            continue
        turns = (fast_atan2(y, x) - first_rad + spread * width_rad) / math.tau
        place, distance = (turns - np.floor(turns)) * math.tau / width_rad - spread, max(distance, _NEAREST_M)
        if (place < COLUMNS + spread) & (distance < _FURTHEST_M):
            step = u32(min(int(_BINS_PER_LOG * math.log(distance / _NEAREST_M)), _BINS - 1))
            for column in range(max(math.floor(place - spread), 0), min(math.floor(place + spread) + 1, COLUMNS)):
                if distance < distances[u32(column), step]:
                    distances[u32(column), step], sigmas[u32(column), step] = distance, sigma


@kernel_no_alloc
def _choose(
    distances: Floats32, sigmas: Floats32, columns: Ints, vision_per_m: Floats, vision_sigma: Floats, found: Floats
) -> None:
    """Writes each point's best return's inverse range and sigma. Returns in adjacent bins count as one surface."""
    for point in range(len(columns)):
        first, stop, own_sigma = max(columns[point, 0], 0), min(columns[point, 1] + 1, COLUMNS), vision_sigma[point]
        # A point that may be just the horizon is more likely to have no return.
        total = _NO_RETURN_WEIGHT + _HORIZON_WEIGHT * math.pow(own_sigma / max(vision_per_m[point], own_sigma), 4.0)
        best, prior, last_step = 0.0, 1.0, -3
        for step in range(_BINS if first < stop else 0):
            distance, sigma = math.inf, 0.0
            for column in range(first, stop):
                if distances[u32(column), step] < distance:
                    distance, sigma = distances[u32(column), step], sigmas[u32(column), step]
            if distance == math.inf:
                continue
            per_m2, miss = 1 / (distance * distance), 1 / distance - vision_per_m[point]
            variance = (sigma * sigma + _SET_BACK_M * _SET_BACK_M) * per_m2 * per_m2
            # Student's t, because on real water vision's error is sometimes far larger than its sigma.
            likelihood = math.pow(1 + miss * miss / (own_sigma * own_sigma + variance) / _DOF, -(_DOF + 1) / 2)
            if likelihood < _NO_RETURN_WEIGHT / 3:
                continue
            if step > last_step + 1:
                total += prior * likelihood
                if prior * likelihood > best:
                    best, found[point, 0], found[point, 1] = prior * likelihood, 1 / distance, variance
                prior *= 1 - (1 - _OCCLUDED_WEIGHT) * min(4 * likelihood, 1.0)
            last_step = step
        if best:
            doubt = own_sigma * (total - best) / best
            found[point, 1] = math.sqrt(found[point, 1] + doubt * doubt)
