"""`masthead replay`."""

import itertools
import logging
import re
from pathlib import Path

from masthead.cli.own_daemon import daemon_to_feed
from masthead.cli.run_log import RunLog
from masthead.cli.terminal import note, progress_bar
from masthead.client import Client, load_rig
from masthead.messages import InputError, Source
from masthead.recordings import open_recording
from masthead.recordings.black_box import is_black_box
from masthead.recordings.recording import TimeWindow
from masthead.recordings.storage import is_bag_file
from masthead.recordings.storage.pcap_file import is_capture
from masthead.recordings.throttle import ReplayThrottle


def run(
    source: Path,
    rig_path: Path | None,
    server: str | None,
    model: str | None,
    picture: Path | None,
    out: Path | None,
    *,
    certs: Path | None = None,
    config: Path | None = None,
    rate: float | None = None,
    start_s: float = 0.0,
    duration_s: float | None = None,
) -> None:
    logging.getLogger("masthead.client").setLevel(logging.ERROR)  # the run's log shows faults itself
    pace = ReplayThrottle(rate)
    if is_black_box(source) and not (server or rig_path):  # Only this process can repeat the boat's own timing.
        from masthead.cli import black_box

        black_box.replay(source, model, config, picture, out, pace, TimeWindow(start_s, duration_s))
        return
    parts = [path for path in source.iterdir() if is_bag_file(path)] if source.is_dir() else []
    metadata = [
        path for path in source.parent.glob("*.json") if re.fullmatch(rf"{re.escape(source.stem)}(_\d)?", path.stem)
    ]
    log = RunLog(picture, out, [source, rig_path, config, *parts, *metadata * is_capture(source)])
    recording = open_recording(source, load_rig(rig_path) if rig_path else None, start_s=start_s, duration_s=duration_s)
    first = next(recording.takes, None)
    if first is None:
        raise InputError(str(source), " ".join(["it holds no frames.", *recording.notes]))

    with (
        log,
        daemon_to_feed(server, model, config) as address,
        Client(address, certs=certs if server else None) as client,
        client.feed(first.rig, Source.REPLAY) as feeder,
        progress_bar("Replaying") as progress,
    ):
        task, rig = progress.add_task("", total=1.0), first.rig
        for recorded in itertools.chain([first], recording.takes, [None]):
            while recording.notes:
                note(recording.notes.pop(0))
            if recorded is not None:
                if recorded.rig is not rig and recorded.rig != rig:
                    feeder.set_rig(rig := recorded.rig)
                pace.wait_for(recorded.frame)
                log.add(recorded.frame, feeder.send(recorded.frame))
                progress.update(task, completed=recorded.progress)
    log.finish()
