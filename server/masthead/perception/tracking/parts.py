"""One thing seen as several, and several seen as one."""

import math
from collections.abc import Iterable, Sequence

import numpy as np
from scipy.spatial import KDTree

from masthead.geometry import Floats
from masthead.perception.fusion import FusedObject
from masthead.perception.measurements import Shape
from masthead.perception.shapes import nearest_boxes
from masthead.perception.tracking.filter import Measurement
from masthead.perception.tracking.target import SHORE_LENGTH_M, Target

_DOUBLE_AFTER_S = 0.15, 1.5
_UNDER_WAY_MPS = 0.7
_HULL_GAP_M, _PLOT_GAP_M = 4.0, 25.0  # between the pieces of one vessel: as outlines, and as bare plots
_ECHO_REACH_M = 0.7
_ECHO_LIFE_S = 15.0  # what lasts longer may be real, and must not stay tentative for ever
_NEIGHBOURS = 4


def _boxes(things: Sequence[Target | FusedObject]) -> Floats:
    return np.array([thing.box for thing in things], np.float64).reshape(-1, 5)


def owners_of_parts(
    spare: dict[FusedObject, Measurement], pairs: dict[Target, FusedObject]
) -> dict[FusedObject, Target]:
    """An object that lies on a confirmed target, within its own error, and is no larger, is one more part of that."""
    targets = [target for target in pairs if target.life.confirmed] if spare else []
    # A shore's box takes in its bays, and what floats there. So nothing that a LiDAR tells apart is part of one.
    hulls, slender = ([target for target in targets if test(target)] for test in (_is_hull, _is_slender))
    owners = {}
    for exact, among in ((True, hulls), (False, slender)):
        if not (objects := [fused for fused in spare if (fused.shape is Shape.OUTLINE) == exact]):
            continue
        reach_m = (
            0.3 + 2 * np.linalg.det(np.reshape([spare[fused].covariance_m2 for fused in objects], (-1, 2, 2))) ** 0.25
        )
        for fused, owner in zip(objects, nearest_boxes(_boxes(objects), reach_m, _boxes(among)).tolist(), strict=True):
            fits = owner >= 0 and fused.box[2] <= among[owner].extent.length_m + 1
            fits = fits and not fused.identity.conflicts_with(among[owner].identity)
            if fits and not among[owner].moves_apart_from(spare[fused]):
                owners[fused] = among[owner]
    return owners


def _is_slender(target: Target) -> bool:
    length_m = target.extent.length_m
    return length_m < SHORE_LENGTH_M or bool(2 * target.extent.halves_m.min() < 3 + length_m / 6)


def _is_hull(target: Target) -> bool:
    """Short, or else slender and plainly under way."""
    return target.extent.length_m < SHORE_LENGTH_M or (_is_slender(target) and target.filter.resting < 0.01)


def known_apart(targets: Iterable[Target]) -> Floats:
    """The boxes of the vessels that are known by themselves, so that no row takes them in."""
    return _boxes([t for t in targets if t.life.confirmed and not t.life.faint and t.extent.length_m < SHORE_LENGTH_M])


def echoes(targets: list[Target], time_s: float) -> list[Target]:
    """New targets that one sensor sees, faintly or as bare plots, at twice a known one's range on its bearing."""
    new = [t for t in targets if not t.life.confirmed and len(t.life.seen_by) == 1 and t.identity.mmsi is None]
    new = [t for t in new if time_s - t.life.born_s < _ECHO_LIFE_S]
    new = [t for t in new if (t.observation.shape is Shape.CLUSTER and t.life.faint) or _is_plot(t)]
    halfway = np.array(
        [[*(t.filter.state[:2] + t.observation.viewpoint.position_m) / 2, 0, 0, 0] for t in new]
    ).reshape(-1, 5)
    known = _boxes([target for target in targets if target.life.confirmed and _is_slender(target)] if new else [])
    sources = nearest_boxes(
        halfway, np.array([_ECHO_REACH_M + t.observation.viewpoint.range_sigma_m for t in new]), known
    )
    return [target for target, source in zip(new, sources.tolist(), strict=True) if source >= 0]


