"""The two clustering stages, from returns above the water to labelled objects."""

from collections.abc import Sequence

import numpy as np

from masthead.geometry import Floats, Ints
from masthead.perception.camera import Band, in_any_band
from masthead.perception.config import PerceptionConfig
from masthead.perception.kernels import take
from masthead.perception.lidar.borders import find_borders
from masthead.perception.lidar.convex_parts import ConvexParts
from masthead.perception.lidar.joins import join_pieces
from masthead.perception.lidar.levelling import MAX_RANGE_M, LevelledScan
from masthead.perception.lidar.links import link
from masthead.perception.lidar.pattern import Spacing
from masthead.perception.lidar.piece_stats import measure_pieces
from masthead.perception.lidar.pieces import relabel, solid_pieces
from masthead.perception.lidar.rain import RainFilter
from masthead.perception.lidar.returns import Returns
from masthead.perception.lidar.table import build_table
from masthead.perception.lidar.unassigned import assign_to_surfaces, gather_sparse
from masthead.perception.lidar.water import Water
from masthead.perception.proximity import ProximityGrid


class Clusterer:
    """Clusters returns into objects.

    Labels count from 0, and clutter gets -1. In stage one, returns in a horizon band link over a longer distance.
    """

    def __init__(self, range_sigma_m: float, upside_down: bool, config: PerceptionConfig) -> None:
        self._touching_m, self._parts = config.touching_m, ConvexParts(config.outline_water_m2)
        self._rain = RainFilter()
        self._noise_m = 3 * range_sigma_m
        self._down = 1 if upside_down else -1
        self._coarse = ProximityGrid(near_m=0.5, growth_m=0.02, max_range_m=MAX_RANGE_M)
        self._footprints = ProximityGrid(near_m=0.12, growth_m=0.0007, max_range_m=MAX_RANGE_M)

    def stage_one(self, returns: Returns, bands: Sequence[Band] = ()) -> tuple[Ints, int]:
        return self._coarse.label(self._coarse.cells(returns.points_m), in_any_band(bands, returns.points_m))

    def both_stages(
        self, scan: LevelledScan, returns: Returns, spacing: Spacing, water: Water, bands: Sequence[Band] = ()
    ) -> tuple[Ints, Floats]:
        """The labels, and for each label the length of the object that it was cut from, or 0."""
        table = build_table(returns, spacing)
        points_m = table.points_m
        cells = self._coarse.cells(points_m)
        clusters, _ = self._coarse.label(cells, in_any_band(bands, points_m))

        linked, count = link(table, clusters, self._noise_m)
        pieces, count = solid_pieces(table, linked, count, self._footprints)
        lone = assign_to_surfaces(table, pieces, count, cells, self._coarse)
        sparse = self._rain.without_drops(table, pieces, count, lone, scan.scanner_m, scan.time_s)
        count = gather_sparse(pieces, count, sparse, clusters, linked)
        if count > 1:
            borders, feet = find_borders(table, pieces, count, self._down, self._coarse, cells)
            stats = measure_pieces(points_m, pieces, feet, water.plane)
            parent = join_pieces(borders, stats, table.spacing, -float(water.plane[2]), self._touching_m)
            pieces, count = relabel(pieces, np.ones(count, np.bool_), parent)
        whole_lengths_m = self._parts.cut(table, pieces, count, water.plane, self._down)
        return take(pieces, table.representative), whole_lengths_m
