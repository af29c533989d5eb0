"""Kernels that update the watched water. All layers are flat.

Each loop reads a cell, decides with flags, and always writes it. With no branch, it takes many cells at a time.
"""

from typing import Any

import numpy as np

from masthead.geometry import Bytes
from masthead.jit import kernel_no_alloc
from masthead.perception.world.obstacle_layers import AWASH, FAINT, HAS_CLUTTER, PASSING, REMEMBERED, SOLID
from masthead.perception.world.raster import Layer
from masthead.perception.world.sight import (
    ALL_TILTS,
    BESIDE,
    BLIND_RING,
    CERTAIN,
    HEADROOM,
    HIDDEN,
    IN_RING,
    OUT_OF_VIEW,
    SURE,
    UNSHOWN,
)
from masthead.perception.world.water_layers import MEMORY, SILENT, UNSEEN_RUN, WATCHED, WaterLayers

_OF_WATCHER = UNSHOWN | WATCHED | SILENT
_TICKS_PER_EVIDENCE = UNSEEN_RUN / CERTAIN


@kernel_no_alloc
def _weakened(threat: Any, evidence: Any) -> Any:
    """What is left of a threat after this much evidence that nothing is there."""
    left = np.int16(threat - np.int32(np.float32(evidence) * np.float32(_TICKS_PER_EVIDENCE)))
    return left if left > 0 else np.int16(0)


@kernel_no_alloc
def spread(threat: Layer, beside: Layer, crowding: Bytes, views: Bytes, barred_view: int) -> None:
    """Lets a threat in from `beside`, where no obstacle crowds the cell and its view is not the barred one."""
    for k in range(len(threat)):
        comes = np.int16(beside[k] * ((crowding[k] <= HAS_CLUTTER) & (views[k] != np.int16(barred_view))))
        threat[k] = comes if comes > threat[k] else threat[k]


@kernel_no_alloc
def look_away(views: Bytes, flags: Bytes, watchers: Bytes, watcher: int, status: int) -> None:
    """Drops a watcher's views, and gives its cells its new WATCHED and SILENT flags."""
    for k in range(len(views)):
        is_its, flag = watchers[k] == np.uint8(watcher), np.intp(flags[k])
        views[k] *= not is_its
        flags[k] = flag & HEADROOM | status if is_its else flag


@kernel_no_alloc
def take_views(
    layers: WaterLayers,
    all_craft_evidence: Bytes,
    first: int,
    side: int,
    views: Bytes,
    flags: Bytes,
    craft_evidence: Bytes,
    watcher: int,
    status: int,
) -> None:
    """Gives each cell of a Sight to its sensor, unless another has a better view. It begins at the cell `first`."""
    for j in range(views.shape[0]):
        for k in range(views.shape[1]):
            at = np.uintp(first + j * side + k)
            view, flag, craft = views[j, k], flags[j, k], craft_evidence[j, k]
            old_view, old_flag, old_craft = layers.views[at], np.intp(layers.flags[at]), all_craft_evidence[at]
            takes = (view > old_view) | ((view == old_view) & (view != OUT_OF_VIEW) & (old_flag & UNSHOWN > 0))
            old_watcher = layers.watcher[at]
            layers.views[at], layers.watcher[at] = view if takes else old_view, watcher if takes else old_watcher
            layers.flags[at] = old_flag & ~_OF_WATCHER | flag | status if takes else old_flag | flag & ~UNSHOWN
            all_craft_evidence[at] = craft if craft > old_craft else old_craft


