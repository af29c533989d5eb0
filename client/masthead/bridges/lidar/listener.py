"""Listens on a UDP port, and feeds what a packet decoder makes of it."""

import math
import socket
import struct
import sys
import time
from collections.abc import Iterable, Mapping
from typing import Any

from masthead.bridges.clock import WallClock, raw_ns
from masthead.bridges.inlet import Inlet
from masthead.bridges.lidar.address import Address
from masthead.decoders.lidar_packets import BEAM_KEYS, PacketDecoder, StaleMetadataError, unset_keys
from masthead.messages import InputError, Sample, Sensor

_IDLE_S = 0.25  # longer than the slowest turn, most of which an azimuth window can leave silent
_BUFFER_BYTES = 2**23
_MAX_PACKET_BYTES = 2**16
_SO_TIMESTAMP = 29  # Linux's, which Python does not name
_TIMEVAL = struct.Struct("@ll")
_RIVAL_S = _STALE_S = 1.0


class Listener:
    def __init__(self, address: Address, sensor: Sensor, inlet: Inlet) -> None:
        self._address, self._sensor, self._inlet = address, sensor, inlet
        self._sender = socket.gethostbyname(address.sensor_host) if address.sensor_host else None
        self._last_sender, self._heard_s = "", -math.inf
        self._rivals, self._rivals_s = "", -math.inf
        self._clock = WallClock()
        self._keys: Mapping[str, Any] = {}
        self._put_s = time.monotonic()

    def run(self, decoder: PacketDecoder) -> None:
        """Returns when the bridge stops. Raises OSError."""
        with self._open() as port:
            while not self._inlet.stopping.is_set():
                try:
                    packet, extras, _, (sender, _) = port.recvmsg(_MAX_PACKET_BYTES, socket.CMSG_SPACE(_TIMEVAL.size))
                except TimeoutError:
                    self._put(decoder.flush(), decoder)
                    continue
                try:
                    self._put(self._decode(decoder, packet, _arrival_ns(extras), sender), decoder)
                except InputError as error:
                    self._skip(error, decoder)

    def _open(self) -> socket.socket:
        port = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        try:
            port.settimeout(_IDLE_S)
            if sys.platform == "linux":
                port.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _BUFFER_BYTES)
                port.setsockopt(socket.SOL_SOCKET, _SO_TIMESTAMP, 1)
            if self._address.interface:
                port.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)  # Other programs may read the group too.
                membership = socket.inet_aton(self._address.host) + socket.inet_aton(self._address.interface)
                port.setsockopt(socket.IPPROTO_IP, socket.IP_ADD_MEMBERSHIP, membership)
            port.bind((self._address.host, self._address.port))
        except OSError as error:
            port.close()
            where = f" at the interface {self._address.interface}" if self._address.interface else ""
            raise OSError(f"cannot listen on {self._address.host}:{self._address.port}{where}: {error}") from None
        return port

    def _decode(self, decoder: PacketDecoder, packet: bytes, arrival_ns: int, sender: str) -> Iterable[Sample]:
        if self._sender and sender != self._sender:
            raise InputError("packet", f"it is from {sender}, and the sensor is {self._sender}")
        now_s = time.monotonic()
        if sender != self._last_sender:
            decoder.check(packet)
            if now_s - self._heard_s < _RIVAL_S:
                self._rivals, self._rivals_s = " and ".join(sorted([sender, self._last_sender])), now_s
            self._last_sender, self._heard_s = sender, now_s
            decoder.flush()
        if now_s - self._rivals_s < _RIVAL_S:  # The wrong one's points would free the wrong water.
            self._heard_s = now_s
            cause = f"{self._rivals} both send to this port; add sensor=ADDRESS to the source"
            self._inlet.note_fault(cause)
            raise InputError("packet", cause)
        samples, self._heard_s = decoder.add(packet, arrival_ns), now_s
        return samples

    def _skip(self, error: InputError, decoder: PacketDecoder) -> None:
        self._inlet.skip(error.cause)
        if time.monotonic() - self._heard_s > _IDLE_S:
            self._put(decoder.flush(), decoder)
        if isinstance(error, StaleMetadataError) and time.monotonic() - self._put_s > _STALE_S:
            raise OSError(error.cause)  # The link then reads the metadata again.

    def _put(self, samples: Iterable[Sample], decoder: PacketDecoder) -> None:
        for sample in samples:
            if decoder.rig_keys != self._keys:
                self._keys = decoder.rig_keys
                # Keys that an earlier mode set, and this one does not, are cleared.
                self._inlet.amend(sample.sensor, **unset_keys(self._sensor, dict.fromkeys(BEAM_KEYS) | {**self._keys}))
            self._inlet.put(self._clock.restamped(sample))
            self._put_s = time.monotonic()


def _arrival_ns(extras: list[tuple[int, int, bytes]]) -> int:
    """The kernel's time of arrival, which does not include the wait in the socket. It is on the raw clock."""
    for level, kind, data in extras:
        if (level, kind, len(data)) == (socket.SOL_SOCKET, _SO_TIMESTAMP, _TIMEVAL.size):
            seconds, microseconds = _TIMEVAL.unpack(data)
            waited_ns: int = time.time_ns() - seconds * 10**9 - microseconds * 1000
            return raw_ns() - max(waited_ns, 0)
    return raw_ns()
