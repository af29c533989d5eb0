"""Fits a drift to the octagons in which a thing was seen, and bounds where the thing can be later."""

import math
from dataclasses import dataclass, replace

import cv2
import numpy as np

from masthead.geometry import Floats
from masthead.jit import kernel_no_alloc
from masthead.perception.world.octagons import EAST_NORTH, NORMALS, WEST_SOUTH, lengths_of, vertices_of

TIME, OWN, OCTAGON = 0, slice(1, 3), slice(3, 11)
"""The columns of a sample: its time, the boat's place and the thing's octagon."""
MIN_SAMPLES = 4
_SHORTER_SPANS = 25, 10  # in samples
_SIGMAS = 2.0
# Returns that hop between the parts of a marina can lie near a line for a few samples. A rigid thing keeps to its line.
_SURE_SIGMAS, _SURE_SAMPLES = 8.0, 6
_LEAST_SCATTER_M = 0.02  # a LiDAR's error in range
_LEAST_SPREAD_S2 = 1e-6  # A frozen clock gives all samples one time.
_LEAST_TRAVEL_M = 0.5  # Errors of heading and position move a still thing by less than this.
_VEER_SHARE = 0.25  # Wind and current are taken to change a drift by up to this share.
_STILL_REACH_M = 1.0  # A margin that grew without end round every moored buoy would close the water.
_MAX_HIDDEN_M = 1.0


@dataclass(frozen=True, eq=False)
class Drift:
    """A thing's octagon at a time, and its velocity in world."""

    time_s: float
    octagon_m: Floats
    velocity_mps: Floats
    error_mps: float
    """How far the true velocity can be from that one."""
    is_proven: bool
    """A change of view cannot explain it. Otherwise the thing is taken to stay near its place."""

    @property
    def speed_mps(self) -> float:
        return math.hypot(*self.velocity_mps.tolist())

    @property
    def lasts_s(self) -> float:
        """For how long the thing's reach grows."""
        return math.inf if self.is_proven else _STILL_REACH_M / max(self.speed_mps, self.error_mps)

    def expected_at(self, time_s: float) -> Floats:
        """The thing's octagon, if it has kept this velocity."""
        run_m: Floats = NORMALS @ self.velocity_mps * min(time_s - self.time_s, self.lasts_s)
        return self.octagon_m + run_m

    def margin_at(self, time_s: float) -> float:
        """How far the thing can reach beyond its expected octagon."""
        age_s = min(time_s - self.time_s, self.lasts_s)
        # An octagon has only the side that was in view. The other side drifts out of the shadow.
        hidden_m = min(self.speed_mps * age_s / 2, float(lengths_of(self.octagon_m)) / 2, _MAX_HIDDEN_M)
        return self.error_mps * age_s + hidden_m

    def reach_at(self, time_s: float) -> Floats:
        """The convex outline of where the thing can be. It may have stopped on its way."""
        later_m = self.expected_at(time_s) + self.margin_at(time_s)
        points_m = np.vstack([vertices_of(self.octagon_m), vertices_of(later_m)])
        hull = cv2.convexHull((points_m - points_m[0]).astype(np.float32), returnPoints=False)
        outline_m: Floats = points_m[hull.ravel()]
        return outline_m

    def with_part(self, time_s: float, part_m: Floats) -> "Drift":
        """The same drift, from the nearest place at which the thing's octagon holds a part that was seen later."""
        expected_m = self.expected_at(time_s)
        beyond_m = np.maximum(part_m - expected_m, 0)
        shifted_m = expected_m + NORMALS @ (beyond_m[EAST_NORTH] - beyond_m[WEST_SOUTH])
        return replace(self, time_s=time_s, octagon_m=np.maximum(shifted_m, part_m))


