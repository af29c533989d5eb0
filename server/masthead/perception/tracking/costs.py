"""What adds to the cost of matching a target with an object, beside their distance."""

import math

import numpy as np

from masthead.geometry import Floats, Ints
from masthead.jit import kernel_no_alloc
from masthead.perception.measurements import SHORE_LENGTH_M
from masthead.perception.motion import OVERHEAD_M, WIDE_M
from masthead.perception.records import Rows
from masthead.perception.tracking.association import Pairs
from masthead.perception.tracking.filter import Filter, doppler_error_sigmas
from masthead.perception.tracking.lifecycle import Lifecycle
from masthead.perception.tracking.measuring import OUTLINE, POINT, Measurement, Objects
from masthead.perception.tracking.targets import Targets
from masthead.perception.tracking.vessel_limits import CRUISING_MPS, SMALL_CRAFT_BEAM_SHARE
from masthead.perception.vectors import cross, dot, norm, unit

_MAX_DOPPLER_ERROR_SIGMAS = 4.0
_TENTATIVE_COST, _YOUNG_COST, _YOUNG_S = 10.0, 4.0, 20.0
_SIZE_COST, _COARSE_SIZE_COST = 5.0, 2.0  # for each factor of e in length: of an outline, and of a radar's cluster
_ON_M, _ON_SHARE = 1.0, 0.25  # how far a part's centre may lie outside the whole: this, or this share of its length


@kernel_no_alloc
def doppler_disagrees(ekf: Filter, seen: Measurement) -> bool:
    return doppler_error_sigmas(ekf, seen) > _MAX_DOPPLER_ERROR_SIGMAS


def extra_costs(targets: Targets, objects: Objects, candidates: Pairs) -> Floats:
    """For each pair, the costs of the target's age and of their sizes and places. An impossible pair's is infinite."""
    costs, records = np.empty(len(candidates.rows)), (targets.filters, targets.lifecycles, targets.evidence)
    _extra_costs(*records, targets.boxes, objects.rows, objects.boxes, *candidates, costs)
    return costs


@kernel_no_alloc
def _extra_costs(
    filters: Rows,
    lifecycles: Rows,
    evidences: Rows,
    target_boxes: Floats,
    measured: Rows,
    object_boxes: Floats,
    rows: Ints,
    indices: Ints,
    costs: Floats,
) -> None:
    for k in range(len(rows)):
        life: Lifecycle = lifecycles[rows[k]]
        seen: Measurement = measured[indices[k]]
        # A target prefers an object of its own size. A long target's gate contains everything that floats near it, so
        # a much shorter object whose Doppler disagrees is refused.
        length = target_boxes[rows[k], 2]
        cost = _SIZE_COST * abs(math.log((length + 1) / (seen.length_m + 1))) if seen.shape == OUTLINE else 0.0
        if length > SHORE_LENGTH_M and seen.shape != POINT:
            shorter = math.log(length / (seen.length_m + 2))
            is_refused = shorter > 1 and doppler_disagrees(filters[rows[k]], seen)
            cost = math.inf if is_refused else max(cost, _COARSE_SIZE_COST * shorter)
        # A target that stands can only be an outline at its own place. Then a quay cannot take the boat beside it.
        is_bound = evidences[rows[k]].stands and seen.shape == OUTLINE
        if is_bound and not _overlap(target_boxes[rows[k]], object_boxes[indices[k]]):
            cost = math.inf
        if evidences[rows[k]].is_proven and _spans_course(seen, filters[rows[k]].velocity_mps, length):
            cost = math.inf
        # This falls with a track's age, so that a new track does not take an old track's object.
        age_cost = _YOUNG_COST * math.exp((life.created_s - life.last_hit_s) / _YOUNG_S)
        costs[k] = cost + (age_cost if life.is_confirmed else _TENTATIVE_COST)


@kernel_no_alloc
def _spans_course(seen: Measurement, velocity_mps: complex, length_m: float) -> bool:
    """Whether a high outline lies across the course of a vessel this long, as a bridge does. It is not that vessel."""
    turned = velocity_mps * unit(-seen.yaw_rad)
    is_athwart = abs(turned.imag) > abs(turned.real) and norm(velocity_mps) > CRUISING_MPS
    return is_athwart and seen.top_m > OVERHEAD_M and seen.length_m > max(WIDE_M, length_m + _ON_M)


@kernel_no_alloc
def _overlap(first: Floats, second: Floats) -> bool:
    """Whether the shorter box's centre lies on the longer box."""
    whole, part = (first, second) if first[2] > second[2] else (second, first)
    offset, along, length = complex(part[0] - whole[0], part[1] - whole[1]), unit(whole[4]), whole[2]
    width = max(whole[3], part[3] * (2 * part[2] > length))  # A new side may be in view.
    width = max(width, SMALL_CRAFT_BEAM_SHARE * length * (length < SHORE_LENGTH_M))
    is_abreast = abs(dot(along, offset)) < length / 2 + max(_ON_M, _ON_SHARE * part[2])
    return bool(is_abreast and abs(cross(along, offset)) < width / 2 + _ON_M)
