"""Poses, camera models and bearings, in NumPy alone."""

from masthead.geometry.arrays import Bytes, Flags, Floats, Floats32, Ints
from masthead.geometry.bearings import heading_from_yaw, planar_rotation, wrap_rad, yaw_from_heading
from masthead.geometry.lens import Lens
from masthead.geometry.pose import (
    Pose,
    quaternion_from_rotation,
    rotation_from_axes,
    rotation_from_quaternion,
    rotation_from_rpy,
    rpy_from_rotation,
)

__all__ = [
    "Bytes", "Flags", "Floats", "Floats32", "Ints", "Lens", "Pose", "heading_from_yaw", "planar_rotation",
    "quaternion_from_rotation", "rotation_from_axes", "rotation_from_quaternion", "rotation_from_rpy",
    "rpy_from_rotation", "wrap_rad", "yaw_from_heading",
]  # fmt: skip
