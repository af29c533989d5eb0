"""Positions and bearings from an outside detector, such as a marine radar's plot extractor."""

import math

import numpy as np
from scipy.spatial import KDTree

from masthead.geometry import Floats, planar_rotation
from masthead.messages import ContactScan, Sensor
from masthead.perception.look import Look, Sweep, Viewpoint, observe
from masthead.perception.ownship import Motion
from masthead.perception.shapes import fit_shapes

_RANGE_SIGMA_M = 5.0
_BEARING_SIGMA_DEG = 1.0
_EXISTENCE = 0.65
_CROWD, _CROWD_M = 4, 20.0


def look_at_contacts(scan: ContactScan, sensor: Sensor, motion: Motion) -> Look:
    time_s = motion.seconds(scan.stamp_ns)
    world_from_housing = motion.pose_at(time_s) @ sensor.body_from_housing
    viewpoint = Viewpoint(
        scan.sensor,
        sensor.kind,
        time_s,
        world_from_housing.translation_m[:2],
        sensor.range_sigma_m or _RANGE_SIGMA_M,
        math.radians(sensor.angle_sigma_deg or _BEARING_SIGMA_DEG),
    )
    turn_rad = 0.0 if sensor.north_referenced else world_from_housing.yaw_rad
    zero_bearing_rad = math.pi / 2 if sensor.north_referenced else turn_rad
    positions_m = np.empty((0, 2)) if scan.positions_m is None else scan.positions_m
    bearings_rad = np.empty(0) if scan.bearings_rad is None else scan.bearings_rad.astype(np.float64)

    count = len(positions_m)
    points_m = np.zeros((3, count), np.float32)
    points_m[:2] = planar_rotation(turn_rad) @ positions_m.T
    shapes = fit_shapes(points_m, np.arange(count, dtype=np.int32), count)
    observations = observe(viewpoint, shapes, _existence(positions_m))
    sweep = Sweep(turn_rad, math.radians(sensor.fov_deg or 360) / 2, sensor.range_m or math.inf, 0.0)
    return Look(
        viewpoint, observations, points_m, np.zeros(count, np.bool_), zero_bearing_rad - bearings_rad, sweep=sweep
    )


def _existence(positions_m: Floats) -> Floats:
    """A plot in a crowd is likelier a wake, or one more part of a ship, than a thing of its own."""
    distances_m = KDTree(positions_m).query(positions_m, k=_CROWD, distance_upper_bound=_CROWD_M)[0]
    existence: Floats = _EXISTENCE / np.isfinite(distances_m).sum(axis=1)
    return existence
