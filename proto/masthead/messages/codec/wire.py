"""Writes fields in protobuf's wire format, for the things that a scene has hundreds of.

Protobuf parses them several times as fast as it builds them field by field. Its parser merges the pieces of one
message, so fields may be joined in any order. Every tag is taken from what protobuf itself writes.
"""

import itertools
import struct
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache, partial, reduce

import numpy as np
from google.protobuf.message import Message

from masthead.geometry import Floats

_DOUBLE, _DOUBLE_BYTES = np.dtype("<f8"), 8


def doubles(kind: type[Message], *paths: str) -> Callable[..., bytes]:
    """A function that writes one number to each of these fields. A path such as "box.center.x" names a nested one."""
    heads = [_head_of_double(kind, path) for path in paths]
    pack = struct.Struct("<" + "".join(f"{len(head)}sd" for head in heads)).pack
    if len(heads) == 1:
        return partial(pack, *heads)
    blank = [each for head in heads for each in (head, 0.0)]

    def write(*values: float) -> bytes:
        arguments = blank.copy()
        arguments[1::2] = values
        return pack(*arguments)

    return write


def packed_doubles(kind: type[Message], field: str, count: int) -> Callable[[Floats], bytes]:
    """A function that writes an array of `count` numbers to a repeated field."""
    head = kind(**{field: [1.0] * count}).SerializeToString()[: -count * _DOUBLE_BYTES]

    def write(array: Floats) -> bytes:
        if array.size != count:
            raise ValueError(f"{field} must have {count} numbers, not {array.size}")
        return head + np.asarray(array, _DOUBLE).tobytes()

    return write


def points(kind: type[Message], field: str) -> Callable[[Sequence[Floats]], list[bytes]]:
    """A function that writes each of some arrays of shape (n, 2) to a repeated Vector2 field."""
    example = kind(**{field: [{"x": 1.0, "y": 1.0}]}).SerializeToString()
    head_bytes = len(example) - 2 * _DOUBLE_BYTES - 1
    blank = np.frombuffer(example, [("head", f"S{head_bytes}"), ("x", "<f8"), ("y_tag", "u1"), ("y", "<f8")])

    def write(arrays: Sequence[Floats]) -> list[bytes]:
        counts, size = list(map(len, arrays)), len(example)
        if not any(counts):
            return [b""] * len(arrays)
        xy = np.concatenate(list(itertools.compress(arrays, counts)))
        records = blank.repeat(len(xy))
        records["x"], records["y"] = xy.T
        data, spans = records.tobytes(), itertools.pairwise(itertools.accumulate(counts, initial=0))
        return [data[start * size : stop * size] for start, stop in spans]

    return write


def append_messages(parent: Message, field: str, *columns: Iterable[bytes]) -> None:
    """Appends messages to a repeated field. Each column has some of the written fields of every message."""
    tag = type(parent)(**{field: [{}]}).SerializeToString()[:-1]
    messages = list(map(b"".join, zip(*columns, strict=True)))
    pieces = zip(itertools.repeat(tag), map(_varint, map(len, messages)), messages)
    parent.MergeFromString(b"".join(itertools.chain.from_iterable(pieces)))


def _head_of_double(kind: type[Message], path: str) -> bytes:
    """The tags and lengths that come before the number."""
    message, (*parents, name) = kind(), path.split(".")
    setattr(reduce(getattr, parents, message), name, 1.0)
    return message.SerializeToString()[:-_DOUBLE_BYTES]


@lru_cache(maxsize=4096)
def _varint(number: int) -> bytes:
    """Seven bits to a byte, lowest first. The top bit says that another byte follows."""
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + _varint(number >> 7)
