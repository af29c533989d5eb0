"""The water mask by azimuth and depression. Lens, roll and pitch are undone, so each column is one bearing."""

import math
from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from masthead.geometry import Flags, Floats, Floats32, Ints, Lens
from masthead.jit import kernel
from masthead.perception.camera.image_points import ImagePoints, sample
from masthead.perception.camera.view import View

COLUMNS = 128
_ROWS = 160
_KNOTS = 48, 16  # the lens is smooth, so only these directions are projected
_STEEPEST_RAD = math.radians(60)
_MAX_RUNS = 4  # per column
_SURELY_WATER = 0.8


@dataclass(frozen=True)
class Sectors:
    """COLUMNS equal sectors of azimuth, anticlockwise from world's x."""

    first_rad: float
    width_rad: float

    def place(self, azimuth_rad: Floats) -> Floats:
        """The position of each azimuth, in columns. Directions out of view are below 0, or COLUMNS and above."""
        half_rad = COLUMNS * self.width_rad / 2
        turned_rad: Floats = (azimuth_rad - self.first_rad - half_rad + math.pi) % math.tau - math.pi
        return (turned_rad + half_rad) / self.width_rad

    def azimuth_rad(self, place: Floats) -> Floats:
        return self.first_rad + place * self.width_rad


@dataclass(frozen=True, eq=False)
class WaterRuns:
    """The unbroken runs of water along each column, each from its near end to its far end."""

    sectors: Sectors
    column: Ints
    near: ImagePoints
    far: ImagePoints
    blocked: Flags
    """Whether the far end is a waterline or the horizon, and not just the edge of the view."""
    uncertain_slope: Floats
    """The downward slope of the ray to the furthest confident water, minus that of the ray to the far end."""


def find_water_runs(view: View, water: Floats32) -> WaterRuns:
    """Finds the runs in `water`, which is each cell's probability, or NaN where the own boat hides the water."""
    border = _border_rays(view.lens) @ view.world_from_camera.rotation.T
    axis = view.world_from_camera.rotation[:, 2]
    ahead_rad = math.atan2(axis[1], axis[0])
    turns_rad = (np.arctan2(border[:, 1], border[:, 0]) - ahead_rad + math.pi) % math.tau - math.pi
    border_rad = -np.arcsin(border[:, 2].clip(-1, 1))
    top_rad = max(-3 * view.attitude_sigma_rad - math.radians(3), border_rad.min())
    step_rad = max(min(border_rad.max(), _STEEPEST_RAD) - top_rad, 0.01) / _ROWS
    visible_rad = turns_rad[border_rad >= min(top_rad, border_rad.max())]
    sectors = Sectors(ahead_rad + visible_rad.min(), max(np.ptp(visible_rad), 0.01) / COLUMNS)

    pixels = _pixels(view, sectors, top_rad, step_rad)
    levelled = np.where(view.contains(pixels), sample(water, view, pixels), np.float32("nan"))
    column, blocked, rows = _runs(np.ascontiguousarray(levelled.T))
    near_rad, sure_rad, far_rad = top_rad + (rows.T + 0.5) * step_rad

    def points_at(depression_rad: Floats) -> ImagePoints:
        directions = _directions(sectors.azimuth_rad(column + 0.5), depression_rad)
        return ImagePoints(
            np.nan_to_num(view.project_directions(directions)), directions, np.ones(len(column), np.bool_)
        )

    return WaterRuns(
        sectors, column, points_at(near_rad), points_at(far_rad), blocked, np.tan(sure_rad) - np.tan(far_rad)
    )


@lru_cache(maxsize=64)
def _border_rays(lens: Lens) -> Floats:
    along = np.linspace(0, 1, 17)
    shares = np.vstack([np.column_stack([along, 0 * along + side])[:, ::order] for side in (0, 1) for order in (1, -1)])
    return lens.unproject(shares * (lens.width_px - 1, lens.height_px - 1))


def _directions(azimuth_rad: Floats, depression_rad: Floats) -> Floats:
    level = np.cos(depression_rad)
    axes = np.empty((3, *np.broadcast_shapes(azimuth_rad.shape, depression_rad.shape)))
    axes[0], axes[1], axes[2] = level * np.cos(azimuth_rad), level * np.sin(azimuth_rad), -np.sin(depression_rad)
    return axes.reshape(3, -1).T


def _pixels(view: View, sectors: Sectors, top_rad: float, step_rad: float) -> Floats:
    """The image pixel of each cell, (rows, columns, 2). It is far outside the image where the lens cannot see."""
    across, down = np.linspace(0.5, COLUMNS - 0.5, _KNOTS[0]), np.linspace(0.5, _ROWS - 0.5, _KNOTS[1])
    knots = view.project_directions(_directions(sectors.azimuth_rad(across), top_rad + step_rad * down[:, None]))
    knots = np.fmax(knots, -1e7).astype(np.float32).reshape(_KNOTS[1], _KNOTS[0], 2)
    spread = np.array([[(_KNOTS[0] - 1) / (COLUMNS - 1), 0, 0], [0, (_KNOTS[1] - 1) / (_ROWS - 1), 0]])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(knots, spread, (COLUMNS, _ROWS), flags=flags, borderMode=cv2.BORDER_REPLICATE)


@kernel
def _runs(water: Floats32) -> tuple[Ints, Flags, Floats]:
    """Returns each run's column, whether it is blocked, and its near, last confident and far rows.

    `water` is (columns, rows).
    """
    capacity = len(water) * _MAX_RUNS
    columns, blocked, ends = np.empty(capacity, np.int64), np.empty(capacity, np.bool_), np.empty((capacity, 3))
    count = 0
    for column in range(len(water)):
        row, found = water.shape[1] - 1, 0
        while row >= 0 and found < _MAX_RUNS:
            near = row
            while row >= 0 and 0.5 < water[column, row] <= _SURELY_WATER:  # the blurred edge of what lies nearer
                row -= 1
            sure = near if near - row > 2 else row
            while sure == row and row >= 0 and water[column, row] > _SURELY_WATER:
                sure = row = row - 1
            while row >= 0 and water[column, row] > 0.5:
                row -= 1
            if row < near:
                blocked[count] = row >= 0 and water[column, row] <= 0.5
                far = row + 1.0
                if blocked[count]:
                    far -= (water[column, row + 1] - 0.5) / (water[column, row + 1] - water[column, row])
                columns[count], ends[count, 0], ends[count, 1], ends[count, 2] = column, near, min(sure + 1, near), far
                count, found = count + 1, found + 1
            row -= 1
    return columns[:count], blocked[:count], ends[:count]
