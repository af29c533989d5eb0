"""Every command's arguments. The work is in the module of the same name."""

import os
from importlib.metadata import version
from pathlib import Path
from typing import Annotated

import typer

from masthead.client import DEFAULT_ADDRESS
from masthead.messages import InputError

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)

engines = typer.Typer(no_args_is_help=True, help="Build and check the model's engine on this machine.")
app.add_typer(engines, name="engines")

_Model = Annotated[
    str | None, typer.Option(metavar="PATH|none", show_default="the bundled one", help="A model bundle's folder.")
]
_Config = Annotated[Path | None, typer.Option(metavar="FILE", help="The daemon's settings, as YAML.")]
_Picture = Annotated[Path | None, typer.Option(metavar="FILE", help="Draw the last scene as a PNG.")]
_Out = Annotated[Path | None, typer.Option(metavar="FILE", help="Write one scene a line, as JSON.")]
_OwnOrOther = Annotated[str | None, typer.Option(metavar="HOST:PORT", help="Feed this daemon, not one of its own.")]


def _show_version(asked: bool) -> None:
    if asked:
        print(version("masthead"))
        raise typer.Exit


@app.callback()
def masthead(
    _: Annotated[bool, typer.Option("--version", callback=_show_version, help="Print the version.")] = False,
) -> None:
    """Perception for unmanned surface vessels: sensor frames in; detections, grid and tracks out."""
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")


@app.command()
def demo(
    seconds: Annotated[float, typer.Option(min=0.5, max=3600, help="Simulated time.")] = 15.0,
    listen: Annotated[
        str, typer.Option(metavar="HOST:PORT", help="For its own daemon. Port 0 is any.")
    ] = "127.0.0.1:0",
    server: _OwnOrOther = None,
    model: _Model = None,
    picture: _Picture = None,
    out: _Out = None,
) -> None:
    """Start a daemon, feed it a simulated harbour, and show the tracks."""
    from masthead.cli.demo import run

    run(seconds, listen, server, model, picture, out)


@app.command()
def serve(
    listen: Annotated[str | None, typer.Option(metavar="HOST:PORT", show_default=DEFAULT_ADDRESS, help="gRPC.")] = None,
    metrics: Annotated[
        str | None, typer.Option(metavar="HOST:PORT|none", show_default="127.0.0.1:9464", help="Prometheus.")
    ] = None,
    config: _Config = None,
    model: _Model = None,
    stop_with_stdin: Annotated[bool, typer.Option(hidden=True)] = False,
) -> None:
    """Run the daemon until it is interrupted."""
    from masthead.cli.serve import run

    run(config, {"listen": listen, "metrics": metrics, "model": model}, stop_with_stdin)


@app.command()
def replay(
    source: Annotated[
        Path, typer.Argument(help="A bag, MCAP file, data set's folder, scan, image, or folder of those.")
    ],
    rig: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Without it, one is made from the recording.")
    ] = None,
    server: _OwnOrOther = None,
    model: _Model = None,
    out: _Out = None,
    picture: _Picture = None,
) -> None:
    """Feed a recording to a daemon, losing no frame, and sum up what it saw."""
    from masthead.cli.replay import run

    run(source, rig, server, model, picture, out)


@app.command()
def watch(
    server: Annotated[str, typer.Option(metavar="HOST:PORT")] = DEFAULT_ADDRESS,
    once: Annotated[bool, typer.Option("--once", help="Print the latest scene and end.")] = False,
    json: Annotated[bool, typer.Option("--json", help="One scene a line, as JSON.")] = False,
) -> None:
    """Show a daemon's tracks as a live table."""
    from masthead.cli.watch import run

    run(server, once, json)


