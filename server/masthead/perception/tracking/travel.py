"""Finds a steady travel of a whole outline. As a view changes, one side of an outline moves, and not both."""

import math

import numpy as np

from masthead.geometry import Floats
from masthead.jit import kernel

_SAMPLES, _SPAN_S, _MAX_SPAN_S = 48, 3.0, 12.0
_MIN_SAMPLES, _MIN_SPAN_S = 6, 0.8
_SIGMAS = 3.5
_MIN_SHARE = 0.4  # The slower side keeps up at least this well with the faster one.
_TIME = 4


class Travel:
    def __init__(self) -> None:
        self._bounds = np.full((_SAMPLES, 5), -np.inf)  # west, south, east, north, and the time
        self._count = 0

    def forget(self) -> None:
        self._bounds.fill(-np.inf)

    def add(self, outline_m: Floats, time_s: float, least_m: float) -> complex:
        """The velocity as x + iy, if the outline has gone at least this far. Otherwise 0."""
        self._count += 1
        return _add(self._bounds, self._count % _SAMPLES, outline_m, time_s, least_m)


@kernel
def _add(bounds: Floats, slot: int, outline: Floats, now: float, least: float) -> complex:
    for axis in range(2):
        bounds[slot, axis], bounds[slot, 2 + axis] = outline[:, axis].min(), outline[:, axis].max()
    bounds[slot, _TIME], fewest_from = now, bounds[slot - _MIN_SAMPLES + 1, _TIME]
    if now - fewest_from > _MAX_SPAN_S:
        return 0j
    recent = bounds[bounds[:, _TIME] >= min(now - _SPAN_S, fewest_from)]  # A slow sensor gets longer.
    (vx, is_sure_x), (vy, is_sure_y), span = _along(recent, 0), _along(recent, 1), now - recent[:, _TIME].min()
    return complex(vx, vy) if span > _MIN_SPAN_S and math.hypot(vx * is_sure_x, vy * is_sure_y) * span > least else 0j


@kernel
def _along(bounds: Floats, axis: int) -> tuple[float, bool]:
    """The speed along an axis, and whether both sides show it."""
    (low, low_sigma), (high, high_sigma) = _trend(bounds, axis), _trend(bounds, 2 + axis)
    agree = low * high > 0 and min(abs(low), abs(high)) > _MIN_SHARE * max(abs(low), abs(high))
    is_sure = abs(low) > _SIGMAS * low_sigma and abs(high) > _SIGMAS * high_sigma
    return (low * high_sigma**2 + high * low_sigma**2) / (low_sigma**2 + high_sigma**2), agree and is_sure


@kernel
def _trend(bounds: Floats, side: int) -> tuple[float, float]:
    """The slope of a least-squares line, and its standard error."""
    n = t = x = tt = tx = xx = 0.0
    for row in bounds:
        dt, dx = row[_TIME] - bounds[0, _TIME], row[side] - bounds[0, side]
        n, t, x, tt, tx, xx = n + 1, t + dt, x + dx, tt + dt * dt, tx + dt * dx, xx + dx * dx
    tt, tx, xx = tt - t * t / n, tx - t * x / n, xx - x * x / n
    return tx / tt, math.sqrt(max(xx - tx * tx / tt, 1e-4) / (n - 2) / tt)