def riders(targets: list[Target]) -> list[Target]:
    """New targets that a radar or a camera puts right on a known hull. They are second clusters of it."""
    new = [t for t in targets if not t.life.confirmed and t.observation.shape in (Shape.CLUSTER, Shape.WIDTH)]
    hulls = _boxes([target for target in targets if target.life.confirmed and _is_hull(target)] if new else [])
    under = nearest_boxes(_boxes(new) * (1, 1, 0, 0, 0), np.full(len(new), 0.3), hulls)
    return [target for target, hull in zip(new, under.tolist(), strict=True) if hull >= 0]


def _is_plot(target: Target) -> bool:
    return target.observation.shape is Shape.POINT


def covered(missed: list[Target], pairs: dict[Target, FusedObject]) -> dict[Target, Target]:
    """Each missed target whose middle lies in what another was given, and that other."""
    if not missed:
        return {}
    points, seen = _boxes(missed) * (1, 1, 0, 0, 0), list(pairs)
    owners = nearest_boxes(points, np.full(len(missed), 0.3), _boxes(list(pairs.values()))).tolist()
    return {target: seen[owner] for target, owner in zip(missed, owners, strict=True) if owner >= 0}


def doubles(targets: list[Target], time_s: float) -> list[tuple[Target, Target]]:
    """A target that was missed, and lies on one that was seen and moves alike, is the same object."""
    seen = [target for target in targets if target.life.seen_s == time_s and _is_hull(target)]
    # One that was long known apart may only have been taken for one with its neighbour.
    least_s, most_s = _DOUBLE_AFTER_S
    missed = [
        t for t in targets if time_s - t.life.seen_s > min(max((t.life.seen_s - t.life.born_s) / 3, least_s), most_s)
    ]
    if not missed:
        return []
    reach_m = np.array([min(math.sqrt(target.filter.covariance[:2, :2].trace()), 5.0) for target in missed])
    owners = nearest_boxes(_boxes(missed), reach_m, _boxes(seen)).tolist()
    pairs = [(seen[owner], target) for target, owner in zip(missed, owners, strict=True) if owner >= 0]
    return [(kept, double) for kept, double in pairs if _speed_apart(kept, double) < 2]


def in_company(targets: list[Target]) -> list[tuple[Target, Target]]:
    """Pairs under way that keep station close astern of each other. They are the two ends of one hull."""
    moving = [t for t in targets if t.life.confirmed and math.hypot(*t.filter.state.tolist()[2:4]) > _UNDER_WAY_MPS]
    if len(moving) < 2:
        return []
    states = np.array([target.filter.state for target in moving])
    first = np.repeat(np.arange(len(moving)), min(_NEIGHBOURS, len(moving) - 1))
    second = KDTree(states[:, :2]).query(states[:, :2], k=range(2, min(_NEIGHBOURS + 2, len(moving) + 1)))[1].ravel()
    course = (states[first, 2:4] + states[second, 2:4]) @ (1, 1j)
    offset_m = (states[second, :2] - states[first, :2]) @ (1, 1j) * course.conj() / np.maximum(np.abs(course), 1e-6)
    sizes_m = _boxes(moving)[:, 2:4]
    gap_m = np.abs(offset_m.real) - (sizes_m[first, 0] + sizes_m[second, 0]) / 2
    plots = np.array([_is_plot(target) for target in moving])
    aside_m = np.where(plots[first], 6.0, 0.7 + np.maximum(sizes_m[first, 1], sizes_m[second, 1]))
    close = (gap_m < np.where(plots[first], _PLOT_GAP_M, _HULL_GAP_M)) & (np.abs(offset_m.imag) < aside_m)
    pairs = [(moving[a], moving[b]) for a, b in zip(first[close], second[close], strict=True)]
    return [(a, b) for a, b in pairs if a.life.born_s <= b.life.born_s and _speed_apart(a, b) < 1]


def _speed_apart(a: Target, b: Target) -> float:
    """In standard deviations, allowing a little for a hull that turns."""
    difference_mps = a.filter.state[2:4] - b.filter.state[2:4]
    variance = 0.1 + (a.filter.covariance[2:4, 2:4] + b.filter.covariance[2:4, 2:4]).trace()
    return math.sqrt(difference_mps @ difference_mps / variance)
