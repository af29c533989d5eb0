"""What passes between the daemon and its worker: small messages on a socket, and tensors in shared memory.

The daemon sends a LoadRequest. The worker may answer Building, and then answers Ready. From then on it answers each Run
with DONE. It can send an EngineError in place of any answer, and is not used again after that.
"""

import fcntl
import mmap
import os
import pickle
import socket
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from masthead.engines.bundle import Bundle

DONE = "done"
MAX_BATCH = 8  # images in one Run
_LENGTH_BYTES = 4


@dataclass(frozen=True)
class LoadRequest:
    bundle: Bundle
    plan_folder: Path
    rebuild: bool = False
    skip_half: bool = False
    """Use the float32 graph, because the float16 one has failed."""
    plan_verified: bool = False
    """An earlier worker ran the kept plan. If an intact plan fails now, the GPU is at fault and a build is no cure."""


@dataclass(frozen=True)
class Building:
    half: bool
    replaces_plan: bool
    """This graph was built here before, so it is known to be good."""


@dataclass(frozen=True)
class Ready:
    description: str


@dataclass(frozen=True)
class Run:
    image_count: int


class Channel:
    """One end of a socket pair that carries pickled messages.

    Both calls raise TimeoutError if the other end stalls, and ConnectionError if it has closed.
    """

    def __init__(self, fd: int) -> None:
        self._socket = socket.socket(fileno=fd)

    def send(self, message: object, timeout_s: float | None = None) -> None:
        content = pickle.dumps(message)
        self._socket.settimeout(timeout_s)
        self._socket.sendall(len(content).to_bytes(_LENGTH_BYTES, "little") + content, socket.MSG_NOSIGNAL)

    def receive(self, timeout_s: float | None = None) -> object:
        self._socket.settimeout(timeout_s)
        return pickle.loads(self._read(int.from_bytes(self._read(_LENGTH_BYTES), "little")))

    def finish_sending(self) -> None:
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_WR)

    def close(self) -> None:
        self._socket.close()

    def _read(self, size: int) -> bytearray:
        content = bytearray()
        while len(content) < size:
            if not (part := self._socket.recv(size - len(content))):
                raise ConnectionError("the other end has closed")
            content += part
        return content


class SharedTensors:
    """The input and the outputs of MAX_BATCH images, in a memory file, with the shapes of the bundle's reference.

    The place of an image takes no memory until it is used.
    """

    def __init__(self, fd: int, bundle: Bundle) -> None:
        examples: list[NDArray[Any]] = [bundle.reference_input, *bundle.reference_output.values()]
        offsets = np.cumsum([0, *(MAX_BATCH * example.nbytes for example in examples)]).tolist()
        os.ftruncate(fd, offsets[-1])
        memory = mmap.mmap(fd, offsets[-1])  # It is unmapped when the last of the arrays is deleted.
        arrays: list[NDArray[Any]] = [
            np.frombuffer(memory, example.dtype, MAX_BATCH * example.size, offset).reshape(-1, *example.shape)
            for example, offset in zip(examples, offsets, strict=False)
        ]
        self.pixels, self.outputs = arrays[0], dict(zip(bundle.reference_output, arrays[1:], strict=True))


def above_stdio(fd: int) -> int:
    """Renumbers a file descriptor to 3 or more. If stdout or stderr was closed, it would otherwise take their place."""
    try:
        return fcntl.fcntl(fd, fcntl.F_DUPFD_CLOEXEC, 3)
    finally:
        os.close(fd)
