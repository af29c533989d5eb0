"""What the tracker takes for a vessel: how long, how wide and how fast."""

from masthead.jit import kernel_no_alloc

LONG_M = 12.0
"""A hull this long may show its motion at one end only."""
CRUISING_MPS = 0.7
"""Above this speed, a vessel's course is known well enough to say what else belongs to its hull."""

# A hull's beam is at most an allowance and a share of its length. The allowance is for what is measured.
TRACK_BEAM_M = 3.0
"""For a track's box. A wider one is a shore's, and holds water too."""
END_ON_BEAM_M = 4.0
"""For a vessel that shows only its end, or one side."""
UNCUT_BEAM_M = 8.0
"""For a LiDAR's whole object, before any cut. Its box may lie askew."""
_BEAM_PER_LENGTH = 1 / 6
SMALL_CRAFT_BEAM_SHARE = 0.35
"""Of its length. A boat's cabin or mast lies this far behind the side that is in view."""


@kernel_no_alloc
def max_beam_m(length_m: float, allowance_m: float) -> float:
    return allowance_m + _BEAM_PER_LENGTH * length_m


def max_row_width_m(length_m: float) -> float:
    """The same for a row of separate objects, which scatter about the hull's side."""
    return 2 + length_m / 5
