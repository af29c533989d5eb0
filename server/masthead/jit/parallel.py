"""Compiles kernels in child processes, which share this process's scratch folder.

Numba compiles on one core, and the compiler's memory is never handed back. Children use several cores, and end.
"""

import contextlib
import gc
import os
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from numba.core import event

from masthead.jit.cache import SHARED_SCRATCH, scratch_folder
from masthead.jit.decorators import all_kernels


class NotCompiledError(Exception):
    """A kernel was not in the cache."""


class _Refusal(event.Listener):  # type: ignore[misc]
    def on_start(self, compiling: Any) -> None:
        if compiling.data["dispatcher"] in all_kernels():
            raise NotCompiledError

    def on_end(self, compiling: Any) -> None:
        pass


@contextlib.contextmanager
def only_from_cache() -> Iterator[None]:
    """Inside this, a call of a kernel that would have to be compiled raises NotCompiledError."""
    with event.install_listener("numba:compile", _Refusal()):
        yield


def compile_in_children(module: str, arguments: Sequence[str]) -> None:
    """Runs `python -m module ARGUMENT` for all the arguments at once. The module must call `join_parent`.

    What a child fails to compile is compiled here when it is called, and that shows the error.
    """
    if (scratch := scratch_folder()) is None:
        return
    search_path = os.pathsep.join(str(Path(each).absolute()) for each in sys.path)
    environment = os.environ | {SHARED_SCRATCH: str(scratch), "PYTHONPATH": search_path}
    streams: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
        commands = ([sys.executable, "-m", module, argument] for argument in arguments)
        children = [stack.enter_context(subprocess.Popen(c, env=environment, cwd=scratch, **streams)) for c in commands]
        for child in children:
            child.wait()


def join_parent() -> None:
    """Makes a child end with its parent, and wait for a kernel that another child is compiling."""

    def end_with_parent() -> None:
        os.read(sys.stdin.fileno(), 1)
        os._exit(1)

    gc.freeze()
    gc.set_threshold(100_000)  # With the default, collecting garbage takes a tenth of the compiler's time.
    threading.Thread(target=end_with_parent, daemon=True).start()
    for compiled in all_kernels():
        name = f"{compiled.py_func.__module__}.{compiled.py_func.__qualname__}.lock"
        compiled.compile = _one_at_a_time(compiled.compile, Path(os.environ[SHARED_SCRATCH], name))


def _one_at_a_time(compile_kernel: Callable[[Any], Any], lock_path: Path) -> Callable[[Any], Any]:
    """Without the lock, two children could also give two signatures of one kernel the same file."""
    import fcntl

    def compile_when_free(signature: Any) -> Any:
        with lock_path.open("w") as lock:
            fcntl.lockf(lock, fcntl.LOCK_EX)
            return compile_kernel(signature)

    return compile_when_free
