"""Converts targets and AIS vessels to published tracks, with range, bearing, speed, course and closest approach."""

import itertools
import math
from collections.abc import Iterable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from masthead.geometry import Flags, Floats, Ints
from masthead.jit import kernel_no_alloc
from masthead.messages import ClosestApproach, LatLon, OwnShip, Risk, RiskLevel, Track, TrackState
from masthead.perception.ownship import Motion
from masthead.perception.records import Rows, new_rows
from masthead.perception.tracking.ais import Vessel
from masthead.perception.tracking.approach import approaches_to_shore, closest_approaches
from masthead.perception.tracking.filter import Filter, rest_probability
from masthead.perception.tracking.geodetic import latitudes_and_longitudes_deg
from masthead.perception.tracking.lifecycle import COASTING, CONFIRMED, TENTATIVE
from masthead.perception.tracking.measuring import POINT
from masthead.perception.tracking.outlines import Polygons
from masthead.perception.tracking.risk import LevelMemory, RiskAssessor, Risks
from masthead.perception.tracking.targets import Summary, Targets
from masthead.perception.vectors import Vectors, as_pairs, as_vectors, ellipse, norm

_SIGNIFICANT_SIGMAS = 2.0
# Errors that more scans do not average away: the far side is always hidden, and Doppler is quantized.
_HIDDEN_DEPTH_M, _HIDDEN_DEPTH_SHARE = 0.3, 0.15
_HIDDEN_SIDE_M, _HIDDEN_SIDE_SHARE = 0.15, 0.08
_SPEED_FLOOR_MPS = 0.03
_STATES, _LEVELS = {state.value: state for state in TrackState}, {level.value: level for level in RiskLevel}
_NO_FIELDS = dict.fromkeys(Track.__dataclass_fields__)
_RANGE, _BEARING, _SPEED, _COURSE = range(4)

_Message = TypeVar("_Message")


class _Estimates(NamedTuple):
    """A row for each track."""

    ids: list[int]
    states: Ints
    unseen_s: list[float]
    texts: list[tuple[tuple[str, ...], str, str]]
    """The sensors, the label and the name."""
    positions_m: Vectors
    velocities_mps: Vectors
    covariances: Floats
    outlines: Polygons
    """From the positions."""
    levels: Rows
    is_shore: Flags


def report_targets(targets: Targets, vessels: list[Vessel], motion: Motion, risks: RiskAssessor) -> list[Track]:
    """A target that is paired with one of the `vessels` gets its identity."""
    own, lifecycles, summaries = motion.own_ship, targets.lifecycles, targets.summaries
    positions_m, velocities_mps = summaries["position_m"].copy(), np.empty(len(targets), np.complex128)
    covariances, is_shore = np.empty((len(targets), 4, 4)), summaries["is_shore"] & own.position_valid
    own_m = complex(*own.position_m.tolist())
    _estimate(targets.filters, summaries, targets.outlines, own_m, own.position_valid, velocities_mps, covariances)
    velocities_mps += 0  # This turns the -0.0 of a track at rest into 0.0.
    outlines, partners = targets.pack_outlines(), {vessel.target: vessel for vessel in vessels if vessel.target}
    paired = [(row, partners[each]) for row, each in enumerate(targets.details) if each in partners] if partners else []
    if paired:
        outlines_m = [targets.outline_m(row) for row in range(len(targets))]
        for row, vessel in paired:
            is_shore[row] = False
            if targets.outlines["shape"][row] == POINT:  # A plot has no size of its own.
                outlines_m[row] = as_vectors(vessel.hull_holding(positions_m.item(row), motion.time_s))
        outlines = Polygons.of(outlines_m)
    estimates = _Estimates(
        lifecycles["id"].tolist(),
        lifecycles["state"],
        (motion.time_s - lifecycles["measured_s"]).tolist(),
        [(details.sensors, details.label, details.name) for details in targets.details],
        positions_m,
        velocities_mps,
        covariances,
        outlines,
        targets.levels,
        is_shore,
    )
    tracks = _tracks(estimates, motion, risks)
    for row, vessel in paired:
        tracks[row] = _identified(tracks[row], vessel)
    return tracks


def report_vessels(vessels: list[Vessel], motion: Motion, risks: RiskAssessor) -> list[Track]:
    """The tracks of the AIS vessels that have no target."""
    if not (vessels := [vessel for vessel in vessels if vessel.target is None]):
        return []
    time_s, levels = motion.time_s, new_rows(LevelMemory, len(vessels))
    for row, vessel in enumerate(vessels):
        levels[row] = vessel.level
    estimates = _Estimates(
        [vessel.id for vessel in vessels],
        np.array([CONFIRMED if vessel.is_fresh(time_s) else COASTING for vessel in vessels]),
        [max(time_s - vessel.placed_s, 0.0) for vessel in vessels],
        [((), "", "")] * len(vessels),
        np.array([vessel.position_at(time_s) for vessel in vessels]),
        np.array([vessel.velocity_mps for vessel in vessels]),
        np.square([vessel.sigmas_at(time_s) for vessel in vessels]).repeat(2, axis=1)[:, None] * np.eye(4),
        Polygons.of([as_vectors(vessel.hull_m) for vessel in vessels]),
        levels,
        is_shore=np.zeros(len(vessels), np.bool_),
    )
    tracks = list(map(_identified, _tracks(estimates, motion, risks), vessels))
    for vessel, level in zip(vessels, levels.tolist(), strict=True):
        vessel.level = level
    return tracks


