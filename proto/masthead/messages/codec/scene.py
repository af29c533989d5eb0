"""Encodes and decodes scenes, selects their layers, and makes the JSON that `--out` and `--json` write."""

from collections.abc import Collection
from typing import Any

import numpy as np
from google.protobuf import json_format

from masthead.geometry import Bytes, Pose, quaternion_from_rotation, rotation_from_quaternion
from masthead.messages.codec import objects, values, wire
from masthead.messages.grid import Grid
from masthead.messages.scene import (
    BlindSector,
    DepthMap,
    Finding,
    FindingKind,
    Horizon,
    OwnShip,
    Scene,
    SensorHealth,
    SensorState,
    Source,
    StageFailure,
    Status,
    Thumbnail,
    WaterMask,
)
from masthead.v1 import perception_pb2
from masthead.v1 import scene_pb2 as pb

_LAYER_OF_FIELD = {
    "detections": perception_pb2.LAYER_DETECTIONS,
    "tracks": perception_pb2.LAYER_TRACKS,
    "grid": perception_pb2.LAYER_GRID,
    "horizons": perception_pb2.LAYER_CAMERA,
    "depth_maps": perception_pb2.LAYER_CAMERA,
    "water_masks": perception_pb2.LAYER_CAMERA,
}
_HORIZONS = wire.points(pb.Horizon, "points_px")


def encode_scene(scene: Scene) -> pb.Scene:
    enums: dict[str, Any] = {"source": scene.source.value, "status": scene.status.value}
    message = pb.Scene(
        stamp_ns=scene.stamp_ns,
        sequence=scene.sequence,
        epoch=scene.epoch,
        age_s=scene.age_s,
        valid_for_s=scene.valid_for_s,
        own_ship=_encode_own_ship(scene.own_ship),
        sensors=map(encode_health, scene.sensors),
        water_masks=[pb.WaterMask(**vars(mask)) for mask in scene.water_masks],
        depth_maps=[pb.DepthMap(**vars(depth)) for depth in scene.depth_maps],
        stage_seconds=scene.stage_seconds,
        epoch_cause=scene.epoch_cause,
        failures=[pb.StageFailure(**vars(failure)) for failure in scene.failures],
        thumbnails=[pb.Thumbnail(**vars(thumbnail)) for thumbnail in scene.thumbnails],
        omitted=scene.omitted,
        black_box=None if scene.black_box_fault is None else pb.BlackBoxHealth(fault=scene.black_box_fault),
        **enums,
    )
    if scene.grid.cells.size:
        _fill_grid(message.grid, scene.grid)
    objects.add_detections(message, scene.detections)
    objects.add_tracks(message, scene.tracks)
    for horizon, points in zip(scene.horizons, _HORIZONS([each.points_px for each in scene.horizons]), strict=True):
        message.horizons.add(sensor=horizon.sensor, seen=horizon.seen).MergeFromString(points)
    return message


def decode_scene(message: pb.Scene) -> Scene:
    return Scene(
        stamp_ns=message.stamp_ns,
        status=Status(message.status),
        own_ship=_decode_own_ship(message.own_ship),
        sensors=tuple(map(decode_health, message.sensors)),
        detections=tuple(map(objects.decode_detection, message.detections)),
        tracks=tuple(map(objects.decode_track, message.tracks)),
        grid=decode_grid(message.grid) if message.HasField("grid") else Grid(),
        water_masks=tuple(WaterMask(mask.sensor, mask.png) for mask in message.water_masks),
        depth_maps=tuple(DepthMap(depth.sensor, depth.png) for depth in message.depth_maps),
        horizons=tuple(Horizon(h.sensor, values.decode_points(h.points_px), h.seen) for h in message.horizons),
        failures=tuple(StageFailure(failure.stage, failure.cause, failure.sensor) for failure in message.failures),
        thumbnails=tuple(Thumbnail(t.sensor, t.stamp_ns, t.jpeg, t.width_px, t.height_px) for t in message.thumbnails),
        omitted=tuple(message.omitted),
        epoch_cause=message.epoch_cause,
        sequence=message.sequence,
        epoch=message.epoch,
        age_s=message.age_s,
        valid_for_s=message.valid_for_s,
        source=Source(message.source),
        stage_seconds=dict(message.stage_seconds),
        black_box_fault=message.black_box.fault if message.HasField("black_box") else None,
    )


