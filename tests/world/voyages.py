"""Short simulated voyages through ingest and the pipeline."""

from dataclasses import replace

import numpy as np

from masthead.evaluation.scene_checks import count_cells
from masthead.perception import PerceptionConfig
from masthead.server.runtime.toolkit import Toolkit
from masthead.server.session import Session
from masthead.sim import Body, Course, Gnss, Imu, Lidar, OwnBoat, Simulator, World, fleet
from masthead.sim.motion import SteeredCourse
from masthead.sim.world import seconds

EAST, NORTH, WEST, SOUTH = 90, 0, 270, 180


def lidar(model, height_m, **changes):
    return Lidar.preset(model, position_m=(0, 0, height_m), **changes)


def basin(half_length_m=45, half_width_m=22):
    sides = [Body(fleet.quay(2 * half_length_m + 12), Course(0, s * (half_width_m + 3), EAST)) for s in (-1, 1)]
    return (*sides, *(Body(fleet.quay(2 * half_width_m), Course(s * (half_length_m + 3), 0, NORTH)) for s in (-1, 1)))


def steered(x_m, *orders, y_m=0.0, roll_deg=1.0):
    """A boat that starts eastwards. Each order is a speed, a turn rate in deg/s to port, and the time when it ends."""
    course = SteeredCourse(Course(x_m, y_m, EAST))
    for speed_mps, turn_degps, until_s in orders:
        course.steer(speed_mps, np.radians(turn_degps), until_s)
    return OwnBoat(course, roll_deg, roll_deg / 2)


def voyage(bodies, own, sensors, duration_s, air_draught_m=None, change=None, rig_changes=None, **config):
    """Yields each scene with the time of its sweep's middle. `change` may alter each frame, given its time."""
    world = World(tuple(bodies), own)
    simulator = Simulator(world, [*sensors, Imu(), Gnss()], air_draught_m=air_draught_m)
    described = {n: s.model_copy(update=(rig_changes or {}).get(n, {})) for n, s in simulator.rig.sensors.items()}
    session = Session(simulator.rig.model_copy(update={"sensors": described}), Toolkit(PerceptionConfig(**config)))
    for frame in simulator.frames(duration_s):
        time_s = seconds(frame.stamp_ns)
        yield time_s + 0.05, session.step(change(frame, time_s) if change else frame).scene


def last(scenes):
    return list(scenes)[-1][1]


def free_cells_on(body, scene, time_s):
    counts = count_cells(scene.grid, World((body,)), time_s, air_draught_m=np.inf)
    return counts["false_clear"] + counts["free_over_smaller"]


def occupied_near(scene, x_m, y_m, radius_m=0.6):
    places_m = (np.argwhere(scene.grid.occupied)[:, ::-1] + 0.5) * scene.grid.resolution_m + scene.grid.origin_m
    return bool((np.linalg.norm(places_m - (x_m, y_m), axis=1) < radius_m).any())


def reason(scene, x_m, y_m):
    why, index = scene.grid.reason_at(x_m, y_m)
    return why.name, None if index is None else scene.sensors[index].name


def with_points(frame, points_of):
    """The frame, with each scan's points replaced by `points_of(scan)`."""
    scans = [replace(s, xyz_m=points_of(s), ring=None, time_offset_s=None) for s in frame.lidar_scans]
    return replace(frame, lidar_scans=tuple(scans))
