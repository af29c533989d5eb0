"""Triangle meshes, and the simple solids that every generated thing is built from. z is up, and 0 is the water."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from masthead.geometry import Floats, Ints, rotation_from_rpy
from masthead.training.scenery.textures import Pattern


@dataclass(frozen=True, eq=False)
class Paint:
    colour: Floats
    """Red, green and blue from 0 to 1. A loft may be given one row for each of its bands."""
    pattern: Pattern = Pattern.STAINS
    contrast: float = 0.12
    tile_m: float = 6.0

    def row(self) -> Floats:
        return np.array([self.pattern, self.contrast, self.tile_m])


@dataclass(frozen=True, eq=False)
class Mesh:
    corners_m: Floats  # (triangles, 3, 3)
    colours: Floats  # (triangles, 3)
    patterns: Floats
    """(triangles, 3): each one's pattern, contrast and tile size."""
    parts: Ints
    """Each triangle's index into `labels`."""
    labels: tuple[str, ...] = ("",)
    """What each part is. Part 0 has no label, and every other part is one thing."""

    def placed(self, at_m: ArrayLike = (0, 0, 0), yaw_rad: float = 0.0, roll_rad: float = 0.0) -> "Mesh":
        rotation = rotation_from_rpy(roll_rad, 0.0, yaw_rad)
        moved_m = self.corners_m.reshape(-1, 3) @ rotation.T + np.asarray(at_m)
        return replace(self, corners_m=moved_m.reshape(-1, 3, 3))

    def labelled(self, label: str) -> "Mesh":
        """Make one thing of the triangles that have no label yet."""
        return replace(self, parts=np.where(self.parts, self.parts, len(self.labels)), labels=(*self.labels, label))


def join(meshes: Sequence[Mesh]) -> Mesh:
    labels, parts = [""], []
    for mesh in meshes:
        parts.append(np.where(mesh.parts, mesh.parts + len(labels) - 1, 0) if len(mesh.labels) > 1 else mesh.parts)
        labels += mesh.labels[1:]
    return Mesh(
        np.concatenate([mesh.corners_m for mesh in meshes]),
        np.concatenate([mesh.colours for mesh in meshes]),
        np.concatenate([mesh.patterns for mesh in meshes]),
        np.concatenate(parts),
        tuple(labels),
    )


def triangles(corners_m: Floats, paint: Paint) -> Mesh:
    """`paint` has one colour, or one for each of several equal runs of triangles."""
    colours, count = paint.colour.reshape(-1, 3), len(corners_m)
    return Mesh(
        corners_m,
        colours.repeat(count // len(colours), 0),
        paint.row()[None].repeat(count, 0),
        np.zeros(count, np.intp),
    )


@cache
def _loft_indices(rings: int, points: int) -> Ints:
    here = np.arange((rings - 1) * points)
    beside = here - here % points + (here + 1) % points
    return np.column_stack([here, beside, here + points, beside, beside + points, here + points]).reshape(-1, 3)


def loft(rings_m: Floats, paint: Paint) -> Mesh:
    """A skin over closed rings (rings, points, 3). It has one band between each ring and the next."""
    return triangles(rings_m.reshape(-1, 3)[_loft_indices(*rings_m.shape[:2])], paint)


def stack(plan_m: Floats, levels: ArrayLike, paint: Paint) -> Mesh:
    """A loft of one outline (points, 2). Each level is a height, the scales along x and y, and a shift along x."""
    rows = np.asarray(levels, np.float64)
    rings_m = np.empty((len(rows), len(plan_m), 3))
    rings_m[..., :2], rings_m[..., 2] = plan_m * rows[:, None, 1:3], rows[:, :1]
    rings_m[..., 0] += rows[:, 3:]
    return loft(rings_m, paint)


SQUARE = np.array([(-0.5, -0.5), (0.5, -0.5), (0.5, 0.5), (-0.5, 0.5)])
CIRCLE = np.column_stack([f(np.linspace(0, 2 * np.pi, 12, endpoint=False)) for f in (np.cos, np.sin)])


def box(foot_m: ArrayLike, size_m: ArrayLike, paint: Paint) -> Mesh:
    """A box with the middle of its base at `foot_m`."""
    (x, y, z), (length, width, height) = np.asarray(foot_m), np.asarray(size_m)
    levels = [(z, 0, 0, 0), (z, 1, 1, 0), (z + height, 1, 1, 0), (z + height, 0, 0, 0)]
    mesh = stack(SQUARE * (length, width), levels, paint)
    mesh.corners_m[..., :2] += (x, y)
    return mesh


def lathe(profile_m: ArrayLike, paint: Paint) -> Mesh:
    """A solid of revolution about z, from rows of height and radius."""
    height_m, radius_m = np.asarray(profile_m, np.float64).T
    return stack(CIRCLE, np.column_stack([height_m, radius_m, radius_m, 0 * height_m]), paint)


def ellipsoid(middle_m: ArrayLike, radii_m: ArrayLike, paint: Paint) -> Mesh:
    angles = np.linspace(0, np.pi, 7)
    unit = lathe(np.column_stack([-np.cos(angles), np.sin(angles)]), paint)
    return replace(unit, corners_m=unit.corners_m * np.asarray(radii_m) + np.asarray(middle_m))


def tube(path_m: ArrayLike, radius_m: float, paint: Paint) -> Mesh:
    """A round bar through the points of `path_m`."""
    points_m = np.asarray(path_m, np.float64)
    along = np.gradient(points_m, axis=0) + 1e-9
    along /= np.linalg.norm(along, axis=1, keepdims=True)
    side = np.tile([0.53, 0.61, 0.59], (len(along), 1))  # any direction that no bar runs along
    side -= along * (side * along).sum(1, keepdims=True)
    side /= np.linalg.norm(side, axis=1, keepdims=True) + 1e-9
    up = along[:, [1, 2, 0]] * side[:, [2, 0, 1]] - along[:, [2, 0, 1]] * side[:, [1, 2, 0]]
    circle = radius_m * CIRCLE[::2]
    return loft(points_m[:, None] + circle[:, :1] * side[:, None] + circle[:, 1:] * up[:, None], paint)
