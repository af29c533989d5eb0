"""All that is remembered of one world, and its update by one frame's samples."""

import math
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from masthead.geometry import Flags, Floats
from masthead.messages import Rig, Track
from masthead.perception.config import PerceptionConfig
from masthead.perception.coverage import FAN_OCCUPIED, Coverage
from masthead.perception.measurements import Measurements
from masthead.perception.ownship import WorldChange
from masthead.perception.world.beams import Optics
from masthead.perception.world.clearing import sight_of_beams
from masthead.perception.world.drifters import Drifters
from masthead.perception.world.movers import Movers
from masthead.perception.world.obstacles import ObstacleMap
from masthead.perception.world.radar_watch import HeadroomWatch, clear_by_radar
from masthead.perception.world.raster import Layer, Raster, RollingLayers, count_down, ticks
from masthead.perception.world.rendering import Canvas
from masthead.perception.world.sight import OUTAGE_S, Sight
from masthead.perception.world.splatting import Splat, sight_of_fan, splat
from masthead.perception.world.visitors import Visitors
from masthead.perception.world.water import WatchedWater

_HOLD_PERIODS = 2.5  # bridges one missed scan, and ends before the sensor is called late
_MAX_WATCH_S = 0.5
_MIN_IN_SIGHT_S = 0.5  # so that a sensor's free water never outlives the obstacles that it saw at the same time
_SWEEP_S, _MAX_LATE_S = 0.1, 0.5
_MIN_MISSED_CELLS = 3
_NEAR_M = 5.0


def in_sight_s(period_s: float) -> float:
    """For how long a return occupies its cell, whether or not it is then remembered."""
    return max(_HOLD_PERIODS * period_s, _MIN_IN_SIGHT_S)


