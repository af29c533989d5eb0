"""Finds where a scan's beams travelled. Calm water gives no returns, so this is inferred from the beam pattern."""

import math
from collections import deque
from functools import partial

import cv2
import numpy as np

from masthead.geometry import Flags, Floats, Floats32, Ints
from masthead.jit import kernel_no_alloc
from masthead.messages import Sensor
from masthead.perception.coverage import BeamLayout, Beams, Surface
from masthead.perception.lidar.data_sheet import DEFAULT_RANGE_M
from masthead.perception.lidar.layout import directions_into, lay_out
from masthead.perception.lidar.leveller import Levelled
from masthead.perception.lidar.pattern import Pattern
from masthead.perception.lidar.returns import Returns, gather
from masthead.perception.lidar.shadows import PendingShadows, cast_shadows
from masthead.perception.lidar.water import Water

_SCATTERED_RANGE_M = 30.0  # A Mid-360 sees a white wall much further than this, but not a dark buoy.
_MIN_RETURNS, _RECENT_SCANS = 10, 10
_BRIDGE_DEPTH = 2.0  # in smallest obstacles: a deck with its railing
_UPRIGHT_COS = math.cos(math.radians(20))
_SHORT_REACH_M, _WIDE_RING_M = 20.0, 7.0
_DECLARE = "declare its model, or its fov_deg, vertical_fov_deg and resolution_deg"


