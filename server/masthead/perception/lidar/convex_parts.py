"""Cuts a shore into convex parts that keep to its returns, so that no outline covers open water or the own boat."""

import math
from typing import Any, NamedTuple

import numpy as np

from masthead.geometry import Floats, Ints
from masthead.jit import kernel_no_alloc, subroutine
from masthead.perception.kernels import u32
from masthead.perception.lidar.rims import (
    ALONG,
    LOW,
    MAX_STRIPS,
    STRIP_M,
    STRIP_START,
    find_rims,
    grow_hull,
    measure_bay,
)
from masthead.perception.lidar.samples import AREA, CELL_M, DECK, TOP, Sampler, X, Y
from masthead.perception.lidar.table import Table

_SAFE_SHARE = 0.9  # of the water allowed, since the areas are estimates
_BAY_SHARE = 0.6  # of the water allowed; the rest may lie behind the returns
# A vessel shows only its near sides, so its outline may be empty. It is known by its proportions.
_BEAM_M, _BEAM_PER_LENGTH = 5.0, 1 / 6
_FREEBOARD_M, _FREEBOARD_PER_LENGTH, _FREEBOARD_PER_BEAM = 0.3, 0.03, 0.18
_WALL_M, _NOISE_M = 0.6, 0.07  # Its other returns lie this far behind its samples.
_TALL_SHARE = 2.0  # No return counts as higher than this many freeboards, or a pile would make a hull of a pontoon.
_FLARE_SHARE = 0.15  # of its outline: a hull leans out over its lower returns
_WALKWAY_M = 1.5  # Anything that people stand on reaches this far behind its face.
_DECK_EDGES = 1.1  # A deck is this much larger than the area between its scan lines.

_ZERO: Any = np.int64(0)  # Numba would compile a helper again for a plain 0.
_STOP, _PART = range(2)  # the columns of a slice, which is a run of an object's samples that needs no more cutting


class _Outline(NamedTuple):
    """Room to work out one convex outline."""

    keys: Ints
    rims: Floats
    chains: Floats
    areas: Floats  # as the hull grows from the first strip, and from the last


class ConvexParts:
    def __init__(self, max_water_m2: float) -> None:
        self._max_water_m2 = _SAFE_SHARE * max_water_m2
        self._sampler = Sampler()
        rims, chains = np.empty((2, MAX_STRIPS, 3)), np.empty((2, MAX_STRIPS, 4))
        self._outline = _Outline(np.empty((MAX_STRIPS, 2), np.int64), rims, chains, np.empty((2, MAX_STRIPS)))

    def cut(self, table: Table, labels: Ints, count: int, water_plane: Floats, down: int) -> Floats:
        """Changes `labels` in place. Returns, for each label, the length of the object that it was cut from, or 0.

        `down` is the way to the next row below.
        """
        samples = self._sampler.sample(table, labels, count, water_plane, down)
        size = len(samples.rows)
        joined, pending = np.empty((2, size + 1), np.int32)
        whole_lengths_m, slices, bounds = np.zeros(count + size), np.empty((size + 1, 2), np.int32), np.empty((size, 4))
        count = _cut(
            samples.rows, samples.order, samples.starts, self._max_water_m2, self._outline, joined, pending, slices,
            bounds, samples.owners, whole_lengths_m,
        )  # fmt: skip
        samples.hand_out(labels)
        return whole_lengths_m[:count]


@kernel_no_alloc
def _cut(
    samples: Floats,
    order: Ints,
    starts: Ints,
    max_water: float,
    outline: _Outline,
    joined: Ints,
    pending: Ints,
    slices: Ints,
    bounds: Floats,
    owners: Ints,
    whole_lengths: Floats,
) -> int:
    """Cuts each object until its parts are tight, and gives all but the first new labels. Returns the new count.

    The slices are finished from the last sample backwards, so each starts where the next one stops. `pending` is a
    stack of the starts of what is still to be tried.
    """
    count = len(starts) - 1
    for label in range(len(starts) - 1):
        pending[0], slices[0, _STOP], depth, done, parts = starts[label], starts[label + 1], 1, _ZERO, _ZERO
        while depth:
            start = pending[depth - 1]
            members = order[start : slices[done, _STOP]]
            is_tight, yaw, strip_count = (
                _is_tight(samples, members, max_water, outline) if len(members) > 2 else (True, 0.0, 0)
            )
            if is_tight and start == starts[label] and not done:  # The whole object needs no cut.
                break
            size = 0 if is_tight else _split(samples, members, yaw, strip_count, outline)
            if 0 < size < len(members):
                pending[depth], depth = start + size, depth + 1
                continue
            slices[done + 1, _STOP] = start
            part = slices[done, _PART] = _place(samples, order, slices, done, bounds, parts, max_water, outline, joined)
            depth, done, parts = depth - 1, done + 1, max(parts, part + 1)
            if part:
                for k in members:
                    owners[k] = count + part - 1
        if done:
            west, south, east, north = _bounds(samples, order[starts[label] : starts[label + 1]])
            whole_lengths[label] = math.hypot(east - west, north - south)
            for _ in range(parts - 1):
                whole_lengths[count], count = whole_lengths[label], count + 1
    return count


