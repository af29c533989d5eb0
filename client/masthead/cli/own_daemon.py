"""A daemon that lives for one command. It is another process, as on a boat."""

import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from masthead.cli.terminal import note, out
from masthead.messages import MastheadError

READY, WITH_METRICS = "Masthead is ready on ", " with metrics at "


class OwnDaemon(NamedTuple):
    address: str
    metrics_url: str
    pid: int


@contextmanager
def own_daemon(
    model: str | None,
    config: Path | None = None,
    listen: str = "127.0.0.1:0",
    metrics: str = "none",
    cores: Sequence[int] = (),
) -> Iterator[OwnDaemon]:
    """`cores` are the numbers of the only cores that it may use. Only Linux can set them."""
    settings = {"listen": listen, "metrics": metrics, "certs": "none", "model": model, "config": config}
    settings["record"] = "none"  # With the boat's own config, a replay would overwrite its black box.
    options = [f"--{name}={value}" for name, value in settings.items() if value]
    command = [sys.executable, "-m", "masthead.cli", "serve", "--stop-with-stdin", *options]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        if cores and sys.platform == "linux":
            os.sched_setaffinity(process.pid, cores)  # Python is still starting, so all its threads will inherit this.
        assert process.stdout is not None
        line = process.stdout.readline()  # Meanwhile, a daemon that must compile shows its progress on stderr.
        if not line.startswith(READY):
            raise MastheadError("the daemon did not start")
        addresses, _, metrics_url = line.removeprefix(READY).strip().partition(WITH_METRICS)
        yield OwnDaemon(addresses.split(", ")[0], metrics_url, process.pid)


@contextmanager
def daemon_to_feed(
    server: str | None,
    model: str | None,
    config: Path | None = None,
    listen: str = "127.0.0.1:0",
    metrics: str = "none",
) -> Iterator[str]:
    """Gives `server`, or else a new daemon's address once it is ready."""
    if server:
        for option in [name for name, value in {"--model": model, "--config": config}.items() if value]:
            note(f"{option} is not used: the daemon at --server has its own.")
        yield server
        return
    with own_daemon(model, config, listen, metrics) as daemon:
        if daemon.metrics_url:
            out.print(f"Metrics are at {daemon.metrics_url}", soft_wrap=True)
        yield daemon.address
