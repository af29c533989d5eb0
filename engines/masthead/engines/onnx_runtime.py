"""Runs a graph on the CPU."""

import onnxruntime

from masthead.engines.errors import EngineError
from masthead.engines.outputs import Tensors
from masthead.engines.runner import INPUT_NAME
from masthead.geometry import Bytes

_ERRORS_ONLY = 3


class OnnxRunner:
    def __init__(self, graph: bytes) -> None:
        self.description = f"ONNX Runtime {onnxruntime.__version__} on the CPU"
        options = onnxruntime.SessionOptions()
        options.log_severity_level = _ERRORS_ONLY
        options.add_session_config_entry("session.force_spinning_stop", "1")  # the rest of the frame needs the cores
        try:
            self._session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
        except Exception as error:  # its errors share no narrower base
            raise EngineError(f"ONNX Runtime cannot load the graph: {error}") from None
        self._names = [output.name for output in self._session.get_outputs()]

    def run(self, pixels: Bytes) -> Tensors:
        try:
            return dict(zip(self._names, self._session.run(None, {INPUT_NAME: pixels[None]}), strict=True))
        except Exception as error:
            raise EngineError(f"ONNX Runtime cannot run the graph: {error}") from None

    def close(self) -> None:
        del self._session
