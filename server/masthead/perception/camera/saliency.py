"""Objects' contours in the image: the salient region in and around each box.

The paper's Eq. 14 telescopes to one difference of Gaussians, of which the wide one is the mean colour in
Eq. 15. That mean inverts when an object fills its box, so the background comes from the widened border,
row by row, since sky, shore and water lie in layers.

All of an image's regions are stacked as the tiles of one picture, so that most steps take one call for them all.
"""

import math
from functools import cache
from itertools import accumulate
from typing import NamedTuple

import cv2
import numpy as np

from masthead.geometry import Bytes, Floats, Floats32, Ints
from masthead.jit import kernel_no_alloc
from masthead.perception.camera.tiles import TILE_PX, smooth_lab_tiles
from masthead.perception.kernels import f32, fast_min, u32

_WIDEN = 0.15  # of the box, to each side: the border from which the background is taken
_MIN_BORDER_PX = 3
_MIN_SIDE_PX = 4
_MIN_CONTRAST = 4.0  # in Lab, 0 to 255
_MIN_SHARE = 0.15  # of the box; a smaller region is a glint, or a lamp at night
_MIN_PART = 0.1  # of the largest region
_THRESHOLD = 0.35  # of Otsu's threshold, which by itself would split a hull from its cabin
_CLOSING = np.ones((5, 5), np.uint8)
_TILE_ROWS = TILE_PX + len(_CLOSING) // 2  # The gap keeps one tile's closing out of the next.
_TOLERANCE_PX = 0.7


class _Regions(NamedTuple):
    """The regions that are worked on. Each field is (n, 2): across, then down."""

    start_px: Ints
    stop_px: Ints
    size: Ints
    """Of the region, once it is shrunk."""
    scale: Floats
    first: Ints
    last: Ints
    """`first` and `last` are the box's ends in the shrunk region."""

    @staticmethod
    def around(low_px: Floats, high_px: Floats, rgb: Bytes) -> "_Regions":
        border_px = np.maximum(_WIDEN * (high_px - low_px), _MIN_BORDER_PX)
        start_px = np.maximum(low_px - border_px, 0).astype(np.int64)
        stop_px = np.minimum(np.ceil(high_px + border_px).astype(np.int64) + 1, rgb.shape[1::-1])
        size = np.minimum(stop_px - start_px, TILE_PX)
        scale = size / (stop_px - start_px)
        first, last = np.rint((np.array([low_px, high_px]) - start_px + 0.5) * scale).astype(np.int64)
        return _Regions(start_px, stop_px, size, scale, np.maximum(first, 0), np.minimum(last, size))


def salient_contours(rgb: Bytes, boxes_px: Floats, waterlines_px: Floats | None = None) -> list[Floats | None]:
    """Returns each object's contour as a polygon (n, 2), or None where nothing stands out.

    A box is x_min, y_min, x_max, y_max, within the image. An object's reflection is salient too, so everything below
    its row in `waterlines_px` is left out.
    """
    contours_px: list[Floats | None] = [None] * len(boxes_px)
    large = ((boxes_px[:, 2:] - boxes_px[:, :2]).min(axis=1) >= _MIN_SIDE_PX).nonzero()[0]
    if not len(large):
        return contours_px
    regions = _Regions.around(boxes_px[large, :2], boxes_px[large, 2:], rgb)
    dry_rows = np.full(len(large), float(TILE_PX))
    if waterlines_px is not None:
        dry_rows = np.rint((waterlines_px[large] - regions.start_px[:, 1] + 0.5) * regions.scale[:, 1])
    lab = smooth_lab_tiles(rgb, regions.start_px, regions.stop_px, regions.size)
    masks = _salient_masks(lab, regions, dry_rows)

    least_areas = (_MIN_SHARE * (regions.last - regions.first).prod(axis=1)).tolist()
    origins_px, outlines = regions.start_px - 0.5, _main_outlines(masks)
    for (tile, outline), area in zip(outlines.items(), _areas(list(outlines.values())), strict=True):
        if area >= least_areas[tile]:
            in_region = outline[:, 0] + (0.5, 0.5 - tile * _TILE_ROWS)
            contours_px[large[tile]] = in_region / regions.scale[tile] + origins_px[tile]
    return contours_px


def _salient_masks(lab: Bytes, regions: _Regions, dry_rows: Floats) -> Bytes:
    """The tiles' salient pixels, closed, one tile below another."""
    masks, within = np.zeros((2, len(lab), _TILE_ROWS, TILE_PX), np.uint8)
    borders = np.full((len(lab), TILE_PX + 2, 2, 3), np.inf, f32)
    _average_borders(lab, regions.size, regions.first, regions.last, borders)
    counts, line = np.zeros((len(lab), 256), np.int64), np.empty((4, TILE_PX), f32)
    _measure_saliency(lab, borders, regions.size, regions.first, regions.last, _tapers(), masks, counts, line)
    _threshold(masks, counts, regions.size, dry_rows, within)
    grown = cv2.bitwise_and(cv2.dilate(masks.reshape(-1, TILE_PX), _CLOSING), within.reshape(-1, TILE_PX))
    return np.asarray(cv2.erode(grown, _CLOSING, borderType=cv2.BORDER_CONSTANT, borderValue=(0,)))


