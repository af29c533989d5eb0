"""The channel to a daemon, and its failures in a user's words."""

import random
from os import PathLike
from pathlib import Path

import grpc

from masthead.messages import MastheadError, Role, limits
from masthead.messages.credentials import DAEMON_NAME, Credentials
from masthead.messages.keepalive import KEEPALIVE_OPTIONS
from masthead.messages.replies import ROLE_HEADER

DEFAULT_ADDRESS = "127.0.0.1:50051"
_OPTIONS = [
    ("grpc.max_receive_message_length", limits.MAX_MESSAGE_BYTES),
    ("grpc.enable_http_proxy", 0),
    ("grpc.use_local_subchannel_pool", 1),  # clients in one process must not share a connection's fate
    *KEEPALIVE_OPTIONS,
    ("grpc.initial_reconnect_backoff_ms", 200),
    ("grpc.max_reconnect_backoff_ms", 2000),
    ("grpc.min_reconnect_backoff_ms", 6000),  # despite its name, how long one attempt may take; else 20 s
]
_RETRYABLE = (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.DEADLINE_EXCEEDED, grpc.StatusCode.CANCELLED)
_FIRST_RETRY_S, _LONGEST_RETRY_S = 0.2, 2.0


class DaemonError(MastheadError):
    """The daemon refused the call."""


class DaemonUnavailableError(DaemonError):
    """The daemon could not be reached. Trying again may help."""


class DaemonStartingError(DaemonUnavailableError):
    """The daemon is there, and will be ready soon."""


class Connection:
    def __init__(self, address: str, certs: str | PathLike[str] | None = None, role: Role = Role.PLANNER) -> None:
        self.address = address
        self.metadata = ((ROLE_HEADER, role.value),)
        self.closed = False
        self._secure = certs is not None and not address.startswith("unix:")
        if certs is not None and self._secure:
            files = Credentials.open(certs)
            tls = grpc.ssl_channel_credentials(*map(Path.read_bytes, (files.authority, files.key, files.certificate)))
            self.channel = grpc.secure_channel(
                address, tls, [*_OPTIONS, ("grpc.ssl_target_name_override", DAEMON_NAME)]
            )
        else:
            self.channel = grpc.insecure_channel(address, _OPTIONS)

    def method(self, name: str) -> str:
        return f"/masthead.v1.Perception/{name}"

    def explain(self, error: grpc.RpcError) -> DaemonError:
        if error.code() is grpc.StatusCode.ABORTED:
            return DaemonStartingError(f"the daemon at {self.address} is not ready: {error.details()}")
        if error.code() in _RETRYABLE:
            return DaemonUnavailableError(
                f"no answer from a daemon at {self.address}: {error.details()}{self._hint(error)}"
            )
        return DaemonError(f"the daemon at {self.address} refused: {error.details()}")

    def close(self) -> None:
        self.closed = True
        self.channel.close()

    def _hint(self, error: grpc.RpcError) -> str:
        """A daemon that refuses a handshake just hangs up."""
        details = str(error.details()).lower()
        if "failed to connect" not in details or not any(word in details for word in ("closed", "ssl", "tls", "reset")):
            return ""
        return ". Are these certificates from its authority?" if self._secure else ". Does it need certificates?"


def retry_delay_s(failures: int) -> float:
    """It doubles, with jitter so that clients which lost one daemon do not all come back at once."""
    return float(min(_FIRST_RETRY_S * 2 ** min(failures, 10), _LONGEST_RETRY_S) * random.uniform(0.8, 1.0))
