"""Checks a radar cluster's seeming travel against the radar's last returns.

A wall echoes from other places in every scan, so a track can hop along it.
"""

import cmath
import math
from collections import deque
from typing import NamedTuple

import numpy as np

from masthead.geometry import Floats
from masthead.perception.coverage import Sector
from masthead.perception.measurements import Measurements, Observation
from masthead.perception.vectors import Vectors

_MEMORY_S = 3.0  # as long as an outline's travel is measured over
_REACH_M = 15.0  # how far ahead and astern a wall is looked for
_ERROR_SIGMAS = 2.0  # of a return's place
_WALL_SIGMAS, _GAIN_SIGMAS = 3.0, 2.0  # of a count, whose variance is its mean
_MIN_GAIN = 1.1  # over rest. Only the ends of a long hull show that it moves.
_END_SHARE = 0.4  # of the time that the returns span: the first and the last are compared
_PACE_SHARE = 0.4  # of the boat's speed: a velocity this close to the boat's keeps pace


class _Returns(NamedTuple):
    places_m: Vectors
    times_s: Floats


class RadarTrail:
    """One radar's last scans. They keep their clutter, since a distant wall's few returns are flagged as that."""

    def __init__(self) -> None:
        self._scans: deque[Measurements] = deque()
        self._returns: _Returns | None = None
        self._sector, self._own_mps = Sector(0.0, math.pi), 0j

    def add(self, scan: Measurements, sector: Sector, own_mps: complex) -> None:
        self._scans.append(scan)
        self._returns, self._sector, self._own_mps = None, sector, own_mps
        while scan.viewpoint.time_s - self._scans[0].viewpoint.time_s > _MEMORY_S:
            self._scans.popleft()

    def denies_travel(self, seen: Observation, length_m: float, velocity_mps: complex) -> bool:
        """Whether a wall explains a cluster that seems to be a craft of that length and velocity."""
        returns = self._returns = self._returns or _gather(self._scans)
        view, center_m = seen.viewpoint, complex(*seen.box[:2])
        range_m, (speed_mps, course_rad) = abs(center_m - complex(*view.position_m)), cmath.polar(velocity_mps)
        error_m = _ERROR_SIGMAS * math.hypot(view.range_sigma_m, view.bearing_sigma_rad * range_m)
        half_length_m, half_width_m = length_m / 2 + error_m, seen.box[3] / 2 + error_m

        turned_m, ages_s = (returns.places_m - center_m) * cmath.rect(1, -course_rad), view.time_s - returns.times_s
        ahead_m, lanes = turned_m.real + speed_mps * ages_s, np.round(turned_m.imag / (2 * half_width_m))
        reach_m, gone_m = half_length_m + _REACH_M, speed_mps * ages_s.max()
        is_near = (-reach_m - gone_m < turned_m.real) & (turned_m.real < reach_m)
        past_ends_m = (np.where(is_near, sign * ahead_m - half_length_m, 0) for sign in (-1, 1))
        lines_m = [past_m[(past_m > 0) & (lanes == 0)] for past_m in past_ends_m if _has_line(lanes[past_m > 0])]
        # A ragged shore has gaps too, but it goes on at both ends.
        if not lines_m or (len(lines_m) == 1 and _has_gap(lines_m[0], error_m, _REACH_M + gone_m)):
            return False
        if self._follows_view_edge(center_m - complex(*view.position_m), half_length_m, velocity_mps):
            return True
        # The line may be the rest of its hull, or the vessels that it goes with.
        is_in_lane = is_near & (lanes == 0)
        at_rest, under_way = (
            _count_matches(along_m[is_in_lane], ages_s[is_in_lane], ages_s.max(), error_m / 2)
            for along_m in (turned_m.real, ahead_m)
        )
        return under_way <= _MIN_GAIN * at_rest + _GAIN_SIGMAS * math.sqrt(at_rest + 1)

    def _follows_view_edge(self, offset_m: complex, reach_m: float, velocity_mps: complex) -> bool:
        """Where a wall leaves the view, it seems to have an end that keeps pace with the boat."""
        turn_rad = abs(cmath.phase(offset_m * cmath.rect(1, -self._sector.middle_rad)))
        is_at_edge = (self._sector.half_width_rad - turn_rad) * abs(offset_m) < reach_m
        return is_at_edge and abs(velocity_mps - self._own_mps) < _PACE_SHARE * abs(self._own_mps)


def _gather(scans: deque[Measurements]) -> _Returns:
    counts, (x_m, y_m) = [s.returns_m.shape[1] for s in scans], np.concatenate([s.returns_m[:2] for s in scans], axis=1)
    offsets_m, radars_m = x_m + 1j * y_m, np.repeat([complex(*s.viewpoint.position_m) for s in scans], counts)
    times_s = np.repeat([s.viewpoint.time_s for s in scans], counts)
    return _Returns(radars_m + offsets_m, times_s)


def _has_line(lanes: Floats) -> bool:
    """Whether lane 0 has clearly more returns than the emptier one beside it, which shows how much is sea clutter."""
    right, middle, left = (np.count_nonzero(lanes == lane) for lane in (-1, 0, 1))
    clutter = min(right, left)
    return bool(middle - clutter >= _WALL_SIGMAS * math.sqrt(clutter + 1))


def _has_gap(past_end_m: Floats, gap_m: float, span_m: float) -> bool:
    """Whether a line starts only past open water, as the berths behind a craft that has left them do."""
    expected = len(past_end_m) * gap_m / span_m
    return bool(np.count_nonzero(past_end_m < gap_m) < expected - _WALL_SIGMAS * math.sqrt(expected))


def _count_matches(along_m: Floats, ages_s: Floats, span_s: float, reach_m: float) -> int:
    """How many pairs of an early and a late return are within reach of each other."""
    early_m, late_m = np.sort(along_m[ages_s > (1 - _END_SHARE) * span_s]), along_m[ages_s < _END_SHARE * span_s]
    return int((early_m.searchsorted(late_m + reach_m) - early_m.searchsorted(late_m - reach_m)).sum())
