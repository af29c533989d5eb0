"""Runs a graph on the CPU."""

import os
import threading

# Unless this is set before its import, ONNX Runtime sends usage data and a device ID to its maker.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime
import psutil

from masthead.engines.cores import usable_cores
from masthead.engines.errors import EngineError
from masthead.engines.runner import INPUT_NAME, Tensors
from masthead.geometry import Bytes

_ERRORS_ONLY = 3
MAX_QUEUE_S = 1.0  # A run then starts anyway, since those before it may have hung.
# It moves transposes to places where they cannot be merged with a change of layout.
_DISABLED_OPTIMIZERS = ["TransposeOptimizer", "TransposeOptimizer_CPUExecutionProvider"]


class OnnxRunner:
    """A Runner that several threads may call at once. The caller may keep its outputs."""

    def __init__(self, graph: bytes, thread_count: int | None = None) -> None:
        """By default a run has one thread for each core that this process may use, the caller's included."""
        self.description = f"ONNX Runtime {onnxruntime.__version__} on the CPU"
        options = onnxruntime.SessionOptions()
        options.log_severity_level = _ERRORS_ONLY
        options.add_session_config_entry("session.force_spinning_stop", "1")  # Other stages need the cores.
        # Left to choose, it would pin its threads to cores, where they must wait for any other stage that runs there.
        options.intra_op_num_threads = thread_count or _physical_cores()
        # Planning the buffers ahead takes twice the memory of handing them out as they are needed, and is no faster.
        options.enable_mem_pattern = options.enable_mem_reuse = False
        try:
            self._session = onnxruntime.InferenceSession(
                graph, options, ["CPUExecutionProvider"], disabled_optimizers=_DISABLED_OPTIMIZERS
            )
        except Exception as error:  # Its errors have no narrower base class.
            raise EngineError(f"ONNX Runtime cannot load the graph: {error}") from None
        self._names = [output.name for output in self._session.get_outputs()]
        self._turn = threading.Lock()  # One run uses all cores, and each further one would keep its own buffers.

    def run(self, pixels: Bytes) -> Tensors:
        if (session := self._session) is None:
            raise EngineError("the model is closed")
        has_turn = self._turn.acquire(timeout=MAX_QUEUE_S)
        try:
            return dict(zip(self._names, session.run(None, {INPUT_NAME: pixels[None]}), strict=True))
        except Exception as error:
            raise EngineError(f"ONNX Runtime cannot run the graph: {error}") from None
        finally:
            if has_turn:
                self._turn.release()

    def close(self) -> None:
        """Drops the session. A run in progress keeps it alive until that run returns."""
        self._session = None


def _physical_cores() -> int:
    """Counts physical cores, since the two threads of one core share its vector units."""
    allowed = len(usable_cores())
    return min(allowed, psutil.cpu_count(logical=False) or allowed)
