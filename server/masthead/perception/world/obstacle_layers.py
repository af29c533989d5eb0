"""What the map of obstacles keeps for each cell."""

from typing import NamedTuple

from masthead.perception.world.raster import Layer

# What hit a cell in this frame. A passing hit is one that its sensor could never take back.
# One that is awash is faint and no higher than foam, so it is most likely the water itself.
CLUTTER, PASSING, AWASH, FAINT, SOLID = 1, 2, 3, 4, 5
# What a cell holds.
HAS_CLUTTER, IN_SIGHT, REMEMBERED = 1, 2, 4

REMEMBERED_SCORE = 15  # At 10 Hz, a faint thing must outlast a wave's crest, which lives 1.5 s.
MIN_MISSES = 6
ZERO_CM = 15_000  # added to heights, so that 0 means none
FOAM_M = 0.25


class ObstacleLayers(NamedTuple):
    """Flat views of the map's layers. Timers are in ticks."""

    life: Layer  # until the cell is dropped, if it is not remembered; 0 in an empty cell
    in_sight: Layer
    clutter: Layer
    score: Layer
    misses: Layer  # evidence of absence since the last hit
    low: Layer  # The thing reaches at least this far down, and this far up, in centimetres.
    high: Layer
    sensor: Layer
