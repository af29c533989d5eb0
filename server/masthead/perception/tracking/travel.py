"""Finds a steady travel of an outline. As a view changes, one side of an outline moves, and not both."""

import math

import numpy as np

from masthead.geometry import Ints
from masthead.jit import kernel_no_alloc
from masthead.perception.records import Rows
from masthead.perception.tracking.measuring import POINT, Measurement
from masthead.perception.vectors import Vectors, norm

_SAMPLES, _SPAN_S, _MAX_SPAN_S = 48, 3.0, 12.0
_START_SPAN_S, _SMALL_M = 1.55, 1.0  # A swimmer who has just started shows its travel only over this last while.
_MIN_SAMPLES, _MIN_SPAN_S = 6, 0.8
_SIGMAS = 3.5
_SCATTER_FACTOR = 4.0  # on how far the boat's position hops about, for the least travel that counts
_MIN_SHARE = 0.4  # The slower side keeps up at least this well with the faster one.
_SHARPNESS = 12.0  # a side's travel over its scatter. One hop gives 6, and returns that fade out give less.
_SAME_SHARE = 0.25
_BETTER_SHAPE_S = 2.0  # For this long after a more exact sensor's outline, another's is left out.


class Travel:
    """A record of one thing's last outlines, and of their trend."""

    velocity_mps = 0j
    is_whole = False
    """Two opposite sides have gone far enough."""
    sharp_end = 0j
    """The direction in which a side lies that has gone far enough with little scatter, or 0."""

    shape, newest, newest_s = POINT, 0, -math.inf
    times_s = np.full(_SAMPLES, -math.inf)
    sides_m = np.zeros((_SAMPLES, 4))
    """West, south, east and north."""


def forget_outlines(travels: Rows) -> None:
    travels["times_s"] = -math.inf


@kernel_no_alloc
def add_outlines(travels: Rows, rows: Ints, measured: Rows, vertices: Vectors, scatter_m: float) -> None:
    """Adds each measurement's outline to the travel in its row, and finds the trend."""
    for k in range(len(rows)):
        travel: Travel = travels[rows[k]]
        seen: Measurement = measured[k]
        times, now = travel.times_s, seen.time_s
        travel.velocity_mps, travel.is_whole, travel.sharp_end = 0j, False, 0j
        if seen.shape > travel.shape and now - travel.newest_s < _BETTER_SHAPE_S:
            continue
        for sample in range(_SAMPLES * (seen.shape != travel.shape)):  # Another sensor sees another part of it.
            times[sample] = -math.inf
        west, south, east, north = math.inf, math.inf, -math.inf, -math.inf
        for vertex in range(seen.first_vertex, seen.first_vertex + seen.vertex_count):
            x, y = vertices[vertex].real, vertices[vertex].imag
            west, south, east, north = min(west, x), min(south, y), max(east, x), max(north, y)
        travel.shape, travel.newest, travel.newest_s = seen.shape, (travel.newest + 1) % _SAMPLES, now
        sides = travel.sides_m[travel.newest]
        sides[0], sides[1], sides[2], sides[3], times[travel.newest] = west, south, east, north, now

        fewest_from, least = times[travel.newest - _MIN_SAMPLES + 1], seen.least_travel_m + _SCATTER_FACTOR * scatter_m
        if now - fewest_from <= _MAX_SPAN_S:
            _fit(travel, min(now - _SPAN_S, fewest_from), least)  # A slow sensor gets longer.
        if not travel.is_whole and max(east - west, north - south) < _SMALL_M and now - fewest_from <= _START_SPAN_S:
            _fit(travel, now - _START_SPAN_S, least)


@kernel_no_alloc
def _fit(travel: Travel, since: float, least: float) -> None:
    """Sets the trend from the outlines since that time. It is 0 unless they have gone further than `least`."""
    count, span, furthest = 0, 0.0, 0.0
    for sample in range(_SAMPLES):
        if travel.times_s[sample] >= since:
            count, span = count + 1, max(span, travel.newest_s - travel.times_s[sample])
            for side in range(4):
                furthest = max(furthest, abs(travel.sides_m[sample, side] - travel.sides_m[travel.newest, side]))
    velocity = sure_velocity = ends = 0j
    for axis in range(2 * (2 * furthest >= least)):  # Most things have not moved.
        (low, low_sigma), (high, high_sigma) = _slope(travel, since, axis), _slope(travel, since, 2 + axis)
        agree = low * high > 0 and min(abs(low), abs(high)) > _MIN_SHARE * max(abs(low), abs(high))
        is_sure = agree and abs(low) > _SIGMAS * low_sigma and abs(high) > _SIGMAS * high_sigma
        speed = low + (high - low) * low_sigma * low_sigma / (low_sigma * low_sigma + high_sigma * high_sigma)
        sign, best, sigma = (-1.0, low, low_sigma) if low_sigma < high_sigma else (1.0, high, high_sigma)
        is_sharp = abs(best) > _SHARPNESS * sigma * math.sqrt(count / 12) and abs(speed - best) < _SAME_SHARE * abs(
            best
        )
        along = 1j if axis else 1 + 0j
        velocity, sure_velocity = velocity + speed * along, sure_velocity + speed * is_sure * along
        ends += sign * is_sharp * along
    if span <= _MIN_SPAN_S or norm(velocity) * span <= least:
        velocity = sure_velocity = ends = 0j
    travel.velocity_mps, travel.is_whole = velocity, norm(sure_velocity) * span > least
    travel.sharp_end = complex(ends.real, 0.0) if abs(velocity.real) > abs(velocity.imag) else complex(0.0, ends.imag)


@kernel_no_alloc
def _slope(travel: Travel, since: float, side: int) -> tuple[float, float]:
    """The slope of a least-squares line through a side's places, and its standard error."""
    n = t = x = tt = tx = xx = 0.0
    now, here = travel.newest_s, travel.sides_m[travel.newest, side]
    for sample in range(_SAMPLES):
        if travel.times_s[sample] >= since:
            dt, dx = travel.times_s[sample] - now, travel.sides_m[sample, side] - here
            n, t, x, tt, tx, xx = n + 1, t + dt, x + dx, tt + dt * dt, tx + dt * dx, xx + dx * dx
    tt, tx, xx = tt - t * t / n, tx - t * x / n, xx - x * x / n
    return tx / tt, math.sqrt(max(xx - tx * tx / tt, 1e-4) / (n - 2) / tt)
