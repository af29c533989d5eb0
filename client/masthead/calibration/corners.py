"""Finds the chessboard's corners in an image. A grid is an array of pixels, (rows, columns, 2)."""

from collections.abc import Iterator

import cv2
import numpy as np
from scipy import ndimage

from masthead.calibration.board import CORNER_COUNTS, Board
from masthead.calibration.errors import UnusablePoseError
from masthead.geometry import Bytes, Floats

_SEARCH_SIDES_PX = (1000, 2000, 4000)  # most boards are found in a downscaled copy, which is much faster


class CornerCountError(UnusablePoseError):
    """The image shows a chessboard, but not the one described."""

    def __init__(self, counted: tuple[int, int], board: Board) -> None:
        super().__init__(f"the image shows {counted[0]}x{counted[1]} inner corners, not {board.columns}x{board.rows}")
        self.counted = counted


def find_corners(grey: Bytes, board: Board) -> Floats:
    """Return the corners in pixels, (rows * columns, 2), row by row. Raises UnusablePoseError."""
    shapes = []
    for rough_px in _rough_grids(grey, board):
        grid_px = _whole_pattern(grey, rough_px)
        shape = sorted(grid_px.shape[:2])
        if shape == sorted((board.columns, board.rows)):
            return (grid_px if len(grid_px) == board.rows else grid_px.transpose(1, 0, 2)).reshape(-1, 2)
        if shape[0] >= CORNER_COUNTS[0]:
            shapes.append(shape)
        if shapes.count(shape) > 1:
            break
    if not shapes:
        raise UnusablePoseError("no chessboard in the image: all of it must be in view, sharp and free of glare")
    fewer, more = max(shapes, key=lambda shape: shape[0] * shape[1])
    raise CornerCountError((fewer, more) if board.columns <= board.rows else (more, fewer), board)


def _rough_grids(grey: Bytes, board: Board) -> Iterator[Floats]:
    """Yield the grids that OpenCV finds with and without the expected corner count."""
    for side_px in _SEARCH_SIDES_PX:
        shrink = min(1.0, side_px / max(grey.shape))
        size_px = np.maximum(np.round(np.array(grey.shape[::-1]) * shrink), 16).astype(int)
        small = cv2.resize(grey, tuple(size_px.tolist()), interpolation=cv2.INTER_AREA)
        for count, flags in (((board.columns, board.rows), 0), ((3, 3), cv2.CALIB_CB_LARGER)):
            cv2.setRNGSeed(0)
            found, corners, meta = cv2.findChessboardCornersSBWithMeta(small, count, flags | cv2.CALIB_CB_EXHAUSTIVE)
            if found:
                yield (np.reshape(corners, (*meta.shape[:2], 2)) + 0.5) * grey.shape[::-1] / size_px - 0.5
        if shrink == 1:
            return


def _whole_pattern(grey: Bytes, grid_px: Floats) -> Floats:
    """Trim or extend a grid until it covers exactly the whole pattern.

    OpenCV may return part of a larger board, or mistake the board's rim for a row. Either would shift the centre.
    """
    spacing_px = min(np.linalg.norm(np.diff(grid_px, axis=axis), axis=2).min() for axis in (0, 1))
    window_px = int(np.clip(0.3 * spacing_px, 2, 15))
    min_contrast = 0.3 * np.median([_contrast(grey, grid_px[: row + 1]) for row in range(1, len(grid_px))])
    for _ in range(4):
        while len(grid_px) > 2 and _contrast(grey, grid_px) <= min_contrast:
            grid_px = grid_px[:-1]
        grid_px = np.rot90(grid_px)
    grid_px = _refine_subpixel(grey, grid_px, window_px)
    for _ in range(4):
        while 2 < len(grid_px) <= CORNER_COUNTS[-1]:
            longer_px = np.concatenate([grid_px, [3 * grid_px[-1] - 3 * grid_px[-2] + grid_px[-3]]])
            if _contrast(grey, longer_px) <= min_contrast:
                break
            grid_px = _refine_subpixel(grey, longer_px, window_px)
        grid_px = np.rot90(grid_px)
    return grid_px


def _contrast(grey: Bytes, grid_px: Floats) -> float:
    """Return the median, over the last row's corners, of the contrast between the two diagonal pairs of squares."""
    row_px = grid_px[-1]
    along_px, across_px = 0.25 * np.gradient(row_px, axis=0), 0.25 * (row_px - grid_px[-2])
    spots_px = np.array([row_px + i * along_px + j * across_px for i, j in ((1, 1), (-1, -1), (1, -1), (-1, 1))])
    shades = ndimage.map_coordinates(grey, spots_px.T[::-1], float, order=1, mode="nearest")
    one, other = shades[:, :2], shades[:, 2:]
    return float(np.median(np.maximum(one.min(axis=1) - other.max(axis=1), other.min(axis=1) - one.max(axis=1))))


def _refine_subpixel(grey: Bytes, grid_px: Floats, window_px: int) -> Floats:
    start_px = np.clip(grid_px.reshape(-1, 1, 2), 0, np.array(grey.shape[::-1]) - 1).astype(np.float32)
    criteria = (cv2.TERM_CRITERIA_EPS | cv2.TERM_CRITERIA_MAX_ITER, 40, 0.001)
    refined_px = cv2.cornerSubPix(grey, np.ascontiguousarray(start_px), (window_px, window_px), (-1, -1), criteria)
    return np.asarray(refined_px, float).reshape(grid_px.shape)
