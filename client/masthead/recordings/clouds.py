"""Converts point clouds with named fields to scans, accepting the field names of common drivers."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from masthead.geometry import Floats32
from masthead.geometry.sweep import swept_arcs_rad
from masthead.messages import InputError, LidarScan, RadarScan, SensorKind

_TIME = ("t", "time", "timestamp", "time_stamp", "offset_time", "time_offset")
_RING = ("ring", "channel", "line", "laser_id")
_DOPPLER = (
    "doppler", "velocity", "v_doppler_mps", "doppler_velocity", "radial_velocity", "radial_speed", "v_r", "range_rate",
    "speed_radial",
)  # fmt: skip
_POWER = ("power", "rcs", "snr", "snr_db", "intensity", "amplitude")
_MAX_RADAR_POINTS = 10_000  # a cloud with Doppler and more points is from an FMCW LiDAR
_MAX_SWEEP_S = 0.5

Cloud = NDArray[Any]
"""A one-dimensional structured array."""


def guess_kind(cloud: Cloud) -> SensorKind:
    radar = _field(cloud, _DOPPLER) is not None and len(cloud) <= _MAX_RADAR_POINTS
    return SensorKind.RADAR if radar else SensorKind.LIDAR


def scan_from_cloud(cloud: Cloud, kind: SensorKind, sensor: str, stamp_ns: int) -> LidarScan | RadarScan:
    if not len(cloud) and not cloud.dtype.names:  # a driver that saw nothing may name no fields either
        cloud = np.empty(0, [(axis, "f4") for axis in "xyz"])
    axes = [_field(cloud, (axis,)) for axis in "xyz"]
    if any(axis is None for axis in axes):
        raise InputError("fields", f"a cloud needs x, y and z, and this has {', '.join(cloud.dtype.names or ())}")
    xyz_m = np.column_stack(axes).astype(np.float32, copy=False)
    if kind is SensorKind.RADAR:
        return RadarScan(sensor, stamp_ns, xyz_m, _field(cloud, _DOPPLER, "f4"), _field(cloud, _POWER, "f4"))
    intensity, ring = _field(cloud, ("intensity", "reflectivity"), "f4"), _field(cloud, _RING, "u2")
    times = _field(cloud, _TIME)
    swept_rad = None if times is None else swept_arcs_rad(xyz_m, times)
    return LidarScan(sensor, stamp_ns, xyz_m, intensity, ring, _time_offsets_s(times, xyz_m, stamp_ns), swept_rad)


def _field(cloud: Cloud, names: tuple[str, ...], dtype: str | None = None) -> Any:
    present = {name.lower(): name for name in cloud.dtype.names or ()}
    name = next((present[name] for name in names if name in present), None)
    return None if name is None else cloud[name].astype(dtype or cloud.dtype[name], copy=False)


def _time_offsets_s(times: NDArray[Any] | None, xyz_m: Floats32, stamp_ns: int) -> Floats32 | None:
    """Convert per-point times to seconds after the stamp.

    Drivers use any unit from seconds to nanoseconds, and count from the stamp or from 1970. The plausible length of a
    sweep shows which.
    """
    if times is None:
        return None
    returned = np.isfinite(xyz_m[:, 0]) & xyz_m.any(axis=1) & np.isfinite(times)  # missing returns carry time 0
    if not returned.any():
        return None
    first, last = times[returned].min(), times[returned].max()
    span = float(last) - float(first)
    unit_s = next((unit for unit in (1.0, 1e-3, 1e-6, 1e-9) if 0 < span * unit <= _MAX_SWEEP_S), None)
    if unit_s is None:
        return None
    first_s = float(first) * unit_s
    start_s = next((s for s in (first_s, first_s - stamp_ns * 1e-9) if abs(s) <= _MAX_SWEEP_S), 0.0)
    offsets_s: Floats32 = ((np.where(returned, times, first) - first) * unit_s + start_s).astype(np.float32)
    return offsets_s
