"""`masthead.v1.Perception`. Its calls take and give bytes, so that a scene is serialized once."""

import asyncio
from collections.abc import AsyncIterator
from importlib.metadata import version
from typing import TypeVar

import grpc
from google.protobuf.message import DecodeError, Message

from masthead.messages import DaemonStatus, InputError, Rig, Role, Source, Status, limits
from masthead.messages.codec import encode_status
from masthead.messages.codec.scene import decode_health
from masthead.server.access import Access, Context
from masthead.server.feed import Feed
from masthead.server.metrics import Metrics
from masthead.server.publisher import Publisher
from masthead.server.readiness import Readiness
from masthead.server.reading import Reader, Turnstile
from masthead.server.toolkit import Toolkit
from masthead.server.worker import Worker
from masthead.v1 import perception_pb2 as pb

NAME = pb.DESCRIPTOR.services_by_name["Perception"].full_name
_Request = TypeVar("_Request", bound=Message)
_STOPPING = grpc.StatusCode.UNAVAILABLE, "the daemon is stopping"


class PerceptionService:
    def __init__(
        self, access: Access, worker: Worker, publisher: Publisher, metrics: Metrics, readiness: Readiness
    ) -> None:
        self.toolkit: Toolkit | None = None
        """Set once the daemon is ready."""
        self._access = access
        self._worker = worker
        self._publisher = publisher
        self._metrics = metrics
        self._readiness = readiness
        self._turnstile = Turnstile(publisher, worker.idle)
        self._feed: Feed | None = None
        self._last_rig: Rig | None = None
        self._stopping = False
        self._version = version("masthead")

    def handler(self) -> grpc.GenericRpcHandler:
        methods: dict[str, grpc.RpcMethodHandler[bytes, bytes]] = {
            "Feed": grpc.stream_stream_rpc_method_handler(self._serve_feed),
            "Watch": grpc.stream_stream_rpc_method_handler(self._watch),
            "GetScene": grpc.unary_unary_rpc_method_handler(self._get_scene),
            "GetStatus": grpc.unary_unary_rpc_method_handler(self._get_status),
        }
        return grpc.method_handlers_generic_handler(NAME, methods)

    async def drain(self) -> None:
        """Finishes the frames that have come."""
        self._stopping = True
        if self._feed is not None:
            await self._feed.drain()

    def close(self) -> None:
        self._turnstile.close()

    async def _serve_feed(self, requests: AsyncIterator[bytes], context: Context) -> None:
        role = await self._access.role_of(context, Role.FEEDER)
        if self.toolkit is None:  # frames held until then would be taken for fresh
            await context.abort(grpc.StatusCode.ABORTED, "it is still warming up")
        if not self._stopping:
            async with self._access.place(context, role):
                self._feed = feed = Feed(self.toolkit, self._worker, self._publisher, self._metrics, self._readiness)
                try:
                    await feed.serve(requests, context.write)
                except grpc.aio.InternalError:
                    pass  # the feeder left in the middle of a reply
                finally:
                    self._feed, self._last_rig = None, feed.rig or self._last_rig
        if self._stopping:
            await context.abort(*_STOPPING)

    async def _watch(self, requests: AsyncIterator[bytes], context: Context) -> None:
        role = await self._access.role_of(context)
        reader = Reader(role, self._publisher, self._turnstile)
        try:
            async with self._access.place(context, role):
                await context.send_initial_metadata(())
                async for data in requests:
                    await context.write(
                        await self._respond(reader, await _parse(data, pb.WatchRequest, context), context)
                    )
        except (asyncio.CancelledError, grpc.aio.InternalError):
            pass  # the reader left, perhaps in the middle of a scene, or the daemon stops; gRPC would log an error

    async def _get_scene(self, data: bytes, context: Context) -> bytes:
        role, request = await self._access.role_of(context), await _parse(data, pb.GetSceneRequest, context)
        reader = Reader(role, self._publisher, self._turnstile)
        if request.wait_for_next:
            reader.skip_latest()
        async with self._access.place(context, role):
            return await self._respond(reader, pb.WatchRequest(layers=request.layers), context)

    async def _respond(self, reader: Reader, request: pb.WatchRequest, context: Context) -> bytes:
        try:
            response = await reader.respond(request)
        except InputError as error:
            await context.abort(grpc.StatusCode.INVALID_ARGUMENT, str(error))
        if response is None:
            await context.abort(*_STOPPING)
        self._metrics.sent_bytes.labels(reader.role.value).inc(len(response))
        return response

    async def _get_status(self, _: bytes, context: Context) -> bytes:
        await self._access.role_of(context)
        async with self._turnstile.turn():
            scene, counts = self._publisher.latest.scene, self._access.counts
            status = DaemonStatus(
                version=self._version,
                engine=self.toolkit.engine if self.toolkit else "none",
                rig=(self._feed.rig if self._feed else None) or self._last_rig,
                status=Status(scene.status),
                source=Source(scene.source),
                sensors=tuple(map(decode_health, scene.sensors)),
                feeder_connected=self._feed is not None,
                watcher_count=counts[Role.WATCHER],
                planner_count=counts[Role.PLANNER],
            )
            return encode_status(status).SerializeToString()


async def _parse(data: bytes, request_type: type[_Request], context: Context) -> _Request:
    if len(data) > limits.MAX_READER_REQUEST_BYTES:
        cause = f"{len(data)} bytes is over the limit of {limits.MAX_READER_REQUEST_BYTES} for a request"
        await context.abort(grpc.StatusCode.INVALID_ARGUMENT, cause)
    try:
        return request_type.FromString(data)
    except DecodeError:
        await context.abort(grpc.StatusCode.INVALID_ARGUMENT, f"this is not a {request_type.__name__}")
