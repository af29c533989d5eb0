"""The thread that steps the pipeline, as the event loop sees it."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

_Result = TypeVar("_Result")


class Worker:
    def __init__(self) -> None:
        self.idle = asyncio.Event()
        self.idle.set()
        self.finished_count = 0
        self._started_count = 0
        self._thread = ThreadPoolExecutor(1, "pipeline")

    async def run(self, work: Callable[[], _Result]) -> _Result:
        """If the caller is cancelled, the work still runs to its end, and the worker is busy until then."""
        self._started_count += 1
        self.idle.clear()
        future = asyncio.wrap_future(self._thread.submit(work))
        future.add_done_callback(self._finish)
        return await asyncio.shield(future)

    def close(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)

    def _finish(self, _: object) -> None:
        self.finished_count += 1
        if self.finished_count == self._started_count:
            self.idle.set()
