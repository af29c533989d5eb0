"""Labelled images to train on."""

import os
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from masthead.engines.cores import usable_cores
from masthead.messages import InputError
from masthead.training.data.example import Entry, Example, Source
from masthead.training.data.generated import open_generated
from masthead.training.data.simulated import open_simulated
from masthead.training.data.waterscenes import open_waterscenes
from masthead.training.data.yolo_folder import open_yolo_folder

_MAX_KEPT_IN_MEMORY = 1500  # about 2 MB each


def open_sources(folders: list[Path], simulated: int, generated: int = 0) -> list[Source]:
    """Open the folders, and render that many simulated and generated frames."""
    sources = [_cached(_open_folder(folder)) for folder in folders]
    sources += [_rendered(source) for source in (open_simulated(simulated), open_generated(generated)) if source.train]
    if not sources:
        raise InputError("data", "there is nothing to train on: name a folder, or ask for simulated frames")
    return sources


def _cached(source: Source) -> Source:
    if len(source.train) > _MAX_KEPT_IN_MEMORY:
        return source
    return replace(source, train=[Entry(entry.labels, cache(entry.load)) for entry in source.train])


def _rendered(source: Source) -> Source:
    """Render every frame now, on this process's share of the cores. Otherwise each loader's worker would repeat it."""
    examples = [source.train[0].load()]  # compiles the kernels once
    cores = max(len(usable_cores()) // int(os.environ.get("LOCAL_WORLD_SIZE", "1")), 1)
    with ProcessPoolExecutor(min(cores, len(source.train))) as pool:
        examples += pool.map(_load, source.train[1:], chunksize=8)
    entries = [Entry(tuple(obj.label for obj in example.objects), partial(_same, example)) for example in examples]
    return replace(source, train=entries)


def _load(entry: Entry) -> Example:
    return entry.load()


def _same(example: Example) -> Example:
    return example


def _open_folder(folder: Path) -> Source:
    if (folder / "detection" / "yolo").is_dir():
        source = open_waterscenes(folder)
    elif (folder / "data.yaml").is_file() or (folder / "classes.txt").is_file():
        source = open_yolo_folder(folder)
    else:
        raise InputError(
            str(folder),
            "it has neither WaterScenes' detection/yolo folder nor a YOLO export's data.yaml or classes.txt",
        )
    if not source.train:
        raise InputError(str(folder), "it has no images to train on")
    return source
