"""The one interface to TensorRT and ONNX Runtime."""

from typing import Protocol

from masthead.engines.outputs import Tensors
from masthead.geometry import Bytes

INPUT_NAME = "pixels"


class Runner(Protocol):
    """The thread that opens a runner is the only one that may use and close it."""

    description: str

    def run(self, pixels: Bytes) -> Tensors:
        """`pixels` is (height, width, 4). The outputs last until the next call. Raises EngineError."""

    def close(self) -> None: ...
