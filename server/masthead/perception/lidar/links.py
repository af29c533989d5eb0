"""Stage two's core: the tests that link neighbours in the table into pieces."""

import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from masthead.geometry import Bytes, Flags, Floats32, Ints
from masthead.jit import kernel_no_alloc, subroutine
from masthead.perception.kernels import at_least_0, f32, number_sets, take, u32, unite
from masthead.perception.lanes import assume_no_overlap, flagged
from masthead.perception.lidar.pattern import Spacing
from masthead.perception.lidar.table import Table

_MASK_SEMI_AXES = (3.0, 3.5)  # rows, columns
_BESIDE = ((0, 1), (0, 2), (1, 1), (-1, 1), (0, 3))  # (row, column) steps in the mask, highest weight first
_ABOVE = ((1, 0), (1, 1), (1, -1), (2, 0), (3, 0))
_STEPS = len(_BESIDE)
_LAMBDA_RAD = (math.radians(25), math.radians(25))  # beside, above
_MIN_ANGLE_TO_RAY_RAD = (math.radians(6), math.radians(12))
_RADIUS_CAP_M, _RADIUS_CAP_PER_M = 0.4, 0.02
_MAX_CONTINUATION_M = 8.0
_STITCH_CELLS = 8
_STEP_BIT = 28  # No table has so many returns, so a step's number fits above an index.
_LINKED, _ADJACENT = 1, 2  # the bits of a verdict on a return's neighbour; the second is for the mask's first step


class _Mask(NamedTuple):
    """Where a return's neighbour is looked for, either beside it or above it."""

    steps: Ints
    reaches: Floats32  # per metre of range, for each step and then for no neighbour
    least_tangent2: np.float32  # of a surface's angle to the ray


def link(table: Table, clusters: Ints, noise_m: float) -> tuple[Ints, int]:
    """Label pieces of surface. Links stay within stage one's clusters, except along a surface that continues.

    The links beside make stretches of rows, which the links above then stitch together.
    """
    (beside, above), size, noise = _masks(table.spacing, table.width), len(clusters), f32(noise_m)
    returns = table.points_m, table.ranges_m, clusters, table.cells, table.cell_of_return
    parent, others, verdicts = np.arange(size, dtype=np.int32), np.empty(size, np.int32), np.empty(size, np.uint8)
    pairs = np.empty((4 * size + 1, 2), np.int32)  # A return has at most three links beside it, and one above.
    is_unstitched, is_edge = np.empty((2, size), np.bool_)

    _test(*returns, parent, *beside, noise, others, verdicts)
    count = _hook(others, verdicts, table.cell_of_return, parent, pairs, is_unstitched, is_edge)
    count = _pair_grazing(table.ranges_m, table.cells, table.cell_of_return, flagged(is_edge), noise, pairs, count)
    rows, row_count = number_sets(parent)

    unstitched, parent = flagged(is_unstitched), np.arange(row_count, dtype=np.int32)
    _test(*returns, unstitched, *above, noise, others, verdicts)
    _stitch(unstitched, others, verdicts, rows, pairs, count, parent)
    piece_of_row, count = number_sets(parent)
    return take(piece_of_row, rows), count


@lru_cache(maxsize=64)
def _masks(spacing: Spacing, width: int) -> list[_Mask]:
    """For beside, and for above."""
    radius_per_m = [
        math.sin(step_rad) / math.sin(max(lambda_rad - step_rad, step_rad))  # the paper's Eq. 7
        for step_rad, lambda_rad in zip(spacing[:2], _LAMBDA_RAD, strict=True)
    ]
    masks = []
    for offsets, least_rad in zip((_BESIDE, _ABOVE), _MIN_ANGLE_TO_RAY_RAD, strict=True):
        rows, columns = np.transpose(offsets)
        heat = np.exp(-((rows / _MASK_SEMI_AXES[0]) ** 2 + (columns / _MASK_SEMI_AXES[1]) ** 2))  # Eq. 9
        reaches = heat * np.hypot(columns * radius_per_m[0], rows * radius_per_m[1])  # Eq. 10
        masks.append(_Mask(rows * width + columns, np.append(reaches, 0).astype(f32), f32(math.tan(least_rad) ** 2)))
    return masks


