"""The names in a black box, which its writer and its readers share. black_box.proto explains the messages."""

import re
from pathlib import Path

from google.protobuf.message import Message

from masthead.v1 import black_box_pb2 as pb

FORMAT = 1
LIBRARY = "masthead black box"
"""In each file's MCAP header."""
TOPICS: dict[str, type[Message]] = {
    "/header": pb.BlackBoxHeader,
    "/feeds": pb.RecordedFeed,
    "/frames": pb.RecordedFrame,
    "/scenes": pb.RecordedScene,
    "/events": pb.RecordedEvent,
}
"""Their order is part of the format: it gives the MCAP channels their IDs, from 1."""
FILE_NAME = re.compile(r"masthead-(?P<number>\d{6,12})-\d{8}T\d{6}Z(?P<kept>\.kept)?\.mcap")
"""The number gives the order, since a boat's clock can be set while it records."""
MAX_MARK_LENGTH = 200


def is_black_box_file(path: Path) -> bool:
    """Whether a file begins as a black box's does, whatever its name."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        head = file.read(64)
    return head.startswith(b"\x89MCAP") and LIBRARY.encode() in head


def kept_path(path: Path) -> Path:
    """The name that a file gets when it is kept."""
    return path if path.name.endswith(".kept.mcap") else path.with_suffix(".kept.mcap")
