"""Geo-RVF's Table 3 in the simulator, and what the radar adds to speed. Every row is given the same samples.

python benchmarks/association.py [WORLDS]
"""

import sys
from collections import defaultdict
from contextlib import closing
from dataclasses import replace
from typing import get_args

from masthead.evaluation.roadstead import FIRST_UNSEEN_SEED, TruthRecorder
from masthead.evaluation.track_scores import TrackScorer
from masthead.evaluation.tracked import DURATION_S, SCORED_EVERY, roadstead_simulator
from masthead.perception.config import Association, PerceptionConfig
from masthead.perception.tracking import Tracker
from masthead.server import DaemonConfig
from masthead.server.session import Session


def run(seed, toolkit):
    simulator = roadstead_simulator(seed, camera=True)
    recorder, scoring_frames = TruthRecorder(simulator.world), defaultdict(list)
    whole, without_radar = Session(simulator.rig, toolkit), Session(simulator.rig, toolkit)
    trackers = {name: Tracker(toolkit.rans, PerceptionConfig(association=name)) for name in get_args(Association)}
    for number, frame in enumerate(simulator.frames(DURATION_S)):
        truth, given = recorder.truth(frame), whole.step(frame).tracker_input
        tracks = {"default, no radar": without_radar.step(replace(frame, radar_scans=())).scene.tracks}
        tracks |= {name: tracker.step(given).tracks for name, tracker in trackers.items()}
        for name, found in tracks.items() if number % SCORED_EVERY == 0 else ():
            scoring_frames[name].append(truth.against(found))
    return scoring_frames


def main():
    scorers = defaultdict(TrackScorer)
    with closing(DaemonConfig().open_toolkit()) as toolkit:
        for seed in range(FIRST_UNSEEN_SEED, FIRST_UNSEEN_SEED + int(sys.argv[1] if sys.argv[1:] else 3)):
            for name, scoring_frames in run(seed, toolkit).items():
                scorers[name].add_run(scoring_frames)
    for name, scorer in scorers.items():
        print(f"{name:18} {scorer.score()}")


if __name__ == "__main__":
    main()
