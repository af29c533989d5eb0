"""Indexes an MCAP file of any profile, chunked or not, with or without its summary.

mcap parses the summary and each record. Its readers take a message that was cut short for a whole one, and do not check
the summary's checksum. With no summary, they cannot seek, and they sort the whole file in memory.
"""

import io
import mmap
import re
import zlib
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from functools import partial
from typing import BinaryIO

from mcap import records
from mcap.data_stream import ReadDataStream
from mcap.opcode import Opcode
from mcap.reader import FOOTER_SIZE, make_reader
from mcap.summary import Summary
from mcap.writer import MCAP0_MAGIC

from masthead.recordings.storage.compression import inflate
from masthead.recordings.storage.index import (
    MAX_SPAN_BYTES,
    UNCHUNKED_SPAN_BYTES,
    Channel,
    Index,
    Locate,
    Record,
    Span,
    ros2_type_name,
    written_size,
)

_PREFIX_BYTES = 9  # Each record begins with its opcode and its length.
_CHECKSUM_BYTES = 4
# A chunk's opcode, its length, two times, a size and a checksum, and then the name of its compression.
_COMPRESSED_CHUNK = re.compile(rb"\x06.{36}(?:\x04\0\0\0zstd|\x03\0\0\0lz4)", re.DOTALL)


def index_mcap(locate: Locate, known_channels: Mapping[int, Channel] | None = None) -> Index:
    """With `known_channels`, by their IDs, a file can be read though its start, which defines them, is damaged."""
    with locate().open("rb") as file:
        if file.read(len(MCAP0_MAGIC)) != MCAP0_MAGIC and not known_channels:
            raise ValueError("it does not begin as an MCAP file does")
        if file.seek(-len(MCAP0_MAGIC), io.SEEK_END) and file.read() == MCAP0_MAGIC:
            with suppress(Exception):  # a summary is optional, so a bad one loses nothing
                _check_summary(file)
                return _McapFile(locate, {}).from_summary(make_reader(file).get_summary())
        return _McapFile(locate, known_channels or {}).from_records(file, written_size(locate()))


def _check_summary(file: BinaryIO) -> None:
    """Raises ValueError. A damaged summary would hide chunks, with no sign of it."""
    file.seek(_PREFIX_BYTES - FOOTER_SIZE - len(MCAP0_MAGIC), io.SEEK_END)
    footer = records.Footer.read(ReadDataStream(file))
    checked_bytes = file.tell() - _CHECKSUM_BYTES - file.seek(footer.summary_start)
    is_checked = footer.summary_crc and footer.summary_start
    if is_checked and zlib.crc32(file.read(min(checked_bytes, MAX_SPAN_BYTES))) != footer.summary_crc:
        raise ValueError("its summary fails its checksum")
    file.seek(0)


class _McapFile:
    def __init__(self, locate: Locate, known_channels: Mapping[int, Channel]) -> None:
        self._locate = locate
        self._index = Index(dict(known_channels))
        self._schemas: dict[int, records.Schema] = {}

    def from_summary(self, summary: Summary | None) -> Index:
        if not (summary and summary.statistics and summary.statistics.channel_message_counts and summary.chunk_indexes):
            raise ValueError("it has no summary")
        index, self._schemas = self._index, dict(summary.schemas)
        for channel in summary.channels.values():
            self._add_channel(channel)
        for number, count in summary.statistics.channel_message_counts.items():
            index.counts[index.channels[number].topic] += count
        for chunk in summary.chunk_indexes:
            topics = frozenset(index.channels[number].topic for number in chunk.message_index_offsets or index.channels)
            load = partial(self._load, chunk.chunk_start_offset, chunk.chunk_length)
            index.spans.append(Span(chunk.message_start_time, chunk.message_end_time, topics, load))
        return index

    def from_records(self, file: BinaryIO, size: int) -> Index:
        start = position = len(MCAP0_MAGIC)
        stream, opcode, last_chunk = ReadDataStream(file), None, 0
        while opcode not in (0, Opcode.DATA_END) and position + _PREFIX_BYTES <= size:
            file.seek(position)
            opcode, length = stream.read1(), stream.read8()
            last_chunk = position if opcode == Opcode.CHUNK else last_chunk
            is_damaged = not opcode or position + _PREFIX_BYTES + length > size
            # A power cut can leave a hole with whole chunks after it. The last chunk's length may be wrong too.
            if is_damaged and (next_chunk := _find_chunk(file, (last_chunk or start) + 1)):
                self._add_span(start, position)
                start = position = next_chunk
                self._index.complete, opcode = False, None
                continue
            position = min(position + _PREFIX_BYTES + length, size)
            if opcode == Opcode.CHUNK or position - start >= UNCHUNKED_SPAN_BYTES:
                self._add_span(start, position)
                start = position
        self._add_span(start, position)
        self._index.complete &= opcode == Opcode.DATA_END
        return self._index

    def _add_span(self, start: int, end: int) -> None:
        self._index.scan_span(partial(self._load, start, end - start))

    def _load(self, start: int, length: int, topics: Collection[str] | None) -> Iterator[Record]:
        with self._locate().open("rb") as file:
            file.seek(start)
            data = file.read(min(length, MAX_SPAN_BYTES))
        yield from self._records(data, topics)

    def _records(self, data: bytes, topics: Collection[str] | None, in_chunk: bool = False) -> Iterator[Record]:
        stream, end = ReadDataStream(buffer := io.BytesIO(data)), 0
        while buffer.seek(end) < len(data):
            if end + _PREFIX_BYTES > len(data):
                raise ValueError("a record ends early")
            opcode, length = stream.read1(), stream.read8()
            end += _PREFIX_BYTES + length
            if opcode == Opcode.CHUNK and not in_chunk:  # One that was cut short still holds whole messages.
                yield from self._records(_unpacked(records.Chunk.read(stream)), topics, in_chunk=True)
            if end > len(data) or not opcode:
                raise ValueError("a record ends early")
            if opcode == Opcode.MESSAGE:
                message = records.Message.read(stream, length)
                channel = self._index.channels[message.channel_id]
                if buffer.tell() != end:
                    raise ValueError("a message is shorter than its header")
                if topics is None or channel.topic in topics:
                    yield Record(message.log_time, channel, message.data)
            elif opcode == Opcode.SCHEMA:
                schema = records.Schema.read(stream)
                self._schemas[schema.id] = schema
            elif opcode == Opcode.CHANNEL:
                self._add_channel(records.Channel.read(stream))

    def _add_channel(self, channel: records.Channel) -> None:
        name, definition, idl = "no schema", "", False
        if channel.schema_id:
            schema = self._schemas[channel.schema_id]
            name, idl = ros2_type_name(schema.name), schema.encoding == "ros2idl"
            definition = schema.data.decode(errors="replace") if schema.encoding.startswith("ros") else ""
        self._index.channels[channel.id] = Channel(channel.topic, name, channel.message_encoding, definition, idl)


def _find_chunk(file: BinaryIO, start: int) -> int | None:
    with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        return found.start() if (found := _COMPRESSED_CHUNK.search(data, start)) else None


def _unpacked(chunk: records.Chunk) -> bytes:
    data = inflate(chunk.compression, chunk.data)
    if len(data) == chunk.uncompressed_size and chunk.uncompressed_crc not in (0, zlib.crc32(data)):
        raise ValueError("a chunk fails its checksum")
    return data
