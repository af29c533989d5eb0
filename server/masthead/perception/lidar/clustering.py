"""The two clustering stages, from returns above the water to labelled objects."""

import math

from masthead.geometry import Flags, Floats, Ints
from masthead.perception.lidar.bays import cut_bays
from masthead.perception.lidar.joins import join_pieces
from masthead.perception.lidar.leftovers import place_leftovers
from masthead.perception.lidar.levelling import MAX_RANGE_M
from masthead.perception.lidar.links import build_table, link
from masthead.perception.lidar.returns import Returns
from masthead.perception.proximity import ProximityGrid

_SURE_RETURNS = 8  # an obstacle that gives this many leaves a solid piece even with dropouts
_MIN_SPARSE_RANGE_M = 12.0  # rain and spray return from nearer than this


class Clusterer:
    def __init__(self, range_sigma_m: float, smallest_obstacle_m: float, upside_down: bool) -> None:
        self._noise_m = 3 * range_sigma_m
        self._smallest_obstacle_m = smallest_obstacle_m
        self._upside_down = upside_down
        self._coarse = ProximityGrid(near_m=0.5, growth_m=0.02, max_range_m=MAX_RANGE_M)
        self._footprints = ProximityGrid(near_m=0.12, growth_m=0.0007, max_range_m=MAX_RANGE_M)

    def stage_one(self, returns: Returns, wide: Flags | None = None) -> tuple[Ints, int]:
        return self._coarse.label(self._coarse.cells(returns.points_m), wide)

    def both_stages(self, returns: Returns, spacing_rad: Floats, wide: Flags | None = None) -> tuple[Ints, int]:
        """Labels from 0 and their count. Clutter gets -1. Returns flagged `wide` reach further in stage one."""
        cells = self._coarse.cells(returns.points_m)
        clusters, _ = self._coarse.label(cells, wide)
        table = build_table(returns, spacing_rad)
        pieces, count = link(returns, table, clusters, spacing_rad, self._noise_m)
        labels, count = join_pieces(returns, table, pieces, count, self._footprints, self._upside_down)
        count = place_leftovers(
            returns.points_m,
            labels,
            count,
            clusters=clusters,
            cells=cells,
            grid=self._coarse,
            sparse_from_m=self._sparse_from_m(spacing_rad),
        )
        return labels, cut_bays(returns, labels, count)

    def _sparse_from_m(self, spacing_rad: Floats) -> float:
        """The range beyond which the smallest obstacle may give too few returns to be told from rain."""
        range_m = self._smallest_obstacle_m / math.sqrt(_SURE_RETURNS * spacing_rad[0] * spacing_rad[1])
        return max(range_m, _MIN_SPARSE_RANGE_M)
