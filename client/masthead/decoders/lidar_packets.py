"""What the packet decoders of spinning LiDARs share: their clock, their swept arcs and their rig keys."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from masthead.decoders.device_clock import DeviceClock
from masthead.geometry import Floats, Floats32
from masthead.messages import InputError, Sample, Sensor

BEAM_KEYS = ("fov_deg", "fov_center_deg", "vertical_fov_deg", "resolution_deg", "range_m")
_REORDER_NS = 50_000_000
_LEAP_NS = 1_000_000_000
_CONFIRM_NS = 50_000_000
_RESTART_NS = 5_000_000_000  # No network holds a packet for this long, and no LiDAR starts sooner.
_EVEN_GAP_RATIO = 1.75


class StaleMetadataError(InputError):
    """A packet does not fit what the decoder was told of its sensor."""


class FieldOfView(NamedTuple):
    """The azimuths that a LiDAR is set to sweep. The default is the whole turn."""

    width_deg: int = 360
    center_deg: float = 0.0

    def difference_deg(self, other: "FieldOfView") -> float:
        return max(abs(self.width_deg - other.width_deg), abs(math.remainder(self.center_deg - other.center_deg, 360)))


class PacketDecoder(Protocol):
    """Turns one sensor's packets into samples, whose stamps are on the clock by which the packets arrived."""

    @property
    def rig_keys(self) -> Mapping[str, Any]:
        """What the sensor states of itself."""

    def check(self, packet: bytes) -> None:
        """Raises InputError unless the packet could be this sensor's. It changes nothing."""

    def add(self, packet: bytes, arrival_ns: int) -> Sequence[Sample]:
        """The samples that this packet completes. Raises InputError for a packet that cannot be used."""

    def flush(self) -> Sequence[Sample]:
        """The unfinished scan, for when packets have stopped."""


class PacketClock:
    """A DeviceClock that tells a stray packet from a clock that has stepped for good."""

    def __init__(self) -> None:
        self.offset_ns = 0
        """Our clock less the device's."""
        self._clock = DeviceClock()
        self._newest: tuple[int, int] | None = None  # the device's time, and the arrival
        self._strays_since_ns: int | None = None

    def note(self, device_ns: int, arrival_ns: int) -> bool:
        """Returns whether the device's clock has begun anew. Raises InputError for a stray packet."""
        newest_ns, arrived_ns = self._newest or (device_ns, arrival_ns)
        step_ns, waited_ns = device_ns - newest_ns, arrival_ns - arrived_ns
        is_new = abs(waited_ns) > _RESTART_NS
        if not is_new and not -_REORDER_NS <= step_ns <= waited_ns + _LEAP_NS:
            if self._strays_since_ns is None:
                self._strays_since_ns = arrival_ns
            if abs(arrival_ns - self._strays_since_ns) < _CONFIRM_NS:
                raise InputError("packet", f"its time is {step_ns * 1e-9:+.3f} s from that of the one before")
            is_new = True
        if is_new:
            self._clock = DeviceClock()
        self._newest, self._strays_since_ns = (device_ns if is_new else max(device_ns, newest_ns), arrival_ns), None
        self.offset_ns = self._clock.stamp_ns(device_ns, arrival_ns) - device_ns
        return is_new


def swept_by_all_beams(starts_rad: Floats, width_rad: float, slack_rad: float, offsets_rad: Floats) -> Floats32:
    """The arcs (k, 2) that every beam has swept, as `LidarScan.swept_rad` holds them.

    The head was heard from each of `starts_rad` for `width_rad` anticlockwise. A gap under `slack_rad` is jitter.
    Each beam points to the side of the head by its offset, so a gap hides another arc from each.
    """
    starts_rad = np.sort(starts_rad % math.tau)
    nexts_rad = np.append(starts_rad[1:], starts_rad[0] + math.tau)
    gaps = np.flatnonzero(nexts_rad - starts_rad > width_rad + slack_rad)
    if not len(gaps):
        return np.array([[-math.pi, math.pi]], np.float32)
    firsts_rad = nexts_rad[gaps] + offsets_rad.max()
    lasts_rad = np.append(starts_rad[gaps[1:]], starts_rad[gaps[0]] + math.tau) + width_rad + offsets_rad.min()
    arcs_rad = np.column_stack([firsts_rad, lasts_rad]) - math.tau
    swept_rad: Floats32 = arcs_rad[lasts_rad > firsts_rad].astype(np.float32)
    return swept_rad


def window_fov(start_rad: float, width_rad: float, offsets_rad: Floats) -> FieldOfView:
    """The whole degrees that every beam sweeps of an azimuth window, which runs anticlockwise from `start_rad`."""
    first_deg = math.ceil(math.degrees(start_rad + offsets_rad.max()))
    last_deg = math.floor(math.degrees(start_rad + width_rad + offsets_rad.min()))
    return FieldOfView(max(last_deg - first_deg, 1), ((first_deg + last_deg) / 2 + 180) % 360 - 180)


def beam_keys(elevations_deg: Floats, across_deg: float, fov: FieldOfView, range_m: float | None) -> dict[str, Any]:
    """The rig keys for a spinning LiDAR's beams. A rig cannot say where uneven rows are, so the daemon learns those."""
    gaps_deg = np.diff(np.sort(elevations_deg))
    keys: dict[str, Any] = {"fov_deg": fov.width_deg}
    if fov.width_deg < 360:
        keys["fov_center_deg"] = fov.center_deg
    if is_even := gaps_deg.max() < _EVEN_GAP_RATIO * gaps_deg.mean():
        keys["vertical_fov_deg"] = [round(float(elevations_deg.min()), 2), round(float(elevations_deg.max()), 2)]
    up_deg = float(gaps_deg.mean() if is_even else np.median(gaps_deg))
    keys["resolution_deg"] = [round(across_deg, 3), round(min(max(up_deg, 0.01), 15), 3)]
    return keys | ({"range_m": range_m} if range_m else {})


def unset_keys(sensor: Sensor, keys: Mapping[str, Any]) -> dict[str, Any]:
    """Those of a device's keys that the rig leaves open.

    A named model has a range of its own, and the rig's `fov_deg` has a centre of its own.
    """
    implied = {"range_m": sensor.model, "fov_center_deg": sensor.fov_deg}
    return {key: value for key, value in keys.items() if getattr(sensor, key) is None and not implied.get(key)}
