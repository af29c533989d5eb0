"""Reads scenes so that old or replayed data never passes for current."""

import queue
import threading
import time
from collections.abc import Generator
from dataclasses import dataclass, replace

import grpc

from masthead.client.connection import Connection, DaemonUnavailableError
from masthead.messages import MastheadError, Scene, Source, Status
from masthead.messages.codec import decode_scene
from masthead.v1 import perception_pb2 as pb

_BLIND_PERIOD_S = 1.0
_RETRY_S = 0.2


class NotLiveError(MastheadError):
    """The daemon is being fed a replay or a simulation, and this client did not allow that."""


@dataclass(frozen=True)
class Guard:
    allow_replay: bool
    allow_expired: bool

    def receive(self, response: pb.WatchResponse | pb.GetSceneResponse, asked_s: float) -> Scene:
        """The scene with its age as of now. The whole round trip is counted, so the age is never too low."""
        scene = decode_scene(response.scene)
        if scene.source is not Source.LIVE and not self.allow_replay:
            if scene.status is not Status.BLIND:
                fed = scene.source.name.lower()
                raise NotLiveError(f"the daemon is fed a {fed}, not live sensors; allow_replay=True accepts it")
            scene = scene.blinded("it is not live")
        return self.aged(scene, max(time.monotonic() - asked_s - response.held_s, 0.0))

    def aged(self, scene: Scene, by_s: float) -> Scene:
        scene = replace(scene, age_s=scene.age_s + by_s)
        return scene.blinded("the last scene has expired") if scene.expired and not self.allow_expired else scene


class _Stream:
    """One Watch call. A thread reads it, so that the caller can stop waiting."""

    def __init__(self, connection: Connection, reconnecting: bool) -> None:
        self.requests: queue.SimpleQueue[pb.WatchRequest | None] = queue.SimpleQueue()
        self.responses: queue.SimpleQueue[pb.WatchResponse | grpc.RpcError] = queue.SimpleQueue()
        self.asked_s = 0.0
        self.waiting = False
        watch = connection.channel.stream_stream(
            connection.method("Watch"), pb.WatchRequest.SerializeToString, pb.WatchResponse.FromString
        )
        self._call = watch(iter(self.requests.get, None), wait_for_ready=reconnecting)
        threading.Thread(target=self._read, name="masthead-watch", daemon=True).start()

    def close(self) -> None:
        self.requests.put(None)
        self._call.cancel()

    def _read(self) -> None:
        try:
            for response in self._call:
                self.responses.put(response)
        except grpc.RpcError as error:
            self.responses.put(error)


def watch(
    connection: Connection, request: pb.WatchRequest, guard: Guard, timeout_s: float
) -> Generator[Scene, None, None]:
    """Asks for a scene only when the caller wants one, so what it gets is the newest."""
    stream = _Stream(connection, reconnecting=False)
    last: Scene | None = None
    last_s = time.monotonic()
    try:
        while not connection.closed:
            if not stream.waiting:
                stream.asked_s, stream.waiting = time.monotonic(), True
                stream.requests.put(request)
            try:
                response = stream.responses.get(timeout=timeout_s if last is None else _patience_s(last, last_s))
            except queue.Empty:
                if last is None:
                    raise DaemonUnavailableError(f"no answer from a daemon at {connection.address}") from None
                last = guard.aged(last, time.monotonic() - last_s)
            else:
                if isinstance(response, grpc.RpcError):
                    if connection.closed:
                        return
                    if last is None:
                        raise connection.explain(response) from None
                    stream.close()
                    time.sleep(_RETRY_S)
                    stream = _Stream(connection, reconnecting=True)
                    if time.monotonic() < last_s + _life_s(last):
                        continue
                    last = guard.aged(last, time.monotonic() - last_s)
                else:
                    last, stream.waiting = guard.receive(response, stream.asked_s), False
            last_s = time.monotonic()
            yield last
    finally:
        stream.close()


def _life_s(scene: Scene) -> float:
    return 1.5 * _BLIND_PERIOD_S if scene.expired else scene.valid_for_s - scene.age_s


def _patience_s(last: Scene, last_s: float) -> float:
    """Until the last scene expires. A caller that was away for longer still gives the daemon a moment."""
    remaining_s = last_s + _life_s(last) - time.monotonic()
    return remaining_s + 0.001 if remaining_s > 0 else _RETRY_S
