"""Points in an image, and their inverse range by vision alone."""

import math
from dataclasses import dataclass

import numpy as np

from masthead.engines.depth import range_times_drop
from masthead.engines.outputs import NetworkOutput
from masthead.geometry import Flags, Floats, Floats32
from masthead.jit import kernel_no_alloc
from masthead.perception.camera.view import View
from masthead.perception.kernels import f32, fast_max, fast_min, u32
from masthead.perception.measurements import InverseRange

_MOUNTING_SIGMA_RAD = math.radians(0.3)
_EDGE_SIGMA = 0.0025  # of the image's height: the error in a waterline's position
_WAVE_SIGMA_M = 0.07
_MIN_LOG_SIGMA = 0.15  # a network is overconfident on data unlike its training set
_MIN_LOG_DROP, _MAX_LOG_DROP = -12.0, 3.0


@dataclass(frozen=True, eq=False)
class ImagePoints:
    pixels: Floats  # (n, 2)
    directions: Floats
    """(n, 3) in world, of unit length."""
    afloat: Flags
    """Whether each point is on the water, so that the attitude and the camera's height give its distance."""
    horizontal_share: Floats
    """The horizontal distance divided by the range."""

    @staticmethod
    def of(pixels: Floats, directions: Floats, afloat: Flags | None = None) -> "ImagePoints":
        """All are afloat, unless `afloat` is given."""
        x, y = directions[:, 0], directions[:, 1]
        afloat = np.ones(len(pixels), np.bool_) if afloat is None else afloat
        return ImagePoints(pixels, directions, afloat, np.sqrt(np.maximum(x * x + y * y, 1e-6)))

    def __add__(self, other: "ImagePoints") -> "ImagePoints":
        return ImagePoints(*map(np.concatenate, zip(vars(self).values(), vars(other).values(), strict=True)))

    @property
    def azimuth_rad(self) -> Floats:
        return np.arctan2(self.directions[:, 1], self.directions[:, 0])

    @property
    def down_slope(self) -> Floats:
        """The tangent of each point's depression."""
        return -self.directions[:, 2] / self.horizontal_share


def sample(cells: Floats32, view: View, pixels: Floats, *, nan_outside: bool = False) -> Floats32:
    """Interpolates a map that covers the image, at pixels (..., 2).

    Outside the image, and at NaN, it gives the value at the nearest edge unless `nan_outside`.
    """
    values, flat_px = np.empty(pixels.shape[:-1], f32), np.ascontiguousarray(pixels, np.float64).reshape(-1, 2)
    _bilinear(cells, flat_px, view.lens.width_px, view.lens.height_px, nan_outside, values.ravel())
    return values


@kernel_no_alloc
def _bilinear(
    cells: Floats32, pixels: Floats, width_px: int, height_px: int, nan_outside: bool, values: Floats32
) -> None:
    height, width = cells.shape
    scale_x, scale_y = width / width_px, height / height_px
    for k in range(len(pixels)):
        x, y = pixels[k, 0], pixels[k, 1]
        if nan_outside and not (x >= 0) & (x <= width_px - 1) & (y >= 0) & (y <= height_px - 1):
            values[k] = math.nan
            continue
        x = fast_min(fast_max((x + 0.5) * scale_x - 0.5, 0.0), width - 1.0)
        y = fast_min(fast_max((y + 0.5) * scale_y - 0.5, 0.0), height - 1.0)
        left, top = int(x), int(y)
        right, across = u32(left + (left < width - 1)), f32(x - left)
        above, below = cells[u32(top)], cells[u32(top + (top < height - 1))]
        upper = above[u32(left)] + (above[right] - above[u32(left)]) * across
        lower = below[u32(left)] + (below[right] - below[u32(left)]) * across
        values[k] = upper + (lower - upper) * f32(y - top)


def by_vision(points: ImagePoints, view: View, output: NetworkOutput) -> InverseRange:
    """The network's estimate of the inverse range, fused for points afloat with where each ray meets the water."""
    lens, rays = view.lens, points.directions @ view.world_from_camera.rotation
    log_drop, log_sigma = (sample(cells, view, points.pixels) for cells in (output.log_drop, output.log_drop_sigma))
    drop_px = np.exp(np.minimum(np.maximum(log_drop, _MIN_LOG_DROP), _MAX_LOG_DROP)) * lens.height_px
    per_m = drop_px / (range_times_drop(lens, points.pixels, rays, view.height_m) * points.horizontal_share)
    edge_sigma_rad = _EDGE_SIGMA * lens.height_px / lens.fy_px
    angle_sigma_rad = math.hypot(view.attitude_sigma_rad, _MOUNTING_SIGMA_RAD, edge_sigma_rad)
    sigma_per_m = np.empty(len(per_m))
    _fuse_with_plane(
        per_m, sigma_per_m, log_sigma, points.down_slope, points.horizontal_share, points.afloat, view.height_m,
        edge_sigma_rad, angle_sigma_rad,
    )  # fmt: skip
    return InverseRange(per_m, sigma_per_m)


@kernel_no_alloc
def _fuse_with_plane(
    per_m: Floats, sigma: Floats, log_sigma: Floats32, slopes: Floats, shares: Floats, afloat: Flags, height: float,
    edge_sigma: float, angle_sigma: float,
) -> None:  # fmt: skip
    """Corrects the network's inverse range in place, and writes its sigma."""
    for k in range(len(per_m)):
        network_sigma, plane_per_m = per_m[k] * max(log_sigma[k], _MIN_LOG_SIGMA), slopes[k] / height
        variance = network_sigma * network_sigma + edge_sigma * edge_sigma / (height * height)
        if afloat[k]:
            by_angle, by_waves = angle_sigma / (shares[k] * shares[k]), plane_per_m * _WAVE_SIGMA_M
            total_variance = variance + (by_angle * by_angle + by_waves * by_waves) / (height * height)
            gain, difference = variance / total_variance, plane_per_m - per_m[k]
            per_m[k] += gain * difference
            # Where the two differ by more than their errors explain, either could be wrong, so the variance grows.
            variance *= (1 - gain) * max(difference * difference / total_variance, 1.0)
        sigma[k] = math.sqrt(variance)
