"""A small planner that follows waypoints and enters only free cells. Copy it as the start of your own.

It needs only the base install. Give it each scene, with the layers in `Planner.LAYERS`:

    for scene in client.watch(Planner.LAYERS):
        order = planner.steer(scene)
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from masthead.geometry import Flags, Floats
from masthead.messages import CellReason, FindingKind, Grid, Layer, Scene, SensorKind, Status

_LAUNCH_S = 3.0  # The boat lies still for this long, while the sensors' beams add up.
_DELAY_S = 0.4  # from a scan to the thrusters
_LOOK_AHEAD_M, _STEP_M, _AIM_M = 22.0, 0.25, 12.0
_TURNS_RAD = np.radians(np.arange(-96, 97, 6))
_ROOMY_M = 3.0  # It would rather keep this far from all that is not free.
_GIVE_WAY_S, _LANE_MARGIN_M, _UNDER_WAY_MPS = 12.0, 3.0, 0.8


class Order(NamedTuple):
    speed_mps: float = 0.0
    turn_radps: float = 0.0
    """Anticlockwise."""


@dataclass(frozen=True)
class Boat:
    radius_m: float = 1.0
    """The hull lies within this of the body's origin."""
    braking_mps2: float = 1.5
    turn_rate_radps: float = math.radians(35)


class Planner:
    """A person must check the blind ring at launch. `launch_hazards` are what they found in it, as points in world."""

    LAYERS = (Layer.TRACKS, Layer.REASONS)

    def __init__(
        self, waypoints_m: Sequence[Sequence[float]], cruise_mps: float, boat: Boat, launch_hazards_m: Floats
    ) -> None:
        self._waypoints_m = [complex(*point) for point in waypoints_m]
        self._cruise_mps, self._boat = cruise_mps, boat
        self._hazards_m = launch_hazards_m @ np.array([1, 1j])
        self._checked_m = np.empty(0, np.complex128)
        self._launched_s: float | None = None
        self._leg_start_m = 0j

    def steer(self, scene: Scene) -> Order:
        own, now_s = scene.own_ship, scene.stamp_ns * 1e-9
        if scene.status is Status.BLIND or not own.position_valid or own.velocity_mps is None or _is_adrift(scene):
            return Order()
        # Points in world are complex numbers here: east + 1j * north.
        here_m, yaw_rad, speed_mps = (
            complex(*own.position_m),
            own.world_from_body.yaw_rad,
            math.hypot(*own.velocity_mps),
        )
        if self._launched_s is None:
            self._launched_s, self._leg_start_m = now_s, here_m
        if now_s - self._launched_s < _LAUNCH_S:
            self._note_blind_ring(scene.grid)
            return Order()

        # Each path turns to a new heading and then runs straight. Take the one that gets furthest towards the aim.
        aim_m = self._aim(here_m)
        turns_rad = np.angle((aim_m - here_m) * np.exp(1j * (_TURNS_RAD - yaw_rad)))
        along_m = np.arange(1, _LOOK_AHEAD_M / _STEP_M) * _STEP_M
        most_rad = np.maximum(along_m - speed_mps * _DELAY_S, 0) * self._boat.turn_rate_radps / max(speed_mps, 0.05)
        bows = np.exp(1j * (yaw_rad + np.clip(turns_rad[:, None], -most_rad, most_rad)))
        paths_m = here_m + np.cumsum(bows, axis=1) * _STEP_M
        passable = self._passable(scene.grid, here_m)
        clear_m = self._clear_m(scene.grid, passable, paths_m, bows, self._boat.radius_m)
        roomy = _look_up(
            scene.grid, passable, paths_m[..., None] + _ROOMY_M * 1j * bows[..., None] * [-1, -0.6, 0.6, 1]
        )
        wanted_m = min(abs(self._waypoints_m[-1] - here_m), _LOOK_AHEAD_M)
        counted = along_m <= np.minimum(clear_m, wanted_m)[:, None]
        progress_m = (counted * (0.6 + 0.4 * roomy.mean(axis=2))).sum(axis=1) * _STEP_M * np.cos(_TURNS_RAD)
        best = int(np.argmax(progress_m - 0.5 * np.abs(turns_rad)))

        # Go no faster than allows a stop short of what is not free, of a mover's lane, and of the goal.
        turn_rad, straight = float(turns_rad[best]), int(np.argmin(np.abs(turns_rad)))
        room_m = min(clear_m[best], wanted_m + 0.3, self._lane_m(_movers(scene), paths_m[best], speed_mps))
        if speed_mps < 1:  # It gathers way before the turn is done.
            room_m = min(room_m, clear_m[straight] + 0.2) * (abs(turn_rad) < math.radians(25))
        braking_mps2 = 0.8 * self._boat.braking_mps2
        safe_mps = (
            math.sqrt((braking_mps2 * _DELAY_S) ** 2 + 2 * braking_mps2 * max(room_m - 0.3, 0))
            - braking_mps2 * _DELAY_S
        )
        return Order(min(self._cruise_mps * max(math.cos(turn_rad), 0.3), safe_mps), 2 * turn_rad)

    def _note_blind_ring(self, grid: Grid) -> None:
        """Water that no sensor has seen stays unknown. The person at the launch vouches for this part of it."""
        assert grid.reasons is not None
        ring_m = grid.centers_m(grid.reasons == CellReason.BLIND_RING) @ np.array([1, 1j])
        ring_m = np.setdiff1d(ring_m, self._checked_m)
        is_safe = np.abs(ring_m[:, None] - self._hazards_m).min(axis=1, initial=np.inf) > 0.75 * grid.resolution_m
        self._checked_m = np.append(self._checked_m, ring_m[is_safe])

    def _passable(self, grid: Grid, here_m: complex) -> Flags:
        passable = grid.free
        cells = _cells(grid, self._checked_m[np.abs(self._checked_m - here_m) < _LOOK_AHEAD_M + _ROOMY_M])
        assert grid.reasons is not None
        passable[cells] |= ~grid.occupied[cells] & (grid.reasons[cells] != CellReason.REACHABLE)
        return passable

    def _clear_m(self, grid: Grid, passable: Flags, paths_m: np.ndarray, bows: np.ndarray, radius_m: float) -> Floats:
        """How far the boat can follow each path. It tests the cells that a square round the hull would enter."""
        front_m = paths_m[..., None] + bows[..., None] * radius_m * (1 + 1j * np.linspace(-1, 1, 7))
        is_clear = _look_up(grid, passable, front_m).all(axis=2)
        clear_m: Floats = np.logical_and.accumulate(is_clear, axis=1).sum(axis=1) * _STEP_M
        return clear_m

    def _aim(self, here_m: complex) -> complex:
        """A point on the route, some way ahead."""
        while True:
            leg_m = self._waypoints_m[0] - self._leg_start_m
            left_m = ((self._waypoints_m[0] - here_m) * leg_m.conjugate()).real / abs(leg_m)
            if len(self._waypoints_m) == 1 or left_m > _ROOMY_M:
                return self._waypoints_m[0] - leg_m / abs(leg_m) * max(left_m - _AIM_M, 0)
            self._leg_start_m = self._waypoints_m.pop(0)

    def _lane_m(self, movers: list[tuple[np.ndarray, complex]], path_m: np.ndarray, speed_mps: float) -> float:
        """How far along the path the first mover's lane begins. One that it cannot stop short of is left out."""
        nearest_m, stopping_m = math.inf, speed_mps * _DELAY_S + speed_mps**2 / (2 * self._boat.braking_mps2)
        for outline_m, velocity_mps in movers:
            course = velocity_mps / abs(velocity_mps)
            hull_m, own_m, margin_m = outline_m / course, path_m / course, _LANE_MARGIN_M + self._boat.radius_m
            in_lane = (own_m.real > hull_m.real.min() - margin_m) & (
                np.abs(own_m.imag - hull_m.imag.mean()) < margin_m + np.ptp(hull_m.imag) / 2
            )
            in_lane &= own_m.real < hull_m.real.max() + margin_m + abs(velocity_mps) * _GIVE_WAY_S
            entry_m = int(in_lane.argmax()) * _STEP_M
            if in_lane.any() and entry_m + _LANE_MARGIN_M > stopping_m:
                nearest_m = min(nearest_m, entry_m)
        return nearest_m


