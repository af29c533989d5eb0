"""Copy-paste augmentation: objects are cut out by their masks and pasted on water, so rare classes appear often."""

import math
from dataclasses import dataclass, replace

import cv2
import numpy as np

from masthead.engines.outputs import overlaps
from masthead.geometry import Bytes, Floats
from masthead.training.augment.framing import in_view
from masthead.training.data.example import OBSTACLE, WATER, Example, LabelledObject, Source, window

_RIDER, _CARRIERS = "sailor", ("boat", "vessel", "kayak", "ship")
_FIXED = ("pier",)  # part of a bridge, and not recognizable without it
_MAX_PER_CLASS = 1000
_MIN_SIDE_PX = 9
_MIN_FILL = 0.25  # of its box. A mask with less is usually of something half hidden.


@dataclass(frozen=True, eq=False)
class Cutout:
    rgba: Bytes
    objects: list[LabelledObject]
    """The object, then those aboard it, in the cutout's pixels."""
    returns: Floats


def collect_cutouts(source: Source, rng: np.random.Generator) -> dict[str, list[Cutout]]:
    found: dict[str, list[Cutout]] = {}
    for entry in (source.train[index] for index in rng.permutation(len(source.train))):
        wanted = {label for label in entry.labels if label not in _FIXED and len(found.get(label, ())) < _MAX_PER_CLASS}
        if wanted:
            example = entry.load()
            for obj in example.objects:
                if obj.label in wanted and (cutout := _cut(example, obj)):
                    found.setdefault(obj.label, []).append(cutout)
    return found


def _cut(example: Example, obj: LabelledObject) -> Cutout | None:
    box_px = obj.box_px
    whole = (box_px[:2] > 1).all() and (box_px[2:] < np.subtract(example.size_px, 1)).all()
    if obj.mask is None or obj.mask.mean() < _MIN_FILL or min(obj.mask.shape) < _MIN_SIDE_PX or not whole:
        return None
    touching = [t for t in example.objects if t is not obj and overlaps(box_px[None], t.box_px[None])[0, 0] > 0]
    if any(other.label == obj.label != _RIDER for other in touching):
        return None  # a per-class mask does not separate touching objects of one class
    group = [obj, *(t for t in touching if t.label == _RIDER and t.mask is not None and obj.label in _CARRIERS)]
    alpha = np.zeros(example.surface.shape, np.uint8)
    for member in group:
        alpha[window(member.box_px)][member.mask] = 255
    outlines_px = np.vstack([member.outline_px for member in group])
    rows, columns = window(np.concatenate([outlines_px.min(axis=0), outlines_px.max(axis=0)]))
    corner_px = np.array([columns.start, rows.start])
    x, y = example.returns[:, :2].astype(int).T
    return Cutout(
        np.dstack([example.rgb[rows, columns], alpha[rows, columns]]),
        [replace(member, outline_px=member.outline_px - corner_px, mask=None) for member in group],
        example.returns[alpha[y, x] > 0] - (*corner_px, 0, 0),
    )


def paste(view: Example, cutout: Cutout, rng: np.random.Generator) -> None:
    """Paste a cutout at a random position. Does nothing if that position is not free."""
    scale = math.exp(rng.uniform(-0.9, 0.7))
    scale = min(max(scale, 6 / min(cutout.rgba.shape[:2])), 0.7 * view.size_px[0] / cutout.rgba.shape[1])
    size_px = np.maximum(np.array(cutout.rgba.shape[1::-1]) * scale * np.exp(rng.normal(0, 0.08, 2)), 2).astype(int)
    hosts = [t for t in view.objects if t.label in _CARRIERS and np.ptp(t.outline_px[:, 1]) > 0.8 * size_px[1]]
    host = hosts[rng.integers(len(hosts))] if hosts and cutout.objects[0].label == _RIDER else None
    foot_px = _position_on_boat(host, size_px, rng) if host else _position_on_water(view, size_px, rng)
    if foot_px is None:
        return
    corner_px = (foot_px - size_px * (0.5, 1)).astype(int)
    box_px = np.concatenate([corner_px, corner_px + size_px])
    for other in view.objects:
        shared_px = np.minimum(box_px[2:], other.box_px[2:]) - np.maximum(box_px[:2], other.box_px[:2])
        if other is not host and shared_px.clip(0).prod() > 0.25 * np.ptp(other.outline_px, axis=0).prod():
            return

    flip = rng.choice([-1, 1])
    method = cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR
    rgba = cv2.resize(cutout.rgba[:, ::flip], tuple(size_px), interpolation=method).astype(np.float32)
    # Roughly match the brightness of the new image.
    rgba[..., :3] *= np.clip(view.rgb[::8, ::8].mean() / 150, 0.25, 1.1) * rng.uniform(0.7, 1.25)
    if rng.random() < 0.3:
        rgba[..., :3] = rgba[..., rng.permutation(3)]
    if host is None:
        reflection: Floats = cv2.blur(rgba[::-1], (3, int(rng.integers(1, 8))))
        fade = np.linspace(rng.uniform(0, 0.9), rng.uniform(0, 0.4), len(reflection), dtype=np.float32)
        reflection[..., 3] *= fade[:, None]
        _composite(
            view,
            reflection * np.array([0.75, 0.75, 0.75, 1], np.float32),
            corner_px + np.array([0, size_px[1]]),
            solid=False,
        )
    _composite(view, rgba, corner_px, solid=True)

    def moved(points_px: Floats) -> Floats:
        shares = points_px / cutout.rgba.shape[1::-1]
        placed_px: Floats = corner_px + ((shares - 0.5) * (flip, 1) + 0.5) * size_px
        return placed_px

    view.objects += in_view([replace(t, outline_px=moved(t.outline_px)) for t in cutout.objects], view.size_px)
    returns = np.column_stack([moved(cutout.returns[:, :2]), cutout.returns[:, 2:] * (1 / scale, math.nan)])
    view.returns = np.vstack([view.returns, returns])


def _position_on_boat(host: LabelledObject, size_px: Floats, rng: np.random.Generator) -> Floats:
    left, top, right, bottom = host.box_px
    return np.array([left + rng.uniform(0.15, 0.85) * (right - left), min(top + size_px[1], bottom) - 1])


def _position_on_water(view: Example, size_px: Floats, rng: np.random.Generator) -> Floats | None:
    """Pick a position on the water. Larger objects are nearer, so they go further below the shoreline."""
    column = rng.integers(view.size_px[0])
    wet = np.flatnonzero(view.surface[:, column] == WATER)
    below_px = int(size_px[1] * (rng.uniform(0.03, 0.6) if rng.random() < 0.75 else rng.uniform(0.6, 4)))
    return np.array([column, wet[below_px]]) if below_px < len(wet) else None


def _composite(view: Example, rgba: Floats, corner_px: Floats, *, solid: bool) -> None:
    left, top = corner_px
    rows, columns = window(np.array([left, top, left + rgba.shape[1], top + rgba.shape[0]]))
    under = view.rgb[rows, columns]
    rgba = rgba[rows.start - top :, columns.start - left :][: under.shape[0], : under.shape[1]]
    if not rgba.size:
        return
    alpha = rgba[..., 3:] / 255 * (solid | (view.surface[rows, columns, None] == WATER))
    under[:] = np.clip(under + alpha * (rgba[..., :3] - under), 0, 255)
    if solid:
        view.surface[rows, columns][alpha[..., 0] > 0.5] = OBSTACLE
        if view.drop_px is not None:
            view.drop_px[rows, columns][alpha[..., 0] > 0.5] = math.nan
