"""Pairs each recorded scene with its frame, on a clock that never steps back."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

from masthead.messages import Frame, Rig, Scene
from masthead.messages.codec import decode_frame, decode_rig, decode_scene
from masthead.recordings.black_box import BlackBox
from masthead.recordings.recording import TimeWindow
from masthead.v1 import black_box_pb2 as pb

_MAX_WAITING_FRAMES = 8
_FRAME_LEAD_S = 1.0  # A frame is written before its scene, so the window's first one lies before the window.
_JITTER_NS = 100_000_000  # Records from different threads can be this far out of order.


@dataclass(frozen=True)
class Step:
    time_ns: int
    time_s: float
    """From the start of the black box."""
    stretch: int
    scene: Scene
    is_unasked: bool
    """The daemon sent this blind scene because no frame came."""
    source: tuple[Frame, Rig] | None
    """None if there was no frame, or it was not recorded."""


@dataclass(frozen=True)
class Remark:
    time_ns: int
    event: pb.RecordedEvent


def read_steps(box: BlackBox, window: TimeWindow) -> Iterator[Step | Remark]:
    waiting: deque[tuple[pb.RecordedFrame, Rig]] = deque(maxlen=_MAX_WAITING_FRAMES)
    rig, last_ns, shift_ns = None, 0, 0
    topics = "/feeds", "/frames", "/scenes", "/events"
    for entry in box.entries(topics, window.start_s - _FRAME_LEAD_S, window.stop_s):
        if entry.topic == "/feeds":
            rig = decode_rig(entry.message.start.rig)
        elif entry.topic == "/frames":
            waiting.extend([(entry.message, rig)] if rig else [])
        elif entry.time_s >= window.start_s:
            if entry.wall_ns + shift_ns < last_ns - _JITTER_NS:
                shift_ns = last_ns + 10**9 - entry.wall_ns
                box.note(f"The boat's clock was set back at {entry.time_s:.1f} s. The export's time goes on rising.")
            last_ns = max(entry.wall_ns + shift_ns, last_ns + 1000)
            if entry.topic == "/events":
                yield Remark(last_ns, entry.message)
            else:
                number, scene = entry.message.frame_number, decode_scene(entry.message.scene)
                yield Step(last_ns, entry.time_s, entry.stretch, scene, not number, _take(waiting, number))


def _take(waiting: deque[tuple[pb.RecordedFrame, Rig]], number: int) -> tuple[Frame, Rig] | None:
    """The newest frame of that number, since a restarted daemon counts from 1 again. Older ones are dropped."""
    for index in reversed(range(len(waiting))):
        record, rig = waiting[index]
        if record.number == number:
            for _ in range(index + 1):
                waiting.popleft()
            return decode_frame(record.frame).frame, rig
    return None
