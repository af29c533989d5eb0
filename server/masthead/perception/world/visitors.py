"""Follows the things that come up to the blind ring, since one that enters it can no longer be seen.

This works on cells and not on tracks, because a low thing at the ring's edge is often joined to what lies behind it.
"""

import math
from collections import defaultdict
from dataclasses import dataclass

import cv2
import numpy as np

from masthead.geometry import Bytes, Flags, Floats
from masthead.perception.ownship import WorldChange
from masthead.perception.world.obstacle_layers import AWASH
from masthead.perception.world.obstacles import ObstacleMap
from masthead.perception.world.painting import Stroke, paint
from masthead.perception.world.raster import Raster, grow
from masthead.perception.world.water import WatchedWater

_APPROACH_M = 10.0  # Things are followed this far outside the ring, so that one which leaves is seen to have left.
_GATE_M, _HULL_M = 2.0, 5.0
_MIN_SCANS, _MIN_TRAVEL_M = 4, 0.9  # A crest or a splash does not travel.
_VANISHED_S = 0.35
_SEARCH_S = 30.0


@dataclass(eq=False)
class _Visitor:
    corners_m: Floats  # (2, 2), of the box round its cells
    first_m: Floats
    entered_s: float
    seen_s: float
    came_from_ring: bool
    """It first showed beside water where a lost thing could be."""
    scans: int = 0

    @property
    def has_travelled(self) -> bool:
        return self.scans >= _MIN_SCANS and math.dist(self.corners_m.mean(axis=0), self.first_m) > _MIN_TRAVEL_M

    def is_near(self, corners_m: Floats, gap_m: float) -> bool:
        return bool(
            (corners_m[0] < self.corners_m[1] + gap_m).all() and (self.corners_m[0] < corners_m[1] + gap_m).all()
        )

    @property
    def outline_m(self) -> Floats:
        return self.corners_m[[[0, 0], [1, 0], [1, 1], [0, 1]], [0, 1]]


class Visitors:
    def __init__(self) -> None:
        self._visitors: list[_Visitor] = []
        self._lost_s: list[float] = []  # when each one that is in the ring vanished

    @property
    def any_in_sight(self) -> bool:
        return any(visitor.has_travelled for visitor in self._visitors)

    def carry(self, change: WorldChange) -> None:
        """Moves all into a changed world."""
        for visitor in self._visitors:
            outline_m = visitor.outline_m @ change.rotation.T + change.translation_m
            visitor.corners_m = np.array([outline_m.min(axis=0), outline_m.max(axis=0)])
            visitor.first_m = change.rotation @ visitor.first_m + change.translation_m

    def update(self, raster: Raster, water: WatchedWater, obstacles: ObstacleMap, entered: Bytes, now_s: float) -> None:
        """`entered` are the cells of open water that were hit, in its window."""
        self._follow(raster, water, _boxes_near_ring(raster, water, obstacles, entered), now_s)
        for visitor in list(self._visitors):
            if visitor.has_travelled:
                water.threaten(_near(raster, water, visitor))
            # A slow thing stays in view for long between one entry and the next.
            place = _near(raster, water, visitor, raster.resolution_m)
            if (obstacles.hits[water.window][place] >= AWASH).any():
                visitor.seen_s = now_s
            has_vanished = now_s - visitor.seen_s > _VANISHED_S
            if has_vanished or now_s - visitor.entered_s > _SEARCH_S:
                self._visitors.remove(visitor)
            is_lost = has_vanished and visitor.has_travelled and not self._is_part_of_another(visitor, now_s)
            if is_lost and water.lose_in_ring(_near(raster, water, visitor)):
                self._lost_s.append(now_s)
        if self._lost_s and now_s - self._lost_s[-1] > _SEARCH_S:
            self._lost_s = []
            water.end_loss(found=False)
        self._end_found(water)

    def _follow(self, raster: Raster, water: WatchedWater, boxes_m: list[Floats], now_s: float) -> None:
        """Gives each box to the first visitor that it is near, or to a new one."""
        found: dict[_Visitor, list[Floats]] = defaultdict(list)
        for corners_m in boxes_m:
            if not (visitor := next((each for each in self._visitors if each.is_near(corners_m, _GATE_M)), None)):
                visitor = _Visitor(corners_m, corners_m.mean(axis=0), now_s, now_s, came_from_ring=False)
                visitor.came_from_ring = bool(self._lost_s) and water.could_hold_lost(_near(raster, water, visitor))
                self._visitors.append(visitor)
            found[visitor].append(corners_m)
        for visitor, parts_m in found.items():
            visitor.corners_m, visitor.scans = np.sort(np.vstack(parts_m), axis=0)[[0, -1]], visitor.scans + 1
            visitor.entered_s = visitor.seen_s = now_s

    def _is_part_of_another(self, part: _Visitor, now_s: float) -> bool:
        """A hull passes under the beams while its cabin stays in view."""
        return any(
            o.scans >= _MIN_SCANS and o.seen_s == now_s and o.is_near(part.corners_m, _HULL_M) for o in self._visitors
        )

    def _end_found(self, water: WatchedWater) -> None:
        """Ends the threat once as many things have come out of the ring as went in."""
        for visitor in self._visitors:
            if self._lost_s and visitor.came_from_ring and visitor.has_travelled:
                visitor.came_from_ring = False
                self._lost_s.pop(0)
                if not self._lost_s:
                    water.end_loss(found=True)


def _near(raster: Raster, water: WatchedWater, visitor: _Visitor, margin_m: float = _GATE_M) -> Flags:
    return paint(raster, [Stroke(visitor.outline_m, margin_m=margin_m)])[water.window] > 0


def _boxes_near_ring(raster: Raster, water: WatchedWater, obstacles: ObstacleMap, entered: Bytes) -> list[Floats]:
    """The corners of the box round each group of entered cells that is in or near the ring."""
    if not entered.any():
        return []
    near = entered & grow(water.ring(), math.ceil(_APPROACH_M / raster.resolution_m))
    near &= obstacles.above_foam(water.window)
    _, _, boxes, _ = cv2.connectedComponentsWithStats(near)
    origin_m = np.array(raster.corner_m) + water.inset * raster.resolution_m
    return [origin_m + (np.array([box[:2], box[:2] + box[2:4] - 1]) + 0.5) * raster.resolution_m for box in boxes[1:]]
