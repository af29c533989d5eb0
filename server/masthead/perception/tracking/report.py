"""Targets as a navigator wants them: range, bearing, speed, course and closest approach."""

import cmath
import math

import numpy as np
import pymap3d

from masthead.geometry import Floats, heading_from_yaw, wrap_rad
from masthead.jit import kernel
from masthead.messages import LatLon, OwnShip, Track, TrackState
from masthead.perception.tracking.approach import closest_approach, landfall
from masthead.perception.tracking.measuring import ellipse
from masthead.perception.tracking.target import Target

_SIGNIFICANT_SIGMAS = 2.0
# Errors that no number of looks averages away: the far side is never seen, and Doppler comes in steps.
_UNSEEN_DEPTH_M, _UNSEEN_DEPTH_SHARE = 0.3, 0.15
_UNSEEN_SIDE_M, _UNSEEN_SIDE_SHARE = 0.15, 0.08
_SPEED_FLOOR_MPS = 0.03


def report_tracks(targets: dict[Target, TrackState], time_s: float, own: OwnShip, north_up: bool) -> tuple[Track, ...]:
    places: list[LatLon | None] = [None] * len(targets)
    if targets and (origin := own.origin):
        east_m, north_m = np.array([target.filter.state[:2] for target in targets]).T
        # The tangent plane leaves the sea behind: 20 km out, it is 31 m up.
        up_m = -(east_m**2 + north_m**2) / (2 * 6_371_000)
        latitudes, longitudes, _ = pymap3d.enu2geodetic(
            east_m, north_m, up_m, origin.latitude_deg, origin.longitude_deg, 0
        )
        places = list(map(LatLon, np.ravel(latitudes).tolist(), np.ravel(longitudes).tolist()))
    bow_rad = own.world_from_body.yaw_rad if own.heading_valid or not north_up else None
    return tuple(
        _report(*item, place, time_s, own, bow_rad) for item, place in zip(targets.items(), places, strict=True)
    )


def _report(
    target: Target, state: TrackState, place: LatLon | None, time_s: float, own: OwnShip, bow_rad: float | None
) -> Track:
    position_m = target.filter.state[:2].copy()
    offset_m = position_m - own.position_m
    range_m, azimuth_rad = cmath.polar(complex(*offset_m.tolist()))
    velocity_mps, covariance = _estimate(target, azimuth_rad, own.position_valid)
    (speed_mps, way_rad), outline_m = cmath.polar(complex(*velocity_mps.tolist())), target.outline_m + position_m
    moving = speed_mps > _SIGNIFICANT_SIGMAS * math.sqrt(max(covariance.item(2, 2), covariance.item(3, 3)))
    shore, approach = own.position_valid and target.is_shore, None
    if own.velocity_mps is not None and shore:
        approach = landfall(outline_m - own.position_m, own.velocity_mps)
    elif own.velocity_mps is not None or not own.position_valid:
        relative_mps = velocity_mps if own.velocity_mps is None else velocity_mps - own.velocity_mps
        approach = closest_approach(offset_m, relative_mps, covariance)
    return Track(
        id=target.id,
        state=state,
        position_m=position_m,
        velocity_mps=velocity_mps,
        covariance=covariance,
        outline_m=outline_m,
        range_m=range_m,
        sensors=tuple(target.life.seen_by),
        unseen_s=time_s - target.life.measured_s,
        mmsi=target.identity.mmsi,
        name=target.identity.name,
        label=target.label,
        shore=shore,
        bearing_rad=None if bow_rad is None else wrap_rad(bow_rad - azimuth_rad),
        speed_over_ground_mps=speed_mps if own.position_valid else None,
        course_over_ground_rad=heading_from_yaw(way_rad) if own.position_valid and moving else None,
        geodetic=place,
        closest_approach=approach,
    )


def _estimate(target: Target, azimuth_rad: float, over_ground: bool) -> tuple[Floats, Floats]:
    """The velocity and the covariance, over both possibilities: that it is at rest, and that it is under way."""
    length_m = target.extent.length_m
    depth_m, side_m = _UNSEEN_DEPTH_M + _UNSEEN_DEPTH_SHARE * length_m, _UNSEEN_SIDE_M + _UNSEEN_SIDE_SHARE * length_m
    under_way = 1 - over_ground * target.filter.resting
    return _mix(target.filter.state, target.filter.covariance, under_way, ellipse(depth_m, side_m, azimuth_rad))


@kernel
def _mix(state: Floats, moving: Floats, under_way: float, unseen: Floats) -> tuple[Floats, Floats]:
    covariance = under_way * moving[:4, :4]
    for i in range(2):
        for j in range(2):
            covariance[i, j] = moving[i, j] + unseen[i, j]
            covariance[2 + i, 2 + j] += under_way * (1 - under_way) * state[2 + i] * state[2 + j]
        covariance[2 + i, 2 + i] += _SPEED_FLOOR_MPS**2
    return under_way * state[2:4], covariance
