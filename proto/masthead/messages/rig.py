"""The boat's sensors and hull. The rig file, `masthead.v1.Rig` and these classes share their keys."""

import math
from enum import Enum
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, field_validator, model_validator

from masthead.geometry import Floats, Lens, Pose, rotation_from_axes, rotation_from_rpy
from masthead.messages import limits
from masthead.messages.errors import explain
from masthead.messages.lidar_models import model_name

ANY_CASE = BeforeValidator(lambda word: word.lower() if isinstance(word, str) else word)
_Metres = Annotated[float, Field(ge=-500, le=500)]
_Degrees = Annotated[float, Field(ge=-360, le=360)]
_Elevation = Annotated[float, Field(ge=-90, le=90)]
_BeamSpacing = Annotated[float, Field(ge=0.01, le=15)]
_Share = Annotated[float, Field(ge=0, le=1)]
_Name = Annotated[str, Field(min_length=1, max_length=limits.MAX_NAME_LENGTH)]


class SensorKind(str, Enum):
    CAMERA = "camera"
    LIDAR = "lidar"
    RADAR = "radar"
    IMU = "imu"
    NAVIGATION = "navigation"
    CONTACTS = "contacts"


RANGING_KINDS = (SensorKind.LIDAR, SensorKind.RADAR, SensorKind.CONTACTS)
LOOKOUT_KINDS = (*RANGING_KINDS, SensorKind.CAMERA)
_UNITS = {
    SensorKind.LIDAR: [{"mm"}, {"cm"}],
    SensorKind.RADAR: [{"mm"}, {"cm"}],
    SensorKind.IMU: [{"g", "deg/s"}],
}


class Settings(BaseModel):
    """The base class of user settings. They are frozen, and refuse non-finite numbers and unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)


class Sensor(Settings):
    """One sensor. docs/rig.md explains each key."""

    kind: Annotated[SensorKind, ANY_CASE]
    model: str | None = Field(default=None, max_length=limits.MAX_NAME_LENGTH)
    position_m: tuple[_Metres, _Metres, _Metres] | None = None
    position_xy_m: tuple[_Metres, _Metres] | None = None
    rpy_deg: tuple[_Degrees, _Degrees, _Degrees] = (0.0, 0.0, 0.0)
    axes: str | None = None
    source: str | None = Field(default=None, repr=False)
    topic: str | None = Field(default=None, max_length=256)
    topic_units: tuple[Literal["mm", "cm", "g", "deg/s"], ...] = Field(default=(), max_length=2)
    rate_hz: float | None = Field(default=None, ge=0.05, le=10_000)
    clock_offset_s: float = Field(default=0.0, ge=-4e9, le=4e9)
    fov_deg: float | None = Field(default=None, ge=1, le=360)
    fov_center_deg: _Degrees | None = None
    range_m: float | None = Field(default=None, gt=0, le=100_000)
    vertical_fov_deg: tuple[_Elevation, _Elevation] | None = None
    resolution_deg: tuple[_BeamSpacing, _BeamSpacing] | None = None
    range_sigma_m: float | None = Field(default=None, ge=0.001, le=100)
    angle_sigma_deg: float | None = Field(default=None, ge=0.001, le=30)
    lens: Lens | None = None
    invert_doppler: bool = False
    north_referenced: bool = False
    ais: bool | None = None
    bow_mask: tuple[tuple[_Share, _Share], ...] = Field(default=(), max_length=limits.MAX_MASK_CORNERS)

    @field_validator("topic_units", mode="before")
    @classmethod
    def _units_as_tuple(cls, units: object) -> object:
        return (units,) if isinstance(units, str) else units

    @field_validator("model")
    @classmethod
    def _known_model(cls, model: str | None) -> str | None:
        return None if model is None else model_name(model)

    @field_validator("axes")
    @classmethod
    def _right_handed(cls, axes: str | None) -> str | None:
        if axes is None:
            return None
        rotation_from_axes(axes.upper())
        return axes.upper()

    @model_validator(mode="after")
    def _consistent(self) -> "Sensor":
        if self.position_m and self.position_xy_m:
            raise ValueError("position_xy_m stands in for position_m while the height is unknown; give only one")
        if self.topic_units and not any(set(self.topic_units) <= units for units in _UNITS.get(self.kind, ())):
            raise ValueError("topic_units is mm or cm for a LiDAR or radar, and g, deg/s or both for an IMU")
        if self.vertical_fov_deg and self.vertical_fov_deg[0] > self.vertical_fov_deg[1]:
            raise ValueError("vertical_fov_deg must give the lowest beam first")
        if self.model and self.kind is not SensorKind.LIDAR:
            raise ValueError("model is for a LiDAR")
        if self.fov_center_deg is not None and self.kind is not SensorKind.LIDAR:
            raise ValueError("fov_center_deg is for a LiDAR; turn any other sensor with rpy_deg")
        if self.ais and self.kind is not SensorKind.CONTACTS:
            raise ValueError("ais is for a sensor of kind contacts")
        if self.vertical_fov_deg and not (self.resolution_deg or self.model):
            raise ValueError("vertical_fov_deg needs resolution_deg, to say where the beams in it are")
        if self.kind is SensorKind.LIDAR and self.position_m and self.position_m[2] <= 0:
            raise ValueError("position_m puts the LiDAR at or under the water; z is its height above it")
        if self.bow_mask and (self.kind is not SensorKind.CAMERA or len(self.bow_mask) < 3):
            raise ValueError("bow_mask is for a camera, and needs three corners or more")
        if self.kind is SensorKind.CAMERA:
            if self.lens is None and self.fov_deg is None:
                raise ValueError("a camera needs fov_deg, calibration or lens")
            if np.allclose(self.body_from_housing.rotation, rotation_from_axes("RDF"), atol=0.4):
                raise ValueError("rpy_deg is that of an optical frame; give the housing's, 0 when it faces forward")
            if self.body_from_sensor.rotation[2, 2] > 0.95:
                raise ValueError(
                    "the camera looks straight up: rpy_deg turns the housing from facing forward, "
                    "and axes should stay RDF"
                )
        return self

    @property
    def is_lookout(self) -> bool:
        """Whether it can find an obstacle. AIS hears only of the vessels that choose to transmit."""
        return self.kind in LOOKOUT_KINDS and not self.ais

    @property
    def clock_offset_ns(self) -> int:
        return round(self.clock_offset_s * 1e9)

    @property
    def body_from_housing(self) -> Pose:
        rotation = rotation_from_rpy(*np.radians(self.rpy_deg))
        return Pose(rotation, np.array(self.position_m or (*(self.position_xy_m or (0.0, 0.0)), 0.0)))

    @property
    def housing_from_sensor(self) -> Pose:
        return Pose(rotation_from_axes(self.axes or ("RDF" if self.kind is SensorKind.CAMERA else "FLU")).copy())

    @property
    def body_from_sensor(self) -> Pose:
        return self.body_from_housing @ self.housing_from_sensor

    @property
    def fov_yaw_rad(self) -> float:
        """The middle of the field of view, anticlockwise from the housing's forward direction."""
        if self.fov_center_deg is None:
            return 0.0
        return (self.housing_from_sensor @ Pose(rotation_from_rpy(0.0, 0.0, math.radians(self.fov_center_deg)))).yaw_rad

    @property
    def body_from_fov(self) -> Pose:
        """The housing's pose, turned so that x is the middle of the field of view."""
        return self.body_from_housing @ Pose(rotation_from_rpy(0.0, 0.0, self.fov_yaw_rad))

    def lens_for(self, width_px: int, height_px: int) -> Lens:
        """A camera's lens at an image size. Raises ValueError if its calibration has another shape."""
        if self.lens is not None:
            return self.lens.scaled_to(width_px, height_px)
        return Lens.from_fov(self.fov_deg, width_px, height_px)


