"""Finds the boat's position from the things round it, while the receiver gives none or may be frozen.

The gyro gives the heading, so only a shift in the plane is sought. That takes about a millisecond.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import fclusterdata
from scipy.spatial import KDTree

from masthead.geometry import Floats
from masthead.perception.measurements import Measurements
from masthead.perception.ownship import Motion, Odometry
from masthead.perception.ownship.receiver import UNDER_WAY_MPS

_KEYFRAME_S = 3.0
_CELL_M, _MAX_RANGE_M, _MAX_RETURNS, _MAX_POINTS = 0.25, 60.0, 20_000, 400
_LEVEL_M, _CEILING_M, _CEILING_RANGE_M = 0.02, 0.2, 25.0  # Further off, a wall too gives one return for each cell.
_NEIGHBOURS, _LINE_SHARE = 6, 0.1  # Points lie on a line if their variance across it is under this share.
_GATES_M = (1.5, 0.8, 0.5, 0.3, 0.3, 0.3)
_MIN_INLIER_SHARE = 0.6
_MIN_SUPPORT, _MIN_SUPPORT_SHARE = 4.0, 0.015  # in points, along the direction that is fixed least well
_MOST_EMPTY_RAD, _MOST_EMPTY_AT_REST_RAD = np.radians([320, 175])  # One vessel lies all to one side.
_SAME_THING_M = 3.0
_MIN_DOPPLERS, _DOPPLER_GATES_MPS, _MIN_DOPPLER_SUPPORT = 4, (np.inf, 1.0, 0.4, 0.3), 0.3


class _Shift(NamedTuple):
    time_s: float
    by_m: Floats
    empty_rad: float
    """The widest arc that holds none of the things that gave it. A full turn, if it rests on what may be one vessel."""


class _Outline:
    """A dense scan's solid returns, from above. Nothing is worked out until it is used."""

    def __init__(self, scan: Measurements) -> None:
        self.scan, self.shift_m = scan, np.zeros(2)

    @cached_property
    def points_m(self) -> Floats:
        """In world, one for each cell."""
        stride = 1 + 2 * (len(self.scan.is_solid) // (2 * _MAX_RETURNS))
        returns_m = self.scan.returns_m[:, ::stride][:, self.scan.is_solid[::stride]]
        x_m, y_m, z_m = returns_m[:, np.hypot(returns_m[0], returns_m[1]) < _MAX_RANGE_M]
        _, cells, counts = np.unique(x_m // _CELL_M * 1000 + y_m // _CELL_M, return_inverse=True, return_counts=True)
        means_m = np.column_stack([np.bincount(cells, each) / counts for each in (x_m, y_m)])
        lowest_m = np.full(len(counts), np.inf)
        np.minimum.at(lowest_m, cells, z_m)
        # The scan lines on a bridge's underside go along with the boat, and would show it at rest.
        is_level = np.bincount(cells, z_m) / counts - lowest_m < _LEVEL_M
        is_ceiling = is_level & (lowest_m > _CEILING_M) & (np.hypot(*means_m.T) < _CEILING_RANGE_M)
        in_world_m: Floats = means_m[~is_ceiling] + self.scan.viewpoint.position_m
        return in_world_m

    @cached_property
    def tree(self) -> KDTree:
        return KDTree(self.points_m)

    @cached_property
    def weights(self) -> Floats:
        """(n, 2, 2): the directions in which each point fixes a position. A wall does not, along its length."""
        _, nearest = self.tree.query(self.points_m, _NEIGHBOURS)
        offsets_m = self.points_m[nearest] - self.points_m[nearest].mean(axis=1, keepdims=True)
        variances, axes = np.linalg.eigh(offsets_m.transpose(0, 2, 1) @ offsets_m)
        is_line = variances[:, 0] < _LINE_SHARE * variances[:, 1]
        return np.where(is_line[:, None, None], axes[:, :, :1] * axes[:, None, :, 0], np.eye(2) / 2)


class Odometer:
    def __init__(self) -> None:
        self._keyframe: _Outline | None = None
        self._shift_m = np.zeros(2)  # from where the receiver puts the boat, since `_since_s`
        self._since_s = self._last_s = 0.0

    def update(self, motion: Motion, measurements: Sequence[Measurements], *, same_world: bool) -> Odometry | None:
        scans = [each for each in measurements if each.dense]
        if not (same_world and motion.antenna_at):
            self._keyframe = None
        if not (same_world and motion.antenna_at and motion.needs_odometry):
            self._keyframe = _Outline(scans[0]) if scans else self._keyframe
            self._shift_m, self._since_s, self._last_s = np.zeros(2), motion.time_s, motion.time_s
            return None

        if motion.is_dead_reckoning:  # The position has taken the last shift in.
            self._shift_m = np.zeros(2)
        shifts = filter(None, [self._by_registration(scans, motion), self._by_doppler(measurements)])
        odometry = None
        if found := min(shifts, key=lambda each: each.empty_rad > _MOST_EMPTY_RAD, default=None):
            self._last_s, self._shift_m = found.time_s, found.by_m
            velocity_mps = motion.antenna_velocity_mps
            is_under_way = velocity_mps is not None and np.hypot(*velocity_mps) > UNDER_WAY_MPS
            most_rad = _MOST_EMPTY_RAD if is_under_way or motion.is_dead_reckoning else _MOST_EMPTY_AT_REST_RAD
            antenna_m = motion.antenna_at(np.array([found.time_s]))[:, 0] + found.by_m
            odometry = Odometry(found.time_s, antenna_m, bool(found.empty_rad < most_rad))
            if motion.is_dead_reckoning and not odometry.is_sure:
                self._shift_m = np.zeros(2)
        if motion.time_s - self._since_s > _KEYFRAME_S:  # So that errors do not add up while the boat truly lies still.
            self._shift_m, self._since_s = np.zeros(2), motion.time_s
        return odometry

    def _by_registration(self, scans: Sequence[Measurements], motion: Motion) -> _Shift | None:
        keyframe = self._keyframe
        sensor = keyframe.scan.viewpoint.sensor if keyframe else None
        if not (scan := next((each for each in scans if sensor in (None, each.viewpoint.sensor)), None)):
            return None
        outline = _Outline(scan)
        shift = _register(outline, keyframe, self._shift_m - keyframe.shift_m) if keyframe else None
        if keyframe is None or motion.time_s - self._since_s > _KEYFRAME_S:
            self._keyframe = outline
            if shift and shift.empty_rad < _MOST_EMPTY_RAD and motion.is_dead_reckoning:
                outline.shift_m = shift.by_m
        return shift

    def _by_doppler(self, measurements: Sequence[Measurements]) -> _Shift | None:
        """Most things stand still. What Doppler they still have is the error of the boat's own velocity."""
        for scan in reversed(measurements):
            timed = [each for each in scan.observations if each.radial_speed_mps is not None]
            if len(timed) < _MIN_DOPPLERS or scan.viewpoint.time_s <= self._last_s:
                continue
            offsets_m = np.array([each.box[:2] for each in timed]) - scan.viewpoint.position_m
            rays = offsets_m / np.maximum(np.linalg.norm(offsets_m, axis=1, keepdims=True), 1e-6)
            speeds_mps, error_mps = np.array([each.radial_speed_mps for each in timed]), np.zeros(2)
            for gate_mps in _DOPPLER_GATES_MPS:
                still = np.abs(speeds_mps + rays @ error_mps) < gate_mps
                error_mps = -np.linalg.lstsq(rays[still], speeds_mps[still], rcond=None)[0]
            support = np.linalg.eigvalsh(rays[still].T @ rays[still])[0]
            if still.sum() >= max(_MIN_DOPPLERS, _MIN_INLIER_SHARE * len(timed)) and support > _MIN_DOPPLER_SUPPORT:
                time_s = scan.viewpoint.time_s
                return _Shift(time_s, self._shift_m + error_mps * (time_s - self._last_s), _widest_gap_rad(rays[still]))
        return None


def _register(scan: _Outline, keyframe: _Outline, shift_m: Floats) -> _Shift | None:
    """The shift that lays the scan on the keyframe, by point-to-line ICP. None unless that fixes both axes."""
    points_m = scan.points_m[:: 1 + len(scan.points_m) // _MAX_POINTS]
    if min(len(points_m), len(keyframe.points_m)) < _NEIGHBOURS:
        return None
    for gate_m in _GATES_M:
        distances_m, nearest = keyframe.tree.query(points_m + shift_m, distance_upper_bound=gate_m)
        matched = np.isfinite(distances_m)
        weights, gaps_m = keyframe.weights[nearest[matched]], keyframe.points_m[nearest[matched]] - points_m[matched]
        information = weights.sum(axis=0)
        shift_m = shift_m + np.linalg.solve(information + np.eye(2), np.einsum("nij,nj->i", weights, gaps_m - shift_m))
    if not _fixes_both_axes(information) or matched.mean() <= _MIN_INLIER_SHARE:
        return None
    viewpoint = scan.scan.viewpoint
    offsets_m = points_m[matched] - viewpoint.position_m
    empty_rad = 2 * np.pi if _rests_on_one_vessel(offsets_m, weights) else _widest_gap_rad(offsets_m)
    return _Shift(viewpoint.time_s, shift_m + keyframe.shift_m, empty_rad)


def _fixes_both_axes(information: Floats) -> bool:
    least, most = np.linalg.eigvalsh(information)
    return bool(least > max(_MIN_SUPPORT, _MIN_SUPPORT_SHARE * most))


def _rests_on_one_vessel(offsets_m: Floats, weights: Floats) -> bool:
    """Whether one thing that lies all to one side fixes an axis, as a passing boat does along a bare wall."""
    things = fclusterdata(offsets_m, _SAME_THING_M, "distance")
    return any(
        not _fixes_both_axes(weights[things != each].sum(axis=0)) and _widest_gap_rad(offsets_m[things == each]) > np.pi
        for each in np.unique(things)
    )


def _widest_gap_rad(offsets_m: Floats) -> float:
    azimuths_rad = np.sort(np.arctan2(offsets_m[:, 1], offsets_m[:, 0]))
    return float(np.diff(azimuths_rad, append=azimuths_rad[0] + 2 * np.pi).max())
