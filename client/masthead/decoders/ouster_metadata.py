"""Reads an Ouster's metadata: the JSON that says where its beams point and how its packets are laid out."""

import json
import math
import re
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from masthead.decoders.lidar_packets import FieldOfView, beam_keys, window_fov
from masthead.decoders.ouster_layouts import PROFILES
from masthead.geometry import Floats, Floats32
from masthead.messages import InputError

MAX_METADATA_BYTES = 2**22
# Newer files keep the same keys in these sections. The later ones win.
_SECTIONS = ("config_params", "sensor_info", "beam_intrinsics", "lidar_intrinsics", "data_format", "lidar_data_format")
# How far each product line is trusted to see a small, dark obstacle. Its first revisions see least far.
_RANGES_M = {"0": 15.0, "DOME": 15.0, "1": 30.0, "2": 50.0}
_Angles = Annotated[list[Annotated[float, Field(ge=-90, le=90)]], Field(min_length=2, max_length=256)]
_Transform = Annotated[list[Annotated[float, Field(ge=-1000, le=1000)]], Field(min_length=16, max_length=16)]


class Rays(NamedTuple):
    origins_m: Floats32  # (columns, 3)
    directions: Floats32  # (columns, rows, 3)
    inside_m: float
    """The part of each range that lies between the axis and the beam's origin."""


class OusterMetadata(BaseModel):
    """The keys are Ouster's, and lengths are in millimetres. The defaults are what old firmware leaves unsaid."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    beam_altitude_angles: _Angles
    beam_azimuth_angles: _Angles
    beam_to_lidar_transform: _Transform | None = None
    lidar_origin_to_beam_origin_mm: float = Field(default=0.0, ge=0, le=1000)
    lidar_to_sensor_transform: _Transform = [-1, 0, 0, 0, 0, -1, 0, 0, 0, 0, 1, 36.18, 0, 0, 0, 1]
    lidar_mode: str = Field(pattern=r"^(512|1024|2048|4096)x([5-9]|[1-3]\d|40)$")
    columns_per_frame: int | None = None
    columns_per_packet: Literal[1, 2, 4, 8, 16, 32] = 16
    column_window: tuple[int, int] | None = None
    udp_profile_lidar: str = "LEGACY"
    header_type: Literal["STANDARD", "FUSA"] = "STANDARD"
    prod_line: str = ""
    prod_sn: int = 0
    initialization_id: int | None = None

    @model_validator(mode="after")
    def _consistent(self) -> "OusterMetadata":
        if self.udp_profile_lidar not in PROFILES:
            raise ValueError(f"the profile {self.udp_profile_lidar[:64]!r} is not one of {', '.join(PROFILES)}")
        if len(self.beam_azimuth_angles) != self.rows or not np.ptp(self.beam_altitude_angles):
            raise ValueError("beam_altitude_angles and beam_azimuth_angles must give each beam its direction")
        if self.columns_per_frame not in (None, self.columns) or not all(0 <= c < self.columns for c in self.window):
            raise ValueError(f"columns_per_frame and column_window must fit the lidar_mode, {self.lidar_mode}")
        rotation = self._sensor_from_lidar[:3, :3]
        if not np.allclose([*(rotation @ rotation.T).ravel(), *rotation[2]], [*np.eye(3).ravel(), 0, 0, 1], atol=1e-3):
            raise ValueError("lidar_to_sensor_transform must turn about z only; give the mounting in the rig")
        if np.linalg.det(rotation) < 0:
            raise ValueError("lidar_to_sensor_transform mirrors the points")
        return self

    @property
    def rows(self) -> int:
        return len(self.beam_altitude_angles)

    @property
    def columns(self) -> int:
        return int(self.lidar_mode.partition("x")[0])

    @property
    def turn_ns(self) -> float:
        return 1e9 / int(self.lidar_mode.partition("x")[2])

    @property
    def window(self) -> tuple[int, int]:
        """The first and the last column that it fires. The first is the greater if the window holds the connector."""
        return self.column_window or (0, self.columns - 1)

    @property
    def heads_rad(self) -> Floats:
        """Where the head points at each column, in the sensor's frame. It turns clockwise."""
        (x, _), (y, _) = self._sensor_from_lidar[:2, :2]
        return math.atan2(y, x) - np.arange(self.columns) * (math.tau / self.columns)

    @property
    def offsets_rad(self) -> Floats:
        """How far anticlockwise of the head each beam points."""
        return -np.radians(self.beam_azimuth_angles)

    @property
    def rig_keys(self) -> dict[str, Any]:
        count, fov = (self.window[1] - self.window[0]) % self.columns + 1, FieldOfView()
        if count < self.columns:
            width_rad = (count - 1) * math.tau / self.columns
            fov = window_fov(self.heads_rad[self.window[1]], width_rad, self.offsets_rad)
        line = re.match(r"OS-?(DOME|\d)", self.prod_line.upper())
        range_m = _RANGES_M.get(line[1]) if line else None
        return beam_keys(np.array(self.beam_altitude_angles), 360 / self.columns, fov, range_m)

    def rays(self) -> Rays:
        beam = self.beam_to_lidar_transform
        out_mm, up_mm = (beam[3], beam[11]) if beam else (self.lidar_origin_to_beam_origin_mm, 0.0)
        heads_rad, altitudes_rad = self.heads_rad, np.radians(self.beam_altitude_angles)
        level = np.exp(1j * (heads_rad[:, None] + self.offsets_rad)) * np.cos(altitudes_rad)
        directions = np.stack(np.broadcast_arrays(level.real, level.imag, np.sin(altitudes_rad)), axis=-1)
        lenses_mm = np.stack(np.broadcast_arrays(out_mm * np.cos(heads_rad), out_mm * np.sin(heads_rad), up_mm), -1)
        origins_m = (lenses_mm + self._sensor_from_lidar[:3, 3]) / 1000
        return Rays(origins_m.astype(np.float32), directions.astype(np.float32), math.hypot(out_mm, up_mm) / 1000)

    @property
    def _sensor_from_lidar(self) -> Floats:
        return np.reshape(np.array(self.lidar_to_sensor_transform, np.float64), (4, 4))


def load_metadata(path: Path) -> OusterMetadata:
    """Raises InputError."""
    try:
        with path.open("rb") as file:
            return parse_metadata(file.read(MAX_METADATA_BYTES + 1), str(path))
    except OSError as error:
        raise InputError(str(path), error.strerror or str(error)) from None


def parse_metadata(text: str | bytes, origin: str) -> OusterMetadata:
    """`origin` says in an error where the text came from. Raises InputError."""
    if len(text) > MAX_METADATA_BYTES:
        raise InputError(origin, f"the metadata is over the limit of {MAX_METADATA_BYTES} bytes")
    try:
        content = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(origin, f"this is not JSON: {error}") from None
    if not isinstance(content, dict):
        raise InputError(origin, "expected an Ouster's metadata, which is one JSON object")
    sections = [section for section in (content, *map(content.get, _SECTIONS)) if isinstance(section, dict)]
    keys = {key: value for section in sections for key, value in section.items() if value not in (None, "")}
    try:
        return OusterMetadata.model_validate(keys)
    except ValidationError as error:
        first = error.errors()[0]
        cause = [".".join(map(str, first["loc"])), first["msg"].removeprefix("Value error, ")]
        raise InputError(origin, f"cannot use it as an Ouster's metadata: {': '.join(filter(None, cause))}") from None
