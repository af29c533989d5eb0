"""Sums a scan up by square metres. The checks work on these, since they are few."""

import math
from typing import NamedTuple

import numpy as np

from masthead.geometry import Bytes, Floats, Floats32, Ints
from masthead.jit import kernel_no_alloc
from masthead.perception.coverage import STACK_HALF_SIDE, Stacks
from masthead.perception.extremes import NO_KEY, extreme_keys, index_of
from masthead.perception.kernels import f32, u32
from masthead.perception.lanes import find_runs, run_extremes
from masthead.perception.lidar.levelling import RETURN, LevelledScan
from masthead.perception.lidar.water import Water

_SIDE = 2 * STACK_HALF_SIDE
_OUTSIDE = _SIDE**2  # the square of a point that is in no stack
_X, _Y, _LOW, _HIGH, _COUNT = range(5)
_RIPPLE, _SUNKEN = 1, 2
_MIN_RANGE_M = 1.0
_MIN_RETURNS = 3
_SUNKEN_M, _UPRIGHT_M = 0.3, 0.5
_TROUGH_IN_MARGINS, _WAVE_IN_MARGINS = 2.7, 3.3  # Where the water returns, its margin grows with its roughness.
_SPARSE_IN_REACHES = 2.0  # The water's returns thin out so fast with range that there they come singly.
_GRAZING_SLOPE = 0.05  # Water that returns too little to give a plane returns nothing at 3 degrees.


class StackedScan(NamedTuple):
    stacks: Stacks
    squares: Ints
    """For each stack, its place in `stacks.numbers`, flat."""
    run_starts: Ints
    """Where each run of consecutive points in one square starts, and then where the last one stops."""
    run_stacks: Ints
    """The stack of each run, or -1."""


class DoubtfulReturns(NamedTuple):
    """The indices of the returns that their height over the water's plane does not settle."""

    ripples: Ints
    """Those that would be kept only because the plane is not sure, and are as sparse as the water's there."""
    sunken: Ints
    """Those that are taken for water, but that water could not have given.

    Each is from a thing that a wrong plane has put under the water, or from the mirror image of a thing that the
    direct beams have missed. Either way the thing is at that place.
    """


def stack(scan: LevelledScan) -> StackedScan:
    """The squares are fixed in world, so that a thing stays in the same ones as the boat moves."""
    x0, y0 = (each % 1 + STACK_HALF_SIDE for each in scan.scanner_m[:2].tolist())
    square_of_point = np.empty(len(scan.states), np.int16)
    _find_squares(scan.points_m, scan.states, x0, y0, square_of_point)
    starts = find_runs(square_of_point)
    numbers, run_stacks = np.full(_SIDE**2, -1, np.int32), np.empty(len(starts) - 1, np.int32)
    squares = np.empty(_SIDE**2 + 1, np.int32)
    count = _number(square_of_point, starts, numbers, squares, run_stacks)
    columns = np.empty((5, count), f32)
    _sum_up(scan.points_m, starts, run_stacks, np.empty(count + 1, np.int64), np.empty((count + 1, 2), f32), columns)
    return StackedScan(Stacks(numbers.reshape(_SIDE, _SIDE), *columns), squares[:count], starts, run_stacks)


def find_doubtful(scan: LevelledScan, stacked: StackedScan, water: Water, max_depth_m: float) -> DoubtfulReturns:
    """A mirror image of something that is more than `max_depth_m` up does not count as sunken."""
    verdicts = np.zeros(len(stacked.squares) + 1, np.uint8)  # It begins at stack -1.
    _judge(
        *stacked.stacks[1:], water.plane, water.margin_m, 2 * water.sigma_rad, water.measured_to_m, water.returns_to_m,
        float(max_depth_m), verdicts[1:],
    )  # fmt: skip
    indices = np.empty((2, len(scan.states)), np.int32)
    ripple_count, sunken_count = _list(stacked.run_starts, stacked.run_stacks, verdicts, indices[0], indices[1])
    return DoubtfulReturns(indices[0, :ripple_count], indices[1, :sunken_count])


@kernel_no_alloc
def _find_squares(points: Floats32, states: Bytes, x0: float, y0: float, squares: Ints) -> None:
    xs, ys, edge = points[0], points[1], f32(_SIDE)
    for i in range(len(states)):
        x, y = xs[i] + f32(x0), ys[i] + f32(y0)
        inside = (states[i] == RETURN) & (x >= f32(0)) & (x < edge) & (y >= f32(0)) & (y < edge)
        inside &= xs[i] * xs[i] + ys[i] * ys[i] > f32(_MIN_RANGE_M**2)
        squares[i] = np.int32(y) * np.int32(_SIDE) + np.int32(x) if inside else _OUTSIDE


