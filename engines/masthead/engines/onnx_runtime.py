"""Runs a graph on the CPU."""

import os

# Unless this is set before its import, ONNX Runtime sends usage data and a device ID to its maker.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime

from masthead.engines.errors import EngineError
from masthead.engines.runner import INPUT_NAME, Tensors
from masthead.geometry import Bytes

_ERRORS_ONLY = 3


class OnnxRunner:
    """A Runner that several threads may call at once. The caller may keep its outputs."""

    def __init__(self, graph: bytes) -> None:
        self.description = f"ONNX Runtime {onnxruntime.__version__} on the CPU"
        options = onnxruntime.SessionOptions()
        options.log_severity_level = _ERRORS_ONLY
        options.add_session_config_entry("session.force_spinning_stop", "1")  # Other stages need the cores.
        try:
            self._session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
        except Exception as error:  # Its errors have no narrower base class.
            raise EngineError(f"ONNX Runtime cannot load the graph: {error}") from None
        self._names = [output.name for output in self._session.get_outputs()]

    def run(self, pixels: Bytes) -> Tensors:
        if (session := self._session) is None:
            raise EngineError("the model is closed")
        try:
            return dict(zip(self._names, session.run(None, {INPUT_NAME: pixels[None]}), strict=True))
        except Exception as error:
            raise EngineError(f"ONNX Runtime cannot run the graph: {error}") from None

    def close(self) -> None:
        """Drops the session. A run in progress keeps it alive until that run returns."""
        self._session = None
