"""Each target's size, kept apart from its motion.

When more or less of an object comes into view, the centre of its visible part moves, and that is not motion. So a
target has its own box, and each of the four sides of a new outline is a separate measurement of that box's position.
"""

import cmath
import math

import numpy as np

from masthead.geometry import Flags, Ints
from masthead.jit import kernel_no_alloc
from masthead.perception.measurements import SHORE_LENGTH_M
from masthead.perception.records import Rows
from masthead.perception.tracking.filter import Filter
from masthead.perception.tracking.measuring import Measurement
from masthead.perception.tracking.shadows import Shadow, in_shadow
from masthead.perception.tracking.vessel_limits import TRACK_BEAM_M, max_beam_m
from masthead.perception.vectors import Vectors, dot, ellipse, norm, unit

_SIDE_SIGMA_M, _SIDE_SIGMA_SHARE, _FIRST_SIDE_SIGMA_SHARE = 0.05, 0.01, 0.05
_HIDDEN_SIGMA_M, _HIDDEN_SIGMA_SHARE = 0.3, 0.25
_GROWTH, _SHRINKAGE, _HIDDEN_SHRINKAGE, _LEARNING = 0.25, 0.08, 0.01, 0.15  # per scan
_COARSE_SHRINKAGE = 0.03
_KNOWN_M2, _UNKNOWN_M2 = 0.3, 1e4
_LONE_HIDDEN_RATIO = 30.0
_VIEW_ENDS_FROM_M, _VIEW_ENDS_SHARE, _SLIDING_MPS = 30.0, 0.9, 0.2
_COURSE_M2PS2, _COURSE_SIGMAS = 0.5, 5.0  # The square of a speed must pass these for its course to be followed.
_VISIBLE_SHARE, _MIN_ALIGNED_M = 0.7, 1.0
_TURN_SHARE, _STILL_TURN_SHARE = 0.3, 0.1  # per scan


class Extent:
    """A record of one target's box, about its filter's position."""

    halves_m = np.zeros(2)
    """Along the yaw, and across it. Either may be the longer."""
    yaw_rad = 0.0
    sides_m2 = np.zeros((2, 2))
    """The recent variance of each side's position."""


def cover(extent: Extent, offsets_m: Vectors) -> complex:
    """Grows the box to hold points that are given from its centre. Returns how far that moves the centre."""
    along = cmath.rect(1, extent.yaw_rad)
    turned_m = (offsets_m / along).view(np.float64).reshape(-1, 2)
    low_m = np.minimum(turned_m.min(axis=0), -extent.halves_m)
    high_m = np.maximum(turned_m.max(axis=0), extent.halves_m)
    extent.halves_m[:] = (high_m - low_m) / 2
    return along * complex(*(high_m + low_m) / 2)


def corners_m(extent: Extent) -> Vectors:
    """From the centre."""
    return np.array([corner_m(extent, number) for number in range(4)])


@kernel_no_alloc
def corner_m(extent: Extent, number: int) -> complex:
    """One of four, anticlockwise, from the centre."""
    along, across = extent.halves_m[0], extent.halves_m[1]
    return unit(extent.yaw_rad) * complex(along if 0 < number < 3 else -along, across if number > 1 else -across)


@kernel_no_alloc
def size_m(extent: Extent) -> tuple[float, float]:
    """The length and the width."""
    along, across = 2 * extent.halves_m[0], 2 * extent.halves_m[1]
    return max(along, across), min(along, across)


@kernel_no_alloc
def is_slender(length_m: float, width_m: float) -> bool:
    """Whether a box has a vessel's shape."""
    return length_m < SHORE_LENGTH_M or width_m < max_beam_m(length_m, TRACK_BEAM_M)


@kernel_no_alloc
def reset_extent(extent: Extent, length_m: float, width_m: float, yaw_rad: float) -> None:
    extent.halves_m[0], extent.halves_m[1], extent.yaw_rad = length_m / 2, width_m / 2, yaw_rad
    sides, sigma = extent.sides_m2, _FIRST_SIDE_SIGMA_SHARE * length_m
    sides[0, 0] = sides[0, 1] = sides[1, 0] = sides[1, 1] = sigma * sigma


@kernel_no_alloc
def add_spread(seen: Measurement, extent: Extent, share: float) -> None:
    """Adds an error whose sigmas are that share of the box's length and width."""
    xx, xy, yy = ellipse(2 * share * extent.halves_m[0], 2 * share * extent.halves_m[1], extent.yaw_rad)
    seen.xx_m2, seen.xy_m2, seen.yy_m2 = seen.xx_m2 + xx, seen.xy_m2 + xy, seen.yy_m2 + yy


@kernel_no_alloc
def span(extent: Extent, seen: Measurement, vertices: Vectors, center_m: complex) -> None:
    """Updates the size from the spread of a coarse sensor's returns about the centre, less the sensor's error."""
    along, sigma = unit(extent.yaw_rad), math.sqrt(seen.xx_m2 + seen.yy_m2)
    for axis in range(2):
        reach = 0.0
        for vertex in range(seen.first_vertex, seen.first_vertex + seen.vertex_count):
            reach = max(reach, abs(dot(vertices[vertex] - center_m, along)) - sigma)
        grown, along = reach - extent.halves_m[axis], 1j * along
        extent.halves_m[axis] += grown * (_GROWTH if grown > 0 else _COARSE_SHRINKAGE)


