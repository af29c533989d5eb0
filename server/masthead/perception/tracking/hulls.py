"""Gives a long vessel under way the outlines that are its other parts.

A side that slides along itself shows no motion, and may be cut as a shore is. Far off it breaks into scraps. Such
pieces lie in the strip that the vessel sweeps, where nothing else can stand.
"""

import cmath
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from masthead.geometry import Flags, Ints
from masthead.perception.fusion import FusedObject
from masthead.perception.tracking.association import Pairs
from masthead.perception.tracking.ends import MovingHull
from masthead.perception.tracking.evidence import STILL_AFTER_S
from masthead.perception.tracking.measuring import OUTLINE, Objects
from masthead.perception.tracking.targets import Targets
from masthead.perception.tracking.vessel_limits import CRUISING_MPS, END_ON_BEAM_M, LONG_M, max_beam_m
from masthead.perception.vectors import Vectors, as_pairs, as_vectors

_RAISED_M = 1.5
_MARGIN_M, _COURSE_ERROR_RAD = 0.5, math.radians(3)
_SIDE_RATIO, _LEEWAY_RAD = 10.0, math.radians(10)
_GAP_RAD, _GAP_SHARE = math.radians(3), 0.5  # A gap as the sensor sees it, and as a share of the vessel's length.
_KNOWN_S = 5.0  # A thing that has had its own track for this long is no scrap.


def find_hull_targets(targets: Targets, moving: Sequence[MovingHull], pairs: Pairs) -> dict[int, MovingHull]:
    """By row. Of the confirmed targets that are matched with a hull's parts, the longest stands for it."""
    found = {}
    for hull in moving:
        rows = pairs.rows[
            (pairs.indices[:, None] == hull.parts).any(axis=1) & targets.lifecycles["is_confirmed"][pairs.rows]
        ]
        if len(rows):
            found[rows.item(targets.summaries["length_m"][rows].argmax())] = hull
    return found


def owners_of_hull_parts(
    targets: Targets, objects: Objects, indices: Ints, pairs: Pairs, moving: Mapping[int, MovingHull], time_s: float
) -> dict[int, int]:
    """Maps the index of each part to its vessel's row. A part may have been matched with another target."""
    travelling = pairs.where(time_s - targets.evidence["travelled_s"][pairs.rows] < STILL_AFTER_S)
    hulls = travelling.rows[_is_large_and_fast(targets, objects, travelling)].tolist() if len(travelling.rows) else []
    if not hulls and not moving:
        return {}
    matched = dict(zip(pairs.rows.tolist(), pairs.indices.tolist(), strict=True))
    apart = _apart(targets, objects, pairs, [*hulls, *moving], time_s)
    owners = {k: row for row, hull in moving.items() for k in hull.parts if k != matched[row] and k not in apart}
    pieces = [index for index in indices[objects.rows["shape"][indices] == OUTLINE].tolist() if index not in apart]
    for hull in sorted(hulls, key=targets.lifecycles["created_s"].item):
        if matched[hull] not in owners:
            taken = {matched[row] for row in (hull, *moving, *owners.values())}
            free = [index for index in pieces if index not in owners and index not in taken]
            known = [matched[hull], *(index for index, owner in owners.items() if owner == hull)]
            owners |= dict.fromkeys(_parts(targets, hull, objects, known, free), hull)
    return owners


def _is_large_and_fast(targets: Targets, objects: Objects, pairs: Pairs) -> Flags:
    summaries, measured = targets.summaries.take(pairs.rows), objects.rows.take(pairs.indices)
    lengths_m, is_fast = summaries["length_m"], summaries["speed_mps"] > CRUISING_MPS
    is_large = (lengths_m > LONG_M) | ((lengths_m > END_ON_BEAM_M) & (measured["whole_length_m"] > 2 * LONG_M))
    found: Flags = is_large & is_fast & (measured["shape"] == OUTLINE) & targets.lifecycles["is_confirmed"][pairs.rows]
    return found


def _apart(targets: Targets, objects: Objects, pairs: Pairs, hulls: list[int], time_s: float) -> set[int]:
    """The objects that have shown themselves to be things of their own."""
    lifecycles, summaries = targets.lifecycles, targets.summaries
    is_small = lifecycles["is_confirmed"] & targets.evidence["stands"] & (summaries["length_m"] < END_ON_BEAM_M)
    is_known = (time_s - lifecycles["created_s"] > _KNOWN_S) | (summaries["speed_mps"] > 0)
    is_apart = is_known[pairs.rows] & (objects.rows["whole_length_m"][pairs.indices] == 0)
    small = (is_small[pairs.rows] & ~is_apart).nonzero()[0]
    is_apart[small], centers_m = True, objects.rows["center_m"][pairs.indices[small]]
    for hull in hulls if len(small) else ():
        is_apart[small] &= ~_are_on_or_astern(centers_m, targets, hull)
    return set(pairs.indices[is_apart].tolist())


def _are_on_or_astern(places_m: Vectors, targets: Targets, hull: int) -> Flags:
    """A scrap of a side that slides seems to stand too."""
    outline_m, offsets_m = targets.outline_m(hull), places_m - targets.summaries["position_m"].item(hull)
    turn = targets.filters["velocity_mps"].item(hull).conjugate()
    found: Flags = (offsets_m * turn).real < (outline_m * turn).real.min()
    for k in (~found & (np.abs(offsets_m) < np.abs(outline_m).max() + _MARGIN_M)).nonzero()[0].tolist():
        found[k] = _holds_origin(outline_m - offsets_m[k])
    return found


