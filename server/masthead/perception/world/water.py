"""Watched water: where no obstacle stands, and where none can have come unseen.

Two questions are kept apart. *Cleared* says that beams would have hit the smallest obstacle, which may take several
scans. *Threats* spread from unwatched water at the top speed, and die where a sensor would have seen them.
"""

import math
from typing import Any

import cv2
import numpy as np

from masthead.geometry import Bytes, Flags, Floats
from masthead.perception.world import watching
from masthead.perception.world.raster import (
    TICKS_PER_S,
    Layer,
    Raster,
    RollingLayers,
    Window,
    count_down,
    grow,
    shrink,
    turn,
)
from masthead.perception.world.sight import BESIDE, BLIND_RING, CRAFT_WIDTH_M, IN_RING, OUT_OF_VIEW, SEEN, Sight
from masthead.perception.world.water_layers import MEMORY, SILENT, TIMER_COUNT, UNSEEN_RUN, WATCHED, WaterLayers

_STIRRED_M = 1.0  # A sparse scan can hit a moving thing once, and then miss it for some time.
_STEPS = cv2.getStructuringElement(cv2.MORPH_RECT, (3, 3)), cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
_NO_VIEW = -1


class WatchedWater:
    """For each frame, call `advance`, then `look_away` and `watch` for each sample, then `settle`.

    It keeps only `window`, the square that the sensors have reached. Its layers and all flags cover that.
    """

    def __init__(self, raster: Raster, top_speed_mps: float) -> None:
        self._raster, self._top_speed_mps = raster, top_speed_mps
        self._craft_radius = round((CRAFT_WIDTH_M / raster.resolution_m - 1) / 2)
        self._owed_steps, self._step_count = 0.99, 0
        self._has_lost = False
        self._allocate(raster.side // 2 - 1)

    def _allocate(self, inset: int) -> None:
        self.inset, self._side = inset, self._raster.side - 2 * inset
        self.window: Window = (slice(inset, inset + self._side),) * 2
        self._timers = RollingLayers(TIMER_COUNT, self._side, np.int16)
        self._bytes = RollingLayers(len(WaterLayers._fields) - TIMER_COUNT, self._side, np.uint8)
        self._craft_evidence = np.zeros((self._side, self._side), np.uint8)
        self._name_layers()

    def _name_layers(self) -> None:
        self.layers = WaterLayers(*self._timers.squares, *self._bytes.squares)
        self.flat = WaterLayers._make(layer.ravel() for layer in self.layers)

    def _widen(self, inset: int) -> None:
        timers, others, craft_evidence = self._timers.squares, self._bytes.squares, self._craft_evidence
        old = slice(self.inset - inset, inset - self.inset)
        self._allocate(inset)
        self._timers.squares[:, old, old], self._bytes.squares[:, old, old] = timers, others
        self._craft_evidence[old, old] = craft_evidence
        self._crop_obstacles()

    def _crop_obstacles(self) -> None:
        self._hits, self._states = (np.ascontiguousarray(each[self.window]) for each in self._obstacles)
        self._crowding = grow(self._states, self._craft_radius).ravel()  # A craft has room where it is only clutter.

    def shift(self, dx: int, dy: int) -> None:
        self._timers.shift(dx, dy)
        self._bytes.shift(dx, dy)
        self._name_layers()

    def turn(self, rotation: Floats) -> None:
        turn(self.layers, rotation)

    def forget(self) -> None:
        self._timers.clear()
        self._bytes.clear()

    def advance(self, elapsed_ticks: int, hits: Bytes, states: Bytes) -> None:
        """Runs the timers down, and spreads the threats. `hits` and `states` are the whole map of obstacles'."""
        self._obstacles = hits, states
        self._crop_obstacles()
        count_down(self._timers.flat, elapsed_ticks)
        self._craft_evidence.fill(0)
        self.spread(elapsed_ticks)

    def spread(self, elapsed_ticks: int) -> None:
        layers, flat, resolution_m = self.layers, self.flat, self._raster.resolution_m
        self._owed_steps += self._top_speed_mps * min(elapsed_ticks, UNSEEN_RUN) / TICKS_PER_S / resolution_m
        steps, self._owed_steps = divmod(self._owed_steps, 1)
        for _ in range(int(steps)):
            self._step_count += 1  # Squares and crosses in turn make an octagon, which holds the true circle.
            step = _STEPS[self._step_count % 2]
            # Only a craft is allowed for in the ring. Else any buoy's shadow would leave the boat no water.
            for threat, barred_view in (layers.small_threat, BLIND_RING), (layers.craft_threat, _NO_VIEW):
                beside: Any = cv2.dilate(threat, step)
                watching.spread(threat.ravel(), beside.ravel(), self._crowding, flat.views, barred_view)
            if self._has_lost:
                lost = layers.lost_threat
                np.maximum(lost, cv2.dilate(lost, step) * (layers.views == BLIND_RING), out=lost)

    def lapse(self, sensor: int) -> None:
        """Drops the view of a sensor that has stopped delivering. Its water is not free until it looks again."""
        watching.look_away(self.flat.views, self.flat.flags, self.flat.watcher, sensor + 1, 0)

    def look_away(self, sensor: int, *, silent: bool, after_outage: bool) -> None:
        """Drops a sensor's view, since it has a new one. `after_outage`, anything may have come meanwhile."""
        flat = self.flat
        watching.look_away(flat.views, flat.flags, flat.watcher, sensor + 1, WATCHED | SILENT * silent)
        if after_outage:
            watched = flat.watcher == sensor + 1
            flat.small_threat[watched] = flat.craft_threat[watched] = UNSEEN_RUN

    def watch(self, sight: Sight, sensor: int, *, silent: bool) -> None:
        if not sight.views.size:
            return
        (rows, columns), side = sight.window, self._raster.side
        border = min(rows.start, columns.start, side - rows.stop, side - columns.stop) - 2 * self._craft_radius - 2
        if max(border, 0) < self.inset:
            self._widen(max(border, 0))
        first = (rows.start - self.inset) * self._side + columns.start - self.inset
        looked = first, self._side, sight.views, sight.flags
        status = WATCHED | SILENT * silent
        watching.take_views(self.flat, self._craft_evidence.ravel(), *looked, sight.craft_evidence, sensor + 1, status)
        watching.add_evidence(self.flat, self._hits.ravel(), *looked, sight.evidence, sight.tilts, silent)

    def agree(self, is_empty: Flags, is_near: Flags, hold_ticks: int) -> None:
        """Notes where a camera or radar finds nothing.

        It cannot look at the water round the boat, so there its earlier word stands while it keeps working.
        """
        layers = self.layers
        stands = (is_near | (layers.views == BLIND_RING)) & (layers.confirmed > 0)
        np.maximum(layers.agreed, (is_empty | stands) * np.int16(hold_ticks), out=layers.agreed)

    def settle(self) -> Bytes:
        """Takes in this frame's returns, and starts new threats. Returns the cells that something has moved into."""
        radius, stirred_radius = self._craft_radius, math.ceil(_STIRRED_M / self._raster.resolution_m)
        entered, stirs, hiding, clear = np.empty((4, self._side, self._side), np.uint8)
        states, around = self._states.ravel(), grow(self._states, stirred_radius).ravel()
        watching.take_hits(self.flat, self._hits.ravel(), states, around, entered.ravel(), stirs.ravel())
        seen = grow(self._craft_evidence, radius).ravel()
        watching.settle(self.flat, states, self._crowding, seen, hiding.ravel(), clear.ravel())
        craft_fits, near_stir, all_clear = shrink(hiding, radius), grow(stirs, stirred_radius), shrink(clear, 1)
        watching.restart_timers(self.flat, craft_fits.ravel(), near_stir.ravel(), all_clear.ravel())
        return entered

    def threaten(self, near_mover: Flags) -> None:
        """A mover's low parts can lie unseen beside the parts that are seen."""
        np.copyto(self.layers.small_threat, UNSEEN_RUN, where=near_mover & (self.layers.views != SEEN))

    def overrule_check(self, cells: Flags) -> None:
        """Gives these cells of the ring the reason REACHABLE for a while, even if they were never cleared."""
        np.copyto(self.layers.drift_threat, UNSEEN_RUN, where=cells)

    def keep_ring(self) -> None:
        """Keeps the memory of the blind ring's hidden cells, which could not be cleared again after a mover."""
        layers = self.layers
        hidden = (self.ring() > 0) & (layers.views > OUT_OF_VIEW) & (layers.views <= BESIDE)
        for timer in (layers.cleared, layers.confirmed, layers.open):
            timer[hidden & (timer > 0)] = MEMORY

    def ring(self) -> Bytes:
        """1 for the cells that are in the blind ring, hidden or not."""
        return (self.layers.flags & IN_RING > 0).view(np.uint8)

    def could_hold_lost(self, cells: Flags) -> bool:
        return bool(self.layers.lost_threat[cells].any())

    def lose_in_ring(self, near_mover: Flags) -> bool:
        """Starts the threat of a mover that has vanished. Returns whether it was at the blind ring."""
        in_ring = near_mover & (self.layers.views == BLIND_RING)
        self.layers.lost_threat[in_ring] = 1
        self._has_lost |= bool(in_ring.any())
        return bool(in_ring.any())

    def end_loss(self, *, found: bool) -> None:
        """If the mover was not `found`, it may lie still wherever it could have gone."""
        if not found:
            self.unclear(self.layers.lost_threat > 0)
        self.layers.lost_threat[:], self._has_lost = 0, False

    def unclear(self, cells: Flags) -> None:
        """Makes these cells unknown until beams clear them again."""
        self.layers.cleared[cells] = self.layers.confirmed[cells] = 0

    def craft_reach(self) -> Layer:
        """Above 0 where any part of a craft could be."""
        return grow(self.layers.craft_threat, self._craft_radius)
