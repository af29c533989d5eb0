"""A subset of a scan's returns, with the angles that later steps need."""

from dataclasses import dataclass

import numpy as np

from masthead.geometry import Floats, Floats32, Ints
from masthead.jit import kernel_no_alloc
from masthead.perception.kernels import f32, fast_atan2, u32
from masthead.perception.lidar.levelling import LevelledScan


@dataclass(eq=False)
class Returns:
    indices: Ints
    """Into the scan."""
    points_m: Floats32
    """(3, n) from the scanner, in world's axes."""
    polar: Floats32
    """(3, n) in the scanner's housing: azimuth and elevation in radians, and range in metres."""
    hull_polar: Floats32
    """Like `polar`, of the beams that stopped at the boat itself."""

    def __len__(self) -> int:
        return len(self.indices)


def select(scan: LevelledScan, indices: Ints, housing_from_sensor: Floats) -> Returns:
    polar = to_polar(scan.xyz_m, indices, housing_from_sensor)
    hull_polar = to_polar(scan.xyz_m, scan.hull_indices, housing_from_sensor)
    return Returns(indices, gather(scan.points_m, indices), polar, hull_polar)


def to_polar(xyz_m: Floats32, indices: Ints, rotation: Floats) -> Floats32:
    """The azimuth, elevation and range (3, k) of some of the points (n, 3), after a rotation."""
    polar = np.empty((3, len(indices)), f32)
    if len(indices):
        _to_polar(xyz_m, indices, rotation.astype(f32).ravel(), polar)
    return polar


def gather(points_m: Floats32, indices: Ints) -> Floats32:
    """`points_m[:, indices]`, without NumPy's conversion and check of each index."""
    chosen_m = np.empty((3, len(indices)), f32)
    _gather(points_m, indices, chosen_m)
    return chosen_m


@kernel_no_alloc
def _to_polar(xyz: Floats32, indices: Ints, rotation: Floats32, polar: Floats32) -> None:
    a, b, c = polar[0], polar[1], polar[2]
    for k in range(len(indices)):  # separate from the arithmetic, so that that vectorizes
        i = u32(indices[k])
        a[k], b[k], c[k] = xyz[i, 0], xyz[i, 1], xyz[i, 2]
    xx, xy, xz, yx, yy, yz, zx, zy, zz = rotation
    for k in range(len(indices)):
        x = xx * a[k] + xy * b[k] + xz * c[k]
        y = yx * a[k] + yy * b[k] + yz * c[k]
        z = zx * a[k] + zy * b[k] + zz * c[k]
        level2 = x * x + y * y
        a[k], b[k], c[k] = fast_atan2(y, x), fast_atan2(z, np.sqrt(level2)), np.sqrt(level2 + z * z)


@kernel_no_alloc
def _gather(points: Floats32, indices: Ints, chosen: Floats32) -> None:
    for k in range(len(indices)):
        i = u32(indices[k])
        chosen[0, k], chosen[1, k], chosen[2, k] = points[0, i], points[1, i], points[2, i]
