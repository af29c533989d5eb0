"""Checks a radar's Doppler sign in two ways: against the change in its ranges, and against the boat's own motion."""

import bisect
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from masthead.geometry import Floats
from masthead.messages import RadarScan, SensorKind
from masthead.recordings.inspection.draft import Draft, Entry, Remedy
from masthead.recordings.inspection.navigation import Segment, segments_under_way
from masthead.recordings.units import in_si_units

_MOVING_MPS = 0.4
_SCAN_INTERVAL_S = (0.25, 0.8)
_NEAR_SEGMENT_NS = 1_000_000_000
_MAX_POINTS = 1000
_BEARING_WEIGHT_M = 3.0  # a radian counts for this much range: bearings are coarse, and the boat turns
_MIN_SCANS = 8
_AGREEMENT = 0.8


@dataclass(frozen=True)
class _DopplerScan:
    stamp_ns: int
    rays: Floats
    range_m: Floats
    doppler_mps: Floats


def check_doppler(draft: Draft) -> None:
    segments = segments_under_way(draft)
    for entry in draft.used(SensorKind.RADAR):
        if not (scans := _doppler_scans(entry)):
            continue
        by_ranges, by_motion = _sign_by_ranges(scans), _sign_by_own_motion(scans, segments, entry)
        sign = by_ranges or by_motion
        if by_ranges and by_motion == -by_ranges:
            fault = "Its returns recede where the boat's own motion says that they should close."
            draft.add_finding(
                entry.topic, fault, "It may face another way than the rig says: check its rpy_deg and axes."
            )
        if sign < 0:
            evidence = "the boat's own motion" if by_motion == sign else "the way their ranges change"
            entry.set("invert_doppler", True, "its Doppler is positive when closing")
            fault = f"Its Doppler sign is the opposite of Masthead's: by {evidence}, closing returns read positive."
            draft.add_finding(entry.topic, fault, "The rig has invert_doppler: true.", Remedy.RIG)
        elif sign > 0:
            entry.set("invert_doppler", False, "checked: its Doppler is negative when closing")
        else:
            entry.propose("invert_doppler", True, "if its Doppler is positive when closing")
            fault = "Too little moved in its view to check its Doppler sign."
            draft.add_finding(entry.topic, fault, "Inspect a recording made under way, with the shore in view.")


def _doppler_scans(entry: Entry) -> list[_DopplerScan]:
    sensor, found = entry.sensor(), []
    for sample in sorted(entry.sampled.samples, key=lambda sample: sample.stamp_ns):
        if isinstance(scan := in_si_units(sample, sensor), RadarScan) and scan.doppler_mps is not None:
            range_m = np.linalg.norm(scan.xyz_m.astype(np.float64), axis=1)
            valid = np.flatnonzero(np.isfinite(range_m + scan.doppler_mps) & (range_m > 0.1))
            if len(valid := valid[:: len(valid) // _MAX_POINTS + 1]):
                rays = scan.xyz_m[valid] / range_m[valid, None]
                found.append(
                    _DopplerScan(scan.stamp_ns, rays, range_m[valid], scan.doppler_mps[valid].astype(np.float64))
                )
    return found


def _sign_by_ranges(scans: list[_DopplerScan]) -> int:
    """Move each return by its Doppler with either sign, and vote for the sign that better matches a later scan."""
    stamps_ns, votes = [scan.stamp_ns for scan in scans], []
    for scan in scans:
        later = scans[min(bisect.bisect(stamps_ns, scan.stamp_ns + _SCAN_INTERVAL_S[0] * 1e9), len(scans) - 1)]
        elapsed_s, moving = (later.stamp_ns - scan.stamp_ns) * 1e-9, np.abs(scan.doppler_mps) > _MOVING_MPS
        if _SCAN_INTERVAL_S[0] <= elapsed_s <= _SCAN_INTERVAL_S[1] and moving.any():
            tree = KDTree(np.column_stack([later.range_m, later.rays * _BEARING_WEIGHT_M]))
            step_m, rays = scan.doppler_mps[moving] * elapsed_s, scan.rays[moving] * _BEARING_WEIGHT_M
            same_m, opposite_m = (
                tree.query(np.column_stack([scan.range_m[moving] + sign * step_m, rays]))[0] for sign in (1, -1)
            )
            matched = np.minimum(same_m, opposite_m) < np.abs(step_m)
            votes.append(np.sign(opposite_m - same_m)[matched].sum())
    return _majority_sign(votes)


def _sign_by_own_motion(scans: list[_DopplerScan], segments: list[Segment], entry: Entry) -> int:
    """Vote on the sign, assuming that most returns are static and so close at the boat's speed towards them."""
    sensor_from_body, votes = entry.sensor().body_from_sensor.rotation.T, []
    for scan in scans if segments else ():
        segment = min(segments, key=lambda segment: abs(segment.middle_ns - scan.stamp_ns))
        if abs(segment.middle_ns - scan.stamp_ns) < _NEAR_SEGMENT_NS:
            static_mps = -scan.rays @ sensor_from_body @ segment.velocity_in_body_mps
            same, opposite = (
                np.abs(sign * scan.doppler_mps - static_mps) < 0.4 * np.abs(static_mps) for sign in (1, -1)
            )
            informative = np.abs(static_mps) > _MOVING_MPS
            votes.append(int(same[informative].sum()) - int(opposite[informative].sum()))
    return _majority_sign(votes)


def _majority_sign(votes: list[int]) -> int:
    """Return 1 or -1 if the scans agree significantly more than by chance, and otherwise 0."""
    same, opposite = sum(vote > 0 for vote in votes), sum(vote < 0 for vote in votes)
    count = same + opposite
    if count < _MIN_SCANS or max(same, opposite) < _AGREEMENT * count or abs(same - opposite) < 2.8 * count**0.5:
        return 0
    return 1 if same > opposite else -1
