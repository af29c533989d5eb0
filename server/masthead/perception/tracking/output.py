"""Converts targets to published tracks, with range, bearing, speed, course and closest approach."""

import cmath
import math

import numpy as np
import pymap3d

from masthead.geometry import Floats, heading_from_yaw, wrap_rad
from masthead.jit import kernel
from masthead.messages import LatLon, OwnShip, Track, TrackState
from masthead.perception.ownship import Motion
from masthead.perception.tracking.approach import approach_to_shore, closest_approach
from masthead.perception.tracking.measuring import ellipse
from masthead.perception.tracking.risk import RiskAssessor
from masthead.perception.tracking.target import Target

_SIGNIFICANT_SIGMAS = 2.0
# Errors that more scans do not average away: the far side is always hidden, and Doppler is quantized.
_HIDDEN_DEPTH_M, _HIDDEN_DEPTH_SHARE = 0.3, 0.15
_HIDDEN_SIDE_M, _HIDDEN_SIDE_SHARE = 0.15, 0.08
_SPEED_FLOOR_MPS = 0.03


def report_tracks(targets: dict[Target, TrackState], motion: Motion, risks: RiskAssessor) -> tuple[Track, ...]:
    time_s, own, north_up = motion.time_s, motion.own_ship, motion.north_up
    risks.follow(own, time_s)
    geodetics: list[LatLon | None] = [None] * len(targets)
    if targets and (origin := own.origin):
        east_m, north_m = np.array([target.position_m for target in targets]).T
        # The sea curves away below the tangent plane: by 31 m at 20 km.
        up_m = -(east_m**2 + north_m**2) / (2 * 6_371_000)
        latitudes, longitudes, _ = pymap3d.enu2geodetic(
            east_m, north_m, up_m, origin.latitude_deg, origin.longitude_deg, 0
        )
        geodetics = list(map(LatLon, np.ravel(latitudes).tolist(), np.ravel(longitudes).tolist()))
    bow_rad = own.world_from_body.yaw_rad if own.heading_valid or not north_up else None
    return tuple(
        _report(*item, geodetic, time_s, own, bow_rad, risks)
        for item, geodetic in zip(targets.items(), geodetics, strict=True)
    )


def _report(
    target: Target,
    state: TrackState,
    geodetic: LatLon | None,
    time_s: float,
    own: OwnShip,
    bow_rad: float | None,
    risks: RiskAssessor,
) -> Track:
    position_m = target.position_m
    offset_m = position_m - own.position_m
    range_m, azimuth_rad = cmath.polar(complex(*offset_m.tolist()))
    velocity_mps, covariance = _estimate(target, azimuth_rad, own.position_valid)
    (speed_mps, course_yaw_rad), outline_m = cmath.polar(complex(*velocity_mps.tolist())), target.outline_m + position_m
    moving = speed_mps > _SIGNIFICANT_SIGMAS * math.sqrt(max(covariance.item(2, 2), covariance.item(3, 3)))
    shore, approach = own.position_valid and target.is_shore, None
    if own.velocity_mps is not None and shore:
        approach = approach_to_shore(outline_m - own.position_m, own.velocity_mps)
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
        sensors=tuple(target.lifecycle.last_hit_by_sensor),
        unseen_s=time_s - target.lifecycle.measured_s,
        mmsi=target.identity.mmsi,
        name=target.identity.name,
        label=target.label,
        shore=shore,
        bearing_rad=None if bow_rad is None else wrap_rad(bow_rad - azimuth_rad),
        speed_over_ground_mps=speed_mps if own.position_valid else None,
        course_over_ground_rad=heading_from_yaw(course_yaw_rad) if own.position_valid and moving else None,
        geodetic=geodetic,
        closest_approach=approach,
        risk=risks.assess(outline_m, velocity_mps, None if state is TrackState.TENTATIVE else target.risk),
    )


def _estimate(target: Target, azimuth_rad: float, over_ground: bool) -> tuple[Floats, Floats]:
    """The velocity and the covariance of a mixture of two hypotheses: at rest, and moving."""
    length_m = max(target.extent.length_m, target.longest_m)
    depth_m, side_m = _HIDDEN_DEPTH_M + _HIDDEN_DEPTH_SHARE * length_m, _HIDDEN_SIDE_M + _HIDDEN_SIDE_SHARE * length_m
    moving_probability = 1 - over_ground * target.filter.rest_probability
    velocity_mps, covariance = _mix(
        target.filter.state, target.filter.covariance, moving_probability, ellipse(depth_m, side_m, azimuth_rad)
    )
    if not target.evidence.may_move:  # It is reported at rest, and the covariance allows for the filter's doubt.
        covariance[2:, 2:] += np.outer(velocity_mps, velocity_mps)
        velocity_mps = np.zeros(2)
    return velocity_mps, covariance


@kernel
def _mix(
    state: Floats, moving_covariance: Floats, moving_probability: float, hidden_covariance: Floats
) -> tuple[Floats, Floats]:
    covariance = moving_probability * moving_covariance[:4, :4]
    for i in range(2):
        for j in range(2):
            covariance[i, j] = moving_covariance[i, j] + hidden_covariance[i, j]
            covariance[2 + i, 2 + j] += moving_probability * (1 - moving_probability) * state[2 + i] * state[2 + j]
        covariance[2 + i, 2 + i] += _SPEED_FLOOR_MPS**2
    return moving_probability * state[2:4], covariance
