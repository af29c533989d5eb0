"""The ring-by-azimuth table on which stage two works."""

import math
from dataclasses import dataclass

import numpy as np

from masthead.geometry import Floats32, Ints
from masthead.jit import kernel
from masthead.perception.kernels import f32, take, u32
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


@dataclass(frozen=True, eq=False)
class Table:
    """A range image. Returns that share a cell and are close together are represented by one of them."""

    returns: Returns
    """The representative returns. All other fields index these."""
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
    lowest_rad, highest_rad = returns.polar[1].min(initial=f32(0)), returns.polar[1].max(initial=f32(0))
    rows_per_rad = f32(1 / spacing.vertical_rad)
    cells = np.empty((int((highest_rad - lowest_rad) * rows_per_rad) + 3 + 2 * BORDER, columns + 2 * BORDER), np.int32)
    all_cells, hull_cells = (
        _cells(polar, lowest_rad, rows_per_rad, columns) for polar in (returns.polar, returns.hull_polar)
    )
    for looseness in _LOOSENESS:
        kept, representative = _fill(cells, all_cells, hull_cells, returns.polar[2], f32(looseness))
        if len(kept) <= _MAX_REPRESENTATIVES:
            break
    representatives = Returns(
        take(returns.indices, kept),
        gather(returns.points_m, kept),
        gather(returns.polar, kept),
        take(returns.sectors, kept),
        returns.hull_polar,
    )
    return Table(representatives, representative, cells.ravel(), take(all_cells, kept), cells.shape[1], spacing)


@kernel
def _fill(table: Ints, cells: Ints, hull_cells: Ints, ranges: Floats32, looseness: np.float32) -> tuple[Ints, Ints]:
    flat = table.reshape(-1)
    flat[:] = -1
    for cell in hull_cells:
        if 0 <= cell < len(flat):
            flat[cell] = OWN_HULL
    kept, representative = np.empty(len(cells), np.int32), np.empty(len(cells), np.int32)
    kept_ranges = np.empty(len(cells), np.float32)
    count = 0
    for i in range(len(cells)):
        slot = flat[u32(cells[i])]
        merge_m = looseness * (f32(_MERGE_M) + f32(_MERGE_PER_M) * ranges[i])
        if slot < 0 or abs(ranges[i] - kept_ranges[u32(slot)]) > merge_m:
            slot = flat[u32(cells[i])] = count
            kept[u32(count)], kept_ranges[u32(count)] = i, ranges[i]
            count += 1
        representative[i] = slot
    columns = table.shape[1] - 2 * BORDER
    for row in range(len(table)):
        for k in range(BORDER):
            table[row, k], table[row, BORDER + columns + k] = table[row, columns + k], table[row, BORDER + k]
    return kept[:count], representative


@kernel
def _cells(polar: Floats32, lowest: np.float32, rows_per_rad: np.float32, columns: int) -> Ints:
    azimuths, elevations = polar[0], polar[1]
    cells = np.empty(len(azimuths), np.int32)
    for i in range(len(azimuths)):
        row = np.int32((elevations[i] - lowest) * rows_per_rad + f32(BORDER + 0.5))
        # A quarter step, since drivers put beams on both the edges and the centres of even steps.
        column = np.int32(min((azimuths[i] + f32(math.pi)) * f32(columns / math.tau) + f32(0.25), f32(columns - 1)))
        cells[i] = row * np.int32(columns + 2 * BORDER) + column + BORDER
    return cells
