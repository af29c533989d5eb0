"""Label assignment: each object gets the nearby anchors whose predictions already fit it best."""

import torch
from torch import Tensor

_CANDIDATES = 12
_MIN_ANCHORS = 2
_NEAR_STRIDES = 2.5


def overlap(a_px: Tensor, b_px: Tensor) -> tuple[Tensor, Tensor]:
    """The plain and the generalized intersection over union of boxes (..., 4) that broadcast."""
    shared = (torch.minimum(a_px[..., 2:], b_px[..., 2:]) - torch.maximum(a_px[..., :2], b_px[..., :2])).clamp(min=0)
    around = (torch.maximum(a_px[..., 2:], b_px[..., 2:]) - torch.minimum(a_px[..., :2], b_px[..., :2])).clamp(min=1e-3)
    a, b = (a_px[..., 2:] - a_px[..., :2]).clamp(min=0), (b_px[..., 2:] - b_px[..., :2]).clamp(min=0)
    shared_area, around_area, a_area, b_area = (size[..., 0] * size[..., 1] for size in (shared, around, a, b))
    union = a_area + b_area - shared_area + 1e-6
    return shared_area / union, shared_area / union - 1 + union / around_area


@torch.no_grad()
def assign(objects: Tensor, boxes_px: Tensor, logits: Tensor, anchors_px: Tensor) -> tuple[Tensor, Tensor]:
    """Return pairs of a row of `objects` and an anchor in that object's image. No anchor is in two pairs."""
    image, truth_px = objects[:, 0].long(), objects[:, None, 3:]
    # An object smaller than a cell may contain no anchor, so use the distance in strides and not containment.
    strides = ((truth_px[..., :2] + truth_px[..., 2:]) / 2 - anchors_px[:, :2]).norm(dim=-1) / anchors_px[:, 2]
    strides, near = strides.topk(min(100, len(anchors_px)), largest=False)
    iou, generalized = overlap(boxes_px[image[:, None], near], truth_px)
    cost = (
        -3 * (iou + 0.02 * (generalized + 1) + 1e-6).log()
        - 0.3 * torch.nn.functional.logsigmoid(logits[image[:, None], near])
        + 10 ** (strides - _NEAR_STRIDES - 0.5).clamp(max=4)
    )
    wanted = iou.topk(_CANDIDATES).values.sum(1, keepdim=True).round().clamp(min=_MIN_ANCHORS)
    cost, order = cost.topk(_CANDIDATES, largest=False)
    row, rank = (torch.arange(_CANDIDATES, device=cost.device) < wanted).nonzero(as_tuple=True)
    anchor, cost = near.gather(1, order)[row, rank], cost[row, rank]
    place = image[row] * len(anchors_px) + anchor
    cheapest = cost.new_full((logits.numel(),), torch.inf).scatter_reduce(0, place, cost, "amin")
    won = cost == cheapest[place]
    return row[won], anchor[won]
