"""A time series that keeps the last few seconds of samples."""

import copy
import operator
from collections import deque

import numpy as np
from numpy.typing import ArrayLike

from masthead.geometry import Floats

_KEEP_S = 4.0  # a sample may lie 2 s before its frame, and the last frame before that
_MAX_SAMPLES = 8192


class Series:
    """Interpolates between samples, and extrapolates at the latest rate for up to `hold_s` beyond them."""

    def __init__(self, hold_s: float, rate_window_s: float) -> None:
        self._hold_s = hold_s
        self._rate_window_s = rate_window_s
        self._rows: deque[tuple[float, ...]] = deque(maxlen=_MAX_SAMPLES)
        self._table: Floats | None = None

    def __len__(self) -> int:
        return len(self._rows)

    @property
    def latest(self) -> tuple[float, ...]:
        """The last sample's time, then its values."""
        return self._rows[-1]

    def add(self, time_s: float, *values: float) -> None:
        if self._rows and time_s <= self.latest[0]:
            return
        if not self.covers(time_s):  # never interpolate across a gap
            self._rows.clear()
        while len(self._rows) > 2 and self._rows[0][0] < time_s - _KEEP_S:
            self._rows.popleft()
        self._rows.append((time_s, *values))
        self._table = None

    def cut(self, from_s: float) -> None:
        """Drops the samples from this time on."""
        while self._rows and self.latest[0] >= from_s:
            self._rows.pop()
        self._table = None

    def shift(self, *by: float) -> None:
        """Adds to the values of all samples."""
        rows = [(time_s, *map(operator.add, values, by)) for time_s, *values in self._rows]
        self._rows, self._table = deque(rows, _MAX_SAMPLES), None

    @property
    def first_s(self) -> float:
        """The time of the oldest sample. Those from before a gap are not kept."""
        return self._rows[0][0]

    def snapshot(self) -> "Series":
        """A copy whose `at` and `rate` do not change with later samples, so that another thread may use them."""
        self._as_table()
        return copy.copy(self)

    def covers(self, time_s: float) -> bool:
        return bool(self._rows) and self.first_s - self._hold_s <= time_s <= self.latest[0] + self._hold_s

    def rate(self) -> Floats:
        """The change per second over the last `rate_window_s`. Zero until there are two samples."""
        table = self._as_table()
        first = max(0, int(np.searchsorted(table[0], table[0, -1] - self._rate_window_s, "right")) - 1)
        return (table[1:, -1] - table[1:, first]) / max(float(table[0, -1] - table[0, first]), 1e-9)

    def at(self, times_s: ArrayLike, rate: Floats | None = None) -> Floats:
        """The values (k, n) at times (n,). `rate` is a measured rate to extrapolate with."""
        table, times = self._as_table(), np.atleast_1d(times_s)
        beyond_s = np.clip(times - np.clip(times, table[0, 0], table[0, -1]), -self._hold_s, self._hold_s)
        values: Floats = np.array([np.interp(times, table[0], column) for column in table[1:]])
        if beyond_s.any():
            values += np.outer(self.rate() if rate is None else rate, beyond_s)
        return values

    def _as_table(self) -> Floats:
        if self._table is None:
            self._table = np.ascontiguousarray(np.array(self._rows).T)
        return self._table
