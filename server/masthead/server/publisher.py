"""Holds the newest scene for all readers, and says so unasked when input stops."""

import asyncio
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from masthead.messages import CameraImage, Scene, SensorState, Source, StageFailure
from masthead.messages.codec import decode_scene, encode_scene
from masthead.messages.scene import BLIND_PERIOD_S
from masthead.server.editions import Published
from masthead.server.processor import Outcome
from masthead.v1 import scene_pb2

_PICTURE_LIFE_NS = 1_000_000_000
_GRACE_S = 0.1  # after slow work, for the next frame to come out of the feeder's queue


class Publisher:
    """There is no queue: a reader that falls behind skips to the newest scene."""

    def __init__(self, valid_for_s: float) -> None:
        self._valid_for_s = valid_for_s
        self._news = asyncio.Event()
        self._alarm: asyncio.TimerHandle | None = None
        self._images: dict[str, CameraImage] = {}
        self._next_due_s = math.inf
        self._working = self._stuck = self._blind = self._closed = False
        self.latest = Published(encode_scene(Scene(valid_for_s=valid_for_s)), time.monotonic())
        self._go_blind()

    def publish(self, outcome: Outcome, received_s: float) -> Published:
        """`received_s` is on the monotonic clock."""
        scene = outcome.scene
        assert scene is not None
        scene.valid_for_s, scene.epoch = self._valid_for_s, self.latest.scene.epoch
        if outcome.cleared:
            # Live epochs must differ across restarts too. A replay's must not depend on the clock.
            live = scene.source == Source.LIVE.value
            scene.epoch, self._images = max(scene.epoch + 1, time.time_ns() // 1_000_000 if live else 0), {}
        recent = (image for image in self._images.values() if scene.stamp_ns - image.stamp_ns <= _PICTURE_LIFE_NS)
        self._images = {image.sensor: image for image in (*recent, *outcome.images)}
        self._next_due_s, self._stuck, self._blind = received_s + outcome.patience_s, False, False
        scene.stage_seconds["total"] = time.monotonic() - received_s
        return self._replace(scene, received_s - outcome.delay_s, tuple(self._images.values()))

    def fail(self, failure: StageFailure) -> None:
        blind = decode_scene(self.latest.scene).blinded(f"the {failure.stage} stage failed")
        self._replace_by_blind(replace(blind, failures=(failure,)))

    def note_stuck(self) -> None:
        """Frames come, but their stamp does not move."""
        self._stuck = True

    @contextmanager
    def at_work(self) -> Iterator[None]:
        """While a frame is worked on, input has not stopped, though the last scene can still expire."""
        self._working = True
        self._arm()
        try:
            yield
        finally:
            self._working = False
            self._arm()

    async def newer_than(self, sequence: int) -> bool:
        """False if there will be none."""
        while self.latest.scene.sequence <= sequence:
            if self._closed:
                return False
            await self._news.wait()
        return True

    def close(self) -> None:
        """Leaves a blind scene as the last."""
        self._closed = True
        self._replace_by_blind(decode_scene(self.latest.scene).blinded("the daemon is stopping"))

    def _go_blind(self) -> None:
        last = decode_scene(self.latest.scene)
        if self._stuck:
            blind = last.blinded("frames repeat one stamp", SensorState.FROZEN)
        elif self._working or time.monotonic() < self._next_due_s < math.inf:
            blind = last.blinded("the last scene expired before the next was made")
        else:
            blind = last.blinded("input has stopped")
        self._replace_by_blind(replace(blind, failures=()))

    def _replace_by_blind(self, scene: Scene) -> None:
        self._blind = True
        self._replace(encode_scene(scene), self.latest.captured_s)

    def _replace(self, scene: scene_pb2.Scene, captured_s: float, images: tuple[CameraImage, ...] = ()) -> Published:
        scene.sequence = self.latest.scene.sequence + 1
        self.latest = Published(scene, captured_s, images)
        self._news.set()
        self._news = asyncio.Event()
        self._arm(_GRACE_S)
        return self.latest

    def _arm(self, grace_s: float = 0.0) -> None:
        if self._alarm is not None:
            self._alarm.cancel()
        if self._closed:
            return
        if self._blind:
            due_s = self.latest.published_s + BLIND_PERIOD_S
        else:
            stopped_s = math.inf if self._working else max(self._next_due_s, time.monotonic() + grace_s)
            due_s = min(self.latest.captured_s + self._valid_for_s, stopped_s)
        self._alarm = asyncio.get_running_loop().call_later(max(due_s - time.monotonic(), 0.0), self._go_blind)
