"""Draws a camera's fan on the grid. Each grid cell is looked up in the fan, so no frustum is built."""

import cmath
from collections.abc import Callable
from typing import Any, NamedTuple

import cv2
import numpy as np

from masthead.geometry import Bytes, Flags, Floats, Floats32
from masthead.jit import kernel_no_alloc
from masthead.perception.coverage import FAN_FREE, FAN_LIKELY, FAN_OCCUPIED, Coverage, Fan
from masthead.perception.kernels import f32, u32
from masthead.perception.world.beams import bearing_of
from masthead.perception.world.painting import wedge
from masthead.perception.world.raster import HALF_DIAGONAL, Raster, Window, intp
from masthead.perception.world.sight import BESIDE, BLIND_RING, CERTAIN, HIDDEN, IN_RING, SEEN, SURE, Sight

_RING_STEPS, _MAX_RING_M = 4, 8.0
_RING_SHARE = 0.8  # The ring ends where the free water has begun on this share of the bearings.
_THREE_SECTORS = np.ones((3, 1), np.uint8)


class Splat(NamedTuple):
    """A fan on the raster."""

    values: Bytes
    window: Window
    """All values outside it are 0."""

    def is_water(self, window: Window) -> Flags:
        values = self.values[window]
        is_water: Flags = (values == FAN_LIKELY) | (values == FAN_FREE)
        return is_water


def splat(raster: Raster, camera_m: Floats, fan: Fan) -> Splat:
    """Each cell's value in the fan, whose steps are one cell long."""
    reach = min(_steps_in_use(fan.cells) + 1, fan.cells.shape[1] - 1)  # No cell further out can be marked.
    sector, values, (x, y) = fan.sector, raster.flags(), raster.locate(camera_m)
    rows, columns = window = raster.sector_window(camera_m, sector, reach * raster.resolution_m)
    beside: Any = cv2.dilate(fan.cells, _THREE_SECTORS)
    _splat(
        values, rows.start, rows.stop, columns.start, x, y, cmath.rect(1, sector.middle_rad), float(fan.width_rad),
        reach, fan.cells, beside, np.empty((2, columns.stop - columns.start), f32),
    )  # fmt: skip
    return Splat(values, window)


def sight_of_fan(
    raster: Raster,
    coverage: Coverage,
    values: Bytes,
    clear_by_radar: Callable[[Window], Bytes],
    headroom_flags: Callable[[Window], Bytes],
) -> Sight | None:
    """`values` are the splatted fan's. None if it shows no cell to be free.

    The water under the image's edge is the camera's blind ring. A radar watches that for craft.
    """
    fan, camera_m, sector = coverage.fan, coverage.position_m, coverage.sector
    assert fan is not None
    is_free_step = fan.cells == FAN_FREE
    if not (free_steps := _steps_in_use(is_free_step.view(np.uint8))):
        return None
    window = raster.window(camera_m, (free_steps + 1) * raster.resolution_m)
    is_free, is_likely = ((values[window] == value).view(np.uint8) for value in (FAN_FREE, FAN_LIKELY))

    # Just beyond where the free water begins, cells are only partly in view.
    ring_m = min((_first_free_step(is_free_step[:, :free_steps]) + _RING_STEPS) * raster.resolution_m, _MAX_RING_M)
    in_ring = wedge(raster, window, camera_m, sector, np.array([ring_m])) & ~is_free
    in_view = wedge(raster, window, camera_m, sector, np.array([np.inf]))

    views = in_view * (HIDDEN + is_likely * (BESIDE - HIDDEN))
    views = np.maximum(np.maximum(views, in_ring * BLIND_RING), is_free * SEEN)
    craft_evidence = (is_free | in_ring & clear_by_radar(window)) * CERTAIN
    flags = is_free * (SURE | headroom_flags(window)) | in_ring * IN_RING
    return Sight(window, views, is_free * CERTAIN, np.zeros(views.shape, np.uint8), craft_evidence, flags)


def _steps_in_use(cells: Bytes) -> int:
    """How many steps it takes to hold all of a fan's cells that are not 0."""
    return len(cells.max(axis=0).tobytes().rstrip(b"\0"))


def _first_free_step(is_free: Flags) -> float:
    """The quantile of where the free water begins, over the sectors that have any. `np.quantile` is far slower."""
    firsts = sorted(is_free.argmax(axis=1)[is_free.any(axis=1)].tolist())
    rank, share = divmod(_RING_SHARE * (len(firsts) - 1), 1)
    below, above = firsts[int(rank)], firsts[min(int(rank) + 1, len(firsts) - 1)]
    return float(below + share * (above - below))


@kernel_no_alloc
def _splat(
    values: Bytes,
    south: int,
    north: int,
    west: int,
    x0: float,
    y0: float,
    middle: complex,
    width: float,
    reach: int,
    fan: Bytes,
    beside: Bytes,
    scratch: Floats32,
) -> None:
    """A cell is occupied if any of the fan across it is, and is free only if all of the fan under it is.

    `beside` has the greatest value of each of the fan's cells and the two beside it.
    """
    sectors, cos, sin, first_x = len(fan), f32(middle.real), f32(middle.imag), f32(0.5 - x0)
    for row in range(south, north):
        y = f32(row + 0.5 - y0)
        for k in range(scratch.shape[1]):  # separate from the look-ups, so that it vectorizes
            x = first_x + f32(np.int32(west + k))
            distance = np.sqrt(x * x + y * y)
            place = bearing_of(x * cos + y * sin, y * cos - x * sin) / f32(width) + f32(sectors / 2)
            is_inside = (distance > f32(1)) & (distance < f32(reach)) & (place >= f32(0)) & (place < f32(sectors))
            scratch[0, k], scratch[1, k] = distance * f32(is_inside), place
        for k in range(scratch.shape[1]):
            distance, place = scratch[0, k], scratch[1, k]
            if distance == 0:
                continue
            own, step = u32(np.int32(place)), u32(np.int32(distance))
            value = min(intp(fan[own, step]), FAN_LIKELY)
            # Most cells are unknown or likely water, and nothing beside them could overrule that.
            if (distance * width <= HALF_DIAGONAL) | (beside[own, step] > FAN_LIKELY):
                half = HALF_DIAGONAL / (distance * width)
                free, occupied = (half <= place) & (place < sectors - half), False
                inner, outer = u32(np.int32(distance - HALF_DIAGONAL)), u32(np.int32(distance + HALF_DIAGONAL))
                sector, last = max(intp(place - half), 0), min(intp(place + half), sectors - 1)
                while sector <= last:
                    ray = u32(sector)
                    free &= (fan[ray, inner] == FAN_FREE) & (fan[ray, step] == FAN_FREE) & (fan[ray, outer] == FAN_FREE)
                    occupied |= (fan[ray, step] == FAN_OCCUPIED) & (abs(sector + 0.5 - place) < (1 + half) / 2)
                    sector += 1
                value = FAN_OCCUPIED if occupied else FAN_FREE if free else value
            values[u32(row), u32(west + k)] = value
