"""The types that every reader returns, and the matching of a recording's streams to a rig's sensors."""

import itertools
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from decimal import Decimal
from pathlib import Path

from masthead.client import Synchronizer
from masthead.messages import Frame, InputError, Rig, Sample, SensorKind, limits

_UNIX_TIME = re.compile(r"(?<![\d.])([12]\d{9})(?:\.(\d{1,9})|[_-]?(\d{6}|\d{9})|(\d{3}))?(?!\d)")
_MAX_DURATION_S = 4e9


@dataclass(frozen=True)
class RecordedFrame:
    """A frame and its rig. In a data set of single frames, the rig can change from frame to frame."""

    rig: Rig
    frame: Frame
    progress: float
    """The fraction of the recording read so far, from 0 to 1."""


@dataclass(frozen=True)
class Recording:
    takes: Iterator[RecordedFrame]
    """Read as it is consumed, so memory does not grow with the recording."""
    notes: list[str] = field(default_factory=list)
    """What the reader assumed or corrected. It can grow while `takes` is read."""


@dataclass(frozen=True)
class TimeWindow:
    """The part of a recording to read, in seconds from its beginning."""

    start_s: float = 0.0
    duration_s: float | None = None

    def __post_init__(self) -> None:
        if not 0 <= self.start_s < _MAX_DURATION_S:
            raise InputError("start", f"expected seconds from the recording's beginning, not {self.start_s:g}")
        if self.duration_s is not None and not 0 < self.duration_s < _MAX_DURATION_S:
            raise InputError("duration", f"expected seconds above 0, not {self.duration_s:g}")

    @property
    def stop_s(self) -> float:
        return self.start_s + (self.duration_s or math.inf)

    def covered_s(self, length_s: float) -> float:
        """How much of a recording of this length lies inside the window."""
        return min(self.stop_s, length_s) - self.start_s

    def check(self, length_s: float) -> None:
        if self.start_s > length_s:
            raise InputError("start", f"{self.start_s:g} s is past the recording's end, at {length_s:.1f} s")

    def within_ns(self, first_ns: int, last_ns: int) -> tuple[int, int]:
        """Return the window's start (inclusive) and stop (exclusive)."""
        start_ns = first_ns + round(self.start_s * 1e9)
        return start_ns, min(start_ns + math.ceil((self.duration_s or _MAX_DURATION_S) * 1e9), last_ns + 1)

    def select(self, frames: Iterable[RecordedFrame]) -> Iterator[RecordedFrame]:
        """Yield only the frames inside the window, for a reader that cannot seek."""
        first_ns, at_s = None, 0.0
        for recorded in frames:
            first_ns = recorded.frame.stamp_ns if first_ns is None else first_ns
            at_s = max(at_s, (recorded.frame.stamp_ns - first_ns) / 1e9)
            if at_s >= self.stop_s:
                return
            if at_s >= self.start_s:
                yield recorded
        self.check(at_s)


def stamp_from_name(path: Path) -> int | None:
    """The Unix time in a file's name, in seconds, milliseconds, microseconds or nanoseconds."""
    found = _UNIX_TIME.findall(path.name)
    return int(Decimal(f"{found[-1][0]}.{''.join(found[-1][1:]) or 0}") * 10**9) if found else None


def match_streams(streams: Mapping[str, SensorKind], rig: Rig, notes: list[str]) -> dict[str, str]:
    """Map each stream that the rig uses to its sensor. A sensor with no topic gets the only stream of its kind."""
    by_bare_name = {topic.lstrip("/"): topic for topic in streams}
    listing = ", ".join(f"{topic} ({kind.value})" for topic, kind in streams.items())
    sensors: dict[str, str] = {}
    for name, sensor in sorted(rig.sensors.items(), key=lambda item: item[1].topic is None):
        if sensor.topic is None:
            candidates = [topic for topic, kind in streams.items() if kind is sensor.kind and topic not in sensors]
            candidates = [by_bare_name[name]] if by_bare_name.get(name) in candidates else candidates
        else:
            candidates = [topic for bare, topic in by_bare_name.items() if bare == sensor.topic.lstrip("/")]
            if not candidates or candidates[0] in sensors:
                cause = "is given twice" if candidates else "is not in the recording"
                raise InputError(f"sensors.{name}.topic", f"{sensor.topic!r} {cause}; it has {listing}")
            clouds = {SensorKind.LIDAR, SensorKind.RADAR}  # the rig overrides a guess from the fields
            if streams[candidates[0]] is not sensor.kind and {streams[candidates[0]], sensor.kind} != clouds:
                raise InputError(f"sensors.{name}.topic", f"{sensor.topic!r} holds {streams[candidates[0]].value} data")
        if len(candidates) > 1:
            raise InputError(f"sensors.{name}.topic", f"say which of these it is: {', '.join(candidates)}")
        if candidates:
            sensors[candidates[0]] = name
        else:
            notes.append(f"The recording has no stream for the {sensor.kind.value} {name!r}.")
    if not sensors:
        raise InputError("sensors", f"none is in the recording, which has {listing}")
    return sensors


def with_sensor_names(samples: Iterable[Sample], sensors: Mapping[str, str]) -> list[Sample]:
    """Replace each sample's stream name with its sensor's name, and drop streams that the rig does not use."""
    return [replace(sample, sensor=sensors[sample.sensor]) for sample in samples if sample.sensor in sensors]


def synchronized(rig: Rig, samples: Iterable[tuple[Sample, float]]) -> Iterator[RecordedFrame]:
    """Group (sample, progress) pairs into frames.

    After a pause or a backward jump in time, the frame is marked `after_gap`, so that no frame is lost.
    """
    synchronizer, last_ns = Synchronizer(rig), None
    for sample, progress in itertools.chain(samples, [(None, 1.0)]):
        if frame := synchronizer.flush() if sample is None else synchronizer.add(sample):
            if last_ns is not None and not 0 < frame.stamp_ns - last_ns <= limits.MAX_FRAME_GAP_S * 1e9:
                frame = _after_pause(frame, rig)
            last_ns = frame.stamp_ns
            yield RecordedFrame(rig, frame, progress)


def _after_pause(frame: Frame, rig: Rig) -> Frame:
    def skew_s(sample: Sample) -> float:
        return (sample.stamp_ns - frame.stamp_ns) * 1e-9 + rig.sensors[sample.sensor].clock_offset_s

    recent = (sample for sample in frame.samples() if abs(skew_s(sample)) <= limits.MAX_SAMPLE_SKEW_S)
    return replace(frame.with_samples(recent), after_gap=True)
