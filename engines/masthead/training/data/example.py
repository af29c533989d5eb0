"""One labelled image, whatever its source. Pixel coordinates put (0, 0) at the image's corner."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from masthead.geometry import Bytes, Flags, Floats, Floats32

OTHER, WATER, OBSTACLE, UNKNOWN = 0, 1, 2, 3
"""What a pixel shows. An obstacle is a labelled object; shore and sky are other."""

IDENTITIES = 4096
"""The number of identity classes for learning appearance. In a large set objects share them, which bounds the cost."""

_ANGLES_RAD = np.linspace(0, 2 * np.pi, 16, endpoint=False)
_DIRECTIONS = np.column_stack([np.cos(_ANGLES_RAD), np.sin(_ANGLES_RAD)])


@dataclass(frozen=True, eq=False)
class LabelledObject:
    """One labelled object in an image."""

    label: str
    identity: int
    outline_px: Floats
    """(16, 2) points on its edge, which give a tight box however the image is turned."""
    mask: Flags | None = None
    """Its mask within `window(box_px)`. None once the image has been warped."""

    @staticmethod
    def of(label: str, name: str, box_px: Floats, pixels: Flags | None = None) -> "LabelledObject":
        """Build an object from its box. `pixels` is a whole-image mask, of which the part inside the box is used."""
        identity, outline, mask = zlib.crc32(name.encode()) % IDENTITIES, _DIRECTIONS, None
        if pixels is not None and (inside := pixels[window(box_px)]).any():
            mask, points = inside.copy(), np.argwhere(inside)[:, ::-1]
            outline = points[(points @ _DIRECTIONS.T).argmax(axis=0)] + 0.5 * _DIRECTIONS
        outline = (outline - outline.min(axis=0)) / np.ptp(outline, axis=0)
        return LabelledObject(label, identity, box_px[:2] + outline * (box_px[2:] - box_px[:2]), mask)

    @property
    def box_px(self) -> Floats:
        return np.concatenate([self.outline_px.min(axis=0), self.outline_px.max(axis=0)])


def window(box_px: Floats) -> tuple[slice, slice]:
    """The rows and columns that a box touches."""
    left, top = np.floor(box_px[:2] + 1e-6).clip(0).astype(int)
    right, bottom = np.ceil(box_px[2:] - 1e-6).clip(0).astype(int)
    return slice(top, bottom), slice(left, right)


@dataclass(eq=False)
class Example:
    rgb: Bytes
    surface: Bytes
    objects: list[LabelledObject]
    returns: Floats = field(default_factory=lambda: np.empty((0, 4)))
    """Radar returns (n, 4): x and y in pixels, range, and the drop in pixels (NaN where it is not reliable)."""
    drop_px: Floats32 | None = None
    """Each pixel's drop, or NaN where it is not known. engines/depth.py defines the drop."""

    @property
    def size_px(self) -> tuple[int, int]:
        return self.rgb.shape[1], self.rgb.shape[0]

    def waterline_px(self) -> Floats:
        """The top row of water in each column, or the image's height where there is none."""
        water = self.surface == WATER
        rows: Floats = np.where(water.any(axis=0), water.argmax(axis=0), len(water)).astype(np.float64)
        return rows


@dataclass(frozen=True)
class Entry:
    labels: tuple[str, ...]
    """The labels of its objects, known without loading the image."""
    load: Callable[[], Example]


@dataclass(frozen=True)
class Source:
    name: str
    classes: tuple[str, ...]
    train: list[Entry]
    validation: list[Entry] = field(default_factory=list)
    licence: str | None = None
    """The licence that applies to weights trained on it."""
    kind: Literal["real", "simulated", "generated"] = "real"
