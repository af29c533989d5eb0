"""The recent returns of a radar that has no Doppler. One scan shows too little of a ship, so scans are pooled."""

import math
from collections import deque
from typing import NamedTuple

import numpy as np

from masthead.perception.coverage import Sector
from masthead.perception.measurements import Measurements, Viewpoint
from masthead.perception.vectors import Vectors

_POOL_S, _POOLS, _MEMORY_S = 0.48, 8, 12.0  # A pool spans half a second, though the scans' times jitter.


class Pool(NamedTuple):
    """The returns of some scans in a row, without clutter."""

    time_s: float
    """The mean of the scans' times."""
    places_m: Vectors
    viewpoint: Viewpoint
    sector: Sector
    """This and the viewpoint are the last scan's."""


class RadarHistory:
    def __init__(self) -> None:
        self.pools: deque[Pool] = deque(maxlen=_POOLS)
        self._scans: list[tuple[float, Vectors]] = []
        self._pooled_s = -math.inf

    def add(self, scan: Measurements, sector: Sector) -> None:
        view, (x_m, y_m) = scan.viewpoint, scan.returns_m[:2, ~scan.is_clutter]
        self._scans.append((view.time_s, x_m + 1j * y_m.astype(np.float64) + complex(*view.position_m)))
        if view.time_s - self._pooled_s < _POOL_S:
            return
        times_s, places_m = zip(*self._scans, strict=True)
        self.pools.append(Pool(sum(times_s) / len(times_s), np.concatenate(places_m), view, sector))
        self._scans, self._pooled_s = [], view.time_s
        while self.pools and view.time_s - self.pools[0].time_s > _MEMORY_S:
            self.pools.popleft()
