"""Each track's risk of collision: its least clearance from the own boat, and a level with hysteresis."""

import cmath
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from masthead.geometry import Flags, Floats, Ints
from masthead.jit import kernel_no_alloc
from masthead.messages import OwnShip, Rig, RiskLevel
from masthead.perception.config import PerceptionConfig
from masthead.perception.records import Rows
from masthead.perception.tracking.outlines import Polygons
from masthead.perception.vectors import Vectors, as_vectors, cross, dot, norm, square_to_segment

_MIN_HALF_BEAM_M = 0.75
_SMOOTHING_S = 1.0  # Waves swing the own velocity by degrees, which is metres at a minute's distance.
_RAISE_AFTER_S, _AT_ONCE_WITHIN_S, _LOWER_AFTER_S, _LOWER_MARGIN = 0.45, 8.0, 3.0, 1.25
_STILL_CAUTION_SHARE = 0.3  # A thing at rest cannot turn towards us, so it may be passed closer.
_CLOSING_M, _SAME_M = 0.5, 0.1
_DRIFTING_MPS, _NOISE_MPS = 0.25, 0.1  # What is faster than the first is under way.
_SEARCH_STEPS, _TIME_STEP_S = 22, 0.05
_NONE, _CAUTION, _ALARM = RiskLevel.NONE.value, RiskLevel.CAUTION.value, RiskLevel.ALARM.value


@dataclass(frozen=True)
class OwnHull:
    """The own boat as all points within `radius_m` of its keel line, in body."""

    keel_m: Floats  # (2, 2)
    radius_m: float

    @staticmethod
    def of(rig: Rig | None) -> "OwnHull":
        """It holds the rig's hull boxes and its sensors."""
        (stern_m, right_m, _), (bow_m, left_m, _) = rig.extent_m if rig else np.zeros((2, 3))
        keel_m = np.array([[stern_m, (right_m + left_m) / 2], [bow_m, (right_m + left_m) / 2]])
        return OwnHull(keel_m, max((left_m - right_m) / 2, _MIN_HALF_BEAM_M))


class LevelMemory:
    """A record of one track's level, and since when its clearance has called for another."""

    level = _NONE
    differs_since_s = math.inf


class Risks(NamedTuple):
    """The fields of `Risk`, for many tracks."""

    levels: Ints
    clearances_m: Floats
    times_s: Floats
    urgencies: Floats


class RiskAssessor:
    def __init__(self, config: PerceptionConfig, hull: OwnHull) -> None:
        self._config, self._radius_m, self._body_keel_m = config, float(hull.radius_m), as_vectors(hull.keel_m)
        self._keel_m, self._own_mps, self._time_s = self._body_keel_m, 0j, -math.inf
        self._body_mps, self._is_anchored = 0j, False

    def follow(self, own: OwnShip, time_s: float) -> None:
        """Takes the own boat's state for a frame. The velocity is smoothed in body, so that it follows a turn."""
        bow = cmath.rect(1, own.world_from_body.yaw_rad)
        body_mps = 0j if own.velocity_mps is None else complex(*own.velocity_mps.tolist()) / bow
        share = 1 - math.exp((self._time_s - time_s) / _SMOOTHING_S) * (own.position_valid == self._is_anchored)
        self._body_mps += share * (body_mps - self._body_mps)
        self._own_mps, self._keel_m = bow * self._body_mps, bow * self._body_keel_m + complex(*own.position_m.tolist())
        self._time_s, self._is_anchored = time_s, own.position_valid

    def assess(self, outlines: Polygons, velocities_mps: Vectors, memories: Rows, is_firm: Flags) -> Risks:
        """Updates the `memories` of the firm tracks. The level of any other, such as a tentative one, is NONE."""
        config, horizon_s = self._config, float(self._config.risk_horizon_s)
        count, relative_mps = len(memories), np.empty(len(memories), np.complex128)
        is_under_way, levels, found = np.empty(count, np.bool_), np.empty(count, np.int64), np.empty((5, count))
        _relate(velocities_mps, self._own_mps, bool(self._is_anchored), is_under_way, relative_mps)
        stern_m, bow_m = self._keel_m.tolist()
        _clearances(
            *outlines, stern_m, bow_m, relative_mps, self._radius_m, horizon_s, float(config.alarm_time_s), found
        )
        limits = float(config.caution_clearance_m), float(config.alarm_clearance_m), horizon_s
        _settle(memories, is_firm, is_under_way, found, *limits, self._time_s, levels)
        return Risks(levels, found[2], found[3], found[4])


@kernel_no_alloc
def _relate(velocities: Vectors, own: complex, is_anchored: bool, is_under_way: Flags, relative: Vectors) -> None:
    """The own boat's velocity relative to each track, or 0 if it may be noise. In a minute, noise adds up to metres."""
    for k in range(len(velocities)):
        is_under_way[k] = (norm(velocities[k]) > _DRIFTING_MPS) | (not is_anchored)
        relative[k] = own - velocities[k] if norm(own - velocities[k]) > _NOISE_MPS * (1 + is_under_way[k]) else 0j


