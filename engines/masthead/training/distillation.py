"""Trains the backbone to predict a foundation model's features, which hold on waters that the labels do not cover."""

import torch
from torch import Tensor, nn
from torch.nn.functional import cosine_similarity, interpolate

from masthead.training.network.dinov2 import CHANNELS, Dinov2

_HIDDEN = 512


class Distillation(nn.Module):
    def __init__(self, channels: tuple[int, ...], *, pretrained: bool) -> None:
        """`channels` are the backbone's, at strides 16 and 32."""
        super().__init__()
        self.teacher = Dinov2()
        if pretrained:
            self.teacher.load_pretrained()
        self.project = nn.Sequential(nn.Conv2d(sum(channels), _HIDDEN, 1), nn.GELU(), nn.Conv2d(_HIDDEN, CHANNELS, 1))

    def forward(self, colours: Tensor, fine: Tensor, coarse: Tensor) -> Tensor:
        """Return the mean cosine distance between the teacher's features and those predicted from the two levels."""
        with torch.no_grad():
            wanted = self.teacher(colours).float()
            wanted = wanted - wanted.mean((0, 2, 3), keepdim=True)  # what all cells share teaches nothing
        predicted = self.project(torch.cat([fine, interpolate(coarse, scale_factor=2.0)], 1))
        return 1 - cosine_similarity(predicted.float(), wanted).mean()
