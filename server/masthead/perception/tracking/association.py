"""Associates objects with targets: gating, then one global assignment. Costs are negative log-probabilities."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import min_weight_full_bipartite_matching
from scipy.spatial import KDTree

from masthead.geometry import Flags, Floats, Ints

_GATE = 13.8  # chi-square with 2 degrees of freedom, 99.9%
_NEIGHBOURS = 6
_UNMATCHED_COST = 50.0


@dataclass(frozen=True, eq=False)
class Candidates:
    """The pairs of a target and an object that passed the gate."""

    target: Ints
    object: Ints
    cost: Floats
    """The negative log-probability of the pair."""


def gate(predicted_m: Floats, predicted_m2: Floats, measured_m: Floats, measured_m2: Floats) -> Candidates:
    """Finds the pairs that are close enough to match. Positions are (n, 2) and covariances (n, 2, 2)."""
    neighbours = min(_NEIGHBOURS, len(measured_m))
    objects = KDTree(measured_m).query(predicted_m, k=neighbours)[1].ravel()
    targets = np.repeat(np.arange(len(predicted_m)), neighbours)
    dx, dy = (measured_m[objects] - predicted_m[targets]).T
    xx, xy, _, yy = (predicted_m2[targets] + measured_m2[objects]).reshape(-1, 4).T
    determinant = xx * yy - xy * xy
    distance2 = (yy * dx * dx - 2 * xy * dx * dy + xx * dy * dy) / determinant
    inside = distance2 < _GATE
    return Candidates(targets[inside], objects[inside], (distance2 + np.log(determinant))[inside] / 2)


def assign_in_turn(
    candidates: Candidates, cost: Floats, waits: Flags, target_count: int, object_count: int
) -> list[tuple[int, int]]:
    """As `assign`, but a pair that `waits` is made only if its target and its object are both left over."""
    pairs: list[tuple[int, int]] = []
    is_free_target, is_free_object = np.ones(target_count, np.bool_), np.ones(object_count, np.bool_)
    for has_turn in (~waits, waits):
        is_open = has_turn & is_free_target[candidates.target] & is_free_object[candidates.object]
        if is_open.any():
            some = Candidates(candidates.target[is_open], candidates.object[is_open], candidates.cost[is_open])
            pairs += assign(some, cost[is_open], target_count, object_count)
            is_free_target[[row for row, _ in pairs]] = is_free_object[[column for _, column in pairs]] = False
    return sorted(pairs)


def assign(candidates: Candidates, cost: Floats, target_count: int, object_count: int) -> list[tuple[int, int]]:
    """Returns the (target, object) pairs of the assignment with the lowest total cost."""
    # Each target gets a spare column that means "missed". The solver needs every cost above zero.
    spare = np.arange(target_count)
    cost = np.minimum(cost, 2 * _UNMATCHED_COST)
    costs = np.concatenate([cost, np.full(target_count, _UNMATCHED_COST)])
    edges = np.concatenate([candidates.target, spare]), np.concatenate([candidates.object, object_count + spare])
    graph = csr_array((costs - costs.min() + 1, np.array(edges, np.int32)), (target_count, object_count + target_count))
    rows, columns = min_weight_full_bipartite_matching(graph)
    return [(row, column) for row, column in zip(rows.tolist(), columns.tolist(), strict=True) if column < object_count]
