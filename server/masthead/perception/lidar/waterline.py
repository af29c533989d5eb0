"""Fits the water's plane to the feet of one scan.

A plane is (slope in x, slope in y, height beneath the scanner), over the one that was expected.
"""

import math
from typing import NamedTuple

import numpy as np

from masthead.geometry import Floats, Ints
from masthead.jit import kernel
from masthead.perception.lidar.feet import CREDIBLE, MIN_FEET, SIGMA, X, Y, credibility, explain, number_things

_HEAVE_SIGMA_M, _WIDE_SIGMA_RAD = 0.3, math.radians(5)
SHARED_ERROR = 0.6  # of a foot's sigma
_CLEAR_SHARE, _MOST_IN_A_ROW = 0.25, 9
_TRIALS, _ROUNDS = 60, 6
_DOUBTFUL, _DECISIVE, _MIN_DECISIVE_FEET = 7.0, 10.0, 5  # in log likelihood; any three feet lie on some plane


class Waterline(NamedTuple):
    plane: Floats
    height_sigma_m: float
    is_clear: bool
    """Many feet lie on the plane."""
    is_unexpected: bool
    """A plane far from the expected one is decisively better."""
    doubt_rad: float
    """The tilt of another plane that is much better, if there is one. It may rest on few things."""


def fit_waterline(feet: Floats, tilt_sigma_rad: float) -> Waterline | None:
    if len(feet) < MIN_FEET:
        return None
    narrow, wide = (
        1 / np.square([s, s, _HEAVE_SIGMA_M]) for s in (tilt_sigma_rad, max(tilt_sigma_rad, _WIDE_SIGMA_RAD))
    )
    expected, free = _refine(feet, np.zeros(3), narrow), _refine(feet, _search(feet, wide), wide)
    things, doubt_rad, is_unexpected = number_things(feet), 0.0, False
    gain = _score(feet, free[0], wide, np.ones(len(feet))) - _score(feet, expected[0], narrow, np.ones(len(feet)))
    if gain > _DOUBTFUL and len(feet) >= _MIN_DECISIVE_FEET and _is_credible(feet, things, free[0]):
        votes = np.minimum(np.bincount(things)[things], _MOST_IN_A_ROW) ** -0.5  # Feet on one thing are wrong together.
        is_unexpected = _score(feet, free[0], wide, votes) - _score(feet, expected[0], narrow, votes) > _DECISIVE
        doubt_rad = math.hypot(*free[0][:2])
    elif not _is_credible(feet, things, _solve(expected[1], expected[2], wide)):
        return None
    plane, information, _ = free if is_unexpected else expected

    variance_m2 = np.linalg.inv(information + np.diag(wide if is_unexpected else narrow))[2, 2]
    is_clear = bool(information[2, 2] > _CLEAR_SHARE * np.sum(feet[:, SIGMA] ** -2))
    return Waterline(plane, math.sqrt(variance_m2 + height_bias_m(feet) ** 2), is_clear, is_unexpected, doubt_rad)


def height_bias_m(feet: Floats) -> float:
    """The error that does not average out, since one row of beams ends at one height all along a wall."""
    return SHARED_ERROR / math.sqrt(np.mean(feet[:, SIGMA] ** -2))


def _is_credible(feet: Floats, things: Ints, plane: Floats) -> bool:
    return credibility(feet, things, feet[:, :2] @ plane[:2] + plane[2], math.hypot(*plane[:2])) >= CREDIBLE


@kernel
def _explain(feet: Floats, k: int, plane: Floats) -> tuple[float, float, float]:
    return explain(feet, k, plane[0] * feet[k, X] + plane[1] * feet[k, Y] + plane[2])


@kernel
def _score(feet: Floats, plane: Floats, prior: Floats, votes: Floats) -> float:
    score = -(prior[0] * plane[0] ** 2 + prior[1] * plane[1] ** 2 + prior[2] * plane[2] ** 2) / 2
    for k in range(len(feet)):
        score += votes[k] * math.log(_explain(feet, k, plane)[0])
    return float(score)


@kernel
def _add_foot(information: Floats, evidence: Floats, x: float, y: float, water: float, weight: float) -> None:
    lever = (x, y, 1.0)
    for i in range(3):
        evidence[i] += weight * lever[i] * water
        for j in range(3):
            information[i, j] += weight * lever[i] * lever[j]


@kernel
def _solve(information: Floats, evidence: Floats, prior: Floats) -> Floats:
    """Cramer's rule, since Numba's `solve` is slow to compile."""
    a, d, f = information[0, 0] + prior[0], information[1, 1] + prior[1], information[2, 2] + prior[2]
    b, c, e, (u, v, w) = information[0, 1], information[0, 2], information[1, 2], evidence
    xx, xy, xz, yy, yz, zz = d * f - e * e, c * e - b * f, b * e - c * d, a * f - c * c, b * c - a * e, a * d - b * b
    plane: Floats = np.array([xx * u + xy * v + xz * w, xy * u + yy * v + yz * w, xz * u + yz * v + zz * w])
    return plane / float(a * xx + b * xy + c * xz)


@kernel
def _search(feet: Floats, prior: Floats) -> Floats:
    """RANSAC. Every other trial takes the water for a mirror."""
    best, best_score, seed = np.zeros(3), -np.inf, 1  # The same scan gives the same plane.
    information, evidence, votes = np.zeros((3, 3)), np.zeros(3), np.ones(len(feet))
    for trial in range(_TRIALS):
        information[:], evidence[:] = 0, 0
        for _ in range(3):
            seed = seed * 48271 % 2147483647
            x, y, low, high, gap, sigma = feet[seed % len(feet)]
            water = (low + high) / 2 if trial % 2 else low - gap / 2
            _add_foot(information, evidence, x, y, water, 1 / sigma**2)
        plane = _solve(information, evidence, prior)
        score = _score(feet, plane, prior, votes)
        if score > best_score:
            best, best_score = plane, score
    return best


@kernel
def _refine(feet: Floats, plane: Floats, prior: Floats) -> tuple[Floats, Floats, Floats]:
    """Expectation-maximization. Returns the plane, and the feet's information and evidence."""
    information, evidence = np.zeros((3, 3)), np.zeros(3)
    for _ in range(_ROUNDS):
        information[:], evidence[:] = 0, 0
        for k in range(len(feet)):
            _, weight, water = _explain(feet, k, plane)
            _add_foot(information, evidence, feet[k, 0], feet[k, 1], water, weight)
        plane = _solve(information, evidence, prior)
    return plane, information, evidence
