"""Who a caller is, and whether there is a place for it."""

import asyncio
import math
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any

import grpc

from masthead.messages import Role
from masthead.messages.clock import steady_s
from masthead.messages.replies import ROLE_HEADER

Context = grpc.aio.ServicerContext[Any, Any]
FIRST_REQUEST_S, UNREAD_S = 5.0, 30.0
"""How long a caller may take to send its first request, and to take a scene that it has asked for."""

_IDLE_S = 10.0  # After this long, a caller loses its place if another needs it.
_ROLES = {role.value: role for role in Role}


class Place:
    """One caller's place. The caller loses it by keeping the daemon waiting."""

    def __init__(self) -> None:
        self.lost_because = ""
        self.waiting_since_s = math.inf
        self._task = asyncio.current_task()
        self._timer: asyncio.TimerHandle | None = None

    def wait_for_caller(self, limit_s: float = math.inf) -> None:
        """The daemon waits for the caller to send or to read, for at most `limit_s` from now."""
        since_s = min(self.waiting_since_s, steady_s())
        self.stop_waiting()
        self.waiting_since_s = since_s
        if limit_s < math.inf:
            self._timer = asyncio.get_running_loop().call_later(limit_s, self.evict, f"it was idle for {limit_s:g} s")

    def stop_waiting(self) -> None:
        """The caller has shown that it is alive."""
        self.waiting_since_s = math.inf
        if self._timer is not None:
            self._timer.cancel()

    def evict(self, cause: str) -> None:
        if self._task is not None and not self.lost_because:
            self.lost_because = cause
            self._task.cancel()


class Access:
    """A certificate names its holder's role. A caller on this machine, with no TLS, is what it says it is."""

    def __init__(self, certified: bool, limits: Mapping[Role, int]) -> None:
        self._certified = certified
        self._limits = limits
        self._places: dict[Role, set[Place]] = {role: set() for role in Role}

    def count(self, role: Role) -> int:
        return len(self._places[role])

    async def role_of(self, context: Context, claimed: Role | None = None) -> Role:
        """`claimed` is a role that the call itself implies, which the caller must have."""
        said = next((value for key, value in context.invocation_metadata() or () if key == ROLE_HEADER), None)
        if said is not None and said not in _ROLES:
            await context.abort(grpc.StatusCode.INVALID_ARGUMENT, f"{ROLE_HEADER}: expected planner or watcher")
        if not self._certified or context.peer().startswith("unix:"):
            return claimed or (Role.PLANNER if said == Role.PLANNER.value else Role.WATCHER)
        names = list(context.auth_context().get("x509_common_name", ()))
        held = _ROLES.get(names[0].decode(errors="replace").partition("/")[0]) if names else None
        if held is None:
            await context.abort(
                grpc.StatusCode.PERMISSION_DENIED, "this certificate is no feeder's, planner's or watcher's"
            )
        if claimed not in (None, held):
            await context.abort(
                grpc.StatusCode.PERMISSION_DENIED, f"only a feeder can feed, and this is a {held.value}"
            )
        return claimed or (Role.PLANNER if held is Role.PLANNER and said != Role.WATCHER.value else Role.WATCHER)

    @asynccontextmanager
    async def place(self, context: Context, role: Role) -> AsyncIterator[Place]:
        """Holds a place for the present task, and aborts the call if there is none or it is lost."""
        places, limit = self._places[role], self._limits[role]
        if len(places) >= limit and not self._evict_idle(places):
            if role is Role.FEEDER:
                await context.abort(grpc.StatusCode.ALREADY_EXISTS, "another feeder is connected; one at a time")
            cause = f"the limit is {limit} {role.value}s (max_{role.value}s)"
            await context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, cause)
        places.add(place := Place())
        try:
            yield place
        except asyncio.CancelledError:
            if not place.lost_because:
                raise
        finally:
            place.stop_waiting()
            places.discard(place)
        if place.lost_because:
            await context.abort(grpc.StatusCode.DEADLINE_EXCEEDED, f"this call lost its place: {place.lost_because}")

    @staticmethod
    def _evict_idle(places: set[Place]) -> bool:
        idlest = min(places, key=lambda place: place.waiting_since_s, default=None)
        if idlest is None or steady_s() - idlest.waiting_since_s < _IDLE_S:
            return False
        idlest.evict("it was idle, and another caller needed the place")
        places.remove(idlest)
        return True


def is_same_host(context: Context) -> bool:
    return context.peer().startswith(("unix:", "ipv4:127.", "ipv6:[::1]", "ipv6:%5B::1%5D"))
