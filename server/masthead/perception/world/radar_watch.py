"""Finds the cells in which a radar looks and has no return."""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from masthead.geometry import Bytes, Floats
from masthead.messages import Rig
from masthead.perception.coverage import Coverage
from masthead.perception.measurements import Measurements
from masthead.perception.world.painting import wedge
from masthead.perception.world.raster import Raster, Window, least_round, shape_of
from masthead.perception.world.sight import HEADROOM, OUTAGE_S, UNDER_CONE

_BEARINGS = 180
_MARGIN_M = 1.5
_WATCH_S = 3.0  # as long as the map needs to believe a radar that a thing has gone
_BEAM_TOP_RAD = math.radians(14)  # An imaging radar sees about this far up, or more: an Oculii Eagle, 20 degrees.


class _Scan(NamedTuple):
    coverage: Coverage
    returns_m: Floats  # (2, n) in world, without the clutter


def clear_by_radar(
    raster: Raster, coverage: Sequence[Coverage], measurements: Sequence[Measurements], window: Window
) -> Bytes:
    """1 for each of the window's cells that is nearer than any return on its bearing or beside it.

    This frees no water by itself, since a radar misses wood, rubber and people.
    """
    is_clear = np.zeros(shape_of(window), np.uint8)
    for scan in _radar_scans(coverage, measurements):
        is_clear |= _before_returns(raster, window, *scan)
    return is_clear


class HeadroomWatch:
    """Shows where nothing hangs over a camera's water, from each radar's last seconds.

    A camera sees the water under a bridge, and one scan of a radar has only a few returns along the bridge.
    """

    def __init__(self, rig: Rig) -> None:
        self._rig = rig
        self._scans: dict[str, deque[_Scan]] = {}

    def add(self, coverage: Sequence[Coverage], measurements: Sequence[Measurements], now_s: float) -> None:
        if not self._rig.air_draught_m:
            return
        self._scans = {name: s for name, s in self._scans.items() if now_s - s[-1].coverage.time_s < _WATCH_S}
        for scan in _radar_scans(coverage, measurements):
            scans = self._scans.setdefault(scan.coverage.sensor, deque())
            after_outage = scans and scan.coverage.time_s - scans[-1].coverage.time_s > OUTAGE_S
            if after_outage or scan.coverage.sector.silent:
                scans.clear()
            scans.append(scan)
            while len(scans) > 1 and scan.coverage.time_s - scans[1].coverage.time_s >= _WATCH_S:
                scans.popleft()

    def flags(self, raster: Raster, window: Window) -> Bytes:
        """HEADROOM where a radar has watched for long enough, with no return in front of the cell in that time.

        Near the radar it is UNDER_CONE instead, since a low bridge could be above the beam.
        """
        flags = np.full(shape_of(window), 0 if self._rig.air_draught_m else HEADROOM, np.uint8)
        for name, scans in self._scans.items():
            first, last = scans[0].coverage, scans[-1].coverage
            height_m = self._rig.sensors[name].body_from_sensor.translation_m[2]
            cone_m = max((self._rig.air_draught_m or 0.0) - height_m, 0.0) / math.tan(_BEAM_TOP_RAD)
            near_m = np.array([cone_m + raster.resolution_m])
            under_cone = wedge(raster, window, last.position_m, last.sector, near_m)
            flags |= under_cone * UNDER_CONE
            if last.time_s - first.time_s >= _WATCH_S:
                was_under_cone = wedge(raster, window, first.position_m, first.sector, near_m)
                was_in_view = _before_returns(raster, window, first, np.empty((2, 0))) & ~was_under_cone
                is_clear = _before_returns(raster, window, last, np.hstack([scan.returns_m for scan in scans]))
                flags |= (was_in_view & is_clear & ~under_cone) * HEADROOM
        return flags


def _radar_scans(coverage: Sequence[Coverage], measurements: Sequence[Measurements]) -> Iterator[_Scan]:
    for each in coverage:
        if each.sector.small_obstacle_range_m and each.sector.half_width_rad:
            returns_m = [
                scan.returns_m[:2].compress(~scan.is_clutter, axis=1) + scan.viewpoint.position_m[:, None]
                for scan in measurements
                if scan.viewpoint.sensor == each.sensor
            ]
            yield _Scan(each, np.hstack(returns_m))


def _before_returns(raster: Raster, window: Window, radar: Coverage, returns_m: Floats) -> Bytes:
    clear_m = np.full(_BEARINGS, radar.sector.small_obstacle_range_m, np.float64)
    x_m, y_m = returns_m - radar.position_m[:, None]
    bearings = ((np.arctan2(y_m, x_m) / math.tau + 0.5) * _BEARINGS).astype(int)
    np.minimum.at(clear_m, bearings % _BEARINGS, np.hypot(x_m, y_m) - _MARGIN_M)
    return wedge(raster, window, radar.position_m, radar.sector, least_round(clear_m, 1))
