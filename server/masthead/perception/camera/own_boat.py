"""Learns where the own boat is in a camera's image: it is what stays in place while the view changes.

Real things can stay in place too: a quay beside a berth, a vessel on a collision course, a canal's wall through a
long bend. So only images with different views count, a part must stay through turns to both sides, and it hides
nothing in an image that does not show its edges. A craft that is tied alongside passes all these tests, so a region
that loses its edges and turns to water is forgotten.
"""

import math
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from masthead.geometry import Flags, Floats32, Ints, wrap_rad
from masthead.perception.camera.view import View

_KEYFRAMES = 16  # with no IMU; with one, half as many in turns to each side
_MIN_TURN_RAD = math.radians(3)  # which moves a still thing by several cells
_NO_ATTITUDE_SIGMA_RAD = math.radians(4)
_EDGE_LEVELS = 4.0  # grey levels a cell: a weaker gradient counts for less, since it may be noise or shading
_FIXED_EDGE = 0.6  # Random edges average to about 0.3 over eight keyframes.
_MIN_OUTLINE_SHARE = 0.6
_MAX_FLICKER = 0.1
_MIN_BACKGROUND_EDGES = 20
_MIN_PART_SHARE, _MAX_PART_SHARE = 0.002, 0.5  # of the image
_SQUARE = np.ones((3, 3), np.uint8)
_WIDER_THAN_MARGIN = np.ones((5, 5), np.uint8)  # A part has a margin of up to four cells of water.

_Edges = NDArray[np.complex64]
"""For each cell, the gradient scaled to a length from 0 to 1. Its sign matters, since far ripples all lie level."""


class _Keyframe(NamedTuple):
    yaw_rad: float
    edges: _Edges
    wet: Flags


class _Part(NamedTuple):
    cells: Flags
    doubtful: Flags
    """The cells that the network usually calls water. They are a plain deck, or calm water under a rail."""
    edge_indices: Ints
    edges: _Edges


