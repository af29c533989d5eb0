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

from masthead.geometry import Floats
from masthead.perception.fusion import FusedObject, joined
from masthead.perception.measurements import Shape
from masthead.perception.tracking.ends import LONG_M, MovingHull
from masthead.perception.tracking.target import Target

_UNDER_WAY_MPS = 0.7
_MIN_BEAM_M = 4.0  # of a vessel that shows only its end
_BEAM_PER_LENGTH, _RAISED_M = 1 / 6, 1.5
_MARGIN_M, _COURSE_ERROR_RAD = 0.5, math.radians(3)
_SIDE_RATIO, _LEEWAY_RAD = 10.0, math.radians(10)
_GAP_RAD, _GAP_SHARE = math.radians(3), 0.5  # A gap as the sensor sees it, and as a share of the vessel's length.
_KNOWN_S = 5.0  # A thing that has had its own track for this long is no scrap.


def find_hull_targets(moving: Sequence[MovingHull], pairs: Mapping[Target, FusedObject]) -> dict[Target, MovingHull]:
    """Of the confirmed targets that are matched with a hull's parts, the longest stands for it."""
    found = {}
    for hull in moving:
        if targets := [t for t, fused in pairs.items() if fused in hull.parts and t.lifecycle.confirmed]:
            found[max(targets, key=lambda target: target.extent.length_m)] = hull
    return found


def owners_of_hull_parts(
    objects: Sequence[FusedObject],
    pairs: Mapping[Target, FusedObject],
    moving: Mapping[Target, MovingHull],
    time_s: float,
) -> dict[FusedObject, Target]:
    """Maps each part to its vessel. A part may have been matched with another target."""
    hulls = [t for t in pairs if t.evidence.travels(time_s) and t.speed_mps > _UNDER_WAY_MPS and _is_large(t, pairs[t])]
    if not hulls and not moving:
        return {}
    apart = _apart(pairs, [*hulls, *moving], time_s)
    owners = {o: t for t, hull in moving.items() for o in hull.parts if o is not pairs[t] and o not in apart}
    pieces = [fused for fused in objects if fused.shape is Shape.OUTLINE and fused not in apart]
    for hull in sorted(hulls, key=lambda target: target.lifecycle.created_s):
        if pairs[hull] not in owners:
            taken = {pairs[target] for target in (hull, *moving, *owners.values())}
            free = [fused for fused in pieces if fused not in owners and fused not in taken]
            known = [pairs[hull], *(fused for fused, owner in owners.items() if owner is hull)]
            owners |= dict.fromkeys(_parts(hull, known, free), hull)
    return owners


def _apart(pairs: Mapping[Target, FusedObject], hulls: list[Target], time_s: float) -> set[FusedObject]:
    """The objects that have shown themselves to be things of their own."""
    small = [t for t in pairs if t.lifecycle.confirmed and t.evidence.stands and t.extent.length_m < _MIN_BEAM_M]
    known = {o for t, o in pairs.items() if time_s - t.lifecycle.created_s > _KNOWN_S or t.speed_mps}
    uncut = {fused for fused in known if not fused.parts[0].whole_length_m}
    return uncut | {pairs[t] for t in small if not any(_is_on_or_astern(pairs[t], hull) for hull in hulls)}


def _is_on_or_astern(fused: FusedObject, hull: Target) -> bool:
    """A scrap of a side that slides seems to stand too."""
    offset_m, velocity_mps = fused.box[:2] - hull.position_m, hull.filter.state[2:4]
    return _is_within(offset_m, hull.outline_m) or bool(offset_m @ velocity_mps < (hull.outline_m @ velocity_mps).min())


def _is_within(point_m: Floats, outline_m: Floats) -> bool:
    relative_m = (outline_m - point_m).astype(np.float32)
    return cv2.pointPolygonTest(relative_m, (0, 0), measureDist=True) > -_MARGIN_M


def _is_large(target: Target, fused: FusedObject) -> bool:
    length_m, whole_m = target.extent.length_m, fused.parts[0].whole_length_m
    is_large = length_m > LONG_M or (length_m > _MIN_BEAM_M and whole_m > 2 * LONG_M)
    return is_large and fused.shape is Shape.OUTLINE and target.lifecycle.confirmed


def _parts(hull: Target, known: list[FusedObject], pieces: list[FusedObject]) -> list[FusedObject]:
    """The pieces that carry on the `known` parts of a hull. The nearest go first, to follow a row of scraps."""
    whole, cut_from_m, course = joined(known), known[0].parts[0].whole_length_m, _course(hull, known[0])
    sensor_m, deck_m = whole.viewpoint.position_m, (whole.z_range_m or (0, 0))[1]
    lately = _Bounds.of(np.vstack([whole.outline_m, hull.outline_m + hull.position_m]) - sensor_m, course)
    first = strip = _Bounds.of(whole.outline_m - sensor_m, course)._replace(
        back_m=lately.back_m, front_m=lately.front_m
    )
    reach_m = 2 * max(first.length_m, cut_from_m)
    near = [fused for fused in pieces if math.dist(fused.box[:2].tolist(), whole.box[:2].tolist()) < reach_m]
    bounds, found = {fused: _Bounds.of(fused.outline_m - sensor_m, course) for fused in near}, []
    for fused in sorted(near, key=lambda each: first.gap_m(bounds[each])):
        piece, its_cut_m, (bottom_m, top_m) = bounds[fused], fused.parts[0].whole_length_m, fused.z_range_m or (0, 0)
        is_scrap_or_sibling = its_cut_m == cut_from_m if its_cut_m else 2 * fused.box[2] <= strip.length_m
        is_abreast = first.back_m < (piece.back_m + piece.front_m) / 2 < first.front_m
        is_in_front = is_abreast and piece.abeam_m < first.abeam_m and not _is_within(fused.box[:2], whole.outline_m)
        # A deckhouse stands further in than the side that is in view. What stands there in the water is a shore.
        is_high = bottom_m > _RAISED_M or top_m > deck_m + _RAISED_M
        beam_m = min(_MIN_BEAM_M + _BEAM_PER_LENGTH * strip.length_m, math.inf if is_high else hull.box[3] * is_abreast)
        if is_scrap_or_sibling and not is_in_front and first.is_in_line(piece, beam_m) and strip.runs_into(piece):
            found.append(fused)
            strip = strip._replace(back_m=min(strip.back_m, piece.back_m), front_m=max(strip.front_m, piece.front_m))
    return found


def _course(hull: Target, matched: FusedObject) -> complex:
    """A unit vector along the hull. A straight side shows it better than the filter does."""
    course_rad, (_, _, side_m, thickness_m, yaw_rad) = math.atan2(*hull.filter.state[[3, 2]]), matched.box.tolist()
    is_side = side_m > max(LONG_M, _SIDE_RATIO * thickness_m) and abs(math.sin(course_rad - yaw_rad)) < _LEEWAY_RAD
    return cmath.rect(1, yaw_rad if is_side else course_rad)


class _Bounds(NamedTuple):
    """Where an outline lies from the sensor: along a course, and to the left of it."""

    back_m: float
    front_m: float
    right_m: float
    left_m: float

    @staticmethod
    def of(offsets_m: Floats, course: complex) -> "_Bounds":
        places_m = offsets_m @ (1, 1j) / course
        return _Bounds(places_m.real.min(), places_m.real.max(), places_m.imag.min(), places_m.imag.max())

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
