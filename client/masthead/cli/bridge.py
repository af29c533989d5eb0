"""`masthead bridge`."""

import logging
import signal
from pathlib import Path

from masthead.bridges import Bridge, OutputOptions
from masthead.cli.terminal import note, print_line
from masthead.client import load_rig
from masthead.client.text import printable


class _PrintableFormatter(logging.Formatter):
    """A device's text can be in a message, and must not send control codes to the terminal."""

    def format(self, record: logging.LogRecord) -> str:
        return printable(super().format(record))


def run(rig_path: Path | None, server: str, certs: Path | None, outputs: list[str], options: OutputOptions) -> None:
    rig = load_rig(rig_path) if rig_path else None
    bridge = Bridge(rig, outputs, options)
    for name in [name for name, sensor in rig.sensors.items() if not sensor.source] if rig else ():
        note(f"{name} has no `source`, so the daemon will report it as never seen.")

    handler, log = logging.StreamHandler(), logging.getLogger("masthead")
    handler.setFormatter(_PrintableFormatter("%(asctime)s %(levelname)s %(message)s"))
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: bridge.stopping.set())

    bridge.run(server, certs)
    for inlet in bridge.inlets:
        counts = ", ".join(f"{inlet.counts[key]} {key}" for key in ("samples", "skipped", "scenes"))
        print_line(f"{inlet.label}: {counts}")