@kernel_no_alloc
def _number(square_of_point: Ints, starts: Ints, numbers: Ints, squares: Ints, run_stacks: Ints) -> int:
    """Numbers the squares in the order in which they are first hit, and returns how many there are."""
    count = 0
    for run in range(len(run_stacks)):
        square = np.uint16(square_of_point[u32(starts[run])])
        run_stacks[run] = -1
        if square != _OUTSIDE:  # Without its sign, the -1 of a square with no number is greater than any.
            number = min(u32(numbers[square]), u32(count))
            run_stacks[run], numbers[square], squares[u32(count)] = number, number, square
            count += number == count
    return count


@kernel_no_alloc
def _sum_up(points: Floats32, starts: Ints, run_stacks: Ints, lowest: Ints, sums: Floats32, columns: Floats32) -> None:
    """`lowest` holds the key of each stack's lowest run, and `sums` its top and count. Both begin at stack -1."""
    zs = points[2]
    for number in range(len(lowest)):
        lowest[number], sums[number, 0], sums[number, 1] = NO_KEY, -np.inf, 0
    for run in range(len(run_stacks)):
        start, stop, k = starts[run], starts[run + 1], u32(run_stacks[run] + 1)
        low, high = run_extremes(zs, start, stop)
        lowest[k] = min(lowest[k], extreme_keys(low, start)[0])
        sums[k, 0], sums[k, 1] = max(sums[k, 0], high), sums[k, 1] + f32(stop - start)
    for number in range(len(lowest) - 1):
        i = index_of(lowest[number + 1])
        while extreme_keys(zs[i], 0)[0] > lowest[number + 1]:
            i = u32(i + u32(1))
        columns[_X, number], columns[_Y, number], columns[_LOW, number] = points[0, i], points[1, i], zs[i]
        columns[_HIGH, number], columns[_COUNT, number] = sums[number + 1, 0], sums[number + 1, 1]


@kernel_no_alloc
def _judge(
    xs: Floats32,
    ys: Floats32,
    lows: Floats32,
    highs: Floats32,
    counts: Floats32,
    plane: Floats,
    margin: float,
    tilt_error: float,
    measured_to: float,
    returns_to: float,
    max_depth: float,
    verdicts: Bytes,
) -> None:
    slope_x, slope_y, depth = plane[0], plane[1], plane[2]
    for k in range(len(xs)):
        distance, span, is_sparse = (
            math.sqrt(xs[k] * xs[k] + ys[k] * ys[k]),
            highs[k] - lows[k],
            counts[k] < _MIN_RETURNS,
        )
        top, error = (
            highs[k] - (slope_x * xs[k] + slope_y * ys[k] + depth),
            tilt_error * max(distance - measured_to, 0.0),
        )
        if measured_to:
            is_doubtful = (top < -_TROUGH_IN_MARGINS * margin - error) | (distance > _SPARSE_IN_REACHES * measured_to)
        else:
            is_doubtful = (top < -_SUNKEN_M - error) | (-depth < _GRAZING_SLOPE * distance)
        # Water is flat, whatever its plane.
        is_doubtful |= (span > max(_UPRIGHT_M, _WAVE_IN_MARGINS * margin)) & (top - span > -max_depth)
        is_sunken = is_doubtful & (top <= margin - error) & (top > -max_depth) & (not is_sparse)
        is_ripple = (measured_to > 0) & is_sparse & (top <= margin - tilt_error * max(distance - returns_to, 0.0))
        verdicts[k] = _RIPPLE * is_ripple + _SUNKEN * is_sunken


@kernel_no_alloc
def _list(starts: Ints, run_stacks: Ints, verdicts: Bytes, ripples: Ints, sunken: Ints) -> tuple[int, int]:
    """Lists the points of the doubtful stacks, and returns their numbers."""
    ripple_count = sunken_count = 0
    for run in range(len(run_stacks)):
        verdict, i = verdicts[u32(run_stacks[run] + 1)], starts[run]
        while verdict and i < starts[run + 1]:
            ripples[u32(ripple_count)], sunken[u32(sunken_count)], i = i, i, i + 1
            ripple_count += verdict == _RIPPLE
            sunken_count += verdict == _SUNKEN
    return ripple_count, sunken_count
