"""Draws a camera's fan on the grid. Each grid cell is looked up in the fan, so no frustum is built."""

import math
from collections.abc import Callable

import numpy as np

from masthead.geometry import Bytes, Floats
from masthead.jit import kernel
from masthead.perception.coverage import FAN_FREE, FAN_LIKELY, FAN_OCCUPIED, Coverage, Fan
from masthead.perception.kernels import f32, fast_atan2, nonzero_indices, u32
from masthead.perception.world.raster import Raster, Window
from masthead.perception.world.sight import BESIDE, BLIND_RING, CERTAIN, HEADROOM, HIDDEN, IN_RING, SEEN, SURE, Sight

_RING_STEPS, _MAX_RING_M = 4, 8.0


def splat(raster: Raster, camera_m: Floats, fan: Fan) -> Bytes:
    """Each cell's value in the fan, whose steps are one cell long."""
    values = raster.flags()
    _splat(values, raster.cells(camera_m), fan.first_rad % math.tau, fan.width_rad, fan.cells)
    return values


def sight_of_fan(
    raster: Raster, coverage: Coverage, values: Bytes, clear_by_radar: Callable[[Window], Bytes]
) -> Sight | None:
    """`values` are the splatted fan's. None if it shows no cell to be free.

    The water under the image's edge is the camera's blind ring. A radar watches that for craft.
    """
    fan = coverage.fan
    assert fan is not None
    is_free_step, resolution_m = fan.cells == FAN_FREE, raster.resolution_m
    if not len(free_steps := np.flatnonzero(is_free_step.any(axis=0))):
        return None
    window = raster.window(coverage.position_m, (free_steps[-1] + 2) * resolution_m)
    is_free, is_likely = ((values[window] == value).view(np.uint8) for value in (FAN_FREE, FAN_LIKELY))

    # The ring ends where the free water begins on most bearings. Just beyond that, cells are only partly in view.
    first_step = np.percentile(is_free_step.argmax(axis=1)[is_free_step.any(axis=1)], 80)
    ring_m = np.array([min((first_step + _RING_STEPS) * resolution_m, _MAX_RING_M)])
    in_ring = raster.wedge(window, coverage.position_m, coverage.sector, ring_m) & ~is_free
    in_view = raster.wedge(window, coverage.position_m, coverage.sector, np.array([np.inf]))

    views = in_view * np.where(is_likely, np.uint8(BESIDE), np.uint8(HIDDEN))
    views = np.maximum.reduce([views, in_ring * np.uint8(BLIND_RING), is_free * np.uint8(SEEN)])
    craft_evidence = (is_free | in_ring & clear_by_radar(window)) * np.uint8(CERTAIN)
    flags = is_free * np.uint8(HEADROOM | SURE) | in_ring * np.uint8(IN_RING)
    return Sight(window, views, is_free * np.uint8(CERTAIN), np.zeros_like(views), craft_evidence, flags)


@kernel
def _splat(values: Bytes, camera: Floats, first: float, width: float, fan: Bytes) -> None:
    """A cell is occupied if any of the fan across it is, and is free only if all of the fan under it is."""
    sectors, steps = fan.shape
    middle, side = first + width * sectors / 2, len(values)
    cos, sin = f32(math.cos(middle)), f32(math.sin(middle))
    reach = steps  # no cell further out can be marked
    while reach > 2 and not fan[:, reach - 1].any() and not fan[:, reach - 2].any():
        reach -= 1
    uniform = fan.copy()  # most cells are unknown or likely water, and nothing beside them could overrule that
    for sector in range(sectors):
        before, own, after = fan[max(sector - 1, 0)], uniform[sector], fan[min(sector + 1, sectors - 1)]
        for step in range(steps):
            own[step] |= FAN_FREE * (max(before[step], after[step]) >= FAN_FREE)
    west, count = max(int(camera[0]) - reach, 0), min(int(camera[0]) + reach + 1, side) - max(int(camera[0]) - reach, 0)
    distances, places, wanted = np.empty(side, f32), np.empty(side, f32), np.zeros(side, np.bool_)
    for row in range(max(int(camera[1]) - reach, 0), min(int(camera[1]) + reach + 1, side)):
        y, first_x = f32(row + 0.5 - camera[1]), f32(0.5 - camera[0])
        for k in range(count):  # separate from the look-ups, so that it vectorizes
            x = first_x + f32(west + k)
            distances[k] = np.sqrt(x * x + y * y)
            places[k] = fast_atan2(y * cos - x * sin, x * cos + y * sin) / f32(width) + f32(sectors / 2)
            wanted[k] = (
                (distances[k] > 1) & (distances[k] < min(reach, steps - 1)) & (places[k] >= 0) & (places[k] < sectors)
            )
        for k in nonzero_indices(wanted):
            column, distance, place = west + k, distances[k], places[k]
            half = 0.71 / (distance * width)
            value = uniform[u32(int(place)), u32(int(distance))]
            if half < 1 and value <= FAN_LIKELY:
                values[u32(row), u32(column)] = value
                continue
            free, occupied = half <= place < sectors - half, False
            inner, middle_step, outer = u32(int(distance - 0.71)), u32(int(distance)), u32(int(distance + 0.71))
            for sector in range(max(int(place - half), 0), min(int(place + half) + 1, sectors)):
                ray = fan[u32(sector)]
                free &= (ray[inner] == FAN_FREE) & (ray[middle_step] == FAN_FREE) & (ray[outer] == FAN_FREE)
                occupied |= (ray[middle_step] == FAN_OCCUPIED) & (abs(sector + 0.5 - place) < (1 + half) / 2)
            if occupied or free or fan[u32(int(place)), middle_step] >= FAN_LIKELY:
                values[row, column] = FAN_OCCUPIED if occupied else FAN_FREE if free else FAN_LIKELY
