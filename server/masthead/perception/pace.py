"""Whether a sensor has slowed down."""

import math
from collections import deque

_SLOW_RATIO, _RECOVERED_RATIO = 2.0, 1.5
_INTERVALS = 9
_SPELL_S, _SPELLS = 1.0, 3  # a rate counts as usual once kept up this long, which no burst after a hiccup is
_FORGETTING_S = 600.0  # so that a rate that was changed on purpose becomes the usual one


class Pace:
    def __init__(self, stated_hz: float | None) -> None:
        self.usual_s = 1 / stated_hz if stated_hz else math.inf
        self._learns = not stated_hz
        self._intervals_s: deque[float] = deque(maxlen=_INTERVALS)
        self._spells_s: deque[float] = deque(maxlen=_SPELLS)
        self._spell_s, self._spell_count = 0.0, 0

    def add(self, interval_s: float) -> None:
        self._intervals_s.append(interval_s)
        self._spell_s, self._spell_count = self._spell_s + interval_s, self._spell_count + 1
        if self._learns and self._spell_s >= _SPELL_S - 1e-6:
            self._spells_s.append(self._spell_s / self._spell_count)
            if len(self._spells_s) == _SPELLS:
                self.usual_s = min(self.usual_s * (1 + self._spell_s / _FORGETTING_S), max(self._spells_s))
            self._spell_s, self._spell_count = 0.0, 0

    @property
    def lately_s(self) -> float:
        """The mean interval, less the longest: one gap is lateness, not slowness."""
        return (sum(self._intervals_s) - max(self._intervals_s)) / (_INTERVALS - 1)

    def is_slow(self, shortest_s: float, was_slow: bool) -> bool:
        """`shortest_s` is the least interval that could have been seen."""
        ratio = _RECOVERED_RATIO if was_slow else _SLOW_RATIO
        return len(self._intervals_s) == _INTERVALS and self.lately_s > max(self.usual_s, shortest_s) * ratio
