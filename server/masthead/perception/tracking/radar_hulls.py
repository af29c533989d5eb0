"""Finds the long vessels under way that a radar with no Doppler sees.

A ship's side gives a few returns at other places in every scan, so none of its clusters travels. But a few seconds of
its returns lie apart from all others, and both ends of that group move at one speed.
"""

import cmath
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from masthead.geometry import Flags, Floats, Ints
from masthead.perception.motion import Pool
from masthead.perception.proximity import ProximityGrid
from masthead.perception.radar.returns import MAX_RANGE_M
from masthead.perception.tracking.vessel_limits import LONG_M, UNCUT_BEAM_M, max_beam_m
from masthead.perception.vectors import Vectors

_MIN_POOLS = 6
_MAX_AGE_S = 2.0  # A radar that has stopped leaves its last hulls behind.
_GAP_M, _GAP_GROWTH_M = 4.0, 0.1  # Returns this close are one group: 5 m at a range of 100 m.
_SLOPE_SIGMAS = 3.5  # for each end's speed, over its standard error
_TRAVEL_SIGMAS = 2.0  # for the distance gone, over the error of one return
_SAME_SPEED_SHARE = 0.4
_MAX_LEEWAY_TANGENT = 0.5
_SHADOW_SIGMAS = 2.0  # A nearer return that is within this many errors of an end's bearing may hide the true end.


class RadarHull(NamedTuple):
    """The box that holds a moving vessel's returns."""

    time_s: float
    center_m: complex
    along: complex
    """A unit vector along the hull."""
    halves_m: tuple[float, float]
    velocity_mps: complex

    def holds(self, places_m: Vectors, times_s: Floats, margin_m: float = 0.0) -> Flags:
        offsets_m = (places_m - self.center_m - self.velocity_mps * (times_s - self.time_s)) / self.along
        along_m, across_m = np.abs(offsets_m.real) - margin_m, np.abs(offsets_m.imag) - margin_m
        is_inside: Flags = (along_m < self.halves_m[0]) & (across_m < self.halves_m[1])
        return is_inside & (times_s - self.time_s < _MAX_AGE_S)


class RadarHullFinder:
    """It serves one radar, and looks again only when there is a new pool."""

    def __init__(self) -> None:
        self._grid = ProximityGrid(near_m=_GAP_M, growth_m=_GAP_GROWTH_M, max_range_m=MAX_RANGE_M)
        self._newest: Pool | None = None
        self._hulls: list[RadarHull] = []

    def find(self, pools: Sequence[Pool], own_mps: complex, scatter_m: float) -> list[RadarHull]:
        """`scatter_m` is how far the boat's position hops about."""
        if len(pools) < _MIN_POOLS:
            return []
        if pools[-1] is not self._newest:
            self._newest, self._hulls = pools[-1], self._search(pools, own_mps, scatter_m)
        return self._hulls

    def _search(self, pools: Sequence[Pool], own_mps: complex, scatter_m: float) -> list[RadarHull]:
        places_m = np.concatenate([pool.places_m for pool in pools])
        numbers = np.arange(len(pools)).repeat([len(pool.places_m) for pool in pools])
        offsets_m = places_m - complex(*pools[-1].viewpoint.position_m)
        labels, count = self._grid.label(self._grid.cells(np.array([offsets_m.real, offsets_m.imag], np.float32)))
        counts = np.bincount(labels * len(pools) + numbers, minlength=count * len(pools)).reshape(count, len(pools))
        hulls = []
        for label in (counts.min(axis=1) > 1).nonzero()[0].tolist():
            is_member = labels == label
            hull = _fit_hull(pools, places_m[is_member], counts[label], scatter_m)
            if hull and not _may_be_shore(hull, pools, places_m[~is_member], own_mps):
                hulls.append(hull)
        return hulls


