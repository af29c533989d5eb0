"""Takes one rig's frames through ingest and the pipeline. The daemon and evaluation share it."""

from dataclasses import dataclass, replace

from masthead.engines.detector import Detector
from masthead.messages import Frame, LatLon, MastheadError, Rig, Source
from masthead.perception import InlineRunner, Pipeline, PipelineOutput
from masthead.perception.stages import Runner
from masthead.server.ingest import Admitted, Dropped, Ingest, Reset
from masthead.server.runtime.toolkit import Toolkit


@dataclass(frozen=True, eq=False)
class Epoch:
    """The span from one clearing of state to the next. Epochs are compared by identity."""

    cause: str
    pipeline: Pipeline

    def perceive(self, admitted: Admitted, runner: Runner) -> PipelineOutput:
        """The output's `refused` covers the whole frame, by the samples that were given to ingest."""
        output = self.pipeline.step(admitted.frame, admitted.timing, runner)
        undecodable = {admitted.originals[image]: error for image, error in output.refused.items()}
        return replace(output, refused={**admitted.refused, **undecodable})


class Session:
    def __init__(
        self,
        rig: Rig,
        toolkit: Toolkit | None = None,
        source: Source = Source.SIMULATION,
        *,
        detector: Detector | None = None,
        origin: LatLon | None = None,
    ) -> None:
        """`detector` takes the place of the toolkit's model. `origin` is that of the first epoch's world."""
        self.rig, self.source = rig, source
        self.ingest = Ingest(rig, source)
        self.epoch: Epoch | None = None
        self.failed_epoch: Epoch | None = None
        """The last one that a failed frame ended."""
        self._toolkit = toolkit or Toolkit()
        self._detector = detector or self._toolkit.model
        self._first_origin = origin

    @property
    def origin(self) -> LatLon | None:
        return self.epoch.pipeline.world.origin if self.epoch else self._first_origin

    def epoch_of(self, admitted: Admitted) -> Epoch:
        """Begins a new epoch if the frame calls for one."""
        if admitted.reset:
            self.reset(admitted.reset)
        assert self.epoch is not None  # Ingest resets on its first frame.
        return self.epoch

    def perceive(self, admitted: Admitted, runner: Runner) -> PipelineOutput:
        return self.epoch_of(admitted).perceive(admitted, runner)

    def reset(self, reset: Reset) -> None:
        """Begins a new epoch."""
        origin, toolkit = self.origin if reset.keeps_origin or self.epoch is None else None, self._toolkit
        pipeline = Pipeline(self.rig, toolkit.config, self._detector, toolkit.rans, origin, toolkit.scene_valid_s)
        self.epoch = Epoch(reset.cause, pipeline)

    def fail(self, epoch: Epoch | None) -> None:
        """Ends the epoch of a frame that failed, since its state may be half updated."""
        self.failed_epoch = epoch
        if epoch is self.epoch:  # Otherwise the next frame has already begun a new one.
            self.reset(Reset("a frame failed", keeps_origin=True))

    def step(self, frame: Frame) -> PipelineOutput:
        """Runs a frame that must be wholly good, on this thread. Raises MastheadError if any of it is refused."""
        admitted = self.ingest.admit(frame)
        if isinstance(admitted, Dropped):
            raise MastheadError(f"a frame was dropped as {admitted.reason.name.lower()}")
        output = self.perceive(admitted, InlineRunner())
        for sample, error in output.refused.items():
            raise MastheadError(f"a sample of {sample.sensor!r} was refused: {error}")
        return output
