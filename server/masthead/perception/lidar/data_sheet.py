"""What the rig says of a LiDAR's beams, by its own keys or by naming a model."""

from dataclasses import dataclass

from masthead.messages import Sensor
from masthead.messages.lidar_models import LIDAR_MODELS

SPARSE_BEAMS_PER_DEG2 = 1.0
"""Patterns that do not repeat are dense in the middle. No part of a Livox's field has many fewer beams than this."""
DENSE_BEAMS_PER_DEG2 = 4.0
"""A wide field that is swept in lines, as the HAP's is, has this many throughout if it has twice that on average."""
ROUND_FIELD_DEG = 90
"""A narrower pattern that does not repeat is drawn by prisms. It is round, and far denser at its centre."""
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
            0.0 if resolution_deg else trusted_density(density, model.fov_deg),
        )


def trusted_density(beams_per_deg2: float, fov_deg: float | None) -> float:
    """The density to count on in every part of the field, given that in a typical part."""
    if (fov_deg or 0) >= ROUND_FIELD_DEG and beams_per_deg2 >= 2 * DENSE_BEAMS_PER_DEG2:
        return DENSE_BEAMS_PER_DEG2
    return min(beams_per_deg2, SPARSE_BEAMS_PER_DEG2)
