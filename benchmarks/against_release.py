"""Today's daemon against an earlier release's. Both run at once, and take the same frames in turns.

python benchmarks/against_release.py [COMMIT] [--frames N]
"""

import argparse
import io
import itertools
import os
import subprocess
import tempfile
import zipfile
from contextlib import ExitStack
from pathlib import Path

import harness  # noqa: F401  # It makes the tests' daemon importable.
import numpy as np
import psutil

from masthead.client import Client
from masthead.messages import Source
from masthead.sim.workload import Workload
from tests.support import ROOT, running_daemon

WARM_UP_FRAMES = 20


def compare(settings, options, count):
    """`settings` are the environment of the release's daemon, and of today's."""
    workload, seconds = Workload(), {name: [] for name in settings}
    with ExitStack() as stack:
        daemons = {name: stack.enter_context(running_daemon(*options, env=env)) for name, env in settings.items()}
        clients = {name: stack.enter_context(Client(daemon.address)) for name, daemon in daemons.items()}
        feeders = {name: stack.enter_context(c.feed(workload.rig, Source.SIMULATION)) for name, c in clients.items()}
        for number, frame in enumerate(itertools.islice(workload.frames(), WARM_UP_FRAMES + count)):
            for name in sorted(feeders, reverse=number % 2 == 0):
                scene = feeders[name].send(frame).scene
                assert not scene.failures
                seconds[name].append(scene.stage_seconds["total"])
        milliseconds = {name: 1000 * np.array(times[WARM_UP_FRAMES:]) for name, times in seconds.items()}
        for name, daemon in daemons.items():
            p50, p99 = np.percentile(milliseconds[name], (50, 99))
            megabytes = psutil.Process(daemon.process.pid).memory_info().rss / 1e6
            print(f"  {name:8} p50 {p50:.1f} ms, p99 {p99:.1f} ms, {megabytes:.0f} MB")
    print(f"  The median of each frame's ratio is {np.median(milliseconds['today'] / milliseconds['release']):.3f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commit", nargs="?", default="6797f33")
    parser.add_argument("--frames", type=int, default=400)
    arguments = parser.parse_args()
    archive = subprocess.check_output(["git", "archive", "--format=zip", "-0", arguments.commit], cwd=ROOT)
    with tempfile.TemporaryDirectory() as folder:
        zipfile.ZipFile(io.BytesIO(archive)).extractall(folder)
        roots = os.pathsep.join(str(Path(folder, root)) for root in ("proto", "server", "engines", "client"))
        settings = {"release": os.environ | {"PYTHONPATH": roots, "ORT_DISABLE_TELEMETRY": "1"}, "today": os.environ}
        for environment in settings.values():
            with running_daemon(env=environment):
                pass  # This fills its cache. A daemon that has just compiled holds more memory.
        for title, options in (("With the bundled model", []), ("With no model", ["--model", "none"])):
            print(title)
            compare(settings, options, arguments.frames)


if __name__ == "__main__":
    main()
