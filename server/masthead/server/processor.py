"""One rig's frames, from the wire to an encoded scene. It runs on the worker's thread."""

import copy
import logging
import math
import time
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial

from masthead.messages import CameraImage, DropReason, Fault, Frame, Rig, Scene, Source, StageFailure, limits
from masthead.messages.codec import decode_frame, encode_scene
from masthead.messages.frame import LIST_OF_KIND
from masthead.perception.stages import BenchedError, describe
from masthead.server.admission import Admission
from masthead.server.backlog import Backlog
from masthead.server.clocks import Clocks
from masthead.server.stopwatch import Stopwatch
from masthead.server.timeline import Timeline, Verdict
from masthead.server.toolkit import Toolkit
from masthead.v1 import frame_pb2, scene_pb2

_OLDEST_S = 1e6
_IMAGES = ("images",)
_ALL_BUT_IMAGES = tuple(name for name in LIST_OF_KIND.values() if name not in _IMAGES)
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Outcome:
    scene: scene_pb2.Scene | None = None
    faults: tuple[Fault, ...] = ()
    dropped: DropReason | None = None
    stuck: bool = False
    """The frame was dropped for bearing the last one's stamp."""
    failure: StageFailure | None = None
    """A fault of our own cost the whole frame."""
    cleared: bool = False
    """State was cleared since the last scene."""
    delay_s: float = 0.0
    """How old the frame was when it arrived."""
    patience_s: float = math.inf
    """From this frame's arrival until input counts as stopped."""
    images: tuple[CameraImage, ...] = ()

    @property
    def failed_stages(self) -> list[str]:
        return [self.failure.stage] if self.failure else [f.stage for f in self.scene.failures] if self.scene else []


class Processor:
    def __init__(self, rig: Rig, source: Source, toolkit: Toolkit, cause: str = "a feed began") -> None:
        self.rig = rig
        self.source = source
        self._toolkit = toolkit
        self._offsets_ns = {name: sensor.clock_offset_ns for name, sensor in rig.sensors.items()}
        self._decoder = ThreadPoolExecutor(1, "images")
        self._clocks, self._backlog = Clocks(rig), Backlog()
        self._cleared = True
        self._clear(cause)

    def renewed(self, cause: str) -> "Processor":
        """One that shares nothing with a thread that has hung, but knows how far behind the feed is."""
        renewed = Processor(self.rig, self.source, self._toolkit, cause)
        renewed._backlog = copy.deepcopy(self._backlog)
        return renewed

    def process(self, message: frame_pb2.Frame, received_s: float, stopwatch: Stopwatch) -> Outcome:
        """`received_s` is on the monotonic clock."""
        stopwatch.seconds["queue"] = time.monotonic() - received_s
        try:
            return self._process(message, received_s, stopwatch)
        except BenchedError as error:
            failure = StageFailure(stopwatch.last_stage, str(error))
        except Exception as error:
            _log.exception("A frame failed, so state was cleared")
            failure = StageFailure(stopwatch.last_stage, describe(error))
        self._clear(f"the {failure.stage} stage failed")  # half-updated state is not to be trusted
        return Outcome(failure=failure)

    def _process(self, message: frame_pb2.Frame, received_s: float, stopwatch: Stopwatch) -> Outcome:
        if message.fresh_start:
            self._clocks, self._backlog = Clocks(self.rig), Backlog()
            self._clear("the feeder asked for a fresh start")
        newest_ns, sent_ns = self._newest_ns(message), message.stamp_ns
        message.stamp_ns = stamp_ns = self._clocks.frame_time_ns(sent_ns, newest_ns)
        verdict, step_s = self._timeline.judge(stamp_ns)
        if verdict is Verdict.STEPPED:
            self._clear(f"time stepped {'back' if step_s < 0 else 'forward'} by {abs(step_s):.1f} s")
            _log.warning("State was cleared: %s", self._epoch_cause)
            self._timeline.judge(stamp_ns)
        elif verdict is not Verdict.NEXT:
            return Outcome(dropped=DropReason[verdict.name], stuck=step_s == 0)

        backlog_s = self._backlog.seconds(newest_ns | {"": stamp_ns}, received_s)[self._clocks.leader]
        # The feeder's word is of the stamp that it sent. NaN fails the comparison.
        stated_s = min(message.age_s, _OLDEST_S) + min(sent_ns - stamp_ns, 0) * 1e-9 if message.age_s > 0 else 0.0
        outcome = self._perceive(message, stopwatch)
        if self.source is not Source.LIVE:
            return outcome
        return replace(outcome, delay_s=max(backlog_s, stated_s), patience_s=self._pipeline.health.patience_s)

    def _perceive(self, message: frame_pb2.Frame, stopwatch: Stopwatch) -> Outcome:
        self._admission.begin(message.stamp_ns)
        decode = partial(decode_frame, message, self._admission.admit)
        pictures: Future[tuple[Frame, list[Fault]]] = Future()
        if message.images and "images" not in stopwatch.benched:
            pictures = self._decoder.submit(stopwatch.aside, "decode", decode, _IMAGES)
        with stopwatch.timed("decode"):
            frame, faults = decode(_ALL_BUT_IMAGES)
        scene = self._pipeline.step(frame, faults, stopwatch.timed, pictures.result if message.images else None)
        if pictures.done() and not pictures.exception():
            frame, faults = pictures.result()[0], pictures.result()[1] + faults
        with stopwatch.timed("encode"):
            encoded = self._encode(scene)
        encoded.stage_seconds.update(stopwatch.seconds)
        cleared, self._cleared = self._cleared, False
        return Outcome(encoded, tuple(faults), cleared=cleared, images=frame.images)

    def _clear(self, cause: str) -> None:
        self._pipeline = self._toolkit.pipeline(self.rig)
        self._admission = Admission(self.rig, self.source)
        self._timeline = Timeline()
        self._epoch_cause, self._cleared = cause, True

    def _newest_ns(self, message: frame_pb2.Frame) -> dict[str, int]:
        newest_ns = {
            sample.sensor: sample.stamp_ns
            for name in LIST_OF_KIND.values()
            for sample in getattr(message, name)[-limits.MAX_MOTION_SAMPLES_PER_FRAME :]
        }
        on_rig_ns = {name: ns + self._offsets_ns[name] for name, ns in newest_ns.items() if name in self._offsets_ns}
        return {name: ns for name, ns in on_rig_ns.items() if -(2**62) < ns < 2**62}

    def _encode(self, scene: Scene) -> scene_pb2.Scene:
        encoded = encode_scene(scene)
        encoded.source, encoded.epoch_cause = self.source.value, self._epoch_cause  # type: ignore[assignment]
        return encoded
