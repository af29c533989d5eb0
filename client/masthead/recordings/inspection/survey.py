"""A bounded sample of a recording, which is all that the checks look at."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from masthead.geometry import Lens
from masthead.messages import Rig, Sample
from masthead.recordings.inspection.transforms import Transforms
from masthead.recordings.streams import Stream

WINDOWS = 12
"""The number of time windows that are sampled, spread over the recording."""


@dataclass(frozen=True)
class Calibration:
    """What a camera's CameraInfo says."""

    topic: str
    frame: str
    lens: Lens | None
    error_text: str = ""


@dataclass
class StreamSurvey:
    """What was sampled from one stream."""

    stream: Stream
    count: int
    rate_hz: float | None = None
    samples: list[Sample] = field(default_factory=list)
    """Samples in the stream's own units, on the common clock, with gaps between the windows."""
    times_ns: list[tuple[int, int]] = field(default_factory=list)
    """The log time and header stamp of each sampled message."""
    calibration: Calibration | None = None
    known_keys: dict[str, Any] = field(default_factory=dict)
    """Rig keys that the file's format determines."""


@dataclass
class Survey:
    """What was sampled from a whole recording."""

    source: Path
    form: str
    """The recording's format, such as "ROS 1 bag"."""
    duration_s: float | None
    streams: list[StreamSurvey]
    others: dict[str, str] = field(default_factory=dict)
    """A description of each topic that no sensor can use."""
    transforms: Transforms = field(default_factory=Transforms)
    notes: list[str] = field(default_factory=list)
    no_sensors_reason: str = ""
    """Why the recording has no usable perception sensor. Empty if it has one."""
    own_rig: Rig | None = None
    """The rig from a data set's own calibration."""
