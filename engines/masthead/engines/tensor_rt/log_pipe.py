"""Carries the worker's output to the daemon's `logging` without ever blocking a writer.

A log handler blocks when nobody reads its stream. Only the thread that reads this pipe waits for the handlers. Once the
pipe is full, further lines are dropped.
"""

import logging
import os
import re
import select
import threading
from contextlib import suppress

from masthead.engines.tensor_rt.protocol import above_stdio

_FLUSH_TIMEOUT_S = 1.0
_LEVEL_PREFIX = re.compile(r"<(\d\d)>")
_log = logging.getLogger(__package__)


class PipeHandler(logging.Handler):
    """Writes each record to a LogPipe as one line that starts with its level."""

    def __init__(self, fd: int) -> None:
        super().__init__()
        self._fd = fd

    def emit(self, record: logging.LogRecord) -> None:
        line = f"\n<{record.levelno}>{' '.join(self.format(record).splitlines())}".encode(errors="replace")
        with suppress(OSError):
            os.write(self._fd, line[: select.PIPE_BUF - 1] + b"\n")  # A write of up to PIPE_BUF is never split.


class LogPipe:
    """The pipe and its reader. A line with no level, such as one of TensorRT's own, is logged as a warning."""

    def __init__(self) -> None:
        read_fd, self.write_fd = map(above_stdio, os.pipe())
        os.set_blocking(self.write_fd, False)
        self.logger = logging.Logger(_log.name)
        """Logs through the pipe, for code in the daemon that must not block."""
        self.logger.addHandler(PipeHandler(self.write_fd))
        self._reader = threading.Thread(target=_forward, args=[read_fd], name="tensorrt-log", daemon=True)
        self._reader.start()

    def close(self) -> None:
        os.close(self.write_fd)
        self._reader.join(_FLUSH_TIMEOUT_S)


def _forward(read_fd: int) -> None:
    with os.fdopen(read_fd, encoding="utf-8", errors="replace") as pipe:
        for line in filter(None, map(str.rstrip, pipe)):
            if prefix := _LEVEL_PREFIX.match(line):
                _log.log(int(prefix[1]), "%s", line[prefix.end() :])
            else:
                _log.warning("%s", line)
