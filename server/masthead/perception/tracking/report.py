"""Targets as a navigator wants them: range, bearing, speed, course and closest approach."""

import math

import numpy as np
import pymap3d

from masthead.geometry import Floats, heading_from_yaw, wrap_rad
from masthead.messages import ClosestApproach, LatLon, Track, TrackState
from masthead.perception.ownship import Motion
from masthead.perception.tracking.target import Target

_SIGNIFICANT_SIGMAS = 2.0


def report_tracks(targets: dict[Target, TrackState], motion: Motion) -> tuple[Track, ...]:
    places: list[LatLon | None] = [None] * len(targets)
    if targets and (origin := motion.own_ship.origin):
        east_m, north_m = np.array([target.filter.state[:2] for target in targets]).T
        # The tangent plane leaves the sea behind: 20 km out, it is 31 m up.
        up_m = -(east_m**2 + north_m**2) / (2 * 6_371_000)
        latitudes, longitudes, _ = pymap3d.enu2geodetic(
            east_m, north_m, up_m, origin.latitude_deg, origin.longitude_deg, 0
        )
        places = list(map(LatLon, np.ravel(latitudes).tolist(), np.ravel(longitudes).tolist()))
    return tuple(_report(*item, place, motion) for item, place in zip(targets.items(), places, strict=True))


def _report(target: Target, state: TrackState, place: LatLon | None, motion: Motion) -> Track:
    own = motion.own_ship
    position_m, velocity_mps = target.filter.state[:2].copy(), target.filter.state[2:].copy()
    covariance = target.filter.covariance.copy()
    offset_m = position_m - own.position_m
    speed_mps = math.hypot(*velocity_mps)
    speed_sigma_mps = math.sqrt(max(covariance[2, 2], covariance[3, 3]))
    moving = speed_mps > _SIGNIFICANT_SIGMAS * speed_sigma_mps
    bow_known = own.heading_valid or not motion.north_up
    approach = None
    if own.velocity_mps is not None or not own.position_valid:
        relative_mps = velocity_mps if own.velocity_mps is None else velocity_mps - own.velocity_mps
        approach = _closest_approach(offset_m, relative_mps, covariance[2:, 2:])
    return Track(
        id=target.id,
        state=state,
        position_m=position_m,
        velocity_mps=velocity_mps,
        covariance=covariance,
        outline_m=target.outline_m + position_m,
        range_m=math.hypot(*offset_m),
        sensors=tuple(target.seen_by),
        unseen_s=motion.time_s - target.seen_s,
        label=target.label,
        bearing_rad=wrap_rad(own.world_from_body.yaw_rad - _yaw_rad(offset_m)) if bow_known else None,
        speed_over_ground_mps=speed_mps if own.position_valid else None,
        course_over_ground_rad=heading_from_yaw(_yaw_rad(velocity_mps)) if own.position_valid and moving else None,
        geodetic=place,
        closest_approach=approach,
    )


def _yaw_rad(vector: Floats) -> float:
    return math.atan2(vector[1], vector[0])


def _closest_approach(offset_m: Floats, relative_mps: Floats, velocity_m2ps2: Floats) -> ClosestApproach | None:
    closing_m2ps = -float(offset_m @ relative_mps)
    if closing_m2ps <= _SIGNIFICANT_SIGMAS * math.sqrt(offset_m @ velocity_m2ps2 @ offset_m):
        return None
    time_s = closing_m2ps / float(relative_mps @ relative_mps)
    return ClosestApproach(math.hypot(*(offset_m + time_s * relative_mps)), time_s)