def select_layers(scene: pb.Scene, layers: Collection[int]) -> None:
    """Drop all other layers from `scene`. No layers means all."""
    for name, layer in _LAYER_OF_FIELD.items():
        if layers and layer not in layers:
            scene.ClearField(name)  # type: ignore[arg-type]


def scene_to_json(scene: Scene) -> str:
    """One line of protobuf JSON, with the .proto's field names."""
    return json_format.MessageToJson(
        encode_scene(scene),
        preserving_proto_field_name=True,
        always_print_fields_with_no_presence=True,
        indent=None,
        sort_keys=True,
    )


def encode_health(health: SensorHealth) -> pb.SensorHealth:
    findings = list(map(_encode_finding, health.findings))
    changed = {"kind": values.encode_kind(health.kind), "state": health.state.value, "findings": findings}
    return pb.SensorHealth(**{**vars(health), **changed})


def decode_health(message: pb.SensorHealth) -> SensorHealth:
    kind = values.decode_kind(message.kind)
    if kind is None:
        raise ValueError(f"sensor {message.name!r} is of a kind that this client does not know")
    silent_s, offset_s = values.present(message, "silent_s"), values.present(message, "clock_offset_s")
    state, findings = SensorState(message.state), tuple(map(_decode_finding, message.findings))
    return SensorHealth(message.name, kind, state, message.detail, silent_s, message.clutter_count, offset_s, findings)


def _encode_finding(finding: Finding) -> pb.Finding:
    changed = {"kind": finding.kind.value, "blind_sectors": list(map(vars, finding.blind_sectors))}
    return pb.Finding(**{**vars(finding), **changed})


def _decode_finding(message: pb.Finding) -> Finding:
    rig_keys = tuple(message.rpy_deg), tuple(message.position_m), values.present(message, "clock_offset_s")
    sectors = tuple(BlindSector(each.start_rad, each.width_rad) for each in message.blind_sectors)
    range_m = values.present(message, "range_m")
    return Finding(FindingKind(message.kind), message.text, message.degrades, *rig_keys, sectors, range_m)


def _encode_own_ship(own: OwnShip) -> pb.OwnShip:
    pose: Any = {
        "translation_m": values.encode_vector(own.world_from_body.translation_m, "xyz"),
        "rotation": values.encode_vector(quaternion_from_rotation(own.world_from_body.rotation), "xyzw"),
    }
    return pb.OwnShip(
        world_from_body=pose,
        attitude_valid=own.attitude_valid,
        heading_valid=own.heading_valid,
        position_valid=own.position_valid,
        velocity_mps=values.encode_vector(own.velocity_mps),
        origin=values.encode_lat_lon(own.origin),
    )


def _decode_own_ship(message: pb.OwnShip) -> OwnShip:
    q, t = message.world_from_body.rotation, message.world_from_body.translation_m
    return OwnShip(
        world_from_body=Pose(rotation_from_quaternion((q.x, q.y, q.z, q.w)), np.array([t.x, t.y, t.z])),
        attitude_valid=message.attitude_valid,
        heading_valid=message.heading_valid,
        position_valid=message.position_valid,
        velocity_mps=values.decode_vector(message, "velocity_mps"),
        origin=values.decode_lat_lon(message, "origin"),
    )


def encode_grid(grid: Grid) -> pb.Grid | None:
    return _fill_grid(pb.Grid(), grid) if grid.cells.size else None


def _fill_grid(message: pb.Grid, grid: Grid) -> pb.Grid:
    """Fills `message` in place, since a parent's constructor would copy the cells again."""
    message.origin.x, message.origin.y = map(float, grid.origin_m)
    message.resolution_m, (message.height, message.width) = grid.resolution_m, grid.cells.shape
    message.cells = grid.cells.tobytes()
    if grid.reasons is not None:
        message.reasons = grid.reasons.tobytes()
    if grid.sensors is not None:
        message.sensors = grid.sensors.tobytes()
    return message


def decode_grid(message: pb.Grid) -> Grid:
    def layer(data: bytes) -> Bytes:
        return np.frombuffer(data, np.uint8).reshape(message.height, message.width)

    reasons, sensors = (layer(data) if data else None for data in (message.reasons, message.sensors))
    origin_m = np.array([message.origin.x, message.origin.y])
    return Grid(origin_m, message.resolution_m, layer(message.cells), reasons, sensors)
