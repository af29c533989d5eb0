"""Finds the range beyond which things give far fewer returns than they did.

Fog has a soft edge, and can close in so slowly that a wall is lost one metre at a time.
"""

import math

import numpy as np

from masthead.geometry import Floats
from masthead.perception.checks import witnesses as table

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
        present = present[present[:, table.HITS] >= _MIN_HITS]
        rows = np.vstack([present, missing])
        expected = rows[:, table.COUNT] * np.append(np.ones(len(present)), missing[:, table.DUE])
        steps = np.minimum(rows[:, table.RANGE] // _STEP_M, _STEPS - 1).astype(int)
        returns = np.array([np.bincount(steps, each, _STEPS) for each in (expected, rows[:, table.FOUND])])
        self._returns += (returns - self._returns) * -math.expm1(min(self._time_s - time_s, 0.0) / _SMOOTHING_S)
        expected, found = self._returns
        is_dim = found < _DIM_SHARE * expected
        first = np.flatnonzero(~is_dim & (found > _MIN_STEP_RETURNS)).max(initial=-1) + 1
        is_dim[:first] = False
        self.edge_m = float(is_dim.argmax() * _STEP_M) if expected[is_dim].sum() > _MIN_DIM_RETURNS else math.inf
        was_named, self._time_s = self.is_named, time_s
        beyond_m = rows[rows[:, table.RANGE] >= self.edge_m, :2]
        is_wide = len(beyond_m) > 0 and np.ptp(beyond_m, axis=0).max() > _NAMED_WIDTH_M
        if self.edge_m > _NAMED_WITHIN_M or not (is_wide or was_named) or self._clear_s == -math.inf:
            self._clear_s = time_s
