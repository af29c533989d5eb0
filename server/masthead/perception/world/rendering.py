"""Makes the grid, with each cell's reason, from the map, the watched water and the tracks."""

import numpy as np

from masthead.geometry import Bytes
from masthead.jit import kernel_no_alloc
from masthead.messages import CellReason, Grid
from masthead.messages.grid import MAX_OCCUPIED, MIN_OCCUPIED, NO_SENSOR, UNKNOWN
from masthead.perception.kernels import u32
from masthead.perception.world import sight
from masthead.perception.world.movers import MISSED, SWEPT
from masthead.perception.world.obstacle_layers import HAS_CLUTTER, IN_SIGHT, ObstacleLayers
from masthead.perception.world.raster import Layer, Raster
from masthead.perception.world.water import WatchedWater
from masthead.perception.world.water_layers import SILENT, WATCHED, WaterLayers

_FREE, _LIKELY_WATER, _UNDER_TRACK = 0, 35, 60
(
    _SEEN, _REMEMBERED, _TRACK, _UNCONFIRMED, _OUT_OF_VIEW, _HIDDEN, _BLIND_RING, _BETWEEN_BEAMS, _REACHABLE, _CLUTTER
) = map(np.uint8, CellReason)  # fmt: skip


class Canvas:
    """A grid that starts unknown. Draw the water first, then the tracks, then the obstacles."""

    def __init__(self, raster: Raster) -> None:
        self._squares = np.empty((3, raster.side, raster.side), np.uint8)
        self._layers = self._squares.reshape(3, -1)  # values, reasons and sensors
        self._layers[0], self._layers[1], self._layers[2] = UNKNOWN, _OUT_OF_VIEW, NO_SENSOR
        self.grid = Grid(np.array(raster.corner_m), raster.resolution_m, *self._squares)

    def draw_water(self, water: WatchedWater) -> None:
        craft, (rows, columns) = water.craft_reach(), water.window
        drawn = np.empty((3, *craft.shape), np.uint8)
        _draw_water(drawn.reshape(3, -1), water.flat, craft.ravel())
        self._squares[:, rows, columns] = drawn

    def draw_likely_water(self, timers: Layer, sensors: Layer) -> None:
        _draw_likely_water(self._layers, timers.ravel(), sensors.ravel())

    def draw_tracks(self, cover: Layer) -> None:
        _draw_tracks(self._layers, cover.ravel())

    def draw_doubtful(self, cover: Layer) -> None:
        """Occupies the covered cells that are neither free nor occupied."""
        cells = np.flatnonzero((cover > 0) & ~(self.grid.free | self.grid.occupied))
        self._layers[:, cells] = np.array([[_UNDER_TRACK], [_TRACK], [NO_SENSOR]])

    def draw_obstacles(self, obstacles: ObstacleLayers, states: Bytes) -> None:
        _draw_obstacles(self._layers, obstacles, states.ravel())


@kernel_no_alloc
def _draw_water(drawn: Bytes, water: WaterLayers, craft: Layer) -> None:
    """Each reason overrules those above it. No cell is skipped, so that the loop vectorizes."""
    for k in range(len(craft)):
        view, flags, is_cleared, sensor = water.views[k], water.flags[k], water.cleared[k] > 0, water.watcher[k]
        is_borne_out = (water.agreed[k] > 0) | (flags & (SILENT | sight.UNSHOWN) == 0)
        in_ring = (view == sight.BLIND_RING) | (is_cleared & (flags & sight.UNDER_CONE > 0))
        why_not_cleared = _HIDDEN if view == sight.SHADED else _BETWEEN_BEAMS
        why_not_cleared = _BLIND_RING if in_ring else why_not_cleared
        why_not_cleared = _REACHABLE if water.drift_threat[k] > 0 else why_not_cleared
        why_not_cleared = _OUT_OF_VIEW if view == sight.OUT_OF_VIEW else why_not_cleared

        reason = _SEEN if view == sight.SEEN else _REMEMBERED
        reason = reason if (water.confirmed[k] > 0) & is_borne_out else _UNCONFIRMED
        reason = _REACHABLE if (water.small_threat[k] > 0) | (craft[k] > 0) else reason
        reason = reason if is_cleared & (flags & sight.HEADROOM > 0) else why_not_cleared
        reason = _REACHABLE if water.lost_threat[k] else reason
        reason = _HIDDEN if (view == sight.HIDDEN) | (view == sight.BESIDE) else reason
        reason = reason if flags & WATCHED else _OUT_OF_VIEW

        value = _LIKELY_WATER if reason == _UNCONFIRMED else UNKNOWN
        drawn[0, k], drawn[1, k] = _FREE if (reason == _SEEN) | (reason == _REMEMBERED) else value, reason
        drawn[2, k] = NO_SENSOR if reason == _OUT_OF_VIEW else sensor - 1


@kernel_no_alloc
def _draw_likely_water(canvas: Bytes, timers: Layer, sensors: Layer) -> None:
    for k in range(len(timers)):
        if timers[k] > 0 and canvas[0, k] == UNKNOWN:
            canvas[0, k] = _LIKELY_WATER
            if canvas[1, k] != _BLIND_RING:  # A planner needs to know the whole ring at launch.
                canvas[1, k], canvas[2, k] = _UNCONFIRMED, sensors[k]


@kernel_no_alloc
def _draw_tracks(canvas: Bytes, cover: Layer) -> None:
    for k in range(len(cover)):
        value, reason, sensor, is_covered = canvas[0, k], canvas[1, k], canvas[2, k], cover[k] > 0
        under = _UNDER_TRACK if (cover[k] == MISSED) | ((cover[k] == SWEPT) & (value < MIN_OCCUPIED)) else UNKNOWN
        canvas[0, k] = under if is_covered else value
        canvas[1, k], canvas[2, k] = _TRACK if is_covered else reason, NO_SENSOR if is_covered else sensor


@kernel_no_alloc
def _draw_obstacles(canvas: Bytes, obstacles: ObstacleLayers, states: Bytes) -> None:
    for k in range(obstacles.live_count[0]):
        cell = u32(obstacles.live[k])
        if states[cell] > HAS_CLUTTER:
            canvas[0, cell], canvas[1, cell] = MAX_OCCUPIED, _SEEN if states[cell] & IN_SIGHT else _REMEMBERED
            canvas[2, cell] = obstacles.cells[cell].sensor
        elif states[cell] and canvas[0, cell] < MIN_OCCUPIED:
            canvas[0, cell], canvas[1, cell], canvas[2, cell] = UNKNOWN, _CLUTTER, obstacles.cells[cell].sensor
