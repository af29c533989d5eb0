"""Reads a black box: one file of `masthead serve --record`, or a folder of them."""

import bisect
import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from masthead.messages import Frame, InputError, Rig, Scene
from masthead.messages.black_box import FILE_NAME, FORMAT, TOPICS, is_black_box_file, kept_path
from masthead.messages.codec import decode_frame, decode_rig, decode_scene
from masthead.recordings.recording import RecordedFrame, Recording, TimeWindow
from masthead.recordings.storage.index import Index, Span
from masthead.recordings.storage.mcap_file import index_mcap
from masthead.v1 import black_box_pb2 as pb

_CONTEXT = ("/header", "/feeds")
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
    start_s: float
    start_ns: int
    end_s: float
    stretch: int


def is_black_box(path: Path) -> bool:
    return bool(_paths(path))


class BlackBox:
    def __init__(self, source: Path) -> None:
        """Raises InputError. A daemon may still be recording there; what it adds later is not seen."""
        if not source.exists():
            raise InputError(str(source), "no such file or folder")
        self.notes: list[str] = []
        """What is missing or damaged. It grows as records are read."""
        self._files: list[_File] = []
        self._index = lru_cache(maxsize=8)(self._read_index)
        self.events: list[Event] = []
        self._frame_times_s: list[float] = []
        time_s, end_ns, stretch = 0.0, 0, 0
        for path in _paths(source):
            if not (spans := self._index(path).spans):
                continue
            start_ns, last_ns = spans[0].start_ns, max(span.end_ns for span in spans)
            is_joined = bool(self._files) and abs(start_ns - end_ns) < _GAP_S * 1e9
            time_s += max(start_ns - end_ns, 0) / 1e9 if is_joined else _GAP_S / 2 * bool(self._files)
            stretch, end_ns = stretch + (not is_joined), last_ns
            self._files.append(
                file := _File(path, time_s, start_ns, time_s := time_s + (end_ns - start_ns) / 1e9, stretch)
            )
            for span in self._spans(file, {"/frames"}):
                self._frame_times_s += [_time_s(file, ns) for ns in sorted({span.start_ns, span.end_ns})]
            for entry in self._read(file, ("/header", "/events")):
                if entry.topic == "/events":
                    self.events.append(Event(entry.time_s, entry.wall_ns, _kind(entry.message), entry.message.text))
                elif entry.message.format > FORMAT:
                    cause = f"a newer Masthead wrote it, in format {entry.message.format}; this one reads {FORMAT}"
                    raise InputError(str(path), cause)
        if not self._files:
            raise InputError(str(source), " ".join(["it holds no black box.", *self.notes]))
        self.duration_s = time_s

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

    def _frames(self, rig: Rig | None, window: TimeWindow) -> Iterator[RecordedFrame]:
        own_rig, last = None, (-1, 0)
        # Progress counts frames, since a daemon also records while it is blind, and a simulation has no fixed pace.
        times_s = np.sort([time_s for time_s in self._frame_times_s if window.start_s <= time_s < window.stop_s])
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
        return [span for span in self._index(file.path).spans if not span.topics.isdisjoint(topics)]

    def _load(self, file: _File, span: Span, topics: Collection[str]) -> list[Entry]:
        try:
            return [
                Entry(channel.topic, TOPICS[channel.topic].FromString(data), _time_s(file, ns), ns, file.stretch)
                for ns, channel, data in span.load(topics)
            ]
        except Exception as error:  # Each codec has errors of its own.
            self.note(f"{file.path.name} is damaged ({error}); the rest of it is read.")
            return []

    def _read_index(self, path: Path) -> Index:
        try:
            # A daemon that is still recording renames a file when it keeps it.
            index = index_mcap(lambda: path if path.exists() else kept_path(path))
        except Exception as error:  # Each codec has errors of its own.
            self.note(f"{path.name} cannot be read, and is passed over: {error}.")
            return Index()
        if not index.complete:
            self.note(f"{path.name} was cut short or never closed, or is damaged; all that is whole in it is read.")
        return index

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)


def _paths(source: Path) -> list[Path]:
    """In the order of writing. Files that were renamed come last, by name."""

    def place(path: Path) -> tuple[float, str]:
        found = FILE_NAME.fullmatch(path.name)
        return int(found["number"]) if found else math.inf, path.name

    paths = [path for path in source.iterdir() if path.suffix.lower() == ".mcap"] if source.is_dir() else [source]
    return sorted(filter(is_black_box_file, paths), key=place)


def _time_s(file: _File, wall_ns: int) -> float:
    return file.start_s + (wall_ns - file.start_ns) / 1e9


def _kind(event: pb.RecordedEvent) -> str:
    name = pb.EventKind.Name(event.kind) if event.kind in pb.EventKind.values() else "EVENT_KIND_UNSPECIFIED"
    return name.removeprefix("EVENT_KIND_").lower().replace("_", " ")
