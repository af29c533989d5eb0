"""A target's size, kept apart from its motion.

When more or less of an object comes into view, the centre of its visible part moves, and that is not motion. So a
target has its own box, and each of the four sides of a new outline is a separate measurement of that box's position.
"""

import math

import numpy as np

from masthead.geometry import Floats, Floats32, planar_rotation
from masthead.jit import kernel
from masthead.perception.tracking.measuring import ellipse
from masthead.perception.tracking.shadows import Shadows, in_shadow

_SIDE_SIGMA_M, _SIDE_SIGMA_SHARE = 0.05, 0.01
_HIDDEN_SIGMA_M, _HIDDEN_SIGMA_SHARE = 0.3, 0.25
_GROWTH, _SHRINKAGE, _HIDDEN_SHRINKAGE, _LEARNING = 0.25, 0.08, 0.01, 0.15  # per scan
_COARSE_SHRINKAGE = 0.03
_KNOWN_M2 = 0.3
_LONE_HIDDEN_RATIO = 30.0
_VIEW_ENDS_FROM_M, _VIEW_ENDS_SHARE, _SLIDING_MPS = 30.0, 0.9, 0.2


class Extent:
    def __init__(self, box: Floats) -> None:
        self.halves_m, self.yaw_rad = box[2:4] / 2, float(box[4])
        self._sides_m2 = np.full((2, 2), (0.05 * box[2]) ** 2)
        """The recent variance of each side's position."""

    @property
    def length_m(self) -> float:
        first_m: float = self.halves_m.item(0)
        second_m: float = self.halves_m.item(1)
        return 2 * (first_m if first_m > second_m else second_m)

    def box_at(self, x_m: float, y_m: float) -> tuple[float, ...]:
        first_m, second_m = self.halves_m.tolist()
        yaw_rad = self.yaw_rad if first_m >= second_m else self.yaw_rad + math.pi / 2
        return x_m, y_m, 2 * max(first_m, second_m), 2 * min(first_m, second_m), yaw_rad

    def spread_m2(self, share: float) -> Floats:
        """The covariance whose sigmas are that share of the length and the width."""
        first_m, second_m = self.halves_m.tolist()
        return ellipse(2 * share * first_m, 2 * share * second_m, self.yaw_rad)

    def turn_towards(self, yaw_rad: float, share: float) -> None:
        """Rotates the box part of the way to a yaw, modulo a quarter turn, which leaves a box unchanged."""
        self.yaw_rad += share * math.remainder(yaw_rad - self.yaw_rad, math.pi / 2)

    def fit(
        self, outline_m: Floats, center_m: Floats, predicted_m2: Floats, shadows: Shadows, shared: bool
    ) -> tuple[Floats, Floats, Floats]:
        """Fits the box to a LiDAR's outline.

        Returns the measured centre, its covariance, and how far the change of size moves the centre. `center_m` and
        `predicted_m2` are the prediction and its covariance. A `shared` outline contains another target too.
        """
        return _fit(
            outline_m, center_m, predicted_m2, self.yaw_rad, self.halves_m, self._sides_m2, shadows.sensor_m,
            shadows.nearest_m, shadows.furthest_m, shadows.own_mps, shared,
        )  # fmt: skip

    def span(self, offsets_m: Floats, sigma_m: float) -> None:
        """Updates the size from the spread of a coarse sensor's returns about the centre, less the sensor's error."""
        _span(offsets_m, sigma_m, self.yaw_rad, self.halves_m)

    def cover(self, points_m: Floats, center_m: Floats) -> Floats:
        """Grows to hold the points. Returns how far that moves its centre."""
        axes = planar_rotation(self.yaw_rad)
        along_m = (points_m - center_m) @ axes
        low_m, high_m = np.minimum(along_m.min(axis=0), -self.halves_m), np.maximum(along_m.max(axis=0), self.halves_m)
        self.halves_m = (high_m - low_m) / 2
        moved_m: Floats = axes @ (high_m + low_m) / 2
        return moved_m

    def corners_m(self) -> Floats:
        """The corners, relative to the centre."""
        return _corners(self.yaw_rad, self.halves_m)


@kernel
def _corners(yaw: float, halves: Floats) -> Floats:
    ax, ay = halves[0] * math.cos(yaw), halves[0] * math.sin(yaw)
    bx, by = -halves[1] * math.sin(yaw), halves[1] * math.cos(yaw)
    return np.array(((-ax - bx, -ay - by), (ax - bx, ay - by), (ax + bx, ay + by), (bx - ax, by - ay)))


