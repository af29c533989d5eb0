"""Decides when only a new process can mend the daemon. systemd or the container's restart policy then starts one."""

import asyncio
import contextlib
import faulthandler
import os
import socket
import sys
from collections.abc import Callable, Iterator

from masthead.messages.clock import steady_s
from masthead.server.runtime.stage_threads import StageThreads
from masthead.server.runtime.worker import Worker

_TICK_S = 0.5
_FROZEN_TIMEOUTS = 6  # The whole process counts as frozen after this many of a stage's timeouts.
_MIN_FROZEN_S = 10.0
_WARM_UP_S = 3600.0  # A first start may build the engine twice, and compiles the kernels.


class Watchdog:
    def __init__(
        self,
        worker: Worker,
        threads: StageThreads,
        is_blind: Callable[[], bool],
        timeout_s: float,
        restart_after_s: float,
    ) -> None:
        """`timeout_s` is a stage's. `restart_after_s` is how long to carry on without a disabled stage."""
        self.warm = False
        self._worker, self._threads, self._is_blind = worker, threads, is_blind
        self._frozen_s, self._restart_after_s = max(_FROZEN_TIMEOUTS * timeout_s, _MIN_FROZEN_S), restart_after_s
        self._stalled_s, self._progress = 0.0, (0, 0)

    @contextlib.contextmanager
    def armed(self) -> Iterator[None]:
        """Inside this, the process exits with 1 if the event loop stops calling `watch`.

        faulthandler's timer needs no GIL, so it works even while a C extension holds that for ever. It logs every
        thread's stack first. It cannot tell a process that a signal has stopped for that long from a frozen one.
        """
        with open(os.devnull, "w") as self._nowhere:  # noqa: PTH123
            try:
                yield
            finally:
                faulthandler.cancel_dump_traceback_later()

    async def watch(self) -> str:
        """Returns, with the cause, once the daemon must restart."""
        while not (cause := self._stalled_pipeline() or self._broken_stage()):
            faulthandler.dump_traceback_later(self._frozen_s, exit=True, file=sys.__stderr__ or self._nowhere)
            notify_systemd("WATCHDOG=1")
            await asyncio.sleep(_TICK_S)
        return cause

    def _stalled_pipeline(self) -> str:
        """The cause, if the pipeline has made no progress for too long."""
        progress = self._worker.finished_count, self._threads.heartbeat
        stalled = progress == self._progress and not self._worker.idle.is_set()
        self._stalled_s, self._progress = (self._stalled_s + _TICK_S) * stalled, progress
        if self._stalled_s > (self._frozen_s if self.warm else _WARM_UP_S):
            return f"the {'pipeline' if self.warm else 'warm-up'} has hung for {self._stalled_s:.0f} s"
        return ""

    def _broken_stage(self) -> str:
        """A restart blinds every sensor for some seconds. It waits unless the boat cannot steer in any case."""
        for stage, since_s in self._threads.disabled():
            is_due = stage.essential or self._is_blind() or steady_s() - since_s > self._restart_after_s
            if is_due and not stage.best_effort:
                return f"the {stage.title} stage keeps hanging"
        for name, failing_s in self._threads.failing_essentials().items():
            if failing_s > self._restart_after_s:  # Resets have not cured it, so the cause lies outside the stage.
                return f"the {name.value} stage has failed on every frame for {failing_s:.0f} s"
        return ""


def notify_systemd(message: str) -> None:
    """Sends a message by the sd_notify protocol. Outside systemd it does nothing."""
    if path := os.environ.get("NOTIFY_SOCKET"):
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender, contextlib.suppress(OSError):
            sender.sendto(message.encode(), socket.MSG_DONTWAIT, "\0" + path[1:] if path.startswith("@") else path)
