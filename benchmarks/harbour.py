"""Tracks in simulated harbours: false speeds, false alarms, water under outlines, and how soon motion is shown."""

import argparse
import itertools
import statistics
from collections import Counter
from multiprocessing import get_context

from masthead.evaluation import harbour
from masthead.sim import Lidar, harbours

# A Mid-360 looks only 7 degrees down, so it is mounted lower.
HEIGHTS_M = {"VLP-16": (0.6, 1.8), "OS1-64": (0.6, 1.8), "Mid-360": (0.6, 1.0)}


def run(job):
    kind, model, seed = job
    lidar = Lidar.preset(model, position_m=(0, 0, HEIGHTS_M[model][seed % 2]), named=seed % 3 == 0)
    is_faster = seed // 2 % 2
    if kind == "marina":
        speed_mps = (2.0, 5.0)[is_faster]
        world = harbours.marina(seed, speed_mps)
        return harbour.score_marina(world, harbour.sail(world, lidar, harbour.marina_duration_s(speed_mps)))
    if kind == "vessel":
        world = harbours.passing_vessel(seed)
        return harbour.score_passing(world, harbour.sail(world, lidar, harbour.PASSING_S))
    world = harbours.departure(seed, swimmer=kind == "swimmer", own_speed_mps=1.0 * is_faster)
    return harbour.delay_to_right_velocity_s(world, harbour.sail(world, lidar, harbour.DEPARTURE_S))


def summary(kind, results):
    if kind == "vessel":
        counts = sum(results, Counter())
        return ", ".join(f"{name} {counts[name] / counts.total():.0%}" for name in ("right", "mixed", "still", "wrong"))
    if kind != "marina":
        return (
            f"{sum(delay_s <= 2 for delay_s in results)} of {len(results)} within 2 s, "
            f"median {statistics.median(results):.1f} s: " + " ".join(f"{delay_s:.1f}" for delay_s in results)
        )
    scenes, speeds, alarms, covered = (
        sum(each) for each in list(zip(*(vars(r).values() for r in results), strict=True))[:4]
    )
    return (
        f"{scenes} scenes; false speed in {speeds} ({speeds / scenes:.2%}), false alarm in {alarms}, "
        f"water covered in {covered}, at most {max(each.most_water_m2 for each in results):.0f} m2"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=12, help="for each LiDAR and each kind of run")
    parser.add_argument("--seed", type=int, default=harbour.FIRST_UNSEEN_SEED)
    options = parser.parse_args()
    with get_context("spawn").Pool() as pool:
        for kind, model in itertools.product(("marina", "boat", "swimmer", "vessel"), HEIGHTS_M):
            jobs = [(kind, model, seed) for seed in range(options.seed, options.seed + options.runs)]
            print(f"{kind:8} {model:8} {summary(kind, pool.map(run, jobs, chunksize=1))}", flush=True)


if __name__ == "__main__":
    main()
