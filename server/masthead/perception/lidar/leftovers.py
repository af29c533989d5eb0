"""Gives the returns that stage two left over to a surface, to a sparse object of their own, or to clutter."""

import math

import numpy as np

from masthead.geometry import Floats, Floats32, Ints
from masthead.perception.kernels import bare, kernel, u32
from masthead.perception.proximity import ProximityGrid

_RAIN_RANGE_M = 12.0  # rain and spray return from nearer than this; further out, nothing is clutter
_MAX_COSINE = 0.5  # to the surface's normal
_TOUCHING_M = 0.3  # this close, direction is noise


def place_leftovers(
    points_m: Floats32,
    labels: Ints,
    count: int,
    clusters: Ints,
    cells: Ints,
    grid: ProximityGrid,
) -> int:
    """Fills in the labels that are -1, and returns the new count. Those that stay -1 are clutter.

    `clusters`, `cells` and `grid` are stage one's.
    """
    leftovers = np.flatnonzero(labels < 0)
    normals = _normals(points_m, labels, count)
    _adopt(points_m, labels, leftovers, normals, cells, grid.scratch, grid.side)
    leftovers = leftovers[labels[leftovers] < 0]
    far = leftovers[np.hypot(points_m[0, leftovers], points_m[1, leftovers]) > _RAIN_RANGE_M]
    sparse_clusters, sparse_labels = np.unique(clusters[far], return_inverse=True)
    labels[far] = count + sparse_labels
    return count + len(sparse_clusters)


@kernel
def _normals(points: Floats32, labels: Ints, count: int) -> Floats:
    """Each object's least-squares plane normal. A line of points gets one that is level."""
    sums = np.zeros((count, 10))
    for i in range(len(labels)):
        k = labels[i]
        if k >= 0 and (sums[k, 0] < 32 or i % 8 == 0):
            x, y, z = np.float64(points[0, i]), np.float64(points[1, i]), np.float64(points[2, i])
            for term, value in enumerate((1.0, x, y, z, x * x, y * y, z * z, x * y, x * z, y * z)):
                sums[k, term] += value
    normals = np.empty((count, 3))
    for k in range(count):
        _, x, y, z, xx, yy, zz, xy, xz, yz = sums[k] / sums[k, 0]
        xx, yy, zz = xx - x * x + 1e-6, yy - y * y + 1e-6, zz - z * z + 1e-2
        xy, xz, yz = xy - x * y, xz - x * z, yz - y * z
        # The longest column of a covariance's adjugate lies along its thinnest direction.
        longest = -1.0
        for nx, ny, nz in (
            (yy * zz - yz * yz, xz * yz - xy * zz, xy * yz - xz * yy),
            (xz * yz - xy * zz, xx * zz - xz * xz, xy * xz - yz * xx),
            (xy * yz - xz * yy, xy * xz - yz * xx, xx * yy - xy * xy),
        ):
            length = max(math.sqrt(nx * nx + ny * ny + nz * nz), 1e-30)
            if length > longest:
                longest = length
                normals[k, 0], normals[k, 1], normals[k, 2] = nx / length, ny / length, nz / length
    return normals


@bare
def _adopt(
    points: Floats32,
    labels: Ints,
    leftovers: Ints,
    normals: Floats,
    cells: Ints,
    point_of_cell: Ints,
    side: int,
) -> None:
    """The paper's Eq. 12: of the objects next to a leftover, it joins the one whose plane it lies in."""
    for i in range(len(labels)):
        if labels[i] >= 0:
            point_of_cell[u32(cells[i])] = i + 1
    for i in leftovers:
        best = _MAX_COSINE
        for row in (0, -side, side):
            for column in (0, -1, 1):
                j = point_of_cell[u32(cells[i] + row + column)] - 1
                if j < 0 or best < 0:
                    continue
                dx, dy, dz = (
                    points[0, i] - points[0, j],
                    points[1, i] - points[1, j],
                    points[2, i] - points[2, j],
                )
                normal = normals[labels[j]]
                level = math.sqrt(dx * dx + dy * dy)
                cosine = abs(dx * normal[0] + dy * normal[1] + dz * normal[2]) / math.sqrt(
                    level * level + dz * dz + 1e-12
                )
                if level < _TOUCHING_M:
                    cosine = level - _TOUCHING_M
                if cosine < best:
                    best, labels[i] = cosine, labels[j]
    for i in range(len(labels)):
        point_of_cell[u32(cells[i])] = 0
