"""Augmented examples as tensors, with their labels at the network's strides."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from masthead.engines.inputs import with_heat
from masthead.geometry import Floats
from masthead.training.augment import Augmenter
from masthead.training.data.example import OBSTACLE, UNKNOWN, WATER, Example
from masthead.training.network.geo_rvf import DEPTH_STRIDE, WATER_STRIDE
from masthead.training.recipe import Recipe

_OBSTACLE_WEIGHT = 4.0  # an obstacle mistaken for water is the worst error


class Batch(NamedTuple):
    pixels: Tensor  # uint8 (n, height, width, 4)
    objects: Tensor
    """(objects, 7): the image's index, the class, the identity and the box."""
    water: Tensor
    """(n, 2, rows, columns): the share of each cell that is water, and the cell's weight."""
    log_drop: Tensor
    """(n, 2, rows, columns): from the scene's geometry, and from the radar. NaN where there is no label."""

    def to(self, device: torch.device) -> "Batch":
        return Batch(*(tensor.to(device, non_blocking=True) for tensor in self))


@dataclass(frozen=True)
class Batches(Dataset[Batch]):
    """The batch for each step. It depends only on the seed, the rank and the step, so a resumed run is reproducible."""

    augmenter: Augmenter
    recipe: Recipe
    classes: tuple[str, ...]
    rank: int

    def __getitem__(self, step: int) -> Batch:
        rng = np.random.default_rng([self.recipe.seed, self.rank, step])
        size_px, count = self.recipe.views_at(step)
        return collate([self.augmenter.draw(size_px, rng) for _ in range(count)], self.classes)


def collate(views: list[Example], classes: tuple[str, ...]) -> Batch:
    objects = [
        (index, classes.index(obj.label), obj.identity, *obj.box_px)
        for index, view in enumerate(views)
        for obj in view.objects
    ]
    return Batch(
        torch.from_numpy(np.stack([with_heat(view.rgb, view.returns) for view in views])),
        torch.tensor(objects, dtype=torch.float32).view(-1, 7),
        torch.from_numpy(np.stack([_water(view) for view in views])),
        torch.from_numpy(np.stack([_log_drop(view) for view in views])),
    )


def _water(view: Example) -> Floats:
    cells = [side_px // WATER_STRIDE for side_px in view.size_px]
    water, obstacle, unknown = (
        cv2.resize((view.surface == kind).astype(np.float32), cells, interpolation=cv2.INTER_AREA)
        for kind in (WATER, OBSTACLE, UNKNOWN)
    )
    return np.stack([water, (unknown == 0) * (1 + (_OBSTACLE_WEIGHT - 1) * obstacle)], dtype=np.float32)


def _log_drop(view: Example) -> Floats:
    columns, rows = (side_px // DEPTH_STRIDE for side_px in view.size_px)
    drop_px = np.full((2, rows, columns), np.nan, np.float32)
    if view.drop_px is not None:
        middle = DEPTH_STRIDE // 2
        drop_px[0] = sum(view.drop_px[row::DEPTH_STRIDE, middle::DEPTH_STRIDE] for row in (middle - 1, middle)) / 2
    column, row = np.clip(view.returns[:, :2] // DEPTH_STRIDE, 0, (columns - 1, rows - 1)).astype(int).T
    np.fmax.at(drop_px[1], (row, column), view.returns[:, 3])  # the camera sees the nearest return in a cell
    return np.log(drop_px)
