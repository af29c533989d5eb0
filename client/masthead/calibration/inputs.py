"""Reads the images, the lens and the board's description from disk."""

import glob
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from masthead.calibration.board import Board
from masthead.client.calibration_file import lens_from_matrix, load_lens
from masthead.client.yaml_file import read_yaml
from masthead.geometry import Bytes, Lens
from masthead.messages import InputError, limits

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".pgm", ".ppm")
_YAML_SUFFIXES = (".yaml", ".yml")


def find_files(folder: Path, chosen: str | None, suffixes: Sequence[str]) -> list[Path]:
    """Find files with these suffixes in `folder` and its direct subfolders, or where `chosen` says.

    `chosen` is a folder or a glob pattern, relative to `folder` or to the working directory.
    """
    if chosen is None:
        found = [*folder.glob("[!.]*"), *folder.glob("[!.]*/[!.]*")]
    else:
        found = []
        for root in (folder, Path()):
            pattern = Path(chosen).expanduser()
            if (root / pattern).is_dir():
                found = found or [*(root / pattern).glob("[!.]*")]
            else:  # Path.glob takes no absolute pattern
                found = found or [root / name for name in glob.glob(str(pattern), root_dir=root)]  # noqa: PTH207
    files = (path for path in found if path.suffix.lower() in suffixes and path.is_file())
    return sorted(files, key=lambda path: (path.parent, len(path.name), path.name))


def read_grey(path: Path) -> Bytes:
    """Read an image as 8-bit grey. Raises InputError.

    EXIF rotation is not applied, because the lens was calibrated in the sensor's own orientation.
    """
    try:
        with Image.open(path) as image:
            if image.width * image.height > limits.MAX_IMAGE_PIXELS:
                raise ValueError(f"it is over the limit of {limits.MAX_IMAGE_PIXELS} pixels")
            if image.mode[0] not in "IF":
                return np.array(image.convert("L"))
            deep = np.asarray(image, np.float32)
            return np.asarray(np.clip(deep * (255 / max(deep.max(), 1e-9)), 0, 255), np.uint8)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(str(path), f"cannot read it as an image: {error}") from None


def read_lens(name: str) -> Lens:
    """Read any file that a rig's `calibration` accepts, or one with plain K, D, width and height. Raises InputError."""
    path, camera = split_lens_name(name)
    try:
        return load_lens(path, camera)
    except InputError as refusal:
        try:
            keys = {str(key).lower(): value for key, value in read_yaml(path).items()}
            size_px, k, d, model = (keys["width"], keys["height"]), keys["k"], keys["d"], keys["distortion_model"]
        except (InputError, KeyError):
            raise refusal from None
    try:
        return lens_from_matrix(*size_px, k, {"non-fisheye": "plumb_bob"}.get(model, str(model)), d)
    except (ValueError, TypeError, KeyError) as error:
        raise InputError(str(path), str(error)) from None


def split_lens_name(name: str) -> tuple[Path, str]:
    """Split a name such as `chain.yaml#cam1` into the file and the camera."""
    file, _, camera = (name, "", "") if Path(name).is_file() or "#" not in name else name.rpartition("#")
    return Path(file).expanduser(), camera


def lens_files_in(folder: Path) -> list[Path]:
    found = []
    for path in find_files(folder, None, _YAML_SUFFIXES):
        try:
            read_lens(str(path))
        except InputError:
            continue
        found.append(path)
    return found


def board_in(path: Path) -> tuple[str, float] | None:
    """Read the corner counts and square size (mm) from the params.yaml of ACFR's cam_lidar_calibration."""
    try:
        keys = read_yaml(path)["chessboard"]
        board = Board(keys["pattern_size"]["width"], keys["pattern_size"]["height"], keys["square_length"] / 1000)
    except (InputError, KeyError, TypeError):
        return None
    return f"{board.columns}x{board.rows}", float(keys["square_length"])
