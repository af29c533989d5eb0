"""The band around the sky-sea boundary in which far objects lie, as directions in world."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from masthead.geometry import Flags, Floats32
from masthead.jit import kernel_no_alloc
from masthead.messages import Horizon
from masthead.perception.camera.view import View
from masthead.perception.kernels import fast_atan2

_SHARE_OF_HEIGHT = 1 / 8
_FAR_M = 40.0  # nearer returns are dense, and a wider radius would only join separate objects


@dataclass(frozen=True)
class Band:
    left_rad: float
    """Azimuth of its left end, anticlockwise from world's x."""
    span_rad: float
    left_slope: float
    right_slope: float
    half_height: float
    """Half the band's height, as a slope."""

    @staticmethod
    def around(horizon: Horizon, view: View) -> "Band":
        left, right = view.lens.unproject(horizon.points_px[[0, -1]]) @ view.world_from_camera.rotation.T
        if not view.is_upright:
            left, right = right, left
        left_rad, right_rad = math.atan2(left[1], left[0]), math.atan2(right[1], right[0])
        slopes = [float(ray[2]) / math.hypot(ray[0], ray[1]) for ray in (left, right)]
        half_height = _SHARE_OF_HEIGHT / 2 * view.lens.height_px / view.lens.fy_px
        return Band(left_rad, (left_rad - right_rad) % math.tau, slopes[0], slopes[1], half_height)

    def contains(self, points_m: Floats32) -> Flags:
        """Which of (3, n) points, measured from a sensor, are in the band.

        Only far points count, so the sensor's offset from the camera does not matter.
        """
        inside = np.empty(points_m.shape[1], np.bool_)
        _contains(points_m, self.left_rad, self.span_rad, self.left_slope, self.right_slope, self.half_height, inside)
        return inside


@kernel_no_alloc
def _contains(
    points: Floats32, left: float, span: float, left_slope: float, right_slope: float, half: float, inside: Flags
) -> None:
    x, y, z = points[0], points[1], points[2]
    for i in range(len(inside)):
        distance, turned = np.sqrt(x[i] * x[i] + y[i] * y[i]), left - fast_atan2(y[i], x[i])
        along = (turned + math.tau * (turned < 0)) / span
        above = z[i] / distance - left_slope - along * (right_slope - left_slope)
        inside[i] = (distance > _FAR_M) & (along <= 1) & (abs(above) <= half)


def horizon_bands(horizons: Mapping[View, Horizon]) -> list[Band]:
    """A band for each horizon that is in view."""
    return [Band.around(horizon, view) for view, horizon in horizons.items() if len(horizon.points_px) >= 2]


def in_any_band(bands: Sequence[Band], points_m: Floats32) -> Flags | None:
    return np.logical_or.reduce([band.contains(points_m) for band in bands]) if bands else None
