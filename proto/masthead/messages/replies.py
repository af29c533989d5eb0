"""The daemon's answers, other than scenes. perception.proto explains each field."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property

from masthead.messages.errors import Fault
from masthead.messages.rig import Rig
from masthead.messages.scene import Scene, SensorHealth, Source, Status

ROLE_HEADER = "masthead-role"


class Role(str, Enum):
    FEEDER = "feeder"
    PLANNER = "planner"
    WATCHER = "watcher"


class DropReason(Enum):
    SUPERSEDED = 1
    LATE = 2
    FUTURE = 3


@dataclass(frozen=True)
class Reply:
    """What came of one frame. It can have both a scene and faults."""

    faults: tuple[Fault, ...] = ()
    dropped: DropReason | None = None
    request_index: int = 0
    read_scene: Callable[[], Scene] | None = field(default=None, repr=False, compare=False)

    @cached_property
    def scene(self) -> Scene | None:
        """It is decoded when first asked for, since a live feeder seldom looks."""
        return self.read_scene() if self.read_scene else None


@dataclass(frozen=True)
class DaemonStatus:
    version: str
    engine: str
    rig: Rig | None
    status: Status
    source: Source
    sensors: tuple[SensorHealth, ...]
    feeder_connected: bool
    watcher_count: int
    planner_count: int
    feed_source: Source = Source.UNSPECIFIED
    """Of the last feed accepted. It differs from `source` until that feed has given a scene."""
