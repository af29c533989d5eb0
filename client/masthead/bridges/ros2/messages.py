"""A scene as standard ROS messages."""

import array
import math
from typing import Any

import numpy as np
from builtin_interfaces.msg import Time
from geometry_msgs.msg import Point, Quaternion, TransformStamped, Vector3
from nav_msgs.msg import OccupancyGrid, Odometry
from numpy.typing import NDArray
from sensor_msgs.msg import PointCloud2, PointField
from std_msgs.msg import Header
from tf2_msgs.msg import TFMessage

from masthead.client.text import printable
from masthead.geometry import Flags, Floats, quaternion_from_rotation
from masthead.messages import Grid, OwnShip, Scene, Track, by_risk

_FREE, _OCCUPIED, _UNKNOWN = 0, 100, -1  # Nav2 reads any other value as free.
_POINT_HEIGHT_M = 0.3  # within the heights that Nav2 looks at by default
_DATATYPES = {"u1": PointField.UINT8, "u4": PointField.UINT32, "f4": PointField.FLOAT32, "f8": PointField.FLOAT64}
_LABEL_BYTES, _NAME_BYTES = 32, 64
_TRACK = np.dtype(
    [
        *((name, "<f8") for name in ("x", "y", "z")),  # A float32 cannot hold a UTM position.
        *((name, "<f4") for name in ("vx", "vy", "radius", "cpa", "tcpa", "unseen")),
        ("id", "<u4"),
        ("mmsi", "<u4"),
        ("risk", "u1"),
        ("shore", "u1"),
        ("label", f"S{_LABEL_BYTES}"),
        ("name", f"S{_NAME_BYTES}"),
    ],
    align=True,
)


def header_at(stamp_ns: int, frame: str) -> Any:
    return Header(stamp=Time(sec=stamp_ns // 10**9, nanosec=stamp_ns % 10**9), frame_id=frame)


def point(x_m: float, y_m: float, z_m: float = 0.0) -> Any:
    return Point(x=float(x_m), y=float(y_m), z=float(z_m))


def occupancy_grid(header: Any, grid: Grid, free: Flags) -> Any:
    values = np.full(grid.cells.shape, _UNKNOWN, np.int8)
    values[free], values[grid.occupied] = _FREE, _OCCUPIED
    message = OccupancyGrid(header=header, data=array.array("b", values.tobytes()))
    message.info.map_load_time, message.info.resolution = header.stamp, float(grid.resolution_m)
    message.info.height, message.info.width = grid.cells.shape
    message.info.origin.position = point(*grid.origin_m)
    return message


def obstacle_cloud(header: Any, scene: Scene) -> Any:
    """The centre of each occupied cell, in the boat's frame."""
    ahead_m, port_m = scene.own_ship.in_body_m(scene.grid.centers_m(scene.grid.occupied)).T
    points = np.empty(len(ahead_m), [(axis, "<f4") for axis in "xyz"])
    points["x"], points["y"], points["z"] = ahead_m, port_m, _POINT_HEIGHT_M
    return _cloud(header, points)


def track_cloud(header: Any, scene: Scene) -> Any:
    """One point for each track. No other standard message holds a list of things with velocities and names."""
    return _cloud(header, np.array([_track_row(track) for track in by_risk(scene.tracks)], _TRACK))


def odometry(header: Any, own: OwnShip, rates_radps: Floats, base_frame: str) -> Any:
    assert own.velocity_mps is not None
    message, pose = Odometry(header=header, child_frame_id=base_frame), own.world_from_body
    message.pose.pose.position, message.pose.pose.orientation = point(*pose.translation_m), _quaternion(pose.rotation)
    message.twist.twist.linear = _vector(pose.rotation.T @ [*own.velocity_mps, 0.0])
    message.twist.twist.angular = _vector(rates_radps)
    return message


def transforms(header: Any, own: OwnShip, base_frame: str) -> Any:
    """Hangs world below the boat's frame, which has a parent already.

    tf interpolates a rotation and a translation apart. In one transform, that would misplace a boat that turns far from
    world's origin. So one transform only turns, and the other only moves.
    """
    level_frame = f"{header.frame_id}_at_boat"
    turn = TransformStamped(header=Header(stamp=header.stamp, frame_id=base_frame), child_frame_id=level_frame)
    turn.transform.rotation = _quaternion(own.world_from_body.rotation.T)
    move = TransformStamped(header=Header(stamp=header.stamp, frame_id=level_frame), child_frame_id=header.frame_id)
    move.transform.translation = _vector(-own.world_from_body.translation_m)
    return TFMessage(transforms=[turn, move])


def _track_row(track: Track) -> tuple[object, ...]:
    radius_m = np.linalg.norm(track.outline_m - track.position_m, axis=1).max(initial=0)
    approach = track.closest_approach
    return (
        *track.position_m, 0.0, *track.velocity_mps, radius_m,
        *((approach.distance_m, approach.time_s) if approach else (math.nan, math.nan)), track.unseen_s,
        track.id % 2**32, track.mmsi or 0, track.risk.level.value, track.shore,
        _utf8(track.label, _LABEL_BYTES), _utf8(track.name, _NAME_BYTES),
    )  # fmt: skip


def _utf8(text: str, size: int) -> bytes:
    """Whole characters, with room for the NUL that ends a string in C."""
    return printable(text).encode()[: size - 1].decode(errors="ignore").encode()


def _cloud(header: Any, points: NDArray[Any]) -> Any:
    fields = []
    for name, (dtype, offset, *_) in (points.dtype.fields or {}).items():
        datatype, count = (PointField.UINT8, dtype.itemsize) if dtype.kind == "S" else (_DATATYPES[dtype.str[1:]], 1)
        fields.append(PointField(name=name, offset=offset, datatype=datatype, count=count))
    sizes = {"height": 1, "width": len(points), "point_step": points.itemsize, "row_step": points.nbytes}
    return PointCloud2(header=header, fields=fields, data=array.array("B", points.tobytes()), is_dense=True, **sizes)


def _vector(values: Floats) -> Any:
    return Vector3(**dict(zip("xyz", values.tolist(), strict=True)))


def _quaternion(rotation: Floats) -> Any:
    return Quaternion(**dict(zip("xyzw", quaternion_from_rotation(rotation).tolist(), strict=True)))
