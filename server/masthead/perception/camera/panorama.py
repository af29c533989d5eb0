"""The water mask by azimuth and depression. Lens, roll and pitch are undone, so each column is one bearing."""

import math
from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from masthead.geometry import Flags, Floats, Floats32, Ints, Lens
from masthead.jit import kernel_no_alloc
from masthead.perception.camera.image_points import ImagePoints, sample
from masthead.perception.camera.view import View

COLUMNS = 128
_ROWS = 160
_KNOTS = 48, 16  # the lens is smooth, so only these directions are projected
_KNOT_COLUMNS, _KNOT_ROWS = np.linspace(0.5, COLUMNS - 0.5, _KNOTS[0]), np.linspace(0.5, _ROWS - 0.5, _KNOTS[1])
_KNOTS_FROM_CELLS = np.array([[(_KNOTS[0] - 1) / (COLUMNS - 1), 0, 0], [0, (_KNOTS[1] - 1) / (_ROWS - 1), 0]])
_MIDDLES = np.arange(COLUMNS) + 0.5
_MOUNTING_ERROR_RAD = math.radians(3)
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

    @property
    def middles_rad(self) -> Floats:
        return self.azimuth_rad(_MIDDLES)


@dataclass(frozen=True, eq=False)
class WaterRuns:
    """The unbroken runs of water along each column, each from its near end to its far end."""

    sectors: Sectors
    column: Ints
    ends: ImagePoints
    """All the far ends, then all the near ends."""
    blocked: Flags
    """Whether the far end is a waterline or the horizon, and not just the edge of the view."""
    uncertain_slope: Floats
    """The downward slope of the ray to the furthest confident water, minus that of the ray to the far end."""


def find_water_runs(view: View, water: Floats32) -> WaterRuns:
    """Finds the runs in `water`, which is each cell's probability, or NaN where the own boat hides the water."""
    x, y, z = view.world_from_camera.rotation @ _border_rays(view.lens).T
    turns_rad = (np.arctan2(y, x) - (view.azimuth_rad - math.pi)) % math.tau - math.pi
    border_rad = -np.arctan2(z, np.hypot(x, y))
    lowest_rad = float(border_rad.max())
    top_rad = max(-3 * view.attitude_sigma_rad - _MOUNTING_ERROR_RAD, float(border_rad.min()))
    step_rad = max(min(lowest_rad, _STEEPEST_RAD) - top_rad, 0.01) / _ROWS
    visible_rad = turns_rad[border_rad >= min(top_rad, lowest_rad)].tolist()
    sectors = Sectors(view.azimuth_rad + min(visible_rad), max(max(visible_rad) - min(visible_rad), 0.01) / COLUMNS)

    levelled = sample(water, view, _pixels(view, sectors, top_rad, step_rad), nan_outside=True)
    capacity = COLUMNS * _MAX_RUNS
    column, blocked, rows = np.empty(capacity, np.int64), np.empty(capacity, np.bool_), np.empty((3, capacity))
    count = _find_runs(levelled, column, blocked, rows)
    depressions_rad = top_rad + (rows[:, :count] + 0.5) * step_rad
    directions = _directions(sectors.azimuth_rad(column[:count] + 0.5), depressions_rad[:2])
    pixels = view.project_directions(directions)
    pixels[np.isnan(pixels)] = 0
    far_slope, sure_slope = np.tan(depressions_rad[::2])
    return WaterRuns(
        sectors, column[:count], ImagePoints.of(pixels, directions), blocked[:count], sure_slope - far_slope
    )


@lru_cache(maxsize=64)
def _border_rays(lens: Lens) -> Floats:
    along = np.linspace(0, 1, 17)
    shares = np.vstack([np.column_stack([along, 0 * along + side])[:, ::order] for side in (0, 1) for order in (1, -1)])
    return lens.unproject(shares * (lens.width_px - 1, lens.height_px - 1))


def _directions(azimuth_rad: Floats, depression_rad: Floats) -> Floats:
    level = np.cos(depression_rad)
    axes = np.empty((3, *np.broadcast(azimuth_rad, depression_rad).shape))
    axes[0], axes[1], axes[2] = level * np.cos(azimuth_rad), level * np.sin(azimuth_rad), -np.sin(depression_rad)
    return axes.reshape(3, -1).T


def _pixels(view: View, sectors: Sectors, top_rad: float, step_rad: float) -> Floats:
    """The image pixel of each cell, (rows, columns, 2). It is far outside the image where the lens cannot see."""
    directions = _directions(sectors.azimuth_rad(_KNOT_COLUMNS), top_rad + step_rad * _KNOT_ROWS[:, None])
    knots = view.project_directions(directions)
    knots = np.fmax(knots, -1e7).astype(np.float32).reshape(_KNOTS[1], _KNOTS[0], 2)
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(knots, _KNOTS_FROM_CELLS, (COLUMNS, _ROWS), flags=flags, borderMode=cv2.BORDER_REPLICATE)


@kernel_no_alloc
def _find_runs(levelled: Floats32, columns: Ints, blocked: Flags, ends: Floats) -> int:
    """Writes each run's column, whether it is blocked, and its far, near and last confident rows. Returns how many."""
    count = 0
    for column in range(COLUMNS):
        water, row, found = levelled[:, column], _ROWS - 1, 0
        while row >= 0 and found < _MAX_RUNS:
            near = row
            while row >= 0 and 0.5 < water[row] <= _SURELY_WATER:  # the blurred edge of what lies nearer
                row -= 1
            sure = near if near - row > 2 else row
            while sure == row and row >= 0 and water[row] > _SURELY_WATER:
                sure = row = row - 1
            while row >= 0 and water[row] > 0.5:
                row -= 1
            if row < near:
                blocked[count] = row >= 0 and water[row] <= 0.5
                far = row + 1.0
                if blocked[count]:
                    far -= (water[row + 1] - 0.5) / (water[row + 1] - water[row])
                columns[count], ends[0, count], ends[1, count], ends[2, count] = column, far, near, min(sure + 1, near)
                count, found = count + 1, found + 1
            row -= 1
    return count
