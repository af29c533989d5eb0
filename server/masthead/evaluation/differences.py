"""Compares the scenes of a replay with those that were recorded."""

from collections import Counter

import numpy as np
from scipy.optimize import linear_sum_assignment

from masthead.messages import Grid, RiskLevel, Scene
from masthead.messages.codec import decode_scene
from masthead.messages.grid import UNKNOWN
from masthead.v1 import scene_pb2 as pb

_SAME_TRACK_M = 2.0


class Differences:
    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self.first_s: float | None = None
        """The time of the first scene that differs."""

    def add(self, recorded: pb.Scene, replayed: pb.Scene | None, time_s: float) -> None:
        """Identical means the same status, own ship, tracks and cells, bit for bit."""
        is_same = replayed is not None and _evidence(recorded) == _evidence(replayed)
        self.counts.update(scenes=1, identical=is_same)
        self.first_s = time_s if self.first_s is None and not is_same else self.first_s
        before = decode_scene(recorded)
        after = before if is_same else decode_scene(replayed) if replayed else Scene()
        self.counts.update(other_status=before.status is not after.status)
        self._add_tracks(before, after)
        self._add_cells(before.grid, after.grid)

    def lines(self) -> dict[str, str]:
        """A summary for a person, by heading."""
        counts = self.counts
        if not counts["scenes"]:
            return {"Compared": "no scene; none was recorded with its frame"}
        if self.first_s is None:
            return {"Compared": f"all {counts['scenes']} scenes have the recorded tracks and grid, exactly"}
        tracks, known = max(counts["tracks"], 1), max(counts["known_cells"], 1)
        return {
            "Compared": f"{counts['scenes'] - counts['identical']} of {counts['scenes']} scenes differ from the "
            f"recorded ones, the first at {self.first_s:.1f} s",
            "  Status": f"differs in {counts['other_status']} scenes",
            "  Tracks": f"{counts['matched_tracks'] / tracks:.1%} of the {counts['tracks']} recorded are within "
            f"{_SAME_TRACK_M:g} m of one in the replay, which adds {counts['added_tracks']}",
            "  Alarms": f"{counts['lost_alarms']} scenes lose theirs, and {counts['added_alarms']} gain one",
            "  Cells": f"{counts['other_cells'] / known:.2%} of the known ones change kind; "
            f"{counts['now_free']} occupied ones are now free, and {counts['now_occupied']} free ones are now occupied",
        }

    def _add_tracks(self, before: Scene, after: Scene) -> None:
        """By position, since a replay that starts in mid-voyage gives other IDs."""
        old_m, new_m = (
            np.array([complex(*t.position_m) for t in scene.tracks if not t.is_tentative]) for scene in (before, after)
        )
        is_near = np.abs(np.subtract.outer(old_m, new_m)) <= _SAME_TRACK_M
        matched = int(is_near[linear_sum_assignment(is_near, maximize=True)].sum())
        had, has = (any(track.risk.level is RiskLevel.ALARM for track in scene.tracks) for scene in (before, after))
        self.counts.update(tracks=len(old_m), matched_tracks=matched, added_tracks=len(new_m) - matched)
        self.counts.update(lost_alarms=had and not has, added_alarms=has and not had)

    def _add_cells(self, before: Grid, after: Grid) -> None:
        after = _on_cells_of(before, after)
        is_known = before.free | before.occupied | after.free | after.occupied
        self.counts.update(
            known_cells=int(is_known.sum()),
            other_cells=int(((before.free != after.free) | (before.occupied != after.occupied)).sum()),
            now_free=int((before.occupied & after.free).sum()),
            now_occupied=int((before.free & after.occupied).sum()),
        )


def _evidence(scene: pb.Scene) -> tuple[object, ...]:
    grid, tracks = scene.grid, [track.SerializeToString() for track in scene.tracks]
    return scene.status, scene.own_ship.SerializeToString(), tracks, grid.origin, grid.resolution_m, grid.cells


def _on_cells_of(model: Grid, grid: Grid) -> Grid:
    """`grid` at the middle of each of `model`'s cells. Another config can have another size or resolution."""
    indices = []
    for axis in (1, 0):
        middles_m = model.origin_m[axis] + (np.arange(model.cells.shape[1 - axis]) + 0.5) * model.resolution_m
        steps, count = (middles_m - grid.origin_m[axis]) // grid.resolution_m, grid.cells.shape[1 - axis]
        indices.append(np.where((steps >= 0) & (steps < count), steps, count).astype(int))
    cells = np.pad(grid.cells, (0, 1), constant_values=UNKNOWN)[np.ix_(*indices)]
    return Grid(model.origin_m, model.resolution_m, cells)
