"""A real daemon, and scenes made by hand, without the simulator."""

import json
import re
import subprocess
import sys
import tempfile
import time
import urllib.request
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from prometheus_client.parser import text_string_to_metric_families

from masthead.messages import Frame, ImuSample, LidarScan, NavigationFix, Rig, TrackState

ROOT = Path(__file__).parents[1]
DATA = ROOT.parent / "shared/data"
MASTHEAD = [sys.executable, "-m", "masthead.cli"]
TICK_NS = 100_000_000
LIDAR = {"kind": "lidar", "position_m": [0, 0, 2]}
DECLARED = {**LIDAR, "fov_deg": 360, "vertical_fov_deg": [-20, 4], "resolution_deg": [0.4, 0.4], "range_m": 60}

_STAGE_FAILURE = re.compile(r"ERROR (?:The .* stage (?:failed|has hung)|A frame failed).*", re.DOTALL)
_daemon_logs, _finished_logs = [], []


def take_stage_failures():
    """What daemon subprocesses have logged of failed stages since the last call, with the tracebacks."""
    texts = [*_finished_logs, *(log.read() for log in _daemon_logs)]
    _finished_logs.clear()
    return [found[0] for text in texts if (found := _STAGE_FAILURE.search(text))]


def rig_of(hull=(), air_draught_m=None, **sensors):
    return Rig.from_dict({"sensors": sensors, "hull": hull, "air_draught_m": air_draught_m})


def boat_rig(lidar=DECLARED, **more):
    return rig_of(lidar=lidar, imu={"kind": "imu"}, gnss={"kind": "navigation"}, **more)


@contextmanager
def _watched_log():
    with tempfile.NamedTemporaryFile("a") as log, Path(log.name).open(errors="replace") as reader:
        _daemon_logs.append(reader)
        try:
            yield log
        finally:
            _daemon_logs.remove(reader)
            _finished_logs.append(reader.read())
            sys.stderr.write(Path(log.name).read_text(errors="replace"))


@contextmanager
def running_daemon(*options, listen="127.0.0.1:0", program=MASTHEAD, stderr=None, **popen):
    """Any stage that fails in it fails the test, unless `stderr` sends its log elsewhere."""
    command = [*program, "serve", "--listen", listen, "--metrics", "127.0.0.1:0", "--stop-with-stdin", *options]
    with ExitStack() as stack:
        streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        log = stack.enter_context(_watched_log()) if stderr is None else stderr
        process = stack.enter_context(subprocess.Popen(command, **streams, stderr=log, text=True, cwd=ROOT, **popen))
        ready = re.search(r"ready on (.+) with metrics at (\S+)", process.stdout.readline())
        assert ready, "the daemon did not start"
        addresses = ready[1].split(", ")
        yield SimpleNamespace(address=addresses[0], addresses=addresses, metrics=ready[2], process=process)


def scrape(daemon, name, **labels):
    """The sum of a metric's samples that have these labels."""
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(daemon.metrics) as page:
        samples = [s for family in text_string_to_metric_families(page.read().decode()) for s in family.samples]
    return sum(s.value for s in samples if s.name == name and labels.items() <= s.labels.items())


def eventually(look, timeout_s=60):
    """The first true value of `look()`. The time allowed only ends a test that has failed."""
    deadline_s = time.monotonic() + timeout_s
    while not (value := look()):
        assert time.monotonic() < deadline_s, "it never happened"
        time.sleep(0.05)
    return value


def masthead(*arguments):
    result = subprocess.run([*MASTHEAD, *map(str, arguments)], capture_output=True, text=True, timeout=600)
    _finished_logs.append(result.stderr)
    return result


def read_scenes(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def scan_boxes(boxes, water=False, height_m=2.0):
    """What DECLARED sees, level, of boxes (x0, x1, y0, y1, z0, z1) measured from the water beneath it."""
    azimuth, elevation = np.radians(np.meshgrid(np.arange(-179.8, 180, 0.4), np.linspace(-20, 4, 61)))
    rays = np.stack([np.cos(elevation) * np.cos(azimuth), np.cos(elevation) * np.sin(azimuth), np.sin(elevation)])
    rays = rays.reshape(3, -1).T + 1e-12
    to_water = np.where(rays[:, 2] < 0, -height_m / rays[:, 2], np.inf)
    nearest = np.full(len(rays), np.inf)
    for box in boxes:
        crossings = (np.reshape(box, (3, 2)).T - [0, 0, height_m])[:, None, :] / rays
        entry, leaving = crossings.min(axis=0).max(axis=1), crossings.max(axis=0).min(axis=1)
        nearest = np.minimum(nearest, np.where((entry > 0) & (entry < leaving) & (entry < to_water), entry, np.inf))
    if water:
        nearest = np.minimum(nearest, np.where(to_water < 30, to_water, np.inf))
    hit = nearest < 150
    return (rays[hit] * nearest[hit, None]).astype(np.float32)


def post(x_m, y_m, side_m=0.6, top_m=1.2):
    return x_m - side_m / 2, x_m + side_m / 2, y_m - side_m / 2, y_m + side_m / 2, 0, top_m


def afresh(xyz_m, tick):
    """The same scan but for its last bits, which tell it from a stuck sensor's."""
    return xyz_m * np.float32(1 + 2e-7 * (tick % 1000))


def level_frame(tick, xyz_m, *more, at_m=(0.0, 0.0), heading_deg=90.0, **scan_fields):
    """A frame for `boat_rig`. With the default heading, the bow points along world's x."""
    stamp_ns = tick * TICK_NS
    scans = [] if xyz_m is None else [LidarScan("lidar", stamp_ns, afresh(xyz_m, tick), **scan_fields)]
    imu = ImuSample("imu", stamp_ns, np.array([0.0, 0.0, 0.0, 1.0]))
    fix = NavigationFix("gnss", stamp_ns, local_m=np.array(at_m), heading_rad=np.radians(heading_deg))
    return Frame.of(stamp_ns, [*scans, imu, fix, *more])


def firm(scene):
    return [track for track in scene.tracks if track.state is not TrackState.TENTATIVE]


def places(things):
    """Their positions, from west to east and then south to north."""
    return np.array(sorted((thing.position_m for thing in things), key=lambda p: (round(p[0]), p[1]))).reshape(-1, 2)
