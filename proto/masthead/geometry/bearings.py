"""Angles on the water. Yaw turns anticlockwise from east; headings and bearings turn clockwise."""

import math

import numpy as np

from masthead.geometry.arrays import Floats


def wrap_rad(angle_rad: float) -> float:
    """Wrap an angle to (-pi, pi]."""
    return math.pi - (math.pi - angle_rad) % math.tau


def yaw_from_heading(heading_rad: float) -> float:
    return wrap_rad(math.pi / 2 - heading_rad)


def heading_from_yaw(yaw_rad: float) -> float:
    """Convert a yaw to a compass heading in [0, 2 pi)."""
    return (math.pi / 2 - yaw_rad) % math.tau


def planar_rotation(yaw_rad: float) -> Floats:
    cos, sin = math.cos(yaw_rad), math.sin(yaw_rad)
    return np.array([[cos, -sin], [sin, cos]])
