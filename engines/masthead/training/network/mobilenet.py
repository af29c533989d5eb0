"""The `compact` preset's backbone: MobileNetV3-Large (Howard et al., 2019) with a fourth input channel."""

import bisect

from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import Tensor, nn

from masthead.training.network.blocks import Backbone, ConvBlock, channel_means

_IMAGENET_WEIGHTS = "timm/mobilenetv3_large_100.ra_in1k"

# Kernel, expanded channels, output channels, squeezed channels. Each stage's first row halves the size.
_STAGES = (
    ((5, 72, 40, 24), (5, 120, 40, 32), (5, 120, 40, 32)),
    ((3, 240, 80, 0), (3, 200, 80, 0), (3, 184, 80, 0), (3, 184, 80, 0), (3, 480, 112, 120), (3, 672, 112, 168)),
    ((5, 672, 160, 168), (5, 960, 160, 240), (5, 960, 160, 240)),
)
# Where each of timm's groups of blocks starts, counting blocks from the stem.
_TIMM_GROUP_STARTS = (0, 1, 3, 6, 10, 12)


class _SqueezeExcite(nn.Module):
    def __init__(self, channels: int, squeezed: int) -> None:
        super().__init__()
        self.gate = nn.Sequential(
            nn.Conv2d(channels, squeezed, 1), nn.ReLU(), nn.Conv2d(squeezed, channels, 1), nn.Hardsigmoid()
        )

    def forward(self, features: Tensor) -> Tensor:
        weights: Tensor = self.gate(channel_means(features))
        return features * weights


class _Bottleneck(nn.Module):
    def __init__(
        self, inputs: int, row: tuple[int, int, int, int], stride: int, activation: type[nn.ReLU | nn.Hardswish]
    ) -> None:
        super().__init__()
        kernel, expanded, outputs, squeezed = row
        self.expand = ConvBlock(inputs, expanded, activation=activation) if expanded != inputs else nn.Identity()
        self.spatial = ConvBlock(expanded, expanded, kernel, stride, depthwise=True, activation=activation)
        self.excite = _SqueezeExcite(expanded, squeezed) if squeezed else nn.Identity()
        self.project = ConvBlock(expanded, outputs, activation=None)
        self.residual = stride == 1 and inputs == outputs

    def forward(self, features: Tensor) -> Tensor:
        change: Tensor = self.project(self.excite(self.spatial(self.expand(features))))
        return features + change if self.residual else change


class _Stem(nn.Module):
    """The layers down to stride 4. The radar is added at the end, so the colour layers keep their ImageNet weights.

    They find edges and colours, which are the same on any water, and training them would take a third of the time.
    """

    def __init__(self) -> None:
        super().__init__()
        self.colour = nn.Sequential(
            ConvBlock(3, 16, 3, 2, activation=nn.Hardswish),
            _Bottleneck(16, (3, 16, 16, 0), 1, nn.ReLU),
            _Bottleneck(16, (3, 64, 24, 0), 2, nn.ReLU),
        ).requires_grad_(False)
        self.radar = nn.Conv2d(1, 24, 4, 4, bias=False)

    def forward(self, pixels: Tensor) -> Tensor:
        features: Tensor = self.colour.eval()(pixels[:, :3]) + self.radar(pixels[:, 3:])
        return features


def mobilenet() -> Backbone:
    stages, inputs = [nn.Sequential(_Stem(), _Bottleneck(24, (3, 72, 24, 0), 1, nn.ReLU))], 24
    for depth, rows in enumerate(_STAGES):
        stages.append(nn.Sequential())
        for index, row in enumerate(rows):
            stages[-1].append(_Bottleneck(inputs, row, 1 if index else 2, nn.Hardswish if depth else nn.ReLU))
            inputs = row[2]
    return Backbone(stages, (24, 40, 112, 160))


def load_imagenet(backbone: Backbone) -> None:
    """Downloads timm's weights (Apache-2.0)."""
    weights = load_file(hf_hub_download(_IMAGENET_WEIGHTS, "model.safetensors"))

    def load(module: nn.Module, name: str) -> None:
        module.load_state_dict({key: weights[f"{name}.{key}"] for key in module.state_dict()})

    def load_unit(unit: nn.Module, convolution: str, norm: str) -> None:
        for layer, name in zip(unit.children(), (convolution, norm), strict=False):
            load(layer, name)

    load_unit(backbone.get_submodule("stages.0.0.colour.0"), "conv_stem", "bn1")
    for index, block in enumerate(module for module in backbone.modules() if isinstance(module, _Bottleneck)):
        group = bisect.bisect_right(_TIMM_GROUP_STARTS, index) - 1
        name = f"blocks.{group}.{index - _TIMM_GROUP_STARTS[group]}"
        units = {"conv_pw": block.expand, "conv_dw": block.spatial, "conv_pwl": block.project}
        if index == 0:
            units = {"conv_dw": block.spatial, "conv_pw": block.project}
        for number, (convolution, unit) in enumerate(units.items(), start=1):
            load_unit(unit, f"{name}.{convolution}", f"{name}.bn{number}")
        if isinstance(block.excite, _SqueezeExcite):
            load(block.excite.gate[0], f"{name}.se.conv_reduce")
            load(block.excite.gate[2], f"{name}.se.conv_expand")
