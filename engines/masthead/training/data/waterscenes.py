"""The WaterScenes layout, with its boxes and masks."""

from functools import partial
from pathlib import Path, PureWindowsPath

import numpy as np

from masthead.client.yaml_file import read_text
from masthead.engines.depth import range_times_drop
from masthead.engines.inputs import returns_in_image
from masthead.geometry import Floats, Lens
from masthead.messages import InputError
from masthead.recordings.loose_files import IMAGE_SUFFIXES, files_in
from masthead.recordings.waterscenes import read_radar
from masthead.training.data.example import OBSTACLE, OTHER, UNKNOWN, WATER, Entry, Example, LabelledObject, Source
from masthead.training.data.files import read_boxes, read_image, read_mask
from masthead.training.data.water_plane import label_depth

CLASSES = ("pier", "buoy", "sailor", "ship", "boat", "vessel", "kayak")
_SURFACE_OF_INDEX = np.array([OTHER, *[OBSTACLE] * len(CLASSES), WATER, *[UNKNOWN] * (254 - len(CLASSES))], np.uint8)


def open_waterscenes(folder: Path) -> Source:
    """Open a WaterScenes folder.

    train.txt and val.txt list the frames of each split. Without train.txt, all frames that no other split lists are
    trained on.
    """
    images = {path.stem: path for path in files_in(folder / "image", IMAGE_SUFFIXES)}
    validation, test = (_listed(folder / f"{split}.txt", images) for split in ("val", "test"))
    train = _listed(folder / "train.txt", images) or sorted(images.keys() - {*validation, *test})

    def entry(name: str) -> Entry:
        boxes = read_boxes(folder / "detection" / "yolo" / f"{name}.txt", CLASSES)
        return Entry(tuple(label for label, _ in boxes), partial(_load, folder, images[name], boxes))

    return Source("WaterScenes", CLASSES, [*map(entry, train)], [*map(entry, validation)], "CC-BY-NC-SA-4.0")


def _listed(path: Path, images: dict[str, Path]) -> list[str]:
    """Read a split file, in which each line is a frame's ID or a path to its image."""
    names = []
    for line in filter(None, map(str.strip, read_text(path).splitlines() if path.exists() else ())):
        names.append(line if line in images else PureWindowsPath(line).stem)
        if names[-1] not in images:
            raise InputError(str(path), f"the folder `image` has no image for {line[:64]!r}")
    return names


def _load(folder: Path, image: Path, boxes: list[tuple[str, Floats]]) -> Example:
    rgb = read_image(image)
    size_px = rgb.shape[1], rgb.shape[0]
    indices = read_mask(folder / "semantic" / "SegmentationClass" / f"{image.stem}.png", size_px)
    objects = [
        LabelledObject.of(label, f"{image.name} {number}", box * (size_px * 2), indices == 1 + CLASSES.index(label))
        for number, (label, box) in enumerate(boxes)
    ]
    rig, scan = read_radar(folder, image)
    body_from_camera = rig.sensors["camera"].body_from_sensor
    points_m = (body_from_camera.inverse() @ rig.sensors["radar"].body_from_sensor).apply(scan.xyz_m)
    returns = returns_with_drop(points_m, rig.sensors["camera"].lens_for(*size_px), body_from_camera.translation_m[2])
    example = Example(rgb, _SURFACE_OF_INDEX[indices], objects, returns)
    label_depth(example)
    return example


def returns_with_drop(points_m: Floats, lens: Lens, height_m: float) -> Floats:
    returns = returns_in_image(points_m, lens)
    pixels = returns[:, :2] - 0.5
    return np.column_stack([returns, range_times_drop(lens, pixels, lens.unproject(pixels), height_m) / returns[:, 2]])
