"""A bounded sample of a recording: all that the checks look at."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from masthead.geometry import Lens
from masthead.messages import Rig, Sample
from masthead.recordings.inspection.transforms import Transforms
from masthead.recordings.streams import Stream

WINDOWS = 12
"""How many stretches are sampled, spread over the recording."""


@dataclass(frozen=True)
class Calibration:
    """What a camera's CameraInfo says."""

    topic: str
    frame: str
    lens: Lens | None
    trouble: str = ""


@dataclass
class Probe:
    """One stream, as far as it was sampled."""

    stream: Stream
    count: int
    rate_hz: float | None = None
    samples: list[Sample] = field(default_factory=list)
    """In the stream's own units, on the common clock, with gaps between the stretches."""
    times_ns: list[tuple[int, int]] = field(default_factory=list)
    """Log time and header stamp of each message looked at."""
    calibration: Calibration | None = None
    known_keys: dict[str, Any] = field(default_factory=dict)
    """Rig keys that the file's format fixes."""


@dataclass
class Survey:
    source: Path
    form: str
    """Such as "ROS 1 bag"."""
    duration_s: float | None
    probes: list[Probe]
    others: dict[str, str] = field(default_factory=dict)
    """Each topic that no sensor can take, with what it is."""
    transforms: Transforms = field(default_factory=Transforms)
    notes: list[str] = field(default_factory=list)
    blind: str = ""
    """Why nothing in it looks out, if that is so."""
    own_rig: Rig | None = None
    """A data set's, from its calibration."""
