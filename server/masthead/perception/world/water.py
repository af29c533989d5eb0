"""Watched water: where no obstacle stands, and where none can have come unseen.

Two questions are kept apart. *Cleared* says that beams would have hit the smallest obstacle, which may take several
scans. *Threats* spread from unwatched water at the top speed, and die where a sensor would have seen them.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np

from masthead.geometry import Bytes, Flags, Floats
from masthead.jit import kernel_no_alloc
from masthead.perception.world.beams import CRAFT_WIDTH_M
from masthead.perception.world.obstacle_layers import AWASH, FAINT, PASSING, REMEMBERED, SOLID
from masthead.perception.world.raster import TICKS_PER_S, Layer, Raster, Window, grow, shift, shrink, ticks, turn
from masthead.perception.world.sight import (
    ALL_TILTS,
    BESIDE,
    BLIND_RING,
    CERTAIN,
    HEADROOM,
    HIDDEN,
    IN_RING,
    OUT_OF_VIEW,
    SEEN,
    SURE,
    UNSHOWN,
    Sight,
)

MEMORY_S = 5.0
"""How long a cell stays cleared outside the blind ring. A 16-line LiDAR's widest gap passes in that time at 1.5 m/s."""
UNSEEN_RUN_S = 3.0
"""How long a thing from hiding is taken to stay unseen. For longer, it would have to steer along the beams' gaps."""
_MEMORY, _UNSEEN_RUN = ticks(MEMORY_S), ticks(UNSEEN_RUN_S)
_STIRRED_M = 1.0
_FROM_SILENCE = ALL_TILTS + 1
_STEPS = cv2.getStructuringElement(cv2.MORPH_RECT, (3, 3)), cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))


class WaterLayers(NamedTuple):
    """Timers are in ticks."""

    views: Layer
    watcher: Layer  # the index of the sensor whose view that is, plus 1
    tilts: Layer  # These two add up until the cell is cleared.
    evidence: Layer
    flags: Layer  # those of the latest Sights, but HEADROOM lasts
    cleared: Layer  # timer
    confirmed: Layer  # timer: cleared by a sensor that was shown to see
    agreed: Layer  # timer: a camera or radar finds nothing there
    open: Layer  # timer: cleared with all its neighbours, so that whatever hits it has moved there
    small_threat: Layer  # timer: the smallest obstacle could be there
    craft_threat: Layer  # timer: a craft's centre could be there
    lost_threat: Layer  # a thing that was seen to enter the blind ring could be there


