"""Serves scenes to one reader: a planner at once, a watcher when that delays nobody."""

import asyncio
import contextlib
import math
import time
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any, TypeVar

from masthead.messages import InputError, Layer, Role
from masthead.messages.limits import MIN_BYTES_PER_S
from masthead.server.abridging import Style
from masthead.server.editions import Published
from masthead.server.publisher import Publisher
from masthead.v1 import perception_pb2 as pb

_Result = TypeVar("_Result")
_MIN_RATE_HZ = 0.01
_FRAMING_BYTES = 150  # gRPC, HTTP/2, TLS and TCP, and the reader's own age
_HEAD_START_S = 0.004
_LONGEST_WAIT_S = 0.15
_LAYERS = frozenset(layer.value for layer in Layer)


class Turnstile:
    """Lets watchers through one at a time, after the planners and while perception rests.

    Under overload it never rests, and each watcher passes a few times a second.
    """

    def __init__(self, publisher: Publisher, idle: asyncio.Event) -> None:
        self._publisher = publisher
        self._idle = idle
        self._turn = asyncio.Lock()
        self._encoder = ThreadPoolExecutor(1, "editions")

    @contextlib.asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        deadline_s = time.monotonic() + _LONGEST_WAIT_S
        async with self._turn:
            while True:
                if (wait_s := self._publisher.latest.published_s + _HEAD_START_S - time.monotonic()) > 0:
                    await asyncio.sleep(wait_s)
                if self._idle.is_set() or time.monotonic() >= deadline_s:
                    break
                with contextlib.suppress(asyncio.TimeoutError):
                    await asyncio.wait_for(self._idle.wait(), deadline_s - time.monotonic())
                await asyncio.sleep(_HEAD_START_S)
            await asyncio.sleep(0)  # a frame that has arrived goes first
            yield

    async def encode(self, work: Callable[..., _Result], *arguments: Any) -> _Result:
        return await asyncio.get_running_loop().run_in_executor(self._encoder, work, *arguments)

    def close(self) -> None:
        self._encoder.shutdown(wait=False, cancel_futures=True)


class Reader:
    def __init__(self, role: Role, publisher: Publisher, turnstile: Turnstile) -> None:
        self.role = role
        self._publisher = publisher
        self._turnstile = turnstile
        self._sequence = self._level = 0
        self._sent_s, self._sent_bytes = -math.inf, 0

    def skip_latest(self) -> None:
        self._sequence = self._publisher.latest.scene.sequence

    async def respond(self, request: pb.WatchRequest) -> bytes | None:
        """The newest scene that this reader has not had, or None if there will be no more. Raises InputError."""
        asked_s, style = time.monotonic(), _style_of(request)
        period_s = 1 / request.max_rate_hz if request.max_rate_hz else 0.0
        pause_s = max(period_s, self._sent_bytes / request.max_bytes_per_s if request.max_bytes_per_s else 0.0)
        due_s = max(self._sent_s + pause_s, asked_s)
        if due_s > asked_s:
            await asyncio.sleep(due_s - asked_s)
        if not await self._publisher.newer_than(self._sequence):
            return None
        most_bytes = request.max_bytes_per_s * (period_s or 1.0) - _FRAMING_BYTES if request.max_bytes_per_s else None
        if self.role is Role.PLANNER:
            published, edition = await self._edition(style, most_bytes, asyncio.to_thread)
        else:
            async with self._turnstile.turn():
                published, edition = await self._edition(style, most_bytes, self._turnstile.encode)
        # Counting from when it was due keeps the rate, and from no more than a pause ago saves up no burst.
        self._sent_s = max(due_s, time.monotonic() - pause_s / 4)
        self._sequence, self._sent_bytes = published.scene.sequence, len(edition) + _FRAMING_BYTES
        return edition + published.ending(asked_s)

    async def _edition(
        self, style: Style, most_bytes: float | None, aside: Callable[..., Any]
    ) -> tuple[Published, bytes]:
        """What takes longer than a copy is made `aside`, off the event loop."""
        published = self._publisher.latest
        if most_bytes is not None:
            style = await aside(published.fitting, replace(style, level=self._level), most_bytes)
            self._level = style.level
        elif style not in published.editions and (style.compress or style.grid_resolution_m or _has_thumbnail(style)):
            await aside(published.edition, style)
        return published, published.edition(style)


def _has_thumbnail(style: Style) -> bool:
    return Layer.THUMBNAIL.value in style.layers


def _style_of(request: pb.WatchRequest) -> Style:
    if request.max_rate_hz and not request.max_rate_hz >= _MIN_RATE_HZ:
        raise InputError("max_rate_hz", f"must be 0 or at least {_MIN_RATE_HZ}, not {request.max_rate_hz}")
    if 0 < request.max_bytes_per_s < MIN_BYTES_PER_S:
        raise InputError("max_bytes_per_s", f"must be 0 or at least {MIN_BYTES_PER_S}, not {request.max_bytes_per_s}")
    if not 0 <= request.grid_resolution_m < math.inf:
        raise InputError("grid_resolution_m", f"must be 0 or more, not {request.grid_resolution_m}")
    if unknown := set(request.layers) - _LAYERS:
        raise InputError("layers", f"{min(unknown)} is not a layer")
    return Style(frozenset(request.layers), request.compress or request.max_bytes_per_s > 0, request.grid_resolution_m)