@app.command()
def evaluate(
    source: Annotated[
        Path | None,
        typer.Argument(help="A labelled KITTI, SUSTechPOINTS, nuScenes or Autoferry folder. Or else the simulator."),
    ] = None,
    tracks: Annotated[bool, typer.Option("--tracks", help="Score the tracker. Autoferry implies it.")] = False,
    frames: Annotated[
        int | None, typer.Option(min=1, max=100_000, show_default="200, or 900 for tracks", help="Simulated frames.")
    ] = None,
    seed: Annotated[int | None, typer.Option(min=0, show_default="one that no tuning used")] = None,
    config: Annotated[Path | None, typer.Option(metavar="FILE", help="For tracks: the daemon's settings.")] = None,
    model: _Model = None,
    plots: Annotated[Path | None, typer.Option(metavar="FILE", help="Draw the detector's figures as a PNG.")] = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the figures as JSON.")] = None,
) -> None:
    """Score the LiDAR-camera detector, by range and by condition, or the tracker."""
    from masthead.cli import evaluate, evaluate_tracks
    from masthead.evaluation.autoferry import find_scenarios

    if tracks or (source and find_scenarios(source)):
        _refuse_unused("for tracks", {"--plots": plots})
        evaluate_tracks.run(source, frames, seed, config, model, out)
    else:
        _refuse_unused("without --tracks", {"--config": config, "--model": model})
        evaluate.run(source, frames or 200, seed, plots, out)


@app.command()
def train(
    out: Annotated[Path, typer.Option(metavar="FOLDER", help="For the checkpoint, the curves and the bundle.")],
    data: Annotated[list[Path] | None, typer.Argument(help="Folders in WaterScenes' layout, or YOLO exports.")] = None,
    preset: Annotated[
        str, typer.Option(metavar="compact|paper|ran", help="`ran` is the tracker's association networks.")
    ] = "compact",
    steps: Annotated[
        int | None, typer.Option(min=1, max=10**7, show_default="10000, or 600 for ran", help="A stopped run goes on.")
    ] = None,
    batch: Annotated[int, typer.Option(min=2, max=1024, help="Crops a step, in each process.")] = 8,
    learning_rate: Annotated[float, typer.Option(min=1e-6, max=0.1)] = 0.002,
    simulated: Annotated[int, typer.Option(min=0, max=1500, help="Simulated frames to mix in.")] = 400,
    pretrained: Annotated[bool, typer.Option(help="Download ImageNet's weights for the compact backbone.")] = True,
    compiled: Annotated[bool, typer.Option("--compile", help="Faster steps, after minutes of compiling.")] = False,
    worlds: Annotated[int, typer.Option(min=1, max=1000, help="For ran: simulated roadsteads.")] = 3,
    model: Annotated[Path | None, typer.Option(metavar="PATH", help="For ran: whose appearance vectors.")] = None,
    seed: Annotated[int, typer.Option(min=0)] = 0,
) -> None:
    """Train the radar-vision network, and export it as a model bundle."""
    if preset.lower() == "ran":
        from masthead.cli import train_ran

        _refuse_unused("for ran, which learns from the simulator", {"data": data})
        train_ran.run(out, model, worlds, steps or 600, seed)
        return
    from masthead.cli.train import run

    _refuse_unused("but for ran", {"--model": model})
    recipe = {
        "steps": steps or 10_000,
        "batch": batch,
        "learning_rate": learning_rate,
        "seed": seed,
        "compiled": compiled,
    }
    run(data or [], out, preset.lower(), simulated, pretrained, recipe)


@engines.command()
def build(config: _Config = None, model: _Model = None) -> None:
    """Build the TensorRT engine afresh, so that the daemon starts at once."""
    from masthead.cli.engines import build

    build(config, model)


@engines.command()
def check(config: _Config = None, model: _Model = None) -> None:
    """Load the model as the daemon would, compare it with its reference, and time it."""
    from masthead.cli.engines import check

    check(config, model)


def _refuse_unused(when: str, options: dict[str, object]) -> None:
    for name, value in options.items():
        if value:
            raise InputError(name, f"it is not used {when}")
