"""Turns an Ouster's LiDAR packets into scans.

Points are in Ouster's sensor frame: x away from the connector, y to the left and z up, from the middle of its base.
Each packet is decoded as it comes, straight into its scan's arrays, so that little is left to do after the last.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from masthead.decoders.lidar_packets import PacketClock, StaleMetadataError, swept_by_all_beams
from masthead.decoders.ouster_layouts import FOOTER_BYTES, HEADER_BYTES, PROFILES, Header, column_type, read_header
from masthead.decoders.ouster_metadata import OusterMetadata
from masthead.geometry import Flags
from masthead.messages import InputError, LidarScan

_ENCODER_TICKS = 90_112
_FRAME_NUMBERS = 2**16
_PACE_TOLERANCE = 0.25  # Modes differ by a factor of 1.5 or more.


class _Points:
    """Room for a whole turn's points, of which `count` are filled in."""

    def __init__(self, size: int) -> None:
        self.count = 0
        self.xyz_m = np.empty((size, 3), np.float32)
        self.intensity = np.empty(size, np.float32)
        self.ring = np.empty(size, np.uint16)
        self.time_offset_s = np.empty(size, np.float32)


@dataclass
class _Turn:
    header: Header
    start_ns: int
    """The time of column 0, by the sensor's clock."""
    stamp_ns: int
    """The time of the window's first column."""
    received: Flags
    points: _Points | None
    """None once the scan has been given out."""
    matches_metadata: bool
    """Its packets show by themselves that the metadata is of this run of the sensor."""
    fits_mode: bool | None = None
    """Whether it began one turn after the last, as the metadata's mode has it. None if that cannot be told."""


