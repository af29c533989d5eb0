"""What happens if the own boat and a target both keep their velocity."""

import math

import numpy as np

from masthead.geometry import Floats
from masthead.messages import ClosestApproach

_SIGNIFICANT_SIGMAS = 2.0
_OUTLINE_SIGMA_M = 0.5
_MIN_WAY_MPS = 0.2
_NEARER_SHARE = 0.7


def closest_approach(offset_m: Floats, relative_mps: Floats, covariance: Floats) -> ClosestApproach | None:
    """Centre to centre. None unless it is closing by more than the error in its velocity."""
    closing_m2ps = -float(offset_m @ relative_mps)
    if closing_m2ps <= _SIGNIFICANT_SIGMAS * math.sqrt(offset_m @ covariance[2:, 2:] @ offset_m):
        return None
    speed_mps = math.hypot(*relative_mps)
    time_s, (ax, ay) = closing_m2ps / speed_mps**2, (relative_mps / speed_mps).tolist()
    miss_m = float(offset_m[1] * ax - offset_m[0] * ay)
    # Each is linearized in the position and the velocity.
    of_miss = np.array([-ay, ax, -ay * time_s, ax * time_s])
    of_time = (
        np.array([ax, ay, ax * time_s - ay * miss_m / speed_mps, ay * time_s + ax * miss_m / speed_mps]) / speed_mps
    )
    return ClosestApproach(abs(miss_m), time_s, *(math.sqrt(row @ covariance @ row) for row in (of_miss, of_time)))


def landfall(outline_m: Floats, own_mps: Floats) -> ClosestApproach | None:
    """To a shore's outline, measured from the boat, since its centre means nothing. None if it comes no nearer."""
    speed_mps = math.hypot(*own_mps)
    if speed_mps < _MIN_WAY_MPS:
        return None
    start = outline_m @ (1, 1j) * (own_mps @ (1, -1j)) / speed_mps  # ahead, and to port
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
