"""The sky-sea boundary: the strongest vertical gradient near where the attitude puts the horizon.

The search runs in a strip of azimuth against elevation, so lens distortion and roll are already undone.
"""

import math

import numpy as np

from masthead.geometry import Bytes, Flags, Floats, Floats32
from masthead.jit import kernel_no_alloc
from masthead.messages import Horizon
from masthead.perception.camera.view import View
from masthead.perception.kernels import f32, read_only, u32

_COLUMNS = 48
_ROWS = 96
_SEARCH_RAD = math.radians(2.5), math.radians(12)  # to each side; the minimum allows for a small mounting error
_MIN_CONTRAST = 2.0  # grey levels per row
_SAMPLE_STEP_PX = 3
_EDGES_PER_COLUMN = 2
_MIN_SUPPORT = 0.5  # of the columns
_TOLERANCE_ROWS = 1.0
_POINTS = np.linspace(0, _COLUMNS - 1, 12).round().astype(int)  # the columns at which a horizon is reported
_AROUND_RAD = np.radians(np.arange(-115, 115, 0.5))  # from the camera's axis: all that a lens could see
_ACROSS, _UP = np.linspace(0, 1, _COLUMNS), np.linspace(-1, 1, _ROWS)


def find_horizon(view: View) -> Horizon:
    azimuths_rad = _azimuths_in_view(view)
    if azimuths_rad is None:
        return Horizon(view.sensor, np.empty((0, 2)), seen=False)
    search_rad = min(max(3 * view.attitude_sigma_rad, _SEARCH_RAD[0]), _SEARCH_RAD[1])
    cos, sin = np.cos(azimuths_rad), np.sin(azimuths_rad)
    fitted_rows = _fit(cos, sin, *_edges(view, cos, sin, search_rad * _UP))
    line_rad = 0.0 if fitted_rows is None else fitted_rows[_POINTS] * (2 * search_rad / (_ROWS - 1))
    points_px = _project(view, cos[_POINTS], sin[_POINTS], np.tan(line_rad))
    points_px = points_px[np.isfinite(points_px[:, 0])]
    return Horizon(view.sensor, points_px[points_px[:, 0].argsort()], seen=fitted_rows is not None)


def _project(view: View, cos: Floats, sin: Floats, slopes: Floats | float) -> Floats:
    """The pixels (n, 2) of directions, given by their azimuths' cosines and sines and their upward slopes."""
    directions = np.empty((3, *np.broadcast(cos, slopes).shape))
    directions[0], directions[1], directions[2] = cos, sin, slopes
    return view.project_directions(directions.reshape(3, -1).T)


def _azimuths_in_view(view: View) -> Floats | None:
    around_rad = view.azimuth_rad + _AROUND_RAD
    visible_rad = around_rad[view.contains(_project(view, np.cos(around_rad), np.sin(around_rad), 0.0))]
    return visible_rad[0] + (visible_rad[-1] - visible_rad[0]) * _ACROSS if len(visible_rad) > 3 else None


def _edges(view: View, cos: Floats, sin: Floats, elevations_rad: Floats) -> tuple[Floats, Flags]:
    """Each column's strongest edges (edges, columns), in rows from the middle, and whether they are strong enough."""
    pixels = _project(view, cos, sin, np.tan(elevations_rad)[:, None]).reshape(_ROWS, _COLUMNS, 2)
    strip = np.full((_ROWS, _COLUMNS, 3), np.nan, f32)
    _sample_strip(read_only(view.rgb, np.uint8), pixels, view.lens.width_px, view.lens.height_px, strip)
    rows, strong = np.empty((_EDGES_PER_COLUMN, _COLUMNS)), np.empty((_EDGES_PER_COLUMN, _COLUMNS), np.bool_)
    _find_peaks(strip, np.zeros(_ROWS), rows, strong)
    return rows, strong


