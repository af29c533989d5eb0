"""A row of statistics for each piece, which can be merged as pieces join."""

import math

import numpy as np

from masthead.geometry import Floats, Floats32, Ints
from masthead.jit import kernel, kernel_no_alloc
from masthead.perception.kernels import fast_max, fast_min, u32

# The columns: minima, maxima, sums, and last the length. Heights are above the water. FEET is the length of the piece's
# bottom edge, in beams.
BOTTOM, WEST, SOUTH, TOP, EAST, NORTH, POINTS, FEET, X, Y, XX, XY, YY, LENGTH = range(14)
SPARSE_POINTS = 6


@kernel
def measure_pieces(points: Floats32, pieces: Ints, feet: Ints, water_plane: Floats) -> Floats:
    stats = np.zeros((len(feet), 14))
    stats[:, :TOP], stats[:, TOP:POINTS], stats[:, FEET] = np.inf, -np.inf, feet
    for i in range(len(pieces)):
        if pieces[i] >= 0:
            k, x, y = u32(pieces[i]), np.float64(points[0, i]), np.float64(points[1, i])
            height = points[2, i] - water_plane[0] * x - water_plane[1] * y - water_plane[2]
            for axis, value in enumerate((height, x, y)):
                stats[k, BOTTOM + axis] = fast_min(value, stats[k, BOTTOM + axis])
                stats[k, TOP + axis] = fast_max(value, stats[k, TOP + axis])
            stats[k, POINTS] += 1
            for term, value in enumerate((x, y, x * x, x * y, y * y)):
                stats[k, X + term] += value
    stats[:, LENGTH] = np.hypot(stats[:, EAST] - stats[:, WEST], stats[:, NORTH] - stats[:, SOUTH])
    return stats


@kernel_no_alloc
def merge_stats(kept: Floats, other: Floats) -> None:
    main, minor = (kept, other) if kept[POINTS] >= other[POINTS] else (other, kept)
    # A small fragment of the hull must not lower a cabin's bottom to the water.
    stray = main[POINTS] >= SPARSE_POINTS and minor[POINTS] < max(SPARSE_POINTS, main[POINTS] / 4)
    kept[BOTTOM] = main[BOTTOM] if stray else min(kept[BOTTOM], other[BOTTOM])
    for column in range(WEST, TOP):
        kept[column] = min(kept[column], other[column])
    for column in range(TOP, POINTS):
        kept[column] = max(kept[column], other[column])
    for column in range(POINTS, LENGTH):
        kept[column] += other[column]
    kept[LENGTH] = math.hypot(kept[EAST] - kept[WEST], kept[NORTH] - kept[SOUTH])


@kernel_no_alloc
def off_axis_m(line: Floats, other: Floats) -> float:
    """How far the centre of `other` lies outside the spread of `line` about its own long axis."""
    x, y = line[X] / line[POINTS], line[Y] / line[POINTS]
    xx, xy, yy = line[XX] / line[POINTS] - x * x, line[XY] / line[POINTS] - x * y, line[YY] / line[POINTS] - y * y
    yaw = math.atan2(2 * xy, xx - yy) / 2
    spread = math.sqrt(max((xx + yy) / 2 - math.hypot((xx - yy) / 2, xy), 0.0))
    aside: float = (other[Y] / other[POINTS] - y) * math.cos(yaw) - (other[X] / other[POINTS] - x) * math.sin(yaw)
    return abs(aside) - min(spread, 1.5)


@kernel_no_alloc
def bounds_gap_m(a: Floats, b: Floats) -> float:
    east_west = max(a[WEST] - b[EAST], b[WEST] - a[EAST], 0.0)
    north_south = max(a[SOUTH] - b[NORTH], b[SOUTH] - a[NORTH], 0.0)
    return math.sqrt(east_west**2 + north_south**2)


@kernel_no_alloc
def across_ray_m(piece: Floats) -> float:
    """Return a piece's width across the line of sight, assuming that its returns are spread evenly."""
    x, y = piece[X] / piece[POINTS], piece[Y] / piece[POINTS]
    variance = (piece[XX] * y * y - 2 * piece[XY] * x * y + piece[YY] * x * x) / (piece[POINTS] * (x * x + y * y))
    return math.sqrt(12 * max(variance, 0.0))
