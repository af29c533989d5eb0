"""The index that all bag formats share: spans of about a megabyte, each of which can be read on its own."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from rosbags.typesys.msg import normalize_msgtype

MAX_SPAN_BYTES = 2**30
UNCHUNKED_SPAN_BYTES = 2**21
"""The size of a span in a file that has no chunks of its own."""

Locate = Callable[[], Path]
"""Returns the path at which a file can be read now. A compressed file is unpacked on demand."""


@dataclass(frozen=True)
class Channel:
    topic: str
    type_name: str
    """As ROS 2 spells it, such as sensor_msgs/msg/Imu."""
    encoding: str
    definition: str = ""
    definition_is_idl: bool = False


class Record(NamedTuple):
    log_ns: int
    channel: Channel
    data: bytes


Load = Callable[[Collection[str]], Iterator[Record]]
"""Yields a span's records on the given topics. In a damaged span, it yields those before the damage and then raises."""


class Span(NamedTuple):
    start_ns: int
    end_ns: int
    topics: frozenset[str]
    load: Load


@dataclass
class Index:
    """One file's table of contents."""

    channels: dict[int, Channel] = field(default_factory=dict)
    counts: Counter[str] = field(default_factory=Counter)
    spans: list[Span] = field(default_factory=list)
    complete: bool = True

    def add_span(self, messages: Iterable[tuple[int, str]], load: Load) -> None:
        """Add a span from its messages' (log time, topic), as far as they can be read."""
        found = []
        try:
            for message in messages:
                found.append(message)
        except Exception:  # each codec has errors of its own
            self.complete = False
        if found:
            times_ns, topics = zip(*found, strict=True)
            self.counts.update(topics)
            self.spans.append(Span(min(times_ns), max(times_ns), frozenset(topics), load))

    def scan_span(self, load: Callable[[Collection[str] | None], Iterator[Record]]) -> None:
        """Add a span that the file does not describe, by reading it. `load(None)` yields the records of all topics."""
        self.add_span(((record.log_ns, record.channel.topic) for record in load(None)), load)


def written_size(path: Path) -> int:
    """Return a file's size without its trailing zeros, which a power loss leaves in place of unwritten data."""
    with path.open("rb") as file:
        for end in range(path.stat().st_size, 0, -UNCHUNKED_SPAN_BYTES):
            start = file.seek(max(end - UNCHUNKED_SPAN_BYTES, 0))
            if block := file.read(end - start).rstrip(b"\0"):
                return start + len(block)
    return 0


def ros2_type_name(name: str) -> str:
    """Spell a ROS type as ROS 2 does. A name with no package, such as Foxglove's, is left as it is."""
    return normalize_msgtype(name) if "/" in name else name
