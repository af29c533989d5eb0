"""`masthead replay`."""

import itertools
import logging
from pathlib import Path

from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from masthead.cli.own_daemon import daemon_to_feed
from masthead.cli.run_log import RunLog
from masthead.cli.terminal import err, note
from masthead.client import Client, load_rig
from masthead.messages import InputError, Source
from masthead.recordings import open_recording


def run(
    source: Path, rig_path: Path | None, server: str | None, model: str | None, picture: Path | None, out: Path | None
) -> None:
    logging.getLogger("masthead.client").setLevel(logging.ERROR)  # the run's log shows faults itself
    log = RunLog(picture, out, [source, rig_path])
    recording = open_recording(source, load_rig(rig_path) if rig_path else None)
    first = next(recording.takes, None)
    if first is None:
        raise InputError(str(source), " ".join(["it holds no frames.", *recording.notes]))

    columns = TextColumn("Replaying"), BarColumn(), TaskProgressColumn(), TimeRemainingColumn()
    with (
        log,
        daemon_to_feed(server, model) as address,
        Client(address) as client,
        client.feed(first.rig, Source.REPLAY) as feeder,
        Progress(*columns, console=err, transient=True) as progress,
    ):
        task, rig = progress.add_task("", total=1.0), first.rig
        for take in itertools.chain([first], recording.takes, [None]):
            while recording.notes:
                note(recording.notes.pop(0))
            if take is not None:
                if take.rig is not rig and take.rig != rig:
                    feeder.set_rig(rig := take.rig)
                log.add(take.frame, feeder.send(take.frame))
                progress.update(task, completed=take.progress)
    log.finish()
