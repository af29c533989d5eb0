"""Converts a fused object to a measurement of position and speed, with its covariance."""

import math

import numpy as np

from masthead.geometry import Floats
from masthead.jit import kernel
from masthead.perception.fusion import FusedObject
from masthead.perception.tracking.filter import Doppler, Measurement

_DOPPLER_SIGMA_MPS = 0.15
_MIN_RANGE_M = 0.5  # an object that surrounds the sensor has its centre at range 0, but its error is not 0
_HEADING_SIGMA_RAD = math.radians(0.1)  # from one scan to the next
_PERSISTENT_ERROR_FACTOR = 3.0  # The filter must not average away an error that lasts for many frames.


@kernel
def ellipse(along_m: float, across_m: float, yaw_rad: float) -> Floats:
    """The covariance with those standard deviations, along and across a direction."""
    cos, sin = math.cos(yaw_rad), math.sin(yaw_rad)
    a, b = along_m**2, across_m**2
    cross_covariance = (a - b) * cos * sin
    return np.array(
        ((a * cos * cos + b * sin * sin, cross_covariance), (cross_covariance, a * sin * sin + b * cos * cos))
    )


def measure(fused: FusedObject, time_s: float) -> Measurement:
    """The object's measurement, with only the sensor's own error.

    `Target` adds the error that comes from not knowing which part of the object was detected.
    """
    view = fused.viewpoint
    dx_m, dy_m = (fused.box[:2] - view.position_m).tolist()
    along_m, across_m = (
        view.range_sigma_m,
        math.hypot(view.bearing_sigma_rad, _HEADING_SIGMA_RAD) * max(math.hypot(dx_m, dy_m), _MIN_RANGE_M),
    )
    across_m = math.hypot(across_m, view.cross_range_sigma_m)
    if view.range_error_persists:
        along_m *= _PERSISTENT_ERROR_FACTOR
    doppler, part = None, fused.doppler_part
    if part is not None and part.radial_speed_mps is not None:
        sensor_m = part.viewpoint.position_m + fused.box[:2] - part.box[:2]
        doppler = Doppler(part.radial_speed_mps, _DOPPLER_SIGMA_MPS, sensor_m)
    covariance_m2 = ellipse(along_m, across_m, math.atan2(dy_m, dx_m))
    return Measurement(fused.box[:2], covariance_m2, view.time_s - time_s, doppler, fused.velocity_mps)
