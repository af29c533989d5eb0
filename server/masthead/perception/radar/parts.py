"""Cuts a radar's cluster that bends round water into parts, so that no outline covers a basin or the own boat."""

import math

import numpy as np

from masthead.geometry import Flags, Floats, Floats32, Ints
from masthead.jit import inlined, kernel_no_alloc

_MIN_RETURNS = 4
_BAY_M = 1.0  # how far from its returns an outline may reach, beside the error of their bearings
_THIN_REACHES = 1.5  # A cluster that is thinner than this many times that reach has no room for a bay.


def cut_bays(points_m: Floats32, labels: Ints, is_still: Flags, bearing_sigma_rad: float) -> Floats:
    """Changes `labels` in place. Returns, for each label, the length of the cluster that it was cut from, or 0.

    Only what `is_still` is cut. A vessel shows only its near sides, and must stay whole.
    """
    order = labels.argsort(kind="stable")
    starts = labels[order].searchsorted(np.arange(len(is_still) + 1))
    whole_lengths_m = np.zeros(len(is_still) + len(labels))
    scratch = np.empty((len(labels) + 1, 2), np.int64), np.empty((len(labels), 2)), np.empty(4, np.int64)
    return whole_lengths_m[
        : _cut(points_m, labels, order, starts, is_still, bearing_sigma_rad, whole_lengths_m, *scratch)
    ]


@kernel_no_alloc
def _cut(
    points: Floats32, labels: Ints, order: Ints, starts: Ints, is_still: Flags, bearing_sigma: float,
    whole_lengths: Floats, pending: Ints, turned: Floats, ends: Ints,
) -> int:  # fmt: skip
    """Halves each part across its long axis until it has no bay. `pending` is a stack of spans of `order`."""
    count = len(is_still)
    for label in range(len(is_still)):
        pending[0, 0], pending[0, 1], depth = starts[label], starts[label + 1], 1 if is_still[label] else 0
        while depth:
            depth -= 1
            start, stop = pending[depth, 0], pending[depth, 1]
            if stop - start < _MIN_RETURNS:
                continue
            reach = _BAY_M + bearing_sigma * _turn(points, order, start, stop, turned)
            if not _has_bay(turned, start, stop, reach, ends):
                continue
            length = turned[ends[2], 0] - turned[ends[0], 0]
            whole_lengths[label] = whole_lengths[count] = max(whole_lengths[label], length)
            middle = start
            for k in range(start, stop):
                if turned[k, 0] > 0:
                    labels[order[k]] = count
                    order[middle], order[k] = order[k], order[middle]
                    middle += 1
            pending[depth, 1], pending[depth + 1, 0], pending[depth + 1, 1] = middle, middle, stop
            count, depth = count + 1, depth + 2
    return count


@inlined
def _turn(points: Floats32, order: Ints, start: int, stop: int, turned: Floats) -> float:
    """Writes each return's place along and across the part's long axis. Returns the range of the part's middle."""
    x0 = y0 = xx_less_yy = xy = 0.0
    for k in range(start, stop):
        x0, y0 = x0 + points[0, order[k]], y0 + points[1, order[k]]
    x0, y0 = x0 / (stop - start), y0 / (stop - start)
    for k in range(start, stop):
        x, y = points[0, order[k]] - x0, points[1, order[k]] - y0
        xx_less_yy, xy = xx_less_yy + x * x - y * y, xy + x * y
    yaw = math.atan2(2 * xy, xx_less_yy) / 2
    cos, sin = math.cos(yaw), math.sin(yaw)
    for k in range(start, stop):
        x, y = points[0, order[k]] - x0, points[1, order[k]] - y0
        turned[k, 0], turned[k, 1] = x * cos + y * sin, y * cos - x * sin
    return math.sqrt(x0 * x0 + y0 * y0)


@inlined
def _has_bay(turned: Floats, start: int, stop: int, reach: float, ends: Ints) -> bool:
    """Whether there is no return near the middle of two of the outermost ones.

    It writes those to `ends`: the lowest along and across, then the highest.
    """
    for end in range(4):
        axis, sign, ends[end] = end % 2, end // 2 * 2 - 1, start
        for k in range(start, stop):
            if sign * turned[k, axis] > sign * turned[ends[end], axis]:
                ends[end] = k
    found = False
    for first in range(4 if turned[ends[3], 1] - turned[ends[1], 1] >= _THIN_REACHES * reach else 0):
        for second in range(first):
            along = (turned[ends[first], 0] + turned[ends[second], 0]) / 2
            across = (turned[ends[first], 1] + turned[ends[second], 1]) / 2
            is_empty = True
            for k in range(start, stop):
                x, y = turned[k, 0] - along, turned[k, 1] - across
                is_empty &= x * x + y * y > reach * reach
            found |= is_empty
    return found
