"""`masthead serve`."""

import asyncio
import logging
import signal
import sys
import threading
from pathlib import Path

from pydantic import ValidationError

from masthead.cli.own_daemon import READY
from masthead.client.yaml_file import read_yaml
from masthead.messages.errors import explain
from masthead.server import Daemon, DaemonConfig


def run(config_path: Path | None, overrides: dict[str, str | None], stop_with_stdin: bool) -> None:
    config = read_config(config_path, overrides)
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    asyncio.run(_serve(config, stop_with_stdin))


def read_config(path: Path | None, overrides: dict[str, str | None]) -> DaemonConfig:
    """A folder that the file names is taken from the file's own, wherever the daemon is started."""
    settings = read_yaml(path) if path else {}
    for key in ("model", "engines_folder", "association_weights"):
        if path and isinstance(folder := settings.get(key), str) and folder.lower() != "none":
            settings[key] = path.parent / Path(folder).expanduser()
    try:
        return DaemonConfig.model_validate(settings | {key: value for key, value in overrides.items() if value})
    except ValidationError as error:
        raise explain(error, DaemonConfig) from None


async def _serve(config: DaemonConfig, stop_with_stdin: bool) -> None:
    loop, stop = asyncio.get_running_loop(), asyncio.Event()
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        loop.add_signal_handler(signal_number, stop.set)

    def wait_for_parent() -> None:
        sys.stdin.buffer.raw.read()  # type: ignore[union-attr,attr-defined,unused-ignore]
        loop.call_soon_threadsafe(stop.set)

    if stop_with_stdin:  # the pipe closes however the parent ends, so no daemon is left behind
        threading.Thread(target=wait_for_parent, daemon=True).start()
    await Daemon(config).run(stop, _announce)


def _announce(daemon: Daemon) -> None:
    metrics = f" with metrics at http://{daemon.metrics_address}/metrics" if daemon.metrics_address else ""
    print(f"{READY}{daemon.address}{metrics}", flush=True)
