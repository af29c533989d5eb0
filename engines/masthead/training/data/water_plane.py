"""Depth labels for a real frame, from its radar returns and its water mask."""

import numpy as np

from masthead.geometry import Floats
from masthead.training.data.example import OBSTACLE, WATER, Example

_STRIPS = 40
_MIN_STRIPS = 5
# As shares of the image's height.
_ABOVE_WATERLINE, _BELOW_WATERLINE = 0.05, 0.015
_TOLERANCE, _MIN_DROP = 0.005, 0.015


def label_depth(example: Example) -> None:
    """Keep the drop only for radar returns on an object, and label the water's drop if the horizon is found."""
    rows, columns = example.surface.shape
    x, y, _, drop_px = example.returns.T
    waterline_px = example.waterline_px()[x.astype(int)]
    seen = example.surface[y.astype(int), x.astype(int)]
    at_waterline = (-_BELOW_WATERLINE * rows < waterline_px - y) & (waterline_px - y < _ABOVE_WATERLINE * rows)

    # The nearest return in a strip is at the water's edge. The horizon is above that edge by the return's drop.
    order = np.flatnonzero(at_waterline)[np.argsort(-drop_px[at_waterline])]
    nearest = order[np.unique((x[order] * _STRIPS / columns).astype(int), return_index=True)[1]]
    line = _horizon(x[nearest], waterline_px[nearest] - drop_px[nearest], _TOLERANCE * rows, columns)
    if line is not None:
        below_px = np.arange(rows)[:, None] + 0.5 - np.polyval(line, np.arange(columns) + 0.5)
        known = (example.surface == WATER) & (below_px > _MIN_DROP * rows)
        example.drop_px = np.where(known, below_px, np.nan).astype(np.float32)
    drop_px[~((seen == OBSTACLE) | (at_waterline & (seen != WATER)))] = np.nan


def _horizon(x: Floats, y: Floats, tolerance_px: float, width_px: int) -> Floats | None:
    """The slope and offset of the line that most points lie on, if they are enough and span the image."""
    first, second = np.nonzero(x[:, None] + width_px / 5 < x)
    if not len(first):
        return None
    slopes = (y[second] - y[first]) / (x[second] - x[first])
    agree = np.abs(y[first, None] + slopes[:, None] * (x - x[first, None]) - y) < tolerance_px
    best = agree[agree.sum(axis=1).argmax()]
    return np.polyfit(x[best], y[best], 1) if best.sum() >= max(_MIN_STRIPS, len(x) / 2) else None
