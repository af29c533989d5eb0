"""What the daemon makes of a frame. scene.proto explains each field; enum values match its numbers."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum

import numpy as np

from masthead.geometry import Floats, Pose, planar_rotation
from masthead.messages.frame import LatLon
from masthead.messages.grid import Grid
from masthead.messages.rig import SensorKind

BLIND_PERIOD_S = 1.0
"""How often a daemon with no input says so."""
THUMBNAIL_LIFE_NS = 1_000_000_000
"""For how long a camera's last image is shown with later scenes."""


class Source(Enum):
    UNSPECIFIED = 0
    LIVE = 1
    REPLAY = 2
    SIMULATION = 3


class Status(Enum):
    OK = 1
    DEGRADED = 2
    BLIND = 3


class SensorState(Enum):
    OK = 1
    NEVER_SEEN = 2
    LATE = 3
    INVALID = 4
    SLOW = 5
    FROZEN = 6
    CLOCK_OFFSET = 7

    @property
    def delivers(self) -> bool:
        return self in (SensorState.OK, SensorState.SLOW)


class FindingKind(Enum):
    UNSPECIFIED = 0
    SHORT_RANGE = 1
    BLIND_SECTOR = 2
    LOST_DATA = 3
    NO_POINT_TIMES = 4
    ATTITUDE = 5
    MOUNTING = 6
    CLOCK = 7
    JUMP = 8
    FROZEN = 9
    DEAD_RECKONING = 10

    @classmethod
    def _missing_(cls, value: object) -> "FindingKind":
        return cls.UNSPECIFIED  # A later daemon may know more kinds.


class TrackState(Enum):
    TENTATIVE = 1
    CONFIRMED = 2
    COASTING = 3


class Layer(Enum):
    DETECTIONS = 1
    TRACKS = 2
    GRID = 3
    CAMERA = 4
    THUMBNAIL = 5
    REASONS = 6


@dataclass(frozen=True, eq=False)
class OwnShip:
    world_from_body: Pose = field(default_factory=Pose)
    attitude_valid: bool = False
    heading_valid: bool = False
    position_valid: bool = False
    velocity_mps: Floats | None = None
    origin: LatLon | None = None

    @property
    def position_m(self) -> Floats:
        return self.world_from_body.translation_m[:2]

    def in_body_m(self, points_m: Floats) -> Floats:
        """Points (n, 2) in world as metres ahead and to port, as if the boat were level."""
        return (points_m - self.position_m) @ planar_rotation(self.world_from_body.yaw_rad)


@dataclass(frozen=True)
class BlindSector:
    """Directions in body, anticlockwise from the bow."""

    start_rad: float
    width_rad: float


@dataclass(frozen=True)
class Finding:
    kind: FindingKind
    text: str
    degrades: bool = True
    rpy_deg: tuple[float, ...] = ()
    position_m: tuple[float, ...] = ()
    clock_offset_s: float | None = None
    blind_sectors: tuple[BlindSector, ...] = ()
    range_m: float | None = None


@dataclass(frozen=True)
class SensorHealth:
    name: str
    kind: SensorKind
    state: SensorState
    detail: str = ""
    silent_s: float | None = None
    clutter_count: int = 0
    clock_offset_s: float | None = None
    findings: tuple[Finding, ...] = ()


@dataclass(frozen=True)
class StageFailure:
    stage: str
    cause: str
    sensor: str = ""


@dataclass(frozen=True, eq=False)
class OrientedBox:
    center_m: Floats
    length_m: float
    width_m: float
    yaw_rad: float


@dataclass(frozen=True)
class ImageBox:
    x_min: float
    y_min: float
    x_max: float
    y_max: float
    sensor: str = ""

    @property
    def area_px(self) -> float:
        return (self.x_max - self.x_min) * (self.y_max - self.y_min)


@dataclass(frozen=True, eq=False)
class Detection:
    position_m: Floats | None
    existence: float
    sensors: tuple[str, ...]
    outline_m: Floats = field(default_factory=lambda: np.empty((0, 2)))
    box: OrientedBox | None = None
    label: str = ""
    score: float = 0.0
    image_box: ImageBox | None = None
    bottom_m: float | None = None
    top_m: float | None = None
    radial_speed_mps: float | None = None
    bearing_rad: float | None = None
    overhead: bool = False
    track_id: int = 0
    image_contour_px: Floats = field(default_factory=lambda: np.empty((0, 2)))
    stamp_ns: int = 0


