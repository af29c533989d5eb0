"""Which object feeds which target: gate first, then one global assignment."""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import min_weight_full_bipartite_matching
from scipy.spatial import KDTree

from masthead.geometry import Floats

_GATE = 13.8  # chi-square with 2 degrees of freedom, 99.9%
_NEIGHBOURS = 6
_TENTATIVE_COST = 6.0  # a new track must not steal from a confirmed one
_UNMATCHED_COST = 100.0


def associate(
    predicted_m: Floats, predicted_m2: Floats, confirmed: list[bool], measured_m: Floats, measured_m2: Floats
) -> list[tuple[int, int]]:
    """Pairs of (target, object). Positions are (n, 2) and covariances (n, 2, 2)."""
    target_count, object_count = len(predicted_m), len(measured_m)
    if not target_count or not object_count:
        return []
    neighbours = min(_NEIGHBOURS, object_count)
    objects = KDTree(measured_m).query(predicted_m, k=neighbours)[1].ravel()
    targets = np.repeat(np.arange(target_count), neighbours)

    dx, dy = (measured_m[objects] - predicted_m[targets]).T
    xx, xy, _, yy = (predicted_m2[targets] + measured_m2[objects]).reshape(-1, 4).T
    determinant = xx * yy - xy * xy
    distance2 = (yy * dx * dx - 2 * xy * dx * dy + xx * dy * dy) / determinant
    cost = distance2 + np.log(determinant) + np.where(np.array(confirmed)[targets], 0.0, _TENTATIVE_COST)
    gated = distance2 < _GATE

    # Each target gets a spare column that means "missed". The solver needs every cost above zero.
    spare = np.arange(target_count)
    costs = np.concatenate([cost[gated], np.full(target_count, _UNMATCHED_COST)])
    edges = np.concatenate([targets[gated], spare]), np.concatenate([objects[gated], object_count + spare])
    graph = csr_array((costs - costs.min() + 1, np.array(edges, np.int32)), (target_count, object_count + target_count))
    rows, columns = min_weight_full_bipartite_matching(graph)
    return [(row, column) for row, column in zip(rows.tolist(), columns.tolist(), strict=True) if column < object_count]
