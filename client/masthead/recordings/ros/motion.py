"""IMU and navigation messages."""

import math
import re
from typing import Any

import numpy as np
import pymap3d

from masthead.geometry import Floats, Pose, heading_from_yaw, rotation_from_quaternion
from masthead.messages import ImuSample, LatLon, NavigationFix
from masthead.recordings.ros.fields import vector

_ABSENT = -1  # as a covariance's first value
_EARTH_RADII_M, _MAX_ALTITUDE_M = (6.35e6, 6.39e6), 1e4
_ENU_FROM_NED = np.array([[0.0, 1.0, 0.0], [1.0, 0.0, 0.0], [0.0, 0.0, -1.0]])


def sample_from_imu(message: Any, sensor: str, stamp_ns: int) -> ImuSample:
    """Convert an Imu message.

    A field is left out if its covariance starts with -1 or it is not finite. So is an all-zero quaternion, and
    an exact identity with no covariance, where gravity can show the tilt.
    """
    absent = absent_imu_fields(message)

    def part(name: str, axes: str = "xyz") -> Floats | None:
        values = vector(getattr(message, name), axes)
        return values if name not in absent and np.isfinite(values).all() else None

    xyzw, gyro_radps, acceleration = part("orientation", "xyzw"), part("angular_velocity"), part("linear_acceleration")
    may_be_unset = acceleration is not None and acceleration.any() and not np.any(message.orientation_covariance)
    is_set = xyzw is not None and xyzw.any() and not (may_be_unset and _is_identity(xyzw))
    return ImuSample(sensor, stamp_ns, xyzw if is_set else None, gyro_radps, acceleration)


def absent_imu_fields(message: Any) -> tuple[str, ...]:
    """The fields of an Imu message that its driver flags as not measured."""
    names = "orientation", "angular_velocity", "linear_acceleration"
    return tuple(name for name in names if getattr(message, f"{name}_covariance")[0] == _ABSENT)


def fix_from_nav_sat_fix(message: Any, sensor: str, stamp_ns: int) -> NavigationFix | None:
    """Convert a NavSatFix. Returns None while the receiver has no fix."""
    latitude_deg, longitude_deg = float(message.latitude), float(message.longitude)
    if message.status.status < 0 or not math.isfinite(latitude_deg + longitude_deg):
        return None
    return NavigationFix(sensor, stamp_ns, LatLon(latitude_deg, longitude_deg))


def fix_from_odometry(message: Any, sensor: str, stamp_ns: int, body_from_child: Pose | None = None) -> NavigationFix:
    """Convert an Odometry message. Its frame is east-north-up, unless it is Earth-centred or north-east-down.

    Give `body_from_child` if its child frame does not face the bow.
    """
    frame, orientation = message.header.frame_id.lower(), vector(message.pose.pose.orientation, "xyzw")
    # A forward-right-down child whose z lies along the frame's z shows that the frame's z is down too.
    is_z_down = message.child_frame_id.lower().endswith("_frd") and orientation[:2] @ orientation[:2] < 0.5
    is_ned = bool(is_z_down) or re.split("[/_]", frame)[-1] == "ned"
    geodetic, local_m, world_from_frame = _place(frame, vector(message.pose.pose.position), is_ned=is_ned)
    if not orientation.any() or (_is_identity(orientation) and not message.child_frame_id):  # It is only a position.
        return NavigationFix(sensor, stamp_ns, geodetic, local_m)
    world_from_child = Pose(world_from_frame @ rotation_from_quaternion(orientation))
    world_from_body = world_from_child @ (body_from_child or Pose()).inverse()
    # Many publishers leave the twist at zero. mavros flags one that is in east and north, and not in the child frame.
    twist_mps = vector(message.twist.twist.linear)
    has_twist = twist_mps.any() and message.twist.covariance[0] != _ABSENT
    velocity_mps = world_from_child.apply(twist_mps)[:2] if has_twist else None
    return NavigationFix(sensor, stamp_ns, geodetic, local_m, heading_from_yaw(world_from_body.yaw_rad), velocity_mps)


def _place(frame: str, position_m: Floats, *, is_ned: bool) -> tuple[LatLon | None, Floats | None, Floats]:
    """A position as a geodetic or a local one, and the rotation from its frame to east-north-up there."""
    # A UTM position can be as far from its origin, but has a small z.
    is_earth_frame = frame.rpartition("/")[2] in ("earth", "ecef") or abs(position_m[2]) > _MAX_ALTITUDE_M
    if is_earth_frame and _EARTH_RADII_M[0] < np.linalg.norm(position_m) < _EARTH_RADII_M[1]:
        latitude_deg, longitude_deg, _ = map(float, pymap3d.ecef2geodetic(*position_m))
        enu_from_ecef = np.array(pymap3d.ecef2enuv(*np.eye(3), latitude_deg, longitude_deg))
        return LatLon(latitude_deg, longitude_deg), None, enu_from_ecef
    if is_ned:
        return None, position_m[[1, 0]], _ENU_FROM_NED
    return None, position_m[:2], np.eye(3)


def _is_identity(xyzw: Floats) -> bool:
    """Whether it is exactly the value that ROS 2 gives a quaternion which nobody has set."""
    return bool(not xyzw[:3].any() and xyzw[3] == 1)
