"""What adds to the cost of matching a target with an object, beside their distance."""

import math
from collections.abc import Sequence

import numpy as np

from masthead.geometry import Floats
from masthead.perception.fusion import FusedObject
from masthead.perception.measurements import SHORE_LENGTH_M, Shape
from masthead.perception.tracking.association import Candidates
from masthead.perception.tracking.filter import Measurement
from masthead.perception.tracking.lifecycle import Lifecycle
from masthead.perception.tracking.target import Target

_TENTATIVE_COST, _YOUNG_COST, _YOUNG_S = 10.0, 4.0, 20.0
_SIZE_COST, _COARSE_SIZE_COST = 5.0, 2.0  # for each factor of e in length: of an outline, and of a radar's cluster
_BEAM_PER_LENGTH = 0.35  # A boat's cabin or mast lies behind the side that is in view.
_ON_M, _ON_SHARE = 1.0, 0.25  # how far a part's centre may lie outside the whole: this, or this share of its length


def age_cost(lifecycle: Lifecycle) -> float:
    """A cost that falls with a track's age, so that a new track does not take an old track's object."""
    if not lifecycle.confirmed:
        return _TENTATIVE_COST
    return _YOUNG_COST * math.exp((lifecycle.created_s - lifecycle.last_hit_s) / _YOUNG_S)


def size_costs(
    candidates: Candidates, targets: list[Target], objects: Sequence[tuple[FusedObject, Measurement]]
) -> Floats:
    """Costs that make a target prefer an object of its own size.

    A long target's gate contains everything that floats near it. A much shorter object whose Doppler disagrees is
    refused.
    """
    lengths_m = np.array([target.extent.length_m for target in targets])
    outlines_m = np.array([fused.box.item(2) if fused.shape is Shape.OUTLINE else math.nan for fused, _ in objects])
    ratios = (lengths_m[candidates.target] + 1) / (outlines_m[candidates.object] + 1)
    costs: Floats = np.nan_to_num(_SIZE_COST * np.abs(np.log(ratios)))
    for index in np.flatnonzero(lengths_m[candidates.target] > SHORE_LENGTH_M).tolist():
        target, (fused, measured) = targets[candidates.target[index]], objects[candidates.object[index]]
        shorter = max(math.log(target.extent.length_m / (fused.box[2] + 2)), 0.0)
        shorter *= fused.shape is not Shape.POINT
        is_refused = shorter > 1 and target.doppler_disagrees(measured)
        costs[index] = math.inf if is_refused else max(costs[index], _COARSE_SIZE_COST * shorter)
    return costs


def overlap_costs(candidates: Candidates, targets: list[Target], objects: Sequence[FusedObject]) -> Floats:
    """A target that stands can only be an outline at its own place. Then a quay cannot take the boat beside it."""
    stands = np.array([target.evidence.stands for target in targets])[candidates.target]
    stands &= np.array([fused.shape is Shape.OUTLINE for fused in objects])[candidates.object]
    costs = np.zeros(len(stands))
    if stands.any():
        first = np.array([target.box for target in targets])[candidates.target[stands]]
        second = np.array([fused.box for fused in objects])[candidates.object[stands]]
        whole, part = (np.where(first[:, 2:3] > second[:, 2:3], a, b) for a, b in ((first, second), (second, first)))
        offsets_m = (part[:, :2] - whole[:, :2]) @ (1, 1j) * np.exp(-1j * whole[:, 4])
        is_on = np.abs(offsets_m.real) < whole[:, 2] / 2 + np.maximum(_ON_M, _ON_SHARE * part[:, 2])
        width_m = np.maximum(whole[:, 3], part[:, 3] * (2 * part[:, 2] > whole[:, 2]))  # A new side may be in view.
        width_m = np.maximum(width_m, _BEAM_PER_LENGTH * whole[:, 2] * (whole[:, 2] < SHORE_LENGTH_M))
        is_on &= np.abs(offsets_m.imag) < width_m / 2 + _ON_M
        costs[stands] = np.where(is_on, 0.0, math.inf)
    return costs
