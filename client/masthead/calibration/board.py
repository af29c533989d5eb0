"""The chessboard, and the box in which to look for it."""

import re
from dataclasses import dataclass

import numpy as np

from masthead.geometry import Flags, Floats
from masthead.messages import InputError

CORNER_COUNTS = range(3, 41)
SQUARE_LIMITS_M = (0.01, 0.5)


@dataclass(frozen=True)
class Board:
    """A chessboard. Its frame is at the pattern's centre: x along a row, y along a column, z away from the viewer."""

    columns: int
    """Inner corners along a row: one fewer than the squares."""
    rows: int
    square_m: float

    def __post_init__(self) -> None:
        if self.columns not in CORNER_COUNTS or self.rows not in CORNER_COUNTS:
            limits = f"{CORNER_COUNTS[0]} to {CORNER_COUNTS[-1]}"
            raise InputError("corners", f"a board has {limits} inner corners each way, not {self.columns}x{self.rows}")
        least_m, most_m = SQUARE_LIMITS_M
        if not least_m <= self.square_m <= most_m:
            limits = f"{least_m * 1000:g} to {most_m * 1000:g} millimetres"
            raise InputError("square size", f"a square's side is {limits}, not {self.square_m * 1000:g}")

    @staticmethod
    def parse(corners: str, square_mm: float) -> "Board":
        found = re.fullmatch(r"\s*(\d{1,4})\s*[xX\u00d7,*]\s*(\d{1,4})\s*", corners)
        if found is None:
            raise InputError("corners", f"give the inner corners each way, such as 5x7, not {corners[:64]!r}")
        return Board(int(found[1]), int(found[2]), square_mm / 1000)

    @property
    def half_size_m(self) -> Floats:
        """Half the pattern's width and height (2,), out to the edge of the outer squares."""
        return np.array([(count + 1) * self.square_m / 2 for count in (self.columns, self.rows)])

    @property
    def corners_m(self) -> Floats:
        """The inner corners in the board's frame, (rows * columns, 3), row by row."""
        y, x = np.mgrid[: self.rows, : self.columns].reshape(2, -1)
        return np.column_stack([x - x.mean(), y - y.mean(), np.zeros(len(x))]) * self.square_m


@dataclass(frozen=True)
class Region:
    """A box in the scan's own axes."""

    min_m: tuple[float, ...]
    max_m: tuple[float, ...]

    @staticmethod
    def parse(text: str) -> "Region":
        try:
            numbers = [float(word) for word in text.replace(",", " ").split()]
        except ValueError:
            numbers = []
        if len(numbers) != 6 or not all(low < high for low, high in zip(numbers[::2], numbers[1::2], strict=True)):
            raise InputError("region", "give the least and most x, then y, then z in metres, such as 1,5,-3,3,-1,1")
        return Region(tuple(numbers[::2]), tuple(numbers[1::2]))

    def contains(self, points_m: Floats, margin_m: float = 0.0) -> Flags:
        inside = (points_m >= np.subtract(self.min_m, margin_m)) & (points_m <= np.add(self.max_m, margin_m))
        return np.asarray(inside.all(axis=-1))
