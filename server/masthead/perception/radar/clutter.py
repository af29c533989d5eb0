"""Tells a radar's sea clutter and false alarms from small things, whose returns come again."""

from collections import deque

import numpy as np

from masthead.geometry import Flags, Floats, Floats32
from masthead.jit import kernel_no_alloc
from masthead.perception.measurements import Viewpoint

_SEA_CLUTTER_RANGE_M = 40.0  # further out the beam grazes the waves, and a lone return is worth keeping
_WEAK_DB = 3.0  # below the median power of the returns that are not alone in their cluster
_RECURRENCE_M, _RECURRENCE_SCANS = 1.0, 2


class RecentScans:
    """Remembers where one radar's last scans had returns."""

    def __init__(self) -> None:
        self._scans_m: deque[Floats] = deque(maxlen=_RECURRENCE_SCANS)  # each (2, n) in world, by rising x

    def __len__(self) -> int:
        return len(self._scans_m)

    def find_new(self, points_m: Floats32, is_lone: Flags, viewpoint: Viewpoint) -> Flags:
        """Flags the lone returns that the last scans had none near, and then remembers this scan."""
        in_world_m, is_new = points_m[:2] + viewpoint.position_m[:, None], is_lone.copy()
        reach_m = np.maximum(_RECURRENCE_M, viewpoint.bearing_sigma_rad * np.hypot(points_m[0], points_m[1]))
        for earlier_m in self._scans_m:
            _clear_recurring(in_world_m, reach_m, earlier_m, is_new)
        self._scans_m.append(in_world_m.take(in_world_m[0].argsort(), axis=1))
        return is_new


@kernel_no_alloc
def _clear_recurring(places: Floats, reaches: Floats32, earlier: Floats, is_new: Flags) -> None:
    for k in range(len(is_new)):
        if not is_new[k]:
            continue
        x, y, reach = places[0, k], places[1, k], reaches[k] * 1.0
        at, stop = 0, earlier.shape[1]
        while at < stop:  # Bisection finds the first that is within reach along x.
            middle = (at + stop) // 2
            at, stop = (middle + 1, stop) if earlier[0, middle] < x - reach else (at, middle)
        while is_new[k] and at < earlier.shape[1] and earlier[0, at] <= x + reach:
            dx, dy = earlier[0, at] - x, earlier[1, at] - y
            is_new[k], at = dx * dx + dy * dy > reach * reach, at + 1


def sea_clutter(points_m: Floats32, is_lone: Flags, power_db: Floats) -> Flags:
    """Flags returns that are alone, weak and near. So is a small buoy's, but that recurs."""
    clutter: Flags = is_lone & (np.hypot(points_m[0], points_m[1]) < _SEA_CLUTTER_RANGE_M)
    if np.count_nonzero(clutter):
        others_db = power_db[~is_lone]
        sorted_db = np.sort(others_db if len(others_db) else power_db)
        median_db = (sorted_db[(len(sorted_db) - 1) // 2] + sorted_db[len(sorted_db) // 2]) / 2
        clutter &= power_db < median_db - _WEAK_DB
    return clutter
