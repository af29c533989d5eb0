"""The sky and the light of a generated scene."""

import math
from dataclasses import dataclass

import numpy as np

from masthead.geometry import Floats, Floats32
from masthead.training.scenery.textures import VARIANTS, fractal, grey, sample


@dataclass(frozen=True, eq=False)
class Sky:
    horizon: Floats
    zenith: Floats
    """The sky's colours at the horizon and overhead."""
    sun: Floats
    """A unit vector towards the sun."""
    sunlight: Floats
    ambient: float
    visibility_m: float
    clouds: Floats32
    """A tile. There is cloud where it is above 0."""
    cloud_shade: float
    variant: int
    """Which tile of each pattern this scene uses."""

    @staticmethod
    def random(rng: np.random.Generator) -> "Sky":
        overcast = rng.random() < 0.45
        bearing_rad, elevation_rad = rng.uniform(-math.pi, math.pi), rng.uniform(0.05, 1.1)
        sun = np.array([math.sin(bearing_rad), math.cos(bearing_rad), math.tan(elevation_rad)])
        warmth = np.array([1, 0.75, 0.5]) ** (rng.random() ** 4)
        if overcast:
            horizon = grey(0.6, 1.15, rng)
            zenith = horizon * rng.uniform(0.65, 1.1) * (0.96, 0.98, 1.03)
        else:
            horizon = np.array([0.72, 0.82, 0.95]) ** rng.uniform(0.2, 1.4) * warmth
            zenith = np.array([0.2, 0.42, 0.85]) ** rng.uniform(0.4, 1.5)
        return Sky(
            horizon,
            zenith,
            sun / np.linalg.norm(sun),
            warmth * (rng.uniform(0, 0.2) if overcast else rng.uniform(0.3, 0.7)),
            rng.uniform(0.55, 1.0) if overcast else rng.uniform(0.4, 0.8),
            math.exp(rng.uniform(math.log(300), math.log(2000)) if rng.random() < 0.2 else rng.uniform(8, 10.5)),
            fractal(rng.uniform(1.5, 2.1), rng, rng.uniform(1, 5)) + np.float32(rng.uniform(-2.2, 1.2)),
            rng.uniform(0, 0.22),
            int(rng.integers(VARIANTS)),
        )

    def colours(self, rays: tuple[Floats32, Floats32]) -> Floats32:
        """Return the sky along `Viewpoint.rays`. Below the horizon it is the sky's mirror image."""
        right, up = rays[0], np.abs(rays[1])
        clear = (self.horizon + (self.zenith - self.horizon) * (1 - np.exp(-3.5 * up[..., None]))).astype(np.float32)
        thickness = sample(self.clouds, 0.12 * right / (up + 0.2), 0.22 / (up + 0.2)).clip(0)[..., None]
        cloud = np.float32(max(self.horizon.max(), 0.85)) - np.float32(self.cloud_shade) * np.minimum(thickness, 2.5)
        cover = np.minimum(2 * thickness, 1) * np.minimum(25 * up[..., None], 1)
        x, y, z = self.sun.astype(np.float32)
        cosine = (right * x + y + up * z) / np.sqrt(1 + right**2 + up**2)
        glare = np.float32(0.008 * self.sunlight[0]) / (1.002 - cosine)
        return np.asarray(clear + cover * (cloud - clear) + glare[..., None], np.float32)
