"""A real daemon under load: many watchers, three times its capacity, 20,000 frames, and outsized scans.

python benchmarks/load.py [watchers] [overload] [memory] [points]
"""

import itertools
import os
import queue
import statistics
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from dataclasses import replace

import grpc
import numpy as np
from harness import feed_live, full_frames, harbour, p99, restamped, to_and_fro

from masthead.client import Client, DaemonError
from masthead.messages import Frame, LidarScan, Role, Source, Status
from masthead.recordings import open_recording
from masthead.v1 import perception_pb2 as pb
from tests.support import DATA, eventually, running_daemon, scrape

WATCHERS, STALLED = 50, 20
ROUNDS, ROUND_FRAMES = 8, 100


def crowd(address):
    """Watchers, each on its own connection and asking for whole scenes. Shore machines would parse them."""
    os.nice(19)

    def watch(stalled):
        credit, request = queue.SimpleQueue(), pb.WatchRequest().SerializeToString()
        channel = grpc.insecure_channel(address, [("grpc.use_local_subchannel_pool", 1)])
        responses = channel.stream_stream("/masthead.v1.Perception/Watch")(iter(credit.get, None))
        for _ in range(100 if stalled else 1):  # the stalled ask for much and read nothing
            credit.put(request)
        threading.Event().wait(None if stalled else 0)
        for _ in responses:
            credit.put(request)

    for number in range(WATCHERS):
        threading.Thread(target=watch, args=[number < STALLED], daemon=True).start()
    sys.stdin.read()
    os._exit(0)


@contextmanager
def fed_live(daemon, rate_hz, source=harbour):
    """In a process of its own, as a boat's drivers are."""
    command = [sys.executable, __file__, "--feed", daemon.address, str(rate_hz), source.__name__]
    with subprocess.Popen(command, stdin=subprocess.PIPE):
        yield


def feed(address, rate_hz, source):
    (rig, frames), parent = globals()[source](), threading.Thread(target=sys.stdin.read, daemon=True)
    parent.start()
    with Client(address) as client, client.feed(rig) as feeder:
        feed_live(feeder, frames, float(rate_hz), parent.is_alive)


def latencies_s(client, count, skipped=15):
    """From a frame's stamp until a planner holds its scene."""
    scenes = (scene for scene in client.watch() if scene.status is not Status.BLIND)
    return [(time.time_ns() - scene.stamp_ns) / 1e9 for scene in itertools.islice(scenes, skipped + count)][skipped:]


def watchers():
    settings = {**os.environ, "MASTHEAD_MAX_WATCHERS": str(WATCHERS)}
    alone_s, crowded_s, served = [], [], 0
    with running_daemon(env=settings) as daemon, fed_live(daemon, 10), Client(daemon.address) as client:
        for _ in range(ROUNDS):  # in turns, so that the machine's moods fall on both
            eventually(lambda: client.status().watcher_count == 0)
            alone_s += latencies_s(client, ROUND_FRAMES)
            with subprocess.Popen([sys.executable, __file__, "--crowd", daemon.address], stdin=subprocess.PIPE):
                eventually(lambda: client.status().watcher_count == WATCHERS)
                with Client(daemon.address, role=Role.WATCHER) as late:
                    try:
                        late.scene()
                        raise AssertionError("the watchers' places are not full")
                    except DaemonError:
                        pass
                with Client(daemon.address) as planner:  # it connects while they are
                    latencies_s(planner, 0, skipped=25)
                    before = [scrape(daemon, "masthead_sent_bytes_total", role=role) for role in ("watcher", "planner")]
                    crowded_s += latencies_s(planner, ROUND_FRAMES, skipped=5)
                after = [scrape(daemon, "masthead_sent_bytes_total", role=role) for role in ("watcher", "planner")]
                served += (after[0] - before[0]) / (after[1] - before[1]) / ROUNDS
    for name, seconds in (("alone", alone_s), (f"with {WATCHERS} watchers, {STALLED} stalled", crowded_s)):
        print(f"Planner {name}: p50 {1e3 * statistics.median(seconds):.1f} ms, p99 {1e3 * p99(seconds):.1f} ms")
    print(f"p99 ratio {p99(crowded_s) / p99(alone_s):.2f}; {served:.1f} watchers got each scene that the planner did")


