"""`masthead.v1.Perception`."""

import asyncio
import time
from collections.abc import AsyncIterator
from concurrent.futures import Executor
from importlib.metadata import version
from typing import Any

import grpc

from masthead.messages import DaemonStatus, Rig, Source, Status
from masthead.messages.codec import encode_status
from masthead.messages.codec.scene import decode_health
from masthead.server.config import DaemonConfig
from masthead.server.feed import Feed
from masthead.server.metrics import Metrics
from masthead.server.publisher import Publisher
from masthead.server.toolkit import Toolkit
from masthead.v1 import perception_pb2 as pb

_Context = grpc.aio.ServicerContext[Any, Any]
_MIN_RATE_HZ = 0.01


class PerceptionService:
    def __init__(self, config: DaemonConfig, worker: Executor, publisher: Publisher, metrics: Metrics) -> None:
        self.toolkit: Toolkit | None = None
        """Set once the daemon is ready."""
        self._config = config
        self._worker = worker
        self._publisher = publisher
        self._metrics = metrics
        self._feed: Feed | None = None
        self._last_rig: Rig | None = None
        self._watcher_count = 0
        self._version = version("masthead")

    async def Feed(self, requests: AsyncIterator[pb.FeedRequest], context: _Context) -> None:
        if self.toolkit is None:  # frames held until then would be taken for fresh
            await context.abort(grpc.StatusCode.ABORTED, "it is still warming up")
        if self._feed is not None:
            await context.abort(grpc.StatusCode.ALREADY_EXISTS, "another feeder is connected; one at a time")
        self._feed = feed = Feed(self.toolkit, self._worker, self._publisher, self._metrics)
        try:
            await feed.serve(requests, context.write)
        finally:
            self._feed, self._last_rig = None, feed.rig or self._last_rig

    async def Watch(self, requests: AsyncIterator[pb.WatchRequest], context: _Context) -> None:
        if self._watcher_count >= self._config.max_watchers:
            await context.abort(
                grpc.StatusCode.RESOURCE_EXHAUSTED, f"the limit is {self._config.max_watchers} watchers"
            )
        self._count_watchers(+1)
        try:
            sequence, sent_s = 0, -float("inf")
            async for request in requests:
                asked_s = time.monotonic()
                if request.max_rate_hz:
                    if not request.max_rate_hz >= _MIN_RATE_HZ:
                        cause = f"max_rate_hz: must be 0 or at least {_MIN_RATE_HZ}, not {request.max_rate_hz}"
                        await context.abort(grpc.StatusCode.INVALID_ARGUMENT, cause)
                    await asyncio.sleep(max(sent_s + 1 / request.max_rate_hz - asked_s, 0.0))
                await self._publisher.newer_than(sequence)
                sent_s = time.monotonic()
                response = pb.WatchResponse(held_s=sent_s - asked_s)
                self._publisher.copy_into(response.scene, layers=request.layers)
                sequence = response.scene.sequence
                await context.write(response)
        except asyncio.CancelledError:
            pass  # the watcher left, or the daemon stops; gRPC would log the second as an error
        finally:
            self._count_watchers(-1)

    async def GetScene(self, request: pb.GetSceneRequest, context: _Context) -> pb.GetSceneResponse:
        asked_s = time.monotonic()
        if request.wait_for_next:
            await self._publisher.newer_than(self._publisher.latest.sequence)
        response = pb.GetSceneResponse(held_s=time.monotonic() - asked_s)
        self._publisher.copy_into(response.scene, layers=request.layers)
        return response

    async def GetStatus(self, request: pb.GetStatusRequest, context: _Context) -> pb.GetStatusResponse:
        scene = self._publisher.latest
        return encode_status(
            DaemonStatus(
                version=self._version,
                engine=self.toolkit.model.description if self.toolkit and self.toolkit.model else "none",
                rig=(self._feed.rig if self._feed else None) or self._last_rig,
                status=Status(scene.status),
                source=Source(scene.source),
                sensors=tuple(map(decode_health, scene.sensors)),
                feeder_connected=self._feed is not None,
                watcher_count=self._watcher_count,
            )
        )

    def _count_watchers(self, change: int) -> None:
        self._watcher_count += change
        self._metrics.watchers.set(self._watcher_count)
