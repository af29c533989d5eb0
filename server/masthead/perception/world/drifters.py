"""Follows low things that lie by themselves, and keeps the water that they can drift to in the blind ring from being free.

A slow drift takes many seconds to show, so this looks only twice a second, at all the returns since it last looked.
"""

import math
from collections import deque
from collections.abc import Sequence

import cv2
import numpy as np

from masthead.geometry import Bytes, Flags, Floats, Floats32, Ints
from masthead.jit import kernel_no_alloc
from masthead.perception.measurements import Measurements
from masthead.perception.ownship import WorldChange
from masthead.perception.world.drift import MIN_SAMPLES, Drift, fit_drift
from masthead.perception.world.obstacle_layers import FOAM_M, IN_SIGHT
from masthead.perception.world.painting import Stroke, paint
from masthead.perception.world.raster import Raster, grow, intp
from masthead.perception.world.water import WatchedWater

_SURVEY_S = 0.45  # under the time for which a return is in sight
_SAMPLES = 60
_RANGE_M = 40.0
_JOINED_M = 0.5  # Returns are widened by this before they are grouped.
_MAX_LENGTH_M = 6.0  # Only a part of a longer thing goes under the beams at a time, and that part seems to travel.
_MAX_DRIFT_MPS = 1.0  # What is faster enters open water, so it is a visitor.
_GATE_M = 1.0
_WHOLE_SHARE = 0.8
_LEAD_S = 1.5  # until the next survey, and while that frame's scene is valid
_UNSEEN_S = 5.0  # Outside the ring, some beam hits a thing within this time.


