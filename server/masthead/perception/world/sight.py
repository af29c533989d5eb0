"""What one sample shows of each cell of water, whichever sensor took it."""

from typing import NamedTuple

from masthead.geometry import Bytes
from masthead.perception.world.raster import Window

# A sensor's view of a cell. Where two sensors differ, the greater value counts.
OUT_OF_VIEW = 0
HIDDEN = 1  # behind something solid
BESIDE = 2  # partly hidden, or right in front of something
SHADED = 3  # behind something faint or remembered, so that it gains no evidence
BLIND_RING = 4
BETWEEN_BEAMS = 5
SEEN = 6

CERTAIN = 240
"""Evidence that adds up to this shows that a cell is empty."""
CRAFT_WIDTH_M = 1.5
OUTAGE_S = 0.75
"""A sensor that gives no sample for longer than this must start its watch again."""
ALL_TILTS = 0xFF
HEADROOM, UNDER_CONE, IN_RING, SURE, UNSHOWN = 1, 2, 4, 8, 16


class Sight(NamedTuple):
    """The arrays cover the window. All are 0 out of view, and `evidence` and `tilts` are 0 up to BESIDE."""

    window: Window
    views: Bytes
    evidence: Bytes
    """That the smallest obstacle is not there."""
    tilts: Bytes
    """A bit for each of eight errors of attitude: whether a beam would then have hit the smallest obstacle."""
    craft_evidence: Bytes
    """That the lowest craft is not there."""
    flags: Bytes
    """HEADROOM: nothing hangs there below the air draught. UNDER_CONE: something could, above the highest beam.
    IN_RING: it is in the blind ring, hidden or not. SURE: this sample alone shows it to be empty.
    UNSHOWN: nothing shows that the sensor sees this far.
    """
