"""The network in the form that is exported: one image in, and out the tensors that docs/training.md lists."""

import numpy as np
import torch
from torch import Tensor, nn

from masthead.engines.runner import OUTPUT_NAMES, Tensors
from masthead.geometry import Bytes
from masthead.training.network import GeoRvf, anchors


class InferenceNetwork(nn.Module):
    def __init__(self, network: GeoRvf, input_px: tuple[int, int]) -> None:
        super().__init__()
        self.network, self.input_px = network, input_px
        self.anchors_px = nn.Buffer(anchors(*input_px).to(network.mean.device), persistent=False)

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        prediction = self.network(pixels, self.anchors_px)
        existence, classes, water = (
            prediction.object_logits.sigmoid(),
            prediction.class_logits.softmax(-1),
            prediction.water_logits.sigmoid(),
        )
        return (
            existence,
            classes,
            prediction.boxes_px,
            prediction.appearance,
            water,
            prediction.log_drop,
            prediction.log_sigma.exp(),
        )

    @torch.no_grad()
    def run(self, pixels: Bytes) -> Tensors:
        outputs = self.eval()(torch.from_numpy(pixels)[None].to(self.anchors_px.device))
        return {name: np.asarray(output.cpu()) for name, output in zip(OUTPUT_NAMES, outputs, strict=True)}
