"""The sky-sea boundary: the strongest vertical gradient near where the attitude puts the horizon.

The search runs in a strip of azimuth against elevation, so lens distortion and roll are already undone.
"""

import math

import numpy as np

from masthead.geometry import Bytes, Flags, Floats
from masthead.jit import kernel
from masthead.messages import Horizon
from masthead.perception.camera.view import View
from masthead.perception.kernels import f32, read_only, u32

_COLUMNS = 48
_ROWS = 96
_SEARCH_DEG = (2.5, 12.0)  # to each side; the minimum allows for a small mounting error
_MIN_CONTRAST = 2.0  # grey levels per row
_EDGES_PER_COLUMN = 2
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
    directions = np.empty((3, *np.broadcast_shapes(azimuths_rad.shape, elevations_rad.shape)))
    directions[0], directions[1], directions[2] = np.cos(azimuths_rad), np.sin(azimuths_rad), np.tan(elevations_rad)
    return directions.reshape(3, -1).T


def _azimuths_in_view(view: View) -> Floats:
    axis = view.world_from_camera.rotation[:, 2]
    around_rad = math.atan2(axis[1], axis[0]) + np.radians(np.arange(-115, 115, 0.5))
    visible_rad = around_rad[view.contains(view.project_directions(_directions(around_rad, np.zeros(1))))]
    return np.linspace(visible_rad[0], visible_rad[-1], _COLUMNS) if len(visible_rad) > 3 else np.empty(0)


def _edges(view: View, azimuths_rad: Floats, elevations_rad: Floats) -> tuple[Floats, Floats]:
    """Each column's strongest edges, in rows from the middle, and 1 where they are strong enough."""
    pixels = view.project_directions(_directions(azimuths_rad[None, :], elevations_rad[:, None]))
    scales = view.rgb.shape[1] / view.lens.width_px, view.rgb.shape[0] / view.lens.height_px
    return _strongest(read_only(view.rgb, np.uint8), pixels, view.contains(pixels), scales)


@kernel
def _strongest(rgb: Bytes, pixels: Floats, inside: Flags, scales: tuple[float, float]) -> tuple[Floats, Floats]:
    strip, height, width = np.zeros((_ROWS, _COLUMNS, 3), f32), rgb.shape[0], rgb.shape[1]
    for at in np.flatnonzero(inside):
        x, y = (pixels[at, 0] + 0.5) * scales[0] - 0.5, max((pixels[at, 1] + 0.5) * scales[1] - 0.5, 0.0)
        top, bottom, down = u32(min(int(y), height - 1)), u32(min(int(y) + 1, height - 1)), f32(y - int(y))
        for shift in (-3, 0, 3):  # sums three columns, since the horizon is wide and a wave's glint is narrow
            place = min(max(x + shift, 0.0), width - 1)
            left, right, across = u32(int(place)), u32(min(int(place) + 1, width - 1)), f32(place - int(place))
            for colour in range(3):
                upper = f32(rgb[top, left, colour]) * (f32(1) - across) + f32(rgb[top, right, colour]) * across
                lower = f32(rgb[bottom, left, colour]) * (f32(1) - across) + f32(rgb[bottom, right, colour]) * across
                strip[at // _COLUMNS, at % _COLUMNS, colour] += np.floor(upper + (lower - upper) * down + f32(0.5))

    rows, strong, gradient = (
        np.zeros((_EDGES_PER_COLUMN, _COLUMNS)),
        np.zeros((_EDGES_PER_COLUMN, _COLUMNS)),
        np.zeros(_ROWS),
    )
    for column in range(_COLUMNS):
        line = strip[:, column]
        for row in range(2, _ROWS - 2):
            step = 0.0
            for colour in range(3):
                step += abs(
                    line[row + 2, colour] + line[row + 1, colour] - line[row - 1, colour] - line[row - 2, colour]
                )
            gradient[row] = (
                step / 18 * (inside[(row + 2) * _COLUMNS + column] and inside[(row - 2) * _COLUMNS + column])
            )
        peaks = gradient * ((gradient >= np.roll(gradient, 1)) & (gradient > np.roll(gradient, -1)))
        for edge in range(_EDGES_PER_COLUMN):
            row = int(peaks.argmax())
            # A strong peak is also more than twice the column's median gradient.
            stands_out = peaks[row] > _MIN_CONTRAST and 2 * (2 * gradient < peaks[row]).sum() > _ROWS
            rows[edge, column], strong[edge, column], peaks[row] = row - (_ROWS - 1) / 2, stands_out, -1
    return rows, strong


def _fit(azimuths_rad: Floats, rows: Floats, strong: Floats) -> Floats | None:
    """Fits the horizon to the edges, and returns its row in each column. None if too few columns agree.

    A tilted horizon is a sinusoid in the strip. Sinusoids through pairs of edges are tried, and the best is refined.
    """
    cos, sin = np.cos(azimuths_rad), np.sin(azimuths_rad)
    support, a, b = _best_sinusoid(cos, sin, rows, strong)
    return a * cos + b * sin if support >= _MIN_SUPPORT * _COLUMNS else None


@kernel
def _best_sinusoid(cos: Floats, sin: Floats, rows: Floats, strong: Floats) -> tuple[int, float, float]:
    """Returns the number of columns that agree with the best sinusoid, and its cosine and sine coefficients."""
    best_support, best_a, best_b = -1, 0.0, 0.0
    for pair in range(_EDGES_PER_COLUMN**2):
        for i in range(_COLUMNS // 2):
            j = i + _COLUMNS // 2
            first, second = rows[pair // _EDGES_PER_COLUMN, i], rows[pair % _EDGES_PER_COLUMN, j]
            determinant = cos[i] * sin[j] - sin[i] * cos[j]
            a, b = (first * sin[j] - second * sin[i]) / determinant, (second * cos[i] - first * cos[j]) / determinant
            support = 0
            for k in range(_COLUMNS):
                agrees = False
                for edge in range(_EDGES_PER_COLUMN):
                    agrees |= (abs(a * cos[k] + b * sin[k] - rows[edge, k]) <= _TOLERANCE_ROWS) & (strong[edge, k] > 0)
                support += agrees
            if support > best_support:
                best_support, best_a, best_b = support, a, b
    weights = strong * (np.abs(best_a * cos + best_b * sin - rows) <= _TOLERANCE_ROWS)
    cc, cs, ss = (weights * cos * cos).sum(), (weights * cos * sin).sum(), (weights * sin * sin).sum()
    cr, sr = (weights * cos * rows).sum(), (weights * sin * rows).sum()
    return best_support, (ss * cr - cs * sr) / (cc * ss - cs * cs), (cc * sr - cs * cr) / (cc * ss - cs * cs)
