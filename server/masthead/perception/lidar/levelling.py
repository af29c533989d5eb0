"""Deskews a scan and rotates it to the world's axes, using the boat's pose at each point's own time."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from masthead.geometry import Bytes, Floats, Floats32, Ints, Pose
from masthead.jit import kernel_no_alloc
from masthead.messages import LidarScan
from masthead.perception.kernels import f32, read_only, u32
from masthead.perception.ownship import Motion

MISSING, HULL, RETURN = 0, 1, 2
MAX_RANGE_M = 1000.0
_MIN_RANGE_M = 0.05
_POSES_PER_SCAN = 128  # turning at 30 deg/s, a 10 Hz scan is then good to 0.012 deg
_SWEEP = np.linspace(0, 1, _POSES_PER_SCAN + 1)
_UNTIMED = read_only(np.empty(0), f32)


class Correction(NamedTuple):
    """What is added to the rig's figures for one LiDAR."""

    rotation: Floats = np.eye(3)
    """It turns the scanner, in body."""
    up_m: float = 0.0
    clock_offset_s: float = 0.0
    """It counts only for roll and pitch, since the wrong clock may be the IMU's."""


@dataclass(frozen=True, eq=False)
class LevelledScan:
    time_s: float
    """The middle of the sweep."""
    world_from_body: Pose
    """With the correction's rotation."""
    scanner_m: Floats
    """The scanner in world at that time, (3,)."""
    xyz_m: Floats32
    """(n, 3), as given."""
    points_m: Floats32
    """(3, n) from the scanner, in world's axes. Meaningless where the state is MISSING."""
    states: Bytes
    hull_indices: Ints


def level(
    scan: LidarScan, body_from_sensor: Pose, hull_boxes_m: Floats32, motion: Motion, correction: Correction
) -> LevelledScan:
    """Deskew and level a scan. `hull_boxes_m` is (k, 6): each box's lowest and highest corner in the body frame."""
    xyz_m = read_only(scan.xyz_m, f32)
    offsets_s, first_s, sweep_s, times_s = _UNTIMED, 0.0, 0.0, np.array([motion.seconds(scan.stamp_ns)])
    if scan.time_offset_s is not None and len(xyz_m):
        offsets_s = read_only(scan.time_offset_s, f32)
        first_s = float(offsets_s.min())
        sweep_s = float(offsets_s.max()) - first_s
        times_s = times_s[0] + first_s + sweep_s * _SWEEP

    if len(times_s) > 1 or correction.clock_offset_s:
        rotations, translations_m = motion.poses_at(times_s, correction.clock_offset_s)
    else:
        pose = motion.pose_at(times_s.item())
        rotations, translations_m = pose.rotation[None], pose.translation_m[None]
    mounting = np.empty((3, 4))
    mounting[:, :3], mounting[:, 3] = correction.rotation @ body_from_sensor.rotation, body_from_sensor.translation_m
    poses, middle = (rotations.reshape(-1, 3) @ mounting).reshape(-1, 3, 4), len(times_s) // 2
    scanners_m = poses[..., 3] + translations_m
    poses[..., 3] = scanners_m - scanners_m[middle]
    scanners_m[middle, 2] += correction.up_m

    points_m, states = np.empty((3, len(xyz_m)), f32), np.empty(len(xyz_m), np.uint8)
    poses_per_s = _POSES_PER_SCAN / max(sweep_s, 1e-6)
    _transform(xyz_m.reshape(-1), offsets_s, first_s, poses_per_s, poses.reshape(-1, 12).astype(f32), points_m, states)
    hull_indices = np.empty(0, np.int32)
    if len(hull_boxes_m):
        mounting[:, :3] = body_from_sensor.rotation
        _mask_hull(xyz_m, mounting.astype(f32), hull_boxes_m, np.abs(hull_boxes_m).max(), states)
        hull_indices = np.flatnonzero(states == HULL).astype(np.int32)
    world_from_body = Pose(rotations[middle] @ correction.rotation, translations_m[middle])
    return LevelledScan(
        float(times_s[middle]), world_from_body, scanners_m[middle], xyz_m, points_m, states, hull_indices
    )


@kernel_no_alloc
def _transform(
    flat_xyz: Floats32,
    offsets: Floats32,
    first: float,
    poses_per_s: float,
    poses: Floats32,
    points: Floats32,
    states: Bytes,
) -> None:
    for i in range(len(offsets)):  # Until a point is transformed, its state holds the number of its pose.
        number = (offsets[i] - f32(first)) * f32(poses_per_s) + f32(0.5)
        states[i] = np.int32(min(max(number, f32(0)), f32(len(poses) - 1)))
    stop = 0
    while stop < len(states):  # a run of points with one pose at a time, so that the loop over it vectorizes
        start, k = stop, 0
        if len(offsets):
            k = states[start]
            while stop < len(states) and states[u32(stop)] == k:
                stop += 1
        else:
            stop = len(states)
        xx, xy, xz, x0, yx, yy, yz, y0, zx, zy, zz, z0 = poses[k]
        xyz, east, north, up = flat_xyz[3 * start :], points[0, start:], points[1, start:], points[2, start:]
        run = states[start:stop]
        for i in range(len(run)):
            x, y, z = xyz[np.uint64(3 * i)], xyz[np.uint64(3 * i + 1)], xyz[np.uint64(3 * i + 2)]
            east[i] = xx * x + xy * y + xz * z + x0
            north[i] = yx * x + yy * y + yz * z + y0
            up[i] = zx * x + zy * y + zz * z + z0
            range2 = x * x + y * y + z * z  # NaN fails both comparisons
            run[i] = RETURN if (range2 > f32(_MIN_RANGE_M**2)) & (range2 < f32(MAX_RANGE_M**2)) else MISSING


@kernel_no_alloc
def _mask_hull(xyz: Floats32, to_body: Floats32, boxes: Floats32, reach: np.float32, states: Bytes) -> None:
    for i in range(len(xyz)):
        a, b, c = xyz[i, 0], xyz[i, 1], xyz[i, 2]
        x = to_body[0, 0] * a + to_body[0, 1] * b + to_body[0, 2] * c + to_body[0, 3]
        y = to_body[1, 0] * a + to_body[1, 1] * b + to_body[1, 2] * c + to_body[1, 3]
        if (states[i] != MISSING) & (max(abs(x), abs(y)) <= reach):
            z = to_body[2, 0] * a + to_body[2, 1] * b + to_body[2, 2] * c + to_body[2, 3]
            for box in boxes:
                if (box[0] <= x) & (x <= box[3]) & (box[1] <= y) & (y <= box[4]) & (box[2] <= z) & (z <= box[5]):
                    states[i] = HULL
