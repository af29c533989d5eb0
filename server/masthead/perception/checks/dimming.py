"""Finds the range beyond which things give far fewer returns than they did.

Fog has a soft edge, and can close in so slowly that a wall is lost one metre at a time.
"""

import math

import numpy as np

from masthead.geometry import Floats
from masthead.jit import kernel_no_alloc
from masthead.perception.checks.witnesses import COUNT, DUE, FOUND, HITS, RANGE

_STEP_M, _STEPS = 4.0, 16
_SMOOTHING_S, _NAMED_AFTER_S = 0.4, 1.0
_DIM_SHARE = 0.4
_MIN_HITS = 12  # A newer witness may never have been seen in clear air.
_MIN_STEP_RETURNS, _MIN_DIM_RETURNS = 8.0, 40.0
_NAMED_WIDTH_M = 20.0  # One boat can seem to fade as it turns.
_NAMED_WITHIN_M = 40.0  # Further off, dark things fade in clear air too.


class Dimming:
    def __init__(self) -> None:
        self.edge_m = math.inf
        self._returns = np.zeros((2, _STEPS))  # expected and found
        self._time_s = self._clear_s = -math.inf

    @property
    def is_named(self) -> bool:
        return self._time_s - self._clear_s > _NAMED_AFTER_S

    def update(self, time_s: float, present: Floats, missing: Floats) -> None:
        share = -math.expm1(min(self._time_s - time_s, 0.0) / _SMOOTHING_S)
        self.edge_m = _find_edge(present, missing, share, self._returns)
        was_named, self._time_s = self.is_named, time_s
        is_dim = self.edge_m <= _NAMED_WITHIN_M and (was_named or self._is_wide(present, missing))
        if not is_dim or self._clear_s == -math.inf:
            self._clear_s = time_s

    def _is_wide(self, present: Floats, missing: Floats) -> bool:
        rows = np.vstack([present[present[:, HITS] >= _MIN_HITS], missing])
        beyond_m = rows[rows[:, RANGE] >= self.edge_m, :2]
        return bool(len(beyond_m) > 0 and np.ptp(beyond_m, axis=0).max() > _NAMED_WIDTH_M)


@kernel_no_alloc
def _find_edge(present: Floats, missing: Floats, share: float, returns: Floats) -> float:
    """Moves the smoothed returns this share of the way to the scan's. Gives the range from which they are dim."""
    expected, found = returns[0], returns[1]
    for step in range(_STEPS):
        expected[step], found[step] = (1 - share) * expected[step], (1 - share) * found[step]
    for k in range(len(present)):
        step, weight = min(int(present[k, RANGE] / _STEP_M), _STEPS - 1), share * (present[k, HITS] >= _MIN_HITS)
        expected[step] += weight * present[k, COUNT]
        found[step] += weight * present[k, FOUND]
    for k in range(len(missing)):
        expected[min(int(missing[k, RANGE] / _STEP_M), _STEPS - 1)] += share * missing[k, COUNT] * missing[k, DUE]
    edge, dim_returns = np.inf, 0.0
    for step in range(_STEPS - 1, -1, -1):  # inwards, as far as a step that is seen well
        if found[step] < _DIM_SHARE * expected[step]:
            edge, dim_returns = step * _STEP_M, dim_returns + expected[step]
        elif found[step] > _MIN_STEP_RETURNS:
            break
    return edge if dim_returns > _MIN_DIM_RETURNS else np.inf
