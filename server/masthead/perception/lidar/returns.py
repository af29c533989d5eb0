"""A subset of a scan's returns, with the angles that later steps need."""

from dataclasses import dataclass

import numpy as np

from masthead.geometry import Floats, Floats32, Ints
from masthead.jit import kernel_no_alloc
from masthead.perception.kernels import f32, fast_atan2, u32
from masthead.perception.lanes import assume_no_overlap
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
        _to_polar(xyz_m.reshape(-1), indices, rotation.astype(f32).ravel(), *polar)
    return polar


def gather(points_m: Floats32, indices: Ints) -> Floats32:
    """`points_m[:, indices]`, without NumPy's conversion and check of each index."""
    chosen_m = np.empty((3, len(indices)), f32)
    _gather(points_m, indices, chosen_m)
    return chosen_m


@kernel_no_alloc
def _to_polar(
    flat_xyz: Floats32, indices: Ints, rotation: Floats32, azimuths: Floats32, elevations: Floats32, ranges: Floats32
) -> None:
    assume_no_overlap()
    xx, xy, xz, yx, yy, yz, zx, zy, zz = rotation
    for k in range(len(indices)):
        i = np.uint64(u32(indices[k])) * np.uint64(3)
        a, b, c = flat_xyz[i], flat_xyz[i + np.uint64(1)], flat_xyz[i + np.uint64(2)]
        x, y, z = xx * a + xy * b + xz * c, yx * a + yy * b + yz * c, zx * a + zy * b + zz * c
        level2 = x * x + y * y
        azimuths[k], elevations[k] = fast_atan2(y, x), fast_atan2(z, np.sqrt(level2))
        ranges[k] = np.sqrt(level2 + z * z)


@kernel_no_alloc
def _gather(points: Floats32, indices: Ints, chosen: Floats32) -> None:
    for k in range(len(indices)):
        i = u32(indices[k])
        chosen[0, k], chosen[1, k], chosen[2, k] = points[0, i], points[1, i], points[2, i]
