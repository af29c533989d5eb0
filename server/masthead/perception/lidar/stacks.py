"""Sums a scan up by square metres. The checks work on these, since they are few."""

from typing import NamedTuple

import numpy as np

from masthead.geometry import Bytes, Flags, Floats32, Ints
from masthead.jit import kernel
from masthead.perception.coverage import STACK_HALF_SIDE, Stacks
from masthead.perception.kernels import f32, fast_max, u32
from masthead.perception.lidar.levelling import RETURN, LevelledScan
from masthead.perception.lidar.water import Water

_SIDE = 2 * STACK_HALF_SIDE
_MIN_RANGE_M = 1.0
_MIN_RETURNS = 3
_SUNKEN_M, _UPRIGHT_M = 0.3, 0.5
_TROUGH_IN_MARGINS, _WAVE_IN_MARGINS = 2.7, 3.3  # Where the water returns, its margin grows with its roughness.
_SPARSE_IN_REACHES = 2.0  # The water's returns thin out so fast with range that there they come singly.
_GRAZING_SLOPE = 0.05  # Water that returns too little to give a plane returns nothing at 3 degrees.


class StackedScan(NamedTuple):
    stacks: Stacks
    cells: Ints
    """For each point, its place in `stacks.numbers`, flat. It is past the end for a point that is in no stack."""


def stack(scan: LevelledScan) -> StackedScan:
    """The squares are fixed in world, so that a thing stays in the same ones as the boat moves."""
    x0, y0 = (scan.scanner_m[:2] % 1 + STACK_HALF_SIDE).astype(f32)
    index, rows, cells = _stack(scan.points_m, scan.states, x0, y0)
    return StackedScan(Stacks(index.reshape(_SIDE, _SIDE), *np.ascontiguousarray(rows.T)), cells)


def find_sunken(scan: LevelledScan, stacked: StackedScan, water: Water, max_depth_m: float) -> Ints:
    """The indices of returns that were taken for water, but that water could not have given.

    Each is from a thing that a wrong plane has put under the water, or from the mirror image of a thing that the
    direct beams have missed. Either way the thing is at that place. A mirror image of something that is more than
    `max_depth_m` up is left out.
    """
    stacks = stacked.stacks
    range_m = np.hypot(stacks.x_m, stacks.y_m)
    top_m = stacks.high_m - water.height_at(stacks.x_m, stacks.y_m)
    error_m = water.height_error_m(range_m)
    if water.measured_to_m:
        is_doubtful = top_m < -_TROUGH_IN_MARGINS * water.margin_m - error_m
        is_doubtful |= range_m > _SPARSE_IN_REACHES * water.measured_to_m
    else:
        is_doubtful = (top_m < -_SUNKEN_M - error_m) | (-water.plane[2] < _GRAZING_SLOPE * range_m)
    # Water is flat, whatever its plane.
    is_upright = stacks.high_m - stacks.low_m > max(_UPRIGHT_M, _WAVE_IN_MARGINS * water.margin_m)
    is_doubtful |= is_upright & (top_m - (stacks.high_m - stacks.low_m) > -max_depth_m)
    is_removed = (top_m <= water.margin_m - error_m) & (top_m > -max_depth_m)
    is_sunken = is_doubtful & is_removed & (stacks.counts >= _MIN_RETURNS)
    if not is_sunken.any():
        return np.empty(0, np.int32)
    return np.flatnonzero(_by_cell(stacks, is_sunken).take(stacked.cells)).astype(np.int32)


def are_far_ripples(stacked: StackedScan, water: Water, above: Ints) -> Flags:
    """Which of these returns were kept only because the plane is not sure, and are as sparse as the water's there."""
    stacks = stacked.stacks
    top_m = stacks.high_m - water.height_at(stacks.x_m, stacks.y_m)
    error_m = 2 * water.sigma_rad * np.maximum(np.hypot(stacks.x_m, stacks.y_m) - water.returns_to_m, 0)
    is_ripple = (top_m <= water.margin_m - error_m) & (stacks.counts < _MIN_RETURNS)
    return _by_cell(stacks, is_ripple).take(stacked.cells.take(above))


def _by_cell(stacks: Stacks, flags: Flags) -> Flags:
    """From a flag for each stack, one for each value of `StackedScan.cells`."""
    return np.append(np.append(flags, False)[stacks.numbers.ravel()], False)


@kernel
def _stack(points: Floats32, states: Bytes, x0: np.float32, y0: np.float32) -> tuple[Ints, Floats32, Ints]:
    xs, ys, zs, edge = points[0], points[1], points[2], f32(_SIDE)
    cells = np.empty(len(states), np.int32)
    for i in range(len(states)):  # separate from the stacking, so that it vectorizes
        x, y = xs[i] + x0, ys[i] + y0
        inside = (states[i] == RETURN) & (x >= 0) & (x < edge) & (y >= 0) & (y < edge)
        inside &= xs[i] * xs[i] + ys[i] * ys[i] > f32(_MIN_RANGE_M**2)
        cells[i] = np.int32(y) * np.int32(_SIDE) + np.int32(x) if inside else _SIDE**2
    index, rows = np.full(_SIDE**2, -1, np.int32), np.empty((_SIDE**2, 5), f32)
    count = 0
    for i in range(len(states)):
        if cells[i] < _SIDE**2:
            if index[u32(cells[i])] < 0:
                index[u32(cells[i])], rows[count, 2], rows[count, 3], rows[count, 4] = count, np.inf, -np.inf, 0
                count += 1
            k = u32(index[u32(cells[i])])
            if zs[i] < rows[k, 2]:
                rows[k, 0], rows[k, 1], rows[k, 2] = xs[i], ys[i], zs[i]
            rows[k, 3], rows[k, 4] = fast_max(rows[k, 3], zs[i]), rows[k, 4] + f32(1)
    return index, rows[:count], cells
