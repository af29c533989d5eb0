"""A daemon that lives for one command."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from masthead.cli.terminal import err, note, out
from masthead.messages import MastheadError

READY, WITH_METRICS = "Masthead is ready on ", " with metrics at "


@contextmanager
def daemon_to_feed(
    server: str | None, model: str | None, listen: str = "127.0.0.1:0", metrics: str = "none"
) -> Iterator[str]:
    """Gives `server`, or else a new daemon's address once it is ready. That is another process, as on a boat."""
    if server and model:
        note("--model is not used: the daemon at --server has its own.")
    if server:
        yield server
        return
    options = [
        "--listen",
        listen,
        "--metrics",
        metrics,
        "--certs",
        "none",
        "--stop-with-stdin",
        *([f"--model={model}"] if model else []),
    ]
    command = [sys.executable, "-m", "masthead.cli", "serve", *options]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout is not None
        with err.status("Starting a daemon. The first start compiles its kernels, in about a minute."):
            line = process.stdout.readline()
        if not line.startswith(READY):
            raise MastheadError("the daemon did not start")
        addresses, _, metrics_url = line.removeprefix(READY).strip().partition(WITH_METRICS)
        if metrics_url:
            out.print(f"Metrics are at {metrics_url}", soft_wrap=True)
        yield addresses.split(", ")[0]
