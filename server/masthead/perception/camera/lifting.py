"""Lifts the runs of water to their distances (Geo-RVF's Eq. 13), as a fan of cells for the grid to splat."""

import cmath
import math

import numpy as np

from masthead.geometry import Bytes, Flags, Floats, Ints
from masthead.jit import kernel
from masthead.perception.camera.depth import Depth
from masthead.perception.camera.panorama import COLUMNS
from masthead.perception.camera.view import View
from masthead.perception.config import PerceptionConfig
from masthead.perception.coverage import FAN_FREE, FAN_LIKELY, FAN_OCCUPIED, Coverage, Fan

_MAX_REACH_M = 150.0
_MAX_HALF_DEPTH_M = 1.5  # of an occupied band; the rest of a waterline's uncertainty is left unknown
_RESOLVED_SHARE = 0.012  # of the image's height: a smaller obstacle may not show in the mask
_RADAR_MARGIN_M = 1.5


def lift(view: View, depth: Depth, others: list[Coverage], config: PerceptionConfig) -> Fan:
    runs, step_m = depth.runs, config.grid_resolution_m
    near, far = depth.correction.inverse_range[depth.near], depth.correction.inverse_range[depth.far]
    distance_m, vision = far.distance_m(), depth.vision[depth.far]
    half_depth_m = np.clip(far.sigma_per_m * distance_m**2, step_m / 2, max(_MAX_HALF_DEPTH_M, step_m / 2))
    solid = runs.blocked & far.is_ranged
    # An anchor on the bank behind a buoy that gave no return would place the buoy too far away. So the bound from
    # vision alone applies too.
    bound_per_m = np.maximum(far.per_m + 3 * far.sigma_per_m, vision.per_m + 2 * vision.sigma_per_m)
    resolved_m = config.smallest_obstacle_m * view.lens.fy_px / (_RESOLVED_SHARE * view.lens.height_px)
    free_m = 1 / np.maximum(bound_per_m + runs.uncertain_slope / view.height_m, 1 / resolved_m)
    spans_m = [
        (near.distance_m(), np.minimum(far.distance_m(1.0), 2 * resolved_m)),
        (np.maximum(near.distance_m(-3.0), depth.vision[depth.near].distance_m(-2.0)), free_m),
        (np.where(solid, distance_m - half_depth_m, np.inf), distance_m + half_depth_m),
    ]
    steps = math.ceil(min(config.grid_size_m * math.sqrt(0.5), _MAX_REACH_M) / step_m)
    confirmed = _confirmed_by_radar(view, depth, others, (np.arange(steps) + 1) * step_m)
    # No water is free behind any box. Even a low-confidence box may be a kayak, and water is visible under a ship's
    # bow, where a mast would not pass.
    feet_m = depth.correction.inverse_range[depth.feet].distance_m(2.0)
    for (first, last), foot_m in zip(depth.box_columns.tolist(), feet_m.tolist(), strict=True):
        confirmed[max(first, 0) : max(last + 1, 0), int(foot_m / step_m) :] = False
    cells = _paint(runs.column, np.array(spans_m) / step_m, confirmed)
    return Fan(runs.sectors.first_rad, runs.sectors.width_rad, cells)


def _confirmed_by_radar(view: View, depth: Depth, others: list[Coverage], distances_m: Floats) -> Flags:
    """(COLUMNS, steps): cells that a radar just covered, nearer than any return on or beside their bearing."""
    camera_m, azimuths_rad = (
        view.world_from_camera.translation_m[:2],
        depth.runs.sectors.azimuth_rad(np.arange(COLUMNS) + 0.5),
    )
    covered = np.zeros((COLUMNS, len(distances_m)), np.bool_)
    for other in others:
        if (reach_m := (sector := other.sector).small_obstacle_range_m) and not sector.silent:
            offset_m = complex(*(camera_m - other.position_m)) * cmath.exp(-1j * sector.middle_rad)
            turned_rad, edge_cos = azimuths_rad - sector.middle_rad, math.cos(sector.half_width_rad)
            _cover(covered, turned_rad, distances_m, offset_m.real, offset_m.imag, edge_cos, float(reach_m))
    nearest_m = depth.returns.distance_m.min(axis=1)
    nearest_m = np.concatenate([nearest_m[:1], nearest_m, nearest_m[-1:]])
    nearest_m = np.minimum(np.minimum(nearest_m[:-2], nearest_m[2:]), nearest_m[1:-1])
    confirmed: Flags = covered & (distances_m < nearest_m[:, None] - _RADAR_MARGIN_M)
    return confirmed


@kernel
def _cover(
    covered: Flags, turns: Floats, distances: Floats, x0: float, y0: float, edge_cos: float, reach: float
) -> None:
    """Marks the cells that a radar covers. Coordinates are in the radar's frame, with the camera at (x0, y0)."""
    for column in range(len(turns)):
        cos, sin, line = math.cos(turns[column]), math.sin(turns[column]), covered[column]
        for step in range(len(distances)):
            x, y = x0 + cos * distances[step], y0 + sin * distances[step]
            line[step] |= (x > math.sqrt(x * x + y * y) * edge_cos) & (x * x + y * y < reach * reach)


@kernel
def _paint(columns: Ints, spans: Floats, confirmed: Flags) -> Bytes:
    """Fills the fan's cells from the runs.

    `spans` is (3, 2, runs), in steps: where each run is likely water, free if a radar confirms it, and occupied.
    """
    cells = np.zeros(confirmed.shape, np.uint8)
    steps = confirmed.shape[1]
    for kind, value in enumerate((FAN_LIKELY, FAN_FREE, FAN_OCCUPIED)):
        for index, column in enumerate(columns):
            start, stop = min(max(spans[kind, 0, index], 0), steps), min(spans[kind, 1, index], steps)
            if not start < stop:
                continue
            # Water gets only the steps that it fills completely. An obstacle gets every step that it touches.
            first, last = (int(start), math.ceil(stop)) if value == FAN_OCCUPIED else (math.ceil(start), int(stop))
            for step in range(first, last):
                if value != FAN_FREE or confirmed[column, step]:
                    cells[column, step] = value
    return cells
