"""Rejects the poses that would bias the fit, and records the reason for each."""

from collections.abc import Sequence

import numpy as np

from masthead.calibration.checks import MIN_POSES
from masthead.calibration.fit import BoardObservation, Estimate, Fit, fit_boards
from masthead.calibration.result import Residuals

_MAX_CHI_SQUARE = 22.0  # chi-square with six degrees of freedom exceeds this once in a thousand
_MAX_EDGE_M, _MAX_OFFSET_M, _MAX_TILT_DEG = 0.025, 0.05, 6.0
_SAME_M, _SAME_DEG = 0.03, 2.0


def drop_repeats(observations: Sequence[BoardObservation], rejected: dict[str, str]) -> list[BoardObservation]:
    """Drop duplicate poses. They repeat the same errors, and would make the result look more certain than it is."""
    kept: list[BoardObservation] = []
    for observation in observations:
        duplicate = next((other for other in kept if _same_pose(observation, other)), None)
        if duplicate is None:
            kept.append(observation)
        else:
            rejected[observation.name] = f"the board has not moved since {duplicate.name}"
    return kept


def fit_without_outliers(
    observations: Sequence[BoardObservation], start: Estimate, rejected: dict[str, str]
) -> tuple[list[BoardObservation], Fit]:
    """Drop the worst pose until the rest agree or are too few.

    The scale is left free, so that a wrong square size is not blamed on any pose.
    """
    kept = list(observations)
    fit = fit_boards(kept, start, free_scale=True)
    while len(kept) >= MIN_POSES:
        residuals = [Residuals.of(observation, fit.estimate) for observation in kept]
        chi_squares = fit.chi_squares / max(_MAX_CHI_SQUARE, 4 * float(np.median(fit.chi_squares)))
        badness = np.maximum(chi_squares, [_excess(residual) for residual in residuals])
        if badness.max() <= 1:
            break
        worst = kept.pop(int((fit.chi_squares / _MAX_CHI_SQUARE + badness).argmax()))
        fit = fit_boards(kept, start, free_scale=True)
        rejected[worst.name] = _disagreement(Residuals.of(worst, fit.estimate))
    return kept, fit


def _same_pose(one: BoardObservation, other: BoardObservation) -> bool:
    first, second = one.image.camera_from_board, other.image.camera_from_board
    aligned = np.abs(np.diag(first.rotation.T @ second.rotation)).min() > np.cos(np.radians(_SAME_DEG))
    return bool(aligned and np.linalg.norm(first.translation_m - second.translation_m) < _SAME_M)


def _excess(residual: Residuals) -> float:
    return max(
        abs(residual.offset_m) / _MAX_OFFSET_M, residual.tilt_deg / _MAX_TILT_DEG, (residual.edge_m or 0) / _MAX_EDGE_M
    )


def _disagreement(residual: Residuals) -> str:
    edges = "" if residual.edge_m is None else f", its edges {residual.edge_m * 1000:.0f} mm"
    return (
        f"it disagrees with the other poses: its plane is {abs(residual.offset_m) * 1000:.0f} mm and "
        f"{residual.tilt_deg:.1f} degrees out{edges}. Did the board move between image and scan?"
    )
