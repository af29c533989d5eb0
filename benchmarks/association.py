"""Geo-RVF's Table 3 in the simulator, and what the radar adds to speed. Every row is given the same samples.

python benchmarks/association.py [WORLDS]
"""

import sys
from collections import defaultdict
from contextlib import closing
from dataclasses import replace
from typing import get_args

from masthead.evaluation.roadstead import FIRST_UNSEEN_SEED, Witness
from masthead.evaluation.track_scores import TrackScorer
from masthead.evaluation.tracked import DURATION_S, SCORED_EVERY, roadstead_simulator
from masthead.perception.config import Association
from masthead.perception.tracking import Tracker, report_tracks
from masthead.server import DaemonConfig
from masthead.server.admission import Admission


def run(seed, toolkit):
    simulator = roadstead_simulator(seed, camera=True)
    witness, admission, moments = Witness(simulator.world), Admission(simulator.rig), defaultdict(list)
    whole, without_radar = toolkit.pipeline(simulator.rig), toolkit.pipeline(simulator.rig)
    trackers = {name: Tracker(whole.tracker.period_s, toolkit.rans, name) for name in get_args(Association)}
    for number, frame in enumerate(simulator.frames(DURATION_S)):
        truth = witness.truth(frame)
        frame = admission.admit_all(frame)
        own, news = whole.step(frame).own_ship, whole.tracker.last_round
        tracks = {"default, no radar": without_radar.step(replace(frame, radar_scans=())).tracks}
        for name, tracker in trackers.items():
            tracker.step(news)
            tracks[name] = report_tracks(tracker.targets, news.time_s, own, north_up=True)
        for name, found in tracks.items() if number % SCORED_EVERY == 0 else ():
            moments[name].append(truth.against(found))
    return moments


def main():
    scorers = defaultdict(TrackScorer)
    with closing(DaemonConfig().open_toolkit()) as toolkit:
        for seed in range(FIRST_UNSEEN_SEED, FIRST_UNSEEN_SEED + int(sys.argv[1] if sys.argv[1:] else 3)):
            for name, moments in run(seed, toolkit).items():
                scorers[name].add_run(moments)
    for name, scorer in scorers.items():
        print(f"{name:18} {scorer.score()}")


if __name__ == "__main__":
    main()
