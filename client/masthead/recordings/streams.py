"""Finds the topics of a bag that can feed a sensor, judging by their first few messages."""

import re
import statistics
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from masthead.messages import LOOKOUT_KINDS, InputError, LidarScan, SensorKind
from masthead.recordings import ros
from masthead.recordings.clouds import guess_kind, scan_from_cloud
from masthead.recordings.packets import PacketBag
from masthead.recordings.ros.motion import absent_imu_fields
from masthead.recordings.storage import Bag, foxglove
from masthead.recordings.storage.pcap_file import is_capture

CLOUD, ODOMETRY = "sensor_msgs/msg/PointCloud2", "nav_msgs/msg/Odometry"
_KINDS = {  # in the order of preference
    CLOUD: SensorKind.LIDAR,
    "radar_msgs/msg/RadarScan": SensorKind.RADAR,
    "sensor_msgs/msg/CompressedImage": SensorKind.CAMERA,
    "sensor_msgs/msg/Image": SensorKind.CAMERA,
    foxglove.COMPRESSED_IMAGE: SensorKind.CAMERA,
    foxglove.RAW_IMAGE: SensorKind.CAMERA,
    "radar_msgs/msg/RadarTracks": SensorKind.CONTACTS,
    "sensor_msgs/msg/Imu": SensorKind.IMU,
    ODOMETRY: SensorKind.NAVIGATION,
    "sensor_msgs/msg/NavSatFix": SensorKind.NAVIGATION,
}
_ADVICE = {
    "packet": "Only an Ouster's or a Velodyne's raw packets are read: for another sensor, record its driver's cloud.",
    "custommsg": "It holds Livox's own clouds: set the driver's xfer_format to 0, for PointCloud2.",
    "msg/laserscan": "A LaserScan is not read: turn it into a PointCloud2 with laser_geometry.",
}
_FIRST_MESSAGES = 7
_MAX_STREAMS = 256


@dataclass(frozen=True)
class Stream:
    """One sensor topic of a recording."""

    topic: str
    kind: SensorKind
    frame: str = ""
    """The tf frame of its data."""
    fields: str = ""
    lag_ns: int | None = 0
    """Log time minus header stamp, at the start of the stream. None if the stamps are 0."""
    first_stamp_ns: int = 0
    sweep_ns: int = 0
    """The time from a LiDAR's stamp to its last point. The scan cannot have been logged any earlier."""
    flagged: tuple[str, ...] = ()
    """The fields of an IMU whose covariance starts with -1."""
    rig_keys: Mapping[str, Any] = field(default_factory=dict, compare=False)
    """What the sensor's own packets and metadata state."""

    @property
    def is_rectified(self) -> bool:
        """Whether the topic's name marks the images as rectified, as in ROS's image_rect."""
        return not {"rect", "rectified"}.isdisjoint(re.split("[/_]", self.topic))


def find_streams(bag: Bag, named: Collection[str] = ()) -> tuple[dict[str, Stream], dict[str, str]]:
    """Return the usable topics, perception sensors first, and the reason why each other sensor topic is unusable.

    A driver's own cloud or IMU topic is used in place of raw packets, unless their topic is `named`.
    """
    topics = [topic for wanted in _KINDS for topic in sorted(bag.types) if bag.types[topic] == wanted]
    if len(topics) > _MAX_STREAMS:
        raise InputError(str(bag.source), f"{len(topics)} sensor topics is over the limit of {_MAX_STREAMS}")
    streams, unusable = {}, {}
    for topic in topics:
        firsts = bag.first_messages(topic, _FIRST_MESSAGES)
        lags_ns = [log_ns - stamp_ns for log_ns, message in firsts if (stamp_ns := ros.header_stamp_ns(message))]
        cause, found = "its messages cannot be decoded", []
        for _, message in sorted(firsts, key=lambda first: not getattr(first[1], "width", 1)):  # empty messages last
            try:
                found.append(_describe(topic, bag.types[topic], message))
            except InputError as error:
                cause = str(error)
        if found:
            streams[topic] = replace(
                found[0],
                lag_ns=statistics.median_low(lags_ns) if lags_ns else None,
                first_stamp_ns=ros.header_stamp_ns(firsts[0][1]),
                sweep_ns=max(stream.sweep_ns for stream in found),
            )
        else:
            unusable[topic] = cause
    if isinstance(bag, PacketBag):
        drivers = {stream.kind: topic for topic, stream in streams.items()}
        for topic, kind in bag.packet_topics().items():
            if kind in drivers and topic.lstrip("/") not in [name.lstrip("/") for name in named]:
                unusable[topic] = f"{drivers[kind]} serves instead; to decode these packets, name them in the rig"
                continue
            try:
                streams[topic] = _describe_packets(bag, topic, kind)
            except InputError as error:
                unusable[topic] = error.cause if error.field == topic else str(error)
        streams = dict(sorted(streams.items(), key=lambda item: item[1].kind not in LOOKOUT_KINDS))
    return streams, unusable


