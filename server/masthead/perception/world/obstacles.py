"""The map of obstacles. A cell keeps its evidence and the heights of its returns, until it is seen to be empty."""

import math
from typing import NamedTuple

import numpy as np

from masthead.geometry import Bytes, Flags, Floats, Floats32, Ints
from masthead.jit import inlined, kernel, kernel_no_alloc
from masthead.perception.coverage import SECTORS, SKYLINE_STEP_M, SKYLINE_STEPS, Beams, Coverage, Shadows
from masthead.perception.kernels import f32, fast_atan2, fast_max, fast_min, u32
from masthead.perception.measurements import Measurements, Shape
from masthead.perception.world.beams import MIN_RANGE_M, Optics, aim, beams_between, is_open, nearest_in, sureness
from masthead.perception.world.raster import Layer, Raster, Stroke, Window, grow, marked_cells, shift, ticks, turn
from masthead.perception.world.sight import CERTAIN

# What hit a cell in this frame. A passing hit is one that its sensor could never take back.
CLUTTER, PASSING, FAINT, SOLID = 1, 2, 3, 4
# What a cell holds.
HAS_CLUTTER, IN_SIGHT, REMEMBERED = 1, 2, 4

_REMEMBERED_SCORE, _SOLID_SCORE = 15, 3  # At 10 Hz, a faint thing must outlast a wave's crest, which lives 1.5 s.
_SCORE_LIFE_S = 5.0
_WIDENED_S = 0.5
_MIN_MISSES = 6
_FAR_MISSES = 30
_FADE_S, _FADE_BEYOND_M = 3.0, 10.0  # Nearer than this, a thing can be under a radar's beam or a camera's view.
_MAX_RADIUS_CELLS = 40.0
_ZERO_CM = 15_000  # added to heights, so that 0 means none
_STANDING_M = 0.6  # A thing with a return this low stands in the water.
_EXACT_M = 0.15  # With a larger error in height, a beam cannot be shown to pass below a low thing's top.
_LEAST_BAND_M = 0.1
_PASSAGE_M = 1.5  # A beam that skims a deck, or a bridge's underside, hits it within this distance.
_FOAM_M = 0.25
_PLAIN_M = 0.3  # A working LiDAR does not miss a thing this high.


class _Layers(NamedTuple):
    """Flat views of the map's layers. Timers are in ticks."""

    life: Layer  # until the cell is dropped, if it is not remembered; 0 in an empty cell
    in_sight: Layer
    clutter: Layer
    score: Layer
    misses: Layer  # evidence of absence since the last hit
    low: Layer  # The thing reaches at least this far down, and this far up, in centimetres.
    high: Layer
    sensor: Layer


