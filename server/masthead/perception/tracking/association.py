"""Associates objects with targets: gating, then one global assignment. Costs are negative log-probabilities."""

import math
from typing import NamedTuple

import numpy as np

from masthead.geometry import Flags, Floats, Ints
from masthead.jit import kernel_no_alloc
from masthead.perception.records import Rows
from masthead.perception.tracking.measuring import Measurement, Objects
from masthead.perception.tracking.neighbours import nearest_points
from masthead.perception.tracking.targets import Targets
from masthead.perception.vectors import Vectors, ellipse

UNMATCHED_COST = 50.0

_GATE = 13.8  # chi-square with 2 degrees of freedom, 99.9%
_NEIGHBOURS = 6
_SPREAD_SHARE, _SPREAD_M = 0.2, 0.25  # how far a partial view's centre may be from the object's


class Pairs(NamedTuple):
    """Targets' rows, in order, each with an object's index."""

    rows: Ints
    indices: Ints

    def where(self, is_kept: Flags | Ints) -> "Pairs":
        return Pairs(self.rows[is_kept], self.indices[is_kept])


NO_PAIRS = Pairs(np.empty(0, np.int64), np.empty(0, np.int64))


def gate(targets: Targets, objects: Objects, indices: Ints) -> tuple[Pairs, Floats]:
    """The pairs of a target and one of those objects that are close enough to match, and their costs."""
    leads_s = np.sort(objects.rows["lead_s"][indices])
    median_lead_s = (leads_s.item(len(indices) // 2) + leads_s.item((len(indices) - 1) // 2)) / 2
    predicted_m = targets.filters["position_m"] + median_lead_s * targets.filters["velocity_mps"]
    near = indices[nearest_points(objects.rows["center_m"][indices], predicted_m, min(_NEIGHBOURS, len(indices)))]
    costs, spreads_m2 = np.full(near.shape, math.inf), np.empty((len(objects.rows), 3))
    _gate(targets.filters, targets.extents, predicted_m, objects.rows, near, spreads_m2, costs)
    is_inside = costs < math.inf
    return Pairs(is_inside.ravel().nonzero()[0] // near.shape[1], near[is_inside]), costs[is_inside]


def assign_in_turn(candidates: Pairs, costs: Floats, waits: Flags) -> Pairs:
    """As `assign`, but a pair that `waits` is made only if its target and its object are both left over."""
    if not waits.any():
        return assign(candidates, costs)
    first = assign(candidates, np.where(waits, math.inf, costs))
    matches, is_free = np.full(candidates.rows[-1] + 1, -1), np.ones(candidates.indices.max() + 1, np.bool_)
    matches[first.rows], is_free[first.indices] = first.indices, False
    is_open = waits & (matches[candidates.rows] < 0) & is_free[candidates.indices]
    second = assign(candidates.where(is_open), costs[is_open])
    matches[second.rows] = second.indices
    rows = (matches >= 0).nonzero()[0]
    return Pairs(rows, matches[rows])


def assign(candidates: Pairs, costs: Floats) -> Pairs:
    """The pairs with the lowest total cost, where each target that is left out costs UNMATCHED_COST."""
    if not len(costs):
        return NO_PAIRS
    row_count, object_count = candidates.rows.item(-1) + 1, int(candidates.indices.max()) + 1
    starts, matches = candidates.rows.searchsorted(np.arange(row_count + 1)), np.full(row_count, -1)
    row_of_column, reached_in, reached_from, reached = np.full((4, object_count + row_count), -1)
    prices, distances, row_prices = np.zeros((3, object_count + row_count))
    _augment(
        starts, candidates.indices, costs, matches, row_of_column, reached_in, reached_from, reached, prices, distances,
        row_prices,
    )  # fmt: skip
    rows = (matches < object_count).nonzero()[0]
    return Pairs(rows, matches[rows])


@kernel_no_alloc
def _gate(
    filters: Rows, extents: Rows, predicted: Vectors, measured: Rows, near: Ints, spreads: Floats, costs: Floats
) -> None:
    for index in range(len(measured)):
        seen: Measurement = measured[index]
        share = 0.0 if seen.is_report else 1.0  # A report states its centre.
        along, across = _SPREAD_M + _SPREAD_SHARE * seen.length_m, _SPREAD_M + _SPREAD_SHARE * seen.width_m
        xx, xy, yy = ellipse(share * along, share * across, seen.yaw_rad)
        spreads[index, 0], spreads[index, 1], spreads[index, 2] = xx + seen.xx_m2, xy + seen.xy_m2, yy + seen.yy_m2
    for row in range(len(near)):
        halves, covariance = extents[row].halves_m, filters[row].covariance
        box = ellipse(2 * _SPREAD_SHARE * halves[0], 2 * _SPREAD_SHARE * halves[1], extents[row].yaw_rad)
        for rank in range(near.shape[1]):
            spread, error = spreads[near[row, rank]], measured[near[row, rank]].center_m - predicted[row]
            xx, yy = covariance[0, 0] + box[0] + spread[0], covariance[1, 1] + box[2] + spread[2]
            xy, dx, dy = covariance[0, 1] + box[1] + spread[1], error.real, error.imag
            squared = (yy * dx * dx - 2 * xy * dx * dy + xx * dy * dy) / (xx * yy - xy * xy)
            if squared < _GATE:
                costs[row, rank] = (squared + math.log(xx * yy - xy * xy)) / 2


@kernel_no_alloc
def _augment(
    starts: Ints,
    columns: Ints,
    costs: Floats,
    column_of_row: Ints,
    row_of_column: Ints,
    reached_in: Ints,
    reached_from: Ints,
    reached: Ints,
    prices: Floats,
    distances: Floats,
    row_prices: Floats,
) -> None:
    """Jonker and Volgenant's shortest augmenting paths, on a sparse graph. The last columns mean "left out".

    `reached` lists the columns that one search has come to, and the first `settled` of them have their final distance.
    """
    first_spare = len(prices) - len(column_of_row)
    for start in range(len(column_of_row)):
        row, column, distance, settled, count = start, -1, 0.0, 0, 0
        while row >= 0:
            floor = distance if settled else -math.inf  # Rounding must not reopen a settled column.
            for edge in range(starts[row], starts[row + 1] + 1):
                is_spare = edge == starts[row + 1]
                to, cost = (first_spare + row, UNMATCHED_COST) if is_spare else (columns[edge], costs[edge])
                if not cost <= UNMATCHED_COST:
                    continue
                if reached_in[to] != start:
                    reached_in[to], distances[to], reached[count], count = start, math.inf, to, count + 1
                further = max(distance + cost - row_prices[row] - prices[to], floor)
                if further < distances[to]:
                    distances[to], reached_from[to] = further, row
            for k in range(settled + 1, count):
                if distances[reached[k]] < distances[reached[settled]]:
                    reached[k], reached[settled] = reached[settled], reached[k]
            column, settled = reached[settled], settled + 1
            row, distance = row_of_column[column], distances[column]
        row_prices[start] = distance
        for k in range(settled - 1):
            prices[reached[k]] -= distance - distances[reached[k]]
            row_prices[row_of_column[reached[k]]] += distance - distances[reached[k]]
        while column >= 0:
            row = reached_from[column]
            row_of_column[column] = row
            column, column_of_row[row] = column_of_row[row], column
