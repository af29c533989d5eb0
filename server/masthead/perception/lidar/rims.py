"""A set of points as its two rims, which are the outermost points of each strip across an axis.

A convex hull follows from the rims with no sorting. All lengths are from the scanner.
"""

import numpy as np

from masthead.geometry import Floats, Ints
from masthead.jit import inlined, kernel_no_alloc
from masthead.perception.kernels import u32

STRIP_M, MAX_STRIPS = 0.4, 512
_MAX_STEP_M = 2.0  # Returns further apart than this do not trace a side.


@kernel_no_alloc
def find_rims(
    samples: Floats, members: Ints, cos: float, sin: float, lows: Floats, highs: Floats
) -> tuple[int, float, float]:
    """Fills in the outermost samples of each strip across an axis. Returns their number, and the length and width.

    A row is the distance along the axis, the distance across it, and where its strip begins.
    """
    first, last, right, left = np.inf, -np.inf, np.inf, -np.inf
    for k in members:
        along = samples[u32(k), 0] * cos + samples[u32(k), 1] * sin
        first, last = min(first, along), max(last, along)
    step = max(STRIP_M, (last - first) / (MAX_STRIPS - 1.5))
    count = int((last - first) / step) + 1
    for strip in range(count):
        lows[strip, 1], highs[strip, 1] = np.inf, -np.inf
    for k in members:
        x, y = samples[u32(k), 0], samples[u32(k), 1]
        along, across = x * cos + y * sin, y * cos - x * sin
        strip = u32(min(int((along - first) / step), count - 1))
        if across < lows[strip, 1]:
            lows[strip, 0], lows[strip, 1] = along, across
        if across > highs[strip, 1]:
            highs[strip, 0], highs[strip, 1] = along, across
    size = 0
    for strip in range(count):
        if lows[strip, 1] < np.inf:
            for rim in (lows, highs):
                rim[size, 0], rim[size, 1], rim[size, 2] = rim[strip, 0], rim[strip, 1], first + strip * step
            right, left, size = min(right, lows[size, 1]), max(left, highs[size, 1]), size + 1
    return size, last - first, left - right


@inlined
def _cross(rim: Floats, a: int, b: int) -> float:
    product: float = rim[a, 0] * rim[b, 1] - rim[a, 1] * rim[b, 0]
    return product


@inlined
def _extend(chain: Floats, size: int, rim: Floats, k: int, turn: int) -> int:
    """Adds a rim's point to a convex chain. Its rows are an index into the rim, and the shoelace sum so far."""
    while size >= 2:
        a, b = int(chain[size - 2, 0]), int(chain[size - 1, 0])
        if turn * (_cross(rim, a, b) + _cross(rim, b, k) + _cross(rim, k, a)) > 0:
            break
        size -= 1
    chain[size, 1] = chain[size - 1, 1] + _cross(rim, int(chain[size - 1, 0]), k) if size else 0.0
    chain[size, 0] = k
    return size + 1


@kernel_no_alloc
def grow_hull(
    lows: Floats, highs: Floats, direction: int, low_chain: Floats, high_chain: Floats, areas: Floats
) -> tuple[int, int]:
    """Fills in the convex hull's area as each strip is added, from one end. Returns the sizes of its two chains.

    The area includes a margin all round, so that slicing a wall lengthwise gains nothing.
    """
    low_count, high_count, right, left = 0, 0, np.inf, -np.inf
    first = 0 if direction > 0 else len(lows) - 1
    for step in range(len(lows)):
        k = first + direction * step
        low_count = _extend(low_chain, low_count, lows, k, direction)
        high_count = _extend(high_chain, high_count, highs, k, -direction)
        ends = lows[k, 0] * highs[k, 1] - lows[k, 1] * highs[k, 0]
        ends += highs[first, 0] * lows[first, 1] - highs[first, 1] * lows[first, 0]
        areas[k] = abs(low_chain[low_count - 1, 1] - high_chain[high_count - 1, 1] + ends) / 2
        right, left = min(right, lows[k, 1]), max(left, highs[k, 1])
        areas[k] += STRIP_M * (abs(lows[k, 0] - lows[first, 0]) + left - right)
    return low_count, high_count


@kernel_no_alloc
def measure_bay(rim: Floats, chain: Floats, turn: int) -> tuple[float, float]:
    """The area between a rim and those edges of its chain that face the scanner, and how far returns trace them."""
    area = face = 0.0
    for edge in range(len(chain) - 1):
        a, b = int(chain[edge, 0]), int(chain[edge + 1, 0])
        if turn * _cross(rim, a, b) < 0:
            twice = -_cross(rim, a, b)
            for k in range(a, b):
                twice += _cross(rim, k, k + 1)
                face += min(rim[k + 1, 0] - rim[k, 0], _MAX_STEP_M)
            area += abs(twice) / 2
    return area, face
