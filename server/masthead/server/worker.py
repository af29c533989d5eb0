"""The thread that perception runs on, and its watchdog."""

import asyncio
import logging
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from masthead.server.stopwatch import Stopwatch

_Result = TypeVar("_Result")
_TICK_S = 0.25
_log = logging.getLogger(__name__)


class HungError(Exception):
    def __init__(self, stage: str, cause: str) -> None:
        super().__init__(cause)
        self.stage = stage


class Worker:
    """A thread cannot be killed, so one that hangs is left behind. A stage that holds two is no longer run."""

    def __init__(self, stage_timeout_s: float) -> None:
        self.idle = asyncio.Event()
        self.idle.set()
        self._turn = asyncio.Lock()
        self._timeout_s = stage_timeout_s
        self._thread = ThreadPoolExecutor(1, "perception")
        self._stuck: list[tuple[str, Future[Any]]] = []

    async def run(self, work: Callable[[Stopwatch], _Result]) -> _Result:
        """Raises HungError. The watch goes on if the caller leaves, or the next would queue behind a hang."""
        task = asyncio.create_task(self._run(work))
        task.add_done_callback(lambda done: done.cancelled() or done.exception())
        return await asyncio.shield(task)

    async def _run(self, work: Callable[[Stopwatch], _Result]) -> _Result:
        async with self._turn:
            self._stuck = [(stage, future) for stage, future in self._stuck if not future.done()]
            counts = Counter(stage for stage, _ in self._stuck)
            stopwatch = Stopwatch(benched={stage for stage, count in counts.items() if count >= 2})
            self.idle.clear()
            try:
                return await self._watch(self._thread.submit(work, stopwatch), stopwatch)
            finally:
                self.idle.set()

    def close(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)

    async def _watch(self, future: Future[_Result], stopwatch: Stopwatch) -> _Result:
        """It counts ticks, not time, so that a machine that was suspended is not taken for a hang."""
        result, spell, ticks = asyncio.wrap_future(future), None, 0
        while not (await asyncio.wait([result], timeout=_TICK_S))[0]:
            ticks = ticks + 1 if spell is not None and stopwatch.running is spell else 0
            spell = stopwatch.running
            if ticks * _TICK_S >= self._timeout_s:
                _log.error("The %s stage has hung, so state was cleared", stopwatch.last_stage)
                self._stuck.append((stopwatch.last_stage, future))
                self.close()
                self._thread = ThreadPoolExecutor(1, "perception")
                raise HungError(stopwatch.last_stage, f"it hung for over {self._timeout_s:g} s")
        return result.result()
