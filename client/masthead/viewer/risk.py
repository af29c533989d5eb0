"""Ranks tracks by collision risk."""

import math
from collections.abc import Iterable

import numpy as np

from masthead.messages import Track, TrackState

_CLOSE_M, _SOON_S = 15.0, 60.0


def is_threat(track: Track) -> bool:
    """Whether the track will pass close, and soon.

    A vessel's closest approach is measured from its centre, and its bow may pass much nearer, so its size is allowed
    for. A shore's is already measured from its outline.
    """
    if (approach := track.closest_approach) is None or approach.time_s >= _SOON_S:
        return False
    reach_m = 0.0 if track.shore else float(np.hypot(*(track.outline_m - track.position_m).T).max(initial=0.0))
    return approach.distance_m - reach_m < _CLOSE_M


def by_risk(tracks: Iterable[Track]) -> list[Track]:
    """Sort the tracks that are not tentative: threats first, by time to closest approach, then the rest by range."""

    def urgency(track: Track) -> tuple[float, float]:
        return track.closest_approach.time_s if track.closest_approach and is_threat(track) else math.inf, track.range_m

    return sorted((track for track in tracks if track.state is not TrackState.TENTATIVE), key=urgency)
