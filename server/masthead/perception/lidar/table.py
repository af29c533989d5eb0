"""The ring-by-azimuth table on which stage two works."""

import math
from dataclasses import dataclass

import numpy as np

from masthead.geometry import Floats32, Ints
from masthead.jit import kernel_no_alloc
from masthead.perception.kernels import f32, u32
from masthead.perception.lidar.pattern import Spacing
from masthead.perception.lidar.returns import Returns, gather

BORDER = 3
"""Empty rows above and below the table, and repeated columns on each side, so the mask needs no checks."""

OWN_HULL = -2

# Finer columns than this separate nothing more, and cost time. Rows are bounded only to bound the table's size.
_MIN_COLUMN_RAD, _MIN_ROW_RAD = math.radians(0.3), math.radians(0.08)
_MERGE_M, _MERGE_PER_M = 0.1, 0.012
# No scanner gives this many in one sweep. A cloud that does is merged more loosely, which bounds the cost.
_MAX_REPRESENTATIVES, _LOOSENESS = 150_000, (1, 16, 256)


@dataclass(eq=False)
class Table:
    """A range image. Returns that share a cell and are close together are represented by one of them."""

    points_m: Floats32
    """(3, n): the representative returns, from the scanner. All other fields index these."""
    ranges_m: Floats32
    representative: Ints
    """For each return that the table was built from, the index of its representative."""
    cells: Ints
    """Flat. One return of each cell, or -1 for none, or OWN_HULL."""
    cell_of_return: Ints
    width: int
    spacing: Spacing


def build_table(returns: Returns, spacing: Spacing) -> Table:
    beams_per_column = math.ceil(_MIN_COLUMN_RAD / spacing.horizontal_rad)
    spacing = Spacing(
        beams_per_column * spacing.horizontal_rad, max(spacing.vertical_rad, _MIN_ROW_RAD), spacing.non_repeating
    )
    columns = max(round(math.tau / spacing.horizontal_rad), 8)
    azimuths_rad, elevations_rad, ranges_m = returns.polar
    lowest_rad, highest_rad = elevations_rad.min(initial=f32(0)), elevations_rad.max(initial=f32(0))
    rows_per_rad = f32(1 / spacing.vertical_rad)
    cells = np.empty((int((highest_rad - lowest_rad) * rows_per_rad) + 3 + 2 * BORDER, columns + 2 * BORDER), np.int32)
    all_cells, representative, kept, kept_cells = np.empty((4, len(returns)), np.int32)
    hull_cells, kept_ranges_m = np.empty(returns.hull_polar.shape[1], np.int32), np.empty(len(returns), f32)
    _cells(azimuths_rad, elevations_rad, lowest_rad, rows_per_rad, columns, all_cells)
    if len(hull_cells):
        _cells(returns.hull_polar[0], returns.hull_polar[1], lowest_rad, rows_per_rad, columns, hull_cells)
    flat = cells.ravel()
    for looseness in _LOOSENESS:
        clear_cells(flat)
        count = _fill(flat, all_cells, hull_cells, ranges_m, looseness, representative, kept, kept_cells, kept_ranges_m)
        if count <= _MAX_REPRESENTATIVES:
            break
    wrap_columns(cells)
    points_m = gather(returns.points_m, kept[:count])
    return Table(points_m, kept_ranges_m[:count], representative, flat, kept_cells[:count], cells.shape[1], spacing)


def clear_cells(cells: Ints) -> None:
    """Fills in -1. NumPy fills bytes several times as fast as integers."""
    cells.view(np.int8).fill(-1)


@kernel_no_alloc
def wrap_columns(cells: Ints) -> None:
    """Fills the border on each side of a table (rows, columns) from the other side."""
    columns = cells.shape[1] - 2 * BORDER
    for row in range(len(cells)):
        for k in range(BORDER):
            cells[row, k], cells[row, columns + BORDER + k] = cells[row, columns + k], cells[row, BORDER + k]


@kernel_no_alloc
def _fill(
    table: Ints,
    cells: Ints,
    hull_cells: Ints,
    ranges: Floats32,
    looseness: int,
    representative: Ints,
    kept: Ints,
    kept_cells: Ints,
    kept_ranges: Floats32,
) -> int:
    """Puts the returns in the table. Returns how many of them are kept as representatives."""
    for cell in hull_cells:
        if 0 <= cell < len(table):
            table[cell] = OWN_HULL
    count = 0
    for i in range(len(cells)):
        cell, own_range = u32(cells[i]), ranges[i]
        slot, merge_m = table[cell], f32(looseness) * (f32(_MERGE_M) + f32(_MERGE_PER_M) * own_range)
        if slot < 0 or abs(own_range - kept_ranges[u32(slot)]) > merge_m:
            slot = table[cell] = np.int32(count)
            kept[u32(count)], kept_cells[u32(count)], kept_ranges[u32(count)] = i, cell, own_range
            count += 1
        representative[i] = slot
    return count


@kernel_no_alloc
def _cells(
    azimuths: Floats32, elevations: Floats32, lowest: np.float32, rows_per_rad: np.float32, columns: int, cells: Ints
) -> None:
    for i in range(len(azimuths)):
        row = np.int32((elevations[i] - lowest) * rows_per_rad + f32(BORDER + 0.5))
        # A quarter step, since drivers put beams on both the edges and the centres of even steps.
        column = np.int32(min((azimuths[i] + f32(math.pi)) * f32(columns / math.tau) + f32(0.25), f32(columns - 1)))
        cells[i] = row * np.int32(columns + 2 * BORDER) + column + BORDER
