"""The map of obstacles. A cell keeps its evidence and the heights of its returns, until it is seen to be empty."""

import math

import numpy as np

from masthead.geometry import Bytes, Flags, Floats, Ints
from masthead.jit import kernel_no_alloc
from masthead.perception.coverage import Beams, Coverage, Shadows
from masthead.perception.kernels import f32
from masthead.perception.measurements import Measurements, Shape
from masthead.perception.world.beams import Optics
from masthead.perception.world.marking import mark_cells, mark_coarse, mark_dense
from masthead.perception.world.missing import cast_shadows, miss_by_beams, miss_heightless
from masthead.perception.world.obstacle_layers import (
    AWASH,
    FAINT,
    FOAM_M,
    HAS_CLUTTER,
    IN_SIGHT,
    MIN_MISSES,
    PASSING,
    REMEMBERED,
    REMEMBERED_SCORE,
    SOLID,
    ZERO_CM,
    ObstacleLayers,
)
from masthead.perception.world.raster import Raster, Stroke, Window, grow, marked_cells, shift, ticks, turn
from masthead.perception.world.sight import CERTAIN

_WIDENED_S = 0.5
_FADE_S, _FADE_BEYOND_M = 3.0, 10.0  # Nearer than this, a thing can be under a radar's beam or a camera's view.
_SOLID_SCORE = 3


