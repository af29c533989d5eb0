"""Reads a LiDAR's `source`: PROTOCOL:udp://HOST:PORT?KEY=VALUE."""

from collections.abc import Mapping
from ipaddress import IPv4Address
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from masthead.messages import Sensor


class Address(NamedTuple):
    host: str
    """The local address to listen on, or a multicast group."""
    port: int
    sensor_host: str | None
    http_port: int | None
    metadata: str | None
    interface: str | None
    """The local address of the interface on which to join the group. None if `host` is not a group."""


def parse_address(address: str, sensors: Mapping[str, Sensor], keys: tuple[str, ...]) -> Address:
    """Raises ValueError."""
    protocol, _, rest = address.partition(":")
    url = urlsplit(rest, allow_fragments=False)
    if url.scheme != "udp" or not url.hostname or ":" in url.hostname or not url.port or url.path.strip("/"):
        hosts = "this machine's IPv4 address to listen on, or a multicast group"
        raise ValueError(f"expected {protocol}:udp://HOST:PORT, where HOST is {hosts}")
    if len(sensors) > 1:
        raise ValueError(f"{' and '.join(sensors)} have the same source; give each a port of its own")
    options = {}
    for key, _, value in (pair.partition("=") for pair in url.query.split("&") if pair):
        if key not in keys or key in options or not value:
            raise ValueError(f"cannot use {key[:32]!r}; it takes {' and '.join(f'{k}=...' for k in keys)}, once each")
        options[key] = unquote(value)
    sensor = urlsplit(f"//{options.get('sensor', '')}")
    if "sensor" in options and (not sensor.hostname or sensor.netloc != options["sensor"] or "@" in sensor.netloc):
        raise ValueError("sensor= takes the sensor's name or IPv4 address, such as 192.168.1.201")
    interface = _interface(url.hostname, options.get("interface"))
    return Address(url.hostname, url.port, sensor.hostname, sensor.port, options.get("metadata"), interface)


def _interface(host: str, interface: str | None) -> str | None:
    """It is required with a group. The default route, which would choose one, is often the modem's."""
    group, local = _ipv4(host), _ipv4(interface or "")
    if not (group and group.is_multicast):
        if interface:
            raise ValueError("interface= is for a HOST that is a multicast group")
        return None
    if not local or local.is_multicast:
        raise ValueError(
            "a multicast group needs interface=ADDRESS, this machine's IPv4 address on the sensor's network"
        )
    return str(local)


def _ipv4(text: str) -> IPv4Address | None:
    try:
        return IPv4Address(text)
    except ValueError:
        return None
