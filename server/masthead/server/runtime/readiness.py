"""gRPC health: SERVING while the daemon is warm and none of its stages fails."""

import asyncio
from collections.abc import Iterable

from grpc_health.v1 import health, health_pb2

from masthead.messages.clock import steady_s

_SERVING, _NOT_SERVING = health_pb2.HealthCheckResponse.SERVING, health_pb2.HealthCheckResponse.NOT_SERVING
_RECOVERY_S = 2.0


class Readiness:
    """A sensor's fault is the scene's to report, and does not count, since a restart would not mend it."""

    def __init__(self, services: Iterable[str]) -> None:
        self.servicer = health.aio.HealthServicer()
        self.serving = False
        self._services = tuple(services)
        self._failed_s: float | None = None
        self._setting: asyncio.Task[None] | None = None

    async def set(self, serving: bool) -> None:
        self.serving = serving
        for name in self._services:
            await self.servicer.set(name, _SERVING if serving else _NOT_SERVING)

    def note_frame(self, failed: bool) -> None:
        """It recovers only with a frame that works, some time after the last that did not."""
        was_failing = self._failed_s is not None
        if failed:
            self._failed_s = steady_s()
        elif self._failed_s is not None and steady_s() - self._failed_s > _RECOVERY_S:
            self._failed_s = None
        if was_failing != (self._failed_s is not None):
            self._setting = asyncio.create_task(self.set(was_failing))

    async def stop(self) -> None:
        self.serving = False
        await self.servicer.enter_graceful_shutdown()
