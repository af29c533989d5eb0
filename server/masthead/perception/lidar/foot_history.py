"""Fits a LiDAR's errors to the feet of many scans at once. One sparse scan fits many planes, but all together do not.

A state is the turns about body's x and y, the height, and what to add to the LiDAR's stamps.
"""

import math
from typing import NamedTuple

import numpy as np

from masthead.geometry import Flags, Floats
from masthead.jit import kernel_no_alloc
from masthead.perception.lidar.feet import HIGH, LOW, SHARED, SIGMA, THING, X, Y, credibility, explain
from masthead.perception.lidar.waterline import SHARED_ERROR, height_bias_m

TILT, HEIGHT, CLOCK = slice(0, 2), slice(2, 3), slice(3, 4)
PRIOR_SIGMAS = np.array([math.radians(2), math.radians(2), 0.15, 0.15])
CORRELATED_S = 0.4  # Scans that are closer in time have much the same errors.
_SEARCH_SIGMAS = PRIOR_SIGMAS * (1, 1, 2, 1)
# The columns after a foot's own. From a state, the levers give its water's height, and the run gives how far the boat
# has climbed up that plane since the last scan.
_LEVERS, _RUN, _TIME = THING + 1, THING + 5, THING + 7
_MAX_RUN_S = 1.0
_FEET_PER_S, _FIRST_FEET, _MAX_FEET = 100, 500, 3000
_KEPT_S = 30.0  # After a knock, older feet would outvote the new ones.
_INDEPENDENT_SHARE = 0.1  # of the feet, since scan after scan has them on the same things
_DECISIVE_SIGMAS, _CLOCK_SIGMAS = 3.0, 2.0
_MIN_SPELLS, _MIN_GAIN = 4, 25.0  # The last is in log likelihood.
_MIN_SCAN_GAIN = 0.5  # A scan that fits either plane as well does not show that the boat sailed on this one.
_SOME_SHARE, _MOST_SHARE = 0.25, 0.5  # of the gain
_LEVEL_RAD, _BENEATH_M = math.radians(0.45), 0.25
_ONE_SIDED_RAD = math.radians(0.2)
_ROUNDS, _SEARCH_ROUNDS, _SEARCH_FEET = 2, 10, 300


class Sway(NamedTuple):
    """How the boat moved during a scan."""

    world_from_body: Floats
    rates_radps: Floats
    velocity_mps: Floats
    attitude_sigma_rad: float

    @property
    def design(self) -> Floats:
        """(3, 4): how the water's plane looks for each part of the state that the scan lacked."""
        (xx, xy, _), (yx, yy, _), _ = self.world_from_body.tolist()
        about_x_radps, about_y_radps, _ = self.rates_radps.tolist()
        return np.array([[yx, yy, 0, about_y_radps], [-xx, -xy, 0, -about_x_radps], [0, 0, -1, 0]])


