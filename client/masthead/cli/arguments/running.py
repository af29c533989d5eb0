"""Commands that run a daemon, or set one up."""

from typing import Annotated

import typer

from masthead.cli.arguments.common import ConfigOption, ModelOption, OutOption, PictureOption, ServerToFeedOption
from masthead.client import DEFAULT_ADDRESS


def demo(
    seconds: Annotated[float, typer.Option(min=0.5, max=3600, help="Simulated time.")] = 15.0,
    listen: Annotated[
        str, typer.Option(metavar="HOST:PORT", help="For its own daemon. Port 0 is any.")
    ] = "127.0.0.1:0",
    server: ServerToFeedOption = None,
    model: ModelOption = None,
    picture: PictureOption = None,
    out: OutOption = None,
) -> None:
    """Start a daemon, feed it a simulated harbour, and show the tracks."""
    from masthead.cli.demo import run

    run(seconds, listen, server, model, picture, out)


def serve(
    listen: Annotated[str | None, typer.Option(metavar="HOST:PORT", show_default=DEFAULT_ADDRESS, help="gRPC.")] = None,
    metrics: Annotated[
        str | None, typer.Option(metavar="HOST:PORT|none", show_default="127.0.0.1:9464", help="Prometheus.")
    ] = None,
    config: ConfigOption = None,
    model: ModelOption = None,
    stop_with_stdin: Annotated[bool, typer.Option(hidden=True)] = False,
) -> None:
    """Run the daemon until it is interrupted."""
    from masthead.cli.serve import run

    run(config, {"listen": listen, "metrics": metrics, "model": model}, stop_with_stdin)


def build(config: ConfigOption = None, model: ModelOption = None) -> None:
    """Build the TensorRT engine afresh, so that the daemon starts at once."""
    from masthead.cli.engines import build

    build(config, model)


def check(config: ConfigOption = None, model: ModelOption = None) -> None:
    """Load the model as the daemon would, compare it with its reference, and time it."""
    from masthead.cli.engines import check

    check(config, model)
