"""Arguments of `masthead calibrate`."""

from pathlib import Path
from typing import Annotated

import typer

from masthead.cli.arguments.common import refuse_unused


def calibrate(
    folder: Annotated[Path, typer.Argument(help="Holds an image and a scan for each pose of the chessboard.")],
    corners: Annotated[str | None, typer.Option(metavar="5x7", help="Inner corners each way.")] = None,
    square_mm: Annotated[float | None, typer.Option(metavar="MM", help="The side of one square.")] = None,
    lens: Annotated[
        str | None,
        typer.Option(metavar="FILE", show_default="the rig's, or the folder's", help="The camera's intrinsics."),
    ] = None,
    rig: Annotated[Path | None, typer.Option(metavar="FILE", help="Says where the LiDAR is on the boat.")] = None,
    camera: Annotated[str | None, typer.Option(metavar="NAME", help="Which camera of the rig, or a new one.")] = None,
    lidar: Annotated[str | None, typer.Option(metavar="NAME", help="Which LiDAR of the rig.")] = None,
    region: Annotated[
        str | None,
        typer.Option(metavar="X0,X1,Y0,Y1,Z0,Z1", help="Roughly where the board stood: metres, in the scan's axes."),
    ] = None,
    images: Annotated[str | None, typer.Option(metavar="PATTERN", help="Which images, such as 'left/*.png'.")] = None,
    scans: Annotated[str | None, typer.Option(metavar="PATTERN", help="Which scans, such as 'pcd/*.pcd'.")] = None,
    picture: Annotated[Path | None, typer.Option(metavar="FILE", help="Draw the scans on the images, as PNG.")] = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the result as JSON.")] = None,
) -> None:
    """Find where a camera is from a LiDAR, with a chessboard, and print the rig's lines."""
    from masthead.cli.calibrate import Request, run

    if rig is None:
        refuse_unused("without --rig", {"--lidar": lidar})
    run(Request(folder, corners, square_mm, lens, rig, camera, lidar, region, images, scans), picture, out)
