"""The channel to a daemon, and its failures in a user's words."""

import grpc

from masthead.messages import MastheadError, limits

DEFAULT_ADDRESS = "127.0.0.1:50051"
_OPTIONS = [
    ("grpc.max_receive_message_length", limits.MAX_MESSAGE_BYTES),
    ("grpc.enable_http_proxy", 0),
    ("grpc.use_local_subchannel_pool", 1),  # clients in one process must not share a connection's fate
    ("grpc.keepalive_time_ms", 2000),
    ("grpc.keepalive_timeout_ms", 5000),
    ("grpc.http2.ping_timeout_ms", 5000),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.initial_reconnect_backoff_ms", 200),
    ("grpc.max_reconnect_backoff_ms", 2000),
]
_RETRYABLE = (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.DEADLINE_EXCEEDED, grpc.StatusCode.CANCELLED)


class DaemonError(MastheadError):
    """The daemon refused the call."""


class DaemonUnavailableError(DaemonError):
    """The daemon could not be reached. Trying again may help."""


class DaemonStartingError(DaemonUnavailableError):
    """The daemon is there, and will be ready soon."""


class Connection:
    def __init__(self, address: str) -> None:
        self.address = address
        self.channel = grpc.insecure_channel(address, _OPTIONS)
        self.closed = False

    def method(self, name: str) -> str:
        return f"/masthead.v1.Perception/{name}"

    def explain(self, error: grpc.RpcError) -> DaemonError:
        if error.code() is grpc.StatusCode.ABORTED:
            return DaemonStartingError(f"the daemon at {self.address} is not ready: {error.details()}")
        if error.code() in _RETRYABLE:
            return DaemonUnavailableError(f"no answer from a daemon at {self.address}: {error.details()}")
        return DaemonError(f"the daemon at {self.address} refused: {error.details()}")

    def close(self) -> None:
        self.closed = True
        self.channel.close()
