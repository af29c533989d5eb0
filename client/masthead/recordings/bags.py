"""Converts a bag's topics to the samples of a rig's sensors, on one common clock."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace

from masthead.decoders.lidar_packets import unset_keys
from masthead.messages import LOOKOUT_KINDS, InputError, Rig, Sample
from masthead.recordings import ros
from masthead.recordings.inspection.bag_survey import survey_bag
from masthead.recordings.inspection.drafting import draft_rig
from masthead.recordings.packets import sample_from_message
from masthead.recordings.recording import Recording, TimeWindow, match_streams, synchronized
from masthead.recordings.restamping import LogTimeRestamper
from masthead.recordings.storage import Bag
from masthead.recordings.streams import Stream, find_streams, why_no_sensors


def open_bag(bag: Bag, rig: Rig | None, window: TimeWindow) -> Recording:
    streams, unusable = find_streams(bag, [sensor.topic or "" for sensor in rig.sensors.values()] if rig else ())
    if not any(stream.kind in LOOKOUT_KINDS for stream in streams.values()):
        topics = ", ".join(f"{topic} ({name})" for topic, name in sorted(bag.types.items()))
        raise InputError(str(bag.source), f"{why_no_sensors(bag, unusable)} Topics: {topics or 'none'}")
    if rig is None:
        draft = draft_rig(survey_bag(bag, streams, unusable))
        rig = draft.rig()
        bag.notes += draft.notes_for_replay()
    causes = {topic.lstrip("/"): cause for topic, cause in unusable.items()}
    for name, sensor in rig.sensors.items():
        if cause := causes.get((sensor.topic or "").lstrip("/")):
            raise InputError(f"sensors.{name}.topic", f"{sensor.topic!r} cannot be used: {cause}")
    sensors = match_streams({topic: stream.kind for topic, stream in streams.items()}, rig, bag.notes)
    rig = _with_stated_keys(rig, {name: streams[topic] for topic, name in sensors.items()})
    offsets_s = {topic: rig.sensors[name].clock_offset_s for topic, name in sensors.items()}
    restamper = LogTimeRestamper((stream for topic, stream in streams.items() if topic in sensors), offsets_s)
    bag.notes += restamper.notes()
    window.check((bag.end_ns - bag.start_ns) * 1e-9)
    return Recording(synchronized(rig, _samples(bag, rig, sensors, restamper, window)), bag.notes)


def _with_stated_keys(rig: Rig, streams: dict[str, Stream]) -> Rig:
    """Adds what each sensor states of its beams, where the rig leaves that open."""
    stated = {name: unset_keys(rig.sensors[name], stream.rig_keys) for name, stream in streams.items()}
    if not any(stated.values()):
        return rig
    content = rig.model_dump()
    for name, keys in stated.items():
        content["sensors"][name] |= keys
    return Rig.from_dict(content)


def _samples(
    bag: Bag, rig: Rig, sensors: dict[str, str], restamper: LogTimeRestamper, window: TimeWindow
) -> Iterator[tuple[Sample, float]]:
    start_ns, stop_ns = window.within_ns(bag.start_ns, bag.end_ns)
    with closing(bag):
        for topic, log_ns, message in bag.messages(sensors, start_ns, stop_ns):
            name, header_ns = sensors[topic], ros.header_stamp_ns(message)
            try:
                # Point times are on the header's clock, so convert first and restamp afterwards.
                sample = sample_from_message(message, name, rig.sensors[name], header_ns or log_ns)
            except InputError as error:
                bag.note_skipped(topic, error)
                continue
            if sample is not None:
                sample = replace(sample, stamp_ns=restamper.stamp_ns(topic, header_ns, log_ns))
                yield sample, (log_ns - start_ns) / (stop_ns - start_ns)
