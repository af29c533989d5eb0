"""Finds what stands in the way of a scan's beams, in each sector of azimuth in world."""

import math
from collections.abc import Callable

import numpy as np

from masthead.geometry import Flags, Floats32, Ints
from masthead.jit import kernel_no_alloc
from masthead.perception.arcs import least_around
from masthead.perception.coverage import SECTORS, SKYLINE_STEP_M, SKYLINE_STEPS, Shadows
from masthead.perception.kernels import f32, fast_atan2, u32
from masthead.perception.lidar.leveller import Smear

_BLOCK = 1024  # points, whose intermediate values stay in the fastest cache


class PendingShadows:
    """Calls `cast` when it is first called, and from then on keeps only the shadows."""

    def __init__(self, cast: Callable[[], Shadows]) -> None:
        self._held: Shadows | Callable[[], Shadows] = cast

    def __call__(self) -> Shadows:
        held = self._held
        self._held = shadows = held if isinstance(held, Shadows) else held()
        return shadows


def cast_shadows(points_m: Floats32, is_clutter: Flags, is_solid: Flags, shoal_m: Floats32, smear: Smear) -> Shadows:
    """Points are (3, n) from the scanner. The shoal could be a beach, so it blocks beams, but it makes no skyline."""
    nearest_m, skyline = np.full(2 * SECTORS, np.inf, f32), np.full(SECTORS * SKYLINE_STEPS, -np.inf, f32)
    values, cells = np.empty((2, _BLOCK), f32), np.empty((2, _BLOCK), u32)
    if shoal_m.size:
        unflagged = np.zeros(shoal_m.shape[1], np.bool_)
        _cast(shoal_m, unflagged, unflagged, values, cells, nearest_m, skyline)
        skyline.fill(-np.inf)
    _cast(points_m, is_clutter, is_solid, values, cells, nearest_m, skyline)
    by_sector = skyline.reshape(SECTORS, SKYLINE_STEPS)
    _run_outwards(by_sector)

    # No beam counts where a return might truly be.
    blocked_m, hidden_m = np.minimum(nearest_m[:SECTORS], nearest_m[SECTORS:]), nearest_m[SECTORS:]
    if steps := min(round(smear.azimuth_rad * SECTORS / math.tau), SECTORS // 8):
        blocked_m = least_around(blocked_m, steps)
    return Shadows(blocked_m - f32(smear.range_m), hidden_m, by_sector)


@kernel_no_alloc
def _cast(
    points: Floats32,
    is_clutter: Flags,
    is_solid: Flags,
    values: Floats32,
    cells: Ints,
    nearest: Floats32,
    skyline: Floats32,
) -> None:
    """`nearest` holds the ranges of the returns that are not solid, and then of those that are."""
    ranges, rises, slots, steps = values[0], values[1], cells[0], cells[1]
    for start in range(0, len(is_clutter), _BLOCK):
        x, y, z = points[0, start:], points[1, start:], points[2, start:]
        clutter, solid = is_clutter[start : start + _BLOCK], is_solid[start:]
        for i in range(len(clutter)):  # separate from the look-ups, so that it vectorizes
            turned = (fast_atan2(y[i], x[i]) + f32(math.pi)) * f32(SECTORS / math.tau)
            sector = np.int32(min(max(turned, f32(0)), f32(SECTORS - 1)))
            distance = np.sqrt(x[i] * x[i] + y[i] * y[i]) + f32(1e-6)
            step = np.int32(min(distance * f32(1 / SKYLINE_STEP_M), f32(SKYLINE_STEPS - 1)))
            ranges[i], rises[i] = distance, z[i] / distance
            slots[i], steps[i] = sector + SECTORS * solid[i], sector * SKYLINE_STEPS + step
        for i in range(len(clutter)):
            if not clutter[i]:
                slot, cell = slots[i], steps[i]
                nearest[slot], skyline[cell] = min(nearest[slot], ranges[i]), max(skyline[cell], rises[i])


@kernel_no_alloc
def _run_outwards(skyline: Floats32) -> None:
    for sector in range(SECTORS):
        highest = f32(-np.inf)
        for step in range(SKYLINE_STEPS):
            skyline[sector, step] = highest = max(highest, skyline[sector, step])
