"""Holds the newest scene for all readers, and says so unasked when input stops."""

import asyncio
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from masthead.messages import Scene, SensorState, Source, StageFailure
from masthead.messages.clock import steady_s
from masthead.messages.codec import decode_scene, encode_scene
from masthead.messages.scene import BLIND_PERIOD_S, THUMBNAIL_LIFE_NS
from masthead.server.black_box import Recorder
from masthead.server.processor import Outcome
from masthead.server.publish.downsampling import NO_EXTRAS, Extras, Picture
from masthead.server.publish.encodings import Published
from masthead.server.session import Epoch
from masthead.v1 import scene_pb2

_GRACE_S = 0.1  # After a slow frame, the next needs this long to come out of the feeder's queue.


class Publisher:
    """There is no queue: a reader that falls behind skips to the newest scene."""

    def __init__(self, valid_for_s: float) -> None:
        self.recorder: Recorder | None = None
        self._valid_for_s = valid_for_s
        self._published = asyncio.Event()
        self._timer: asyncio.TimerHandle | None = None
        self._pictures: dict[str, Picture] = {}
        self._epoch: Epoch | None = None
        self._next_due_s = math.inf
        self._frames_at_work = 0
        self._stamp_frozen = self._blind = self._closed = False
        self.latest = Published(encode_scene(Scene(valid_for_s=valid_for_s)), steady_s())
        self._go_blind()

    def publish(self, outcome: Outcome, received_s: float) -> Published:
        """`received_s` is on the steady clock."""
        scene = outcome.scene
        assert scene is not None
        scene.valid_for_s, scene.epoch = self._valid_for_s, self.latest.scene.epoch
        if outcome.epoch is not self._epoch:
            self._epoch = outcome.epoch
            # Live epochs must differ across restarts too. A replay's must not depend on the clock.
            live = scene.source == Source.LIVE.value
            scene.epoch, self._pictures = max(scene.epoch + 1, time.time_ns() // 1_000_000 if live else 0), {}
        recent = {n: p for n, p in self._pictures.items() if scene.stamp_ns - p.image.stamp_ns <= THUMBNAIL_LIFE_NS}
        self._pictures = recent | {image.sensor: Picture(image, scene) for image in outcome.images}
        self._next_due_s, self._stamp_frozen, self._blind = received_s + outcome.patience_s, False, False
        scene.stage_seconds["total"] = steady_s() - received_s
        extras = Extras(tuple(self._pictures.values()), outcome.explained_grid)
        return self._replace(scene, received_s - outcome.arrival_age_s, extras, outcome.frame_number)

    def fail(self, failure: StageFailure) -> None:
        blind = decode_scene(self.latest.scene).blinded("the last frame failed")
        self._replace_by_blind(replace(blind, failures=(failure,)))

    def note_frozen_stamp(self) -> None:
        """Notes that frames come, but with a stamp that does not move."""
        self._stamp_frozen = True

    @contextmanager
    def at_work(self) -> Iterator[None]:
        """While a frame is worked on, input has not stopped, though the last scene can still expire."""
        self._frames_at_work += 1
        self._set_timer()
        try:
            yield
        finally:
            self._frames_at_work -= 1
            self._set_timer()

    async def newer_than(self, sequence: int) -> bool:
        """Waits for a newer scene. Returns False if there will be none."""
        while self.latest.scene.sequence <= sequence:
            if self._closed:
                return False
            await self._published.wait()
        return True

    def close(self) -> None:
        """Leaves a blind scene as the last."""
        self._closed = True
        self._replace_by_blind(decode_scene(self.latest.scene).blinded("the daemon is stopping"))

    def _go_blind(self) -> None:
        last = decode_scene(self.latest.scene)
        if self._stamp_frozen:
            blind = last.blinded("frames repeat one stamp", SensorState.FROZEN)
        elif self._frames_at_work or steady_s() < self._next_due_s < math.inf:
            blind = last.blinded("the last scene expired before the next was made")
        else:
            blind = last.blinded("input has stopped")
        self._replace_by_blind(replace(blind, failures=()))

    def _replace_by_blind(self, scene: Scene) -> None:
        self._blind = True
        self._replace(encode_scene(scene), self.latest.captured_s)

    def _replace(
        self, scene: scene_pb2.Scene, captured_s: float, extras: Extras = NO_EXTRAS, frame_number: int = 0
    ) -> Published:
        scene.sequence = self.latest.scene.sequence + 1
        self.latest = Published(scene, captured_s, extras)
        if self.recorder:
            scene.black_box.fault = self.recorder.fault
            self.recorder.add_scene(frame_number, scene, steady_s() - captured_s, extras.explained_grid)
        self._published.set()
        self._published = asyncio.Event()
        self._set_timer(_GRACE_S)
        return self.latest

    def _set_timer(self, grace_s: float = 0.0) -> None:
        if self._timer is not None:
            self._timer.cancel()
        if self._closed:
            return
        if self._blind:
            due_s = self.latest.published_s + BLIND_PERIOD_S
        else:
            stopped_s = math.inf if self._frames_at_work else max(self._next_due_s, steady_s() + grace_s)
            due_s = min(self.latest.captured_s + self._valid_for_s, stopped_s)
        self._timer = asyncio.get_running_loop().call_later(max(due_s - steady_s(), 0.0), self._go_blind)
