"""Photometric augmentation: colour, exposure, haze, drops on the lens, blur and noise."""

import cv2
import numpy as np

from masthead.geometry import Bytes
from masthead.training.augment.waters import smooth_noise, tinted


def random_photometric(rgb: Bytes, rng: np.random.Generator) -> Bytes:
    strength = rng.choice([0.4, 1.0])
    saturation = 0.0 if rng.random() < 0.03 else np.exp(rng.normal(0.1, 0.45) * strength)
    pixels: np.ndarray = tinted(rgb, np.exp(rng.normal(0, 0.09 * strength, 3)), saturation)
    levels = np.linspace(0, 1, 256) ** np.exp(rng.normal(0.1, 0.4) * strength) * np.exp(
        rng.normal(-0.1, 0.25) * strength
    )
    if rng.random() < 0.06:
        levels *= rng.uniform(0.15, 0.5)  # dusk
    if rng.random() < 0.12:
        levels += rng.uniform(0.1, 0.55) * (rng.uniform(0.4, 0.9) - levels)  # haze
    pixels = cv2.LUT(pixels, np.clip(255 * levels + 0.5, 0, 255).astype(np.uint8))

    size_px = rgb.shape[1], rgb.shape[0]
    if rng.random() < 0.08:
        weight = np.clip(2 * smooth_noise(size_px, (12, 8), rng) - 2, 0, 1).astype(np.float32)
        pixels = cv2.blendLinear(cv2.blur(pixels, (15, 15)), pixels, weight, 1 - weight)
    focus = rng.random()
    if focus < 0.25:
        soft = cv2.GaussianBlur(pixels, (5, 5), rng.uniform(0.5, 1.2))
        pixels = soft if focus < 0.12 else cv2.addWeighted(pixels, 1.8, soft, -0.8, 0)
    if rng.random() < 0.12:
        grain = rng.integers(0, rng.integers(4, 24), pixels.shape, np.uint8)
        pixels = cv2.addWeighted(pixels, 1, grain, 1, -float(grain[0].mean()))
    if rng.random() < 0.12:
        jpeg = cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(25, 80))])[1]
        pixels = np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_COLOR))
    return np.asarray(pixels, np.uint8)
