"""Lifts the runs of water to their distances (Geo-RVF's Eq. 13), as a fan of cells for the grid to splat."""

import math

import numpy as np

from masthead.geometry import Bytes, Floats, Ints
from masthead.jit import kernel_no_alloc
from masthead.perception.camera.depth import Depth
from masthead.perception.camera.panorama import COLUMNS
from masthead.perception.camera.view import View
from masthead.perception.config import PerceptionConfig
from masthead.perception.coverage import FAN_FREE, FAN_LIKELY, FAN_OCCUPIED, Coverage, Fan
from masthead.perception.kernels import u32

_MAX_REACH_M = 150.0
_MAX_HALF_DEPTH_M = 1.5  # of an occupied band; the rest of a waterline's uncertainty is left unknown
_RESOLVED_SHARE = 0.012  # of the image's height: a smaller obstacle may not show in the mask
_RADAR_MARGIN_M = 1.5


def lift(view: View, depth: Depth, others: list[Coverage], config: PerceptionConfig) -> Fan:
    runs, step_m = depth.runs, config.grid_resolution_m
    near, far = depth.correction.inverse_range[depth.near], depth.correction.inverse_range[depth.far]
    distance_m, vision = far.distance_m(), depth.vision[depth.far]
    half_depth_m = np.maximum(np.minimum(far.sigma_per_m * distance_m**2, _MAX_HALF_DEPTH_M), step_m / 2)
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
    cells, middles_rad = np.zeros((COLUMNS, steps), np.uint8), runs.sectors.middles_rad
    radars = _radar_sectors(others, view.world_from_camera.translation_m[:2], step_m)
    _paint(runs.column, np.array(spans_m) / step_m, middles_rad, radars, _clear_steps(depth, step_m), cells)
    return Fan(runs.sectors.first_rad, runs.sectors.width_rad, cells)


def _radar_sectors(others: list[Coverage], camera_m: Floats, step_m: float) -> Floats:
    """A row for each radar that can confirm water: x, y, its axis's cosine and sine, its edge's cosine, and its reach.

    Lengths are in steps, from the camera.
    """
    rows = []
    for other in others:
        if (reach_m := (sector := other.sector).small_obstacle_range_m) and not sector.silent:
            axis = math.cos(sector.middle_rad), math.sin(sector.middle_rad)
            place = ((other.position_m - camera_m) / step_m).tolist()
            rows.append((*place, *axis, math.cos(sector.half_width_rad), reach_m / step_m))
    return np.array(rows).reshape(-1, 6)


def _clear_steps(depth: Depth, step_m: float) -> Floats:
    """For each column, how many steps lie before any box, and well before any return on or beside its bearing."""
    nearest_m = depth.returns.nearest_m
    nearest_m = np.concatenate([nearest_m[:1], nearest_m, nearest_m[-1:]])
    nearest_m = np.minimum(np.minimum(nearest_m[:-2], nearest_m[2:]), nearest_m[1:-1])
    before_returns = np.ceil((nearest_m - _RADAR_MARGIN_M).astype(np.float64) / step_m) - 1
    # No water is free behind any box. Even a low-confidence box may be a kayak, and water is visible under a ship's
    # bow, where a mast would not pass.
    feet = np.floor(depth.correction.inverse_range[depth.feet].distance_m(2.0) / step_m)
    columns = np.arange(COLUMNS)
    in_box = (depth.box_columns[:, :1] <= columns) & (columns <= depth.box_columns[:, 1:])
    steps: Floats = np.minimum(before_returns, np.where(in_box, feet[:, None], np.inf).min(axis=0, initial=np.inf))
    return steps


@kernel_no_alloc
def _paint(columns: Ints, spans: Floats, azimuths: Floats, radars: Floats, clear: Floats, cells: Bytes) -> None:
    """Fills the fan's cells from the runs.

    `spans` is (3, 2, runs), in steps: where each run is likely water, free if a radar confirms it, and occupied.
    """
    steps = float(cells.shape[1])
    for kind in range(3):
        for run in range(len(columns)):
            column, start, stop = columns[run], max(spans[kind, 0, run], 0.0), min(spans[kind, 1, run], steps)
            if not spans[kind, 0, run] < spans[kind, 1, run] or not start < stop:
                continue
            line = cells[column]
            # Water gets only the steps that it fills completely. An obstacle gets every step that it touches.
            if kind == 0:
                for step in range(math.ceil(start), int(stop)):
                    line[u32(step)] = FAN_LIKELY
            elif kind == 2:
                for step in range(int(start), math.ceil(stop)):
                    line[u32(step)] = FAN_OCCUPIED
            elif clear[column] > 0:
                cos, sin = math.cos(azimuths[column]), math.sin(azimuths[column])
                for radar in radars:
                    for step in range(math.ceil(start), int(min(stop, clear[column]))):
                        x, y = cos * (step + 1) - radar[0], sin * (step + 1) - radar[1]
                        distance = math.sqrt(x * x + y * y)
                        if (x * radar[2] + y * radar[3] > distance * radar[4]) & (distance < radar[5]):
                            line[u32(step)] = FAN_FREE
