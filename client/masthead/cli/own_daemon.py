"""A daemon that lives for one command."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from masthead.cli.terminal import err
from masthead.messages import MastheadError

READY = "Masthead is ready on "


@contextmanager
def own_daemon(listen: str = "127.0.0.1:0") -> Iterator[str]:
    """Gives its address once it is ready. It is another process, just as on a boat."""
    options = ["--listen", listen, "--metrics", "none", "--stop-with-stdin"]
    command = [sys.executable, "-m", "masthead.cli", "serve", *options]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout is not None
        with err.status("Starting a daemon. The first start compiles its kernels, in about a minute."):
            line = process.stdout.readline()
        if not line.startswith(READY):
            raise MastheadError("the daemon did not start")
        yield line.removeprefix(READY).split()[0]
