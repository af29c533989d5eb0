"""Decides when a track is confirmed, coasting or lost, from elapsed time and from the scans that missed it."""

import math

import numpy as np

from masthead.geometry import Floats, Ints
from masthead.jit import kernel_no_alloc
from masthead.messages import TrackState
from masthead.messages.limits import MAX_SENSORS
from masthead.perception.records import Rows
from masthead.perception.tracking.measuring import Measurement

LOST = 0
TENTATIVE, CONFIRMED, COASTING = (state.value for state in TrackState)

_CONFIRMING_STREAK, _MIN_STREAK_EXISTENCE = 8, 0.1
_MISS_PENALTY = 0.3
_WEAK_PENALTY_SHARE = 0.7  # of its mean existence, because a weak target is often missed
_WAVE_DURATION_S = 1.5  # weak evidence must last longer than a wave's crest
_STRONG_EXISTENCE = 0.5
_MAX_MISSED_S, _MAX_MISSED_SCANS = 3.0, 3
_COASTING_AFTER_S, _COASTING_AFTER_SCANS, _MAX_UNSEEN_S = 0.25, 1.5, 8.0
_TENTATIVE_UNSEEN_S, _TENTATIVE_UNSEEN_SCANS = 1.0, 2.5
_MATURE_AGE_S, _MAX_MATURITY = 40.0, 2.5


class Lifecycle:
    """A record of one track's life."""

    id = 0
    state = TENTATIVE
    is_confirmed, is_weak = False, False
    created_s = last_hit_s = 0.0
    """The times of the frames with its first and its latest hit."""
    measured_s = -math.inf
    """When its newest sample was captured. For a late sensor, this is well before `last_hit_s`."""
    score = existence_sum = 0.0
    hits = streak = 0
    sensor_bits = 0
    """The sensors that have lately detected it."""
    last_hit_by_sensor_s = np.zeros(MAX_SENSORS)
    missed_scans = np.zeros(MAX_SENSORS, np.int32)


@kernel_no_alloc
def delay_confirmation(life: Lifecycle, confirming_score: float) -> None:
    """Keeps the track, but caps its score and resets its streak so that it is not confirmed yet."""
    life.score, life.streak = min(life.score, confirming_score / 2), 0


@kernel_no_alloc
def record_miss(life: Lifecycle) -> None:
    """Call it once for a frame, however many of its scans missed the track."""
    life.score, life.streak = life.score - min(_MISS_PENALTY, _WEAK_PENALTY_SHARE * life.existence_sum / life.hits), 0


@kernel_no_alloc
def record_hits(
    lifecycles: Rows, rows: Ints, measured: Rows, time_s: float, confirming_score: float, kept_bits: Ints
) -> None:
    """Where a track's sensors change, `kept_bits` gets those that it had and keeps. Elsewhere it gets -1."""
    for k in range(len(rows)):
        life: Lifecycle = lifecycles[rows[k]]
        seen: Measurement = measured[k]
        life.hits, life.streak = life.hits + 1, (life.streak + 1) * (seen.existence >= _MIN_STREAK_EXISTENCE)
        life.last_hit_s, life.measured_s = time_s, max(life.measured_s, min(seen.newest_s, time_s))
        life.existence_sum, life.score = life.existence_sum + seen.existence, life.score + seen.existence
        life.is_weak = life.existence_sum < _STRONG_EXISTENCE * life.hits
        has_enough = life.score >= confirming_score or life.streak >= _CONFIRMING_STREAK
        life.is_confirmed |= has_enough and (not life.is_weak or time_s - life.created_s >= _WAVE_DURATION_S)
        kept = sensor = 0
        while (life.sensor_bits | seen.sensor_bits) >> sensor:
            kept |= (time_s - life.last_hit_by_sensor_s[sensor] < _MAX_UNSEEN_S) << sensor & life.sensor_bits
            if seen.sensor_bits >> sensor & 1:
                life.last_hit_by_sensor_s[sensor] = time_s
            life.missed_scans[sensor], sensor = 0, sensor + 1
        kept_bits[k] = -1 if kept == life.sensor_bits == kept | seen.sensor_bits else kept
        life.sensor_bits = kept | seen.sensor_bits


@kernel_no_alloc
def update_states(lifecycles: Rows, time_s: float, periods_s: Floats) -> None:
    """`periods_s` are each sensor's time between samples."""
    for row in range(len(lifecycles)):
        life: Lifecycle = lifecycles[row]
        slowest_s = missed_s = 0.0
        for sensor in range(len(periods_s)):
            if life.sensor_bits >> sensor & 1:
                slowest_s = max(slowest_s, periods_s[sensor])
                missed_s = max(missed_s, life.missed_scans[sensor] * periods_s[sensor])
        unseen_s = time_s - life.last_hit_s
        age_s = life.last_hit_s - life.created_s
        sample_age_s = time_s - life.measured_s
        # A young track is deleted sooner. Misses by a fast sensor must not delete a track that a slow sensor detects.
        min_timeout_s = _MAX_MISSED_SCANS * slowest_s * min(1 + age_s / _MATURE_AGE_S, _MAX_MATURITY)
        is_gone = missed_s > max(min(1 + age_s, _MAX_MISSED_S), min_timeout_s)
        is_gone |= unseen_s > max(min(2 + age_s, _MAX_UNSEEN_S), min_timeout_s)
        if not life.is_confirmed:
            is_recent = unseen_s < max(_TENTATIVE_UNSEEN_S, _TENTATIVE_UNSEEN_SCANS * slowest_s)
            life.state = TENTATIVE if life.score > 0 and is_recent else LOST
        elif is_gone and sample_age_s > _COASTING_AFTER_S:
            life.state = LOST
        else:
            life.state = (
                COASTING if sample_age_s > max(_COASTING_AFTER_S, _COASTING_AFTER_SCANS * slowest_s) else CONFIRMED
            )
