"""Today's daemon against an earlier release's. Both run at once, and take the same frames in turns.

python benchmarks/against_release.py [COMMIT] [--seed N]
"""

import argparse
import os
import tempfile
import time
from collections import defaultdict
from contextlib import ExitStack

import numpy as np
import psutil
from harness import checked_out
from voyages import marina

from masthead.client import Client
from masthead.messages import Source
from tests.support import running_daemon

WARM_UP_FRAMES = 20
MODELS = {"the bundled model": [], "no model": ["--model", "none"]}


def start_up_s(environment):
    began_s = time.perf_counter()
    with running_daemon(env=environment):
        return time.perf_counter() - began_s


def compare(settings, options, rig, frames):
    """`settings` are the environment of the release's daemon, and of today's."""
    spans_s, megabytes = {name: defaultdict(list) for name in settings}, defaultdict(float)
    with ExitStack() as stack:
        daemons = {name: stack.enter_context(running_daemon(*options, env=env)) for name, env in settings.items()}
        clients = {name: stack.enter_context(Client(daemon.address)) for name, daemon in daemons.items()}
        feeders = {name: stack.enter_context(client.feed(rig, Source.SIMULATION)) for name, client in clients.items()}
        for number, frame in enumerate(frames):
            for name in sorted(feeders, reverse=number % 2 == 0):
                scene = feeders[name].send(frame).scene
                assert not scene.failures
                megabytes[name] = max(
                    megabytes[name], psutil.Process(daemons[name].process.pid).memory_info().rss / 1e6
                )
                for stage, span_s in scene.stage_seconds.items() if number >= WARM_UP_FRAMES else ():
                    spans_s[name][stage].append(span_s)
    for name, spans in spans_s.items():
        p50, p99 = 1000 * np.percentile(spans["total"], (50, 99))
        print(f"  {name:8} p50 {p50:.1f} ms, p99 {p99 / p50:.2f} times that, at most {megabytes[name]:.0f} MB")
        stages = {stage: 1000 * np.median(times) for stage, times in spans.items() if stage != "total" and any(times)}
        print(" " * 10, ", ".join(f"{stage} {ms:.1f}" for stage, ms in sorted(stages.items(), key=lambda p: -p[1])))
    ratios = np.divide(spans_s["today"]["total"], spans_s["release"]["total"])
    print(f"  The median of each frame's ratio is {np.median(ratios):.2f}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commit", nargs="?", default="6797f33")
    parser.add_argument("--seed", type=int, default=820_000, help="of the marina")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        settings = {"release": checked_out(arguments.commit, folder), "today": dict(os.environ)}
        for name, environment in settings.items():
            environment["NUMBA_CACHE_DIR"] = f"{folder}/{name}-kernels"
            first_s, warm_s = start_up_s(environment), np.median([start_up_s(environment) for _ in range(3)])
            print(f"{name}: the first start takes {first_s:.0f} s, and later ones {warm_s:.1f} s", flush=True)
        for lidars, cameras in ((1, 1), (2, 3)):
            rig, frames = marina(arguments.seed, lidars, cameras)
            points = np.median([len(scan.xyz_m) for frame in frames for scan in frame.lidar_scans])
            for title, options in MODELS.items():
                print(f"{lidars} LiDAR of {points:,.0f} returns and {cameras} camera, with {title}")
                compare(settings, options, rig, frames)


if __name__ == "__main__":
    main()
