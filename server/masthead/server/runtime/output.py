"""Keeps the daemon's own output from ever blocking or failing it."""

import contextlib
import io
import os
import queue
import stat
import sys
import threading
from collections.abc import Iterator
from typing import TextIO

_MAX_WAITING = 1000  # pieces of text; more are dropped
_LAST_WORDS_S = 0.5


class _BackgroundWriter(io.TextIOBase):
    """Writes on a thread of its own. Text is lost if a pipe is closed or not read, or a disk is full."""

    def __init__(self, stream: TextIO | None) -> None:
        self._descriptor = os.dup(stream.fileno()) if stream else None
        if stream:
            _stop_blocking(stream.fileno())
        self._waiting: queue.SimpleQueue[str | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._drain, name="output", daemon=True)
        self._thread.start()

    def write(self, text: str) -> int:
        if self._descriptor is not None and self._waiting.qsize() < _MAX_WAITING:
            self._waiting.put(text)
        return len(text)

    def finish(self) -> None:
        self._waiting.put(None)
        self._thread.join(_LAST_WORDS_S)

    def _drain(self) -> None:
        for text in iter(self._waiting.get, None):
            data = text.encode(errors="backslashreplace")
            with contextlib.suppress(OSError):
                while data and self._descriptor is not None:
                    data = data[os.write(self._descriptor, data) :]


def _stop_blocking(descriptor: int) -> None:
    """Makes a C library's own writes to a full pipe fail instead of waiting.

    The pipe is opened again, since the flag would otherwise reach every process that shares it.
    """
    with contextlib.suppress(OSError):
        if stat.S_ISFIFO(os.fstat(descriptor).st_mode):
            reopened = os.open(f"/proc/self/fd/{descriptor}", os.O_WRONLY | os.O_NONBLOCK)
            os.dup2(reopened, descriptor)
            os.close(reopened)


@contextlib.contextmanager
def background_output() -> Iterator[None]:
    """Inside this, a write to `sys.stdout` or `sys.stderr` returns at once and never raises."""
    out, err = _BackgroundWriter(sys.stdout), _BackgroundWriter(sys.stderr)
    try:
        with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
            yield
    finally:
        out.finish()
        err.finish()
