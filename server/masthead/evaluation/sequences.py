"""Scores the grid over short voyages, in which things come out from behind a pier."""

import math
from collections import Counter

import cv2
import numpy as np

from masthead.evaluation.outlines import distance_m, solid_outlines_m
from masthead.evaluation.scene_checks import count_cells
from masthead.messages import Scene
from masthead.messages.lidar_models import LIDAR_MODELS
from masthead.server.runtime.toolkit import Toolkit
from masthead.server.session import Session
from masthead.sim import Gnss, Imu, Lidar, Simulator, World, scenarios
from masthead.sim.world import seconds

DURATION_S = 7.0
_HEIGHTS_M = (0.6, 1.8, 1.2)
_LEAST_CLEARANCE_M = 1.5  # Nobody steers these boats, so a sequence ends before a collision.
_AHEAD_M, _AHEAD_RAD = 25.0, math.radians(30)


def score_sequence(seed: int, toolkit: Toolkit | None = None) -> Counter[str]:
    """Counts each scene's cells as `count_cells` does, and the water ahead in the last scene."""
    models = list(LIDAR_MODELS)
    position_m = (0, 0, _HEIGHTS_M[seed % len(_HEIGHTS_M)])
    lidar = Lidar.preset(models[seed % len(models)], position_m=position_m, named=seed % 2 == 0)
    world = scenarios.ambush(seed, lidar.fov_deg)
    simulator = Simulator(world, [lidar, Imu(), Gnss()], seed)
    session, counts, ahead = (
        Session(simulator.rig, toolkit),
        Counter[str](sequences=1, free=0, false_clear=0),
        Counter[str](),
    )
    for frame in simulator.frames(DURATION_S):
        time_s = seconds(frame.stamp_ns) + 0.5 / lidar.rate_hz  # the middle of the sweep
        outlines_m = solid_outlines_m(world.bodies, time_s)
        if distance_m(world.own_pose_at(time_s).translation_m[None, :2], outlines_m) < _LEAST_CLEARANCE_M:
            break
        scene = session.step(frame).scene
        counts.update(count_cells(scene.grid, world, time_s))
        ahead = count_water_ahead(scene, world, time_s)
    counts.update(ahead)
    return counts


def count_water_ahead(scene: Scene, world: World, time_s: float) -> Counter[str]:
    """The cells of open water within 25 m and 30 degrees of the bow, and how many of those are free."""
    grid, pose = scene.grid, scene.own_ship.world_from_body
    steps_m = np.arange(-_AHEAD_M, _AHEAD_M, grid.resolution_m)
    offsets_m = (steps_m[:, None] + 1j * steps_m).ravel()
    is_ahead = (np.abs(offsets_m) < _AHEAD_M) & (np.abs(np.angle(offsets_m * np.exp(-1j * pose.yaw_rad))) < _AHEAD_RAD)
    points_m = pose.translation_m[:2] + offsets_m[is_ahead].view(np.float64).reshape(-1, 2)
    columns, rows = ((points_m - grid.origin_m) // grid.resolution_m).astype(int).T
    solid = np.zeros(grid.cells.shape, np.uint8)
    for body in world.bodies:
        corners = (body.outline_at(time_s) - grid.origin_m) // grid.resolution_m
        cv2.fillConvexPoly(solid, corners.astype(np.int32), (1,))
    is_water = solid[rows, columns] == 0
    return Counter(water_ahead=int(is_water.sum()), free_ahead=int(grid.free[rows, columns][is_water].sum()))
