"""Sums a scan up by square metres. The checks work on these, since they are few."""

import math
from typing import NamedTuple

import numpy as np

from masthead.geometry import Bytes, Flags, Floats, Floats32, Ints
from masthead.jit import kernel_no_alloc
from masthead.perception.coverage import STACK_HALF_SIDE, Stacks
from masthead.perception.kernels import f32, u32
from masthead.perception.lidar.levelling import RETURN, LevelledScan
from masthead.perception.lidar.water import Water

_SIDE = 2 * STACK_HALF_SIDE
_OUTSIDE = _SIDE**2  # the square of a point that is in no stack
_X, _Y, _LOW, _HIGH, _COUNT = range(5)
_START, _STOP, _STACK = range(3)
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
    runs: Ints
    """(k, 3): the start, the stop and the stack of each run of consecutive points that are in one stack."""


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
    size = len(scan.states)
    square_of_point, runs = np.empty(size + 1, np.int16), np.empty((size, 3), np.int32)
    _find_squares(scan.points_m, scan.states, x0, y0, square_of_point)
    numbers, rows = np.full(_SIDE**2, -1, np.int32), np.empty((_SIDE**2 + 1, 5), f32)
    squares, lowest_runs = np.empty((2, _SIDE**2 + 1), np.int32)
    count, run_count = _stack(scan.points_m, square_of_point, numbers, squares, lowest_runs, rows, runs)
    return StackedScan(Stacks(numbers.reshape(_SIDE, _SIDE), *rows[:count].T.copy()), squares[:count], runs[:run_count])


def find_doubtful(scan: LevelledScan, stacked: StackedScan, water: Water, max_depth_m: float) -> DoubtfulReturns:
    """A mirror image of something that is more than `max_depth_m` up does not count as sunken."""
    is_ripple, is_sunken = np.empty((2, len(stacked.squares)), np.bool_)
    _judge(
        *stacked.stacks[1:], water.plane, water.margin_m, 2 * water.sigma_rad, water.measured_to_m, water.returns_to_m,
        float(max_depth_m), is_ripple, is_sunken,
    )  # fmt: skip
    ripples, sunken = np.empty((2, len(scan.states)), np.int32)
    ripple_count, sunken_count = _list(stacked.runs, is_ripple, ripples), _list(stacked.runs, is_sunken, sunken)
    return DoubtfulReturns(ripples[:ripple_count], sunken[:sunken_count])


@kernel_no_alloc
def _find_squares(points: Floats32, states: Bytes, x0: float, y0: float, squares: Ints) -> None:
    xs, ys, edge = points[0], points[1], f32(_SIDE)
    for i in range(len(states)):
        x, y = xs[i] + f32(x0), ys[i] + f32(y0)
        inside = (states[i] == RETURN) & (x >= f32(0)) & (x < edge) & (y >= f32(0)) & (y < edge)
        inside &= xs[i] * xs[i] + ys[i] * ys[i] > f32(_MIN_RANGE_M**2)
        squares[i] = np.int32(y) * np.int32(_SIDE) + np.int32(x) if inside else _OUTSIDE
    squares[len(states)] = _OUTSIDE + 1  # It ends the last run.


@kernel_no_alloc
def _stack(
    points: Floats32, square_of_point: Ints, numbers: Ints, squares: Ints, lowest_runs: Ints, rows: Floats32, runs: Ints
) -> tuple[int, int]:
    """Returns the number of stacks and of runs."""
    zs, count, run_count, stop = points[2], 0, 0, u32(0)
    while stop < len(zs):  # a run at a time, so that its extremes stay in registers
        start, square, low, high = stop, np.uint16(square_of_point[stop]), zs[stop], zs[stop]
        stop = u32(stop + u32(1))
        while np.uint16(square_of_point[stop]) == square:
            low, high, stop = min(low, zs[stop]), max(high, zs[stop]), u32(stop + u32(1))
        if square == _OUTSIDE:
            continue
        new, run = u32(count), u32(run_count)  # The next free row is made ready each time, to spare a branch.
        squares[new], rows[new, _LOW], rows[new, _HIGH], rows[new, _COUNT] = square, np.inf, -np.inf, 0
        k = numbers[square] = min(u32(numbers[square]), new)
        count += k == new
        lowest_runs[k] += (low < rows[k, _LOW]) * (start - lowest_runs[k])
        rows[k, _LOW], rows[k, _HIGH] = min(rows[k, _LOW], low), max(rows[k, _HIGH], high)
        rows[k, _COUNT] += f32(np.int32(stop - start))
        runs[run, _START], runs[run, _STOP], runs[run, _STACK], run_count = start, stop, k, run_count + 1
    for number in range(count):
        i = u32(lowest_runs[number])
        while zs[i] > rows[number, _LOW]:
            i = u32(i + u32(1))
        rows[number, _X], rows[number, _Y] = points[0, i], points[1, i]
    return count, run_count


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
    is_ripple: Flags,
    is_sunken: Flags,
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
        is_sunken[k] = is_doubtful & (top <= margin - error) & (top > -max_depth) & (not is_sparse)
        is_ripple[k] = (measured_to > 0) & is_sparse & (top <= margin - tilt_error * max(distance - returns_to, 0.0))


@kernel_no_alloc
def _list(runs: Ints, is_wanted: Flags, indices: Ints) -> int:
    """Lists the points of the wanted stacks, and returns their number."""
    count = 0
    for run in range(len(runs)):
        if is_wanted[u32(runs[run, _STACK])]:
            i = runs[run, _START]
            while i < runs[run, _STOP]:
                indices[u32(count)], count, i = i, count + 1, i + 1
    return count
