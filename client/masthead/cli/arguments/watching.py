"""Commands that read scenes."""

from typing import Annotated

import typer

from masthead.client import DEFAULT_ADDRESS


def watch(
    server: Annotated[str, typer.Option(metavar="HOST:PORT")] = DEFAULT_ADDRESS,
    once: Annotated[bool, typer.Option("--once", help="Print the latest scene and end.")] = False,
    json: Annotated[bool, typer.Option("--json", help="One scene a line, as JSON.")] = False,
) -> None:
    """Show a daemon's tracks as a live table."""
    from masthead.cli.watch import run

    run(server, once, json)
