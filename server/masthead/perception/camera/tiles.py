"""Cuts regions out of an image, and stacks them as small, smooth tiles in Lab.

The loops are kernels, because each call of OpenCV would give up the GIL and then wait for it.
"""

import math

import cv2
import numpy as np

from masthead.geometry import Bytes, Floats32, Ints
from masthead.jit import kernel_no_alloc
from masthead.perception.kernels import f32, read_only, u32

TILE_PX = 64
"""A larger region is shrunk to this, which bounds the cost."""

_SIDE, _MIDDLE = 43, 170  # 256ths: a Gaussian with a sigma of 0.6 pixels


def smooth_lab_tiles(rgb: Bytes, starts_px: Ints, stops_px: Ints, sizes: Ints) -> Bytes:
    """Returns (n, TILE_PX, TILE_PX, 3), with each region at the top left of its tile.

    The arguments after `rgb` are (n, 2): across, then down. A size is from 2 to TILE_PX, and no more than the region's.
    """
    packed, line = np.empty((1, sizes.prod(axis=1).sum(), 3), np.uint8), np.empty(3 * rgb.shape[1] + 3, f32)
    _shrink(read_only(rgb, np.uint8).reshape(len(rgb), -1), starts_px, stops_px, sizes, line, packed.ravel())
    cv2.cvtColor(packed, cv2.COLOR_RGB2Lab, packed)
    tiles = np.zeros((len(sizes), TILE_PX, TILE_PX, 3), np.uint8)
    _blur(packed.ravel(), sizes, np.empty(3 * TILE_PX + 6, np.int32), tiles.reshape(len(sizes), TILE_PX, -1))
    return tiles


@kernel_no_alloc
def _shrink(rows: Bytes, starts: Ints, stops: Ints, sizes: Ints, line: Floats32, packed: Bytes) -> None:
    """Writes the regions end to end. Each pixel is the mean of the area that it covers."""
    at = 0
    for tile in range(len(sizes)):
        width, height = stops[tile, 0] - starts[tile, 0], stops[tile, 1] - starts[tile, 1]
        across, down = width / sizes[tile, 0], height / sizes[tile, 1]
        scale = f32(1 / (across * down))
        for row in range(sizes[tile, 1]):
            for k in range(3 * width + 3):
                line[k] = 0
            top, bottom = row * down, (row + 1) * down
            for y in range(int(top), min(math.ceil(bottom), height)):
                share, source = f32(min(y + 1, bottom) - max(y, top)), rows[starts[tile, 1] + y, 3 * starts[tile, 0] :]
                for k in range(3 * width):
                    line[k] += share * f32(source[k])
            x, red, green, blue = 0, f32(0), f32(0), f32(0)
            for column in range(sizes[tile, 0]):
                right = (column + 1) * across
                while x < int(right):
                    red, green, blue = red + line[u32(3 * x)], green + line[u32(3 * x + 1)], blue + line[u32(3 * x + 2)]
                    x += 1
                # The pixel on the edge gives this share here, and the rest to the next column.
                share = f32(right - x)
                r, g, b = share * line[u32(3 * x)], share * line[u32(3 * x + 1)], share * line[u32(3 * x + 2)]
                packed[u32(at)] = np.int32((red + r) * scale + f32(0.5))
                packed[u32(at + 1)] = np.int32((green + g) * scale + f32(0.5))
                packed[u32(at + 2)] = np.int32((blue + b) * scale + f32(0.5))
                at, red, green, blue = at + 3, -r, -g, -b


@kernel_no_alloc
def _blur(packed: Bytes, sizes: Ints, line: Ints, tiles: Bytes) -> None:
    """Each region is mirrored at its edges. `line` is room for a row, with one more pixel at each end."""
    at = 0
    for tile in range(len(sizes)):
        length, last = 3 * sizes[tile, 0], sizes[tile, 1] - 1
        for row in range(last + 1):
            above, below = packed[at + abs(row - 1) * length :], packed[at + (last - abs(last - row - 1)) * length :]
            middle, inner, blurred = packed[at + row * length :], line[3:], tiles[tile, row]
            for k in range(length):
                inner[k] = _SIDE * (np.int32(above[k]) + np.int32(below[k])) + _MIDDLE * np.int32(middle[k])
            for colour in range(3):
                line[colour], inner[length + colour] = inner[3 + colour], inner[length - 6 + colour]
            for k in range(length):
                blurred[k] = np.int32(_SIDE * (line[k] + line[k + 6]) + _MIDDLE * line[k + 3] + 2**15) >> 16
        at += (last + 1) * length
