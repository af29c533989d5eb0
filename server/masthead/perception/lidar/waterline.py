"""Fits the water's plane to the feet of one scan.

A plane is (slope in x, slope in y, height beneath the scanner), over the one that was expected.
"""

import math
from typing import NamedTuple

import numpy as np

from masthead.geometry import Floats
from masthead.jit import kernel_no_alloc, subroutine
from masthead.perception.lidar.feet import CREDIBLE, GAP, HIGH, LOW, MIN_FEET, SIGMA, THING, X, Y, credibility, explain

_HEAVE_SIGMA_M, _WIDE_SIGMA_RAD = 0.3, math.radians(5)
SHARED_ERROR = 0.6  # of a foot's sigma
_CLEAR_SHARE, _MOST_IN_A_ROW = 0.25, 9
_BRIDGE_M = 2.0  # A lower thing may lie half under a wrong plane by chance.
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


class _Prior(NamedTuple):
    """One over the variance of each slope, and of the height."""

    tilt: float
    height: float


def fit_waterline(feet: Floats, tilt_sigma_rad: float) -> Waterline | None:
    if len(feet) < MIN_FEET:
        return None
    narrow, wide = (
        _Prior(each**-2, _HEAVE_SIGMA_M**-2) for each in (tilt_sigma_rad, max(tilt_sigma_rad, _WIDE_SIGMA_RAD))
    )
    (expected, free), (expected_sums, free_sums) = np.zeros((2, 3)), np.empty((2, 3, 4))
    _search(feet, *wide, free_sums, free)
    _refine(feet, *narrow, expected_sums, expected)
    _refine(feet, *wide, free_sums, free)

    def gain(votes: Floats) -> float:
        return _score(feet, free, *wide, votes) - _score(feet, expected, *narrow, votes)

    doubt_rad, is_unexpected = 0.0, False
    is_better = len(feet) >= _MIN_DECISIVE_FEET and gain(np.ones(len(feet))) > _DOUBTFUL
    if is_better and _is_credible(feet, *free.tolist()) and not _follows_mirror_image(feet, free):
        things = feet[:, THING].astype(int)  # Feet on one thing are wrong together.
        is_unexpected = gain(np.minimum(np.bincount(things)[things], _MOST_IN_A_ROW) ** -0.5) > _DECISIVE
        doubt_rad = math.hypot(*free[:2])
    elif not _is_credible(feet, *_solve(expected_sums, *wide)[:3]):
        return None
    plane, sums, prior = (free, free_sums, wide) if is_unexpected else (expected, expected_sums, narrow)

    height_sigma_m = math.sqrt(_solve(sums, *prior)[3] + (bias_m := height_bias_m(feet)) ** 2)
    is_clear = bool(sums[2, 2] > _CLEAR_SHARE * len(feet) * (SHARED_ERROR / bias_m) ** 2)
    return Waterline(plane, height_sigma_m, is_clear, is_unexpected, doubt_rad)


def height_bias_m(feet: Floats) -> float:
    """The error that does not average out, since one row of beams ends at one height all along a wall."""
    per_m = 1 / feet[:, SIGMA]
    return SHARED_ERROR / math.sqrt(per_m.dot(per_m) / len(feet))


def _is_credible(feet: Floats, slope_x: float, slope_y: float, height_m: float) -> bool:
    waters_m = slope_x * feet[:, X] + slope_y * feet[:, Y] + height_m
    return credibility(feet, waters_m, math.hypot(slope_x, slope_y)) >= CREDIBLE


def _follows_mirror_image(feet: Floats, plane: Floats) -> bool:
    """Whether the plane only runs through the image of a bridge's deck, which calm water shows as deep as it is high.

    A wrong tilt would lower each foot by another amount, and would not put a tall thing's middle on the water.
    """
    tallest, errors_m = feet[:, HIGH].argmax(), feet[:, GAP] / 2 + 2 * feet[:, SIGMA]
    is_image = np.abs(feet[:, LOW] + feet[tallest, HIGH]) < errors_m
    is_lowered = np.maximum(feet[:, [X, Y]] @ plane[:2] + plane[2], feet[:, LOW]) < -errors_m
    is_mirrored = feet[tallest, HIGH] > _BRIDGE_M and is_image[tallest]
    return bool(is_mirrored and is_lowered.any() and is_image[is_lowered].all())


