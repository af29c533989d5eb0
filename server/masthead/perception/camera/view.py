"""An image with its lens and its pose in world."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from masthead.geometry import Bytes, Flags, Floats, Lens, Pose, rotation_from_quaternion
from masthead.messages import CameraImage, Sensor
from masthead.perception.ownship import Motion


class Pitch(NamedTuple):
    """How much further down a camera looks than the rig says, and how far that is in doubt."""

    down_rad: float = 0.0
    sigma_rad: float = 0.0


def pitched(sensor: Sensor, down_rad: float) -> Floats:
    """The rotation in body that turns a camera down."""
    yaw_rad = sensor.body_from_housing.yaw_rad
    return rotation_from_quaternion([-math.sin(yaw_rad) * down_rad / 2, math.cos(yaw_rad) * down_rad / 2, 0.0, 1.0])


@dataclass(frozen=True, eq=False)
class View:
    sensor: str
    time_s: float
    rgb: Bytes
    """(height, width, 3), perhaps smaller than the original."""
    lens: Lens
    """The lens at the image's original size. All pixel coordinates refer to that size."""
    world_from_camera: Pose
    attitude_sigma_rad: float
    pitch_down_rad: float = 0.0
    """The correction that `world_from_camera` includes."""

    @staticmethod
    def of(image: CameraImage, sensor: Sensor, motion: Motion, pitch: Pitch | None = None) -> "View":
        """The view of a decoded `image`. The daemon decodes to RGB before it calls the pipeline."""
        if isinstance(image.data, bytes):
            raise TypeError("the pipeline takes decoded images")
        lens = sensor.lens_for(*(image.original_size_px or (image.data.shape[1], image.data.shape[0])))
        time_s = motion.seconds(image.stamp_ns)
        (down_rad, doubt_rad), mounted = pitch or Pitch(), sensor.body_from_sensor
        if down_rad:
            mounted = Pose(pitched(sensor, down_rad) @ mounted.rotation, mounted.translation_m)
        sigma_rad = math.hypot(motion.attitude_sigma_at(time_s), doubt_rad)
        return View(image.sensor, time_s, image.data, lens, motion.pose_at(time_s) @ mounted, sigma_rad, down_rad)

    @property
    def height_m(self) -> float:
        return float(self.world_from_camera.translation_m[2])

    @property
    def azimuth_rad(self) -> float:
        """Of the optical axis, anticlockwise from world's x."""
        return math.atan2(self.world_from_camera.rotation[1, 2], self.world_from_camera.rotation[0, 2])

    @property
    def is_upright(self) -> bool:
        """Whether the image's top is above its bottom."""
        return bool(self.world_from_camera.rotation[2, 1] <= 0)

    def project(self, points_m: Floats) -> Floats:
        """Pixels (n, 2) of points in world (n, 3). NaN where the lens cannot see."""
        return self.project_directions(points_m - self.world_from_camera.translation_m)

    def project_directions(self, directions: Floats) -> Floats:
        return self.lens.project((self.world_from_camera.rotation.T @ directions.T).T)  # The lens works by rows.

    def contains(self, pixels: Floats) -> Flags:
        x, y = pixels[..., 0], pixels[..., 1]
        return (x >= 0) & (x <= self.lens.width_px - 1) & (y >= 0) & (y <= self.lens.height_px - 1)

    def in_rgb(self, pixels: Floats) -> Floats:
        """Converts pixel coordinates in the original image to those in `rgb`."""
        return (pixels + 0.5) * self._scale - 0.5

    def from_rgb(self, pixels: Floats) -> Floats:
        return (pixels + 0.5) / self._scale - 0.5

    @cached_property
    def _scale(self) -> Floats:
        return np.array([self.rgb.shape[1] / self.lens.width_px, self.rgb.shape[0] / self.lens.height_px])
