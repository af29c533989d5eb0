"""Our clustering against DBSCAN and fixed-radius Euclidean clustering, and with parts of it left out.

All get the same returns, after our water removal. Each peer is shown at the radius that is best on these very frames.
"""

import argparse
from collections import defaultdict
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from rich.progress import track
from sklearn.cluster import DBSCAN

from masthead.evaluation.case import both_stages
from masthead.evaluation.labelled import labelled_cases
from masthead.evaluation.matching import match
from masthead.evaluation.scores import score
from masthead.evaluation.simulated import FIRST_UNSEEN_SEED, simulated_case

DATA = Path(__file__).parents[2] / "shared/data"
ROAD_SETS = ("sustech-points", "nuscenes-sample", "kitti-object")


def dbscan(case, radius_m, min_points):
    """On weighted voxels of a tenth of the radius, or 0.1 m. With min_points 1 it is Euclidean clustering."""
    points_m = case.prepared.returns.points_m.T
    if not len(points_m):
        return np.empty(0, int)
    _, firsts, voxels = np.unique(
        np.floor(points_m / max(0.1, radius_m / 10)).astype(int), axis=0, return_index=True, return_inverse=True
    )
    fitted = DBSCAN(radius_m, min_samples=min_points).fit(points_m[firsts], sample_weight=np.bincount(voxels))
    return fitted.labels_[voxels]


def stage_one(case, band):
    return case.stage.clusterer.stage_one(case.prepared.returns, case.bands if band else [])[0]


def methods(radii_m):
    found = {
        ("Masthead", ""): both_stages,
        ("Masthead, no band", ""): lambda case: case.stage.cluster(case.prepared, [])[0],
        ("Stage one alone", ""): partial(stage_one, band=True),
        ("Stage one alone, no band", ""): partial(stage_one, band=False),
    }
    for radius_m in radii_m:
        found["Euclidean", f"{radius_m} m"] = partial(dbscan, radius_m=radius_m, min_points=1)
        for min_points in (3, 8):
            found["DBSCAN", f"{radius_m} m, {min_points} points"] = partial(
                dbscan, radius_m=radius_m, min_points=min_points
            )
    return found


def run_methods(case, radii_m):
    return {key: match(case, method(case)) for key, method in methods(radii_m).items()}


def run_seed(seed):
    return run_methods(simulated_case(seed), (1, 2, 3, 4, 5, 6, 8))


def compare(title, results, figure):
    outcomes = defaultdict(list)
    for of_case in results:
        for key, some in of_case.items():
            outcomes[key] += some
    scores = {key: score(some) for key, some in outcomes.items()}
    print(f"\n{title}: {scores['Masthead', ''].objects} objects")
    for name in dict.fromkeys(name for name, _ in scores):
        key = max((key for key in scores if key[0] == name), key=lambda key: getattr(scores[key], figure))
        best, adjacent = scores[key], score([o for o in outcomes[key] if "adjacent objects" in o.conditions])
        print(
            f"{' '.join(key):28} precision {best.precision or 0:.3f}  recall {best.recall:.3f}  F1 {best.f1:.3f}  "
            f"whole {best.whole_share:.3f}" + (f"  F1 when adjacent {adjacent.f1:.3f}" if adjacent.objects else "")
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=1000)
    seeds = range(FIRST_UNSEEN_SEED, FIRST_UNSEEN_SEED + parser.parse_args().frames)
    road = {name: list(labelled_cases(DATA / name)) for name in ROAD_SETS if DATA.is_dir()}
    if road:
        road["all road scans"] = [case for some in road.values() for case in some]
    for name, cases in road.items():
        compare(name, [run_methods(case, (0.3, 0.4, 0.5, 0.6, 0.8, 1.0, 1.3, 2.0)) for case in cases], "whole_share")
    if seeds:
        with get_context("spawn").Pool() as pool:
            compare("simulated", track(pool.imap(run_seed, seeds), total=len(seeds), transient=True), "f1")


if __name__ == "__main__":
    main()
