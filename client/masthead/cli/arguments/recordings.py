"""Commands that read a recording."""

from pathlib import Path
from typing import Annotated

import typer

from masthead.cli.arguments.common import (
    CertsOption,
    ConfigOption,
    ModelOption,
    OutOption,
    PictureOption,
    ServerToFeedOption,
    StartOption,
)

_Source = Annotated[Path, typer.Argument(help="A bag, MCAP file, data set's folder, scan, image, or folder of those.")]


def replay(
    source: _Source,
    rig: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Without it, the one that `inspect` would write.")
    ] = None,
    server: ServerToFeedOption = None,
    certs: CertsOption = None,
    model: ModelOption = None,
    config: ConfigOption = None,
    out: OutOption = None,
    picture: PictureOption = None,
    rate: Annotated[
        float | None,
        typer.Option(metavar="TIMES", show_default="as fast as it can", help="Play at this many times real time."),
    ] = None,
    start: StartOption = 0.0,
    duration: Annotated[
        float | None, typer.Option(metavar="SECONDS", show_default="to its end", help="Play this much of it.")
    ] = None,
) -> None:
    """Feed a recording to a daemon, losing no frame, and sum up what it saw."""
    from masthead.cli.replay import run

    run(
        source,
        rig,
        server,
        model,
        picture,
        out,
        certs=certs,
        config=config,
        rate=rate,
        start_s=start,
        duration_s=duration,
    )


def inspect(
    source: Annotated[
        str, typer.Argument(help="A recording, as for `replay`. Or ros2, to listen to the live ROS 2 graph.")
    ],
    height: Annotated[
        list[str] | None,
        typer.Option(
            metavar="[NAME=]METRES",
            help="A sensor's height above calm water; with no name, the first LiDAR's, or else camera's or radar's. "
            "Repeat it for sensors that tf does not join. A terminal asks, if it is left out.",
        ),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", show_default="rig.yaml", help="Where to write the rig.")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace that file if it is there.")] = False,
    check_seconds: Annotated[
        float, typer.Option(min=0, max=1e6, help="Run the daemon's checks on this much of it. 0 leaves them out.")
    ] = 60.0,
    listen_seconds: Annotated[
        float, typer.Option(min=1, max=600, help="With ros2: listen for this long, or until 1 GiB has come.")
    ] = 20.0,
) -> None:
    """List the sensors of a recording or a ROS 2 graph, name their faults, and write a rig."""
    from masthead.cli.inspect import run, run_on_ros2

    if source == "ros2":  # A folder of that name is ./ros2.
        run_on_ros2(listen_seconds, out, height or [], force, check_seconds)
    else:
        run(Path(source), out, height or [], force, check_seconds)
