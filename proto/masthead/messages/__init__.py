"""Rigs, frames and scenes as frozen classes over NumPy. Only `codec` knows of protobuf."""

from masthead.messages.errors import Fault, InputError, MastheadError
from masthead.messages.frame import (
    CameraImage,
    Contact,
    ContactScan,
    Frame,
    ImuSample,
    LatLon,
    LidarScan,
    NavigationFix,
    RadarScan,
    Sample,
)
from masthead.messages.grid import CellReason, Grid
from masthead.messages.replies import DaemonStatus, DropReason, Reply, Role
from masthead.messages.rig import LOOKOUT_KINDS, RANGING_KINDS, HullBox, Rig, Sensor, SensorKind
from masthead.messages.scene import (
    ClosestApproach,
    DepthMap,
    Detection,
    Finding,
    FindingKind,
    Horizon,
    ImageBox,
    Layer,
    OrientedBox,
    OwnShip,
    Risk,
    RiskLevel,
    Scene,
    SensorHealth,
    SensorState,
    Source,
    StageFailure,
    Status,
    Thumbnail,
    Track,
    TrackState,
    WaterMask,
    by_risk,
)

__all__ = [
    "LOOKOUT_KINDS", "RANGING_KINDS", "CameraImage", "CellReason", "ClosestApproach", "Contact", "ContactScan",
    "DaemonStatus", "DepthMap", "Detection", "DropReason", "Fault", "Finding", "FindingKind", "Frame", "Grid",
    "Horizon", "HullBox", "ImageBox", "ImuSample", "InputError", "LatLon", "Layer", "LidarScan", "MastheadError",
    "NavigationFix", "OrientedBox", "OwnShip", "RadarScan", "Reply", "Rig", "Role", "Sample", "Scene", "Sensor",
    "SensorHealth", "SensorKind", "SensorState", "Source", "StageFailure", "Status", "Thumbnail", "Track", "TrackState",
    "Risk", "RiskLevel", "WaterMask", "by_risk",
]  # fmt: skip
