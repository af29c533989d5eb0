"""Connects to an RTSP camera on FFmpeg's behalf, and passes the bytes on over loopback.

FFmpeg would follow any redirect with the password, and most of its versions cannot check an RTSP server's certificate.
"""

import hashlib
import re
import select
import socket
import ssl
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace

from masthead.bridges.video.address import RtspAddress
from masthead.bridges.video.reports import CameraError

TIMEOUT_S = 5
"""For each use of a socket."""
_READ_BYTES, _MAX_REPLY_BYTES = 2**16, 2**13
_REDIRECT = re.compile(rb"RTSP/\S+\s+3\d\d")
_LOCATION = re.compile(rb"\nlocation:[ \t]*(\S+)\s", re.IGNORECASE)


@dataclass
class Relay:
    url: str = field(repr=False)
    """The camera's URL, with the relay as its host."""
    redirect: str | None = None
    """Where the camera has sent us. FFmpeg then sees only that the connection has closed."""


@contextmanager
def relay_to(address: RtspAddress) -> Iterator[Relay]:
    """Takes one connection inside the block, and relays it until either side closes. Raises CameraError."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(TIMEOUT_S)
        relay = Relay(replace(address, host="127.0.0.1", port=listener.getsockname()[1], is_encrypted=False).url)
        threading.Thread(target=_serve, args=(listener, _connect(address), relay), daemon=True).start()
        yield relay


def _connect(address: RtspAddress) -> socket.socket:
    try:
        camera = socket.create_connection((address.host, address.port), TIMEOUT_S)
        return _encrypted(camera, address) if address.is_encrypted else camera
    except ssl.SSLCertVerificationError as error:
        cause = f"the camera's certificate is not trusted ({error.verify_message.rstrip('.')})"
        raise CameraError(f"{cause}; to trust it, add #fingerprint=SHA256 to the source") from None
    except OSError as error:
        raise CameraError(f"cannot read the camera: {error.strerror or error}") from None


def _encrypted(camera: socket.socket, address: RtspAddress) -> ssl.SSLSocket:
    context = ssl.create_default_context()
    if address.fingerprint:  # It names one certificate, whose issuer, host names and dates then do not matter.
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    encrypted = context.wrap_socket(camera, server_hostname=address.host)
    fingerprint = hashlib.sha256(encrypted.getpeercert(binary_form=True) or b"").hexdigest()
    if address.fingerprint not in (None, fingerprint):
        encrypted.close()
        raise CameraError(f"the camera's certificate has another fingerprint, {fingerprint}")
    return encrypted


def _serve(listener: socket.socket, camera: socket.socket, relay: Relay) -> None:
    """One thread serves both directions, since two must not share a TLS socket."""
    with camera, suppress(OSError), listener.accept()[0] as reader:
        camera.setblocking(False)
        for each in (camera, reader):
            each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        replies, is_playing = b"", False
        while True:
            sender = select.select([reader, camera], [], [])[0][0]
            try:
                if not (data := sender.recv(_READ_BYTES)):
                    return
            except ssl.SSLWantReadError:  # TLS has sent a message of its own, or a part of a record.
                continue
            if sender is reader:
                is_playing |= data.startswith(b"PLAY ")  # From here on, FFmpeg follows no redirect.
                camera.sendall(data)
            elif is_playing or not (status := _REDIRECT.search(replies := replies[-_MAX_REPLY_BYTES:] + data)):
                reader.sendall(data)
            elif location := _LOCATION.search(replies, status.end()):
                relay.redirect = location[1].decode(errors="replace")
                return
