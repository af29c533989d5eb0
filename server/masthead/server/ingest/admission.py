"""The one owner of time. It decides a frame's time and age, when an epoch ends, and which samples to admit."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from masthead.messages import (
    LOOKOUT_KINDS,
    CameraImage,
    DropReason,
    Fault,
    Frame,
    InputError,
    Rig,
    Sample,
    Source,
    limits,
)
from masthead.messages.errors import suggest
from masthead.perception.checks import SensorTiming
from masthead.server.ingest.frame_age import Arrival, FrameAgeMeter
from masthead.server.ingest.frame_clock import FrameClock, Timeline
from masthead.server.ingest.repeats import RepeatDetector
from masthead.server.ingest.sensor_timing import SensorTimers
from masthead.server.ingest.validation import PixelBudget, validate


@dataclass(frozen=True)
class Reset:
    """The start of a new epoch."""

    cause: str
    keeps_origin: bool


@dataclass(frozen=True)
class Dropped:
    reason: DropReason
    same_stamp: bool = False
    """The frame has the last one's stamp."""


@dataclass(frozen=True, eq=False)
class Admitted:
    frame: Frame
    """On the common clock, and without the refused samples. `after_gap` says that the epoch goes on over a gap."""
    timing: Mapping[str, SensorTiming]
    originals: Mapping[Sample, Sample]
    """For each of the frame's samples, the one that was given."""
    refused: Mapping[Sample, InputError]
    reset: Reset | None
    """Set if state must be cleared before this frame."""
    age_s: float
    """How old a live frame's data was when it arrived."""
    patience_s: float
    """How long after this frame the next must come, before input counts as stopped."""


_JITTER_S = 0.01
_NEW_FEED = Reset("a feed began", keeps_origin=False)


