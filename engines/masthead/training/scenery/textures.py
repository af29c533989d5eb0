"""Tiles of noise and of built patterns, and random colours."""

import colorsys
import enum
from functools import cache

import cv2
import numpy as np

from masthead.geometry import Floats, Floats32

TILE_PX = 256
VARIANTS = 8


class Pattern(enum.IntEnum):
    STAINS = 0
    ROUGH = 1
    PATCHES = 2
    WINDOWS = 3
    BRICKS = 4
    PLANKS = 5


def fractal(slope: float, rng: np.random.Generator, lowest: float = 1.0, stretch: float = 1.0) -> Floats32:
    """Return a noise tile of unit variance. Its amplitude falls as frequency ** -slope, from `lowest` cycles a tile."""
    y, x = np.fft.fftfreq(TILE_PX, 1 / TILE_PX)[:, None], np.fft.rfftfreq(TILE_PX, 1 / TILE_PX)
    frequency = np.hypot(x * stretch, y)
    amplitude = np.hypot(frequency, lowest) ** -slope * np.minimum(frequency / lowest, 1)
    noise = np.fft.irfft2(amplitude * np.exp(2j * np.pi * rng.random(amplitude.shape)))
    return np.asarray(noise / noise.std(), np.float32)


def sample(tile: Floats32, x: Floats, y: Floats) -> Floats32:
    """Read a repeating tile at coordinates in tiles."""
    maps = [(values - np.floor(values)).astype(np.float32) * TILE_PX for values in np.broadcast_arrays(x, y)]
    return np.asarray(cv2.remap(tile, maps[0], maps[1], cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP), np.float32)


@cache
def atlas() -> Floats32:
    """Return every pattern's tiles, (patterns, VARIANTS, rows, columns, 3), as logarithms of a change in brightness."""
    rng = np.random.default_rng(0)
    return np.array([[_tile(pattern, rng) for _ in range(VARIANTS)] for pattern in Pattern], np.float32)


def _tile(pattern: Pattern, rng: np.random.Generator) -> Floats:
    grain = fractal(rng.uniform(0.6, 1.1) if pattern is Pattern.ROUGH else rng.uniform(1.1, 1.6), rng)
    tile: Floats = grain[..., None] + 0.2 * np.dstack([fractal(1.3, rng) for _ in range(3)])
    if pattern is Pattern.PATCHES:
        for _ in range(2500):
            x, y = rng.integers(-10, TILE_PX, 2).clip(0)
            width, height = (2 / rng.uniform(0.06, 1) * rng.uniform(0.5, 1.5, 2)).astype(int)
            tile[y : y + height, x : x + width] = rng.normal(0, 1) + rng.normal(0, 0.25, 3)
    elif pattern >= Pattern.WINDOWS:
        counts = {Pattern.WINDOWS: tuple(rng.integers(6, 14, 2)), Pattern.BRICKS: (24, 10), Pattern.PLANKS: (1, 24)}
        y, x = np.mgrid[:TILE_PX, :TILE_PX] / TILE_PX * np.reshape(counts[pattern], (2, 1, 1))
        x = x + 0.5 * (pattern is Pattern.BRICKS) * y.astype(int)
        cells = rng.normal(0, 1, (25, 40))[y.astype(int), x.astype(int)]
        if pattern is Pattern.WINDOWS:
            lines = (x % 1 < rng.uniform(0.3, 0.9)) * (y % 1 < rng.uniform(0.35, 0.7)) * (0.7 * cells - 3)
        else:
            lines = 0.6 * cells - 2.0 * ((x % 1 < 0.15) | (y % 1 < 0.15 * (pattern is Pattern.BRICKS)))
        tile = 0.3 * tile + lines[..., None]
    return tile


def grey(low: float, high: float, rng: np.random.Generator) -> Floats:
    return rng.uniform(low, high) * rng.uniform(0.96, 1.04, 3)


def vivid(rng: np.random.Generator) -> Floats:
    """Return a strong colour. Most are the reds, oranges, yellows, greens and blues that are used at sea."""
    hue = rng.choice([0.0, 0.0, 0.04, 0.08, 0.14, 0.14, 0.4, 0.45, 0.6, rng.random()]) + rng.normal(0, 0.015)
    return np.array(colorsys.hsv_to_rgb(hue % 1, rng.uniform(0.55, 0.95), rng.uniform(0.45, 1)))


def earthy(rng: np.random.Generator) -> Floats:
    """Return the colour of timber, stone, brick or plaster."""
    return np.array(colorsys.hsv_to_rgb(rng.uniform(0.01, 0.14), rng.uniform(0, 0.7) ** 1.5, rng.uniform(0.2, 0.85)))


def leafy(rng: np.random.Generator) -> Floats:
    return np.array(colorsys.hsv_to_rgb(rng.normal(0.25, 0.07) % 1, rng.uniform(0.2, 0.65), rng.uniform(0.12, 0.5)))


def any_colour(white_share: float, rng: np.random.Generator) -> Floats:
    if rng.random() < white_share:
        return grey(0.78, 1.0, rng)
    options = vivid(rng), vivid(rng) * 0.4, earthy(rng), grey(0.04, 0.25, rng), grey(0.2, 0.7, rng)
    return options[rng.integers(len(options))]
