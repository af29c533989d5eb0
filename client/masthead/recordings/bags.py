"""A bag's topics as the samples of a rig, on one clock."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from masthead.messages import InputError, Rig, Sample, Sensor, SensorKind, limits
from masthead.recordings import ros
from masthead.recordings.clouds import guess_kind, scan_from_cloud
from masthead.recordings.containers import Container, first_message, open_container
from masthead.recordings.loose_files import ASSUMED_CAMERA, NO_HEIGHT_NOTE
from masthead.recordings.recording import Recording, match_streams, synchronized

_CLOUD, _ODOMETRY, _CAMERA_INFO = "sensor_msgs/msg/PointCloud2", "nav_msgs/msg/Odometry", "sensor_msgs/msg/CameraInfo"
_READERS: dict[str, tuple[SensorKind, Any]] = {
    _CLOUD: (SensorKind.LIDAR, None),
    "radar_msgs/msg/RadarScan": (SensorKind.RADAR, ros.scan_from_radar_scan),
    "sensor_msgs/msg/CompressedImage": (SensorKind.CAMERA, ros.image_from_message),
    "sensor_msgs/msg/Image": (SensorKind.CAMERA, ros.image_from_message),
    "sensor_msgs/msg/Imu": (SensorKind.IMU, ros.sample_from_imu),
    _ODOMETRY: (SensorKind.NAVIGATION, ros.fix_from_odometry),
    "sensor_msgs/msg/NavSatFix": (SensorKind.NAVIGATION, ros.fix_from_nav_sat_fix),
}
_LOOKOUTS = (SensorKind.LIDAR, SensorKind.RADAR, SensorKind.CAMERA)
_SAME_CLOCK_NS = 1_000_000_000


@dataclass(frozen=True)
class _Stream:
    kind: SensorKind
    lag_ns: int | None
    """Its first message's log time less its stamp. None where stamps are 0."""


def open_bag(paths: list[Path], rig: Rig | None) -> Recording:
    container, notes = open_container(paths), list[str]()
    streams = _survey(container, paths[0])
    if not any(stream.kind in _LOOKOUTS for stream in streams.values()):
        packets = any("packet" in f"{topic}{name}".lower() for topic, name in container.types.items())
        advice = " It holds raw packets: play it through the sensor's driver and record the cloud." * packets
        topics = ", ".join(f"{topic} ({name})" for topic, name in sorted(container.types.items()))
        raise InputError(str(paths[0]), f"it has no ROS point cloud or camera image.{advice} Topics: {topics}")
    rig = rig or _assumed_rig(container, streams, notes)
    sensors = match_streams({topic: stream.kind for topic, stream in streams.items()}, rig, notes)
    shifts_ns = _clock_shifts_ns({topic: streams[topic] for topic in streams if topic in sensors}, rig, sensors, notes)
    return Recording(synchronized(rig, _samples(container, rig, sensors, shifts_ns, notes)), notes)


def _survey(container: Container, path: Path) -> dict[str, _Stream]:
    """The usable topics, lookouts first."""
    streams = {}
    for type_name, (kind, _) in _READERS.items():
        for topic in sorted(topic for topic, name in container.types.items() if name == type_name):
            try:
                first = first_message(container, topic)
                if first is None or (kind is SensorKind.CAMERA and not ros.is_picture(first[1])):
                    continue
                found = guess_kind(ros.cloud_from_point_cloud2(first[1])) if type_name == _CLOUD else kind
            except Exception as error:
                raise InputError(f"{path}: {topic}", f"cannot read its first message: {error}") from None
            stamp_ns = ros.header_stamp_ns(first[1])
            streams[topic] = _Stream(found, first[0] - stamp_ns if stamp_ns else None)
    return streams


def _assumed_rig(container: Container, streams: dict[str, _Stream], notes: list[str]) -> Rig:
    """Every cloud, and the first camera, IMU and navigation topic, all at one point and facing forward."""
    sensors: dict[str, Sensor] = {}
    ranging = any(stream.kind in (SensorKind.LIDAR, SensorKind.RADAR) for stream in streams.values())
    for topic, stream in streams.items():
        if stream.kind in (SensorKind.LIDAR, SensorKind.RADAR) or stream.kind not in {s.kind for s in sensors.values()}:
            sensor = (
                _camera(container, topic, ranging, notes)
                if stream.kind is SensorKind.CAMERA
                else Sensor(kind=stream.kind)
            )
            if sensor is not None and len(sensors) < limits.MAX_SENSORS:
                sensors[topic.strip("/")[-limits.MAX_NAME_LENGTH :]] = sensor.model_copy(update={"topic": topic})
    notes += [f"No --rig: using {', '.join(sensors)}, each taken as level and facing forward.", NO_HEIGHT_NOTE]
    return Rig(sensors=sensors)


def _camera(container: Container, topic: str, ranging: bool, notes: list[str]) -> Sensor | None:
    """Beside a LiDAR, an image with no CameraInfo is often that LiDAR's own range picture, so it is left out."""
    for folder in PurePosixPath(topic).parents:
        info = str(folder / "camera_info")
        if container.types.get(info) == _CAMERA_INFO and (first := first_message(container, info)):
            try:
                return Sensor(kind=SensorKind.CAMERA, lens=ros.lens_from_camera_info(first[1]))
            except InputError as error:
                notes.append(f"{info} holds no usable calibration ({error.cause}); give the camera in a --rig.")
    return None if ranging else ASSUMED_CAMERA


def _clock_shifts_ns(
    streams: dict[str, _Stream], rig: Rig, sensors: dict[str, str], notes: list[str]
) -> dict[str, int]:
    """What to add to each topic's stamp, or to its log time where it has none, to reach the first lookout's clock."""
    offsets_ns = {topic: round(rig.sensors[sensors[topic]].clock_offset_s * 1e9) for topic in streams}
    lags_ns = {topic: s.lag_ns - offsets_ns[topic] for topic, s in streams.items() if s.lag_ns is not None}
    common_ns = next(iter(lags_ns.values()), 0)
    shifts_ns = {}
    for topic in streams:
        if topic not in lags_ns:
            shifts_ns[topic] = -common_ns
            notes.append(f"{topic} has stamps of 0, so its log times are used.")
        elif abs(lags_ns[topic] - common_ns) > _SAME_CLOCK_NS:
            shifts_ns[topic] = lags_ns[topic] - common_ns
            notes.append(f"{topic} is on another clock; by its log times it is moved {shifts_ns[topic] / 1e9:+.3f} s.")
    return shifts_ns


def _samples(
    container: Container, rig: Rig, sensors: dict[str, str], shifts_ns: dict[str, int], notes: list[str]
) -> Iterator[tuple[Sample, float]]:
    complained = set()
    with closing(container):
        for topic, log_ns, message in container.messages(sensors):
            name, type_name = sensors[topic], container.types[topic]
            stamp_ns = (ros.header_stamp_ns(message) or log_ns) + shifts_ns.get(topic, 0)
            try:
                if type_name == _CLOUD:
                    cloud = ros.cloud_from_point_cloud2(message)
                    sample: Sample | None = scan_from_cloud(cloud, rig.sensors[name].kind, name, stamp_ns)
                else:
                    sample = _READERS[type_name][1](message, name, stamp_ns)
            except InputError as error:
                if topic not in complained:
                    complained.add(topic)
                    notes.append(f"Bad messages on {topic} were skipped. The first: {error}")
                continue
            if sample is not None:
                yield sample, (log_ns - container.start_ns) / max(container.end_ns - container.start_ns, 1)
