"""One feeder's stream: requests in, exactly one response each out."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass, replace
from functools import partial

from google.protobuf.message import DecodeError

from masthead.messages import DropReason, Fault, InputError, Reply, Rig, Source, StageFailure
from masthead.messages.codec import decode_rig, encode_reply, inherit
from masthead.server.metrics import Metrics
from masthead.server.processor import Outcome, Processor
from masthead.server.publisher import Publisher
from masthead.server.readiness import Readiness
from masthead.server.stopwatch import Stopwatch
from masthead.server.toolkit import Toolkit
from masthead.server.worker import HungError, Worker
from masthead.v1 import perception_pb2 as pb

_SOURCES = (Source.LIVE.value, Source.REPLAY.value, Source.SIMULATION.value)


@dataclass(frozen=True)
class _Waiting:
    index: int
    request: pb.FeedRequest
    received_s: float


class Feed:
    """At most one request waits while one is worked on. A live frame that waits gives way to a newer one."""

    def __init__(
        self, toolkit: Toolkit, worker: Worker, publisher: Publisher, metrics: Metrics, readiness: Readiness
    ) -> None:
        self._toolkit = toolkit
        self._worker = worker
        self._publisher = publisher
        self._metrics = metrics
        self._readiness = readiness
        self._processor: Processor | None = None
        self._waiting: asyncio.Queue[_Waiting | None] = asyncio.Queue(maxsize=1)
        self._writing = asyncio.Lock()
        self._tasks: list[asyncio.Task[None]] = []

    @property
    def rig(self) -> Rig | None:
        return self._processor.rig if self._processor else None

    async def serve(self, requests: AsyncIterator[bytes], write: Callable[[bytes], Awaitable[None]]) -> None:
        self._write = write
        self._tasks = [asyncio.create_task(self._read(requests)), asyncio.create_task(self._work())]
        try:
            ended, _ = await asyncio.wait(self._tasks, return_when=asyncio.FIRST_EXCEPTION)
            for task in ended:
                if not task.cancelled():
                    task.result()
        finally:
            for task in self._tasks:
                task.cancel()

    async def drain(self) -> None:
        """Takes no more requests, and answers those that it has."""
        reading, working = self._tasks
        reading.cancel()
        await self._waiting.put(None)
        await asyncio.wait([working])

    async def _read(self, requests: AsyncIterator[bytes]) -> None:
        index = 0
        async for data in requests:
            arrived = _Waiting(index, pb.FeedRequest(), time.monotonic())
            index += 1
            try:
                arrived.request.ParseFromString(data)
            except DecodeError:
                arrived.request.Clear()
            self._metrics.count_frames("superseded_in_feeder", arrived.request.frame.superseded_count)
            self._metrics.count_frames("unsent", arrived.request.unsent_count)
            if not await self._supersede(arrived):
                await self._waiting.put(arrived)
        await self._waiting.put(None)

    async def _supersede(self, arrived: _Waiting) -> bool:
        live = self._processor is not None and self._processor.source is Source.LIVE
        if not (live and arrived.request.HasField("frame") and self._waiting.full()):
            return False
        older = self._waiting.get_nowait()
        if older is None or not older.request.HasField("frame"):
            self._waiting.put_nowait(older)
            return False
        inherit(arrived.request.frame, older.request.frame)
        self._waiting.put_nowait(arrived)
        await self._answer(older, Outcome(dropped=DropReason.SUPERSEDED))
        return True

    async def _work(self) -> None:
        while (waiting := await self._waiting.get()) is not None:
            await self._answer(waiting, await self._handle(waiting))

    async def _handle(self, waiting: _Waiting) -> Outcome:
        request = waiting.request
        try:
            if request.HasField("start"):
                self._processor = await self._worker.run(partial(self._start, request.start))
                return Outcome()
            if not request.HasField("frame"):
                raise InputError("content", "the request is no FeedRequest, or holds neither a start nor a frame")
            if (processor := self._processor) is None:
                raise InputError("frame", "there is no rig yet; send a FeedStart first")
        except InputError as error:
            return Outcome(faults=(error.fault,))
        try:
            with self._publisher.at_work():
                return await self._worker.run(partial(processor.process, request.frame, waiting.received_s))
        except HungError as error:
            cause = f"the {error.stage} stage hung"
            self._processor = await self._worker.run(lambda _: processor.renewed(cause))
            return Outcome(failure=StageFailure(error.stage, str(error)))

    def _start(self, start: pb.FeedStart, _: Stopwatch) -> Processor:
        if start.source not in _SOURCES:
            raise InputError("source", "say whether the feed is SOURCE_LIVE, SOURCE_REPLAY or SOURCE_SIMULATION")
        return Processor(decode_rig(start.rig), Source(start.source), self._toolkit)

    async def _answer(self, waiting: _Waiting, outcome: Outcome) -> None:
        scene = b""
        if outcome.failure:
            self._publisher.fail(outcome.failure)
            cause = f"the {outcome.failure.stage} stage failed, so state was cleared: {outcome.failure.cause}"
            outcome = replace(outcome, faults=(Fault("frame", cause),))
        elif outcome.stuck:
            self._publisher.note_stuck()
        elif outcome.scene is not None:
            published = self._publisher.publish(outcome, waiting.received_s)
            await asyncio.sleep(0)  # the planner is served before the feeder
            scene = published.for_feeder()
        reply = encode_reply(Reply(outcome.faults, outcome.dropped, waiting.index))
        is_frame = waiting.request.HasField("frame")
        asyncio.get_running_loop().call_soon(self._metrics.count, outcome, is_frame)  # once the reply is on its way
        if outcome.failure or outcome.scene is not None:
            self._readiness.note_frame(failed=bool(outcome.failed_stages))
        async with self._writing:
            await self._write(scene + reply.SerializeToString())
