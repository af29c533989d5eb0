"""One feeder's stream: requests in, exactly one response each out."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import Executor
from dataclasses import dataclass

from masthead.messages import DropReason, Fault, InputError, Reply, Rig, Source
from masthead.messages.codec import decode_rig, encode_reply, inherit
from masthead.server.metrics import Metrics
from masthead.server.processor import Outcome, Processor
from masthead.server.publisher import Publisher
from masthead.server.toolkit import Toolkit
from masthead.v1 import perception_pb2 as pb

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Waiting:
    index: int
    request: pb.FeedRequest
    received_s: float


class Feed:
    """At most one request waits while one is worked on. A live frame that waits gives way to a newer one."""

    def __init__(self, toolkit: Toolkit, worker: Executor, publisher: Publisher, metrics: Metrics) -> None:
        self._toolkit = toolkit
        self._worker = worker
        self._publisher = publisher
        self._metrics = metrics
        self._processor: Processor | None = None
        self._waiting: asyncio.Queue[_Waiting | None] = asyncio.Queue(maxsize=1)
        self._writing = asyncio.Lock()

    @property
    def rig(self) -> Rig | None:
        return self._processor.rig if self._processor else None

    async def serve(
        self, requests: AsyncIterator[pb.FeedRequest], write: Callable[[pb.FeedResponse], Awaitable[None]]
    ) -> None:
        self._write = write
        tasks = [asyncio.create_task(self._read(requests)), asyncio.create_task(self._work())]
        try:
            await asyncio.gather(*tasks)
        finally:
            for task in tasks:
                task.cancel()

    async def _read(self, requests: AsyncIterator[pb.FeedRequest]) -> None:
        index = 0
        async for request in requests:
            arrived = _Waiting(index, request, time.monotonic())
            index += 1
            live = self._processor is not None and self._processor.source is Source.LIVE
            if live and request.HasField("frame") and self._waiting.full():
                older = self._waiting.get_nowait()
                if older is not None and older.request.HasField("frame"):
                    inherit(request.frame, older.request.frame)
                    self._waiting.put_nowait(arrived)
                    await self._answer(older, Outcome(dropped=DropReason.SUPERSEDED))
                    continue
                self._waiting.put_nowait(older)
            await self._waiting.put(arrived)
        await self._waiting.put(None)

    async def _work(self) -> None:
        loop = asyncio.get_running_loop()
        while (waiting := await self._waiting.get()) is not None:
            await self._answer(waiting, await loop.run_in_executor(self._worker, self._handle, waiting))

    def _handle(self, waiting: _Waiting) -> Outcome:
        request = waiting.request
        try:
            if request.HasField("start"):
                self._start(request.start)
                return Outcome()
            if not request.HasField("frame"):
                raise InputError("content", "the request holds neither a start nor a frame")
            if self._processor is None:
                raise InputError("frame", "there is no rig yet; send a FeedStart first")
            return self._processor.process(request.frame, waiting.received_s)
        except InputError as error:
            return Outcome(faults=(Fault(error.field, error.cause),))
        except Exception as error:
            # A fault of ours. Half-updated state is not to be trusted, but the boat still needs a lookout.
            _log.exception("a frame failed, so state was cleared")
            if self._processor is not None:
                self._processor.clear()
            return Outcome(faults=(Fault("frame", f"internal error, so state was cleared: {error!r}"),))

    def _start(self, start: pb.FeedStart) -> None:
        if start.source not in (Source.LIVE.value, Source.REPLAY.value, Source.SIMULATION.value):
            raise InputError("source", "say whether the feed is SOURCE_LIVE, SOURCE_REPLAY or SOURCE_SIMULATION")
        self._processor = Processor(decode_rig(start.rig), Source(start.source), self._toolkit)

    async def _answer(self, waiting: _Waiting, outcome: Outcome) -> None:
        response = encode_reply(Reply(None, outcome.faults, outcome.dropped, waiting.index))
        if outcome.scene is not None and self._processor is not None:
            outcome.scene.stage_seconds["total"] = time.monotonic() - waiting.received_s
            captured_s = waiting.received_s - outcome.backlog_s
            self._publisher.publish(outcome.scene, self._processor.source, captured_s, outcome.cleared)
            await asyncio.sleep(0)  # the planner is served before the feeder
            self._publisher.copy_into(response.scene, outcome.scene)
            self._metrics.time(outcome.scene.stage_seconds)
        if waiting.request.HasField("frame"):
            unpublished = outcome.dropped.name.lower() if outcome.dropped else "refused"
            self._metrics.frames.labels(unpublished if outcome.scene is None else "published").inc()
        self._metrics.faults.inc(len(outcome.faults))
        async with self._writing:
            await self._write(response)