@kernel_no_alloc
def align(extents: Rows, filters: Rows, rows: Ints, measured: Rows, is_shared: Flags) -> None:
    """Rotates each box towards a moving target's course, or else towards an outline that shows most of it.

    A long box that is mostly visible always follows its outline. If it followed the course, its ends would swing,
    and the filter would take that for a turn. A box round a hull's cut parts may lie askew, and is not followed.
    """
    for k in range(len(rows)):
        extent: Extent = extents[rows[k]]
        ekf: Filter = filters[rows[k]]
        seen: Measurement = measured[k]
        velocity, length = ekf.velocity_mps, size_m(extent)[0]
        variance = ekf.covariance[2, 2] + ekf.covariance[3, 3]
        has_course = dot(velocity, velocity) > _COURSE_M2PS2 + _COURSE_SIGMAS * _COURSE_SIGMAS * variance
        is_visible = not is_shared[k] and seen.length_m > _VISIBLE_SHARE * length
        if has_course and not (is_visible and seen.length_m > SHORE_LENGTH_M and seen.whole_length_m == 0):
            inertia = 1 + length / SHORE_LENGTH_M
            yaw, share = math.atan2(velocity.imag, velocity.real), _TURN_SHARE / (inertia * inertia)
        elif is_visible and seen.length_m > _MIN_ALIGNED_M:
            yaw, share = seen.yaw_rad, _TURN_SHARE if has_course else _STILL_TURN_SHARE
        else:
            continue
        quarters = (yaw - extent.yaw_rad) / (math.pi / 2)  # A quarter turn leaves a box unchanged.
        extent.yaw_rad += share * (quarters - round(quarters)) * (math.pi / 2)


@kernel_no_alloc
def fit_outline(
    extent: Extent, ekf: Filter, seen: Measurement, vertices: Vectors, shadow: Shadow, own_mps: complex, is_shared: bool
) -> None:
    """Fits the box to a LiDAR's outline. A shared outline contains another target too.

    The measurement becomes that of the box's centre. The filter is shifted by as much as the change of size moves that.
    """
    center, along = ekf.position_m + seen.lead_s * ekf.velocity_mps, unit(extent.yaw_rad)
    prior = ekf.covariance
    xx, xy, yy = prior[0, 0] + seen.xx_m2, prior[0, 1] + seen.xy_m2, prior[1, 1] + seen.yy_m2
    seen.position_m = center
    for axis in range(2):
        ux, uy, size = along.real, along.imag, 2 * extent.halves_m[axis]
        predicted = xx * ux * ux + 2 * xy * ux * uy + yy * uy * uy
        # As we pass along what spans the whole view, its ends may be only where the sensor's range ends.
        is_sliding = size > shadow.furthest_m > _VIEW_ENDS_FROM_M and abs(dot(own_mps, along)) > _SLIDING_MPS
        hidden_count = hidden_side = 0
        low_error = low_variance = high_error = high_variance = 0.0
        for side in range(2):
            sign, reach, end = 2.0 * side - 1, -math.inf, 0j
            for vertex in range(seen.first_vertex, seen.first_vertex + seen.vertex_count):
                outward = sign * dot(vertices[vertex] - center, along)
                if outward > reach:
                    reach, end = outward, vertices[vertex] - shadow.sensor_m
            error = sign * (reach - size / 2)
            sigma = _SIDE_SIGMA_M + _SIDE_SIGMA_SHARE * size
            learned = extent.sides_m2[axis, side]
            variance = sigma * sigma + learned
            extent.sides_m2[axis, side] += _LEARNING * (
                min(max(error * error - predicted, 0.0), 9 * variance) - learned
            )
            is_at_range_limit = is_sliding and norm(end) > _VIEW_ENDS_SHARE * shadow.furthest_m
            if is_at_range_limit or is_shared or in_shadow(shadow, end):
                sigma = _HIDDEN_SIGMA_M + _HIDDEN_SIGMA_SHARE * size
                variance += sigma * sigma * (1e6 if is_at_range_limit else 1.0)
                hidden_count, hidden_side = hidden_count + (not is_at_range_limit), side
            # One side far from where it was expected has more likely changed than moved.
            low_error, low_variance = high_error, high_variance
            high_error, high_variance = error, max(variance, error * error / 2 - predicted)
        # A shadow's edge has the same error in every scan, so it must not be averaged in.
        if hidden_count == 1 and hidden_side:
            high_variance = max(high_variance, _LONE_HIDDEN_RATIO * low_variance)
        elif hidden_count == 1:
            low_variance = max(low_variance, _LONE_HIDDEN_RATIO * high_variance)
        # While the motion is unknown, a change of size may be either side's.
        grown = (high_error - low_error) / 2
        doubt = 2 * grown * grown * predicted / (predicted + _KNOWN_M2) * (0.3 if hidden_count == 1 else 1.0)
        weight = (high_variance + doubt) / (low_variance + high_variance + 2 * doubt)
        error, variance = weight * low_error + (1 - weight) * high_error, weight * (low_variance + doubt)
        is_hidden = is_shared or (grown < 0 and hidden_count > 0)
        grown *= _HIDDEN_SHRINKAGE if is_hidden else _GROWTH if grown > 0 else _SHRINKAGE
        extent.halves_m[axis] += grown
        moved = grown * (2 * weight - 1)  # away from the side that is trusted
        if variance > _UNKNOWN_M2:  # neither side gives information, so the box follows the outline
            moved, error = error, 0.0
        ekf.position_m, seen.position_m = ekf.position_m + moved * along, seen.position_m + (error + moved) * along
        seen.xx_m2, seen.yy_m2 = seen.xx_m2 + variance * ux * ux, seen.yy_m2 + variance * uy * uy
        seen.xy_m2, along = seen.xy_m2 + variance * ux * uy, 1j * along
