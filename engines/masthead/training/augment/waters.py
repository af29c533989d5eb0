"""Water and season augmentation: mirror-like calm, another image's waves, dark water and snow."""

import cv2
import numpy as np
from scipy.ndimage import median_filter

from masthead.geometry import Bytes, Flags, Floats
from masthead.training.data.example import OTHER, UNKNOWN, WATER, Example

_MIN_WATER_ROWS = 40


def _blend(view: Example, rgb: np.ndarray, where: Flags, share: float = 1.0) -> None:
    """Blend `rgb` into the view with a soft edge, as a lens would give."""
    weight = cv2.blur(where.astype(np.float32), (1, 3)) * np.float32(share)
    view.rgb = np.asarray(cv2.blendLinear(rgb, view.rgb, weight, 1 - weight), np.uint8)


def smooth_noise(size_px: tuple[int, int], cells: tuple[int, int], rng: np.random.Generator) -> Floats:
    return cv2.resize(rng.standard_normal(cells[::-1], np.float32), size_px, interpolation=cv2.INTER_LINEAR)


def tinted(rgb: Bytes, gain: Floats | float, saturation: float = 1.0, offset: Floats | float = 0.0) -> Bytes:
    mixing = (saturation * np.eye(3) + (1 - saturation) / 3) * np.reshape(gain, (-1, 1))
    return np.asarray(cv2.transform(rgb, np.column_stack([mixing, np.broadcast_to(offset, 3)])), np.uint8)


def calm(view: Example, rng: np.random.Generator) -> None:
    """Make the water mirror whatever is above its edge."""
    width_px, height_px = view.size_px
    edge_px = view.waterline_px()
    wet = np.flatnonzero(edge_px < height_px)
    if not len(wet) or np.median(edge_px) < _MIN_WATER_ROWS:
        return
    edge_px = median_filter(np.interp(np.arange(width_px), wet, edge_px[wet]), 15).astype(np.float32)
    below_px = np.arange(height_px, dtype=np.float32)[:, None] - edge_px
    ripple = (
        smooth_noise(view.size_px, (12, height_px // 3), rng) * np.float32(rng.uniform(0, 1) ** 2 * 0.05) * below_px
    )
    x = np.arange(width_px, dtype=np.float32) + ripple
    # If there are too few rows above the edge, repeat them back and forth, so that water never mirrors water.
    up_px = np.abs((below_px + ripple + edge_px) % np.maximum(2 * edge_px, 1) - edge_px)
    y = edge_px - 1 - up_px
    mirrored = cv2.remap(view.rgb, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    mirrored = np.asarray(cv2.blur(mirrored, (1, int(rng.choice([1, 1, 3, 5, 9])))), np.uint8)
    mirrored = tinted(mirrored, rng.uniform(0.55, 0.98) * rng.uniform(0.92, 1.05, 3), rng.uniform(0.6, 1))
    _blend(view, mirrored, view.surface == WATER, rng.uniform(0.65, 1))


def borrow_water(view: Example, other: Example, rng: np.random.Generator) -> None:
    """Replace the water with the open water at the bottom of another image."""
    open_rows = (other.surface[::-1, ::4] == WATER).mean(axis=1) > 0.98
    count, top = int(np.append(open_rows, False).argmin()), int(view.waterline_px().min())
    width_px, height_px = view.size_px
    if count < _MIN_WATER_ROWS or top >= height_px - 2:
        return
    columns = min(int(width_px * rng.uniform(0.8, 1.5)), other.size_px[0])
    left = rng.integers(other.size_px[0] - columns + 1)
    water = other.rgb[-count:, left : left + columns][: int((height_px - top) * rng.uniform(0.8, 1.5)) + 1]
    rgb = view.rgb.copy()
    rgb[top:] = cv2.resize(water, (width_px, height_px - top))
    _blend(view, rgb, view.surface == WATER, rng.uniform(0.7, 1))


def recolour_water(view: Example, rng: np.random.Generator) -> None:
    """Recolour the water, mostly darker than the data's muddy canals: black, grey or deep blue."""
    gain = rng.uniform(0.12, 1.0) * np.exp(rng.normal(0, 0.1, 3) + rng.uniform(0, 0.35) * np.array([-1, 0, 1]))
    contrast = rng.uniform(0.7, 2.5)
    mean = np.array(cv2.mean(view.rgb, (view.surface == WATER).view(np.uint8))[:3]).mean()
    rgb = tinted(view.rgb, gain * contrast, rng.uniform(0, 1), gain * mean * (1 - contrast))
    _blend(view, rgb, view.surface == WATER)


def snow(view: Example, rng: np.random.Generator) -> None:
    """Add snow on the bank, and on the lighter parts of what is behind it."""
    above_px = view.waterline_px().astype(np.float32) - np.arange(view.size_px[1], dtype=np.float32)[:, None]
    grey = cv2.cvtColor(view.rgb, cv2.COLOR_RGB2GRAY)
    lying = (
        grey / np.float32(60) + smooth_noise(view.size_px, (20, 30), rng) - above_px / np.float32(rng.uniform(4, 50))
    )
    where = (lying > rng.uniform(-1, 1)) & (view.surface == OTHER)
    white = rng.uniform(150, 220) * np.array([rng.uniform(0.9, 1), 1, rng.uniform(1, 1.1)])
    _blend(view, tinted(view.rgb, 0.25, 0.2, white), where)


def has_waterline(view: Example) -> bool:
    """Whether the water's edge is labelled well enough for the water to be changed."""
    return bool((view.surface[::4, view.size_px[0] // 4 : -view.size_px[0] // 4 : 4] == UNKNOWN).mean() < 0.08)
