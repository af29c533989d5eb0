"""What the rig says of a LiDAR's beams, by its own keys or by naming a model."""

from dataclasses import dataclass

from masthead.messages import Sensor
from masthead.messages.lidar_models import LIDAR_MODELS

MAX_BEAMS_PER_DEG2 = 1.0
"""Patterns that do not repeat are dense in the middle. No part of a Livox's field has many fewer beams than this."""
DEFAULT_RANGE_M = 50.0
_USUAL_RATE_HZ = 10.0
_DARK_RANGE_SHARE = 0.75  # of the range at 10% reflectivity, since a wet obstacle can be half as bright


@dataclass(frozen=True)
class DataSheet:
    fov_deg: float | None
    vertical_fov_deg: tuple[float, float] | None
    resolution_deg: tuple[float, float] | None
    range_m: float | None
    beams_per_deg2: float = 0.0
    """In one scan of a pattern that does not repeat."""

    @staticmethod
    def of(sensor: Sensor) -> "DataSheet":
        if sensor.model is None:
            return DataSheet(sensor.fov_deg, sensor.vertical_fov_deg, sensor.resolution_deg, sensor.range_m)
        model, rate_hz = LIDAR_MODELS[sensor.model], sensor.rate_hz or _USUAL_RATE_HZ
        low_deg, high_deg = vertical_fov_deg = sensor.vertical_fov_deg or model.vertical_fov_deg
        resolution_deg = sensor.resolution_deg or model.resolution_deg(rate_hz, vertical_fov_deg)
        density = model.beams_per_s / rate_hz / model.fov_deg / max(high_deg - low_deg, 1.0)
        return DataSheet(
            sensor.fov_deg or model.fov_deg,
            vertical_fov_deg,
            resolution_deg,
            sensor.range_m or min(_DARK_RANGE_SHARE * model.range_m, DEFAULT_RANGE_M),
            0.0 if resolution_deg else min(density, MAX_BEAMS_PER_DEG2),
        )
