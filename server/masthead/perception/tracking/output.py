"""Converts targets and AIS vessels to published tracks, with range, bearing, speed, course and closest approach."""

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from masthead.geometry import Flags, Floats
from masthead.jit import kernel_no_alloc
from masthead.messages import ClosestApproach, LatLon, OwnShip, Risk, RiskLevel, Track, TrackState
from masthead.perception.ownship import Motion
from masthead.perception.records import Rows, new_rows
from masthead.perception.tracking.ais import Vessel
from masthead.perception.tracking.approach import approaches_to_shore, closest_approaches
from masthead.perception.tracking.filter import Filter, rest_probability
from masthead.perception.tracking.geodetic import latitudes_and_longitudes_deg
from masthead.perception.tracking.lifecycle import TENTATIVE
from masthead.perception.tracking.measuring import POINT
from masthead.perception.tracking.outlines import Polygons
from masthead.perception.tracking.risk import LevelMemory, RiskAssessor
from masthead.perception.tracking.targets import Summary, Targets
from masthead.perception.vectors import Vectors, as_pairs, as_vectors, ellipse

_SIGNIFICANT_SIGMAS = 2.0
# Errors that more scans do not average away: the far side is always hidden, and Doppler is quantized.
_HIDDEN_DEPTH_M, _HIDDEN_DEPTH_SHARE = 0.3, 0.15
_HIDDEN_SIDE_M, _HIDDEN_SIDE_SHARE = 0.15, 0.08
_SPEED_FLOOR_MPS = 0.03
_STATES, _LEVELS = {state.value: state for state in TrackState}, {level.value: level for level in RiskLevel}
_NO_FIELDS = dict.fromkeys(Track.__dataclass_fields__)

_Message = TypeVar("_Message")


class _Estimates(NamedTuple):
    """A row for each track."""

    positions_m: Vectors
    velocities_mps: Vectors
    covariances: Floats
    outlines: Polygons
    """From the positions."""
    levels: Rows
    is_firm: Flags
    is_shore: Flags


def report_targets(targets: Targets, vessels: list[Vessel], motion: Motion, risks: RiskAssessor) -> list[Track]:
    """A target that is paired with one of the `vessels` gets its identity."""
    own, lifecycles, summaries = motion.own_ship, targets.lifecycles, targets.summaries
    positions_m, velocities_mps = summaries["position_m"].copy(), np.empty(len(targets), np.complex128)
    covariances, is_shore = np.empty((len(targets), 4, 4)), summaries["is_shore"] & own.position_valid
    own_m = complex(*own.position_m.tolist())
    _estimate(targets.filters, summaries, targets.outlines, own_m, own.position_valid, velocities_mps, covariances)
    velocities_mps += 0  # This turns the -0.0 of a track at rest into 0.0.
    columns = (
        lifecycles["id"].tolist(),
        lifecycles["state"].tolist(),
        (motion.time_s - lifecycles["measured_s"]).tolist(),
    )
    fields = [
        _fields(track_id, _STATES[state], details.sensors, unseen_s, details.label, details.name)
        for track_id, state, unseen_s, details in zip(*columns, targets.details, strict=True)
    ]
    outlines, partners = targets.pack_outlines(), {vessel.target: vessel for vessel in vessels if vessel.target}
    if partners:
        outlines_m = [targets.outline_m(row) for row in range(len(targets))]
        for row, details in enumerate(targets.details):
            if vessel := partners.get(details):
                sensors = tuple(dict.fromkeys([*details.sensors, vessel.report.sensor]))
                fields[row], is_shore[row] = fields[row] | _identity(vessel) | {"sensors": sensors}, False
                if targets.outlines["shape"][row] == POINT:  # A plot has no size of its own.
                    outlines_m[row] = as_vectors(vessel.hull_holding(positions_m.item(row), motion.time_s))
        outlines = Polygons.of(outlines_m)
    is_firm = lifecycles["state"] != TENTATIVE
    estimates = _Estimates(positions_m, velocities_mps, covariances, outlines, targets.levels, is_firm, is_shore)
    return _tracks(estimates, fields, motion, risks)


