"""Fits a drift to the boxes in which a thing was seen, and bounds where the thing can be later."""

import math
from dataclasses import dataclass, replace

import cv2
import numpy as np

from masthead.geometry import Floats
from masthead.jit import kernel_no_alloc

MIN_SAMPLES = 4
_SHORTER_SPANS = 25, 10  # in samples
_SIGMAS, _SURE_SIGMAS = 2.0, 3.0
_LEAST_SCATTER_M = 0.02  # a LiDAR's error in range
_LEAST_SPREAD_S2 = 1e-6  # A frozen clock gives all samples one time.
_LEAST_TRAVEL_M = 0.5  # Errors of heading and position move a still thing by less than this.
_VEER_SHARE = 0.25  # Wind and current change a drift by about this share.
_STILL_REACH_M = 1.0  # A margin that grew without end round every moored buoy would close the water.
_MAX_HIDDEN_M = 1.0


@dataclass(frozen=True, eq=False)
class Drift:
    """In world."""

    time_s: float
    corners_m: Floats  # (2, 2), of the thing's box at that time
    velocity_mps: Floats
    error_mps: float
    """How far the true velocity can be from that one."""
    is_proven: bool
    """A change of view cannot explain it. Otherwise the thing is taken to stay near its place."""

    @property
    def lasts_s(self) -> float:
        """For how long the thing's reach grows."""
        return math.inf if self.is_proven else _STILL_REACH_M / max(math.hypot(*self.velocity_mps), self.error_mps)

    def expected_at(self, time_s: float) -> Floats:
        """The corners of the thing's box, if it has kept this velocity."""
        return self.corners_m + self.velocity_mps * min(time_s - self.time_s, self.lasts_s)

    def box_at(self, time_s: float) -> Floats:
        """The corners of the box that holds the thing, if it has kept drifting."""
        age_s = min(time_s - self.time_s, self.lasts_s)
        # A box has only the side that was in view. The other side drifts out of the shadow.
        hidden_m = min(math.hypot(*self.velocity_mps) * age_s / 2, math.dist(*self.corners_m) / 2, _MAX_HIDDEN_M)
        return self.expected_at(time_s) + np.array([[-1.0], [1.0]]) * (self.error_mps * age_s + hidden_m)

    def with_part(self, time_s: float, part_m: Floats) -> "Drift":
        """The same drift, from the nearest place at which the thing's box holds a part that was seen later."""
        corners_m = self.expected_at(time_s)
        corners_m += np.minimum(part_m[0] - corners_m[0], 0) + np.maximum(part_m[1] - corners_m[1], 0)
        return replace(self, time_s=time_s, corners_m=_joined(corners_m, part_m))

    def reach_at(self, time_s: float) -> Floats:
        """The convex outline of where the thing can be, since it may have stopped on its way."""
        points_m = np.vstack([outline_of(self.corners_m), outline_of(self.box_at(time_s))])
        hull = cv2.convexHull((points_m - points_m[0]).astype(np.float32), returnPoints=False)
        return points_m[hull.ravel()]


def outline_of(corners_m: Floats) -> Floats:
    """The four vertices of the box with these two corners."""
    return corners_m[[[0, 0], [1, 0], [1, 1], [0, 1]], [0, 1]]


def _joined(first_m: Floats, second_m: Floats) -> Floats:
    return np.array([np.minimum(first_m[0], second_m[0]), np.maximum(first_m[1], second_m[1])])


def fit_drift(samples: Floats) -> Drift:
    """Each of at least MIN_SAMPLES rows has a time, a box's west, south, east and north, and the boat's x and y.

    It uses the longest span that proves a drift, unless a shorter one proves that the drift has changed.
    """
    drift = _fit(samples)
    for count in _SHORTER_SPANS:
        if count < len(samples) and (recent := _fit(samples[-count:])).is_proven:
            has_changed = math.dist(recent.velocity_mps, drift.velocity_mps) > recent.error_mps / 2
            drift = recent if has_changed or not drift.is_proven else drift
    return drift


def _fit(samples: Floats) -> Drift:
    means_m, slopes_mps, weights = lines = np.empty((3, 2, 2))
    since_mean_s = _fit_lines(samples, lines.reshape(3, 4))
    velocity_mps = (slopes_mps * weights).sum(axis=0) / weights.sum(axis=0)
    sigma_mps = math.sqrt(2 / weights.sum(axis=0).min())  # Opposite sides share the errors of the boat's pose.
    corners_m = _joined(means_m + velocity_mps * since_mean_s, samples[-1, 1:5].reshape(2, 2))

    # As the view changes, one side of a box moves. Both do only as the beams slide over the thing. They slide the way
    # that the boat goes, and no further than the thing's length.
    shared_mps = complex(*(min(a, b, key=abs) * (a * b > 0) for a, b in slopes_mps.T.tolist()))
    span_s, *_, own_x_m, own_y_m = (samples[-1] - samples[0]).tolist()
    is_proven = abs(shared_mps) > _SURE_SIGMAS * sigma_mps
    if is_proven:
        slide_m = min((complex(own_x_m, own_y_m) / shared_mps).real * abs(shared_mps), math.dist(*corners_m))
        is_proven = abs(shared_mps) * span_s > max(_LEAST_TRAVEL_M, slide_m)

    error_mps = _SIGMAS * sigma_mps + _VEER_SHARE * math.hypot(*velocity_mps)
    return Drift(samples[-1, 0], corners_m, velocity_mps, error_mps, is_proven)


@kernel_no_alloc
def _fit_lines(samples: Floats, lines: Floats) -> float:
    """Fills each side's mean, its least-squares slope, and one over that slope's variance.

    Returns the time from the samples' mean to the last one.
    """
    count, last, t = len(samples), len(samples) - 1, 0.0
    for side in range(4):
        t = x = tt = tx = xx = 0.0
        for k in range(count):
            dt, dx = samples[k, 0] - samples[last, 0], samples[k, 1 + side] - samples[last, 1 + side]
            t, x, tt, tx, xx = t + dt, x + dx, tt + dt * dt, tx + dt * dx, xx + dx * dx
        tt, tx, xx = max(tt - t * t / count, _LEAST_SPREAD_S2), tx - t * x / count, xx - x * x / count
        lines[0, side], lines[1, side] = samples[last, 1 + side] + x / count, tx / tt
        lines[2, side] = tt / ((xx - tx * tx / tt) / (count - 2) + _LEAST_SCATTER_M * _LEAST_SCATTER_M)
    return -t / count
