"""Reads a black box: one file of `masthead serve --record`, or a folder of them."""

import bisect
import math
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from masthead.messages import Frame, InputError, Rig, Scene
from masthead.messages.black_box import FILE_NAME, FORMAT, TOPICS, is_black_box_file, kept_path
from masthead.messages.codec import decode_frame, decode_rig, decode_scene
from masthead.recordings.recording import RecordedFrame, Recording, TimeWindow
from masthead.recordings.storage.index import Channel, Index, Span
from masthead.recordings.storage.mcap_file import index_mcap
from masthead.v1 import black_box_pb2 as pb

_CONTEXT = ("/header", "/feeds")
_CHANNELS = {
    number: Channel(topic, kind.DESCRIPTOR.full_name, "protobuf")
    for number, (topic, kind) in enumerate(TOPICS.items(), 1)
}
_GAP_S = 2.0  # A daemon publishes at least every second, so a longer pause is between two stretches.


class Entry(NamedTuple):
    topic: str
    message: Any
    """Of the topic's type in black_box.proto."""
    time_s: float
    """From the start of the black box, with the pauses between its stretches left out."""
    wall_ns: int
    stretch: int
    """It rises after each pause, where files were deleted or the daemon was not running."""


class Event(NamedTuple):
    time_s: float
    wall_ns: int
    kind: str
    """It is "close approach", "blind", "mark", "reset" or "loss"."""
    text: str


@dataclass(frozen=True)
class _File:
    path: Path
    size_bytes: int
    start_s: float
    start_ns: int
    end_ns: int
    stretch: int
    events: list[Event] = field(default_factory=list)
    frame_times_s: list[float] = field(default_factory=list)

    @property
    def end_s(self) -> float:
        return _time_s(self, self.end_ns)


def is_black_box(path: Path) -> bool:
    return bool(_paths(path))


