"""Detections and tracks. A scene has hundreds, so they are built in place, field by field, which is quickest."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from google.protobuf.message import Message

from masthead.geometry import Floats
from masthead.messages.codec.values import add_points, decode_lat_lon, decode_points, decode_vector, present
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
from masthead.v1 import geometry_pb2
from masthead.v1 import scene_pb2 as pb

_OPTIONAL_IN_TRACK = ("mmsi", "length_m", "width_m", "bearing_rad", "speed_over_ground_mps", "course_over_ground_rad")


def add_detections(scene: pb.Scene, detections: Sequence[Detection]) -> None:
    messages = [_add_detection(scene, detection) for detection in detections]
    add_points(messages, "outline", [detection.outline_m for detection in detections])
    add_points(messages, "image_contour_px", [detection.image_contour_px for detection in detections])


def _add_detection(scene: pb.Scene, detection: Detection) -> pb.Detection:
    message = scene.detections.add()
    message.existence, message.stamp_ns = detection.existence, detection.stamp_ns
    message.sensors.extend(detection.sensors)
    if detection.track_id:
        message.track_id = detection.track_id
    if detection.label or detection.score:
        message.label, message.score = detection.label, detection.score
    if detection.overhead:
        message.overhead = True
    _copy_optional(message, detection, ("bottom_m", "top_m", "radial_speed_mps", "bearing_rad"))
    if detection.position_m is not None:
        _set_vector(message.position, detection.position_m)
    if box := detection.box:
        part = message.box
        _set_vector(part.center, box.center_m)
        part.length_m, part.width_m, part.yaw_rad = box.length_m, box.width_m, box.yaw_rad
    if detection.image_box:
        _copy_fields(message.image_box, detection.image_box)
    return message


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
    add_points([_add_track(scene, track) for track in tracks], "outline", [track.outline_m for track in tracks])


def _add_track(scene: pb.Scene, track: Track) -> Any:
    message: Any = scene.tracks.add()  # The stubs do not take an enum's number.
    message.id, message.state, message.range_m = track.id, track.state.value, track.range_m
    message.label, message.name, message.shore, message.unseen_s = track.label, track.name, track.shore, track.unseen_s
    message.sensors.extend(track.sensors)
    _copy_optional(message, track, _OPTIONAL_IN_TRACK)
    _set_vector(message.position, track.position_m)
    _set_vector(message.velocity, track.velocity_mps)
    if not math.isnan((covariance := track.covariance.ravel().tolist())[0]):
        message.covariance.extend(covariance)
    if track.geodetic:
        _copy_fields(message.geodetic, track.geodetic)
    if track.closest_approach:
        _copy_fields(message.closest_approach, track.closest_approach)
    part, risk = message.risk, track.risk
    part.level, part.clearance_m, part.time_s, part.urgency = (
        risk.level.value,
        risk.clearance_m,
        risk.time_s,
        risk.urgency,
    )
    return message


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


def _set_vector(message: geometry_pb2.Vector2, vector: Floats) -> None:
    message.x, message.y = vector.tolist()


def _copy_fields(message: Message, source: object) -> None:
    for name, value in vars(source).items():
        setattr(message, name, value)


def _copy_optional(message: Message, source: object, names: Sequence[str]) -> None:
    for name in names:
        if (value := getattr(source, name)) is not None:
            setattr(message, name, value)
