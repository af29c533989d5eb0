"""Pairs images with scans by their file names."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from masthead.messages import InputError

MAX_PAIRS = 200
MAX_FILES = 1000
_MAX_TIME_GAP_NS = 500_000_000
_WHOLE_OVER_PART = 4  # a whole scan's file is at least this many times the size of a cut-out board's
_SENSOR_WORDS = {
    "cam", "camera", "cloud", "color", "frame", "image", "img", "lidar", "pcd", "photo", "pointcloud", "points", "rgb",
    "scan",
}  # fmt: skip

StampOf = Callable[[Path], int | None]
_Matches = dict[Path, Path]


@dataclass(frozen=True)
class Pair:
    name: str
    image: Path
    scan: Path


def pair_files(images: Sequence[Path], scans: Sequence[Path], stamp_of: StampOf) -> tuple[list[Pair], list[str]]:
    """Return the pairs in the images' order, and notes on what was left out. Raises InputError.

    Files are never paired by their order alone.
    """
    if max(len(images), len(scans)) > MAX_FILES:
        raise InputError("pairs", f"there are over {MAX_FILES} images or scans; keep one of each for a pose")
    ways = sorted(_ways_to_pair(images, scans, stamp_of), key=len, reverse=True)
    if not ways or not ways[0]:
        raise InputError(
            "pairs",
            f"no image's name goes with a scan's, as with {images[0].name} and {scans[0].name}. Give each pair the "
            "same name or number, or Unix times within 0.5 s",
        )
    best, notes = ways[0], []
    for alternative in ways[1:]:
        if len(alternative) < min(3, len(best)) or alternative.items() <= best.items():
            continue
        if not alternative.keys() & best.keys():
            raise _ambiguous("--images", "images", min(best), min(alternative))
        if _mean_bytes(alternative) > _mean_bytes(best):
            best, alternative = alternative, best
        whole, part = min(best.values()), min(alternative.values())
        if _mean_bytes(best) < _WHOLE_OVER_PART * _mean_bytes(alternative):
            raise _ambiguous("--scans", "scans", whole, part)
        notes.append(f"Using the whole scans, {_pattern(whole).name}, and not the far smaller {_pattern(part).name}.")
    if len(best) > MAX_PAIRS:
        raise InputError("pairs", f"{len(best)} is over the limit of {MAX_PAIRS}; keep one for each pose of the board")
    for files, paired, missing in ((images, set(best), "scan"), (scans, set(best.values()), "image")):
        patterns = set(map(_pattern, paired))
        if alone := [path.name for path in files if path not in paired and _pattern(path) in patterns]:
            notes.append(f"No {missing} goes with {', '.join(alone[:5])}{' and others' * (len(alone) > 5)}.")
    unique = len({image.stem for image in best}) == len(best)
    pairs = [Pair(path.stem if unique else path.parent.name, path, best[path]) for path in images if path in best]
    return pairs, list(dict.fromkeys(notes))


def _ways_to_pair(images: Sequence[Path], scans: Sequence[Path], stamp_of: StampOf) -> Iterator[_Matches]:
    """Yield candidate pairings: by being alone in a folder, by name between folders, and by number or time."""
    image_folders, scan_folders = _grouped(images, _folder), _grouped(scans, _folder)
    yield {
        own[0]: scan_folders[key][0]
        for key, own in image_folders.items()
        if len(own) == len(scan_folders.get(key, ())) == 1
    }
    for group_of, by_name in ((_folder, True), (_pattern, False)):
        scan_groups = [group for group in _grouped(scans, group_of).values() if len(group) > 1]
        for own in (group for group in _grouped(images, group_of).values() if len(group) > 1):
            for other in scan_groups:
                if by_name:
                    yield _by_key(own, other, _words, _words)
                elif all(stamp_of(path) is not None for path in own + other):
                    yield _by_time(own, other, stamp_of)
                else:
                    yield _by_key(own, other, _counter(own), _counter(other))


def _grouped(paths: Sequence[Path], key_of: Callable[[Path], Hashable]) -> dict[Hashable, list[Path]]:
    groups = defaultdict(list)
    for path in paths:
        groups[key_of(path)].append(path)
    return dict(groups)


def _folder(path: Path) -> Path:
    return path.parent


def _pattern(path: Path) -> Path:
    """Return the name pattern that the files of one series share, such as pose*_full.pcd."""
    return path.with_name(re.sub(r"[0-9]+", "*", path.name))


def _words(path: Path) -> Hashable:
    words = re.findall(r"[0-9]+|[^\W\d_]+", path.stem.casefold())
    return tuple(word.lstrip("0") for word in words if word not in _SENSOR_WORDS)


def _counter(series: list[Path]) -> Callable[[Path], Hashable]:
    """Return a key function for the numbers that change along a series: the 12 of cam0_012, and not the 0."""
    numbers = {path: [int(word) for word in re.findall(r"[0-9]+", path.name)] for path in series}
    changing = [len(set(column)) > 1 for column in zip(*numbers.values(), strict=False)]
    return lambda path: tuple(number for number, changes in zip(numbers[path], changing, strict=False) if changes)


def _by_key(
    images: list[Path], scans: list[Path], image_key: Callable[[Path], Hashable], scan_key: Callable[[Path], Hashable]
) -> _Matches:
    by_key = _grouped(scans, scan_key)
    return {
        own[0]: by_key[key][0]
        for key, own in _grouped(images, image_key).items()
        if len(own) == len(by_key.get(key, ())) == 1
    }


def _by_time(images: list[Path], scans: list[Path], stamp_of: StampOf) -> _Matches:
    """Pair images and scans that are each other's nearest in time."""
    stamps_ns = {path: stamp_of(path) or 0 for path in images + scans}

    def nearest(path: Path, others: list[Path]) -> Path:
        return min(others, key=lambda other: abs(stamps_ns[other] - stamps_ns[path]))

    return {
        image: scan
        for image in images
        if nearest(scan := nearest(image, scans), images) == image
        and abs(stamps_ns[image] - stamps_ns[scan]) <= _MAX_TIME_GAP_NS
    }


def _mean_bytes(matches: _Matches) -> float:
    return sum(scan.stat().st_size for scan in matches.values()) / len(matches)


def _ambiguous(option: str, what: str, one: Path, other: Path) -> InputError:
    choices = " or ".join(f"{option} '{_pattern(path)}'" for path in (one, other))
    return InputError("pairs", f"two sets of {what} fit; choose one with {choices}")
