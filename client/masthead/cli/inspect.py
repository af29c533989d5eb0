"""`masthead inspect`."""

import itertools
import logging
import shlex
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from masthead.bridges.ros2.node import require_ros
from masthead.cli.finding_log import FindingLog
from masthead.cli.outputs import check_outputs
from masthead.cli.own_daemon import own_daemon
from masthead.cli.terminal import err, note, print_error, print_line
from masthead.client import Client
from masthead.messages import InputError, Rig, Scene, Source
from masthead.recordings import draft_rig, open_recording, rig_text, survey_recording
from masthead.recordings.inspection.draft import Draft, Remedy
from masthead.recordings.inspection.listing import contents
from masthead.recordings.inspection.survey import Survey
from masthead.recordings.inspection.timing import check_live_delays

_MOST_OTHER_TOPICS = 40
_LEAST_CHECKED_S = 1.0


def run(source: Path, rig_path: Path | None, heights: list[str], force: bool, check_s: float) -> None:
    heights_m = dict(map(_height, heights))
    target = _target(source, rig_path, force)
    with err.status("Reading the recording."):
        survey = survey_recording(source)
    rig = _write_rig(survey, _draft(survey, heights_m), target, force)
    _show_checks(source, survey, rig, check_s)
    _show_written(target, rig_path)
    if survey.no_sensors_reason:
        note(f"The recording cannot be replayed: {survey.no_sensors_reason}")
    else:
        _show_next("replay", str(source), *([] if survey.own_rig else ["--rig", str(target)]))


def run_on_ros2(listen_s: float, rig_path: Path | None, heights: list[str], force: bool, check_s: float) -> None:
    require_ros("sensor_msgs")
    from masthead.bridges.ros2.recorder import record_graph

    heights_m = dict(map(_height, heights))
    with tempfile.TemporaryDirectory(prefix="masthead-") as folder:
        recording = Path(folder, "graph.mcap")
        target = _target(recording, rig_path, force)
        with err.status(f"Listening for {listen_s:g} s."):
            heard = record_graph(recording, listen_s)
            survey = survey_recording(recording)
        survey.source, survey.form = Path("ros2"), "live ROS 2 graph"
        survey.others |= heard.others
        survey.notes += heard.notes
        draft = _draft(survey, heights_m)
        check_live_delays(draft)
        for entry in draft.entries:
            entry.set("source", "ros2")
        _show_checks(recording, survey, _write_rig(survey, draft, target, force), check_s)
    _show_written(target, rig_path)
    if survey.no_sensors_reason:
        note(f"The rig has no lookout: {survey.no_sensors_reason}")
    _show_next("bridge", "--rig", str(target), "--to", "ros2")


def _draft(survey: Survey, heights_m: dict[str, float]) -> Draft:
    with err.status("Checking its sensors."):
        draft = draft_rig(survey, {} if survey.no_sensors_reason else heights_m)
    _show_streams(survey, draft)
    return _ask_heights(survey, draft) if not heights_m and sys.stdin.isatty() and err.is_terminal else draft


def _write_rig(survey: Survey, draft: Draft, target: Path, force: bool) -> Rig:
    _show_findings(draft)
    if not draft.used():
        cause = survey.no_sensors_reason or "none of its sensors can be used"
        raise InputError(str(survey.source), f"no rig is written, since {cause}")
    rig = draft.rig()  # validate first, so that no file is written that `replay` would reject
    with target.open("w" if force else "x", encoding="utf-8") as file:
        file.write(rig_text(draft))
    return rig


def _show_written(target: Path, rig_path: Path | None) -> None:
    if target != (rig_path or Path("rig.yaml")):
        note("rig.yaml is there already, and is kept; --force replaces it.")
    print_line()
    print_line(f"Wrote {target}.")


def _show_next(*arguments: str) -> None:
    print_line(f"Next: {shlex.join(['masthead', *arguments])}")


def _height(text: str) -> tuple[str, float]:
    name, _, number = text.rpartition("=")
    try:
        return name, float(number.strip().removesuffix("m"))
    except ValueError:
        raise InputError("height", f"expected metres such as 1.8, or NAME=METRES, not {text[:64]!r}") from None


