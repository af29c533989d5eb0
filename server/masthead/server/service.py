"""`masthead.v1.Perception`. Its calls take and give bytes, so that a malformed request gets a clear error."""

import asyncio
from collections.abc import AsyncIterator
from importlib.metadata import version
from typing import TypeVar

import grpc
from google.protobuf.message import DecodeError, Message

from masthead.messages import DaemonStatus, InputError, Role, Source, Status, limits
from masthead.messages.black_box import MAX_MARK_LENGTH
from masthead.messages.codec import encode_status
from masthead.messages.codec.scene import decode_health
from masthead.server.feed import FeedCall, FeedHandler
from masthead.server.publish.publisher import Publisher
from masthead.server.publish.readers import Reader, WatcherScheduler
from masthead.server.runtime.access import FIRST_REQUEST_S, UNREAD_S, Access, Context, Place, is_same_host
from masthead.server.runtime.metrics import Metrics
from masthead.v1 import perception_pb2 as pb

NAME = pb.DESCRIPTOR.services_by_name["Perception"].full_name
_Request = TypeVar("_Request", bound=Message)
_STOPPING = grpc.StatusCode.UNAVAILABLE, "the daemon is stopping"


class PerceptionService:
    def __init__(
        self, access: Access, feeds: FeedHandler, publisher: Publisher, idle: asyncio.Event, metrics: Metrics
    ) -> None:
        """`idle` is set while no frame is in the pipeline."""
        self._access = access
        self._feeds = feeds
        self._publisher = publisher
        self._metrics = metrics
        self._scheduler = WatcherScheduler(publisher, idle)
        self._feed: FeedCall | None = None
        self._stopping = False
        self._version = version("masthead")

    def handler(self) -> grpc.GenericRpcHandler:
        methods: dict[str, grpc.RpcMethodHandler[bytes, bytes]] = {
            "Feed": grpc.stream_stream_rpc_method_handler(self._serve_feed),
            "Watch": grpc.stream_stream_rpc_method_handler(self._watch),
            "GetScene": grpc.unary_unary_rpc_method_handler(self._get_scene),
            "GetStatus": grpc.unary_unary_rpc_method_handler(self._get_status),
            "Mark": grpc.unary_unary_rpc_method_handler(self._mark),
        }
        return grpc.method_handlers_generic_handler(NAME, methods)

    async def drain(self) -> None:
        """Finishes the frames that have come."""
        self._stopping = True
        if self._feed is not None:
            await self._feed.drain()

    def close(self) -> None:
        self._scheduler.close()

    async def _serve_feed(self, requests: AsyncIterator[bytes], context: Context) -> None:
        role = await self._access.role_of(context, Role.FEEDER)
        if self._feeds.toolkit is None:  # Frames that waited for the warm-up would be stale.
            await context.abort(grpc.StatusCode.ABORTED, "it is still warming up")
        if not self._stopping:
            async with self._access.place(context, role) as place:
                self._feed = feed = FeedCall(self._feeds, place, context.write, same_host=is_same_host(context))
                try:
                    await feed.serve(requests)
                except grpc.aio.InternalError:
                    pass  # The feeder left in the middle of a reply.
                finally:
                    self._feed = None if self._feed is feed else self._feed
        if self._stopping:
            await context.abort(*_STOPPING)

    async def _watch(self, requests: AsyncIterator[bytes], context: Context) -> None:
        role = await self._access.role_of(context)
        reader = Reader(role, self._publisher, self._scheduler)
        try:
            async with self._access.place(context, role) as place:
                await context.send_initial_metadata(())
                await self._answer_watch(aiter(requests), reader, place, context)
        except (asyncio.CancelledError, grpc.aio.InternalError):
            pass  # The reader left, or the daemon stops. gRPC would log either as an error.

    async def _answer_watch(
        self, requests: AsyncIterator[bytes], reader: Reader, place: Place, context: Context
    ) -> None:
        """It reads one request ahead. A request that came before the last response does not show that it was read."""
        place.wait_for_caller(FIRST_REQUEST_S)
        upcoming, came_early = asyncio.ensure_future(anext(requests, None)), False
        try:
            while (data := await upcoming) is not None:
                upcoming = asyncio.ensure_future(anext(requests, None))
                if not came_early:
                    place.stop_waiting()
                response = await self._respond(reader, await _parse(data, pb.WatchRequest, context), context)
                came_early = upcoming.done()
                place.wait_for_caller(UNREAD_S)
                await context.write(self._serialize(response, reader.role))
                place.wait_for_caller()
        finally:
            upcoming.cancel()

    async def _get_scene(self, data: bytes, context: Context) -> bytes:
        role, request = await self._access.role_of(context), await _parse(data, pb.GetSceneRequest, context)
        reader = Reader(role, self._publisher, self._scheduler)
        if request.wait_for_next:
            reader.skip_latest()
        async with self._access.place(context, role):
            response = await self._respond(reader, pb.WatchRequest(layers=request.layers), context)
            return self._serialize(pb.GetSceneResponse(scene=response.scene, held_s=response.held_s), role)

    async def _respond(self, reader: Reader, request: pb.WatchRequest, context: Context) -> pb.WatchResponse:
        try:
            response = await reader.respond(request)
        except InputError as error:
            await context.abort(grpc.StatusCode.INVALID_ARGUMENT, str(error))
        if response is None:
            await context.abort(*_STOPPING)
        return response

    def _serialize(self, response: Message, role: Role) -> bytes:
        data = response.SerializeToString()
        self._metrics.sent_bytes.labels(role.value).inc(len(data))
        return data

    async def _mark(self, data: bytes, context: Context) -> bytes:
        await self._access.role_of(context)
        request, recorder = await _parse(data, pb.MarkRequest, context), self._publisher.recorder
        if len(request.text) > MAX_MARK_LENGTH:
            await context.abort(grpc.StatusCode.INVALID_ARGUMENT, f"a mark has at most {MAX_MARK_LENGTH} characters")
        if recorder is None:
            await context.abort(grpc.StatusCode.FAILED_PRECONDITION, "it has no black box; start it with --record")
        recorder.mark(request.text)
        return pb.MarkResponse(fault=recorder.fault).SerializeToString()

    async def _get_status(self, _: bytes, context: Context) -> bytes:
        await self._access.role_of(context)
        async with self._scheduler.turn():
            scene, toolkit, session = self._publisher.latest.scene, self._feeds.toolkit, self._feeds.session
            status = DaemonStatus(
                version=self._version,
                engine=toolkit.engine if toolkit else "none",
                rig=session.rig if session else None,
                status=Status(scene.status),
                source=Source(scene.source),
                sensors=tuple(map(decode_health, scene.sensors)),
                feeder_connected=self._feed is not None,
                watcher_count=self._access.count(Role.WATCHER),
                planner_count=self._access.count(Role.PLANNER),
                feed_source=session.source if session else Source.UNSPECIFIED,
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
