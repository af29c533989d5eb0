"""Finds the boat's position from the things round it, while the receiver gives none or may be frozen.

The gyro gives the heading, so only a shift in the plane is sought. That takes about a millisecond.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from masthead.geometry import Floats
from masthead.perception.measurements import Measurements
from masthead.perception.ownship import Motion, Odometry

_KEYFRAME_S = 3.0
_CELL_M, _MAX_RANGE_M, _MAX_RETURNS, _MAX_POINTS = 0.25, 60.0, 20_000, 400
_NEIGHBOURS, _LINE_SHARE = 6, 0.1  # Points lie on a line if their variance across it is under this share.
_GATES_M = (1.5, 0.8, 0.5, 0.3, 0.3, 0.3)
_MIN_INLIER_SHARE = 0.6
_MIN_SUPPORT, _MIN_SUPPORT_SHARE = 4.0, 0.015  # in points, along the direction that is fixed least well
_MIN_OCTANTS = 2
_MIN_DOPPLERS, _DOPPLER_GATES_MPS, _MIN_DOPPLER_SUPPORT = 4, (np.inf, 1.0, 0.4, 0.3), 0.3


class _Outline:
    """A dense scan's solid returns, from above. Nothing is worked out until it is used."""

    def __init__(self, scan: Measurements) -> None:
        self.scan, self.shift_m = scan, np.zeros(2)

    @cached_property
    def points_m(self) -> Floats:
        """In world, one for each cell."""
        stride = 1 + 2 * (len(self.scan.is_solid) // (2 * _MAX_RETURNS))
        x_m, y_m = self.scan.returns_m[:2, ::stride][:, self.scan.is_solid[::stride]]
        x_m, y_m = (each[np.hypot(x_m, y_m) < _MAX_RANGE_M] for each in (x_m, y_m))
        _, cells, counts = np.unique(x_m // _CELL_M * 1000 + y_m // _CELL_M, return_inverse=True, return_counts=True)
        means_m = np.column_stack([np.bincount(cells, each) / counts for each in (x_m, y_m)])
        return means_m + self.scan.viewpoint.position_m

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
        found = self._by_registration(scans, motion) or self._by_doppler(measurements)
        if found:
            self._last_s, self._shift_m = found
        odometry = found and Odometry(found[0], motion.antenna_at(np.array(found[:1]))[:, 0] + found[1])
        if motion.time_s - self._since_s > _KEYFRAME_S:  # So that errors do not add up while the boat truly lies still.
            self._shift_m, self._since_s = np.zeros(2), motion.time_s
        return odometry

    def _by_registration(self, scans: Sequence[Measurements], motion: Motion) -> tuple[float, Floats] | None:
        keyframe = self._keyframe
        sensor = keyframe.scan.viewpoint.sensor if keyframe else None
        if not (scan := next((each for each in scans if sensor in (None, each.viewpoint.sensor)), None)):
            return None
        outline = _Outline(scan)
        shift_m = _register(outline, keyframe, self._shift_m - keyframe.shift_m) if keyframe else None
        if keyframe and shift_m is not None:
            shift_m = shift_m + keyframe.shift_m
        if keyframe is None or motion.time_s - self._since_s > _KEYFRAME_S:
            self._keyframe = outline
            if shift_m is not None and motion.is_dead_reckoning:
                outline.shift_m = shift_m
        return None if shift_m is None else (scan.viewpoint.time_s, shift_m)

    def _by_doppler(self, measurements: Sequence[Measurements]) -> tuple[float, Floats] | None:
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
                return scan.viewpoint.time_s, self._shift_m + error_mps * (scan.viewpoint.time_s - self._last_s)
        return None


def _register(scan: _Outline, keyframe: _Outline, shift_m: Floats) -> Floats | None:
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
    least, most = np.linalg.eigvalsh(information)
    x_m, y_m = (points_m[matched] - scan.scan.viewpoint.position_m).T
    octant_count = len(np.unique(np.arctan2(y_m, x_m) // (np.pi / 4)))
    is_fixed = least > max(_MIN_SUPPORT, _MIN_SUPPORT_SHARE * most) and octant_count >= _MIN_OCTANTS
    return shift_m if is_fixed and matched.mean() > _MIN_INLIER_SHARE else None
