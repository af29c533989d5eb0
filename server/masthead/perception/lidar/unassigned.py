"""Assigns each return that stage two left unassigned to a surface, to a new sparse piece, or to clutter."""

import math

import numpy as np

from masthead.geometry import Flags, Floats, Floats32, Ints
from masthead.jit import kernel_no_alloc
from masthead.perception.kernels import at_least_0, f32, u32
from masthead.perception.lanes import flagged
from masthead.perception.lidar.pieces import HEADROOM_M
from masthead.perception.lidar.table import Table
from masthead.perception.proximity import ProximityGrid

_MAX_COSINE = 0.5  # to the surface's normal
_NEIGHBOURS = 11
_LOWEST_BIT = np.array([max((bits & -bits).bit_length() - 1, 0) for bits in range(2**_NEIGHBOURS)], np.uint8)
_TOUCHING_M = 0.3  # closer than this, the direction between two points is mostly noise
_SPOT_PER_M = 0.027
_REACH_M, _REACH_PER_M = 0.5, 0.03


def assign_to_surfaces(table: Table, pieces: Ints, count: int, cells: Ints, grid: ProximityGrid) -> Ints:
    """Fills in the pieces that are -1, where a return lies on a piece. Returns the indices of those that remain.

    `cells` and `grid` are stage one's.
    """
    points_m, ranges_m, width, unassigned = table.points_m, table.ranges_m, table.width, flagged(pieces < 0)
    if not (count and len(unassigned)):
        return unassigned
    normals = np.empty((count, 3))
    _fit_normals(points_m, pieces, np.zeros((count, 10)), normals)
    steps = np.array([0, 1, -1, width, -width, width + 1, width - 1, 1 - width, -1 - width, 2, -2], np.int32)
    near = np.empty_like(steps)
    _assign_by_plane(points_m, ranges_m, pieces, unassigned, normals, table.cells, table.cell_of_return, steps, near)
    return unassigned[: _assign_by_position(points_m, ranges_m, pieces, unassigned, cells, grid.scratch, grid.side)]


def gather_sparse(pieces: Ints, count: int, sparse: Ints, clusters: Ints, linked: Ints) -> int:
    """Make new pieces of the returns with the indices `sparse`, and return the new count.

    A cluster with no solid piece becomes one piece. In other clusters the returns may belong to different objects, so
    they are grouped by their links.
    """
    if not len(sparse):
        return count
    has_solid, new_pieces = np.zeros(len(pieces) + 1, np.bool_), np.full((2, len(pieces)), -1, np.int32)
    return _gather_sparse(pieces, count, sparse, clusters, linked, has_solid, new_pieces)


@kernel_no_alloc
def _gather_sparse(
    pieces: Ints, count: int, sparse: Ints, clusters: Ints, linked: Ints, has_solid: Flags, new_pieces: Ints
) -> int:
    for i in range(len(pieces)):
        has_solid[u32(clusters[i] + 1 & ~(pieces[i] >> 31))] = True  # by cluster, from 1
    for i in sparse:
        by_links = int(has_solid[clusters[i] + 1])
        group = linked[i] if by_links else clusters[i]
        if new_pieces[by_links, group] < 0:
            new_pieces[by_links, group], count = count, count + 1
        pieces[i] = new_pieces[by_links, group]
    return count


