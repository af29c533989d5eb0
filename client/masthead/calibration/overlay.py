"""Draws the scans on the images, so that a calibration can be checked by eye."""

import io
import math
from collections.abc import Iterable

import cv2
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from masthead.calibration.result import Calibration
from masthead.calibration.solve import ImageScanPair
from masthead.geometry import Floats, Lens

MAX_TILES = 24
_COLUMNS = 4
_WIDTH_IN = 16.0
_MAX_POINTS = 60_000


def poses_to_draw(calibration: Calibration) -> list[str]:
    """The first pose used, for the whole view, then the rejected ones, then the rest."""
    first, *others = calibration.used
    return [first, *list(calibration.rejected)[: MAX_TILES // 2], *others][:MAX_TILES]


def draw_overlay(calibration: Calibration, shots: Iterable[ImageScanPair], lens: Lens) -> bytes:
    """Return a PNG with the first shot in full and a tile for each shot. `shots` are those in `poses_to_draw`."""
    rows = math.ceil(len(poses_to_draw(calibration)) / _COLUMNS)
    heights_in = [min(_WIDTH_IN * lens.height_px / lens.width_px, _WIDTH_IN) * 0.95] + [_WIDTH_IN / _COLUMNS] * rows
    figure = Figure((_WIDTH_IN, sum(heights_in) + 0.6), layout="constrained")
    grid = figure.add_gridspec(rows + 1, _COLUMNS, height_ratios=heights_in)
    for index, shot in enumerate(shots):
        own_lens = lens.scaled_to(shot.grey.shape[1], shot.grey.shape[0])
        points_m = calibration.camera_from_lidar.apply(shot.xyz_m[np.isfinite(shot.xyz_m).all(axis=1)])
        if index == 0:
            whole = figure.add_subplot(grid[0, :])
            _draw_scan(whole, shot, points_m, own_lens, np.zeros(2), np.array(shot.grey.shape[::-1]), 4)
            _title(whole, f"{shot.name}: the scan by range, red near. Colours should change at the edges of things.")
        _draw_tile(
            figure.add_subplot(grid[1 + index // _COLUMNS, index % _COLUMNS]), calibration, shot, points_m, own_lens
        )
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=100)
    return png.getvalue()


def _draw_tile(axes: Axes, calibration: Calibration, shot: ImageScanPair, points_m: Floats, lens: Lens) -> None:
    if shot.name not in calibration.used:
        _draw_scan(axes, shot, points_m, lens, np.zeros(2), np.array(shot.grey.shape[::-1]), 0.4)
        _title(axes, f"{shot.name}: rejected", "firebrick")
        return
    observation, residual = calibration.used[shot.name], calibration.residuals[shot.name]
    corners_px = observation.image.corners_px
    centre_px, reach_px = corners_px.mean(axis=0), np.ptp(corners_px, axis=0).max()
    _draw_scan(axes, shot, points_m, lens, centre_px - reach_px, centre_px + reach_px, 2)
    around = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1], [-1, -1]]) * calibration.board_size_m / 2
    outline_m = np.linspace(around[:-1], around[1:], 12, axis=1).reshape(-1, 2)
    outline_px = lens.project(observation.image.camera_from_board.apply(np.pad(outline_m, ((0, 0), (0, 1)))))
    axes.plot(*outline_px.T, color="lime", linewidth=0.8)
    edges_px = lens.project(calibration.camera_from_lidar.apply(observation.scan.edges_m))
    axes.scatter(edges_px[:, 0], edges_px[:, 1], s=30, facecolors="none", edgecolors="magenta")
    _title(axes, f"{shot.name}: {residual.offset_m * 1000:+.0f} mm, {residual.tilt_deg:.1f}\u00b0")


def _draw_scan(
    axes: Axes, shot: ImageScanPair, points_m: Floats, lens: Lens, low_px: Floats, high_px: Floats, size: float
) -> None:
    """Draw the part of the image between two corners, with the camera-frame points that fall in it."""
    left, top = np.maximum(low_px, 0).astype(int)
    right, bottom = np.minimum(high_px, shot.grey.shape[::-1]).astype(int)
    crop = shot.grey[top:bottom, left:right]
    shrink = min(1.0, 800 * math.sqrt(size) / max(crop.shape))
    small = cv2.resize(crop, None, fx=shrink, fy=shrink, interpolation=cv2.INTER_AREA)
    axes.imshow(small, cmap="gray", vmin=0, vmax=255, extent=(left - 0.5, right - 0.5, bottom - 0.5, top - 0.5))
    axes.set_autoscale_on(False)
    axes.set_axis_off()
    pixels, ranges_m = lens.project(points_m), np.linalg.norm(points_m, axis=1)
    shown = np.flatnonzero(((pixels >= low_px) & (pixels < high_px)).all(axis=1) & (ranges_m > 0.3))
    shown = shown[np.argsort(-ranges_m[shown], kind="stable")][:: len(shown) // _MAX_POINTS + 1]
    axes.scatter(pixels[shown, 0], pixels[shown, 1], size, np.log(ranges_m[shown]), cmap="turbo_r", linewidths=0)


def _title(axes: Axes, text: str, colour: str = "black") -> None:
    drawable = "".join(c if c.isprintable() and ord(c) < 0x250 else "?" for c in text)  # the font has only these
    axes.set_title(drawable, color=colour, parse_math=False)
