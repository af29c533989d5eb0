"""A row of statistics for each piece, which can be merged as pieces join."""

import math

import numpy as np

from masthead.geometry import Floats, Floats32, Ints
from masthead.jit import kernel_no_alloc, subroutine
from masthead.perception.kernels import u32

# The columns: minima, maxima, sums, and last the length. Heights are above the water. FEET is the length of the piece's
# bottom edge, in beams.
BOTTOM, WEST, SOUTH, TOP, EAST, NORTH, POINTS, FEET, X, Y, XX, XY, YY, LENGTH = range(14)
_SPARSE_POINTS = 6.0


def measure_pieces(points_m: Floats32, pieces: Ints, feet: Ints, water_plane: Floats) -> Floats:
    stats = np.zeros((len(feet), LENGTH + 1))
    _measure(points_m, pieces, feet, water_plane, stats)
    return stats


@subroutine
def length_m(x: float, y: float) -> float:
    """`math.hypot`, without its slow guard against overflow."""
    return math.sqrt(x * x + y * y)


@kernel_no_alloc
def _measure(points: Floats32, pieces: Ints, feet: Ints, plane: Floats, stats: Floats) -> None:
    for k in range(len(stats)):
        stats[k, FEET] = feet[k]
        for axis in range(3):
            stats[k, BOTTOM + axis], stats[k, TOP + axis] = np.inf, -np.inf
    slope_x, slope_y, depth, stop = plane[0], plane[1], plane[2], 0
    while stop < len(pieces):  # a run of one piece at a time, so that its statistics stay in registers
        start, piece = stop, pieces[u32(stop)]
        if piece < 0:
            stop += 1
            continue
        row = stats[u32(piece)]
        bottom, west, south, top, east, north = row[BOTTOM], row[WEST], row[SOUTH], row[TOP], row[EAST], row[NORTH]
        sum_x, sum_y, xx, xy, yy = row[X], row[Y], row[XX], row[XY], row[YY]
        while stop < len(pieces) and pieces[u32(stop)] == piece:
            i = u32(stop)
            x, y = np.float64(points[0, i]), np.float64(points[1, i])
            height = points[2, i] - slope_x * x - slope_y * y - depth
            bottom, west, south = min(bottom, height), min(west, x), min(south, y)
            top, east, north = max(top, height), max(east, x), max(north, y)
            sum_x, sum_y, xx, xy, yy, stop = sum_x + x, sum_y + y, xx + x * x, xy + x * y, yy + y * y, stop + 1
        row[BOTTOM], row[WEST], row[SOUTH], row[TOP], row[EAST], row[NORTH] = bottom, west, south, top, east, north
        row[X], row[Y], row[XX], row[XY], row[YY] = sum_x, sum_y, xx, xy, yy
        row[POINTS] += stop - start
    for row in stats:
        row[LENGTH] = length_m(row[EAST] - row[WEST], row[NORTH] - row[SOUTH])


@subroutine
def merge_stats(kept: Floats, other: Floats) -> None:
    most, fewest = max(kept[POINTS], other[POINTS]), min(kept[POINTS], other[POINTS])
    # A small fragment of the hull must not lower a cabin's bottom to the water.
    if most < _SPARSE_POINTS or fewest >= max(_SPARSE_POINTS, most / 4):
        kept[BOTTOM] = min(kept[BOTTOM], other[BOTTOM])
    elif other[POINTS] > kept[POINTS]:
        kept[BOTTOM] = other[BOTTOM]
    for column in range(WEST, TOP):
        kept[column] = min(kept[column], other[column])
    for column in range(TOP, POINTS):
        kept[column] = max(kept[column], other[column])
    for column in range(POINTS, LENGTH):
        kept[column] += other[column]
    kept[LENGTH] = length_m(kept[EAST] - kept[WEST], kept[NORTH] - kept[SOUTH])


@subroutine
def off_axis_m(line: Floats, other: Floats) -> float:
    """How far the centre of `other` lies outside the spread of `line` about its own long axis."""
    x, y = line[X] / line[POINTS], line[Y] / line[POINTS]
    xx, xy, yy = line[XX] / line[POINTS] - x * x, line[XY] / line[POINTS] - x * y, line[YY] / line[POINTS] - y * y
    yaw = math.atan2(2 * xy, xx - yy) / 2
    spread = math.sqrt(max((xx + yy) / 2 - length_m((xx - yy) / 2, xy), 0.0))
    aside: float = (other[Y] / other[POINTS] - y) * math.cos(yaw) - (other[X] / other[POINTS] - x) * math.sin(yaw)
    return abs(aside) - min(spread, 1.5)


@subroutine
def bounds_gap_m(a: Floats, b: Floats) -> float:
    east_west = max(max(a[WEST] - b[EAST], b[WEST] - a[EAST]), 0.0)
    north_south = max(max(a[SOUTH] - b[NORTH], b[SOUTH] - a[NORTH]), 0.0)
    return length_m(east_west, north_south)


@subroutine
def across_ray_m(piece: Floats) -> float:
    """Return a piece's width across the line of sight, assuming that its returns are spread evenly."""
    x, y = piece[X] / piece[POINTS], piece[Y] / piece[POINTS]
    variance = (piece[XX] * y * y - 2 * piece[XY] * x * y + piece[YY] * x * x) / (piece[POINTS] * (x * x + y * y))
    return math.sqrt(12 * max(variance, 0.0))
