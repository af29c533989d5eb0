"""A scene as RViz markers."""

import math
from collections.abc import Iterator
from typing import Any

from builtin_interfaces.msg import Duration
from geometry_msgs.msg import Vector3
from std_msgs.msg import ColorRGBA
from visualization_msgs.msg import Marker, MarkerArray

from masthead.bridges.ros2.messages import point
from masthead.client.text import printable
from masthead.geometry import Flags
from masthead.messages import RiskLevel, Scene, Track, by_risk

_RED, _AMBER, _GREEN, _BLUE = (1.0, 0.1, 0.1), (1.0, 0.7, 0.0), (0.2, 0.9, 0.4), (0.3, 0.5, 1.0)
_COLOURS = {RiskLevel.ALARM: _RED, RiskLevel.CAUTION: _AMBER}
_LIFETIME_S = 2  # RViz then removes them, even if the bridge was killed.
_VECTOR_S = 10.0
_MAX_TRACKS, _MAX_RING_CELLS = 100, 4000  # rclpy builds each point in Python.


def scene_markers(header: Any, scene: Scene, unchecked_ring: Flags) -> Any:
    markers = [Marker(header=header, action=Marker.DELETEALL)]
    markers += [marker for track in by_risk(scene.tracks)[:_MAX_TRACKS] for marker in _track_markers(header, track)]
    if len(cells_m := scene.grid.centers_m(unchecked_ring)):
        ring = _marker(header, "blind_ring", 0, Marker.POINTS, _BLUE, 0.8 * scene.grid.resolution_m)
        ring.points = [point(*cell_m) for cell_m in cells_m[:: math.ceil(len(cells_m) / _MAX_RING_CELLS)].tolist()]
        markers.append(ring)
    return MarkerArray(markers=markers)


def blind_markers(header: Any) -> Any:
    warning = _marker(header, "status", 0, Marker.TEXT_VIEW_FACING, _RED, 4.0)
    warning.text = "BLIND"
    return MarkerArray(markers=[Marker(header=header, action=Marker.DELETEALL), warning])


def _track_markers(header: Any, track: Track) -> Iterator[Any]:
    colour, number = _COLOURS.get(track.risk.level, _GREEN), track.id % 2**31
    corners_m = track.outline_m.tolist()
    if len(corners_m) > 1:
        outline = _marker(header, "outlines", number, Marker.LINE_STRIP, colour, 0.2)
        outline.points = [point(*corner_m) for corner_m in [*corners_m, corners_m[0]]]
        yield outline
    if track.velocity_mps.any():
        vector = _marker(header, "velocities", number, Marker.LINE_STRIP, colour, 0.1)
        vector.points = [point(*track.position_m), point(*(track.position_m + _VECTOR_S * track.velocity_mps))]
        yield vector
    if not track.shore:
        label = _marker(header, "labels", number, Marker.TEXT_VIEW_FACING, colour, 1.0)
        label.pose.position = point(track.position_m[0], track.position_m[1], 2.0)
        label.text = printable(f"{track.id} {track.name or track.mmsi or track.label}".strip())
        yield label


def _marker(header: Any, group: str, number: int, shape: int, rgb: tuple[float, float, float], size_m: float) -> Any:
    return Marker(
        header=header,
        ns=group,
        id=number,
        type=shape,
        scale=Vector3(x=size_m, y=size_m, z=size_m),
        color=ColorRGBA(r=rgb[0], g=rgb[1], b=rgb[2], a=1.0),
        lifetime=Duration(sec=_LIFETIME_S),
    )
