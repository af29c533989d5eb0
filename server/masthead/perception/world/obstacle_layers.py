"""What the map of obstacles keeps for each cell."""

from typing import Any, NamedTuple

import numpy as np

from masthead.geometry import Bytes, Ints

# What hit a cell in this frame. A passing hit is one that its sensor could never take back.
# One that is awash is faint and no higher than foam, so it is most likely the water itself.
CLUTTER, PASSING, AWASH, FAINT, SOLID = 1, 2, 3, 4, 5
# What a cell holds.
HAS_CLUTTER, IN_SIGHT, REMEMBERED = 1, 2, 4

REMEMBERED_SCORE = 15  # At 10 Hz, a faint thing must outlast a wave's crest, which lives 1.5 s.
MIN_MISSES = 6
ZERO_CM = 15_000  # added to heights, so that 0 means none
FOAM_M = 0.25

CELL = np.dtype(
    [
        ("life", np.int16),  # until the cell is dropped, if it is not remembered; 0 in an empty cell
        ("in_sight", np.int16),
        ("clutter", np.int16),
        ("score", np.int16),
        ("misses", np.int16),  # evidence of absence since the last hit
        ("low", np.int16),  # The thing reaches at least this far down, and this far up, in centimetres.
        ("high", np.int16),
        ("sensor", np.int16),
    ]
)
"""The first three are timers, in ticks. Few cells are in use, so each keeps its values together in memory."""


class ObstacleLayers(NamedTuple):
    """The map as the kernels take it. Cells are numbered row by row."""

    cells: Any  # of CELL
    hits: Bytes
    live: Ints
    """The numbers of the cells whose life is not 0, in no order. It has room for all cells."""
    live_count: Ints  # (1,)
    side: int
