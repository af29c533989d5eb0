"""`masthead view`."""

import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from masthead.cli.terminal import note, out
from masthead.cli.watcher import watcher_client
from masthead.messages import InputError
from masthead.viewer.access import Access
from masthead.viewer.subscription import Subscription
from masthead.viewer.web import SceneSource, serving_page

_THIS_MACHINE = Access()


def run(
    server: str, certs: Path | None, port: int, rate_hz: float | None, link_kbps: float | None, access: Access
) -> None:
    with chart_of(server, certs, port, rate_hz, link_kbps, access):
        threading.Event().wait()


def play(recording: Path, port: int, access: Access) -> None:
    if not recording.exists():
        raise InputError(str(recording), "there is no such file or folder; to watch a daemon, give --server")
    from masthead.viewer.playback import Playback  # It needs more than the base install.

    with _announced(Playback(recording), port, access):
        threading.Event().wait()


def access_for(listen: str | None, token_file: Path | None, tls: Path | None) -> Access:
    if listen is None:
        return _THIS_MACHINE
    if not listen or listen.count(":") == 1 or "]:" in listen:
        raise InputError("--listen", "expected an address alone, such as 0.0.0.0; give the port with --port")
    if tls is None:
        note("Without --tls, anyone who can read this network's traffic can read the token and change the chart.")
        return Access.shared(listen, token_file, None)
    from masthead.server.runtime.certificates import open_daemon_credentials

    return Access.shared(listen, token_file, open_daemon_credentials(tls))


@contextmanager
def chart_of(
    server: str,
    certs: Path | None,
    port: int,
    rate_hz: float | None = None,
    link_kbps: float | None = None,
    access: Access = _THIS_MACHINE,
) -> Iterator[Subscription]:
    with (
        watcher_client(server, certs, allow_expired=True) as client,
        closing(Subscription(client, link_kbps, rate_hz)) as subscription,
        _announced(subscription, port, access),
    ):
        yield subscription


@contextmanager
def _announced(source: SceneSource, port: int, access: Access) -> Iterator[None]:
    with serving_page(source, port, access) as url:
        out.print(f"The chart is at {url}", soft_wrap=True, markup=False)
        yield
