"""Converts the network's boxes to bearings, each with an image point at its foot."""

import math
from dataclasses import dataclass

import numpy as np

from masthead.engines.outputs import NetworkOutput
from masthead.geometry import Flags, Floats, Floats32, Ints
from masthead.perception.camera.image_points import ImagePoints, sample
from masthead.perception.camera.view import View

LIKELY_EXISTENCE = 0.3
"""A box with a lower existence is reported, but cannot by itself make a track or mark a cell."""

_HIDDEN_SHARE = 0.25  # of a box's width
_WATER_TEST_OFFSET = 0.012  # of the image's height: how far below a box to test for water
_INSIDE_SHARES = np.array([[0.5, 0.15], [0.2, 0.5], [0.8, 0.5]])  # of a box: where to test for the own boat
_HOST_AREA_RATIO = 2.0


@dataclass(frozen=True, eq=False)
class Boxes:
    index: Ints
    """Each box's index in the network's output."""
    corners_px: Floats  # (n, 4)
    feet: ImagePoints
    half_width_rad: Floats
    host: Ints
    """The index of the box that each stands in, as a person does in a boat. A box that is afloat is its own host."""

    @property
    def is_behind(self) -> Flags:
        """(n, n): whether the first box's foot lies in the second, which then hides some of its waterline."""
        left, top, right, bottom = self.corners_px.T
        overlap_px = np.minimum(right[:, None], right) - np.maximum(left[:, None], left)
        foot_y = self.feet.pixels[:, 1:] + 0.5
        behind: Flags = (overlap_px > _HIDDEN_SHARE * (right - left)[:, None]) & (top < foot_y) & (foot_y < bottom)
        return behind


def find_boxes(view: View, output: NetworkOutput, water: Floats32) -> Boxes:
    """The network's boxes, except those on the own boat, where `water` is NaN."""
    corners_px = output.boxes * ((view.lens.width_px, view.lens.height_px) * 2)
    insides_px = corners_px[:, None, :2] + _INSIDE_SHARES * (corners_px[:, None, 2:] - corners_px[:, None, :2])
    index = np.nonzero(np.isfinite(sample(water, view, insides_px - 0.5)).any(axis=1))[0]
    corners_px = corners_px.take(index, axis=0)
    left, top, right, bottom = corners_px.T - 0.5

    # A box's corners move with the roll, but the middles of its sides stay on the object.
    middle_x, middle_y = (left + right) / 2, (top + bottom) / 2
    foot_y, downward = (bottom, 1) if view.is_upright else (top, -1)
    pixels = np.array([[middle_x, left, right], [foot_y, middle_y, middle_y]]).reshape(2, -1).T
    rays = view.lens.unproject(pixels) @ view.world_from_camera.rotation.T
    foot, (x0, y0, _), (x1, y1, _) = rays.reshape(3, -1, 3).swapaxes(1, 2)
    half_width_rad = np.abs(np.arctan2(y0 * x1 - x0 * y1, x0 * x1 + y0 * y1)) / 2

    feet_px = pixels[: len(index)]
    beneath_px = np.add(feet_px, (0, downward * _WATER_TEST_OFFSET * view.lens.height_px))
    feet = ImagePoints.of(feet_px, foot.T, sample(water, view, beneath_px, nan_outside=True) > 0.5)
    return Boxes(index, corners_px, feet, half_width_rad, _hosts(corners_px, feet, output.existence[index]))


def _hosts(corners_px: Floats, feet: ImagePoints, existence: Floats) -> Ints:
    hosts, riders = np.arange(len(existence)), (~feet.afloat).nonzero()[0]
    if len(riders):
        (left, top, right, bottom), (x, y) = corners_px.T, feet.pixels[riders].T[..., None]
        area = (right - left) * (bottom - top)
        carries = (left < x) & (x < right) & (top < y) & (y < bottom) & (area > _HOST_AREA_RATIO * area[riders, None])
        weights = carries * (existence * (feet.afloat & (existence >= LIKELY_EXISTENCE)))
        hosts[riders] = np.where(weights.any(axis=1), weights.argmax(axis=1), riders)
    return hosts


def without_objects(water: Floats32, output: NetworkOutput) -> Floats32:
    """The water map, cleared under likely boxes that it missed.

    A buoy of a few pixels gets a box where the coarser mask shows only water.
    """
    water = water.copy()
    cells = output.boxes[output.existence >= LIKELY_EXISTENCE] * (water.shape[::-1] * 2)
    for x_min, y_min, x_max, y_max in cells.tolist():
        left, top, right, bottom = math.floor(x_min), math.floor(y_min), math.ceil(x_max), math.ceil(y_max)
        if (water[(top + bottom) // 2 : bottom, left:right] > 0.5).all():
            water[top:bottom, left:right] = 0
    return water