def _identified(track: Track, vessel: Vessel) -> Track:
    contact, sensors = vessel.report.contact, tuple(dict.fromkeys([*track.sensors, vessel.report.sensor]))
    identity = {"mmsi": contact.mmsi, "name": contact.name, "length_m": contact.length_m, "width_m": contact.width_m}
    return _frozen(Track, [{**vars(track), **identity, "sensors": sensors}])[0]


def _tracks(estimates: _Estimates, motion: Motion, risks: RiskAssessor) -> list[Track]:
    if not estimates.ids:
        return []
    own, positions_m, velocities_mps = motion.own_ship, estimates.positions_m, estimates.velocities_mps
    offsets_m, outlines = positions_m - complex(*own.position_m.tolist()), estimates.outlines.moved(positions_m)
    assessed = risks.assess(outlines, velocities_mps, estimates.levels, estimates.states != TENTATIVE)
    polar, vertices_m = np.empty((len(offsets_m), 4)), as_pairs(outlines.vertices_m)
    _to_polar(offsets_m, velocities_mps, estimates.covariances, float(own.world_from_body.yaw_rad), polar)
    has_bearing, over_ground = own.heading_valid or not motion.north_up, own.position_valid
    spans = itertools.pairwise(outlines.starts.tolist())
    columns = (
        zip(estimates.ids, estimates.states.tolist(), estimates.unseen_s, estimates.is_shore.tolist(), strict=True),
        estimates.texts,
        zip(as_pairs(positions_m), as_pairs(velocities_mps), estimates.covariances, spans, strict=True),
        polar.tolist(),
        _geodetics(positions_m, own.origin),
        _approaches(estimates, outlines, offsets_m, own),
        _risks(assessed),
    )
    tracks = []
    for life, texts, arrays, found, geodetic, approach, risk in zip(*columns, strict=True):
        fields = _NO_FIELDS.copy()
        fields["id"], state, fields["unseen_s"], fields["shore"] = life
        fields["sensors"], fields["label"], fields["name"] = texts
        fields["position_m"], fields["velocity_mps"], fields["covariance"], (start, stop) = arrays
        fields["range_m"], bearing_rad, speed_mps, course_rad = found
        fields["state"], fields["outline_m"] = _STATES[state], vertices_m[start:stop]
        fields["geodetic"], fields["closest_approach"], fields["risk"] = geodetic, approach, risk
        if has_bearing:
            fields["bearing_rad"] = bearing_rad
        if over_ground:
            fields["speed_over_ground_mps"] = speed_mps
            fields["course_over_ground_rad"] = None if math.isnan(course_rad) else course_rad
        tracks.append(fields)
    return _frozen(Track, tracks)


def _risks(assessed: Risks) -> list[Risk]:
    fields = [
        {"level": _LEVELS[level], "clearance_m": clearance_m, "time_s": time_s, "urgency": urgency}
        for level, clearance_m, time_s, urgency in zip(*[column.tolist() for column in assessed], strict=True)
    ]
    return _frozen(Risk, fields)


def _geodetics(positions_m: Vectors, origin: LatLon | None) -> Iterable[LatLon | None]:
    if origin is None:
        return [None] * len(positions_m)
    latitudes_deg, longitudes_deg = latitudes_and_longitudes_deg(positions_m, origin)
    places = zip(latitudes_deg.tolist(), longitudes_deg.tolist(), strict=True)
    return _frozen(LatLon, [{"latitude_deg": north, "longitude_deg": east} for north, east in places])


def _approaches(
    estimates: _Estimates, outlines: Polygons, offsets_m: Vectors, own: OwnShip
) -> Iterable[ClosestApproach | None]:
    approaches: list[ClosestApproach | None] = [None] * len(offsets_m)
    if own.velocity_mps is None and own.position_valid:
        return approaches
    own_mps = 0j if own.velocity_mps is None else complex(*own.velocity_mps.tolist())
    found = closest_approaches(offsets_m, estimates.velocities_mps - own_mps, estimates.covariances)
    if len(shores := estimates.is_shore.nonzero()[0]):
        found[shores] = approaches_to_shore(outlines, shores, complex(*own.position_m.tolist()), own_mps)
    closing = (~np.isnan(found[:, 1])).nonzero()[0]
    fields = [
        {"distance_m": distance_m, "time_s": time_s, "distance_sigma_m": sigma_m, "time_sigma_s": sigma_s}
        for distance_m, time_s, sigma_m, sigma_s in found.take(closing, axis=0).tolist()
    ]
    for row, approach in zip(closing.tolist(), _frozen(ClosestApproach, fields), strict=True):
        approaches[row] = approach
    return approaches


def _frozen(message: type[_Message], fields: list[dict[str, Any]]) -> list[_Message]:
    """Frozen dataclasses, each from all its fields. Their `__init__` would take several times as long."""
    built, set_fields = list(map(object.__new__, [message] * len(fields))), vars(message)["__dict__"].__set__
    for each, values in zip(built, fields, strict=True):
        set_fields(each, values)
    return built


@kernel_no_alloc
def _to_polar(offsets: Vectors, velocities: Vectors, covariances: Floats, own_yaw: float, polar: Floats) -> None:
    """Ranges, bearings from the bow, speeds and compass courses. A speed that is within its error has no course."""
    for k in range(len(offsets)):
        turn, speed = own_yaw - math.atan2(offsets[k].imag, offsets[k].real), norm(velocities[k])
        polar[k, _RANGE], polar[k, _BEARING] = norm(offsets[k]), math.pi - (math.pi - turn) % math.tau
        polar[k, _SPEED], polar[k, _COURSE] = speed, math.nan
        if speed > _SIGNIFICANT_SIGMAS * math.sqrt(max(covariances[k, 2, 2], covariances[k, 3, 3])):
            polar[k, _COURSE] = math.atan2(velocities[k].real, velocities[k].imag) % math.tau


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
