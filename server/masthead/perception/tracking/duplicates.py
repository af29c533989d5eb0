"""Finds targets that are one object. Each function gives (kept, other) pairs of rows, and leaves out lost targets."""

import math

import numpy as np

from masthead.geometry import Flags, Floats, Ints
from masthead.jit import kernel_no_alloc
from masthead.perception.measurements import SHORE_LENGTH_M
from masthead.perception.records import Rows
from masthead.perception.shapes import with_axes
from masthead.perception.tracking.boxes import ON_M, under_box, under_point
from masthead.perception.tracking.filter import velocity_variances
from masthead.perception.tracking.lifecycle import LOST, Lifecycle
from masthead.perception.tracking.measuring import POINT
from masthead.perception.tracking.neighbours import nearest_points
from masthead.perception.tracking.targets import Targets
from masthead.perception.tracking.vessel_limits import CRUISING_MPS
from masthead.perception.vectors import as_pairs

_DUPLICATE_AFTER_S, _MAX_DUPLICATE_AFTER_S, _WAIT_SHARE = 0.15, 1.5, 1 / 3  # The share is of its age.
_MAX_REACH_M = 5.0
_DUPLICATE_SIGMAS, _SAME_HULL_SIGMAS, _TURNING_M2PS2 = 2.0, 1.0, 0.1  # for the difference of two velocities
_REMNANT_AFTER_S, _MAX_REMNANT_S = 0.45, 2.0
_HULL_GAP_M, _PLOT_GAP_M = 4.0, 25.0  # between the pieces of one vessel: for outlines, and for plots with no shape
_HULL_ABEAM_M, _PLOT_ABEAM_M = 0.7, 6.0  # The first adds to the width.
_LOW_M, _SMALL_CRAFT_M, _TOW_GAP_M = 1.2, 6.0, 1.0  # Such a craft, so far from a higher hull, is no part of it.
_NEIGHBOURS = 4
_MAX_LEEWAY_SINE = 0.35


def duplicates(targets: Targets, time_s: float) -> list[tuple[int, int]]:
    """A missed target that lies on a detected one and has a similar velocity."""
    is_detected, found = np.empty(len(targets), np.bool_), np.empty((2, len(targets)), np.int64)
    records = targets.filters, targets.lifecycles, targets.summaries
    if not (count := _find_covered(*records, with_axes(targets.boxes), time_s, is_detected, found)):
        return []
    kept, missed = found[0, :count], found[1, :count]
    return _pairs(kept, missed, _velocity_difference_sigmas(targets, kept, missed) < _DUPLICATE_SIGMAS)


def left_behind(targets: Targets, time_s: float) -> list[tuple[int, int]]:
    """A missed target whose last outline lay on a hull that has since moved on."""
    traced_s, lifecycles = targets.outlines["last_traced_s"], targets.lifecycles
    if not len(hulls := _cruising(targets)):
        return []
    if not len(hulls := hulls[(traced_s[hulls] == time_s) & targets.summaries["is_hull"][hulls]]):
        return []
    ages_s, is_hull, pairs = time_s - traced_s, np.zeros(len(targets), np.bool_), []
    is_hull[hulls] = True
    is_missed = (ages_s > _REMNANT_AFTER_S) & (ages_s < _MAX_REMNANT_S) & (lifecycles["last_hit_s"] == traced_s)
    for row in (is_missed & (lifecycles["state"] != LOST)).nonzero()[0].tolist():
        boxes_then = targets.boxes.copy()
        boxes_then[:, :2] -= as_pairs(targets.filters["velocity_mps"] * ages_s[row])
        hull = under_point(complex(*targets.details[row].observation.box[:2]), ON_M, boxes_then, is_hull)
        pairs += [(hull, row)] if hull >= 0 else []
    return pairs


