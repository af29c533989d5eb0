"""Which tracks a person should look at first."""

import math
from collections.abc import Iterable

import numpy as np

from masthead.messages import Track, TrackState

_CLOSE_M, _SOON_S = 15.0, 60.0


def threatens(track: Track) -> bool:
    """The closest approach is of a vessel's centre, and its bow may pass much nearer. A shore's is of its outline."""
    if (approach := track.closest_approach) is None or approach.time_s >= _SOON_S:
        return False
    reach_m = 0.0 if track.shore else float(np.hypot(*(track.outline_m - track.position_m).T).max(initial=0.0))
    return approach.distance_m - reach_m < _CLOSE_M


def by_risk(tracks: Iterable[Track]) -> list[Track]:
    """Those that are not tentative: threats, soonest first, and then the nearest."""

    def urgency(track: Track) -> tuple[float, float]:
        return track.closest_approach.time_s if track.closest_approach and threatens(track) else math.inf, track.range_m

    return sorted((track for track in tracks if track.state is not TrackState.TENTATIVE), key=urgency)
