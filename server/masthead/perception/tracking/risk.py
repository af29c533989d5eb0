"""Each track's risk of collision: its least clearance from the own boat, and a level with hysteresis."""

import math
from dataclasses import dataclass

import numpy as np

from masthead.geometry import Floats, planar_rotation
from masthead.jit import inlined, kernel_no_alloc
from masthead.messages import OwnShip, Rig, Risk, RiskLevel
from masthead.perception.config import PerceptionConfig

_MIN_HALF_BEAM_M = 0.75
_SMOOTHING_S = 1.0  # Waves swing the own velocity by degrees, which is metres at a minute's distance.
_RAISE_AFTER_S, _AT_ONCE_WITHIN_S, _LOWER_AFTER_S, _LOWER_MARGIN = 0.45, 8.0, 3.0, 1.25
_STILL_CAUTION_SHARE = 0.3  # A thing at rest cannot turn towards us, so it may be passed closer.
_CLOSING_M, _SAME_M = 0.5, 0.1
_UNDER_WAY_MPS, _NOISE_MPS = 0.25, 0.1
_SEARCH_STEPS = 22


@dataclass(frozen=True)
class OwnHull:
    """The own boat as all points within `radius_m` of its keel line, in body."""

    keel_m: Floats  # (2, 2)
    radius_m: float

    @staticmethod
    def of(rig: Rig | None) -> "OwnHull":
        """It holds the rig's hull boxes and its sensors."""
        corners = [corner for box in rig.hull for corner in (box.min_m, box.max_m)] if rig else []
        places = [sensor.position_m for sensor in rig.sensors.values() if sensor.position_m] if rig else []
        points_m = np.array([(0.0, 0.0, 0.0), *corners, *places])[:, :2]
        (stern_m, right_m), (bow_m, left_m) = points_m.min(axis=0), points_m.max(axis=0)
        keel_m = np.array([[stern_m, (right_m + left_m) / 2], [bow_m, (right_m + left_m) / 2]])
        return OwnHull(keel_m, max((left_m - right_m) / 2, _MIN_HALF_BEAM_M))


@dataclass
class LevelMemory:
    """One track's level, and since when its clearance has called for another."""

    level: RiskLevel = RiskLevel.NONE
    differs_since_s: float = math.inf


class RiskAssessor:
    def __init__(self, config: PerceptionConfig, hull: OwnHull) -> None:
        self._config, self._hull = config, hull
        self._keel_m, self._own_mps, self._time_s = hull.keel_m, 0j, -math.inf
        self._body_mps, self._is_anchored = np.zeros(2), False

    def follow(self, own: OwnShip, time_s: float) -> None:
        """Takes the own boat's state for a frame. The velocity is smoothed in body, so that it follows a turn."""
        world_from_body = planar_rotation(own.world_from_body.yaw_rad)
        body_mps = np.zeros(2) if own.velocity_mps is None else own.velocity_mps @ world_from_body
        share = 1 - math.exp((self._time_s - time_s) / _SMOOTHING_S) * (own.position_valid == self._is_anchored)
        self._body_mps += share * (body_mps - self._body_mps)
        self._own_mps = complex(*world_from_body @ self._body_mps)
        self._keel_m = self._hull.keel_m @ world_from_body.T + own.position_m
        self._time_s, self._is_anchored = time_s, own.position_valid

    def assess(self, outline_m: Floats, velocity_mps: Floats, memory: LevelMemory | None) -> Risk:
        """With no `memory`, as for a tentative track, the level stays NONE."""
        config, velocity = self._config, complex(*velocity_mps.tolist())
        is_under_way, horizon_s = abs(velocity) > _UNDER_WAY_MPS or not self._is_anchored, config.risk_horizon_s
        relative = self._own_mps - velocity
        relative *= abs(relative) > _NOISE_MPS * (1 + is_under_way)  # Over a minute, noise would add up to metres.
        now_m, soon_m, least_m, time_s = _approach(
            outline_m, self._keel_m, relative.real, relative.imag, self._hull.radius_m, horizon_s, config.alarm_time_s
        )
        caution_m = config.caution_clearance_m * (1.0 if is_under_way else _STILL_CAUTION_SHARE)
        if memory:
            alarm_m = config.alarm_clearance_m * (_LOWER_MARGIN if memory.level is RiskLevel.ALARM else 1.0)
            # A boat that lies beside a quay, or goes along it, is not about to hit it.
            is_alarm = soon_m < alarm_m and (is_under_way or soon_m < max(now_m - _CLOSING_M, min(now_m, _SAME_M)))
            is_near = least_m < caution_m * (1.0 if memory.level is RiskLevel.NONE else _LOWER_MARGIN)
            self._settle(
                memory, RiskLevel.ALARM if is_alarm else RiskLevel.CAUTION if is_near else RiskLevel.NONE, time_s
            )
        urgency = 1 / (1 + min(now_m / caution_m, least_m / caution_m + time_s / horizon_s))
        return Risk(memory.level if memory else RiskLevel.NONE, least_m, time_s, urgency)

    def _settle(self, memory: LevelMemory, wanted: RiskLevel, time_s: float) -> None:
        memory.differs_since_s = math.inf if wanted is memory.level else min(memory.differs_since_s, self._time_s)
        raise_after_s = _RAISE_AFTER_S * (time_s > _AT_ONCE_WITHIN_S)
        wait_s = raise_after_s if wanted.value > memory.level.value else _LOWER_AFTER_S
        if self._time_s - memory.differs_since_s >= wait_s:
            memory.level, memory.differs_since_s = wanted, math.inf


