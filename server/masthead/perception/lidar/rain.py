"""Tells drops of rain and spray from small things. Both give lone returns, but only a thing stays in its place."""

from collections import deque

import numpy as np

from masthead.geometry import Flags, Floats, Floats32, Ints
from masthead.jit import kernel
from masthead.perception.kernels import f32

SPRAY_RANGE_M = 12.0
"""Within this, a lone return must recur even in clear weather."""

_BAND_M, _BANDS, _CROWD = 4.0, 64, 12  # It rains as far out as each band of range has this many lone returns.
_SHOWER = 80  # It also rains if there are this many within the range of spray.
_MAX_DROP_HEIGHT_M = 3.0  # Higher lone returns are as likely from rigging or leaves.
_SAME_PLACE_M = 0.3
_SCANS, _CLEAR_RECURRENCES = 4, 2  # In rain, a return must have come in all of these scans.
_SMALL_POINTS, _MAX_POINTS = 20, 2000


class RainFilter:
    def __init__(self) -> None:
        self._recent: deque[tuple[float, Floats, Floats32]] = deque(maxlen=_SCANS + 1)

    def find_drops(
        self, points_m: Floats32, ranges_m: Floats32, pieces: Ints, scanner_m: Floats, time_s: float
    ) -> Flags:
        """Flags the drops among the returns whose piece is -1. The points (3, n) are measured from the scanner."""
        reach_m, lone, small_m = _survey(points_m, ranges_m, pieces, f32(_MAX_DROP_HEIGHT_M - scanner_m[2]))
        if self._recent and self._recent[-1][0] == time_s:
            self._recent.pop()
        recurrences, lone_m = np.zeros(len(lone), np.int32), points_m[:, lone[:_MAX_POINTS]]
        for _, then_m, earlier_m in list(self._recent)[-_SCANS:] if len(lone) else ():
            _count_recurrences(
                np.ascontiguousarray(lone_m + (scanner_m - then_m).astype(f32)[:, None]), earlier_m, recurrences
            )
        self._recent.append((time_s, scanner_m, small_m))
        is_drop = np.zeros(len(pieces), np.bool_)
        is_raining = reach_m > SPRAY_RANGE_M or len(lone) > _SHOWER
        is_drop[lone] = recurrences < (_SCANS if is_raining else _CLEAR_RECURRENCES)
        return is_drop


@kernel
def _survey(points: Floats32, ranges: Floats32, pieces: Ints, top: np.float32) -> tuple[float, Ints, Floats32]:
    """How far drops reach. Within that, the indices of the lone returns, and the points of all small pieces."""
    bands, sizes = np.zeros(_BANDS, np.int32), np.zeros(len(pieces) + 1, np.int32)
    for i in range(len(pieces)):
        sizes[pieces[i] + 1] += 1
        if pieces[i] < 0 and points[2, i] < top:
            bands[min(int(ranges[i] / _BAND_M), _BANDS - 1)] += 1
    sizes[0], band = 0, int(SPRAY_RANGE_M / _BAND_M) - 2
    while band < _BANDS and bands[band] >= _CROWD:
        band += 1
    reach = SPRAY_RANGE_M if band < SPRAY_RANGE_M / _BAND_M else (band + 1) * _BAND_M
    near = np.flatnonzero(ranges < reach)
    small = near[sizes[pieces[near] + 1] < _SMALL_POINTS][:_MAX_POINTS]
    return reach, near[pieces[near] < 0], np.ascontiguousarray(points[:, small])


@kernel
def _count_recurrences(points: Floats32, earlier: Floats32, counts: Ints) -> None:
    xs, ys, zs = earlier[0], earlier[1], earlier[2]
    for i in range(points.shape[1]):
        x, y, z, is_near = points[0, i], points[1, i], points[2, i], False
        for j in range(len(xs)):
            is_near |= (xs[j] - x) ** 2 + (ys[j] - y) ** 2 + (zs[j] - z) ** 2 < f32(_SAME_PLACE_M**2)
        counts[i] += is_near
