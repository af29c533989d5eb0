"""Finds a steady travel of an outline. As a view changes, one side of an outline moves, and not both."""

import math
from typing import NamedTuple

import numpy as np

from masthead.geometry import Floats
from masthead.jit import kernel
from masthead.perception.fusion import FusedObject

_TRAVEL_M, _TRAVEL_PER_M = 0.5, 0.015
_SAMPLES, _SPAN_S, _MAX_SPAN_S = 48, 3.0, 12.0
_START_SPAN_S, _SMALL_M = 1.55, 1.0  # A swimmer who has just started shows its travel only over this last while.
_MIN_SAMPLES, _MIN_SPAN_S = 6, 0.8
_SIGMAS = 3.5
_MIN_SHARE = 0.4  # The slower side keeps up at least this well with the faster one.
_SHARPNESS = 12.0  # a side's travel over its scatter. One hop gives 6, and returns that fade out give less.
_SAME_SHARE = 0.25
_TIME = 4


def least_travel_m(fused: FusedObject, scatter_m: float) -> float:
    """How far an object must go for that to be more than the errors of its sensor and of the boat's position."""
    view = fused.viewpoint
    least_m = _TRAVEL_M + _TRAVEL_PER_M * math.dist(fused.box[:2].tolist(), view.position_m.tolist())
    return least_m + view.range_sigma_m * (10 if view.range_error_persists else 1) + 4 * scatter_m


class Trend(NamedTuple):
    velocity_mps: complex
    is_whole: bool
    """Two opposite sides have gone far enough."""
    sharp_end: complex
    """The direction in which a side lies that has gone far enough with little scatter, or 0."""


class Travel:
    def __init__(self) -> None:
        self._bounds = np.full((_SAMPLES, 5), -np.inf)  # west, south, east, north, and the time
        self._count = 0

    def forget(self) -> None:
        self._bounds.fill(-np.inf)

    def add(self, outline_m: Floats, time_s: float, least_m: float) -> Trend:
        """`least_m` is how far it must have gone."""
        self._count += 1
        return Trend(*_add(self._bounds, self._count % _SAMPLES, outline_m, time_s, least_m))


@kernel
def _add(bounds: Floats, slot: int, outline: Floats, now: float, least: float) -> tuple[complex, bool, complex]:
    for axis in range(2):
        bounds[slot, axis], bounds[slot, 2 + axis] = outline[:, axis].min(), outline[:, axis].max()
    bounds[slot, _TIME], fewest_from = now, bounds[slot - _MIN_SAMPLES + 1, _TIME]
    if now - fewest_from > _MAX_SPAN_S:
        return 0j, False, 0j
    trend = _fit(bounds, slot, min(now - _SPAN_S, fewest_from), least)  # A slow sensor gets longer.
    is_small = max(bounds[slot, 2] - bounds[slot, 0], bounds[slot, 3] - bounds[slot, 1]) < _SMALL_M
    if trend[1] or not is_small or now - fewest_from > _START_SPAN_S:
        return trend
    return _fit(bounds, slot, now - _START_SPAN_S, least)


@kernel
def _fit(bounds: Floats, slot: int, since: float, least: float) -> tuple[complex, bool, complex]:
    now, furthest = bounds[slot, _TIME], 0.0
    for row in bounds:
        for side in range(4 * (row[_TIME] >= since)):
            furthest = max(furthest, abs(row[side] - bounds[slot, side]))
    if 2 * furthest < least:  # as for most things
        return 0j, False, 0j
    recent = bounds[bounds[:, _TIME] >= since]
    (vx, is_sure_x, end_x), (vy, is_sure_y, end_y) = _along(recent, 0), _along(recent, 1)
    span, velocity = now - recent[:, _TIME].min(), complex(vx, vy)
    if span <= _MIN_SPAN_S or abs(velocity) * span <= least:
        return 0j, False, 0j
    is_whole = math.hypot(vx * is_sure_x, vy * is_sure_y) * span > least
    return velocity, is_whole, complex(end_x, 0) if abs(vx) > abs(vy) else complex(0, end_y)


@kernel
def _along(bounds: Floats, axis: int) -> tuple[float, bool, int]:
    """The speed along an axis, whether both sides show it, and the sign of a sharp side that does."""
    (low, low_sigma), (high, high_sigma) = _trend(bounds, axis), _trend(bounds, 2 + axis)
    agree = low * high > 0 and min(abs(low), abs(high)) > _MIN_SHARE * max(abs(low), abs(high))
    is_sure = abs(low) > _SIGMAS * low_sigma and abs(high) > _SIGMAS * high_sigma
    speed = (low * high_sigma**2 + high * low_sigma**2) / (low_sigma**2 + high_sigma**2)
    sign, best, sigma = (-1, low, low_sigma) if low_sigma < high_sigma else (1, high, high_sigma)
    is_sharp = abs(best) > _SHARPNESS * sigma * math.sqrt(len(bounds) / 12)
    return speed, agree and is_sure, sign * (is_sharp and abs(speed - best) < _SAME_SHARE * abs(best))


@kernel
def _trend(bounds: Floats, side: int) -> tuple[float, float]:
    """The slope of a least-squares line, and its standard error."""
    n = t = x = tt = tx = xx = 0.0
    for row in bounds:
        dt, dx = row[_TIME] - bounds[0, _TIME], row[side] - bounds[0, side]
        n, t, x, tt, tx, xx = n + 1, t + dt, x + dx, tt + dt * dt, tx + dt * dx, xx + dx * dx
    tt, tx, xx = tt - t * t / n, tx - t * x / n, xx - x * x / n
    return tx / tt, math.sqrt(max(xx - tx * tx / tt, 1e-4) / (n - 2) / tt)
