"""Which tracks a person should look at first."""

import math
from collections.abc import Iterable

from masthead.messages import Track, TrackState

_CLOSE_M, _SOON_S = 15.0, 60.0


def threatens(track: Track) -> bool:
    approach = track.closest_approach
    return approach is not None and approach.distance_m < _CLOSE_M and approach.time_s < _SOON_S


def by_risk(tracks: Iterable[Track]) -> list[Track]:
    """Those that are not tentative: threats, soonest first, and then the nearest."""

    def urgency(track: Track) -> tuple[float, float]:
        return track.closest_approach.time_s if track.closest_approach and threatens(track) else math.inf, track.range_m

    return sorted((track for track in tracks if track.state is not TrackState.TENTATIVE), key=urgency)
