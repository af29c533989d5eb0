"""Every command's arguments. The work is in the module of the same name."""

import os
from importlib.metadata import version
from pathlib import Path
from typing import Annotated

import typer

from masthead.client import DEFAULT_ADDRESS
from masthead.messages import InputError

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)

_Model = Annotated[str, typer.Option(metavar="PATH|none", help="This version runs no model, so only `none`.")]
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
    picture: _Picture = None,
    out: _Out = None,
) -> None:
    """Start a daemon, feed it a simulated harbour, and show the tracks."""
    from masthead.cli.demo import run

    run(seconds, listen, server, picture, out)


@app.command()
def serve(
    listen: Annotated[str | None, typer.Option(metavar="HOST:PORT", show_default=DEFAULT_ADDRESS, help="gRPC.")] = None,
    metrics: Annotated[
        str | None, typer.Option(metavar="HOST:PORT|none", show_default="127.0.0.1:9464", help="Prometheus.")
    ] = None,
    config: Annotated[Path | None, typer.Option(metavar="FILE", help="Settings, as YAML.")] = None,
    model: _Model = "none",
    stop_with_stdin: Annotated[bool, typer.Option(hidden=True)] = False,
) -> None:
    """Run the daemon until it is interrupted."""
    from masthead.cli.serve import run

    _check_model(model)
    run(config, {"listen": listen, "metrics": metrics}, stop_with_stdin)


@app.command()
def replay(
    source: Annotated[
        Path, typer.Argument(help="A bag, MCAP file, data set's folder, scan, image, or folder of those.")
    ],
    rig: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Without it, one is made from the recording.")
    ] = None,
    server: _OwnOrOther = None,
    model: _Model = "none",
    out: _Out = None,
    picture: _Picture = None,
) -> None:
    """Feed a recording to a daemon, losing no frame, and sum up what it saw."""
    from masthead.cli.replay import run

    _check_model(model)
    run(source, rig, server, picture, out)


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
        typer.Argument(help="A labelled KITTI, SUSTechPOINTS or nuScenes folder. Without it, the simulator."),
    ] = None,
    frames: Annotated[int, typer.Option(min=1, max=100_000, help="Simulated frames, each from its own world.")] = 200,
    seed: Annotated[int | None, typer.Option(min=0, show_default="200000", help="The first world's.")] = None,
    plots: Annotated[Path | None, typer.Option(metavar="FILE", help="Draw the figures as a PNG.")] = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the figures as JSON.")] = None,
) -> None:
    """Score the LiDAR-camera detector, by range and by condition."""
    from masthead.cli.evaluate import run

    run(source, frames, seed, plots, out)


def _check_model(model: str) -> None:
    if model.lower() != "none":
        raise InputError("--model", "this version runs no model; leave it out, or pass `none`")
