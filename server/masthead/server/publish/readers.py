"""Serves scenes to one reader: a planner at once, a watcher when that delays no planner."""

import asyncio
import contextlib
import math
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any, TypeVar

from masthead.messages import InputError, Layer, Role
from masthead.messages.clock import steady_s
from masthead.messages.limits import MIN_BYTES_PER_S
from masthead.server.publish.downsampling import Encoding
from masthead.server.publish.encodings import Published
from masthead.server.publish.publisher import Publisher
from masthead.v1 import perception_pb2 as pb

_Result = TypeVar("_Result")
_MIN_RATE_HZ = 0.01
_FRAMING_BYTES = 150  # gRPC, HTTP/2, TLS and TCP, and the reader's own age
_HEAD_START_S = 0.004
_LONGEST_WAIT_S = 0.15
_LAYERS = frozenset(layer.value for layer in Layer)


class WatcherScheduler:
    """Lets watchers through one at a time, after the planners and while the pipeline is idle.

    Under overload it is never idle, and each watcher gets a turn a few times a second.
    """

    def __init__(self, publisher: Publisher, idle: asyncio.Event) -> None:
        self._publisher = publisher
        self._idle = idle
        self._turn = asyncio.Lock()
        self._encoder = ThreadPoolExecutor(1, "encoder")

    @contextlib.asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        deadline_s = steady_s() + _LONGEST_WAIT_S
        async with self._turn:
            while True:
                if (wait_s := self._publisher.latest.published_s + _HEAD_START_S - steady_s()) > 0:
                    await asyncio.sleep(wait_s)
                if self._idle.is_set() or steady_s() >= deadline_s:
                    break
                with contextlib.suppress(asyncio.TimeoutError):
                    await asyncio.wait_for(self._idle.wait(), deadline_s - steady_s())
                await asyncio.sleep(_HEAD_START_S)
            await asyncio.sleep(0)  # a frame that has arrived goes first
            yield

    async def encode(self, work: Callable[..., _Result], *arguments: Any) -> _Result:
        return await asyncio.get_running_loop().run_in_executor(self._encoder, work, *arguments)

    def close(self) -> None:
        self._encoder.shutdown(wait=False, cancel_futures=True)


class Reader:
    def __init__(self, role: Role, publisher: Publisher, scheduler: WatcherScheduler) -> None:
        self.role = role
        self._publisher = publisher
        self._scheduler = scheduler
        self._sequence = self._level = 0
        self._sent_s, self._sent_bytes = -math.inf, 0

    def skip_latest(self) -> None:
        self._sequence = self._publisher.latest.scene.sequence

    async def respond(self, request: pb.WatchRequest) -> pb.WatchResponse | None:
        """The newest scene that this reader has not had, or None if there will be no more. Raises InputError.

        Readers share the response, so serialize it before the next `await`.
        """
        asked_s, encoding = steady_s(), _encoding_of(request)
        period_s = 1 / request.max_rate_hz if request.max_rate_hz else 0.0
        pause_s = max(period_s, self._sent_bytes / request.max_bytes_per_s if request.max_bytes_per_s else 0.0)
        due_s = max(self._sent_s + pause_s, asked_s)
        if due_s > asked_s:
            await asyncio.sleep(due_s - asked_s)
        if not await self._publisher.newer_than(self._sequence):
            return None
        most_bytes = request.max_bytes_per_s * (period_s or 1.0) - _FRAMING_BYTES if request.max_bytes_per_s else None
        if self.role is Role.PLANNER:
            published, encoding = await self._encode(encoding, most_bytes, asyncio.to_thread)
        else:
            async with self._scheduler.turn():
                published, encoding = await self._encode(encoding, most_bytes, self._scheduler.encode)
        # Counting from when it was due keeps the rate. The lower bound prevents a burst after a long wait.
        self._sent_s = max(due_s, steady_s() - pause_s / 4)
        response = published.response(encoding, asked_s)
        self._sequence, self._sent_bytes = published.scene.sequence, len(response.zlib_scene) + _FRAMING_BYTES
        return response

    async def _encode(
        self, encoding: Encoding, most_bytes: float | None, in_thread: Callable[..., Any]
    ) -> tuple[Published, Encoding]:
        """The latest scene, and the encoding to send. Any that takes longer than a copy is made off the event loop."""
        published = self._publisher.latest
        is_slow = encoding.compress or encoding.grid_resolution_m or _has_thumbnail(encoding)
        if most_bytes is not None:
            encoding = await in_thread(published.fitting, replace(encoding, level=self._level), most_bytes)
            self._level = encoding.level
        elif is_slow and not published.is_encoded(encoding):
            await in_thread(published.encode, encoding)
        return published, encoding


def _has_thumbnail(encoding: Encoding) -> bool:
    return Layer.THUMBNAIL.value in encoding.layers


def _encoding_of(request: pb.WatchRequest) -> Encoding:
    if request.max_rate_hz and not request.max_rate_hz >= _MIN_RATE_HZ:
        raise InputError("max_rate_hz", f"must be 0 or at least {_MIN_RATE_HZ}, not {request.max_rate_hz}")
    if 0 < request.max_bytes_per_s < MIN_BYTES_PER_S:
        raise InputError("max_bytes_per_s", f"must be 0 or at least {MIN_BYTES_PER_S}, not {request.max_bytes_per_s}")
    if not 0 <= request.grid_resolution_m < math.inf:
        raise InputError("grid_resolution_m", f"must be 0 or more, not {request.grid_resolution_m}")
    if unknown := set(request.layers) - _LAYERS:
        raise InputError("layers", f"{min(unknown)} is not a layer")
    return Encoding(
        frozenset(request.layers), request.compress or request.max_bytes_per_s > 0, request.grid_resolution_m
    )