@cache
def _tapers() -> Floats:
    """For each length, a row of weights that fall towards both ends."""
    tapers: Floats = np.sin(np.pi * (np.arange(TILE_PX) + 0.5) / np.arange(TILE_PX + 1).clip(1)[:, None])
    return tapers


@kernel_no_alloc
def _average_borders(lab: Bytes, sizes: Ints, firsts: Ints, lasts: Ints, borders: Floats32) -> None:
    """Writes the mean colour to each side of each box, where there is room for a border. Its rows count from -1."""
    for tile in range(len(lab)):
        for side in range(2):
            start, stop = (lasts[tile, 0] + 1, sizes[tile, 0]) if side else (0, firsts[tile, 0] - 1)
            for row in range(sizes[tile, 1] if start < stop else 0):
                for colour in range(3):
                    total = 0.0
                    for column in range(start, stop):
                        total += lab[tile, row, u32(column), colour]
                    borders[tile, row + 1, side, colour] = total / (stop - start)


@kernel_no_alloc
def _measure_saliency(
    lab: Bytes, borders: Floats32, sizes: Ints, firsts: Ints, lasts: Ints, tapers: Floats, saliency: Bytes,
    counts: Ints, line: Floats32,
) -> None:  # fmt: skip
    """In each box, writes each pixel's distance in Lab from the nearer border, at about its own height.

    The box is loose, so a pixel near its edge counts for less. `counts` gets each box's histogram. `line` is room for
    one row's three colours and its least squared distances.
    """
    for tile in range(len(lab)):
        left, top, right, bottom = firsts[tile, 0], firsts[tile, 1], lasts[tile, 0], lasts[tile, 1]
        width, has_border = right - left, (left > 1) | (right + 1 < sizes[tile, 0])
        for row in range(top, bottom if has_border else 0):
            for k in range(width):
                for colour in range(3):
                    line[colour, k] = lab[tile, u32(row), u32(left + k), colour]
                line[3, k] = 255**2
            for near in range(6):  # both sides of this row, and of the rows above and below it
                mean = borders[tile, row + near // 2, near % 2]
                light0, a0, b0 = mean[0], mean[1], mean[2]
                for k in range(width):
                    light, a, b = line[0, k] - light0, line[1, k] - a0, line[2, k] - b0
                    line[3, k] = fast_min(light * light + a * a + b * b, line[3, k])
            across, down = tapers[width], tapers[bottom - top, row - top]
            for k in range(width):
                level = u32(np.int32(math.sqrt(line[3, k])) * (down * across[k]))
                saliency[tile, u32(row), u32(left + k)] = level
                counts[tile, level] += 1


@kernel_no_alloc
def _threshold(saliency: Bytes, counts: Ints, sizes: Ints, dry_rows: Floats, within: Bytes) -> None:
    """Turns each tile's saliency into a mask by Otsu's method, and marks the part of the tile that its region fills."""
    for tile in range(len(saliency)):
        count = total = low_count = low_total = best = otsu = 0.0
        for level in range(256):
            count, total = count + counts[tile, level], total + level * counts[tile, level]
        for level in range(256):
            low_count, low_total = low_count + counts[tile, level], low_total + level * counts[tile, level]
            apart = total * low_count - count * low_total
            between = apart * apart / (low_count * (count - low_count))  # the variance between the classes, scaled
            if between > best:
                best, otsu = between, level
        least = np.uint8(max(_THRESHOLD * otsu, _MIN_CONTRAST))
        for row in range(sizes[tile, 1]):
            is_dry, width = row < dry_rows[tile], sizes[tile, 0]
            for column in range(TILE_PX):
                saliency[tile, row, column] = (saliency[tile, row, column] > least) & is_dry
                within[tile, row, column] = column < width


def _main_outlines(masks: Bytes) -> dict[int, Ints]:
    """For each tile, the outline of its largest region, joined with other large ones. Windows split a white boat."""
    traced, _ = cv2.findContours(masks, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    contours: list[Ints] = [np.asarray(contour, np.int32) for contour in traced]
    found: dict[int, list[tuple[Ints, float]]] = {}
    for contour, area in zip(contours, _areas(contours), strict=True):
        found.setdefault(int(contour.item(1)) // _TILE_ROWS, []).append((contour, area))
    outlines = {}
    for tile, regions in found.items():
        least_area = _MIN_PART * max(area for _, area in regions)
        parts = [contour for contour, area in regions if area >= least_area]
        outline = parts[0] if len(parts) == 1 else cv2.convexHull(np.concatenate(parts))
        outlines[tile] = np.asarray(cv2.approxPolyDP(outline, _TOLERANCE_PX, closed=True), np.int32)
    return outlines


def _areas(polygons: list[Ints]) -> list[float]:
    """The area of each of OpenCV's polygons (n, 1, 2), by the shoelace formula."""
    if not polygons:
        return []
    (x, y), starts = np.concatenate(polygons)[:, 0].T, np.array([0, *accumulate(map(len, polygons))])
    following = np.arange(1, len(x) + 1)
    following[starts[1:] - 1] = starts[:-1]
    areas: list[float] = (np.abs(np.add.reduceat(x * y[following] - y * x[following], starts[:-1])) / 2).tolist()
    return areas
