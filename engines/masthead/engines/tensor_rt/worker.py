"""The child process's program: it loads the engine, then runs it on the images of each request."""

import ctypes
import logging
import os
import signal
import sys
from contextlib import suppress

from masthead.engines.errors import EngineError, GpuError
from masthead.engines.tensor_rt.loading import load_engine
from masthead.engines.tensor_rt.log_pipe import PipeHandler
from masthead.engines.tensor_rt.protocol import DONE, Channel, LoadRequest, Ready, Run, SharedTensors

_PR_SET_PDEATHSIG = 1
_log = logging.getLogger(__name__)


def main(parent_pid: int, socket_fd: int, memory_fd: int) -> None:
    _die_with_parent(parent_pid)
    for number in (signal.SIGINT, signal.SIGTERM):  # The daemon needs its worker until the last frame is answered.
        signal.signal(number, signal.SIG_IGN)
    logging.basicConfig(format="%(message)s", handlers=[PipeHandler(sys.stderr.fileno())])
    channel = Channel(socket_fd)
    try:
        _serve(channel, memory_fd)
    except EngineError as error:
        channel.send(error)
    except Exception as error:  # TensorRT's constructors raise TypeError when CUDA fails.
        _log.exception("The TensorRT process failed")
        channel.send(GpuError(f"the TensorRT process raised {type(error).__name__}: {error}"))
    finally:
        os._exit(0)  # After a CUDA error, the libraries' exit handlers can hang or abort.


def _serve(channel: Channel, memory_fd: int) -> None:
    request = channel.receive()
    assert isinstance(request, LoadRequest)
    shared = SharedTensors(memory_fd, request.bundle)
    runner = load_engine(request, on_build=channel.send)
    with suppress(ConnectionError):  # The daemon has closed the model.
        channel.send(Ready(runner.description))
        while isinstance(run := channel.receive(), Run):
            for index, outputs in enumerate(runner.run_batch(list(shared.pixels[: run.image_count]))):
                for name, targets in shared.outputs.items():
                    targets[index] = outputs[name]
            channel.send(DONE)
    runner.close()


def _die_with_parent(parent_pid: int) -> None:
    """Asks the kernel to kill this process when the thread that started it ends, even during a hung CUDA call."""
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
    if os.getppid() != parent_pid:  # The parent died before the call above.
        os._exit(0)