class BlackBox:
    def __init__(self, source: Path) -> None:
        """Raises InputError. A daemon may still be recording there; `refresh` reads what it adds later."""
        if not source.exists():
            raise InputError(str(source), "no such file or folder")
        self.notes: list[str] = []
        """What is missing or damaged. It grows as records are read."""
        self._source = source
        self._files: list[_File] = []
        self._index = lru_cache(maxsize=8)(self._read_index)
        self.refresh()
        if not self._files:
            raise InputError(str(source), " ".join(["it holds no black box.", *self.notes]))

    def refresh(self) -> None:
        """Reads what has been recorded since the last call. Earlier records keep their times. Raises InputError."""
        for path in _paths(self._source, self._files[-1].path if self._files else None):
            with suppress(FileNotFoundError):  # The daemon has just deleted or renamed it.
                self._add_file(path, path.stat().st_size)

    @property
    def duration_s(self) -> float:
        return self._files[-1].end_s

    @property
    def events(self) -> list[Event]:
        return [event for file in self._files for event in file.events]

    @property
    def paths(self) -> list[Path]:
        return [file.path for file in self._files]

    def entries(self, topics: Collection[str], start_s: float = 0.0, stop_s: float = math.inf) -> Iterator[Entry]:
        """In the order of writing. Headers and feeds come from before `start_s` too, since frames depend on them."""
        for file in self._files:
            if file.end_s >= start_s and file.start_s < stop_s:
                yield from self._read(file, topics, start_s, stop_s)

    def scene_at(self, time_s: float, steps: int = 0) -> tuple[Entry, Scene] | None:
        """The scene that was the latest at a time, or the one so many `steps` after it. None if there is no scene."""
        place = max(bisect.bisect_right([file.start_s for file in self._files], time_s) - 1, 0)
        near = [
            (file, span)
            for file in self._files[max(place - 1, 0) : place + 2]
            for span in self._spans(file, {"/scenes"})
        ]
        index = max(bisect.bisect_right([_time_s(file, span.start_ns) for file, span in near], time_s + 1e-6) - 1, 0)
        for file, span in near[min(max(index + steps, 0), len(near) - 1) :]:
            for entry in self._load(file, span, {"/scenes"}):
                return entry, decode_scene(entry.message.scene)
        return None

    def recording(self, rig: Rig | None, window: TimeWindow) -> Recording:
        """The frames alone, as any recording gives them."""
        window.check(self.duration_s)
        return Recording(self._frames(rig, window), self.notes)

    def _add_file(self, path: Path, size_bytes: int) -> None:
        """Appends a file, or reads the last one again if it has grown."""
        count = len(self._files)
        if count and _place((last := self._files[-1]).path) == _place(path):
            if last.size_bytes == size_bytes:
                return
            count -= 1
            self.notes[:] = [note for note in self.notes if not note.startswith(last.path.name)]
        if not (spans := self._index(path, size_bytes).spans):
            return
        start_ns, start_s, stretch = spans[0].start_ns, 0.0, 1
        if count:
            before = self._files[count - 1]
            pause_s = (start_ns - before.end_ns) / 1e9
            is_joined = abs(pause_s) < _GAP_S
            start_s = before.end_s + (max(pause_s, 0.0) if is_joined else _GAP_S / 2)
            stretch = before.stretch + (not is_joined)
        file = _File(path, size_bytes, start_s, start_ns, max(span.end_ns for span in spans), stretch)
        for span in self._spans(file, {"/frames"}):
            file.frame_times_s.extend(_time_s(file, ns) for ns in sorted({span.start_ns, span.end_ns}))
        for entry in self._read(file, ("/header", "/events")):
            if entry.topic == "/events":
                file.events.append(Event(entry.time_s, entry.wall_ns, _kind(entry.message), entry.message.text))
            elif entry.message.format > FORMAT:
                cause = f"a newer Masthead wrote it, in format {entry.message.format}; this one reads {FORMAT}"
                raise InputError(str(path), cause)
        self._files[count:] = [file]

    def _frames(self, rig: Rig | None, window: TimeWindow) -> Iterator[RecordedFrame]:
        own_rig, last = None, (-1, 0)
        # Progress counts frames, since a daemon also records while it is blind, and a simulation has no fixed pace.
        all_times_s = (time_s for file in self._files for time_s in file.frame_times_s)
        times_s = np.sort([time_s for time_s in all_times_s if window.start_s <= time_s < window.stop_s])
        for entry in self.entries(("/feeds", "/frames"), window.start_s, window.stop_s):
            if entry.topic == "/feeds":
                own_rig = decode_rig(entry.message.start.rig)
            elif own_rig:
                frame: Frame = decode_frame(entry.message.frame).frame
                is_new = entry.stretch != last[0] or entry.message.index_in_feed <= last[1]
                last = entry.stretch, entry.message.index_in_feed
                progress = float(np.searchsorted(times_s, entry.time_s)) / max(len(times_s) - 1, 1)
                yield RecordedFrame(rig or own_rig, replace(frame, fresh_start=frame.fresh_start or is_new), progress)

    def _read(
        self, file: _File, topics: Collection[str], start_s: float = 0.0, stop_s: float = math.inf
    ) -> Iterator[Entry]:
        for span in self._spans(file, topics):
            time_s = _time_s(file, span.start_ns)
            if time_s < stop_s and (time_s >= start_s or not span.topics.isdisjoint(_CONTEXT)):
                yield from self._load(file, span, topics)

    def _spans(self, file: _File, topics: Collection[str]) -> list[Span]:
        return [span for span in self._index(file.path, file.size_bytes).spans if not span.topics.isdisjoint(topics)]

    def _load(self, file: _File, span: Span, topics: Collection[str]) -> list[Entry]:
        try:
            return [
                Entry(channel.topic, TOPICS[channel.topic].FromString(data), _time_s(file, ns), ns, file.stretch)
                for ns, channel, data in span.load(topics)
            ]
        except Exception as error:  # Each codec has errors of its own.
            self.note(f"{file.path.name} is damaged ({error}); the rest of it is read.")
            return []

    def _read_index(self, path: Path, _size_bytes: int) -> Index:
        """The size is part of the cache's key, so that a file which has grown is read again."""
        try:
            # A daemon that is still recording renames a file when it keeps it.
            index = index_mcap(lambda: path if path.exists() else kept_path(path), _CHANNELS)
        except Exception as error:  # Each codec has errors of its own.
            self.note(f"{path.name} cannot be read, and is passed over: {error}.")
            return Index()
        if not index.complete:
            self.note(f"{path.name} was cut short or never closed, or is damaged; all that is whole in it is read.")
        return index

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)


def _paths(source: Path, first: Path | None = None) -> list[Path]:
    """In the order of writing, from `first` on."""
    paths = [path for path in source.iterdir() if path.suffix.lower() == ".mcap"] if source.is_dir() else [source]
    paths = [path for path in paths if first is None or _place(path) >= _place(first)]
    return sorted((path for path in paths if is_black_box_file(path) or _has_lost_its_start(path)), key=_place)


def _place(path: Path) -> tuple[float, str]:
    """Keeping a file does not change its place. Files that a person renamed come last, by name."""
    found = FILE_NAME.fullmatch(path.name)
    return (int(found["number"]), kept_path(path).name) if found else (math.inf, path.name)


def _has_lost_its_start(path: Path) -> bool:
    """A power cut can leave a hole there, and then only its name says what a file is."""
    return bool(FILE_NAME.fullmatch(path.name)) and path.is_file() and path.stat().st_size > 0


def _time_s(file: _File, wall_ns: int) -> float:
    return file.start_s + (wall_ns - file.start_ns) / 1e9


def _kind(event: pb.RecordedEvent) -> str:
    name = pb.EventKind.Name(event.kind) if event.kind in pb.EventKind.values() else "EVENT_KIND_UNSPECIFIED"
    return name.removeprefix("EVENT_KIND_").lower().replace("_", " ")
