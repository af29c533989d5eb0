"""Serves the chart's page to a browser on this machine."""

import re
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from importlib.resources import files
from socketserver import ThreadingTCPServer
from typing import Any
from urllib.parse import parse_qs, urlsplit

from masthead.messages import InputError
from masthead.viewer.subscription import Subscription

_POLL_S = 0.4
_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
_LOCAL_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?", re.IGNORECASE)
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    timeout = 30

    def __init__(self, subscription: Subscription, page: dict[str, bytes], *arguments: Any) -> None:
        self._subscription, self._page = subscription, page
        super().__init__(*arguments)

    def do_GET(self) -> None:
        # Against DNS rebinding: another site can point its own name at 127.0.0.1, and would then share this page's
        # origin.
        if not _LOCAL_HOST.fullmatch(self.headers.get("Host", "")):
            return self._send(HTTPStatus.FORBIDDEN, "text/plain", b"Open this page as 127.0.0.1 or localhost.\n")
        url = urlsplit(self.path)
        name = url.path.removeprefix("/") or "index.html"
        if name == "scene":
            after = parse_qs(url.query).get("after", [""])[0][:18]
            report = self._subscription.report(int(after) if after.isdecimal() else -1, _POLL_S)
            return self._send(HTTPStatus.OK, "application/json", report.encode())
        if name in self._page:
            return self._send(HTTPStatus.OK, _TYPES[name.rpartition(".")[2]], self._page[name])
        return self._send(HTTPStatus.NOT_FOUND, "text/plain", b"There is no such page.\n")

    def _send(self, status: HTTPStatus, kind: str, body: bytes) -> None:
        self.send_response(status)
        for key, value in {"Content-Type": f"{kind}; charset=utf-8", "Content-Length": len(body), **_HEADERS}.items():
            self.send_header(key, str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: Any) -> None:
        pass


class _Server(ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True
    request_queue_size = 32

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exc_info()[1], ConnectionError):  # a closed browser tab is not an error
            super().handle_error(request, client_address)


@contextmanager
def serving_page(subscription: Subscription, port: int) -> Iterator[str]:
    """Serve the page and yield its URL. It has no login, so it listens on loopback only."""
    folder = files("masthead.viewer") / "page"
    page = {file.name: file.read_bytes() for file in folder.iterdir() if file.name.rpartition(".")[2] in _TYPES}
    try:
        server = _Server(("127.0.0.1", port), partial(_Handler, subscription, page))
    except OSError as error:
        raise InputError("--port", f"cannot serve on {port}: {error.strerror}; 0 takes any free port") from None
    with server:
        threading.Thread(target=server.serve_forever, args=[0.1], name="masthead-page", daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_address[1]}/"
        finally:
            server.shutdown()
