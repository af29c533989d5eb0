"""Contacts from an outside system, such as a marine radar's plot extractor or AIS."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from masthead.geometry import Floats, planar_rotation, yaw_from_heading
from masthead.messages import Contact, ContactScan, LatLon, Sensor, limits
from masthead.perception.coverage import Coverage, Sector
from masthead.perception.measurements import (
    ANONYMOUS,
    MAX_OBSERVATIONS,
    Identity,
    Measurements,
    Observation,
    SensorOutput,
    Shape,
    Viewpoint,
    observe,
)
from masthead.perception.ownship import Motion
from masthead.perception.ownship.geodesy import east_north_up_m
from masthead.perception.shapes import fit_shapes

_RANGE_SIGMA_M = 5.0
_BEARING_SIGMA_DEG = 1.0
_EXISTENCE = 0.65
_CROWD, _CROWD_M = 4, 20.0
_UNDER_WAY_MPS = 0.5  # Below this, a course says nothing of the heading.
_CORNERS = np.array([[-0.5, -0.5], [0.5, -0.5], [0.5, 0.5], [-0.5, 0.5]])


class ContactStage:
    def __init__(self, sensor: Sensor) -> None:
        self._sensor = sensor
        self._has_given_position = self._has_given_bearing = False

    def measure(self, scan: ContactScan, motion: Motion) -> SensorOutput:
        sensor, time_s = self._sensor, motion.seconds(scan.stamp_ns)
        world_from_housing = motion.pose_at(time_s) @ sensor.body_from_housing
        position_m, sigma_m = world_from_housing.translation_m[:2], sensor.range_sigma_m or _RANGE_SIGMA_M
        sigma_rad = math.radians(sensor.angle_sigma_deg or _BEARING_SIGMA_DEG)
        # A plot wanders over its target in every direction.
        viewpoint = Viewpoint(scan.sensor, time_s, position_m, 0.0, sigma_m, sigma_rad, cross_range_sigma_m=sigma_m)
        if sensor.north_referenced and not motion.north_up:
            return SensorOutput(Measurements(viewpoint), None, "its contacts are from north, and there is no heading")

        turn_rad = 0.0 if sensor.north_referenced else world_from_housing.yaw_rad
        zero_bearing_rad = math.pi / 2 if sensor.north_referenced else turn_rad
        plots_m = np.empty((0, 2)) if scan.positions_m is None else scan.positions_m
        bearings_rad = np.empty(0) if scan.bearings_rad is None else scan.bearings_rad.astype(np.float64)
        reported = _observe_contacts(scan.contacts, viewpoint, turn_rad, motion)

        count = len(plots_m)
        points_m = np.zeros((3, count + len(reported)), np.float32)
        points_m[:2, :count] = planar_rotation(turn_rad) @ plots_m.T
        points_m[:2, count:] = np.reshape([each.box[:2] - position_m for each in reported], (-1, 2)).T
        shapes = fit_shapes(np.ascontiguousarray(points_m[:, :count]), np.arange(count, dtype=np.int32), count)
        observations = observe(viewpoint, Shape.POINT, shapes, _existence(plots_m)) + reported[:MAX_OBSERVATIONS]

        self._has_given_position |= bool(observations)
        self._has_given_bearing |= bool(len(bearings_rad))
        bearings_only = self._has_given_bearing and not self._has_given_position
        is_clutter = np.zeros(points_m.shape[1], np.bool_)
        sector = Sector(turn_rad, math.radians(sensor.fov_deg or 360) / 2, sensor.range_m or math.inf)
        unplaced = motion.own_ship.origin is None and any(contact.geodetic for contact in scan.contacts)
        return SensorOutput(
            Measurements(viewpoint, observations, points_m, is_clutter, bearings_rad=zero_bearing_rad - bearings_rad),
            Coverage(scan.sensor, time_s, position_m, sector),
            fault="its contacts have latitudes and longitudes, and the boat has none" if unplaced else "",
            no_range_reason="it gives bearings only" if bearings_only else "",
        )


def _existence(positions_m: Floats) -> Floats:
    """A plot in a crowd is more likely a wake, or one more part of a ship, than a separate object."""
    distances_m = KDTree(positions_m).query(positions_m, k=_CROWD, distance_upper_bound=_CROWD_M)[0]
    existence: Floats = _EXISTENCE / np.isfinite(distances_m).sum(axis=1)
    return existence


def _observe_contacts(
    contacts: Sequence[Contact], viewpoint: Viewpoint, turn_rad: float, motion: Motion
) -> list[Observation]:
    """The contacts that can be placed in world, nearest first."""
    absolute, observations = replace(viewpoint, bearing_sigma_rad=0.0), []  # That error does not grow with range.
    for contact in contacts:
        if contact.position_m is not None:
            center_m = viewpoint.position_m + planar_rotation(turn_rad) @ contact.position_m
            observations.append(_observation(contact, viewpoint, center_m, motion))
        elif contact.geodetic and (place_m := _in_world(contact.geodetic, motion)) is not None:
            observations.append(_observation(contact, absolute, place_m, motion))
    return sorted(observations, key=lambda each: math.dist(each.box[:2], viewpoint.position_m))


def _in_world(place: LatLon, motion: Motion) -> Floats | None:
    """None if world has no origin, or the place is out of range. The far side of the Earth would project nearby."""
    if (origin := motion.own_ship.origin) is None:
        return None
    enu_m = east_north_up_m(place, origin)
    in_range = math.dist(enu_m, (*motion.own_ship.position_m, 0.0)) <= limits.MAX_CONTACT_RANGE_M
    return np.array(enu_m[:2], np.float64) if in_range else None


def _observation(contact: Contact, viewpoint: Viewpoint, center_m: Floats, motion: Motion) -> Observation:
    shape, box, outline_m = Shape.POINT, np.array([*center_m, 0.0, 0.0, 0.0]), center_m[None]
    if contact.length_m and contact.width_m:
        yaw_rad, sides_m = _bow_yaw_rad(contact) if motion.north_up else None, (contact.length_m, contact.width_m)
        if yaw_rad is None:  # This square holds the hull whichever way it points.
            yaw_rad, sides_m = 0.0, (math.hypot(*sides_m),) * 2
        shape, outline_m = Shape.BOX, center_m + (_CORNERS * sides_m) @ planar_rotation(yaw_rad).T
        long_side_rad = yaw_rad + math.pi / 2 * (sides_m[1] > sides_m[0])
        box[2:] = max(sides_m), min(sides_m), (long_side_rad + math.pi / 2) % math.pi - math.pi / 2
    velocity_mps = contact.velocity_mps if motion.own_ship.position_valid else None
    identity = Identity(contact.mmsi, contact.name) if contact.mmsi or contact.name else ANONYMOUS
    return Observation(viewpoint, shape, box, outline_m, _EXISTENCE, velocity_mps=velocity_mps, identity=identity)


def _bow_yaw_rad(contact: Contact) -> float | None:
    if contact.heading_rad is not None:
        return yaw_from_heading(contact.heading_rad)
    if contact.velocity_mps is not None and math.hypot(*contact.velocity_mps) > _UNDER_WAY_MPS:
        return math.atan2(contact.velocity_mps[1], contact.velocity_mps[0])
    return None
