"""Finds the directions in which one scan shows nothing: its data was lost, or something on the window stopped it."""

import math

import numpy as np
from scipy.ndimage import maximum_filter1d, minimum_filter1d

from masthead.geometry import Flags, Floats, Floats32
from masthead.geometry.sweep import swept_arcs_rad
from masthead.messages import Finding, FindingKind, LidarScan, Sensor
from masthead.perception.arcs import blind_sectors, describe_sectors
from masthead.perception.lidar.pattern import Pattern

_EDGES_RAD = np.radians(np.arange(-180, 181))
_NAMED_LOSS, _LOSS_S = 0.03, 1.0
_WATER_BEAMS_RAD = math.radians(-12), math.radians(3)  # The beams that free water lie between these.
_WINDOW_GAP_DEG, _NAMED_WINDOW_DEG, _NAMED_WINDOW_S = 5, 15, 0.5


class SweepCheck:
    def __init__(self, sensor: Sensor, pattern: Pattern) -> None:
        self._pattern, self._body_from_housing = pattern, sensor.body_from_housing.rotation
        self._housing_from_sensor = sensor.housing_from_sensor.rotation
        self._loss, self._time_s, self._clean_s = 0.0, -math.inf, math.inf

    def check(self, raw: LidarScan, time_s: float) -> tuple[Flags, list[Finding]]:
        """For each degree of azimuth in the housing, from -180, whether the scan says nothing of it."""
        is_unswept, findings, loss, is_wide = np.zeros(360, np.bool_), [], 0.0, None
        if (arcs_rad := self._swept_rad(raw)) is not None:
            is_unswept = self._lost(arcs_rad)
            loss = (is_unswept & self._pattern.azimuths).sum() / max(self._pattern.azimuths.sum(), 1)
        self._loss = max(loss, self._loss * math.exp(min(self._time_s - time_s, 0.0) / _LOSS_S))
        if self._loss > _NAMED_LOSS:
            findings.append(Finding(FindingKind.LOST_DATA, f"up to {self._loss:.0%} of a turn does not arrive"))

        if self._pattern.window_count:
            is_fouled = self._fouled(self._pattern.window_polar)
            is_unswept |= is_fouled
            is_wide = minimum_filter1d(is_fouled, _NAMED_WINDOW_DEG, mode="wrap")
            is_wide = maximum_filter1d(is_wide, _NAMED_WINDOW_DEG, mode="wrap") if is_wide.any() else None
        self._time_s, self._clean_s = time_s, time_s if is_wide is None else min(self._clean_s, time_s)
        if is_wide is not None and time_s - self._clean_s > _NAMED_WINDOW_S:
            sectors, advice = blind_sectors(is_wide, self._body_from_housing), "clean it, or add that part to the hull"
            text = f"something on its window stops its beams {describe_sectors(sectors)}; {advice}"
            findings.append(Finding(FindingKind.BLIND_SECTOR, text, blind_sectors=sectors))
        return is_unswept, findings

    def _swept_rad(self, raw: LidarScan) -> Floats32 | None:
        if raw.swept_rad is None and raw.time_offset_s is not None and not self._pattern.spacing.non_repeating:
            return swept_arcs_rad(raw.xyz_m, raw.time_offset_s)
        return raw.swept_rad

    def _lost(self, arcs_rad: Floats32) -> Flags:
        x, y, _ = self._housing_from_sensor.T @ [np.cos(_EDGES_RAD), np.sin(_EDGES_RAD), np.zeros(361)]
        azimuths_rad = np.arctan2(y, x)
        return ~_covers(arcs_rad.astype(np.float64), azimuths_rad[:-1], azimuths_rad[1:])

    def _fouled(self, window_polar: Floats32) -> Flags:
        is_fouled = np.zeros(360, np.bool_)
        elevations_rad = window_polar[1] * math.copysign(1, self._body_from_housing[2, 2])
        is_low = (elevations_rad > _WATER_BEAMS_RAD[0]) & (elevations_rad < _WATER_BEAMS_RAD[1])
        is_fouled[(np.degrees(window_polar[0, is_low]) + 180).astype(int) % 360] = True
        widened: Flags = maximum_filter1d(is_fouled, _WINDOW_GAP_DEG, mode="wrap")  # The returns are only a sample.
        return widened


def _covers(arcs_rad: Floats, one_edge_rad: Floats, other_edge_rad: Floats) -> Flags:
    """Whether the arcs together cover the whole of each short span between two edges."""
    slack_rad = 1e-4
    widths_rad = (other_edge_rad - one_edge_rad + math.pi) % math.tau - math.pi
    firsts_rad = (one_edge_rad + np.minimum(widths_rad, 0)) % math.tau
    turns_rad = np.vstack([arcs_rad + turn * math.tau for turn in range(-2, 4)] + [[(-np.inf, -np.inf)]])
    starts_rad, stops_rad = turns_rad[np.argsort(turns_rad[:, 0])].T
    stops_rad = np.maximum.accumulate(stops_rad)
    begins = np.flatnonzero(np.append(True, starts_rad[1:] > stops_rad[:-1] + slack_rad))
    ends_rad = stops_rad[np.append(begins[1:], 0) - 1]
    merged = np.searchsorted(starts_rad[begins], firsts_rad + slack_rad) - 1
    covered: Flags = ends_rad[merged] + slack_rad >= firsts_rad + np.abs(widths_rad)
    return covered
