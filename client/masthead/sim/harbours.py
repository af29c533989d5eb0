"""Harbours: marinas in which nothing moves, small things close to structures, and things that get under way.

Each is laid out along x, and then turned to a random heading so that nothing lines up with a grid.
"""

import cmath
import math
from dataclasses import replace

import numpy as np

from masthead.sim import fleet
from masthead.sim.motion import Course, OwnBoat, Sea
from masthead.sim.solids import Shape, gap_m
from masthead.sim.world import Body, World

UNDER_WAY_AT_S = 4.0
"""When the first body of `departure` starts to move."""


def marina(seed: int, speed_mps: float = 2.0) -> World:
    """The boat goes down a fairway for 60 m. Berths lie on one side, and a quay or more berths on the other."""
    rng = np.random.default_rng([seed, 23])
    port_m, starboard_m = rng.uniform(7, 12, 2)
    bodies = _berths(rng, port_m, 1)
    bodies += _berths(rng, starboard_m, -1) if rng.random() < 0.4 else _waterfront(rng, starboard_m + 4, -1)
    bodies += _small_things(rng, bodies, 5)
    return _turned(bodies, Course(0, 0, 90, speed_mps), rng, seed)


def departure(seed: int, *, swimmer: bool = False, own_speed_mps: float = 0.0) -> World:
    """A marina whose first body starts to move: a yacht out of its berth at 1 m/s, or a swimmer at 0.5 m/s."""
    rng = np.random.default_rng([seed, 29])
    mouth_m, abeam_m = rng.uniform(7, 12), own_speed_mps * UNDER_WAY_AT_S
    berths = _berths(rng, mouth_m, 1)
    bodies = berths + _waterfront(rng, rng.uniform(14, 18), -1)
    if swimmer:
        place_m = abeam_m + rng.uniform(4, 10), rng.choice([-1, 1]) * rng.uniform(2.5, 4.5)
        mover = placed(fleet.swimmer(), *place_m, rng.uniform(0, 360), 0.5)
    else:
        wanted_m = abeam_m + rng.uniform(0, 15)
        moored = min((each for each in berths if each.shape.afloat), key=lambda each: abs(each.course.x_m - wanted_m))
        bodies.remove(moored)
        mover = placed(moored.shape, moored.course.x_m, moored.course.y_m, -90, 1.0)
    mover = Body(mover.shape, replace(mover.course, start_s=UNDER_WAY_AT_S))
    return _turned([mover, *bodies], Course(0, 0, 90, own_speed_mps), rng, seed)


def passing_vessel(seed: int) -> World:
    """A ship or a low barge, 25 to 80 m long, that crosses ahead, keeps pace, overtakes or meets the boat."""
    rng = np.random.default_rng([seed, 31])
    length_m, own_mps, speed_mps, abeam_m = rng.uniform((25, 1, 1, 12), (80, 3, 4, 20))
    barge = fleet.crate(length_m, 4 + length_m / 12, rng.uniform(1, 2))
    side, yaw_deg = rng.choice([-1, 1]), rng.uniform(60, 120)
    crossing_m = 10 * own_mps + 0.6 * abeam_m - cmath.rect(7 * speed_mps + length_m / 2, math.radians(side * yaw_deg))
    ways = (
        (crossing_m.real, crossing_m.imag, side * yaw_deg, speed_mps),
        (rng.uniform(-0.3, 0.3) * length_m, side * abeam_m, -side * rng.uniform(0, 5), own_mps * rng.uniform(0.9, 1.1)),
        (-length_m / 2 - 15, side * abeam_m, 0, own_mps + speed_mps),
        (length_m / 2 + 35, side * abeam_m, 180, speed_mps),
    )
    vessel = placed(barge if rng.random() < 1 / 3 else fleet.ship(length_m), *ways[rng.integers(len(ways))])
    return _turned([vessel], Course(0, 0, 90, own_mps), rng, seed)


def placed(shape: Shape, x_m: float, y_m: float, yaw_deg: float = 0.0, speed_mps: float = 0.0) -> Body:
    return Body(shape, Course(x_m, y_m, 90 - yaw_deg, speed_mps))


def yacht(rng: np.random.Generator, length_m: float) -> Shape:
    colour = (fleet.WHITE, fleet.WHITE, fleet.NAVY, fleet.RED)[rng.integers(4)]
    return (fleet.sailboat if rng.random() < 0.5 else fleet.motorboat)(length_m, colour)


