"""A crowded anchorage (roadstead) for testing trackers: targets cross, turn and hide each other, but never collide."""

import math
from dataclasses import replace

import numpy as np

from masthead.geometry import Floats
from masthead.sim import fleet
from masthead.sim.motion import Course, OwnBoat, Sea
from masthead.sim.scenarios import random_shape
from masthead.sim.world import Body, Weather, World

_RADIUS_M = 95.0
_CLEARANCE_M, _OWN_CLEARANCE_M = 2.0, 6.0
_STEP_S = 0.5


def roadstead(seed: int, duration_s: float = 30.0, count: int = 80) -> World:
    """Build the world. The first body is a shore. About half of the `count` others move, and half of those turn."""
    rng = np.random.default_rng([seed, 11])
    wave_height_m = rng.choice([0.05, 0.15, 0.3])
    sea = Sea(wave_height_m, wave_height_m * rng.uniform(0.3, 1.0), 3 * (wave_height_m > 0.2), seed)
    course = Course(0, 0, rng.uniform(0, 360), rng.uniform(0.5, 2.5), legs=((duration_s, rng.uniform(-3, 3)),))
    own = OwnBoat(course, roll_deg=1 + 20 * wave_height_m, pitch_deg=0.5 + 7 * wave_height_m, swing_deg=2)
    times_s = np.arange(0, duration_s + 1, _STEP_S)
    middle_m = course.at(np.array([duration_s / 2]))[0][0]

    side_rad = rng.uniform(0, math.tau)
    east_m, north_m = middle_m + 75 * np.array([math.sin(side_rad), math.cos(side_rad)])
    shore = fleet.bank(120, seed) if seed % 2 else fleet.quay(120)
    bodies = [Body(shore, Course(east_m, north_m, math.degrees(side_rad) + 90))]
    taken = [_discs(bodies[0], times_s), (course.at(times_s)[0][:, None], _OWN_CLEARANCE_M)]
    while len(bodies) <= count:
        shape, top_speed_mps = random_shape(rng)
        under_way = rng.random() < 0.8
        for _ in range(40):
            body = Body(shape, _course(middle_m, top_speed_mps * under_way, duration_s, rng))
            positions_m, radius_m = discs = _discs(body, times_s)
            gaps_m = (np.abs((positions_m[:, :, None] - at[:, None]) @ (1, 1j)).min() - radius for at, radius in taken)
            if all(gap_m > radius_m + _CLEARANCE_M for gap_m in gaps_m):
                bodies.append(body)
                taken.append(discs)
                break
    weather = Weather(rain_returns=int(rng.choice([0, 200])), spray=wave_height_m > 0.2)
    return World(tuple(bodies), own, sea, weather)


def _course(middle_m: Floats, top_speed_mps: float, duration_s: float, rng: np.random.Generator) -> Course:
    """Return a random course that is inside the roadstead halfway through the run."""
    legs = ((rng.uniform(0, duration_s), 0.0), (rng.uniform(5, 15), rng.uniform(-9, 9))) if rng.random() < 0.5 else ()
    course = Course(0, 0, rng.uniform(0, 360), top_speed_mps * rng.uniform(0.3, 1), legs * (top_speed_mps > 0))
    course = replace(course, surge_share=rng.choice([0, 0.15]))
    place = _RADIUS_M * math.sqrt(rng.random()) * np.exp(1j * rng.uniform(0, math.tau))
    x_m, y_m = middle_m + np.array([place.real, place.imag]) - course.at(np.array([duration_s / 2]))[0][0]
    return replace(course, x_m=x_m, y_m=y_m)


def _discs(body: Body, times_s: Floats) -> tuple[Floats, float]:
    """Cover a body with discs along its length. Returns their centres (times, discs, 2) and their radius."""
    low_m, high_m = body.shape.footprint_m.min(axis=0), body.shape.footprint_m.max(axis=0)
    radius_m = max((high_m[1] - low_m[1]) / 2, 0.5)
    along = np.linspace(low_m[0], high_m[0], math.ceil(body.shape.length_m / radius_m / 1.5) + 1)
    positions_m, yaws_rad = body.course.at(times_s)
    offsets = np.exp(1j * yaws_rad)[:, None] * (along + 1j * (low_m[1] + high_m[1]) / 2)
    return positions_m[:, None] + np.stack([offsets.real, offsets.imag], axis=-1), radius_m
