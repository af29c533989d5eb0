"""Keeps the water under the tracks from being free, and finds the tracks that are shown to move."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from masthead.geometry import Bytes, Flags, Floats
from masthead.messages import Track, TrackState
from masthead.perception.world.painting import Stroke, paint
from masthead.perception.world.raster import Layer, Raster, grow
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
        self._last: tuple[Sequence[Track], float] = (), 0.0  # with the time of their report
        self._orphans: list[tuple[Track, float]] = []

    def draw(self, raster: Raster, tracks: Sequence[Track] | None, now_s: float, *, same_world: bool) -> Layer:
        """A tracker that fails gives None and forgets its targets. They are still there, so they are carried on."""
        if tracks is None:
            self._orphans += [(each, self._last[1]) for each in self._last[0] if each.state is not TrackState.TENTATIVE]
        self._orphans = [(each, then_s) for each, then_s in self._orphans if same_world and now_s - then_s < _ORPHAN_S]
        self._last = tracks or (), now_s
        strokes = [stroke for track, then_s in self._orphans for stroke in self._strokes(track, now_s - then_s)]
        for track in tracks or ():
            strokes += self._strokes(track, 0.0)
        return paint(raster, strokes)

    def _strokes(self, track: Track, age_s: float) -> list[Stroke]:
        is_tentative, outline_m = track.state is TrackState.TENTATIVE, track.outline_m
        value, is_missed = TENTATIVE if is_tentative else SWEPT, not is_tentative and (track.unseen_s > 0 or age_s > 0)
        velocity_mps = complex(*track.velocity_mps.tolist())
        if (speed_mps := abs(velocity_mps)) < _AT_REST_MPS:
            return [Stroke(outline_m, MISSED if is_missed else value)]
        run_m, scan_m, valid_m = velocity_mps * age_s, velocity_mps * _SCAN_S, velocity_mps * self._valid_for_s
        strokes = [Stroke(outline_m, value, run_m - scan_m, valid_m + 2 * scan_m)]
        if is_missed:
            strokes.append(Stroke(outline_m, MISSED, run_m))
        if speed_mps > _UNDER_WAY_MPS and not is_tentative:
            # An outline has only the side that is in view, and a speed can be a tenth off.
            margin_m = min(_HIDDEN_BEAM_SHARE * _length_m(track), _MAX_HIDDEN_BEAM_M) + _SPEED_ERROR * abs(valid_m)
            ahead_m = velocity_mps * (margin_m / speed_mps)  # so that its wake is not widened too
            strokes.append(Stroke(outline_m, value, run_m + ahead_m, valid_m, margin_m))
        return strokes


def _length_m(track: Track) -> float:
    return 2 * math.dist(track.outline_m[0].tolist(), track.position_m.tolist())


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
        """`entered` are the cells of open water that were hit. Returns those under a mover, if there is any.

        Both cover the water's window.
        """
        if has_entries := bool(entered.any()):
            self._count_entries(raster, water, entered, tracks, now_s)
        elif not self._movers:
            return None
        seen = {t.id: t for t in tracks if t.state is not TrackState.TENTATIVE and t.unseen_s < _VANISHED_S}
        self._movers = {k: m for k, m in self._movers.items() if k in seen and now_s - m.entered_s < _STILL_AFTER_S}
        for key, mover in self._movers.items():
            mover.track = seen[key]

        radius = math.ceil(_LOW_PARTS_M / raster.resolution_m)
        if not (proven := [mover.track for mover in self._movers.values() if mover.is_proven]):
            if has_entries:
                water.threaten(grow(entered, radius) > 0)
            return None
        paths = [Stroke(each.outline_m, sweep_m=complex(*each.velocity_mps.tolist()) * _VANISHED_S) for each in proven]
        under = paint(raster, paths).astype(np.uint8)
        water.threaten(grow(entered | under[water.window], radius) > 0)
        return (grow(under, 1)[water.window] > 0) & (water.layers.open > 0)

    def _count_entries(
        self, raster: Raster, water: WatchedWater, entered: Bytes, tracks: Sequence[Track], now_s: float
    ) -> None:
        # A small track goes last, so that it is not lost under a large one.
        moving = sorted((track for track in tracks if any(track.velocity_mps.tolist())), key=_length_m, reverse=True)
        numbers = paint(raster, [Stroke(track.outline_m, number) for number, track in enumerate(moving, 1)])
        for number in set(numbers[water.window][entered > 0].tolist()) - {0}:
            track = moving[number - 1]
            mover = self._movers.setdefault(track.id, _Mover(track, track.position_m, now_s))
            mover.entries, mover.entered_s = mover.entries + 1, now_s
