"""Samples a bag in a few short stretches, so that an hour's recording takes no longer than a minute's."""

import itertools
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any

import numpy as np

from masthead.messages import InputError, Sensor, SensorKind
from masthead.recordings import ros
from masthead.recordings.clocks import Clocks
from masthead.recordings.inspection.survey import WINDOWS, Calibration, Probe, Survey
from masthead.recordings.inspection.transforms import Transforms
from masthead.recordings.storage import Bag, foxglove
from masthead.recordings.storage.parts import format_of
from masthead.recordings.streams import LOOKOUTS, Stream, why_blind

_WINDOW_NS = 2_500_000_000
_KEPT_A_WINDOW = {SensorKind.LIDAR: 1, SensorKind.RADAR: 60, SensorKind.IMU: 2500, SensorKind.NAVIGATION: 500}
_MOST_TIMES = 2500  # a window
_MOST_STATIC_MESSAGES = 256
_TF = ("tf2_msgs/msg/TFMessage", "tf/msg/tfMessage")
_CAMERA_INFO = ("sensor_msgs/msg/CameraInfo", foxglove.CAMERA_CALIBRATION)
_FORMS = {"bag": "ROS 1 bag", "db3": "ROS 2 bag (sqlite3)", "mcap": "MCAP recording"}


def survey_bag(bag: Bag, streams: dict[str, Stream], unusable: dict[str, str]) -> Survey:
    probes = {topic: Probe(stream, bag.counts[topic]) for topic, stream in streams.items()}
    transforms, moving = Transforms(), []
    for topic in (topic for topic, name in bag.types.items() if name in _TF):
        if topic.endswith("tf_static"):
            for _, message in bag.first_messages(topic, _MOST_STATIC_MESSAGES):
                transforms.add(message, static=True)
        else:
            moving.append(topic)
    if probes:
        _sample(bag, probes, moving, transforms)
    infos = {
        topic: first[0][1]
        for topic, name in sorted(bag.types.items())
        if name in _CAMERA_INFO and (first := bag.first_messages(topic, 1))
    }
    for probe in probes.values():
        if probe.stream.kind is SensorKind.CAMERA:
            probe.calibration = _calibration(probe.stream, infos)
    others = {
        topic: f"{name} x{bag.counts[topic]}" + (f": {unusable[topic]}" if topic in unusable else "")
        for topic, name in sorted(bag.types.items())
        if topic not in streams
    }
    form = _FORMS[format_of(bag.parts[0])] + (f" in {len(bag.parts)} parts" if len(bag.parts) > 1 else "")
    blind = "" if any(stream.kind in LOOKOUTS for stream in streams.values()) else why_blind(bag, unusable)
    duration_s = (bag.end_ns - bag.start_ns) * 1e-9
    return Survey(bag.source, form, duration_s, list(probes.values()), others, transforms, list(bag.notes), blind)


def _sample(bag: Bag, probes: dict[str, Probe], tf_topics: list[str], transforms: Transforms) -> None:
    clocks = Clocks((probe.stream for probe in probes.values()), {})
    sensors = {kind: Sensor(kind=kind, fov_deg=90) for kind in SensorKind}
    steps_ns: dict[str, list[int]] = defaultdict(list)
    last_ns: dict[str, int] = {}
    for start_ns, next_ns in itertools.pairwise(bag.divided_ns(WINDOWS)):
        seen: Counter[str] = Counter()
        for topic, log_ns, message in bag.messages(
            [*probes, *tf_topics], start_ns, min(next_ns, start_ns + _WINDOW_NS)
        ):
            seen[topic] += 1
            if topic in tf_topics:
                transforms.add(message, static=False)
            elif seen[topic] <= _MOST_TIMES:
                probe, header_ns = probes[topic], ros.header_stamp_ns(message)
                stamp_ns = clocks.stamp_ns(topic, header_ns, log_ns)
                probe.times_ns.append((log_ns, header_ns))
                if stamp_ns > last_ns.get(topic, stamp_ns):
                    steps_ns[topic].append(stamp_ns - last_ns[topic])
                last_ns[topic] = stamp_ns
                if seen[topic] <= _KEPT_A_WINDOW.get(probe.stream.kind, 0):
                    _keep(probe, message, sensors[probe.stream.kind], stamp_ns)
        if next_ns > start_ns + _WINDOW_NS:
            last_ns.clear()
    for topic, probe in probes.items():
        if steps_ns[topic]:
            probe.rate_hz = 1e9 / float(np.median(steps_ns[topic]))
        if not probe.samples:
            for log_ns, message in bag.first_messages(topic, 1):
                _keep(probe, message, sensors[probe.stream.kind], clocks.stamp_ns(topic, 0, log_ns))


def _keep(probe: Probe, message: Any, sensor: Sensor, stamp_ns: int) -> None:
    with suppress(InputError):  # a replay names bad messages
        if sample := ros.sample_from_message(message, probe.stream.topic, sensor, ros.header_stamp_ns(message)):
            probe.samples.append(replace(sample, stamp_ns=stamp_ns))


def _calibration(stream: Stream, infos: dict[str, Any]) -> Calibration | None:
    """The CameraInfo beside the image's topic, or else one in the same frame."""
    path = PurePosixPath(stream.topic)
    image = path.parent if path.name == "compressed" else path
    beside = [str(folder / "camera_info") for folder in (image, image.parent)]
    alike = [
        topic for topic, info in infos.items() if stream.frame and info.header.frame_id.lstrip("/") == stream.frame
    ]
    topic = next((topic for topic in [*beside, *alike] if topic in infos), None)
    if topic is None:
        return None
    frame = infos[topic].header.frame_id.lstrip("/")
    try:
        return Calibration(topic, frame, ros.lens_from_camera_info(infos[topic], rectified=stream.is_rectified))
    except InputError as error:
        return Calibration(topic, frame, None, error.cause)
