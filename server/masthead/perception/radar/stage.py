"""Processes one radar's scan: removes own motion from the Doppler, clusters the returns, and flags clutter."""

import math
from collections import deque

import numpy as np
from scipy.spatial import KDTree

from masthead.geometry import Flags, Floats, Floats32, Ints, Pose
from masthead.messages import RadarScan, Rig
from masthead.perception.coverage import Coverage, Sector
from masthead.perception.measurements import UNDER_WAY_MPS, Measurements, SensorOutput, Shape, Viewpoint, observe
from masthead.perception.ownship import Motion
from masthead.perception.proximity import ProximityGrid
from masthead.perception.radar.multipath import doubled_echoes
from masthead.perception.radar.parts import cut_bays
from masthead.perception.shapes import fit_shapes

_RANGE_SIGMA_M = 0.3
_BEARING_SIGMA_DEG = 1.0
_RANGES_M = (0.05, 20_000.0)
_MAX_DOPPLER_MPS = 200.0
_DOPPLER_GAP_MPS = 1.0  # neighbours that differ by more are separate objects
_SEA_CLUTTER_RANGE_M = 40.0  # further out the beam grazes the waves, and a lone return is worth keeping
_WEAK_DB = 3.0  # below the median power of the returns that are not alone in their cluster
_RECURRENCE_M, _RECURRENCE_SCANS = 1.0, 2
_MULTIPATH_EXISTENCE = 0.05
_SMALL_OBSTACLE_RANGE_M = 40.0  # unless the rig gives a range; a radar sees a ship much further than a buoy
_MAX_SILENCE_S = 2.0
_FOV_MARGIN_RAD = math.radians(5)  # the beam is weak at its edges


