"""`masthead view`."""

import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from masthead.cli.terminal import out
from masthead.client import Client
from masthead.messages import Role
from masthead.viewer.subscription import Subscription
from masthead.viewer.web import serving_page

_TIMEOUT_S = 20.0


def run(server: str, certs: Path | None, port: int, rate_hz: float | None, link_kbps: float | None) -> None:
    with chart_of(server, certs, port, rate_hz, link_kbps):
        threading.Event().wait()


@contextmanager
def chart_of(
    server: str, certs: Path | None, port: int, rate_hz: float | None = None, link_kbps: float | None = None
) -> Iterator[None]:
    with (
        Client(
            server, certs=certs, role=Role.WATCHER, allow_replay=True, allow_expired=True, timeout_s=_TIMEOUT_S
        ) as client,
        closing(Subscription(client, link_kbps, rate_hz)) as subscription,
        serving_page(subscription, port) as url,
    ):
        out.print(f"The chart is at {url}", soft_wrap=True)
        yield
