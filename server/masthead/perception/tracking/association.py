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
    found, costs = np.empty((2, near.size), np.int64), np.empty(near.size)
    spreads_m2 = np.empty((len(objects.rows), 3))
    count = _gate(targets.filters, targets.extents, predicted_m, objects.rows, near, spreads_m2, found, costs)
    return Pairs(found[0, :count], found[1, :count]), costs[:count]


def assign(candidates: Pairs, costs: Floats) -> Pairs:
    """The pairs with the lowest total cost, where each target that is left out costs UNMATCHED_COST."""
    return assign_in_turn(candidates, costs, np.zeros(len(costs), np.bool_))


def assign_in_turn(candidates: Pairs, costs: Floats, waits: Flags) -> Pairs:
    """As `assign`, but a pair that `waits` is made only if its target and its object are both left over."""
    if not len(costs):
        return NO_PAIRS
    row_count, object_count = candidates.rows.item(-1) + 1, candidates.indices.item(candidates.indices.argmax()) + 1
    starts, matches = candidates.rows.searchsorted(np.arange(row_count + 1)), np.arange(row_count) + object_count
    links, lengths = np.empty((5, object_count + row_count), np.int64), np.empty((3, object_count + row_count))
    for is_open in (~waits, waits) if np.count_nonzero(waits) else (~waits,):
        _augment(starts, candidates.indices, costs, is_open, matches, links, lengths)
    rows = (matches < object_count).nonzero()[0]
    return Pairs(rows, matches[rows])


@kernel_no_alloc
def _gate(
    filters: Rows,
    extents: Rows,
    predicted: Vectors,
    measured: Rows,
    near: Ints,
    spreads: Floats,
    found: Ints,
    costs: Floats,
) -> int:
    """Lists the row, the index and the cost of each `near` pair that is inside the gate. Returns how many there are."""
    count = 0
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
                found[0, count], found[1, count] = row, near[row, rank]
                costs[count], count = (squared + math.log(xx * yy - xy * xy)) / 2, count + 1
    return count


@kernel_no_alloc
def _augment(
    starts: Ints, columns: Ints, costs: Floats, is_open: Flags, column_of_row: Ints, links: Ints, lengths: Floats
) -> None:
    """Jonker and Volgenant's shortest augmenting paths, on a sparse graph. The last columns mean "left out".

    It matches the rows that are left out so far with the columns that are not taken, along the open edges.
    `reached` lists the columns that one search has come to, and the first `settled` of them have their final distance.
    """
    row_of_column, reached_in, reached_from, reached, is_taken = links[0], links[1], links[2], links[3], links[4]
    prices, distances, row_prices = lengths[0], lengths[1], lengths[2]
    first_spare = len(prices) - len(column_of_row)
    for k in range(len(prices)):
        row_of_column[k], reached_in[k], is_taken[k], prices[k], row_prices[k] = -1, -1, 0, 0.0, 0.0
    for k in range(len(column_of_row)):
        is_taken[column_of_row[k]] = column_of_row[k] < first_spare
    for start in range(len(column_of_row)):
        if column_of_row[start] < first_spare:
            continue
        column_of_row[start] = -1
        row, column, distance, settled, count = start, -1, 0.0, 0, 0
        while row >= 0:
            floor = distance if settled else -math.inf  # Rounding must not reopen a settled column.
            for edge in range(starts[row], starts[row + 1] + 1):
                is_spare = edge == starts[row + 1]
                to, cost = (first_spare + row, UNMATCHED_COST) if is_spare else (columns[edge], costs[edge])
                if not (is_spare or (is_open[edge] and cost <= UNMATCHED_COST)) or is_taken[to]:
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
