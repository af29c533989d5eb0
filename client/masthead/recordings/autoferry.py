"""Reads NTNU's Autoferry scenarios: north-referenced detections from four sensors.

The ground truth is never read here.
"""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from masthead.messages import ContactScan, InputError, NavigationFix, Rig, Sample, SensorKind
from masthead.recordings.recording import Recording, match_streams, synchronized, with_sensor_names

_SENSOR_OF_ID = {1: "lidar", 2: "radar", 3: "infrared", 4: "camera"}
_RANGING = ("lidar", "radar")
_MAX_BYTES = 256 * 2**20
_CONTACTS = {"kind": "contacts", "north_referenced": True}
_RIG = {
    "sensors": {
        "lidar": {**_CONTACTS, "rate_hz": 2, "range_m": 130, "range_sigma_m": 3},
        "radar": {**_CONTACTS, "rate_hz": 0.6, "range_m": 500, "range_sigma_m": 6},
        "infrared": {**_CONTACTS, "angle_sigma_deg": 4},
        "camera": {**_CONTACTS, "angle_sigma_deg": 4},
        "navigation": {"kind": "navigation"},
    }
}


def find_autoferry(path: Path) -> list[Path]:
    return sorted(path.glob("*_detections.json")) if path.is_dir() else [path] * (path.suffix.lower() == ".json")


def open_autoferry(path: Path, rig: Rig | None) -> Recording:
    notes: list[str] = []
    own_rig = Rig.from_dict(_RIG)
    sensors = match_streams({name: sensor.kind for name, sensor in own_rig.sensors.items()}, rig or own_rig, notes)
    for name, sensor in (rig or own_rig).of_kind(SensorKind.CONTACTS).items():
        if not sensor.north_referenced:
            raise InputError(f"sensors.{name}.north_referenced", "Autoferry's contacts are from north: set it to true")
    if path.stat().st_size > _MAX_BYTES:
        raise InputError(str(path), f"the file is over the limit of {_MAX_BYTES} bytes")
    try:
        scans = sorted(json.loads(path.read_bytes()), key=lambda scan: scan["time"])
        samples = with_sensor_names(_samples(scans), sensors)
    except (ValueError, KeyError, TypeError, OverflowError, RecursionError) as error:
        raise InputError(str(path), f"this is not an Autoferry *_detections.json: {error!r}") from None
    progress = (np.arange(len(samples)) + 1) / len(samples)
    return Recording(synchronized(rig or own_rig, zip(samples, progress.tolist(), strict=True)), notes)


def _samples(scans: list[dict[str, Any]]) -> Iterator[Sample]:
    last_ns: dict[str, int] = {}
    for scan in scans:
        name, stamp_ns = _SENSOR_OF_ID[scan["sensorID"]], round(scan["time"] * 1e6) * 1000
        if stamp_ns not in last_ns.values():
            north_m, east_m = np.ravel(scan["ownshipPosition"])
            yield NavigationFix("navigation", stamp_ns, local_m=np.array([east_m, north_m], np.float64))
        # The five cameras of a kind share one ID, and two can share a time.
        last_ns[name] = stamp_ns = max(stamp_ns, last_ns.get(name, 0) + 1)
        values = np.array(scan["measurement"], np.float32)
        if name in _RANGING:
            yield ContactScan(name, stamp_ns, positions_m=values.reshape(2, -1)[::-1].T)
        else:
            yield ContactScan(name, stamp_ns, bearings_rad=values.ravel())