def _fit_hull(pools: Sequence[Pool], places_m: Vectors, counts: Ints, scatter_m: float) -> RadarHull | None:
    """The hull, if one group's returns have a vessel's shape and travel lengthwise. `counts` are by pool."""
    view, middle_m, starts = pools[-1].viewpoint, complex(places_m.mean()), counts.cumsum() - counts
    along = cmath.rect(1, cmath.phase(np.square(places_m - middle_m).sum()) / 2)
    turned_m = (places_m - middle_m) / along
    backs_m, fronts_m = np.minimum.reduceat(turned_m.real, starts), np.maximum.reduceat(turned_m.real, starts)
    length_m = float((fronts_m - backs_m).mean())
    error_m = view.range_sigma_m + view.bearing_sigma_rad * abs(middle_m - complex(*view.position_m)) + scatter_m
    if length_m < LONG_M or np.ptp(turned_m.imag) > max_beam_m(length_m, UNCUT_BEAM_M) + 2 * error_m:
        return None

    times_s = np.array([pool.time_s for pool in pools])
    lines_m = np.array([backs_m, fronts_m, np.add.reduceat(turned_m.imag, starts) / counts])
    speeds_mps, sigmas_mps = _slopes(times_s, lines_m)
    (back_mps, front_mps, leeway_mps), weights = speeds_mps.tolist(), sigmas_mps[:2] ** -2
    speed_mps = float(weights @ speeds_mps[:2] / weights.sum())
    if (
        np.any(np.abs(speeds_mps[:2]) < _SLOPE_SIGMAS * sigmas_mps[:2])
        or abs(front_mps - back_mps) > _SAME_SPEED_SHARE * abs(speed_mps)
        or abs(speed_mps) * np.ptp(times_s) < _TRAVEL_SIGMAS * error_m
        or abs(leeway_mps) > _MAX_LEEWAY_TANGENT * abs(speed_mps)
    ):
        return None

    velocity_mps = complex(speed_mps, leeway_mps)
    now_m = turned_m + velocity_mps * (times_s[-1] - times_s).repeat(counts)
    low_m, high_m = complex(now_m.real.min(), now_m.imag.min()), complex(now_m.real.max(), now_m.imag.max())
    halves_m = (high_m - low_m).real / 2, (high_m - low_m).imag / 2
    return RadarHull(pools[-1].time_s, middle_m + along * (low_m + high_m) / 2, along, halves_m, along * velocity_mps)


def _slopes(times_s: Floats, lines_m: Floats) -> tuple[Floats, Floats]:
    """For each row of places, the slope of its least-squares line and the standard error of that."""
    times_s, lines_m = times_s - times_s.mean(), lines_m - lines_m.mean(axis=1, keepdims=True)
    slopes = lines_m @ times_s / (times_s @ times_s)
    squares_m2 = np.square(lines_m - np.outer(slopes, times_s)).sum(axis=1)
    return slopes, np.sqrt(np.maximum(squares_m2, 1e-4) / (len(times_s) - 2) / (times_s @ times_s))


def _may_be_shore(hull: RadarHull, pools: Sequence[Pool], others_m: Vectors, own_mps: complex) -> bool:
    """Whether it may be only the part of a shore that is in view. `others_m` are all the other returns.

    The stretch of a wall that echoes goes along at the boat's own speed. A double echo goes back at that speed, and
    has its source at half its range. The edges of the view, and the shadows of nearer things, slide over a wall at any
    speed.
    """
    speed_mps, own_along_mps = abs(hull.velocity_mps), abs((own_mps / hull.along).real)
    view, sector = pools[-1].viewpoint, pools[-1].sector
    sensor_m = complex(*view.position_m)
    if abs(speed_mps - own_along_mps) < _SAME_SPEED_SHARE * own_along_mps:
        has_source = hull.holds(2 * others_m - sensor_m, np.array(hull.time_s), _GAP_M).any()
        if has_source or (hull.velocity_mps / own_mps).real > 0:
            return True
    ends_m = hull.center_m + hull.halves_m[0] * hull.along * np.array([-1, 1])
    ends_m, others_m = ends_m - sensor_m, others_m[:, None] - sensor_m
    is_at_edge = np.abs(np.angle(ends_m * cmath.rect(1, -sector.middle_rad))) > sector.half_width_rad
    is_in_line = np.abs(np.angle(others_m * ends_m.conj())) < _SHADOW_SIGMAS * view.bearing_sigma_rad
    is_hidden = (is_in_line & (np.abs(others_m) < np.abs(ends_m))).any(axis=0)
    return bool(np.all(is_at_edge | is_hidden))
