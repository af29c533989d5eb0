"""Reads single scans: PCD, PLY, a serialized PointCloud2, and the raw floats of KITTI and nuScenes."""

import io
import re
import struct
from pathlib import Path

import numpy as np
from pypcd4 import PointCloud

from masthead.messages import InputError, limits
from masthead.recordings import ros
from masthead.recordings.clouds import Cloud
from masthead.recordings.ply_file import read_ply
from masthead.recordings.recording import stamp_from_name
from masthead.recordings.storage.decoding import decode
from masthead.recordings.storage.index import Channel

SCAN_SUFFIXES = (".pcd", ".ply", ".bin", ".cdr")
_CDR_CLOUD = Channel("", "sensor_msgs/msg/PointCloud2", "cdr")
_MAX_BYTES = 256 * limits.MAX_LIDAR_POINTS
_HEADER_BYTES = 8192
_SAMPLED_VALUES, _MIN_POINTS, _MORE_EXPLAINED = 20_000, 12, 0.25


def is_nuscenes(path: Path) -> bool:
    return path.name.lower().endswith(".pcd.bin")


def stamp_of_file(path: Path) -> int | None:
    """A serialized message's own stamp, or else the Unix time in the file's name."""
    if path.suffix.lower() == ".cdr":
        with path.open("rb") as file:
            start = file.read(12).ljust(12, b"\0")
        seconds, nanoseconds = struct.unpack_from("<iI" if start[1] else ">iI", start, 4)
        if seconds:
            return int(seconds * 10**9 + nanoseconds)
    return stamp_from_name(path)


def read_cloud(path: Path) -> Cloud:
    """Read one scan file, in the format that its suffix names. Raises InputError."""
    if path.stat().st_size > _MAX_BYTES:
        raise InputError(str(path), f"the file is over the limit of {_MAX_BYTES} bytes for one scan")
    data = path.read_bytes()
    try:
        match path.suffix.lower():
            case ".pcd":
                return _read_pcd(data)
            case ".ply":
                return read_ply(data)
            case ".cdr":
                return ros.cloud_from_point_cloud2(decode(_CDR_CLOUD, data))
        return _read_floats(data, is_nuscenes(path))
    except (ValueError, RuntimeError, KeyError, IndexError, TypeError, struct.error) as error:
        raise InputError(str(path), f"cannot read it as a scan: {str(error).splitlines()[0]}") from None


def _read_floats(data: bytes, with_ring: bool) -> Cloud:
    dtype = np.dtype([(name, "<f4") for name in ("x", "y", "z", "intensity", "ring")[: 5 if with_ring else 4]])
    if not with_ring and data and len(data) % 20 == 0:
        fifth = np.frombuffer(data, "<f4")[4::5]
        if np.all((fifth == np.round(fifth)) & (fifth >= 0)) and fifth.any():
            raise ValueError("it has five values a point, as nuScenes does; name it *.pcd.bin")
    if not with_ring and (count := _values_per_point(data)) > 4:
        raise ValueError(f"it has {count} values a point, as a radar may write, and names none; save it as a .pcd")
    if len(data) % dtype.itemsize:
        raise ValueError(f"{len(data)} bytes is not a whole number of {dtype.itemsize}-byte points")
    return np.frombuffer(data, dtype)


@np.errstate(all="ignore")
def _values_per_point(data: bytes) -> int:
    """With the right count, each column holds one quantity, so the columns differ most in size."""
    sizes = np.log(np.abs(np.nan_to_num(np.frombuffer(data, "<f4", min(len(data) // 4, _SAMPLED_VALUES)))) + 0.01)

    def explained(count: int) -> float:
        rows = sizes[: len(sizes) // count * count].reshape(-1, count)
        is_possible = len(data) % (4 * count) == 0 and len(rows) >= _MIN_POINTS
        return float(np.nan_to_num(rows.mean(axis=0).var() / rows.var())) if is_possible else 0.0

    best = max((5, 6, 7, 9), key=explained)  # 8 could be a LiDAR's first and second returns.
    return best if explained(best) > explained(4) + _MORE_EXPLAINED else 4


def _read_pcd(data: bytes) -> Cloud:
    end = re.search(rb"^DATA[ \t]+(\w+)[ \t\r]*\n", data[:_HEADER_BYTES], re.MULTILINE)
    if end is None:
        raise ValueError("its header has no DATA line")
    lines = (line.split() for line in data[: end.end()].decode("utf-8-sig").splitlines())
    header = {words[0]: words[1:] for words in lines if words and not words[0].startswith("#")}
    counts = header.setdefault("COUNT", ["1"] * len(header["FIELDS"]))
    for key in ("FIELDS", "SIZE", "TYPE", "COUNT"):  # pypcd4 refuses PCL's padding fields of COUNT 0
        header[key] = [word for word, count in zip(header[key], counts, strict=True) if count != "0"]
    points = int(header["POINTS"][0])
    if points > limits.MAX_LIDAR_POINTS:
        raise ValueError(f"{points} points is over the limit of {limits.MAX_LIDAR_POINTS}")
    body = data[end.end() :]
    if end[1] == b"ascii":
        body = re.sub(rb"[ \t]+", b" ", re.sub(rb"[ \t\r]*\n\s*", b"\n", body.strip()))
    text = "".join(f"{key} {' '.join(header[key])}\n" for key in sorted(header, key=lambda key: key == "DATA"))
    cloud: Cloud = np.atleast_1d(PointCloud.from_fileobj(io.BytesIO(text.encode() + body)).pc_data)
    if len(cloud) != points:
        raise ValueError(f"its header says {points} points and it holds {len(cloud)}")
    return cloud
