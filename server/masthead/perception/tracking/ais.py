"""Carries each AIS vessel on between its reports, and pairs it with the track of what the sensors see of it.

A report can be minutes old, metres off, or false. So it never enters a track's filter. It only gives a track its
identity, and stands in for one while no sensor sees the vessel.
"""

import cmath
import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from masthead.geometry import Floats
from masthead.messages import LatLon, limits
from masthead.perception.measurements import VesselReport
from masthead.perception.ownship import Motion, WorldChange
from masthead.perception.ownship.geodesy import place_in_world_m
from masthead.perception.radar.contacts import bow_yaw_rad, hull_outline_m
from masthead.perception.tracking.filter import position_variances_m2, velocity_variances
from masthead.perception.tracking.lifecycle import LOST
from masthead.perception.tracking.measuring import OUTLINE
from masthead.perception.tracking.risk import LevelMemory
from masthead.perception.tracking.targets import Details, Targets

MAX_VESSELS = 500
"""The nearest this many are tracks."""
_MAX_KNOWN, _MAX_SHARING = 5000, 4
_JUMP_M, _TOP_SPEED_MPS = 500.0, 30.0
_NOT_STANDING_MPS = 0.5  # A vessel that reports more than this is not what a LiDAR sees standing.
_FRESH_S = 12.0  # A ship under way reports every 10 s or sooner.
_LATENCY_S = 1.0  # from a vessel's fix to the reception of its report
_SPEED_SIGMA_MPS, _MANOEUVRE_SHARE, _DRIFT_MPS = 0.3, 0.1, 0.02
_MANOEUVRE_S = 30.0  # In this time a craft can change its velocity by as much as its speed.
_AT_REST_MPS = 0.25  # A moored vessel's receiver reads up to this, which would add up to 45 m between reports.
_SLIDE_SHARE = 0.25  # While a hull comes into view, the middle of what is seen moves at half its speed.
_GATE_SIGMAS = 3.0
_PAIRING_PERIOD_S = 0.5
_UNSIZED_M = 2.0
_SIZE_COST = 2.0


@dataclass(eq=False)
class Vessel:
    """One MMSI. Positions and velocities are complex numbers here: east + north j."""

    report: VesselReport
    place_m: complex | None = None
    """Where it was at `placed_s`. None while world has no place for its report."""
    velocity_mps: complex = 0j
    placed_s: float = 0.0
    hull_m: Floats = field(default_factory=lambda: np.zeros((1, 2)))
    """Its outline, from its place."""
    id: int = 0
    target: Details | None = None
    level: tuple[int, float] = LevelMemory.level, LevelMemory.differs_since_s

    def position_at(self, time_s: float) -> complex:
        assert self.place_m is not None
        return self.place_m + self.velocity_mps * (time_s - self.placed_s)

    def sigmas_at(self, time_s: float) -> tuple[float, float]:
        """The errors of its position and of its velocity."""
        age_s, speed_mps = max(time_s - self.placed_s, 0.0), abs(self.velocity_mps)
        position_m = self.report.sigma_m + speed_mps * (_LATENCY_S + _MANOEUVRE_SHARE * age_s) + _DRIFT_MPS * age_s
        return position_m, _SPEED_SIGMA_MPS + speed_mps * _MANOEUVRE_SHARE * min(1 + age_s / _MANOEUVRE_S, 2.0)

    def hull_holding(self, point_m: complex, time_s: float) -> Floats:
        """Its outline from a point that is on it. The hull leaves its reported place only as far as it must."""
        if self.place_m is None:
            return self.hull_m
        bow_m, side_m = np.diff(self.hull_m[:3], axis=0) @ (1, 1j)
        turn = bow_m / abs(bow_m)
        offset_m, reach_m = (self.position_at(time_s) - point_m) / turn, np.abs([bow_m, side_m]) / 2
        center_m = turn * complex(*np.clip([offset_m.real, offset_m.imag], -reach_m, reach_m))
        outline_m: Floats = self.hull_m + np.array([center_m.real, center_m.imag])
        return outline_m

    def is_fresh(self, time_s: float) -> bool:
        return time_s - self.report.time_s <= _FRESH_S

    def is_kept(self, time_s: float) -> bool:
        return time_s - self.placed_s <= (limits.AIS_UNDER_WAY_KEPT_S if self.velocity_mps else limits.AIS_KEPT_S)

    def place(self, motion: Motion) -> None:
        """Puts it where its report says."""
        report, contact = self.report, self.report.contact
        center_m = report.center_m if contact.geodetic is None else place_in_world_m(contact.geodetic, motion.own_ship)
        self.place_m, self.placed_s = None if center_m is None else complex(*center_m), report.time_s
        velocity_mps = 0j if contact.velocity_mps is None else complex(*contact.velocity_mps)
        self.velocity_mps = velocity_mps * (abs(velocity_mps) > _AT_REST_MPS and motion.own_ship.position_valid)
        length_m, width_m = contact.length_m or _UNSIZED_M, contact.width_m or _UNSIZED_M
        # Many moored ships give no heading. A square that held any heading would close the fairway beside them.
        yaw_rad = bow_yaw_rad(contact) if motion.north_up else None
        self.hull_m = hull_outline_m(width_m if yaw_rad is None else length_m, width_m, yaw_rad or 0.0)


