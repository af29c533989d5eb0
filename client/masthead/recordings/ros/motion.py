"""IMU and navigation messages."""

import math
from typing import Any

import numpy as np

from masthead.geometry import Floats, Pose, heading_from_yaw, rotation_from_quaternion
from masthead.messages import ImuSample, LatLon, NavigationFix
from masthead.recordings.ros.fields import vector


def sample_from_imu(message: Any, sensor: str, stamp_ns: int) -> ImuSample:
    """Convert an Imu message.

    A field is left out if its covariance starts with -1 or it is not finite. So is an all-zero quaternion.
    """

    def part(name: str, axes: str = "xyz") -> Floats | None:
        values = vector(getattr(message, name), axes)
        return values if getattr(message, f"{name}_covariance")[0] != -1 and np.isfinite(values).all() else None

    xyzw = part("orientation", "xyzw")
    orientation = xyzw if xyzw is not None and xyzw.any() else None
    return ImuSample(sensor, stamp_ns, orientation, part("angular_velocity"), part("linear_acceleration"))


def fix_from_nav_sat_fix(message: Any, sensor: str, stamp_ns: int) -> NavigationFix | None:
    """Convert a NavSatFix. Returns None while the receiver has no fix."""
    latitude_deg, longitude_deg = float(message.latitude), float(message.longitude)
    if message.status.status < 0 or not math.isfinite(latitude_deg + longitude_deg):
        return None
    return NavigationFix(sensor, stamp_ns, LatLon(latitude_deg, longitude_deg))


def fix_from_odometry(message: Any, sensor: str, stamp_ns: int, body_from_child: Pose | None = None) -> NavigationFix:
    """Convert an Odometry message. Its frame becomes the world frame, so its y axis is assumed to point north.

    Give `body_from_child` if its child frame does not face the bow.
    """
    position_m, orientation = vector(message.pose.pose.position, "xy"), vector(message.pose.pose.orientation, "xyzw")
    if not orientation.any():
        return NavigationFix(sensor, stamp_ns, local_m=position_m)
    world_from_child = Pose(rotation_from_quaternion(orientation))
    world_from_body = world_from_child @ (body_from_child or Pose()).inverse()
    twist_mps = vector(message.twist.twist.linear)  # many publishers leave it at zero
    velocity_mps = world_from_child.apply(twist_mps)[:2] if twist_mps.any() else None
    return NavigationFix(sensor, stamp_ns, None, position_m, heading_from_yaw(world_from_body.yaw_rad), velocity_mps)