class ObstacleMap:
    """For each frame, call `begin`, then `mark` for each sample, then `tally`, then the methods that miss."""

    def __init__(self, raster: Raster) -> None:
        self._raster = raster
        self._stack = raster.layers(len(ObstacleLayers._fields))
        self._layers = ObstacleLayers(*self._stack.reshape(len(self._stack), -1))
        self.sensors = self._stack[-1]
        self.hits = raster.flags()
        self._cells: Ints = np.empty(0, np.intp)

    def shift(self, dx: int, dy: int) -> None:
        shift(self._stack, 0, self._raster.side, dx, dy)

    def turn(self, rotation: Floats) -> None:
        turn(self._stack, rotation)

    def forget(self) -> None:
        self._stack.fill(0)

    def begin(self, elapsed_ticks: int) -> None:
        self.hits.fill(0)
        _age(self._layers, marked_cells(self._layers.life), elapsed_ticks)

    def mark(
        self, measured: Measurements, coverage: Coverage | None, sensor: int, hold_s: float, period_s: float
    ) -> None:
        """Marks a sample's returns. They count as in sight for `hold_s`."""
        view, raster, hits = measured.viewpoint, self._raster, self.hits.reshape(-1)
        (x, y), lasts = raster.cells(view.position_m), bool(coverage and coverage.shows_absence)
        stamp = ticks(hold_s), max(ticks(period_s / 2), 1), sensor
        if measured.dense:
            surface = np.zeros(4, f32)
            if coverage and coverage.beams:
                surface[:3], surface[3] = coverage.beams.surface.plane, coverage.beams.surface.tilt_error_rad
            mark_dense(
                self._layers, hits, raster.side, measured.returns_m, measured.is_clutter, measured.is_solid,
                f32(x), f32(y), f32(1 / raster.resolution_m), surface, lasts, stamp,
            )  # fmt: skip
        elif measured.returns_m.size:
            sigmas = float(view.range_sigma_m), float(view.bearing_sigma_rad)
            mark_coarse(
                self._layers, hits, raster.side, measured.returns_m, measured.is_clutter,
                x, y, 1 / raster.resolution_m, sigmas, FAINT if lasts else PASSING, stamp,
            )  # fmt: skip
            # A reported vessel has only one return, at its centre.
            if hulls := [Stroke(each.outline_m) for each in measured.observations if each.shape is Shape.BOX]:
                mark_cells(self._layers, hits, marked_cells(raster.paint(hulls)), PASSING, stamp)

    def mark_cells(self, occupied: Flags, sensor: int, hold_s: float) -> None:
        cells = marked_cells(occupied)
        mark_cells(self._layers, self.hits.reshape(-1), cells, FAINT, (ticks(hold_s), 0, sensor))

    def tally(self, scatter_m: float) -> None:
        """Scores the hits. If the position scatters, they land in other cells each time, so each is widened by that."""
        if radius := round(scatter_m / self._raster.resolution_m):
            is_solid = self.hits == SOLID
            sensors = grow(np.where(is_solid, self.sensors + 1, 0), radius)
            for sensor in np.unique(self.sensors[is_solid]).tolist():
                self.mark_cells((sensors == sensor + 1) & (self.hits < FAINT), sensor, _WIDENED_S)
        self._cells = marked_cells(self._layers.life)
        _tally(self._layers, self.hits.reshape(-1), self._cells)

    def miss_by_beams(self, scanner_m: Floats, beams: Beams, obstacle_m: float) -> int:
        """Counts the beams that passed where returns were. Returns in how many cells a plain thing was missed.

        Silent beams empty nothing, since the scanner may be blind.
        """
        x, y = self._raster.cells(scanner_m)
        return miss_by_beams(
            self._layers, self.hits.reshape(-1), self._cells, self._raster.side, x, y, f32(self._raster.resolution_m),
            Optics.of(beams), beams.shadows, f32(obstacle_m), f32(beams.reach_m), beams.sees_m,
            not beams.silent,
        )  # fmt: skip

    def miss_by_water(self, is_water: Flags) -> None:
        """Counts against what has no heights, where a camera sees water."""
        self._miss_heightless(self._cells[is_water.reshape(-1)[self._cells]], CERTAIN // MIN_MISSES)

    def fade(self, coverage: Coverage, sensor: int, period_s: float) -> None:
        """Counts against what has no heights, where the sensor that found it looks and finds nothing."""
        cells, sector = self._cells[self._layers.sensor[self._cells] == sensor], coverage.sector
        (rows, columns), (x, y) = np.divmod(cells, self._raster.side), self._raster.cells(coverage.position_m) - 0.5
        offsets_m = (columns - x + 1j * (rows - y)) * (self._raster.resolution_m * np.exp(-1j * sector.middle_rad))
        in_view = (np.abs(np.angle(offsets_m)) < sector.half_width_rad) & (np.abs(offsets_m) > _FADE_BEYOND_M)
        self._miss_heightless(cells[in_view], math.ceil(CERTAIN * min(period_s / _FADE_S, 1 / MIN_MISSES)))

    def release(self, moving: Flags) -> None:
        """Stops remembering these cells, since what hit them is under way."""
        cells = self._cells[moving.reshape(-1)[self._cells]]
        self._layers.score[cells] = self._layers.low[cells] = self._layers.high[cells] = 0

    def above_foam(self, window: Window) -> Flags:
        """Which of the window's cells hold something that is higher than a wake's foam."""
        return self._layers.high.reshape(self.hits.shape)[window] > ZERO_CM + 100 * FOAM_M

    def states(self) -> Bytes:
        """Each cell's HAS_CLUTTER, IN_SIGHT and REMEMBERED bits."""
        states = self._raster.flags()
        _states(self._layers, self._cells, states.reshape(-1))
        return states

    def with_remembered(self, shadows: Shadows, scanner_m: Floats) -> Shadows:
        """Adds the shadows of remembered things, which one scan's beams may pass over, under or between."""
        (x, y), blocked_m, hidden_m = self._raster.cells(scanner_m), shadows.blocked_m.copy(), shadows.hidden_m.copy()
        cast_shadows(
            self._layers, self._cells, self._raster.side, x, y, f32(self._raster.resolution_m), blocked_m, hidden_m
        )
        return shadows._replace(blocked_m=blocked_m, hidden_m=hidden_m)

    def _miss_heightless(self, cells: Ints, evidence: int) -> None:
        miss_heightless(self._layers, self.hits.reshape(-1), cells, evidence)


@kernel_no_alloc
def _age(layers: ObstacleLayers, cells: Ints, elapsed: int) -> None:
    life, in_sight, clutter, score, misses, low, high, _ = layers
    for cell in cells:
        in_sight[cell], clutter[cell] = max(in_sight[cell] - elapsed, 0), max(clutter[cell] - elapsed, 0)
        life[cell] = max(life[cell] - elapsed, score[cell] >= REMEMBERED_SCORE, in_sight[cell], clutter[cell])
        if not life[cell]:
            score[cell] = misses[cell] = low[cell] = high[cell] = 0


@kernel_no_alloc
def _tally(layers: ObstacleLayers, hits: Bytes, cells: Ints) -> None:
    score, misses = layers.score, layers.misses
    for cell in cells:
        if hits[cell] >= AWASH:
            score[cell] = min(score[cell] + (_SOLID_SCORE if hits[cell] == SOLID else 1), REMEMBERED_SCORE)
            misses[cell] = 0


@kernel_no_alloc
def _states(layers: ObstacleLayers, cells: Ints, states: Bytes) -> None:
    in_sight, clutter, score = layers.in_sight, layers.clutter, layers.score
    for cell in cells:
        is_remembered = score[cell] >= REMEMBERED_SCORE
        states[cell] = HAS_CLUTTER * (clutter[cell] > 0) + IN_SIGHT * (in_sight[cell] > 0) + REMEMBERED * is_remembered
