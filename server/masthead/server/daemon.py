"""Starts and stops the servers."""

import asyncio
import contextlib
import gc
from collections.abc import Callable
from contextlib import AsyncExitStack
from functools import partial

import grpc
from grpc_health.v1 import health, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from masthead.messages import Role, limits
from masthead.server import service
from masthead.server.access import Access
from masthead.server.certificates import open_daemons
from masthead.server.config import DaemonConfig
from masthead.server.listening import listen, serving_metrics
from masthead.server.metrics import Metrics, SceneCollector
from masthead.server.publisher import Publisher
from masthead.server.readiness import Readiness
from masthead.server.toolkit import Toolkit
from masthead.server.tuning import tune_process
from masthead.server.warmup import warm_up
from masthead.server.worker import Worker

_DRAIN_S, _GRACE_S = 3.0, 0.5
_GRPC_OPTIONS = [
    ("grpc.so_reuseport", 0),  # else a second daemon shares the port in silence
    ("grpc.max_receive_message_length", limits.MAX_MESSAGE_BYTES),
    # A dead peer must give up its place in seconds, and clients may ping as often as we do.
    ("grpc.keepalive_time_ms", 2000),
    ("grpc.keepalive_timeout_ms", 5000),
    ("grpc.http2.ping_timeout_ms", 5000),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.http2.min_ping_interval_without_data_ms", 1000),
    ("grpc.server_handshake_timeout_ms", 15_000),
]


class Daemon:
    def __init__(self, config: DaemonConfig) -> None:
        self._config = config
        self.addresses: tuple[str, ...] = ()
        """With the real ports, once they are bound."""
        self.metrics_url: str | None = None
        self.was_ready = False

    async def run(self, stop: asyncio.Event, on_ready: Callable[["Daemon"], None]) -> None:
        """Serves until `stop` is set. Health is NOT_SERVING until the model is checked and the kernels are warm."""
        tune_process()
        config, metrics, readiness = self._config, Metrics(), Readiness(["", service.NAME])
        credentials = open_daemons(config.certs) if config.certs else None
        access = Access(credentials is not None, config.places)
        worker = Worker(config.stage_timeout_s)
        publisher = Publisher(config.scene_valid_s)
        perception = service.PerceptionService(access, worker, publisher, metrics, readiness)
        await readiness.set(serving=False)
        _show(metrics, config, access, publisher, readiness)

        async with AsyncExitStack() as stack:
            models = stack.enter_context(contextlib.ExitStack())  # closed last, when no frame can reach one
            stack.callback(worker.close)
            stack.callback(perception.close)
            server = _grpc_server(perception, readiness)
            self.addresses = tuple(listen(server, address, credentials) for address in config.listen)
            if config.metrics:
                self.metrics_url = stack.enter_context(serving_metrics(config.metrics, metrics.registry, credentials))
            await server.start()
            stack.push_async_callback(server.stop, _GRACE_S)
            stack.callback(publisher.close)

            warming, stopping = asyncio.create_task(worker.run(self._warm)), asyncio.create_task(stop.wait())
            stack.callback(stopping.cancel)
            await asyncio.wait([warming, stopping], return_when=asyncio.FIRST_COMPLETED)
            if not warming.done():
                warming.cancel()
                return
            perception.toolkit = toolkit = warming.result()
            models.callback(toolkit.close)
            metrics.engine.info({"engine": toolkit.engine})
            await readiness.set(serving=True)
            self.was_ready = True
            on_ready(self)

            await stopping
            await readiness.stop()
            with contextlib.suppress(asyncio.TimeoutError):
                await asyncio.wait_for(perception.drain(), _DRAIN_S)

    def _warm(self, _: object) -> Toolkit:
        toolkit = self._config.open_toolkit()
        warm_up(toolkit)
        gc.freeze()  # else each full collection walks all that the imports made, for tens of ms
        return toolkit


def _grpc_server(perception: service.PerceptionService, readiness: Readiness) -> grpc.aio.Server:
    server = grpc.aio.server(handlers=[perception.handler()], options=_GRPC_OPTIONS)
    health_pb2_grpc.add_HealthServicer_to_server(readiness.servicer, server)
    reflection.enable_server_reflection([service.NAME, health.SERVICE_NAME, reflection.SERVICE_NAME], server)
    return server


def _show(metrics: Metrics, config: DaemonConfig, access: Access, publisher: Publisher, readiness: Readiness) -> None:
    metrics.registry.register(SceneCollector(lambda: publisher.latest))
    metrics.ready.set_function(lambda: readiness.serving)
    for role in Role:
        metrics.clients.labels(role.value).set_function(partial(access.counts.__getitem__, role))
        metrics.places.labels(role.value).set(config.places[role])
