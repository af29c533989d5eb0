"""Reads the fields that several ROS message types share."""

from typing import Any

import numpy as np

from masthead.geometry import Bytes, Floats, Pose, rotation_from_quaternion
from masthead.messages import InputError


def header_stamp_ns(message: Any) -> int:
    """Return the header's stamp, which is 0 if the driver set none."""
    stamp = message.header.stamp
    seconds, nanoseconds = (stamp.sec, stamp.nanosec) if hasattr(stamp, "sec") else (stamp.secs, stamp.nsecs)
    return int(seconds) * 10**9 + int(nanoseconds)


def pose_from_transform(transform: Any) -> Pose:
    """Convert a geometry_msgs/Transform to `parent_from_child`. Raises InputError if its rotation is invalid."""
    xyzw, translation_m = vector(transform.rotation, "xyzw"), vector(transform.translation)
    if not abs(np.linalg.norm(xyzw) - 1) < 0.05:
        raise InputError("rotation", f"a unit quaternion has length 1, not {np.linalg.norm(xyzw):.3f}")
    if not np.isfinite(translation_m).all():
        raise InputError("translation", "it is not finite")
    return Pose(rotation_from_quaternion(xyzw), translation_m)


def vector(message: Any, axes: str = "xyz") -> Floats:
    return np.array([getattr(message, axis) for axis in axes], np.float64)


def rows(message: Any, row_bytes: int, step: int) -> Bytes:
    """Return the message's data as (height, row_bytes), without padding. Some drivers leave the step at 0."""
    data, step = np.frombuffer(message.data, np.uint8), max(step, row_bytes)
    if message.height == 1:  # filters that drop points often leave the old step
        step = row_bytes
    if len(data) < step * message.height:
        size = f"{message.width}x{message.height}"
        raise InputError("data", f"{len(data)} bytes is too short for {size}, which needs {step * message.height}")
    return data[: step * message.height].reshape(message.height, step)[:, :row_bytes]