@kernel_no_alloc
def _score(feet: Floats, plane: Floats, tilt_prior: float, height_prior: float, votes: Floats) -> float:
    a, b, c = plane[0], plane[1], plane[2]
    score = -(tilt_prior * (a * a + b * b) + height_prior * c * c) / 2
    for k in range(len(feet)):
        score += votes[k] * math.log(explain(feet, k, a * feet[k, X] + b * feet[k, Y] + c)[0])
    return float(score)


@subroutine
def _clear(sums: Floats) -> None:
    for i in range(3):
        for j in range(4):
            sums[i, j] = 0.0


@subroutine
def _add_foot(sums: Floats, x: float, y: float, water: float, weight: float) -> None:
    """`sums` are the normal equations: the information matrix, and the evidence as a fourth column."""
    terms = (x, y, 1.0, water)
    for i in range(3):
        for j in range(4):
            sums[i, j] += weight * terms[i] * terms[j]


@kernel_no_alloc
def _solve(sums: Floats, tilt_prior: float, height_prior: float) -> tuple[float, float, float, float]:
    """The plane and the variance of its height, by Cramer's rule."""
    a, d, f = sums[0, 0] + tilt_prior, sums[1, 1] + tilt_prior, sums[2, 2] + height_prior
    b, c, e, u, v, w = sums[0, 1], sums[0, 2], sums[1, 2], sums[0, 3], sums[1, 3], sums[2, 3]
    xx, xy, xz, yy, yz, zz = d * f - e * e, c * e - b * f, b * e - c * d, a * f - c * c, b * c - a * e, a * d - b * b
    scale = 1 / (a * xx + b * xy + c * xz)
    u, v, w = scale * u, scale * v, scale * w
    return xx * u + xy * v + xz * w, xy * u + yy * v + yz * w, xz * u + yz * v + zz * w, scale * zz


@kernel_no_alloc
def _search(feet: Floats, tilt_prior: float, height_prior: float, sums: Floats, plane: Floats) -> None:
    """RANSAC. Every other trial takes the water for a mirror."""
    best_score, seed = -np.inf, 1  # The same scan gives the same plane.
    for trial in range(_TRIALS):
        _clear(sums)
        for _ in range(3):
            seed = seed * 48271 % 2147483647
            foot = feet[seed % len(feet)]
            water = (foot[LOW] + foot[HIGH]) / 2 if trial % 2 else foot[LOW] - foot[GAP] / 2
            _add_foot(sums, foot[X], foot[Y], water, 1 / (foot[SIGMA] * foot[SIGMA]))
        a, b, c, _ = _solve(sums, tilt_prior, height_prior)
        likelihood = 1.0  # The feet of one scan are too few for their product to underflow.
        for k in range(len(feet)):
            likelihood *= explain(feet, k, a * feet[k, X] + b * feet[k, Y] + c)[0]
        score = math.log(likelihood) - (tilt_prior * (a * a + b * b) + height_prior * c * c) / 2
        if score > best_score:
            plane[0], plane[1], plane[2], best_score = a, b, c, score


@kernel_no_alloc
def _refine(feet: Floats, tilt_prior: float, height_prior: float, sums: Floats, plane: Floats) -> None:
    """Improves the plane by expectation-maximization, and leaves its last normal equations in `sums`."""
    for _ in range(_ROUNDS):
        _clear(sums)
        for k in range(len(feet)):
            _, weight, water = explain(feet, k, plane[0] * feet[k, X] + plane[1] * feet[k, Y] + plane[2])
            _add_foot(sums, feet[k, X], feet[k, Y], water, weight)
        plane[0], plane[1], plane[2], _ = _solve(sums, tilt_prior, height_prior)