def overload():
    """On full frames, whose time is mostly work and not messages."""
    rig, frames = full_frames()
    with running_daemon() as daemon, Client(daemon.address) as client:
        with client.feed(rig, Source.REPLAY) as feeder:
            paced = (restamped(frame, tick * 10**8) for tick, frame in enumerate(to_and_fro(frames)))
            scenes = [feeder.send(frame).scene for frame in itertools.islice(paced, 80)][20:]
        frame_s = statistics.median(scene.stage_seconds["total"] for scene in scenes)
        with fed_live(daemon, 3 / frame_s, full_frames):
            eventually(lambda: client.status().source is Source.LIVE)
            latencies_s(client, 0)
            start_s, before = time.time(), frame_counts(daemon)
            ages_s = latencies_s(client, 500)
            fed_hz, published_hz = (frame_counts(daemon) - before) / (time.time() - start_s)
    print(f"A frame takes {1e3 * frame_s:.0f} ms. Fed {fed_hz:.0f} a second, it published {published_hz:.1f}")
    p50, p99_, worst = np.percentile(ages_s, (50, 99, 100)) / frame_s
    print(f"Scene age at the planner, in those frame times: p50 {p50:.2f}, p99 {p99_:.2f}, worst {worst:.2f}")


def frame_counts(daemon):
    return np.array([scrape(daemon, "masthead_frames_total", **which) for which in ({}, {"result": "published"})])


def memory(count=20_000, warm_up=2000):
    """Every fiftieth frame has an image too, since the network alone would take a quarter of an hour."""
    rig, frames = harbour(camera=True)
    images = next(frame.images for frame in frames if frame.images)
    resident = []
    with running_daemon() as daemon, Client(daemon.address, allow_replay=True) as client:
        scenes = client.watch()
        with client.feed(rig, Source.SIMULATION) as feeder:
            for tick, frame in zip(range(warm_up + count + 1), to_and_fro(frames), strict=False):
                shown = tuple(replace(image, stamp_ns=frame.stamp_ns) for image in images if tick % 50 == 0)
                reply = feeder.post(restamped(replace(frame, images=shown), tick * 10**8))
                if tick % 10 == 0:
                    assert not reply.result().faults and not next(scenes).failures
                if tick >= warm_up and tick % 2000 == 0:
                    resident.append(scrape(daemon, "process_resident_memory_bytes") / 1e6)
    print(f"Resident MB after {warm_up} frames, and every 2,000: {' '.join(f'{mb:.1f}' for mb in resident)}")
    print(f"Growth over {count} frames: {resident[-1] / resident[0] - 1:.2%}")


def points():
    take = next(open_recording(DATA / "kitti-object").takes)
    (scan,), rng = take.frame.lidar_scans, np.random.default_rng(0)
    usual_m = scan.xyz_m
    tenfold_m = np.repeat(usual_m, 10, axis=0)
    clouds = {
        "usual": usual_m,
        "ten times, on the same surfaces": tenfold_m + rng.normal(0, 0.03, tenfold_m.shape),
        "ten times, scattered": rng.uniform([-100, -100, -2], [100, 100, 3], tenfold_m.shape),
        "all in one cell": rng.uniform([10, 0, -1], [10.5, 0.5, -0.5], usual_m.shape),
        "ten times, all in one cell": rng.uniform([10, 0, -1], [10.5, 0.5, -0.5], tenfold_m.shape),
        "ten times, all at one point": np.broadcast_to([10.0, 0, -1], tenfold_m.shape),
    }
    seconds = {name: [] for name in clouds}
    with running_daemon() as daemon, Client(daemon.address) as client:
        for _, (name, cloud_m) in itertools.product(range(3), clouds.items()):
            with client.feed(take.rig, Source.SIMULATION) as feeder:
                for tick in range(6):
                    sample = LidarScan(scan.sensor, tick * 10**8, cloud_m.astype(np.float32))
                    scene = feeder.send(Frame.of(tick * 10**8, [sample])).scene
                    assert not scene.failures
                    seconds[name].append(scene.stage_seconds)
    usual_s = statistics.median(stages["total"] for stages in seconds["usual"])
    for name, frames in seconds.items():
        total_s, lidar_s = (statistics.median(stages[key] for stages in frames) for key in ("total", "lidar"))
        print(f"{name:<32}{1e3 * total_s:7.1f} ms, {total_s / usual_s:5.1f} times; LiDAR {1e3 * lidar_s:.1f} ms")


if __name__ == "__main__":
    if sys.argv[1:2] in (["--crowd"], ["--feed"]):
        {"--crowd": crowd, "--feed": feed}[sys.argv[1]](*sys.argv[2:])
    else:
        for part in (watchers, overload, memory, points):
            if part.__name__ in sys.argv or not sys.argv[1:]:
                part()
