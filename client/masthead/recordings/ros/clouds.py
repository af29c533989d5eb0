"""LiDAR and radar messages."""

from typing import Any

import numpy as np

from masthead.messages import ContactScan, InputError, LidarScan, RadarScan, SensorKind
from masthead.recordings.clouds import Cloud, scan_from_cloud
from masthead.recordings.ros.fields import rows

_POINT_TYPES = {1: "i1", 2: "u1", 3: "i2", 4: "u2", 5: "i4", 6: "u4", 7: "f4", 8: "f8", 9: "i8", 10: "u8"}


def cloud_from_point_cloud2(message: Any) -> Cloud:
    """A structured view of a PointCloud2's bytes, whatever the order, padding and alignment of its fields."""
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
    except (ValueError, OverflowError):
        raise InputError("point_step", f"{message.point_step} bytes does not fit the cloud's fields") from None
    if not message.width * message.height * message.point_step:
        return np.empty(0, dtype)
    packed = np.ascontiguousarray(rows(message, message.width * message.point_step, message.row_step))
    cloud: Cloud = np.frombuffer(packed, dtype)
    return cloud


def scan_from_point_cloud2(
    message: Any, sensor: str, stamp_ns: int, kind: SensorKind = SensorKind.LIDAR
) -> LidarScan | RadarScan:
    """Convert a PointCloud2, keeping any intensity, ring and point times (LiDAR) or Doppler and power (radar)."""
    return scan_from_cloud(cloud_from_point_cloud2(message), kind, sensor, stamp_ns)


def scan_from_radar_scan(message: Any, sensor: str, stamp_ns: int) -> RadarScan:
    """Convert a radar_msgs/RadarScan."""
    values = [(r.range, r.azimuth, r.elevation, r.doppler_velocity, r.amplitude) for r in message.returns]
    range_m, azimuth, elevation, doppler_mps, power_db = np.array(values, np.float32).reshape(-1, 5).T
    rays = [np.cos(elevation) * np.cos(azimuth), np.cos(elevation) * np.sin(azimuth), np.sin(elevation)]
    return RadarScan(sensor, stamp_ns, np.column_stack(rays) * range_m[:, None], doppler_mps, power_db)


def contacts_from_radar_tracks(message: Any, sensor: str, stamp_ns: int) -> ContactScan:
    """Convert a radar_msgs/RadarTracks. Only positions are used, since the daemon does its own tracking."""
    positions_m = [(track.position.x, track.position.y) for track in message.tracks]
    return ContactScan(sensor, stamp_ns, np.array(positions_m, np.float32).reshape(-1, 2))
