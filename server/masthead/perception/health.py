"""The condition of each sensor and each stage, judged on the data's time."""

import math
import statistics
from collections import deque
from collections.abc import Iterable

from masthead.messages import (
    RANGING_KINDS,
    Fault,
    Frame,
    Rig,
    Sensor,
    SensorHealth,
    SensorKind,
    SensorState,
    StageFailure,
    Status,
)
from masthead.perception.look import Look
from masthead.perception.pace import Pace

_LATE_PERIODS = 2.75  # so that it is named by the third, whatever the jitter
_LOOKOUTS = (*RANGING_KINDS, SensorKind.CAMERA)
_MIN_LOOKOUT_PATIENCE_S = 0.1
_MIN_PATIENCE_S = 0.25  # samples arrive in batches, and some time after they were taken
_HANDOVER_S = 0.5  # for another sensor to lead the frames, when the leader stops
_INTERVALS = 9
_ASSUMED_PERIOD_S = {SensorKind.CONTACTS: 2.5, SensorKind.NAVIGATION: 1.0}
_USUAL_PERIOD_S = 0.2

_Finding = tuple[SensorState, str, float | None]
"""A state, its cause, and a clock's offset."""


class _Record:
    def __init__(self, sensor: Sensor) -> None:
        self.sensor = sensor
        self.trouble: _Finding | None = None
        self.repeating = False
        self.clutter_count = 0
        self.ranges = sensor.kind in RANGING_KINDS
        self.remark = ""
        self.state = SensorState.NEVER_SEEN
        self._last_ns: int | None = None
        self._framed_ns = 0  # the stamp of the frame that held its last sample
        self._intervals_s: deque[float] = deque(maxlen=_INTERVALS)
        self._pace = Pace(sensor.rate_hz)

    @property
    def period_s(self) -> float:
        if self.sensor.rate_hz:
            return 1 / self.sensor.rate_hz
        if self._intervals_s:
            return statistics.median_low(self._intervals_s)
        return _ASSUMED_PERIOD_S.get(self.sensor.kind, _USUAL_PERIOD_S)

    def hear(self, stamp_ns: int, frame: Frame) -> None:
        if self._last_ns is not None and stamp_ns > self._last_ns:
            interval_s = (stamp_ns - self._last_ns) * 1e-9
            self._intervals_s.append(interval_s)
            if not frame.superseded_count or self.sensor.kind not in _LOOKOUTS:
                self._pace.add(interval_s)
        self._last_ns, self._framed_ns, self.trouble, self.repeating = stamp_ns, frame.stamp_ns, None, False

    def report(self, name: str, stamp_ns: int, shortest_s: float) -> SensorHealth:
        """`shortest_s` is the least time that frames allow between its samples."""
        silent_s = None if self._last_ns is None else (stamp_ns - min(self._last_ns, self._framed_ns)) * 1e-9
        self.state, detail, offset_s = (
            self.trouble or self._timing(stamp_ns) or self._slowness(shortest_s) or self._well()
        )
        return SensorHealth(name, self.sensor.kind, self.state, detail, silent_s, self.clutter_count, offset_s)

    def _timing(self, stamp_ns: int) -> _Finding | None:
        if self._last_ns is None:
            return SensorState.NEVER_SEEN, "no sample yet", None
        patience_s, unheard_s = _LATE_PERIODS * self.period_s, (stamp_ns - self._framed_ns) * 1e-9
        if unheard_s > max(patience_s, _MIN_LOOKOUT_PATIENCE_S if self.sensor.kind in _LOOKOUTS else _MIN_PATIENCE_S):
            if self.repeating:
                return SensorState.FROZEN, f"it has repeated one sample for {unheard_s:.1f} s", None
            return SensorState.LATE, f"silent for {unheard_s:.1f} s", None
        lead_s = (self._last_ns - self._framed_ns) * 1e-9
        if -lead_s > max(3 * self.period_s, _MIN_PATIENCE_S):
            return SensorState.LATE, f"its samples come {-lead_s:.1f} s late, or its clock is behind", lead_s
        return None

    def _slowness(self, shortest_s: float) -> _Finding | None:
        """Contacts come when there is something to report, so they have no pace unless the rig states one."""
        paced = self.sensor.kind is not SensorKind.CONTACTS or self.sensor.rate_hz
        if paced and self._pace.is_slow(shortest_s, was_slow=self.state is SensorState.SLOW):
            return (
                SensorState.SLOW,
                f"it gives {1 / self._pace.lately_s:.3g} samples a second, not {1 / self._pace.usual_s:.3g}",
                None,
            )
        return None

    def _well(self) -> _Finding:
        if self.sensor.kind is SensorKind.LIDAR and self.sensor.position_m is None:
            return SensorState.OK, "the rig gives no position_m, so it reports no free water", None
        return SensorState.OK, self.remark, None


