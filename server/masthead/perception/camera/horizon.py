"""The sky-sea boundary: the strongest vertical gradient near where the attitude puts the horizon.

The search runs in a strip of azimuth against elevation, so lens distortion and roll are already undone.
"""

import math

import cv2
import numpy as np

from masthead.geometry import Floats
from masthead.messages import Horizon
from masthead.perception.camera.view import View

_COLUMNS = 48
_ROWS = 96
_SEARCH_DEG = (2.5, 12.0)  # to each side: the least allows for a camera mounted a little off
_MIN_CONTRAST = 2.0  # grey levels a row
_EDGES_A_COLUMN = 2
_MIN_SUPPORT = 0.5  # of the columns
_TOLERANCE_ROWS = 1.0


def find_horizon(view: View) -> Horizon:
    azimuths_rad = _azimuths_in_view(view)
    if len(azimuths_rad) < _COLUMNS:
        return Horizon(view.sensor, np.empty((0, 2)), seen=False)
    search_rad = float(np.clip(3 * view.attitude_sigma_rad, *np.radians(_SEARCH_DEG)))
    elevations_rad = np.linspace(-search_rad, search_rad, _ROWS)
    rows, strong = _edges(view, azimuths_rad, elevations_rad)
    fitted_rows = _fit(azimuths_rad, rows, strong)
    line_rad = np.zeros(_COLUMNS)
    if fitted_rows is not None:
        line_rad = fitted_rows * (elevations_rad[1] - elevations_rad[0])
    picks = np.linspace(0, _COLUMNS - 1, 12).round().astype(int)
    points_px = view.project_directions(_directions(azimuths_rad[picks], line_rad[picks]))
    points_px = points_px[np.isfinite(points_px[:, 0])]
    return Horizon(view.sensor, points_px[np.argsort(points_px[:, 0])], seen=fitted_rows is not None)


def _directions(azimuths_rad: Floats, elevations_rad: Floats) -> Floats:
    columns = np.broadcast_arrays(np.cos(azimuths_rad), np.sin(azimuths_rad), np.tan(elevations_rad))
    return np.stack(columns, axis=-1).reshape(-1, 3)


def _azimuths_in_view(view: View) -> Floats:
    axis = view.world_from_camera.rotation[:, 2]
    around_rad = math.atan2(axis[1], axis[0]) + np.radians(np.arange(-115, 115, 0.5))
    visible_rad = around_rad[view.contains(view.project_directions(_directions(around_rad, np.zeros(1))))]
    return np.linspace(visible_rad[0], visible_rad[-1], _COLUMNS) if len(visible_rad) > 3 else np.empty(0)


def _edges(view: View, azimuths_rad: Floats, elevations_rad: Floats) -> tuple[Floats, Floats]:
    """Each column's strongest edges, in rows from the middle, and 1 where they are strong enough."""
    pixels = view.project_directions(_directions(azimuths_rad[None, :], elevations_rad[:, None]))
    pixels = pixels.reshape(_ROWS, _COLUMNS, 2)
    inside = view.contains(pixels)
    places = np.nan_to_num(view.in_rgb(pixels)).astype(np.float32)
    # Three samples side by side, since the horizon is long and a wave's glint is short.
    strip = np.zeros((_ROWS, _COLUMNS, 3), np.float32)
    for shift_px in (-3, 0, 3):
        strip += (
            cv2.remap(view.rgb, places[..., 0] + shift_px, places[..., 1], cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
            / 3
        )
    gradient = np.zeros((_ROWS, _COLUMNS))
    gradient[2:-2] = np.abs(strip[4:] + strip[3:-1] - strip[1:-3] - strip[:-4]).mean(axis=2) / 2
    gradient[2:-2] *= inside[4:] & inside[:-4]
    peaks = np.where((gradient >= np.roll(gradient, 1, 0)) & (gradient > np.roll(gradient, -1, 0)), gradient, 0)
    rows = np.argsort(-peaks, axis=0, kind="stable")[:_EDGES_A_COLUMN]
    strong = np.take_along_axis(peaks, rows, 0) > np.maximum(_MIN_CONTRAST, 2 * np.median(gradient, axis=0))
    return rows - (_ROWS - 1) / 2, strong.astype(np.float64)


def _fit(azimuths_rad: Floats, rows: Floats, strong: Floats) -> Floats | None:
    """A tilted horizon is a sinusoid in the strip. Tries one through pairs of edges, then refines the best."""
    terms = np.column_stack([np.cos(azimuths_rad), np.sin(azimuths_rad)])
    left = np.arange(_COLUMNS // 2)
    pairs = np.column_stack([left, left + _COLUMNS // 2])
    through = np.stack([rows[[a, b], pairs] for a in range(_EDGES_A_COLUMN) for b in range(_EDGES_A_COLUMN)])
    lines = (np.linalg.solve(terms[pairs], through[..., None])[..., 0] @ terms.T).reshape(-1, 1, _COLUMNS)
    agreeing = (np.abs(lines - rows) <= _TOLERANCE_ROWS) & (strong > 0)
    best = agreeing[np.argmax(agreeing.any(axis=1).sum(axis=1))]
    if best.any(axis=0).mean() < _MIN_SUPPORT:
        return None
    coefficients = np.linalg.lstsq(terms[np.nonzero(best)[1]], rows[best], rcond=None)[0]
    fitted: Floats = terms @ coefficients
    return fitted