def _target(source: Path, rig_path: Path | None, force: bool) -> Path:
    if rig_path is None:
        names = itertools.chain(["rig.yaml"], (f"rig-{number}.yaml" for number in itertools.count(2)))
        rig_path = next(path for path in map(Path, names) if force or not (path.exists() or path.is_symlink()))
    check_outputs({"--out": rig_path}, [source, *(source.iterdir() if source.is_dir() and _is_data(rig_path) else ())])
    if rig_path.exists() and not force:
        raise InputError("--out", f"{rig_path} is there already; add --force to replace it")
    return rig_path


def _is_data(path: Path) -> bool:
    """Whether a file of that name, inside the recording's folder, would be part of the recording."""
    return path.name == "metadata.yaml" or path.suffix.lower() not in (".yaml", ".yml")


def _ask_heights(survey: Survey, draft: Draft) -> Draft:
    heights_m: dict[str, float] = {}
    for name in draft.unmeasured:
        while answer := _ask(f"How high is {name} above calm water, in metres? Enter skips: "):
            try:
                draft = draft_rig(survey, given_m := {**heights_m, name: _height(answer)[1]})
            except InputError as error:
                print_error(error.cause)
            else:
                heights_m = given_m
                break
    return draft


def _ask(question: str) -> str:
    try:
        return err.input(question, markup=False).strip()
    except EOFError:
        return ""


def _show_streams(survey: Survey, draft: Draft) -> None:
    length = "" if survey.duration_s is None else f", {survey.duration_s:.1f} s"
    print_line(f"{survey.source}: {survey.form}{length}", "bold")
    for text in survey.notes:
        note(text)
    if draft.entries:
        print_line()
        print_line("Sensors", "bold")
    for entry in draft.entries:
        sampled, style = entry.sampled, "dim" if entry.left_out else ""
        details = [entry.kind.value, f"{sampled.count:,} sample{'s' * (sampled.count != 1)}"]
        details += [f"{sampled.rate_hz:.1f} Hz"] if sampled.rate_hz else []
        details += [f"frame {sampled.stream.frame}"] if sampled.stream.frame else []
        role = f"left out: {entry.left_out}" if entry.left_out else f"in the rig as {entry.name}"
        print_line(f"  {entry.topic}: {', '.join(details)}", style)
        print_line(f"    {'; '.join(filter(None, [contents(sampled), role]))}", style)
    if survey.others:
        print_line()
        print_line("Other topics", "bold")
        for topic, description in itertools.islice(survey.others.items(), _MOST_OTHER_TOPICS):
            print_line(f"  {topic}: {description}")
        if len(survey.others) > _MOST_OTHER_TOPICS:
            print_line(f"  and {len(survey.others) - _MOST_OTHER_TOPICS} more")


def _show_findings(draft: Draft) -> None:
    for remedy in (Remedy.RIG, Remedy.READER, Remedy.REPLAY, Remedy.USER):
        if findings := [finding for finding in draft.findings if finding.remedy is remedy]:
            print_line()
            print_line(remedy.value, "bold green" if remedy is Remedy.RIG else "bold yellow")
            for finding in findings:
                print_line(f"  {finding.subject}: {finding.fault}")
                print_line(f"    {finding.advice}")


def _show_checks(source: Path, survey: Survey, rig: Rig, check_s: float) -> None:
    if survey.no_sensors_reason or min(check_s, survey.duration_s or 0) < _LEAST_CHECKED_S:
        return
    log = FindingLog()
    try:
        for scene in _scenes(source, None if survey.own_rig else rig, check_s):
            log.add(scene)
    except InputError as error:  # The rig is written, and is still of use.
        note(f"The checks stopped early: {error}")
    print_line()
    print_line(f"The daemon's checks, on the first {log.scene_count:,} scenes", "bold")
    for line in log.lines() or ["They found nothing."]:
        print_line(f"  {line}")


def _scenes(source: Path, rig: Rig | None, duration_s: float) -> Iterator[Scene]:
    logging.getLogger("masthead.client").setLevel(logging.ERROR)
    frames = open_recording(source, rig, duration_s=duration_s).takes
    if (first := next(frames, None)) is None:
        return
    with (
        own_daemon(None) as daemon,
        Client(daemon.address) as client,
        client.feed(first.rig, Source.REPLAY) as feeder,
        err.status("Checking each sensor against the world."),
    ):
        for recorded in itertools.takewhile(lambda each: each.rig == first.rig, itertools.chain([first], frames)):
            if scene := feeder.send(recorded.frame).scene:
                yield scene
