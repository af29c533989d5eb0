"""`masthead inspect`."""

import itertools
import logging
import shlex
import sys
from collections.abc import Iterator
from pathlib import Path

from masthead.cli.finding_log import FindingLog
from masthead.cli.outputs import check_outputs
from masthead.cli.own_daemon import own_daemon
from masthead.cli.terminal import err, note, out, print_error
from masthead.client import Client
from masthead.messages import InputError, Rig, Scene, Source
from masthead.recordings import draft_rig, open_recording, rig_text, survey_recording
from masthead.recordings.inspection.draft import Draft, Remedy
from masthead.recordings.inspection.listing import contents
from masthead.recordings.inspection.survey import Survey
from masthead.viewer.table import printable

_MOST_OTHER_TOPICS = 40
_LEAST_CHECKED_S = 1.0


def run(source: Path, rig_path: Path | None, heights: list[str], force: bool, check_s: float) -> None:
    heights_m = dict(map(_height, heights))
    target = _target(source, rig_path, force)
    with err.status("Reading the recording."):
        survey = survey_recording(source)
        draft = draft_rig(survey, {} if survey.no_sensors_reason else heights_m)
    _show_streams(survey, draft)
    if not heights and sys.stdin.isatty() and err.is_terminal:
        draft = _ask_heights(survey, draft)
    _show_findings(draft)
    if not draft.used():
        raise InputError(
            str(source), f"no rig is written, since {survey.no_sensors_reason or 'none of its sensors can be used'}"
        )
    rig = draft.rig()  # validate first, so that no file is written that `replay` would reject
    with target.open("w" if force else "x", encoding="utf-8") as file:
        file.write(rig_text(draft))
    if not survey.no_sensors_reason and min(check_s, survey.duration_s or 0) >= _LEAST_CHECKED_S:
        _show_checks(source, None if survey.own_rig else rig, check_s)
    if target != (rig_path or Path("rig.yaml")):
        note("rig.yaml is there already, and is kept; --force replaces it.")
    _print(f"\nWrote {printable(str(target))}.")
    if survey.no_sensors_reason:
        note(f"The recording cannot be replayed: {survey.no_sensors_reason}")
    else:
        options = [] if survey.own_rig else ["--rig", str(target)]
        _print(printable(f"Next: {shlex.join(['masthead', 'replay', str(source), *options])}"))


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
    _print(printable(f"{survey.source}: {survey.form}{length}"), "bold")
    for text in survey.notes:
        note(text)
    if draft.entries:
        _print("\nSensors", "bold")
    for entry in draft.entries:
        sampled, style = entry.sampled, "dim" if entry.left_out else ""
        details = [entry.kind.value, f"{sampled.count:,} sample{'s' * (sampled.count != 1)}"]
        details += [f"{sampled.rate_hz:.1f} Hz"] if sampled.rate_hz else []
        details += [f"frame {sampled.stream.frame}"] if sampled.stream.frame else []
        role = f"left out: {entry.left_out}" if entry.left_out else f"in the rig as {entry.name}"
        _print(printable(f"  {entry.topic}: {', '.join(details)}"), style)
        _print(printable(f"    {'; '.join(filter(None, [contents(sampled), role]))}"), style)
    if survey.others:
        _print("\nOther topics", "bold")
        for topic, description in itertools.islice(survey.others.items(), _MOST_OTHER_TOPICS):
            _print(printable(f"  {topic}: {description}"))
        if len(survey.others) > _MOST_OTHER_TOPICS:
            _print(f"  and {len(survey.others) - _MOST_OTHER_TOPICS} more")


def _show_findings(draft: Draft) -> None:
    for remedy in (Remedy.RIG, Remedy.READER, Remedy.USER):
        if findings := [finding for finding in draft.findings if finding.remedy is remedy]:
            _print(f"\n{remedy.value}", "bold green" if remedy is Remedy.RIG else "bold yellow")
            for finding in findings:
                _print(printable(f"  {finding.subject}: {finding.fault}"))
                _print(printable(f"    {finding.advice}"))


def _show_checks(source: Path, rig: Rig | None, check_s: float) -> None:
    log = FindingLog()
    try:
        for scene in _scenes(source, rig, check_s):
            log.add(scene)
    except InputError as error:  # The rig is written, and is still of use.
        note(f"The checks stopped early: {error}")
    _print(f"\nThe daemon's checks, on the first {log.scene_count:,} scenes", "bold")
    for line in log.lines() or ["They found nothing."]:
        _print(f"  {line}")


def _scenes(source: Path, rig: Rig | None, duration_s: float) -> Iterator[Scene]:
    logging.getLogger("masthead.client").setLevel(logging.ERROR)
    takes = open_recording(source, rig, duration_s=duration_s).takes
    if (first := next(takes, None)) is None:
        return
    with (
        own_daemon(None) as daemon,
        Client(daemon.address) as client,
        client.feed(first.rig, Source.REPLAY) as feeder,
        err.status("Checking each sensor against the world."),
    ):
        for take in itertools.takewhile(lambda each: each.rig == first.rig, itertools.chain([first], takes)):
            if scene := feeder.send(take.frame).scene:
                yield scene


def _print(text: str, style: str = "") -> None:
    out.print(text, style=style, soft_wrap=True)
