"""Sends a rig and frames, and matches each with its reply."""

import contextlib
import logging
import queue
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future

import grpc

from masthead.client.connection import Connection, DaemonError, DaemonStartingError, DaemonUnavailableError
from masthead.messages import DropReason, Fault, Frame, InputError, Reply, Rig, Source, limits
from masthead.messages.codec import decode_reply, encode_frame, encode_rig, inherit
from masthead.v1 import perception_pb2 as pb

_log = logging.getLogger("masthead.client")
_WARM_UP_S = 300.0  # a first start compiles the kernels
_Outgoing = tuple[bytes, Future[Reply]]


class _Stream:
    """One Feed call, which opens with the rig."""

    def __init__(self, connection: Connection, start: bytes) -> None:
        self.error: DaemonError | None = None
        self.started: Future[Reply] = Future()
        self.outbox: queue.Queue[_Outgoing | None] = queue.Queue(maxsize=1)
        self._connection = connection
        self._awaited: dict[int, Future[Reply]] = {0: self.started}
        self._lock = threading.Lock()
        feed: grpc.StreamStreamMultiCallable[bytes, pb.FeedResponse] = connection.channel.stream_stream(
            connection.method("Feed"), None, pb.FeedResponse.FromString
        )
        self._call = feed(self._requests(start))
        self._reader = threading.Thread(target=self._read, name="masthead-feed", daemon=True)
        self._reader.start()

    def supersede(self, request: pb.FeedRequest) -> None:
        """Takes back the frame that waits, if one does, and gives `request` what is still needed of it."""
        with contextlib.suppress(queue.Empty):
            if older := self.outbox.get_nowait():
                inherit(request.frame, pb.FeedRequest.FromString(older[0]).frame)
                older[1].set_result(Reply(dropped=DropReason.SUPERSEDED))

    def put(self, outgoing: _Outgoing) -> None:
        while not self.error:
            with contextlib.suppress(queue.Full):
                self.outbox.put(outgoing, timeout=0.1)
                break
        else:
            outgoing[1].set_exception(self.error)
        if self.error:
            self._fail_all(self.error)

    def finish(self, timeout_s: float) -> None:
        """Waits for the replies that are due, and for the daemon to free the feeder's place."""
        with contextlib.suppress(queue.Full):
            self.outbox.put(None, timeout=timeout_s)
        self._reader.join(timeout_s)
        self._call.cancel()

    def _requests(self, start: bytes) -> Iterator[bytes]:
        yield start
        for index, (request, future) in enumerate(iter(self.outbox.get, None), start=1):
            with self._lock:
                self._awaited[index] = future
            if self.error:
                self._fail_all(self.error)
                return
            yield request

    def _read(self) -> None:
        try:
            for response in self._call:
                reply = decode_reply(response)
                with self._lock:
                    future = self._awaited.pop(reply.request_index)
                future.set_result(reply)
            self.error = DaemonUnavailableError("the feed is closed")
        except grpc.RpcError as error:
            self.error = self._connection.explain(error)
        self._fail_all(self.error)

    def _fail_all(self, error: DaemonError) -> None:
        with self._lock:
            futures, self._awaited = list(self._awaited.values()), {}
            with contextlib.suppress(queue.Empty):
                while True:
                    if outgoing := self.outbox.get_nowait():
                        futures.append(outgoing[1])
            with contextlib.suppress(queue.Full):
                self.outbox.put_nowait(None)  # frees gRPC's thread, which waits on the outbox
        for future in futures:
            future.set_exception(error)


class Feeder:
    """Made by `Client.feed`. Several threads may use it.

    After a lost link, a live feeder reconnects and sends the rig again. Until then its frames fail with
    DaemonUnavailableError.
    """

    _stream: _Stream

    def __init__(self, connection: Connection, rig: Rig, source: Source, timeout_s: float) -> None:
        self._connection = connection
        self._source = source
        self._timeout_s = timeout_s
        self._logged: set[tuple[str, str]] = set()
        self._turn = threading.RLock()
        self._closed = True
        self._open(rig)

    def __enter__(self) -> "Feeder":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def send(self, frame: Frame) -> Reply:
        """Waits for the reply. Look at its `faults`: a bad sample does not raise."""
        return self.post(frame).result()

    def post(self, frame: Frame) -> Future[Reply]:
        """Does not wait, so it suits a driver's callback. On a live feed, the newest frame wins."""
        future: Future[Reply] = Future()
        future.set_running_or_notify_cancel()
        future.add_done_callback(self._log_faults)
        request = pb.FeedRequest()
        request.frame.SetInParent()
        encode_frame(frame, request.frame)
        with self._turn:
            if self._closed:
                future.set_exception(DaemonError("this feeder is closed"))
            elif self._source is Source.LIVE and not self._connected():
                future.set_exception(DaemonUnavailableError("the link is down, and this frame would come too late"))
            else:
                self._send(request, future)
        return future

    def set_rig(self, rig: Rig) -> None:
        """Clears the daemon's state."""
        with self._turn:
            self.close()
            self._open(rig)

    def close(self) -> None:
        with self._turn:
            self._closed = True
            self._stream.finish(self._timeout_s)

    def _connected(self) -> bool:
        """Starts to reconnect if not. No frame waits on that, since the daemon would take it for fresh."""
        if self._stream.error and not self._connection.closed:
            self._stream = _Stream(self._connection, self._start)
        return self._stream.started.done()

    def _send(self, request: pb.FeedRequest, future: Future[Reply]) -> None:
        if self._source is Source.LIVE:
            self._stream.supersede(request)
        data = request.SerializeToString()
        if len(data) > limits.MAX_MESSAGE_BYTES:  # gRPC would end the whole stream over it
            cause = f"{len(data)} bytes is over the limit of {limits.MAX_MESSAGE_BYTES}"
            future.set_result(Reply(faults=(Fault("frame", cause),)))
        else:
            self._stream.put((data, future))

    def _open(self, rig: Rig) -> None:
        start = pb.FeedStart(rig=encode_rig(rig), source=self._source.value)  # type: ignore[arg-type]
        self._start = pb.FeedRequest(start=start).SerializeToString()
        deadline_s = time.monotonic() + _WARM_UP_S
        self._stream = _Stream(self._connection, self._start)
        while isinstance(self._stream.started.exception(), DaemonStartingError) and time.monotonic() < deadline_s:
            time.sleep(0.2)
            self._stream = _Stream(self._connection, self._start)
        for fault in self._stream.started.result().faults:
            self.close()
            raise InputError(fault.field, fault.cause)
        self._closed = False

    def _log_faults(self, future: Future[Reply]) -> None:
        """Once for each sensor and field, so that a caller who ignores replies still learns of them."""
        for fault in () if future.exception() else future.result().faults:
            key = fault.sensor, fault.field.rpartition("].")[2]
            if key not in self._logged:
                self._logged.add(key)
                _log.warning("the daemon refused %s", fault)
