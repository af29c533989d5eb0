"""Watches the ends of each long thing that a LiDAR sees. A side that slides along itself shows no motion.

This is apart from the targets, since a long thing may be cut into other parts in every scan.
"""

import cmath
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from masthead.geometry import Floats
from masthead.perception.fusion import FusedObject, joined
from masthead.perception.measurements import Shape
from masthead.perception.motion import RecentScans
from masthead.perception.shapes import nearest_boxes
from masthead.perception.tracking.travel import Travel, least_travel_m

LONG_M = 12.0
"""A hull this long may show its motion at one end only."""

_BEAM_M, _BEAM_PER_LENGTH = 8.0, 1 / 6  # What is wider is a shore.
_MAX_LEEWAY_SINE = 0.5
_ON_M, _FORGET_S = 1.0, 1.0


class MovingHull(NamedTuple):
    parts: list[FusedObject]
    velocity_mps: complex


@dataclass(eq=False)
class _LongThing:
    box: Floats
    time_s: float
    travel: Travel = field(default_factory=Travel)
    moves: bool = False
    """Once the beams have borne it out, this lasts while the end keeps going."""


class EndWatcher:
    def __init__(self) -> None:
        self._things: dict[str, list[_LongThing]] = defaultdict(list)

    def forget(self) -> None:
        self._things.clear()

    def find_moving(self, objects: Sequence[FusedObject], scans: RecentScans) -> list[MovingHull]:
        """The long things that have a sharp end which travels, through water that the beams show to be empty."""
        found = []
        for sensor, wholes in _long_wholes(objects).items():
            time_s = next(iter(wholes)).viewpoint.time_s
            things = self._things[sensor] = [each for each in self._things[sensor] if time_s - each.time_s < _FORGET_S]
            centres, boxes = np.array([whole.box for whole in wholes]) * (1, 1, 0, 0, 0), [t.box for t in things]
            nearest = nearest_boxes(centres, np.full(len(wholes), _ON_M), np.reshape(boxes, (-1, 5))).tolist()
            for (whole, parts), index in zip(wholes.items(), nearest, strict=True):
                if index < 0:
                    things.append(_LongThing(whole.box, time_s))
                elif things[index].time_s == time_s:  # It has split, and the longer part carries on.
                    continue
                thing = things[index]
                thing.box, thing.time_s = whole.box, time_s
                trend = thing.travel.add(whole.outline_m, time_s, least_travel_m(whole, scans.scatter_m))
                is_lengthwise = abs(math.sin(cmath.phase(trend.velocity_mps) - whole.box[4])) < _MAX_LEEWAY_SINE
                returns = scans.returns_of(whole.parts) if trend.sharp_end and is_lengthwise else None
                thing.moves = returns is not None and (
                    thing.moves or returns[0].has_end_moved(returns[1], trend.sharp_end, trend.velocity_mps)
                )
                if thing.moves:
                    found.append(MovingHull(parts, trend.velocity_mps))
        return found


def _long_wholes(objects: Sequence[FusedObject]) -> dict[str, dict[FusedObject, list[FusedObject]]]:
    """For each sensor, the long and slender objects as they were before any cut, longest first, with their parts."""
    groups: dict[tuple[str, float], list[FusedObject]] = defaultdict(list)
    for fused in objects:
        length_m = fused.parts[0].whole_length_m or fused.box.item(2)
        if length_m > LONG_M and fused.shape is Shape.OUTLINE:
            groups[fused.viewpoint.sensor, length_m].append(fused)
    wholes: dict[str, dict[FusedObject, list[FusedObject]]] = defaultdict(dict)
    for (sensor, _), parts in sorted(groups.items(), reverse=True, key=lambda item: item[0]):
        whole = joined(parts)
        if whole.box[3] < _BEAM_M + _BEAM_PER_LENGTH * whole.box[2]:
            wholes[sensor][whole] = parts
    return wholes
