"""Keeps the water under the tracks from being free, and finds the tracks that are shown to move."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from masthead.geometry import Bytes, Flags, Floats
from masthead.messages import Track, TrackState
from masthead.perception.world.raster import Layer, Raster, Stroke, grow
from masthead.perception.world.water import WatchedWater

# What covers a cell. The greatest counts.
TENTATIVE, SWEPT, MISSED = 1, 2, 3

_SCAN_S = 0.1  # A scan's stamp can be this much earlier than its returns.
_AT_REST_MPS, _UNDER_WAY_MPS = 0.1, 1.0
_HIDDEN_BEAM_SHARE, _MAX_HIDDEN_BEAM_M, _SPEED_ERROR = 0.2, 2.0, 0.1
_ORPHAN_S = 3.0  # the longest that the tracker keeps a target which a sensor misses in clear view
_MIN_ENTRIES, _MIN_TRAVEL_M, _STILL_AFTER_S = 3, 1.0, 2.0
_VANISHED_S = 0.3
_LOW_PARTS_M = 3.0  # how far a hull reaches beyond its cabin


class TrackCover:
    """Draws where each track is, and where it will be while the scene is valid."""

    def __init__(self, valid_for_s: float) -> None:
        self._valid_for_s = valid_for_s
        self._last: list[tuple[Track, float]] = []  # each with the time of its report
        self._orphans: list[tuple[Track, float]] = []

    def draw(
        self,
        raster: Raster,
        tracks: Sequence[Track] | None,
        now_s: float,
        *,
        same_world: bool,
    ) -> Layer:
        """A tracker that fails gives None and forgets its targets. They are still there, so they are carried on."""
        orphans = self._orphans + (self._last if tracks is None else [])
        self._orphans = [(track, then_s) for track, then_s in orphans if same_world and now_s - then_s < _ORPHAN_S]
        self._last = [(track, now_s) for track in tracks or () if track.state is not TrackState.TENTATIVE]
        strokes: list[Stroke] = []
        for track, then_s in self._orphans + [(track, now_s) for track in tracks or ()]:
            strokes += self._strokes(track, now_s - then_s)
        return raster.paint(strokes)

    def _strokes(self, track: Track, age_s: float) -> Iterator[Stroke]:
        is_tentative = track.state is TrackState.TENTATIVE
        value, is_missed = TENTATIVE if is_tentative else SWEPT, not is_tentative and (track.unseen_s > 0 or age_s > 0)
        speed_mps = math.hypot(*track.velocity_mps.tolist())
        if speed_mps < _AT_REST_MPS:
            yield Stroke(track.outline_m, MISSED if is_missed else value)
            return
        outline_m, velocity_mps = track.outline_m + track.velocity_mps * age_s, track.velocity_mps
        yield Stroke(outline_m - velocity_mps * _SCAN_S, value, velocity_mps * (self._valid_for_s + 2 * _SCAN_S))
        if is_missed:
            yield Stroke(outline_m, MISSED)
        if speed_mps > _UNDER_WAY_MPS and not is_tentative:
            # An outline has only the side that is in view, and a speed can be a tenth off.
            length_m = 2 * math.dist(track.outline_m[0], track.position_m)
            margin_m = (
                min(_HIDDEN_BEAM_SHARE * length_m, _MAX_HIDDEN_BEAM_M) + _SPEED_ERROR * speed_mps * self._valid_for_s
            )
            ahead_m = velocity_mps * (margin_m / speed_mps)  # so that its wake is not widened too
            yield Stroke(outline_m + ahead_m, value, velocity_mps * self._valid_for_s, margin_m)


@dataclass
class _Mover:
    """A track that has entered water which was seen empty."""

    track: Track
    first_m: Floats
    entered_s: float
    entries: int = 0

    @property
    def is_proven(self) -> bool:
        return self.entries >= _MIN_ENTRIES and math.dist(self.track.position_m, self.first_m) > _MIN_TRAVEL_M


class Movers:
    """Finds the moving tracks that enter open water. The map does not remember them."""

    def __init__(self) -> None:
        self._movers: dict[int, _Mover] = {}

    def update(
        self, raster: Raster, water: WatchedWater, entered: Bytes, tracks: Sequence[Track], now_s: float
    ) -> Flags | None:
        """`entered` are the cells of open water that were hit. Returns those under a mover, if there is any."""
        seen = {t.id: t for t in tracks if t.state is not TrackState.TENTATIVE and t.unseen_s < _VANISHED_S}
        has_entries = bool(entered[water.window].any())
        if has_entries:
            self._count_entries(raster, entered, tracks, now_s)
        self._movers = {k: m for k, m in self._movers.items() if k in seen and now_s - m.entered_s < _STILL_AFTER_S}
        for key, mover in self._movers.items():
            mover.track = seen[key]
        proven = [mover for mover in self._movers.values() if mover.is_proven]

        radius = math.ceil(_LOW_PARTS_M / raster.resolution_m)
        under = _under(raster, [mover.track for mover in proven]) if proven else None
        if has_entries or proven:
            water.threaten(grow((entered if under is None else entered | under)[water.window], radius) > 0)
        return None if under is None else (grow(under, 1) > 0) & (water.layers.open > 0)

    def _count_entries(self, raster: Raster, entered: Bytes, tracks: Sequence[Track], now_s: float) -> None:
        moving = [track for track in tracks if track.velocity_mps.any()]
        # A small track goes last, so that it is not lost under a large one.
        moving.sort(key=lambda track: -math.dist(track.outline_m[0], track.position_m))
        numbers = raster.paint([Stroke(track.outline_m, number) for number, track in enumerate(moving, 1)])
        for number in set(numbers[entered > 0].tolist()) - {0}:
            track = moving[number - 1]
            mover = self._movers.setdefault(track.id, _Mover(track, track.position_m, now_s))
            mover.entries, mover.entered_s = mover.entries + 1, now_s


def _under(raster: Raster, tracks: list[Track]) -> Bytes:
    return raster.paint([Stroke(t.outline_m, 1, t.velocity_mps * _VANISHED_S) for t in tracks]).astype(np.uint8)
