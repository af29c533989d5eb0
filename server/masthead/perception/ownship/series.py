"""A time series that keeps the last few seconds of samples.

It is mostly asked for one time's values, which plain floats give far more quickly than arrays do.
"""

import operator
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from masthead.geometry import Floats

_KEEP_S = 4.0  # a sample may lie 2 s before its frame, and the last frame before that
_MAX_SAMPLES = 8192


class Interpolator(NamedTuple):
    """Interpolates between samples, and extrapolates at `rate` for up to `hold_s` beyond them."""

    times_s: Sequence[float]
    rows: Sequence[Sequence[float]]
    rate: Sequence[float]
    hold_s: float = 0.0
    offset: Sequence[float] = ()
    """Added to the values, if it is given."""

    def __call__(self, times_s: Floats) -> Floats:
        """The values (k, n) at times (n,)."""
        early_s, late_s = self.times_s[0] - self.hold_s, self.times_s[-1] + self.hold_s
        first = max(bisect_right(self.times_s, float(times_s.min())) - 1, 0)
        stop = bisect_left(self.times_s, float(times_s.max())) + 1
        # Only the samples round these times are needed. Two more knots carry the extrapolation.
        knots_s = np.array([early_s, *self.times_s[first:stop], late_s])
        knots = np.array([self._beyond(0, -self.hold_s), *self.rows[first:stop], self._beyond(-1, self.hold_s)])
        if self.offset:
            knots += self.offset
        return np.array([np.interp(times_s, knots_s, column) for column in knots.T])

    def single(self, time_s: float) -> list[float]:
        """The values at one time."""
        times_s, rows, _, hold_s, offset = self
        after = bisect_right(times_s, time_s)
        if 0 < after < len(times_s):
            since_s, step_s = time_s - times_s[after - 1], times_s[after] - times_s[after - 1]
            values = [(b - a) / step_s * since_s + a for a, b in zip(rows[after - 1], rows[after], strict=True)]
        else:
            end = -1 if after else 0
            values = self._beyond(end, min(max(time_s - times_s[end], -hold_s), hold_s))
        return list(map(operator.add, values, offset)) if offset else values

    def _beyond(self, end: int, beyond_s: float) -> list[float]:
        return [value + per_s * beyond_s for value, per_s in zip(self.rows[end], self.rate, strict=True)]


class Series:
    """Interpolates between samples, and extrapolates at the latest rate for up to `hold_s` beyond them."""

    def __init__(self, hold_s: float, rate_window_s: float) -> None:
        self._hold_s = hold_s
        self._rate_window_s = rate_window_s
        self._times_s: list[float] = []
        self._rows: list[tuple[float, ...]] = []

    def __len__(self) -> int:
        return len(self._rows)

    @property
    def first_s(self) -> float:
        """The time of the oldest sample. Those from before a gap are not kept."""
        return self._times_s[0]

    @property
    def last_s(self) -> float:
        return self._times_s[-1]

    @property
    def latest(self) -> tuple[float, ...]:
        """The last sample's values."""
        return self._rows[-1]

    def add(self, time_s: float, *values: float) -> None:
        times_s = self._times_s
        if times_s and time_s <= times_s[-1]:
            return
        stale_count = len(times_s)  # Nothing is interpolated across a gap.
        if self.covers(time_s):
            old_count = min(bisect_left(times_s, time_s - _KEEP_S), len(times_s) - 2)
            stale_count = max(old_count, len(times_s) + 1 - _MAX_SAMPLES, 0)
        del times_s[:stale_count], self._rows[:stale_count]
        times_s.append(time_s)
        self._rows.append(values)

    def cut(self, from_s: float) -> None:
        """Drops the samples from this time on."""
        kept_count = bisect_left(self._times_s, from_s)
        del self._times_s[kept_count:], self._rows[kept_count:]

    def shift(self, *by: float) -> None:
        """Adds to the values of all samples."""
        self._rows = [tuple(map(operator.add, values, by)) for values in self._rows]

    def covers(self, time_s: float) -> bool:
        times_s = self._times_s
        return bool(times_s) and times_s[0] - self._hold_s <= time_s <= times_s[-1] + self._hold_s

    def rate(self) -> list[float]:
        """The change per second over the last `rate_window_s`. Zero until there are two samples."""
        first = max(bisect_right(self._times_s, self.last_s - self._rate_window_s) - 1, 0)
        span_s = max(self.last_s - self._times_s[first], 1e-9)
        return [(last - value) / span_s for value, last in zip(self._rows[first], self.latest, strict=True)]

    def at(self, time_s: float, rate: Sequence[float] | None = None) -> list[float]:
        """The values at a time. `rate` is a measured rate to extrapolate with."""
        return Interpolator(self._times_s, self._rows, rate or self.rate(), self._hold_s).single(time_s)

    def snapshot(self, rate: Sequence[float] | None = None) -> Interpolator:
        """A copy that does not change with later samples, so that another thread may use it."""
        return Interpolator(self._times_s.copy(), self._rows.copy(), rate or self.rate(), self._hold_s)
