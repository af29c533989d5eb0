"""The bird's-eye grid, and a planner's queries on it."""

import math
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from masthead.geometry import Bytes, Flags, Floats

MAX_FREE = 24
MIN_OCCUPIED = 50
MAX_OCCUPIED = 100
UNKNOWN = 255
NO_SENSOR = 255

_BY_RANK = np.r_[:MIN_OCCUPIED, MAX_OCCUPIED + 1 : UNKNOWN + 1, MIN_OCCUPIED : MAX_OCCUPIED + 1].astype(np.uint8)
_RANKS = np.argsort(_BY_RANK).astype(np.uint8)


class CellReason(IntEnum):
    """Why a cell has its value. scene.proto explains each."""

    SEEN = 1
    REMEMBERED = 2
    TRACK = 3
    UNCONFIRMED = 4
    OUT_OF_VIEW = 5
    HIDDEN = 6
    BLIND_RING = 7
    BETWEEN_BEAMS = 8
    REACHABLE = 9
    CLUTTER = 10


@dataclass(frozen=True, eq=False)
class Grid:
    """Cells (height, width), indexed [y, x]. The default grid is empty, so all in it is unknown."""

    origin_m: Floats = field(default_factory=lambda: np.zeros(2))
    resolution_m: float = 1.0
    cells: Bytes = field(default_factory=lambda: np.empty((0, 0), np.uint8))
    reasons: Bytes | None = None
    """With `Layer.REASONS`, each cell's CellReason."""
    sensors: Bytes | None = None
    """With `Layer.REASONS`, each cell's sensor as an index into `Scene.sensors`, or NO_SENSOR."""

    def value_at(self, x_m: float, y_m: float) -> int:
        """The cell at a point in world. Outside the grid it is UNKNOWN."""
        index = self._index(x_m, y_m)
        return UNKNOWN if index is None else int(self.cells[index])

    def reason_at(self, x_m: float, y_m: float) -> tuple[CellReason, int | None]:
        """Why the cell at a point has its value, and the index in `Scene.sensors` of the sensor concerned, if any."""
        if (index := self._index(x_m, y_m)) is None:
            return CellReason.OUT_OF_VIEW, None
        if self.reasons is None or self.sensors is None:
            raise ValueError("this grid has no reasons; ask for Layer.REASONS")
        return CellReason(self.reasons[index]), None if self.sensors[index] == NO_SENSOR else int(self.sensors[index])

    def is_free(self, x_m: float, y_m: float, radius_m: float = 0.0) -> bool:
        """Whether every cell within `radius_m` of a point is free. Unknown and likely water are not."""
        if not radius_m >= 0:
            raise ValueError(f"radius_m must be 0 or more, not {radius_m}")
        center = (np.array([x_m, y_m]) - self.origin_m) / self.resolution_m
        reach = radius_m / self.resolution_m
        if not (np.all(center - reach >= 0) and np.all(center + reach < self.cells.shape[::-1])):
            return False
        columns, rows = (np.arange(math.floor(c - reach), math.floor(c + reach) + 1) for c in center)
        dx = np.clip(center[0], columns, columns + 1) - center[0]
        dy = np.clip(center[1], rows, rows + 1) - center[1]
        touched = np.hypot(dx[None, :], dy[:, None]) <= reach
        return bool(np.all(self.cells[np.ix_(rows, columns)][touched] <= MAX_FREE))

    def is_occupied(self, x_m: float, y_m: float) -> bool:
        """Whether the cell at a point is occupied. False does not mean free: use `is_free` for that."""
        return MIN_OCCUPIED <= self.value_at(x_m, y_m) <= MAX_OCCUPIED

    def centers_m(self, flags: Flags) -> Floats:
        """The centres (n, 2) in world of the flagged cells, as in `grid.centers_m(grid.occupied)`."""
        rows, columns = np.divmod(np.flatnonzero(flags), max(flags.shape[1], 1))
        points_m: Floats = self.origin_m + (np.column_stack([columns, rows]) + 0.5) * self.resolution_m
        return points_m

    def coarsened(self, factor: int) -> "Grid":
        """The grid with cells `factor` times as wide.

        Each takes the worst cell that it covers. From the worst, they are: occupied, unknown, likely water, free.
        """
        ranks = _RANKS[self.cells]
        if self.reasons is None or self.sensors is None:
            return Grid(self.origin_m, self.resolution_m * factor, _BY_RANK[_block_max(ranks, factor, _RANKS[UNKNOWN])])
        # With the reason and the sensor packed below the rank, the worst cell brings its own.
        packed = ranks.astype(np.uint32) << 16 | self.reasons.astype(np.uint32) << 8 | self.sensors
        worst = _block_max(packed, factor, int(_RANKS[UNKNOWN]) << 16 | CellReason.OUT_OF_VIEW << 8 | NO_SENSOR)
        reasons, sensors = (worst >> 8).astype(np.uint8), worst.astype(np.uint8)
        return Grid(self.origin_m, self.resolution_m * factor, _BY_RANK[worst >> 16], reasons, sensors)

    @property
    def free(self) -> Flags:
        return self.cells <= MAX_FREE

    @property
    def occupied(self) -> Flags:
        return (self.cells >= MIN_OCCUPIED) & (self.cells <= MAX_OCCUPIED)

    def _index(self, x_m: float, y_m: float) -> tuple[int, int] | None:
        column = (x_m - self.origin_m[0]) / self.resolution_m
        row = (y_m - self.origin_m[1]) / self.resolution_m
        inside = 0 <= row < self.cells.shape[0] and 0 <= column < self.cells.shape[1]
        return (int(row), int(column)) if inside else None


def _block_max(values: NDArray[Any], factor: int, beyond: Any) -> NDArray[Any]:
    """The greatest value in each square of cells. Those past the edge count as `beyond`."""
    height, width = (-(-size // factor) for size in values.shape)
    padded = np.full((height * factor, width * factor), beyond, values.dtype)
    padded[: values.shape[0], : values.shape[1]] = values
    rows = padded.reshape(height, factor, width * factor).max(axis=1)
    greatest: NDArray[Any] = np.maximum.reduce([rows[:, column::factor] for column in range(factor)])
    return greatest
