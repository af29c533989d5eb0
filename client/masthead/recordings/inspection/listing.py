"""Summarizes a stream's contents in a few words."""

import numpy as np

from masthead.messages import ImuSample, LidarScan, NavigationFix, RadarScan
from masthead.recordings.inspection.choosing import image_size_px
from masthead.recordings.inspection.survey import StreamSurvey

_PARTS: dict[type, dict[str, str]] = {
    LidarScan: {"intensity": "intensity", "ring": "ring", "time_offset_s": "point times"},
    RadarScan: {"doppler_mps": "Doppler", "power_db": "power"},
    ImuSample: {
        "orientation_xyzw": "orientation",
        "angular_velocity_radps": "gyro",
        "acceleration_mps2": "acceleration",
    },
    NavigationFix: {
        "geodetic": "latitude and longitude",
        "local_m": "local position",
        "heading_rad": "heading",
        "velocity_mps": "velocity",
    },
}


def contents(sampled: StreamSurvey) -> str:
    samples, words = sampled.samples, []
    if size_px := image_size_px(sampled):
        words.append(f"{size_px[0]}x{size_px[1]}")
    if counts := [len(sample.xyz_m) for sample in samples if isinstance(sample, LidarScan | RadarScan)]:
        words.append(f"{np.median(counts):,.0f} points")
    parts = _PARTS.get(type(samples[0]), {}) if samples else {}
    words += [word for field, word in parts.items() if any(getattr(sample, field) is not None for sample in samples)]
    if sampled.calibration and sampled.calibration.lens:
        words.append(f"{sampled.calibration.lens.model} lens")
    return ", ".join(words) + (f" ({sampled.stream.fields})" if sampled.stream.fields else "")