@kernel_no_alloc
def _sample_strip(rgb: Bytes, pixels: Floats, width_px: int, height_px: int, strip: Floats32) -> None:
    """Where a cell is in view, writes the sum of three samples across: the horizon is wide and a glint is narrow."""
    height, width = rgb.shape[0], rgb.shape[1]
    for row in range(_ROWS):
        for column in range(_COLUMNS):
            x, y = pixels[row, column, 0], pixels[row, column, 1]
            if not (x >= 0) & (x <= width_px - 1) & (y >= 0) & (y <= height_px - 1):
                continue
            x, y = (x + 0.5) * (width / width_px) - 0.5, max((y + 0.5) * (height / height_px) - 0.5, 0.0)
            top, bottom, down = u32(min(int(y), height - 1)), u32(min(int(y) + 1, height - 1)), f32(y - int(y))
            for sample in range(3):
                place = min(max(x + _SAMPLE_STEP_PX * (sample - 1), 0.0), width - 1.0)
                left, right, across = u32(int(place)), u32(min(int(place) + 1, width - 1)), f32(place - int(place))
                for colour in range(3):
                    upper = f32(rgb[top, left, colour]) * (f32(1) - across) + f32(rgb[top, right, colour]) * across
                    lower = (
                        f32(rgb[bottom, left, colour]) * (f32(1) - across) + f32(rgb[bottom, right, colour]) * across
                    )
                    level = np.floor(upper + (lower - upper) * down + f32(0.5))
                    strip[row, column, colour] = level + strip[row, column, colour] if sample else level


@kernel_no_alloc
def _find_peaks(strip: Floats32, gradient: Floats, rows: Floats, strong: Flags) -> None:
    for column in range(_COLUMNS):
        line = strip[:, column]
        for row in range(2, _ROWS - 2):
            step = 0.0
            for colour in range(3):
                step += abs(
                    line[row + 2, colour] + line[row + 1, colour] - line[row - 1, colour] - line[row - 2, colour]
                )
            gradient[row] = step / 18 if step > 0 else 0.0  # per row and sample; NaN is out of view
        taken = -1
        for edge in range(_EDGES_PER_COLUMN):
            best, peak, weak_count = int(taken == 0), 0.0, 0
            for row in range(2, _ROWS - 2):
                value = gradient[row]
                if (value > peak) & (value >= gradient[row - 1]) & (value > gradient[row + 1]) & (row != taken):
                    best, peak = row, value
            for row in range(_ROWS):
                weak_count += 2 * gradient[row] < peak
            # A strong peak is also more than twice the column's median gradient.
            strong[edge, column] = (peak > _MIN_CONTRAST) & (2 * weak_count > _ROWS)
            rows[edge, column], taken = best - (_ROWS - 1) / 2, best


def _fit(cos: Floats, sin: Floats, rows: Floats, strong: Flags) -> Floats | None:
    """Fits the horizon to the edges, and returns its row in each column. None if too few columns agree.

    A tilted horizon is a sinusoid in the strip. Sinusoids through pairs of edges are tried, and the best is refined.
    """
    support, a, b = _best_sinusoid(cos, sin, rows, strong)
    if support < _MIN_SUPPORT * _COLUMNS:
        return None
    edges, columns = (strong & (np.abs(a * cos + b * sin - rows) <= _TOLERANCE_ROWS)).nonzero()
    terms = np.array([cos[columns], sin[columns], rows[edges, columns]])
    (cc, cs, cr), (_, ss, sr), _ = (terms @ terms.T).tolist()  # the normal equations of least squares
    fitted_rows: Floats = ((ss * cr - cs * sr) * cos + (cc * sr - cs * cr) * sin) / (cc * ss - cs * cs)
    return fitted_rows


@kernel_no_alloc
def _best_sinusoid(cos: Floats, sin: Floats, rows: Floats, strong: Flags) -> tuple[int, float, float]:
    """Returns the number of columns that agree with the best sinusoid, and its cosine and sine coefficients."""
    best_support, best_a, best_b = -1, 0.0, 0.0
    for pair in range(_EDGES_PER_COLUMN * _EDGES_PER_COLUMN):
        for i in range(_COLUMNS // 2):
            j = i + _COLUMNS // 2
            first, second = rows[pair // _EDGES_PER_COLUMN, i], rows[pair % _EDGES_PER_COLUMN, j]
            determinant = cos[i] * sin[j] - sin[i] * cos[j]
            a, b = (first * sin[j] - second * sin[i]) / determinant, (second * cos[i] - first * cos[j]) / determinant
            support = 0
            for k in range(_COLUMNS):
                agrees = False
                for edge in range(_EDGES_PER_COLUMN):
                    agrees |= (abs(a * cos[k] + b * sin[k] - rows[edge, k]) <= _TOLERANCE_ROWS) & strong[edge, k]
                support += agrees
            if support > best_support:
                best_support, best_a, best_b = support, a, b
    return best_support, best_a, best_b
