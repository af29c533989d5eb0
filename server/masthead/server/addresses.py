"""The addresses that the daemon listens on."""

import ipaddress
from pathlib import Path

_UNIX = "unix:"


def socket_path(address: str) -> Path | None:
    """Of `unix:PATH` or `unix:///PATH`."""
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
