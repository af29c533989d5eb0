"""Chooses the images worth learning from, and others from the recording's end to score the result on."""

import heapq
import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from masthead.geometry import Flags, wrap_rad
from masthead.labelling.evidence import OWN_BOAT, fingerprint, jpeg, write_evidence
from masthead.labelling.examining import Examined

_HELD_OUT_FROM = 0.8  # of the recording
_HELD_OUT_SHARE = 0.25  # of the count
_GAP_S = 5.0  # between an image that is learned and one that is held out
_MIN_DISAGREEMENT = 0.5
# Images count as one view until the boat has moved or turned this much, or has waited this long.
_NEW_VIEW_M, _NEW_VIEW_RAD, _NEW_VIEW_S = 2.0, math.radians(10), 10.0


@dataclass(frozen=True)
class Picked:
    examined_count: int
    to_learn: list[Examined]
    held_out: list[Examined]


def pick(images: Iterable[Examined], count: int) -> Picked:
    """Takes the worst image of each view, and then the worst `count` of those.

    The held-out images are evenly spaced. Choosing them by disagreement would flatter any fine-tuning.
    """
    worst: list[Examined] = []
    views: dict[str, tuple[Examined, Examined]] = {}  # each camera's present view: its first image, and its worst
    held_out: list[Examined] = []
    own_boats: dict[tuple[str, tuple[int, ...]], Flags] = {}
    examined_count, held_out_s, spacing_s = 0, math.inf, 0.0
    for image in images:
        examined_count += 1
        if (own_boat := image.water == OWN_BOAT).any():
            own_boats[image.camera, own_boat.shape] = own_boat
        if image.progress >= _HELD_OUT_FROM:
            held_out_s = min(held_out_s, image.elapsed_s)
            held_out += [image] if _is_apart(image, held_out, spacing_s) else []
            while len(held_out) > math.ceil(_HELD_OUT_SHARE * count) + len({each.camera for each in held_out}):
                held_out = _thinned(held_out, spacing_s := 1.2 * spacing_s + 0.2)
        elif (view := views.get(image.camera)) and _is_same_view(view[0], image):
            views[image.camera] = view[0], max(view[1], image, key=_disagreement)
        else:
            worst = heapq.nlargest(count + count // 10 + 5, [*worst, *(view or ())[1:]], key=_disagreement)
            views[image.camera] = image, image
    worst += [image for _, image in views.values()]
    for image in (*worst, *held_out):  # The own boat was there before it was learned, too.
        if (key := (image.camera, image.water.shape)) in own_boats:
            image.water[own_boats[key]] = OWN_BOAT
    useful = (one for one in worst if one.disagreement >= _MIN_DISAGREEMENT and one.elapsed_s < held_out_s - _GAP_S)
    return Picked(examined_count, heapq.nlargest(count, useful, key=_disagreement), held_out)


def write_picked(picked: Picked, folder: Path) -> None:
    for image in (*picked.to_learn, *picked.held_out):
        camera, file = re.sub(r"[^A-Za-z0-9]+", "_", image.camera)[:40], jpeg(image.rgb)
        path = folder / f"{image.stamp_ns // 10**6}-{camera}-{fingerprint(file)}.jpg"
        write_evidence(path, image.evidence.model_copy(update={"held_out": image in picked.held_out}), image.water)
        path.write_bytes(file)


def is_near_in_time(name: str, others: Iterable[str]) -> bool:
    """Whether a picked image is too close to any of the others for one to be learned and the other held out."""
    stamp_s = _stamp_s(name)
    return any(abs(_stamp_s(other) - stamp_s) < _GAP_S for other in others)


def _stamp_s(name: str) -> float:
    """The time in a name that `write_picked` gave, or NaN."""
    return int(found[1]) / 1000 if (found := re.fullmatch(r"(\d+)-\w*-[0-9a-f]{8}", name)) else math.nan


def _disagreement(image: Examined) -> float:
    return image.disagreement


def _is_same_view(first: Examined, image: Examined) -> bool:
    return (
        math.dist(first.place_m, image.place_m) < _NEW_VIEW_M
        and abs(wrap_rad(image.yaw_rad - first.yaw_rad)) < _NEW_VIEW_RAD
        and image.elapsed_s - first.elapsed_s < _NEW_VIEW_S
    )


def _is_apart(image: Examined, earlier: list[Examined], spacing_s: float) -> bool:
    last = next((each for each in reversed(earlier) if each.camera == image.camera), None)
    return last is None or image.elapsed_s - last.elapsed_s >= spacing_s


def _thinned(images: list[Examined], spacing_s: float) -> list[Examined]:
    kept: list[Examined] = []
    for image in images:
        kept += [image] if _is_apart(image, kept, spacing_s) else []
    return kept
