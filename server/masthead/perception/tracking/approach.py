"""What happens if the own boat and a target both keep their velocity."""

import math

import numpy as np

from masthead.geometry import Floats
from masthead.messages import ClosestApproach

_SIGNIFICANT_SIGMAS = 2.0
_OUTLINE_SIGMA_M = 0.5
_MIN_WAY_MPS = 0.2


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
    """When the own boat would run into a shore's outline, measured from the boat. A shore's centre means nothing."""
    speed_mps = math.hypot(*own_mps)
    if speed_mps < _MIN_WAY_MPS:
        return None
    start = outline_m @ (1, 1j) * (own_mps @ (1, -1j)) / speed_mps  # ahead, and to port
    end = np.roll(start, 1)
    crosses = (start.imag > 0) != (end.imag > 0)
    start, end = start[crosses], end[crosses]
    ahead_m = start.real + (end.real - start.real) * start.imag / (start.imag - end.imag)
    if not (ahead_m > 0).any():
        return None
    return ClosestApproach(
        0.0, max(float(ahead_m.min()), 0.0) / speed_mps, _OUTLINE_SIGMA_M, _OUTLINE_SIGMA_M / speed_mps
    )
