"""Missions for a boat that steers by the daemon. Each seed gives another variant.

A mission is laid out along x, and then turned to a random heading so that nothing lines up with the grid.
"""

import cmath
import math
import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from masthead.sim import fleet
from masthead.sim.harbours import placed, turned, yacht
from masthead.sim.motion import Course, Sea
from masthead.sim.world import Body

AIR_DRAUGHT_M = 2.5
_LAUNCH_S = 3.0  # how long a planner is expected to lie still at first

Point = tuple[float, float]


@dataclass(frozen=True)
class Mission:
    bodies: tuple[Body, ...]
    waypoints_m: tuple[Point, ...]
    """The boat starts at rest at (0, 0). The last waypoint is the goal."""
    start: Course = Course()  # noqa: RUF009  # It is frozen.
    goal_radius_m: float = 2.0
    must_stop: bool = False
    """The boat must come to rest at the goal."""
    refusal_m: Point | None = None
    """The way is barred here. The boat must come near, and then stop."""
    needs_radar: bool = False
    """Nothing is in a LiDAR's range, so its silence needs a second sensor."""
    sea: Sea = Sea()  # noqa: RUF009
    roll_deg: float = 0.0

    @property
    def length_m(self) -> float:
        return float(np.linalg.norm(np.diff([(0, 0), *self.waypoints_m], axis=0), axis=1).sum())


def _berths(rng: np.random.Generator, first_x_m: float, count: int, mouth_y_m: float, side: int) -> list[Body]:
    """A walkway with fingers and yachts. The berths open on the line y = `mouth_y_m`, and lie to that `side` of it."""
    pitch_m, finger_m = 9.0, 9.0
    length_m = count * pitch_m
    bodies = [
        placed(fleet.pontoon(length_m + 1, 2.0, 0.5), first_x_m + length_m / 2, mouth_y_m + side * (finger_m + 1))
    ]
    for index in range(count + 1):
        x_m = first_x_m + index * pitch_m
        bodies.append(placed(fleet.pontoon(finger_m, 0.8, 0.45), x_m, mouth_y_m + side * finger_m / 2, 90))
        for offset_m in (2.4, pitch_m - 2.4):
            if index < count and rng.random() < 0.7:
                yacht_m = rng.uniform(7, 9.5)
                y_m = mouth_y_m + side * (finger_m - 0.4 - yacht_m / 2)
                bodies.append(placed(yacht(rng, yacht_m), x_m + offset_m, y_m, 90 * side))
    return bodies


def _banks(rng: np.random.Generator, half_width_m: float) -> list[Body]:
    return [
        placed(fleet.bank(130, int(rng.integers(2**31))), 25, side * half_width_m, 90 - 90 * side) for side in (-1, 1)
    ]


def _berth(rng: np.random.Generator, _: float) -> Mission:
    """From between a finger and a yacht, out into the fairway and along it."""
    mouth_m, fairway_m, side = rng.uniform(3, 5), rng.uniform(18, 24), int(rng.choice([-1, 1]))
    bodies = _berths(rng, -20.4, 4, mouth_m, -1)
    bodies = [body for body in bodies if body.shape.kind == "pontoon" or abs(body.course.x_m) > 1]
    bodies.append(placed(fleet.quay(110, 6, rng.uniform(1.2, 2.5)), 0, mouth_m + fairway_m + 3))
    middle_m = mouth_m + fairway_m / 2
    return Mission(tuple(bodies), ((0, middle_m), (side * 28, middle_m)), Course(heading_deg=0))


def _channel(rng: np.random.Generator, _: float) -> Mission:
    """Three gates of buoys round a bend, between banks. One buoy has drifted into the fairway."""
    bend_m, half_m = rng.uniform(-7, 7), rng.uniform(5, 8)
    bodies = _banks(rng, rng.uniform(24, 36))
    for x_m, y_m in ((18, 0), (34, bend_m / 2), (50, bend_m)):
        for side, colour in ((1, fleet.RED), (-1, fleet.GREEN)):
            bodies.append(
                placed(fleet.buoy(rng.uniform(0.28, 0.6), colour), x_m + rng.uniform(-1, 1), y_m + side * half_m)
            )
    bodies.append(
        placed(fleet.crate(0.6, 0.6, 0.55, fleet.YELLOW), rng.uniform(24, 28), bend_m / 4 + rng.uniform(-1.5, 1.5))
    )
    return Mission(tuple(bodies), ((18, 0), (56, bend_m * 1.2)))


