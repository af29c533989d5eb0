"""Commands that read a recording."""

from pathlib import Path
from typing import Annotated

import typer

from masthead.cli.arguments.common import (
    ModelOption,
    OutOption,
    PictureOption,
    ServerToFeedOption,
)


def replay(
    source: Annotated[
        Path, typer.Argument(help="A bag, MCAP file, data set's folder, scan, image, or folder of those.")
    ],
    rig: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Without it, one is made from the recording.")
    ] = None,
    server: ServerToFeedOption = None,
    model: ModelOption = None,
    out: OutOption = None,
    picture: PictureOption = None,
) -> None:
    """Feed a recording to a daemon, losing no frame, and sum up what it saw."""
    from masthead.cli.replay import run

    run(source, rig, server, model, picture, out)
