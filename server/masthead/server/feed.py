"""Serves Feed calls: requests in, and exactly one response for each out."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass, replace
from functools import partial

from google.protobuf.message import DecodeError

from masthead.messages import DropReason, Fault, InputError, Reply, Source, Status
from masthead.messages.clock import steady_s
from masthead.messages.codec import decode_rig, encode_reply, inherit
from masthead.messages.codec.values import present
from masthead.server.black_box import FrameLog
from masthead.server.ingest import Arrival, Dropped
from masthead.server.processor import Outcome, process
from masthead.server.publish.encodings import Published
from masthead.server.publish.publisher import Publisher
from masthead.server.runtime.access import FIRST_REQUEST_S, Place
from masthead.server.runtime.metrics import Metrics
from masthead.server.runtime.readiness import Readiness
from masthead.server.runtime.runner import ThreadRunner
from masthead.server.runtime.stage_threads import StageThreads
from masthead.server.runtime.toolkit import Toolkit
from masthead.server.runtime.worker import FRAMES_AT_ONCE, Turn, Worker
from masthead.server.session import Session
from masthead.v1 import frame_pb2
from masthead.v1 import perception_pb2 as pb

_SOURCES = (Source.LIVE.value, Source.REPLAY.value, Source.SIMULATION.value)


@dataclass(frozen=True)
class _Waiting:
    index: int
    request: pb.FeedRequest
    arrival: Arrival


class FeedHandler:
    """Handles the requests of all Feed calls. It keeps the last session, so that a feeder can resume it."""

    def __init__(
        self, worker: Worker, threads: StageThreads, publisher: Publisher, metrics: Metrics, readiness: Readiness
    ) -> None:
        self.toolkit: Toolkit | None = None
        """Set once the daemon is warm."""
        self.frame_log: FrameLog | None = None
        """Set then too, if the daemon records."""
        self.session: Session | None = None
        self.last_status: Status | None = None
        """Of the last scene that a frame gave."""
        self.metrics, self.worker = metrics, worker
        self._threads, self._publisher, self._readiness = threads, publisher, readiness

    async def start(self, start: pb.FeedStart, *, may_resume: bool) -> Session:
        """Raises InputError."""
        if start.source not in _SOURCES:
            raise InputError("source", "say whether the feed is SOURCE_LIVE, SOURCE_REPLAY or SOURCE_SIMULATION")
        # On the worker, since the last call's last frame may still be in the pipeline.
        may_resume = may_resume and not start.clear_state
        self.session = await self.worker.run_alone(partial(self._session_for, start, may_resume))
        return self.session

    async def process(self, session: Session, waiting: _Waiting) -> Outcome:
        with self._publisher.at_work():
            return await self.worker.run(partial(self._process, session, waiting.request.frame, waiting.arrival))

    def publish(self, outcome: Outcome, received_s: float) -> Published | None:
        if outcome.failure or outcome.scene is not None:
            self._readiness.note_frame(failed=bool(outcome.failed_stages))
        if outcome.failure:
            self._publisher.fail(outcome.failure)
        elif outcome.dropped and outcome.dropped.same_stamp:
            self._publisher.note_frozen_stamp()
        elif outcome.scene is not None:
            self.last_status, last_epoch = Status(outcome.scene.status), self._publisher.latest.scene.epoch
            published = self._publisher.publish(outcome, received_s)
            if published.scene.epoch != last_epoch:
                self.metrics.epochs.inc()
            return published
        return None

    def _process(self, session: Session, frame: frame_pb2.Frame, arrival: Arrival, turn: Turn) -> Outcome:
        runner = ThreadRunner(self._threads, turn, live=session.source is Source.LIVE)
        outcome = process(session, runner, frame, arrival)
        if self.frame_log is None:
            return outcome
        return replace(outcome, frame_number=self.frame_log.add(frame, arrival, runner.calls, outcome))

    def _session_for(self, start: pb.FeedStart, may_resume: bool) -> Session:
        rig, source, last = decode_rig(start.rig), Source(start.source), self.session
        # The order of sensors matters, and two dictionaries are equal in any order.
        same_rig = last is not None and last.rig == rig and list(last.rig.sensors) == list(rig.sensors)
        resumed = may_resume and last is not None and same_rig and source is last.source is Source.LIVE
        if self.frame_log:
            self.frame_log.note_start(start, resumed=resumed)
        if last and resumed:
            last.ingest.note_reconnection()
            return last
        return Session(rig, self.toolkit, source)


class FeedCall:
    """One call. At most one request waits for the pipeline. A live frame that waits gives way to a newer one."""

    def __init__(
        self, handler: FeedHandler, place: Place, write: Callable[[bytes], Awaitable[None]], *, same_host: bool
    ) -> None:
        self._handler, self._place, self._write, self._same_host = handler, place, write, same_host
        self._session: Session | None = None
        self._waiting: asyncio.Queue[_Waiting | None] = asyncio.Queue(maxsize=1)
        self._taking, self._writing = asyncio.Lock(), asyncio.Lock()
        self._tasks: list[asyncio.Task[None]] = []
        self._has_ended = False

    async def serve(self, requests: AsyncIterator[bytes]) -> None:
        self._place.wait_for_caller(FIRST_REQUEST_S)
        jobs = self._read(requests), *(self._work() for _ in range(FRAMES_AT_ONCE))
        self._tasks = list(map(asyncio.create_task, jobs))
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
        reading, *working = self._tasks
        reading.cancel()
        await self._waiting.put(None)
        await asyncio.wait(working)

    async def _read(self, requests: AsyncIterator[bytes]) -> None:
        index = 0
        async for data in requests:
            self._note_activity()
            arrived = self._parse(index, data)
            index += 1
            self._handler.metrics.count_frames("superseded_in_feeder", arrived.request.frame.superseded_count)
            self._handler.metrics.count_frames("unsent", arrived.request.unsent_count)
            if not await self._supersede(arrived):
                await self._waiting.put(arrived)
        await self._waiting.put(None)

    def _parse(self, index: int, data: bytes) -> _Waiting:
        received_s, wall_ns, request = steady_s(), time.time_ns() if self._same_host else None, pb.FeedRequest()
        try:
            request.ParseFromString(data)
        except DecodeError:
            request.Clear()
        return _Waiting(
            index, request, Arrival(received_s, request.frame.age_s, present(request, "daemon_clock_s"), wall_ns)
        )

    async def _supersede(self, arrived: _Waiting) -> bool:
        live = self._session is not None and self._session.source is Source.LIVE
        if not (live and arrived.request.HasField("frame") and self._waiting.full()):
            return False
        older = self._waiting.get_nowait()
        if older is None or not older.request.HasField("frame"):
            self._waiting.put_nowait(older)
            return False
        inherit(arrived.request.frame, older.request.frame)
        self._waiting.put_nowait(arrived)
        await self._answer(older, Outcome(dropped=Dropped(DropReason.SUPERSEDED)))
        return True

    async def _work(self) -> None:
        """Two of these take requests in turns. The worker ends its jobs in order, so the answers keep their order."""
        while True:
            async with self._taking:
                while (waiting := await self._take()) and not (self._session and waiting.request.HasField("frame")):
                    await self._answer(waiting, await self._handle_other(waiting))
            if waiting is None or self._session is None:
                return
            await self._answer(waiting, await self._handler.process(self._session, waiting))

    async def _take(self) -> _Waiting | None:
        """The next request. It stays in the queue until it can begin, so that a newer one can still supersede it."""
        if self._has_ended:
            return None
        while (waiting := await self._waiting.get()) and not self._handler.worker.has_room:
            self._waiting.put_nowait(waiting)
            await self._handler.worker.wait_for_room()
        self._has_ended = waiting is None
        return waiting

    async def _handle_other(self, waiting: _Waiting) -> Outcome:
        """Handles any request but a frame that can be processed."""
        if waiting.request.HasField("start"):
            try:
                self._session = await self._handler.start(waiting.request.start, may_resume=waiting.index == 0)
                return Outcome()
            except InputError as error:
                fault = error.fault
        elif waiting.request.HasField("frame"):
            fault = Fault("frame", "there is no rig yet; send a FeedStart first")
        else:
            fault = Fault("content", "the request is no FeedRequest, or holds neither a start nor a frame")
        return await self._handler.worker.run_alone(lambda: Outcome(faults=(fault,)))  # after the frames before it

    async def _answer(self, waiting: _Waiting, outcome: Outcome) -> None:
        published = self._handler.publish(outcome, waiting.arrival.received_s)
        await asyncio.sleep(0)  # This lets the planner be served before the feeder.
        if outcome.failure:
            cause = f"the frame failed, so state was cleared: {outcome.failure.cause}"
            outcome = replace(outcome, faults=(Fault("frame", cause),))
        response = encode_reply(
            Reply(outcome.faults, outcome.dropped.reason if outcome.dropped else None, waiting.index)
        )
        # Counting waits until the response is on its way.
        asyncio.get_running_loop().call_soon(self._handler.metrics.count, outcome, waiting.request.HasField("frame"))
        async with self._writing:
            response.daemon_clock_s = steady_s()
            if published:
                response.scene.CopyFrom(published.scene)
                response.scene.age_s = response.daemon_clock_s - published.captured_s
            await self._write(response.SerializeToString())
        self._note_activity()

    def _note_activity(self) -> None:
        self._place.stop_waiting()
        self._place.wait_for_caller()
