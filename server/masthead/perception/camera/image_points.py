"""Points in an image, and their inverse range by vision alone."""

import math
from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from masthead.engines.depth import range_times_drop
from masthead.engines.outputs import NetworkOutput
from masthead.geometry import Flags, Floats, Floats32
from masthead.jit import kernel
from masthead.perception.camera.view import View
from masthead.perception.kernels import f32, fast_max, fast_min, u32
from masthead.perception.measurements import InverseRange

_MOUNTING_SIGMA_RAD = math.radians(0.3)
_EDGE_SIGMA = 0.0025  # of the image's height: the error in a waterline's position
_WAVE_SIGMA_M = 0.07
_MIN_LOG_SIGMA = 0.15  # a network is overconfident on data unlike its training set


@dataclass(frozen=True, eq=False)
class ImagePoints:
    pixels: Floats  # (n, 2)
    directions: Floats
    """(n, 3) in world, of unit length."""
    afloat: Flags
    """Whether each point is on the water, so that the attitude and the camera's height give its distance."""

    @staticmethod
    def joined(*groups: "ImagePoints") -> "ImagePoints":
        return ImagePoints(*(np.concatenate([getattr(group, f.name) for group in groups]) for f in fields(ImagePoints)))

    @cached_property
    def azimuth_rad(self) -> Floats:
        return np.arctan2(self.directions[:, 1], self.directions[:, 0])

    @cached_property
    def horizontal_share(self) -> Floats:
        """The horizontal distance divided by the range."""
        return np.sqrt(np.maximum(self.directions[:, 0] ** 2 + self.directions[:, 1] ** 2, 1e-6))


def sample(cells: Floats32, view: View, pixels: Floats) -> Floats32:
    """Interpolates a map that covers the image, at pixels (..., 2)."""
    scales = cells.shape[1] / view.lens.width_px, cells.shape[0] / view.lens.height_px
    return _bilinear(cells, np.ascontiguousarray(pixels, np.float64).reshape(-1, 2), scales).reshape(pixels.shape[:-1])


@kernel
def _bilinear(cells: Floats32, pixels: Floats, scales: tuple[float, float]) -> Floats32:
    """Bilinear interpolation. Outside the map, and at NaN, it gives the value at the nearest edge."""
    values, (height, width) = np.empty(len(pixels), f32), cells.shape
    for k in range(len(pixels)):
        x = fast_min(fast_max((pixels[k, 0] + 0.5) * scales[0] - 0.5, 0.0), width - 1.0)
        y = fast_min(fast_max((pixels[k, 1] + 0.5) * scales[1] - 0.5, 0.0), height - 1.0)
        left, top = u32(int(x)), u32(int(y))
        right, bottom, across = u32(min(left + 1, width - 1)), u32(min(top + 1, height - 1)), f32(x - left)
        upper = cells[top, left] + (cells[top, right] - cells[top, left]) * across
        lower = cells[bottom, left] + (cells[bottom, right] - cells[bottom, left]) * across
        values[k] = upper + (lower - upper) * f32(y - top)
    return values


def by_network(points: ImagePoints, view: View, output: NetworkOutput) -> InverseRange:
    """The inverse range from the network's depth output alone."""
    rays = points.directions @ view.world_from_camera.rotation
    drop_px = np.exp(sample(output.log_drop, view, points.pixels).clip(-12, 3)) * view.lens.height_px
    per_m = drop_px / (range_times_drop(view.lens, points.pixels, rays, view.height_m) * points.horizontal_share)
    log_sigma = np.maximum(sample(output.log_drop_sigma, view, points.pixels), _MIN_LOG_SIGMA)
    return InverseRange(per_m, np.sqrt((per_m * log_sigma) ** 2 + (_edge_sigma_rad(view) / view.height_m) ** 2))


def by_vision(points: ImagePoints, view: View, output: NetworkOutput) -> InverseRange:
    """The network's estimate of the inverse range, fused with where each ray meets the water plane."""
    network = by_network(points, view, output)
    plane_per_m = -points.directions[:, 2] / points.horizontal_share / view.height_m
    angle_sigma_rad = math.hypot(view.attitude_sigma_rad, _MOUNTING_SIGMA_RAD, _edge_sigma_rad(view))
    plane_variance = (
        (angle_sigma_rad / points.horizontal_share**2) ** 2 + (plane_per_m * _WAVE_SIGMA_M) ** 2
    ) / view.height_m**2
    total_variance = network.sigma_per_m**2 + plane_variance
    gain = points.afloat * network.sigma_per_m**2 / total_variance
    difference = plane_per_m - network.per_m
    # Where the two differ by more than their errors explain, either could be wrong, so the variance is inflated.
    inflation = np.maximum(points.afloat * difference**2 / total_variance, 1)
    return InverseRange(network.per_m + gain * difference, network.sigma_per_m * np.sqrt((1 - gain) * inflation))


def _edge_sigma_rad(view: View) -> float:
    return _EDGE_SIGMA * view.lens.height_px / view.lens.fy_px
