"""Geo-RVF's four losses, and the learned weights that join them (its Eq. 3 and 4)."""

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy, normalize

from masthead.training.assignment import assign, overlap
from masthead.training.batches import Batch
from masthead.training.data.example import IDENTITIES
from masthead.training.network import Prediction
from masthead.training.network.geo_rvf import APPEARANCE_SIZE, APPEARANCE_STRIDE, MIN_LOG_SIGMA

TASKS = ("detection", "water", "depth", "scale")
# Eq. 4 drives each weight to 1 / loss, so without these a nearly solved task would dominate a hard one.
_PRIORITIES = (4.0, 0.6, 0.5, 0.4)
_RADAR_LOG_SIGMA = 0.03


class Objective(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.log_variances = nn.Parameter(torch.zeros(len(TASKS)))
        self.identify = nn.Linear(APPEARANCE_SIZE, IDENTITIES, bias=False)

    def forward(self, prediction: Prediction, batch: Batch, anchors_px: Tensor) -> tuple[Tensor, Tensor]:
        """The total, and each of TASKS' own loss. A task with no label adds nothing, and its loss is NaN."""
        labelled = batch.log_drop.isfinite()
        losses = torch.stack(
            [
                self._detection(prediction, batch.objects, anchors_px),
                _water(prediction.water_logits, batch.water[:, 0], batch.water[:, 1]),
                _depth(prediction, batch.log_drop[:, 0], labelled[:, 0], 0.0),
                _depth(prediction, batch.log_drop[:, 1], labelled[:, 1], _RADAR_LOG_SIGMA),
            ]
        )
        present = torch.stack(
            [labelled.new_ones(()), batch.water[:, 1].any(), labelled[:, 0].any(), labelled[:, 1].any()]
        )
        terms = (losses * (-self.log_variances).exp() + self.log_variances) / 2
        return (terms * present * terms.new_tensor(_PRIORITIES)).sum(), losses.detach().where(present, torch.nan)

    def _detection(self, prediction: Prediction, objects: Tensor, anchors_px: Tensor) -> Tensor:
        logits = prediction.object_logits
        row, anchor = assign(objects, prediction.boxes_px, logits, anchors_px)
        image, label = objects[row, 0].long(), objects[row, 1].long()
        iou, generalized = overlap(prediction.boxes_px[image, anchor], objects[row, 3:])
        # The confidence target is the box's IoU, so that the best box also has the highest score.
        quality = iou.detach().clamp(min=0.05)
        wanted = torch.zeros_like(logits).index_put((image, anchor), quality)
        existence = (
            binary_cross_entropy_with_logits(logits, wanted, reduction="none") * (logits.sigmoid() - wanted) ** 2
        )
        classes = cross_entropy(prediction.class_logits[image, anchor], label, reduction="none", label_smoothing=0.02)
        located = (quality * (2 * (1 - generalized) + 0.5 * classes)).sum()
        total: Tensor = (existence.sum() + located) / quality.sum().clamp(min=len(logits))
        return total + 0.02 * self._appearance(prediction.appearance, objects)

    def _appearance(self, vectors: Tensor, objects: Tensor) -> Tensor:
        """Re-identification loss: each labelled object is its own class, to be recognized under any augmentation."""
        column, row = ((objects[:, 3:5] + objects[:, 5:]) / 2 // APPEARANCE_STRIDE).long().T
        scores = 10 * normalize(vectors[objects[:, 0].long(), :, row, column]) @ normalize(self.identify.weight).T
        return cross_entropy(scores, objects[:, 2].long(), reduction="sum") / max(len(objects), 1)


def _water(logits: Tensor, share: Tensor, weight: Tensor) -> Tensor:
    return binary_cross_entropy_with_logits(logits, share, weight, reduction="sum") / weight.sum().clamp(min=1)


def _depth(prediction: Prediction, log_drop: Tensor, labelled: Tensor, label_sigma: float) -> Tensor:
    """The cross-entropy of the label's distribution with the network's, offset so that it is never negative.

    The network predicts a Laplace distribution, whose heavy tails tolerate a return from something further back.
    """
    log_drop = log_drop.where(labelled, 0.0)  # selecting the labelled cells would make a GPU wait
    error, log_sigma = prediction.log_drop - log_drop, prediction.log_sigma
    spread = (error**2 + label_sigma**2 + 1e-6).sqrt()
    # Most labelled cells are near water, whose depth the attitude gives anyway.
    weight = (40 / log_drop.exp()).clamp(0.2, 1) * labelled
    return (weight * (2**0.5 * spread / log_sigma.exp() + log_sigma - MIN_LOG_SIGMA)).sum() / weight.sum().clamp(min=1)
