"""Times a running daemon from its clients' side."""

import itertools
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass

import numpy as np

from masthead.client import Client, Feeder
from masthead.messages import Frame, MastheadError, Reply, Rig, Scene, Source, TrackState

CLIENT_TO_CLIENT = "client_to_client"
_WARM_UP_FRAMES = 20


@dataclass(frozen=True)
class Timing:
    milliseconds: dict[str, dict[str, float]]
    """p50 and p99 for each stage that ran, and from a feeder's call until a planner holds the scene."""
    frames_per_s: float
    confirmed_tracks: int
    tentative_tracks: int
    shore_tracks: int
    """Those of the confirmed ones that are parts of a shore."""


def time_frames(address: str, rig: Rig, frames: Iterator[Frame], count: int, on_frame: Callable[[], object]) -> Timing:
    """Measure latency on `count` frames sent one at a time, then throughput on half as many sent back to back."""
    seconds: dict[str, list[float]] = defaultdict(list)
    with (
        Client(address, allow_replay=True, allow_expired=True) as client,
        client.feed(rig, Source.SIMULATION) as feeder,
    ):
        scenes = client.watch()
        for number, frame in enumerate(itertools.islice(frames, _WARM_UP_FRAMES + count)):
            start_s, reply = time.perf_counter(), feeder.post(frame)
            scene = next(s for s in scenes if s.stamp_ns == frame.stamp_ns or (reply.done() and not _scene_of(reply)))
            spans_s = {CLIENT_TO_CLIENT: time.perf_counter() - start_s, **_scene_of(reply).stage_seconds}
            for name, span_s in spans_s.items() if number >= _WARM_UP_FRAMES else ():
                seconds[name].append(span_s)
            on_frame()
        scenes.close()
        frames_per_s = _rate(feeder, itertools.islice(frames, count // 2), on_frame)
    milliseconds = {
        name: dict(zip(("p50", "p99"), (1000 * np.percentile(spans_s, (50, 99))).tolist(), strict=True))
        for name, spans_s in seconds.items()
        if any(spans_s)
    }
    tentative = sum(track.state is TrackState.TENTATIVE for track in scene.tracks)
    shore = sum(track.shore and track.state is not TrackState.TENTATIVE for track in scene.tracks)
    return Timing(milliseconds, frames_per_s, len(scene.tracks) - tentative, tentative, shore)


def frames_timed(count: int) -> int:
    return _WARM_UP_FRAMES + count + count // 2


def _rate(feeder: Feeder, frames: Iterator[Frame], on_frame: Callable[[], object]) -> float:
    """Measure frames per second, with the next frame always queued so that the daemon is never idle."""
    in_flight: deque[Future[Reply]] = deque()
    count, start_s = 0, time.perf_counter()
    for frame in frames:
        in_flight.append(feeder.post(frame))
        if len(in_flight) > 1:
            _scene_of(in_flight.popleft())
        count += 1
        on_frame()
    _scene_of(in_flight.pop())
    return count / (time.perf_counter() - start_s)


def _scene_of(future: Future[Reply]) -> Scene:
    """Return the reply's scene. Raises if the frame failed, since a failed frame would be timed as a fast one."""
    reply = future.result()
    errors = [*map(str, reply.faults), *(failure.cause for failure in (reply.scene or Scene()).failures)]
    if reply.scene is None or errors:
        raise MastheadError(f"a frame failed, so there is nothing to time: {'; '.join(errors) or reply.dropped}")
    return reply.scene