class FootHistory:
    def __init__(self) -> None:
        self._table = np.empty((0, _TIME + 1))
        self._time_s = self._next_s = -math.inf
        self._rng = np.random.default_rng(0)  # The same recording gives the same scenes.

    @property
    def seconds(self) -> int:
        """In how many different seconds it has feet."""
        return len(np.unique(self._table[:, _TIME] // 1))

    @property
    def height_bias_m(self) -> float:
        return height_bias_m(self._table)

    @property
    def tilt_bias_rad(self) -> float:
        """The error that does not average out. It is large if all feet lie to one side."""
        places_m = self._table[:, _LEVERS] + 1j * self._table[:, _LEVERS + 1]
        one_sidedness = abs(np.mean(places_m / np.abs(places_m))) ** 2
        return float(SHARED_ERROR * abs(np.mean(self._table[:, SIGMA] / places_m)) + _ONE_SIDED_RAD * one_sidedness)

    def add(self, time_s: float, feet: Floats, sway: Sway, applied: Floats, heave_m: float) -> None:
        """`feet` are from a scan that had the `applied` state. `heave_m` is a standard deviation."""
        if time_s < self._next_s and len(self._table) > _FIRST_FEET:
            return
        design, run_m = sway.design, sway.velocity_mps * min(time_s - self._time_s, _MAX_RUN_S)
        self._time_s, self._next_s = time_s, time_s + (len(feet) - 0.5) / _FEET_PER_S
        levers, of_scan = feet[:, :2] @ design[:2] + design[2], [*run_m @ design[:2, TILT], time_s]
        rows = np.column_stack([feet, levers, np.tile(of_scan, (len(feet), 1))])
        rows[:, LOW : HIGH + 1] += (levers @ applied)[:, None]
        tilt_m = sway.attitude_sigma_rad * np.hypot(feet[:, X], feet[:, Y])
        rows[:, SIGMA] = np.sqrt(feet[:, SIGMA] ** 2 + tilt_m**2 + heave_m**2)
        self._table = np.vstack([self._table[len(feet) - _MAX_FEET :], rows])
        self.forget(time_s - _KEPT_S)

    def forget(self, before_s: float) -> None:
        if not (is_kept := self._table[:, _TIME] >= before_s).all():
            self._table = self._table[is_kept]

    def fit(self, start: Floats, expected: Floats) -> tuple[Floats, Floats]:
        """The likeliest state and its covariance. Each call also tries one random start, on a sample of the feet."""
        sample = np.ascontiguousarray(self._table[:: 1 + len(self._table) // _SEARCH_FEET])
        found, *_ = _refine(sample, expected + self._rng.normal(0, _SEARCH_SIGMAS), expected, _SEARCH_ROUNDS)
        fits = [_refine(self._table, each, expected, _ROUNDS) for each in (start, found)]
        state, covariance, _ = max(fits, key=lambda each: each[2])
        return state, covariance

    def decides(self, state: Floats, expected: Floats, part: slice) -> bool:
        """Whether the feet show, time after time, that this part of the state is better than the expected one."""
        other, sigmas = state.copy(), PRIOR_SIGMAS.copy()
        other[part], sigmas[part] = expected[part], 1e-6
        other, *_ = _refine(self._table, other, expected, 2 * _ROUNDS, sigmas)
        gains, _ = _gains(self._table, state, other)
        _, spells = np.unique(self._table[:, _TIME] // CORRELATED_S, return_inverse=True)
        by_spell = np.bincount(spells, gains)
        if len(by_spell) < _MIN_SPELLS or gains.sum() < _MIN_GAIN:
            return False
        steadiness = by_spell.mean() / by_spell.std(ddof=1) * math.sqrt(len(by_spell))
        if part is CLOCK:  # It shows only while the boat rolls fast, and no shore can look like it.
            return bool(steadiness > _CLOCK_SIGMAS)
        return steadiness > _DECISIVE_SIGMAS and self._is_water(state, expected)

    def _is_water(self, state: Floats, expected: Floats) -> bool:
        """A beach or a row of branches lies on a plane too. That is not level, and does not stay beneath the boat."""
        change, level = state - expected, expected.copy()
        level[CLOCK] = state[CLOCK]
        table, (gains, is_shared) = self._table, _gains(self._table, state, level)
        if abs(change[2]) < _BENEATH_M:
            _, firsts, scans = np.unique(table[:, _TIME], return_index=True, return_inverse=True)
            runs_m = table[firsts[np.bincount(scans, gains) > _MIN_SCAN_GAIN], _RUN : _RUN + 2]
            if abs(runs_m.sum(axis=0) @ change[TILT]) > 2 * _BENEATH_M:
                return True
        elif math.hypot(*change[TILT]) > _LEVEL_RAD:
            return bool(gains[is_shared].sum() > _MOST_SHARE * gains.sum())
        is_lowered = table[:, _LEVERS:_RUN] @ (state - level) < 0  # Nothing but a wrong plane puts feet too low.
        return bool(gains[is_shared | is_lowered].sum() > _SOME_SHARE * gains.sum())


def _refine(
    table: Floats, state: Floats, expected: Floats, rounds: int, sigmas: Floats = PRIOR_SIGMAS
) -> tuple[Floats, Floats, float]:
    """Expectation-maximization. Returns the state, its covariance, and the log likelihood before the last round."""
    prior, information, evidence = sigmas**-2, np.empty((4, 4)), np.empty(4)
    prior_information, prior_evidence = np.diag(prior), prior * expected
    for _ in range(rounds):
        scored, score = state, _sum_feet(table, state, information, evidence)
        covariance = np.linalg.inv(information + prior_information)
        state = covariance.dot(evidence + prior_evidence)
    return state, covariance, score - float(prior @ (scored - expected) ** 2) / 2


def _gains(table: Floats, state: Floats, other: Floats) -> tuple[Floats, Flags]:
    """How much likelier each foot is with `state`, and whether many things in its scan then stand on the water."""
    feet, levers = table.copy(), table[:, _LEVERS:_RUN]
    feet[:, LOW : HIGH + 1] -= (levers @ other)[:, None]
    gains, is_shared = np.empty(len(table)), np.empty(len(table), np.bool_)
    _compare(feet, levers @ (state - other), math.hypot(*(state - other)[TILT]), gains, is_shared)
    return gains, is_shared


@kernel_no_alloc
def _sum_feet(table: Floats, state: Floats, information: Floats, evidence: Floats) -> float:
    """Fills in the normal equations, and returns the log likelihood."""
    score = 0.0
    for i in range(4):
        evidence[i] = information[i, 0] = information[i, 1] = information[i, 2] = information[i, 3] = 0.0
    for k in range(len(table)):
        levers = table[k, _LEVERS], table[k, _LEVERS + 1], table[k, _LEVERS + 2], table[k, _LEVERS + 3]
        expected = levers[0] * state[0] + levers[1] * state[1] + levers[2] * state[2] + levers[3] * state[3]
        likelihood, weight, water = explain(table, k, expected)
        score += _INDEPENDENT_SHARE * math.log(likelihood)
        for i in range(4):
            pull = _INDEPENDENT_SHARE * weight * levers[i]
            evidence[i] += pull * water
            for j in range(4):
                information[i, j] += pull * levers[j]
    return score


@kernel_no_alloc
def _compare(feet: Floats, waters: Floats, tilt: float, gains: Floats, is_shared: Flags) -> None:
    first = 0
    for k in range(len(feet)):
        gains[k] = math.log(explain(feet, k, waters[k])[0] / explain(feet, k, 0.0)[0])
        if k + 1 == len(feet) or feet[k + 1, _TIME] != feet[k, _TIME]:
            verdict = credibility(feet[first : k + 1], waters[first : k + 1], tilt)
            while first <= k:
                is_shared[first], first = verdict == SHARED, first + 1
