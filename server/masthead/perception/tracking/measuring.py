"""What a fused object says of its target's position and speed, and how surely."""

import math

import numpy as np

from masthead.geometry import Floats
from masthead.messages import SensorKind
from masthead.perception.fusion import FusedObject
from masthead.perception.tracking.filter import Doppler, Measurement

_DOPPLER_SIGMA_MPS = 0.15
_CENTER_SIGMA_M = 0.1
_CENTER_SIGMA_PER_M = {
    SensorKind.LIDAR: 0.04,
    SensorKind.RADAR: 0.15,
    SensorKind.CONTACTS: 0.15,
    SensorKind.CAMERA: 0.15,
}


def ellipse(along_m: float, across_m: float, yaw_rad: float) -> Floats:
    """The covariance with those standard deviations, along and across a direction."""
    cos, sin = math.cos(yaw_rad), math.sin(yaw_rad)
    a, b = along_m**2, across_m**2
    return np.array(
        [
            [a * cos * cos + b * sin * sin, (a - b) * cos * sin],
            [(a - b) * cos * sin, a * sin * sin + b * cos * cos],
        ]
    )


def spread_m2(size: Floats) -> Floats:
    """How far from the centre of a length, width and yaw a view of only part of it may lie."""
    return ellipse(size[0] / 4, size[1] / 4, size[2])


def measure(fused: FusedObject, time_s: float) -> Measurement:
    view = fused.parts[0].viewpoint
    x_m, y_m, length_m, width_m, yaw_rad = fused.box.tolist()
    dx_m, dy_m = x_m - view.position_m[0], y_m - view.position_m[1]
    across_m = view.bearing_sigma_rad * math.hypot(dx_m, dy_m)
    if view.kind is SensorKind.CONTACTS:  # a plot wanders over its target in every direction
        across_m = math.hypot(across_m, view.range_sigma_m)
    # The centre of what was seen is not the centre of the object, and the more so the larger it is.
    wander = _CENTER_SIGMA_PER_M[view.kind]
    covariance_m2 = ellipse(view.range_sigma_m, across_m, math.atan2(dy_m, dx_m)) + ellipse(
        _CENTER_SIGMA_M + wander * length_m, _CENTER_SIGMA_M + wander * width_m, yaw_rad
    )
    doppler, part = None, fused.doppler_part
    if part is not None and part.radial_speed_mps is not None:
        eye_m = part.viewpoint.position_m + fused.box[:2] - part.box[:2]
        doppler = Doppler(part.radial_speed_mps, _DOPPLER_SIGMA_MPS, eye_m)
    return Measurement(fused.box[:2], covariance_m2, view.time_s - time_s, doppler)
