"""Calibrates a camera's pitch under way, from its waterlines and from the horizon.

A waterline with a return must lie as far below the horizon as that return's range says. A beach in front of the return
also lowers it, but not equally at all ranges. Water can never lie above the horizon. A waterline that is too low and
has no return shows nothing, since it may be a shore.
"""

import math
import statistics
from bisect import bisect_left, bisect_right
from collections import deque
from typing import NamedTuple

import numpy as np

from masthead.messages import Finding, Sensor
from masthead.perception.camera.depth import Depth
from masthead.perception.camera.panorama import COLUMNS
from masthead.perception.camera.view import Pitch, View, pitched
from masthead.perception.mounting import mounting_finding

# Waterlines are grouped by their true depression. At a steeper one, an error of height looks like one of pitch.
_BAND_EDGES_RAD = [math.radians(edge_deg) for edge_deg in (1.0, 2.0, 3.0, 4.5)]
_MAX_ATTITUDE_SIGMA_RAD = math.radians(1.5)
_LEAST_ERROR_RAD, _KEPT_SHARE, _MAX_SIGMA_RAD = math.radians(0.6), 0.6, math.radians(1)
_AGREEMENT_RAD, _APART_RAD = math.radians(0.4), math.radians(0.8)
_MIN_AHEAD_COS = 0.5  # Pitch barely moves what is abeam of the camera.
_MIN_COLUMNS, _MIN_HORIZON_COLUMNS = 2, COLUMNS // 4
_MIN_IMAGES, _MAX_IMAGES, _KEPT_S = 10, 40, 20.0


class _Reading(NamedTuple):
    time_s: float
    depression_rad: float
    error_rad: float
    """How much further down the camera looks than the rig says."""


class PitchCalibration:
    def __init__(self, sensor: Sensor) -> None:
        self._sensor = sensor
        self._bands: list[deque[_Reading]] = [deque(maxlen=_MAX_IMAGES) for _ in _BAND_EDGES_RAD]
        self._horizon: deque[_Reading] = deque(maxlen=_MAX_IMAGES)
        self.pitch = Pitch()

    def update(self, view: View, depth: Depth) -> None:
        if view.attitude_sigma_rad > math.hypot(_MAX_ATTITUDE_SIGMA_RAD, self.pitch.sigma_rad):
            return
        self._read(view, depth)
        for readings in (*self._bands, self._horizon):
            while readings and view.time_s - readings[0].time_s > _KEPT_S:
                readings.popleft()
        if (error_rad := self._estimate_rad()) is not None:
            least_rad = _LEAST_ERROR_RAD * (_KEPT_SHARE if self.pitch.down_rad else 1.0)
            self.pitch = Pitch(error_rad * (abs(error_rad) > least_rad))
            return
        # It is not measured yet. Meanwhile the ranges allow for an error that would put things too far off.
        latest_rad = [each[-1].error_rad for each in (*self._bands, self._horizon) if each]
        excess_rad = statistics.median_low(latest_rad) - self.pitch.down_rad if latest_rad else 0.0
        self.pitch = self.pitch._replace(
            sigma_rad=min(excess_rad / 2, _MAX_SIGMA_RAD) * (excess_rad > _LEAST_ERROR_RAD)
        )

    def findings(self) -> list[Finding]:
        if not (down_rad := self.pitch.down_rad):
            return []
        text = f"it looks {abs(math.degrees(down_rad)):.1f} degrees further {'down' if down_rad > 0 else 'up'}"
        return [mounting_finding(self._sensor, pitched(self._sensor, down_rad), down_rad, f"{text} than the rig says")]

    def _read(self, view: View, depth: Depth) -> None:
        """Pairs the nearest waterline in each column with the nearest return."""
        runs, slopes = depth.runs, np.full(COLUMNS, -np.inf)
        np.maximum.at(slopes, runs.column, np.where(runs.blocked, depth.points.down_slope[depth.far], -np.inf))
        ahead_cos = np.cos(runs.sectors.middles_rad - view.azimuth_rad)
        used = (np.isfinite(slopes) & (ahead_cos > _MIN_AHEAD_COS)).nonzero()[0]
        seen_rad = np.arctan(slopes[used] / ahead_cos[used]) - view.pitch_down_rad
        true_rad = np.arctan(view.height_m / depth.returns.nearest_m[used] / ahead_cos[used])

        # The last band is too steep to use.
        bands: list[list[tuple[float, float]]] = [[] for _ in range(len(_BAND_EDGES_RAD) + 1)]
        above_horizon = []
        for error_rad, depression_rad in zip((true_rad - seen_rad).tolist(), true_rad.tolist(), strict=True):
            if depression_rad > 0:
                bands[bisect_left(_BAND_EDGES_RAD, depression_rad)].append((error_rad, depression_rad))
            elif error_rad > 0:
                above_horizon.append((error_rad, 0.0))
        for readings, columns in zip(self._bands, bands, strict=False):
            _note(readings, view.time_s, columns, _MIN_COLUMNS)
        _note(self._horizon, view.time_s, above_horizon, _MIN_HORIZON_COLUMNS)

    def _estimate_rad(self) -> float | None:
        ranged = [median for each in self._bands if (median := _median(each))]
        horizon = _median(self._horizon)
        for groups in (ranged, [horizon, *ranged] if horizon else []):
            if groups and groups[-1].depression_rad - groups[0].depression_rad > _APART_RAD:
                errors_rad = [each.error_rad for each in groups]
                if max(errors_rad) - min(errors_rad) < _AGREEMENT_RAD:
                    return statistics.median(errors_rad)
        # The water's far edge may be a shore, so it gives only the least that the error can be.
        return horizon.error_rad if horizon and horizon.error_rad > self.pitch.down_rad else None


def _note(readings: deque[_Reading], time_s: float, columns: list[tuple[float, float]], least: int) -> None:
    """Keeps one image's median, if most of its columns agree. Each has an error and a true depression, in radians."""
    if len(columns) >= least:
        errors_rad, depressions_rad = zip(*sorted(columns), strict=True)
        error_rad = errors_rad[len(columns) // 2]
        agreeing = bisect_left(errors_rad, error_rad + _AGREEMENT_RAD) - bisect_right(
            errors_rad, error_rad - _AGREEMENT_RAD
        )
        if 2 * agreeing > len(columns):
            readings.append(_Reading(time_s, sum(depressions_rad) / len(columns), error_rad))


def _median(readings: deque[_Reading]) -> _Reading | None:
    return _Reading(*map(statistics.median, zip(*readings, strict=True))) if len(readings) >= _MIN_IMAGES else None
