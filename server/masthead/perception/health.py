"""Each sensor's condition, judged on the data's time."""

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
    Status,
)
from masthead.perception.look import Look

LATE_AFTER_PERIODS = 3
_MIN_PATIENCE_S = 0.25  # a fast sensor's samples arrive in batches, frame by frame
_ASSUMED_PERIOD_S = {SensorKind.CONTACTS: 2.5, SensorKind.NAVIGATION: 1.0}
_USUAL_PERIOD_S = 0.2


class _Record:
    def __init__(self, sensor: Sensor) -> None:
        self.sensor = sensor
        self.last_ns: int | None = None
        self.heard_ns = 0
        """Its last stamp, but no later than that sample's frame: a clock that runs ahead must not hide silence."""
        self.intervals_s: deque[float] = deque(maxlen=9)
        self.trouble = ""
        self.clutter_count = 0
        self.ranges = sensor.kind in RANGING_KINDS
        self.remark = ""

    @property
    def period_s(self) -> float:
        if self.sensor.rate_hz:
            return 1 / self.sensor.rate_hz
        if self.intervals_s:
            return statistics.median_low(self.intervals_s)
        return _ASSUMED_PERIOD_S.get(self.sensor.kind, _USUAL_PERIOD_S)

    def report(self, name: str, stamp_ns: int) -> SensorHealth:
        silent_s = None if self.last_ns is None else (stamp_ns - self.heard_ns) * 1e-9
        if self.trouble:
            state, detail = SensorState.INVALID, self.trouble
        elif silent_s is None:
            state, detail = SensorState.NEVER_SEEN, "no sample yet"
        elif silent_s > max(LATE_AFTER_PERIODS * self.period_s, _MIN_PATIENCE_S) - 1e-6:
            state, detail = SensorState.LATE, f"silent for {silent_s:.1f} s"
        elif self.sensor.kind is SensorKind.LIDAR and self.sensor.position_m is None:
            state, detail = SensorState.OK, "the rig gives no position_m, so it reports no free water"
        else:
            state, detail = SensorState.OK, self.remark
        return SensorHealth(name, self.sensor.kind, state, detail, silent_s, self.clutter_count)


class HealthMonitor:
    def __init__(self, rig: Rig) -> None:
        self._records = {name: _Record(sensor) for name, sensor in rig.sensors.items()}

    def note(self, frame: Frame, faults: Iterable[Fault]) -> None:
        for sample in frame.samples():
            record = self._records[sample.sensor]
            if record.last_ns is not None:
                record.intervals_s.append((sample.stamp_ns - record.last_ns) * 1e-9)
            record.last_ns, record.heard_ns, record.trouble = sample.stamp_ns, min(sample.stamp_ns, frame.stamp_ns), ""
        for fault in faults:
            self.distrust(fault.sensor, f"{fault.field}: {fault.cause}")

    def distrust(self, name: str, cause: str) -> None:
        """Until the sensor's next good sample."""
        if name in self._records:
            self._records[name].trouble = cause

    def note_sight(self, camera: str, blindness: str) -> None:
        """With a model, a camera ranges things too, unless `blindness` says why not."""
        record = self._records[camera]
        record.ranges, record.remark = not blindness, blindness

    def period_s(self, name: str) -> float:
        return self._records[name].period_s

    def report(self, stamp_ns: int, looks: Iterable[Look]) -> tuple[Status, tuple[SensorHealth, ...]]:
        for look in looks:
            self._records[look.viewpoint.sensor].clutter_count = int(look.is_clutter.sum())
        sensors = tuple(record.report(name, stamp_ns) for name, record in self._records.items())
        working = [health for health in sensors if health.state is SensorState.OK]
        if not any(self._records[health.name].ranges for health in working):
            return Status.BLIND, sensors
        return (Status.OK if len(working) == len(sensors) else Status.DEGRADED), sensors
