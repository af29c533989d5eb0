"""A boat among ten things, with sensors that fail."""

from collections import Counter
from dataclasses import dataclass, field, replace

from masthead.evaluation.faults import scenes_of
from masthead.evaluation.scene_checks import as_seen_from_boat, count_cells
from masthead.sim import Body, Course, Gnss, Imu, Lidar, Simulator, fleet, scenarios

LIDAR = Lidar.preset("64", position_m=(0, 0, 1.8))
ORGANIZED = replace(Lidar.preset("OS1-64", position_m=(0, 0, 1.8)), organized=True)


@dataclass
class Passage:
    scenes: list = field(default_factory=list)
    cells: Counter = field(default_factory=Counter)
    first_s: dict = field(default_factory=dict)
    """When each sensor first had each finding, or each state."""

    @property
    def last(self):
        return self.scenes[-1]

    @property
    def findings(self):
        return {(h.name, f.kind.name) for scene in self.scenes for h in scene.sensors for f in h.findings}

    def finding(self, sensor, kind):
        """The latest of its kind."""
        found = [
            f for s in self.scenes for h in s.sensors for f in h.findings if (h.name, f.kind.name) == (sensor, kind)
        ]
        return found[-1]


def anchorage(seed, roll_deg=2.0, speed_mps=1.5, turn_degps=0.0, **own):
    world = scenarios.anchorage(seed, roll_deg, speed_mps, turn_degps)
    return replace(world, own=replace(world.own, **own))


def with_quay_astern(world, off_m=8.0):
    own = world.own_pose_at(0.0)
    x_m, y_m, _ = own.apply((-off_m - 1.5, 0, 0))
    quay = Body(fleet.quay(10, 3, 1.5), Course(x_m, y_m, world.own.course.heading_deg + 90))
    return replace(world, bodies=(*world.bodies, quay))


def sail(world, *faults, duration_s=4.0, lidar=LIDAR, imu=None, gnss=None, more=()):
    passage = Passage()
    sensors = [*filter(None, [lidar]), imu or Imu(), gnss or Gnss(), *more]
    for time_s, scene in scenes_of(Simulator(world, sensors, faults=faults), duration_s):
        passage.scenes.append(scene)
        passage.cells.update(count_cells(scene.grid, world, time_s, scene_from_truth=as_seen_from_boat(scene, world)))
        for health in scene.sensors:
            for name in (health.state.name, *(finding.kind.name for finding in health.findings)):
                passage.first_s.setdefault((health.name, name), time_s)
    return passage
