"""Computes a calibration from pairs of an image and a scan."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from masthead.calibration import checks
from masthead.calibration.board import Board, Region
from masthead.calibration.corners import find_corners
from masthead.calibration.errors import CalibrationError, UnusablePoseError
from masthead.calibration.fit import BoardObservation, Estimate, fit_boards
from masthead.calibration.image_board import ImageBoard, locate_board
from masthead.calibration.matching import MAX_BASELINE_M, match_boards
from masthead.calibration.outliers import drop_repeats, fit_without_outliers
from masthead.calibration.patches import SIZE_RATIOS, find_patches
from masthead.calibration.result import Calibration, Residuals
from masthead.calibration.scan_board import measure_board
from masthead.geometry import Bytes, Floats, Lens
from masthead.messages import InputError

_MAX_MEDIAN_M = 300.0
_SCALE_GUESSES = (1.0, 3.0, 1 / 3)  # the other two only help to report a square size that is far off
_FORWARD_LEFT_UP = [2, 0, 1]  # indices into the optical frame's axes


@dataclass(frozen=True)
class ImageScanPair:
    """An image and a scan of one pose of the board. Nothing moved between the two."""

    name: str
    grey: Bytes
    """(height, width), not rectified."""
    xyz_m: Floats
    """(n, 3), the whole scan."""


@dataclass(frozen=True)
class _View:
    name: str
    image: ImageBoard
    points_m: Floats


def calibrate(shots: Iterable[ImageScanPair], lens: Lens, board: Board, region: Region | None = None) -> Calibration:
    """Estimate the camera's pose relative to the LiDAR.

    Raises CalibrationError if the poses give no reliable result, and InputError.
    """
    rejected: dict[str, str] = {}
    try:
        return _calibrate(shots, lens, board, region, rejected)
    except CalibrationError as error:
        raise CalibrationError(str(error), rejected) from None


def _calibrate(
    shots: Iterable[ImageScanPair], lens: Lens, board: Board, region: Region | None, rejected: dict[str, str]
) -> Calibration:
    views, faults = _find_boards_in_images(shots, lens, board)
    rejected.update({name: str(fault) for name, fault in faults.items()})
    offered = len(views) + len(faults)
    warnings = [*checks.check_images(len(views), faults, board)]
    list(checks.check_count(len(views), offered))
    list(checks.check_tilts(np.array([view.image.camera_from_board.rotation[:, 2] for view in views])))

    estimate = _first_estimate(views, board, region)
    for _ in range(2):  # the second pass measures the scans where the first fit puts the boards
        misses: dict[str, str] = {}
        measured = _measure(views, estimate, board, misses)
        used = drop_repeats(measured, misses)
        repeats = len(measured) - len(used)
        if len(used) >= checks.MIN_POSES - 1:
            used, free = fit_without_outliers(used, estimate, misses)
            estimate = free.estimate
    rejected.update(misses)
    warnings += checks.check_agreement(len(used), len(views) - repeats)
    warnings += checks.check_count(len(used), offered)
    warnings += checks.check_tilts(np.array([observation.scan.normal for observation in used]))
    warnings += checks.check_scale(free, board)
    fit = fit_boards(used, replace(estimate, scale=1.0), free_scale=False).widened_to(free)
    warnings += checks.check_sigmas(fit)
    warnings += checks.check_edges(used, fit)
    return Calibration(
        fit.estimate.camera_from_lidar,
        position_sigma_m=fit.sigmas[3:6][_FORWARD_LEFT_UP],
        rpy_sigma_deg=np.degrees(fit.sigmas[:3][_FORWARD_LEFT_UP]),
        square_m=float(board.square_m * free.estimate.scale),
        square_sigma_m=board.square_m * free.scale_sigma,
        board_size_m=2 * fit.estimate.half_size_m,
        used={observation.name: observation for observation in used},
        residuals={observation.name: Residuals.of(observation, fit.estimate) for observation in used},
        rejected=rejected,
        warnings=tuple(warnings),
    )


def _find_boards_in_images(
    shots: Iterable[ImageScanPair], lens: Lens, board: Board
) -> tuple[list[_View], dict[str, UnusablePoseError]]:
    """Finds the board in each image, and keeps only the part of each scan that could hold it."""
    views: dict[str, _View] = {}
    faults: dict[str, UnusablePoseError] = {}
    for shot in shots:
        if shot.name in views or shot.name in faults:
            raise InputError(shot.name, "two poses have this name")
        try:
            own_lens = lens.scaled_to(shot.grey.shape[1], shot.grey.shape[0])
        except ValueError as error:
            raise InputError(shot.name, str(error)) from None
        points_m = np.asarray(shot.xyz_m[np.isfinite(shot.xyz_m).all(axis=1) & shot.xyz_m.any(axis=1)], float)
        ranges_m = np.linalg.norm(points_m, axis=1)
        if len(ranges_m) and np.median(ranges_m) > _MAX_MEDIAN_M:
            raise InputError(shot.name, f"the scan's median range is {np.median(ranges_m):.0f}; it must be in metres")
        try:
            image = locate_board(find_corners(shot.grey, board), own_lens, board)
        except UnusablePoseError as fault:
            faults[shot.name] = fault.with_traceback(None)  # the traceback would keep the image in memory
            continue
        reach_m = SIZE_RATIOS[1] * np.linalg.norm(image.camera_from_board.translation_m) + MAX_BASELINE_M
        views[shot.name] = _View(shot.name, image, points_m[ranges_m < reach_m])
    return list(views.values()), faults


def _first_estimate(views: list[_View], board: Board, region: Region | None) -> Estimate:
    side_m = 2 * float(board.half_size_m.max())
    # A rough region may cut through the board, so it is widened.
    searched = [
        view.points_m[region.contains(view.points_m, side_m / 2)] if region else view.points_m for view in views
    ]
    if not any(map(len, searched)):
        raise CalibrationError(
            "the region holds no points of any scan: it is in metres, in the scan's own axes"
            if region
            else "the scans hold no points near enough to be the board"
        )
    poses = [view.image.camera_from_board for view in views]
    for guess in _SCALE_GUESSES:
        patches = [find_patches(points_m, guess * board.half_size_m) for points_m in searched]
        scaled = [replace(pose, translation_m=guess * pose.translation_m) for pose in poses]
        match = match_boards(scaled, patches, guess * side_m)
        if match is not None and match.agreeing >= (3 if guess == 1 else max(4, 0.7 * len(views))):
            scale = guess * match.scale
            return Estimate(match.camera_from_lidar, board.half_size_m * scale, scale)
    raise CalibrationError(
        "the board was not found in the scans: no three of them show a flat piece that moves as it does in the "
        "images. Check the square size, that each image goes with its scan, and that the board stands clear of "
        f"walls and people. {'Check that the region holds every pose' if region else 'Or give a --region'}"
    )


def _measure(views: list[_View], estimate: Estimate, board: Board, rejected: dict[str, str]) -> list[BoardObservation]:
    observations = []
    for view in views:
        lidar_from_board = estimate.camera_from_lidar.inverse() @ estimate.camera_from_board(view.image)
        try:
            scan = measure_board(view.points_m, lidar_from_board, board.half_size_m * estimate.scale)
        except UnusablePoseError as fault:
            rejected[view.name] = str(fault)
            continue
        image = view.image
        if board.columns == board.rows and len(scan.edges_m):
            image = _long_side_down(image, lidar_from_board.inverse().apply(scan.edges_m))
        observations.append(BoardObservation(view.name, image, scan))
    return observations


def _long_side_down(image: ImageBoard, edges_m: Floats) -> ImageBoard:
    """Turn the board's frame so that the backing's long side is along y.

    A square pattern looks the same after a quarter turn, but its backing may not.
    """
    if np.ptp(edges_m[:, 0]) <= np.ptp(edges_m[:, 1]):
        return image
    pose = image.camera_from_board
    return replace(image, camera_from_board=replace(pose, rotation=pose.rotation[:, [1, 0, 2]] * [1, -1, 1]))
