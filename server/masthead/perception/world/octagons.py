"""Octagons that bound things. Each is eight numbers: how far the thing reaches along each of NORMALS, in world.

To widen one, add the margin. To join two, take their maximum.
"""

import math

import numpy as np

from masthead.geometry import Flags, Floats, Floats32, Ints
from masthead.jit import kernel_no_alloc
from masthead.perception.measurements import Measurements
from masthead.perception.world.raster import intp

_HALF = math.sqrt(0.5)
_FORWARDS = np.array([[1, 0], [0, 1], [_HALF, _HALF], [-_HALF, _HALF]])
NORMALS = np.vstack([_FORWARDS, -_FORWARDS])
"""East, north, north-east and north-west, and then their opposites."""
EAST_NORTH, WEST_SOUTH = slice(0, 2), slice(4, 6)
_ROUND = [0, 2, 1, 3, 4, 6, 5, 7]  # anticlockwise
_NEIGHBOURS = np.column_stack([_ROUND, np.roll(_ROUND, -1)])
_CROSSINGS = np.linalg.inv(NORMALS[_NEIGHBOURS])


def vertices_of(octagon_m: Floats) -> Floats:
    """(..., 8, 2), anticlockwise."""
    return (_CROSSINGS @ octagon_m[..., _NEIGHBOURS, None])[..., 0]


def octagon_round(points_m: Floats) -> Floats:
    octagon_m: Floats = (points_m @ NORMALS.T).max(axis=-2)
    return octagon_m


def centers_of(octagons_m: Floats) -> Floats:
    return (octagons_m[..., EAST_NORTH] - octagons_m[..., WEST_SOUTH]) / 2


def lengths_of(octagons_m: Floats) -> Floats:
    lengths_m: Floats = (octagons_m[..., :4] + octagons_m[..., 4:]).max(axis=-1)
    return lengths_m


def bound_groups(
    groups: Ints, count: int, corner_m: Floats, resolution_m: float, scans: list[Measurements], max_length_m: float
) -> tuple[Floats, Floats]:
    """The octagon round the returns of each group of cells, and the height of its top. Both are -inf if it has none.

    `groups` numbers the cells, from `corner_m` on. An octagon that has grown past `max_length_m` may lack some returns.
    """
    bounds_m = np.full((count, len(NORMALS) + 1), -np.inf)
    for scan in scans:
        x_m, y_m = (scan.viewpoint.position_m - corner_m).tolist()
        scanner_m = x_m, y_m, float(scan.viewpoint.height_m)
        _bound(bounds_m, groups, scan.returns_m, scan.is_clutter, scanner_m, 1 / resolution_m, max_length_m)
    return bounds_m[:, :-1] + NORMALS @ corner_m, bounds_m[:, -1]


@kernel_no_alloc
def _bound(
    bounds: Floats,
    groups: Ints,
    points: Floats32,
    is_clutter: Flags,
    scanner: tuple[float, float, float],
    cells_per_m: float,
    max_length: float,
) -> None:
    """Widens each group's row to hold its returns. Places are in metres from the corner of `groups`."""
    for i in range(points.shape[1]):
        x, y = scanner[0] + points[0, i], scanner[1] + points[1, i]
        column, row = x * cells_per_m, y * cells_per_m
        if 0 <= column < groups.shape[1] and 0 <= row < groups.shape[0] and not is_clutter[i]:
            k, u, v = groups[intp(row), intp(column)], (x + y) * _HALF, (y - x) * _HALF
            if max(bounds[k, 0] + bounds[k, 4], bounds[k, 1] + bounds[k, 5]) > max_length:
                continue  # Most returns are from structures.
            reaches = x, y, u, v, -x, -y, -u, -v, scanner[2] + points[2, i]
            for side in range(9):
                bounds[k, side] = max(bounds[k, side], reaches[side])