class HealthMonitor:
    def __init__(self, rig: Rig) -> None:
        self._records = {name: _Record(sensor) for name, sensor in rig.sensors.items()}
        self.failures: dict[str, StageFailure] = {}
        """By stage. The pipeline clears it for each frame."""

    def note(self, frame: Frame, faults: Iterable[Fault]) -> None:
        for sample in frame.samples():
            self._records[sample.sensor].hear(sample.stamp_ns, frame)
        for fault in faults:
            if (record := self._records.get(fault.sensor)) is None:
                continue
            if fault.repeat:  # harmless, until it has gone on for as long as silence may
                record.repeating = True
            elif fault.clock_offset_s is not None:
                record.trouble = SensorState.CLOCK_OFFSET, fault.cause, fault.clock_offset_s
            else:
                self.distrust(fault.sensor, f"{fault.field}: {fault.cause}")

    def distrust(self, name: str, cause: str) -> None:
        """Until the sensor's next good sample."""
        self._records[name].trouble = SensorState.INVALID, cause, None

    def fail(self, stage: str, cause: str, *sensors: str) -> None:
        """A fault of our own, which has cost what `sensors` saw."""
        self.failures[stage] = StageFailure(stage, cause)
        for name in sensors:
            self.distrust(name, f"the {stage} stage failed: {cause}")

    def note_sight(self, camera: str, blindness: str) -> None:
        """With a model, a camera ranges things too, unless `blindness` says why not."""
        record = self._records[camera]
        record.ranges, record.remark = not blindness, blindness

    def period_s(self, name: str) -> float:
        return self._records[name].period_s

    @property
    def patience_s(self) -> float:
        """How long after a frame the next must come, before input counts as stopped."""
        periods_s = [r.period_s for r in self._records.values() if r.state.delivers and r.sensor.kind in _LOOKOUTS]
        ranging_s = [r.period_s for r in self._records.values() if r.state.delivers and r.sensor.kind in RANGING_KINDS]
        least_s = _HANDOVER_S if len(periods_s) > 1 else _MIN_PATIENCE_S
        return max(_LATE_PERIODS * min(ranging_s or periods_s, default=math.inf), least_s)

    def report(self, stamp_ns: int, looks: Iterable[Look]) -> tuple[Status, tuple[SensorHealth, ...]]:
        for look in looks:
            self._records[look.viewpoint.sensor].clutter_count = int(look.is_clutter.sum())
        # A frame keeps only a camera's newest picture, so a camera seems no faster than what leads the frames.
        leader_s = max((r.period_s for r in self._records.values() if r.sensor.kind in RANGING_KINDS), default=0.0)
        sensors = tuple(
            record.report(name, stamp_ns, leader_s if record.sensor.kind is SensorKind.CAMERA else 0.0)
            for name, record in self._records.items()
        )
        if not any(record.ranges and record.state.delivers for record in self._records.values()):
            return Status.BLIND, sensors
        return (Status.OK if all(health.state is SensorState.OK for health in sensors) else Status.DEGRADED), sensors
