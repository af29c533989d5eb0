"""Reads the image, mask and box files that the labelled formats share."""

from pathlib import Path

import numpy as np
from PIL import Image

from masthead.client.yaml_file import read_text
from masthead.geometry import Bytes, Floats
from masthead.messages import InputError

_ENOUGH_PX = 960, 540


def read_image(path: Path) -> Bytes:
    """Read an image as RGB, downscaled as far as it can be while staying larger than any preset's input."""
    try:
        with Image.open(path) as image:
            image.draft("RGB", _ENOUGH_PX)
            return np.asarray(image.convert("RGB").reduce(max(image.width // _ENOUGH_PX[0], 1)))
    except OSError:
        raise InputError(str(path), "this is not an image file, or it is cut short") from None


def read_mask(path: Path, size_px: tuple[int, int]) -> Bytes:
    """Read a mask's palette indices or grey levels, resized to `size_px`."""
    try:
        with Image.open(path) as image:
            if image.mode not in ("P", "L"):
                raise InputError(str(path), f"a mask must be a palette or grey image, not {image.mode}")
            return np.asarray(image.resize(size_px, Image.Resampling.NEAREST))
    except OSError:
        raise InputError(str(path), "the mask is missing, or is not an image file") from None


def read_boxes(path: Path, classes: tuple[str, ...]) -> list[tuple[str, Floats]]:
    """Read a YOLO label file as labels and box corners in shares of the image. A missing file means no objects."""
    boxes = []
    for number, line in enumerate(read_text(path).splitlines() if path.exists() else (), start=1):
        if not line.strip():
            continue
        try:
            index, x, y, width, height = map(float, line.split())
        except ValueError:
            raise InputError(f"{path}, line {number}", "expected five numbers: class, x, y, width, height") from None
        if index not in range(len(classes)):
            raise InputError(f"{path}, line {number}", f"class {index:g} is not one of 0 to {len(classes) - 1}")
        if not all(0 <= share <= 1.01 for share in (x, y, width, height)):
            raise InputError(f"{path}, line {number}", "x, y, width and height must be shares of the image, 0 to 1")
        if width and height:
            corners = np.array([x - width / 2, y - height / 2, x + width / 2, y + height / 2])
            boxes.append((classes[int(index)], corners.clip(0, 1)))
    return boxes
