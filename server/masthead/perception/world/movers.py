"""Keeps the water under the tracks from being free, and finds the tracks that are shown to move."""

import math
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from masthead.geometry import Bytes, Flags, Floats
from masthead.messages import Track, TrackState
from masthead.perception.world.obstacle_layers import HAS_CLUTTER, REMEMBERED
from masthead.perception.world.raster import Layer, Raster, Stroke, grow
from masthead.perception.world.water import WatchedWater

# What covers a cell. The greatest counts.
TENTATIVE, SWEPT, MISSED = 1, 2, 3

_SCAN_S = 0.1  # A scan's stamp can be this much earlier than its returns.
_AT_REST_MPS, _UNDER_WAY_MPS = 0.1, 1.0
_HIDDEN_BEAM_SHARE, _MAX_HIDDEN_BEAM_M, _SPEED_ERROR = 0.2, 2.0, 0.1
_ORPHAN_S = 3.0  # the longest that the tracker keeps a target which a sensor misses in clear view
_MIN_ENTRIES, _MIN_TRAVEL_M, _STILL_AFTER_S = 3, 1.0, 2.0
_STANDING_SHARE = 0.8  # of the cells under a track that must be remembered ones
_VANISHED_S = 0.3
_BASIN_M = 8.0  # from its centre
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
        standing: Container[int],
        now_s: float,
        *,
        same_world: bool,
    ) -> Layer:
        """`standing` are the IDs of the tracks that the map shows to stand still, whatever their speed.

        A tracker that fails gives None and forgets its targets. They are still there, so they are carried on.
        """
        orphans = self._orphans + (self._last if tracks is None else [])
        self._orphans = [(track, then_s) for track, then_s in orphans if same_world and now_s - then_s < _ORPHAN_S]
        self._last = [(track, now_s) for track in tracks or () if track.state is not TrackState.TENTATIVE]
        strokes: list[Stroke] = []
        own_m = raster.origin_m + raster.side * raster.resolution_m / 2
        for track, then_s in self._orphans + [(track, now_s) for track in tracks or ()]:
            if not _is_shore_around(track, own_m):
                strokes += self._strokes(track, now_s - then_s, is_standing=track.id in standing)
        return raster.paint(strokes)

    def _strokes(self, track: Track, age_s: float, *, is_standing: bool) -> Iterator[Stroke]:
        is_tentative = track.state is TrackState.TENTATIVE
        value, is_missed = TENTATIVE if is_tentative else SWEPT, not is_tentative and (track.unseen_s > 0 or age_s > 0)
        speed_mps = 0.0 if is_standing else math.hypot(*track.velocity_mps.tolist())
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


def _is_shore_around(track: Track, own_m: Floats) -> bool:
    """Whether a large outline holds the own boat. It is then a convex line round a basin, and not a solid."""
    if math.dist(track.outline_m[0], track.position_m) < _BASIN_M:
        return False
    outline_m = (track.outline_m - own_m).astype(np.float32)
    return track.mmsi is None and cv2.pointPolygonTest(outline_m, (0, 0), measureDist=False) > 0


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
    """Tells the tracks that move from those that stand. A track's speed alone is no evidence."""

    def __init__(self) -> None:
        self.standing: set[int] = set()
        """The tracks that lie on remembered cells and have entered no open water. A wall's centre slides as the view
        of it changes, and that is not motion.
        """
        self._movers: dict[int, _Mover] = {}

    def update(
        self, raster: Raster, water: WatchedWater, states: Bytes, entered: Bytes, tracks: Sequence[Track], now_s: float
    ) -> Flags | None:
        """`entered` are the cells of open water that were hit. Returns those under a mover, if there is any."""
        seen = {t.id: t for t in tracks if t.state is not TrackState.TENTATIVE and t.unseen_s < _VANISHED_S}
        has_entries = bool(entered[water.window].any())
        self._weigh(raster, states, entered, tracks, now_s)
        self._movers = {k: m for k, m in self._movers.items() if k in seen and now_s - m.entered_s < _STILL_AFTER_S}
        for key, mover in self._movers.items():
            mover.track = seen[key]
        proven = [mover for mover in self._movers.values() if mover.is_proven]

        radius = math.ceil(_LOW_PARTS_M / raster.resolution_m)
        under = _under(raster, [mover.track for mover in proven]) if proven else None
        if has_entries or proven:
            water.threaten(grow((entered if under is None else entered | under)[water.window], radius) > 0)
        return None if under is None else (grow(under, 1) > 0) & (water.layers.open > 0)

    def _weigh(self, raster: Raster, states: Bytes, entered: Bytes, tracks: Sequence[Track], now_s: float) -> None:
        """Holds each track against the occupied cells under it."""
        # A small track goes last, so that it is not lost under a shore's outline.
        tracks = sorted(tracks, key=lambda track: -math.dist(track.outline_m[0], track.position_m))
        numbers = raster.paint([Stroke(track.outline_m, number) for number, track in enumerate(tracks, 1)])
        cells = np.flatnonzero(states > HAS_CLUTTER)
        occupied, remembered, entries = (
            np.bincount(numbers.take(cells), weights, len(tracks) + 1)[1:].tolist()
            for weights in (None, states.take(cells) >= REMEMBERED, entered.take(cells))
        )
        self.standing = set()
        for track, occupied_count, remembered_count, entry_count in zip(
            tracks, occupied, remembered, entries, strict=True
        ):
            if entry_count:
                mover = self._movers.setdefault(track.id, _Mover(track, track.position_m, now_s))
                mover.entries, mover.entered_s = mover.entries + 1, now_s
            elif remembered_count > _STANDING_SHARE * occupied_count and track.id not in self._movers:
                self.standing.add(track.id)


def _under(raster: Raster, tracks: list[Track]) -> Bytes:
    return raster.paint([Stroke(t.outline_m, 1, t.velocity_mps * _VANISHED_S) for t in tracks]).astype(np.uint8)
