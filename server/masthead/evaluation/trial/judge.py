"""Sails one run, and judges it against the simulator's truth."""

import math
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from enum import Enum

import cv2
import numpy as np

from masthead.client import Client
from masthead.evaluation.outlines import distance_m, solid_outlines_m
from masthead.evaluation.scene_checks import as_seen_from_boat, count_cells
from masthead.evaluation.trial.plan import Run
from masthead.geometry import Floats
from masthead.messages import MastheadError, Scene, Source
from masthead.sim import OwnBoat, Simulator, World
from masthead.sim.instrument import Instrument
from masthead.sim.missions import AIR_DRAUGHT_M, Mission, make_mission
from masthead.sim.motion import SteeredCourse
from masthead.sim.planner import Boat, Planner
from masthead.sim.world import seconds

# The hull is 2 m by 1.2 m, with round ends.
_HULL_RADIUS_M, _HULL_CENTERS_M = 0.6, np.array([[-0.4, 0, 0], [0, 0, 0], [0.4, 0, 0]])
_ORDER_LEAD_S = 0.25  # An order takes effect this long after its scan began, and holds until the next.
_STUCK_S, _STUCK_M = 20.0, 1.0
_REFUSED_S, _REFUSAL_RANGE_M = 5.0, 20.0
_AT_REST_MPS = 0.3
_HAZARD_RANGE_M, _HAZARD_STEP_M = 16.0, 0.25
_COUNT_EVERY = 5


class Ending(str, Enum):
    COMPLETED = "completed"
    STUCK = "stuck"
    COLLISION = "collision"


@dataclass(eq=False)
class Voyage:
    run: Run
    mission: Mission
    ending: Ending = Ending.STUCK
    time_s: float = 0.0
    least_clearance_m: float = math.inf
    cells: Counter[str] = field(default_factory=Counter)
    """Of every fifth scene, as `count_cells` counts them."""
    findings: dict[str, str] = field(default_factory=dict)
    """The first text for each sensor and kind."""
    path: list[tuple[float, float, float]] = field(default_factory=list)
    """Time, x and y."""
    last_scene: Scene = field(default_factory=Scene)


class Trial:
    """The world of one run, with its boat, its sensors and its judge."""

    def __init__(self, run: Run, sensors: Iterable[Instrument] | None = None) -> None:
        """`sensors` take the place of the run's own."""
        self.mission = mission = make_mission(run.mission, run.seed, run.speed_mps)
        self.course, self.voyage = SteeredCourse(mission.start), Voyage(run, mission)
        self.world = World(mission.bodies, OwnBoat(self.course, mission.roll_deg, mission.roll_deg / 2), mission.sea)
        sensors = run.sensors(with_radar=mission.needs_radar) if sensors is None else sensors
        self.simulator = Simulator(self.world, sensors, run.seed, AIR_DRAUGHT_M, run.faults.values())
        self.time_limit_s = 30 + 2 * mission.length_m / min(run.speed_mps, 2.0)
        self.boat = Boat(1.0, self.course.handling.braking_mps2, math.radians(self.course.handling.turn_rate_degps))
        self.launch_hazards_m = _launch_hazards_m(mission)
        still = [body for body in mission.bodies if not body.course.speed_mps]
        self._still_m = solid_outlines_m(still, 0.0, AIR_DRAUGHT_M)
        self._moving = [body for body in mission.bodies if body.course.speed_mps]

    def judge(self, time_s: float) -> bool:
        """Notes where the boat is. Returns whether the run has ended, and if so sets the voyage's ending."""
        voyage, pose = self.voyage, self.world.own_pose_at(time_s)
        voyage.time_s = time_s
        voyage.path.append((time_s, pose.translation_m[0], pose.translation_m[1]))
        moving_m = solid_outlines_m(self._moving, time_s, AIR_DRAUGHT_M)
        clearance_m = distance_m(pose.apply(_HULL_CENTERS_M)[:, :2], self._still_m + moving_m) - _HULL_RADIUS_M
        voyage.least_clearance_m = min(voyage.least_clearance_m, clearance_m)
        ending = _ending(voyage, self.course.speed_mps)
        voyage.ending = ending or voyage.ending
        return ending is not None


def sail(run: Run, client: Client, on_step: Callable[[Voyage], object] = lambda _: None) -> Voyage:
    """The simulator waits for each scene, so a run does not depend on the machine's speed."""
    trial, has_faults = Trial(run), bool(run.fault_names)
    voyage, world = trial.voyage, trial.world
    planner = Planner(trial.mission.waypoints_m, run.speed_mps, trial.boat, trial.launch_hazards_m)

    with client.feed(trial.simulator.rig, Source.SIMULATION) as feeder:
        for count, frame in enumerate(trial.simulator.frames(trial.time_limit_s)):
            if (refused := feeder.send(frame).faults) and not has_faults:
                raise MastheadError(f"the daemon refused {refused[0]}")
            voyage.last_scene = scene = client.scene(Planner.LAYERS)
            time_s = seconds(frame.stamp_ns)
            trial.course.steer(*planner.steer(scene), until_s=time_s + _ORDER_LEAD_S)

            if count % _COUNT_EVERY == 0:
                scene_from_truth = as_seen_from_boat(scene, world) if has_faults else None
                voyage.cells.update(count_cells(scene.grid, world, time_s, AIR_DRAUGHT_M, scene_from_truth))
            for health in scene.sensors:
                for finding in health.findings:
                    voyage.findings.setdefault(f"{health.name}: {finding.kind.name.lower()}", finding.text)
            has_ended = trial.judge(time_s)
            on_step(voyage)
            if has_ended:
                break
    return voyage


def _ending(voyage: Voyage, speed_mps: float) -> Ending | None:
    mission, (now_s, *here_m) = voyage.mission, voyage.path[-1]

    def has_lain_for(duration_s: float) -> bool:
        return now_s > duration_s and all(
            math.dist(here_m, place_m) < _STUCK_M for time_s, *place_m in voyage.path if time_s > now_s - duration_s
        )

    if voyage.least_clearance_m <= 0:
        return Ending.COLLISION
    if mission.refusal_m:
        if math.dist(here_m, mission.refusal_m) < _REFUSAL_RANGE_M and has_lain_for(_REFUSED_S):
            return Ending.COMPLETED
    elif math.dist(here_m, mission.waypoints_m[-1]) < mission.goal_radius_m and (
        speed_mps < _AT_REST_MPS or not mission.must_stop
    ):
        return Ending.COMPLETED
    return Ending.STUCK if has_lain_for(_STUCK_S) else None


def _launch_hazards_m(mission: Mission) -> Floats:
    """What a person at the launch would mark: points all over each thing nearby."""
    steps_m = np.arange(-_HAZARD_RANGE_M, _HAZARD_RANGE_M, _HAZARD_STEP_M)
    marked = np.zeros((len(steps_m),) * 2, np.uint8)
    for outline_m in solid_outlines_m(mission.bodies, 0.0, AIR_DRAUGHT_M):
        cv2.fillConvexPoly(marked, np.rint((outline_m + _HAZARD_RANGE_M) / _HAZARD_STEP_M).astype(np.int32), (1,))
    return steps_m[np.argwhere(marked)[:, ::-1]]
