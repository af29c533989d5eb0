"""The radar-vision network: a backbone, the AFM neck, and heads for boxes, appearance, water and depth."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from masthead.training.network.blocks import AdaptiveFeatures, Backbone, ConvBlock
from masthead.training.network.depthwise import DepthwiseConv

BOX_STRIDES = (4, 8, 16)
WATER_STRIDE = 4
DEPTH_STRIDE = APPEARANCE_STRIDE = 8
APPEARANCE_SIZE = 16
MIN_LOG_SIGMA = math.log(0.02)

_NECK_CHANNELS = (32, 64, 96, 128)
# ImageNet's, for red, green and blue. The radar's heat is 0 where there is none.
_MEAN = (123.7, 116.3, 103.5, 0.0)
_SPREAD = (58.4, 57.1, 57.4, 100.0)


class Prediction(NamedTuple):
    """The network's outputs for a batch of n, in float32. There is one anchor for each cell of each of BOX_STRIDES."""

    object_logits: Tensor  # (n, anchors)
    class_logits: Tensor  # (n, anchors, classes)
    boxes_px: Tensor  # (n, anchors, 4)
    appearance: Tensor  # (n, APPEARANCE_SIZE, rows, columns)
    water_logits: Tensor  # (n, rows, columns)
    log_drop: Tensor  # (n, rows, columns); engines/depth.py says what a drop is
    log_sigma: Tensor  # (n, rows, columns), of log_drop
    backbone_levels: list[Tensor]  # for distillation, in the backbone's own precision


def anchors(width_px: int, height_px: int) -> Tensor:
    """(anchors, 3): each one's x, y and stride, in pixels."""
    levels = []
    for stride in BOX_STRIDES:
        y, x = torch.meshgrid(torch.arange(height_px // stride), torch.arange(width_px // stride), indexing="ij")
        levels.append(stride * torch.stack([x + 0.5, y + 0.5, torch.ones(x.shape)], -1).reshape(-1, 3))
    return torch.cat(levels)


class _Neck(nn.Module):
    """A top-down feature pyramid, which passes context from the coarse levels to the fine ones."""

    def __init__(self, inputs: tuple[int, ...]) -> None:
        super().__init__()
        self.lateral = nn.ModuleList(ConvBlock(a, b) for a, b in zip(inputs, _NECK_CHANNELS, strict=True))
        self.narrow = nn.ModuleList(ConvBlock(a, b) for a, b in zip(_NECK_CHANNELS[1:], _NECK_CHANNELS, strict=False))
        self.fuse = nn.ModuleList(AdaptiveFeatures(channels) for channels in _NECK_CHANNELS)
        # Ships and shores are long and horizontal, and vertical context separates a reflection from its object.
        widest = _NECK_CHANNELS[-1]
        self.across = DepthwiseConv(widest, (1, 11))
        self.down = DepthwiseConv(widest, (7, 1))

    def forward(self, levels: list[Tensor]) -> list[Tensor]:
        coarsest = self.lateral[-1](levels[-1])
        fused = [self.fuse[-1](coarsest + self.across(coarsest) + self.down(coarsest))]
        for index in reversed(range(len(levels) - 1)):
            above = nn.functional.interpolate(self.narrow[index](fused[0]), scale_factor=2.0)
            fused.insert(0, self.fuse[index](self.lateral[index](levels[index]) + above))
        return fused


def _head(inputs: int, hidden: int, biases: list[float], spread: float = 0.01) -> nn.Sequential:
    last = nn.Conv2d(hidden, len(biases), 1)
    nn.init.normal_(last.weight, std=spread)
    last.bias = nn.Parameter(torch.tensor(biases))
    return nn.Sequential(ConvBlock(inputs, hidden, 3), last)


class GeoRvf(nn.Module):
    def __init__(self, backbone: Backbone, classes: int) -> None:
        super().__init__()
        self.backbone = backbone
        self.neck = _Neck(backbone.channels)
        rare, one_cell = [-5.0], [1.0] * 4
        self.boxes = nn.ModuleList(_head(c, c, rare + one_cell + [0.0] * classes) for c in _NECK_CHANNELS[:3])
        self.appearance = nn.Conv2d(_NECK_CHANNELS[1], APPEARANCE_SIZE, 1)
        self.water = _head(_NECK_CHANNELS[0], 16, [0.0], spread=0.4)
        self.depth = _head(_NECK_CHANNELS[1], 32, [3.0, 3.0])
        self.mean = nn.Buffer(torch.tensor(_MEAN).view(1, 4, 1, 1), persistent=False)
        self.spread = nn.Buffer(torch.tensor(_SPREAD).view(1, 4, 1, 1), persistent=False)

    def normalized(self, pixels: Tensor) -> Tensor:
        return (pixels.to(self.mean.dtype).permute(0, 3, 1, 2) - self.mean) / self.spread

    def forward(self, pixels: Tensor, anchors_px: Tensor) -> Prediction:
        """`pixels` is uint8 (n, height, width, 4): red, green, blue and the radar's heat."""
        backbone_levels = self.backbone(self.normalized(pixels))
        levels = self.neck(backbone_levels)
        cells = [head(level).permute(0, 2, 3, 1).flatten(1, 2) for head, level in zip(self.boxes, levels, strict=False)]
        # Half precision cannot place a box's edge within a pixel.
        found, depth = torch.cat(cells, 1).float(), self.depth(levels[1]).float()
        # sinh reaches a ship's far end, and also the negative distance to a box that its anchor lies outside.
        reach_px = found[..., 1:5].clamp(-2, 6).sinh() * anchors_px[:, 2:]
        return Prediction(
            found[..., 0],
            found[..., 5:],
            torch.cat([anchors_px[:, :2] - reach_px[..., :2], anchors_px[:, :2] + reach_px[..., 2:]], -1),
            self.appearance(levels[1]).float(),
            self.water(levels[0])[:, 0].float(),
            depth[:, 0],
            MIN_LOG_SIGMA + nn.functional.softplus(depth[:, 1]),
            backbone_levels,
        )