def turned(course: Course, turn_deg: float) -> Course:
    """The course, turned anticlockwise about (0, 0)."""
    place_m = complex(course.x_m, course.y_m) * cmath.rect(1, math.radians(turn_deg))
    return replace(course, x_m=place_m.real, y_m=place_m.imag, heading_deg=course.heading_deg - turn_deg)


def _berths(rng: np.random.Generator, mouth_m: float, side: int) -> list[Body]:
    """A walkway with fingers, piles and yachts, and sometimes a quay behind. It lies `mouth_m` to that `side`."""
    finger_m, height_m, first_m = rng.uniform(8, 12), rng.uniform(0.4, 0.6), rng.uniform(-8, 4)
    pitch_m, count, has_piles = 3.2 + 0.6 * finger_m, int(rng.integers(4, 7)), rng.random() < 0.5
    middle_m, back_m = first_m + count * pitch_m / 2, mouth_m + finger_m
    bodies = [placed(fleet.walkway(count * pitch_m + 1, 2.0, height_m), middle_m, side * (back_m + 1))]
    if rng.random() < 0.6:
        bodies.append(placed(fleet.quay(90, 6, rng.uniform(1, 2.5)), middle_m, side * (back_m + rng.uniform(5.2, 10))))
    for x_m in first_m + pitch_m * np.arange(count + 1):
        bodies.append(
            placed(
                fleet.walkway(finger_m, 0.8, height_m, pile=has_piles), x_m, side * (back_m - finger_m / 2), -90 * side
            )
        )
    for x_m in first_m + pitch_m * np.arange(count):
        for edge_m, inwards in ((x_m + 0.4, 1), (x_m + pitch_m - 0.4, -1)):
            if rng.random() < 0.75:
                boat = yacht(rng, rng.uniform(0.75, 1.0) * finger_m)
                off_m = boat.footprint_m[:, 1].max() + rng.uniform(0.3, 0.8)
                y_m = back_m - rng.uniform(0.4, 1.0) - boat.length_m / 2
                bodies.append(placed(boat, edge_m + inwards * off_m, side * y_m, rng.choice([-90, 90])))
    return bodies


def _waterfront(rng: np.random.Generator, edge_m: float, side: int) -> list[Body]:
    """A quay with boats alongside, a slipway, steps and a tree that hangs over the water."""
    height_m = rng.uniform(1.0, 2.5)
    bodies = [placed(fleet.quay(100, 6, height_m), 25, side * (edge_m + 3))]
    fittings = [fleet.slipway(height_m), fleet.steps(height_m), fleet.tree(height_m, rng.uniform(1.5, 3.0)), None, None]
    for x_m, index in zip(np.arange(5) * 15 + rng.uniform(-8, 0), rng.permutation(5), strict=True):
        if fitting := fittings[index]:
            bodies.append(placed(fitting, x_m, side * edge_m, -90 * side))
        else:
            boat = yacht(rng, rng.uniform(6, 12))
            off_m = boat.footprint_m[:, 1].max() + rng.uniform(0.2, 0.8)
            bodies.append(placed(boat, x_m, side * (edge_m - off_m), rng.choice([0, 180])))
    return bodies


def _small_things(rng: np.random.Generator, large: list[Body], count: int) -> list[Body]:
    """Swimmers, kayaks and buoys, 1.5 to 4 m from the nearest other thing and clear of the boat's path."""
    found: list[Body] = []
    taken_m = [body.outline_at(0.0) for body in large]
    for _ in range(60 * count):
        shape = (fleet.swimmer(), fleet.kayak(), fleet.buoy(rng.uniform(0.25, 0.45)))[len(found) % 3]
        body = placed(shape, rng.uniform(0, 50), rng.choice([-1, 1]) * rng.uniform(4.5, 15), rng.uniform(0, 360))
        outline_m = body.outline_at(0.0)
        if 1.5 < min(gap_m(outline_m, other_m) for other_m in taken_m) < 4:
            found.append(body)
            taken_m.append(outline_m)
        if len(found) == count:
            break
    return found


def _turned(bodies: list[Body], course: Course, rng: np.random.Generator, seed: int) -> World:
    turn_deg, wave_height_m = rng.uniform(0, 360), float(rng.choice([0.0, 0.05, 0.12]))
    roll_deg = rng.uniform(0.3, 1.0) + 12 * wave_height_m
    return World(
        tuple(Body(body.shape, turned(body.course, turn_deg)) for body in bodies),
        OwnBoat(turned(course, turn_deg), roll_deg, roll_deg / 2, swing_deg=1),
        Sea(wave_height_m, wave_height_m * rng.uniform(0, 0.8), seed=seed),
    )
