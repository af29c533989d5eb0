"""Exports a trained network as a model bundle."""

import copy
import logging
import shutil
import warnings
from pathlib import Path

import cv2
import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch import nn

from masthead.engines.bundle import GRAPH, HALF_GRAPH, Bundle, Manifest, describe_bundle
from masthead.engines.inputs import with_heat
from masthead.engines.onnx_runtime import OnnxRunner
from masthead.engines.runner import INPUT_NAME, OUTPUT_NAMES
from masthead.geometry import Bytes
from masthead.training.data.simulated import open_simulated
from masthead.training.inference import InferenceNetwork
from masthead.training.network.blocks import ConvBlock

_OPSET = 18
_MIN_HALVED_SIZE = 16


def export(inference: InferenceNetwork, manifest: Manifest, folder: Path) -> Bundle:
    """Replace the bundle in `folder`, after checking that both new graphs match PyTorch's output in ONNX Runtime."""
    unfinished = folder.with_name(f"{folder.name}.part")
    shutil.rmtree(unfinished, ignore_errors=True)
    unfinished.mkdir(parents=True)
    inference, pixels = _folded(inference), _reference_pixels(inference.input_px)
    describe_bundle(unfinished, manifest, pixels, inference.run(pixels))
    onnx.save(_stored_in_half(_graph(inference, pixels)), unfinished / GRAPH)
    inference.network.half()
    onnx.save(_graph(inference, pixels), unfinished / HALF_GRAPH)

    bundle = Bundle.open(unfinished)
    for half in (False, True):
        bundle.check(OnnxRunner(bundle.graph(half=half)))
    shutil.rmtree(folder, ignore_errors=True)
    return Bundle.open(unfinished.rename(folder))


def _folded(inference: InferenceNetwork) -> InferenceNetwork:
    """Return a copy with each batch norm folded into its convolution, and weights rounded to half precision."""
    inference = copy.deepcopy(inference).cpu().eval()
    for unit in inference.modules():
        if isinstance(unit, ConvBlock):
            unit[0], unit[1] = nn.utils.fuse_conv_bn_eval(unit[0], unit[1]), nn.Identity()  # type: ignore[type-var,arg-type]
    inference.network.half().float().to(memory_format=torch.contiguous_format)  # type: ignore[call-overload]
    return inference.requires_grad_(False)


def _reference_pixels(input_px: tuple[int, int]) -> Bytes:
    """Return a simulated reference image, so that a bundle contains none of the real training images."""
    example = open_simulated(1).train[0].load()
    rgb = np.asarray(cv2.resize(example.rgb, input_px), np.uint8)
    return with_heat(rgb, example.returns[:, :3] * (*np.divide(input_px, example.size_px), 1))


def _graph(inference: InferenceNetwork, pixels: Bytes) -> onnx.ModelProto:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)
        program = torch.onnx.export(
            inference, (torch.from_numpy(pixels)[None],), input_names=[INPUT_NAME], output_names=OUTPUT_NAMES,
            opset_version=_OPSET, dynamo=True, verbose=False,
        )  # fmt: skip
    assert program is not None
    model: onnx.ModelProto = program.model_proto
    graph = model.graph
    # The exporter notes each node's stack trace, with the paths of the machine that it ran on.
    for part in (model, graph, *graph.node, *graph.input, *graph.output, *graph.initializer, *graph.value_info):
        part.ClearField("metadata_props")
    return model


def _stored_in_half(model: onnx.ModelProto) -> onnx.ModelProto:
    """Store the weights as float16, to halve the file.

    The runtime casts them back on load, so results do not change.
    """
    casts = []
    for tensor in model.graph.initializer:
        values, name = numpy_helper.to_array(tensor), tensor.name
        if (
            values.dtype == np.float32
            and values.size >= _MIN_HALVED_SIZE
            and (values.astype(np.float16) == values).all()
        ):
            tensor.CopyFrom(numpy_helper.from_array(values.astype(np.float16), f"{name}.half"))
            casts.append(helper.make_node("Cast", [tensor.name], [name], to=onnx.TensorProto.FLOAT))
    nodes = [*casts, *model.graph.node]
    model.graph.ClearField("node")
    model.graph.node.extend(nodes)
    return model