class BeamCoverage:
    def __init__(
        self, sensor: Sensor, pattern: Pattern, hull_boxes_m: Floats32, obstacle_m: float, air_draught_m: float | None
    ) -> None:
        self._has_height = sensor.position_m is not None
        self._pattern, self._obstacle_m, self._air_draught_m = pattern, obstacle_m, air_draught_m
        self._body_from_housing = sensor.body_from_housing
        # A mast nearer than the LiDAR's minimum range blocks beams and gives no returns.
        self._behind_hull = directions_into(hull_boxes_m, self._body_from_housing)
        self._recent_counts: deque[int] = deque(maxlen=_RECENT_SCANS)
        self._layout_key: object = None

    def beams(
        self,
        levelled: Levelled,
        water: Water,
        returns: Returns,
        is_clutter: Flags,
        is_solid: Flags,
        shoal: Ints,
        is_unswept: Flags,
    ) -> tuple[Beams | None, str]:
        """The scan's beams, or None if they can show nothing. With them, what most limits the water that they free."""
        scan, pattern, obstacle_m = levelled.scan, self._pattern, self._obstacle_m
        self._recent_counts.append(pattern.far_count)
        sees = pattern.far_count > 0 and sum(self._recent_counts) >= _MIN_RETURNS
        if not self._has_height:
            return None, ""
        if pattern.far_count < _MIN_RETURNS <= pattern.window_count:
            return None, "its returns come only from its own window; clean or uncover it"
        if water.margin_m >= obstacle_m:
            return None, f"returns under {water.margin_m:.2f} m count as water; raise smallest_obstacle_m above that"

        layout, is_known = self._layout(returns), pattern.has_rows or pattern.beams_per_deg2 > 0
        if np.count_nonzero(is_unswept):
            layout = layout._replace(open_directions=layout.open_directions & ~is_unswept)
        reach_m, limit = self._reach(layout, water, sees=sees and is_known)
        if not pattern.sheet.fov_deg or (pattern.has_rows and not pattern.sheet.vertical_fov_deg):
            limit = f"only the beams that have returned count; {_DECLARE}"
        if not is_known:
            limit = f"too few returns have come to learn its pattern; {_DECLARE}"
        if not sees:
            limit = "nothing is in range, so its water is only likely; it is free where a camera or radar agrees"
        housing_from_world = self._body_from_housing.rotation.T.dot(scan.world_from_body.rotation.T)
        shoal_m = gather(scan.points_m, shoal)
        beams = Beams(
            housing_from_world,
            layout,
            PendingShadows(partial(cast_shadows, returns.points_m, is_clutter, is_solid, shoal_m, levelled.smear)),
            Surface(water.plane, float(water.margin_m), 2 * water.sigma_rad, float(water.measured_to_m)),
            pattern.sheet.range_m or (_SCATTERED_RANGE_M if layout.scattered else DEFAULT_RANGE_M),
            reach_m,
            math.inf if layout.scattered else _BRIDGE_DEPTH * obstacle_m / pattern.spacing.vertical_rad,
            self._overhang(layout, returns, is_clutter, -water.plane[2], housing_from_world[2, 2]),
            silent=not (sees and is_known),
            stacks=levelled.stacked.stacks,
        )
        return beams, limit

    def _layout(self, returns: Returns) -> BeamLayout:
        pattern = self._pattern
        key = pattern.azimuths.tobytes(), pattern.elevations.tobytes(), pattern.has_rows, pattern.beams_per_deg2
        if key != self._layout_key:
            self._layout_key, self._cached_layout = key, lay_out(pattern, self._behind_hull)
        if not returns.hull_polar.size:
            return self._cached_layout
        open_directions = self._cached_layout.open_directions.copy()
        half_row_deg = math.ceil(math.degrees(pattern.spacing.vertical_rad) / 2)
        _block_directions(open_directions, returns.hull_polar, half_row_deg)
        return self._cached_layout._replace(open_directions=open_directions)

    def _reach(self, layout: BeamLayout, water: Water, *, sees: bool) -> tuple[float, str]:
        """How far the smallest obstacle would be hit. If that is not far, or only begins far out, also why."""
        pattern, obstacle_m = self._pattern, self._obstacle_m
        usual_m = _SCATTERED_RANGE_M if layout.scattered else DEFAULT_RANGE_M
        reach_m, cause = min(
            (pattern.sheet.range_m, "that is its range_m")
            if pattern.sheet.range_m
            else (
                min(pattern.furthest_m, usual_m) if sees else usual_m,
                "no return came from further; declare range_m",
            ),
            (
                math.inf if layout.scattered else obstacle_m / pattern.spacing.horizontal_rad,
                "its columns are too sparse",
            ),
            (
                obstacle_m / (2 * water.sigma_rad),
                "roll and pitch are too uncertain; use an IMU that gives an orientation",
            ),
        )
        if reach_m < _SHORT_REACH_M:
            return reach_m, f"it frees water only within {reach_m:.0f} m: {cause}"
        mounted_up = self._body_from_housing.rotation[2, 2]
        down_slope, above_m = (
            -layout.lowest_slope if mounted_up > 0 else layout.highest_slope,
            -water.plane[2] - obstacle_m,
        )
        if abs(mounted_up) > 0.999 and above_m > _WIDE_RING_M * down_slope > 0:
            return reach_m, f"the water within {above_m / down_slope:.0f} m is under its lowest beam; mount it lower"
        return reach_m, ""

    def _overhang(
        self, layout: BeamLayout, returns: Returns, is_clutter: Flags, height_m: float, upright_cos: float
    ) -> Floats | None:
        """Whatever hangs above the highest beam must be held up by things that this beam hits."""
        if not (self._air_draught_m and self._pattern.azimuths.all() and upright_cos > _UPRIGHT_COS):
            return None
        top_rad = math.atan(layout.highest_slope) - 1.5 * self._pattern.spacing.vertical_rad
        points_m = returns.points_m[:, (returns.polar[1] > top_rad) & ~is_clutter]
        supports_m = np.ascontiguousarray(points_m[:2, points_m[2] < self._air_draught_m - height_m].T)
        return np.reshape(cv2.convexHull(supports_m) if len(supports_m) else [], (-1, 2)).astype(np.float64)


@kernel_no_alloc
def _block_directions(open_directions: Flags, polar: Floats32, rows: int) -> None:
    for i in range(polar.shape[1]):
        column = min(max(int(math.degrees(polar[0, i]) + 180), 0), 359)
        row = int(math.degrees(polar[1, i]) + 90)
        for each in range(max(row - rows, 0), min(row + rows + 1, len(open_directions))):
            open_directions[each, column] = False
