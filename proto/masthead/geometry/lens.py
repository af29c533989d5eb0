"""Camera models in OpenCV's conventions: x right, y down, z forward, pixel centres on whole numbers."""

import math
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Literal

import numpy as np

from masthead.geometry.arrays import Floats
from masthead.geometry.pose import rotation_from_rpy

_COEFFICIENT_COUNTS = {"pinhole": (0, 4, 5, 8, 12, 14), "fisheye": (0, 4)}
_WIDEST_OFF_AXIS_DEG = {"pinhole": 85.0, "fisheye": 115.0}
_TOLERANCE = 1e-8  # in focal lengths
_FISHEYE_FROM_DEG = 140.0  # no rectilinear lens on a boat is wider


@dataclass(frozen=True)
class Lens:
    """Intrinsics for one image size. `distortion` is in OpenCV's order for the model."""

    width_px: int
    height_px: int
    fx_px: float
    fy_px: float
    cx_px: float
    cy_px: float
    model: Literal["pinhole", "fisheye"] = "pinhole"
    distortion: tuple[float, ...] = ()
    skew_px: float = 0.0

    def __post_init__(self) -> None:
        if not (0 < self.width_px <= 65535 and 0 < self.height_px <= 65535):
            raise ValueError(f"width_px and height_px must be 1 to 65535, not {self.width_px}, {self.height_px}")
        if not (1 <= self.fx_px < 1e6 and 1 <= self.fy_px < 1e6):
            raise ValueError(f"fx_px and fy_px must be 1 to 1e6 pixels, not {self.fx_px}, {self.fy_px}")
        if not all(abs(value) < 1e6 for value in (self.cx_px, self.cy_px, self.skew_px, *self.distortion)):
            raise ValueError("cx_px, cy_px, skew_px and the distortion values must be within 1e6")
        if len(self.distortion) not in _COEFFICIENT_COUNTS[self.model]:
            counts = ", ".join(map(str, _COEFFICIENT_COUNTS[self.model]))
            raise ValueError(f"a {self.model} lens has {counts} distortion values, not {len(self.distortion)}")

    @staticmethod
    @lru_cache(maxsize=64)
    def from_fov(fov_deg: float, width_px: int, height_px: int) -> "Lens":
        """An ideal lens with that horizontal field of view."""
        half_rad = math.radians(fov_deg) / 2
        fisheye = fov_deg >= _FISHEYE_FROM_DEG
        focal_px = width_px / 2 / (half_rad if fisheye else math.tan(half_rad))
        center_px = (width_px - 1) / 2, (height_px - 1) / 2
        return Lens(width_px, height_px, focal_px, focal_px, *center_px, "fisheye" if fisheye else "pinhole")

    @lru_cache(maxsize=64)  # noqa: B019  # each new Lens would compute its table again
    def scaled_to(self, width_px: int, height_px: int) -> "Lens":
        """Return this lens for a resized image. A different aspect ratio means a crop, and raises ValueError."""
        if (width_px, height_px) == (self.width_px, self.height_px):
            return self
        sx, sy = width_px / self.width_px, height_px / self.height_px
        if abs(sx * self.height_px - height_px) > max(1.5, 0.005 * height_px):
            raise ValueError(
                f"the image is {width_px}x{height_px} but the lens was calibrated at "
                f"{self.width_px}x{self.height_px}, which is another shape"
            )
        return replace(
            self,
            width_px=width_px,
            height_px=height_px,
            fx_px=self.fx_px * sx,
            fy_px=self.fy_px * sy,
            cx_px=(self.cx_px + 0.5) * sx - 0.5,
            cy_px=(self.cy_px + 0.5) * sy - 0.5,
            skew_px=self.skew_px * sx,
        )

    def project(self, points: Floats) -> Floats:
        """Project camera-frame points (n, 3) to pixels (n, 2).

        Gives NaN where the lens cannot see, such as behind it.
        """
        x, y, z = axes = np.ascontiguousarray(points.T)
        off_axis, widest = np.sqrt(x * x + y * y), self._radial_table[1][-1]
        if self.model == "fisheye":
            angle_rad = np.arctan2(off_axis, z)
            scale = np.where(angle_rad > widest, np.nan, angle_rad) / np.maximum(off_axis, 1e-12)
        else:
            scale = 1 / np.where(off_axis < widest * z, z, np.nan)
        x, y = self._distort(axes[:2] * scale)
        pixels = np.empty((len(x), 2))
        pixels[:, 0], pixels[:, 1] = self.fx_px * x + self.skew_px * y + self.cx_px, self.fy_px * y + self.cy_px
        return pixels

    def unproject(self, pixels: Floats) -> Floats:
        """Unit rays (n, 3) in the camera frame through pixels (n, 2)."""
        y = (pixels[:, 1] - self.cy_px) / self.fy_px
        target = np.array([(pixels[:, 0] - self.cx_px - self.skew_px * y) / self.fx_px, y])
        angles_rad, ideal, distorted = self._radial_table
        # The table inverts the radial part. What remains is small, so iterating on it converges.
        radial_part = target
        for _ in range(8):
            radius = np.maximum(np.hypot(*radial_part), 1e-12)
            angle_rad = np.interp(radius, distorted, angles_rad)
            guess = radial_part * (np.interp(radius, distorted, ideal) / radius)
            residual = target - self._distort(guess)
            if not np.abs(residual).max(initial=0.0) > _TOLERANCE:
                break
            radial_part = radial_part + residual
        sideways = guess * (np.sin(angle_rad) / np.maximum(np.hypot(*guess), 1e-12))
        return np.column_stack([*sideways, np.cos(angle_rad)])

    @cached_property
    def _radial_table(self) -> tuple[Floats, Floats, Floats]:
        """Off-axis angle, ideal radius and distorted radius, up to where the polynomial folds back.

        Past the fold, points far outside the view would land inside the image.
        """
        angles_rad = np.radians(np.arange(0, _WIDEST_OFF_AXIS_DEG[self.model], 0.05))
        ideal = angles_rad if self.model == "fisheye" else np.tan(angles_rad)
        distorted = ideal * self._radial_gain(ideal**2)
        rising = 1 + int(np.argmin(np.append(np.diff(distorted) > 0, False)))
        return angles_rad[:rising], ideal[:rising], distorted[:rising]

    def _radial_gain(self, r2: Floats) -> Floats:
        k = self.distortion + (0.0,) * 8
        if self.model == "fisheye":
            return 1 + r2 * (k[0] + r2 * (k[1] + r2 * (k[2] + r2 * k[3])))
        gain = 1 + r2 * (k[0] + r2 * (k[1] + r2 * k[4]))
        return gain / (1 + r2 * (k[5] + r2 * (k[6] + r2 * k[7]))) if any(k[5:8]) else gain

    def _distort(self, ideal: Floats) -> Floats:
        """Apply the distortion to ideal points (2, n). Input and output are in focal lengths."""
        if not any(self.distortion):
            return ideal
        x, y = ideal
        r2 = x * x + y * y
        distorted = ideal * self._radial_gain(r2)
        if self.model == "fisheye":
            return distorted
        _, _, p1, p2, _, _, _, _, s1, s2, s3, s4, tau_x, tau_y = (self.distortion + (0.0,) * 14)[:14]
        if p1 or p2:
            distorted += ideal * (2 * p1 * y + 2 * p2 * x) + np.multiply.outer((p2, p1), r2)
        if s1 or s2 or s3 or s4:
            distorted += np.array([r2 * (s1 + s2 * r2), r2 * (s3 + s4 * r2)])
        if not (tau_x or tau_y):
            return distorted
        tilt = rotation_from_rpy(-tau_x, -tau_y, 0.0)
        onto_sensor = np.array([[tilt[2, 2], 0, -tilt[0, 2]], [0, tilt[2, 2], -tilt[1, 2]], [0, 0, 1]]) @ tilt
        tilted: Floats = onto_sensor @ np.vstack([distorted, np.ones_like(x)])
        return tilted[:2] / tilted[2:]
