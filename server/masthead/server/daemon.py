"""Starts and stops the servers."""

import asyncio
import gc
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, ExitStack

import cv2
import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection
from prometheus_client import start_http_server

from masthead.messages import MastheadError, limits
from masthead.server.allocator import keep_heap
from masthead.server.config import DaemonConfig, split_address
from masthead.server.metrics import Metrics
from masthead.server.publisher import Publisher
from masthead.server.service import PerceptionService
from masthead.server.warmup import warm_up
from masthead.v1 import perception_pb2, perception_pb2_grpc

_SERVICE = perception_pb2.DESCRIPTOR.services_by_name["Perception"].full_name
_GRACE_S = 0.5
_GRPC_OPTIONS = [
    ("grpc.so_reuseport", 0),  # else a second daemon shares the port in silence
    ("grpc.max_receive_message_length", limits.MAX_MESSAGE_BYTES),
    # A dead feeder must give up its place in seconds, and clients may ping as often as we do.
    ("grpc.keepalive_time_ms", 2000),
    ("grpc.keepalive_timeout_ms", 5000),
    ("grpc.http2.ping_timeout_ms", 5000),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.http2.min_ping_interval_without_data_ms", 1000),
]


class Daemon:
    def __init__(self, config: DaemonConfig) -> None:
        self._config = config
        self.address = config.listen
        """With the real port, once it is bound."""
        self.metrics_address = config.metrics

    async def run(self, stop: asyncio.Event, on_ready: Callable[["Daemon"], None]) -> None:
        """Serves until `stop` is set. Health is NOT_SERVING until the model is checked and the kernels are warm."""
        cv2.setNumThreads(1)  # its pool would spin against the worker
        keep_heap()
        async with AsyncExitStack() as stack:
            models = stack.enter_context(ExitStack())  # closed last, when no frame can reach one
            worker = stack.enter_context(ThreadPoolExecutor(1, "perception"))
            metrics = Metrics()
            publisher = Publisher(self._config.scene_valid_s, metrics)
            stack.callback(publisher.close)
            service = PerceptionService(self._config, worker, publisher, metrics)
            readiness = health.aio.HealthServicer()
            await _set_health(readiness, health_pb2.HealthCheckResponse.NOT_SERVING)

            server = grpc.aio.server(options=_GRPC_OPTIONS)
            perception_pb2_grpc.add_PerceptionServicer_to_server(service, server)  # type: ignore[no-untyped-call]
            health_pb2_grpc.add_HealthServicer_to_server(readiness, server)
            reflection.enable_server_reflection([_SERVICE, health.SERVICE_NAME, reflection.SERVICE_NAME], server)
            self._bind(server)
            await server.start()
            stack.push_async_callback(server.stop, _GRACE_S)
            self._serve_metrics(metrics, stack)

            loop = asyncio.get_running_loop()
            toolkit = await loop.run_in_executor(worker, self._config.open_toolkit)
            models.callback(toolkit.close)
            await loop.run_in_executor(worker, warm_up, toolkit)
            gc.freeze()  # else each full collection walks all that the imports made, for tens of ms
            service.toolkit = toolkit
            await _set_health(readiness, health_pb2.HealthCheckResponse.SERVING)
            on_ready(self)
            await stop.wait()
            await readiness.enter_graceful_shutdown()

    def _bind(self, server: grpc.aio.Server) -> None:
        try:
            port = server.add_insecure_port(self._config.listen)
        except RuntimeError:
            raise MastheadError(f"cannot listen on {self._config.listen}: is the port in use?") from None
        self.address = f"{self._config.listen.rpartition(':')[0]}:{port}"

    def _serve_metrics(self, metrics: Metrics, stack: AsyncExitStack) -> None:
        if self._config.metrics is None:
            return
        host, port = split_address(self._config.metrics)
        try:
            http, _ = start_http_server(port, host, metrics.registry)
        except OSError as error:
            raise MastheadError(f"cannot serve metrics on {self._config.metrics}: {error.strerror}") from None
        stack.callback(http.server_close)
        stack.callback(http.shutdown)
        self.metrics_address = f"{self._config.metrics.rpartition(':')[0]}:{http.server_port}"


async def _set_health(servicer: health_pb2_grpc.HealthServicer, status: int) -> None:
    for name in ("", _SERVICE):
        await servicer.set(name, status)  # type: ignore[attr-defined]
