"""The map of obstacles. A cell keeps its evidence and the heights of its returns, until it is seen to be empty."""

import cmath
import math

import numpy as np

from masthead.geometry import Bytes, Flags, Floats
from masthead.jit import kernel_no_alloc
from masthead.perception.coverage import Beams, Coverage, Shadows
from masthead.perception.kernels import f32, u32
from masthead.perception.measurements import Measurements, Shape
from masthead.perception.world.beams import Optics
from masthead.perception.world.marking import mark_cells, mark_coarse, mark_dense
from masthead.perception.world.missing import cast_shadows, fade, miss_by_beams, miss_by_water
from masthead.perception.world.obstacle_layers import (
    AWASH,
    CELL,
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
from masthead.perception.world.painting import Stroke, paint
from masthead.perception.world.raster import Raster, RollingLayers, Window, grow, intp, ticks, turn
from masthead.perception.world.sight import CERTAIN

_WIDENED_S = 0.5
_FADE_S, _FADE_BEYOND_M = 3.0, 10.0  # Nearer than this, a thing can be under a radar's beam or a camera's view.
_SOLID_SCORE = 3


class ObstacleMap:
    """For each frame, call `begin`, then `mark` for each sample, then `tally`, then the methods that miss."""

    def __init__(self, raster: Raster) -> None:
        self._raster = raster
        self._cells = RollingLayers(1, raster.side, CELL)
        self.hits = raster.flags()
        live, live_count = np.empty(raster.side**2, np.int32), np.zeros(1, np.intp)
        self.layers = ObstacleLayers(self._cells.flat, self.hits.reshape(-1), live, live_count, raster.side)

    def shift(self, dx: int, dy: int) -> None:
        """`begin` must follow. It drops the cells that have left the raster."""
        self._cells.shift(dx, dy)
        self.layers = ObstacleLayers(self._cells.flat, *self.layers[1:])
        self.layers.live[: self.layers.live_count[0]] -= dy * self._raster.side + dx

    def turn(self, rotation: Floats) -> None:
        turn((self._cells.squares[0][name] for name in CELL.names or ()), rotation)
        live = np.flatnonzero(self._cells.flat["life"])
        self.layers.live[: len(live)], self.layers.live_count[0] = live, len(live)

    def forget(self) -> None:
        self._cells.clear()
        self.layers.live_count[0] = 0

    def begin(self, elapsed_ticks: int) -> None:
        self.hits.fill(0)
        _age(self.layers, elapsed_ticks)

    def mark(
        self, measured: Measurements, coverage: Coverage | None, sensor: int, hold_s: float, period_s: float
    ) -> None:
        """Marks a sample's returns. They count as in sight for `hold_s`."""
        view, raster, returns_m = measured.viewpoint, self._raster, measured.returns_m
        (x, y), lasts = raster.locate(view.position_m), bool(coverage and coverage.shows_absence)
        stamp = ticks(hold_s), max(ticks(period_s / 2), 1), sensor
        if measured.dense:
            surface = coverage.beams.surface if coverage and coverage.beams else None
            water = (*surface.plane.tolist(), surface.tilt_error_rad) if surface else (0, 0, 0, 0)
            numbers, scratch = np.array([x, y, 1 / raster.resolution_m, *water], f32), np.empty(returns_m.shape, "i4")
            mark_dense(self.layers, returns_m, measured.is_clutter, measured.is_solid, numbers, lasts, stamp, scratch)
        elif returns_m.size:
            sigmas, hit = (float(view.range_sigma_m), float(view.bearing_sigma_rad)), FAINT if lasts else PASSING
            mark_coarse(self.layers, returns_m, measured.is_clutter, x, y, 1 / raster.resolution_m, sigmas, hit, stamp)
            # A reported vessel has only one return, at its centre.
            if hulls := [Stroke(each.outline_m) for each in measured.observations if each.shape is Shape.BOX]:
                mark_cells(self.layers, paint(raster, hulls) > 0, 0, PASSING, stamp)

    def mark_cells(self, window: Window, occupied: Flags, sensor: int, hold_s: float) -> None:
        """Marks the window's cells that are `occupied`."""
        first = window[0].start * self._raster.side + window[1].start
        mark_cells(self.layers, occupied, first, FAINT, (ticks(hold_s), 0, sensor))

    def tally(self, scatter_m: float) -> None:
        """Scores the hits. If the position scatters, they land in other cells each time, so each is widened by that."""
        if radius := round(scatter_m / self._raster.resolution_m):
            is_solid, sensors = self.hits == SOLID, self._cells.squares[0]["sensor"]
            widened = grow(np.where(is_solid, sensors + 1, 0), radius)
            for sensor in np.unique(sensors[is_solid]).tolist():
                self.mark_cells(self._raster.whole, (widened == sensor + 1) & (self.hits < FAINT), sensor, _WIDENED_S)
        _tally(self.layers)

    def miss_by_beams(self, scanner_m: Floats, beams: Beams, optics: Optics, obstacle_m: float) -> int:
        """Counts the beams that passed where returns were. Returns in how many cells a plain thing was missed.

        Silent beams empty nothing, since the scanner may be blind.
        """
        (x, y), shadows = self._raster.locate(scanner_m), beams.shadows
        return miss_by_beams(
            self.layers, x, y, f32(self._raster.resolution_m), optics, shadows.blocked_m, shadows.skyline,
            f32(obstacle_m), f32(beams.reach_m), beams.sees_m, not beams.silent,
        )  # fmt: skip

    def miss_by_water(self, fan: Bytes) -> None:
        """Counts against what has no heights, where a camera's splatted fan has water."""
        miss_by_water(self.layers, fan.reshape(-1))

    def fade(self, coverage: Coverage, sensor: int, period_s: float) -> None:
        """Counts against what has no heights, where the sensor that found it looks and finds nothing."""
        (x, y), sector = self._raster.locate(coverage.position_m), coverage.sector
        middle, edge_cos = cmath.rect(1, sector.middle_rad), math.cos(min(sector.half_width_rad, math.pi))
        evidence = math.ceil(CERTAIN * min(period_s / _FADE_S, 1 / MIN_MISSES))
        fade(self.layers, sensor, x, y, middle, edge_cos, _FADE_BEYOND_M / self._raster.resolution_m, evidence)

    def release(self, window: Window, moving: Flags) -> None:
        """Stops remembering these of the window's cells, since what hit them is under way."""
        cells = self._cells.squares[0][window]
        cells["score"][moving] = cells["low"][moving] = cells["high"][moving] = 0

    def above_foam(self, window: Window) -> Flags:
        """Which of the window's cells hold something that is higher than a wake's foam."""
        is_above: Flags = self._cells.squares[0][window]["high"] > ZERO_CM + round(100 * FOAM_M)
        return is_above

    def states(self) -> Bytes:
        """Each cell's HAS_CLUTTER, IN_SIGHT and REMEMBERED bits."""
        states = self._raster.flags()
        _states(self.layers, states.reshape(-1))
        return states

    def with_remembered(self, shadows: Shadows, scanner_m: Floats) -> Shadows:
        """Adds the shadows of remembered things, which one scan's beams may pass over, under or between."""
        (x, y), blocked_m, hidden_m = self._raster.locate(scanner_m), shadows.blocked_m.copy(), shadows.hidden_m.copy()
        cast_shadows(self.layers, x, y, f32(self._raster.resolution_m), blocked_m, hidden_m)
        return Shadows(blocked_m, hidden_m, shadows.skyline)


@kernel_no_alloc
def _age(layers: ObstacleLayers, elapsed: int) -> None:
    """Runs the timers down, and takes the cells that have ended or left the raster off the live list."""
    kept = 0
    for k in range(layers.live_count[0]):
        number = u32(layers.live[k])
        if number >= len(layers.cells):
            continue
        cell = layers.cells[number]
        in_sight, clutter = max(cell.in_sight - elapsed, 0), max(cell.clutter - elapsed, 0)
        life = max(max(cell.life - elapsed, intp(cell.score >= REMEMBERED_SCORE)), max(in_sight, clutter))
        cell.life, cell.in_sight, cell.clutter = life, in_sight, clutter
        if life:
            layers.live[kept] = number
            kept += 1
        else:
            cell.score = cell.misses = cell.low = cell.high = 0
    layers.live_count[0] = kept


@kernel_no_alloc
def _tally(layers: ObstacleLayers) -> None:
    for k in range(layers.live_count[0]):
        number = u32(layers.live[k])
        cell, hit = layers.cells[number], layers.hits[number]
        cell.score = min(cell.score + (hit >= AWASH) + (hit == SOLID) * (_SOLID_SCORE - 1), REMEMBERED_SCORE)
        cell.misses *= hit < AWASH


@kernel_no_alloc
def _states(layers: ObstacleLayers, states: Bytes) -> None:
    for k in range(layers.live_count[0]):
        number = u32(layers.live[k])
        cell = layers.cells[number]
        is_remembered = cell.score >= REMEMBERED_SCORE
        states[number] = HAS_CLUTTER * (cell.clutter > 0) + IN_SIGHT * (cell.in_sight > 0) + REMEMBERED * is_remembered
