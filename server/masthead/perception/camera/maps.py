"""The water mask and the depth map that a scene carries."""

import math
import struct
import zlib
from functools import lru_cache

import cv2
import numpy as np

from masthead.engines.outputs import NetworkOutput
from masthead.geometry import Flags, Floats, Floats32, Lens
from masthead.messages import DepthMap, WaterMask
from masthead.perception.camera.boxes import LIKELY_EXISTENCE, Boxes
from masthead.perception.camera.depth import Depth
from masthead.perception.camera.image_points import ImagePoints, by_vision, sample
from masthead.perception.camera.view import View
from masthead.perception.measurements import InverseRange

_MASK_ZOOM = 4  # the probabilities locate an edge more finely than one cell
_MAX_RANGE_CM = 65535
_PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"

Polygon = tuple[tuple[float, float], ...]


@lru_cache(maxsize=64)
def own_boat_mask(polygon: Polygon, shape: tuple[int, ...]) -> Floats32:
    """A mask to add to a water map: NaN inside the polygon, and 0 outside. Corners are shares of the image."""
    inside = np.zeros(shape, np.uint8)
    if polygon:
        cv2.fillPoly(inside, [np.rint(np.array(polygon) * shape[::-1] - 0.5).astype(np.int32)], (1,))
    return np.where(inside, np.nan, 0).astype(np.float32)


def water_mask(view: View, water: Floats32) -> WaterMask:
    levels = cv2.resize(np.rint(255 * np.fmax(water, 0)).astype(np.uint8), None, fx=_MASK_ZOOM, fy=_MASK_ZOOM)
    return WaterMask(view.sensor, _bilevel_png(levels > 127))


def depth_map(view: View, output: NetworkOutput, water: Floats32, boxes: Boxes, depth: Depth) -> DepthMap:
    """The depth map of the water, its edges and the objects.

    The rest is left out, because the network is not trained on the sky.
    """
    shape = output.log_drop.shape
    pixels, rays = cell_centers(view.lens, shape)
    on_water = (sample(water, view, pixels) > 0.5).nonzero()[0]
    points = ImagePoints.of(
        pixels.take(on_water, axis=0), rays.take(on_water, axis=0) @ view.world_from_camera.rotation.T
    )
    range_m = np.zeros(shape)
    range_m.put(on_water, _range_m(depth.correction.tilted(points, by_vision(points, view, output)), points))

    ranged_m = _range_m(depth.correction.inverse_range, depth.points)
    cells_per_px = shape[1] / view.lens.width_px, shape[0] / view.lens.height_px
    edges = depth.runs.blocked.nonzero()[0]
    column, row = ((depth.points.pixels.take(edges, axis=0) + 0.5) * cells_per_px).astype(int).T
    range_m.put(np.ravel_multi_index((row, column), shape, mode="clip"), ranged_m[edges])
    likely = (output.existence[boxes.index] >= LIKELY_EXISTENCE).nonzero()[0]
    corners = (boxes.corners_px[likely] * (cells_per_px * 2) + (0, 0, 1, 1)).astype(int).tolist()
    feet_m = ranged_m[depth.feet][boxes.host[likely]].tolist()
    for foot_m, (left, top, right, bottom) in sorted(zip(feet_m, corners, strict=True), reverse=True):
        range_m[top:bottom, left:right] = foot_m
    range_cm = np.rint(100 * range_m)
    range_cm[range_cm > _MAX_RANGE_CM] = 0
    return DepthMap(view.sensor, cv2.imencode(".png", range_cm.astype(np.uint16))[1].tobytes())


def _range_m(inverse_range: InverseRange, points: ImagePoints) -> Floats:
    return inverse_range.is_ranged * inverse_range.distance_m() / points.horizontal_share


@lru_cache(maxsize=64)
def cell_centers(lens: Lens, shape: tuple[int, int]) -> tuple[Floats, Floats]:
    """The pixel and the ray of each cell of a map that covers the image."""
    cells = np.indices(shape)[::-1].reshape(2, -1).T
    pixels = (cells + 0.5) * (lens.width_px / shape[1], lens.height_px / shape[0]) - 0.5
    return np.ascontiguousarray(pixels), lens.unproject(pixels)


def _bilevel_png(is_white: Flags) -> bytes:
    """A PNG file of one bit a pixel. OpenCV packs the bits one by one, which takes five times as long."""
    height_px, width_px = is_white.shape
    rows = np.zeros((height_px, 1 + math.ceil(width_px / 8)), np.uint8)  # Each begins with 0, for no filter.
    rows[:, 1:] = np.packbits(is_white, axis=1)
    compressor = zlib.compressobj(strategy=zlib.Z_RLE)
    chunks = (
        b"IHDR" + struct.pack(">IIBBBBB", width_px, height_px, 1, 0, 0, 0, 0),  # 1 bit of grey, not interlaced
        b"IDAT" + compressor.compress(rows.tobytes()) + compressor.flush(),
        b"IEND",
    )
    framed = (struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks)
    return _PNG_SIGNATURE + b"".join(framed)
