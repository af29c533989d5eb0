"""Arguments of the commands that measure accuracy and speed."""

from pathlib import Path
from typing import Annotated

import typer

from masthead.cli.arguments.common import (
    ConfigOption,
    ModelOption,
    refuse_unused,
)

_FaultOption = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME", help="Let sensors fail: fog, mounting, imu-clock and others, or all. Repeat for more."
    ),
]


def evaluate(
    source: Annotated[
        Path | None,
        typer.Argument(help="A labelled KITTI, SUSTechPOINTS, nuScenes or Autoferry folder. Or else the simulator."),
    ] = None,
    tracks: Annotated[bool, typer.Option("--tracks", help="Score the tracker. Autoferry implies it.")] = False,
    frames: Annotated[
        int | None, typer.Option(min=1, max=100_000, show_default="200, or 900 for tracks", help="Simulated frames.")
    ] = None,
    fault: _FaultOption = None,
    runs: Annotated[int | None, typer.Option(min=1, max=100_000, show_default="50", help="With --fault.")] = None,
    seed: Annotated[int | None, typer.Option(min=0, show_default="one that no tuning used")] = None,
    config: Annotated[Path | None, typer.Option(metavar="FILE", help="For tracks: the daemon's settings.")] = None,
    model: ModelOption = None,
    plots: Annotated[Path | None, typer.Option(metavar="FILE", help="Draw the detector's figures as a PNG.")] = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the figures as JSON.")] = None,
) -> None:
    """Score the LiDAR-camera detector, by range and by condition, or the tracker, or the checks on sensors."""
    from masthead.cli import evaluate, evaluate_faults, evaluate_tracks
    from masthead.evaluation.autoferry import find_scenarios

    if fault:
        others = {"SOURCE": source, "--tracks": tracks or None, "--frames": frames, "--plots": plots}
        refuse_unused("with --fault", {**others, "--config": config, "--model": model})
        evaluate_faults.run(fault, runs or 50, seed, out)
        return
    refuse_unused("without --fault", {"--runs": runs})
    if tracks or (source and find_scenarios(source)):
        refuse_unused("for tracks", {"--plots": plots})
        evaluate_tracks.run(source, frames, seed, config, model, out)
    else:
        refuse_unused("without --tracks", {"--config": config, "--model": model})
        evaluate.run(source, frames or 200, seed, plots, out)


def trial(
    runs: Annotated[int, typer.Option(min=1, max=100_000, help="How many missions to sail.")] = 16,
    mission: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            show_default="all",
            help="berth, channel, high-bridge, low-bridge, crossing, alongside, marina or open-water.",
        ),
    ] = None,
    rig: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME", show_default="five LiDARs, and camera+radar", help="A LiDAR's model, or camera+radar."
        ),
    ] = None,
    height: Annotated[
        list[float] | None, typer.Option(min=0.3, max=2.5, show_default="0.6 and 1.8", help="Of the LiDAR, in metres.")
    ] = None,
    speed: Annotated[
        list[float] | None, typer.Option(min=0.5, max=10, show_default="2 and 5", help="In metres a second.")
    ] = None,
    fault: _FaultOption = None,
    seed: Annotated[int | None, typer.Option(min=0, show_default="one that no tuning used")] = None,
    config: ConfigOption = None,
    model: ModelOption = None,
    out: Annotated[Path, typer.Option(metavar="FOLDER", help="For the pictures and runs.json.")] = Path("trial"),
) -> None:
    """Sail simulated missions, steered by a daemon's scenes. Repeat an option to give several values."""
    from masthead.cli.trial import run

    if not run(runs, mission or [], rig or [], height or [], speed or [], fault or [], seed, config, model, out):
        raise typer.Exit(1)


def bench(
    frames: Annotated[int, typer.Option(min=10, max=100_000, help="How many to time.")] = 200,
    config: ConfigOption = None,
    model: ModelOption = None,
    json: Annotated[bool, typer.Option("--json", help="Print JSON, not a table.")] = False,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the figures as JSON too.")] = None,
) -> None:
    """Time a daemon on this machine, on full-sized simulated frames."""
    from masthead.cli.bench import run

    run(frames, config, model, json, out)
