"""An image with its lens and its pose in world."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from masthead.geometry import Bytes, Flags, Floats, Lens, Pose
from masthead.messages import CameraImage, Sensor
from masthead.perception.ownship import Motion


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

    @staticmethod
    def of(image: CameraImage, sensor: Sensor, motion: Motion) -> "View":
        """The view of a decoded `image`. The daemon decodes to RGB before it calls the pipeline."""
        if isinstance(image.data, bytes):
            raise TypeError("the pipeline takes decoded images")
        lens = sensor.lens_for(*(image.original_size_px or (image.data.shape[1], image.data.shape[0])))
        time_s = motion.seconds(image.stamp_ns)
        world_from_camera = motion.pose_at(time_s) @ sensor.body_from_sensor
        return View(image.sensor, time_s, image.data, lens, world_from_camera, motion.attitude_sigma_at(time_s))

    @property
    def height_m(self) -> float:
        return float(self.world_from_camera.translation_m[2])

    def project(self, points_m: Floats) -> Floats:
        """Pixels (n, 2) of points in world (n, 3). NaN where the lens cannot see."""
        return self.project_directions(points_m - self.world_from_camera.translation_m)

    def project_directions(self, directions: Floats) -> Floats:
        return self.lens.project(directions @ self.world_from_camera.rotation)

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
