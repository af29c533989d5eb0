"""A set of points as its two rims, which are the outermost points of each strip across an axis.

A convex hull follows from the rims with no sorting. All lengths are from the scanner.
"""

import numpy as np

from masthead.geometry import Floats, Ints
from masthead.jit import kernel_no_alloc, subroutine
from masthead.perception.extremes import NO_KEY, extreme_keys, index_of
from masthead.perception.kernels import u32

STRIP_M, MAX_STRIPS = 0.4, 512
LOW, HIGH = 0, 1
"""The first index of the rims (2, MAX_STRIPS, 3) and of the convex chains (2, MAX_STRIPS, 4) that run along them."""
ALONG, ACROSS, STRIP_START = range(3)
"""The columns of a rim."""
_SHOELACE, _RIM_ROW = 2, 3  # The columns of a chain, after its first two: twice the area so far, and where it is from.
_MAX_STEP_M = 2.0  # Returns further apart than this do not trace a side.


@kernel_no_alloc
def find_rims(
    samples: Floats, members: Ints, cos: float, sin: float, keys: Ints, rims: Floats
) -> tuple[int, float, float]:
    """Fills in the outermost samples of each strip across an axis. Returns their number, and the length and width."""
    first, last, right, left = np.inf, -np.inf, np.inf, -np.inf
    for k in members:
        along = samples[u32(k), 0] * cos + samples[u32(k), 1] * sin
        first, last = min(first, along), max(last, along)
    step = max(STRIP_M, (last - first) / (MAX_STRIPS - 1.5))
    count = int((last - first) / step) + 1
    for strip in range(count):
        keys[strip, LOW] = keys[strip, HIGH] = NO_KEY
    for k in members:
        x, y = samples[u32(k), 0], samples[u32(k), 1]
        at = u32(min(int((x * cos + y * sin - first) / step), count - 1))
        lowest, highest = extreme_keys(y * cos - x * sin, k)
        keys[at, LOW], keys[at, HIGH] = min(keys[at, LOW], lowest), min(keys[at, HIGH], highest)
    size = 0
    for strip in range(count):
        if keys[strip, LOW] != NO_KEY:
            row = u32(size)
            for side in range(2):
                x, y = samples[index_of(keys[strip, side]), 0], samples[index_of(keys[strip, side]), 1]
                rims[side, row, ALONG], rims[side, row, ACROSS] = x * cos + y * sin, y * cos - x * sin
            rims[LOW, row, STRIP_START] = first + strip * step
            right, left, size = min(right, rims[LOW, row, ACROSS]), max(left, rims[HIGH, row, ACROSS]), size + 1
    return size, last - first, left - right


@subroutine
def _extend(chain: Floats, size: int, rim: Floats, row: int, turn: float) -> tuple[int, float]:
    """Adds a rim's point to a convex chain. Returns the chain's new size and shoelace sum."""
    x, y, shoelace = rim[row, ALONG], rim[row, ACROSS], 0.0
    while size:
        last = u32(size - 1)
        last_x, last_y = chain[last, ALONG], chain[last, ACROSS]
        shoelace = chain[last, _SHOELACE] + (last_x * y - last_y * x)
        if size == 1:
            break
        before_x, before_y = chain[u32(size - 2), ALONG], chain[u32(size - 2), ACROSS]
        if turn * ((last_x - before_x) * (y - before_y) - (last_y - before_y) * (x - before_x)) > 0:
            break
        size -= 1
    at = u32(size)
    chain[at, ALONG], chain[at, ACROSS], chain[at, _SHOELACE], chain[at, _RIM_ROW] = x, y, shoelace, row
    return size + 1, shoelace


@kernel_no_alloc
def grow_hull(rims: Floats, size: int, direction: float, chains: Floats, areas: Floats) -> tuple[int, int]:
    """Fills in the convex hull's area as each strip is added, from one end. Returns the sizes of its two chains.

    `direction` is 1 or -1. The area includes a margin all round, so that slicing a wall lengthwise gains nothing.
    """
    lows, highs, low_chain, high_chain = rims[LOW], rims[HIGH], chains[LOW], chains[HIGH]
    low_count, high_count, right, left = 0, 0, np.inf, -np.inf
    first = u32(0 if direction > 0 else size - 1)
    start, first_end = lows[first, ALONG], highs[first, 0] * lows[first, 1] - highs[first, 1] * lows[first, 0]
    for step in range(size):
        k = u32(first + int(direction) * step)
        low_count, low_sum = _extend(low_chain, low_count, lows, k, direction)
        high_count, high_sum = _extend(high_chain, high_count, highs, k, -direction)
        ends = lows[k, 0] * highs[k, 1] - lows[k, 1] * highs[k, 0] + first_end
        right, left = min(right, lows[k, ACROSS]), max(left, highs[k, ACROSS])
        areas[k] = abs(low_sum - high_sum + ends) / 2 + STRIP_M * (abs(lows[k, ALONG] - start) + left - right)
    return low_count, high_count


@subroutine
def measure_bay(rim: Floats, chain: Floats, turn: float) -> tuple[float, float]:
    """The area between a rim and those edges of its chain that face the scanner, and how far returns trace them."""
    area = face = 0.0
    for edge in range(len(chain) - 1):
        twice = chain[edge, 1] * chain[edge + 1, 0] - chain[edge, 0] * chain[edge + 1, 1]
        if turn * twice > 0:
            for row in range(int(chain[edge, _RIM_ROW]), int(chain[edge + 1, _RIM_ROW])):
                k, following = u32(row), u32(row + 1)
                twice += rim[k, 0] * rim[following, 1] - rim[k, 1] * rim[following, 0]
                face += min(rim[following, ALONG] - rim[k, ALONG], _MAX_STEP_M)
            area += abs(twice) / 2
    return area, face