class WatchedWater:
    """For each frame, call `advance`, then `look_away` and `watch` for each sample, then `settle`."""

    def __init__(self, raster: Raster, top_speed_mps: float) -> None:
        self._raster, self._top_speed_mps = raster, top_speed_mps
        self._stack = raster.layers(len(WaterLayers._fields))
        self.layers = WaterLayers(*self._stack)
        self._craft_radius = round((CRAFT_WIDTH_M / raster.resolution_m - 1) / 2)
        self._craft_evidence = raster.flags()
        self._owed_steps, self._step_count = 0.99, 0
        self._set_inset(raster.side // 2 - 1)

    def _set_inset(self, inset: int) -> None:
        """Work is limited to the square that the sensors reach."""
        self.inset = inset
        self.window: Window = (slice(inset, self._raster.side - inset),) * 2
        self._inner = WaterLayers(*(layer[self.window] for layer in self.layers))

    def shift(self, dx: int, dy: int) -> None:
        shift(self._stack, self.inset, self._raster.side - self.inset, dx, dy)

    def turn(self, rotation: Floats) -> None:
        turn(self._stack[:, self.window[0], self.window[1]], rotation)

    def forget(self) -> None:
        self._stack[:, self.window[0], self.window[1]] = 0

    def advance(self, elapsed_ticks: int, occupied: Bytes) -> None:
        """Runs the timers down, and spreads the threats."""
        _age(self.layers, self.inset, elapsed_ticks)
        self._craft_evidence[self.window] = 0
        self.spread(elapsed_ticks, occupied)

    def spread(self, elapsed_ticks: int, occupied: Bytes) -> None:
        inner, resolution_m = self._inner, self._raster.resolution_m
        self._owed_steps += self._top_speed_mps * min(elapsed_ticks, _UNSEEN_RUN) / TICKS_PER_S / resolution_m
        steps, self._owed_steps = divmod(self._owed_steps, 1)
        has_room = grow(occupied[self.window], self._craft_radius) == 0
        in_ring = inner.views == BLIND_RING
        # Only a craft is allowed for in the ring. Else any buoy's shadow would leave the boat no water.
        spreading = [(inner.small_threat, has_room & ~in_ring), (inner.craft_threat, has_room)]
        spreading += [(inner.lost_threat, in_ring)] * bool(inner.lost_threat.any())
        for _ in range(int(steps)):
            self._step_count += 1  # Squares and crosses in turn make an octagon, which holds the true circle.
            for threat, passable in spreading:
                np.maximum(threat, cv2.dilate(threat, _STEPS[self._step_count % 2]) * passable, out=threat)

    def look_away(self, sensor: int, *, after_outage: bool = False) -> None:
        """Drops a sensor's view. `after_outage`, anything may have come while it did not look."""
        inner = self._inner
        watched = inner.watcher == sensor + 1
        np.copyto(inner.views, OUT_OF_VIEW, where=watched)
        np.bitwise_and(inner.flags, HEADROOM, out=inner.flags, where=watched)
        if after_outage:
            inner.small_threat[watched] = inner.craft_threat[watched] = _UNSEEN_RUN

    def watch(self, sight: Sight, sensor: int, hits: Bytes, *, silent: bool) -> None:
        (rows, columns), side = sight.window, self._raster.side
        if sight.views.size:
            border = min(rows.start, columns.start, side - rows.stop, side - columns.stop) - 2 * self._craft_radius - 2
            if max(border, 0) < self.inset:
                self._set_inset(max(border, 0))
            _watch(self.layers, self._craft_evidence, hits, rows.start, columns.start, *sight[1:], sensor + 1, silent)

    def agree(self, is_empty: Flags, is_near: Flags, hold_ticks: int) -> None:
        """Notes where, in `window`, a camera or radar finds nothing.

        It cannot look at the water round the boat, so there its earlier word stands while it keeps working.
        """
        inner = self._inner
        stands = (is_near | (inner.views == BLIND_RING)) & (inner.confirmed > 0)
        np.maximum(inner.agreed, hold_ticks, out=inner.agreed, where=is_empty | stands)

    def settle(self, hits: Bytes, states: Bytes, occupied: Bytes, silent: Flags) -> Bytes:
        """Takes in this frame's returns, and starts new threats. Returns the cells that something has moved into.

        `silent` says for each sensor whether its last scan was.
        """
        inner, radius, window = self._inner, self._craft_radius, self.window
        has_room = (grow(occupied[window], radius) == 0).view(np.uint8)
        seen = grow(self._craft_evidence[window], radius)
        entered = self._raster.flags()
        hiding, clear = np.zeros((2, *seen.shape), np.uint8)
        _settle(self.layers, self.inset, hits, states, has_room, seen, silent, entered, hiding, clear)
        np.copyto(inner.craft_threat, _UNSEEN_RUN, where=shrink(hiding, radius) > 0)
        # A sparse scan can hit a moving thing once, and then miss it for some time.
        # Stray returns beside what is remembered are its own.
        stirred_radius = math.ceil(_STIRRED_M / self._raster.resolution_m)
        is_alone = (grow(states[window], stirred_radius) < REMEMBERED) | (inner.open > 0)
        near_hit = grow(((hits[window] >= FAINT) & is_alone).view(np.uint8), stirred_radius) > 0
        np.copyto(inner.small_threat, _UNSEEN_RUN, where=near_hit & (inner.flags & (SURE | IN_RING) == 0))
        np.copyto(inner.open, _MEMORY, where=shrink(clear, 1) > 0)
        return entered

    def threaten(self, near_mover: Flags) -> None:
        """A mover's low parts can lie unseen beside the parts that are seen. The flags cover `window`."""
        np.copyto(self._inner.small_threat, _UNSEEN_RUN, where=near_mover & (self._inner.views != SEEN))

    def keep_ring(self) -> None:
        """Keeps the memory of the blind ring's hidden cells, which could not be cleared again after a mover."""
        inner = self._inner
        hidden = (self.ring() > 0) & (inner.views > OUT_OF_VIEW) & (inner.views <= BESIDE)
        for timer in (inner.cleared, inner.confirmed, inner.open):
            timer[hidden & (timer > 0)] = _MEMORY

    def ring(self) -> Bytes:
        """1 for the cells of `window` that are in the blind ring, hidden or not."""
        return (self._inner.flags & IN_RING > 0).view(np.uint8)

    def could_hold_lost(self, cells: Flags) -> bool:
        return bool(self._inner.lost_threat[cells].any())

    def lose_in_ring(self, near_mover: Flags) -> bool:
        """Starts the threat of a mover that has vanished. Returns whether it was at the blind ring."""
        in_ring = near_mover & (self._inner.views == BLIND_RING)
        self._inner.lost_threat[in_ring] = 1
        return bool(in_ring.any())

    def end_loss(self, *, found: bool) -> None:
        """If the mover was not `found`, it may lie still wherever it could have gone."""
        inner = self._inner
        if not found:
            inner.cleared[inner.lost_threat > 0] = inner.confirmed[inner.lost_threat > 0] = 0
        inner.lost_threat[:] = 0

    def craft_reach(self) -> Layer:
        """In `window`, above 0 where any part of a craft could be."""
        return grow(self._inner.craft_threat, self._craft_radius)


@kernel_no_alloc
def _age(layers: WaterLayers, inset: int, elapsed: int) -> None:
    step, last = np.int16(elapsed), len(layers.views) - inset
    for timer in (
        layers.cleared,
        layers.confirmed,
        layers.agreed,
        layers.open,
        layers.small_threat,
        layers.craft_threat,
    ):
        for row in range(inset, last):
            line = timer[row, inset:last]
            for k in range(len(line)):
                line[k] = max(line[k], step) - step


@kernel_no_alloc
def _watch(
    layers: WaterLayers,
    craft_evidence: Bytes,
    hits: Bytes,
    first_row: int,
    first_column: int,
    views: Bytes,
    evidence: Bytes,
    tilts: Bytes,
    craft: Bytes,
    flags: Bytes,
    watcher: int,
    silent: bool,
) -> None:
    view, watchers, all_tilts, all_evidence, all_flags, cleared, confirmed, _, is_open, small_threat, _, _ = layers
    for j in range(views.shape[0]):
        for k in range(views.shape[1]):
            if views[j, k] == OUT_OF_VIEW:
                continue
            at = np.uint32(first_row + j), np.uint32(first_column + k)
            is_unshown = flags[j, k] & UNSHOWN
            if views[j, k] > view[at] or (views[j, k] == view[at] and all_flags[at] & UNSHOWN):
                view[at], watchers[at], all_flags[at] = views[j, k], watcher, all_flags[at] & ~UNSHOWN | is_unshown
            all_flags[at] |= flags[j, k] & ~UNSHOWN
            craft_evidence[at] = max(craft_evidence[at], craft[j, k])
            if views[j, k] <= BESIDE:
                # In the ring, a cell could never be cleared again after a splash or a passing boat.
                if hits[at] >= FAINT and not (flags[j, k] & IN_RING and is_open[at]):
                    cleared[at] = confirmed[at] = 0
                all_tilts[at] = all_evidence[at] = 0
                continue
            if hits[at] >= FAINT and not flags[j, k] & IN_RING:
                cleared[at] = confirmed[at] = 0
            if evidence[j, k] or tilts[j, k]:
                small_threat[at] = max(small_threat[at] - evidence[j, k] * _UNSEEN_RUN // CERTAIN, 0)
                is_silent = silent or is_unshown > 0
                found = all_tilts[at] | tilts[j, k] | _FROM_SILENCE * is_silent
                total = all_evidence[at] + evidence[j, k]
                if found & ALL_TILTS == ALL_TILTS or total >= CERTAIN:
                    cleared[at] = _MEMORY
                    if not found & _FROM_SILENCE or (evidence[j, k] == CERTAIN and not is_silent):
                        confirmed[at] = _MEMORY
                    found = total = 0
                all_tilts[at], all_evidence[at] = found, total


@kernel_no_alloc
def _settle(
    layers: WaterLayers,
    inset: int,
    hits: Bytes,
    states: Bytes,
    has_room: Bytes,
    seen: Bytes,
    silent: Flags,
    entered: Bytes,
    hiding: Bytes,
    clear: Bytes,
) -> None:
    """Flags the cells that were `entered`, and the window's where something could be `hiding`, or that are `clear`."""
    view, watcher, tilts, evidence, _, cleared, confirmed, agreed, is_open, small, craft, lost = layers
    for j in range(len(seen)):
        for k in range(len(seen)):
            at = np.uint32(inset + j), np.uint32(inset + k)
            if hits[at] or states[at]:
                tilts[at] = evidence[at] = 0
                entered[at] = hits[at] == SOLID and is_open[at] > 0
                if states[at] & REMEMBERED or (hits[at] >= PASSING and hits[at] != AWASH and not is_open[at]):
                    cleared[at] = confirmed[at] = 0
            if craft[at]:
                craft[at] = max(craft[at] - seen[j, k] * _UNSEEN_RUN // CERTAIN, 0) * has_room[j, k]

            if view[at] == HIDDEN or (view[at] == OUT_OF_VIEW and (small[at] or not cleared[at])):
                hiding[j, k], small[at] = has_room[j, k], _UNSEEN_RUN * has_room[j, k]
            elif cleared[at]:
                if agreed[at]:
                    confirmed[at] = cleared[at]
                if view[at] == BLIND_RING:  # What comes past the beams round it is seen, or is a threat.
                    cleared[at], is_open[at] = _MEMORY, _MEMORY * (is_open[at] > 0)
                    if confirmed[at] and not silent[watcher[at] - 1]:
                        confirmed[at] = _MEMORY
                clear[j, k] = confirmed[at] > 0 and not (states[at] or small[at] or lost[at])
