"""Rotations and rigid transforms. A transform named `a_from_b` maps points in b to points in a."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from masthead.geometry.arrays import Floats

_DIRECTIONS = {
    "F": (1, 0, 0),
    "B": (-1, 0, 0),
    "L": (0, 1, 0),
    "R": (0, -1, 0),
    "U": (0, 0, 1),
    "D": (0, 0, -1),
}


@dataclass(frozen=True, eq=False)
class Pose:
    """A (3, 3) rotation followed by a (3,) translation."""

    rotation: Floats = field(default_factory=lambda: np.eye(3))
    translation_m: Floats = field(default_factory=lambda: np.zeros(3))

    def __matmul__(self, other: "Pose") -> "Pose":
        return Pose(self.rotation @ other.rotation, self.apply(other.translation_m))

    def inverse(self) -> "Pose":
        return Pose(self.rotation.T, -self.rotation.T @ self.translation_m)

    def apply(self, points_m: ArrayLike) -> Floats:
        """Transform one point (3,) or many (n, 3)."""
        return np.asarray(points_m, dtype=np.float64) @ self.rotation.T + self.translation_m

    @property
    def yaw_rad(self) -> float:
        return math.atan2(self.rotation[1, 0], self.rotation[0, 0])


def rotation_from_rpy(roll_rad: ArrayLike, pitch_rad: ArrayLike, yaw_rad: ArrayLike) -> Floats:
    """Roll about x, then pitch about y, then yaw about z, as in ROS. Arrays (n,) give (n, 3, 3)."""
    is_single = isinstance(roll_rad, float) and isinstance(pitch_rad, float) and isinstance(yaw_rad, float)
    library: Any = math if is_single else np  # NumPy is slow for one number.
    cr, sr = library.cos(roll_rad), library.sin(roll_rad)
    cp, sp = library.cos(pitch_rad), library.sin(pitch_rad)
    cy, sy = library.cos(yaw_rad), library.sin(yaw_rad)
    columns = [
        [cy * cp, sy * cp, -sp],
        [cy * sp * sr - sy * cr, sy * sp * sr + cy * cr, cp * sr],
        [cy * sp * cr + sy * sr, sy * sp * cr - cy * sr, cp * cr],
    ]
    return np.ascontiguousarray(np.array(columns, dtype=np.float64).T)


def rpy_from_rotation(rotation: Floats) -> tuple[float, float, float]:
    """The inverse of `rotation_from_rpy`. Looking straight up or down, the roll is folded into the yaw."""
    (xx, xy, _), (yx, yy, _), (zx, zy, zz) = rotation.tolist()
    level = math.hypot(xx, yx)
    pitch_rad = math.atan2(-zx, level)
    if level < 1e-9:
        return 0.0, pitch_rad, math.atan2(-xy, yy)
    return math.atan2(zy, zz), pitch_rad, math.atan2(yx, xx)


def rotation_from_quaternion(xyzw: Sequence[float] | Floats) -> Floats:
    x, y, z, w = xyzw.tolist() if isinstance(xyzw, np.ndarray) else xyzw
    s = 2.0 / (x * x + y * y + z * z + w * w or math.nan)  # All zeros is no rotation, and gives NaN.
    return np.array(
        [
            [1 - s * (y * y + z * z), s * (x * y - z * w), s * (x * z + y * w)],
            [s * (x * y + z * w), 1 - s * (x * x + z * z), s * (y * z - x * w)],
            [s * (x * z - y * w), s * (y * z + x * w), 1 - s * (x * x + y * y)],
        ]
    )


def quaternion_from_rotation(rotation: Floats) -> Floats:
    """Return the quaternion as x, y, z, w."""
    halves_rad = [angle_rad / 2 for angle_rad in rpy_from_rotation(rotation)]
    (cr, cp, cy), (sr, sp, sy) = map(math.cos, halves_rad), map(math.sin, halves_rad)
    return np.array(
        [
            sr * cp * cy - cr * sp * sy,
            cr * sp * cy + sr * cp * sy,
            cr * cp * sy - sr * sp * cy,
            cr * cp * cy + sr * sp * sy,
        ]
    )


@lru_cache(maxsize=64)
def rotation_from_axes(axes: str) -> Floats:
    """`housing_from_data` for letters such as "RDF": where the data's x, y and z point in the housing."""
    if len(axes) != 3 or not set(axes) <= _DIRECTIONS.keys():
        raise ValueError(f"{axes!r} is not three of the letters F, B, L, R, U, D")
    rotation = np.array([_DIRECTIONS[letter] for letter in axes], dtype=np.float64).T
    if round(np.linalg.det(rotation)) == 0:
        raise ValueError(f"{axes!r} uses one direction twice")
    if np.linalg.det(rotation) < 0:
        raise ValueError(f"{axes!r} is left-handed, so one axis is the wrong way round")
    rotation.flags.writeable = False
    return rotation
