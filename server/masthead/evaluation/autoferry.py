"""Scores tracks on Autoferry's ground truth: once a second, within 200 m of own ship, matched within 25 m."""

import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from masthead.evaluation.track_scores import ScoringFrame, confirmed
from masthead.geometry import Floats
from masthead.messages import InputError, Track

_MAX_RANGE_M, _MATCH_M = 200.0, 25.0

Report = tuple[float, Floats, Sequence[Track]]
"""A time in Unix seconds, own ship's position, and the tracks."""


def find_scenarios(folder: Path) -> list[Path]:
    """Find the detection files in one scenario's folder, or in a folder of scenarios."""
    return sorted([*folder.glob("*_detections.json"), *folder.glob("*/*_detections.json")])


def autoferry_scoring_frames(detections: Path, reports: Iterable[Report]) -> Iterator[ScoringFrame]:
    path = detections.with_name(detections.name.replace("_detections", "_groundTruth"))
    try:
        rows = [
            (v["targetID"], v["time"], *v["position"][1::-1]) for scan in json.loads(path.read_bytes()) for v in scan
        ]
        truth = np.array(sorted(rows), np.float64).reshape(-1, 4)
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(str(path), f"this is not an Autoferry *_groundTruth.json: {error!r}") from None
    vessels = [truth[truth[:, 0] == vessel, 1:].T for vessel in np.unique(truth[:, 0])]
    due_s = -np.inf
    for time_s, own_m, tracks in reports:
        if time_s < due_s:
            continue
        due_s = np.floor(time_s) + 1
        positions_m = np.array([[np.interp(time_s, times_s, axis) for axis in axes] for times_s, *axes in vessels])
        tracks = [track for track in confirmed(tracks) if np.linalg.norm(track.position_m - own_m) < _MAX_RANGE_M]
        track_positions_m = np.array([track.position_m for track in tracks]).reshape(-1, 2)
        counted = np.linalg.norm(positions_m - own_m, axis=1) < _MAX_RANGE_M
        near = (np.linalg.norm(positions_m[:, None] - track_positions_m, axis=2) < _MATCH_M) & counted[:, None]
        yield ScoringFrame(time_s, positions_m, None, counted, tracks, near)
