"""A rig in the making, and what was found on the way."""

from dataclasses import dataclass, field
from enum import Enum
from typing import Any

from masthead.geometry import Pose
from masthead.messages import HullBox, Rig, Sensor, SensorKind
from masthead.recordings.inspection.survey import Probe, Survey


class Remedy(Enum):
    """Who puts a finding right. The values head the report's sections."""

    USER = "For you to do"
    RIG = "Cured in the rig"
    READER = "Mended in a replay, but not on a live feed"


@dataclass(frozen=True)
class Finding:
    subject: str
    fault: str
    cure: str
    remedy: Remedy = Remedy.USER

    def __str__(self) -> str:
        return f"{self.subject}: {self.fault} {self.cure}"


@dataclass
class Entry:
    """One sensor's lines."""

    name: str
    probe: Probe
    keys: dict[str, Any]
    remarks: dict[str, str] = field(default_factory=dict)
    """By key."""
    proposals: dict[str, Any] = field(default_factory=dict)
    """Keys that are written as comments, because only the user can vouch for them."""
    base_from_sensor: Pose | None = None
    """From tf, whose base is not on the waterline."""
    left_out: str = ""
    """Why the whole sensor is written as a comment."""

    @property
    def kind(self) -> SensorKind:
        return self.probe.stream.kind

    @property
    def topic(self) -> str:
        return self.probe.stream.topic

    def sensor(self) -> Sensor:
        return Rig.from_dict({"sensors": {self.name: self.keys}}).sensors[self.name]

    def set(self, key: str, value: Any, remark: str = "") -> None:
        self.keys[key], self.remarks[key] = value, remark

    def propose(self, key: str, value: Any, remark: str = "") -> None:
        self.proposals[key], self.remarks[key] = value, remark


@dataclass
class Draft:
    survey: Survey
    entries: list[Entry]
    findings: list[Finding] = field(default_factory=list)
    base_frame: str | None = None
    hull: list[HullBox] = field(default_factory=list)
    """A proposal, which the rig does not hold."""
    unmeasured: list[str] = field(default_factory=list)
    """Sensors whose height is needed: one for those that tf joins, and each of the others."""

    def used(self, *kinds: SensorKind) -> list[Entry]:
        return [entry for entry in self.entries if not entry.left_out and (not kinds or entry.kind in kinds)]

    def find(self, subject: str, fault: str, cure: str, remedy: Remedy = Remedy.USER) -> None:
        self.findings.append(Finding(subject, fault, cure, remedy))

    def rig(self) -> Rig:
        """Raises InputError."""
        return Rig.from_dict({"sensors": {entry.name: entry.keys for entry in self.used()}})

    def notes_for_replay(self) -> list[str]:
        sensors = ", ".join(f"{entry.name} ({entry.topic})" for entry in self.used())
        findings = [finding for finding in self.findings if finding.remedy is not Remedy.READER]
        cured = [str(finding) for finding in findings if finding.remedy is Remedy.RIG]
        doubts = [f"{finding.subject}: {finding.fault}" for finding in findings if finding.remedy is Remedy.USER]
        return [f"No --rig: using the one that `masthead inspect` would write, with {sensors}.", *cured, *doubts]
