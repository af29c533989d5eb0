"""Ready-made worlds."""

import cmath
import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from masthead.geometry import Floats
from masthead.sim import fleet
from masthead.sim.motion import Course, OwnBoat, Sea
from masthead.sim.solids import Shape, gap_m
from masthead.sim.world import Body, Weather, World

_OWN_CLEARANCE_M = 8.0
_CLEARANCE_M = 3.0


def harbour() -> World:
    """The boat heads north along a quay and between two buoys, in small waves. The first body crosses ahead."""
    return World(
        bodies=(
            Body(fleet.motorboat(8), Course(42, 62, heading_deg=265, speed_mps=3.5)),
            Body(fleet.sailboat(10, fleet.NAVY), Course(16, 105, heading_deg=175, speed_mps=2.0)),
            Body(fleet.kayak(), Course(-16, 22, heading_deg=10, speed_mps=1.0)),
            Body(fleet.buoy(colour=fleet.RED), Course(-7, 36)),
            Body(fleet.buoy(colour=fleet.GREEN), Course(8, 38)),
            Body(fleet.motorboat(11, fleet.RED), Course(-29, 18, heading_deg=0)),
            Body(fleet.quay(70), Course(-36, 10, heading_deg=0)),
        ),
        own=OwnBoat(Course(0, 0, heading_deg=0, speed_mps=2.0), roll_deg=5, pitch_deg=2, swing_deg=2),
        sea=Sea(wave_height_m=0.2, return_share=0.05),
    )


def assorted(
    seed: int, *, adjacent: bool = False, fov_deg: float = 360.0, near_m: float = 8.0, shore_share: float = 0.35
) -> World:
    """A random world of 8 to 14 objects within 100 m and within `fov_deg` around the bow, in random weather.

    If `adjacent`, two more pairs lie side by side or end to end, 0.5 to 1.5 m apart.
    """
    rng = np.random.default_rng([seed, 7])
    wave_height_m = rng.choice([0.0, 0.05, 0.15, 0.3], p=[0.3, 0.25, 0.3, 0.15])
    sea = Sea(wave_height_m, wave_height_m * rng.uniform(0.2, 1.0), int(rng.integers(4)) * (wave_height_m > 0.2), seed)
    heading_deg = rng.uniform(0, 360)
    course = Course(0, 0, heading_deg, rng.uniform(0, 3), legs=((60, rng.uniform(-8, 8)),))
    own = OwnBoat(course, roll_deg=1 + 23 * wave_height_m, pitch_deg=0.5 + 8 * wave_height_m, swing_deg=2)

    def random_course(near_m: float, far_m: float) -> Course:
        bearing_rad = math.radians(heading_deg + fov_deg * rng.uniform(-0.5, 0.5))
        range_m = rng.uniform(near_m, far_m)
        return Course(range_m * math.sin(bearing_rad), range_m * math.cos(bearing_rad), rng.uniform(0, 360))

    bodies: list[Body] = []
    if rng.random() < shore_share:
        _place(bodies, lambda: [_shore(random_course(25, 70), rng)])
    for _ in range(2 if adjacent else 0):
        _place(bodies, lambda: _pair(random_course(12, 60), rng))
    for _ in range(rng.integers(8, 15)):
        shape, top_speed_mps = random_shape(rng)
        speed_mps = top_speed_mps * rng.random() * (rng.random() < 0.5)
        _place(bodies, lambda: [Body(shape, replace(random_course(near_m, 100), speed_mps=speed_mps))])  # noqa: B023
    own_shape = fleet.own_catamaran() if rng.random() < 0.3 else None
    return World(tuple(bodies), own, sea, _weather(heading_deg, wave_height_m, rng), own_shape)


def ambush(seed: int, fov_deg: float = 360.0) -> World:
    """An assorted world with a pier ahead. Two things lie behind it, and come out past its end at up to 5 m/s."""
    world, rng = assorted(seed, fov_deg=fov_deg, near_m=12), np.random.default_rng([seed, 11])
    start = world.own.course
    assert isinstance(start, Course)
    side, ahead_m, end_m = rng.choice([-1, 1]), rng.uniform(14, 30), rng.uniform(5, 9)

    def course(ahead_m: float, aside_m: float, turn_deg: float, speed_mps: float = 0.0) -> Course:
        place_m = complex(ahead_m, -side * aside_m) * cmath.rect(1, math.radians(90 - start.heading_deg))
        return Course(place_m.real, place_m.imag, start.heading_deg + side * turn_deg, speed_mps)

    bodies = [Body(fleet.quay(40, 3, rng.uniform(2, 3)), course(ahead_m, end_m + 20, 90))]
    shapes = [fleet.crate(0.7, 0.7, 0.6), fleet.crate(3, 1.4, 0.7, fleet.RED), fleet.motorboat(rng.uniform(4, 8))]
    for behind_m, index in zip((4, 9), rng.permutation(3), strict=False):
        speed_mps = rng.uniform(1, 5)
        aside_m = end_m + shapes[index].length_m / 2 + speed_mps * rng.uniform(1.5, 4)
        bodies.append(Body(shapes[index], course(ahead_m + behind_m, aside_m, -90, speed_mps)))
    others = [b for b in world.bodies if all(gap_m(_swept_m(b), _swept_m(new)) > _CLEARANCE_M for new in bodies)]
    return replace(world, bodies=(*bodies, *others), own=replace(world.own, course=replace(start, legs=())))