@dataclass(frozen=True)
class ClosestApproach:
    distance_m: float
    time_s: float
    distance_sigma_m: float
    time_sigma_s: float


class RiskLevel(Enum):
    UNSPECIFIED = 0
    NONE = 1
    CAUTION = 2
    ALARM = 3


@dataclass(frozen=True)
class Risk:
    level: RiskLevel = RiskLevel.UNSPECIFIED
    clearance_m: float = 0.0
    time_s: float = 0.0
    urgency: float = 0.0


@dataclass(frozen=True, eq=False)
class Track:
    id: int
    state: TrackState
    position_m: Floats
    velocity_mps: Floats
    covariance: Floats  # (4, 4) of x, y, vx, vy; NaN where a byte budget left it out
    outline_m: Floats
    range_m: float
    sensors: tuple[str, ...]
    unseen_s: float
    label: str = ""
    bearing_rad: float | None = None
    speed_over_ground_mps: float | None = None
    course_over_ground_rad: float | None = None
    geodetic: LatLon | None = None
    closest_approach: ClosestApproach | None = None
    shore: bool = False
    mmsi: int | None = None
    name: str = ""
    risk: Risk = field(default_factory=Risk)
    length_m: float | None = None
    width_m: float | None = None

    @property
    def is_tentative(self) -> bool:
        """Whether it is new, and perhaps clutter. Any other track is confirmed or coasting."""
        return self.state is TrackState.TENTATIVE


def by_risk(tracks: Iterable[Track]) -> list[Track]:
    """The tracks that are not tentative, riskiest first."""
    firm = (track for track in tracks if not track.is_tentative)
    return sorted(firm, key=lambda track: (-track.risk.level.value, -track.risk.urgency, track.range_m))


@dataclass(frozen=True)
class WaterMask:
    sensor: str
    png: bytes


@dataclass(frozen=True)
class DepthMap:
    sensor: str
    png: bytes


@dataclass(frozen=True)
class Thumbnail:
    sensor: str
    stamp_ns: int
    jpeg: bytes
    width_px: int
    height_px: int


@dataclass(frozen=True, eq=False)
class Horizon:
    sensor: str
    points_px: Floats  # (n, 2)
    seen: bool


@dataclass(frozen=True, eq=False)
class Scene:
    """The default scene is blind and empty."""

    stamp_ns: int = 0
    status: Status = Status.BLIND
    own_ship: OwnShip = field(default_factory=OwnShip)
    sensors: tuple[SensorHealth, ...] = ()
    detections: tuple[Detection, ...] = ()
    tracks: tuple[Track, ...] = ()
    grid: Grid = field(default_factory=Grid)
    water_masks: tuple[WaterMask, ...] = ()
    depth_maps: tuple[DepthMap, ...] = ()
    horizons: tuple[Horizon, ...] = ()
    failures: tuple[StageFailure, ...] = ()
    # The daemon adds the rest as it publishes.
    thumbnails: tuple[Thumbnail, ...] = ()
    omitted: tuple[str, ...] = ()
    epoch_cause: str = ""
    sequence: int = 0
    epoch: int = 0
    age_s: float = 0.0
    valid_for_s: float = 0.0
    source: Source = Source.UNSPECIFIED
    stage_seconds: Mapping[str, float] = field(default_factory=dict)
    black_box_fault: str | None = None
    """None if the daemon does not record, and "" if its black box works."""
    aged_at_s: float | None = None
    """When `age_s` held, on the client's own clock. It is not sent; `Client.as_of_now` uses it."""

    @property
    def expired(self) -> bool:
        """Whether it had expired when the client handed it over."""
        return not self.age_s < self.valid_for_s

    def blinded(self, cause: str, state: SensorState = SensorState.LATE) -> "Scene":
        """What is left of this scene once it has expired: its time and source, and nothing to steer by."""
        return Scene(
            stamp_ns=self.stamp_ns,
            sensors=tuple(
                replace(health, state=state, detail=cause, silent_s=None, findings=())
                if health.state.delivers
                else health
                for health in self.sensors
            ),
            failures=self.failures,
            epoch_cause=self.epoch_cause,
            sequence=self.sequence,
            epoch=self.epoch,
            age_s=self.age_s,
            valid_for_s=self.valid_for_s,
            source=self.source,
            black_box_fault=self.black_box_fault,
            aged_at_s=self.aged_at_s,
        )
