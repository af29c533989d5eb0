"""The connection of `masthead watch` and `masthead view`."""

from pathlib import Path

from masthead.client import Client
from masthead.messages import Role

_TIMEOUT_S = 20.0  # The link to a boat can be slow.


def watcher_client(server: str, certs: Path | None, *, allow_expired: bool) -> Client:
    """A client that leaves the planners' places free, and accepts replays."""
    return Client(
        server, certs=certs, role=Role.WATCHER, allow_replay=True, allow_expired=allow_expired, timeout_s=_TIMEOUT_S
    )