class Memory:
    """For each frame, call `update`, then `follow_movers`, then `draw`."""

    def __init__(self, rig: Rig, config: PerceptionConfig) -> None:
        self._rig, self._config, self._air_draught_m = rig, config, rig.air_draught_m or 0.0
        self._indices = {name: index for index, name in enumerate(rig.sensors)}
        self.raster = Raster(config.grid_cells_a_side, config.grid_resolution_m)
        self._obstacles = ObstacleMap(self.raster)
        self._water = WatchedWater(self.raster, config.top_speed_mps)
        self._time_s: float | None = None
        self.forget()

    def forget(self) -> None:
        self._obstacles.forget()
        self._water.forget()
        self._likely: RollingLayers | None = None  # a camera's water: a timer, and the camera
        self._movers, self._visitors, self._drifters = Movers(), Visitors(), Drifters()
        self._headroom = HeadroomWatch(self._rig)
        self._watched_until_s: dict[str, float] = {}
        self._watching: set[str] = set()
        self._falls_short: dict[str, bool] = {}  # whether a LiDAR is not shown to see as far as it reaches
        self.blinded: set[str] = set()
        """The LiDARs that are silent though things on the map should have returned."""

    def carry(self, change: WorldChange) -> None:
        """Moves all into a changed world."""
        self.raster.carry(change.rotation, change.translation_m)
        self._visitors.carry(change)
        self._drifters.carry(change)
        self._headroom = HeadroomWatch(self._rig)
        if not np.array_equal(change.rotation, np.eye(2)):
            self._obstacles.turn(change.rotation)
            self._water.turn(change.rotation)
            self._likely = None

    def update(
        self,
        position_m: Floats,
        scatter_m: float,
        now_s: float,
        measurements: Sequence[Measurements],
        coverage: Sequence[Coverage],
        periods_s: Mapping[str, float],
    ) -> None:
        """`scatter_m` is how far the position hops about from one frame to the next."""
        elapsed_ticks = self._move(position_m, now_s)
        fans = {each: splat(self.raster, each.position_m, each.fan) for each in coverage if each.fan}
        optics = {each: Optics.of(each.beams) for each in coverage if each.beams}
        self._mark(elapsed_ticks, measurements, coverage, fans, periods_s)
        self._obstacles.tally(scatter_m)
        for each in coverage:
            self._miss(each, optics.get(each), fans.get(each), periods_s[each.sensor])
        self._headroom.add(coverage, measurements, now_s)
        by_radars = partial(clear_by_radar, self.raster, coverage, measurements)
        headroom = partial(self._headroom.flags, self.raster)
        sights = {each: sight_of_fan(self.raster, each, fan.values, by_radars, headroom) for each, fan in fans.items()}
        sights |= {each: self._sight_of_beams(each, optics[each]) for each in optics}
        self._states = self._obstacles.states()

        self._water.advance(elapsed_ticks, self._obstacles.hits, self._states)
        late_s = self._watch(sights, now_s, periods_s)
        for each in (each for each in coverage if now_s - each.time_s <= _MAX_LATE_S):
            hold_ticks, window = ticks(_watch_s(periods_s[each.sensor])), self._water.window
            if fan := fans.get(each):
                self._note_likely(each.sensor, fan, hold_ticks)
            if any(self._falls_short.values()):
                is_empty = (
                    fan.is_water(window) if fan else clear_by_radar(self.raster, [each], measurements, window) > 0
                )
                self._agree(each.position_m, is_empty, hold_ticks)
        self._entered = self._water.settle()
        if late_s > _SWEEP_S:  # Things have had that much longer to come out of hiding.
            self._water.spread(ticks(late_s - _SWEEP_S))
        self._visitors.update(self.raster, self._water, self._obstacles, self._entered, now_s)
        if self._visitors.any_in_sight:
            self._water.keep_ring()
        self._drifters.update(self.raster, self._water, self._states, measurements, now_s)

    def follow_movers(self, tracks: Sequence[Track], now_s: float) -> None:
        """Puts threats round the tracks that enter open water, and stops remembering the cells under them."""
        if (moving := self._movers.update(self.raster, self._water, self._entered, tracks, now_s)) is not None:
            self._obstacles.release(self._water.window, moving)

    def draw(self, track_cover: Layer, *, blind: bool) -> Canvas:
        canvas = Canvas(self.raster)
        if not blind:
            canvas.draw_water(self._water)
            if self._likely:
                canvas.draw_likely_water(*self._likely.squares)
        canvas.draw_tracks(track_cover)
        canvas.draw_obstacles(self._obstacles.layers, self._states)
        return canvas

    def _move(self, position_m: Floats, now_s: float) -> int:
        """Follows the boat. Returns the ticks since the last frame."""
        dx, dy = self.raster.follow(position_m)
        if dx or dy:
            self._obstacles.shift(dx, dy)
            self._water.shift(dx, dy)
            if self._likely:
                self._likely.shift(dx, dy)
        # Both times are rounded, so that the rounding does not add up.
        last_s, self._time_s = now_s if self._time_s is None else self._time_s, now_s
        elapsed_ticks = ticks(round(now_s, 2) - round(last_s, 2))
        if self._likely:
            count_down(self._likely.squares[0].ravel(), elapsed_ticks)
        return elapsed_ticks

    def _mark(
        self,
        elapsed_ticks: int,
        measurements: Sequence[Measurements],
        coverage: Sequence[Coverage],
        fans: Mapping[Coverage, Splat],
        periods_s: Mapping[str, float],
    ) -> None:
        self._obstacles.begin(elapsed_ticks)
        for each, (values, window) in fans.items():
            hold_s = in_sight_s(periods_s[each.sensor])
            self._obstacles.mark_cells(window, values[window] == FAN_OCCUPIED, self._indices[each.sensor], hold_s)
        covered = {(each.sensor, each.time_s): each for each in coverage}
        for measured in sorted(measurements, key=lambda each: each.dense):  # A cell names its most exact sensor.
            name, period_s = measured.viewpoint.sensor, periods_s[measured.viewpoint.sensor]
            own_coverage = covered.get((name, measured.viewpoint.time_s))
            self._obstacles.mark(measured, own_coverage, self._indices[name], in_sight_s(period_s), period_s)

    def _miss(self, coverage: Coverage, optics: Optics | None, fan: Splat | None, period_s: float) -> None:
        """Counts a sample against the obstacles that it did not find."""
        obstacles = self._obstacles
        self.blinded.discard(coverage.sensor)
        if (beams := coverage.beams) and optics:
            missed_count = obstacles.miss_by_beams(coverage.position_m, beams, optics, self._config.smallest_obstacle_m)
            if beams.silent and (missed_count >= _MIN_MISSED_CELLS or not beams.reach_m):
                self.blinded.add(coverage.sensor)
        elif coverage.shows_absence:
            obstacles.fade(coverage, self._indices[coverage.sensor], period_s)
        if fan:
            obstacles.miss_by_water(fan.values)

    def _sight_of_beams(self, coverage: Coverage, optics: Optics) -> Sight | None:
        if coverage.beams is None or coverage.sensor in self.blinded:
            return None
        scanner_m, beams = coverage.position_m, coverage.beams
        shadows = self._obstacles.with_remembered(beams.shadows, scanner_m)
        return sight_of_beams(self.raster, scanner_m, beams, optics, shadows, self._config, self._air_draught_m)

    def _watch(self, sights: Mapping[Coverage, Sight | None], now_s: float, periods_s: Mapping[str, float]) -> float:
        """Takes each sensor's newest sight. Returns how old the oldest of those is."""
        in_time = sorted((each for each in sights if now_s - each.time_s <= _MAX_LATE_S), key=lambda each: each.time_s)
        newest = {each.sensor: (each, sight) for each in in_time if (sight := sights[each])}
        for name in [name for name in self._watching if self._watched_until_s[name] <= now_s]:
            self._water.lapse(self._indices[name])
            self._watching.remove(name)
        for name, (coverage, _) in newest.items():
            after_outage = now_s - self._watched_until_s.get(name, -math.inf) > OUTAGE_S
            self._water.look_away(self._indices[name], silent=_is_silent(coverage), after_outage=after_outage)
        for name, (coverage, sight) in newest.items():
            beams, silent = coverage.beams, _is_silent(coverage)
            self._watched_until_s[name] = now_s + _watch_s(periods_s[name])
            self._watching.add(name)
            self._falls_short[name] = silent or bool(beams and beams.shown_m < beams.reach_m)
            self._water.watch(sight, self._indices[name], silent=silent)
        return max((now_s - coverage.time_s for coverage, _ in newest.values()), default=0.0)

    def _note_likely(self, sensor: str, fan: Splat, hold_ticks: int) -> None:
        self._likely = self._likely or RollingLayers(2, self.raster.side, np.int16)
        (timers, sensors), is_water = self._likely.squares, fan.is_water(fan.window)
        np.copyto(timers[fan.window], hold_ticks, where=is_water)
        np.copyto(sensors[fan.window], self._indices[sensor], where=is_water)

    def _agree(self, sensor_m: Floats, is_empty: Flags, hold_ticks: int) -> None:
        """Bears out a silent LiDAR where a camera or radar finds nothing."""
        if is_empty.any():
            (x, y), (rows, columns) = self.raster.locate(sensor_m), np.ogrid[self._water.window]
            is_near = (columns + 0.5 - x) ** 2 < (_NEAR_M / self.raster.resolution_m) ** 2 - (rows + 0.5 - y) ** 2
            self._water.agree(is_empty, is_near, hold_ticks)


def _watch_s(period_s: float) -> float:
    """For how long a sample keeps its sensor's water free."""
    return min(_HOLD_PERIODS * period_s, _MAX_WATCH_S)


def _is_silent(coverage: Coverage) -> bool:
    return bool(coverage.beams and coverage.beams.silent)
