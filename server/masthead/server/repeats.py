"""Tells a sample that a stuck driver has sent again under a new stamp. Real readings are never equal bit for bit."""

from typing import Any

import numpy as np

from masthead.messages import CameraImage, ImuSample, LidarScan, NavigationFix, RadarScan, Sample

_MIN_RETURNS = 8  # fewer can be equal by chance, and over calm water there may be none
_UNDER_WAY_MPS = 1.0
_GLANCE_STEP = 97


def is_repeat(sample: Sample, last: Sample) -> bool:
    match sample:
        case CameraImage():
            return _same(sample, last, "data")
        case LidarScan():
            return _same(sample, last, "xyz_m", "intensity") and _has_returns(sample)
        case RadarScan():
            return _same(sample, last, "xyz_m", "doppler_mps", "power_db") and _has_returns(sample)
        case ImuSample(angular_velocity_radps=rates_radps) if rates_radps is not None:
            readings = "angular_velocity_radps", "acceleration_mps2", "orientation_xyzw"
            return _same(sample, last, *readings) and bool(rates_radps.all())  # a zero is not a measurement
        case NavigationFix(velocity_mps=velocity_mps) if velocity_mps is not None:
            placed = sample.geodetic is not None or sample.local_m is not None
            moving = placed and np.hypot(*velocity_mps) > _UNDER_WAY_MPS
            return moving and _same(sample, last, "geodetic", "local_m", "heading_rad")
    return False


def _same(sample: Sample, last: Sample, *fields: str) -> bool:
    return all(_equal(getattr(sample, name), getattr(last, name)) for name in fields)


def _equal(a: Any, b: Any) -> bool:
    if isinstance(a, np.ndarray) and isinstance(b, np.ndarray):
        return a[::_GLANCE_STEP].tobytes() == b[::_GLANCE_STEP].tobytes() and a.tobytes() == b.tobytes()
    return type(a) is type(b) and bool(a == b)


def _has_returns(scan: LidarScan | RadarScan) -> bool:
    x_m = scan.xyz_m[:, 0]
    return bool(np.count_nonzero(np.isfinite(x_m) & (x_m != 0)) >= _MIN_RETURNS)
