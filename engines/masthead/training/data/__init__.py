"""Labelled images to train on."""

from dataclasses import replace
from functools import cache
from pathlib import Path

from masthead.messages import InputError
from masthead.training.data.example import Entry, Source
from masthead.training.data.simulated import open_simulated
from masthead.training.data.waterscenes import open_waterscenes
from masthead.training.data.yolo_folder import open_yolo_folder

_MAX_KEPT_IN_MEMORY = 1500  # about 2 MB each


def open_sources(folders: list[Path], simulated: int) -> list[Source]:
    sources = [*map(_open_folder, folders), *([open_simulated(simulated)] if simulated else [])]
    if not sources:
        raise InputError("data", "there is nothing to train on: name a folder, or ask for simulated frames")
    return [
        replace(source, train=[Entry(entry.labels, cache(entry.load)) for entry in source.train])
        if len(source.train) <= _MAX_KEPT_IN_MEMORY
        else source
        for source in sources
    ]


def _open_folder(folder: Path) -> Source:
    if (folder / "detection" / "yolo").is_dir():
        source = open_waterscenes(folder)
    elif (folder / "data.yaml").is_file():
        source = open_yolo_folder(folder)
    else:
        raise InputError(str(folder), "it has neither WaterScenes' detection/yolo folder nor a YOLO export's data.yaml")
    if not source.train:
        raise InputError(str(folder), "it has no images to train on")
    return source
