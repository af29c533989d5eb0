"""An object's contour in the image: the salient region in and around its box.

The paper's Eq. 14 telescopes to one difference of Gaussians, of which the wide one is the mean colour in
Eq. 15. That mean inverts when an object fills its box, so the background comes from the widened border,
row by row, since sky, shore and water lie in layers.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np

from masthead.geometry import Bytes, Floats
from masthead.jit import kernel
from masthead.perception.kernels import f32, fast_min

_WIDEN = 0.15  # of the box, to each side: the border from which the background is taken
_MIN_BORDER_PX = 3
_MIN_SIDE_PX = 4
_WORKING_PX = 64  # a larger region is shrunk to this, which bounds the cost
_MIN_CONTRAST = 4.0  # in Lab, 0 to 255
_MIN_SHARE = 0.15  # of the box; a smaller region is a glint, or a lamp at night
_MIN_PART = 0.1  # of the largest region
_THRESHOLD = 0.35  # of Otsu's threshold, which by itself would split a hull from its cabin


class _Span(NamedTuple):
    """One axis of the region that is worked on."""

    pixels: slice
    size: int
    scale: float
    first: int
    last: int
    """`first` and `last` are the box's ends in the region."""

    @staticmethod
    def around(low_px: float, high_px: float, image_px: int) -> "_Span":
        border_px = max(_WIDEN * (high_px - low_px), _MIN_BORDER_PX)
        start, stop = max(math.floor(low_px - border_px), 0), min(math.ceil(high_px + border_px) + 1, image_px)
        size = min(stop - start, _WORKING_PX)
        scale = size / (stop - start)
        return _Span(slice(start, stop), size, scale, *(round((px - start + 0.5) * scale) for px in (low_px, high_px)))


def salient_contour(rgb: Bytes, box_px: Floats, waterline_px: float | None = None) -> Floats | None:
    """Returns the object's contour as a polygon (n, 2), or None where nothing stands out.

    The box is x_min, y_min, x_max, y_max. An object's reflection is salient too, so everything below the row
    `waterline_px` is left out.
    """
    x_min, y_min, x_max, y_max = box_px.tolist()
    if min(x_max - x_min, y_max - y_min) < _MIN_SIDE_PX:
        return None
    across, down = _Span.around(x_min, x_max, rgb.shape[1]), _Span.around(y_min, y_max, rgb.shape[0])
    left, right, top, bottom = across.first, across.last, down.first, down.last
    region = cv2.resize(rgb[down.pixels, across.pixels], (across.size, down.size), interpolation=cv2.INTER_AREA)
    saliency = _saliency(np.asarray(region), left, right)
    if saliency is None:
        return None
    inside = saliency[top:bottom, left:right]
    if not inside.size:
        return None
    # The box is loose, so a pixel near its edge needs more contrast to count.
    inside[:] = inside * (_taper(bottom - top)[:, None] * _taper(right - left))[: len(inside), : inside.shape[1]]
    threshold = _THRESHOLD * cv2.threshold(inside, 0, 1, cv2.THRESH_OTSU)[0]
    mask = np.zeros_like(saliency)
    mask[top:bottom, left:right] = 1
    mask &= saliency > max(threshold, _MIN_CONTRAST)
    if waterline_px is not None:
        mask[max(round((waterline_px - down.pixels.start + 0.5) * down.scale), 0) :] = 0
    contour = _main_region(mask)
    if contour is None or cv2.contourArea(contour.astype(np.float32)) < _MIN_SHARE * inside.size:
        return None
    in_image: Floats = (contour + 0.5) / (across.scale, down.scale) + (
        across.pixels.start - 0.5,
        down.pixels.start - 0.5,
    )
    return in_image


@lru_cache(maxsize=2 * _WORKING_PX)
def _taper(size: int) -> Floats:
    tapered: Floats = np.sin(np.pi * (np.arange(size) + 0.5) / size)
    return tapered


def _saliency(region: Bytes, left: int, right: int) -> Bytes | None:
    """Each pixel's distance in Lab from the nearer of the two side borders, at about its own height."""
    if left <= 1 and right + 1 >= region.shape[1]:
        return None
    lab = cv2.GaussianBlur(cv2.cvtColor(region, cv2.COLOR_RGB2Lab), (3, 3), 0.6)
    return _from_borders(np.asarray(lab), max(left - 1, 0), right + 1)


@kernel
def _from_borders(lab: Bytes, left: int, right: int) -> Bytes:
    height, width, _ = lab.shape
    planes, min_distance2 = np.empty((3, height, width), f32), np.full((height, width), np.inf, f32)
    for row in range(height):
        for column in range(width):
            for colour in range(3):
                planes[colour, row, column] = lab[row, column, colour]
    for first, last in ((0, min(left, width)), (right, width)):
        for layer in range(height if first < last else 0):
            l0, a0, b0 = (
                planes[0, layer, first:last].mean(),
                planes[1, layer, first:last].mean(),
                planes[2, layer, first:last].mean(),
            )
            for row in range(max(layer - 1, 0), min(layer + 2, height)):
                light, a, b, nearest = planes[0, row], planes[1, row], planes[2, row], min_distance2[row]
                for k in range(width):
                    distance2 = (light[k] - f32(l0)) ** 2 + (a[k] - f32(a0)) ** 2 + (b[k] - f32(b0)) ** 2
                    nearest[k] = fast_min(distance2, nearest[k])
    return np.minimum(np.sqrt(min_distance2), f32(255)).astype(np.uint8)


def _main_region(mask: Bytes) -> Floats | None:
    """The outline of the largest region, joined with other large ones, since windows split a white boat."""
    closed = cv2.morphologyEx(
        mask, cv2.MORPH_CLOSE, np.ones((5, 5), np.uint8), borderType=cv2.BORDER_CONSTANT, borderValue=(0,)
    )
    contours, _ = cv2.findContours(closed, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    if not contours:
        return None
    areas = [cv2.contourArea(contour) for contour in contours]
    parts = [contour for contour, area in zip(contours, areas, strict=True) if area >= _MIN_PART * max(areas)]
    outline = parts[0] if len(parts) == 1 else cv2.convexHull(np.vstack(parts))
    return np.asarray(cv2.approxPolyDP(outline, 0.7, closed=True), np.float64).reshape(-1, 2)
