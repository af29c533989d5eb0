"""Publishes scenes. A blind one replaces the grid and silences what a planner steers by."""

import math
import time
from dataclasses import replace
from typing import Any

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import Polygon
from nav_msgs.msg import OccupancyGrid, Odometry
from rclpy.duration import Duration
from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import PointCloud2
from tf2_msgs.msg import TFMessage
from visualization_msgs.msg import MarkerArray

from masthead.bridges.blind_ring import in_blind_ring
from masthead.bridges.inlet import Inlet
from masthead.bridges.ros2 import messages
from masthead.bridges.ros2.checked_water import LASTS_S, CheckedWater
from masthead.bridges.ros2.diagnostics import diagnostics
from masthead.bridges.ros2.markers import blind_markers, scene_markers
from masthead.bridges.ros2.turn_rate import TurnRate
from masthead.messages import Grid, InputError, Rig, Scene, Source, Status
from masthead.messages.grid import UNKNOWN

_SAME_CLOCK_NS = 200_000_000
_DIAGNOSTICS_PERIOD_S, _MARKERS_PERIOD_S = 1.0, 0.18
_LAST_GRID_S = 1  # how long the subscribers get to acknowledge it


class Outputs:
    def __init__(self, node: Any, base_frame: str, inlet: Inlet) -> None:
        self._base_frame, self._inlet = base_frame, inlet
        self._world_frame = f"{node.get_namespace()}/masthead_world".lstrip("/")
        latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        self._grid = node.create_publisher(OccupancyGrid, "~/grid", latched)
        self._obstacles = node.create_publisher(PointCloud2, "~/obstacles", 1)
        self._tracks = node.create_publisher(PointCloud2, "~/tracks", 1)
        self._odometry = node.create_publisher(Odometry, "~/odometry", 1)
        self._markers = node.create_publisher(MarkerArray, "~/markers", 1)
        self._tf = node.create_publisher(TFMessage, "/tf", 10)
        self._diagnostics = node.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self._checked, self._turn_rate = CheckedWater(), TurnRate()
        node.create_subscription(Polygon, "~/checked_water", self._confirm, 1)
        self._last_grid = Grid(cells=np.full((1, 1), UNKNOWN, np.uint8))
        self._health: object = None
        self._diagnostics_due_s = self._markers_due_s = -math.inf
        self._write_blind(Scene(), "no scene has come yet")

    def write(self, scene: Scene, rig: Rig | None) -> None:
        checked = self._checked.free_cells(scene, time.monotonic())
        if scene.status is Status.BLIND or not scene.grid.cells.size:
            self._write_blind(replace(scene, status=Status.BLIND))
            return
        stamp_ns, own, self._last_grid = _stamp_ns(scene), scene.own_ship, scene.grid
        in_world, in_body = (messages.header_at(stamp_ns, frame) for frame in (self._world_frame, self._base_frame))
        if own.heading_valid or rig is None or rig.needs_heading:  # Otherwise nothing says where the bow points.
            self._tf.publish(messages.transforms(in_world, own, self._base_frame))
            self._obstacles.publish(messages.obstacle_cloud(in_body, scene))
        self._grid.publish(messages.occupancy_grid(in_world, scene.grid, scene.grid.free | checked))
        self._tracks.publish(messages.track_cloud(in_world, scene))
        if not own.heading_valid:
            self._turn_rate.reset()
        elif (rates_radps := self._turn_rate.update(scene)) is not None and own.velocity_mps is not None:
            self._odometry.publish(messages.odometry(in_world, own, rates_radps, self._base_frame))
        unchecked_ring = in_blind_ring(scene.grid) & ~checked
        self._write_health(scene, int(np.count_nonzero(unchecked_ring)))
        if time.monotonic() >= self._markers_due_s and self._markers.get_subscription_count():
            self._markers_due_s = time.monotonic() + _MARKERS_PERIOD_S
            self._markers.publish(scene_markers(in_world, scene, unchecked_ring))

    def close(self) -> None:
        """A costmap keeps the last grid for ever, so that one must have no free water."""
        self._write_blind(Scene(), "the bridge has stopped")
        for publisher in (self._grid, self._diagnostics):
            publisher.wait_for_all_acked(Duration(seconds=_LAST_GRID_S))

    def _write_blind(self, scene: Scene, remark: str = "") -> None:
        """An empty cloud would read as open water and a working sensor, so the clouds just stop."""
        self._turn_rate.reset()
        # It covers the last grid, since a costmap changes only the cells that a new grid covers.
        last, header = self._last_grid, messages.header_at(time.time_ns(), self._world_frame)
        unknown = Grid(last.origin_m, last.resolution_m, np.full_like(last.cells, UNKNOWN))
        self._grid.publish(messages.occupancy_grid(header, unknown, unknown.free))
        self._markers.publish(blind_markers(messages.header_at(0, self._base_frame)))  # 0 is tf's "latest"
        self._write_health(scene, 0, remark)

    def _write_health(self, scene: Scene, ring_cell_count: int, remark: str = "") -> None:
        health = scene.status, remark, [sensor.state for sensor in scene.sensors]
        if health != self._health or time.monotonic() >= self._diagnostics_due_s or scene.status is Status.BLIND:
            self._health, self._diagnostics_due_s = health, time.monotonic() + _DIAGNOSTICS_PERIOD_S
            header = messages.header_at(time.time_ns(), "")
            self._diagnostics.publish(diagnostics(header, scene, ring_cell_count, remark))

    def _confirm(self, polygon: Any) -> None:
        corners_m = np.reshape([(corner.x, corner.y) for corner in polygon.points], (-1, 2))
        try:
            count = self._checked.confirm(corners_m, time.monotonic())
        except InputError as error:
            self._inlet.warn(f"ignored {error}")
        else:
            self._inlet.warn(f"{count} cells of the blind ring are free on a person's word, for up to {LASTS_S:.0f} s")


def _stamp_ns(scene: Scene) -> int:
    """When the scene was captured. tf needs its exact stamp, which serves unless the feeder is on another clock."""
    by_age_ns = time.time_ns() - round(scene.age_s * 1e9)
    is_ours = abs(scene.stamp_ns - by_age_ns) < _SAME_CLOCK_NS
    is_graph_time = scene.source is not Source.LIVE and 0 <= scene.stamp_ns < 2**31 * 10**9
    return scene.stamp_ns if is_ours or is_graph_time else by_age_ns
