"""The asyncio client. It runs the blocking one in threads, so the rules on stale data exist once."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from typing import Any

from masthead.client.client import Client
from masthead.client.connection import DEFAULT_ADDRESS
from masthead.client.feeder import Feeder
from masthead.messages import DaemonStatus, Frame, Layer, Reply, Rig, Scene, Source


class AsyncFeeder:
    def __init__(self, feeder: Feeder) -> None:
        self._feeder = feeder
        self._send_lock = asyncio.Lock()

    async def send(self, frame: Frame) -> Reply:
        """Several may be under way at once. On a live feed, the newest frame wins."""
        async with self._send_lock:
            reply = await asyncio.to_thread(self._feeder.post, frame)
        return await asyncio.wrap_future(reply)

    async def set_rig(self, rig: Rig) -> None:
        async with self._send_lock:
            await asyncio.to_thread(self._feeder.set_rig, rig)


class AsyncClient:
    """`Client` for asyncio, with the same arguments and rules."""

    def __init__(self, address: str = DEFAULT_ADDRESS, **options: Any) -> None:
        self._client = Client(address, **options)

    async def __aenter__(self) -> "AsyncClient":
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await asyncio.to_thread(self._client.close)

    async def watch(
        self, layers: Iterable[Layer] = (), max_rate_hz: float = 0.0, **options: Any
    ) -> AsyncGenerator[Scene, None]:
        scenes = self._client.watch(layers, max_rate_hz, **options)
        reader = ThreadPoolExecutor(1, "masthead-watch")  # its own, so that other work cannot hold up a scene
        try:
            while scene := await asyncio.wrap_future(reader.submit(next, scenes, None)):
                yield self.as_of_now(scene)  # Another task may have held the event loop since the scene came.
        finally:
            reader.submit(scenes.close)
            reader.shutdown(wait=False)

    async def scene(self, layers: Iterable[Layer] = (), *, wait_for_next: bool = False) -> Scene:
        return self.as_of_now(await asyncio.to_thread(self._client.scene, layers, wait_for_next=wait_for_next))

    def as_of_now(self, scene: Scene) -> Scene:
        return self._client.as_of_now(scene)

    async def status(self) -> DaemonStatus:
        return await asyncio.to_thread(self._client.status)

    async def mark(self, text: str = "") -> str:
        return await asyncio.to_thread(self._client.mark, text)

    @asynccontextmanager
    async def feed(self, rig: Rig, source: Source = Source.LIVE, **options: Any) -> AsyncIterator[AsyncFeeder]:
        feeder = await asyncio.to_thread(self._client.feed, rig, source, **options)
        try:
            yield AsyncFeeder(feeder)
        finally:
            await asyncio.to_thread(feeder.close)
