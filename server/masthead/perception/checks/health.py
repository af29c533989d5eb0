"""Combines what ingest knows of each sensor with what its stage found."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from masthead.messages import (
    RANGING_KINDS,
    Frame,
    InputError,
    Rig,
    Sample,
    Sensor,
    SensorHealth,
    SensorKind,
    SensorState,
    StageFailure,
    Status,
)
from masthead.perception.measurements import SensorOutput

_ASSUMED_PERIODS_S = {SensorKind.CONTACTS: 2.5, SensorKind.NAVIGATION: 1.0}
_ASSUMED_PERIOD_S = 0.2
_REFUSED_STATES = (SensorState.INVALID, SensorState.CLOCK_OFFSET)


@dataclass(frozen=True)
class SensorTiming:
    """What ingest knows of a sensor: whether its samples come in time and are admitted, and how often they come."""

    health: SensorHealth
    period_s: float

    @staticmethod
    def nominal(name: str, sensor: Sensor) -> "SensorTiming":
        """For samples that are known to be good and on time, such as those of a training simulation."""
        return SensorTiming(SensorHealth(name, sensor.kind, SensorState.OK), usual_period_s(sensor))


def usual_period_s(sensor: Sensor) -> float:
    """The time between a sensor's samples as the rig states it, or else as is usual for its kind."""
    return 1 / sensor.rate_hz if sensor.rate_hz else _ASSUMED_PERIODS_S.get(sensor.kind, _ASSUMED_PERIOD_S)


@dataclass
class _Findings:
    """What the stages found in a sensor's last sample."""

    gives_range: bool
    remark: str = ""
    fault: str = ""
    clutter_count: int = 0


class HealthMonitor:
    def __init__(self, rig: Rig) -> None:
        self._findings = {name: _Findings(sensor.kind in RANGING_KINDS) for name, sensor in rig.sensors.items()}
        self._unplaced = {name for name, lidar in rig.of_kind(SensorKind.LIDAR).items() if lidar.position_m is None}

    def check(
        self,
        frame: Frame,
        timing: Mapping[str, SensorTiming],
        outputs: Iterable[SensorOutput],
        refused: Mapping[Sample, InputError],
        failures: Iterable[StageFailure],
    ) -> tuple[Status, tuple[SensorHealth, ...]]:
        """The status and each sensor's health. A fault lasts until that sensor's next sample."""
        for sample in frame.samples():
            self._findings[sample.sensor].fault = ""
        for output in outputs:
            reason, clutter_count = output.no_range_reason, int(output.measurements.is_clutter.sum())
            self._findings[output.sensor] = _Findings(not reason, reason, output.fault, clutter_count)
        for sample, error in refused.items():
            self._findings[sample.sensor].fault = str(error)
        for failure in failures:
            if failure.sensor:
                self._findings[failure.sensor].fault = f"the {failure.stage} stage failed: {failure.cause}"

        sensors = tuple(self._health(timing[name].health) for name in self._findings)
        if not any(health.state.delivers and self._findings[health.name].gives_range for health in sensors):
            return Status.BLIND, sensors
        return (Status.OK if all(health.state is SensorState.OK for health in sensors) else Status.DEGRADED), sensors

    def _health(self, timed: SensorHealth) -> SensorHealth:
        findings, state, detail = self._findings[timed.name], timed.state, timed.detail
        if findings.fault and state not in _REFUSED_STATES:
            state, detail = SensorState.INVALID, findings.fault
        elif state is SensorState.OK and timed.name in self._unplaced:
            detail = "the rig gives no position_m, so it reports no free water"
        elif state is SensorState.OK:
            detail = findings.remark
        return replace(timed, state=state, detail=detail, clutter_count=findings.clutter_count)


def with_remarks(sensors: Iterable[SensorHealth], remarks: Mapping[str, str]) -> tuple[SensorHealth, ...]:
    """Gives each sensor its remark as its detail, unless it has one."""
    return tuple(replace(h, detail=remarks[h.name]) if remarks.get(h.name) and not h.detail else h for h in sensors)
