"""Scores tracks against truth. py-motmetrics gives the CLEAR and identity figures."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import motmetrics
import numpy as np

from masthead.geometry import Flags, Floats
from masthead.messages import Track, TrackState

_CHI2_95 = 5.991  # with 2 degrees of freedom


@dataclass(frozen=True, eq=False)
class Moment:
    """The truth at one time. Each row is one target, and is the same target at every time of a run."""

    time_s: float
    positions_m: Floats
    velocities_mps: Floats | None
    counted: Flags
    """A track on a target that is not counted is neither right nor wrong."""
    tracks: Sequence[Track]
    near: Flags
    """(targets, tracks): close enough to be matched."""
    with_radar: Flags | None = None
    """The target lies where the boat's radar looks, if it has one fitted."""


@dataclass(frozen=True)
class TrackScore:
    targets: int
    mota: float
    idf1: float
    switches: int
    fragmentations: int
    time_to_confirm_s: float | None
    """The median, from when a target first counts."""
    false_tracks_per_hour: float
    speed_rmse_mps: float | None
    speed_rmse_in_radar_sector_mps: float | None
    position_in_95: float | None
    """The share of errors that lie inside the track's own 95% ellipse."""
    velocity_in_95: float | None


def firm(tracks: Sequence[Track]) -> list[Track]:
    return [track for track in tracks if track.state is not TrackState.TENTATIVE]


class TrackScorer:
    def __init__(self) -> None:
        self._runs: list[motmetrics.MOTAccumulator] = []
        self._delays_s: list[float] = []
        self._errors: list[tuple[float, float, float, bool]] = []
        self._false_tracks, self._seconds = 0, 0.0

    def add_run(self, moments: Sequence[Moment]) -> None:
        run = motmetrics.MOTAccumulator()
        first_s: dict[int, float] = {}
        on_something: dict[int, list[bool]] = {}
        for frame, moment in enumerate(moments):
            targets = np.flatnonzero(moment.counted)
            columns = np.flatnonzero(~_excused(moment)).tolist()
            places_m = np.array([moment.tracks[column].position_m for column in columns]).reshape(-1, 2)
            apart_m = np.linalg.norm(moment.positions_m[targets, None] - places_m, axis=2)
            ids = [moment.tracks[column].id for column in columns]
            run.update(targets, ids, np.where(moment.near[targets][:, columns], apart_m, np.nan), frame)
            first_s = dict.fromkeys(targets.tolist(), moment.time_s) | first_s
            for track, near in zip(moment.tracks, moment.near.sum(axis=0).tolist(), strict=True):
                on_something.setdefault(track.id, []).append(near > 0)
        events = run.mot_events
        matches = events[events.Type.isin(["MATCH", "SWITCH"])]
        for (frame, _), target, track_id in zip(matches.index, matches.OId.astype(int), matches.HId, strict=True):
            moment = moments[frame]
            if target in first_s:
                self._delays_s.append(moment.time_s - first_s.pop(target))
            self._note_errors(moment, target, next(track for track in moment.tracks if track.id == track_id))
        self._runs.append(run)
        self._false_tracks += sum(2 * sum(near) < len(near) for near in on_something.values())
        self._seconds += moments[-1].time_s - moments[0].time_s

    def _note_errors(self, moment: Moment, target: int, track: Track) -> None:
        if moment.velocities_mps is None:
            return
        velocity_mps = moment.velocities_mps[target]
        offset_m, slip_mps = track.position_m - moment.positions_m[target], track.velocity_mps - velocity_mps
        self._errors.append(
            (
                math.hypot(*track.velocity_mps) - math.hypot(*velocity_mps),
                offset_m @ np.linalg.solve(track.covariance[:2, :2], offset_m),
                slip_mps @ np.linalg.solve(track.covariance[2:, 2:], slip_mps),
                moment.with_radar is not None and moment.with_radar[target],
            )
        )

    def score(self) -> TrackScore:
        names = ["num_unique_objects", "mota", "idf1", "num_switches", "num_fragmentations"]
        overall = motmetrics.metrics.create().compute_many(self._runs, metrics=names, generate_overall=True).iloc[-1]
        speed_mps, position, velocity, in_sector = np.reshape(self._errors, (-1, 4)).T

        def mean(values: Floats | Flags, power: float = 1.0) -> float | None:
            return float(values.mean() ** power) if len(values) else None

        return TrackScore(
            targets=int(overall.num_unique_objects),
            mota=float(overall.mota),
            idf1=float(overall.idf1),
            switches=int(overall.num_switches),
            fragmentations=int(overall.num_fragmentations),
            time_to_confirm_s=float(np.median(self._delays_s)) if self._delays_s else None,
            false_tracks_per_hour=float(3600 * self._false_tracks / max(self._seconds, 1.0)),
            speed_rmse_mps=mean(speed_mps**2, 0.5),
            speed_rmse_in_radar_sector_mps=mean(speed_mps[in_sector > 0] ** 2, 0.5),
            position_in_95=mean(position < _CHI2_95),
            velocity_in_95=mean(velocity < _CHI2_95),
        )


def _excused(moment: Moment) -> Flags:
    return np.asarray(moment.near[~moment.counted].any(axis=0) & ~moment.near[moment.counted].any(axis=0))
