"""Holds the newest scene for all readers, and says so unasked when input stops."""

import asyncio
import time
from collections.abc import Collection

from masthead.messages import Scene, Source
from masthead.messages.codec import decode_scene, encode_scene, select_layers
from masthead.server.metrics import Metrics
from masthead.v1 import scene_pb2

_BLIND_PERIOD_S = 1.0


class Publisher:
    """There is no queue: a reader that falls behind skips to the newest scene."""

    def __init__(self, valid_for_s: float, metrics: Metrics) -> None:
        self._valid_for_s = valid_for_s
        self._metrics = metrics
        self._news = asyncio.Event()
        self._alarm: asyncio.TimerHandle | None = None
        self.latest = encode_scene(Scene(valid_for_s=valid_for_s))
        self._captured_s = time.monotonic()
        self._go_blind()

    def publish(self, scene: scene_pb2.Scene, source: Source, captured_s: float, cleared: bool) -> None:
        """`captured_s` is on the monotonic clock."""
        scene.source = source.value  # type: ignore[assignment]
        scene.valid_for_s = self._valid_for_s
        scene.epoch = self.latest.epoch
        if cleared:
            # Live epochs must differ across restarts too. A replay's must not depend on the clock.
            scene.epoch = max(scene.epoch + 1, time.time_ns() // 1_000_000 if source is Source.LIVE else 0)
        self._captured_s = captured_s
        self._replace(scene, alarm_in_s=max(captured_s + self._valid_for_s - time.monotonic(), 0.0))

    async def newer_than(self, sequence: int) -> None:
        while self.latest.sequence <= sequence:
            await self._news.wait()

    def copy_into(
        self, target: scene_pb2.Scene, scene: scene_pb2.Scene | None = None, layers: Collection[int] = ()
    ) -> None:
        """The latest scene, or the last one published, with its age as of now."""
        target.CopyFrom(scene or self.latest)
        select_layers(target, layers)
        target.age_s = time.monotonic() - self._captured_s

    def close(self) -> None:
        if self._alarm is not None:
            self._alarm.cancel()

    def _go_blind(self) -> None:
        self._replace(encode_scene(decode_scene(self.latest).blinded("input has stopped")), _BLIND_PERIOD_S)

    def _replace(self, scene: scene_pb2.Scene, alarm_in_s: float) -> None:
        scene.sequence = self.latest.sequence + 1
        self.latest = scene
        self._metrics.show(scene)
        self.close()
        self._alarm = asyncio.get_running_loop().call_later(alarm_in_s, self._go_blind)
        self._news.set()
        self._news = asyncio.Event()
