"""Reads scenes so that old or replayed data never passes for current."""

import logging
import queue
import threading
import time
import zlib
from collections.abc import Generator, Iterator
from dataclasses import dataclass, replace

import grpc

from masthead.client.connection import Connection, DaemonError, DaemonUnavailableError, retry_delay_s
from masthead.messages import MastheadError, Scene, Source, Status
from masthead.messages.codec import decode_scene
from masthead.messages.scene import BLIND_PERIOD_S
from masthead.v1 import perception_pb2 as pb

_MOMENT_S = 0.2
_log = logging.getLogger("masthead.client")


class NotLiveError(MastheadError):
    """The daemon is being fed a replay or a simulation, and this client did not allow that."""


@dataclass(frozen=True)
class Guard:
    allow_replay: bool
    allow_expired: bool

    def receive(self, response: pb.WatchResponse | pb.GetSceneResponse, asked_s: float) -> Scene:
        """The scene with its age as of now. The whole round trip is counted, so the age is never too low."""
        if packed := getattr(response, "zlib_scene", b""):
            response.scene.MergeFromString(zlib.decompress(packed))
        scene = decode_scene(response.scene)
        if scene.source is not Source.LIVE and not self.allow_replay:
            if scene.status is not Status.BLIND:
                fed = scene.source.name.lower()
                raise NotLiveError(f"the daemon is fed a {fed}, not live sensors; allow_replay=True accepts it")
            scene = scene.blinded("it is not live")
        return self.aged(scene, max(time.monotonic() - asked_s - response.held_s, 0.0))

    def aged(self, scene: Scene, by_s: float, trouble: str = "") -> Scene:
        scene = replace(scene, age_s=scene.age_s + by_s)
        if scene.expired and not self.allow_expired:
            return scene.blinded("; ".join(filter(None, ["the last scene has expired", trouble])))
        return scene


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
            response = self._responses.get(timeout=max(until_s - time.monotonic(), 0.0))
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
            self.asked_s = time.monotonic()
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

    def __init__(self, connection: Connection, request: pb.WatchRequest, guard: Guard) -> None:
        self._connection = connection
        self._request = request
        self._guard = guard
        self._stream: _Stream | None = None
        self._failures = 0
        self._retry_s = 0.0
        self._trouble = ""

    def scenes(self, timeout_s: float) -> Generator[Scene, None, None]:
        try:
            scene = self._first(timeout_s)
            while not self._connection.closed:
                given_s = time.monotonic()
                yield scene
                newer = self._next(self._deadline_s(scene, given_s))
                scene = newer or self._guard.aged(scene, time.monotonic() - given_s, self._trouble)
        finally:
            if self._stream:
                self._stream.close()

    def _first(self, timeout_s: float) -> Scene:
        self._stream = _Stream(self._connection)
        response = self._stream.next(self._request, time.monotonic() + timeout_s)
        if response is None:
            raise DaemonUnavailableError(f"no answer from a daemon at {self._connection.address}")
        if isinstance(response, grpc.RpcError):
            raise self._connection.explain(response) from None
        return self._guard.receive(response, self._stream.asked_s)

    def _next(self, until_s: float) -> Scene | None:
        while not self._connection.closed:
            if self._stream is None:
                time.sleep(max(min(self._retry_s, until_s) - time.monotonic(), 0.0))
                if self._retry_s > until_s or self._connection.closed:
                    return None
                self._stream = _Stream(self._connection)
            response = self._stream.next(self._request, until_s)
            if not isinstance(response, grpc.RpcError):
                if response:
                    self._failures, self._trouble = 0, ""
                return response and self._guard.receive(response, self._stream.asked_s)
            self._note(self._connection.explain(response))
            self._stream.close()
            self._stream, self._retry_s = None, time.monotonic() + retry_delay_s(self._failures)
            self._failures += 1
        return None

    def _note(self, error: DaemonError) -> None:
        if str(error) != self._trouble and not isinstance(error, DaemonUnavailableError):
            _log.warning("%s; trying again", error)
        self._trouble = str(error)

    def _deadline_s(self, last: Scene, given_s: float) -> float:
        """When the last scene expires. If that is known or allowed, it is when the next is overdue."""
        life_s = last.valid_for_s - last.age_s
        if last.expired or self._guard.allow_expired:
            period_s = 1 / self._request.max_rate_hz if self._request.max_rate_hz else 0.0
            life_s = max(life_s, 1.5 * period_s, 1.5 * BLIND_PERIOD_S * last.expired)
        # A caller that was away for longer still gives the daemon a moment.
        return given_s + life_s + 0.001 if given_s + life_s > time.monotonic() else time.monotonic() + _MOMENT_S
