"""Finds the azimuths that a spinning LiDAR's organized cloud covers, where packets were lost.

Such a cloud has a point for every beam. A beam that hit nothing has no position, but it has its column's time. A beam
whose packet was lost has neither.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from masthead.geometry.arrays import Floats, Floats32

_MIN_LOST_COLUMNS = 4  # The first column's time is 0 too.
_GAP_COLUMNS = 3.0
_SAMPLED_SHARES = 0.21, 0.53, 0.87  # of the cloud; none begins a row, which is where the first column lies
_FITTED_RETURNS = 2000
_MAX_BEAM_OFFSET_RAD = math.radians(15)  # The beams of one column point up to 11 degrees to its sides.


def swept_arcs_rad(xyz_m: Floats32, times: NDArray[Any]) -> Floats32 | None:
    """The arcs (k, 2) that were received, or None if the cloud shows no loss. `times` may be in any unit."""
    is_timed = times != 0
    untimed_count = len(times) - int(np.count_nonzero(is_timed))
    if not len(times) / 2000 < untimed_count < len(times) or _is_one_column(untimed_count, times):
        return None
    returned = np.isfinite(xyz_m[:, 0]) & ((xyz_m[:, 0] != 0) | (xyz_m[:, 1] != 0))
    if not (is_timed & ~returned).any():  # Some drivers give no time to any beam that hit nothing.
        return None
    columns = np.unique(times[is_timed])
    lost_count = np.count_nonzero(~is_timed & ~returned) * len(columns) / (len(times) - untimed_count)
    if lost_count < _MIN_LOST_COLUMNS or len(columns) < 2:
        return None

    # Times become column numbers. All columns together make one turn.
    step = float(np.median(np.diff(columns)))
    numbers = (columns - columns[0]) / step
    picks = np.flatnonzero(returned & is_timed)
    picks = picks[:: 1 + len(picks) // _FITTED_RETURNS]
    turn_per_column_rad = math.tau / (len(columns) + lost_count)
    azimuths_rad = np.arctan2(xyz_m[picks, 1], xyz_m[picks, 0])
    fit = _fit_turn((times[picks] - columns[0]) / step * turn_per_column_rad, azimuths_rad)
    if fit is None:
        return np.empty((0, 2), np.float32)
    direction, first_rad, offset_rad = fit
    gaps = np.flatnonzero(np.diff(numbers) > _GAP_COLUMNS)
    runs = np.column_stack([numbers[np.append(0, gaps + 1)] - 0.5, numbers[np.append(gaps, -1)] + 0.5])
    arcs_rad = np.sort(first_rad + direction * runs * turn_per_column_rad) + np.array([offset_rad, -offset_rad])
    swept_rad: Floats32 = arcs_rad[arcs_rad[:, 1] > arcs_rad[:, 0]].astype(np.float32)
    return swept_rad


def _is_one_column(count: int, times: NDArray[Any]) -> bool:
    """Whether so many points are too few for two columns. A few columns are counted, which spares sorting the cloud."""
    sampled = (times[int(share * len(times))] for share in _SAMPLED_SHARES)
    return all(time != 0 and count < 2 * np.count_nonzero(times == time) for time in sampled)


def _fit_turn(turned_rad: Floats, azimuths_rad: Floats32) -> tuple[int, float, float] | None:
    """The direction of the turn, its first azimuth, and how far beams lie from their columns. None if unsure."""
    fits = []
    for direction in (1, -1) if len(turned_rad) else ():
        starts = np.exp(1j * (azimuths_rad - direction * turned_rad))
        first_rad = float(np.angle(starts.sum()))
        fits.append((float(np.abs(np.angle(starts * np.exp(-1j * first_rad))).max()), direction, first_rad))
    if not fits or not min(fits)[0] < min(_MAX_BEAM_OFFSET_RAD, max(fits)[0] / 2):
        return None
    offset_rad, direction, first_rad = min(fits)
    return direction, first_rad, offset_rad