class RadarStage:
    """Turns one radar's scans into measurements and coverage.

    Heights are not used: on real boats they scatter by ten metres, and weak echoes overlap clutter.
    """

    def __init__(self, name: str, rig: Rig) -> None:
        self._name = name
        self._sensor = rig.sensors[name]
        self._body_from_sensor = self._sensor.body_from_sensor
        self._hull = rig.hull
        self._grid = ProximityGrid(near_m=0.8, growth_m=0.04, max_range_m=_RANGES_M[1])
        self._recent_m: deque[Floats] = deque(maxlen=_RECURRENCE_SCANS)
        self._last_return_s = -math.inf
        self._observed_span_rad, self._observed_range_m = (math.inf, -math.inf), 0.0

    def measure(self, scan: RadarScan, motion: Motion) -> SensorOutput:
        time_s = motion.seconds(scan.stamp_ns)
        world_from_sensor = motion.pose_at(time_s) @ self._body_from_sensor
        viewpoint = Viewpoint(
            self._name,
            time_s,
            world_from_sensor.translation_m[:2],
            world_from_sensor.translation_m[2],
            self._sensor.range_sigma_m or _RANGE_SIGMA_M,
            math.radians(self._sensor.angle_sigma_deg or _BEARING_SIGMA_DEG),
        )
        usable = self._usable(scan)
        offsets_m = world_from_sensor.rotation @ scan.xyz_m[usable].T
        points_m = np.ascontiguousarray(offsets_m, np.float32)
        power_db = np.zeros(len(points_m[0])) if scan.power_db is None else np.nan_to_num(scan.power_db[usable])
        doppler_mps = np.full(len(power_db), np.nan) if scan.doppler_mps is None else scan.doppler_mps[usable]
        doppler_mps = np.where(np.abs(doppler_mps) < _MAX_DOPPLER_MPS, doppler_mps, np.nan)
        doppler_mps = -doppler_mps if self._sensor.invert_doppler else doppler_mps
        own_mps = motion.velocity_at(time_s, self._body_from_sensor.translation_m)
        closing_mps = np.nan if own_mps is None else own_mps @ offsets_m / np.linalg.norm(offsets_m, axis=0)

        labels = _split_by_doppler(self._grid.label(self._grid.cells(points_m))[0], doppler_mps)
        is_lone = np.bincount(labels)[labels] == 1
        is_new = self._find_new(points_m, is_lone, viewpoint)
        is_clutter = _sea_clutter(points_m, is_lone, power_db) & is_new
        is_doubtful = is_new & (len(self._recent_m) > 1)
        labels[~is_clutter] = np.unique(labels[~is_clutter], return_inverse=True)[1]
        labels[is_clutter] = -1

        is_still = ~(np.abs(_means(labels, doppler_mps + closing_mps)) > UNDER_WAY_MPS)
        whole_lengths_m = cut_bays(points_m, labels, is_still, viewpoint.bearing_sigma_rad)
        shapes = fit_shapes(points_m, labels, len(whole_lengths_m))
        is_multipath = doubled_echoes(shapes.boxes, _means(labels, doppler_mps), _means(labels, power_db))
        existence = np.where(is_multipath, _MULTIPATH_EXISTENCE, 0.85 * shapes.point_count / (shapes.point_count + 2))
        speeds_mps = _means(labels, doppler_mps + closing_mps)
        observations = observe(
            viewpoint, Shape.CLUSTER, shapes, existence, radial_speeds_mps=speeds_mps, whole_lengths_m=whole_lengths_m
        )
        sector = self._sector(scan.xyz_m[usable], time_s, motion.pose_at(time_s) @ self._sensor.body_from_housing)
        # A false alarm or a double echo keeps its detection, since it may be real, but occupies no cell.
        is_doubtful |= np.append(is_multipath, True)[labels]
        return SensorOutput(
            Measurements(viewpoint, observations, points_m, is_doubtful),
            Coverage(self._name, time_s, viewpoint.position_m, sector),
        )

    def _sector(self, xyz_m: Floats32, time_s: float, world_from_housing: Pose) -> Sector:
        """The field of view, from the rig or else from the returns so far."""
        if len(xyz_m):
            self._last_return_s = time_s
            x_m, y_m, _ = self._sensor.housing_from_sensor.rotation @ xyz_m.T
            azimuths_rad = np.arctan2(y_m, x_m)
            self._observed_span_rad = (
                min(self._observed_span_rad[0], azimuths_rad.min()),
                max(self._observed_span_rad[1], azimuths_rad.max()),
            )
            self._observed_range_m = max(self._observed_range_m, np.hypot(x_m, y_m).max())
        right_rad, left_rad = self._observed_span_rad if self._observed_range_m else (0.0, 0.0)
        if self._sensor.fov_deg:
            right_rad, left_rad = np.radians([-self._sensor.fov_deg / 2, self._sensor.fov_deg / 2])
        range_m = self._sensor.range_m or min(self._observed_range_m, _SMALL_OBSTACLE_RANGE_M)
        upright = math.copysign(1, world_from_housing.rotation[2, 2])
        return Sector(
            world_from_housing.yaw_rad + upright * (left_rad + right_rad) / 2,
            max((left_rad - right_rad) / 2 - _FOV_MARGIN_RAD, 0.0),
            small_obstacle_range_m=range_m,
            silent=time_s - self._last_return_s >= _MAX_SILENCE_S,
        )

    def _usable(self, scan: RadarScan) -> Flags:
        largest_m = np.abs(scan.xyz_m).max(axis=1)
        usable: Flags = (largest_m > _RANGES_M[0]) & (largest_m < _RANGES_M[1])  # NaN fails both
        for box in self._hull:
            in_body_m = self._body_from_sensor.apply(scan.xyz_m[usable])
            usable[usable] = ~np.all((in_body_m >= box.min_m) & (in_body_m <= box.max_m), axis=1)
        return usable

    def _find_new(self, points_m: Floats32, is_lone: Flags, viewpoint: Viewpoint) -> Flags:
        """Flags the lone returns that the last scans had none near."""
        in_world_m = points_m[:2].T + viewpoint.position_m
        earlier_m = np.vstack([np.empty((0, 2)), *self._recent_m])
        self._recent_m.append(in_world_m)
        reach_m = np.maximum(_RECURRENCE_M, viewpoint.bearing_sigma_rad * np.hypot(points_m[0], points_m[1]))
        is_new = is_lone.copy()
        is_new[is_lone] = KDTree(earlier_m, balanced_tree=False).query(in_world_m[is_lone])[0] > reach_m[is_lone]
        return is_new


def _sea_clutter(points_m: Floats32, is_lone: Flags, power_db: Floats) -> Flags:
    """Flags returns that are alone, weak and near. So is a small buoy's, but that recurs."""
    clutter: Flags = is_lone & (np.hypot(points_m[0], points_m[1]) < _SEA_CLUTTER_RANGE_M)
    if clutter.any():
        clutter &= power_db < np.median(power_db if is_lone.all() else power_db[~is_lone]) - _WEAK_DB
    return clutter


def _split_by_doppler(labels: Ints, doppler_mps: Floats) -> Ints:
    """Splits clusters at gaps in Doppler. A point with no Doppler sorts last, and stays with its neighbours."""
    order = np.lexsort((doppler_mps, labels))
    starts = (np.diff(labels[order], prepend=-1) > 0) | (np.diff(doppler_mps[order], prepend=0) > _DOPPLER_GAP_MPS)
    split = np.empty_like(labels)
    split[order] = np.cumsum(starts) - 1
    return split


def _means(labels: Ints, values: Floats) -> Floats:
    """For each label, the mean of its finite values, or NaN."""
    known = (labels >= 0) & np.isfinite(values)
    size = labels.max(initial=-1) + 1
    counts = np.bincount(labels[known], minlength=size)
    return np.bincount(labels[known], values[known], size) / np.where(counts, counts, np.nan)
