"""Tells drops of rain and spray from small things. Both give lone returns, but only a thing stays in its place."""

from collections import deque

import numpy as np

from masthead.geometry import Floats, Floats32, Ints
from masthead.jit import kernel_no_alloc
from masthead.perception.kernels import f32, u32
from masthead.perception.lidar.returns import gather
from masthead.perception.lidar.table import Table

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

    def without_drops(
        self, table: Table, pieces: Ints, count: int, lone: Ints, scanner_m: Floats, time_s: float
    ) -> Ints:
        """Those of the `lone` returns that are no drops. They are given by index, and are in none of the pieces."""
        points_m, ranges_m = table.points_m, table.ranges_m
        top_m = _MAX_DROP_HEIGHT_M - scanner_m[2]
        reach_m = _reach(points_m[2], ranges_m, lone, top_m, np.zeros(_BANDS, np.int32))
        if self._recent and self._recent[-1][0] == time_s:
            self._recent.pop()
        if len(near := (ranges_m.take(lone) < reach_m).nonzero()[0]):
            recurrences, near_m = np.zeros(len(near), np.int32), gather(points_m, lone[near[:_MAX_POINTS]])
            for _, then_m, earlier_m in list(self._recent)[-_SCANS:]:
                _count_recurrences(near_m, scanner_m - then_m, earlier_m, recurrences)
            is_raining = reach_m > SPRAY_RANGE_M or len(near) > _SHOWER
            is_kept = np.ones(len(lone), np.bool_)
            is_kept[near] = recurrences >= (_SCANS if is_raining else _CLEAR_RECURRENCES)
            lone = lone.compress(is_kept)
        small = np.empty(_MAX_POINTS, np.int32)
        small = small[: _find_small(ranges_m, pieces, reach_m, np.zeros(count + 1, np.int32), small)]
        self._recent.append((time_s, scanner_m, gather(points_m, small)))
        return lone


@kernel_no_alloc
def _reach(heights: Floats32, ranges: Floats32, lone: Ints, top: float, bands: Ints) -> float:
    """How far drops reach."""
    for i in lone:
        bands[min(int(ranges[i] / _BAND_M), _BANDS - 1)] += heights[i] < f32(top)
    band = int(SPRAY_RANGE_M / _BAND_M) - 2
    while band < _BANDS and bands[band] >= _CROWD:
        band += 1
    return SPRAY_RANGE_M if band < SPRAY_RANGE_M / _BAND_M else (band + 1) * _BAND_M


@kernel_no_alloc
def _find_small(ranges: Floats32, pieces: Ints, reach: float, sizes: Ints, small: Ints) -> int:
    """Lists the returns within reach that are lone or in a small piece, while there is room. Returns their number."""
    for piece in pieces:
        if sizes[u32(piece + 1)] < _SMALL_POINTS:  # Counting on would make each return wait for the last.
            sizes[u32(piece + 1)] += 1
    sizes[0], count = 0, 0
    for i in range(len(pieces)):
        small[u32(count)] = i
        count += (ranges[i] < f32(reach)) & (sizes[u32(pieces[i] + 1)] < _SMALL_POINTS)
        if count == len(small):
            break
    return count


@kernel_no_alloc
def _count_recurrences(points: Floats32, shift: Floats, earlier: Floats32, counts: Ints) -> None:
    xs, ys, zs = earlier[0], earlier[1], earlier[2]
    for i in range(points.shape[1]):
        x, y, z = points[0, i] + f32(shift[0]), points[1, i] + f32(shift[1]), points[2, i] + f32(shift[2])
        is_near = False
        for j in range(len(xs)):
            dx, dy, dz = xs[j] - x, ys[j] - y, zs[j] - z
            is_near |= dx * dx + dy * dy + dz * dz < f32(_SAME_PLACE_M**2)
        counts[i] += is_near
