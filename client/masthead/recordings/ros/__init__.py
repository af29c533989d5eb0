"""Converts ROS messages to Masthead's samples. Accepts messages from rclpy, rospy and rosbags, and imports no ROS."""

from masthead.recordings.ros.clouds import (
    cloud_from_point_cloud2,
    contacts_from_radar_tracks,
    scan_from_point_cloud2,
    scan_from_radar_scan,
)
from masthead.recordings.ros.fields import header_stamp_ns, pose_from_transform
from masthead.recordings.ros.images import image_from_message, is_picture, lens_from_camera_info
from masthead.recordings.ros.motion import fix_from_nav_sat_fix, fix_from_odometry, sample_from_imu
from masthead.recordings.ros.samples import sample_from_message

__all__ = [
    "cloud_from_point_cloud2", "contacts_from_radar_tracks", "fix_from_nav_sat_fix", "fix_from_odometry",
    "header_stamp_ns", "image_from_message", "is_picture", "lens_from_camera_info", "pose_from_transform",
    "sample_from_imu", "sample_from_message", "scan_from_point_cloud2", "scan_from_radar_scan",
]  # fmt: skip
