"""Sends a rig and frames, and matches each with its reply."""

import contextlib
import logging
import queue
import threading
from collections.abc import Iterator
from concurrent.futures import Future

import grpc

from masthead.client.connection import Connection, DaemonError, DaemonUnavailableError
from masthead.messages import DropReason, Fault, Frame, InputError, Reply, Rig, Source, limits
from masthead.messages.codec import decode_reply, encode_frame, encode_rig
from masthead.v1 import perception_pb2 as pb

_log = logging.getLogger("masthead.client")
_OUTBOX_FRAMES = 2
_Outgoing = tuple[bytes, Future[Reply]]


class _Stream:
    """One Feed call, which opens with the rig."""

    def __init__(self, connection: Connection, start: bytes) -> None:
        self.error: DaemonError | None = None
        self.started: Future[Reply] = Future()
        self.outbox: queue.Queue[_Outgoing | None] = queue.Queue(_OUTBOX_FRAMES)
        self._connection = connection
        self._awaited: dict[int, Future[Reply]] = {0: self.started}
        self._lock = threading.Lock()
        feed: grpc.StreamStreamMultiCallable[bytes, pb.FeedResponse] = connection.channel.stream_stream(
            connection.method("Feed"), None, pb.FeedResponse.FromString
        )
        self._call = feed(self._requests(start))
        self._reader = threading.Thread(target=self._read, name="masthead-feed", daemon=True)
        self._reader.start()

    def put(self, outgoing: _Outgoing, newest_wins: bool) -> None:
        if newest_wins and self.outbox.full():
            with contextlib.suppress(queue.Empty):
                if older := self.outbox.get_nowait():
                    older[1].set_result(Reply(dropped=DropReason.SUPERSEDED))
        self.outbox.put(outgoing)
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
    """Made by `Client.feed`. Use it from one thread at a time.

    After a lost link, a live feeder's next frame reconnects and sends the rig again.
    """

    _stream: _Stream

    def __init__(self, connection: Connection, rig: Rig, source: Source, timeout_s: float) -> None:
        self._connection = connection
        self._source = source
        self._timeout_s = timeout_s
        self._logged: set[tuple[str, str]] = set()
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
        data = request.SerializeToString()
        if len(data) > limits.MAX_MESSAGE_BYTES:  # gRPC would end the whole stream over it
            cause = f"{len(data)} bytes is over the limit of {limits.MAX_MESSAGE_BYTES}"
            future.set_result(Reply(faults=(Fault("frame", cause),)))
            return future
        live = self._source is Source.LIVE
        if self._stream.error and live and not self._connection.closed:
            self._stream = _Stream(self._connection, self._start)
        self._stream.put((data, future), newest_wins=live)
        return future

    def set_rig(self, rig: Rig) -> None:
        """Clears the daemon's state."""
        self.close()
        self._open(rig)

    def close(self) -> None:
        self._stream.finish(self._timeout_s)

    def _open(self, rig: Rig) -> None:
        start = pb.FeedStart(rig=encode_rig(rig), source=self._source.value)  # type: ignore[arg-type]
        self._start = pb.FeedRequest(start=start).SerializeToString()
        self._stream = _Stream(self._connection, self._start)
        for fault in self._stream.started.result().faults:
            self.close()
            raise InputError(fault.field, fault.cause)

    def _log_faults(self, future: Future[Reply]) -> None:
        """Once for each sensor and field, so that a caller who ignores replies still learns of them."""
        for fault in () if future.exception() else future.result().faults:
            key = fault.sensor, fault.field.rpartition("].")[2]
            if key not in self._logged:
                self._logged.add(key)
                _log.warning("the daemon refused %s", fault)