def anchorage(seed: int, roll_deg: float = 2.0, speed_mps: float = 1.5, turn_degps: float = 0.0) -> World:
    """Ten things 0.6 to 2 m high, 12 to 46 m off and clear of the boat's path for 10 s. Some may be under way."""
    rng = np.random.default_rng([seed, 17])
    heading_deg, wave_height_m = rng.uniform(0, 360), float(rng.choice([0.0, 0.05, 0.12]))
    shapes: list[Callable[[], Shape]] = [
        lambda: fleet.crate(rng.uniform(0.8, 5), rng.uniform(0.8, 3), rng.uniform(0.6, 2), fleet.RED),
        lambda: fleet.pontoon(rng.uniform(5, 14), rng.uniform(2, 3), rng.uniform(0.6, 0.8)),
        lambda: fleet.quay(rng.uniform(8, 20), 3, rng.uniform(1, 2)),
        lambda: fleet.motorboat(rng.uniform(4, 8)),
        lambda: fleet.buoy(rng.uniform(0.5, 0.6)),
    ]
    course = Course(0, 0, heading_deg, speed_mps, legs=((600, turn_degps),))
    path_m = course.at(np.linspace(0, 10, 11))[0]
    bodies: list[Body] = []
    while len(bodies) < 10:
        place_m = cmath.rect(rng.uniform(12, 46), rng.uniform(0, math.tau))
        shape = shapes[rng.integers(len(shapes))]()
        speed = rng.uniform(1, 3) * (shape.kind == "motorboat" and len(bodies) < 3)
        body = Body(shape, Course(place_m.real, place_m.imag, rng.uniform(0, 360), speed))
        swept_m = np.vstack([body.outline_at(0.0), body.outline_at(10.0)])
        if all(gap_m(swept_m, taken_m) > _CLEARANCE_M for taken_m in (path_m, *map(_swept_m, bodies))):
            bodies.append(body)
    sea = Sea(wave_height_m, wave_height_m * rng.uniform(0, 0.8), seed=seed)
    return World(tuple(bodies), OwnBoat(course, roll_deg, roll_deg / 2), sea)


def _weather(heading_deg: float, wave_height_m: float, rng: np.random.Generator) -> Weather:
    glare = rng.random() < 0.15
    return Weather(
        rain_returns=int(rng.choice([0, 200], p=[0.85, 0.15])),
        spray=wave_height_m > 0.2,
        visibility_m=rng.choice([10_000, 600], p=[0.85, 0.15]),
        exposure=rng.choice([1.0, 0.06, 2.5], p=[0.7, 0.15, 0.15]),
        sun_bearing_deg=heading_deg + rng.uniform(-20, 20) if glare else rng.uniform(0, 360),
        sun_elevation_deg=8 if glare else rng.uniform(25, 60),
    )


def random_shape(rng: np.random.Generator) -> tuple[Shape, float]:
    """Return a random shape and its top speed."""
    colour = (fleet.WHITE, fleet.RED, fleet.GREEN, fleet.YELLOW, fleet.NAVY)[rng.integers(5)]
    choices: list[tuple[float, Callable[[], Shape], float]] = [
        (0.28, lambda: fleet.motorboat(rng.uniform(4, 14), colour), 6.0),
        (0.14, lambda: fleet.sailboat(rng.uniform(7, 14), colour), 3.0),
        (0.04, lambda: fleet.ship(rng.uniform(30, 100), colour), 5.0),
        (0.10, lambda: fleet.kayak(colour), 1.5),
        (0.20, lambda: fleet.buoy(rng.uniform(0.25, 0.8), colour), 0.0),
        (0.05, fleet.swimmer, 0.5),
        (0.05, lambda: fleet.debris(rng.uniform(0.8, 3)), 0.0),
        (0.07, lambda: fleet.pontoon(rng.uniform(5, 20), rng.uniform(2, 4), rng.uniform(0.4, 0.7)), 0.0),
        (0.07, fleet.pole, 0.0),
    ]
    _, make, top_speed_mps = choices[rng.choice(len(choices), p=[choice[0] for choice in choices])]
    return make(), top_speed_mps


def _shore(at: Course, rng: np.random.Generator) -> Body:
    facing_deg = math.degrees(math.atan2(at.x_m, at.y_m)) + 90 + rng.uniform(-40, 40)
    shape = (
        fleet.bank(rng.uniform(60, 200), int(rng.integers(2**31)))
        if rng.random() < 0.5
        else fleet.quay(rng.uniform(30, 120))
    )
    return Body(shape, replace(at, heading_deg=facing_deg))


def _pair(at: Course, rng: np.random.Generator) -> list[Body]:
    shapes: list[Shape] = []
    while len(shapes) < 2:
        shapes += [shape for shape in [random_shape(rng)[0]] if shape.kind not in ("ship", "swimmer", "debris")]
    axis = int(rng.random() < 0.7)  # end to end, or side by side
    apart_m = shapes[0].footprint_m[:, axis].max() - shapes[1].footprint_m[:, axis].min() + rng.uniform(0.5, 1.5)
    bearing_rad = math.radians(at.heading_deg - 90 * axis)
    beside = replace(at, x_m=at.x_m + apart_m * math.sin(bearing_rad), y_m=at.y_m + apart_m * math.cos(bearing_rad))
    return [Body(shapes[0], at), Body(shapes[1], beside)]


def _place(bodies: list[Body], propose: Callable[[], list[Body]]) -> None:
    """Adds the first proposal that keeps clear of the own boat and of the others for the first two seconds."""
    taken_m = [np.zeros((1, 2)), *(_swept_m(body) for body in bodies)]
    for _ in range(30):
        group = propose()
        margins_m = [_OWN_CLEARANCE_M] + [_CLEARANCE_M] * len(bodies)
        if all(
            gap_m(_swept_m(body), other) > margin
            for body in group
            for other, margin in zip(taken_m, margins_m, strict=True)
        ):
            bodies += group
            return


def _swept_m(body: Body) -> Floats:
    return np.vstack([body.outline_at(0.0), body.outline_at(2.0)])
