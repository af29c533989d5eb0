"""`masthead serve`."""

import asyncio
import logging
import os
import signal
import sys
import threading
from pathlib import Path

from masthead.cli.config_file import read_config
from masthead.cli.own_daemon import READY, WITH_METRICS
from masthead.jit import close_cache
from masthead.server import Daemon, DaemonConfig
from masthead.server.runtime.output import background_output


def run(config_path: Path | None, overrides: dict[str, str | None], stop_with_stdin: bool) -> None:
    config = read_config(config_path, overrides)
    with background_output():
        logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
        exit_code = asyncio.run(_serve(config, stop_with_stdin))
        close_cache()
    os._exit(exit_code)  # A normal exit would wait for the warm-up, or for a thread that has hung.


async def _serve(config: DaemonConfig, stop_with_stdin: bool) -> int:
    loop, stop = asyncio.get_running_loop(), asyncio.Event()
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        loop.add_signal_handler(signal_number, stop.set)

    def wait_for_parent() -> None:
        sys.stdin.buffer.raw.read()  # type: ignore[union-attr,attr-defined,unused-ignore]
        loop.call_soon_threadsafe(stop.set)

    if stop_with_stdin:  # The pipe closes however the parent ends, so no daemon is left behind.
        threading.Thread(target=wait_for_parent, daemon=True).start()
    daemon = Daemon(config)
    await daemon.run(stop, _announce, _show_progress)
    return os.EX_SOFTWARE if daemon.needs_restart else os.EX_OK


def _announce(daemon: Daemon) -> None:
    metrics = f"{WITH_METRICS}{daemon.metrics_url}" if daemon.metrics_url else ""
    sys.stdout.write(f"{READY}{', '.join(daemon.addresses)}{metrics}\n")


def _show_progress(ready_count: int, count: int) -> None:
    sys.stderr.write(f"Compiling kernels, which takes about a minute on a first start: {ready_count} of {count}\n")
