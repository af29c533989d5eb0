"""The threads that step the pipeline, as the event loop sees them."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import TypeVar

_Result = TypeVar("_Result")

FRAMES_AT_ONCE = 2
"""One can be in the sensors' stages while the one before updates the world."""


class Turn:
    """One job's place in the order. A job may let the next begin early, but jobs end in the order that they began."""

    def __init__(self, earlier: "Turn | None" = None) -> None:
        self.released: Future[None] = Future()
        """Done once the next job may begin."""
        self.released.set_running_or_notify_cancel()  # A waiter that is cancelled must not cancel it.
        self._earlier, self._ended = earlier, threading.Event()

    def wait_for_earlier(self) -> None:
        """Waits until the job before has ended."""
        if self._earlier:
            self._earlier._ended.wait()
        self._earlier = None

    def release(self) -> None:
        """Lets the next job begin, once the job before has ended."""
        self.wait_for_earlier()
        if not self.released.done():
            self.released.set_result(None)

    def take(self, work: Callable[["Turn"], _Result], deliver: Callable[[_Result | Exception], object]) -> None:
        """Does the job on this thread, and delivers its result or its error before the next job can."""
        if self._earlier:
            self._earlier.released.result()
        try:
            result: _Result | Exception = work(self)
        except Exception as error:
            result = error
        self.release()
        try:
            deliver(result)
        finally:
            self._ended.set()


class Worker:
    def __init__(self) -> None:
        self.idle = asyncio.Event()
        self.idle.set()
        self.finished_count = 0
        self._started_count = 0
        self._last: Turn | None = None
        self._threads = ThreadPoolExecutor(FRAMES_AT_ONCE, "pipeline")

    @property
    def has_room(self) -> bool:
        """Whether a new job would begin at once."""
        return self._last is None or self._last.released.done()

    async def wait_for_room(self) -> None:
        if self._last:
            await asyncio.wrap_future(self._last.released)

    async def run(self, work: Callable[[Turn], _Result]) -> _Result:
        """Runs a job that may overlap its neighbours. If the caller is cancelled, the job still runs to its end."""
        self._started_count += 1
        self.idle.clear()
        self._last = Turn(self._last)
        loop = asyncio.get_running_loop()
        future: asyncio.Future[_Result] = loop.create_future()

        def deliver(result: _Result | Exception) -> None:
            loop.call_soon_threadsafe(partial(self._finish, future, result))

        self._threads.submit(self._last.take, work, deliver)
        return await future

    async def run_alone(self, work: Callable[[], _Result]) -> _Result:
        def alone(turn: Turn) -> _Result:
            turn.wait_for_earlier()
            return work()

        return await self.run(alone)

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)

    def _finish(self, future: asyncio.Future[_Result], result: _Result | Exception) -> None:
        if future.cancelled():
            pass
        elif isinstance(result, Exception):
            future.set_exception(result)
        else:
            future.set_result(result)
        self.finished_count += 1
        if self.finished_count == self._started_count:
            self.idle.set()