def _bridge(rng: np.random.Generator, clearance_m: float) -> Mission:
    """A canal between quays, with a bridge from side to side."""
    span_m, x_m = rng.uniform(18, 30), rng.uniform(28, 34)
    bodies = [placed(fleet.quay(130, 6, rng.uniform(1.0, 2.0)), 25, side * (span_m / 2 + 3)) for side in (-1, 1)]
    bodies.append(placed(fleet.bridge(span_m, clearance_m, rng.uniform(0.4, 1.2), rng.uniform(2, 8)), x_m, 0, 90))
    return Mission(tuple(bodies), ((x_m + 14, 0),), refusal_m=(x_m, 0) if clearance_m < AIR_DRAUGHT_M else None)


def _crossing(rng: np.random.Generator, cruise_mps: float) -> Mission:
    """A boat from either side, which would hit ours if ours stood on."""
    meeting_m, speed_mps = rng.uniform(28, 36), rng.uniform(2, 5)
    yaw_deg = rng.choice([-1, 1]) * rng.uniform(65, 115)
    meeting_s = _LAUNCH_S + cruise_mps / 2 + meeting_m / cruise_mps + rng.uniform(-0.5, 0.5)
    start_m = meeting_m - cmath.rect(speed_mps * meeting_s, math.radians(yaw_deg))
    boat = placed(fleet.motorboat(rng.uniform(5, 10)), start_m.real, start_m.imag, yaw_deg, speed_mps)
    return Mission(
        (boat, placed(fleet.quay(60), -rng.uniform(18, 25), 0, 90), placed(fleet.quay(40), 78, 0, 90)), ((52, 0),)
    )


def _alongside(rng: np.random.Generator, _: float) -> Mission:
    """To rest with the hull's side about 2 m from a quay or a low pontoon."""
    side, off_m = int(rng.choice([-1, 1])), rng.uniform(16, 20)
    bodies = [placed(fleet.quay(90, 6, rng.uniform(1.0, 2.2)), 25, side * (off_m + 3))]
    if rng.random() < 0.5:
        bodies.append(placed(fleet.pontoon(30, 2.5, rng.uniform(0.4, 0.6)), 34, side * (off_m - 1.25)))
        off_m -= 2.5
    waypoints_m = (24, side * (off_m - 4)), (36, side * (off_m - 2.6))
    return Mission(tuple(bodies), waypoints_m, goal_radius_m=1.0, must_stop=True)


def _marina(rng: np.random.Generator, _: float) -> Mission:
    """Down a fairway between two rows of berths."""
    half_m = rng.uniform(8, 11)
    bodies = _berths(rng, 14, 3, half_m, 1) + _berths(rng, 14 + rng.uniform(0, 4), 3, -half_m, -1)
    bodies.append(placed(fleet.quay(70), 70, 0, 90))
    return Mission(tuple(bodies), ((50, 0),))


def _open_water(rng: np.random.Generator, _: float) -> Mission:
    return Mission((), ((50, rng.uniform(-15, 15)),), needs_radar=True)


MISSIONS: dict[str, Callable[[np.random.Generator, float], Mission]] = {
    "berth": _berth,
    "channel": _channel,
    "high-bridge": lambda rng, _: _bridge(rng, AIR_DRAUGHT_M + rng.uniform(1.2, 3.0)),
    "low-bridge": lambda rng, _: _bridge(rng, AIR_DRAUGHT_M - rng.uniform(0.15, 0.8)),
    "crossing": _crossing,
    "alongside": _alongside,
    "marina": _marina,
    "open-water": _open_water,
}


def make_mission(name: str, seed: int, cruise_mps: float) -> Mission:
    rng = np.random.default_rng([seed, zlib.crc32(name.encode())])
    mission, turn_deg = MISSIONS[name](rng, cruise_mps), rng.uniform(0, 360)
    wave_height_m = float(rng.choice([0.0, 0.05, 0.12]))

    def turned_point(point_m: Point) -> Point:
        place_m = complex(*point_m) * cmath.rect(1, math.radians(turn_deg))
        return place_m.real, place_m.imag

    return replace(
        mission,
        bodies=tuple(Body(body.shape, turned(body.course, turn_deg)) for body in mission.bodies),
        waypoints_m=tuple(map(turned_point, mission.waypoints_m)),
        start=turned(mission.start, turn_deg),
        refusal_m=mission.refusal_m and turned_point(mission.refusal_m),
        sea=Sea(wave_height_m, wave_height_m * rng.uniform(0, 0.8), seed=seed),
        roll_deg=rng.uniform(0.3, 1.0) + 12 * wave_height_m,
    )