def fit_drift(samples: Floats, *, is_alone: bool) -> Drift:
    """Uses the longest span of the samples that proves a drift, unless a shorter one shows a change.

    It needs MIN_SAMPLES of them. A thing that is not alone may be a part of a structure.
    """
    drift = _fit(samples, is_alone)
    for count in _SHORTER_SPANS:
        if count < len(samples) and (recent := _fit(samples[-count:], is_alone)).is_proven:
            has_changed = math.dist(recent.velocity_mps, drift.velocity_mps) > recent.error_mps / 2
            drift = recent if has_changed or not drift.is_proven else drift
    return drift


def _fit(samples: Floats, is_alone: bool) -> Drift:
    means_m, slopes_mps, weights = lines = np.empty((3, len(NORMALS)))
    since_mean_s = _fit_lines(samples, lines)
    high_mps, low_mps = slopes_mps[EAST_NORTH], -slopes_mps[WEST_SOUTH]
    total_weights = weights[EAST_NORTH] + weights[WEST_SOUTH]
    velocity_mps = (high_mps * weights[EAST_NORTH] + low_mps * weights[WEST_SOUTH]) / total_weights
    sigma_mps = math.sqrt(2 / min(total_weights.tolist()))  # Opposite sides share the errors of the boat's pose.
    octagon_m = np.maximum(means_m + NORMALS @ velocity_mps * since_mean_s, samples[-1, OCTAGON])

    # As the view changes, one side of an octagon moves. Opposite sides move together only as the beams slide over it.
    pairs_mps = zip(high_mps.tolist(), low_mps.tolist(), strict=True)
    shared_mps = complex(*(min(high, low, key=abs) * (high * low > 0) for high, low in pairs_mps))
    is_proven = len(samples) >= _SURE_SAMPLES and abs(shared_mps) > _SURE_SIGMAS * sigma_mps
    if is_proven:
        travel_m = abs(shared_mps) * (samples.item(-1, TIME) - samples.item(0, TIME))
        direction = np.array([shared_mps.real, shared_mps.imag]) / abs(shared_mps)
        is_proven = travel_m > max(_LEAST_TRAVEL_M, _slide_m(samples, direction, means_m, is_alone))

    error_mps = _SIGMAS * sigma_mps + _VEER_SHARE * math.hypot(*velocity_mps.tolist())
    return Drift(samples.item(-1, TIME), octagon_m, velocity_mps, error_mps, is_proven)


def _slide_m(samples: Floats, direction: Floats, mean_octagon_m: Floats, is_alone: bool) -> float:
    """How far the beams can slide in a direction over a still thing.

    They go with the boat. If the thing is alone, they slide only over its unseen depth, which is under its length.
    """
    own_m = float((samples[-1, OWN] - samples[0, OWN]) @ direction)
    if not is_alone:
        return own_m
    seen_m = float(np.ptp(vertices_of(mean_octagon_m) @ direction))
    return min(own_m, float(lengths_of(samples[:, OCTAGON]).max()) - seen_m)


@kernel_no_alloc
def _fit_lines(samples: Floats, lines: Floats) -> float:
    """Fills each side's mean, its least-squares slope, and one over that slope's variance.

    Returns the time from the samples' mean to the last one.
    """
    count, last, t = len(samples), len(samples) - 1, 0.0
    for side in range(lines.shape[1]):
        column = samples.shape[1] - lines.shape[1] + side
        t = x = tt = tx = xx = 0.0
        for k in range(count):
            dt, dx = samples[k, TIME] - samples[last, TIME], samples[k, column] - samples[last, column]
            t, x, tt, tx, xx = t + dt, x + dx, tt + dt * dt, tx + dt * dx, xx + dx * dx
        tt, tx, xx = max(tt - t * t / count, _LEAST_SPREAD_S2), tx - t * x / count, xx - x * x / count
        lines[0, side], lines[1, side] = samples[last, column] + x / count, tx / tt
        lines[2, side] = tt / ((xx - tx * tx / tt) / (count - 2) + _LEAST_SCATTER_M * _LEAST_SCATTER_M)
    return -t / count
