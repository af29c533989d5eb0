"""Reads a bundle's weights back into the network, so that any bundle from `masthead train` can be fine-tuned."""

from functools import partial

import onnx
import torch
from google.protobuf.message import DecodeError
from onnx import numpy_helper
from torch import Tensor, nn

from masthead.engines.bundle import GRAPH, Bundle
from masthead.messages import InputError
from masthead.training.network import GeoRvf, anchors
from masthead.training.network.blocks import ConvBlock


@torch.no_grad()
def load_bundle(network: GeoRvf, bundle: Bundle, pixels: Tensor) -> None:
    """Give `network` the bundle's outputs. Its classes must begin with the bundle's. Raises InputError.

    Export folded each batch norm into its convolution. They are unfolded with the statistics of `pixels`, a batch of
    training images, so that the outputs change little when training begins.
    """
    weights = _read_weights(bundle)

    def weight(name: str, like: Tensor, *, may_grow: bool = False) -> Tensor:
        found = weights.get(name)
        if found is None or found.shape != like[: len(found) if may_grow else None].shape:
            raise InputError(
                str(bundle.folder), f"its graph is not of this --preset, or not from `masthead train`: {name}"
            )
        return found

    hooks = []
    for name, module in network.named_modules():
        if isinstance(module, ConvBlock):
            norm = module[1]
            assert isinstance(norm, nn.BatchNorm2d)
            hooks.append(norm.register_forward_pre_hook(partial(_unfold, weight(f"{name}.0.bias", norm.bias))))
        elif not isinstance(module, nn.BatchNorm2d):
            for key, parameter in module.named_parameters(name, recurse=False):
                found = weight(key, parameter, may_grow=key.startswith("boxes."))
                parameter[: len(found)] = found
    network.eval()(pixels, anchors(pixels.shape[2], pixels.shape[1]))
    network.train()
    for hook in hooks:
        hook.remove()


def _read_weights(bundle: Bundle) -> dict[str, Tensor]:
    try:
        graph = onnx.load_from_string(bundle.graph(half=False)).graph
    except DecodeError:
        raise InputError(str(bundle.folder / GRAPH), "this is not an ONNX graph, or it is cut short") from None
    return {
        tensor.name.removeprefix("network.").removesuffix(".half"): torch.tensor(numpy_helper.to_array(tensor)).float()
        for tensor in graph.initializer
        if tensor.name.startswith("network.")
    }


def _unfold(bias: Tensor, norm: nn.BatchNorm2d, inputs: tuple[Tensor]) -> None:
    """Set a batch norm to the statistics of its input, with a scale and shift that leave it only adding `bias`."""
    variance, mean = torch.var_mean(inputs[0], (0, 2, 3))
    norm.running_mean, norm.running_var = mean, variance
    norm.weight.copy_((variance + norm.eps).sqrt())
    norm.bias.copy_(mean + bias)
