"""Our tracker beside Stone Soup's nearest-neighbour Kalman tracker: on Autoferry, and for speed.

python benchmarks/tracker_vs_stonesoup.py [AUTOFERRY]
"""

import statistics
import sys
import time
from datetime import datetime, timedelta
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from stonesoup.dataassociator.neighbour import GNNWith2DAssignment
from stonesoup.deleter.time import UpdateTimeDeleter
from stonesoup.hypothesiser.distance import DistanceHypothesiser
from stonesoup.initiator.simple import MultiMeasurementInitiator
from stonesoup.measures import Mahalanobis
from stonesoup.models.measurement.linear import LinearGaussian
from stonesoup.models.transition.linear import CombinedLinearGaussianTransitionModel, ConstantVelocity
from stonesoup.predictor.kalman import KalmanPredictor
from stonesoup.tracker.simple import MultiTargetTracker
from stonesoup.types.detection import Detection
from stonesoup.types.state import GaussianState
from stonesoup.updater.kalman import KalmanUpdater

from masthead.engines.ran_file import load_rans
from masthead.evaluation.autoferry import autoferry_scoring_frames, find_scenarios
from masthead.evaluation.track_scores import TrackScorer
from masthead.evaluation.tracked import autoferry_run
from masthead.messages import ContactScan, Frame, Rig, TrackState
from masthead.perception import PerceptionConfig
from masthead.perception.tracking import Tracker
from masthead.recordings import open_recording
from masthead.server.runtime.toolkit import Toolkit
from masthead.server.session import Session

EPOCH = datetime(1970, 1, 1)
SIGMAS_M = {"lidar": 6.0, "radar": 8.0}


def plots(positions_m, time_s, sigma_m):
    when, model = EPOCH + timedelta(seconds=time_s), LinearGaussian(4, (0, 2), np.eye(2) * sigma_m**2)
    return when, {Detection(place_m.astype(float), timestamp=when, measurement_model=model) for place_m in positions_m}


def stone_soup(scans, hits_to_confirm):
    predictor = KalmanPredictor(CombinedLinearGaussianTransitionModel([ConstantVelocity(0.3)] * 2))
    updater, deleter = KalmanUpdater(None), UpdateTimeDeleter(timedelta(seconds=5))
    associator = GNNWith2DAssignment(DistanceHypothesiser(predictor, updater, Mahalanobis(), missed_distance=3.5))
    prior = GaussianState(np.zeros(4), np.diag([0.0, 25.0, 0.0, 25.0]))
    initiator = MultiMeasurementInitiator(prior, deleter, associator, updater, min_points=hits_to_confirm)
    return MultiTargetTracker(initiator, deleter, scans, associator, updater)


def stone_soup_reports(detections):
    scans, own_m = [], []
    for take in open_recording(detections).takes:
        for scan in take.frame.contact_scans:
            if scan.sensor in SIGMAS_M and take.frame.fixes:
                own_m.append(min(take.frame.fixes, key=lambda fix: abs(fix.stamp_ns - scan.stamp_ns)).local_m)
                scans.append(plots(scan.positions_m + own_m[-1], scan.stamp_ns / 1e9, SIGMAS_M[scan.sensor]))
    ids = {}
    for (when, tracks), place_m in zip(stone_soup(scans, 9), own_m, strict=True):
        reported = [
            SimpleNamespace(
                id=ids.setdefault(track.id, len(ids)),
                position_m=np.array(track.state_vector, float)[[0, 2], 0],
                state=TrackState.CONFIRMED,
            )
            for track in tracks
        ]
        yield (when - EPOCH).total_seconds(), place_m, reported


def on_autoferry(folder):
    runs = {"Stone Soup": lambda path: list(autoferry_scoring_frames(path, stone_soup_reports(path)))}
    for association in ("kalman", "motion"):  # bare plots have no appearance
        toolkit = Toolkit(PerceptionConfig(association=association), rans=load_rans())
        runs[f"Masthead, {association}"] = lambda path, toolkit=toolkit: autoferry_run(path, toolkit)
    for name, run in runs.items():
        scorer = TrackScorer()
        for path in find_scenarios(folder):
            scorer.add_run(run(path))
        print(f"{name:20} {scorer.score()}")


def convoy(count, steps):
    """Plots at 10 Hz of targets 60 m apart, each on a course of its own."""
    rng, side = np.random.default_rng(0), int(np.ceil(np.sqrt(count)))
    starts_m, velocities_mps = 60.0 * np.column_stack(np.divmod(np.arange(count), side)), rng.normal(0, 2, (count, 2))
    return [(n / 10, starts_m + n / 10 * velocities_mps + rng.normal(0, 0.3, (count, 2))) for n in range(1, steps + 1)]


def our_step_s(count):
    sensor = {"kind": "contacts", "rate_hz": 10, "range_sigma_m": 0.3, "angle_sigma_deg": 0.001}
    rig = Rig.from_dict({"sensors": {"plots": sensor}})
    session, inputs = Session(rig), []
    for time_s, positions_m in convoy(count, 25):
        scan = ContactScan("plots", round(time_s * 1e9), positions_m.astype(np.float32))
        inputs.append(session.step(Frame.of(scan.stamp_ns, [scan])).tracker_input)
    tracker, seconds = Tracker(load_rans(), PerceptionConfig()), []
    for given in inputs:
        start_s = time.perf_counter()
        tracks = tracker.step(given).tracks
        seconds.append(time.perf_counter() - start_s)
    assert abs(len(tracks) - count) <= count / 100
    return statistics.median(seconds[10:])


def their_step_s(count):
    tracker, seconds = iter(stone_soup([plots(places_m, time_s, 0.3) for time_s, places_m in convoy(count, 9)], 2)), []
    for _ in range(9):
        start_s = time.perf_counter()
        _, tracks = next(tracker)
        seconds.append(time.perf_counter() - start_s)
    assert len(tracks) >= 0.95 * count
    return statistics.median(seconds[4:])


def main():
    # In turns, and the best of each, since a shared machine's speed wanders from second to second.
    turns = [(our_step_s(100), our_step_s(1000), their_step_s(100)) for _ in range(4)]
    hundred_s, thousand_s, theirs_s = np.min(turns, axis=0)
    print(f"100 tracks: {1000 * hundred_s:.1f} ms against {1000 * theirs_s:.0f} ms: {theirs_s / hundred_s:.0f} times")
    print(f"1,000 tracks: {1000 * thousand_s:.1f} ms, {thousand_s / hundred_s:.1f} times the cost of 100")
    on_autoferry(Path(sys.argv[1] if sys.argv[1:] else "../shared/data/autoferry"))


if __name__ == "__main__":
    main()