def report_vessels(vessels: list[Vessel], motion: Motion, risks: RiskAssessor) -> list[Track]:
    """The tracks of the AIS vessels that have no target."""
    if not (vessels := [vessel for vessel in vessels if vessel.target is None]):
        return []
    time_s, levels, fields = motion.time_s, new_rows(LevelMemory, len(vessels)), []
    for row, vessel in enumerate(vessels):
        state = TrackState.CONFIRMED if vessel.is_fresh(time_s) else TrackState.COASTING
        unseen_s, levels[row] = max(time_s - vessel.placed_s, 0.0), vessel.level
        fields.append(_fields(vessel.id, state, (vessel.report.sensor,), unseen_s, "", "") | _identity(vessel))
    estimates = _Estimates(
        np.array([vessel.position_at(time_s) for vessel in vessels]),
        np.array([vessel.velocity_mps for vessel in vessels]),
        np.square([vessel.sigmas_at(time_s) for vessel in vessels]).repeat(2, axis=1)[:, None] * np.eye(4),
        Polygons.of([as_vectors(vessel.hull_m) for vessel in vessels]),
        levels,
        is_firm=np.ones(len(vessels), np.bool_),
        is_shore=np.zeros(len(vessels), np.bool_),
    )
    tracks = _tracks(estimates, fields, motion, risks)
    for vessel, level in zip(vessels, levels.tolist(), strict=True):
        vessel.level = level
    return tracks


def _fields(
    track_id: int, state: TrackState, sensors: tuple[str, ...], unseen_s: float, label: str, name: str
) -> dict[str, Any]:
    """All of a track's fields. Those that `_tracks` sets are None."""
    fields = _NO_FIELDS.copy()
    fields["id"], fields["state"], fields["sensors"] = track_id, state, sensors
    fields["unseen_s"], fields["label"], fields["name"] = unseen_s, label, name
    return fields


def _identity(vessel: Vessel) -> dict[str, Any]:
    contact = vessel.report.contact
    return {"mmsi": contact.mmsi, "name": contact.name, "length_m": contact.length_m, "width_m": contact.width_m}


def _tracks(estimates: _Estimates, fields: list[dict[str, Any]], motion: Motion, risks: RiskAssessor) -> list[Track]:
    """Completes each track's `fields` from the estimates."""
    if not fields:
        return []
    own, (positions_m, velocities_mps, covariances, *_) = motion.own_ship, estimates
    offsets_m, outlines = positions_m - complex(*own.position_m.tolist()), estimates.outlines.moved(positions_m)
    vertices_m = as_pairs(outlines.vertices_m)
    assessed = risks.assess(outlines, velocities_mps, estimates.levels, estimates.is_firm)
    columns: dict[str, Any] = {
        "position_m": as_pairs(positions_m),
        "velocity_mps": as_pairs(velocities_mps),
        "covariance": covariances,
        "outline_m": [vertices_m[start:stop] for start, stop in itertools.pairwise(outlines.starts.tolist())],
        "range_m": np.abs(offsets_m).tolist(),
        "shore": estimates.is_shore.tolist(),
        "closest_approach": _approaches(estimates, outlines, offsets_m, own),
        "risk": [
            _frozen(Risk, {"level": _LEVELS[level], "clearance_m": clearance_m, "time_s": time_s, "urgency": urgency})
            for level, clearance_m, time_s, urgency in zip(*(column.tolist() for column in assessed), strict=True)
        ],
    }
    if own.heading_valid or not motion.north_up:
        turns_rad = own.world_from_body.yaw_rad - np.arctan2(offsets_m.imag, offsets_m.real)
        columns["bearing_rad"] = (math.pi - (math.pi - turns_rad) % math.tau).tolist()
    if own.position_valid:
        columns["speed_over_ground_mps"] = np.abs(velocities_mps).tolist()
        columns["course_over_ground_rad"] = _courses_rad(velocities_mps, covariances)
    if own.origin is not None:
        columns["geodetic"] = _geodetics(positions_m, own.origin)
    for name, column in columns.items():
        for each, value in zip(fields, column, strict=True):
            each[name] = value
    return [_frozen(Track, each) for each in fields]


