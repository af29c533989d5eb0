"""Scores the checks: short voyages in which sensors fail at random."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from masthead.evaluation.scene_checks import as_seen_from_boat, count_cells
from masthead.messages import Scene, SensorState
from masthead.messages.lidar_models import LIDAR_MODELS
from masthead.perception import InlineRunner
from masthead.server.ingest import Admitted
from masthead.server.session import Session
from masthead.sim import Gnss, Imu, Lidar, Simulator, scenarios
from masthead.sim.faults import random_faults
from masthead.sim.world import seconds

FIRST_UNSEEN_SEED = 610_000
"""The first held-out seed. The checks were tuned and debugged on lower seeds."""
DURATION_S = 6.0
_START_S = (1.0, 2.0)
_HEIGHTS_M = (1.8, 0.8, 1.3, 2.0)
_RANGE_M = 50.0


@dataclass
class FaultyRun:
    seed: int
    lidar: str
    faults: list[str]
    free_cells: int = 0
    false_clear_cells: int = 0
    """Both are summed over the scenes from the first fault on."""
    named_after_s: float | None = None
    """From the first fault until the first warning in the sensors' health."""
    early_findings: list[str] = field(default_factory=list)
    """The warnings that came before any fault."""
    free_share: float = 0.0
    """Of all within 50 m, in the last scene."""


def run_with_faults(seed: int, names: Sequence[str]) -> FaultyRun:
    """With no names, nothing fails."""
    rng, model = np.random.default_rng([seed, 19]), list(LIDAR_MODELS)[seed % len(LIDAR_MODELS)]
    lidar = Lidar.preset(model, position_m=(0, 0, _HEIGHTS_M[seed % len(_HEIGHTS_M)]), named=bool(rng.integers(2)))
    turn_degps = rng.choice([0, 0, 10, 30]) * rng.choice([-1, 1])
    world = scenarios.anchorage(seed, rng.uniform(1, 6), rng.uniform(1, 3), turn_degps)
    faults = random_faults(seed, names, _START_S) if names else {}
    sensors = [replace(lidar, organized=model.startswith("OS")), Imu(), Gnss()]
    start_s, run = min((f.start_s for f in faults.values()), default=math.inf), FaultyRun(seed, model, list(faults))
    for time_s, scene in scenes_of(Simulator(world, sensors, seed, faults=faults.values()), DURATION_S):
        warnings = health_warnings(scene)
        if time_s + 0.5 / lidar.rate_hz < start_s:
            run.early_findings = run.early_findings or warnings
        elif warnings and run.named_after_s is None:
            run.named_after_s = round(max(time_s - start_s, 0.0), 2)
        if time_s >= start_s or not faults:
            cells = count_cells(scene.grid, world, time_s, scene_from_truth=as_seen_from_boat(scene, world))
            run.free_cells += cells["free"]
            run.false_clear_cells += cells["false_clear"]
    run.free_share = free_share(scene)
    return run


def scenes_of(simulator: Simulator, duration_s: float) -> Iterator[tuple[float, Scene]]:
    """Each scene, with the time of its sweep's middle. Samples that ingest refuses are left out."""
    session = Session(simulator.rig)
    for frame in simulator.frames(duration_s):
        if isinstance(admitted := session.ingest.admit(frame), Admitted):
            yield seconds(admitted.frame.stamp_ns) + 0.05, session.perceive(admitted, InlineRunner()).scene


def health_warnings(scene: Scene) -> list[str]:
    """The details of the sensors that have a finding, or that have come and are not OK."""
    quiet = SensorState.OK, SensorState.NEVER_SEEN
    return [f"{each.name}: {each.detail}" for each in scene.sensors if each.findings or each.state not in quiet]


def free_share(scene: Scene) -> float:
    grid = scene.grid
    places_m = grid.centers_m(grid.free)
    count = np.count_nonzero(np.linalg.norm(places_m - scene.own_ship.position_m, axis=1) < _RANGE_M)
    return float(count * grid.resolution_m**2 / (math.pi * _RANGE_M**2))
