"""All the work on one feed's frames. It runs on the daemon's one worker thread."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from masthead.messages import DropReason, Fault, Rig, Source
from masthead.messages.codec import decode_frame, encode_scene
from masthead.server.admission import Admission
from masthead.server.timeline import Timeline, Verdict
from masthead.server.toolkit import Toolkit
from masthead.v1 import frame_pb2, scene_pb2

STAGES = (
    "queue", "decode", "own_ship", "camera", "network", "lidar", "radar", "fusion", "vision", "tracking", "grid",
    "encode", "total",
)  # fmt: skip


@dataclass(frozen=True)
class Outcome:
    scene: scene_pb2.Scene | None = None
    faults: tuple[Fault, ...] = ()
    dropped: DropReason | None = None
    cleared: bool = False
    """State was cleared since the last scene."""
    backlog_s: float = 0.0


class Processor:
    def __init__(self, rig: Rig, source: Source, toolkit: Toolkit) -> None:
        self.rig = rig
        self.source = source
        self._toolkit = toolkit
        self._stage_seconds: dict[str, float] = {}
        self.clear()

    def clear(self) -> None:
        self._pipeline = self._toolkit.pipeline(self.rig)
        self._admission = Admission(self.rig)
        self._timeline = Timeline()
        self._held_faults: list[Fault] = []
        self._cleared = True

    def process(self, message: frame_pb2.Frame, received_s: float) -> Outcome:
        """`received_s` is on the monotonic clock."""
        self._stage_seconds = dict.fromkeys(STAGES, 0.0) | {"queue": time.monotonic() - received_s}
        if message.fresh_start:
            self.clear()
        verdict = self._timeline.judge(message.stamp_ns)
        if verdict is Verdict.STEPPED:
            self.clear()
            self._timeline.judge(message.stamp_ns)
        elif verdict is not Verdict.NEXT:
            return Outcome(dropped=DropReason[verdict.name])

        with self._timed("decode"):
            frame, faults = decode_frame(message, partial(self._admission.admit, message.stamp_ns))
        heard = {sample.sensor for sample in frame.samples()}
        if faults and not heard:
            self._held_faults = faults
            return Outcome(faults=tuple(faults))
        held, self._held_faults = [fault for fault in self._held_faults if fault.sensor not in heard], []
        scene = self._pipeline.step(frame, held + faults, self._timed)
        with self._timed("encode"):
            encoded = encode_scene(scene)
        encoded.stage_seconds.update(self._stage_seconds)

        backlog_s = self._timeline.backlog_s(frame.stamp_ns, received_s) if self.source is Source.LIVE else 0.0
        cleared, self._cleared = self._cleared, False
        return Outcome(encoded, tuple(faults), cleared=cleared, backlog_s=backlog_s)

    @contextmanager
    def _timed(self, stage: str) -> Iterator[None]:
        start_s = time.perf_counter()
        yield
        self._stage_seconds[stage] += time.perf_counter() - start_s
