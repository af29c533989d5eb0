"""Converts samples from drivers that do not use SI units."""

import math
from dataclasses import replace
from typing import Any

from masthead.messages import Sample, Sensor

GRAVITY_MPS2 = 9.80665
_FIELD_AND_FACTOR = {
    "mm": ("xyz_m", 1e-3),
    "cm": ("xyz_m", 1e-2),
    "g": ("acceleration_mps2", GRAVITY_MPS2),
    "deg/s": ("angular_velocity_radps", math.pi / 180),
}


def in_si_units(sample: Sample, sensor: Sensor) -> Sample:
    """Convert a sample from the sensor's `topic_units` to the SI units that the daemon expects."""
    changes: dict[str, Any] = {}
    for field, factor in (_FIELD_AND_FACTOR[unit] for unit in sensor.topic_units):
        if (values := getattr(sample, field, None)) is not None:
            changes[field] = values * factor
    return replace(sample, **changes) if changes else sample
