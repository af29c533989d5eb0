"""The bird's-eye grid, and a planner's queries on it."""

import math
from dataclasses import dataclass, field

import numpy as np

from masthead.geometry import Bytes, Flags, Floats

MAX_FREE = 24
MIN_OCCUPIED = 50
MAX_OCCUPIED = 100
UNKNOWN = 255

_BY_RANK = np.r_[:MIN_OCCUPIED, MAX_OCCUPIED + 1 : UNKNOWN + 1, MIN_OCCUPIED : MAX_OCCUPIED + 1].astype(np.uint8)
_RANKS = np.argsort(_BY_RANK).astype(np.uint8)


@dataclass(frozen=True, eq=False)
class Grid:
    """Cells (height, width), indexed [y, x]. The default grid is empty, so all in it is unknown."""

    origin_m: Floats = field(default_factory=lambda: np.zeros(2))
    resolution_m: float = 1.0
    cells: Bytes = field(default_factory=lambda: np.empty((0, 0), np.uint8))

    def value_at(self, x_m: float, y_m: float) -> int:
        """The cell at a point in world. Outside the grid it is UNKNOWN."""
        column = (x_m - self.origin_m[0]) / self.resolution_m
        row = (y_m - self.origin_m[1]) / self.resolution_m
        if not (0 <= row < self.cells.shape[0] and 0 <= column < self.cells.shape[1]):
            return UNKNOWN
        return int(self.cells[int(row), int(column)])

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

    def coarsened(self, factor: int) -> "Grid":
        """The grid with cells `factor` times as wide.

        Each takes the worst value that it covers. From the worst, they are: occupied, unknown, likely water, free.
        """
        height, width = (-(-size // factor) for size in self.cells.shape)
        ranks = np.full((height * factor, width * factor), _RANKS[UNKNOWN], np.uint8)
        ranks[: self.cells.shape[0], : self.cells.shape[1]] = _RANKS[self.cells]
        rows = ranks.reshape(height, factor, width * factor).max(axis=1)
        worst = np.maximum.reduce([rows[:, column::factor] for column in range(factor)])
        return Grid(self.origin_m, self.resolution_m * factor, _BY_RANK[worst])

    @property
    def free(self) -> Flags:
        return self.cells <= MAX_FREE

    @property
    def occupied(self) -> Flags:
        return (self.cells >= MIN_OCCUPIED) & (self.cells <= MAX_OCCUPIED)
