"""Samples a bag in a few short windows, so that an hour's recording takes no longer than a minute's."""

import itertools
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any

import numpy as np

from masthead.messages import LOOKOUT_KINDS, InputError, Sensor, SensorKind
from masthead.recordings import ros
from masthead.recordings.inspection.survey import WINDOWS, Calibration, StreamSurvey, Survey
from masthead.recordings.inspection.transforms import Transforms
from masthead.recordings.packets import sample_from_message
from masthead.recordings.restamping import LogTimeRestamper
from masthead.recordings.storage import Bag, foxglove
from masthead.recordings.storage.parts import format_of
from masthead.recordings.storage.pcap_file import is_capture
from masthead.recordings.streams import Stream, why_no_sensors

_WINDOW_NS = 2_500_000_000
_KEPT_PER_WINDOW = {SensorKind.LIDAR: 1, SensorKind.RADAR: 60, SensorKind.IMU: 2500, SensorKind.NAVIGATION: 500}
_MAX_TIMES = 2500  # per window
_MAX_STATIC_MESSAGES = 256
_TF = ("tf2_msgs/msg/TFMessage", "tf/msg/tfMessage")
_CAMERA_INFO = ("sensor_msgs/msg/CameraInfo", foxglove.CAMERA_CALIBRATION)
_FORMS = {"bag": "ROS 1 bag", "db3": "ROS 2 bag (sqlite3)", "mcap": "MCAP recording"}


def survey_bag(bag: Bag, streams: dict[str, Stream], unusable: dict[str, str]) -> Survey:
    by_topic = {
        topic: StreamSurvey(stream, bag.counts[topic], known_keys={**stream.rig_keys})
        for topic, stream in streams.items()
    }
    transforms, moving = Transforms(), []
    for topic in (topic for topic, name in bag.types.items() if name in _TF):
        if topic.endswith("tf_static"):
            for _, message in bag.first_messages(topic, _MAX_STATIC_MESSAGES):
                transforms.add(message, static=True)
        else:
            moving.append(topic)
    if by_topic:
        _sample(bag, by_topic, moving, transforms)
    infos = {
        topic: first[0][1]
        for topic, name in sorted(bag.types.items())
        if name in _CAMERA_INFO and (first := bag.first_messages(topic, 1))
    }
    for sampled in by_topic.values():
        if sampled.stream.kind is SensorKind.CAMERA:
            sampled.calibration = _calibration(sampled.stream, infos)
    others = {
        topic: f"{name} x{bag.counts[topic]}" + (f": {unusable[topic]}" if topic in unusable else "")
        for topic, name in sorted(bag.types.items())
        if topic not in streams
    }
    form = "network capture" if is_capture(bag.parts[0]) else _FORMS[format_of(bag.parts[0])]
    form += f" in {len(bag.parts)} parts" if len(bag.parts) > 1 else ""
    no_sensors_reason = (
        "" if any(stream.kind in LOOKOUT_KINDS for stream in streams.values()) else why_no_sensors(bag, unusable)
    )
    duration_s = (bag.end_ns - bag.start_ns) * 1e-9
    return Survey(
        bag.source, form, duration_s, list(by_topic.values()), others, transforms, list(bag.notes), no_sensors_reason
    )


def _sample(bag: Bag, by_topic: dict[str, StreamSurvey], tf_topics: list[str], transforms: Transforms) -> None:
    restamper = LogTimeRestamper((sampled.stream for sampled in by_topic.values()), {})
    sensors = {kind: Sensor(kind=kind, fov_deg=90) for kind in SensorKind}
    steps_ns: dict[str, list[int]] = defaultdict(list)
    last_ns: dict[str, int] = {}
    for start_ns, next_ns in itertools.pairwise(bag.section_bounds_ns(WINDOWS)):
        seen: Counter[str] = Counter()
        for topic, log_ns, message in bag.messages(
            [*by_topic, *tf_topics], start_ns, min(next_ns, start_ns + _WINDOW_NS)
        ):
            seen[topic] += 1
            if topic in tf_topics:
                transforms.add(message, static=False)
            elif seen[topic] <= _MAX_TIMES:
                sampled, header_ns = by_topic[topic], ros.header_stamp_ns(message)
                stamp_ns = restamper.stamp_ns(topic, header_ns, log_ns)
                sampled.times_ns.append((log_ns, header_ns))
                if stamp_ns > last_ns.get(topic, stamp_ns):
                    steps_ns[topic].append(stamp_ns - last_ns[topic])
                last_ns[topic] = stamp_ns
                if seen[topic] <= _KEPT_PER_WINDOW.get(sampled.stream.kind, 0):
                    _keep(sampled, message, sensors[sampled.stream.kind], stamp_ns)
        if next_ns > start_ns + _WINDOW_NS:
            last_ns.clear()
    for topic, sampled in by_topic.items():
        if steps_ns[topic]:
            sampled.rate_hz = 1e9 / float(np.median(steps_ns[topic]))
        if not sampled.samples:
            for log_ns, message in bag.first_messages(topic, 1):
                _keep(sampled, message, sensors[sampled.stream.kind], restamper.stamp_ns(topic, 0, log_ns))


def _keep(sampled: StreamSurvey, message: Any, sensor: Sensor, stamp_ns: int) -> None:
    with suppress(InputError):  # bad messages are reported during replay
        if sample := sample_from_message(message, sampled.stream.topic, sensor, ros.header_stamp_ns(message)):
            sampled.samples.append(replace(sample, stamp_ns=stamp_ns))


def _calibration(stream: Stream, infos: dict[str, Any]) -> Calibration | None:
    """Return the calibration from the CameraInfo topic next to the image's, or else from one in the same frame."""
    path = PurePosixPath(stream.topic)
    image = path.parent if path.name == "compressed" else path
    beside = [str(folder / "camera_info") for folder in (image, image.parent)]
    same_frame = [
        topic for topic, info in infos.items() if stream.frame and info.header.frame_id.lstrip("/") == stream.frame
    ]
    topic = next((topic for topic in [*beside, *same_frame] if topic in infos), None)
    if topic is None:
        return None
    frame = infos[topic].header.frame_id.lstrip("/")
    try:
        return Calibration(topic, frame, ros.lens_from_camera_info(infos[topic], rectified=stream.is_rectified))
    except InputError as error:
        return Calibration(topic, frame, None, error.cause)
