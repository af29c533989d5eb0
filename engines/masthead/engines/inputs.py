"""Builds the network's input from an image and radar returns. Training and serving share this."""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from masthead.geometry import Bytes, Floats, Floats32, Lens
from masthead.jit import kernel_no_alloc

_MAX_STRETCH = 1.35
_PAD_GREY = 114
# Geo-RVF's Eq. 5, with a sigma that shrinks with range, as objects do in the image.
_SIGMA_PX_M, _MIN_SIGMA_PX, _MAX_SIGMA_PX = 120.0, 2.0, 8.0
_SATURATION = 3.0  # the sum of Gaussians at which the heatmap reaches 255


def fitted_size_px(image_px: tuple[int, int], input_px: tuple[int, int]) -> tuple[int, int]:
    """Returns the size to which an image is resized. It is stretched a little before any padding is added."""
    scale_x, scale_y = input_px[0] / image_px[0], input_px[1] / image_px[1]
    scale_x, scale_y = min(scale_x, _MAX_STRETCH * scale_y), min(scale_y, _MAX_STRETCH * scale_x)
    return max(round(scale_x * image_px[0]), 1), max(round(scale_y * image_px[1]), 1)


def fit_image(rgb: Bytes, input_px: tuple[int, int]) -> Bytes:
    """Resizes an image into the top left of the network's input, and pads the rest."""
    width_px, height_px = fitted_size_px((rgb.shape[1], rgb.shape[0]), input_px)
    # Below half size, bilinear sampling skips pixels and could lose a far buoy.
    method = cv2.INTER_AREA if rgb.shape[1] > 2 * width_px else cv2.INTER_LINEAR
    fitted = cv2.resize(rgb, (width_px, height_px), interpolation=method)
    if (width_px, height_px) != input_px:
        margins = 0, input_px[1] - height_px, 0, input_px[0] - width_px
        fitted = cv2.copyMakeBorder(fitted, *margins, cv2.BORDER_CONSTANT, value=(_PAD_GREY,) * 3)
    return np.asarray(fitted, np.uint8)


def returns_in_image(points_m: Floats, lens: Lens) -> Floats:
    """Projects camera-frame points (n, 3) to rows of x, y and range, if in view. (0, 0) is the image's corner."""
    returns = np.column_stack([lens.project(points_m) + 0.5, np.linalg.norm(points_m, axis=1)])
    in_view: Floats = returns[((returns[:, :2] >= 0) & (returns[:, :2] < (lens.width_px, lens.height_px))).all(axis=1)]
    return in_view


def with_heat(rgb: Bytes, returns: Floats) -> Bytes:
    """Adds the radar heatmap as a fourth channel. `returns` are rows of x and y in the image's pixels, and range."""
    pixels = np.asarray(cv2.cvtColor(rgb, cv2.COLOR_RGB2RGBA), np.uint8)
    heat = np.zeros(pixels.shape[:2], np.float32)
    _add_gaussians(heat, np.array(returns[:, :3], np.float32, order="C"), np.empty(rgb.shape[1], np.float32))
    _write_last_bytes(pixels.view(np.uint32).ravel(), heat.ravel())
    return pixels


@kernel_no_alloc
def _add_gaussians(heat: Floats32, returns: Floats32, weights_x: Floats32) -> None:
    """Adds each return's Gaussian, out to three sigmas. `weights_x` is scratch space for one row."""
    rows, columns = heat.shape
    for index in range(len(returns)):
        x, y = returns[index, 0] - 0.5, returns[index, 1] - 0.5
        sigma = min(max(_SIGMA_PX_M / max(float(returns[index, 2]), 1.0), _MIN_SIGMA_PX), _MAX_SIGMA_PX)
        left, right = max(math.ceil(x - 3 * sigma), 0), min(math.floor(x + 3 * sigma) + 1, columns)
        right = max(right, left)
        for column in range(left, right):
            weights_x[column] = math.exp(-0.5 * ((column - x) / sigma) ** 2)
        for row in range(max(math.ceil(y - 3 * sigma), 0), min(math.floor(y + 3 * sigma) + 1, rows)):
            weight_y = np.float32(math.exp(-0.5 * ((row - y) / sigma) ** 2))
            target, source = heat[row, left:right], weights_x[left:right]
            for k in range(len(target)):
                target[k] += weight_y * source[k]


@kernel_no_alloc
def _write_last_bytes(pixels: NDArray[np.uint32], heat: Floats32) -> None:
    for index in range(len(pixels)):
        # The square root keeps a single return visible beside a cluster.
        share = heat[index] / np.float32(_SATURATION)
        level = np.int32(np.float32(255) * math.sqrt(share if share < np.float32(1) else np.float32(1)))
        pixels[index] = pixels[index] & np.uint32(0xFFFFFF) | np.uint32(level) << np.uint32(24)
