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
from masthead.server import Daemon, DaemonConfig

_LAST_WORDS_S = 1.0


def run(config_path: Path | None, overrides: dict[str, str | None], stop_with_stdin: bool) -> None:
    config = read_config(config_path, overrides)
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    asyncio.run(_serve(config, stop_with_stdin))
    # Python would wait for a thread that has hung.
    deadline = threading.Timer(_LAST_WORDS_S, os._exit, [0])
    deadline.daemon = True
    deadline.start()


async def _serve(config: DaemonConfig, stop_with_stdin: bool) -> None:
    loop, stop = asyncio.get_running_loop(), asyncio.Event()
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        loop.add_signal_handler(signal_number, stop.set)

    def wait_for_parent() -> None:
        sys.stdin.buffer.raw.read()  # type: ignore[union-attr,attr-defined,unused-ignore]
        loop.call_soon_threadsafe(stop.set)

    if stop_with_stdin:  # the pipe closes however the parent ends, so no daemon is left behind
        threading.Thread(target=wait_for_parent, daemon=True).start()
    daemon = Daemon(config)
    await daemon.run(stop, _announce)
    if not daemon.was_ready:  # the warm-up is still running, and would trip over Python's shutting down
        os._exit(0)


def _announce(daemon: Daemon) -> None:
    metrics = f"{WITH_METRICS}{daemon.metrics_url}" if daemon.metrics_url else ""
    print(f"{READY}{', '.join(daemon.addresses)}{metrics}", flush=True)
