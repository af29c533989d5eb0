"""The closest point of approach, assuming that the own boat and the target both keep their velocity."""

import math

import numpy as np

from masthead.geometry import Floats
from masthead.jit import inlined, kernel
from masthead.messages import ClosestApproach

_SIGNIFICANT_SIGMAS = 2.0
_OUTLINE_SIGMA_M = 0.5
_MIN_OWN_SPEED_MPS = 0.2
_NEARER_SHARE = 0.7


def closest_approach(offset_m: Floats, relative_mps: Floats, covariance: Floats) -> ClosestApproach | None:
    """The closest approach, centre to centre. None unless the target closes by more than its velocity's error."""
    values = _closest(offset_m, relative_mps, covariance)
    return None if math.isnan(values[0]) else ClosestApproach(*values)


@kernel
def _closest(offset: Floats, relative: Floats, covariance: Floats) -> tuple[float, float, float, float]:
    closing = -offset[0] * relative[0] - offset[1] * relative[1]
    if closing <= _SIGNIFICANT_SIGMAS * _sigma((0.0, 0.0, offset[0], offset[1]), covariance):
        return math.nan, math.nan, math.nan, math.nan
    speed = math.hypot(relative[0], relative[1])
    time, ax, ay = closing / speed**2, relative[0] / speed, relative[1] / speed
    miss = offset[1] * ax - offset[0] * ay
    # The gradients of the miss distance and of the time, with respect to the position and the velocity.
    miss_gradient = -ay, ax, -ay * time, ax * time
    time_gradient = ax, ay, ax * time - ay * miss / speed, ay * time + ax * miss / speed
    return abs(miss), time, _sigma(miss_gradient, covariance), _sigma(time_gradient, covariance) / speed


@inlined
def _sigma(row: tuple[float, float, float, float], covariance: Floats) -> float:
    variance = 0.0
    for i in range(4):
        for j in range(4):
            variance += row[i] * covariance[i, j] * row[j]
    return math.sqrt(max(variance, 0.0))


def approach_to_shore(outline_m: Floats, own_mps: Floats) -> ClosestApproach | None:
    """The closest approach to a shore's outline. None if the boat's course brings it no nearer.

    A shore's centre has no meaning, so the outline is used. `outline_m` is relative to the boat.
    """
    speed_mps = math.hypot(*own_mps)
    if speed_mps < _MIN_OWN_SPEED_MPS:
        return None
    start = outline_m @ (1, 1j) * (own_mps @ (1, -1j)) / speed_mps  # real is ahead, imaginary is to port
    edge = np.roll(start, 1) - start
    crosses = (start.imag > 0) != ((start + edge).imag > 0)
    crossings_m = start[crosses].real - edge[crosses].real * start[crosses].imag / edge[crosses].imag
    if (crossings_m > 0).any():
        distance_m, ahead_m = 0.0, max(crossings_m.min(), 0.0)
    else:
        along = np.clip(-(start * edge.conj()).real / np.maximum(np.abs(edge) ** 2, 1e-9), 0, 1)
        passing = min(start[start.real > 0], key=lambda corner: abs(corner.imag), default=complex(0, math.inf))
        distance_m, ahead_m = abs(passing.imag), passing.real
        if distance_m > _NEARER_SHARE * np.abs(start + along * edge).min():
            return None
    return ClosestApproach(
        float(distance_m), float(ahead_m / speed_mps), _OUTLINE_SIGMA_M, _OUTLINE_SIGMA_M / speed_mps
    )
