"""One rig's frames, from the wire to an encoded scene. It runs on the worker's thread."""

import logging
import math
import time
from dataclasses import dataclass
from functools import partial

from masthead.messages import CameraImage, DropReason, Fault, Rig, Scene, Source, StageFailure, limits
from masthead.messages.codec import decode_frame, encode_scene
from masthead.messages.frame import LIST_OF_KIND
from masthead.perception.stages import BenchedError, describe
from masthead.server.admission import Admission
from masthead.server.clocks import Clocks
from masthead.server.stopwatch import Stopwatch
from masthead.server.timeline import Timeline, Verdict
from masthead.server.toolkit import Toolkit
from masthead.v1 import frame_pb2, scene_pb2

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
        self._offsets_ns = {name: round(sensor.clock_offset_s * 1e9) for name, sensor in rig.sensors.items()}
        self._clocks = Clocks()
        self._cleared = True
        self._clear(cause)

    def renewed(self, cause: str) -> "Processor":
        return Processor(self.rig, self.source, self._toolkit, cause)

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
            self._clocks = Clocks()
            self._clear("the feeder asked for a fresh start")
        message.stamp_ns = stamp_ns = self._clocks.frame_time_ns(message.stamp_ns, self._newest_ns(message))
        verdict, step_s = self._timeline.judge(stamp_ns)
        if verdict is Verdict.STEPPED:
            self._clear(f"time stepped {'back' if step_s < 0 else 'forward'} by {abs(step_s):.1f} s")
            _log.warning("State was cleared: %s", self._epoch_cause)
            self._timeline.judge(stamp_ns)
        elif verdict is not Verdict.NEXT:
            return Outcome(dropped=DropReason[verdict.name], stuck=step_s == 0)

        decode = partial(decode_frame, message, partial(self._admission.admit, stamp_ns))
        pictures = self._toolkit.decoder.submit(stopwatch.aside, "decode", decode, _IMAGES) if message.images else None
        with stopwatch.timed("decode"):
            frame, faults = decode(_ALL_BUT_IMAGES)
        scene = self._pipeline.step(frame, faults, stopwatch.timed, pictures.result if pictures else None)
        if pictures:
            frame, faults = pictures.result()[0], pictures.result()[1] + faults
        with stopwatch.timed("encode"):
            encoded = self._encode(scene)
        encoded.stage_seconds.update(stopwatch.seconds)

        cleared, self._cleared = self._cleared, False
        if self.source is not Source.LIVE:
            return Outcome(encoded, tuple(faults), cleared=cleared, images=frame.images)
        stated_s = min(message.age_s, 3600.0) if message.age_s > 0 else 0.0  # NaN fails the comparison
        return Outcome(
            encoded,
            tuple(faults),
            cleared=cleared,
            delay_s=max(self._timeline.backlog_s(stamp_ns, received_s), stated_s),
            patience_s=self._pipeline.health.patience_s,
            images=frame.images,
        )

    def _clear(self, cause: str) -> None:
        self._pipeline = self._toolkit.pipeline(self.rig)
        self._admission = Admission(self.rig, noisy=self.source is not Source.SIMULATION)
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