def _courses_rad(velocities_mps: Vectors, covariances: Floats) -> list[float | None]:
    """Compass courses. A speed that is within its error has none."""
    sigmas_mps = np.sqrt(np.maximum(covariances[:, 2, 2], covariances[:, 3, 3]))
    has_course = (np.abs(velocities_mps) > _SIGNIFICANT_SIGMAS * sigmas_mps).tolist()
    courses_rad = (np.arctan2(velocities_mps.real, velocities_mps.imag) % math.tau).tolist()
    return [course_rad if has else None for course_rad, has in zip(courses_rad, has_course, strict=True)]


def _geodetics(positions_m: Vectors, origin: LatLon) -> list[LatLon]:
    latitudes_deg, longitudes_deg = latitudes_and_longitudes_deg(positions_m, origin)
    places = zip(latitudes_deg.tolist(), longitudes_deg.tolist(), strict=True)
    return [_frozen(LatLon, {"latitude_deg": north, "longitude_deg": east}) for north, east in places]


def _approaches(
    estimates: _Estimates, outlines: Polygons, offsets_m: Vectors, own: OwnShip
) -> Sequence[ClosestApproach | None]:
    if own.velocity_mps is None and own.position_valid:
        return [None] * len(offsets_m)
    own_mps = 0j if own.velocity_mps is None else complex(*own.velocity_mps.tolist())
    found = closest_approaches(offsets_m, estimates.velocities_mps - own_mps, estimates.covariances)
    if len(shores := estimates.is_shore.nonzero()[0]):
        found[shores] = approaches_to_shore(outlines, shores, complex(*own.position_m.tolist()), own_mps)
    return [
        None
        if math.isnan(time_s)
        else _frozen(
            ClosestApproach,
            {"distance_m": distance_m, "time_s": time_s, "distance_sigma_m": sigma_m, "time_sigma_s": sigma_s},
        )
        for distance_m, time_s, sigma_m, sigma_s in found.tolist()
    ]


def _frozen(message: type[_Message], fields: dict[str, Any]) -> _Message:
    """A frozen dataclass with all its fields. Its `__init__` would take several times as long."""
    built = object.__new__(message)
    object.__setattr__(built, "__dict__", fields)
    return built


@kernel_no_alloc
def _estimate(
    filters: Rows,
    summaries: Rows,
    outlines: Rows,
    own: complex,
    over_ground: bool,
    velocities: Vectors,
    covariances: Floats,
) -> None:
    """Each target's velocity and covariance, as a mixture of two hypotheses: at rest, and moving."""
    for row in range(len(filters)):
        ekf: Filter = filters[row]
        target: Summary = summaries[row]
        length, offset = max(target.length_m, outlines[row].longest_m), target.position_m - own
        depth, side = _HIDDEN_DEPTH_M + _HIDDEN_DEPTH_SHARE * length, _HIDDEN_SIDE_M + _HIDDEN_SIDE_SHARE * length
        hidden = ellipse(depth, side, math.atan2(offset.imag, offset.real))
        moving, velocity = 1 - over_ground * rest_probability(ekf), (ekf.velocity_mps.real, ekf.velocity_mps.imag)
        # With no evidence it is reported at rest, and the covariance allows for the filter's doubt.
        velocities[row], doubt = moving * target.may_move * ekf.velocity_mps, moving * (1 - moving * target.may_move)
        for i in range(4):
            for j in range(4):
                value = ekf.covariance[i, j] + hidden[i + j] if max(i, j) < 2 else moving * ekf.covariance[i, j]
                if min(i, j) >= 2:
                    value += doubt * velocity[i - 2] * velocity[j - 2] + (i == j) * _SPEED_FLOOR_MPS * _SPEED_FLOOR_MPS
                covariances[row, i, j] = value