@inlined
def _to_segment2(x: float, y: float, ax: float, ay: float, bx: float, by: float) -> float:
    dx, dy = bx - ax, by - ay
    along = min(max(((x - ax) * dx + (y - ay) * dy) / (dx * dx + dy * dy + 1e-12), 0.0), 1.0)
    return (x - ax - along * dx) ** 2 + (y - ay - along * dy) ** 2


@kernel_no_alloc
def _distance(outline: Floats, keel: Floats, dx: float, dy: float) -> float:
    """From a convex outline to the keel line, once that has been moved. 0 where they overlap."""
    px, py, qx, qy = keel[0, 0] + dx, keel[0, 1] + dy, keel[1, 0] + dx, keel[1, 1] + dy
    least2, lefts, rights = np.inf, 0, 0
    for k in range(len(outline)):
        ax, ay, bx, by = outline[k - 1, 0], outline[k - 1, 1], outline[k, 0], outline[k, 1]
        side_p, side_q = (bx - ax) * (py - ay) - (by - ay) * (px - ax), (bx - ax) * (qy - ay) - (by - ay) * (qx - ax)
        side_a, side_b = (qx - px) * (ay - py) - (qy - py) * (ax - px), (qx - px) * (by - py) - (qy - py) * (bx - px)
        if side_p * side_q < 0 and side_a * side_b < 0:
            return 0.0
        lefts, rights = lefts + (side_p > 0), rights + (side_p < 0)
        least2 = min(least2, _to_segment2(px, py, ax, ay, bx, by), _to_segment2(qx, qy, ax, ay, bx, by))
        least2 = min(least2, _to_segment2(bx, by, px, py, qx, qy))
    return 0.0 if max(lefts, rights) == len(outline) > 2 else math.sqrt(least2)


@kernel_no_alloc
def _approach(
    outline: Floats, keel: Floats, vx: float, vy: float, radius: float, horizon: float, soon: float
) -> tuple[float, float, float, float]:
    """The clearance now, its least until `soon` and until the horizon, and when it first comes that near.

    The distance between two convex shapes on straight courses is convex in time, so a search finds its minimum.
    """
    early, late = 0.0, horizon
    for _ in range(_SEARCH_STEPS):
        middle, step = (early + late) / 2, 1e-3 * (late - early)
        here = _distance(outline, keel, vx * middle, vy * middle)
        is_closing = _distance(outline, keel, vx * (middle + step), vy * (middle + step)) < here
        early, late = (middle, late) if is_closing else (early, middle)
    now = max(_distance(outline, keel, 0.0, 0.0) - radius, 0.0)
    least = min(max(_distance(outline, keel, vx * late, vy * late) - radius, 0.0), now)
    first = min(late, soon)
    soonest = min(max(_distance(outline, keel, vx * first, vy * first) - radius, 0.0), now)
    early, late = 0.0, late * (now > least + _SAME_M)
    while late - early > 0.05:
        middle = (early + late) / 2
        is_there = _distance(outline, keel, vx * middle, vy * middle) - radius < least + _SAME_M
        early, late = (early, middle) if is_there else (middle, late)
    return now, soonest, least, late
