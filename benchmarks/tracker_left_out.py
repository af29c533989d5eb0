"""Chooses `confirming_detections` on five of Autoferry's scenarios, and scores it on the sixth, for each in turn."""

from pathlib import Path

from masthead.engines.ran_file import load_rans
from masthead.evaluation.autoferry import autoferry_scoring_frames, find_scenarios
from masthead.evaluation.track_scores import TrackScorer
from masthead.messages import Source
from masthead.perception import PerceptionConfig
from masthead.perception.tracking import Tracker
from masthead.recordings import open_recording
from masthead.server.session import Session

SCENARIOS = find_scenarios(Path(__file__).parents[2] / "shared/data/autoferry")
VALUES = (1.3, 1.9, 2.5, 3.1, 3.8)


def runs_of(scenario):
    """Its scoring frames for each value."""
    takes = list(open_recording(scenario).takes)
    session = Session(takes[0].rig, source=Source.REPLAY)
    outputs = [
        (output.scene.stamp_ns / 1e9, output.tracker_input) for output in map(session.step, (t.frame for t in takes))
    ]
    runs = {}
    for value in VALUES:
        tracker = Tracker(load_rans(), PerceptionConfig(confirming_detections=value))
        reports = ((s, given.motion.own_ship.position_m, tracker.step(given).tracks) for s, given in outputs if given)
        runs[value] = list(autoferry_scoring_frames(scenario, reports))
    return runs


def score(runs):
    scorer = TrackScorer()
    for run in runs:
        scorer.add_run(run)
    return scorer.score()


def show(title, found):
    print(
        f"{title:32} MOTA {found.mota:.3f}  IDF1 {found.idf1:.3f}  {found.time_to_confirm_s:.1f} s to confirm  "
        f"{found.false_tracks_per_hour:.0f} false tracks an hour"
    )


def main():
    runs = [runs_of(scenario) for scenario in SCENARIOS]
    for value in VALUES:
        show(f"{value} on all six", score(each[value] for each in runs))
    chosen = []
    for left_out in runs:
        scores = {value: score(each[value] for each in runs if each is not left_out) for value in VALUES}
        chosen.append(max(scores, key=lambda value: scores[value].mota + scores[value].idf1))
    show(f"left out, with {chosen}", score(each[value] for each, value in zip(runs, chosen, strict=True)))


if __name__ == "__main__":
    main()