def why_no_sensors(bag: Bag, unusable: dict[str, str]) -> str:
    """Explain why a bag has no usable LiDAR, radar, camera or contacts topic."""
    if not bag.types:
        return " ".join(["it holds no messages.", *bag.notes])
    names = " ".join(f"{topic} {name}" for topic, name in bag.types.items()).lower()
    advice = [text for mark, text in _ADVICE.items() if mark in names]
    if is_capture(bag.parts[0]):
        return " ".join(["it has no usable packets of an Ouster or a Velodyne.", *_causes(unusable), *bag.notes])
    return " ".join(["it has no ROS point cloud or camera image.", *advice, *_causes(unusable), *bag.notes])


def _causes(unusable: dict[str, str]) -> list[str]:
    return [f"{topic}: {cause}." for topic, cause in unusable.items()]


def _describe_packets(bag: PacketBag, topic: str, kind: SensorKind) -> Stream:
    bag.decode(topic, kind)
    if not (firsts := bag.first_messages(topic, _FIRST_MESSAGES)):
        raise InputError(topic, "its packets make no scan that is sure to fit the sensor's mode")
    samples, last = [message.sample for _, message in firsts], firsts[-1][1]
    times_s = [scan.time_offset_s for scan in samples if isinstance(scan, LidarScan) and scan.time_offset_s is not None]
    return Stream(
        topic,
        kind,
        last.frame.lstrip("/"),
        "from raw packets",
        lag_ns=statistics.median_low(log_ns - message.sample.stamp_ns for log_ns, message in firsts),
        first_stamp_ns=samples[0].stamp_ns,
        sweep_ns=round(max((float(time_s.max(initial=0)) for time_s in times_s), default=0) * 1e9),
        rig_keys=last.rig_keys,
    )


def _describe(topic: str, type_name: str, message: Any) -> Stream:
    kind, frame = _KINDS[type_name], message.child_frame_id if type_name == ODOMETRY else message.header.frame_id
    fields, sweep_s = "", 0.0
    if type_name == CLOUD:
        cloud = ros.cloud_from_point_cloud2(message)
        # A radar mistaken for a LiDAR would mark water as free that it never saw.
        kind = SensorKind.RADAR if "radar" in topic.lower() else guess_kind(cloud)
        scan, fields = (
            scan_from_cloud(cloud, kind, topic, ros.header_stamp_ns(message)),
            " ".join(cloud.dtype.names or ()),
        )
        if isinstance(scan, LidarScan) and scan.time_offset_s is not None:
            sweep_s = float(scan.time_offset_s.max(initial=0))
    elif kind is SensorKind.CAMERA:
        ros.image_from_message(message, topic, 0)
        fields = message.format.strip() if hasattr(message, "format") else message.encoding
    flagged = absent_imu_fields(message) if kind is SensorKind.IMU else ()
    return Stream(topic, kind, frame.lstrip("/"), fields, sweep_ns=round(sweep_s * 1e9), flagged=flagged)
