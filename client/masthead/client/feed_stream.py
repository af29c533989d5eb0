"""One Feed call, and the short queue in front of it."""

import math
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from dataclasses import replace
from typing import NamedTuple

import grpc

from masthead.client.connection import Connection, DaemonError, DaemonUnavailableError
from masthead.client.frame_age import DaemonClock
from masthead.client.scene_age import age_scene
from masthead.messages import DropReason, Fault, Reply, limits
from masthead.messages.clock import steady_s
from masthead.messages.codec import decode_reply, inherit
from masthead.v1 import perception_pb2 as pb

# One frame in the pipeline, one waiting, and one to supersede that. More would only grow old in the link's buffers.
_MAX_UNANSWERED = 3


class _Outgoing(NamedTuple):
    request: pb.FeedRequest
    reply: Future[Reply]
    posted_s: float


class FeedStream:
    """One frame can wait to be sent. A live one gives way to a newer; any other holds up the caller."""

    def __init__(self, connection: Connection, start: pb.FeedRequest, *, live: bool) -> None:
        self.error: DaemonError | None = None
        self.started: Future[Reply] = Future()
        self._connection = connection
        self._live = live
        self._daemon_clock = DaemonClock()
        self._changed = threading.Condition()
        self._waiting: _Outgoing | None = None
        self._unanswered = {0: self.started}
        self._finishing = False
        feed: grpc.StreamStreamMultiCallable[bytes, pb.FeedResponse] = connection.channel.stream_stream(
            connection.method("Feed"), None, pb.FeedResponse.FromString
        )
        self._call = feed(self._requests(start))
        self._reader = threading.Thread(target=self._read, name="masthead-feed", daemon=True)
        self._reader.start()

    def put(self, request: pb.FeedRequest, reply: Future[Reply], posted_s: float) -> None:
        """`posted_s` is when the caller handed the frame over, on the steady clock."""
        with self._changed:
            self._changed.wait_for(lambda: self._live or self._waiting is None or self.error)
            older, error = self._waiting, self.error
            if not error:
                if older:
                    inherit(request.frame, older.request.frame)
                    request.unsent_count += older.request.unsent_count
                self._waiting = _Outgoing(request, reply, posted_s)
                self._changed.notify_all()
        if error:
            reply.set_exception(error)
        elif older:
            older.reply.set_result(Reply(dropped=DropReason.SUPERSEDED))

    def finish(self, timeout_s: float) -> None:
        """Waits for the replies that are due, and for the daemon to free the feeder's place."""
        with self._changed:
            self._finishing = True
            self._changed.notify_all()
        self._reader.join(timeout_s)
        self._call.cancel()

    def _requests(self, start: pb.FeedRequest) -> Iterator[bytes]:
        yield start.SerializeToString()
        index = 1
        while outgoing := self._take(index):
            if self._live and math.isfinite(daemon_s := self._daemon_clock.earliest_s(outgoing.posted_s)):
                outgoing.request.daemon_clock_s = daemon_s
            data = outgoing.request.SerializeToString()
            if len(data) > limits.MAX_MESSAGE_BYTES:  # gRPC would end the whole stream over it
                cause = f"{len(data)} bytes is over the limit of {limits.MAX_MESSAGE_BYTES}"
                self._settle(Reply(faults=(Fault("frame", cause),), request_index=index))
            else:
                index += 1
                yield data

    def _take(self, index: int) -> _Outgoing | None:
        def due() -> object:
            return self.error or (len(self._unanswered) < _MAX_UNANSWERED if self._waiting else self._finishing)

        with self._changed:
            self._changed.wait_for(due)
            outgoing, self._waiting = self._waiting, None
            if outgoing:
                self._unanswered[index] = outgoing.reply
                self._changed.notify_all()
            return outgoing

    def _settle(self, reply: Reply) -> None:
        with self._changed:
            future = self._unanswered.pop(reply.request_index, None)
            if self._waiting:
                self._changed.notify_all()
        if future:
            future.set_result(reply)

    def _received(self, response: pb.FeedResponse) -> Reply:
        """The reply, whose scene's age includes the way back and the wait until the caller reads it."""
        reply, received_s = decode_reply(response), steady_s()
        if not response.daemon_clock_s:
            return reply
        self._daemon_clock.note(response.daemon_clock_s, received_s)
        if (read_scene := reply.read_scene) is None:
            return reply
        sent_s = received_s - (self._daemon_clock.earliest_s(received_s) - response.daemon_clock_s)
        return replace(reply, read_scene=lambda: age_scene(replace(read_scene(), aged_at_s=sent_s)))

    def _read(self) -> None:
        error: DaemonError = DaemonUnavailableError("the feed is closed")
        try:
            for response in self._call:
                self._settle(self._received(response))
        except grpc.RpcError as failure:
            error = self._connection.explain(failure)
        finally:
            with self._changed:
                futures = [*self._unanswered.values(), *([self._waiting.reply] if self._waiting else [])]
                self.error, self._unanswered, self._waiting = error, {}, None
                self._changed.notify_all()
            self._call.cancel()
            for future in futures:
                future.set_exception(error)
