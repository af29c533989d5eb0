"""Encodes and decodes detections and tracks. A scene has hundreds, so they are written in the wire format."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from masthead.messages.codec import wire
from masthead.messages.codec.values import decode_lat_lon, decode_points, decode_vector, present
from masthead.messages.scene import (
    ClosestApproach,
    Detection,
    ImageBox,
    OrientedBox,
    Risk,
    RiskLevel,
    Track,
    TrackState,
)
from masthead.v1 import scene_pb2 as pb

_REMEMBERED = 4096  # more than a scene has tracks

_EXISTENCE, _SCORE = wire.doubles(pb.Detection, "existence"), wire.doubles(pb.Detection, "score")
_POSITION = wire.doubles(pb.Detection, "position.x", "position.y")
_BOX = wire.doubles(pb.Detection, "box.center.x", "box.center.y", "box.length_m", "box.width_m", "box.yaw_rad")
_IMAGE_BOX = wire.doubles(pb.Detection, "image_box.x_min", "image_box.y_min", "image_box.x_max", "image_box.y_max")
_BOTTOM, _TOP = wire.doubles(pb.Detection, "bottom_m"), wire.doubles(pb.Detection, "top_m")
_RADIAL_SPEED, _AZIMUTH = wire.doubles(pb.Detection, "radial_speed_mps"), wire.doubles(pb.Detection, "bearing_rad")
_DETECTED_OUTLINES, _CONTOURS = wire.points(pb.Detection, "outline"), wire.points(pb.Detection, "image_contour_px")

_ESTIMATE = wire.doubles(
    pb.Track, "position.x", "position.y", "velocity.x", "velocity.y", "range_m", "unseen_s", "risk.clearance_m",
    "risk.time_s", "risk.urgency",
)  # fmt: skip
_GEODETIC = wire.doubles(pb.Track, "geodetic.latitude_deg", "geodetic.longitude_deg")
_APPROACH = wire.doubles(pb.Track, *(f"closest_approach.{name}" for name in ClosestApproach.__dataclass_fields__))
_BEARING = wire.doubles(pb.Track, "bearing_rad")
_SPEED, _COURSE = wire.doubles(pb.Track, "speed_over_ground_mps"), wire.doubles(pb.Track, "course_over_ground_rad")
_COVARIANCE, _TRACKED_OUTLINES = wire.packed_doubles(pb.Track, "covariance", 16), wire.points(pb.Track, "outline")


def add_detections(scene: pb.Scene, detections: Sequence[Detection]) -> None:
    if detections:
        outlines = _DETECTED_OUTLINES([each.outline_m for each in detections])
        contours = _CONTOURS([each.image_contour_px for each in detections])
        wire.append_messages(scene, "detections", map(_write_detection, detections), outlines, contours)


def _write_detection(detection: Detection) -> bytes:
    """All but its outline and its contour."""
    box, pixels = detection.box, detection.image_box
    camera = None if pixels is None else pixels.sensor
    pieces = (
        _write_source(tuple(detection.sensors), detection.label, detection.overhead, camera),
        _write_track_id(detection.track_id),
        _write_stamp(detection.stamp_ns),
        _EXISTENCE(detection.existence),
        _SCORE(detection.score) if detection.score else b"",
        b"" if detection.position_m is None else _POSITION(*detection.position_m.tolist()),
        b"" if box is None else _BOX(*box.center_m.tolist(), box.length_m, box.width_m, box.yaw_rad),
        b"" if pixels is None else _IMAGE_BOX(pixels.x_min, pixels.y_min, pixels.x_max, pixels.y_max),
        b"" if detection.bottom_m is None else _BOTTOM(detection.bottom_m),
        b"" if detection.top_m is None else _TOP(detection.top_m),
        b"" if detection.radial_speed_mps is None else _RADIAL_SPEED(detection.radial_speed_mps),
        b"" if detection.bearing_rad is None else _AZIMUTH(detection.bearing_rad),
    )
    return b"".join(pieces)


@lru_cache(maxsize=_REMEMBERED)
def _write_source(sensors: tuple[str, ...], label: str, overhead: bool, camera: str | None) -> bytes:
    image_box = None if camera is None else pb.ImageBox(sensor=camera)
    return pb.Detection(sensors=sensors, label=label, overhead=overhead, image_box=image_box).SerializeToString()


@lru_cache(maxsize=_REMEMBERED)
def _write_track_id(track_id: int) -> bytes:
    return pb.Detection(track_id=track_id).SerializeToString()


@lru_cache
def _write_stamp(stamp_ns: int) -> bytes:
    return pb.Detection(stamp_ns=stamp_ns).SerializeToString()


def decode_detection(message: pb.Detection) -> Detection:
    box, pixels = present(message, "box"), present(message, "image_box")
    return Detection(
        position_m=decode_vector(message, "position"),
        existence=message.existence,
        sensors=tuple(message.sensors),
        outline_m=decode_points(message.outline),
        box=box and OrientedBox(np.array([box.center.x, box.center.y]), box.length_m, box.width_m, box.yaw_rad),
        label=message.label,
        score=message.score,
        image_box=pixels and ImageBox(pixels.x_min, pixels.y_min, pixels.x_max, pixels.y_max, pixels.sensor),
        bottom_m=present(message, "bottom_m"),
        top_m=present(message, "top_m"),
        radial_speed_mps=present(message, "radial_speed_mps"),
        bearing_rad=present(message, "bearing_rad"),
        overhead=message.overhead,
        track_id=message.track_id,
        stamp_ns=message.stamp_ns,
        image_contour_px=decode_points(message.image_contour_px),
    )


def add_tracks(scene: pb.Scene, tracks: Sequence[Track]) -> None:
    if tracks:
        outlines = _TRACKED_OUTLINES([each.outline_m for each in tracks])
        wire.append_messages(scene, "tracks", map(_write_track, tracks), outlines)


def _write_track(track: Track) -> bytes:
    """All but its outline."""
    risk, place, closest = track.risk, track.geodetic, track.closest_approach
    (x_m, y_m), (x_mps, y_mps) = track.position_m.tolist(), track.velocity_mps.tolist()
    pieces = (
        _write_lasting(
            track.id, track.state._value_, risk.level._value_, track.shore, track.label, tuple(track.sensors),
            track.mmsi, track.name, track.length_m, track.width_m,
        ),
        _ESTIMATE(x_m, y_m, x_mps, y_mps, track.range_m, track.unseen_s, risk.clearance_m, risk.time_s, risk.urgency),
        b"" if math.isnan(track.covariance.item(0)) else _COVARIANCE(track.covariance),
        b"" if place is None else _GEODETIC(place.latitude_deg, place.longitude_deg),
        b""
        if closest is None
        else _APPROACH(closest.distance_m, closest.time_s, closest.distance_sigma_m, closest.time_sigma_s),
        b"" if track.bearing_rad is None else _BEARING(track.bearing_rad),
        b"" if track.speed_over_ground_mps is None else _SPEED(track.speed_over_ground_mps),
        b"" if track.course_over_ground_rad is None else _COURSE(track.course_over_ground_rad),
    )  # fmt: skip
    return b"".join(pieces)


@lru_cache(maxsize=_REMEMBERED)
def _write_lasting(
    track_id: int,
    state: Any,
    level: Any,
    shore: bool,
    label: str,
    sensors: tuple[str, ...],
    mmsi: int | None,
    name: str,
    length_m: float | None,
    width_m: float | None,
) -> bytes:
    """The fields that seldom change from one scene to the next. The enums come as numbers, which are quick to hash."""
    track = pb.Track(
        id=track_id,
        state=state,
        shore=shore,
        label=label,
        sensors=sensors,
        mmsi=mmsi,
        name=name,
        length_m=length_m,
        width_m=width_m,
    )
    track.risk.level = level
    return track.SerializeToString()


def decode_track(message: pb.Track) -> Track:
    approach, risk = present(message, "closest_approach"), message.risk
    return Track(
        id=message.id,
        state=TrackState(message.state),
        position_m=np.array([message.position.x, message.position.y]),
        velocity_mps=np.array([message.velocity.x, message.velocity.y]),
        covariance=np.array(list(message.covariance) or [np.nan] * 16).reshape(4, 4),
        outline_m=decode_points(message.outline),
        range_m=message.range_m,
        sensors=tuple(message.sensors),
        unseen_s=message.unseen_s,
        shore=message.shore,
        risk=Risk(RiskLevel(risk.level), risk.clearance_m, risk.time_s, risk.urgency),
        mmsi=present(message, "mmsi"),
        name=message.name,
        length_m=present(message, "length_m"),
        width_m=present(message, "width_m"),
        label=message.label,
        bearing_rad=present(message, "bearing_rad"),
        speed_over_ground_mps=present(message, "speed_over_ground_mps"),
        course_over_ground_rad=present(message, "course_over_ground_rad"),
        geodetic=decode_lat_lon(message, "geodetic"),
        closest_approach=approach
        and ClosestApproach(approach.distance_m, approach.time_s, approach.distance_sigma_m, approach.time_sigma_s),
    )
