"""Takes one frame from its message to an encoded scene. It runs on one of the pipeline's threads."""

import logging
import math
from dataclasses import dataclass, replace
from typing import Protocol

from masthead.messages import CameraImage, Fault, Grid, LatLon, Scene, Source, StageFailure, Status
from masthead.messages.clock import steady_s
from masthead.messages.codec import decode_frame, encode_scene
from masthead.perception.stages import Runner, StageName
from masthead.server.ingest import Arrival, Dropped
from masthead.server.runtime.runner import describe
from masthead.server.session import Epoch, Session
from masthead.v1 import frame_pb2, scene_pb2

TIMED_SPANS = ("queue", "decode", *(name.value for name in StageName), "encode", "total")
"""The keys of `Scene.stage_seconds`."""

_log = logging.getLogger(__name__)


class FrameRunner(Runner, Protocol):
    seconds: dict[str, float]
    """This frame's time in each stage."""

    def end_frame(self, *, blind: bool) -> None: ...


@dataclass(frozen=True)
class Outcome:
    """What came of one request."""

    scene: scene_pb2.Scene | None = None
    faults: tuple[Fault, ...] = ()
    dropped: Dropped | None = None
    failure: StageFailure | None = None
    """A fault of the daemon's own, outside the stages, which cost the whole frame."""
    epoch: Epoch | None = None
    arrival_age_s: float = 0.0
    patience_s: float = math.inf
    """From this frame's arrival until input counts as stopped."""
    images: tuple[CameraImage, ...] = ()
    explained_grid: Grid | None = None
    """The grid with its reasons, which `scene` leaves out since few readers ask for them."""
    origin: LatLon | None = None
    """World's origin as this frame left it. The session's may already be the next frame's."""
    frame_number: int = 0
    """In the black box."""

    @property
    def failed_stages(self) -> list[str]:
        return [self.failure.stage] if self.failure else [f.stage for f in self.scene.failures] if self.scene else []


def process(session: Session, runner: FrameRunner, message: frame_pb2.Frame, arrival: Arrival) -> Outcome:
    """Returns after the frame before has, even if this one is dropped."""
    epoch, origin = None, session.origin
    try:
        live, began_s = session.source is Source.LIVE, steady_s()
        frame, faults, fields = decode_frame(message)
        admitted = session.ingest.admit(frame, faults, arrival if live else None)
        if isinstance(admitted, Dropped):
            return Outcome(dropped=admitted, origin=origin)
        if live and admitted.reset and admitted.reset.keeps_origin:
            _log.warning("State was cleared: %s", admitted.reset.cause)
        epoch = session.epoch_of(admitted)
        runner.seconds.update(queue=began_s - arrival.received_s, decode=steady_s() - began_s)

        output = epoch.perceive(admitted, runner)
        origin = output.origin
        runner.end_frame(blind=output.scene.status is Status.BLIND)
        runner.wait_for_earlier_frame()
        if epoch is session.failed_epoch:
            return Outcome(failure=StageFailure("total", "the frame before it failed"), origin=origin)
        refused = output.refused
        faults += [refused[each].fault_in(place, each.sensor) for each, place in fields.items() if each in refused]
        return Outcome(
            _encode(output.scene, session.source, epoch, runner.seconds),
            tuple(faults),
            epoch=epoch,
            arrival_age_s=admitted.age_s,
            patience_s=admitted.patience_s if live else math.inf,
            images=output.images,
            explained_grid=output.scene.grid if output.scene.grid.cells.size else None,
            origin=origin,
        )
    except Exception as error:
        _log.exception("A frame failed, so state was cleared")
        runner.wait_for_earlier_frame()
        session.fail(epoch or session.epoch)
        return Outcome(failure=StageFailure("total", describe(error)), origin=origin)
    finally:
        runner.wait_for_earlier_frame()


def _encode(scene: Scene, source: Source, epoch: Epoch, spans_s: dict[str, float]) -> scene_pb2.Scene:
    began_s, grid = steady_s(), replace(scene.grid, reasons=None, sensors=None)
    message = encode_scene(replace(scene, grid=grid, source=source, epoch_cause=epoch.cause))
    message.stage_seconds.update(dict.fromkeys(TIMED_SPANS, 0.0) | spans_s | {"encode": steady_s() - began_s})
    return message
