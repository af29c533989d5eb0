"""`masthead replay` for a black box, and `masthead events`."""

import datetime
from functools import partial
from pathlib import Path

from masthead.cli.config_file import read_config
from masthead.cli.run_log import RunLog
from masthead.cli.terminal import note, print_line, progress_bar
from masthead.evaluation.black_box import BlackBoxReplay
from masthead.messages import Reply
from masthead.messages.codec import decode_frame, decode_scene
from masthead.recordings.black_box import BlackBox
from masthead.recordings.recording import TimeWindow
from masthead.recordings.throttle import ReplayThrottle
from masthead.server.runtime.process import tune_process


def replay(
    source: Path,
    model: str | None,
    config: Path | None,
    picture: Path | None,
    out_path: Path | None,
    pace: ReplayThrottle,
    window: TimeWindow,
) -> None:
    box, shown = BlackBox(source), 0
    changes = read_config(config, {"model": model}).model_dump(exclude_unset=True)
    tune_process()
    with (
        RunLog(picture, out_path, [config, *box.paths]) as log,
        BlackBoxReplay(box, changes) as replayed,
        progress_bar("Replaying") as progress,
    ):
        task = progress.add_task("", total=window.covered_s(box.duration_s))
        for entry, outcome in replayed.steps(window):
            for text in box.notes[shown : (shown := len(box.notes))]:
                note(text)
            pace.wait_for(frame := decode_frame(entry.message.frame).frame)
            read_scene = partial(decode_scene, outcome.scene) if outcome.scene else None
            log.add(frame, Reply(outcome.faults, outcome.dropped.reason if outcome.dropped else None, 0, read_scene))
            progress.update(task, completed=entry.time_s - window.start_s)
    for text in box.notes[shown:]:
        note(text)
    log.finish(replayed.differences.lines())


def show_events(source: Path) -> None:
    box = BlackBox(source)
    for text in box.notes:
        note(text)
    size_gb = sum(path.stat().st_size for path in box.paths if path.exists()) / 1e9
    title = f"{source}: black box, {box.duration_s:.1f} s in {len(box.paths)} files, {size_gb:.2f} GB"
    print_line(title, style="bold")
    for event in box.events:
        when = datetime.datetime.fromtimestamp(event.wall_ns / 1e9, datetime.timezone.utc)
        line = f"{event.time_s:9.1f} s  {when:%Y-%m-%d %H:%M:%S} UTC  {event.kind:<15}{event.text}"
        print_line(line)