class ObstacleMap:
    """For each frame, call `begin`, then `mark` for each sample, then `tally`, then the methods that miss."""

    def __init__(self, raster: Raster) -> None:
        self._raster = raster
        self._stack = raster.layers(len(_Layers._fields))
        self._layers = _Layers(*self._stack.reshape(len(self._stack), -1))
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
            _mark_dense(
                self._layers, hits, raster.side, measured.returns_m, measured.is_clutter, measured.is_solid,
                f32(x), f32(y), f32(1 / raster.resolution_m), surface, lasts, stamp,
            )  # fmt: skip
        elif measured.returns_m.size:
            sigmas = float(view.range_sigma_m), float(view.bearing_sigma_rad)
            _mark_coarse(
                self._layers, hits, raster.side, measured.returns_m, measured.is_clutter,
                x, y, 1 / raster.resolution_m, sigmas, FAINT if lasts else PASSING, stamp,
            )  # fmt: skip
            # A reported vessel has only one return, at its centre.
            if hulls := [Stroke(each.outline_m) for each in measured.observations if each.shape is Shape.BOX]:
                _mark_cells(self._layers, hits, marked_cells(raster.paint(hulls)), PASSING, stamp)

    def mark_cells(self, occupied: Flags, sensor: int, hold_s: float) -> None:
        cells = marked_cells(occupied)
        _mark_cells(self._layers, self.hits.reshape(-1), cells, FAINT, (ticks(hold_s), 0, sensor))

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
        return _miss_by_beams(
            self._layers, self.hits.reshape(-1), self._cells, self._raster.side, x, y, f32(self._raster.resolution_m),
            Optics.of(beams), beams.shadows, f32(obstacle_m), f32(beams.reach_m), not beams.silent,
        )  # fmt: skip

    def miss_by_water(self, is_water: Flags) -> None:
        """Counts against what has no heights, where a camera sees water."""
        self._miss_heightless(self._cells[is_water.reshape(-1)[self._cells]], CERTAIN // _MIN_MISSES)

    def fade(self, coverage: Coverage, sensor: int, period_s: float) -> None:
        """Counts against what has no heights, where the sensor that found it looks and finds nothing."""
        cells, sector = self._cells[self._layers.sensor[self._cells] == sensor], coverage.sector
        (rows, columns), (x, y) = np.divmod(cells, self._raster.side), self._raster.cells(coverage.position_m) - 0.5
        offsets_m = (columns - x + 1j * (rows - y)) * (self._raster.resolution_m * np.exp(-1j * sector.middle_rad))
        in_view = (np.abs(np.angle(offsets_m)) < sector.half_width_rad) & (np.abs(offsets_m) > _FADE_BEYOND_M)
        self._miss_heightless(cells[in_view], math.ceil(CERTAIN * min(period_s / _FADE_S, 1 / _MIN_MISSES)))

    def release(self, moving: Flags) -> None:
        """Stops remembering these cells, since what hit them is under way."""
        self._layers.score[self._cells[moving.reshape(-1)[self._cells]]] = 0

    def above_foam(self, window: Window) -> Flags:
        """Which of the window's cells hold something that is higher than a wake's foam."""
        return self._layers.high.reshape(self.hits.shape)[window] > _ZERO_CM + 100 * _FOAM_M

    def states(self) -> Bytes:
        """Each cell's HAS_CLUTTER, IN_SIGHT and REMEMBERED bits."""
        states = self._raster.flags()
        _states(self._layers, self._cells, states.reshape(-1))
        return states

    def with_remembered(self, shadows: Shadows, scanner_m: Floats) -> Shadows:
        """Adds the shadows of remembered things, which one scan's beams may pass over, under or between."""
        (x, y), blocked_m, hidden_m = self._raster.cells(scanner_m), shadows.blocked_m.copy(), shadows.hidden_m.copy()
        _cast(self._layers, self._cells, self._raster.side, x, y, f32(self._raster.resolution_m), blocked_m, hidden_m)
        return shadows._replace(blocked_m=blocked_m, hidden_m=hidden_m)

    def _miss_heightless(self, cells: Ints, evidence: int) -> None:
        _miss_heightless(self._layers, self.hits.reshape(-1), cells, evidence)


_SCORE_LIFE_TICKS = ticks(_SCORE_LIFE_S)


@kernel_no_alloc
def _age(layers: _Layers, cells: Ints, elapsed: int) -> None:
    life, in_sight, clutter, score, misses, low, high, _ = layers
    for cell in cells:
        in_sight[cell], clutter[cell] = max(in_sight[cell] - elapsed, 0), max(clutter[cell] - elapsed, 0)
        life[cell] = max(life[cell] - elapsed, score[cell] >= _REMEMBERED_SCORE, in_sight[cell], clutter[cell])
        if not life[cell]:
            score[cell] = misses[cell] = low[cell] = high[cell] = 0


@inlined
def _strike(layers: _Layers, hits: Bytes, cell: int, hit: int, stamp: tuple[int, int, int]) -> None:
    hits[cell] = max(hits[cell], hit)
    if hit == CLUTTER:
        layers.clutter[cell], layers.life[cell] = stamp[1], max(layers.life[cell], 1)
    else:
        layers.in_sight[cell], layers.life[cell] = max(layers.in_sight[cell], stamp[0]), _SCORE_LIFE_TICKS
    if hit != CLUTTER or not (layers.in_sight[cell] or layers.score[cell]):
        layers.sensor[cell] = stamp[2]


@kernel
def _mark_dense(
    layers: _Layers,
    hits: Bytes,
    side: int,
    points: Floats32,
    is_clutter: Flags,
    is_solid: Flags,
    x0: np.float32,
    y0: np.float32,
    cells_per_m: np.float32,
    surface: Floats32,
    lasts: bool,
    stamp: tuple[int, int, int],
) -> None:
    """`surface` is the water's plane and its tilt error."""
    xs, ys, zs, edge = points[0], points[1], points[2], f32(side)
    slope_x, slope_y, depth, tilt_error = surface
    cells, bottoms, tops = np.empty(len(xs), np.int32), np.empty(len(xs), np.int16), np.empty(len(xs), np.int16)
    for i in range(len(xs)):  # separate from the marking, so that it vectorizes
        x, y = x0 + xs[i] * cells_per_m, y0 + ys[i] * cells_per_m
        inside = (x >= 0) & (x < edge) & (y >= 0) & (y < edge)
        cells[i] = np.int32(y) * np.int32(side) + np.int32(x) if inside else -1
        height = fast_min(fast_max(zs[i] - slope_x * xs[i] - slope_y * ys[i] - depth, f32(-100)), f32(100))
        error = fast_min(tilt_error * np.sqrt(xs[i] * xs[i] + ys[i] * ys[i]), f32(20))
        bottoms[i] = np.int32((height + error) * f32(100) + f32(_ZERO_CM))
        tops[i] = np.int32((height - error) * f32(100) + f32(_ZERO_CM))
    _strike_returns(layers, hits, cells, bottoms, tops, is_clutter, is_solid, lasts, stamp)


@kernel_no_alloc
def _strike_returns(
    layers: _Layers,
    hits: Bytes,
    cells: Ints,
    bottoms: Layer,
    tops: Layer,
    is_clutter: Flags,
    is_solid: Flags,
    lasts: bool,
    stamp: tuple[int, int, int],
) -> None:
    low, high, sensor = layers.low, layers.high, layers.sensor
    for i in range(len(cells)):
        if cells[i] >= 0:
            cell = u32(cells[i])
            hit = CLUTTER if is_clutter[i] else PASSING if not lasts else SOLID if is_solid[i] else FAINT
            if hit > hits[cell] or (hit > CLUTTER and sensor[cell] != stamp[2]):
                _strike(layers, hits, cell, hit, stamp)
            if hit >= FAINT:
                low[cell], high[cell] = min(low[cell] or bottoms[i], bottoms[i]), max(high[cell], tops[i])


@kernel_no_alloc
def _mark_coarse(
    layers: _Layers,
    hits: Bytes,
    side: int,
    points: Floats32,
    is_clutter: Flags,
    x0: float,
    y0: float,
    cells_per_m: float,
    sigmas: tuple[float, float],
    hit: int,
    stamp: tuple[int, int, int],
) -> None:
    """Marks each return's cell, and every cell within its error. `sigmas` are of range and of bearing."""
    for i in range(points.shape[1]):
        x, y = x0 + points[0, i] * cells_per_m, y0 + points[1, i] * cells_per_m
        if 0 <= x < side and 0 <= y < side:
            _strike(layers, hits, int(y) * side + int(x), CLUTTER if is_clutter[i] else hit, stamp)
        if not is_clutter[i]:
            radius_m = max(sigmas[0], sigmas[1] * math.hypot(points[0, i], points[1, i]))
            radius = min(radius_m * cells_per_m, _MAX_RADIUS_CELLS)
            for row in range(max(int(y - radius), 0), min(int(y + radius) + 1, side)):
                for column in range(max(int(x - radius), 0), min(int(x + radius) + 1, side)):
                    if (row + 0.5 - y) ** 2 + (column + 0.5 - x) ** 2 <= radius**2:
                        _strike(layers, hits, row * side + column, hit, stamp)


@kernel_no_alloc
def _mark_cells(layers: _Layers, hits: Bytes, cells: Ints, hit: int, stamp: tuple[int, int, int]) -> None:
    for cell in cells:
        _strike(layers, hits, cell, hit, stamp)


@kernel_no_alloc
def _tally(layers: _Layers, hits: Bytes, cells: Ints) -> None:
    score, misses = layers.score, layers.misses
    for cell in cells:
        if hits[cell] >= FAINT:
            score[cell] = min(score[cell] + (_SOLID_SCORE if hits[cell] == SOLID else 1), _REMEMBERED_SCORE)
            misses[cell] = 0


@inlined
def _miss(layers: _Layers, cell: int, evidence: int) -> None:
    layers.misses[cell] += evidence
    if layers.misses[cell] >= CERTAIN:
        layers.score[cell] = layers.misses[cell] = layers.low[cell] = layers.high[cell] = 0


@kernel_no_alloc
def _miss_heightless(layers: _Layers, hits: Bytes, cells: Ints, evidence: int) -> None:
    for cell in cells:
        if not hits[cell] and not layers.high[cell]:
            _miss(layers, cell, evidence)


@kernel_no_alloc
def _miss_by_beams(
    layers: _Layers,
    hits: Bytes,
    cells: Ints,
    side: int,
    x0: float,
    y0: float,
    resolution: np.float32,
    optics: Optics,
    shadows: Shadows,
    obstacle: np.float32,
    reach: np.float32,
    empties: bool,
) -> int:
    rotation, plane, beams_below, open_directions, scattered, _, _, _, margin, tilt_error, _ = optics
    score, lows, highs, blocked, skyline = layers.score, layers.low, layers.high, shadows.blocked_m, shadows.skyline
    half_diagonal, plain_count = f32(0.71) * resolution, 0
    for cell in cells:
        if hits[cell] or not score[cell]:
            continue
        x, y = f32(cell % side + 0.5 - x0) * resolution, f32(cell // side + 0.5 - y0) * resolution
        distance, water = np.sqrt(x * x + y * y), plane[0] * x + plane[1] * y + plane[2]
        if distance < fast_max(f32(MIN_RANGE_M), f32(2) * half_diagonal):
            continue

        # The heights at which a beam would hit the thing. One that passes over it, or under it, says nothing.
        low, high = f32(lows[cell] - _ZERO_CM) / f32(100), f32(highs[cell] - _ZERO_CM) / f32(100)
        error, passage = tilt_error * distance, distance + half_diagonal
        if not highs[cell]:
            bottom, top = f32(0), obstacle
        elif low > _STANDING_M:
            half = fast_max((high - low) / f32(2) + error, fast_max(error, f32(_LEAST_BAND_M)))
            bottom, top = (low + high) / f32(2) - half, (low + high) / f32(2) + half
            passage += f32(_PASSAGE_M) * f32(high - low < obstacle)
        elif error < _EXACT_M:
            bottom, top = f32(0), fast_max(high - error, margin + f32(_LEAST_BAND_M))
        else:
            bottom, top = margin - error, high + error + f32(_LEAST_BAND_M)

        bearing, span = fast_atan2(y, x), half_diagonal / distance
        if nearest_in(blocked, bearing, span) < passage:
            step, around = min(int(passage / SKYLINE_STEP_M), SKYLINE_STEPS - 1), bearing + 3 * math.pi
            for sector in range(
                int((around - span) * SECTORS / math.tau), int((around + span) * SECTORS / math.tau) + 1
            ):
                if blocked[sector % SECTORS] < passage:
                    over = skyline[sector % SECTORS, step] * distance - water + f32(_LEAST_BAND_M) + error
                    bottom = fast_max(bottom, over)
        middle = (bottom + top) / f32(2)
        azimuth, slope, gradient = aim(rotation, x, y, water + middle)
        count = beams_between(beams_below, slope, gradient, bottom - middle, top - middle)
        if count > 0 and is_open(open_directions, azimuth, slope, span):
            evidence = sureness(count * obstacle / distance, _MIN_MISSES) if scattered else CERTAIN // _MIN_MISSES
            plain_count += int(score[cell] >= _REMEMBERED_SCORE and high > _PLAIN_M and distance < reach)
            if empties:
                _miss(layers, cell, max(evidence, CERTAIN // _FAR_MISSES * (distance > reach)))
    return plain_count


@kernel_no_alloc
def _states(layers: _Layers, cells: Ints, states: Bytes) -> None:
    in_sight, clutter, score = layers.in_sight, layers.clutter, layers.score
    for cell in cells:
        is_remembered = score[cell] >= _REMEMBERED_SCORE
        states[cell] = HAS_CLUTTER * (clutter[cell] > 0) + IN_SIGHT * (in_sight[cell] > 0) + REMEMBERED * is_remembered


@kernel_no_alloc
def _cast(
    layers: _Layers,
    cells: Ints,
    side: int,
    x0: float,
    y0: float,
    resolution: np.float32,
    blocked: Floats32,
    hidden: Floats32,
) -> None:
    """What stands in the water blocks beams. What hangs over it also puts the headroom behind it in doubt."""
    score, low, per_rad = layers.score, layers.low, f32(SECTORS / math.tau)
    for cell in cells:
        if score[cell] >= _REMEMBERED_SCORE and low[cell]:
            x, y = f32(cell % side + 0.5 - x0), f32(cell // side + 0.5 - y0)
            distance, around = np.sqrt(x * x + y * y), fast_atan2(y, x) + f32(3 * math.pi)
            span, hangs = fast_min(f32(0.5) / distance, f32(1)), low[cell] > _ZERO_CM + 100 * _STANDING_M
            for turned in range(np.int32((around - span) * per_rad), np.int32((around + span) * per_rad) + 1):
                sector = u32(turned) % u32(SECTORS)
                blocked[sector] = fast_min(blocked[sector], distance * resolution)
                if hangs:
                    hidden[sector] = fast_min(hidden[sector], distance * resolution)
