"""`python -m masthead.cli.probe [ADDRESS [CERTS]]`: exits with 0 if the daemon is serving. For a container's health."""

import sys

import grpc
from grpc_health.v1 import health_pb2, health_pb2_grpc

from masthead.client import DEFAULT_ADDRESS
from masthead.client.connection import Connection

_TIMEOUT_S = 3.0


def is_serving(address: str = DEFAULT_ADDRESS, certs: str | None = None) -> bool:
    with Connection(address, certs).channel as channel:
        try:
            reply = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest(), timeout=_TIMEOUT_S)  # type: ignore[attr-defined,unused-ignore]
        except grpc.RpcError:
            return False
    return bool(reply.status == health_pb2.HealthCheckResponse.SERVING)


if __name__ == "__main__":
    sys.exit(0 if is_serving(*sys.argv[1:3]) else 1)
