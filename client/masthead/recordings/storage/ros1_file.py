"""Indexes a ROS 1 bag chunk by chunk.

rosbags' own reader is not used: it needs the bag's index, and keeps an entry for every message in memory.
"""

import io
import struct
from collections.abc import Collection, Iterator
from functools import partial
from pathlib import Path
from typing import BinaryIO

from rosbags.rosbag1.reader import Header, ReaderError, RecordType, read_bytes, read_uint32

from masthead.recordings.storage.compression import inflate
from masthead.recordings.storage.index import MAX_SPAN_BYTES, Channel, Index, Record, Span, ros2_type_name, written_size

_MAGIC = b"#ROSBAG V2.0\n"


def index_ros1(path: Path) -> Index:
    with path.open("rb") as file:
        if file.read(len(_MAGIC)) != _MAGIC:
            raise ValueError("it does not begin as a ROS 1 bag does")
        header = Header.read(file, RecordType.BAGHEADER)
        if header.get("encryptor"):
            raise ValueError("it is encrypted; run `rosbag decrypt` on it")
        first_chunk = file.seek(read_uint32(file), io.SEEK_CUR)
        try:
            return _written_index(path, file, header)
        except (ReaderError, KeyError, ValueError, OSError, struct.error):
            file.seek(first_chunk)
            return _rebuilt_index(path, file)


def _written_index(path: Path, file: BinaryIO, bag_header: Header) -> Index:
    if not (end := file.seek(bag_header.get_uint64("index_pos"))):
        raise ValueError("the recorder never closed it")
    index = Index()
    for _ in range(bag_header.get_uint32("conn_count")):
        _add_connection(index, Header.read(file, RecordType.CONNECTION), file)
    for _ in range(bag_header.get_uint32("chunk_count")):
        header = Header.read(file, RecordType.CHUNK_INFO)
        pairs = struct.iter_unpack("<II", read_bytes(file, read_uint32(file)))
        counts = [(index.channels[connection].topic, count) for connection, count in pairs]
        for topic, count in counts:
            index.counts[topic] += count
        if counts:
            load = partial(_load, path, header.get_uint64("chunk_pos"), end, index)
            topics = frozenset(topic for topic, _ in counts)
            index.spans.append(Span(header.get_time("start_time"), header.get_time("end_time"), topics, load))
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
            load = partial(_load, path, position, end, index)
            index.add_span(((record.log_ns, record.channel.topic) for record in load(None)), load)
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
    chunk = io.BytesIO(data)
    while chunk.tell() < len(data):
        record = Header.read(chunk)
        if record.get_uint8("op") == RecordType.CONNECTION:
            _add_connection(index, record, chunk)
            continue
        channel, size = index.channels[record.get_uint32("conn")], read_uint32(chunk)
        if topics is None or channel.topic in topics:
            yield Record(record.get_time("time"), channel, read_bytes(chunk, size))
        else:
            chunk.seek(size, io.SEEK_CUR)
    if len(data) < header.get_uint32("size"):
        raise ValueError("a chunk ends early")


def _add_connection(index: Index, header: Header, source: BinaryIO) -> None:
    details = Header.read(source)
    type_name, definition = ros2_type_name(details.get_string("type")), details.get_string("message_definition")
    index.channels[header.get_uint32("conn")] = Channel(header.get_string("topic"), type_name, "ros1", definition)
