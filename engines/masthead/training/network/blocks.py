"""Layers that the backbones, the neck and the heads share."""

from torch import Tensor, nn

from masthead.training.network.depthwise import DepthwiseConv


def channel_means(features: Tensor) -> Tensor:
    """Return each channel's spatial mean, (n, channels, 1, 1)."""
    if features.requires_grad:
        # Reduce in channels-last order, so that the gradient has the features' layout and is added to theirs quickly.
        return features.permute(0, 2, 3, 1).mean((1, 2))[..., None, None]
    return features.mean((2, 3), keepdim=True)


class ConvBlock(nn.Sequential):
    """A convolution, its batch norm and its activation. `activation=None` leaves the output linear."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        kernel: int = 1,
        stride: int = 1,
        depthwise: bool = False,
        activation: type[nn.ReLU | nn.Hardswish] | None = nn.ReLU,
    ) -> None:
        super().__init__(
            DepthwiseConv(inputs, (kernel, kernel), stride)
            if depthwise
            else nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False),
            nn.BatchNorm2d(outputs, momentum=0.03),
            activation(inplace=activation is nn.ReLU) if activation else nn.Identity(),
        )


class AdaptiveFeatures(nn.Module):
    """Geo-RVF's AFM: local features, plus the same features weighted by global channel attention."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.local = ConvBlock(channels, channels, 3)
        self.attention = nn.Conv2d(channels, channels, 1)

    def forward(self, features: Tensor) -> Tensor:
        local: Tensor = self.local(features)
        weights: Tensor = self.attention(channel_means(local)).sigmoid()
        return local * (1 + weights)


class Backbone(nn.Module):
    """Four stages, which end at strides 4, 8, 16 and 32."""

    def __init__(self, stages: list[nn.Sequential], channels: tuple[int, int, int, int]) -> None:
        super().__init__()
        self.stages = nn.ModuleList(stages)
        self.channels = channels

    def forward(self, features: Tensor) -> list[Tensor]:
        levels = []
        for stage in self.stages:
            features = stage(features)
            levels.append(features)
        return levels
