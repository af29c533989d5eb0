"""Gathers a Velodyne's packets into scans, which velodyne-decoder turns into points.

x points to the sensor's azimuth 0, y to the left and z up, as in ROS. A scan is one turn, and begins at -x.
"""

import math
from collections import deque
from typing import Any

import numpy as np
import velodyne_decoder
import yaml

from masthead.decoders.lidar_packets import FieldOfView, PacketClock, beam_keys, swept_by_all_beams, window_fov
from masthead.decoders.velodyne_packet import HOUR_NS, TURN, Packet, Product, parse_packet
from masthead.messages import InputError, LidarScan

_RAD = math.tau / TURN
_RANGE_M = 50.0  # as for a rig that names the VLP-16, which sees least far of these models
_MAX_PACKETS = 1024  # more than the slowest turn has
_MIN_WINDOW_TURNS, _WINDOW_TURNS = 3, 32
_RATE_CHANGE_HZ, _FOV_CHANGE_DEG = 0.75, 5.0  # New keys clear the daemon's state, so jitter must not change them.
_LEAP_MEMORY_NS = 5_000_000_000


class VelodyneDecoder:
    def __init__(self, sensor: str) -> None:
        self.rig_keys: dict[str, Any] = {}
        self._sensor, self._clock = sensor, PacketClock()
        self._time_ns = HOUR_NS  # of the last packet, counted on past the hour
        self._product: Product | None = None
        self._packets: dict[int, Packet] = {}
        self._shared: Packet | None = None  # ended the last turn, and begins this one
        self._cut_ns = 0  # when the latest turn ends
        self._shortfalls: deque[float] = deque(maxlen=_WINDOW_TURNS)  # from each turn's last packet to the cut
        self._leap: list[Packet] = []  # the parts of the last packet that showed both edges of a window
        self._rate_hz, self._fov = 0, FieldOfView()

    def check(self, packet: bytes) -> None:
        parse_packet(packet, 0)

    def add(self, packet: bytes, arrival_ns: int) -> list[LidarScan]:
        parts = parse_packet(packet, self._time_ns)
        if self._clock.note(parts[0].time_ns, arrival_ns) or parts[0].product is not self._product:
            self._restart(parts[0].product)
        self._time_ns, self._leap = parts[0].time_ns, parts if len(parts) > 1 else self._leap
        if parts[-1].time_ns in self._packets:
            raise InputError("packet", "it came twice")
        if self._is_late(parts[-1]):
            self._shortfalls.clear()  # The window may have been widened.
            raise InputError("packet", "it came after its scan was closed")
        return [scan for part in parts if not self._is_late(part) for scan in self._add(part)]

    def flush(self) -> list[LidarScan]:
        packets, self._packets = [packet for _, packet in sorted(self._packets.items())], {}
        if not packets:
            return []
        shared, last = self._shared, packets[-1]
        shortfall = max(last.to_cut - last.span, 0.0)
        self._shared = None if shortfall else last
        if any(abs(shortfall - other) > 1.1 * max(packet.span for packet in packets) for other in self._shortfalls):
            self._shortfalls.clear()
        self._shortfalls.append(shortfall)
        if len(packets) == 1:  # A sliver, such as the end of a recording's last packet, is no scan.
            return []
        if shared and packets[0].time_ns > shared.time_ns:
            return [self._scan([shared, *packets], shared.cut_ns)]
        return [self._scan(packets, packets[0].time_ns)]

    def _restart(self, product: Product) -> None:
        model = velodyne_decoder.Model[product.model]
        lasers = yaml.safe_load(velodyne_decoder.Calibration.default_calibs[model].to_string())["lasers"]
        self._elevations_deg = np.degrees([laser["vert_correction"] for laser in lasers])
        self._offsets_rad = np.array([laser["rot_correction"] for laser in lasers], np.float64)
        self._decoder = velodyne_decoder.ScanDecoder(velodyne_decoder.Config(model=model, timestamp_first_packet=True))
        self._product, self._packets, self._shared, self._leap = product, {}, None, []
        self._cut_ns = self._time_ns - 2 * HOUR_NS

    def _turns_ahead(self, packet: Packet) -> int:
        return round((packet.cut_ns - self._cut_ns) / packet.turn_ns)

    def _is_late(self, packet: Packet) -> bool:
        return self._turns_ahead(packet) < (0 if self._packets else 1)

    def _add(self, packet: Packet) -> list[LidarScan]:
        turns = self._turns_ahead(packet)
        scans = self.flush() if turns or len(self._packets) >= _MAX_PACKETS else []
        self._shared = self._shared if turns <= 1 else None
        self._packets[packet.time_ns], self._cut_ns = packet, packet.cut_ns
        # No packet says that it is the last of an azimuth window. That shows when turn after turn ends at one place.
        shortfall = max(self._shortfalls) if len(self._shortfalls) >= _MIN_WINDOW_TURNS else 0.0
        return scans + (self.flush() if packet.to_cut - packet.span <= shortfall else [])

    def _scan(self, packets: list[Packet], start_ns: int) -> LidarScan:
        first, last, step = packets[0], packets[-1], float(np.mean([packet.step for packet in packets]))
        self._note_beams(step, last.product)
        vector = [velodyne_decoder.VelodynePacket(packet.time_ns * 1e-9, packet.data) for packet in packets]
        _, points = self._decoder.decode(velodyne_decoder.PacketVector(vector))
        column = velodyne_decoder.PointField
        # The first and the last packet can have firings that belong to the turns on either side.
        times_s = points[:, column.time] - np.float32((start_ns - first.time_ns) * 1e-9)
        kept = (times_s >= 0) & (times_s < (last.cut_ns - start_ns) * 1e-9)
        azimuths = [azimuth for packet in packets for azimuth in packet.azimuths]
        before = (start_ns - first.time_ns) // first.product.block_ns
        after = int(max(last.span - last.to_cut, 0) / last.step)
        starts_rad = -(np.array(azimuths[before : len(azimuths) - after]) + step) * _RAD
        return LidarScan(
            self._sensor,
            start_ns + self._clock.offset_ns,
            points[:, :3].compress(kept, axis=0),
            points[:, column.intensity][kept],
            points[:, column.ring][kept].astype(np.uint16),
            times_s[kept],
            swept_by_all_beams(starts_rad, step * _RAD, step * _RAD, self._offsets_rad),
        )

    def _note_beams(self, step: float, product: Product) -> None:
        rate_hz, fov = step / TURN / product.block_ns * 1e9, FieldOfView()
        if self._leap and self._time_ns - self._leap[0].time_ns < _LEAP_MEMORY_NS:
            end, start = self._leap[0].azimuths[-1], self._leap[1].azimuths[0]
            fov = window_fov(-end * _RAD, (end - start) % TURN * _RAD, self._offsets_rad)
        if abs(rate_hz - self._rate_hz) > _RATE_CHANGE_HZ or fov.difference_deg(self._fov) > _FOV_CHANGE_DEG:
            self._rate_hz, self._fov = round(rate_hz), fov
        across_deg = 360 * self._rate_hz * product.block_ns * 1e-9 / product.firings_per_block
        self.rig_keys = beam_keys(self._elevations_deg, across_deg, self._fov, _RANGE_M)
