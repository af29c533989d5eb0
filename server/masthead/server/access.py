"""Who a caller is, and whether there is a place for it."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any

import grpc

from masthead.messages import Role
from masthead.messages.replies import ROLE_HEADER

Context = grpc.aio.ServicerContext[Any, Any]
_ROLES = {role.value: role for role in Role}


class Access:
    """A certificate names its holder's role. A caller on this machine, with no TLS, is what it says it is."""

    def __init__(self, certified: bool, places: Mapping[Role, int]) -> None:
        self.counts = dict.fromkeys(Role, 0)
        self._certified = certified
        self._places = places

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
    async def place(self, context: Context, role: Role) -> AsyncIterator[None]:
        if self.counts[role] >= self._places[role]:
            if role is Role.FEEDER:
                await context.abort(grpc.StatusCode.ALREADY_EXISTS, "another feeder is connected; one at a time")
            cause = f"the limit is {self._places[role]} {role.value}s (max_{role.value}s)"
            await context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, cause)
        self.counts[role] += 1
        try:
            yield
        finally:
            self.counts[role] -= 1