def _holds_origin(outline_m: Vectors) -> bool:
    return cv2.pointPolygonTest(as_pairs(outline_m).astype(np.float32), (0, 0), measureDist=True) > -_MARGIN_M


def _parts(targets: Targets, hull: int, objects: Objects, known: list[int], pieces: list[int]) -> list[int]:
    """The pieces that carry on the `known` parts of a hull. The nearest go first, to follow a row of scraps."""
    whole, matched, centers_m = objects.wholes_of([known])[0], objects.fused[known[0]], objects.rows["center_m"]
    cut_from_m, course = matched.parts[0].whole_length_m, _course(targets.filters["velocity_mps"].item(hull), matched)
    sensor_m, deck_m = complex(*whole.viewpoint.position_m), (whole.z_range_m or (0, 0))[1]
    outline_m, had_m = as_vectors(whole.outline_m), targets.outline_m(hull) + targets.summaries["position_m"][hull]
    lately = _Bounds.of(np.concatenate([outline_m, had_m]) - sensor_m, course)
    first = strip = _Bounds.of(outline_m - sensor_m, course)._replace(back_m=lately.back_m, front_m=lately.front_m)
    middle_m, reach_m = complex(*whole.box[:2]), 2 * max(first.length_m, cut_from_m)
    near = [index for index in pieces if abs(centers_m.item(index) - middle_m) < reach_m]
    bounds, found = {k: _Bounds.of(as_vectors(objects.fused[k].outline_m) - sensor_m, course) for k in near}, []
    for index in sorted(near, key=lambda each: first.gap_m(bounds[each])):
        piece, fused = bounds[index], objects.fused[index]
        its_cut_m, (bottom_m, top_m) = fused.parts[0].whole_length_m, fused.z_range_m or (0, 0)
        is_scrap_or_sibling = its_cut_m == cut_from_m if its_cut_m else 2 * fused.box[2] <= strip.length_m
        is_abreast = first.back_m < (piece.back_m + piece.front_m) / 2 < first.front_m
        is_in_front = is_abreast and piece.abeam_m < first.abeam_m and not _holds_origin(outline_m - centers_m[index])
        # A deckhouse stands further in than the side that is in view. What stands there in the water is a shore.
        is_high = bottom_m > _RAISED_M or top_m > deck_m + _RAISED_M
        beam_m = min(
            max_beam_m(strip.length_m, END_ON_BEAM_M), math.inf if is_high else targets.boxes[hull, 3] * is_abreast
        )
        if is_scrap_or_sibling and not is_in_front and first.is_in_line(piece, beam_m) and strip.runs_into(piece):
            found.append(index)
            strip = strip._replace(back_m=min(strip.back_m, piece.back_m), front_m=max(strip.front_m, piece.front_m))
    return found


def _course(velocity_mps: complex, matched: FusedObject) -> complex:
    """A unit vector along the hull. A straight side shows it better than the filter does."""
    course_rad, (_, _, side_m, thickness_m, yaw_rad) = cmath.phase(velocity_mps), matched.box.tolist()
    is_side = side_m > max(LONG_M, _SIDE_RATIO * thickness_m) and abs(math.sin(course_rad - yaw_rad)) < _LEEWAY_RAD
    return cmath.rect(1, yaw_rad if is_side else course_rad)


class _Bounds(NamedTuple):
    """Where an outline lies from the sensor: along a course, and to the left of it."""

    back_m: float
    front_m: float
    right_m: float
    left_m: float

    @staticmethod
    def of(offsets_m: Vectors, course: complex) -> "_Bounds":
        places_m = offsets_m / course
        along_m, across_m = places_m.real.tolist(), places_m.imag.tolist()
        return _Bounds(min(along_m), max(along_m), min(across_m), max(across_m))

    @property
    def length_m(self) -> float:
        return self.front_m - self.back_m

    @property
    def abeam_m(self) -> float:
        """How far to one side its middle is."""
        return abs(self.right_m + self.left_m) / 2

    def gap_m(self, piece: "_Bounds") -> float:
        return max(piece.back_m - self.front_m, self.back_m - piece.front_m)

    def is_in_line(self, piece: "_Bounds", beam_m: float) -> bool:
        """Whether the piece lies in the strip that this hull sweeps. The hull may be `beam_m` wide behind its side."""
        margin_m = _MARGIN_M + _COURSE_ERROR_RAD * max(piece.front_m - self.front_m, self.back_m - piece.back_m, 0.0)
        right_m = min(self.right_m, self.left_m - beam_m) if self.left_m < 0 else self.right_m
        left_m = max(self.left_m, self.right_m + beam_m) if self.right_m > 0 else self.left_m
        return piece.right_m > right_m - margin_m and piece.left_m < left_m + margin_m

    def runs_into(self, piece: "_Bounds") -> bool:
        """Whether the piece touches this hull, or lies beyond a far end across a gap that the beams cannot resolve."""
        gap_m, side_m = self.gap_m(piece), max(self.right_m, -self.left_m, 0.0)
        end_m = self.front_m if piece.back_m - self.front_m > self.back_m - piece.front_m else -self.back_m
        is_unresolved = end_m > 0 and math.atan2(side_m, end_m) - math.atan2(side_m, end_m + gap_m) < _GAP_RAD
        return gap_m < _MARGIN_M or (is_unresolved and gap_m < _GAP_SHARE * self.length_m)
