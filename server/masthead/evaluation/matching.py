"""Matches clusters with true objects by the returns that they share."""

import math
from dataclasses import dataclass

import numpy as np

from masthead.evaluation.case import IGNORED, Case
from masthead.geometry import Floats, Ints
from masthead.perception.lidar.stage import existence
from masthead.perception.shapes import fit_shapes

MIN_RETURNS, MIN_SMALL_RETURNS = 5, 10
MAX_WATER_M2 = 15.0
MAX_RANGE_M = 100.0
_MIN_IOU = 0.5
_WHOLE_SHARE = 0.8


@dataclass(frozen=True)
class Outcome:
    """One result of matching: a missed object, a false detection, or a matched pair."""

    real: bool
    range_m: float
    """The range of its nearest return."""
    conditions: frozenset[str]
    existence: float | None = None
    """None for an object that was missed."""
    error_m: float = math.nan
    whole: bool = False
    """The detection holds 80% of the object's returns, and 80% of its own are the object's."""
    small: bool = False
    """A false detection of under MIN_RETURNS returns, which is counted separately."""
    apart: bool | None = None
    """For a small object that stands clear of large ones, whether it is a detection of its own."""


def match(case: Case, labels: Ints) -> list[Outcome]:
    """Match clusters to objects.

    An object counts if it gave MIN_RETURNS returns within MAX_RANGE_M, even if water removal dropped them all. A shore
    may be in any number of parts. A cluster that swallows a small object is false, and matches nothing.
    """
    scan, returns = case.prepared.scan, case.prepared.returns
    ranges_m = np.hypot(scan.points_m[0], scan.points_m[1])
    object_count, count = len(case.centers_m), int(labels.max(initial=-1)) + 1
    object_ranges_m = _nearest_m(case.sources, ranges_m, object_count)
    returned = np.bincount(case.sources[case.sources >= 0], minlength=object_count)
    counted = (returned >= MIN_RETURNS) & (object_ranges_m <= MAX_RANGE_M)

    sources = case.sources[returns.indices]
    shared = np.zeros((count + 1, object_count + 1))  # the last row is clutter, and the last column no object
    np.add.at(shared, (labels[sources != IGNORED], sources[sources != IGNORED]), 1)
    sizes, kept = shared.sum(axis=1), shared.sum(axis=0)
    shapes = fit_shapes(returns.points_m, labels.astype(np.int32), count)
    scores, cluster_ranges_m = (
        existence(shapes, case.prepared),
        _nearest_m(labels, ranges_m[returns.indices], count),
    )

    is_shore = np.append(np.isnan(case.centers_m[:, 0]), False)
    owners = np.where(sizes > 0, shared.argmax(axis=1), object_count)[:count]
    on_shore = 2 * shared[:count, is_shore].sum(axis=1) > sizes[:count]
    # For each small object that counts, the cluster that holds most of it. It may be the row of clutter.
    holders = {k: int(shared[:, k].argmax()) for k in case.small if counted[k] and kept[k] >= MIN_SMALL_RETURNS}
    apart = {k: label < count and 2 * shared[label, k] > sizes[label] for k, label in holders.items()}
    swallowers = {label for k, label in holders.items() if not apart[k]}

    def found(owner: int, existence: float | None = None, error_m: float = math.nan, whole: bool = False) -> Outcome:
        return Outcome(True, object_ranges_m[owner], case.conditions, existence, error_m, whole, apart=apart.get(owner))

    outcomes, missed = [], set(np.flatnonzero(counted).tolist())
    for label, owner in enumerate(owners.tolist()):
        common = shared[label, owner]
        if label not in swallowers and (on_shore[label] or (owner < object_count and not counted[owner])):
            continue
        is_match = owner < object_count and common / (sizes[label] + kept[owner] - common) > _MIN_IOU
        if is_match and label not in swallowers:
            missed.remove(owner)
            error_m = math.dist(shapes.boxes[label, :2] + scan.scanner_m[:2], case.centers_m[owner])
            whole = bool(common >= _WHOLE_SHARE * max(sizes[label], kept[owner]))
            outcomes.append(found(owner, scores[label], error_m, whole))
        elif cluster_ranges_m[label] <= MAX_RANGE_M and (case.complete or owner < object_count):
            small = bool(shapes.point_count[label] < MIN_RETURNS)
            outcomes.append(Outcome(False, cluster_ranges_m[label], case.conditions, scores[label], small=small))
    for shore in [owner for owner in missed if is_shore[owner]]:
        parts = np.flatnonzero(on_shore & (shared[:count, shore] > 0))
        if 2 * shared[parts, shore].sum() > kept[shore]:
            missed.remove(shore)
            outcomes.append(found(shore, scores[parts].max(), whole=True))
    return outcomes + [found(owner) for owner in sorted(missed)]


def water_covered_m2(case: Case, labels: Ints) -> list[float]:
    """The open water under each cluster's outline."""
    scan, returns = case.prepared.scan, case.prepared.returns
    shapes = fit_shapes(returns.points_m, labels.astype(np.int32), int(labels.max(initial=-1)) + 1)
    outlines_m = np.split(shapes.vertices_m + scan.scanner_m[:2], shapes.starts[1:])[:-1]
    return [case.water_under_m2(outline_m) for outline_m in outlines_m]


def _nearest_m(labels: Ints, ranges_m: Floats, count: int) -> Floats:
    nearest_m = np.full(count, np.inf)
    np.minimum.at(nearest_m, labels[labels >= 0], ranges_m[labels >= 0])
    return nearest_m
