"""Keeps a TensorRT worker running: after any fault it kills the process and starts another."""

import threading
import time
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import replace

from masthead.engines.errors import EngineError, GpuError
from masthead.engines.runner import Tensors
from masthead.engines.tensor_rt.batching import Batcher
from masthead.engines.tensor_rt.log_pipe import LogPipe
from masthead.engines.tensor_rt.protocol import MAX_BATCH, Building, LoadRequest
from masthead.engines.tensor_rt.worker_process import WorkerProcess
from masthead.geometry import Bytes

MIN_BACKOFF_S, MAX_BACKOFF_S = 0.25, 30.0
_STABLE_S = 60.0  # A worker that lasts this long resets the back-off.
_CLOSE_TIMEOUT_S = 3.0
_CLOSED = "the model is closed"


class Supervisor:
    """A Runner that any thread may call. The caller may keep its outputs."""

    def __init__(self, request: LoadRequest, *, tolerate_gpu_fault: bool) -> None:
        """Waits for the first worker, and raises EngineError if it fails in a way that is not tolerated."""
        self.batcher = Batcher(self._run_batch)
        self._tolerate_gpu_fault = tolerate_gpu_fault
        self._lock = threading.Lock()  # held during a run, and while `_serving` changes
        self._serving: WorkerProcess | None = None
        self._newest: WorkerProcess | None = None  # It may still be loading.
        self._fault = "it is starting"
        self._started: Future[None] = Future()
        self._closing = threading.Event()
        self._log_pipe = LogPipe()
        self._log = self._log_pipe.logger
        # This thread starts every worker, since a worker dies with the thread that started it.
        self._thread = threading.Thread(target=self._main, args=[request], name="tensorrt", daemon=True)
        self._thread.start()
        try:
            self._started.result()
        except BaseException:
            self.close()
            raise

    @property
    def description(self) -> str:
        worker = self._serving
        return worker.description if worker else f"TensorRT is not running: {self._fault}"

    def run(self, pixels: Bytes) -> Tensors:
        """Raises GpuError, without waiting if no worker is ready."""
        return self.batcher.run(pixels)

    def close(self) -> None:
        self._closing.set()
        if self._newest:
            self._newest.stop()
        self._thread.join(_CLOSE_TIMEOUT_S)

    def _run_batch(self, images: Sequence[Bytes]) -> list[Tensors]:
        with self._lock:
            if (worker := self._serving) is None:
                raise GpuError(self.description)
            try:
                parts = (images[first : first + MAX_BATCH] for first in range(0, len(images), MAX_BATCH))
                return [outputs for part in parts for outputs in worker.run_batch(part)]
            except BaseException as error:  # After an interrupt too: the next run would take this run's late answer.
                self._serving, self._fault = None, str(error) or type(error).__name__
                worker.kill()
                if isinstance(error, EngineError):
                    raise GpuError(self._fault) from None
                raise

    def _main(self, request: LoadRequest) -> None:
        try:
            self._supervise(request)
        except Exception as error:
            self._started.set_exception(error)
        finally:
            self._fault = _CLOSED
            self._log_pipe.close()

    def _supervise(self, request: LoadRequest) -> None:
        """Starts one worker after another until `close`. Raises only while the constructor is still waiting."""
        backoff_s, logged_fault = MIN_BACKOFF_S, None
        while True:
            try:
                worker = self._start_with_fallback(request)
            except Exception as error:
                if not (self._started.done() or (self._tolerate_gpu_fault and isinstance(error, GpuError))):
                    raise
                self._fault = str(error)
                self._release_constructor()
            else:
                if self._started.done():
                    self._log.warning("The network is running on the GPU: %s", worker.description)
                request, logged_fault = replace(worker.request, rebuild=False, plan_verified=True), None
                start_s = time.monotonic()
                self._serve(worker)
                if time.monotonic() - start_s >= _STABLE_S:
                    backoff_s = MIN_BACKOFF_S
            if self._fault != logged_fault and not self._closing.is_set():
                self._log.error("The cameras are out until TensorRT has restarted, because %s", self._fault)
                logged_fault = self._fault
            if self._closing.wait(backoff_s):
                return
            backoff_s = min(2 * backoff_s, MAX_BACKOFF_S)

    def _start_with_fallback(self, request: LoadRequest) -> WorkerProcess:
        """Tries float32 if building or checking float16 fails. That takes a new process, since CUDA errors persist."""
        worker = self._spawn(request)
        try:
            return self._load(worker)
        except EngineError as error:
            if not (worker.building and worker.building.half) or self._closing.is_set():
                raise
            self._log.warning("Trying the float32 graph, because the float16 one failed: %s", error)
        return self._load(self._spawn(replace(request, skip_half=True)))

    def _spawn(self, request: LoadRequest) -> WorkerProcess:
        if self._newest:  # A process that is stuck in the driver outlives its kill, and must not be joined by more.
            self._newest.wait()
        try:
            self._newest = WorkerProcess(request, self._log_pipe.write_fd)
        except OSError as error:
            raise GpuError(f"the TensorRT process cannot start: {error}") from None
        if self._closing.is_set():  # `close` may have looked before this worker existed.
            self._newest.kill()
        return self._newest

    def _load(self, worker: WorkerProcess) -> WorkerProcess:
        try:
            worker.load(self._on_build)
        except Exception:
            worker.kill()
            worker.wait(_CLOSE_TIMEOUT_S)
            worker.close()
            raise
        return worker

    def _on_build(self, building: Building) -> None:
        self._fault = "its engine is being built"
        if building.replaces_plan and self._tolerate_gpu_fault:  # The other sensors need not wait minutes for this.
            self._release_constructor()

    def _serve(self, worker: WorkerProcess) -> None:
        """Offers the worker to callers until its process has ended."""
        with self._lock:
            self._serving = worker
        self._release_constructor()
        ending = worker.wait()
        with self._lock:
            if self._serving:
                self._serving, self._fault = None, ending
            worker.close()

    def _release_constructor(self) -> None:
        if not self._started.done():
            self._started.set_result(None)