class AisVessels:
    def __init__(self, ids: Iterator[int], own_mmsi: int | None) -> None:
        self._ids, self._own_mmsi = ids, own_mmsi
        self._vessels: dict[tuple[int | None, int], Vessel] = {}  # by MMSI, and a number for those that share it
        self._origin: LatLon | None = None
        self._paired_s = -math.inf

    def update(
        self,
        reports: Iterable[VesselReport],
        targets: Targets,
        merged_into: Mapping[int, int],
        motion: Motion,
        change: WorldChange | None,
    ) -> list[Vessel]:
        """Returns the vessels that have a place in range. A paired target may take its vessel's ID.

        `targets` must still have those that were lost in this frame. `merged_into` maps rows to rows.
        """
        time_s = motion.time_s
        self._follow_world(motion, change)
        renewed = [vessel for report in reports if (vessel := self._add(report, motion))]
        if not self._vessels:
            return []
        self._vessels = {key: each for key, each in self._vessels.items() if each.target or each.is_kept(time_s)}
        rows = {details: row for row, details in enumerate(targets.details)}
        self._follow_targets(targets, rows, merged_into, time_s)
        for vessel in renewed:
            if vessel.target is None or vessel.place_m is None:
                continue
            if _mismatch(vessel, _Seen.of(targets, rows[vessel.target]), time_s) == math.inf:
                vessel.target, vessel.id = None, 0
        vessels = self._in_range(motion)
        if renewed or time_s - self._paired_s >= _PAIRING_PERIOD_S:
            self._paired_s = time_s
            _pair(vessels, targets, time_s)
        for vessel in vessels:
            vessel.id = vessel.id or next(self._ids)
        return vessels

    def _follow_world(self, motion: Motion, change: WorldChange | None) -> None:
        """A latitude keeps its place when the boat's own position jumps. A place from the boat moves with the boat."""
        moved, self._origin = motion.own_ship.origin != self._origin, motion.own_ship.origin
        for vessel in self._vessels.values() if moved or change else ():
            if change and (center_m := vessel.report.center_m) is not None:
                vessel.report = replace(vessel.report, center_m=change.rotation @ center_m + change.translation_m)
            vessel.place(motion)

    def _add(self, report: VesselReport, motion: Motion) -> Vessel | None:
        """Returns the vessel if the report is newer than its last. A feeder may send one again, with more known."""
        mmsi, contact = report.contact.mmsi, report.contact
        if mmsi == self._own_mmsi or (vessel := self._sender_of(report, motion)) is None:
            return None
        last, newer_s = vessel.report, report.time_s - vessel.report.time_s
        if newer_s < -_LATENCY_S:
            return None
        sized = contact if contact.length_m else last.contact
        contact = replace(
            contact, name=contact.name or last.contact.name, length_m=sized.length_m, width_m=sized.width_m
        )
        vessel.report = replace(report, contact=contact)
        is_new = last is report or newer_s > _LATENCY_S / 10
        if last is not report and (is_new or vessel.placed_s <= last.time_s):
            vessel.place(motion)
        return vessel if is_new else None

    def _sender_of(self, report: VesselReport, motion: Motion) -> Vessel | None:
        """Some transponders have a default MMSI. A report from where a vessel cannot be is from another vessel."""
        new, keys = Vessel(report), [(report.contact.mmsi, number) for number in range(_MAX_SHARING)]
        new.place(motion)
        for known in filter(None, map(self._vessels.get, keys)):
            reach_m = _JUMP_M + _TOP_SPEED_MPS * abs(report.time_s - known.placed_s)
            if new.place_m is None or known.place_m is None or abs(new.place_m - known.place_m) < reach_m:
                return known
        key = next((key for key in keys if key not in self._vessels), None)
        return self._vessels.setdefault(key, new) if key and len(self._vessels) < _MAX_KNOWN else None

    def _follow_targets(
        self, targets: Targets, rows: Mapping[Details, int], merged_into: Mapping[int, int], time_s: float
    ) -> None:
        lifecycles = targets.lifecycles
        for vessel, row in [(each, rows[each.target]) for each in self._vessels.values() if each.target]:
            if (kept := merged_into.get(row)) is not None:
                is_taken = any(other.target is targets.details[kept] for other in self._vessels.values())
                vessel.target, vessel.id = (
                    (None, 0) if is_taken else (targets.details[kept], lifecycles["id"].item(kept))
                )
            elif lifecycles["state"][row] != LOST:
                vessel.id = lifecycles["id"].item(row)
            else:
                vessel.target, measured_s = None, lifecycles["measured_s"].item(row)
                if measured_s - vessel.report.time_s > _FRESH_S:  # The sensors knew better.
                    moves = targets.summaries["rest_probability"].item(row) < 0.5
                    vessel.velocity_mps, vessel.placed_s = targets.filters["velocity_mps"].item(row) * moves, measured_s
                    vessel.place_m = targets.summaries["position_m"].item(row) - vessel.velocity_mps * (
                        time_s - measured_s
                    )

    def _in_range(self, motion: Motion) -> list[Vessel]:
        own_m = complex(*motion.own_ship.position_m)
        ranges_m = {
            vessel: 0.0 if vessel.target else abs(vessel.position_at(motion.time_s) - own_m)
            for vessel in self._vessels.values()
            if vessel.target or vessel.place_m is not None
        }
        vessels = [vessel for vessel, range_m in ranges_m.items() if range_m <= vessel.report.max_range_m]
        return vessels if len(vessels) <= MAX_VESSELS else sorted(vessels, key=ranges_m.__getitem__)[:MAX_VESSELS]


