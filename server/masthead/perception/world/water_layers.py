"""What the watched water keeps for each cell."""

from typing import NamedTuple

from masthead.geometry import Bytes
from masthead.perception.world.raster import Layer, ticks

MEMORY = ticks(5.0)
"""How long a cell stays cleared outside the blind ring. A 16-line LiDAR's widest gap passes in that time at 1.5 m/s."""
UNSEEN_RUN = ticks(3.0)
"""How long a thing from hiding is taken to stay unseen. For longer, it would have to steer along the beams' gaps."""

# Flags beyond those of a Sight. They are of the cell's watcher: it keeps delivering, and its last scan was silent.
WATCHED, SILENT = 32, 64
TIMER_COUNT = 7


class WaterLayers(NamedTuple):
    """The first TIMER_COUNT are timers, in ticks."""

    cleared: Layer
    confirmed: Layer  # cleared by a sensor that was shown to see
    agreed: Layer  # A camera or radar finds nothing there.
    open: Layer  # cleared with all its neighbours, so that whatever hits it has moved there
    small_threat: Layer  # The smallest obstacle could be there.
    craft_threat: Layer  # A craft's centre could be there.
    drift_threat: Layer  # A thing can have drifted there, so a person's check of the ring does not hold.
    lost_threat: Bytes  # A thing that was seen to enter the blind ring could be there.
    views: Bytes
    watcher: Bytes  # the index of the sensor whose view that is, plus 1
    flags: Bytes  # those of the latest Sights, but HEADROOM lasts
    tilts: Bytes  # These two add up until the cell is cleared.
    evidence: Bytes
    from_silence: Bytes  # Some of that came from a sensor that was not shown to see.
