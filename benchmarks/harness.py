"""What the benchmarks of a running daemon share."""

import io
import itertools
import os
import subprocess
import sys
import time
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from masthead.messages import CameraImage, Frame, LidarScan, RadarScan
from masthead.sim import Camera, Gnss, Imu, Lidar, Radar, Simulator, scenarios
from masthead.sim.workload import Workload

sys.path.insert(0, str(Path(__file__).parents[1]))  # for the tests' daemon and relay


def harbour(seconds=2.0, camera=False):
    """The demo's rig, and its frames."""
    simulator = Simulator(scenarios.harbour(), [Lidar(columns=1024), Radar(), *[Camera()] * camera, Imu(), Gnss()])
    return simulator.rig, list(simulator.frames(seconds))[1:]


def full_frames():
    workload = Workload()
    return workload.rig, list(itertools.islice(workload.frames(), 5))


def restamped(frame, stamp_ns, scale=1.0):
    """`frame` at another time. With `scale`, its samples lie that much closer together."""
    moved = [replace(s, stamp_ns=stamp_ns + round((s.stamp_ns - frame.stamp_ns) * scale)) for s in frame.samples()]
    return Frame.of(stamp_ns, map(_afresh, moved))


def _afresh(sample):
    """Changed in its last bits, or the daemon would rightly take it for a stuck sensor's."""
    if isinstance(sample, CameraImage):
        return replace(sample, data=sample.data + sample.stamp_ns.to_bytes(8, "little"))
    if isinstance(sample, LidarScan | RadarScan):
        xyz_m = sample.xyz_m.copy()
        xyz_m[:1] += np.random.default_rng(sample.stamp_ns).normal(0, 1e-3, 3)
        return replace(sample, xyz_m=xyz_m)
    return sample


def to_and_fro(frames):
    """For ever, without the leap of starting again."""
    while True:
        yield from frames[:-1]
        yield from frames[:0:-1]


def feed_live(feeder, frames, rate_hz, running):
    """Posts frames on this machine's clock, for as long as `running()`."""
    due_s, scale = time.monotonic(), min(8 / rate_hz, 1.0) / 2
    for frame in to_and_fro(frames):
        if not running():
            return
        due_s = max(due_s + 1 / rate_hz, time.monotonic() + 0.6 / rate_hz)
        time.sleep(max(due_s - time.monotonic(), 0))
        feeder.post(restamped(frame, time.time_ns(), scale))


def p99(values):
    return float(np.percentile(values, 99))


def checked_out(commit, folder):
    """Unpacks a commit's source into `folder`, and returns the environment in which a daemon runs it."""
    if not Path(folder, "server").exists():
        archive = subprocess.check_output(
            ["git", "archive", "--format=zip", "-0", commit], cwd=Path(__file__).parents[1]
        )
        zipfile.ZipFile(io.BytesIO(archive)).extractall(folder)
    roots = os.pathsep.join(str(Path(folder, root)) for root in ("proto", "server", "engines", "client"))
    return os.environ | {"PYTHONPATH": roots, "ORT_DISABLE_TELEMETRY": "1"}
