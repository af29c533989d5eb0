"""Sends a rig and frames, and matches each with its reply."""

import logging
import threading
import time
from collections import Counter
from concurrent.futures import Future

from masthead.client.connection import (
    Connection,
    DaemonError,
    DaemonStartingError,
    DaemonUnavailableError,
    retry_delay_s,
)
from masthead.client.feed_stream import FeedStream
from masthead.client.frame_age import FrameAgeEstimator
from masthead.messages import Frame, InputError, Reply, Rig, Source
from masthead.messages.clock import steady_s
from masthead.messages.codec import encode_frame, encode_rig
from masthead.v1 import perception_pb2 as pb

_log = logging.getLogger("masthead.client")
_WARM_UP_S = 300.0  # a first start compiles the kernels
_MAX_LOGGED = 100


class Feeder:
    """Made by `Client.feed`. Several threads may use it.

    After a lost link, a live feeder reconnects and sends the rig again. Until then its frames fail with
    DaemonUnavailableError. The tracks survive a gap of up to 10 s.
    """

    _stream: FeedStream

    def __init__(self, connection: Connection, rig: Rig, source: Source, timeout_s: float, host_clock: bool) -> None:
        self.drops: Counter[str] = Counter()
        """Frames that gave no scene, by reason: a DropReason's name in lower case, "unsent" or "refused"."""
        self._connection = connection
        self._source = source
        self._timeout_s = timeout_s
        self._frame_age = FrameAgeEstimator() if host_clock and source is Source.LIVE else None
        self._logged: set[tuple[str, str]] = set()
        self._send_lock, self._count_lock = threading.RLock(), threading.Lock()
        self._unsent_count = self._failures = 0
        self._retry_s = 0.0
        self._closed = True
        self._open(rig, clear_state=False)

    def __enter__(self) -> "Feeder":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def send(self, frame: Frame) -> Reply:
        """Waits for the reply. Look at its `faults`: a bad sample does not raise."""
        return self.post(frame).result()

    def post(self, frame: Frame) -> Future[Reply]:
        """On a live feed it does not wait, so it suits a driver's callback, and the newest frame wins."""
        future: Future[Reply] = Future()
        future.set_running_or_notify_cancel()
        future.add_done_callback(self._note)
        request, posted_s = pb.FeedRequest(), steady_s()
        request.frame.age_s = self._frame_age.age_s(frame.stamp_ns) if self._frame_age else 0.0
        encode_frame(frame, request.frame)
        with self._send_lock:
            if self._closed:
                future.set_exception(DaemonError("this feeder is closed"))
            elif self._source is Source.LIVE and not self._connected():
                self._unsent_count += 1
                future.set_exception(DaemonUnavailableError("the link is down, and this frame would come too late"))
            else:
                request.unsent_count, self._unsent_count = self._unsent_count, 0
                self._stream.put(request, future, posted_s)
        return future

    def set_rig(self, rig: Rig) -> None:
        """Clears the daemon's state."""
        with self._send_lock:
            self.close()
            self._open(rig, clear_state=True)

    def close(self) -> None:
        with self._send_lock:
            self._closed = True
            self._stream.finish(self._timeout_s)

    def _connected(self) -> bool:
        """Whether the link is up. If not, it starts to reconnect. No frame waits for that, since it would grow old."""
        if self._stream.error and not self._connection.closed and time.monotonic() >= self._retry_s:
            self._retry_s, self._failures = time.monotonic() + retry_delay_s(self._failures), self._failures + 1
            self._stream = self._new_stream()
        connected = self._stream.started.done() and not self._stream.error
        self._failures = 0 if connected else self._failures
        return connected

    def _new_stream(self) -> FeedStream:
        return FeedStream(self._connection, self._start, live=self._source is Source.LIVE)

    def _open(self, rig: Rig, *, clear_state: bool) -> None:
        start = pb.FeedStart(rig=encode_rig(rig), source=self._source.value, clear_state=clear_state)  # type: ignore[arg-type]
        self._start = pb.FeedRequest(start=start)
        deadline_s = time.monotonic() + _WARM_UP_S
        self._stream = self._new_stream()
        while isinstance(self._stream.started.exception(), DaemonStartingError) and time.monotonic() < deadline_s:
            time.sleep(0.2)
            self._stream = self._new_stream()
        for fault in self._stream.started.result().faults:
            self.close()
            raise InputError(fault.field, fault.cause)
        start.clear_state = False  # A later reconnection resumes this feed.
        self._start = pb.FeedRequest(start=start)
        self._closed = False

    def _note(self, future: Future[Reply]) -> None:
        """Logs a fault once for each sensor and field, so that a caller who ignores replies still learns of it."""
        reply = None if future.exception() else future.result()
        with self._count_lock:
            if reply is None or reply.read_scene is None:
                self.drops[
                    "unsent" if reply is None else reply.dropped.name.lower() if reply.dropped else "refused"
                ] += 1
            for fault in reply.faults if reply else ():
                key = fault.sensor, fault.field.rpartition("].")[2]
                if key not in self._logged and len(self._logged) < _MAX_LOGGED:
                    self._logged.add(key)
                    _log.warning("the daemon refused %s", fault)
