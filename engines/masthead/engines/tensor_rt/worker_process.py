"""The daemon's handle on one worker process."""

import os
import signal
import socket
import subprocess
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress

from masthead.engines.errors import EngineError, GpuError
from masthead.engines.runner import Tensors, require_finite
from masthead.engines.tensor_rt.protocol import Building, Channel, LoadRequest, Ready, Run, SharedTensors, above_stdio
from masthead.geometry import Bytes

RUN_TIMEOUT_S = 2.0
LOAD_TIMEOUT_S = 60.0  # to import the libraries, start CUDA, and load and check a plan
BUILD_TIMEOUT_S = 1200.0
_EXIT_TIMEOUT_S = 2.0
# The child takes this process's import path, so that both run the same code whatever the working directory holds.
_PROGRAM = (
    "import sys; sys.path[:] = sys.argv[4:]; "
    "from masthead.engines.tensor_rt.worker import main; main(*map(int, sys.argv[1:4]))"
)


class WorkerProcess:
    """A child process that runs TensorRT. It is killed when the thread that created it ends.

    One thread at a time may call `load`, `run_batch` or `close`. Any thread may call `stop`, `kill` and `wait`.
    """

    def __init__(self, request: LoadRequest, log_fd: int) -> None:
        """Starts the process. Raises OSError."""
        self.request = request
        self.building: Building | None = None
        self.description = ""
        with ExitStack() as always, ExitStack() as on_error:
            memory_fd = above_stdio(os.memfd_create("masthead-tensors"))  # It has no name that could outlive a crash.
            always.callback(os.close, memory_fd)
            self._shared = SharedTensors(memory_fd, request.bundle)
            ours, theirs = map(always.enter_context, socket.socketpair())
            socket_fd = above_stdio(theirs.detach())
            always.callback(os.close, socket_fd)
            self._channel = Channel(above_stdio(ours.detach()))
            on_error.callback(self._channel.close)
            self._process = subprocess.Popen(
                [sys.executable, "-c", _PROGRAM, *map(str, (os.getpid(), socket_fd, memory_fd, *sys.path))],
                stdin=subprocess.DEVNULL,
                stdout=log_fd,
                stderr=log_fd,
                pass_fds=(socket_fd, memory_fd),
                start_new_session=True,  # so that Ctrl-C in a terminal does not reach it
                env={**os.environ, "OPENBLAS_NUM_THREADS": "1"},
            )
            on_error.pop_all()

    def load(self, on_build: Callable[[Building], None]) -> None:
        """Returns once the engine has passed the bundle's reference check. Raises EngineError."""
        answer = self._exchange(self.request, LOAD_TIMEOUT_S)
        if isinstance(answer, Building):
            self.building = answer
            on_build(answer)
            # Someone is watching a build that was asked for, and a large model may need longer.
            answer = self._exchange(None, None if self.request.rebuild else BUILD_TIMEOUT_S)
        assert isinstance(answer, Ready)
        self.description = answer.description

    def run_batch(self, images: Sequence[Bytes]) -> list[Tensors]:
        """Runs up to MAX_BATCH images, and returns outputs that the caller may keep. Raises EngineError."""
        for index, pixels in enumerate(images):
            self._shared.pixels[index] = pixels
        self._exchange(Run(len(images)), RUN_TIMEOUT_S)
        batch = [self._copy_outputs(index) for index in range(len(images))]
        for outputs in batch:
            require_finite(outputs)
        return batch

    def stop(self) -> None:
        """Ends the process. One that has loaded its engine first gets a moment to release the GPU."""
        if self.description:
            self._channel.finish_sending()
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(_EXIT_TIMEOUT_S)
        self.kill()

    def kill(self) -> None:
        self._process.kill()

    def wait(self, timeout_s: float | None = None) -> str:
        """Waits for the process to end, and says how it did."""
        try:
            code = self._process.wait(timeout_s)
        except subprocess.TimeoutExpired:
            return "the TensorRT process closed its socket"
        return f"the TensorRT process died: {signal.strsignal(-code) if code < 0 else f'exit code {code}'}"

    def close(self) -> None:
        """Releases the socket and the shared memory."""
        self._channel.close()
        del self._shared

    def _copy_outputs(self, index: int) -> Tensors:
        return {name: tensors[index].copy() for name, tensors in self._shared.outputs.items()}

    def _exchange(self, message: object, timeout_s: float | None) -> object:
        """Sends `message`, unless it is None, and returns the next answer. Raises EngineError."""
        try:
            if message is not None:
                self._channel.send(message, timeout_s)
            answer = self._channel.receive(timeout_s)
        except TimeoutError:
            raise GpuError(f"the GPU has not answered in {timeout_s:g} s") from None
        except OSError:
            raise GpuError(self.wait(_EXIT_TIMEOUT_S)) from None
        if isinstance(answer, EngineError):
            raise answer
        return answer
