"""Scores tracks in simulated marinas: that still things stay still, and that a thing which gets under way does not."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from masthead.evaluation.matching import MAX_WATER_M2
from masthead.evaluation.outlines import OpenWater, distance_m, solid_outlines_m
from masthead.evaluation.track_scores import confirmed
from masthead.geometry import Floats
from masthead.messages import RiskLevel, Scene, Track
from masthead.perception import PerceptionConfig
from masthead.server.session import Session
from masthead.sim import Gnss, Imu, Lidar, Simulator, World, harbours
from masthead.sim.world import seconds

FIRST_UNSEEN_SEED = 810_000
"""The tracker was tuned and debugged on lower seeds."""

FALSE_SPEED_MPS, NEAR_M = 0.5, 30.0
DEPARTURE_S = harbours.UNDER_WAY_AT_S + 3.5
PASSING_S = 10.0
_ROUTE_M, _MAX_DURATION_S = 50.0, 12.0
_RIGHT_SHARE, _RIGHT_MPS, _RIGHT_FOR_S = 0.3, 0.2, 0.5
_MATCH_M = 1.0


@dataclass
class MarinaScore:
    scenes: int = 0
    with_false_speed: int = 0
    with_false_alarm: int = 0
    with_water_covered: int = 0
    most_water_m2: float = 0.0


def sail(world: World, lidar: Lidar, duration_s: float) -> Iterator[Scene]:
    simulator = Simulator(world, [lidar, Imu(), Gnss()], world.sea.seed)
    session = Session(simulator.rig)
    return (session.step(frame).scene for frame in simulator.frames(duration_s))


def marina_duration_s(speed_mps: float) -> float:
    return min(_ROUTE_M / max(speed_mps, 1.0), _MAX_DURATION_S)


def score_marina(world: World, scenes: Iterable[Scene]) -> MarinaScore:
    """Nothing in the world may move."""
    score, water = MarinaScore(), OpenWater(world, 0.0)
    solids_m = solid_outlines_m(world.bodies, 0.0)
    for scene in scenes:
        tracks, own_m = confirmed(scene.tracks), scene.own_ship.position_m
        outlines_m = [track.outline_m for track in tracks] + [detection.outline_m for detection in scene.detections]
        water_m2 = max((water.under_m2(each) for each in outlines_m if _area_m2(each) > MAX_WATER_M2 / 2), default=0.0)
        near = (track for track in tracks if np.linalg.norm(track.outline_m - own_m, axis=1).min() < NEAR_M)
        has_alarm = any(track.risk.level is RiskLevel.ALARM for track in tracks)
        score.scenes += 1
        score.with_false_speed += any(math.hypot(*track.velocity_mps) > FALSE_SPEED_MPS for track in near)
        score.with_false_alarm += has_alarm and not _is_bound_to_hit(world, seconds(scene.stamp_ns), solids_m)
        score.with_water_covered += water_m2 > MAX_WATER_M2
        score.most_water_m2 = max(score.most_water_m2, water_m2)
    return score


def delay_to_right_velocity_s(world: World, scenes: Iterable[Scene]) -> float:
    """From when the first body starts to move, until a track on it has its velocity and keeps it for half a second."""
    mover, right_from_s = world.bodies[0], math.inf
    for scene in scenes:
        time_s = seconds(scene.stamp_ns)
        truth = mover.truth_at(world.sea, time_s)
        is_right = time_s > harbours.UNDER_WAY_AT_S and any(
            _is_right(track, truth.velocity_mps) and _is_on(track, truth.outline_m) for track in confirmed(scene.tracks)
        )
        right_from_s = min(right_from_s, time_s) if is_right else math.inf
        if time_s - right_from_s > _RIGHT_FOR_S - 1e-6:
            return right_from_s - harbours.UNDER_WAY_AT_S
    return math.inf


def score_passing(world: World, scenes: Iterable[Scene]) -> Counter[str]:
    """Counts the scenes by what the tracks on the first body say: all `right`, `mixed`, all `still`, or `wrong`."""
    counts: Counter[str] = Counter()
    for scene in scenes:
        truth = world.bodies[0].truth_at(world.sea, seconds(scene.stamp_ns))
        if tracks := [track for track in confirmed(scene.tracks) if _is_on(track, truth.outline_m)]:
            right = [_is_right(track, truth.velocity_mps) for track in tracks]
            is_still = not any(track.velocity_mps.any() for track in tracks)
            counts["right" if all(right) else "mixed" if any(right) else "still" if is_still else "wrong"] += 1
    return counts


def _is_right(track: Track, velocity_mps: Floats) -> bool:
    return math.dist(track.velocity_mps, velocity_mps) < max(_RIGHT_SHARE * math.hypot(*velocity_mps), _RIGHT_MPS)


def _is_on(track: Track, outline_m: Floats) -> bool:
    return distance_m(track.position_m[None], [outline_m.astype(np.float32)]) < _MATCH_M


def _area_m2(outline_m: Floats) -> float:
    return cv2.contourArea(outline_m.astype(np.float32))


def _is_bound_to_hit(world: World, time_s: float, solids_m: list[Floats]) -> bool:
    """Whether the boat's centre will truly come within the alarm's clearance, and a half beam, of something."""
    config = PerceptionConfig()
    path_m, _ = world.own.course.at(time_s + np.linspace(0, config.alarm_time_s, 300))
    return distance_m(path_m, solids_m) < config.alarm_clearance_m + 1