def _movers(scene: Scene) -> list[tuple[np.ndarray, complex]]:
    """The outline and velocity of each track that is under way."""
    tracks = [track for track in scene.tracks if not track.is_tentative and not track.shore]
    moving = [track for track in tracks if math.hypot(*track.velocity_mps) > _UNDER_WAY_MPS]
    return [(track.outline_m @ np.array([1, 1j]), complex(*track.velocity_mps)) for track in moving]


def _is_adrift(scene: Scene) -> bool:
    """Whether no sensor measures the position. It stays valid for a moment, but does not follow a turn or a stop."""
    receivers = [each for each in scene.sensors if each.kind is SensorKind.NAVIGATION]
    is_carried_on = any(found.kind is FindingKind.DEAD_RECKONING for each in receivers for found in each.findings)
    return bool(receivers) and not (is_carried_on or any(each.state.delivers for each in receivers))


def _cells(grid: Grid, points_m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rows and columns. Points beyond the grid get its edge."""
    cells = (points_m - complex(*grid.origin_m)) / grid.resolution_m
    height, width = grid.cells.shape
    return cells.imag.clip(0, height - 1).astype(int), cells.real.clip(0, width - 1).astype(int)


def _look_up(grid: Grid, flags: Flags, points_m: np.ndarray) -> Flags:
    found: Flags = flags[_cells(grid, points_m)]
    return found
