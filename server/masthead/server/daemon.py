"""Starts and stops the servers."""

import asyncio
import contextlib
import gc
import logging
from collections.abc import Callable
from contextlib import AsyncExitStack
from functools import partial
from typing import Any

import grpc
from grpc_health.v1 import health, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from masthead.jit import compile_progress, save_kernels
from masthead.messages import Role, Status, limits
from masthead.messages.keepalive import KEEPALIVE_OPTIONS
from masthead.server import service
from masthead.server.black_box import FrameLog, Recorder, header_of
from masthead.server.config import DaemonConfig
from masthead.server.feed import FeedHandler
from masthead.server.publish.publisher import Publisher
from masthead.server.runtime.access import Access
from masthead.server.runtime.certificates import open_daemon_credentials
from masthead.server.runtime.first_start import load_kernels
from masthead.server.runtime.listening import listen, serving_metrics
from masthead.server.runtime.metrics import BlackBoxCollector, EngineCollector, Metrics, SceneCollector
from masthead.server.runtime.process import tune_process
from masthead.server.runtime.readiness import Readiness
from masthead.server.runtime.stage_threads import StageThreads
from masthead.server.runtime.toolkit import Toolkit
from masthead.server.runtime.watchdog import Watchdog, notify_systemd
from masthead.server.runtime.worker import Worker

_DRAIN_S, _GRACE_S = 3.0, 0.5
_PROGRESS_S = 3.0
_MIN_LIVE_PATIENCE_S = 0.5
_GRPC_OPTIONS = [
    ("grpc.so_reuseport", 0),  # Otherwise a second daemon would share the port without an error.
    ("grpc.max_receive_message_length", limits.MAX_MESSAGE_BYTES),
    # A dead peer must give up its place in seconds, and clients may ping as often as we do.
    *KEEPALIVE_OPTIONS,
    ("grpc.http2.min_ping_interval_without_data_ms", 1000),
    ("grpc.server_handshake_timeout_ms", 15_000),
]
_log = logging.getLogger(__name__)


class Daemon:
    def __init__(self, config: DaemonConfig) -> None:
        self._config = config
        self.addresses: tuple[str, ...] = ()
        """With the real ports, once they are bound."""
        self.metrics_url: str | None = None
        self.needs_restart = False
        """Set if it stopped because only a new process can mend it."""

    async def run(
        self, stop: asyncio.Event, on_ready: Callable[["Daemon"], None], on_compiling: Callable[[int, int], None]
    ) -> None:
        """Serves until `stop` is set, or until it needs a restart. Health is NOT_SERVING until it is warm."""
        tune_process()
        config, metrics, readiness = self._config, Metrics(), Readiness(["", service.NAME])
        credentials = open_daemon_credentials(config.certs) if config.certs else None
        access, worker = Access(credentials is not None, config.places), Worker()
        threads = StageThreads(config.stage_timeout_s, max(config.scene_valid_s / 2, _MIN_LIVE_PATIENCE_S))
        publisher = Publisher(config.scene_valid_s)
        feeds = FeedHandler(worker, threads, publisher, metrics, readiness)
        perception = service.PerceptionService(access, feeds, publisher, worker.idle, metrics)
        watchdog = Watchdog(
            worker, threads, lambda: feeds.last_status is Status.BLIND, config.stage_timeout_s, config.restart_after_s
        )
        await readiness.set(serving=False)
        _register_gauges(metrics, config, access, publisher, readiness)

        async with AsyncExitStack() as stack:
            stack.enter_context(watchdog.armed())
            models = stack.enter_context(contextlib.ExitStack())  # It closes late, when no frame can reach a model.
            for close in (threads.close, worker.close, perception.close):
                stack.callback(close)
            server = _grpc_server(perception, readiness)
            self.addresses = tuple(listen(server, address, credentials) for address in config.listen)
            if config.metrics:
                self.metrics_url = stack.enter_context(serving_metrics(config.metrics, metrics.registry, credentials))
            await server.start()
            stack.push_async_callback(server.stop, _GRACE_S)
            stack.callback(publisher.close)

            warming, watching = asyncio.create_task(worker.run_alone(self._warm)), asyncio.create_task(watchdog.watch())
            endings: list[asyncio.Task[Any]] = [asyncio.create_task(stop.wait()), watching]
            for task in (warming, *endings):
                stack.callback(task.cancel)
            while not (await asyncio.wait([warming, *endings], timeout=_PROGRESS_S, return_when="FIRST_COMPLETED"))[0]:
                if progress := compile_progress():
                    on_compiling(*progress)
            if warming.done():
                feeds.toolkit, watchdog.warm = warming.result(), True
                models.callback(feeds.toolkit.close)
                metrics.registry.register(EngineCollector(feeds.toolkit))
                if config.record:
                    header = header_of(config, feeds.toolkit.engine)
                    publisher.recorder = recorder = Recorder(
                        config.record, round(config.record_budget_gb * 1e9), header
                    )
                    feeds.frame_log = FrameLog(recorder)
                    models.callback(recorder.close)
                    metrics.registry.register(BlackBoxCollector(recorder))
                await readiness.set(serving=True)
                notify_systemd("READY=1")
                on_ready(self)
                await asyncio.wait(endings, return_when="FIRST_COMPLETED")

            await readiness.stop()
            if watching.done():
                _log.critical("The daemon stops so that it can be restarted: %s", watching.result())
                self.needs_restart = True
            else:
                if publisher.recorder:
                    publisher.recorder.note_stopping()
                with contextlib.suppress(asyncio.TimeoutError):
                    await asyncio.wait_for(perception.drain(), _DRAIN_S)

    def _warm(self) -> Toolkit:
        toolkit = self._config.open_toolkit(tolerate_gpu_fault=True)
        load_kernels(toolkit)
        save_kernels()
        gc.freeze()  # Otherwise each full collection would walk all that the imports made, for tens of ms.
        return toolkit


def _grpc_server(perception: service.PerceptionService, readiness: Readiness) -> grpc.aio.Server:
    server = grpc.aio.server(handlers=[perception.handler()], options=_GRPC_OPTIONS)
    health_pb2_grpc.add_HealthServicer_to_server(readiness.servicer, server)
    reflection.enable_server_reflection([service.NAME, health.SERVICE_NAME, reflection.SERVICE_NAME], server)
    return server


def _register_gauges(
    metrics: Metrics, config: DaemonConfig, access: Access, publisher: Publisher, readiness: Readiness
) -> None:
    metrics.registry.register(SceneCollector(lambda: publisher.latest))
    metrics.ready.set_function(lambda: readiness.serving)
    for role in Role:
        metrics.clients.labels(role.value).set_function(partial(access.count, role))
        metrics.places.labels(role.value).set(config.places[role])