class OusterDecoder:
    """Two modes can send the same packets at the same pace, as 512x20 and 1024x10 do.

    The wrong one would put every point on a wrong bearing. So a scan is given out only once the time from one turn to
    the next has confirmed the mode.
    """

    def __init__(self, sensor: str, metadata: OusterMetadata) -> None:
        self.rig_keys: dict[str, Any] = metadata.rig_keys
        self._sensor, self._metadata, self._clock = sensor, metadata, PacketClock()
        self._profile, self._is_legacy = PROFILES[metadata.udp_profile_lidar], metadata.udp_profile_lidar == "LEGACY"
        self._returns = ("", "2") if self._profile.second_at else ("",)  # The strongest may not be the nearest.
        self._is_fusa = metadata.header_type == "FUSA" or metadata.udp_profile_lidar.startswith("FUSA")
        self._column = column_type(metadata.udp_profile_lidar, metadata.rows)
        self._packet_bytes = metadata.columns_per_packet * self._column.itemsize
        self._packet_bytes += 0 if self._is_legacy else HEADER_BYTES + FOOTER_BYTES
        self._columns, self._rows, self._turn_ns = metadata.columns, metadata.rows, metadata.turn_ns
        self._column_ns = self._turn_ns / self._columns
        first, last = metadata.window
        self._first_column, self._last_column = (first, last) if first <= last else (0, self._columns - 1)
        self._rays, self._heads_rad, self._offsets_rad = metadata.rays(), metadata.heads_rad, metadata.offsets_rad
        self._turn: _Turn | None = None

    def check(self, packet: bytes) -> None:
        self._parse(packet)

    def add(self, packet: bytes, arrival_ns: int) -> list[LidarScan]:
        header, columns = self._parse(packet)
        if not len(columns):
            return []
        first, stop = int(columns["number"][0]), int(columns["number"][-1]) + 1
        if self._clock.note(int(columns["time_ns"][-1]), arrival_ns):
            self._turn = None
        start_ns = int(columns["time_ns"][0]) - round(first * self._column_ns)
        turn, scans = self._turn, list[LidarScan]()
        if turn is None or (header != turn.header and start_ns > turn.start_ns):
            turn, scans = self._begin_turn(header, start_ns, columns[-1])
        self._last_column = max(self._last_column, stop - 1)  # The window may have been widened.
        if turn.fits_mode is False:
            raise self._stale(f"its turns do not take the time that they do in mode {self._metadata.lidar_mode}")
        if header != turn.header or not turn.points or abs(start_ns - turn.start_ns) > self._turn_ns / 2:
            raise InputError("packet", "it came after its scan was closed")
        if turn.received[first:stop].any():
            raise InputError("packet", "it came twice")
        for which in self._returns:
            self._decode(columns, which, turn, turn.points)
        return scans + (self._close(turn) if turn.fits_mode and stop > self._last_column else [])

    def flush(self) -> list[LidarScan]:
        turn = self._turn
        if turn and (turn.matches_metadata if turn.fits_mode is None else turn.fits_mode):
            return self._close(turn)
        return []

    def _parse(self, packet: bytes) -> tuple[Header, NDArray[np.void]]:
        """The header, and the columns from the first that was fired to the last."""
        metadata = self._metadata
        if len(packet) != self._packet_bytes:
            profile = f"{metadata.udp_profile_lidar} with {self._rows} beams"
            raise self._stale(f"it has {len(packet)} bytes, and {profile} has {self._packet_bytes}")
        columns = np.frombuffer(packet, self._column, metadata.columns_per_packet, HEADER_BYTES * (not self._is_legacy))
        valid: list[int] = np.flatnonzero(columns["status"] & 1).tolist()
        if self._is_legacy:
            header = Header(int(columns["frame"][valid[0]]) if valid else 0)
        else:
            header = read_header(packet, fusa=self._is_fusa)
        if header.serial and metadata.prod_sn and header.serial != metadata.prod_sn:
            raise self._stale(f"it is from sensor {header.serial}, and the metadata is of {metadata.prod_sn}")
        if not valid:
            return header, columns[:0]
        columns, valid = columns[valid[0] : valid[-1] + 1], [index - valid[0] for index in valid]
        numbers, times_ns = columns["number"].tolist(), columns["time_ns"].tolist()
        if any(numbers[index] != numbers[0] + index for index in valid) or times_ns[-1] >= 2**63:
            raise InputError("packet", "its columns are not numbered and timed as an Ouster's")
        pace = (times_ns[-1] - times_ns[0]) / valid[-1] / self._column_ns if valid[-1] else 1.0
        if numbers[-1] >= self._columns or abs(pace - 1) > _PACE_TOLERANCE:
            raise self._stale(f"its columns are not those of mode {metadata.lidar_mode}")
        if any(not times_ns[0] <= times_ns[index] <= times_ns[-1] for index in valid):
            raise InputError("packet", "its columns are not in the order of their times")
        return header, columns

    def _stale(self, cause: str) -> StaleMetadataError:
        return StaleMetadataError("packet", f"it does not fit the metadata: {cause}")

    def _matches_metadata(self, header: Header, column: np.void) -> bool:
        if self._is_legacy:
            return bool(column["encoder"] == int(column["number"]) * _ENCODER_TICKS // self._columns)
        return header.initialization == self._metadata.initialization_id

    def _begin_turn(self, header: Header, start_ns: int, column: np.void) -> tuple[_Turn, list[LidarScan]]:
        """The new turn, and the last one's scan if that was still open."""
        last, stamp_ns = self._turn, start_ns + round(self._first_column * self._column_ns)
        received, points = np.zeros(self._columns, np.bool_), _Points(self._columns * self._rows * len(self._returns))
        self._turn = turn = _Turn(header, start_ns, stamp_ns, received, points, self._matches_metadata(header, column))
        if last is None:
            return turn, []
        turns = (header.frame - last.header.frame) % _FRAME_NUMBERS
        if turns and header.initialization == last.header.initialization:
            fits = abs((start_ns - last.start_ns) / self._turn_ns - turns) < _PACE_TOLERANCE
            turn.fits_mode = fits if fits or turns == 1 else None
        return turn, self._close(last) if turn.fits_mode else []

    def _decode(self, columns: NDArray[np.void], which: str, turn: _Turn, points: _Points) -> None:
        first, is_fired = int(columns["number"][0]), columns["status"] & 1 == 1
        numbers = slice(first, first + len(columns))
        turn.received[numbers] = is_fired
        ranges = columns["pixels"][f"range{which}"] & (2**self._profile.range_bits - 1)
        ranges[~is_fired] = 0
        hits = np.flatnonzero(ranges != 0)
        places, added = hits // self._rows, slice(points.count, points.count + len(hits))
        points.count = added.stop
        ranges_m = ranges.take(hits).astype(np.float32) * (self._profile.unit_mm / 1000) - self._rays.inside_m
        # The indices are all in range, and "clip" spares a buffer.
        xyz_m = self._rays.directions[numbers].reshape(-1, 3).take(hits, 0, points.xyz_m[added], "clip")
        xyz_m *= ranges_m.repeat(3).reshape(-1, 3)
        xyz_m += self._rays.origins_m[numbers].take(places, 0)
        points.intensity[added] = columns["pixels"][f"reflectivity{which}"].take(hits)
        points.ring[added] = hits - places * self._rows
        offsets_s = ((columns["time_ns"].astype(np.int64) - turn.stamp_ns) * 1e-9).astype(np.float32)
        offsets_s.take(places, 0, points.time_offset_s[added], "clip")

    def _close(self, turn: _Turn) -> list[LidarScan]:
        points, turn.points, step_rad = turn.points, None, math.tau / self._columns
        if points is None or not turn.received.any():
            return []
        starts_rad = self._heads_rad[turn.received] - step_rad / 2
        scan = LidarScan(
            self._sensor,
            turn.stamp_ns + self._clock.offset_ns,
            points.xyz_m[: points.count],
            points.intensity[: points.count],
            points.ring[: points.count],
            points.time_offset_s[: points.count],
            swept_by_all_beams(starts_rad, step_rad, step_rad / 2, self._offsets_rad),
        )
        return [scan]
