"""A radar's Doppler sign, by two witnesses: how its returns' ranges change, and how the boat itself moved."""

import bisect
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from masthead.geometry import Floats
from masthead.messages import RadarScan, SensorKind
from masthead.recordings.inspection.draft import Draft, Entry, Remedy
from masthead.recordings.inspection.navigation import Leg, legs_under_way
from masthead.recordings.units import in_si_units

_MOVING_MPS = 0.4
_LATER_S = (0.25, 0.8)
_NEAR_LEG_NS = 1_000_000_000
_MOST_POINTS = 1000
_BEARING_WEIGHT_M = 3.0  # a radian counts for this much range: bearings are coarse, and the boat turns
_FEWEST_SCANS = 8
_AGREEMENT = 0.8


@dataclass(frozen=True)
class _Echoes:
    stamp_ns: int
    rays: Floats
    range_m: Floats
    doppler_mps: Floats


def check_doppler(draft: Draft) -> None:
    legs = legs_under_way(draft)
    for entry in draft.used(SensorKind.RADAR):
        if not (scans := _echoes(entry)):
            continue
        by_ranges, by_motion = _sign_by_ranges(scans), _sign_by_own_motion(scans, legs, entry)
        sign = by_ranges or by_motion
        if by_ranges and by_motion == -by_ranges:
            fault = "Its returns recede where the boat's own motion says that they should close."
            draft.find(entry.topic, fault, "It may face another way than the rig says: check its rpy_deg and axes.")
        if sign < 0:
            witness = "the boat's own motion" if by_motion == sign else "the way their ranges change"
            entry.set("invert_doppler", True, "its Doppler is positive when closing")
            fault = f"Its Doppler sign is the opposite of Masthead's: by {witness}, closing returns read positive."
            draft.find(entry.topic, fault, "The rig has invert_doppler: true.", Remedy.RIG)
        elif sign > 0:
            entry.set("invert_doppler", False, "checked: its Doppler is negative when closing")
        else:
            entry.propose("invert_doppler", True, "if its Doppler is positive when closing")
            fault = "Too little moved in its view to check its Doppler sign."
            draft.find(entry.topic, fault, "Inspect a recording made under way, with the shore in view.")


def _echoes(entry: Entry) -> list[_Echoes]:
    sensor, found = entry.sensor(), []
    for sample in sorted(entry.probe.samples, key=lambda sample: sample.stamp_ns):
        if isinstance(scan := in_si_units(sample, sensor), RadarScan) and scan.doppler_mps is not None:
            range_m = np.linalg.norm(scan.xyz_m.astype(np.float64), axis=1)
            real = np.flatnonzero(np.isfinite(range_m + scan.doppler_mps) & (range_m > 0.1))
            if len(real := real[:: len(real) // _MOST_POINTS + 1]):
                rays = scan.xyz_m[real] / range_m[real, None]
                found.append(_Echoes(scan.stamp_ns, rays, range_m[real], scan.doppler_mps[real].astype(np.float64)))
    return found


def _sign_by_ranges(scans: list[_Echoes]) -> int:
    """Moves each return by its Doppler, one way and the other, and sees which lands on a later scan's."""
    stamps_ns, votes = [scan.stamp_ns for scan in scans], []
    for scan in scans:
        later = scans[min(bisect.bisect(stamps_ns, scan.stamp_ns + _LATER_S[0] * 1e9), len(scans) - 1)]
        elapsed_s, moving = (later.stamp_ns - scan.stamp_ns) * 1e-9, np.abs(scan.doppler_mps) > _MOVING_MPS
        if _LATER_S[0] <= elapsed_s <= _LATER_S[1] and moving.any():
            tree = KDTree(np.column_stack([later.range_m, later.rays * _BEARING_WEIGHT_M]))
            step_m, rays = scan.doppler_mps[moving] * elapsed_s, scan.rays[moving] * _BEARING_WEIGHT_M
            ours_m, theirs_m = (
                tree.query(np.column_stack([scan.range_m[moving] + sign * step_m, rays]))[0] for sign in (1, -1)
            )
            landed = np.minimum(ours_m, theirs_m) < np.abs(step_m)
            votes.append(np.sign(theirs_m - ours_m)[landed].sum())
    return _verdict(votes)


def _sign_by_own_motion(scans: list[_Echoes], legs: list[Leg], entry: Entry) -> int:
    """Most returns are from fixed things, which close at the boat's speed towards them."""
    sensor_from_body, votes = entry.sensor().body_from_sensor.rotation.T, []
    for scan in scans if legs else ():
        leg = min(legs, key=lambda leg: abs(leg.middle_ns - scan.stamp_ns))
        if abs(leg.middle_ns - scan.stamp_ns) < _NEAR_LEG_NS:
            fixed_mps = -scan.rays @ sensor_from_body @ leg.velocity_in_body_mps
            ours, theirs = (np.abs(sign * scan.doppler_mps - fixed_mps) < 0.4 * np.abs(fixed_mps) for sign in (1, -1))
            telling = np.abs(fixed_mps) > _MOVING_MPS
            votes.append(int(ours[telling].sum()) - int(theirs[telling].sum()))
    return _verdict(votes)


def _verdict(votes: list[int]) -> int:
    """1 or -1 where the scans agree by more than chance would have them, and else 0."""
    ours, theirs = sum(vote > 0 for vote in votes), sum(vote < 0 for vote in votes)
    count = ours + theirs
    if count < _FEWEST_SCANS or max(ours, theirs) < _AGREEMENT * count or abs(ours - theirs) < 2.8 * count**0.5:
        return 0
    return 1 if ours > theirs else -1
