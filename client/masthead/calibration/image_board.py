"""Estimates the board's pose in the camera frame from its corners."""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation

from masthead.calibration.board import Board
from masthead.calibration.errors import UnusablePoseError
from masthead.geometry import Floats, Lens, Pose

_MIN_CORNER_SIGMA_PX = 0.1
_MAX_ERROR_SQUARES = 0.03  # corner error as a share of a square, so that it holds at any resolution


class LensMisfitError(UnusablePoseError):
    """The corners do not fit any flat board seen through this lens."""


@dataclass(frozen=True)
class ImageBoard:
    camera_from_board: Pose
    half_size_m: Floats
    """Half the size (2,) of the pattern."""
    corners_px: Floats
    rms_px: float
    offset_sigma_m: float
    """The standard deviation of the position along the board's normal."""
    tilt_sigma_rad: float


def perturbed(pose: Pose, step: Floats) -> Pose:
    """Return the pose followed by `step` (6,): a rotation vector and a translation."""
    return Pose(Rotation.from_rotvec(step[:3]).as_matrix(), step[3:6]) @ pose


def locate_board(corners_px: Floats, lens: Lens, board: Board) -> ImageBoard:
    """Fit the board's pose to its corners. Raises UnusablePoseError."""
    model_m = board.corners_m
    grid_px = corners_px.reshape(board.rows, board.columns, 2)
    (ax, ay), (bx, by) = grid_px[0, -1] - grid_px[0, 0], grid_px[-1, 0] - grid_px[0, 0]
    if ax * by < ay * bx:  # listed as if seen from behind
        corners_px = grid_px[:, ::-1].reshape(-1, 2)

    def errors_px(step: Floats, start: Pose) -> Floats:
        pixels = lens.project((start @ perturbed(Pose(), step)).apply(model_m))
        return np.nan_to_num(pixels - corners_px, nan=1e3).ravel()

    starts = _first_guesses(lens.unproject(corners_px), model_m)
    if not starts:
        raise LensMisfitError("the corners fit no flat board seen through this lens")
    fits = [(least_squares(errors_px, np.zeros(6), args=(start,), method="lm"), start) for start in starts]
    fit, start = min(fits, key=lambda pair: pair[0].cost)
    rms_px = float(np.sqrt(2 * fit.cost / len(model_m)))
    square_px = np.linalg.norm(np.diff(grid_px, axis=0), axis=2).mean()
    if rms_px > max(0.5, _MAX_ERROR_SQUARES * square_px):
        raise LensMisfitError(f"the corners miss a flat board by {rms_px:.1f} px: blur, a bent board or the wrong lens")
    sigmas = np.sqrt(np.diag(np.linalg.pinv(fit.jac.T @ fit.jac))) * max(rms_px, _MIN_CORNER_SIGMA_PX)
    camera_from_board = start @ perturbed(Pose(), fit.x)
    return ImageBoard(
        camera_from_board, board.half_size_m, corners_px, rms_px, float(sigmas[5]), float(sigmas[:2].max())
    )


def _first_guesses(rays: Floats, model_m: Floats) -> list[Pose]:
    """Return both poses that a planar target allows.

    A virtual pinhole aimed at the board makes it work for any lens.
    """
    aimed_from_camera = Rotation.align_vectors([[0, 0, 1]], [rays.mean(axis=0)])[0].as_matrix()
    aimed = rays @ aimed_from_camera.T
    _, turns, shifts, _ = cv2.solvePnPGeneric(
        model_m, aimed[:, :2] / aimed[:, 2:], np.eye(3), np.zeros(4), flags=cv2.SOLVEPNP_IPPE
    )
    steps = [np.append(turn, shift) for turn, shift in zip(turns, shifts, strict=True)]
    return [Pose(aimed_from_camera.T) @ perturbed(Pose(), step) for step in steps if np.isfinite(step).all()]
