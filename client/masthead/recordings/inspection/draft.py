"""A draft rig, and the findings made while drafting it."""

from dataclasses import dataclass, field
from enum import Enum
from typing import Any

from masthead.geometry import Pose
from masthead.messages import HullBox, Rig, Sensor, SensorKind
from masthead.recordings.inspection.survey import StreamSurvey, Survey


class Remedy(Enum):
    """Who fixes a finding. The values are the headings of the report's sections."""

    USER = "For you to do"
    RIG = "Corrected in the rig"
    READER = "Corrected in a replay, and by the ROS 2 bridge"
    REPLAY = "Corrected in a replay, but not on a live feed"


@dataclass(frozen=True)
class Finding:
    subject: str
    fault: str
    advice: str
    remedy: Remedy = Remedy.USER

    def __str__(self) -> str:
        return f"{self.subject}: {self.fault} {self.advice}"


@dataclass
class Entry:
    """One sensor's entry in the draft rig."""

    name: str
    sampled: StreamSurvey
    keys: dict[str, Any]
    remarks: dict[str, str] = field(default_factory=dict)
    """The comment to write next to each key."""
    proposals: dict[str, Any] = field(default_factory=dict)
    """Keys that are written commented out, because only the user can confirm them."""
    base_from_sensor: Pose | None = None
    """The pose from tf. Its base frame is not on the waterline."""
    left_out: str = ""
    """Why the whole sensor is commented out. Empty if the sensor is used."""

    @property
    def kind(self) -> SensorKind:
        return self.sampled.stream.kind

    @property
    def topic(self) -> str:
        return self.sampled.stream.topic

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
    """Proposed hull boxes. They are not part of `rig()`."""
    unmeasured: list[str] = field(default_factory=list)
    """Sensors whose height is needed: one of those that tf connects, and each of the others."""

    def used(self, *kinds: SensorKind) -> list[Entry]:
        return [entry for entry in self.entries if not entry.left_out and (not kinds or entry.kind in kinds)]

    def add_finding(self, subject: str, fault: str, advice: str, remedy: Remedy = Remedy.USER) -> None:
        self.findings.append(Finding(subject, fault, advice, remedy))

    def rig(self) -> Rig:
        """Build the rig from the entries in use. Raises InputError."""
        return Rig.from_dict({"sensors": {entry.name: entry.keys for entry in self.used()}})

    def notes_for_replay(self) -> list[str]:
        sensors = ", ".join(f"{entry.name} ({entry.topic})" for entry in self.used())
        fixed = [str(finding) for finding in self.findings if finding.remedy is Remedy.RIG]
        unresolved = [f"{each.subject}: {each.fault}" for each in self.findings if each.remedy is Remedy.USER]
        return [f"No --rig: using the one that `masthead inspect` would write, with {sensors}.", *fixed, *unresolved]
