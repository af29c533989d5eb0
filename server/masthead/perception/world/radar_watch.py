"""Finds the cells in which a radar looks and has no return."""

import math
from collections.abc import Sequence

import numpy as np

from masthead.geometry import Bytes
from masthead.perception.coverage import Coverage
from masthead.perception.measurements import Measurements
from masthead.perception.world.painting import wedge
from masthead.perception.world.raster import Raster, Window, least_round, shape_of

_BEARINGS = 180
_MARGIN_M = 1.5


def clear_by_radar(
    raster: Raster, coverage: Sequence[Coverage], measurements: Sequence[Measurements], window: Window
) -> Bytes:
    """1 for each of the window's cells that is nearer than any return on its bearing or beside it.

    This frees no water by itself, since a radar misses wood, rubber and people.
    """
    is_clear = np.zeros(shape_of(window), np.uint8)
    for each in coverage:
        if each.sector.small_obstacle_range_m and each.sector.half_width_rad:
            clear_m = np.full(_BEARINGS, each.sector.small_obstacle_range_m, np.float64)
            for scan in (scan for scan in measurements if scan.viewpoint.sensor == each.sensor):
                x_m, y_m = scan.returns_m[:2].compress(~scan.is_clutter, axis=1)
                bearings = ((np.arctan2(y_m, x_m) / math.tau + 0.5) * _BEARINGS).astype(int)
                np.minimum.at(clear_m, bearings % _BEARINGS, (np.hypot(x_m, y_m) - _MARGIN_M).astype(np.float64))
            is_clear |= wedge(raster, window, each.position_m, each.sector, least_round(clear_m, 1))
    return is_clear