@kernel_no_alloc
def add_evidence(
    layers: WaterLayers,
    hits: Bytes,
    first: int,
    side: int,
    views: Bytes,
    flags: Bytes,
    evidence: Bytes,
    tilts: Bytes,
    silent: bool,
) -> None:
    """Adds up a Sight's evidence, and clears the cells that have enough. It begins at the cell `first`."""
    for j in range(views.shape[0]):
        for k in range(views.shape[1]):
            at = np.uintp(first + j * side + k)
            view, flag, gain, new_tilts = views[j, k], flags[j, k], evidence[j, k], tilts[j, k]
            is_hidden, is_silent = (view != OUT_OF_VIEW) & (view <= BESIDE), silent | (flag & UNSHOWN > 0)
            # In the ring, a cell could never be cleared again after a splash or a passing boat.
            is_spared = (flag & IN_RING > 0) & (~is_hidden | (layers.open[at] > 0))
            stays = (view == OUT_OF_VIEW) | (hits[at] < FAINT) | is_spared
            cleared, confirmed = layers.cleared[at] * stays, layers.confirmed[at] * stays

            all_tilts, total = layers.tilts[at] | new_tilts, np.int16(layers.evidence[at] + gain)
            from_silence = (layers.from_silence[at] > 0) | (is_silent & (gain | new_tilts > 0))
            clears = (all_tilts == ALL_TILTS) | (total >= CERTAIN)
            confirms = clears & (~from_silence | ((gain == CERTAIN) & ~is_silent))
            goes_on = ~(is_hidden | clears)
            layers.cleared[at], layers.confirmed[at] = MEMORY if clears else cleared, MEMORY if confirms else confirmed
            layers.tilts[at], layers.evidence[at] = all_tilts * goes_on, total * goes_on
            layers.from_silence[at] = from_silence & goes_on
            layers.small_threat[at] = _weakened(layers.small_threat[at], gain)


@kernel_no_alloc
def take_hits(layers: WaterLayers, hits: Bytes, states: Bytes, around: Bytes, entered: Bytes, stirs: Bytes) -> None:
    """Takes in the frame's returns. Flags the open cells that were `entered`, and those where something `stirs`.

    `around` is the greatest state near each cell. Stray returns beside what is remembered are its own.
    """
    for k in range(len(hits)):
        hit, state, is_open = hits[k], states[k], layers.open[k] > 0
        is_empty = (hit == 0) & (state == 0)
        stays = (state & REMEMBERED == 0) & ((hit < PASSING) | (hit == AWASH) | is_open)
        layers.tilts[k] *= is_empty
        layers.evidence[k] *= is_empty
        layers.from_silence[k] *= is_empty
        layers.cleared[k] *= stays
        layers.confirmed[k] *= stays
        entered[k] = (hit == SOLID) & is_open
        stirs[k] = (hit >= FAINT) & ((around[k] < REMEMBERED) | is_open)


@kernel_no_alloc
def settle(layers: WaterLayers, states: Bytes, crowding: Bytes, seen: Bytes, hiding: Bytes, clear: Bytes) -> None:
    """Ends the craft's threat where one was `seen` not to be. Flags the cells for `hiding` in, and the `clear` ones."""
    for k in range(len(states)):
        view, cleared, confirmed, small = (
            layers.views[k],
            layers.cleared[k],
            layers.confirmed[k],
            layers.small_threat[k],
        )
        has_room, is_open = crowding[k] <= HAS_CLUTTER, layers.open[k]
        layers.craft_threat[k] = _weakened(layers.craft_threat[k], seen[k]) * has_room

        hides = (view == HIDDEN) | ((view == OUT_OF_VIEW) & ((small > 0) | (cleared == 0)))
        hiding[k], layers.small_threat[k] = hides & has_room, UNSEEN_RUN * has_room if hides else small
        holds = ~hides & (cleared > 0)
        backed = cleared if holds & (layers.agreed[k] > 0) else confirmed
        is_empty = (states[k] == 0) & (small == 0) & (layers.lost_threat[k] == 0)
        clear[k] = holds & (backed > 0) & is_empty

        # The ring stays cleared. What comes past the beams round it is seen, or is a threat.
        lasts = holds & (view == BLIND_RING)
        layers.cleared[k], layers.open[k] = MEMORY if lasts else cleared, MEMORY if lasts & (is_open > 0) else is_open
        layers.confirmed[k] = MEMORY if lasts & (backed > 0) & (layers.flags[k] & SILENT == 0) else backed


@kernel_no_alloc
def restart_timers(layers: WaterLayers, craft_fits: Bytes, near_stir: Bytes, all_clear: Bytes) -> None:
    """Starts threats where a craft could hide and near what stirs, and opens the water that is clear all round."""
    for k in range(len(all_clear)):
        craft, small, is_open = layers.craft_threat[k], layers.small_threat[k], layers.open[k]
        layers.craft_threat[k] = UNSEEN_RUN if craft_fits[k] else craft
        layers.small_threat[k] = UNSEEN_RUN if (near_stir[k] > 0) & (layers.flags[k] & (SURE | IN_RING) == 0) else small
        layers.open[k] = MEMORY if all_clear[k] else is_open