class _Seen(NamedTuple):
    """What pairing needs of one target."""

    position_m: complex
    sigma_m: float
    velocity_mps: complex
    sigma_mps: float
    length_m: float
    width_m: float
    yaw_rad: float
    longest_m: float
    is_outline: bool
    stands: bool

    @staticmethod
    def of(targets: Targets, row: int) -> "_Seen":
        ekf, (length_m, width_m, yaw_rad) = targets.filters[row : row + 1], targets.boxes[row, 2:].tolist()
        return _Seen(
            targets.summaries["position_m"].item(row),
            math.sqrt(position_variances_m2(ekf).item() / 2),
            ekf["velocity_mps"].item(),
            math.sqrt(velocity_variances(ekf).item() / 2),
            length_m,
            width_m,
            yaw_rad,
            max(length_m, targets.outlines["longest_m"].item(row)),
            targets.outlines["shape"].item(row) == OUTLINE,
            targets.evidence["stands"].item(row),
        )


def _pair(vessels: list[Vessel], targets: Targets, time_s: float) -> None:
    """Pairs the vessels and confirmed targets that have no partner, best first."""
    taken, ids = {vessel.target for vessel in vessels}, targets.lifecycles["id"]
    lone = [vessel for vessel in vessels if vessel.target is None]
    firm = (targets.lifecycles["is_confirmed"] & (targets.lifecycles["state"] != LOST)).nonzero()[0].tolist()
    free = [row for row in firm if targets.details[row] not in taken]
    if not lone or not free:
        return
    offsets_m = np.subtract.outer([each.position_at(time_s) for each in lone], targets.summaries["position_m"][free])
    reach_m = np.add.outer(
        [_GATE_SIGMAS * each.sigmas_at(time_s)[0] + (each.report.contact.length_m or 0.0) for each in lone],
        (targets.summaries["length_m"] + _GATE_SIGMAS * np.sqrt(position_variances_m2(targets.filters) / 2))[free],
    )
    near = [(number, free[k]) for number, k in np.argwhere(np.abs(offsets_m) < reach_m).tolist()]
    seen = {row: _Seen.of(targets, row) for row in {row for _, row in near}}
    for cost, number, row in sorted((_mismatch(lone[number], seen[row], time_s), number, row) for number, row in near):
        vessel, target = lone[number], targets.details[row]
        if cost < math.inf and vessel.target is None and target not in taken and _is_large_enough(vessel, seen[row]):
            taken.add(target)
            vessel.target = target
            vessel.id = ids[row] = min(vessel.id or ids.item(row), ids.item(row))  # The planner has known it longer.


