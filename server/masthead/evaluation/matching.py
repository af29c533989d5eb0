"""Matches clusters with true objects by the returns that they share."""

import math
from dataclasses import dataclass

import numpy as np

from masthead.evaluation.case import IGNORED, Case
from masthead.geometry import Floats, Ints
from masthead.perception.lidar.stage import existence
from masthead.perception.shapes import fit_shapes

MIN_RETURNS = 5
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


def match(case: Case, labels: Ints) -> list[Outcome]:
    """Match clusters to objects.

    An object counts if it gave MIN_RETURNS returns within MAX_RANGE_M, even if water removal dropped them all.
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

    outcomes, missed = [], set(np.flatnonzero(counted).tolist())
    for label in range(count):
        owner = int(shared[label].argmax()) if sizes[label] else object_count
        common = shared[label, owner]
        if owner < object_count and not counted[owner]:
            continue
        if owner < object_count and common / (sizes[label] + kept[owner] - common) > _MIN_IOU:
            missed.remove(owner)
            error_m = math.dist(shapes.boxes[label, :2] + scan.scanner_m[:2], case.centers_m[owner])
            whole = bool(common >= _WHOLE_SHARE * max(sizes[label], kept[owner]))
            outcomes.append(Outcome(True, object_ranges_m[owner], case.conditions, scores[label], error_m, whole))
        elif cluster_ranges_m[label] <= MAX_RANGE_M and (case.complete or owner < object_count):
            small = bool(shapes.point_count[label] < MIN_RETURNS)
            outcomes.append(Outcome(False, cluster_ranges_m[label], case.conditions, scores[label], small=small))
    return outcomes + [Outcome(True, object_ranges_m[owner], case.conditions) for owner in sorted(missed)]


def _nearest_m(labels: Ints, ranges_m: Floats, count: int) -> Floats:
    nearest_m = np.full(count, np.inf)
    np.minimum.at(nearest_m, labels[labels >= 0], ranges_m[labels >= 0])
    return nearest_m
