"""Decides when a track is confirmed, coasting or lost, from elapsed time and from the scans that missed it."""

import math
from collections.abc import Iterable, Mapping

from masthead.messages import TrackState

_CONFIRMING_STREAK, _MIN_STREAK_EXISTENCE = 8, 0.1
_MISS_PENALTY = 0.3
_WEAK_PENALTY_SHARE = 0.7  # of its mean existence, because a weak target is often missed
_WAVE_DURATION_S = 1.5  # weak evidence must last longer than a wave's crest
_STRONG_EXISTENCE = 0.5
_MAX_MISSED_S, _MAX_MISSED_SCANS = 3.0, 3
_COASTING_AFTER_S, _MAX_UNSEEN_S = 0.25, 8.0
_MATURE_AGE_S = 40.0


class Lifecycle:
    def __init__(self, time_s: float, confirming_score: float) -> None:
        self.confirmed, self._confirming_score = False, confirming_score
        self.created_s = self.last_hit_s = time_s
        """The times of the frames with its first and its latest hit."""
        self.measured_s = -math.inf
        """When its newest sample was captured. For a late sensor, this is well before `last_hit_s`."""
        self.last_hit_by_sensor: dict[str, float] = {}
        self._score = self._existence_sum = 0.0
        self._hits = self._streak = 0
        self._missed_scans: dict[str, int] = {}

    @property
    def is_weak(self) -> bool:
        return self._existence_sum < _STRONG_EXISTENCE * self._hits

    def delay_confirmation(self) -> None:
        """Keeps the track, but caps its score and resets its streak so that it is not confirmed yet."""
        self._score, self._streak = min(self._score, self._confirming_score / 2), 0

    def hit(self, time_s: float, measured_s: float, sensors: Iterable[str], existence: float) -> None:
        self._hits += 1
        self.measured_s = max(self.measured_s, min(measured_s, time_s))
        self._streak = (self._streak + 1) * (existence >= _MIN_STREAK_EXISTENCE)
        self._existence_sum += existence
        self._score += existence
        self.last_hit_s, self._missed_scans = time_s, {}
        self.last_hit_by_sensor = {
            name: when_s for name, when_s in self.last_hit_by_sensor.items() if time_s - when_s < _MAX_UNSEEN_S
        }
        self.last_hit_by_sensor.update(dict.fromkeys(sensors, time_s))
        if (self._score >= self._confirming_score or self._streak >= _CONFIRMING_STREAK) and (
            not self.is_weak or time_s - self.created_s >= _WAVE_DURATION_S
        ):
            self.confirmed = True

    def miss(self, sensors: list[str]) -> None:
        """Records a miss by each of `sensors`, which detected the target before and just had a clear view of it."""
        self._score -= min(_MISS_PENALTY, _WEAK_PENALTY_SHARE * self._existence_sum / self._hits) * bool(sensors)
        for name in sensors:
            self._streak = 0
            self._missed_scans[name] = self._missed_scans.get(name, 0) + 1

    def state(self, time_s: float, periods_s: Mapping[str, float]) -> TrackState | None:
        """The track's state, or None once it is lost."""
        unseen_s = time_s - self.last_hit_s
        if self.confirmed and time_s - self.measured_s <= _COASTING_AFTER_S:
            return TrackState.CONFIRMED
        slowest_s = max(periods_s[name] for name in self.last_hit_by_sensor)
        if not self.confirmed:
            return TrackState.TENTATIVE if self._score > 0 and unseen_s < max(1.0, 2.5 * slowest_s) else None
        # A young track is deleted sooner. Misses by a fast sensor must not delete a track that a slow sensor detects.
        age_s, min_timeout_s = self.last_hit_s - self.created_s, _MAX_MISSED_SCANS * slowest_s
        min_timeout_s *= min(1 + age_s / _MATURE_AGE_S, 2.5)
        missed_s = max((count * periods_s[name] for name, count in self._missed_scans.items()), default=0.0)
        if missed_s > max(min(1 + age_s, _MAX_MISSED_S), min_timeout_s):
            return None
        if unseen_s > max(min(2 + age_s, _MAX_UNSEEN_S), min_timeout_s):
            return None
        coasting = time_s - self.measured_s > max(_COASTING_AFTER_S, 1.5 * slowest_s)
        return TrackState.COASTING if coasting else TrackState.CONFIRMED
