"""Writes labelled images as a YOLO folder that `masthead train`, CVAT and Label Studio open."""

from collections.abc import Iterable
from pathlib import Path

import yaml
from PIL import Image

from masthead.client.yaml_file import read_yaml
from masthead.engines.licences import joined_licences
from masthead.geometry import Bytes
from masthead.labelling.evidence import jpeg
from masthead.labelling.labels import Labels
from masthead.messages import InputError
from masthead.recordings.yolo_names import class_names

_MARK = "model-labelled"


class YoloExport:
    """A folder that may hold an earlier run's labels. Those are never replaced, since a person may have edited them."""

    def __init__(self, folder: Path, classes: Iterable[str], licences: Iterable[str], labellers: str) -> None:
        self._folder, settings = folder, folder / "data.yaml"
        earlier = read_yaml(settings) if settings.exists() else {}
        if folder.exists() and any(folder.iterdir()) and not str(earlier.get("labels")).startswith(_MARK):
            raise InputError("--out", f"{folder} holds other files; choose a new folder")
        # The numbers in the label files must keep their meaning, however a person has edited the names.
        known = class_names(earlier, settings) if earlier else []
        self.classes = known + sorted({name.strip().lower() for name in classes} - set(known))
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._written = earlier
        self._about = {"labels": f"{_MARK}, by {labellers}", "path": "."} | earlier
        self._about["licence"] = joined_licences([*licences, str(earlier.get("licence") or "")]) or None
        if self.classes != known:
            self._about["names"] = dict(enumerate(self.classes))
        self._describe()

    def has(self, name: str) -> bool:
        return any((self._folder / split / "labels" / f"{name}.txt").exists() for split in ("train", "valid"))

    def names(self, *, held_out: bool) -> list[str]:
        """The labelled images of one split."""
        return [path.stem for path in self._split(held_out).glob("labels/*.txt")]

    def add(self, name: str, rgb: Bytes, labels: Labels, *, held_out: bool) -> None:
        split = self._split(held_out)
        if not (split / "labels").exists():
            for kind in ("images", "water", "objects", "labels"):
                (split / kind).mkdir(parents=True, exist_ok=True)
            self._describe()
        (split / "images" / f"{name}.jpg").write_bytes(jpeg(rgb))
        Image.fromarray(labels.water).save(split / "water" / f"{name}.png")
        Image.fromarray(labels.objects).save(split / "objects" / f"{name}.png")
        lines = []
        for box in labels.boxes:
            left, top, right, bottom = box.corners
            shares = (left + right) / 2, (top + bottom) / 2, right - left, bottom - top
            lines.append(
                " ".join([str(self.classes.index(box.label.strip().lower())), *(f"{share:.6f}" for share in shares)])
                + "\n"
            )
        (split / "labels" / f"{name}.txt").write_text("".join(lines))  # last, since it marks the image as done

    def _split(self, held_out: bool) -> Path:
        return self._folder / ("valid" if held_out else "train")

    def _describe(self) -> None:
        splits = {key: name for key, name in (("train", "train"), ("val", "valid")) if (self._folder / name).is_dir()}
        about = {key: f"{name}/images" for key, name in splits.items()} | self._about
        if about != self._written:
            (self._folder / "data.yaml").write_text(yaml.safe_dump(about, allow_unicode=True), "utf-8")
            self._written = about
        for name in splits.values():  # Label Studio opens each split alone.
            (self._folder / name / "classes.txt").write_text("".join(f"{each}\n" for each in self.classes), "utf-8")
