"""A Watch stream that reconnects, and never leaves its caller waiting on an expired scene."""

import logging
import queue
import threading
import time
from collections.abc import Generator, Iterator

import grpc

from masthead.client.connection import Connection, DaemonError, DaemonUnavailableError, retry_delay_s
from masthead.client.scene_age import SceneGuard
from masthead.messages import Scene
from masthead.messages.clock import steady_s
from masthead.messages.scene import BLIND_PERIOD_S
from masthead.v1 import perception_pb2 as pb

_GRACE_S = 0.2
_log = logging.getLogger("masthead.client")


class _Stream:
    """One Watch call. A thread reads it, so that the caller can stop waiting."""

    def __init__(self, connection: Connection) -> None:
        self.asked_s = 0.0
        self._requests: queue.SimpleQueue[pb.WatchRequest | None] = queue.SimpleQueue()
        self._responses: queue.SimpleQueue[pb.WatchResponse | grpc.RpcError] = queue.SimpleQueue()
        watch = connection.channel.stream_stream(
            connection.method("Watch"), pb.WatchRequest.SerializeToString, pb.WatchResponse.FromString
        )
        self._opened = threading.Event()
        self._call = watch(self._asking(), metadata=connection.metadata)
        self._waiting = False
        threading.Thread(target=self._read, name="masthead-watch", daemon=True).start()

    def next(self, request: pb.WatchRequest, until_s: float) -> pb.WatchResponse | grpc.RpcError | None:
        """None if it has not come by then. It is still awaited, and is not asked for twice."""
        if not self._waiting:
            self._waiting = True
            self._requests.put(request)
        try:
            response = self._responses.get(timeout=max(until_s - steady_s(), 0.0))
        except queue.Empty:
            return None
        self._waiting = False
        return response

    def close(self) -> None:
        self._requests.put(None)
        self._call.cancel()

    def _asking(self) -> Iterator[pb.WatchRequest]:
        self._opened.wait()  # else the time taken to connect would count towards the first scene's age
        for request in iter(self._requests.get, None):
            self.asked_s = steady_s()
            yield request

    def _read(self) -> None:
        self._call.initial_metadata()
        self._opened.set()
        try:
            for response in self._call:
                self._responses.put(response)
        except grpc.RpcError as error:
            self._responses.put(error)


class Watch:
    """Asks for a scene only when the caller wants one, so what it gets is the newest."""

    def __init__(self, connection: Connection, request: pb.WatchRequest, guard: SceneGuard) -> None:
        self._connection = connection
        self._request = request
        self._guard = guard
        self._stream: _Stream | None = None
        self._failures = 0
        self._retry_s = 0.0
        self._link_error = ""

    def scenes(self, timeout_s: float) -> Generator[Scene, None, None]:
        try:
            scene = self._first(timeout_s)
            while not self._connection.closed:
                yield scene
                scene = self._next(self._deadline_s(scene)) or self._guard.as_of_now(scene, self._link_error)
        finally:
            if self._stream:
                self._stream.close()

    def _first(self, timeout_s: float) -> Scene:
        self._stream = _Stream(self._connection)
        response = self._stream.next(self._request, steady_s() + timeout_s)
        if response is None:
            raise DaemonUnavailableError(f"no answer from a daemon at {self._connection.address}")
        if isinstance(response, grpc.RpcError):
            raise self._connection.explain(response) from None
        return self._guard.receive(response, self._stream.asked_s)

    def _next(self, until_s: float) -> Scene | None:
        while not self._connection.closed:
            if self._stream is None:
                time.sleep(max(min(self._retry_s, until_s) - steady_s(), 0.0))
                if self._retry_s > until_s or self._connection.closed:
                    return None
                self._stream = _Stream(self._connection)
            response = self._stream.next(self._request, until_s)
            if not isinstance(response, grpc.RpcError):
                if response:
                    self._failures, self._link_error = 0, ""
                return response and self._guard.receive(response, self._stream.asked_s)
            self._note(self._connection.explain(response))
            self._stream.close()
            # The daemon ends a call that was idle while its place was needed. The link is fine, so do not wait.
            was_idle = response.code() is grpc.StatusCode.DEADLINE_EXCEEDED and not self._failures
            self._stream, self._retry_s = None, steady_s() + (0.0 if was_idle else retry_delay_s(self._failures))
            self._failures += 1
        return None

    def _note(self, error: DaemonError) -> None:
        if str(error) != self._link_error and not isinstance(error, DaemonUnavailableError):
            _log.warning("%s; trying again", error)
        self._link_error = str(error)

    def _deadline_s(self, last: Scene) -> float:
        """When the last scene expires. If it has already, or may, this is when the next one is overdue."""
        assert last.aged_at_s is not None
        given_s, life_s = last.aged_at_s, last.valid_for_s - last.age_s
        if last.expired or self._guard.allow_expired:
            period_s = 1 / self._request.max_rate_hz if self._request.max_rate_hz else 0.0
            life_s = max(life_s, 1.5 * period_s, 1.5 * BLIND_PERIOD_S * last.expired)
        # If the caller was busy until after that, the daemon still gets a short time to answer.
        return given_s + life_s + 0.001 if given_s + life_s > steady_s() else steady_s() + _GRACE_S