class OwnBoatFinder:
    def __init__(self) -> None:
        self._to_port, self._to_starboard = (deque[_Keyframe](maxlen=_KEYFRAMES // 2) for _ in range(2))
        self._without_imu: deque[_Keyframe] = deque(maxlen=_KEYFRAMES)
        self._parts: list[_Part] = []
        self._yaw_rad: float | None = None
        self._shape: tuple[int, ...] = ()

    def update(self, view: View, water: Floats32) -> Flags:
        """Returns the cells of the water map that show the own boat in this image."""
        if water.shape != self._shape:
            self._shape, self._parts = water.shape, []
            for each in (self._to_port, self._to_starboard, self._without_imu):
                each.clear()
        yaw_rad, found = view.azimuth_rad, np.zeros(water.shape, np.bool_)
        has_attitude = view.attitude_sigma_rad < _NO_ATTITUDE_SIGMA_RAD
        keyframes = self._turn_to(yaw_rad) if has_attitude else self._without_imu
        if keyframes is None and not self._parts:
            return found

        upright = slice(None, None, 1 if view.is_upright else -1)
        latest = _Keyframe(yaw_rad, _edges(view, water.shape)[upright], water[upright] > 0.5)
        # The picture must confirm a turn, since a gyro drifts and a camera can freeze.
        if keyframes is not None and (not keyframes or _background_has_changed(keyframes[-1], latest)):
            keyframes.append(latest)
            groups = [self._to_port, self._to_starboard] if has_attitude else [keyframes]
            if all(len(group) == group.maxlen for group in groups):
                self._parts = _learn(groups)
        for index, known in enumerate(self._parts):
            if _likeness(known.edges, latest.edges.flat[known.edge_indices]) > 0.5:
                self._parts[index] = part = _without_departed(known, latest)
                found[upright] |= part.cells
                if part.doubtful.any():  # Anything that shows there may be afloat.
                    shows = ~latest.wet | (np.abs(latest.edges) > _FIXED_EDGE)
                    found[upright] &= ~(part.doubtful & _grown(_grown(shows & part.doubtful)))
        return found

    def _turn_to(self, yaw_rad: float) -> deque[_Keyframe] | None:
        """The keyframes of the side that the boat has turned to, if none of them has this heading."""
        turn_rad = 0.0 if self._yaw_rad is None else wrap_rad(yaw_rad - self._yaw_rad)
        if self._yaw_rad is None or abs(turn_rad) > _MIN_TURN_RAD:
            self._yaw_rad = yaw_rad
        keyframes = self._to_port if turn_rad > 0 else self._to_starboard
        turns_rad = turn_rad, *(wrap_rad(yaw_rad - each.yaw_rad) for each in keyframes)
        return keyframes if min(map(abs, turns_rad)) > _MIN_TURN_RAD else None


def _without_departed(part: _Part, latest: _Keyframe) -> _Part:
    """The part without each region that has turned to water and lost its edges, as where a craft has cast off.

    Water alone is not enough, since the network may call a deck water.
    """
    is_wet = part.cells & latest.wet & ~part.doubtful
    cores = cv2.erode(is_wet.view(np.uint8), _WIDER_THAN_MARGIN) > 0
    for core in _regions(_grown(_grown(cores))) if cores.any() else ():
        gone = _grown(_grown(core)) & latest.wet
        is_its = gone.flat[part.edge_indices]
        if is_its.any() and _likeness(part.edges[is_its], latest.edges.flat[part.edge_indices[is_its]]) < 0.5:
            part = _Part(part.cells & ~gone, part.doubtful & ~gone, part.edge_indices[~is_its], part.edges[~is_its])
    return part


def _background_has_changed(last: _Keyframe, latest: _Keyframe) -> bool:
    """Whether the edges beyond the water are new. Those on the water are not used, since ripples always are."""
    before, now = (
        np.where(np.logical_or.accumulate(each.wet, axis=0), 0, each.edges.real).ravel() for each in (last, latest)
    )  # Only upright edges move in a turn.
    is_edge = np.abs(now) > _FIXED_EDGE
    return is_edge.sum() >= _MIN_BACKGROUND_EDGES and _likeness(now[is_edge], before[is_edge]) < 0.5


def _edges(view: View, shape: tuple[int, ...]) -> _Edges:
    grey = cv2.pyrDown(cv2.cvtColor(cv2.resize(view.rgb, (2 * shape[1], 2 * shape[0])), cv2.COLOR_RGB2GRAY))
    across, down = (cv2.Sobel(grey, cv2.CV_32F, dx, 1 - dx, scale=1 / 8) for dx in (1, 0))
    gradient = np.dstack([across, down]).view(np.complex64)[..., 0]
    return np.asarray(gradient / np.sqrt(across * across + down * down + _EDGE_LEVELS**2), np.complex64)


def _likeness(known: _Edges, seen: _Edges) -> float:
    """1 if the known edges are all seen, and about 0 if others or none are."""
    return float(np.vdot(known, seen).real / np.vdot(known, known).real)


def _learn(groups: Sequence[Sequence[_Keyframe]]) -> list[_Part]:
    """The regions at the image's border and below the horizon that have a fixed outline in every group."""
    all_edges = np.array([[each.edges for each in group] for group in groups])
    edges = all_edges.mean(axis=(0, 1))
    fixed = (np.abs(all_edges.mean(axis=1)).min(axis=0) > _FIXED_EDGE) & (np.abs(edges) > _FIXED_EDGE)
    flicker = np.abs(all_edges - edges).mean(axis=(0, 1))
    wet_share = np.mean([[each.wet for each in group] for group in groups], axis=1).max(axis=0)
    # The horizon is a fixed edge too when the boat does not roll, so a margin is left below it.
    below = np.roll(np.logical_or.accumulate((wet_share > 0.5).mean(axis=1) > 0.2), 3)
    below[:3] = False
    dry, decks = (wet_share < 0.25) & below[:, None], np.zeros_like(fixed)
    # The network may call a plain deck water. That is steady, and lies within an arch of fixed edges. Calm water is
    # steady too, but reaches the image's sides.
    for hole in _regions(~_grown(fixed | dry)):
        if not hole[~below].any() and not hole[:, [0, -1]].any() and flicker[hole].mean() < _MAX_FLICKER:
            decks |= hole
    solid = dry | _grown(decks)
    solid |= fixed & below[:, None] & _grown(_grown(solid))

    parts, near_fixed = [], _grown(_grown(fixed))
    for cells in _regions(solid):
        # Only the edge towards the open water counts, and not those of patches that the network calls water.
        beyond = next(region for region in _regions(~cells) if region[0].any())
        outline, at_side = cells & _grown(beyond), cells[:, [0, -1]].any()
        # With no turns to go by, a thing at the side may be a pontoon that the boat is passing.
        at_border = (cells[-1].any() or at_side) if len(groups) > 1 else (cells[-1].any() and not at_side)
        is_low = not cells[: below.argmax() + 1].any() and cells.mean() < _MAX_PART_SHARE
        if at_border and is_low and (cells & fixed).any() and near_fixed[outline].mean() > _MIN_OUTLINE_SHARE:
            indices = np.flatnonzero(cells & fixed)
            parts.append(_Part(_grown(cells), cells & decks, indices, edges.flat[indices]))
    return parts


def _regions(cells: Flags) -> list[Flags]:
    _, numbers, statistics, _ = cv2.connectedComponentsWithStats(cells.view(np.uint8), connectivity=4)
    large = np.flatnonzero(statistics[:, cv2.CC_STAT_AREA] > _MIN_PART_SHARE * cells.size)
    return [numbers == number for number in large if number]


def _grown(cells: Flags) -> Flags:
    return np.asarray(cv2.dilate(cells.view(np.uint8), _SQUARE) > 0)