def _is_large_enough(vessel: Vessel, target: _Seen) -> bool:
    """A ship's own track must not vanish into a buoy near it. From any side, a LiDAR sees much of a hull's beam."""
    return not target.is_outline or target.longest_m > (vessel.report.contact.width_m or 0.0) / 2


def _mismatch(vessel: Vessel, target: _Seen, time_s: float) -> float:
    """The squared error of a pair in sigmas, or infinity if the two cannot be one."""
    contact, (sigma_m, sigma_mps) = vessel.report.contact, vessel.sigmas_at(time_s)
    offset_m = target.position_m - vessel.position_at(time_s)
    length_m, width_m = contact.length_m or 0.0, contact.width_m or 0.0
    yaw_rad = bow_yaw_rad(contact)
    if yaw_rad is None:  # Only its antenna has a place, which is on what is seen or behind it.
        gap_m = max(_to_box_m(offset_m, target.length_m, target.width_m, target.yaw_rad) - width_m, 0.0)
    else:  # What a sensor sees can be any part of the hull.
        gap_m = _to_box_m(offset_m, length_m, width_m, yaw_rad)
    sigma_m = math.hypot(sigma_m, target.sigma_m)
    errors, is_outline = [gap_m / sigma_m], target.is_outline
    if target.stands and is_outline and abs(vessel.velocity_mps) > _NOT_STANDING_MPS:
        return math.inf
    if contact.velocity_mps is not None:
        seen_mps = target.velocity_mps * (not target.stands)
        slide_mps = _SLIDE_SHARE * abs(vessel.velocity_mps) * (is_outline and not target.stands)
        errors.append(abs(seen_mps - vessel.velocity_mps) / math.hypot(sigma_mps, target.sigma_mps, slide_mps))
    is_too_long = length_m and target.length_m > 1.5 * length_m + sigma_m
    if max(errors) > _GATE_SIGMAS or (is_too_long and is_outline):
        return math.inf
    unseen_share = 1 - min(target.length_m / length_m, 1.0) if length_m else 0.0
    off_center = abs(offset_m) / (sigma_m + length_m / 2)
    return sum(error**2 for error in errors) + off_center**2 + _SIZE_COST * unseen_share


def _to_box_m(offset_m: complex, length_m: float, width_m: float, yaw_rad: float) -> float:
    """The distance from a box to a point, which is given from the box's centre."""
    turned_m = offset_m * cmath.rect(1, -yaw_rad)
    return math.hypot(max(abs(turned_m.real) - length_m / 2, 0.0), max(abs(turned_m.imag) - width_m / 2, 0.0))
