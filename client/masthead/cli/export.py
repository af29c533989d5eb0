"""`masthead export`."""

import os
import signal
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from masthead.cli.outputs import check_outputs
from masthead.cli.terminal import note, print_line, progress_bar
from masthead.messages import InputError
from masthead.messages.black_box import FILE_NAME, is_black_box_file
from masthead.recordings.black_box import BlackBox
from masthead.recordings.export import export
from masthead.recordings.recording import TimeWindow


def export_black_box(source: Path, path: Path, window: TimeWindow, force: bool) -> None:
    _check_output(path, force)
    if not source.exists():
        raise InputError(str(source), "there is no such file or folder")
    box = BlackBox(source)
    with _whole_file(path, force) as file, progress_bar("Exporting") as progress:
        task = progress.add_task("", total=window.covered_s(box.duration_s))
        summary = export(box, window, file, lambda time_s: progress.update(task, completed=time_s - window.start_s))
    for text in box.notes:
        note(text)
    if summary.frameless_count:
        note(f"{summary.frameless_count} scenes have no clouds or pictures, since their frames were not recorded.")
    line = f"Wrote {path}: {summary.scene_count} scenes, {path.stat().st_size / 1e6:.1f} MB."
    print_line(line)


def _check_output(path: Path, force: bool) -> None:
    check_outputs({"OUT": path})
    if FILE_NAME.fullmatch(path.name) or is_black_box_file(path):
        raise InputError("OUT", f"{path} is a black box's file, or is named like one; choose another name")
    if path.suffix.lower() != ".mcap":
        raise InputError("OUT", f"{path} must end in .mcap, by which the viewers know it")
    if os.path.lexists(path) and not force:
        raise InputError("OUT", f"{path} exists; give --force to replace it")


@contextmanager
def _whole_file(path: Path, force: bool) -> Iterator[BinaryIO]:
    """A file that only its owner can read. It gets its name once all of it is on the disk."""
    try:
        descriptor, name = tempfile.mkstemp(".part", "masthead-export-", path.parent)
    except OSError as error:
        raise InputError("OUT", f"cannot write in {path.parent}: {error.strerror}") from None
    usual = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # so that `finally` runs
    try:
        with os.fdopen(descriptor, "wb") as file:
            yield file
            file.flush()
            os.fsync(descriptor)
        _check_output(path, force)  # again, since an export can take minutes
        Path(name).replace(path)
    finally:
        Path(name).unlink(missing_ok=True)
        signal.signal(signal.SIGTERM, usual)
