"""Leaves out the poses that would mislead the fit, each with its reason."""

from collections.abc import Sequence

import numpy as np

from masthead.calibration.checks import LEAST_POSES
from masthead.calibration.fit import Estimate, Fit, Sighting, fit_boards
from masthead.calibration.result import Residuals

_MOST_SURPRISE = 22.0  # chi-square with six degrees of freedom passes it once in a thousand
_WORST_EDGE_M, _WORST_OFFSET_M, _WORST_TILT_DEG = 0.025, 0.05, 6.0
_SAME_M, _SAME_DEG = 0.03, 2.0


def drop_repeats(sightings: Sequence[Sighting], rejected: dict[str, str]) -> list[Sighting]:
    """A pose taken twice has the same errors twice, and would make the answer look surer than it is."""
    kept: list[Sighting] = []
    for sighting in sightings:
        twin = next((other for other in kept if _same_pose(sighting, other)), None)
        if twin is None:
            kept.append(sighting)
        else:
            rejected[sighting.name] = f"the board has not moved since {twin.name}"
    return kept


def fit_without_outliers(
    sightings: Sequence[Sighting], start: Estimate, rejected: dict[str, str]
) -> tuple[list[Sighting], Fit]:
    """Drops the worst pose until the rest agree, or are too few. The scale is free: a wrong one is no pose's fault."""
    kept = list(sightings)
    fit = fit_boards(kept, start, free_scale=True)
    while len(kept) >= LEAST_POSES:
        residuals = [Residuals.of(sighting, fit.estimate) for sighting in kept]
        surprises = fit.surprises / max(_MOST_SURPRISE, 4 * float(np.median(fit.surprises)))
        badness = np.maximum(surprises, [_excess(own) for own in residuals])
        if badness.max() <= 1:
            break
        worst = kept.pop(int((fit.surprises / _MOST_SURPRISE + badness).argmax()))
        fit = fit_boards(kept, start, free_scale=True)
        rejected[worst.name] = _disagreement(Residuals.of(worst, fit.estimate))
    return kept, fit


def _same_pose(one: Sighting, other: Sighting) -> bool:
    first, second = one.image.camera_from_board, other.image.camera_from_board
    aligned = np.abs(np.diag(first.rotation.T @ second.rotation)).min() > np.cos(np.radians(_SAME_DEG))
    return bool(aligned and np.linalg.norm(first.translation_m - second.translation_m) < _SAME_M)


def _excess(own: Residuals) -> float:
    return max(abs(own.offset_m) / _WORST_OFFSET_M, own.tilt_deg / _WORST_TILT_DEG, (own.edge_m or 0) / _WORST_EDGE_M)


def _disagreement(own: Residuals) -> str:
    edges = "" if own.edge_m is None else f", its edges {own.edge_m * 1000:.0f} mm"
    return (
        f"it disagrees with the other poses: its plane is {abs(own.offset_m) * 1000:.0f} mm and "
        f"{own.tilt_deg:.1f} degrees out{edges}. Did the board move between image and scan?"
    )