class Ingest:
    """Takes the frames of one rig, in order."""

    def __init__(self, rig: Rig, source: Source) -> None:
        self._rig, self._source = rig, source
        self._offsets_ns = {name: sensor.clock_offset_ns for name, sensor in rig.sensors.items()}
        self._reconnected = False
        self._begin_epoch()
        self._forget_clocks()

    def note_reconnection(self) -> None:
        """The next frame comes from a feeder that has connected again, and may or may not continue the last."""
        self._reconnected = True

    def admit(
        self, frame: Frame, malformed: Iterable[Fault] = (), arrival: Arrival | None = None
    ) -> Admitted | Dropped:
        """`malformed` are the samples that could not be decoded. Only a live frame has an `arrival`."""
        time_ns = self._frame_time_ns(frame, arrival)
        step_s = self._timeline.step_s(time_ns)
        if reset := self._announced_reset(frame, step_s, arrival):
            self._forget_clocks()
            time_ns = self._frame_time_ns(frame, arrival)  # The first answer rested on the old clocks.
        elif step_s is not None and not self._timeline.continues(time_ns):
            if not self._timeline.confirms_step(time_ns):
                return Dropped(DropReason.FUTURE if step_s > 0 else DropReason.LATE, same_stamp=step_s == 0)
            reset = Reset(f"time stepped {'back' if step_s < 0 else 'forward'} by {abs(step_s):.1f} s", True)
        # Where the feeder's wall clock measures the delay, a restart must cure a backlog that a stepped clock made up.
        if (step_s or 0) < 0 or (self._reconnected and arrival and arrival.feeder_age_s):
            self._age = FrameAgeMeter()
        if reset:
            self._begin_epoch()
        resumed, self._reconnected = self._reconnected and not reset, False
        self._timeline.accept(time_ns)

        self._timers.begin_frame(time_ns, frame.superseded_count > 0)
        originals, refused = self._admit_samples(frame, malformed)
        admitted = replace(frame, stamp_ns=time_ns, after_gap=resumed).with_samples(originals)
        timing, age_s = self._timers.report(), 0.0
        if arrival:
            age_s = self._timers.lag_s + self._age.delay_s(admitted, frame.stamp_ns, self._clock.leader, arrival)
        return Admitted(admitted, timing, originals, refused, reset, age_s, self._timers.patience_s)

    def _announced_reset(self, frame: Frame, step_s: float | None, arrival: Arrival | None) -> Reset | None:
        """The reset that the feeder has asked for, or that its reconnection makes necessary."""
        if frame.fresh_start:
            return Reset("the feeder asked for a fresh start", keeps_origin=False)
        if step_s is None:
            return _NEW_FEED
        if frame.after_gap:
            return Reset(f"the feeder announced a step of {step_s:+.1f} s", keeps_origin=True)
        if self._reconnected and step_s <= 0:
            return _NEW_FEED
        gap_s = max(step_s, self._age.since_last_s(arrival) if arrival else 0.0)
        if self._reconnected and gap_s > limits.MAX_FRAME_GAP_S:
            return Reset(f"the feeder came back after {gap_s:.0f} s", keeps_origin=True)
        return None

    def _forget_clocks(self) -> None:
        self._clock, self._age = FrameClock(self._rig), FrameAgeMeter()

    def _begin_epoch(self) -> None:
        self._timeline, self._timers = Timeline(), SensorTimers(self._rig)
        self._repeats = {name: RepeatDetector(self._source) for name in self._rig.sensors}

    def _frame_time_ns(self, frame: Frame, arrival: Arrival | None) -> int:
        newest_ns = {}
        for sample in frame.samples():
            if (offset_ns := self._offsets_ns.get(sample.sensor)) is None:
                continue
            # A sample from a superseded frame is old, which says nothing about its sensor's clock.
            behind_s = (frame.stamp_ns - sample.stamp_ns - offset_ns) * 1e-9
            inherited = (
                frame.superseded_count
                and sample.kind in LOOKOUT_KINDS
                and _JITTER_S < behind_s <= limits.MAX_INHERITED_AGE_S
            )
            if not inherited and abs(sample.stamp_ns + offset_ns) < 2**62:  # A larger stamp could overflow.
                newest_ns[sample.sensor] = sample.stamp_ns + offset_ns
        return self._clock.frame_time_ns(frame.stamp_ns, newest_ns, arrival.feeder_age_s if arrival else 0.0)

    def _admit_samples(
        self, frame: Frame, malformed: Iterable[Fault]
    ) -> tuple[dict[Sample, Sample], dict[Sample, InputError]]:
        originals, refused, pixels = {}, {}, PixelBudget()
        for sample in frame.samples():
            try:
                originals[self._admit_sample(sample, pixels)] = sample
            except InputError as error:
                refused[sample] = error.with_traceback(None)  # The traceback would hold the whole frame in a cycle.
        for fault in (*malformed, *(replace(error.fault, sensor=sample.sensor) for sample, error in refused.items())):
            self._timers.note_refused(fault)
        return originals, refused

    def _admit_sample(self, sample: Sample, pixels: PixelBudget) -> Sample:
        """The sample on the common clock. Raises InputError."""
        sensor = self._rig.sensors.get(sample.sensor)
        if sensor is None:
            name = sample.sensor[: limits.MAX_NAME_LENGTH]
            raise InputError("sensor", f"the rig has no sensor {name!r}; {suggest(name, self._rig.sensors)}")
        if sensor.kind is not sample.kind:
            raise InputError("sensor", f"the rig's is of kind {sensor.kind.value}, not {sample.kind.value}")
        if sensor.clock_offset_s:
            sample = replace(sample, stamp_ns=sample.stamp_ns + sensor.clock_offset_ns)
        self._timers.check_stamp(sample)
        if isinstance(sample, CameraImage):
            pixels.spend(sample, sensor)
        valid = validate(sample)
        if self._repeats[sample.sensor].is_repeat(sample):
            raise InputError("stamp_ns", "it is new, but the data is a repeat of an earlier sample's", repeat=True)
        self._timers.note_admitted(sample)
        return valid