class HullBox(Settings):
    """Part of the boat itself, between two corners in body."""

    min_m: tuple[_Metres, _Metres, _Metres]
    max_m: tuple[_Metres, _Metres, _Metres]

    @model_validator(mode="after")
    def _ordered(self) -> "HullBox":
        if any(low >= high for low, high in zip(self.min_m, self.max_m, strict=True)):
            raise ValueError("each of min_m's x, y and z must be less than max_m's")
        return self


class Rig(Settings):
    sensors: dict[_Name, Sensor] = Field(min_length=1, max_length=limits.MAX_SENSORS)
    hull: tuple[HullBox, ...] = Field(default=(), max_length=limits.MAX_HULL_BOXES)
    air_draught_m: float | None = Field(default=None, gt=0, le=100)
    mmsi: int | None = Field(default=None, gt=0, le=limits.MAX_MMSI)

    @model_validator(mode="after")
    def _sensors_under_air_draught(self) -> "Rig":
        for name, sensor in self.sensors.items():
            if self.air_draught_m and sensor.position_m and sensor.position_m[2] > self.air_draught_m:
                raise ValueError(f"air_draught_m is lower than the sensor {name!r}")
        return self

    @staticmethod
    def from_dict(content: Any) -> "Rig":
        """Raises InputError, naming the key and the cause."""
        try:
            return Rig.model_validate(content)
        except ValidationError as error:
            raise explain(error, Rig) from None

    @property
    def needs_heading(self) -> bool:
        """Whether world can be north-up only with a heading. It needs none if all lookouts report from north."""
        lookouts = (sensor for sensor in self.sensors.values() if sensor.is_lookout)
        return not all(sensor.kind is SensorKind.CONTACTS and sensor.north_referenced for sensor in lookouts)

    @property
    def extent_m(self) -> Floats:
        """The lowest and the highest corner (2, 3) of the box round the hull, the sensors and the body's origin."""
        corners_m = [corner for box in self.hull for corner in (box.min_m, box.max_m)]
        places_m = [sensor.position_m for sensor in self.sensors.values() if sensor.position_m]
        points_m = np.array([(0.0, 0.0, 0.0), *corners_m, *places_m])
        return np.array([points_m.min(axis=0), points_m.max(axis=0)])

    def of_kind(self, *kinds: SensorKind) -> dict[str, Sensor]:
        return {name: sensor for name, sensor in self.sensors.items() if sensor.kind in kinds}