def same_hull_pairs(targets: Targets) -> list[tuple[int, int]]:
    """The two ends of one hull: they move at the same velocity, one close behind the other."""
    if len(moving := _cruising(targets)) < 2:
        return []
    places_m, velocities_mps = targets.filters["position_m"], targets.filters["velocity_mps"]
    lengths_m, widths_m, yaws_rad = targets.boxes.T[2:]
    nearest = moving[nearest_points(places_m[moving], places_m[moving], min(_NEIGHBOURS + 1, len(moving)))[:, 1:]]
    first, second = moving.repeat(nearest.shape[1]), nearest.ravel()
    is_near = np.abs(places_m[second] - places_m[first]) < _PLOT_GAP_M + _PLOT_ABEAM_M + 2 * lengths_m.max()
    if not is_near.any():
        return []
    first, second, is_plot = first[is_near], second[is_near], targets.outlines["shape"][first[is_near]] == POINT
    course = velocities_mps[first] + velocities_mps[second]
    offsets_m = (places_m[second] - places_m[first]) * course.conj() / np.maximum(np.abs(course), 1e-6)
    gaps_m = np.abs(offsets_m.real) - (lengths_m[first] + lengths_m[second]) / 2
    abeam_m = np.where(is_plot, _PLOT_ABEAM_M, _HULL_ABEAM_M + np.maximum(widths_m[first], widths_m[second]))
    is_one = (gaps_m < np.where(is_plot, _PLOT_GAP_M, _HULL_GAP_M)) & (np.abs(offsets_m.imag) < abeam_m)
    if not is_one.any():
        return []
    # A long hull moves along its length. Two walls that meet at a corner do not, though their ends slide alike.
    is_lengthwise = (lengths_m < SHORE_LENGTH_M) | (
        np.abs(np.sin(np.angle(velocities_mps) - yaws_rad)) < _MAX_LEEWAY_SINE
    )
    is_one &= is_plot | (is_lengthwise[first] & is_lengthwise[second])
    is_one &= targets.lifecycles["created_s"][first] <= targets.lifecycles["created_s"][second]
    is_one &= _velocity_difference_sigmas(targets, first, second) < _SAME_HULL_SIGMAS
    for k in (is_one & (gaps_m >= _TOW_GAP_M)).nonzero()[0].tolist():
        is_one[k] = _is_low(targets, first[k]) == _is_low(targets, second[k])
    return _pairs(first, second, is_one)


def _pairs(kept: Ints, others: Ints, is_pair: Flags) -> list[tuple[int, int]]:
    return list(zip(kept[is_pair].tolist(), others[is_pair].tolist(), strict=True))


def _cruising(targets: Targets) -> Ints:
    rows: Ints = (targets.summaries["speed_mps"] > CRUISING_MPS).nonzero()[0]
    lifecycles = targets.lifecycles
    return rows[lifecycles["is_confirmed"][rows] & (lifecycles["state"][rows] != LOST)] if len(rows) else rows


def _is_low(targets: Targets, row: int) -> bool:
    """Whether a LiDAR shows that it is no higher than a person in a kayak."""
    z_range_m = targets.details[row].observation.z_range_m
    return z_range_m is not None and z_range_m[1] < _LOW_M and targets.summaries["length_m"].item(row) < _SMALL_CRAFT_M


def _velocity_difference_sigmas(targets: Targets, first: Ints, second: Ints) -> Floats:
    """The differences in velocity, in standard deviations, with a small allowance for a hull that turns."""
    velocities_mps, variances = targets.filters["velocity_mps"], velocity_variances(targets.filters)
    differences_mps = np.abs(velocities_mps[first] - velocities_mps[second])
    sigmas: Floats = differences_mps / np.sqrt(_TURNING_M2PS2 + variances[first] + variances[second])
    return sigmas


@kernel_no_alloc
def _find_covered(
    filters: Rows, lifecycles: Rows, summaries: Rows, boxes: Floats, now: float, is_detected: Flags, found: Ints
) -> int:
    """Lists the rows of a detected hull, and of a target on it that has been missed for a while. Returns how many."""
    for row in range(len(lifecycles)):
        is_detected[row] = (
            (lifecycles[row].state != LOST) & (lifecycles[row].last_hit_s == now) & summaries[row].is_hull
        )
    count = 0
    for row in range(len(lifecycles)):
        life: Lifecycle = lifecycles[row]
        # An older target waits longer, because its detection may only have merged with its neighbour's for a while.
        wait = min(max(_WAIT_SHARE * (life.last_hit_s - life.created_s), _DUPLICATE_AFTER_S), _MAX_DUPLICATE_AFTER_S)
        if (life.state != LOST) & (now - life.last_hit_s > wait):
            reach = min(math.sqrt(filters[row].covariance[0, 0] + filters[row].covariance[1, 1]), _MAX_REACH_M)
            found[0, count], found[1, count] = under_box(boxes, row, reach, boxes, is_detected), row
            count += found[0, count] >= 0
    return count
