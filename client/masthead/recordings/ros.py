"""ROS messages to samples. They take rosbags' messages and rclpy's alike."""

from typing import Any

import cv2
import numpy as np

from masthead.client.calibration_file import lens_from_matrix
from masthead.geometry import Floats, Lens, Pose, heading_from_yaw, rotation_from_quaternion
from masthead.messages import CameraImage, ImuSample, InputError, LatLon, NavigationFix, RadarScan
from masthead.recordings.clouds import Cloud

_POINT_TYPES = {1: "i1", 2: "u1", 3: "i2", 4: "u2", 5: "i4", 6: "u4", 7: "f4", 8: "f8", 9: "i8", 10: "u8"}
_TO_RGB = {
    "rgba8": (4, cv2.COLOR_RGBA2RGB),
    "bgra8": (4, cv2.COLOR_BGRA2RGB),
    "yuv422": (2, cv2.COLOR_YUV2RGB_UYVY),
    "uyvy": (2, cv2.COLOR_YUV2RGB_UYVY),
    "yuv422_yuy2": (2, cv2.COLOR_YUV2RGB_YUY2),
    "yuyv": (2, cv2.COLOR_YUV2RGB_YUY2),
    "bayer_rggb8": (1, cv2.COLOR_BayerRGGB2RGB),
    "bayer_bggr8": (1, cv2.COLOR_BayerBGGR2RGB),
    "bayer_gbrg8": (1, cv2.COLOR_BayerGBRG2RGB),
    "bayer_grbg8": (1, cv2.COLOR_BayerGRBG2RGB),
}
_AS_THEY_ARE = {"rgb8": 3, "bgr8": 3, "8uc3": 3, "mono8": 1, "8uc1": 1}


def header_stamp_ns(message: Any) -> int:
    return int(message.header.stamp.sec) * 10**9 + int(message.header.stamp.nanosec)


def cloud_from_point_cloud2(message: Any) -> Cloud:
    """A view of the message's bytes, whatever the order, padding and alignment of its fields."""
    order = ">" if message.is_bigendian else "<"
    fields = {field.name: field for field in message.fields if field.datatype in _POINT_TYPES}
    layout = {
        "names": list(fields),
        "formats": [order + _POINT_TYPES[field.datatype] for field in fields.values()],
        "offsets": [field.offset for field in fields.values()],
        "itemsize": message.point_step,
    }
    try:
        dtype = np.dtype(layout)  # type: ignore[call-overload]
    except ValueError:
        raise InputError("point_step", f"{message.point_step} bytes is too short for the cloud's fields") from None
    rows = _rows(message, message.width * message.point_step, message.row_step)
    cloud: Cloud = np.frombuffer(np.ascontiguousarray(rows), dtype) if rows.size else np.empty(0, dtype)
    return cloud


def scan_from_radar_scan(message: Any, sensor: str, stamp_ns: int) -> RadarScan:
    """From radar_msgs/RadarScan."""
    rows = [(r.range, r.azimuth, r.elevation, r.doppler_velocity, r.amplitude) for r in message.returns]
    range_m, azimuth, elevation, doppler_mps, power_db = np.array(rows, np.float32).reshape(-1, 5).T
    rays = [np.cos(elevation) * np.cos(azimuth), np.cos(elevation) * np.sin(azimuth), np.sin(elevation)]
    return RadarScan(sensor, stamp_ns, np.column_stack(rays) * range_m[:, None], doppler_mps, power_db)


def is_picture(message: Any) -> bool:
    """Whether an Image or CompressedImage is from a camera, and no depth map."""
    if hasattr(message, "format"):
        return not any(mark in message.format.lower() for mark in ("16", "32f", "depth", "h26"))
    return message.encoding.lower() in _TO_RGB or message.encoding.lower() in _AS_THEY_ARE


def image_from_message(message: Any, sensor: str, stamp_ns: int) -> CameraImage:
    """From Image or CompressedImage."""
    if hasattr(message, "format"):
        return CameraImage(sensor, stamp_ns, bytes(message.data))
    encoding = message.encoding.lower()
    if not is_picture(message):
        raise InputError("encoding", f"{message.encoding!r} is not an 8-bit picture")
    channels, conversion = _TO_RGB.get(encoding) or (_AS_THEY_ARE[encoding], None)
    pixels = _rows(message, message.width * channels, message.step)
    pixels = pixels.reshape(message.height, message.width, channels) if channels > 1 else pixels
    if conversion is not None and pixels.size:
        pixels = cv2.cvtColor(pixels, conversion)
    return CameraImage(sensor, stamp_ns, pixels, bgr=encoding in ("bgr8", "8uc3"))


def lens_from_camera_info(message: Any) -> Lens:
    k, d = (message.k, message.d) if hasattr(message, "k") else (message.K, message.D)
    try:
        return lens_from_matrix(message.width, message.height, list(k), message.distortion_model, list(d))
    except ValueError as error:
        raise InputError("CameraInfo", str(error)) from None


def sample_from_imu(message: Any, sensor: str, stamp_ns: int) -> ImuSample:
    orientation = _vector(message.orientation, "xyzw")
    oriented = orientation.any() and message.orientation_covariance[0] >= 0
    rates = _vector(message.angular_velocity), _vector(message.linear_acceleration)
    return ImuSample(sensor, stamp_ns, orientation if oriented else None, *rates)


def fix_from_nav_sat_fix(message: Any, sensor: str, stamp_ns: int) -> NavigationFix | None:
    """None while the receiver has no fix."""
    if message.status.status < 0:
        return None
    return NavigationFix(sensor, stamp_ns, LatLon(float(message.latitude), float(message.longitude)))


def fix_from_odometry(message: Any, sensor: str, stamp_ns: int) -> NavigationFix:
    """The odometry's frame becomes world, so its y is taken for north."""
    position_m, orientation = _vector(message.pose.pose.position, "xy"), _vector(message.pose.pose.orientation, "xyzw")
    if not orientation.any():
        return NavigationFix(sensor, stamp_ns, local_m=position_m)
    world_from_child = Pose(rotation_from_quaternion(orientation))
    twist_mps = _vector(message.twist.twist.linear)  # many publishers leave it at zero
    velocity_mps = world_from_child.apply(twist_mps)[:2] if twist_mps.any() else None
    return NavigationFix(sensor, stamp_ns, None, position_m, heading_from_yaw(world_from_child.yaw_rad), velocity_mps)


def _vector(message: Any, axes: str = "xyz") -> Floats:
    return np.array([getattr(message, axis) for axis in axes], np.float64)


def _rows(message: Any, row_bytes: int, step: int) -> Any:
    """The message's data as (height, row_bytes), less any padding. Some drivers leave the step at 0."""
    data, step = np.frombuffer(message.data, np.uint8), max(step, row_bytes)
    if len(data) < step * message.height:
        size = f"{message.width}x{message.height}"
        raise InputError("data", f"{len(data)} bytes is too short for {size}, which needs {step * message.height}")
    return data[: step * message.height].reshape(message.height, step)[:, :row_bytes]
