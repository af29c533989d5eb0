"""Times a running daemon from its clients' side."""

import itertools
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass

import numpy as np
import psutil

from masthead.client import Client, Feeder
from masthead.messages import Frame, MastheadError, Reply, Rig, Scene, Source
from masthead.server.runtime.worker import FRAMES_AT_ONCE

CLIENT_TO_CLIENT, NOT_NETWORK = "client_to_client", "total_less_network"
WARM_UP_FRAMES = 20


@dataclass(frozen=True)
class Timing:
    milliseconds: dict[str, dict[str, float]]
    """p50 and p99 for each stage that ran, for the daemon's total with and without the network, and from a feeder's
    call until a planner holds the scene."""
    confirmed_tracks: int
    tentative_tracks: int
    shore_tracks: int
    """Those of the confirmed ones that are parts of a shore."""


@dataclass(frozen=True)
class Throughput:
    frames_per_s: float
    cores_busy: float
    """The daemon's CPU time over the time that passed."""


def time_frames(address: str, rig: Rig, frames: Iterator[Frame], count: int, on_frame: Callable[[], object]) -> Timing:
    """Measures latency on `count` frames that are sent one at a time, after a warm-up."""
    seconds: dict[str, list[float]] = defaultdict(list)
    with (
        Client(address, allow_replay=True, allow_expired=True) as client,
        client.feed(rig, Source.SIMULATION) as feeder,
    ):
        scenes = client.watch()
        for number, frame in enumerate(itertools.islice(frames, WARM_UP_FRAMES + count)):
            start_s, reply = time.perf_counter(), feeder.post(frame)
            scene = next(s for s in scenes if s.stamp_ns == frame.stamp_ns or (reply.done() and not _scene_of(reply)))
            spans_s = {CLIENT_TO_CLIENT: time.perf_counter() - start_s, **_scene_of(reply).stage_seconds}
            spans_s[NOT_NETWORK] = spans_s["total"] - spans_s["network"]
            for name, span_s in spans_s.items() if number >= WARM_UP_FRAMES else ():
                seconds[name].append(span_s)
            on_frame()
        scenes.close()
    milliseconds = {
        name: dict(zip(("p50", "p99"), (1000 * np.percentile(spans_s, (50, 99))).tolist(), strict=True))
        for name, spans_s in seconds.items()
        if any(spans_s)
    }
    tentative = sum(track.is_tentative for track in scene.tracks)
    shore = sum(track.shore and not track.is_tentative for track in scene.tracks)
    return Timing(milliseconds, len(scene.tracks) - tentative, tentative, shore)


def measure_throughput(
    address: str, pid: int, rig: Rig, frames: Iterator[Frame], count: int, on_frame: Callable[[], object]
) -> Throughput:
    """Sends `count` frames back to back, after a warm-up. `pid` is the daemon's."""
    with Client(address) as client, client.feed(rig, Source.SIMULATION) as feeder:
        _send_back_to_back(feeder, itertools.islice(frames, WARM_UP_FRAMES), on_frame)
        start_s, cpu_start_s = time.perf_counter(), _cpu_s(pid)
        _send_back_to_back(feeder, itertools.islice(frames, count), on_frame)
        elapsed_s = time.perf_counter() - start_s
        return Throughput(count / elapsed_s, (_cpu_s(pid) - cpu_start_s) / elapsed_s)


def _send_back_to_back(feeder: Feeder, frames: Iterator[Frame], on_frame: Callable[[], object]) -> None:
    """One frame more than the pipeline holds is always on its way, so the daemon is never idle."""
    in_flight: deque[Future[Reply]] = deque()
    for frame in frames:
        in_flight.append(feeder.post(frame))
        if len(in_flight) > FRAMES_AT_ONCE:
            _scene_of(in_flight.popleft())
        on_frame()
    for reply in in_flight:
        _scene_of(reply)


def _cpu_s(pid: int) -> float:
    """TensorRT runs in a child process, so children count too."""
    daemon = psutil.Process(pid)
    return sum(sum(process.cpu_times()[:2]) for process in (daemon, *daemon.children()))


def _scene_of(future: Future[Reply]) -> Scene:
    """Returns the reply's scene. Raises if the frame failed, since a failed frame would be timed as a fast one."""
    reply = future.result()
    errors = [*map(str, reply.faults), *(failure.cause for failure in (reply.scene or Scene()).failures)]
    if reply.scene is None or errors:
        raise MastheadError(f"a frame failed, so there is nothing to time: {'; '.join(errors) or reply.dropped}")
    return reply.scene