@kernel_no_alloc
def _fit_normals(points: Floats32, labels: Ints, sums: Floats, normals: Floats) -> None:
    """Fills in each object's least-squares plane normal. A line of points gets a horizontal one."""
    for i in range(len(labels)):
        k = u32(at_least_0(labels[i]))
        if (labels[i] >= 0) & ((sums[k, 0] < 32) | (i & 7 == 0)):
            x, y, z = np.float64(points[0, i]), np.float64(points[1, i]), np.float64(points[2, i])
            terms = 1.0, x, y, z, x * x, y * y, z * z, x * y, x * z, y * z
            for term in range(10):
                sums[k, term] += terms[term]
    for k in range(len(normals)):
        for term in range(1, 10):
            sums[k, term] /= sums[k, 0]
        _, x, y, z, xx, yy, zz, xy, xz, yz = sums[k]
        xx, yy, zz = xx - x * x + 1e-6, yy - y * y + 1e-6, zz - z * z + 1e-2
        xy, xz, yz = xy - x * y, xz - x * z, yz - y * z
        # The longest column of a covariance's adjugate lies along its thinnest direction.
        a, b, c, longest = xz * yz - xy * zz, xy * yz - xz * yy, xy * xz - yz * xx, -1.0
        for nx, ny, nz in ((yy * zz - yz * yz, a, b), (a, xx * zz - xz * xz, c), (b, c, xx * yy - xy * xy)):
            length = max(math.sqrt(nx * nx + ny * ny + nz * nz), 1e-30)
            if length > longest:
                longest = length
                normals[k, 0], normals[k, 1], normals[k, 2] = nx / length, ny / length, nz / length


@kernel_no_alloc
def _assign_by_plane(
    points: Floats32,
    ranges: Floats32,
    pieces: Ints,
    unassigned: Ints,
    normals: Floats,
    table: Ints,
    cells: Ints,
    steps: Ints,
    near: Ints,
) -> None:
    """Assign each return to the neighbouring piece in the table whose plane it lies in (the paper's Eq. 12)."""
    xs, ys, zs = points[0], points[1], points[2]
    for index in unassigned:
        i = u32(index)
        best2, reach = _MAX_COSINE**2, f32(_REACH_M + _REACH_PER_M * ranges[i])
        valid, cell, own_range, x, y, z = 0, cells[i], ranges[i], xs[i], ys[i], zs[i]
        for k in range(_NEIGHBOURS):  # branch-free: in foliage, half of the branches would be mispredicted
            other = table[u32(cell + steps[k])]
            near[k] = j = u32(at_least_0(other))
            valid |= (((other | pieces[j]) >= 0) & (abs(own_range - ranges[j]) <= reach)) << k
        while valid:
            j, valid = u32(near[_LOWEST_BIT[u32(valid)]]), valid & valid - 1
            dx, dy, dz = x - xs[j], y - ys[j], z - zs[j]
            if dx * dx + dy * dy < _TOUCHING_M**2:
                pieces[i] = pieces[j]
                break
            piece = u32(pieces[j])
            along_normal = dx * normals[piece, 0] + dy * normals[piece, 1] + dz * normals[piece, 2]
            distance2 = dx * dx + dy * dy + dz * dz
            if along_normal * along_normal < best2 * distance2:
                best2, pieces[i] = along_normal * along_normal / distance2, pieces[j]


@kernel_no_alloc
def _assign_by_position(
    points: Floats32, ranges: Floats32, pieces: Ints, unassigned: Ints, cells: Ints, point_of_cell: Ints, side: int
) -> int:
    """Assign each return to a piece at nearly the same x and y. Rigging and foliage are too porous for the table.

    Those that remain unassigned are moved to the front, and their number is returned.
    """
    for i in range(len(pieces)):
        point_of_cell[u32(cells[i] & ~(pieces[i] >> 31))] = i + 1  # cell 0 is spare, and absorbs the unassigned returns
    remaining = 0
    for index in unassigned:
        i = u32(index)
        if pieces[i] >= 0:
            continue
        spot = _SPOT_PER_M * ranges[i]
        least2, best = spot * spot, i
        for step in (0, 1, -1, side, -side):
            found = point_of_cell[u32(cells[i] + step)] - 1
            j = u32(at_least_0(found))
            dx, dy, dz = points[0, i] - points[0, j], points[1, i] - points[1, j], points[2, i] - points[2, j]
            if (found >= 0) & (dx * dx + dy * dy < least2) & (abs(dz) < HEADROOM_M + spot):
                least2, best = dx * dx + dy * dy, j
        pieces[i] = pieces[best]
        unassigned[u32(remaining)] = index
        remaining += pieces[i] < 0
    point_of_cell[0] = 0
    for cell in cells:
        point_of_cell[u32(cell)] = 0
    return remaining
