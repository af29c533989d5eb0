"""All that is remembered of one world, and its update by one frame's samples."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from masthead.geometry import Bytes, Flags, Floats
from masthead.messages import Rig, Track
from masthead.perception.config import PerceptionConfig
from masthead.perception.coverage import FAN_FREE, FAN_LIKELY, FAN_OCCUPIED, Coverage
from masthead.perception.measurements import Measurements
from masthead.perception.ownship import WorldChange
from masthead.perception.world.beams import sight_of_beams
from masthead.perception.world.movers import Movers
from masthead.perception.world.obstacle_layers import HAS_CLUTTER
from masthead.perception.world.obstacles import ObstacleMap
from masthead.perception.world.radar_watch import clear_by_radar
from masthead.perception.world.raster import Layer, Raster, shift, ticks
from masthead.perception.world.rendering import Canvas
from masthead.perception.world.sight import Sight
from masthead.perception.world.splatting import sight_of_fan, splat
from masthead.perception.world.visitors import Visitors
from masthead.perception.world.water import WatchedWater

_HOLD_PERIODS = 2.5  # bridges one missed scan, and ends before the sensor is called late
_MAX_WATCH_S = 0.5
_MIN_IN_SIGHT_S = 0.5  # so that a sensor's free water never outlives the obstacles that it saw at the same time
_SWEEP_S, _MAX_LATE_S = 0.1, 0.5
_OUTAGE_S = 0.75
_MIN_MISSED_CELLS = 3
_NEAR_M = 5.0


def in_sight_s(period_s: float) -> float:
    """For how long a return occupies its cell, whether or not it is then remembered."""
    return max(_HOLD_PERIODS * period_s, _MIN_IN_SIGHT_S)


class Memory:
    def __init__(self, rig: Rig, config: PerceptionConfig) -> None:
        self._config, self._air_draught_m = config, rig.air_draught_m or 0.0
        self._indices = {name: index for index, name in enumerate(rig.sensors)}
        self.raster = Raster(config.grid_cells_a_side, config.grid_resolution_m)
        self._obstacles = ObstacleMap(self.raster)
        self._water = WatchedWater(self.raster, config.top_speed_mps)
        self._likely = self.raster.layers(2)  # a camera's water: a timer, and the camera
        self._has_likely = False
        self._time_s: float | None = None
        self.forget()

    def forget(self) -> None:
        self._obstacles.forget()
        self._water.forget()
        self._likely[0] = 0
        self._movers, self._visitors = Movers(), Visitors()
        self._watched_until_s = np.full(len(self._indices), -np.inf)
        self._watching, self._silent, self._falls_short = np.zeros((3, len(self._indices)), np.bool_)
        self.blinded: set[str] = set()
        """The LiDARs that are silent though things on the map should have returned."""

    def carry(self, change: WorldChange) -> None:
        """Moves all into a changed world."""
        self.raster.carry(change.rotation, change.translation_m)
        if not np.array_equal(change.rotation, np.eye(2)):
            self._obstacles.turn(change.rotation)
            self._water.turn(change.rotation)
            self._likely[0] = 0

    def update(
        self,
        position_m: Floats,
        scatter_m: float,
        now_s: float,
        measurements: Sequence[Measurements],
        coverage: Sequence[Coverage],
        tracks: Sequence[Track],
        periods_s: Mapping[str, float],
    ) -> None:
        """`scatter_m` is how far the position hops about from one frame to the next."""
        elapsed_ticks = self._move(position_m, now_s)
        fans = {each: splat(self.raster, each.position_m, each.fan) for each in coverage if each.fan}
        self._mark(elapsed_ticks, measurements, coverage, fans, periods_s)
        self._obstacles.tally(scatter_m)
        for each in coverage:
            self._miss(each, fans.get(each), periods_s[each.sensor])
        by_radars = partial(clear_by_radar, self.raster, coverage, measurements)
        sights = {each: sight_of_fan(self.raster, each, values, by_radars) for each, values in fans.items()}
        sights |= {each: self._sight_of_beams(each) for each in coverage if each.beams}
        states = self._obstacles.states()
        occupied = (states > HAS_CLUTTER).view(np.uint8)

        self._water.advance(elapsed_ticks, occupied)
        late_s = self._watch(sights, now_s, periods_s)
        for each in (each for each in coverage if now_s - each.time_s <= _MAX_LATE_S):
            hold_ticks = ticks(_watch_s(periods_s[each.sensor]))
            is_water, window = _is_water(fans[each]) if each in fans else None, self._water.window
            if is_water is not None:
                self._note_likely(each.sensor, is_water, hold_ticks)
            if self._falls_short.any():
                by_radar = clear_by_radar(self.raster, [each], measurements, window) > 0
                self._agree(each.position_m, by_radar if is_water is None else is_water[window], hold_ticks)
        entered = self._water.settle(self._obstacles.hits, states, occupied, self._silent)
        if late_s > _SWEEP_S:  # Things have had that much longer to come out of hiding.
            self._water.spread(ticks(late_s - _SWEEP_S), occupied)
        self._visitors.update(self.raster, self._water, self._obstacles, entered, now_s)
        if self._visitors.any_in_sight:
            self._water.keep_ring()
        if (moving := self._movers.update(self.raster, self._water, entered, tracks, now_s)) is not None:
            self._obstacles.release(moving)
        self._states = states

    def draw(self, track_cover: Layer, *, blind: bool) -> Canvas:
        canvas = Canvas(self.raster)
        if not blind:
            canvas.draw_water(self._water, self._watching, self._silent)
            if self._has_likely:
                canvas.draw_likely_water(*self._likely)
        canvas.draw_tracks(track_cover)
        canvas.draw_obstacles(self._states, self._obstacles.sensors)
        return canvas

    def _move(self, position_m: Floats, now_s: float) -> int:
        """Follows the boat. Returns the ticks since the last frame."""
        dx, dy = self.raster.follow(position_m)
        if dx or dy:
            self._obstacles.shift(dx, dy)
            self._water.shift(dx, dy)
            if self._has_likely:
                shift(self._likely, 0, self.raster.side, dx, dy)
        # Both times are rounded, so that the rounding does not add up.
        last_s, self._time_s = now_s if self._time_s is None else self._time_s, now_s
        elapsed_ticks = ticks(round(now_s, 2) - round(last_s, 2))
        if self._has_likely:
            np.maximum(self._likely[0] - np.int16(elapsed_ticks), 0, out=self._likely[0])
        return elapsed_ticks

    def _mark(
        self,
        elapsed_ticks: int,
        measurements: Sequence[Measurements],
        coverage: Sequence[Coverage],
        fans: Mapping[Coverage, Bytes],
        periods_s: Mapping[str, float],
    ) -> None:
        self._obstacles.begin(elapsed_ticks)
        for each, values in fans.items():
            hold_s = in_sight_s(periods_s[each.sensor])
            self._obstacles.mark_cells(values == FAN_OCCUPIED, self._indices[each.sensor], hold_s)
        covered = {(each.sensor, each.time_s): each for each in coverage}
        for measured in sorted(measurements, key=lambda each: each.dense):  # A cell names its most exact sensor.
            name, period_s = measured.viewpoint.sensor, periods_s[measured.viewpoint.sensor]
            own_coverage = covered.get((name, measured.viewpoint.time_s))
            self._obstacles.mark(measured, own_coverage, self._indices[name], in_sight_s(period_s), period_s)

    def _miss(self, coverage: Coverage, fan: Bytes | None, period_s: float) -> None:
        """Counts a sample against the obstacles that it did not find."""
        obstacles = self._obstacles
        self.blinded.discard(coverage.sensor)
        if beams := coverage.beams:
            missed_count = obstacles.miss_by_beams(coverage.position_m, beams, self._config.smallest_obstacle_m)
            if beams.silent and (missed_count >= _MIN_MISSED_CELLS or not beams.reach_m):
                self.blinded.add(coverage.sensor)
        elif coverage.shows_absence:
            obstacles.fade(coverage, self._indices[coverage.sensor], period_s)
        if fan is not None:
            obstacles.miss_by_water(_is_water(fan))

    def _sight_of_beams(self, coverage: Coverage) -> Sight | None:
        if coverage.beams is None or coverage.sensor in self.blinded:
            return None
        scanner_m, beams = coverage.position_m, coverage.beams
        shadows = self._obstacles.with_remembered(beams.shadows, scanner_m)
        return sight_of_beams(self.raster, scanner_m, beams, shadows, self._config, self._air_draught_m)

    def _watch(self, sights: Mapping[Coverage, Sight | None], now_s: float, periods_s: Mapping[str, float]) -> float:
        """Takes each sensor's newest sight. Returns how old the oldest of those is."""
        in_time = sorted((each for each in sights if now_s - each.time_s <= _MAX_LATE_S), key=lambda each: each.time_s)
        newest = {each.sensor: (each, sight) for each in in_time if (sight := sights[each])}
        for index in np.flatnonzero(self._watching & (self._watched_until_s <= now_s)).tolist():
            self._water.look_away(index)
            self._watching[index] = False
        for index in map(self._indices.__getitem__, newest):
            self._water.look_away(index, after_outage=now_s - self._watched_until_s[index] > _OUTAGE_S)
        for name, (coverage, sight) in newest.items():
            index, silent = self._indices[name], bool(coverage.beams and coverage.beams.silent)
            self._watched_until_s[index] = now_s + _watch_s(periods_s[name])
            self._watching[index], self._silent[index] = True, silent
            self._falls_short[index] = silent or bool(
                coverage.beams and coverage.beams.shown_m < coverage.beams.reach_m
            )
            self._water.watch(sight, index, self._obstacles.hits, silent=silent)
        return max((now_s - coverage.time_s for coverage, _ in newest.values()), default=0.0)

    def _note_likely(self, sensor: str, is_water: Flags, hold_ticks: int) -> None:
        self._has_likely = True
        np.copyto(self._likely[0], hold_ticks, where=is_water)
        np.copyto(self._likely[1], self._indices[sensor], where=is_water)

    def _agree(self, sensor_m: Floats, is_empty: Flags, hold_ticks: int) -> None:
        """Bears out a silent LiDAR where a camera or radar finds nothing."""
        if is_empty.any():
            (x, y), (rows, columns) = self.raster.cells(sensor_m) - 0.5, np.ogrid[self._water.window]
            is_near = (rows - y) ** 2 + (columns - x) ** 2 < (_NEAR_M / self.raster.resolution_m) ** 2
            self._water.agree(is_empty, is_near, hold_ticks)


def _watch_s(period_s: float) -> float:
    """For how long a sample keeps its sensor's water free."""
    return min(_HOLD_PERIODS * period_s, _MAX_WATCH_S)


def _is_water(fan: Bytes) -> Flags:
    is_water: Flags = (fan == FAN_LIKELY) | (fan == FAN_FREE)
    return is_water
