"""Indexes a ROS 1 bag chunk by chunk.

rosbags reads the index of a bag that was closed. It cannot rebuild a missing one, and it finds messages by an entry
for each that it keeps in memory. So the chunks are read here, with its record parsers.
"""

import io
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

from rosbags.interfaces import Connection
from rosbags.rosbag1.reader import Header, Reader, ReaderError, RecordType, read_bytes, read_uint32

from masthead.recordings.storage.compression import inflate
from masthead.recordings.storage.index import MAX_SPAN_BYTES, Channel, Index, Record, Span, written_size

_MAGIC = b"#ROSBAG V2.0\n"


class _IndexReader(Reader):
    """Reads the connections and the list of chunks. It does not visit the chunks, or list their messages."""

    def read_chunk(self) -> Any:
        return None

    def read_index_data(self, *_: object, **__: object) -> None:
        return None


def index_ros1(path: Path) -> Index:
    with path.open("rb") as file:
        if file.read(len(_MAGIC)) != _MAGIC:
            raise ValueError("it does not begin as a ROS 1 bag does")
        if Header.read(file, RecordType.BAGHEADER).get("encryptor"):
            raise ValueError("it is encrypted; run `rosbag decrypt` on it")
        file.seek(read_uint32(file), io.SEEK_CUR)
        with suppress(ReaderError, LookupError, ValueError, OSError):
            return _written_index(path)
        return _rebuilt_index(path, file)


def _written_index(path: Path) -> Index:
    index, end = Index(), path.stat().st_size
    with _IndexReader(path) as reader:
        for connection in reader.connections:
            _add_channel(index, connection)
        for chunk in reader.chunk_infos:
            for number, count in chunk.connection_counts.items():
                index.counts[index.channels[number].topic] += count
            if topics := frozenset(index.channels[number].topic for number in chunk.connection_counts):
                last_ns = chunk.end_time - 1  # rosbags gives the time after the last message
                index.spans.append(Span(chunk.start_time, last_ns, topics, partial(_load, path, chunk.pos, end, index)))
    return index


def _rebuilt_index(path: Path, file: BinaryIO) -> Index:
    """Rebuild the index from the chunks alone. Each chunk declares the connections that first appear in it."""
    index, end = Index(complete=False), written_size(path)
    while True:
        position = file.tell()
        try:
            operation, size = Header.read(file).get_uint8("op"), read_uint32(file)
        except (ReaderError, ValueError):
            return index
        if operation == RecordType.CHUNK:
            index.scan_span(partial(_load, path, position, end, index))
            if not size:
                return index
        file.seek(size, io.SEEK_CUR)


def _load(path: Path, position: int, end: int, index: Index, topics: Collection[str] | None) -> Iterator[Record]:
    with path.open("rb") as file:
        file.seek(position)
        header, size = Header.read(file, RecordType.CHUNK), read_uint32(file)
        # The chunk that was being written still has a size of 0, and runs to the end of the file.
        size = max(min(size or end, end - file.tell(), MAX_SPAN_BYTES), 0)
        data = inflate(header.get_string("compression"), file.read(size))
    reader = Reader(path)
    reader.bio = chunk = io.BytesIO(data)
    while (start := chunk.tell()) < len(data):
        record = Header.read(chunk)
        if record.get_uint8("op") == RecordType.CONNECTION:
            chunk.seek(start)
            _add_channel(index, reader.read_connection())
            continue
        channel, size = index.channels[record.get_uint32("conn")], read_uint32(chunk)
        if topics is None or channel.topic in topics:
            yield Record(record.get_time("time"), channel, read_bytes(chunk, size))
        else:
            chunk.seek(size, io.SEEK_CUR)
    if len(data) < header.get_uint32("size"):
        raise ValueError("a chunk ends early")


def _add_channel(index: Index, connection: Connection) -> None:
    index.channels[connection.id] = Channel(connection.topic, connection.msgtype, "ros1", connection.msgdef.data)
