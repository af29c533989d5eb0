"""Checks that the poses determine the calibration. Each check raises CalibrationError, yields warnings, or passes."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from masthead.calibration.board import Board
from masthead.calibration.corners import CornerCountError
from masthead.calibration.errors import CalibrationError, UnusablePoseError
from masthead.calibration.fit import BoardObservation, Fit, fit_boards
from masthead.calibration.image_board import LensMisfitError
from masthead.geometry import Floats

MIN_POSES = 4  # with three, one bad pose biases the result and cannot be detected
_ENOUGH_POSES = 6
_PARALLEL_DEG, _LITTLE_TILT_DEG = 3.0, 4.0
_MAX_SIGMAS, _POOR_SIGMAS = (1.0, 0.05), (0.5, 0.025)  # degrees, metres
_WRONG_SCALE, _SUSPECT_SCALE = 0.02, 0.01
_POOR_CHI_SQUARE = 11.0  # twice the median of chi-square with six degrees of freedom
_MORE_POSES = "add poses near and far and to both sides, with the board on a corner and tilted 20 to 40 degrees"


def check_images(found: int, faults: Mapping[str, UnusablePoseError], board: Board) -> Iterator[str]:
    """Report a fault that several images share."""
    counts = Counter(fault.counted for fault in faults.values() if isinstance(fault, CornerCountError))
    misfits = sum(isinstance(fault, LensMisfitError) for fault in faults.values())
    for (columns, rows), count in counts.most_common(1):
        if count > found + misfits:
            raise CalibrationError(
                f"the corner count is wrong: {count} of the images show {columns}x{rows} inner corners, not "
                f"{board.columns}x{board.rows}. Count where four squares meet, and give --corners {columns}x{rows}"
            )
    advice = "check that the lens file is this camera's, that the images are not rectified and that the board is flat"
    if misfits > found:
        raise CalibrationError(f"the lens does not fit {misfits} of the images: {advice}")
    if misfits > 1:
        yield f"The lens does not fit {misfits} of the images: {advice}."


def check_count(usable: int, offered: int) -> Iterator[str]:
    if usable < MIN_POSES:
        raise CalibrationError(
            f"too few poses: {usable} of {offered} can be used, and it takes {MIN_POSES} or more; 10 to 20 is best"
        )
    if usable < _ENOUGH_POSES:
        yield f"Only {usable} poses were used, so a bad one could go unnoticed. 10 to 20 is best."


def check_agreement(agreeing: int, offered: int) -> Iterator[str]:
    advice = "check that each image goes with its scan, and that neither the board nor a sensor moved"
    if agreeing <= offered / 2:
        raise CalibrationError(f"only {agreeing} of {offered} poses agree on an answer: {advice}")
    if agreeing < offered * 2 / 3:
        yield f"Only {agreeing} of {offered} poses agree: {advice}."


def check_tilts(normals: Floats) -> Iterator[str]:
    """Check that the boards' normals (n, 3) vary about two axes."""
    _, most_deg, least_deg = np.degrees(np.linalg.svd(normals / np.sqrt(len(normals)), compute_uv=False))
    if most_deg < _PARALLEL_DEG:
        raise CalibrationError(
            f"the boards are all parallel, so their planes do not pin the answer down: {_MORE_POSES}"
        )
    if least_deg < _LITTLE_TILT_DEG:
        yield (
            "The boards are turned about one axis only, so the position along it rests on their edges alone. "
            "Tilt them up and down as well as left and right."
        )


def check_scale(free: Fit, board: Board) -> Iterator[str]:
    """Check the stated square size against `free`, a fit in which the scale was free."""
    error = abs(free.estimate.scale - 1)
    stated_mm = board.square_m * 1000
    finding = (
        f"the LiDAR measures the squares at {stated_mm * free.estimate.scale:.1f} mm "
        f"(give or take {stated_mm * free.scale_sigma:.1f}), not {stated_mm:g}. Measure across several squares; "
        "if the size is right, the lens's focal length is wrong"
    )
    if error > max(_WRONG_SCALE, 3 * free.scale_sigma):
        raise CalibrationError(f"the square size is wrong: {finding}")
    if error > max(_SUSPECT_SCALE, 2 * free.scale_sigma):
        yield f"The square size may be wrong: {finding}."
    elif free.scale_sigma > _SUSPECT_SCALE:
        yield "These poses cannot confirm the square size. Hold some boards nearer and some further."


def check_sigmas(fit: Fit) -> Iterator[str]:
    if np.median(fit.chi_squares) > _POOR_CHI_SQUARE:
        yield "Most poses fit poorly. Check the lens, and that the board is flat and was held still."
    sigmas = np.array([np.degrees(fit.sigmas[:3].max()), fit.sigmas[3:6].max()])
    finding = f"uncertain by {sigmas[0]:.2f} degrees and {sigmas[1] * 1000:.0f} mm: {_MORE_POSES}"
    if not (sigmas <= _MAX_SIGMAS).all():
        raise CalibrationError(f"the poses do not pin the answer down. It is {finding}")
    if (sigmas > _POOR_SIGMAS).any():
        yield f"The answer is {finding}."


def check_edges(observations: Sequence[BoardObservation], fit: Fit) -> Iterator[str]:
    """Compare the fit with a planes-only fit, which assumes nothing about the board's backing."""
    planes = fit_boards(observations, fit.estimate, free_scale=False, edges=False)
    shift_m = np.abs(fit.difference_to(planes)[3:])
    if (shift_m > np.maximum(2.5 * planes.sigmas[3:6], 0.015)).any():
        yield (
            f"The boards' edges and their planes give positions {np.linalg.norm(shift_m) * 1000:.0f} mm apart. "
            "Check that the pattern is in the middle of its backing, and the lens."
        )
