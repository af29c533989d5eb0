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
class ScoringFrame:
    """The ground truth and the tracks at one time. Each row is the same target throughout a run."""

    time_s: float
    positions_m: Floats
    velocities_mps: Floats | None
    counted: Flags
    """A track on a target that is not counted is neither right nor wrong."""
    tracks: Sequence[Track]
    near: Flags
    """(targets, tracks): close enough to be matched."""
    with_radar: Flags | None = None
    """Whether each target is in the radar's field of view, whether or not the boat has a radar."""


@dataclass(frozen=True)
class TrackScore:
    targets: int
    mota: float
    idf1: float
    switches: int
    fragmentations: int
    time_to_confirm_s: float | None
    """The median time from when a target first counts until a track matches it."""
    false_tracks_per_hour: float
    speed_rmse_mps: float | None
    speed_rmse_in_radar_sector_mps: float | None
    position_in_95: float | None
    """The share of errors that lie inside the track's own 95% ellipse."""
    velocity_in_95: float | None


def confirmed(tracks: Sequence[Track]) -> list[Track]:
    """Return the tracks that are not tentative, including those that are coasting."""
    return [track for track in tracks if track.state is not TrackState.TENTATIVE]


class TrackScorer:
    def __init__(self) -> None:
        self._runs: list[motmetrics.MOTAccumulator] = []
        self._delays_s: list[float] = []
        self._errors: list[tuple[float, float, float, bool]] = []
        self._false_tracks, self._seconds = 0, 0.0

    def add_run(self, frames: Sequence[ScoringFrame]) -> None:
        run = motmetrics.MOTAccumulator()
        first_s: dict[int, float] = {}
        near_a_target: dict[int, list[bool]] = {}
        for index, frame in enumerate(frames):
            targets = np.flatnonzero(frame.counted)
            columns = np.flatnonzero(~_ignored_tracks(frame)).tolist()
            track_positions_m = np.array([frame.tracks[column].position_m for column in columns]).reshape(-1, 2)
            apart_m = np.linalg.norm(frame.positions_m[targets, None] - track_positions_m, axis=2)
            ids = [frame.tracks[column].id for column in columns]
            run.update(targets, ids, np.where(frame.near[targets][:, columns], apart_m, np.nan), index)
            first_s = dict.fromkeys(targets.tolist(), frame.time_s) | first_s
            for track, near in zip(frame.tracks, frame.near.sum(axis=0).tolist(), strict=True):
                near_a_target.setdefault(track.id, []).append(near > 0)
        events = run.mot_events
        matches = events[events.Type.isin(["MATCH", "SWITCH"])]
        for (index, _), target, track_id in zip(matches.index, matches.OId.astype(int), matches.HId, strict=True):
            frame = frames[index]
            if target in first_s:
                self._delays_s.append(frame.time_s - first_s.pop(target))
            self._note_errors(frame, target, next(track for track in frame.tracks if track.id == track_id))
        self._runs.append(run)
        self._false_tracks += sum(2 * sum(near) < len(near) for near in near_a_target.values())
        self._seconds += frames[-1].time_s - frames[0].time_s

    def _note_errors(self, frame: ScoringFrame, target: int, track: Track) -> None:
        if frame.velocities_mps is None:
            return
        velocity_mps = frame.velocities_mps[target]
        offset_m, velocity_error_mps = track.position_m - frame.positions_m[target], track.velocity_mps - velocity_mps
        self._errors.append(
            (
                math.hypot(*track.velocity_mps) - math.hypot(*velocity_mps),
                offset_m @ np.linalg.solve(track.covariance[:2, :2], offset_m),
                velocity_error_mps @ np.linalg.solve(track.covariance[2:, 2:], velocity_error_mps),
                frame.with_radar is not None and frame.with_radar[target],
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


def _ignored_tracks(frame: ScoringFrame) -> Flags:
    """Flag the tracks that are near only targets that do not count."""
    return np.asarray(frame.near[~frame.counted].any(axis=0) & ~frame.near[frame.counted].any(axis=0))
