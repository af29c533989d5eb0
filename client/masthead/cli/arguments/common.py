"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from masthead.messages import InputError

ModelOption = Annotated[
    str | None,
    typer.Option(
        metavar="PATH|none", show_default="compact", help="A model bundle's folder, `compact` or `commercial`."
    ),
]
ConfigOption = Annotated[Path | None, typer.Option(metavar="FILE", help="The daemon's settings, as YAML.")]
PictureOption = Annotated[Path | None, typer.Option(metavar="FILE", help="Draw the last scene as a PNG.")]
OutOption = Annotated[Path | None, typer.Option(metavar="FILE", help="Write one scene a line, as JSON.")]
ServerToFeedOption = Annotated[
    str | None, typer.Option(metavar="HOST:PORT", help="Feed this daemon, not one of its own.")
]
StartOption = Annotated[float, typer.Option(metavar="SECONDS", help="Begin this far into the recording.")]
CertsOption = Annotated[
    Path | None, typer.Option(metavar="FOLDER", help="This client's folder from `masthead certs`, for mutual TLS.")
]


def refuse_unused(when: str, options: dict[str, object]) -> None:
    for name, value in options.items():
        if value:
            raise InputError(name, f"it is not used {when}")
