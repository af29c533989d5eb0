"""Reads the daemon's addresses, and opens its ports and sockets."""

import errno
import ipaddress
import os
import socket
import ssl
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from socketserver import TCPServer, ThreadingMixIn
from typing import Any
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer

import grpc
from prometheus_client import CollectorRegistry, make_wsgi_app

from masthead.messages import MastheadError
from masthead.messages.credentials import Credentials

_OWNER_AND_GROUP = 0o117  # as a umask
_MAX_SOCKET_PATH_BYTES = 107
_UNIX = "unix:"


def socket_path(address: str) -> Path | None:
    """The path of `unix:PATH` or `unix:///PATH`, or None for another address."""
    return Path(address.removeprefix(_UNIX).removeprefix("//")) if address.startswith(_UNIX) else None


def split_address(address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    if not host or not (port.isascii() and port.isdecimal()) or int(port) > 65535:
        raise ValueError(f"expected HOST:PORT, not {address[:100]!r}")
    return host.strip("[]"), int(port)


def with_port(address: str, port: int) -> str:
    return f"{address.rpartition(':')[0]}:{port}"


def is_local(address: str) -> bool:
    """Whether only this machine can reach it. Raises ValueError."""
    if socket_path(address):
        return True
    host, _ = split_address(address)
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def listen(server: grpc.aio.Server, address: str, credentials: Credentials | None) -> str:
    """Listens on an address, and returns it with its real port. With credentials, a TCP port needs mutual TLS."""
    if path := socket_path(address):
        return _listen_on_socket(server, path)
    try:
        if credentials is None:
            return with_port(address, server.add_insecure_port(address))
        pair = credentials.key.read_bytes(), credentials.certificate.read_bytes()
        tls = grpc.ssl_server_credentials([pair], credentials.authority.read_bytes(), require_client_auth=True)
        return with_port(address, server.add_secure_port(address, tls))
    except RuntimeError:
        raise MastheadError(f"cannot listen on {address}: {_bind_failure_reason(address)}") from None


def _bind_failure_reason(address: str) -> str:
    host, port = split_address(address)
    try:
        socket.create_server((host, port), family=_family(host)).close()
    except OSError as error:
        if error.errno != errno.EADDRINUSE:
            return (
                os.strerror(error.errno)
                if error.errno and error.errno > 0
                else f"{host} is not an address of this machine"
            )
    return "the port is in use"


def _listen_on_socket(server: grpc.aio.Server, path: Path) -> str:
    """Listens on a Unix socket.

    A socket that is in use is refused, because gRPC would take it from the other daemon. One that a killed daemon left
    behind is replaced.
    """
    address = f"unix:{path}"
    if len(bytes(path)) > _MAX_SOCKET_PATH_BYTES:
        raise MastheadError(f"cannot listen on {address}: the path is over {_MAX_SOCKET_PATH_BYTES} bytes")
    with socket.socket(socket.AF_UNIX) as probe:
        if probe.connect_ex(str(path)) == 0:
            raise MastheadError(f"cannot listen on {address}: the socket is in use")
    umask = os.umask(_OWNER_AND_GROUP)
    try:
        server.add_insecure_port(address)
    except RuntimeError:
        raise MastheadError(f"cannot listen on {address}: name a new file in a folder that it may write") from None
    finally:
        os.umask(umask)
    return address


def _family(host: str) -> socket.AddressFamily:
    return socket.AF_INET6 if ":" in host else socket.AF_INET


class _Handler(WSGIRequestHandler):
    timeout = 10

    def log_message(self, *_: Any) -> None:
        pass


@contextmanager
def serving_metrics(address: str, registry: CollectorRegistry, credentials: Credentials | None) -> Iterator[str]:
    """Serves the metrics over HTTP, and yields the URL.

    Any address but loopback needs mutual TLS. A stalled handshake does not block other connections.
    """
    host, port = split_address(address)

    class Server(ThreadingMixIn, WSGIServer):
        address_family, daemon_threads = _family(host), True

        def server_bind(self) -> None:
            TCPServer.server_bind(self)  # without HTTPServer's reverse lookup, which waits long where there is no DNS
            self.server_name, self.server_port = host, self.socket.getsockname()[1]
            self.setup_environ()

        def handle_error(self, *_: Any) -> None:
            """Ignores the error. The scraper reports a refused or broken scrape."""

    try:
        http = Server((host, port), _Handler)
    except OSError as error:
        raise MastheadError(f"cannot serve metrics on {address}: {error.strerror}") from None
    with http:
        http.set_app(make_wsgi_app(registry))
        if secure := not is_local(address):
            assert credentials is not None
            context = credentials.ssl_context(ssl.PROTOCOL_TLS_SERVER)
            http.socket = context.wrap_socket(http.socket, server_side=True, do_handshake_on_connect=False)
        threading.Thread(target=http.serve_forever, name="metrics", daemon=True).start()
        try:
            yield f"{'https' if secure else 'http'}://{with_port(address, http.server_port)}/metrics"
        finally:
            http.shutdown()
