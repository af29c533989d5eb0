"""ROS 1 bags, ROS 2 bags and MCAP files behind one interface."""

from collections.abc import Collection, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, Protocol

from mcap.reader import make_reader
from mcap.records import Schema
from rosbags.highlevel import AnyReader
from rosbags.typesys import Stores, get_types_from_idl, get_types_from_msg, get_typestore

from masthead.messages import InputError

BAG_SUFFIXES = (".bag", ".db3", ".mcap")


class Container(Protocol):
    types: dict[str, str]
    """Each topic's message type, such as sensor_msgs/msg/Imu."""
    start_ns: int
    end_ns: int

    def messages(self, topics: Collection[str]) -> Iterator[tuple[str, int, Any]]:
        """Topic, log time and decoded message, in the order of logging."""

    def close(self) -> None: ...


class _Rosbags:
    def __init__(self, paths: list[Path]) -> None:
        self._reader = AnyReader(paths, default_typestore=get_typestore(Stores.ROS2_HUMBLE))
        self._reader.open()
        self.types = {c.topic: c.msgtype for c in self._reader.connections if c.msgcount}
        self.start_ns, self.end_ns = self._reader.start_time, self._reader.end_time

    def messages(self, topics: Collection[str]) -> Iterator[tuple[str, int, Any]]:
        connections = [c for c in self._reader.connections if c.topic in topics]
        for connection, log_ns, data in self._reader.messages(connections):
            yield connection.topic, log_ns, self._reader.deserialize(data, connection.msgtype)

    def close(self) -> None:
        self._reader.close()


class _Mcap:
    """rosbags reads only MCAP's ROS 2 profile, so the file is read here and only decoded by it."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._stores: dict[int, Any] = {}
        with path.open("rb") as file:
            summary = make_reader(file).get_summary()
        if summary is None or summary.statistics is None:
            raise ValueError("it has no index")
        self.types = {
            channel.topic: _type_name(summary.schemas[channel.schema_id])
            for channel in summary.channels.values()
            if channel.schema_id and summary.statistics.channel_message_counts.get(channel.id, 0)
        }
        self.start_ns, self.end_ns = summary.statistics.message_start_time, summary.statistics.message_end_time

    def messages(self, topics: Collection[str]) -> Iterator[tuple[str, int, Any]]:
        with self._path.open("rb") as file:
            for schema, channel, message in make_reader(file).iter_messages(list(topics)):
                if schema is not None:
                    yield channel.topic, message.log_time, self._decode(schema, channel.message_encoding, message.data)

    def close(self) -> None:
        """The file is open only while it is read."""

    def _decode(self, schema: Schema, encoding: str, data: bytes) -> Any:
        name = _type_name(schema)
        if schema.id not in self._stores:
            text = schema.data.decode()
            self._stores[schema.id] = store = get_typestore(Stores.EMPTY if text else Stores.ROS2_HUMBLE)
            if schema.encoding == "ros2idl":
                for part in text.split("=" * 80)[1:]:
                    store.register(get_types_from_idl(part.strip().partition("\n")[2]))
            elif text:
                store.register(get_types_from_msg(text, name))
        store = self._stores[schema.id]
        return store.deserialize_ros1(data, name) if encoding == "ros1" else store.deserialize_cdr(data, name)


def open_container(paths: list[Path]) -> Container:
    """One bag, or the parts of a split ROS 1 bag. Raises InputError."""
    try:
        return _Mcap(paths[0]) if paths[0].suffix.lower() == ".mcap" else _Rosbags(paths)
    except Exception as error:  # each library and codec has errors of its own
        raise InputError(str(paths[0]), f"cannot read it as a bag: {error or type(error).__name__}") from None


def first_message(container: Container, topic: str) -> tuple[int, Any] | None:
    with closing(container.messages([topic])) as messages:  # type: ignore[type-var]
        return next(((log_ns, message) for _, log_ns, message in messages), None)


def _type_name(schema: Schema) -> str:
    package, _, name = schema.name.replace("/msg/", "/").rpartition("/")
    return f"{package}/msg/{name}" if package else name
