"""The `paper` preset's backbone: cross-stage partial blocks (Wang et al., 2020), trained from scratch."""

import torch
from torch import Tensor, nn

from masthead.training.network.blocks import Backbone, ConvBlock

_CHANNELS = (32, 64, 128, 640)
_DEPTHS = (1, 2, 2, 4)


class _Residual(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.change = nn.Sequential(ConvBlock(channels, channels), ConvBlock(channels, channels, 3))

    def forward(self, features: Tensor) -> Tensor:
        change: Tensor = self.change(features)
        return features + change


class _CrossStage(nn.Module):
    """A cross-stage partial block: half the channels go through the residual blocks, and half bypass them."""

    def __init__(self, channels: int, depth: int) -> None:
        super().__init__()
        half = channels // 2
        self.through = nn.Sequential(ConvBlock(channels, half), *(_Residual(half) for _ in range(depth)))
        self.round = ConvBlock(channels, half)
        self.join = ConvBlock(channels, channels)

    def forward(self, features: Tensor) -> Tensor:
        joined: Tensor = self.join(torch.cat([self.through(features), self.round(features)], 1))
        return joined


class _Pyramid(nn.Module):
    """Spatial pyramid pooling over three window sizes, so that the last stage sees the whole of a near ship."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.narrow = ConvBlock(channels, channels)
        self.join = ConvBlock(4 * channels, channels)

    def forward(self, features: Tensor) -> Tensor:
        pooled = [self.narrow(features)]
        for _ in range(3):
            pooled.append(nn.functional.max_pool2d(pooled[-1], 5, 1, 2))
        joined: Tensor = self.join(torch.cat(pooled, 1))
        return joined


def csp() -> Backbone:
    stages = [
        nn.Sequential(ConvBlock(inputs, channels, 3, 2), _CrossStage(channels, depth))
        for inputs, channels, depth in zip((16, *_CHANNELS[:-1]), _CHANNELS, _DEPTHS, strict=True)
    ]
    stages[0].insert(0, ConvBlock(4, 16, 3, 2))
    stages[-1].append(_Pyramid(_CHANNELS[-1]))
    return Backbone(stages, _CHANNELS)
