"""A subset of a scan's returns, with the angles that later steps need."""

import math
from dataclasses import dataclass

import numpy as np

from masthead.geometry import Floats, Floats32, Ints
from masthead.jit import kernel
from masthead.perception.coverage import SECTORS
from masthead.perception.kernels import f32, fast_atan2, u32
from masthead.perception.lidar.levelling import LevelledScan


@dataclass(frozen=True, eq=False)
class Returns:
    indices: Ints
    """Into the scan."""
    points_m: Floats32
    """(3, n) from the scanner, in world's axes."""
    polar: Floats32
    """(3, n) in the scanner's housing: azimuth and elevation in radians, and range in metres."""
    sectors: Ints
    """Azimuth in world, in SECTORS steps from -pi."""
    hull_polar: Floats32
    """Like `polar`, of the beams that stopped at the boat itself."""

    def __len__(self) -> int:
        return len(self.sectors)


def select(scan: LevelledScan, indices: Ints, housing_from_sensor: Floats) -> Returns:
    points_m = gather(scan.points_m, indices)
    polar, hull_polar = (to_polar(scan.xyz_m, some, housing_from_sensor) for some in (indices, scan.hull_indices))
    return Returns(indices, points_m, polar, sectors_of(points_m), hull_polar)


@kernel
def to_polar(xyz: Floats32, indices: Ints, rotation: Floats) -> Floats32:
    polar = np.empty((3, len(indices)), np.float32)
    a, b, c = polar[0], polar[1], polar[2]
    for k in range(len(indices)):
        a[k], b[k], c[k] = xyz[u32(indices[k]), 0], xyz[u32(indices[k]), 1], xyz[u32(indices[k]), 2]
    xx, xy, xz, yx, yy, yz, zx, zy, zz = rotation.astype(np.float32).ravel()
    for k in range(len(indices)):
        x = xx * a[k] + xy * b[k] + xz * c[k]
        y = yx * a[k] + yy * b[k] + yz * c[k]
        z = zx * a[k] + zy * b[k] + zz * c[k]
        level2 = x * x + y * y
        a[k], b[k], c[k] = fast_atan2(y, x), fast_atan2(z, np.sqrt(level2)), np.sqrt(level2 + z * z)
    return polar


@kernel
def gather(points: Floats32, indices: Ints) -> Floats32:
    chosen = np.empty((3, len(indices)), np.float32)
    for axis in range(3):
        source, target = points[axis], chosen[axis]
        for k in range(len(indices)):
            target[k] = source[u32(indices[k])]
    return chosen


@kernel
def sectors_of(points: Floats32) -> Ints:
    x, y = points[0], points[1]
    sectors = np.empty(len(x), np.int32)
    for i in range(len(x)):
        turned = (fast_atan2(y[i], x[i]) + f32(math.pi)) * f32(SECTORS / math.tau)
        sectors[i] = np.int32(min(max(turned, f32(0)), f32(SECTORS - 1)))
    return sectors
