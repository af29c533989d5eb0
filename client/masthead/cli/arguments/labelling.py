"""The commands that make training data from an owner's recordings."""

from pathlib import Path
from typing import Annotated

import typer

from masthead.cli.arguments.common import ConfigOption, ModelOption, StartOption


def pick(
    source: Annotated[Path, typer.Argument(help="A black box or a bag, with a camera, an IMU, and a LiDAR or radar.")],
    out: Annotated[Path, typer.Option(metavar="FOLDER", help="A new folder for the images.")],
    rig: Annotated[Path | None, typer.Option(metavar="FILE", help="For a bag. A black box has its own.")] = None,
    model: ModelOption = None,
    config: ConfigOption = None,
    count: Annotated[int, typer.Option(min=1, max=1000, help="The most images to learn from.")] = 100,
    start: StartOption = 0.0,
    duration: Annotated[
        float | None, typer.Option(metavar="SECONDS", show_default="to its end", help="Use this much of it.")
    ] = None,
) -> None:
    """Pick the images in which the model and the ranging sensors disagree most."""
    from masthead.cli.labelling import pick_frames
    from masthead.recordings.recording import TimeWindow

    pick_frames(source, out, rig, model, config, count, TimeWindow(start, duration))


def label(
    source: Annotated[Path, typer.Argument(metavar="IMAGES", help="A folder from `masthead pick`, or any images.")],
    out: Annotated[Path, typer.Option(metavar="FOLDER", help="The YOLO folder. Labels already in it are kept.")],
    teacher: Annotated[bool, typer.Option(help="Also use DETR and SAM 2.1, which are downloaded.")] = True,
    licence: Annotated[str, typer.Option(metavar="TEXT", help="The images' licence, for the bundle's terms.")] = "",
    every: Annotated[int, typer.Option(min=1, metavar="N", help="Label one image in this many.")] = 1,
) -> None:
    """Label images from the tracks, the map and pretrained models, for `masthead train`."""
    from masthead.cli.labelling import label_images

    label_images(source, out, licence, every, teacher)
