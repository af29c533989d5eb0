"""The interface that TensorRT and ONNX Runtime share, and the tensors that pass through it."""

from collections.abc import Mapping
from typing import Protocol

import numpy as np

from masthead.engines.errors import EngineError
from masthead.geometry import Bytes, Floats32

Tensors = Mapping[str, Floats32]
INPUT_NAME = "pixels"
OUTPUT_NAMES = ("existence", "classes", "boxes", "appearance", "water", "log_drop", "log_drop_sigma")


class Runner(Protocol):
    """Runs one graph. Each implementation says which threads may call it, and how long its outputs stay valid."""

    @property
    def description(self) -> str: ...

    def run(self, pixels: Bytes) -> Tensors:
        """Runs the graph on `pixels` (height, width, 4). Raises EngineError."""

    def close(self) -> None: ...


def require_finite(tensors: Tensors) -> None:
    """Raises EngineError if an output holds NaN or infinity."""
    for name in OUTPUT_NAMES:
        if not np.isfinite(tensors[name]).all():
            raise EngineError(f"the network's {name} is not finite")
