"""Takes listings from a release's docs, and runs programs with one version of the library."""

import re
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path

from masthead.client import Client
from tests.support import TICK_NS, boat_rig, level_frame, post, scan_boxes

POST_M = (20, 5)
# It only ends a test that has failed.
_TIMEOUT_S = 300
# `masthead` is a namespace, so PYTHONPATH alone would fill any gap in a release from today's installed code.
_PIN_LIBRARY = """
import pathlib, sys, masthead
masthead.__path__ = [str(folder) for folder in pathlib.Path(sys.argv.pop(1)).glob("*/masthead")]
exec(compile(sys.argv.pop(1), "program", "exec"), {"__name__": "__main__"})
"""


def listings(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)


def python_listing(page, containing):
    (listing,) = (listing for listing in listings(page, "python") if containing in listing)
    return listing


def replace_once(text, old, new):
    """Fails if `old` is missing, so that no listing runs against the address that it was written with."""
    assert text.count(old) == 1, f"expected one {old} in:\n{text}"
    return text.replace(old, new)


def run(library, program, *arguments, cwd=None):
    """Runs a program's text or file to its end, and returns what it printed."""
    command = _command(library, program, arguments)
    return subprocess.check_output(command, cwd=cwd, text=True, timeout=_TIMEOUT_S)


@contextmanager
def running(library, program, cwd=None):
    """Runs a program that has no end of its own."""
    with subprocess.Popen(_command(library, program), cwd=cwd, stdout=subprocess.PIPE, text=True) as process:
        watchdog = threading.Timer(_TIMEOUT_S, process.kill)
        watchdog.start()
        try:
            yield process
        finally:
            watchdog.cancel()
            process.kill()


def await_line(process, pattern):
    """The groups of the next printed line that matches."""
    line = ""
    for line in process.stdout:
        if match := re.fullmatch(pattern, line.strip()):
            return match.groups()
    raise AssertionError(f"the program ended without printing {pattern!r}; its last line was {line!r}")


@contextmanager
def feeding_live(address, **options):
    """Feeds scans of one post, at POST_M, until the block ends."""
    xyz_m, stop = scan_boxes([post(*POST_M)]), threading.Event()
    with Client(address, **options) as client, client.feed(boat_rig()) as feeder:

        def feed():
            while not stop.wait(TICK_NS * 1e-9):
                feeder.send(level_frame(time.time_ns() // TICK_NS, xyz_m))

        thread = threading.Thread(target=feed)
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()


def _command(library, program, arguments=()):
    text = program.read_text(encoding="utf-8") if isinstance(program, Path) else program
    return [sys.executable, "-u", "-c", _PIN_LIBRARY, str(library), text, *map(str, arguments)]