@kernel_no_alloc
def _test(
    points: Floats32,
    ranges: Floats32,
    clusters: Ints,
    table: Ints,
    cells: Ints,
    members: Ints,
    steps: Ints,
    reaches: Floats32,
    tangent2: np.float32,
    noise: np.float32,
    others: Ints,
    verdicts: Bytes,
) -> None:
    """Finds each member's first neighbour in the mask, or else the member itself, and gives a verdict on it."""
    assume_no_overlap()
    xs, ys, zs, offsets = points[0], points[1], points[2], (steps[0], steps[1], steps[2], steps[3], steps[4])
    for n in range(len(members)):
        cell = cells[u32(members[n])]
        first = u32(table[np.uint64(cell + offsets[0])])
        if first >> _STEP_BIT:
            first = u32(_STEPS << _STEP_BIT | members[n])
            for k in range(1, _STEPS):  # Without its sign, an empty cell is greater than any return.
                first = min(first, u32(table[np.uint64(cell + offsets[k])] | k << _STEP_BIT))
        others[n] = first
    for n in range(len(members)):
        i, j, step = u32(members[n]), u32(others[n] & (1 << _STEP_BIT) - 1), u32(others[n] >> _STEP_BIT)
        dx, dy, dz, along = xs[i] - xs[j], ys[i] - ys[j], zs[i] - zs[j], abs(ranges[i] - ranges[j])
        distance2, jump = dx * dx + dy * dy + dz * dz, max(along - noise, f32(0))
        cap = max(f32(_RADIUS_CAP_M), f32(_RADIUS_CAP_PER_M) * ranges[i])
        radius = min(reaches[step] * ranges[i], cap) + noise
        # A jump along the ray is an edge between two things, however short it is.
        steep = jump * jump * tangent2 <= abs(distance2 - along * along)
        is_linked = (distance2 <= radius * radius) & steep & (clusters[i] == clusters[j]) & (i != j)
        others[n], verdicts[n] = j, _LINKED * is_linked + _ADJACENT * (step == 0)


@kernel_no_alloc
def _hook(
    others: Ints, verdicts: Bytes, cells: Ints, parent: Ints, pairs: Ints, is_unstitched: Flags, is_edge: Flags
) -> int:
    """Hangs the later return of each link on the earlier one, with no search for their roots.

    If it already had a parent, that link is left in `pairs`. Returns their number.
    """
    for i in range(len(others)):
        # A row is already linked, so a few links to the next row are enough.
        is_unstitched[i] = (verdicts[i] != _LINKED | _ADJACENT) | (cells[i] & _STITCH_CELLS - 1 == 0)
        is_edge[i] = verdicts[i] == _ADJACENT
    count = 0
    for i in range(len(others)):
        if verdicts[i] & _LINKED:
            early, late = min(i, others[i]), u32(max(i, others[i]))
            former, parent[late] = parent[late], early
            if former != late:
                pairs[count, 0], pairs[count, 1], count = former, early, count + 1
    return count


@kernel_no_alloc
def _pair_grazing(
    ranges: Floats32, table: Ints, cells: Ints, edges: Ints, noise: np.float32, pairs: Ints, count: int
) -> int:
    """A hull at a grazing angle gives far-apart returns on one plane. Adds their links, and returns the new count."""
    for i in edges:
        cell = cells[u32(i)]
        before, j, after = table[u32(cell - 1)], table[u32(cell + 1)], table[u32(cell + 2)]
        first, last = ranges[u32(at_least_0(before))], ranges[u32(at_least_0(after))]
        own, other = ranges[u32(i)], ranges[u32(j)]
        if ((before | after) >= 0) & _continues(first, own, other, noise) & _continues(own, other, last, noise):
            for each in (before, j, after):
                pairs[count, 0], pairs[count, 1], count = i, each, count + 1
    return count


@subroutine
def _continues(first: np.float32, middle: np.float32, last: np.float32, noise: np.float32) -> Any:
    """Whether three ranges side by side lie on one plane, along which 1 / range changes evenly."""
    step, midway = abs(last - middle), f32(2) * first * last / (first + last)
    return (step < _MAX_CONTINUATION_M) & (abs(middle - midway) < min(noise, f32(0.15) * step) + f32(0.01) * step)


@kernel_no_alloc
def _stitch(members: Ints, others: Ints, verdicts: Bytes, rows: Ints, pairs: Ints, count: int, parent: Ints) -> None:
    """Unites the rows that the members' links or the first `count` pairs join."""
    for n in range(len(members)):
        pairs[u32(count), 0], pairs[u32(count), 1] = members[n], others[n]
        count += verdicts[n] & _LINKED
    kept, last_a, last_b = 0, -1, -1
    for n in range(count):  # Two rows are often linked several times running.
        a, b = rows[u32(pairs[n, 0])], rows[u32(pairs[n, 1])]
        pairs[u32(kept), 0], pairs[u32(kept), 1] = a, b
        kept, last_a, last_b = kept + ((a != last_a) | (b != last_b)), a, b
    for n in range(kept):
        unite(parent, pairs[n, 0], pairs[n, 1])
