"""Tells what a path holds."""

from os import PathLike
from pathlib import Path

from masthead.messages import InputError, Rig
from masthead.recordings.autoferry import find_autoferry, open_autoferry
from masthead.recordings.bags import open_bag
from masthead.recordings.containers import BAG_SUFFIXES
from masthead.recordings.kitti import is_kitti, open_kitti
from masthead.recordings.loose_files import IMAGE_SUFFIXES, files_in, open_files
from masthead.recordings.recording import Recording
from masthead.recordings.scan_files import SCAN_SUFFIXES
from masthead.recordings.waterscenes import is_waterscenes, open_waterscenes

_EXPECTED = "a bag, an MCAP file, a KITTI, WaterScenes or Autoferry folder, a scan, an image or a folder of either"


def open_recording(source: str | PathLike[str], rig: Rig | None = None) -> Recording:
    """With no rig, the reader makes one from what the recording says. Raises InputError."""
    path = Path(source)
    if not path.exists():
        raise InputError(str(path), "no such file or folder")
    if scenarios := find_autoferry(path):
        return open_autoferry(_only(path, scenarios), rig)
    if path.is_dir():
        return _open_folder(path, rig)
    if path.suffix.lower() in BAG_SUFFIXES:
        return open_bag([path], rig)
    if path.suffix.lower() in SCAN_SUFFIXES + IMAGE_SUFFIXES:
        return open_files([path], rig)
    raise InputError(str(path), f"expected {_EXPECTED}")


def _open_folder(folder: Path, rig: Rig | None) -> Recording:
    if (folder / "metadata.yaml").is_file():
        return open_bag([folder], rig)
    for kitti in (folder, folder / "training"):
        if is_kitti(kitti):
            return open_kitti(kitti, rig)
    if is_waterscenes(folder):
        return open_waterscenes(folder, rig)
    if bags := files_in(folder, BAG_SUFFIXES):
        return open_bag([_only(folder, bags)], rig)
    if files := files_in(folder, SCAN_SUFFIXES) or files_in(folder, IMAGE_SUFFIXES):
        return open_files(files, rig)
    if scenarios := sorted(path.parent for path in folder.glob("*/*_detections.json")):
        return open_recording(_only(folder, scenarios), rig)
    raise InputError(str(folder), f"expected {_EXPECTED}")


def _only(folder: Path, recordings: list[Path]) -> Path:
    if len(recordings) > 1:
        raise InputError(str(folder), f"it holds several recordings; name one: {', '.join(p.name for p in recordings)}")
    return recordings[0]
