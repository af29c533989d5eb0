"""Decompression that recovers the start of a truncated stream."""

import bz2
import shutil
from collections import OrderedDict
from pathlib import Path
from tempfile import TemporaryDirectory

import lz4.frame  # type: ignore[import-untyped]
import zstandard

from masthead.messages import InputError
from masthead.recordings.storage.index import MAX_SPAN_BYTES

ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_BLOCK_BYTES = 2**20
_KEPT_FILES = 2  # neighbouring parts can overlap in time
_SPARE_DISK_BYTES = 2**28


def inflate(compression: str, data: bytes) -> bytes:
    if compression in ("", "none"):
        return data
    if compression == "zstd":
        reader, output = zstandard.ZstdDecompressor().stream_reader(data), bytearray()
        while len(output) <= MAX_SPAN_BYTES and (block := reader.read(_BLOCK_BYTES)):
            output += block
    elif compression in ("bz2", "lz4"):
        codec = bz2.BZ2Decompressor() if compression == "bz2" else lz4.frame.LZ4FrameDecompressor()
        output = bytearray(codec.decompress(data, _BLOCK_BYTES))
        while len(output) <= MAX_SPAN_BYTES and not codec.eof and (block := codec.decompress(b"", _BLOCK_BYTES)):
            output += block
    else:
        raise ValueError(f"its compression, {compression[:32]!r}, is none of bz2, lz4 and zstd")
    if len(output) > MAX_SPAN_BYTES:
        raise ValueError(f"a chunk is over the limit of {MAX_SPAN_BYTES} bytes")
    return bytes(output)


class Unpacker:
    """Unpacks `.zstd` parts into temporary files, a few at a time, since MCAP and SQLite cannot be read packed."""

    def __init__(self) -> None:
        self._folders: OrderedDict[Path, TemporaryDirectory[str]] = OrderedDict()

    def locate(self, path: Path) -> Path:
        if path.suffix.lower() != ".zstd":
            return path
        if path not in self._folders:
            if len(self._folders) == _KEPT_FILES:
                self._folders.popitem(last=False)[1].cleanup()
            folder = TemporaryDirectory(prefix="masthead-")
            _unpack(path, Path(folder.name) / path.stem)
            self._folders[path] = folder
        self._folders.move_to_end(path)
        return Path(self._folders[path].name) / path.stem

    def close(self) -> None:
        while self._folders:
            self._folders.popitem()[1].cleanup()


def _unpack(source: Path, target: Path) -> None:
    room_bytes = shutil.disk_usage(target.parent).free - _SPARE_DISK_BYTES
    with source.open("rb") as packed, target.open("wb") as plain:
        reader = zstandard.ZstdDecompressor().stream_reader(packed, read_across_frames=True)
        while block := reader.read(_BLOCK_BYTES):
            if plain.tell() > room_bytes:
                raise InputError(str(source), f"{target.parents[1]} has no room to unpack it; set TMPDIR elsewhere")
            plain.write(block)
