"""Tells a sample that a stuck driver has sent again under a new stamp. Real readings are never equal bit for bit."""

from collections import deque
from typing import Any

import numpy as np

from masthead.messages import CameraImage, ImuSample, LidarScan, NavigationFix, RadarScan, Sample, Source

_MIN_RETURNS = 8  # Fewer can be equal by chance, and over calm water there may be none.
_CHANCE_NS = 2_000_000_000  # Even a few returns do not stay equal for this long.
_UNDER_WAY_MPS = 1.0
_QUICK_CHECK_STEP = 97
# A live driver can stick on a ring of buffers. A recording may be looped on purpose, and a simulator may have no noise.
_REMEMBERED = {Source.LIVE: 4, Source.REPLAY: 1}


class RepeatDetector:
    """Compares each sample of one sensor with its last few."""

    def __init__(self, source: Source) -> None:
        self._live = source is Source.LIVE
        self._earlier: deque[Sample] = deque(maxlen=_REMEMBERED.get(source, 0))

    def is_repeat(self, sample: Sample) -> bool:
        is_scan = isinstance(sample, CameraImage | LidarScan | RadarScan)
        compared = self._earlier if is_scan else list(self._earlier)[-1:]
        if (twin := next((other for other in reversed(compared) if _is_equal(sample, other)), None)) is None:
            self._earlier.append(sample)
            return False
        unchanged = self._live and twin is self._earlier[-1] and sample.stamp_ns - twin.stamp_ns > _CHANCE_NS
        if twin is not self._earlier[-1] and not _should_differ(sample, _MIN_RETURNS):
            self._earlier.append(sample)
        return _should_differ(sample, 1 if unchanged else _MIN_RETURNS)


def _is_equal(sample: Sample, other: Sample) -> bool:
    match sample:
        case CameraImage():
            return _same(sample, other, "data")
        case LidarScan():
            return _same(sample, other, "xyz_m", "intensity")
        case RadarScan():
            return _same(sample, other, "xyz_m", "doppler_mps", "power_db")
        case ImuSample():
            return _same(sample, other, "angular_velocity_radps", "acceleration_mps2", "orientation_xyzw")
        case NavigationFix():
            return _same(sample, other, "geodetic", "local_m", "heading_rad", "velocity_mps")
    return False


def _should_differ(sample: Sample, least_returns: int) -> bool:
    """Whether a working sensor would have given something else by now."""
    match sample:
        case LidarScan() | RadarScan():
            return bool(np.count_nonzero(np.isfinite(x_m := sample.xyz_m[:, 0]) & (x_m != 0)) >= least_returns)
        case ImuSample():  # a zero is not a measurement
            return sample.angular_velocity_radps is not None and bool(
                np.count_nonzero(sample.angular_velocity_radps) > 1
            )
        case NavigationFix():
            placed = sample.geodetic is not None or sample.local_m is not None
            return placed and sample.velocity_mps is not None and bool(np.hypot(*sample.velocity_mps) > _UNDER_WAY_MPS)
    return True


def _same(sample: Sample, last: Sample, *fields: str) -> bool:
    return all(_equal(getattr(sample, name), getattr(last, name)) for name in fields)


def _equal(a: Any, b: Any) -> bool:
    if isinstance(a, np.ndarray) and isinstance(b, np.ndarray):
        return a[::_QUICK_CHECK_STEP].tobytes() == b[::_QUICK_CHECK_STEP].tobytes() and a.tobytes() == b.tobytes()
    return type(a) is type(b) and bool(a == b)
