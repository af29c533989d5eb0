"""Measures the board's plane and edges in a scan, given its approximate pose."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import ConvexHull

from masthead.calibration.errors import UnusablePoseError
from masthead.calibration.patches import principal_plane
from masthead.geometry import Flags, Floats, Pose

_SEARCH_DEPTH_M = 0.25
_MIN_POINTS = 20
_MAX_ROUGHNESS_M = 0.05
_LINE_GAP_RAD = np.radians(0.15)  # a larger step in elevation starts another scan line
_MAX_LINE_WIDTH_RAD = np.radians(0.6)


@dataclass(frozen=True)
class ScanBoard:
    """The board as measured in one scan, in the LiDAR's frame."""

    points_m: Floats
    """(n, 3): the returns from within the pattern."""
    edges_m: Floats
    """(m, 3): where the beams leave the board."""
    headings: Floats
    """(m, 3): the direction of each edge point's scan line, or zero if the scan has no lines."""
    centre_m: Floats
    normal: Floats
    roughness_m: float
    tilt_sigma_rad: float


def measure_board(points_m: Floats, lidar_from_board: Pose, half_size_m: Floats) -> ScanBoard:
    """Measure the board near the expected pose. Raises UnusablePoseError.

    `half_size_m` (2,) is the pattern's half size; the backing may be larger.
    """
    board_from_lidar = lidar_from_board.inverse()
    reach_m = half_size_m + max(0.3, 0.6 * half_size_m.max())
    points_m = points_m[(np.abs(board_from_lidar.apply(points_m)) < [*reach_m, 2 * _SEARCH_DEPTH_M]).all(axis=1)]
    expected = lidar_from_board.rotation[:, 2]
    if expected @ lidar_from_board.translation_m < 0.17 * np.linalg.norm(lidar_from_board.translation_m):
        raise UnusablePoseError("the LiDAR sees the board edge on, or from behind")

    # Select points by where their beams cross the board, because range noise does not affect that.
    local_m = board_from_lidar.apply(_along_beams(points_m, lidar_from_board.translation_m, expected))
    inner = (np.abs(local_m[:, :2]) < half_size_m).all(axis=1)
    inner &= np.abs(board_from_lidar.apply(points_m)[:, 2]) < _SEARCH_DEPTH_M
    if inner.sum() < _MIN_POINTS:
        raise UnusablePoseError(
            f"the scan has {inner.sum()} points where the image shows the board: it moved, is out of the "
            "LiDAR's view or too far, or the files are not a pair"
        )
    face_m, centre_m, normal, roughness_m = _fit_plane(points_m[inner])
    narrowest_m = principal_plane(_along_beams(face_m, centre_m, normal))[2][1]
    if narrowest_m < 0.2 * half_size_m.min():
        raise UnusablePoseError("too few scan lines cross the board to give its plane: bring it nearer")
    if roughness_m > _MAX_ROUGHNESS_M or len(face_m) < 0.6 * inner.sum():
        raise UnusablePoseError("the scan is not flat where the image shows the board")

    flat = np.abs((points_m - centre_m) @ normal) < max(0.03, 3.5 * roughness_m)
    edges_m, headings = _edges(
        _along_beams(points_m[flat], centre_m, normal), inner[flat], board_from_lidar, half_size_m
    )
    ends_here = (np.abs(board_from_lidar.apply(edges_m)[:, :2]) < reach_m - 0.05).all(axis=1)  # not on a wall
    tilt_sigma_rad = roughness_m / narrowest_m / np.sqrt(len(face_m))
    return ScanBoard(
        face_m, edges_m[ends_here], headings[ends_here], centre_m, normal, roughness_m, float(tilt_sigma_rad)
    )


def _along_beams(points_m: Floats, centre_m: Floats, normal: Floats) -> Floats:
    moved_m: Floats = points_m * (centre_m @ normal / np.maximum(points_m @ normal, 1e-6))[:, None]
    return moved_m


def _fit_plane(points_m: Floats) -> tuple[Floats, Floats, Floats, float]:
    """The points on the plane, its centre and normal, and their RMS distance from it."""
    ranges_m = np.linalg.norm(points_m, axis=1)
    beams = points_m / ranges_m[:, None]
    # A plane is linear in 1 / range. Noise lies along the beam, and would tilt a fit by perpendicular distance.
    triples = np.random.default_rng(0).integers(len(points_m), size=(64, 3))
    trials = (np.linalg.pinv(beams[triples]) @ (1 / ranges_m[triples, None]))[:, :, 0]
    distances_m = np.abs(points_m @ trials.T - 1) / np.linalg.norm(trials, axis=1)
    off_m = distances_m[:, np.median(distances_m, axis=0).argmin()]
    for _ in range(4):
        on = off_m < max(0.02, 3 * 1.48 * float(np.median(off_m)))
        plane = np.linalg.lstsq(beams[on], 1 / ranges_m[on], rcond=None)[0]
        off_m = np.abs(points_m @ plane - 1) / np.linalg.norm(plane)
    centre_m = points_m[on].mean(axis=0)
    normal = plane / np.linalg.norm(plane)
    return points_m[on], centre_m / (centre_m @ plane), normal, float(np.sqrt(np.mean(off_m[on] ** 2)))


def _edges(flat_m: Floats, inner: Flags, board_from_lidar: Pose, half_size_m: Floats) -> tuple[Floats, Floats]:
    """Return the ends and directions of the scan lines that cross the pattern, or else the convex hull's corners."""
    elevations_rad = np.arctan2(flat_m[:, 2], np.hypot(flat_m[:, 0], flat_m[:, 1]))
    order = np.argsort(elevations_rad, kind="stable")
    lines = np.split(order, np.flatnonzero(np.diff(elevations_rad[order]) > _LINE_GAP_RAD) + 1)
    if max(np.ptp(elevations_rad[line]) for line in lines) > _MAX_LINE_WIDTH_RAD:
        local_m = board_from_lidar.apply(flat_m)[:, :2]
        near = (np.abs(local_m) < 1.35 * half_size_m).all(axis=1)
        hull_m = flat_m[near][ConvexHull(local_m[near], qhull_options="QJ").vertices]
        return hull_m, np.zeros_like(hull_m)

    sideways = np.cross([0, 0, 1], flat_m.mean(axis=0))
    ends_m, headings = [], []
    for line in lines:
        line = line[np.argsort(flat_m[line] @ sideways, kind="stable")]
        crossing = np.flatnonzero(inner[line])
        steps_m = np.linalg.norm(np.diff(flat_m[line], axis=0), axis=1)
        if len(crossing) < 3 or not (steps_m > 1e-4).any():
            continue
        step_m = np.median(steps_m[steps_m > 1e-4])  # a second return repeats its beam
        gaps = np.flatnonzero(steps_m > max(4 * step_m, 0.4 * half_size_m.min()))  # a black square may return nothing
        first = gaps[gaps < crossing[0]].max(initial=-1) + 1
        last = gaps[gaps >= crossing[-1]].min(initial=len(line) - 1)
        along = flat_m[line[last]] - flat_m[line[first]]
        beyond_m = along / max(np.linalg.norm(along), 1e-9) * step_m / 2  # the edge is between a hit and a miss
        ends_m += [flat_m[line[first]] - beyond_m, flat_m[line[last]] + beyond_m]
        headings += [along, along]
    return np.reshape(ends_m, (-1, 3)), np.reshape(headings, (-1, 3))
