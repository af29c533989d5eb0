"""Fits a drift to the boxes in which a thing was seen, and bounds where the thing can be later."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from masthead.geometry import Floats

MIN_SAMPLES = 4
_SIGMAS, _SURE_SIGMAS = 2.0, 3.0
_LEAST_SCATTER_M = 0.02  # a LiDAR's error in range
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

    def box_at(self, time_s: float) -> Floats:
        """The corners of the box that holds the thing, if it has kept drifting."""
        age_s = min(time_s - self.time_s, self.lasts_s)
        run_m = self.velocity_mps * age_s
        # A box has only the side that was in view. The other side drifts out of the shadow.
        hidden_m = min(math.hypot(*run_m) / 2, math.dist(*self.corners_m) / 2, _MAX_HIDDEN_M)
        return self.corners_m + run_m + np.array([[-1.0], [1.0]]) * (self.error_mps * age_s + hidden_m)

    def reach_at(self, time_s: float) -> Floats:
        """The convex outline of where the thing can be, since it may have stopped on its way."""
        points_m = np.vstack([outline_of(self.corners_m), outline_of(self.box_at(time_s))])
        hull = cv2.convexHull((points_m - points_m[0]).astype(np.float32), returnPoints=False)
        return points_m[hull.ravel()]


def outline_of(corners_m: Floats) -> Floats:
    """The four vertices of the box with these two corners."""
    return corners_m[[[0, 0], [1, 0], [1, 1], [0, 1]], [0, 1]]


def fit_drift(times_s: Floats, sides_m: Floats, own_travel_m: float) -> Drift:
    """`sides_m` has the west, south, east and north of at least MIN_SAMPLES boxes. The boat went `own_travel_m`."""
    offsets_s, offsets_m = times_s - times_s.mean(), sides_m - sides_m.mean(axis=0)
    spread_s2 = offsets_s @ offsets_s
    slopes_mps = offsets_s @ offsets_m / spread_s2
    scatter_m2 = np.square(offsets_m - np.outer(offsets_s, slopes_mps)).sum(axis=0) / (len(times_s) - 2)
    weights = (spread_s2 / (scatter_m2 + _LEAST_SCATTER_M**2)).reshape(2, 2)
    velocity_mps = (slopes_mps.reshape(2, 2) * weights).sum(axis=0) / weights.sum(axis=0)
    sigma_mps = math.sqrt(2 / weights.sum(axis=0).min())  # Opposite sides share the errors of the boat's pose.

    # As the view changes, one side of a box moves. Both do only as the beams slide over the thing, and the beams move
    # with the boat.
    low_mps, high_mps = slopes_mps.reshape(2, 2)
    shared_mps = math.hypot(*np.minimum(abs(low_mps), abs(high_mps)) * (low_mps * high_mps > 0))
    size_m = (sides_m[:, 2:] - sides_m[:, :2]).max(axis=0)
    least_m = max(_LEAST_TRAVEL_M, min(size_m.max(), own_travel_m))
    is_proven = shared_mps * (times_s[-1] - times_s[0]) > least_m and shared_mps > _SURE_SIGMAS * sigma_mps

    error_mps = _SIGMAS * sigma_mps + _VEER_SHARE * math.hypot(*velocity_mps)
    return Drift(times_s[-1], sides_m[-1].reshape(2, 2), velocity_mps, error_mps, bool(is_proven))
