"""Indexes a ROS 2 `.db3` file. Rows are read in the order they were written, so a truncated file can still be read.

rosbags' reader refuses a truncated file, and ignores the write-ahead log, which holds the last rows after a crash.
"""

import sqlite3
from collections.abc import Collection, Iterator
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

from masthead.recordings.storage.index import UNCHUNKED_SPAN_BYTES, Channel, Index, Locate, Record, ros2_type_name

_MAX_ROWS = 4096  # in a span


def index_sqlite(locate: Locate) -> Index:
    index = Index()
    with closing(_connect(locate())) as database:
        index.channels = _channels(database)
        rows: list[tuple[int, int, int]] = []
        span_bytes = 0
        try:
            for *row, size in database.execute(
                "SELECT id, timestamp, topic_id, length(data) FROM messages ORDER BY id"
            ):
                if span_bytes >= UNCHUNKED_SPAN_BYTES or len(rows) == _MAX_ROWS:
                    _add_span(index, locate, rows)
                    rows, span_bytes = [], 0
                rows.append(tuple(row))
                span_bytes += size or 0
        except sqlite3.DatabaseError:
            index.complete = False
        if not index.complete or _is_truncated(locate()):
            index.complete = False
            del rows[-1:]  # SQLite silently fills the lost part of a page with zeros
        _add_span(index, locate, rows)
    return index


def _connect(path: Path) -> sqlite3.Connection:
    # After a crash the newest rows are in the write-ahead log, which `immutable` would ignore.
    mode = "mode=ro" if _wal_path(path).is_file() else "immutable=1"
    database = sqlite3.connect(f"{path.resolve().as_uri()}?{mode}", uri=True)
    database.execute("PRAGMA writable_schema = ON")  # otherwise SQLite rejects a file shorter than its header says
    return database


def _wal_path(path: Path) -> Path:
    return path.with_name(f"{path.name}-wal")


def _is_truncated(path: Path) -> bool:
    with path.open("rb") as file:
        header = file.read(32)
    page_bytes, pages = int.from_bytes(header[16:18], "big"), int.from_bytes(header[28:32], "big")
    return path.stat().st_size < pages * (65536 if page_bytes == 1 else page_bytes) and not _wal_path(path).is_file()


def _channels(database: sqlite3.Connection) -> dict[int, Channel]:
    definitions = {}
    with suppress(sqlite3.DatabaseError):  # bags from before ROS 2 Iron have none
        query = "SELECT topic_type, encoded_message_definition, encoding FROM message_definitions"
        definitions = {name: (text, encoding == "ros2idl") for name, text, encoding in database.execute(query)}
    topics = database.execute("SELECT id, name, type, serialization_format FROM topics")
    return {
        number: Channel(topic, ros2_type_name(name), encoding, *definitions.get(name, ("", False)))
        for number, topic, name, encoding in topics
    }


def _add_span(index: Index, locate: Locate, rows: list[tuple[int, int, int]]) -> None:
    if rows:
        load = partial(_load, locate, index, rows[0][0], rows[-1][0])
        index.add_span(((int(log_ns), index.channels[number].topic) for _, log_ns, number in rows), load)


def _load(locate: Locate, index: Index, first: int, last: int, topics: Collection[str]) -> Iterator[Record]:
    numbers = ",".join(str(int(number)) for number, channel in index.channels.items() if channel.topic in topics)
    query = f"SELECT timestamp, topic_id, data FROM messages WHERE id BETWEEN ? AND ? AND topic_id IN ({numbers})"
    with closing(_connect(locate())) as database:
        for log_ns, number, data in database.execute(query, (first, last)):
            yield Record(log_ns, index.channels[number], data)
