"""Which radar or LiDAR return, if any, is the thing that the camera sees at a waterline (Geo-RVF's Eq. 2)."""

import math
from dataclasses import dataclass

import numpy as np

from masthead.geometry import Flags, Floats, Floats32, Ints
from masthead.jit import kernel
from masthead.perception.camera.panorama import COLUMNS, Sectors
from masthead.perception.kernels import fast_atan2
from masthead.perception.measurements import InverseRange, Measurements

_BINS, _NEAREST_M, _FURTHEST_M = 96, 1.0, 400.0  # of distance, each 6% beyond the last
_MAX_LIDAR_RISE_M = 1.5  # above the scanner; higher may be a bridge or a bough, over open water
_SET_BACK_M = 0.4  # a hull flares, and a bank slopes, so no return is quite at the waterline
_NO_RETURN = 0.02  # the weight of there being none, against 1 for a return just where vision expects it
_HORIZON = 0.15
_TAIL = 4.0
_BEHIND = 0.1  # what is left of a return's weight for each plausible one before it


@dataclass(frozen=True, eq=False)
class Returns:
    """The nearest return in each sector and bin of distance, as the camera would see it."""

    distance_m: Floats32
    """(COLUMNS, bins); infinite where there is none."""
    sigma_m: Floats32

    @staticmethod
    def of(scans: list[Measurements], eye_m: Floats, sectors: Sectors) -> "Returns":
        distance_m, sigma_m = np.full((2, COLUMNS, _BINS), np.inf, np.float32)
        for scan in scans:
            view = scan.viewpoint
            top_m = _MAX_LIDAR_RISE_M if scan.dense else math.inf
            _bin(
                distance_m, sigma_m, scan.returns_m, scan.is_clutter, view.position_m - eye_m, top_m,
                (sectors.first_rad % math.tau, sectors.width_rad), (view.range_sigma_m, view.bearing_sigma_rad),
            )  # fmt: skip
        return Returns(distance_m, sigma_m)


@dataclass(frozen=True, eq=False)
class Anchors:
    mark: Ints
    inverse_range: InverseRange
    """The return's. Its sigma grows with the doubt that it is the right return."""


def find_anchors(returns: Returns, columns: Ints, seen: InverseRange) -> Anchors:
    """`columns` (n, 2) are the first and last sector of each mark. A mark with none has the first after the last."""
    found = _choose(returns.distance_m, returns.sigma_m, columns, seen.per_m, seen.sigma_per_m)
    mark = np.flatnonzero(np.isfinite(found[:, 1]))
    return Anchors(mark, InverseRange(found[mark, 0], found[mark, 1]))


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
def _choose(distances: Floats32, sigmas: Floats32, columns: Ints, seen: Floats, seen_sigma: Floats) -> Floats:
    """For each mark, the best return's inverse range and sigma. Returns in bins side by side are of one surface."""
    found = np.full((len(columns), 2), np.inf)
    for mark in range(len(columns)):
        # What may be only the horizon may have no return at all.
        total = _NO_RETURN + _HORIZON * (seen_sigma[mark] / max(seen[mark], seen_sigma[mark])) ** 4
        best, prior, last_step = 0.0, 1.0, -3
        for step in range(_BINS):
            distance, sigma = np.inf, 0.0
            for column in range(max(columns[mark, 0], 0), min(columns[mark, 1] + 1, COLUMNS)):
                if distances[column, step] < distance:
                    distance, sigma = distances[column, step], sigmas[column, step]
            if distance == np.inf:
                continue
            variance = (sigma**2 + _SET_BACK_M**2) / distance**4
            # Student's t: on real water, vision is now and then far more wrong than it says.
            fit = (1 + (1 / distance - seen[mark]) ** 2 / (seen_sigma[mark] ** 2 + variance) / _TAIL) ** (
                -(_TAIL + 1) / 2
            )
            if fit < _NO_RETURN / 3:
                continue
            if step > last_step + 1:
                total += prior * fit
                if prior * fit > best:
                    best, found[mark, 0], found[mark, 1] = prior * fit, 1 / distance, variance
                prior *= 1 - (1 - _BEHIND) * min(4 * fit, 1.0)
            last_step = step
        if best:
            found[mark, 1] = math.sqrt(found[mark, 1] + (seen_sigma[mark] * (total - best) / best) ** 2)
    return found
