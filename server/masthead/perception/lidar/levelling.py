"""Deskews a scan and rotates it to the world's axes, using the boat's pose at each point's own time."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from masthead.geometry import Bytes, Floats, Floats32, Ints, Pose
from masthead.jit import inlined, kernel
from masthead.messages import LidarScan
from masthead.perception.kernels import f32, read_only
from masthead.perception.ownship import Motion

MISSING, HULL, RETURN = 0, 1, 2
MAX_RANGE_M = 1000.0
_MIN_RANGE_M = 0.05
_POSES_PER_SCAN = 128  # turning at 30 deg/s, a 10 Hz scan is then good to 0.012 deg
_SWEEP = np.linspace(0, 1, _POSES_PER_SCAN + 1)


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
    xyz_m = read_only(scan.xyz_m, np.float32)
    timed = scan.time_offset_s is not None and len(xyz_m) > 0
    offsets_s = read_only(scan.time_offset_s if timed else np.empty(0), np.float32)  # type: ignore[arg-type]
    first_s, last_s = (float(offsets_s.min()), float(offsets_s.max())) if timed else (0.0, 0.0)
    times_s = motion.seconds(scan.stamp_ns) + first_s + (last_s - first_s) * _SWEEP[: len(_SWEEP) if timed else 1]

    rotations, translations_m = motion.poses_at(times_s, correction.clock_offset_s)
    scanners_m = rotations @ body_from_sensor.translation_m + translations_m + (0, 0, correction.up_m)
    rotations = rotations @ correction.rotation
    middle = len(times_s) // 2
    transforms = np.empty((len(times_s), 3, 4), f32)
    transforms[..., :3], transforms[..., 3] = rotations @ body_from_sensor.rotation, scanners_m - scanners_m[middle]
    poses_per_s = _POSES_PER_SCAN / max(last_s - first_s, 1e-6)
    points_m, states = _transform(
        xyz_m.reshape(-1), offsets_s, f32(first_s), f32(poses_per_s), transforms.reshape(-1, 12)
    )
    hull_indices = np.empty(0, np.int32)
    if len(hull_boxes_m):
        to_body = np.column_stack([body_from_sensor.rotation, body_from_sensor.translation_m])
        _mask_hull(xyz_m, to_body.astype(f32), hull_boxes_m, states)
        hull_indices = np.flatnonzero(states == HULL).astype(np.int32)
    world_from_body = Pose(rotations[middle], translations_m[middle])
    return LevelledScan(
        float(times_s[middle]), world_from_body, scanners_m[middle], xyz_m, points_m, states, hull_indices
    )


@inlined
def _state(x: Any, y: Any, z: Any) -> Any:
    range2 = x * x + y * y + z * z  # NaN fails both comparisons
    return RETURN if (range2 > f32(_MIN_RANGE_M**2)) & (range2 < f32(MAX_RANGE_M**2)) else MISSING


@kernel
def _transform(
    flat_xyz: Floats32, offsets_s: Floats32, first_s: np.float32, poses_per_s: np.float32, poses: Floats32
) -> tuple[Floats32, Bytes]:
    count = len(flat_xyz) // 3
    xyz = flat_xyz.reshape(count, 3)  # a stride that the compiler knows lets it vectorize
    points = np.empty((3, count), np.float32)
    states = np.empty(count, np.uint8)
    if len(offsets_s) == 0:
        xx, xy, xz, x0, yx, yy, yz, y0, zx, zy, zz, z0 = poses[0]
        east, north, up = points[0], points[1], points[2]
        for i in range(count):
            x, y, z = xyz[i, 0], xyz[i, 1], xyz[i, 2]
            east[i], north[i], up[i] = (
                xx * x + xy * y + xz * z + x0,
                yx * x + yy * y + yz * z + y0,
                zx * x + zy * y + zz * z + z0,
            )
            states[i] = _state(x, y, z)
        return points, states
    picks = np.empty(count, np.uint8)
    for i in range(count):
        states[i] = _state(xyz[i, 0], xyz[i, 1], xyz[i, 2])
        picks[i] = np.int32(min(max((offsets_s[i] - first_s) * poses_per_s + f32(0.5), f32(0)), f32(len(poses) - 1)))
    for i in range(count):
        k, x, y, z = picks[i], xyz[i, 0], xyz[i, 1], xyz[i, 2]
        points[0, i] = poses[k, 0] * x + poses[k, 1] * y + poses[k, 2] * z + poses[k, 3]
        points[1, i] = poses[k, 4] * x + poses[k, 5] * y + poses[k, 6] * z + poses[k, 7]
        points[2, i] = poses[k, 8] * x + poses[k, 9] * y + poses[k, 10] * z + poses[k, 11]
    return points, states


@kernel
def _mask_hull(xyz: Floats32, to_body: Floats32, boxes: Floats32, states: Bytes) -> None:
    reach = np.abs(boxes).max()
    for i in range(len(xyz)):
        if states[i] == MISSING:
            continue
        x = to_body[0, 0] * xyz[i, 0] + to_body[0, 1] * xyz[i, 1] + to_body[0, 2] * xyz[i, 2] + to_body[0, 3]
        y = to_body[1, 0] * xyz[i, 0] + to_body[1, 1] * xyz[i, 1] + to_body[1, 2] * xyz[i, 2] + to_body[1, 3]
        if abs(x) > reach or abs(y) > reach:
            continue
        z = to_body[2, 0] * xyz[i, 0] + to_body[2, 1] * xyz[i, 1] + to_body[2, 2] * xyz[i, 2] + to_body[2, 3]
        for k in range(len(boxes)):
            if boxes[k, 0] <= x <= boxes[k, 3] and boxes[k, 1] <= y <= boxes[k, 4] and boxes[k, 2] <= z <= boxes[k, 5]:
                states[i] = HULL
