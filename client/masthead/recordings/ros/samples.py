"""Converts any supported ROS message to a sample of one of the rig's sensors."""

from typing import Any

from masthead.messages import InputError, Sample, Sensor, SensorKind
from masthead.recordings.ros.clouds import contacts_from_radar_tracks, scan_from_point_cloud2, scan_from_radar_scan
from masthead.recordings.ros.fields import header_stamp_ns
from masthead.recordings.ros.images import image_from_message
from masthead.recordings.ros.motion import fix_from_nav_sat_fix, fix_from_odometry, sample_from_imu
from masthead.recordings.units import in_si_units


def sample_from_message(message: Any, name: str, sensor: Sensor, stamp_ns: int | None = None) -> Sample | None:
    """Convert a message to a sample of the rig's sensor `name`, in SI units according to its `topic_units`.

    The sample has the header's stamp unless `stamp_ns` is given. Returns None for a receiver with no fix. Raises
    InputError.
    """
    if stamp_ns is None and not (stamp_ns := header_stamp_ns(message)):
        raise InputError(f"{name}.header.stamp", "it is 0; give the time of its arrival as stamp_ns")
    sample = _convert(message, name, sensor, stamp_ns)
    return sample and in_si_units(sample, sensor)


def _convert(message: Any, name: str, sensor: Sensor, stamp_ns: int) -> Sample | None:
    """Convert by the fields that the message has, because each ROS client library names its classes differently."""
    match sensor.kind:
        case SensorKind.LIDAR | SensorKind.RADAR if hasattr(message, "point_step"):
            return scan_from_point_cloud2(message, name, stamp_ns, sensor.kind)
        case SensorKind.RADAR if hasattr(message, "returns"):
            return scan_from_radar_scan(message, name, stamp_ns)
        case SensorKind.CONTACTS if hasattr(message, "tracks"):
            return contacts_from_radar_tracks(message, name, stamp_ns)
        case SensorKind.CAMERA if hasattr(message, "format") or hasattr(message, "encoding"):
            return image_from_message(message, name, stamp_ns)
        case SensorKind.IMU if hasattr(message, "linear_acceleration"):
            return sample_from_imu(message, name, stamp_ns)
        case SensorKind.NAVIGATION if hasattr(message, "latitude"):
            return fix_from_nav_sat_fix(message, name, stamp_ns)
        case SensorKind.NAVIGATION if hasattr(message, "child_frame_id") and hasattr(message, "twist"):
            return fix_from_odometry(message, name, stamp_ns, sensor.body_from_sensor)
    raise InputError(name, f"a {sensor.kind.value} cannot be read from a {type(message).__name__} message")
