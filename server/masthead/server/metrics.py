"""What Prometheus scrapes. No label takes its value from a client."""

from collections.abc import Mapping

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from masthead.messages import DropReason, Status
from masthead.server.processor import STAGES
from masthead.v1 import scene_pb2

_BUCKETS_S = (0.0005, 0.001, 0.002, 0.005, 0.01, 0.02, 0.03, 0.05, 0.075, 0.1, 0.2, 0.5, 1.0, 2.5)
_RESULTS = ("published", "refused", *(reason.name.lower() for reason in DropReason))


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self._stages = Histogram(
            "masthead_stage_seconds",
            "Time that a frame spent in a stage.",
            ["stage"],
            buckets=_BUCKETS_S,
            registry=registry,
        )
        self.frames = Counter("masthead_frames", "Frames, by what came of them.", ["result"], registry=registry)
        self.faults = Counter("masthead_faults", "Refused samples, frames and rigs.", registry=registry)
        self.watchers = Gauge("masthead_watchers", "Open Watch streams.", registry=registry)
        self._tracks = Gauge("masthead_tracks", "Tracks in the latest scene.", registry=registry)
        self._status = Gauge("masthead_status", "1 for the latest scene's status.", ["status"], registry=registry)
        for stage in STAGES:
            self._stages.labels(stage)
        for result in _RESULTS:
            self.frames.labels(result)

    def time(self, stage_seconds: Mapping[str, float]) -> None:
        for stage, seconds in stage_seconds.items():
            self._stages.labels(stage).observe(seconds)

    def show(self, scene: scene_pb2.Scene) -> None:
        self._tracks.set(len(scene.tracks))
        for status in Status:
            self._status.labels(status.name.lower()).set(scene.status == status.value)
