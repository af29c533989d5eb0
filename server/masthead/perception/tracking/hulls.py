"""Gives a long vessel under way the outlines that are its other parts.

A side that slides along itself shows no motion, and may be cut as a shore is. Far off it breaks into scraps. Such
pieces lie in the strip that the vessel sweeps, where nothing else can stand.
"""

import cmath
import math
from collections.abc import Mapping, Sequence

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
    whole, cut_from_m = joined(known), known[0].parts[0].whole_length_m
    course, (_, _, side_m, thickness_m, yaw_rad) = complex(*hull.filter.state[2:4].tolist()), known[0].box.tolist()
    if side_m > max(LONG_M, _SIDE_RATIO * thickness_m) and abs(math.sin(cmath.phase(course) - yaw_rad)) < _LEEWAY_RAD:
        course = cmath.rect(1, yaw_rad)  # A straight side shows it better than the filter does.

    def bounds(outline_m: Floats) -> tuple[float, float, float, float]:
        """From the sensor: the least and the most along the course, and then across it."""
        places_m = (outline_m - whole.viewpoint.position_m) @ (1, 1j) * (abs(course) / course)
        return places_m.real.min(), places_m.real.max(), places_m.imag.min(), places_m.imag.max()

    right_m, left_m = bounds(whole.outline_m)[2:]
    back_m, front_m = first = bounds(np.vstack([whole.outline_m, hull.outline_m + hull.position_m]))[:2]
    reach_m = 2 * max(front_m - back_m, cut_from_m)
    near = {o: bounds(o.outline_m) for o in pieces if math.dist(o.box[:2].tolist(), whole.box[:2].tolist()) < reach_m}
    found, deck_m = [], (whole.z_range_m or (0, 0))[1]
    for fused in sorted(near, key=lambda o: max(near[o][0] - first[1], first[0] - near[o][1])):
        (low_m, high_m, its_right_m, its_left_m), length_m = near[fused], front_m - back_m
        its_cut_m = fused.parts[0].whole_length_m
        if its_cut_m != cut_from_m if its_cut_m else 2 * fused.box[2] > length_m:
            continue  # It is part of something else, or too long to be a scrap.
        is_abreast = first[0] < (low_m + high_m) / 2 < first[1]
        if (
            is_abreast
            and abs(its_right_m + its_left_m) < abs(right_m + left_m)
            and not _is_within(fused.box[:2], whole.outline_m)
        ):
            continue  # It floats between the sensor and the hull.
        # A deckhouse stands further in than the side that is in view. What stands there in the water is a shore.
        bottom_m, top_m = fused.z_range_m or (0, 0)
        is_high = bottom_m > _RAISED_M or top_m > deck_m + _RAISED_M
        beam_m = min(_MIN_BEAM_M + _BEAM_PER_LENGTH * length_m, math.inf if is_high else hull.box[3] * is_abreast)
        margin_m = _MARGIN_M + _COURSE_ERROR_RAD * max(high_m - first[1], first[0] - low_m, 0.0)
        is_in_strip = (
            its_right_m > min(right_m, left_m - beam_m if left_m < 0 else right_m) - margin_m
            and its_left_m < max(left_m, right_m + beam_m if right_m > 0 else left_m) + margin_m
        )
        end_m, gap_m = (front_m, low_m - front_m) if low_m - front_m > back_m - high_m else (-back_m, back_m - high_m)
        abeam_m = max(right_m, -left_m, 0.0)
        is_unresolved = end_m > 0 and math.atan2(abeam_m, end_m) - math.atan2(abeam_m, end_m + gap_m) < _GAP_RAD
        if is_in_strip and (gap_m < _MARGIN_M or (is_unresolved and gap_m < _GAP_SHARE * length_m)):
            found.append(fused)
            back_m, front_m = min(back_m, low_m), max(front_m, high_m)
    return found
