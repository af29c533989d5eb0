"""An object's contour in the image: the salient region in and about its box.

The paper's Eq. 14 telescopes to one difference of Gaussians, of which the wide one is the mean colour in
Eq. 15. That mean inverts when an object fills its box, so the background comes from the widened border,
row by row, since sky, shore and water lie in layers.
"""

import cv2
import numpy as np

from masthead.geometry import Bytes, Floats

_WIDEN = 0.15  # of the box, to each side: the border from which the background is taken
_MIN_BORDER_PX = 3
_MIN_SIDE_PX = 4
_WORKING_PX = 64  # a larger region is shrunk to this, which bounds the cost
_MIN_CONTRAST = 4.0  # in Lab, 0 to 255
_MIN_SHARE = 0.15  # of the box; a smaller region is a glint, or a lamp at night
_MIN_PART = 0.1  # of the largest region
_THRESHOLD = 0.35  # of Otsu's, which would split a hull from its cabin


def salient_contour(rgb: Bytes, box_px: Floats, waterline_px: float | None = None) -> Floats | None:
    """A polygon (n, 2), or None where nothing stands out. An object's reflection is salient too, so all
    beneath the row `waterline_px` is left out. The box is x_min, y_min, x_max, y_max.
    """
    size_px = box_px[2:] - box_px[:2]
    if size_px.min() < _MIN_SIDE_PX:
        return None
    border_px = np.maximum(_WIDEN * size_px, _MIN_BORDER_PX)
    low = np.maximum(np.floor(box_px[:2] - border_px), 0).astype(int)
    high = np.minimum(np.ceil(box_px[2:] + border_px) + 1, rgb.shape[1::-1]).astype(int)
    width, height = np.minimum(high - low, _WORKING_PX).tolist()
    region = cv2.resize(rgb[low[1] : high[1], low[0] : high[0]], (width, height), interpolation=cv2.INTER_AREA)
    scale = np.array([width, height]) / (high - low)
    left, top, right, bottom = np.rint((box_px.reshape(2, 2) - low + 0.5) * scale).astype(int).ravel().tolist()

    saliency = _saliency(np.asarray(region), left, right)
    if saliency is None:
        return None
    inside = saliency[top:bottom, left:right]
    if not inside.size:
        return None
    # The box is loose, so a pixel near its edge needs more contrast to count.
    inside[:] = inside * np.outer(_taper(bottom - top), _taper(right - left))[: len(inside), : inside.shape[1]]
    threshold = _THRESHOLD * cv2.threshold(inside, 0, 1, cv2.THRESH_OTSU)[0]
    mask = np.zeros_like(saliency)
    mask[top:bottom, left:right] = 1
    mask &= saliency > max(threshold, _MIN_CONTRAST)
    if waterline_px is not None:
        mask[max(round((waterline_px - low[1] + 0.5) * scale[1]), 0) :] = 0
    contour = _main_region(mask)
    if contour is None or cv2.contourArea(contour.astype(np.float32)) < _MIN_SHARE * inside.size:
        return None
    in_image: Floats = (contour + 0.5) / scale - 0.5 + low
    return in_image


def _taper(size: int) -> Floats:
    tapered: Floats = np.sin(np.pi * (np.arange(size) + 0.5) / size)
    return tapered


def _saliency(region: Bytes, left: int, right: int) -> Bytes | None:
    """Each pixel's distance in Lab from the nearer of the two side borders, at about its own height."""
    lab = cv2.GaussianBlur(cv2.cvtColor(region, cv2.COLOR_RGB2Lab), (3, 3), 0.6).astype(np.float32)
    sides = [side for side in (lab[:, : max(left - 1, 0)], lab[:, right + 1 :]) if side.size]
    if not sides:
        return None
    rows = np.arange(len(lab))
    layers = np.stack([side.mean(axis=1) for side in sides])
    backgrounds = np.concatenate([layers[:, np.clip(rows + step, 0, len(lab) - 1)] for step in (-1, 0, 1)])
    differences = lab[None] - backgrounds[:, :, None]
    distances: Bytes = (
        np.sqrt(np.einsum("brck,brck->brc", differences, differences).min(axis=0)).clip(0, 255).astype(np.uint8)
    )
    return distances


def _main_region(mask: Bytes) -> Floats | None:
    """The largest connected region. Parts near its size join it, as windows cut a white boat in pieces."""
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
