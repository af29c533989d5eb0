"""Checks whether a point cloud is in metres."""

import numpy as np

from masthead.geometry import Floats
from masthead.messages import LidarScan, RadarScan, SensorKind
from masthead.recordings.inspection.draft import Draft, Entry, Remedy
from masthead.recordings.units import in_si_units

_MAX_POINTS = 200_000  # per scan
_MAX_MEDIAN_M = {SensorKind.LIDAR: 300.0, SensorKind.RADAR: 1000.0}
_MIN_MEDIAN_MM = 1000.0
_MIN_MAP_M, _MAP_SPREAD = 50_000.0, 0.004  # In millimetres, that would be one thing of 0.2 m, over 50 m off.


def returns_m(entry: Entry) -> list[Floats]:
    """Return each sampled scan's valid returns, in the sensor's axes, scaled by the units found so far."""
    sensor, found = entry.sensor(), []
    for sample in entry.sampled.samples:
        if isinstance(scan := in_si_units(sample, sensor), LidarScan | RadarScan):
            xyz_m = scan.xyz_m[:: len(scan.xyz_m) // _MAX_POINTS + 1].astype(np.float64)
            found.append(xyz_m[np.isfinite(xyz_m).all(axis=1) & xyz_m.any(axis=1)])
    return found


def check_units(draft: Draft) -> None:
    for entry in draft.used(SensorKind.LIDAR, SensorKind.RADAR):
        scans = returns_m(entry)
        points = np.vstack([np.empty((0, 3)), *scans])
        if not len(points):
            draft.add_finding(
                entry.topic, "None of the scans looked at holds a return.", "Check the sensor and its driver."
            )
            continue
        median = float(np.median(np.linalg.norm(points, axis=1)))
        if median <= _MAX_MEDIAN_M[entry.kind]:
            continue
        spreads = [np.ptp(np.percentile(scan[:, :2], (10, 90), axis=0), axis=0).max() for scan in scans if len(scan)]
        if np.median(spreads) < _MAP_SPREAD * median and median > _MIN_MAP_M:
            x, y, _ = np.median(points, axis=0)
            fault = f"Its points all lie round ({x:.0f}, {y:.0f}), so they are in a map's coordinates."
            draft.add_finding(entry.topic, fault, "Use the driver's own cloud, which is measured from the sensor.")
            continue
        fault = f"Its median range is {median:.0f}, so it is"
        if median > _MIN_MEDIAN_MM and np.ptp(points[:, 2]) > 0:  # a marine radar's 2D scan can reach this far
            entry.set("topic_units", "mm", f"its median range is {median:.0f}")
            advice = (
                f"The rig has topic_units: mm. If things were nearer {median / 100:.0f} m than {median / 1000:.1f} m"
            )
            draft.add_finding(entry.topic, f"{fault} in millimetres.", f"{advice} away, make that cm.", Remedy.RIG)
        else:
            entry.propose("topic_units", "cm", f"or mm; its median range is {median:.0f}")
            draft.add_finding(
                entry.topic, f"{fault} hardly in metres.", "If it is not, give its topic_units: mm or cm."
            )