@kernel_no_alloc
def _settle(
    memories: Rows,
    is_firm: Flags,
    is_under_way: Flags,
    found: Floats,
    caution_under_way: float,
    alarm: float,
    horizon: float,
    now: float,
    levels: Ints,
) -> None:
    """Moves each level to the one that its clearances call for, once they have done so for long enough.

    The urgencies go into the last row of `found`.
    """
    for k in range(len(memories)):
        present, soon, least, time = found[0, k], found[1, k], found[2, k], found[3, k]
        caution = caution_under_way * (1.0 if is_under_way[k] else _STILL_CAUTION_SHARE)
        found[4, k], levels[k] = 1 / (1 + min(present / caution, least / caution + time / horizon)), _NONE
        if not is_firm[k]:
            continue
        memory: LevelMemory = memories[k]
        # A boat that lies beside a quay, or goes along it, is not about to hit it.
        is_closing = is_under_way[k] | (soon < max(present - _CLOSING_M, min(present, _SAME_M)))
        is_alarm = is_closing & (soon < alarm * (_LOWER_MARGIN if memory.level == _ALARM else 1.0))
        is_near = least < caution * (1.0 if memory.level == _NONE else _LOWER_MARGIN)
        wanted = _ALARM if is_alarm else _CAUTION if is_near else _NONE
        memory.differs_since_s = math.inf if wanted == memory.level else min(memory.differs_since_s, now)
        wait = _RAISE_AFTER_S * (time > _AT_ONCE_WITHIN_S) if wanted > memory.level else _LOWER_AFTER_S
        if now - memory.differs_since_s >= wait:
            memory.level, memory.differs_since_s = wanted, math.inf
        levels[k] = memory.level


@kernel_no_alloc
def _distance(outline: Vectors, stern: complex, bow: complex, moved: complex) -> float:
    """From a convex outline to the keel line, once that has been moved. 0 where they overlap."""
    p, q, a = stern + moved, bow + moved, outline[-1]
    least, lefts, rights = math.inf, 0, 0
    for b in outline:
        side = cross(b - a, p - a)
        if (side * cross(b - a, q - a) < 0) & (cross(q - p, a - p) * cross(q - p, b - p) < 0):
            return 0.0
        least = min(least, min(square_to_segment(p, a, b), min(square_to_segment(q, a, b), square_to_segment(b, p, q))))
        a, lefts, rights = b, lefts + (side > 0), rights + (side < 0)
    return 0.0 if max(lefts, rights) == len(outline) > 2 else math.sqrt(least)


@kernel_no_alloc
def _passing_time(outline: Vectors, stern: complex, bow: complex, velocity: complex) -> float:
    """When the keel is nearest to an outline that it passes on one side. NaN if its course meets the outline."""
    least, ahead, lefts = math.inf, 0.0, 0
    for pair in range(2 * len(outline)):
        offset = outline[pair // 2] - (bow if pair % 2 else stern)
        abeam, lefts = abs(cross(velocity, offset)), lefts + (cross(velocity, offset) > 0)
        if abeam < least:
            least, ahead = abeam, dot(velocity, offset)
    return math.nan if 0 < lefts < 2 * len(outline) else ahead / max(dot(velocity, velocity), 1e-12)


@kernel_no_alloc
def _clearances(
    vertices: Vectors,
    starts: Ints,
    stern: complex,
    bow: complex,
    velocities: Vectors,
    radius: float,
    horizon: float,
    soon: float,
    found: Floats,
) -> None:
    """For each outline: the clearance now, its least until `soon` and until the horizon, and when it first is so."""
    for k in range(len(velocities)):
        outline, velocity = vertices[starts[k] : starts[k + 1]], velocities[k]
        now, late = max(_distance(outline, stern, bow, 0j) - radius, 0.0), _passing_time(outline, stern, bow, velocity)
        if math.isnan(late):  # The distance between two convex shapes on straight courses is convex in time.
            early, late = 0.0, horizon
            for _ in range(_SEARCH_STEPS):
                middle, step = (early + late) / 2, 1e-3 * (late - early)
                here = _distance(outline, stern, bow, middle * velocity)
                is_closing = _distance(outline, stern, bow, (middle + step) * velocity) < here
                early, late = (middle, late) if is_closing else (early, middle)
        late = min(max(late, 0.0), horizon)
        least = min(max(_distance(outline, stern, bow, late * velocity) - radius, 0.0), now) if late else now
        soonest = min(max(_distance(outline, stern, bow, soon * velocity) - radius, 0.0), now) if soon < late else least
        early, late = 0.0, late * (now > least + _SAME_M)
        while late - early > _TIME_STEP_S:
            middle = (early + late) / 2
            is_there = _distance(outline, stern, bow, middle * velocity) - radius < least + _SAME_M
            early, late = (early, middle) if is_there else (middle, late)
        found[0, k], found[1, k], found[2, k], found[3, k] = now, soonest, least, late
