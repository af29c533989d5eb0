"""Scores the network's boxes by what is true of a thing afloat: it stands on the water, below the horizon, and has
a possible size there.

A box on the water keeps its existence whatever its size, since a thing with the wrong name is still an obstacle.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from masthead.engines.outputs import NetworkOutput
from masthead.geometry import Flags, Floats, Floats32
from masthead.jit import kernel_no_alloc
from masthead.perception.camera.boxes import Boxes
from masthead.perception.camera.maps import cell_centers
from masthead.perception.camera.view import View
from masthead.perception.kernels import u32

_SIZES_M = {
    "sailor": (0.1, 2.5),
    "buoy": (0.1, 10.0),
    "kayak": (0.4, 8.0),
    "boat": (0.8, 50.0),
    "vessel": (1.5, 400.0),
    "ship": (2.5, 400.0),
}
"""The least and the most that a thing's longer side can measure, from any aspect. Other classes have no limits."""
_UNLIKELY = 0.1  # the factor on the odds of a box that breaks a rule, which is never 0 since the mask can be wrong
_HIDDEN_SHARE = 0.5  # of a box's height: the sigma of what a hull or a pontoon hides beneath it
_MASK_ERROR = 0.015  # of the image's height
_CUT_PX = 2.0  # A box that is nearer than this to the image's border may show only part of a thing.
_MOUNTING_ERROR_RAD = math.radians(3)  # before it has been calibrated


def rescore(
    view: View, output: NetworkOutput, water: Floats32, boxes: Boxes, classes: Sequence[str], *, has_height: bool
) -> NetworkOutput:
    """The output with new existences and class shares. The shares sum to less than 1 where no class fits."""
    if not len(boxes.index):
        return output
    depression_rad = np.arctan(boxes.feet.down_slope)
    error_rad = 3 * view.attitude_sigma_rad + _MOUNTING_ERROR_RAD
    may_be_wet = ~(water <= 0.5)  # The own boat, which is NaN, may hide water.
    if (depression_rad < -error_rad).any():
        may_be_wet = _reaching_below_horizon(view, may_be_wet)
    factors = _on_water(view, output.boxes[boxes.index], may_be_wet)
    factors[depression_rad > error_rad] = 1  # It is near and low, so a dry mask there is more likely a reflection.
    existence, shares = output.existence.copy(), output.class_shares.copy()
    weighted = existence[boxes.index] * np.maximum(factors, factors[boxes.host])
    existence[boxes.index] = weighted / (weighted + 1 - existence[boxes.index])
    if has_height:
        least_m, most_m = _size_bounds_m(view, boxes, depression_rad, error_rad)
        smallest_m, largest_m = np.array([_SIZES_M.get(name, (0, math.inf)) for name in classes]).T
        misfits = (least_m[:, None] > largest_m) | (most_m[:, None] < smallest_m)
        shares[boxes.index] *= np.where(misfits & boxes.feet.afloat[:, None], _UNLIKELY, 1)
    return replace(output, existence=existence, class_shares=shares)


def _reaching_below_horizon(view: View, wet: Flags) -> Flags:
    """Leaves out patches of sky that are called water. Real water is kept even if the rig's pitch is far off."""
    count, patches = cv2.connectedComponents(wet.view(np.uint8))
    is_below = cell_centers(view.lens, wet.shape)[1] @ view.world_from_camera.rotation[2] < 0
    reaches = np.bincount(patches.ravel()[is_below], minlength=count) > 0
    return np.asarray(wet & reaches.take(np.asarray(patches, np.intp)))


def _on_water(view: View, corners: Floats, wet: Flags) -> Floats:
    """1 for a box that touches water, falling with the dry gap beneath it.

    A pontoon or another hull can hide a thing's waterline, so a gap is measured against the box's own height.
    """
    if not view.is_upright:
        wet, corners = wet[::-1].copy(), corners[:, [0, 3, 2, 1]] * (1, -1, 1, -1) + (0, 1, 0, 1)
    gaps = np.empty(len(corners))
    _measure_gaps(np.ascontiguousarray(corners * (wet.shape[::-1] * 2), np.float64), wet, gaps)
    factors: Floats = _UNLIKELY + (1 - _UNLIKELY) * np.exp(-0.5 * (gaps / _HIDDEN_SHARE) ** 2)
    return factors


@kernel_no_alloc
def _measure_gaps(corners: Floats, wet: Flags, gaps: Floats) -> None:
    """Writes the dry gap beneath each box as a share of its height. There may be water just below the image."""
    rows, columns = wet.shape
    for k in range(len(corners)):
        left, right = max(int(corners[k, 0]), 0), min(math.ceil(corners[k, 2]), columns)
        top, bottom = corners[k, 1], corners[k, 3]
        row, is_wet = max(int(bottom - (bottom - top) / 4), 0), left >= right
        while row < rows and not is_wet:
            for column in range(left, right):
                is_wet |= wet[row, u32(column)]
            row += not is_wet
        gaps[k] = max(row - bottom - _MASK_ERROR * rows, 0.0) / (bottom - top + _MASK_ERROR * rows)


def _size_bounds_m(view: View, boxes: Boxes, depression_rad: Floats, error_rad: float) -> tuple[Floats, Floats]:
    """The least and the most that each box's longer side measures, if its foot is on the water."""
    left, top, right, bottom = boxes.corners_px.T
    angle_rad = np.fmax(2 * boxes.half_width_rad * np.maximum(right - left, bottom - top) / (right - left), 0)
    bounds_rad = np.add.outer((error_rad, -error_rad), depression_rad)
    least_m, most_m = angle_rad * view.height_m / np.sin(np.minimum(np.maximum(bounds_rad, 1e-6), math.pi / 2))
    margin_px = np.minimum(np.minimum(left, top), np.minimum(view.lens.width_px - right, view.lens.height_px - bottom))
    return least_m, np.where(margin_px < _CUT_PX, np.inf, most_m)