class _Thing:
    def __init__(self) -> None:
        self._samples: deque[tuple[float, ...]] = deque(maxlen=_SAMPLES)  # time, four sides, and the boat's x and y
        self._part: list[float] | None = None  # the sides of the last box, if that was not whole
        self._drift: Drift | None = None
        self.center_m, self.seen_s, self.top_m = 0j, 0.0, 0.0

    def add(self, time_s: float, box: list[float], own_m: list[float], *, in_ring: bool) -> None:
        """In the ring, a box that has shrunk is only the part that the lowest beam still reaches."""
        west, south, east, north, top_m = box
        self.center_m, self.seen_s = complex(west + east, south + north) / 2, time_s
        self.top_m, self._part, self._drift = max(self.top_m, top_m), None, None
        if in_ring and len(self._samples) >= MIN_SAMPLES:
            lengths_m = sorted(math.dist(each[1:3], each[3:5]) for each in self._samples)
            if math.dist(box[:2], box[2:4]) < _WHOLE_SHARE * lengths_m[len(lengths_m) // 2]:
                self._part = box[:4]
                return
        self._samples.append((time_s, west, south, east, north, *own_m))

    @property
    def drift(self) -> Drift | None:
        """None for what may be a crest or foam."""
        if self._drift is None and len(self._samples) >= MIN_SAMPLES and self.top_m > FOAM_M:
            self._drift = fit_drift(np.array(self._samples))
            if self._part:
                self._drift = self._drift.with_part(self.seen_s, np.reshape(self._part, (2, 2)))
        return self._drift

    def expected_at(self, time_s: float) -> tuple[complex, float]:
        """Where its centre should be, and how far from there it can be."""
        unseen_s = time_s - self.seen_s
        if unseen_s < _LEAD_S or not (drift := self.drift):
            return self.center_m, _GATE_M + _MAX_DRIFT_MPS * min(unseen_s, _LEAD_S)
        corners_m = drift.box_at(time_s)
        return complex(*corners_m.mean(axis=0)), _GATE_M + math.dist(*corners_m) / 2

    def carry(self, change: WorldChange) -> None:
        samples, rotation = np.array(self._samples), change.rotation
        centers_m = (samples[:, 1:3] + samples[:, 3:5]) / 2 @ rotation.T + change.translation_m
        halves_m = (samples[:, 3:5] - samples[:, 1:3]) / 2 @ abs(rotation.T)
        own_m = samples[:, 5:] @ rotation.T + change.translation_m
        carried = np.hstack([samples[:, :1], centers_m - halves_m, centers_m + halves_m, own_m])
        self._samples, self._part, self._drift = deque(map(tuple, carried.tolist()), _SAMPLES), None, None
        self.center_m = complex(*rotation @ (self.center_m.real, self.center_m.imag) + change.translation_m)


class Drifters:
    def __init__(self) -> None:
        self._things: list[_Thing] = []
        self._scans: list[Measurements] = []  # since the last survey
        self._surveyed_s: float | None = None

    def carry(self, change: WorldChange) -> None:
        """Moves all into a changed world."""
        self._scans = []
        for thing in self._things:
            thing.carry(change)

    def update(
        self, raster: Raster, water: WatchedWater, states: Bytes, measurements: Sequence[Measurements], now_s: float
    ) -> None:
        """`states` are those of the whole map of obstacles."""
        self._scans += [each for each in measurements if each.dense]
        if self._surveyed_s is None:
            self._surveyed_s = now_s
        if not self._scans or now_s - self._surveyed_s < _SURVEY_S:
            return
        scans, self._scans, self._surveyed_s = self._scans, [], now_s
        boxes = low_boxes(raster, states, scans)
        if not (len(boxes) or self._things):
            return
        ring = _Ring(raster, water)
        self._follow(boxes, scans, ring)
        self._threaten(raster, water, ring, now_s)

    def _follow(self, boxes: Floats, scans: Sequence[Measurements], ring: "_Ring") -> None:
        """Gives each box to the nearest thing that can have come there, or to a new one."""
        time_s = sum(scan.viewpoint.time_s for scan in scans) / len(scans)
        owners: dict[int, _Thing] = {}
        if self._things and len(boxes):
            places_m, gates_m = np.array([thing.expected_at(time_s) for thing in self._things]).T
            gaps_m = abs(places_m[:, None] - (boxes[:, :2] + boxes[:, 2:4]) / 2 @ (1, 1j))
            pairs = np.argwhere(gaps_m < gates_m.real[:, None])
            # With its gate as a handicap, a lost thing does not take the box of one that lies in its way.
            costs_m, taken = (gaps_m + gates_m.real[:, None])[pairs[:, 0], pairs[:, 1]], set()
            for thing, box in pairs[costs_m.argsort(kind="stable")].tolist():
                if thing not in taken and box not in owners:
                    owners[box] = self._things[thing]
                    taken.add(thing)
        own_m = scans[-1].viewpoint.position_m.tolist()
        for index, box in enumerate(boxes.tolist()):
            if index not in owners:
                owners[index] = _Thing()
                self._things.append(owners[index])
            owners[index].add(time_s, box, own_m, in_ring=ring.touches(*box[:4]))

    def _threaten(self, raster: Raster, water: WatchedWater, ring: "_Ring", now_s: float) -> None:
        """A thing that is not found again may lie still wherever it could have gone."""
        kept, followed, given_up, until_s = [], [], [], now_s + _LEAD_S
        for thing in self._things:
            unseen_s, x_m, y_m = now_s - thing.seen_s, thing.center_m.real, thing.center_m.imag
            is_overdue, near_m = unseen_s > _UNSEEN_S, _MAX_LENGTH_M / 2 + _MAX_DRIFT_MPS * (unseen_s + _LEAD_S)
            drift = thing.drift if ring.touches(x_m - near_m, y_m - near_m, x_m + near_m, y_m + near_m) else None
            if drift and math.hypot(*drift.velocity_mps) < _MAX_DRIFT_MPS:
                is_overdue &= now_s - drift.time_s > drift.lasts_s or not ring.touches(*drift.expected_at(now_s).ravel())
                (given_up if is_overdue else followed).append(Stroke(drift.reach_at(until_s)))
            if not is_overdue:
                kept.append(thing)
        self._things = kept
        if followed:
            water.threaten(ring.under(raster, followed))
        if given_up:
            water.unclear(ring.under(raster, given_up))


class _Ring:
    """The blind ring's cells in one frame."""

    def __init__(self, raster: Raster, water: WatchedWater) -> None:
        self._cells, self._window, self._resolution_m = water.ring(), water.window, raster.resolution_m
        self._west_m, self._south_m = (each + water.inset * raster.resolution_m for each in raster.corner_m)

    def touches(self, west_m: float, south_m: float, east_m: float, north_m: float) -> bool:
        rows = self._span(south_m - self._south_m, north_m - self._south_m)
        return bool(self._cells[rows, self._span(west_m - self._west_m, east_m - self._west_m)].any())

    def under(self, raster: Raster, strokes: Sequence[Stroke]) -> Flags:
        return (paint(raster, strokes)[self._window] > 0) & (self._cells > 0)

    def _span(self, low_m: float, high_m: float) -> slice:
        return slice(max(int(low_m // self._resolution_m), 0), max(int(high_m // self._resolution_m) + 1, 0))


def low_boxes(raster: Raster, states: Bytes, scans: Sequence[Measurements]) -> Floats:
    """The west, south, east, north and top of each short group of returns that can go under the beams."""
    window = raster.window(scans[-1].viewpoint.position_m, _RANGE_M)
    in_sight = grow(states[window] & IN_SIGHT, round(_JOINED_M / raster.resolution_m))
    count, groups = cv2.connectedComponents(in_sight)
    corner_m = np.array(raster.corner_m) + np.array([window[1].start, window[0].start]) * raster.resolution_m
    boxes = np.tile([np.inf, np.inf, -np.inf, -np.inf, -np.inf], (count, 1))
    for scan in scans:
        scanner_m = (*(scan.viewpoint.position_m - corner_m).tolist(), float(scan.viewpoint.height_m))
        _widen_boxes(boxes, groups, scan.returns_m, scan.is_clutter, scanner_m, 1 / raster.resolution_m)
    boxes = boxes[1:][boxes[1:, 4] > -np.inf]
    boxes[:, :4] += np.tile(corner_m, 2)
    is_low = boxes[:, 4] < min(scan.viewpoint.height_m for scan in scans)
    short: Floats = boxes[is_low & (np.hypot(*(boxes[:, 2:4] - boxes[:, :2]).T) < _MAX_LENGTH_M)]
    return short


@kernel_no_alloc
def _widen_boxes(
    boxes: Floats,
    groups: Ints,
    points: Floats32,
    is_clutter: Flags,
    scanner: tuple[float, float, float],
    cells_per_m: float,
) -> None:
    """Widens each group's box to hold its returns. Places are in metres from the corner of `groups`."""
    for i in range(points.shape[1]):
        x, y = scanner[0] + points[0, i], scanner[1] + points[1, i]
        column, row = x * cells_per_m, y * cells_per_m
        if 0 <= column < groups.shape[1] and 0 <= row < groups.shape[0] and not is_clutter[i]:
            k = groups[intp(row), intp(column)]
            boxes[k, 0], boxes[k, 1] = min(boxes[k, 0], x), min(boxes[k, 1], y)
            boxes[k, 2], boxes[k, 3] = max(boxes[k, 2], x), max(boxes[k, 3], y)
            boxes[k, 4] = max(boxes[k, 4], scanner[2] + points[2, i])