@kernel
def _span(offsets: Floats, sigma: float, yaw: float, halves: Floats) -> None:
    for axis in range(2):
        along = offsets[:, 0] * math.cos(yaw + axis * math.pi / 2) + offsets[:, 1] * math.sin(yaw + axis * math.pi / 2)
        reach = max(np.abs(along).max() - sigma, 0.0)
        halves[axis] += (reach - halves[axis]) * (_GROWTH if reach > halves[axis] else _COARSE_SHRINKAGE)


@kernel
def _fit(
    outline: Floats,
    center: Floats,
    prior: Floats,
    yaw: float,
    halves: Floats,
    sides: Floats,
    sensor: Floats,
    nearest: Floats32,
    furthest: float,
    own: Floats,
    shared: bool,
) -> tuple[Floats, Floats, Floats]:
    place, covariance, shift = center.copy(), np.zeros((2, 2)), np.zeros(2)
    errors, variances = np.empty(2), np.empty(2)
    for axis in range(2):
        ux, uy = math.cos(yaw + axis * math.pi / 2), math.sin(yaw + axis * math.pi / 2)
        predicted = prior[0, 0] * ux * ux + 2 * prior[0, 1] * ux * uy + prior[1, 1] * uy * uy
        size, hidden_count, hidden_side = 2 * halves[axis], 0, 0
        # As we pass along what spans the whole view, its ends may be only where the sensor's range ends.
        sliding = size > furthest > _VIEW_ENDS_FROM_M and abs(own[0] * ux + own[1] * uy) > _SLIDING_MPS
        for side, sign in enumerate((-1.0, 1.0)):
            reach, x, y = -np.inf, 0.0, 0.0
            for vertex in range(len(outline)):
                along = sign * ((outline[vertex, 0] - center[0]) * ux + (outline[vertex, 1] - center[1]) * uy)
                if along > reach:
                    reach, x, y = along, outline[vertex, 0] - sensor[0], outline[vertex, 1] - sensor[1]
            errors[side] = sign * (reach - halves[axis])
            variance = (_SIDE_SIGMA_M + _SIDE_SIGMA_SHARE * size) ** 2 + sides[axis, side]
            excess = min(max(errors[side] ** 2 - predicted, 0.0), 9 * variance)
            sides[axis, side] += _LEARNING * (excess - sides[axis, side])
            at_range_limit = sliding and math.hypot(x, y) > _VIEW_ENDS_SHARE * furthest
            if at_range_limit or shared or in_shadow(nearest, x, y):
                variance += (_HIDDEN_SIGMA_M + _HIDDEN_SIGMA_SHARE * size) ** 2 * (1e6 if at_range_limit else 1.0)
                hidden_count, hidden_side = hidden_count + (not at_range_limit), side
            # One side far from where it was expected has more likely changed than moved.
            variances[side] = max(variance, errors[side] ** 2 / 2 - predicted)
        if hidden_count == 1:  # a shadow's edge has the same error in every scan, so it must not be averaged in
            variances[hidden_side] = max(variances[hidden_side], _LONE_HIDDEN_RATIO * variances[1 - hidden_side])
        # While the motion is unknown, a change of size may be either side's.
        variances += (
            (errors[1] - errors[0]) ** 2 / 2 * predicted / (predicted + _KNOWN_M2) * (0.3 if hidden_count == 1 else 1)
        )
        weight = variances[1] / (variances[0] + variances[1])
        error, variance = weight * errors[0] + (1 - weight) * errors[1], weight * variances[0]
        grown = (errors[1] - errors[0]) / 2
        grown *= _HIDDEN_SHRINKAGE if shared or (grown < 0 and hidden_count) else _GROWTH if grown > 0 else _SHRINKAGE
        halves[axis] += grown
        moved = grown * (2 * weight - 1)  # away from the side that is trusted
        if variance > 1e4:  # neither side gives information, so the box follows the outline
            moved, error = error, 0.0
        for row, u in enumerate((ux, uy)):
            shift[row] += moved * u
            place[row] += (error + moved) * u
            covariance[row, 0] += variance * u * ux
            covariance[row, 1] += variance * u * uy
    return place, covariance, shift
