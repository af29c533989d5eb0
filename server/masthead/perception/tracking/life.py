"""Whether a target is real, and whether it is still there: in seconds, and in looks that should have seen it."""

import math
from collections.abc import Iterable, Mapping

from masthead.messages import TrackState

_CONFIRMING_SCORE = 2.5
_CONFIRMING_STREAK, _DOUBTED_EXISTENCE = 8, 0.1
_MISS_PENALTY = 0.3
_FAINT_PENALTY_SHARE = 0.7  # of its usual existence: what is barely seen is often missed
_WAVE_LIFE_S = 1.5  # weak evidence must outlast a wave's crest
_STRONG_EXISTENCE = 0.5
_MAX_MISSED_S, _MAX_MISSED_LOOKS = 3.0, 3
_COASTING_AFTER_S, _MAX_UNSEEN_S = 0.25, 8.0
_WELL_KNOWN_S = 40.0


class Life:
    def __init__(self, time_s: float) -> None:
        self.confirmed = False
        self.born_s = self.seen_s = time_s
        """The times of the frames that first and last fed it."""
        self.measured_s = -math.inf
        """When its newest sample was captured. For a late sensor, this is well before `seen_s`."""
        self.seen_by: dict[str, float] = {}
        self._score = self._evidence = 0.0
        self._hits = self._streak = 0
        self._missed_looks: dict[str, int] = {}

    @property
    def faint(self) -> bool:
        return self._evidence < _STRONG_EXISTENCE * self._hits

    def doubt(self) -> None:
        """It lives on, but is no nearer to being confirmed."""
        self._score, self._streak = min(self._score, _CONFIRMING_SCORE / 2), 0

    def hit(self, time_s: float, measured_s: float, sensors: Iterable[str], existence: float) -> None:
        self._hits += 1
        self.measured_s = max(self.measured_s, min(measured_s, time_s))
        self._streak = (self._streak + 1) * (existence >= _DOUBTED_EXISTENCE)
        self._evidence += existence
        self._score += existence
        self.seen_s, self._missed_looks = time_s, {}
        self.seen_by = {name: when_s for name, when_s in self.seen_by.items() if time_s - when_s < _MAX_UNSEEN_S}
        self.seen_by.update(dict.fromkeys(sensors, time_s))
        if (self._score >= _CONFIRMING_SCORE or self._streak >= _CONFIRMING_STREAK) and (
            not self.faint or time_s - self.born_s >= _WAVE_LIFE_S
        ):
            self.confirmed = True

    def miss(self, sensors: list[str]) -> None:
        """They have just looked, have seen it before, and had a clear view."""
        self._score -= min(_MISS_PENALTY, _FAINT_PENALTY_SHARE * self._evidence / self._hits) * bool(sensors)
        for name in sensors:
            self._streak = 0
            self._missed_looks[name] = self._missed_looks.get(name, 0) + 1

    def state(self, time_s: float, periods_s: Mapping[str, float]) -> TrackState | None:
        """None once it is lost."""
        unseen_s = time_s - self.seen_s
        if self.confirmed and time_s - self.measured_s <= _COASTING_AFTER_S:
            return TrackState.CONFIRMED
        slowest_s = max(periods_s[name] for name in self.seen_by)
        if not self.confirmed:
            return TrackState.TENTATIVE if self._score > 0 and unseen_s < max(1.0, 2.5 * slowest_s) else None
        # What was known only briefly is let go sooner. A quick sensor's misses do not outvote a slow one.
        known_s, enough_s = self.seen_s - self.born_s, _MAX_MISSED_LOOKS * slowest_s
        enough_s *= min(1 + known_s / _WELL_KNOWN_S, 2.5)
        missed_s = max((count * periods_s[name] for name, count in self._missed_looks.items()), default=0.0)
        if missed_s > max(min(1 + known_s, _MAX_MISSED_S), enough_s):
            return None
        if unseen_s > max(min(2 + known_s, _MAX_UNSEEN_S), enough_s):
            return None
        coasting = time_s - self.measured_s > max(_COASTING_AFTER_S, 1.5 * slowest_s)
        return TrackState.COASTING if coasting else TrackState.CONFIRMED
