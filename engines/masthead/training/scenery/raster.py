"""Draws a mesh through a level pinhole camera that stands over the origin and looks along y."""

import math
from dataclasses import dataclass

import numpy as np

from masthead.geometry import Floats, Floats32, Ints
from masthead.jit import kernel_with
from masthead.training.scenery.mesh import Mesh
from masthead.training.scenery.sky import Sky
from masthead.training.scenery.textures import atlas

_NEAR_M = 0.05


@dataclass(frozen=True)
class Viewpoint:
    size_px: tuple[int, int]
    focal_px: float
    horizon_px: float
    height_m: float

    def scaled(self, factor: int) -> "Viewpoint":
        size_px = self.size_px[0] * factor, self.size_px[1] * factor
        return Viewpoint(size_px, self.focal_px * factor, self.horizon_px * factor, self.height_m)

    def rays(self) -> tuple[Floats32, Floats32]:
        """Return how far each column's ray goes right, and each row's goes up, for each metre ahead."""
        x, y = (np.arange(side_px, dtype=np.float32) + np.float32(0.5) for side_px in self.size_px)
        right, up = (x - self.size_px[0] / 2) / self.focal_px, (self.horizon_px - y[:, None]) / self.focal_px
        return right.astype(np.float32), up.astype(np.float32)


def rasterize(mesh: Mesh, view: Viewpoint, *, mirrored: bool = False) -> tuple[Ints, Floats32]:
    """Return the triangle that each pixel shows, or -1, and its distance ahead. What is under water is not drawn.

    If `mirrored`, the scene's reflection in flat water is drawn.
    """
    side = -1.0 if mirrored else 1.0
    corners_m = mesh.corners_m * (1, 1, side) - (0, 0, view.height_m)
    triangle = np.full(view.size_px[::-1], -1, np.intp)
    nearness = np.zeros(view.size_px[::-1], np.float32)
    _rasterize(corners_m, view.focal_px, view.horizon_px, view.height_m, side, triangle, nearness)
    return triangle, np.reciprocal(np.maximum(nearness, np.float32(1e-6)))


@kernel_with(error_model="numpy")
def _rasterize(
    corners: Floats, focal: float, horizon: float, height: float, side: float, triangle: Ints, nearness: Floats32
) -> None:
    """A ray is a weighted sum of a triangle's corners. It hits if no weight is negative, so nothing needs clipping."""
    rows, columns = triangle.shape
    weights = np.empty((3, 3))
    for index in range(len(corners)):
        points = corners[index]
        if max(points[0, 1], points[1, 1], points[2, 1]) < _NEAR_M:
            continue
        for k in range(3):
            a, b = points[(k + 1) % 3], points[(k + 2) % 3]
            for axis in range(3):
                weights[k, axis] = a[(axis + 1) % 3] * b[(axis + 2) % 3] - a[(axis + 2) % 3] * b[(axis + 1) % 3]
        volume = weights[0, 0] * points[0, 0] + weights[0, 1] * points[0, 1] + weights[0, 2] * points[0, 2]
        if abs(volume) < 1e-9:
            continue
        weights /= volume
        top, foot = 0.0, float(rows)
        if min(points[0, 1], points[1, 1], points[2, 1]) > _NEAR_M:
            slopes = points[0, 2] / points[0, 1], points[1, 2] / points[1, 1], points[2, 2] / points[2, 1]
            top, foot = max(horizon - focal * max(slopes), top), min(horizon - focal * min(slopes) + 1, foot)
        for row in range(int(top), int(foot)):
            up, low, high, base, gain = (horizon - row - 0.5) / focal, -9.0, 9.0, 0.0, 0.0
            for k in range(3):
                offset, slope = weights[k, 1] + weights[k, 2] * up, weights[k, 0]
                base, gain = base + offset, gain + slope
                if slope > 0:
                    low = max(low, -offset / slope)
                elif slope < 0:
                    high = min(high, -offset / slope)
                elif offset < 0:
                    high = -9.0
            if low > high:
                continue
            first, last = math.ceil(low * focal + columns / 2 - 0.5), math.floor(high * focal + columns / 2 - 0.5)
            for column in range(max(first, 0), min(last + 1, columns)):
                near = base + gain * (column + 0.5 - columns / 2) / focal
                if near > nearness[row, column] and side * (height * near + up) >= 0:
                    nearness[row, column], triangle[row, column] = near, index


def shade(
    mesh: Mesh, view: Viewpoint, sky: Sky, triangle: Ints, depth_m: Floats32, *, mirrored: bool = False
) -> Floats32:
    """Return each pixel's colour, with its light, pattern and haze. It is black where there is no triangle."""
    first, second, third = mesh.corners_m.transpose(1, 0, 2)
    normals = np.cross(second - first, third - first)
    normals /= np.linalg.norm(normals, axis=1, keepdims=True) + 1e-12
    normals *= -np.sign((normals * (first - (0, 0, view.height_m))).sum(1, keepdims=True))
    light = sky.ambient * (0.8 + 0.35 * normals[:, 2:]) + sky.sunlight * (normals @ sky.sun).clip(0)[:, None]
    right, up = view.rays()
    colours: Floats32 = _shade(
        triangle, depth_m, right, up[:, 0].copy(), view.height_m, -1.0 if mirrored else 1.0, mesh.colours * light,
        np.abs(normals).argmax(1), mesh.patterns, atlas()[:, sky.variant].copy(), sky.horizon, sky.visibility_m,
    )  # fmt: skip
    return colours


@kernel_with(fastmath=True)
def _shade(
    triangle: Ints, depth: Floats32, right: Floats32, up: Floats32, height: float, side: float, colours: Floats,
    facing: Ints, patterns: Floats, tiles: Floats32, haze: Floats, visibility: float,
) -> Floats32:  # fmt: skip
    image = np.zeros((*triangle.shape, 3), np.float32)
    size = tiles.shape[1]
    for row in range(len(up)):
        for column in range(len(right)):
            index = triangle[row, column]
            if index < 0:
                continue
            y = depth[row, column]
            x, z = y * right[column], side * (height + y * up[row])
            u, v = y if facing[index] == 0 else x, y if facing[index] == 2 else z
            scale = size / patterns[index, 2]
            texel = tiles[int(patterns[index, 0]), math.floor(v * scale) % size, math.floor(u * scale) % size]
            clear = math.exp(-3 * y / visibility)
            wet = min(0.55 + 4 * z, 1.0)  # things are dark at their waterline
            for channel in range(3):
                level = colours[index, channel] * wet * math.exp(patterns[index, 1] * texel[channel])
                image[row, column, channel] = haze[channel] + clear * (min(level, 1.1) - haze[channel])
    return image
