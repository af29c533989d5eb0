"""Converts point clouds with named fields to scans, accepting the field names of common drivers."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from masthead.geometry import Floats32
from masthead.geometry.sweep import swept_arcs_rad
from masthead.messages import InputError, LidarScan, RadarScan, SensorKind
from masthead.recordings.point_times import time_offsets_s

_TIME = ("t", "time", "timestamp", "time_stamp", "offset_time", "time_offset")
_RING = ("ring", "channel", "line", "laser_id")
_DOPPLER = (
    "doppler", "velocity", "v_doppler_mps", "doppler_velocity", "radial_velocity", "radial_speed", "v_r", "range_rate",
    "speed_radial",
)  # fmt: skip
_RADAR_ONLY = ("rcs", "vx")
_POWER = ("power", "rcs", "snr", "snr_db", "intensity", "amplitude")
_MAX_RADAR_POINTS = 10_000  # a cloud with Doppler and more points is from an FMCW LiDAR
_SAMPLED_POINTS, _MIN_MISSES, _MISS_SHARE = 2000, 20, 0.1
_MIN_MISS_M, _SAME_RANGE_M = 20.0, 0.06

Cloud = NDArray[Any]
"""A one-dimensional structured array."""


def guess_kind(cloud: Cloud) -> SensorKind:
    has_radar_fields = _doppler_mps(cloud) is not None or _field(cloud, _RADAR_ONLY) is not None
    return SensorKind.RADAR if has_radar_fields and len(cloud) <= _MAX_RADAR_POINTS else SensorKind.LIDAR


def scan_from_cloud(cloud: Cloud, kind: SensorKind, sensor: str, stamp_ns: int) -> LidarScan | RadarScan:
    if not len(cloud) and not cloud.dtype.names:  # a driver that saw nothing may name no fields either
        cloud = np.empty(0, [(axis, "f4") for axis in "xyz"])
    axes = [_field(cloud, (axis,)) for axis in "xyz"]
    if any(axis is None for axis in axes):
        raise InputError("fields", f"a cloud needs x, y and z, and this has {', '.join(cloud.dtype.names or ())}")
    xyz_m = np.column_stack(axes).astype(np.float32, copy=False)
    if kind is SensorKind.RADAR:
        return RadarScan(sensor, stamp_ns, xyz_m, _doppler_mps(cloud), _field(cloud, _POWER, "f4"))
    intensity, ring = _field(cloud, ("intensity", "reflectivity"), "f4"), _field(cloud, _RING, "u2")
    times, xyz_m = _field(cloud, _TIME), _without_misses(xyz_m)
    times = None if times is None else np.ascontiguousarray(times)  # It is read many times.
    swept_rad = None if times is None else swept_arcs_rad(xyz_m, times)
    return LidarScan(sensor, stamp_ns, xyz_m, intensity, ring, time_offsets_s(times, xyz_m, stamp_ns), swept_rad)


def _field(cloud: Cloud, names: tuple[str, ...], dtype: str | None = None) -> Any:
    present = {name.lower(): name for name in cloud.dtype.names or ()}
    name = next((present[name] for name in names if name in present), None)
    return None if name is None else cloud[name].astype(dtype or cloud.dtype[name], copy=False)


def _doppler_mps(cloud: Cloud) -> Any:
    is_pixel = _field(cloud, ("u", "h")) is not None  # A field v is then a row of an image, or part of a colour.
    return _field(cloud, _DOPPLER if is_pixel else (*_DOPPLER, "v"), "f4")


def _without_misses(xyz_m: Floats32) -> Floats32:
    """Some simulators write each beam that hit nothing as a point at the greatest range. No real thing is a sphere."""
    some_m = xyz_m[:: len(xyz_m) // _SAMPLED_POINTS | 1].astype(np.float64)
    ranges_m = np.sqrt(np.einsum("ij,ij->i", some_m, some_m))
    if not (is_finite := np.isfinite(ranges_m)).all():
        some_m, ranges_m = some_m[is_finite], ranges_m[is_finite]
    if np.count_nonzero(ranges_m > _MIN_MISS_M - _SAME_RANGE_M) < max(_MIN_MISSES, _MISS_SHARE * len(some_m)):
        return xyz_m
    far_m = np.percentile(ranges_m, 100 * (1 - _MISS_SHARE / 2))
    shell_m = some_m[np.abs(ranges_m - far_m) < _SAME_RANGE_M]
    if far_m < _MIN_MISS_M or len(shell_m) < max(_MIN_MISSES, _MISS_SHARE * len(some_m)):
        return xyz_m
    # One row on level ground is a ring, and a flat wall is at one range over a small patch only.
    if np.ptp(shell_m[:, 2]) < far_m / 100 or np.ptp(shell_m[:, :2], axis=0).max() < far_m / 2:
        return xyz_m
    is_miss = np.abs(np.linalg.norm(xyz_m.astype(np.float64), axis=1) - far_m) < 2 * _SAME_RANGE_M
    return np.where(is_miss[:, None], np.float32(np.nan), xyz_m)