@subroutine
def _place(
    samples: Floats,
    order: Ints,
    slices: Ints,
    new: int,
    bounds: Floats,
    parts: int,
    max_water: float,
    outline: _Outline,
    joined: Ints,
) -> int:
    """The part for a new slice. An early cut may go through a straight wall, so it may join a neighbouring one."""
    west, south, east, north = _bounds(samples, order[slices[new + 1, _STOP] : slices[new, _STOP]])
    for part in range(parts):
        box = bounds[part]
        if max(max(west - box[2], box[0] - east), max(south - box[3], box[1] - north)) < 2 * STRIP_M:
            size = 0
            for each in range(new + 1):
                if each == new or slices[each, _PART] == part:
                    for k in order[slices[each + 1, _STOP] : slices[each, _STOP]]:
                        joined[u32(size)], size = k, size + 1
            if _is_tight(samples, joined[:size], max_water / 2, outline)[0]:
                box[0], box[1] = min(box[0], west), min(box[1], south)
                box[2], box[3] = max(box[2], east), max(box[3], north)
                return part
    bounds[parts, 0], bounds[parts, 1], bounds[parts, 2], bounds[parts, 3] = west, south, east, north
    return parts


@kernel_no_alloc
def _is_tight(samples: Floats, members: Ints, max_water: float, outline: _Outline) -> tuple[bool, float, int]:
    """Whether one convex outline round the members keeps off the water, and off the scanner.

    Then come the direction of their long axis, and the number of strips in the rims along it, which stay in `outline`.
    """
    keys, rims, chains, areas = outline
    yaw, cells, deck = _summary(samples, members)
    size, length, width = find_rims(samples, members, math.cos(yaw), math.sin(yaw), keys, rims)
    chain_sizes, bay, face = grow_hull(rims, size, 1.0, chains, areas[0]), 0.0, 0.0
    for side in range(2):
        side_bay, side_face = measure_bay(rims[side], chains[side, : chain_sizes[side]], 1.0 if side == LOW else -1.0)
        bay, face = bay + side_bay, max(face, side_face)
    if not face and rims[LOW, 0, ALONG] < 0 < rims[LOW, size - 1, ALONG]:
        return False, yaw, size
    area = areas[0, size - 1] - STRIP_M * (length + width)
    off_deck = max(area - _DECK_EDGES * deck, 0.0)
    # Water may lie in a bay in front of the returns, where they leave a gap, or behind them.
    gaps = max(length - face - STRIP_M, 0.0)
    in_front = bay + off_deck * gaps / (length + STRIP_M)
    behind = min(off_deck, area - max(cells, _WALKWAY_M * face))
    if width < _WALL_M:  # All of a wall's thickness is error, and may be on the water's side.
        return area + _NOISE_M * length + CELL_M * gaps < max_water, yaw, size
    if area + CELL_M * gaps < max_water or (off_deck == 0 and in_front < max_water):
        return True, yaw, size
    if in_front + CELL_M * gaps + _NOISE_M * length / 2 < _BAY_SHARE * max_water and behind < max_water:
        return True, yaw, size
    freeboard = max(_FREEBOARD_M + _FREEBOARD_PER_LENGTH * length, _FREEBOARD_PER_BEAM * width)
    height = _mean_height(samples, members, _TALL_SHARE * freeboard)
    is_vessel = width < _BEAM_M + _BEAM_PER_LENGTH * length and height > freeboard
    return is_vessel and in_front < max(_BAY_SHARE * max_water, _FLARE_SHARE * off_deck), yaw, size


@subroutine
def _mean_height(samples: Floats, members: Ints, most: float) -> float:
    total = 0.0
    for k in members:
        total += min(samples[u32(k), TOP], most)
    return total / len(members)


@subroutine
def _split(samples: Floats, members: Ints, yaw: float, strip_count: int, outline: _Outline) -> int:
    """Reorders the members so that one part comes first, and returns its size. It goes on from `_is_tight`.

    The cut is along or across the long axis, where it leaves the smallest outlines.
    """
    keys, rims, chains, areas = outline
    best_cost, best_cos, best_sin, best_at = np.inf, 0.0, 0.0, 0.0
    for turn in range(2):
        cos, sin = math.cos(yaw + turn * math.pi / 2), math.sin(yaw + turn * math.pi / 2)
        if turn:
            strip_count = find_rims(samples, members, cos, sin, keys, rims)[0]
            grow_hull(rims, strip_count, 1.0, chains, areas[0])
        grow_hull(rims, strip_count, -1.0, chains, areas[1])
        for k in range(strip_count - 1):
            cost = areas[0, k] * areas[0, k] + areas[1, k + 1] * areas[1, k + 1]
            if cost < best_cost:
                best_cost, best_cos, best_sin, best_at = cost, cos, sin, rims[LOW, k + 1, STRIP_START]
    size = 0
    for k in range(len(members)):
        member = u32(members[k])
        if samples[member, X] * best_cos + samples[member, Y] * best_sin < best_at:
            members[u32(size)], members[k] = member, members[u32(size)]
            size += 1
    return size


@subroutine
def _bounds(samples: Floats, members: Ints) -> tuple[float, float, float, float]:
    west, south, east, north = np.inf, np.inf, -np.inf, -np.inf
    for k in members:
        x, y = samples[u32(k), X], samples[u32(k), Y]
        west, south, east, north = min(west, x), min(south, y), max(east, x), max(north, y)
    return west, south, east, north


@subroutine
def _summary(samples: Floats, members: Ints) -> tuple[float, float, float]:
    """The direction of the long axis, the area of the cells with returns, and that of the deck."""
    x = y = xx = xy = yy = cells = deck = 0.0
    for k in members:
        px, py = samples[u32(k), X], samples[u32(k), Y]
        x, y, xx, xy, yy = x + px, y + py, xx + px * px, xy + px * py, yy + py * py
        cells, deck = cells + samples[u32(k), AREA], deck + samples[u32(k), DECK]
    n = len(members)
    return math.atan2(2 * (xy - x * y / n), xx - x * x / n - yy + y * y / n) / 2, cells, deck
