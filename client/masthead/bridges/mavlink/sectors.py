"""Turns a grid into the 72 distances of an OBSTACLE_DISTANCE message.

ArduPilot takes a sector with no distance for clear, whatever the reason. So near water that is not free is sent as an
obstacle. Far off, only what is occupied is sent: the edge of the view would fill ArduPilot's store of obstacles, which
then drops new ones. ArduPilot also keeps each obstacle for seconds. So water that was seen empty, and is in doubt only
until the next beam crosses it, is sent only where the boat could no longer stop short of it.
"""

import math
from typing import NamedTuple

import numpy as np

from masthead.geometry import Flags, Floats
from masthead.messages import CellReason, Grid, Rig

SECTOR_DEG, UNKNOWN_CM = 5, 65535
_MIDDLES_RAD = np.radians(np.arange(0, 360, SECTOR_DEG))
_OBSTACLE_RANGE_M = 50.0
_MARGIN_M, _REACTION_S, _BRAKING_MPS2 = 2.0, 0.5, 1.0  # for a small boat that reverses its thrusters
_CHECKED_M = 15.0  # A Mid-360 that is 1.8 m up has a blind ring of 13 m.
_LEAST_M = 0.2  # ArduPilot ignores a distance of 0.
_STANDOFF_M = 1.5  # The grid frees no water this near in front of a thing, which is then the distance to give.


class Sectors(NamedTuple):
    distances_cm: list[int]
    """Clockwise from the bow, on which the first is centred."""
    min_cm: int
    max_cm: int
    ring_m: float
    """How far the unseen water reaches that was left out."""


def sectors(
    grid: Grid,
    position_m: Floats,
    yaw_rad: float,
    speed_mps: float,
    unknown_range_m: float,
    rig: Rig | None,
    checked_m: Floats | None,
) -> Sectors:
    """`grid` must have its reasons. The water under the boat is left out, as is the blind ring at `checked_m`."""
    range_m = max(_OBSTACLE_RANGE_M, unknown_range_m)
    near = _window(grid, position_m, range_m)
    assert near.reasons is not None
    steps_m = (np.arange(len(near.cells)) + 0.5) * near.resolution_m
    corner_m = complex(*(near.origin_m - position_m))
    cells_m = (corner_m + steps_m + 1j * steps_m[:, None]) * np.exp(-1j * yaw_rad)  # forward + port j

    occupied, unsure = near.occupied, ~(near.free | near.occupied)
    too_near = unsure & _under_boat(cells_m, rig, near.resolution_m)
    if checked_m is not None:
        from_check_m = np.abs(cells_m - complex(*(checked_m - position_m)) * np.exp(-1j * yaw_rad))
        too_near |= unsure & (near.reasons == CellReason.BLIND_RING) & (from_check_m < _CHECKED_M)
    to_occupied_m = _nearest_m(cells_m, occupied, near.resolution_m)
    is_brief = (near.reasons == CellReason.REACHABLE) | (near.reasons == CellReason.CLUTTER)
    to_brief_m = _nearest_m(cells_m, unsure & ~too_near & is_brief, near.resolution_m)
    to_unseen_m = _nearest_m(cells_m, unsure & ~too_near & ~is_brief, near.resolution_m)
    to_unsure_m = np.minimum(to_brief_m, to_unseen_m)

    stopping_m = _MARGIN_M + speed_mps * _REACTION_S + speed_mps**2 / (2 * _BRAKING_MPS2)
    to_edge_m = np.where(to_unseen_m <= max(unknown_range_m, stopping_m), to_unseen_m, np.inf)
    to_edge_m = np.where(to_brief_m <= stopping_m, to_unsure_m, to_edge_m)
    is_edge = to_edge_m < to_occupied_m - _STANDOFF_M
    distances_m = np.where(is_edge, to_edge_m, to_occupied_m)
    is_sent = is_edge | (to_occupied_m <= range_m)
    max_cm = math.ceil(100 * distances_m[is_sent].max(initial=unknown_range_m))
    ring_m = min(float(np.abs(cells_m[too_near]).max(initial=_LEAST_M)), unknown_range_m)
    unsent_cm = np.where(100 * to_unsure_m > max_cm, max_cm + 1, UNKNOWN_CM)
    distances_cm = np.where(is_sent, np.floor(100 * distances_m), unsent_cm).astype(int)
    return Sectors(distances_cm.tolist(), min(math.floor(100 * ring_m), int(distances_cm.min())), max_cm, ring_m)


def _window(grid: Grid, position_m: Floats, range_m: float) -> Grid:
    """The square round a position. What lies outside the grid is unknown."""
    half = math.ceil(range_m / grid.resolution_m) + 2
    first = np.floor((position_m - grid.origin_m) / grid.resolution_m).astype(int) - half
    columns, rows = first[:, None] + np.arange(2 * half + 1)
    height, width = grid.cells.shape
    index = np.ix_(
        np.where(rows < 0, height, rows.clip(0, height)), np.where(columns < 0, width, columns.clip(0, width))
    )
    reasons = np.zeros_like(grid.cells) if grid.reasons is None else grid.reasons
    cells, reasons = (np.pad(layer, (0, 1), constant_values=255)[index] for layer in (grid.cells, reasons))
    return Grid(grid.origin_m + first * grid.resolution_m, grid.resolution_m, cells, reasons)


def _under_boat(cells_m: np.ndarray, rig: Rig | None, resolution_m: float) -> Flags:
    """The cells that touch the box round the rig's hull and sensors."""
    extent_m = rig.extent_m if rig else np.zeros((2, 3))
    low_m, high_m = extent_m[0] - resolution_m, extent_m[1] + resolution_m
    forward_m, port_m = cells_m.real, cells_m.imag
    under: Flags = (low_m[0] < forward_m) & (forward_m < high_m[0]) & (low_m[1] < port_m) & (port_m < high_m[1])
    return under


def _nearest_m(cells_m: np.ndarray, chosen: Flags, resolution_m: float) -> Floats:
    """For each sector, the distance to the nearest chosen cell of which any part may be in it."""
    inner, middle = np.zeros_like(chosen), len(chosen) // 2
    inner[1:-1, 1:-1] = chosen[:-2, 1:-1] & chosen[2:, 1:-1] & chosen[1:-1, :-2] & chosen[1:-1, 2:]
    inner[middle, middle] = False
    edge_m, radius_m = cells_m[chosen & ~inner], resolution_m / math.sqrt(2)
    ranges_m = np.abs(edge_m)
    halves_rad = np.where(ranges_m > radius_m, np.arcsin(radius_m / np.maximum(ranges_m, radius_m)), math.pi)
    turns_rad = np.abs((_MIDDLES_RAD[:, None] + np.angle(edge_m) + math.pi) % math.tau - math.pi)
    is_in = turns_rad <= halves_rad + math.radians(SECTOR_DEG / 2)
    nearest_m: Floats = np.where(is_in, ranges_m - radius_m, np.inf).min(axis=1, initial=np.inf).clip(_LEAST_M)
    return nearest_m
