"""Finds planar patches of a scan that are about the size of the board. Matching decides which one is the board."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.spatial import cKDTree

from masthead.geometry import Flags, Floats, Ints

SIZE_RATIOS = (0.45, 2.2)  # wide, for a board partly out of view, a broad margin or a wrong square size
_THICKNESS_M = 0.05
_MAX_PATCHES = 40
_MIN_POINTS = 15


@dataclass(frozen=True)
class Patches:
    centres_m: Floats
    """(n, 3)"""
    normals: Floats
    """(n, 3), away from the LiDAR."""


def find_patches(points_m: Floats, half_size_m: Floats) -> Patches:
    """Find patches, those closest to the pattern's size first. `half_size_m` (2,) is the pattern's half size."""
    sides_m = np.sort(2 * half_size_m)
    points_m = points_m[_one_per_cell(points_m, sides_m[0] / 16)]
    found: list[tuple[float, Floats, Floats]] = []
    tree, claimed = cKDTree(points_m), np.zeros(len(points_m), bool)
    for seed in _one_per_cell(points_m, sides_m[0] / 3):
        if claimed[seed]:
            continue
        close_m = points_m[tree.query_ball_point(points_m[seed], 0.45 * sides_m[0])]
        if len(close_m) < 8:
            continue
        centre_m, normal, spreads_m = principal_plane(close_m)
        if spreads_m[0] > min(0.6 * _THICKNESS_M, 0.5 * spreads_m[1]) or spreads_m[1] < 0.06 * sides_m[0]:
            continue  # not flat, or a single scan line
        near = np.array(tree.query_ball_point(centre_m, 1.5 * SIZE_RATIOS[1] * sides_m[1] / 2))
        members = near[_grow_region(points_m[near], centre_m, normal, sides_m[0] / 10)]
        mostly_new = len(members) >= _MIN_POINTS and claimed[members].mean() < 0.8
        claimed[members] = True
        if mostly_new:
            centre_m, normal, spreads_m = principal_plane(points_m[members])
            ratios = np.sqrt(12) * spreads_m[1:] / sides_m
            faces_lidar = normal @ centre_m > 0.25 * np.linalg.norm(centre_m)
            if faces_lidar and ratios.min() > SIZE_RATIOS[0] and ratios.max() < SIZE_RATIOS[1]:
                found.append((float(np.abs(np.log(ratios / 1.1)).sum()), centre_m, normal))
    best = sorted(found, key=lambda patch: patch[0])[:_MAX_PATCHES]
    return Patches(*(np.array([patch[part] for patch in best]).reshape(-1, 3) for part in (1, 2)))


def principal_plane(points_m: Floats) -> tuple[Floats, Floats, Floats]:
    """The centre, the normal away from the origin, and the three standard deviations, least first."""
    centre_m = points_m.mean(axis=0)
    offsets_m = points_m - centre_m
    variances, axes = np.linalg.eigh(offsets_m.T @ offsets_m / len(points_m))
    return centre_m, axes[:, 0] * np.copysign(1, axes[:, 0] @ centre_m), np.sqrt(np.maximum(variances, 0))


def _one_per_cell(points_m: Floats, cell_m: float) -> Ints:
    cells = np.floor(points_m / cell_m).astype(np.int64) + 2**20
    return np.unique(cells @ np.array([2**42, 2**21, 1]), return_index=True)[1]


def _grow_region(points_m: Floats, seed_m: Floats, normal: Floats, cell_m: float) -> Flags:
    """Flag the points that lie in the seed's plane and are connected to it, across gaps of up to three cells."""
    centre_m = seed_m
    members = np.zeros(len(points_m), bool)
    for _ in range(3):
        flat = np.flatnonzero(np.abs((points_m - centre_m) @ normal) < _THICKNESS_M)
        if len(flat) < 3:
            break
        in_plane_m = (points_m[flat] - seed_m) @ np.linalg.svd(normal[None])[2][1:].T
        cells = tuple(((in_plane_m - in_plane_m.min(axis=0)) / cell_m).astype(int).T)
        filled = np.zeros((cells[0].max() + 1, cells[1].max() + 1), np.uint8)
        filled[cells] = 1
        labels = ndimage.label(ndimage.maximum_filter(filled, 3), np.ones((3, 3)))[0][cells]
        members[:] = False
        members[flat] = labels == labels[np.argmin((in_plane_m**2).sum(axis=1))]
        centre_m, normal, _ = principal_plane(points_m[members])
    return members
