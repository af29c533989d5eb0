"""`masthead calibrate`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from masthead.calibration import Board, Calibration, CalibrationError, ImageScanPair, Region, calibrate, inputs
from masthead.calibration.mounting import Mounting, lens_keys, rig_lines
from masthead.calibration.overlay import draw_overlay, poses_to_draw
from masthead.calibration.pairing import Pair, pair_files
from masthead.calibration.report import as_dict
from masthead.cli.outputs import check_outputs, write_json
from masthead.cli.terminal import err, note, table_of_figures, with_progress
from masthead.client import load_rig
from masthead.client.text import printable
from masthead.client.yaml_file import read_yaml
from masthead.geometry import Lens
from masthead.messages import InputError, SensorKind
from masthead.recordings.clouds import scan_from_cloud
from masthead.recordings.recording import stamp_from_name
from masthead.recordings.scan_files import SCAN_SUFFIXES, read_cloud


@dataclass(frozen=True)
class Request:
    folder: Path
    corners: str | None
    square_mm: float | None
    lens: str | None
    rig: Path | None
    camera: str | None
    lidar: str | None
    region: str | None
    images: str | None
    scans: str | None


def run(request: Request, picture: Path | None, out_path: Path | None) -> None:
    if not request.folder.is_dir():
        raise InputError(str(request.folder), "this is not a folder; name the one that holds the images and scans")
    region = None if request.region is None else Region.parse(request.region)
    mounting = Mounting(request.camera or "camera")
    if request.rig:
        mounting = Mounting.from_rig(load_rig(request.rig), request.camera, request.lidar)
        if mounting.camera is None:
            note(f"The rig has no camera {mounting.camera_name!r}, so the lines will be for a new one.")
    images = _files(request.folder, request.images, "--images", inputs.IMAGE_SUFFIXES)
    scans = _files(request.folder, request.scans, "--scans", SCAN_SUFFIXES)
    pairs, notes = pair_files(images, scans, stamp_from_name)
    for text in notes:
        note(text)
    board = _board(request)
    lens, lens_name = _lens(request, mounting)
    # Only paired images count as inputs, because an earlier run's overlay may be among the others.
    read = [*(pair.image for pair in pairs), *scans, request.rig, request.folder / "params.yaml"]
    read += [inputs.split_lens_name(name)[0] for name in (lens_name, _rigs_lens_name(request, mounting)) if name]
    check_outputs({"--picture": picture, "--out": out_path}, read)
    if picture and picture.suffix.lower() != ".png":
        raise InputError("--picture", f"it is drawn as PNG, so end its name in .png, not {picture.suffix!r}")

    try:
        shots = with_progress(map(_read, pairs), "Finding the board", len(pairs))
        calibration = calibrate(shots, lens, board, region)
    except CalibrationError as error:
        _print_rejected(error.rejected)
        raise

    keys = {**mounting.keys(calibration.camera_from_lidar), **lens_keys(lens, lens_name, request.rig)}
    warnings = [*calibration.warnings, *mounting.warnings(calibration.camera_from_lidar)]
    _print_fit(calibration)
    print(rig_lines(mounting.camera_name, keys), end="", flush=True)
    for warning in warnings:
        note(f"warning: {warning}")
    if out_path:
        content = {"sensors": {mounting.camera_name: keys}, "warnings": warnings, **as_dict(calibration, pairs)}
        write_json(out_path, content)
    if picture:
        by_name = {pair.name: pair for pair in pairs}
        drawn = (_read(by_name[name]) for name in poses_to_draw(calibration))
        picture.write_bytes(draw_overlay(calibration, drawn, lens))


def _files(folder: Path, chosen: str | None, option: str, suffixes: Sequence[str]) -> list[Path]:
    if found := inputs.find_files(folder, chosen, suffixes):
        return found
    kinds = f"no {option[2:]} ({', '.join(suffixes)})"
    if chosen is None:
        raise InputError(str(folder), f"there are {kinds} in it or just below it; say where with {option}")
    raise InputError(option, f"{chosen} names {kinds}, from {folder} or from here")


def _board(request: Request) -> Board:
    if request.corners is not None and request.square_mm is not None:
        return Board.parse(request.corners, request.square_mm)
    described = inputs.board_in(request.folder / "params.yaml")
    if described is None:
        raise InputError("the board", "give its inner corners and a square's side, as in --corners 5x7 --square-mm 95")
    corners = described[0] if request.corners is None else request.corners
    square_mm = described[1] if request.square_mm is None else request.square_mm
    note(f"Going by params.yaml where no option says otherwise: {corners} inner corners, {square_mm:g} mm squares.")
    return Board.parse(corners, square_mm)


def _lens(request: Request, mounting: Mounting) -> tuple[Lens, str | None]:
    """The lens, and the name of its file if it has one."""
    if request.lens is not None:
        return inputs.read_lens(request.lens), request.lens
    if mounting.camera is not None and mounting.camera.lens is not None:
        return mounting.camera.lens, _rigs_lens_name(request, mounting)
    found = inputs.lens_files_in(request.folder)
    if len(found) > 1:
        raise InputError("--lens", f"say which of {', '.join(map(str, found))} is this camera's")
    if not found:
        raise InputError("--lens", "name the camera's ROS, Kalibr or OpenCV calibration; a fov_deg is too rough")
    note(f"Using the lens in {found[0]}.")
    return inputs.read_lens(str(found[0])), str(found[0])


def _rigs_lens_name(request: Request, mounting: Mounting) -> str | None:
    if request.rig is None:
        return None
    name = read_yaml(request.rig)["sensors"].get(mounting.camera_name, {}).get("calibration")
    return None if name is None else str(request.rig.parent / Path(name).expanduser())


def _read(pair: Pair) -> ImageScanPair:
    cloud = read_cloud(pair.scan)
    try:
        scan = scan_from_cloud(cloud, SensorKind.LIDAR, "lidar", 0)
    except InputError as error:
        raise InputError(str(pair.scan), error.cause) from None
    return ImageScanPair(pair.name, inputs.read_grey(pair.image), scan.xyz_m)


def _print_rejected(rejected: Mapping[str, str]) -> None:
    for name, reason in rejected.items():
        note(f"Rejected {name}: {reason}")


def _print_fit(calibration: Calibration) -> None:
    headings = "Range m", "Points", "Corners px", "Offset mm", "Tilt deg", "Edges mm", "RMS mm"
    table = table_of_figures("Pose", headings)
    for name, observation in calibration.used.items():
        residual = calibration.residuals[name]
        found = f"{np.linalg.norm(observation.scan.centre_m):.1f}", str(len(observation.scan.points_m))
        edges = "-" if residual.edge_m is None else f"{residual.edge_m * 1000:.1f}"
        errors = f"{residual.offset_m * 1000:+.1f}", f"{residual.tilt_deg:.2f}", edges, f"{residual.rms_m * 1000:.1f}"
        table.add_row(printable(name), *found, f"{observation.image.rms_px:.2f}", *errors)
    err.print(table)
    _print_rejected(calibration.rejected)
    position = ", ".join(f"{sigma_m * 1000:.0f}" for sigma_m in calibration.position_sigma_m)
    rpy = ", ".join(f"{sigma_deg:.2f}" for sigma_deg in calibration.rpy_sigma_deg)
    err.print(
        f"\nUsed {len(calibration.used)} of {len(calibration.used) + len(calibration.rejected)} poses. The LiDAR "
        f"measures the squares at {calibration.square_m * 1000:.1f} mm, give or take "
        f"{calibration.square_sigma_m * 1000:.1f}.\n"
        f"One standard deviation: {position} mm forward, left, up; {rpy} degrees of roll, pitch, yaw.\n"
        "\nFor the rig, under `sensors:`",
        soft_wrap=True,
    )
