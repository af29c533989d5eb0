"""Commands that read scenes."""

from typing import Annotated

import typer

from masthead.cli.arguments.common import CertsOption
from masthead.client import DEFAULT_ADDRESS

RateOption = Annotated[float | None, typer.Option(min=0.01, max=1000, metavar="HZ", help="The most scenes a second.")]
BudgetOption = Annotated[
    float | None,
    typer.Option(
        min=2, max=1e6, metavar="KBIT/S", help="The link's speed. Scenes are cut to fit, at 1 Hz unless --rate."
    ),
]


def watch(
    server: Annotated[str, typer.Option(metavar="HOST:PORT")] = DEFAULT_ADDRESS,
    certs: CertsOption = None,
    once: Annotated[bool, typer.Option("--once", help="Print the latest scene and end.")] = False,
    json: Annotated[bool, typer.Option("--json", help="One scene a line, as JSON.")] = False,
    rate: RateOption = None,
    kbps: BudgetOption = None,
    layers: Annotated[
        str | None,
        typer.Option(metavar="LIST", help="For --json: of detections, tracks, grid, camera, thumbnail, reasons."),
    ] = None,
) -> None:
    """Show a daemon's tracks as a live table."""
    from masthead.cli.watch import run

    run(server, certs, once, json, layers, rate, kbps)


def view(
    server: Annotated[str, typer.Option(metavar="HOST:PORT")] = DEFAULT_ADDRESS,
    certs: CertsOption = None,
    port: Annotated[int, typer.Option(min=0, max=65535, help="Of the page, on 127.0.0.1. 0 is any.")] = 8080,
    rate: RateOption = None,
    kbps: BudgetOption = None,
) -> None:
    """Show a daemon's chart, tracks, camera and health in a browser."""
    from masthead.cli.view import run

    run(server, certs, port, rate, kbps)
