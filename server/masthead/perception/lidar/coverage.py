"""Finds where a scan shows free space. Calm water gives no returns, so this is inferred from the beams' paths."""

import math

import numpy as np
from scipy.ndimage import binary_dilation, maximum_filter1d, minimum_filter1d

from masthead.geometry import Flags, Floats32, Ints, Pose
from masthead.jit import kernel
from masthead.messages import Sensor
from masthead.perception.coverage import Beams
from masthead.perception.kernels import f32, fast_min, u32
from masthead.perception.lidar.levelling import LevelledScan
from masthead.perception.lidar.pattern import ELEVATION_BINS, Pattern
from masthead.perception.lidar.returns import SECTORS, Returns, gather, sectors_of
from masthead.perception.lidar.water import Water

_DEFAULT_RANGE_M = 50.0
_SWEEP_MARGIN_DEG = 3  # the view's edges are swept first and last, while the boat turns
_SHORE_MARGIN_M = 0.5  # a sloping shore begins before its first return that stands clear of the water


class BeamCoverage:
    def __init__(self, sensor: Sensor, hull_boxes_m: Floats32, smallest_obstacle_m: float) -> None:
        self._sensor = sensor
        self._smallest_obstacle_m = smallest_obstacle_m
        self._body_from_housing = sensor.body_from_housing
        # A mast nearer than the LiDAR's minimum range blocks beams and gives no returns.
        self._behind_boxes = _directions_into(hull_boxes_m, self._body_from_housing)
        self._cache_key: object = None

    def beams(
        self, scan: LevelledScan, pattern: Pattern, water: Water, returns: Returns, labels: Ints, shoal: Ints
    ) -> Beams | None:
        """Where the scan's beams travelled without a return. None if the scan cannot show any cell to be free."""
        if self._sensor.position_m is None or not pattern.has_returns:
            return None
        window_m = self._smallest_obstacle_m - water.margin_m
        reach_m = min(
            self._sensor.range_m or min(pattern.furthest_m, _DEFAULT_RANGE_M),
            self._smallest_obstacle_m / pattern.spacing.horizontal_rad,
            self._smallest_obstacle_m / (2 * water.sigma_rad),
        )
        if window_m <= 0 or not pattern.regular:
            return None
        open_directions, miss_rad = self._tables(pattern, water.sigma_rad)
        if returns.hull_polar.size:
            open_directions = open_directions.copy()
            _block_directions(
                open_directions, returns.hull_polar, math.ceil(math.degrees(pattern.spacing.vertical_rad) / 2)
            )
        clear_range_m = np.full(SECTORS, reach_m + _SHORE_MARGIN_M, np.float32)
        _shadow(clear_range_m, returns.points_m, returns.sectors, labels)
        if len(shoal):
            shoal_m = gather(scan.points_m, shoal)
            _shadow(clear_range_m, shoal_m, sectors_of(shoal_m), shoal)
        return Beams(
            housing_from_world=self._body_from_housing.rotation.T @ scan.world_from_body.rotation.T,
            water_z_m=water.plane,
            water_margin_m=water.margin_m,
            clear_range_m=np.maximum(clear_range_m - f32(_SHORE_MARGIN_M), f32(0)),
            miss_rad=miss_rad,
            open_directions=open_directions,
        )

    def _tables(self, pattern: Pattern, sigma_rad: float) -> tuple[Flags, Floats32]:
        """The open directions and the beams' worst miss. They change only while the pattern is being learnt."""
        if (key := (pattern.azimuths.tobytes(), pattern.elevations.tobytes(), sigma_rad)) != self._cache_key:
            swept = minimum_filter1d(pattern.azimuths, 2 * _SWEEP_MARGIN_DEG + 1, mode="wrap")
            self._cache_key, self._cached_tables = (
                key,
                (swept[None, :] & ~self._behind_boxes, _worst_miss_rad(pattern, sigma_rad)),
            )
        return self._cached_tables


def _worst_miss_rad(pattern: Pattern, sigma_rad: float) -> Floats32:
    """For each elevation, the angle to the nearest beam, at the worst attitude error within two sigma."""
    bin_rad = math.pi / ELEVATION_BINS
    miss_rad = _bins_to_nearest(pattern.elevations) * f32(bin_rad)
    worst_rad: Floats32 = maximum_filter1d(miss_rad, 2 * math.ceil(2 * sigma_rad / bin_rad) + 1)
    return worst_rad


def _directions_into(boxes_m: Floats32, body_from_housing: Pose) -> Flags:
    """The directions that the hull's boxes block, as (180, 360) degrees.

    A box that contains the scanner blocks nothing here. Its returns block their own directions instead.
    """
    elevation, azimuth = np.radians(np.mgrid[-89.5:90, -179.5:180])
    rays = np.stack([np.cos(elevation) * np.cos(azimuth), np.cos(elevation) * np.sin(azimuth), np.sin(elevation)])
    blocked = np.zeros((180, 360), np.bool_)
    if not len(boxes_m):
        return blocked
    rays = np.tensordot(body_from_housing.rotation, rays, 1) + 1e-12
    for corners_m in boxes_m.reshape(-1, 2, 3) - body_from_housing.translation_m:
        crossings = corners_m[:, :, None, None] / rays
        entry, leaving = crossings.min(axis=0).max(axis=0), crossings.max(axis=0).min(axis=0)
        blocked |= (entry > 1e-3) & (entry < leaving)
    grown: Flags = binary_dilation(blocked)
    return grown


@kernel
def _bins_to_nearest(flags: Flags) -> Floats32:
    distances = np.empty(len(flags), np.float32)
    run = len(flags)
    for k in range(len(flags)):
        run = 0 if flags[k] else run + 1
        distances[k] = run
    for k in range(len(flags) - 2, -1, -1):
        distances[k] = min(distances[k], distances[k + 1] + 1)
    return distances


@kernel
def _block_directions(open_directions: Flags, polar: Floats32, rows: int) -> None:
    for i in range(polar.shape[1]):
        column = min(max(int(math.degrees(polar[0, i]) + 180), 0), 359)
        row = int(math.degrees(polar[1, i]) + 90)
        open_directions[max(row - rows, 0) : row + rows + 1, column] = False


@kernel
def _shadow(clear_range: Floats32, points: Floats32, sectors: Ints, labels: Ints) -> None:
    """Limits each sector's clear range to its nearest return. Clutter, whose label is negative, hides nothing."""
    min_range2 = np.full(len(clear_range), np.inf, f32)
    for i in range(len(sectors)):
        if labels[i] >= 0:
            min_range2[u32(sectors[i])] = fast_min(points[0, i] ** 2 + points[1, i] ** 2, min_range2[u32(sectors[i])])
    for sector in range(len(min_range2)):
        clear_range[sector] = min(clear_range[sector], np.sqrt(min_range2[sector]))
