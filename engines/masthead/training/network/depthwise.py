"""A depthwise convolution that trains quickly on a CPU.

oneDNN has fast depthwise gradients only for kernels up to 3 wide at stride 1. Its general path for the others took
over half of each step, so they are put in terms of the fast ones.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d, pad
from torch.nn.grad import conv2d_weight

_FAST_WIDTH = 3


class DepthwiseConv(nn.Conv2d):
    def __init__(self, channels: int, kernel: tuple[int, int], stride: int = 1) -> None:
        padding = kernel[0] // 2, kernel[1] // 2
        super().__init__(channels, channels, kernel, stride, padding, groups=channels, bias=False)

    def forward(self, input: Tensor) -> Tensor:
        if not (self.training and input.is_cpu and (self.kernel_size[1] > _FAST_WIDTH or self.stride[0] > 1)):
            return super().forward(input)
        output: Tensor = _Split.apply(input, self.weight.to(input.dtype), self.stride[0])  # type: ignore[no-untyped-call]
        return output


class _Split(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, features: Tensor, weight: Tensor, stride: int) -> Tensor:
        ctx.save_for_backward(features, weight)
        ctx.stride = stride
        return conv2d(features, weight, None, stride, (weight.shape[2] // 2, weight.shape[3] // 2), 1, len(weight))

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, Tensor, None]:
        (features, weight), stride = ctx.saved_tensors, ctx.stride
        channels, _, rows, columns = weight.shape
        spread = gradient = gradients[0].contiguous(memory_format=torch.channels_last)
        if stride > 1:
            spread = torch.zeros_like(features)
            spread[:, :, ::stride, ::stride] = gradient
        of_features = conv2d(spread, weight.flip(2, 3), None, 1, (rows // 2, columns // 2), 1, channels)

        strips = []
        for first in range(0, columns, _FAST_WIDTH):
            width = min(_FAST_WIDTH, columns - first)
            shifted = pad(features, (columns // 2 - first, first + width - 1 - columns // 2, rows // 2, rows // 2))
            shape = channels, 1, rows, width
            strips.append(conv2d_weight(shifted, shape, gradient, stride, groups=channels))  # type: ignore[no-untyped-call]
        return of_features, torch.cat(strips, 3), None
