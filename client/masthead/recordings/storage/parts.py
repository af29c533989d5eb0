"""Finds the files that make up one recording.

It goes by file names, because metadata.yaml is written last and is the first file to be lost.
"""

import re
from collections import defaultdict
from pathlib import Path

import yaml

_BAG_FILE = re.compile(r"(?P<stem>[^.].*?)\.(?P<format>bag|db3|mcap)(\.active|\.zstd)?", re.IGNORECASE | re.DOTALL)
_PART = re.compile(r"(.*?)(?:_?\d{4}(?:-\d\d){5})?_(\d{1,5})", re.DOTALL)  # `rosbag record -o` dates each part
_MAX_METADATA_BYTES = 2**22


def is_bag_file(path: Path) -> bool:
    return _BAG_FILE.fullmatch(path.name) is not None


def format_of(path: Path) -> str:
    """Return "bag", "db3" or "mcap"."""
    return _match_name(path)["format"].lower()


def split_recordings(folder: Path) -> list[list[Path]]:
    """Each recording in a folder, as its parts in order."""
    files: dict[tuple[str, str], Path] = {}
    for path in sorted(filter(is_bag_file, folder.iterdir())):  # playback leaves an unpacked copy of a packed part
        if path.is_file():
            files.setdefault((_match_name(path)["stem"], format_of(path)), path)
    if files and (folder / "metadata.yaml").is_file():
        return [sorted(files.values(), key=_number)]
    runs: dict[tuple[str, str], list[list[Path]]] = defaultdict(list)
    for (stem, kind), path in sorted(files.items(), key=lambda item: re.sub(r"\d+", _padded, item[0][0])):
        part = _PART.fullmatch(stem)
        group = runs[part[1] if part else path.name, kind]
        if not group or _number(path) <= _number(group[-1][-1]):
            group.append([])
        group[-1].append(path)
    return [parts for group in runs.values() for parts in group]


def missing_parts(parts: list[Path]) -> list[str]:
    """List the parts that are missing according to the files' numbering, or else to metadata.yaml."""
    numbers = {_number(path) for path in parts} - {-1}
    if gaps := sorted(set(range(min(numbers, default=0), max(numbers, default=0))) - numbers):
        return [f"number {number}" for number in gaps]
    metadata = parts[0].parent / "metadata.yaml"
    try:
        if metadata.stat().st_size > _MAX_METADATA_BYTES:
            return []
        listed = yaml.safe_load(metadata.read_bytes())["rosbag2_bagfile_information"]["relative_file_paths"]
        stems = {_match_name(path)["stem"] for path in parts}
        return [Path(name).name for name in listed if _match_name(Path(name))["stem"] not in stems]
    except (OSError, yaml.YAMLError, RecursionError, KeyError, TypeError, ValueError):
        return []


def _match_name(path: Path) -> re.Match[str]:
    if found := _BAG_FILE.fullmatch(path.name):
        return found
    raise ValueError(f"{path.name} is not named as a bag is")


def _number(path: Path) -> int:
    part = _PART.fullmatch(_match_name(path)["stem"])
    return int(part[2]) if part else -1


def _padded(digits: re.Match[str]) -> str:
    return digits[0].zfill(24)
