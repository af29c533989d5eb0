import json
from types import SimpleNamespace

import numpy as np
import pytest

from masthead.evaluation.track_scores import ScoringFrame, TrackScorer
from tests.support import masthead


def run(ids, ghost=False):
    """A target at 2 m/s for 10 s, and a shore that does not count. Its track has these IDs and reads 2.3 m/s."""
    for time_s, track_id in enumerate(ids):
        places = {track_id: 0.0, 50: 100.0, 60 if ghost else None: 50.0}
        tracks = [
            SimpleNamespace(
                id=key, position_m=np.array([x_m, 1]), velocity_mps=np.array([2.3, 0]), covariance=np.eye(4)
            )
            for key, x_m in places.items()
            if key
        ]
        truth_m = np.array([[0.0, 0], [100, 0]])
        near = np.abs(truth_m[:, :1] - [track.position_m[0] for track in tracks]) < 2
        yield ScoringFrame(time_s, truth_m, np.array([[2.0, 0], [0, 0]]), np.array([True, False]), tracks, near)


def test_figures_worked_by_hand():
    scorer = TrackScorer()
    for _ in range(6):
        scorer.add_run(list(run([1] * 11)))
    scorer.add_run(list(run([0, 0, 1, 1, 1, 1, 0, 2, 2, 2, 2], ghost=True)))
    score = scorer.score()
    assert (score.targets, score.switches, score.fragmentations) == (7, 1, 1)
    assert score.mota == pytest.approx(1 - (3 + 11 + 1) / 77)
    assert score.idf1 == pytest.approx(2 * 70 / (77 + 85))
    assert (score.speed_rmse_mps, score.false_tracks_per_hour, score.position_in_95) == pytest.approx(
        (0.3, 3600 / 70, 1)
    )


def test_autoferry_is_tracked_better_than_by_a_textbook_tracker(data, tmp_path):
    result = masthead("evaluate", data / "autoferry", "--out", tmp_path / "figures.json")
    assert result.returncode == 0, result.stderr
    figures = json.loads((tmp_path / "figures.json").read_text())
    assert figures["targets"] == 12 and figures["mota"] >= 0.65 and figures["idf1"] >= 0.82


def test_the_simulated_roadstead(tmp_path):
    result = masthead(
        "evaluate", "--tracks", "--frames", 60, "--seed", 400_000, "--model", "none", "--out", tmp_path / "figures.json"
    )
    assert "Speed RMSE" in result.stdout, result.stderr
    figures = json.loads((tmp_path / "figures.json").read_text())
    assert figures["targets"] > 40 and figures["mota"] > 0.7 and figures["position_in_95"] > 0.9
