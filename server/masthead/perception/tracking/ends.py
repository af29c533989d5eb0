"""Watches the ends of each long thing that a LiDAR or a radar sees. A side that slides along itself shows no motion.

This is apart from the targets, since a long thing may be cut into other parts in every scan.
"""

import cmath
import math
from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from masthead.geometry import Floats, Ints
from masthead.perception.motion import RecentScans
from masthead.perception.records import Rows, new_rows
from masthead.perception.shapes import nearest_boxes
from masthead.perception.tracking.measuring import CLUSTER, OUTLINE, Objects, centers_of
from masthead.perception.tracking.radar_hulls import RadarHullFinder
from masthead.perception.tracking.travel import Travel, add_outlines
from masthead.perception.tracking.vessel_limits import LONG_M, UNCUT_BEAM_M, max_beam_m

_MAX_LEEWAY_SINE = 0.5
_ON_M, _FORGET_S = 1.0, 1.0
_ONLY_ROW = np.zeros(1, np.int64)


class MovingHull(NamedTuple):
    parts: list[int]
    """The objects' indices."""
    velocity_mps: complex


@dataclass(eq=False)
class _LongThing:
    box: Floats
    time_s: float
    travels: Rows = field(default_factory=lambda: new_rows(Travel, 1))
    moves: bool = False
    """Once the beams have borne it out, this lasts while the end keeps going."""


class EndWatcher:
    def __init__(self) -> None:
        self._things: dict[str, list[_LongThing]] = defaultdict(list)
        self._radars: dict[str, RadarHullFinder] = defaultdict(RadarHullFinder)

    def forget(self) -> None:
        self._things.clear()

    def find_moving(self, objects: Objects, indices: Ints, scans: RecentScans) -> list[MovingHull]:
        found = self._find_by_lidar(objects, indices, scans)
        return found + self._find_by_radar(objects, indices, scans) if scans.radars else found

    def _find_by_radar(self, objects: Objects, indices: Ints, scans: RecentScans) -> list[MovingHull]:
        """The long things whose two ends travel, each with those of a radar's clusters that no LiDAR sees."""
        found, free = [], indices[objects.rows["shape"][indices] == CLUSTER]
        for sensor, history in scans.radars.items():
            for hull in self._radars[sensor].find(history.pools, scans.own_mps, scans.scatter_m):
                is_part = hull.holds(objects.rows["center_m"][free], objects.rows["time_s"][free])
                if is_part.any():
                    found.append(MovingHull(free[is_part].tolist(), hull.velocity_mps))
                    free = free[~is_part]
        return found

    def _find_by_lidar(self, objects: Objects, indices: Ints, scans: RecentScans) -> list[MovingHull]:
        """The long things that have a sharp end which travels, through water that the beams show to be empty."""
        found = []
        for sensor, groups in _long_groups(objects, indices).items():
            wholes, time_s = objects.join(groups), objects.fused[groups[0][0]].viewpoint.time_s
            things = self._things[sensor] = [each for each in self._things[sensor] if time_s - each.time_s < _FORGET_S]
            boxes, known = objects.boxes.take(wholes, axis=0), np.array([each.box for each in things]).reshape(-1, 5)
            nearest = nearest_boxes(centers_of(boxes), np.full(len(wholes), _ON_M), known).tolist()
            for whole, parts, box, index in zip(wholes.tolist(), groups, boxes, nearest, strict=True):
                if index < 0:
                    things.append(_LongThing(box, time_s))
                elif things[index].time_s == time_s:  # It has split, and the longer part carries on.
                    continue
                thing = things[index]
                thing.box, thing.time_s = box, time_s
                add_outlines(
                    thing.travels, _ONLY_ROW, objects.rows[whole : whole + 1], objects.vertices_m, scans.scatter_m
                )
                velocity_mps, end = thing.travels["velocity_mps"].item(), thing.travels["sharp_end"].item()
                is_lengthwise = end and abs(math.sin(cmath.phase(velocity_mps) - box[4])) < _MAX_LEEWAY_SINE
                returns = scans.returns_of(objects.fused[whole].parts) if is_lengthwise else None
                thing.moves = returns is not None and (
                    thing.moves or returns[0].has_end_moved(returns[1], end, velocity_mps)
                )
                if thing.moves:
                    found.append(MovingHull(parts, velocity_mps))
        return found


def _long_groups(objects: Objects, indices: Ints) -> dict[str, list[list[int]]]:
    """For each sensor, the parts of each object that was long and slender before any cut, longest first."""
    indices = indices[objects.rows["shape"][indices] == OUTLINE]
    groups: dict[tuple[str, float], list[int]] = defaultdict(list)
    for index in indices.tolist():
        fused = objects.fused[index]
        if (length_m := fused.parts[0].whole_length_m or fused.box.item(2)) > LONG_M:
            groups[fused.viewpoint.sensor, length_m].append(index)
    slender: dict[str, list[list[int]]] = defaultdict(list)
    keys = sorted(groups, reverse=True)
    for key, whole in zip(keys, objects.wholes_of([groups[key] for key in keys]), strict=True):
        length_m, width_m = whole.box[2:4].tolist()
        if width_m < max_beam_m(length_m, UNCUT_BEAM_M):
            slender[key[0]].append(groups[key])
    return slender
